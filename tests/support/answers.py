"""Scripted answers: one description, written out as each dialect's provider would send it."""

import base64
import json
from dataclasses import dataclass

from tests.support.provider import Reply

SIGNATURE = base64.b64encode(b"signed by the scripted provider").decode()
DONE = b"data: [DONE]\n\n"


@dataclass
class Text:
    text: str


@dataclass
class Reasoning:
    """Chat and Ollama have no place for the signature. Gemini puts it on the next part."""

    text: str
    signature: str | None = SIGNATURE


@dataclass
class Call:
    """`arguments` may be a string, to script broken JSON."""

    name: str = "get_weather"
    arguments: dict | str = ""
    id: str = "call_Zx81"

    @property
    def text(self):
        return self.arguments if isinstance(self.arguments, str) else json.dumps(self.arguments)

    @property
    def object(self):
        return json.loads(self.text or "{}")


@dataclass(frozen=True)
class Usage:
    """`input` includes `cached`, and `output` includes `reasoning`."""

    input: int = 12
    output: int = 5
    cached: int = 3
    reasoning: int = 2


USAGE = Usage()


def halves(text):
    return [half for half in (text[: len(text) // 2], text[len(text) // 2 :]) if half]


def frame(dialect, event):
    data = json.dumps(event, ensure_ascii=False)
    match dialect:
        case "ollama":
            return f"{data}\n".encode()
        case "gemini":
            return f"data: {data}\r\n\r\n".encode()
        case "chat":
            return f"data: {data}\n\n".encode()
        case _:
            return f"event: {event['type']}\ndata: {data}\n\n".encode()


def streamed(dialect, *steps, **options):
    """A streamed `Reply` in which a step may also be an event."""
    content_type = "application/x-ndjson" if dialect == "ollama" else "text/event-stream"
    steps = [frame(dialect, step) if isinstance(step, dict) else step for step in steps]
    return Reply(*steps, **{"content_type": content_type} | options)


def error_body(dialect, status, message):
    match dialect:
        case "messages":
            kind = {400: "invalid_request_error", 401: "authentication_error", 429: "rate_limit_error"}
            return {"type": "error", "error": {"type": kind.get(status, "api_error"), "message": message}}
        case "gemini":
            kind = {400: "INVALID_ARGUMENT", 401: "UNAUTHENTICATED", 429: "RESOURCE_EXHAUSTED"}
            return {"error": {"code": status, "message": message, "status": kind.get(status, "INTERNAL")}}
        case "ollama":
            return {"error": message}
        case _:
            kind = "server_error" if status >= 500 else "invalid_request_error"
            return {"error": {"message": message, "type": kind, "param": None, "code": None}}


class Answer:
    """Parts in order (a string is `Text`). `finish` is stop, tool_calls, length or filter.

    Scripted as it is, an answer replies in the dialect and mode that the provider was asked in.
    """

    def __init__(self, *parts, finish=None, usage=USAGE, model="served-model"):
        self.parts = [Text(part) if isinstance(part, str) else part for part in parts]
        self.calls = [part for part in self.parts if isinstance(part, Call)]
        self.finish = finish or ("tool_calls" if self.calls else "stop")
        self.usage, self.model = usage, model

    def __call__(self, request):
        return self.reply(request.dialect, request.stream)

    def joined(self, kind):
        return "".join(part.text for part in self.parts if isinstance(part, kind))

    def body(self, dialect):
        return WRITERS[dialect](self).body()

    def events(self, dialect):
        return list(WRITERS[dialect](self).events())

    def frames(self, dialect):
        return [frame(dialect, event) for event in self.events(dialect)] + [DONE] * (dialect == "chat")

    def reply(self, dialect, stream, **options):
        if stream:
            return streamed(dialect, *self.frames(dialect), **options)
        return Reply.json(self.body(dialect), **options)


class Writer:
    def __init__(self, answer):
        self.answer, self.usage = answer, answer.usage

    def model(self, key="model"):
        return {key: self.answer.model} if self.answer.model else {}


class Chat(Writer):
    def body(self):
        message = {"role": "assistant", "content": self.answer.joined(Text) or None}
        if reasoning := self.answer.joined(Reasoning):
            message["reasoning_content"] = reasoning
        if self.answer.calls:
            message["tool_calls"] = [self._call(call, call.text) for call in self.answer.calls]
        choice = {"index": 0, "message": message, "finish_reason": self._finish()}
        return self._envelope("chat.completion", [choice]) | self._usage()

    def events(self):
        yield self.chunk({"role": "assistant", "content": ""})
        for part in self.answer.parts:
            if isinstance(part, Call):
                index = {"index": self.answer.calls.index(part)}
                yield self.chunk({"tool_calls": [index | self._call(part, "")]})
                for half in halves(part.text):
                    yield self.chunk({"tool_calls": [index | {"function": {"arguments": half}}]})
            else:
                key = "content" if isinstance(part, Text) else "reasoning_content"
                yield from (self.chunk({key: half}) for half in halves(part.text))
        yield self.chunk({}, self._finish())
        yield self._envelope("chat.completion.chunk", []) | self._usage()

    def chunk(self, delta, finish=None):
        return self._envelope("chat.completion.chunk", [{"index": 0, "delta": delta, "finish_reason": finish}])

    def _envelope(self, kind, choices):
        return {"id": "chatcmpl-scripted", "object": kind, "created": 1_790_000_000, **self.model(), "choices": choices}

    def _call(self, call, arguments):
        return {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": arguments}}

    def _finish(self):
        return "content_filter" if self.answer.finish == "filter" else self.answer.finish

    def _usage(self):
        return {
            "usage": {
                "prompt_tokens": self.usage.input,
                "completion_tokens": self.usage.output,
                "total_tokens": self.usage.input + self.usage.output,
                "prompt_tokens_details": {"cached_tokens": self.usage.cached},
                "completion_tokens_details": {"reasoning_tokens": self.usage.reasoning},
            }
        }


class Responses(Writer):
    """Signed reasoning is a summary, as OpenAI sends it; unsigned reasoning is `content`, as DeepSeek does."""

    def body(self):
        reason = {"length": "max_output_tokens", "filter": "content_filter"}.get(self.answer.finish)
        return self._opening() | {
            "status": "incomplete" if reason else "completed",
            "incomplete_details": {"reason": reason} if reason else None,
            "output": [self._item(index, part) for index, part in enumerate(self.answer.parts)],
            "usage": {
                "input_tokens": self.usage.input,
                "input_tokens_details": {"cached_tokens": self.usage.cached},
                "output_tokens": self.usage.output,
                "output_tokens_details": {"reasoning_tokens": self.usage.reasoning},
                "total_tokens": self.usage.input + self.usage.output,
            },
        }

    def events(self):
        body = self.body()
        events = [("created", {"response": self._opening()}), ("in_progress", {"response": self._opening()})]
        for index, item in enumerate(body["output"]):
            events += self._item_events(index, item)
        events.append((body["status"], {"response": body}))
        for number, (kind, fields) in enumerate(events):
            yield {"type": f"response.{kind}", "sequence_number": number, **fields}

    def _opening(self):
        return {
            "id": "resp_scripted",
            "object": "response",
            "created_at": 1_790_000_000,
            "status": "in_progress",
            **self.model(),
            "output": [],
            "error": None,
            "incomplete_details": None,
            "parallel_tool_calls": True,
            "tool_choice": "auto",
            "tools": [],
            "usage": None,
        }

    def _item(self, index, part):
        match part:
            case Text():
                content = [{"type": "output_text", "text": part.text, "annotations": []}]
                item = {"id": f"msg_{index}", "type": "message", "role": "assistant", "content": content}
            case Reasoning(signature=None):
                content = [{"type": "reasoning_text", "text": part.text}]
                item = {"id": f"rs_{index}", "type": "reasoning", "summary": [], "content": content}
            case Reasoning():
                item = {"id": f"rs_{index}", "type": "reasoning", "encrypted_content": part.signature}
                item["summary"] = [{"type": "summary_text", "text": part.text}]
            case Call():
                item = {"id": f"fc_{index}", "type": "function_call", "call_id": part.id, "name": part.name}
                item["arguments"] = part.text
        return item | {"status": "completed"}

    def _item_events(self, index, item):
        empty = {key: type(item[key])() for key in ("content", "summary", "arguments") if key in item}
        opened = {key: value for key, value in item.items() if key != "encrypted_content"}
        yield "output_item.added", {"output_index": index, "item": opened | empty | {"status": "in_progress"}}
        place = {"item_id": item["id"], "output_index": index}
        if "arguments" in item:
            for half in halves(item["arguments"]):
                yield "function_call_arguments.delta", place | {"delta": half}
            yield "function_call_arguments.done", place | {"name": item["name"], "arguments": item["arguments"]}
        elif "content" in item:
            part = item["content"][0]
            yield from self._part_events(place | {"content_index": 0}, part, "content_part", part["type"])
        else:
            names = "reasoning_summary_part", "reasoning_summary_text"
            yield from self._part_events(place | {"summary_index": 0}, item["summary"][0], *names)
        yield "output_item.done", {"output_index": index, "item": item}

    def _part_events(self, place, part, part_name, text_name):
        logprobs = {"logprobs": []} if text_name == "output_text" else {}
        yield f"{part_name}.added", place | {"part": part | {"text": ""}}
        for half in halves(part["text"]):
            yield f"{text_name}.delta", place | {"delta": half} | logprobs
        yield f"{text_name}.done", place | {"text": part["text"]} | logprobs
        yield f"{part_name}.done", place | {"part": part}


class Messages(Writer):
    def body(self):
        return self._message([self._block(part) for part in self.answer.parts], self._finish(), self.usage.output)

    def events(self):
        yield {"type": "message_start", "message": self._message([], None, 1)}
        for index, part in enumerate(self.answer.parts):
            match part:
                case Text():
                    block, kind, key = {"type": "text", "text": ""}, "text_delta", "text"
                case Reasoning():
                    block, kind, key = self._block(Reasoning("", None)), "thinking_delta", "thinking"
                case Call():
                    block, kind, key = self._block(Call(part.name, {}, part.id)), "input_json_delta", "partial_json"
            deltas = [{"type": kind, key: half} for half in halves(part.text)]
            if isinstance(part, Reasoning) and part.signature:
                deltas.append({"type": "signature_delta", "signature": part.signature})
            yield {"type": "content_block_start", "index": index, "content_block": block}
            yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
            yield {"type": "content_block_stop", "index": index}
        ending = {"stop_reason": self._finish(), "stop_sequence": None}
        yield {"type": "message_delta", "delta": ending, "usage": {"output_tokens": self.usage.output}}
        yield {"type": "message_stop"}

    def _message(self, content, stop_reason, output_tokens):
        return {
            "id": "msg_scripted",
            "type": "message",
            "role": "assistant",
            **self.model(),
            "content": content,
            "stop_reason": stop_reason,
            "stop_sequence": None,
            "usage": {
                "input_tokens": self.usage.input - self.usage.cached,
                "cache_read_input_tokens": self.usage.cached,
                "cache_creation_input_tokens": 0,
                "output_tokens": output_tokens,
            },
        }

    def _block(self, part):
        match part:
            case Text():
                return {"type": "text", "text": part.text}
            case Reasoning():
                return {"type": "thinking", "thinking": part.text, "signature": part.signature or ""}
            case Call():
                return {"type": "tool_use", "id": part.id, "name": part.name, "input": part.object}

    def _finish(self):
        names = {"stop": "end_turn", "tool_calls": "tool_use", "length": "max_tokens", "filter": "refusal"}
        return names[self.answer.finish]


class Gemini(Writer):
    def body(self):
        return self._last(list(self._parts(lambda text: [text])))

    def events(self):
        *parts, last = list(self._parts(halves)) or [{"text": ""}]
        yield from (self._chunk([part]) for part in parts)
        yield self._last([last])

    def _parts(self, split):
        signed = {}
        carrier = self.answer.calls[0] if self.answer.calls else None
        for part in self.answer.parts:
            match part:
                case Reasoning():
                    yield from ({"text": piece, "thought": True} for piece in split(part.text))
                    signed = {"thoughtSignature": part.signature} if part.signature else {}
                case Text():
                    for piece in split(part.text):
                        yield {"text": piece} | ({} if carrier else signed)
                        signed = signed if carrier else {}
                case Call():
                    yield {"functionCall": {"name": part.name, "args": part.object}} | signed
                    signed = {}

    def _chunk(self, parts, **fields):
        candidate = {"content": {"role": "model", "parts": parts}, **fields, "index": 0}
        return {"candidates": [candidate], **self.model("modelVersion"), "responseId": "scripted"}

    def _last(self, parts):
        finish = {"length": "MAX_TOKENS", "filter": "SAFETY"}.get(self.answer.finish, "STOP")
        return self._chunk(parts, finishReason=finish) | {
            "usageMetadata": {
                "promptTokenCount": self.usage.input,
                "cachedContentTokenCount": self.usage.cached,
                "candidatesTokenCount": self.usage.output - self.usage.reasoning,
                "thoughtsTokenCount": self.usage.reasoning,
                "totalTokenCount": self.usage.input + self.usage.output,
            }
        }


class Ollama(Writer):
    def body(self):
        message = {"content": self.answer.joined(Text)}
        if reasoning := self.answer.joined(Reasoning):
            message["thinking"] = reasoning
        if self.answer.calls:
            message["tool_calls"] = [self._call(call) for call in self.answer.calls]
        return self._last(message)

    def events(self):
        for part in self.answer.parts:
            if isinstance(part, Call):
                yield self._line({"tool_calls": [self._call(part)]})
            else:
                key = "content" if isinstance(part, Text) else "thinking"
                yield from (self._line({key: half}) for half in halves(part.text))
        yield self._last({})

    def _call(self, call):
        function = {"index": self.answer.calls.index(call), "name": call.name, "arguments": call.object}
        return {"id": call.id, "function": function}

    def _line(self, message):
        message = {"role": "assistant", "content": ""} | message
        return {**self.model(), "created_at": "2026-09-21T14:13:20Z", "message": message, "done": False}

    def _last(self, message):
        return self._line(message) | {
            "done": True,
            "done_reason": "length" if self.answer.finish == "length" else "stop",
            "prompt_eval_count": self.usage.input,
            "eval_count": self.usage.output,
        }


WRITERS = {"chat": Chat, "responses": Responses, "messages": Messages, "gemini": Gemini, "ollama": Ollama}
chat_chunk = Chat(Answer()).chunk
