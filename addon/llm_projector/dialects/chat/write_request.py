from llm_projector.dialects import think_tags, writing
from llm_projector.model.conversation import (
    Call,
    Conversation,
    Media,
    Message,
    Part,
    Reasoning,
    Text,
    Thinking,
    Tool,
    text_of,
)
from llm_projector.model.notes import Notes
from llm_projector.model.settings import Settings
from llm_projector.model.thinking import nearest_budget, nearest_effort, will_think
from llm_projector.wire.jsonio import Json, without_nulls

_SAMPLING = {name: name for name in ("temperature", "top_p", "seed", "frequency_penalty", "presence_penalty")}
_SYSTEM = ("system", "developer")
_AUDIO_FORMATS = {"audio/wav": "wav", "audio/x-wav": "wav", "audio/mp3": "mp3", "audio/mpeg": "mp3"}
_WEB_SEARCH: dict[str, Json] = {
    "standard": {"web_search_options": {}},
    "enable_search": {"enable_search": True},
}


def takes_media(media: Media) -> bool:
    if media.data is None:
        return media.kind == "image" and media.is_on_the_web
    return media.kind == "image" or media.media_type == "application/pdf" or media.media_type in _AUDIO_FORMATS


def write_request(conversation: Conversation, settings: Settings, notes: Notes) -> Json:
    same_dialect = conversation.speaks("chat")
    messages = writing.history(
        conversation.messages, lambda message: _messages(message, settings), same_dialect=same_dialect
    )
    if same_dialect and conversation.mending and not settings.developer_role:
        messages = [each | {"role": "system"} if each["role"] == "developer" else each for each in messages]
    if settings.replay_reasoning == "required" and will_think(conversation.thinking, settings):
        messages = [_with_reasoning(each, notes, has_tools=bool(conversation.tools)) for each in messages]
    if settings.replay_reasoning == "signed":
        messages = [_with_signed_call(each, notes) for each in messages]
    if settings.cache_markers and writing.may_mark(conversation, "chat"):
        messages = _marked_for_caching(messages)
    if not settings.user_after_tool and conversation.mending:
        messages = _acknowledged(messages)
    fields: Json = {"model": conversation.model, "messages": messages}
    if not same_dialect or conversation.stream != bool(conversation.source.get("stream")):
        fields["stream"] = conversation.stream
        fields["stream_options"] = {"include_usage": True} if conversation.stream else None
    body = writing.compose(conversation, "chat", fields, _ASPECTS, settings, notes)
    return writing.without_markers(body) if same_dialect and settings.cache_markers is False else body


def _with_reasoning(message: Json, notes: Notes, *, has_tools: bool) -> Json:
    if message["role"] != "assistant" or message.get("reasoning_content") or not (has_tools or "tool_calls" in message):
        return message
    if not (reasoning := message.get("reasoning")):
        notes.repaired("reasoning_placeholder")
    return message | {"reasoning_content": reasoning or writing.LOST_REASONING}


def _with_signed_call(message: Json, notes: Notes) -> Json:
    if not (calls := message.get("tool_calls")) or message["role"] != "assistant" or calls[0].get("extra_content"):
        return message
    notes.repaired("reasoning_placeholder")
    signed = calls[0] | {"extra_content": {"google": {"thought_signature": writing.NO_SIGNATURE}}}
    return message | {"tool_calls": [signed, *calls[1:]]}


def _marked_for_caching(messages: list[Json]) -> list[Json]:
    """With a marker after the system prompt, and one after the last message."""
    marked = list(messages)
    turns_start = next((index for index, each in enumerate(messages) if each["role"] not in _SYSTEM), len(messages))
    for index in {turns_start - 1, len(messages) - 1} - {-1}:
        marked[index] = writing.marked_for_caching(messages[index])
    return marked


def _acknowledged(messages: list[Json]) -> list[Json]:
    """With a short assistant turn between tool results and whatever else follows them."""
    history: list[Json] = []
    for message in messages:
        if history and history[-1]["role"] == "tool" and message["role"] not in ("tool", "assistant"):
            history.append({"role": "assistant", "content": "Noted."})
        history.append(message)
    return history


def _messages(message: Message, settings: Settings) -> list[Json]:
    if message.role == "assistant":
        return [_assistant(message.parts, settings)]
    results, rest = writing.results_as_text(message)
    written: list[Json] = [{"role": "tool", "tool_call_id": each.call_id, "content": text} for each, text in results]
    if rest:
        only_text = all(type(part) is Text for part in rest)
        written.append({"role": message.role, "content": text_of(rest) if only_text else list(map(_part, rest))})
    return written


def _assistant(parts: list[Part], settings: Settings) -> Json:
    calls = [write_call(part) for part in parts if type(part) is Call]
    message: Json = {"role": "assistant", "content": text_of(parts) or (None if calls else "")}
    if calls:
        message["tool_calls"] = calls
    for part in parts:
        if type(part) is Reasoning:
            _add_reasoning(message, part, settings)
    return message


def _add_reasoning(message: Json, part: Reasoning, settings: Settings) -> None:
    proof = part.seal.proof if part.seal else {}
    if details := proof.get("details"):
        message["reasoning_details"] = message.get("reasoning_details", []) + details
    if (extra := proof.get("extra_content")) and "tool_calls" in message:
        message["tool_calls"][0]["extra_content"] = extra
    if not part.text:
        return
    match proof.get("field"):
        case think_tags.OPEN if isinstance(said := message["content"] or "", str):
            message["content"] = f"{think_tags.OPEN}{part.text}{think_tags.CLOSE}{said}"
        case "content" if isinstance(said := message["content"] or "", str):
            thinking = {"type": "thinking", "thinking": [{"type": "text", "text": part.text}]}
            message["content"] = [thinking, {"type": "text", "text": said}] if said else [thinking]
        case "reasoning" if settings.replay_reasoning != "required":
            message["reasoning"] = message.get("reasoning", "") + part.text
        case _ if not details or settings.replay_reasoning == "required":
            message["reasoning_content"] = message.get("reasoning_content", "") + part.text


def write_call(call: Call) -> Json:
    if call.kind == "freeform":
        return {"id": call.id, "type": "custom", "custom": {"name": call.name, "input": call.arguments}}
    return {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments_text}}


def _part(part: Part) -> Json | None:
    match part:
        case Text():
            return {"type": "text", "text": part.text}
        case Media(kind="image"):
            return {"type": "image_url", "image_url": without_nulls({"url": part.as_url, "detail": part.detail})}
        case Media(media_type=media_type) if media_type in _AUDIO_FORMATS:
            return {"type": "input_audio", "input_audio": {"data": part.data, "format": _AUDIO_FORMATS[media_type]}}
        case Media():
            return {"type": "file", "file": {"filename": part.name or "document.pdf", "file_data": part.as_url}}
    return part.source


def _tools(conversation: Conversation, settings: Settings, _notes: Notes) -> Json:
    same_dialect = conversation.speaks("chat")
    functions = [tool for tool in conversation.tools if tool.kind != "web_search"]
    searching = len(functions) < len(conversation.tools)
    tools = [tool.source if same_dialect and tool.source else _tool(tool) for tool in functions]
    if searching and settings.web_search == "server_tool":
        tools.append({"type": "openrouter:web_search"})
    choice = conversation.tool_choice
    named = {"type": "function", "function": {"name": choice.name}}
    fields: Json = {
        "tools": tools or None,
        "tool_choice": (named if choice.name else choice.mode) if tools and choice.mode != "auto" else None,
        "parallel_tool_calls": False if tools and conversation.parallel_calls is False else None,
    }
    return fields | _WEB_SEARCH.get(settings.web_search, {}) if searching else fields


def _tool(tool: Tool) -> Json:
    function = {"name": tool.name, "description": tool.description, "parameters": tool.schema}
    return {"type": "function", "function": function | {"strict": True} if tool.strict else function}


def _thinking(conversation: Conversation, settings: Settings, notes: Notes) -> Json:
    fields: Json = dict.fromkeys(("reasoning_effort", "reasoning", "thinking", "enable_thinking", "thinking_budget"))
    keeps = settings.thinking == "switch_and_keep"
    if (thinking := conversation.thinking or (Thinking() if keeps else None)) is None:
        return fields
    effort, on = nearest_effort(thinking, settings), not thinking.is_off
    match settings.thinking:
        case "switch" | "switch_and_keep":
            fields["thinking"] = {"type": "enabled" if on else "disabled"} | (
                {"clear_thinking": False} if keeps else {}
            )
            fields["reasoning_effort"] = effort if on else None
        case "enable_thinking":
            fields |= {"enable_thinking": on, "thinking_budget": nearest_budget(thinking, settings) or None}
        case "object":
            fields["reasoning"] = {"effort": effort} if effort else {"enabled": on}
        case _:
            fields["reasoning_effort"] = effort
            if not (on or effort) and settings.thinks != "on_request":
                notes.lost("thinking cannot be switched off")
    return fields


def _output(conversation: Conversation, _settings: Settings, _notes: Notes) -> Json:
    if (output := conversation.output) is None:
        return {"response_format": None}
    if output.schema is None:
        return {"response_format": {"type": "json_object"}}
    named = {"name": output.name, "schema": output.schema, "strict": output.strict}
    return {"response_format": {"type": "json_schema", "json_schema": named}}


def _max_tokens(conversation: Conversation, settings: Settings, _notes: Notes) -> Json:
    return {"max_tokens": None, "max_completion_tokens": None, settings.max_tokens_field: conversation.max_tokens}


def _sampling(conversation: Conversation, settings: Settings, notes: Notes) -> Json:
    fields = writing.sampling(conversation, _SAMPLING, notes) | {"stop": writing.stop_words(conversation, 4, notes)}
    if settings.prompt_cache_key:
        fields["prompt_cache_key"] = writing.cache_key(conversation)
    return fields


_ASPECTS = writing.Aspects(_tools, _thinking, _output, _max_tokens, _sampling)
