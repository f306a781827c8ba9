"""What a client makes of the bytes it got, read without any of the product's code."""

import json
import re
from dataclasses import dataclass, field

DONE = "[DONE]"


def frames_in(client, data):
    """Each JSON value, and each `[DONE]`, of a stream or of one JSON answer."""
    text = data.decode(errors="surrogatepass")
    if client.mode == "array":
        return json.loads(text)
    if client.mode == "json":
        return [json.loads(text)]
    if client.dialect == "ollama":
        return [json.loads(line) for line in text.split("\n") if line.strip()]
    frames = []
    for event in re.sub(r"\r\n?", "\n", text).split("\n\n"):
        if data_lines := re.findall(r"^data:(.*)", event, re.MULTILINE):
            payload = "\n".join(data_lines).strip()
            frames += [DONE if payload == DONE else json.loads(payload)] if payload else []
        elif event.lstrip().startswith("{"):  # Gemini's error
            frames.append(json.loads(event))
    return frames


def frames_of(run):
    if run.client.mode == "websocket":
        return [json.loads(data) for _, data in run.writes]
    return [json.loads(run.received)] if run.status != 200 else frames_in(run.client, run.received)


def is_error(frame):
    return frame != DONE and (bool(frame.get("error")) or frame.get("type") in ("error", "response.failed"))


def is_success(dialect, frame):
    """Whether this frame of a stream says that the answer is over and whole."""
    match dialect, frame:
        case "chat", {"choices": [*choices]}:
            return any(isinstance(choice, dict) and choice.get("finish_reason") for choice in choices)
        case "gemini", {"candidates": [*candidates]} | {"response": {"candidates": [*candidates]}}:
            return any(isinstance(each, dict) and each.get("finishReason") for each in candidates)
        case "gemini", {"promptFeedback": {"blockReason": reason}}:
            return bool(reason)
        case "responses", {"type": "response.completed" | "response.incomplete"}:
            return True
        case "messages", {"type": "message_stop"}:
            return True
        case "ollama", {"done": done}:
            return bool(done)
    return False


@dataclass
class Heard:
    """`calls` holds [name, arguments] of each call that has begun; `endings` says success or error."""

    text: str = ""
    reasoning: str = ""
    calls: list = field(default_factory=list)
    finish: str | None = None
    usage: dict = field(default_factory=dict)
    endings: list = field(default_factory=list)


def hear(dialect, frames):
    heard = Heard()
    for frame in frames:
        if is_error(frame):
            heard.endings.append("error")
        elif frame != DONE:
            _LISTENERS[dialect](heard, frame)
            is_whole_answer = frame.get("type") == "message" or frame.get("object") == "response"
            heard.endings += ["success"] * (is_whole_answer or is_success(dialect, frame))
    if heard.endings == ["success"]:
        heard.calls = [[name, json.loads(got or "{}") if isinstance(got, str) else got] for name, got in heard.calls]
    return heard


def heard_by(run):
    return hear(run.client.dialect, frames_of(run))


def _chat(heard, frame):
    heard.usage = frame.get("usage") or heard.usage
    for choice in frame["choices"]:
        said = choice.get("delta") or choice.get("message") or {}
        heard.text += said.get("content") or ""
        heard.reasoning += said.get("reasoning_content") or ""
        heard.finish = choice.get("finish_reason") or heard.finish
        for call in said.get("tool_calls") or ():
            if call.get("id"):
                heard.calls.append([call["function"]["name"], ""])
            heard.calls[call.get("index", -1)][1] += call["function"].get("arguments", "")


def _responses(heard, frame):
    match frame:
        case {"type": "response.output_text.delta"}:
            heard.text += frame["delta"]
        case {"type": "response.reasoning_text.delta" | "response.reasoning_summary_text.delta"}:
            heard.reasoning += frame["delta"]
        case {"type": "response.output_item.done", "item": {"type": "function_call"} as call}:
            heard.calls.append([call["name"], call["arguments"]])
        case {"type": "response.completed" | "response.incomplete", "response": response}:
            heard.finish, heard.usage = response["status"], response["usage"]
        case {"object": "response"}:
            heard.finish, heard.usage = frame["status"], frame["usage"]
            for item in frame["output"]:
                said = "".join(part["text"] for part in item.get("summary") or item.get("content") or ())
                heard.text += said * (item["type"] == "message")
                heard.reasoning += said * (item["type"] == "reasoning")
                heard.calls += [[item["name"], item["arguments"]]] if item["type"] == "function_call" else []


def _messages(heard, frame):
    said = frame.get("message") or frame
    delta = frame.get("delta", {})
    heard.usage |= said.get("usage", {})
    heard.finish = said.get("stop_reason") or delta.get("stop_reason") or heard.finish
    for block in (*said.get("content", ()), frame.get("content_block", {}), delta):
        heard.text += block.get("text", "")
        heard.reasoning += block.get("thinking", "")
        if block.get("type") == "tool_use":
            heard.calls.append([block["name"], block["input"] or ""])
        elif "partial_json" in block:
            heard.calls[-1][1] += block["partial_json"]


def _gemini(heard, frame):
    chunk = frame.get("response") or frame
    heard.usage = chunk.get("usageMetadata") or heard.usage
    for candidate in chunk.get("candidates", ()):
        heard.finish = candidate.get("finishReason") or heard.finish
        for part in candidate.get("content", {}).get("parts", ()):
            if call := part.get("functionCall"):
                heard.calls.append([call["name"], call["args"]])
            elif part.get("thought"):
                heard.reasoning += part.get("text", "")
            else:
                heard.text += part.get("text", "")


def _ollama(heard, frame):
    said = frame.get("message") or frame
    heard.text += said.get("content") or said.get("response") or ""
    heard.reasoning += said.get("thinking", "")
    heard.calls += [[call["function"]["name"], call["function"]["arguments"]] for call in said.get("tool_calls", ())]
    if frame["done"]:
        heard.finish = frame["done_reason"]
        heard.usage = {name: count for name, count in frame.items() if name.endswith("_count")}


_LISTENERS = {"chat": _chat, "responses": _responses, "messages": _messages, "gemini": _gemini, "ollama": _ollama}
