from typing import Any

from llm_projector.dialects import reading
from llm_projector.dialects.chat.read_answer import reasoning_in
from llm_projector.dialects.reading import mapping, objects, string
from llm_projector.model.conversation import (
    SAMPLING,
    Call,
    Conversation,
    Endpoint,
    Media,
    Message,
    Native,
    OutputFormat,
    Part,
    Reasoning,
    Result,
    Seal,
    Text,
    Thinking,
    Tool,
    ToolChoice,
)
from llm_projector.model.failure import bad_request
from llm_projector.model.thinking import read_budget, read_effort
from llm_projector.wire.jsonio import Json

_TRANSLATED = frozenset(
    [
        "model",
        "messages",
        "stream",
        "stream_options",
        "tools",
        "tool_choice",
        "parallel_tool_calls",
        "response_format",
        "stop",
        "max_tokens",
        "max_completion_tokens",
        "reasoning_effort",
        "reasoning",
        "thinking",
        "enable_thinking",
        "thinking_budget",
        "web_search_options",
        "prompt_cache_key",
        "user",
        "store",
        "metadata",
        "n",
    ]
).union(SAMPLING)


def read_request(body: Json, endpoint: Endpoint) -> Conversation:
    tools = [_tool(tool) for tool in objects(body.get("tools"), "tools")]
    if body.get("web_search_options") is not None:
        tools.append(Tool("web_search", kind="web_search"))
    limit = body.get("max_completion_tokens") or body.get("max_tokens")
    return Conversation(
        endpoint,
        body,
        model=string(body.get("model"), "model", endpoint.model),
        stream=reading.flag(body.get("stream"), "stream"),
        messages=_messages(objects(body.get("messages"), "messages", required=True)),
        tools=tools,
        tool_choice=_tool_choice(body.get("tool_choice"), tools),
        parallel_calls=body.get("parallel_tool_calls"),
        output=_output(mapping(body.get("response_format"), "response_format")),
        thinking=_thinking(body),
        max_tokens=reading.count(limit, "max_tokens"),
        sampling=reading.numbers(body, SAMPLING),
        stop=reading.strings(body.get("stop"), "stop"),
        cache_key=string(body.get("prompt_cache_key"), "prompt_cache_key", ""),
        untranslatable=reading.fields_outside(body, _TRANSLATED) + ["n"] * (body.get("n") not in (None, 1)),
    )


def _messages(sources: list[Json]) -> list[Message]:
    messages: list[Message] = []
    results: Message | None = None
    for source in sources:
        role = source.get("role")
        parts = _content(source.get("content"))
        if role in ("tool", "function"):
            if results is None:
                messages.append(results := Message("user", [], []))
            call_id = string(source.get("tool_call_id"), "messages[].tool_call_id", "")
            results.add(Result(call_id, parts), source)
            continue
        results = None
        if role == "assistant":
            messages.append(Message("assistant", _assistant_parts(source, parts), [source]))
        elif role in ("user", "system", "developer"):
            messages.append(Message("user" if role == "user" else "system", parts, [source]))
        else:
            raise bad_request("Malformed request: messages[].role must be system, developer, user, assistant or tool.")
    return messages


def _assistant_parts(source: Json, content: list[Part]) -> list[Part]:
    calls = objects(source.get("tool_calls"), "messages[].tool_calls")
    proof: Json = {}
    if details := source.get("reasoning_details"):
        proof["details"] = objects(details, "messages[].reasoning_details")
    if calls and (extra := calls[0].get("extra_content")):
        proof["extra_content"] = extra
    field, thought = _reasoning_in(source)
    parts: list[Part] = []
    if proof:
        parts.append(Reasoning(thought, Seal(None, "chat", proof | {"field": field})))
    elif thought:
        parts.append(Reasoning(thought))
    parts += content if field != "content" else [part for part in content if type(part) is not Reasoning]
    if refusal := source.get("refusal"):
        parts.append(Text(string(refusal, "messages[].refusal")))
    if legacy := source.get("function_call"):
        calls = [{"function": legacy}]
    parts += map(_call, calls)
    return parts


def _reasoning_in(message: Json) -> tuple[str, str]:
    try:
        return reasoning_in(message)
    except (AttributeError, TypeError):
        raise bad_request("Malformed request: the reasoning of a message must be text.") from None


def _call(source: Json) -> Call:
    call_id = string(source.get("id"), "tool_calls[].id", "")
    if custom := mapping(source.get("custom"), "tool_calls[].custom"):
        text = string(custom.get("input"), "tool_calls[].custom.input", "")
        return Call(call_id, string(custom.get("name"), "tool_calls[].custom.name"), text, kind="freeform")
    function = mapping(source.get("function"), "tool_calls[].function")
    name = string(function.get("name"), "tool_calls[].function.name")
    return Call(call_id, name, reading.arguments(function.get("arguments")))


def _content(content: Any) -> list[Part]:
    if type(content) is str:
        return [Text(content)] if content else []
    return [_part(part) for part in objects(content, "messages[].content, unless it is a string,")]


def _part(part: Json) -> Part:
    match part:
        case {"type": "text"}:
            return Text(string(part.get("text"), "content[].text"), part)
        case {"type": "refusal", "refusal": str(text)}:
            return Text(text, part)
        case {"type": "image_url", "image_url": str(url) | {"url": str(url)} as image}:
            media = Media.at(url, "image/*", part)
            media.detail = image.get("detail") if isinstance(image, dict) else None
            return media
        case {"type": "file", "file": {"file_data": str(data)} as file}:
            return reading.file(data, file.get("filename"), part)
        case {"type": "document_url", "document_url": str(url)}:
            return Media.at(url, "application/pdf", part)
        case {"type": "input_audio", "input_audio": {"data": str(data), "format": str(audio_format)}}:
            return Media(f"audio/{audio_format}", data, source=part)
        case {"type": "thinking"}:
            return Reasoning(_reasoning_in({"content": [part]})[1])
    return Native.unknown(part.get("type"), part)


def _tool(source: Json) -> Tool:
    kind = str(source.get("type") or "function")
    if kind == "function":
        function = mapping(source.get("function"), "tools[].function")
        return reading.function_tool(function, function.get("parameters"), source)
    if kind == "custom":
        custom = mapping(source.get("custom"), "tools[].custom")
        grammar = mapping(mapping(custom.get("format"), "tools[].format").get("grammar"), "tools[].format.grammar")
        return reading.freeform_tool(custom, grammar, source)
    return Tool(kind, source=source, kind="web_search" if "web_search" in kind else "hosted")


def _tool_choice(choice: Any, tools: list[Tool]) -> ToolChoice:
    match choice:
        case "none":
            return ToolChoice("none")
        case "required" | "any":
            return ToolChoice("required")
        case {"function": {"name": str(name)}} | {"custom": {"name": str(name)}}:
            return ToolChoice("required", name)
        case {"allowed_tools": {"tools": list(allowed)} as limits}:
            named = (_tool_choice(tool, tools).name for tool in allowed)
            return reading.choose_among(tools, named, required=limits.get("mode") == "required")
    return ToolChoice()


def _output(response_format: Json) -> OutputFormat | None:
    match response_format:
        case {"type": "json_schema", "json_schema": {"schema": dict(schema)} as named}:
            return OutputFormat(schema, str(named.get("name") or "answer"), named.get("strict") is True)
        case {"type": "json_object" | "json_schema"}:
            return OutputFormat()
    return None


def _thinking(body: Json) -> Thinking | None:
    match body:
        case {"thinking": {"type": "disabled"}} | {"enable_thinking": False} | {"reasoning": {"enabled": False}}:
            return Thinking("none")
        case {"reasoning_effort": str(effort)} | {"reasoning": {"effort": str(effort)}}:
            return read_effort(effort)
        case {"reasoning": {"max_tokens": n}} | {"thinking": {"budget_tokens": n}} | {"thinking_budget": n}:
            return read_budget(n)
        case {"thinking": {"type": _}} | {"enable_thinking": True} | {"reasoning": {"enabled": True}}:
            return Thinking()
    return None
