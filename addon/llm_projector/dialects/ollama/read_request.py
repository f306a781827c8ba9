from typing import Any

from llm_projector.dialects import reading
from llm_projector.dialects.reading import mapping, objects, string
from llm_projector.model.conversation import (
    SAMPLING,
    Call,
    Conversation,
    Endpoint,
    Media,
    Message,
    OutputFormat,
    Part,
    Reasoning,
    Result,
    Text,
    Thinking,
    Tool,
)
from llm_projector.model.failure import bad_request
from llm_projector.model.thinking import read_effort
from llm_projector.wire.jsonio import Json

_TRANSLATED = frozenset(
    ["model", "messages", "stream", "tools", "format", "think", "options", "keep_alive", "prompt", "system", "images"]
)
_TRANSLATED_OPTIONS = frozenset((*SAMPLING, "stop", "num_predict", "num_ctx"))
_IMAGE_TYPES = {"/9j/": "image/jpeg", "R0lG": "image/gif", "UklG": "image/webp"}  # by how their base64 starts


def read_request(body: Json, endpoint: Endpoint) -> Conversation:
    options = mapping(body.get("options"), "options")
    limit = reading.count(options.get("num_predict"), "options.num_predict")
    generating = endpoint.variant == "generate"
    return Conversation(
        endpoint,
        body,
        model=string(body.get("model"), "model"),
        stream=reading.flag(body.get("stream"), "stream", default=True),
        messages=_prompt(body) if generating else _messages(objects(body.get("messages"), "messages")),
        tools=[_tool(tool) for tool in objects(body.get("tools"), "tools")],
        output=_output(body.get("format")),
        thinking=_thinking(body.get("think")),
        max_tokens=limit if limit and limit > 0 else None,
        sampling=reading.numbers(options, SAMPLING),
        stop=reading.strings(options.get("stop"), "options.stop"),
        untranslatable=reading.fields_outside(body, _TRANSLATED) + reading.fields_outside(options, _TRANSLATED_OPTIONS),
    )


def _prompt(body: Json) -> list[Message]:
    system = Message("system", _content(body.get("system"), None), [])
    user = Message("user", _content(body.get("prompt"), body.get("images")), [])
    return [message for message in (system, user) if message.parts]


def _messages(sources: list[Json]) -> list[Message]:
    messages: list[Message] = []
    pairing = reading.Pairing()
    results: Message | None = None
    for source in sources:
        role = string(source.get("role"), "messages[].role").lower()
        parts = _content(source.get("content"), source.get("images"))
        if role == "tool":
            if results is None:
                messages.append(results := Message("user", [], []))
            name = string(source.get("tool_name") or source.get("name"), "messages[].tool_name", "")
            results.add(Result(pairing.result(source.get("tool_call_id"), name), parts, name=name), source)
            continue
        results = None
        if role == "assistant":
            if thought := string(source.get("thinking"), "messages[].thinking", ""):
                parts.insert(0, Reasoning(thought))
            if calls := objects(source.get("tool_calls"), "messages[].tool_calls"):
                pairing.new_turn()
                parts += [_call(call, pairing) for call in calls]
            messages.append(Message("assistant", parts, [source]))
        elif role in ("user", "system"):
            messages.append(Message("user" if role == "user" else "system", parts, [source]))
        else:
            raise bad_request("Malformed request: messages[].role must be system, user, assistant or tool.")
    return messages


def _content(text: Any, images: Any) -> list[Part]:
    parts: list[Part] = [Text(said)] if (said := string(text, "messages[].content", "")) else []
    parts += [Media(_IMAGE_TYPES.get(data[:4], "image/png"), data) for data in reading.strings(images, "images")]
    return parts


def _call(source: Json, pairing: reading.Pairing) -> Call:
    function = mapping(source.get("function"), "tool_calls[].function")
    name = string(function.get("name"), "tool_calls[].function.name")
    return Call(pairing.call(source.get("id"), name), name, reading.arguments(function.get("arguments")))


def _tool(source: Json) -> Tool:
    function = mapping(source.get("function"), "tools[].function")
    return reading.function_tool(function, function.get("parameters"), source)


def _output(wanted: Any) -> OutputFormat | None:
    return OutputFormat(wanted if isinstance(wanted, dict) else None) if wanted else None


def _thinking(think: Any) -> Thinking | None:
    return Thinking(None if think else "none") if isinstance(think, bool) else read_effort(think)
