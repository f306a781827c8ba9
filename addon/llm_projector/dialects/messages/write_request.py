from functools import partial
from typing import Any

from llm_projector.dialects import writing
from llm_projector.dialects.messages.read_request import SAMPLING, TOOL_LOADED, tool_loaded, without_billing_line
from llm_projector.model import schemas
from llm_projector.model.conversation import (
    Call,
    Conversation,
    Media,
    Message,
    Part,
    Reasoning,
    Result,
    Text,
    Tool,
)
from llm_projector.model.notes import Notes
from llm_projector.model.settings import Settings
from llm_projector.model.thinking import nearest_budget, nearest_effort
from llm_projector.wire.jsonio import Json

_DEFAULT_MAX_TOKENS = 32_000  # generous, because thinking counts against it
_SMALLEST_BUDGET, _DEFAULT_BUDGET = 1024, 8192
_MEDIA_TYPES = ("image/jpeg", "image/png", "image/gif", "image/webp", "application/pdf")


def takes_media(media: Media) -> bool:
    if media.data is None:
        return media.is_on_the_web and (media.kind == "image" or media.media_type in _MEDIA_TYPES)
    return media.media_type in _MEDIA_TYPES


def write_request(conversation: Conversation, settings: Settings, notes: Notes) -> Json:
    same_dialect = conversation.speaks("messages")
    write = partial(_messages, same_dialect=same_dialect)
    fields: Json = {"model": conversation.model}
    if same_dialect:
        fields["messages"] = writing.history(conversation.messages, write, same_dialect=True)
        fields["system"] = _own_system(conversation, settings)
        if not settings.deferred_tools:
            fields["messages"] = list(map(_without_deferral, fields["messages"]))
    else:
        system, turns = writing.leading_system(conversation.messages)
        fields["system"] = _blocks(system, same_dialect=False) or None
        fields["messages"] = writing.history(turns, write, same_dialect=False)
        if turns and turns[-1].role == "assistant":
            _trim_prefill(fields["messages"][-1]["content"])
    wants_markers = not same_dialect if settings.cache_markers is None else settings.cache_markers
    if wants_markers and writing.may_mark(conversation, "messages"):
        fields = writing.marked_for_caching(fields, "system")
        fields["messages"][-1:] = map(writing.marked_for_caching, fields["messages"][-1:])
    if not same_dialect or conversation.stream != bool(conversation.source.get("stream")):
        fields["stream"] = conversation.stream
    body = writing.compose(conversation, "messages", fields, _ASPECTS, settings, notes)
    return writing.without_markers(body) if same_dialect and settings.cache_markers is False else body


def _own_system(conversation: Conversation, settings: Settings) -> Any:
    """Only Anthropic reads Claude Code's billing line."""
    system = conversation.source.get("system")
    if not conversation.mending or settings.native or not system:
        return system
    if isinstance(system, str):
        return without_billing_line(system) or None
    first, *rest = system
    if first.get("type") != "text":
        return system
    return [first | {"text": text}, *rest] if (text := without_billing_line(first["text"])) else rest or None


def _without_deferral(holder: Json) -> Json:
    """A message, or a result in one, with the blocks that load tools turned into text."""
    if loaded := tool_loaded(holder):
        return {"type": "text", "text": TOOL_LOADED.format(loaded)}
    if isinstance(content := holder.get("content"), list):
        return holder | {"content": [_without_deferral(each) if type(each) is dict else each for each in content]}
    return holder


def _trim_prefill(blocks: list[Json]) -> None:
    """The start of an answer may not end in white space."""
    if blocks and blocks[-1]["type"] == "text":
        blocks[-1]["text"] = blocks[-1]["text"].rstrip()


def _messages(message: Message, *, same_dialect: bool) -> list[Json]:
    return [{"role": message.role, "content": _blocks(message.parts, same_dialect=same_dialect)}]


def _blocks(parts: list[Part], *, same_dialect: bool) -> list[Json]:
    return [
        part.source if same_dialect and part.source else _block(part, same_dialect=same_dialect)
        for part in parts
        if type(part) is not Text or (part.text and not part.text.isspace())
    ]


def _block(part: Part, *, same_dialect: bool) -> Json:
    match part:
        case Call():
            return {"type": "tool_use", "id": part.id, "name": part.name, "input": part.arguments_object}
        case Result():
            content = _blocks(part.parts, same_dialect=same_dialect)
            result: Json = {"type": "tool_result", "tool_use_id": part.call_id, "content": content or ""}
            return result | {"content": content or "Error", "is_error": True} if part.is_error else result
        case Reasoning(seal=seal):
            proof = seal.proof if seal else {}
            if "data" in proof:
                return {"type": "redacted_thinking", "data": proof["data"]}
            return {"type": "thinking", "thinking": part.text, "signature": proof.get("signature", "")}
        case Media(url=str(url)):
            return {"type": part.kind, "source": {"type": "url", "url": url}}
        case Media():
            titled = {"title": part.name} if part.name and part.kind == "document" else {}
            source = {"type": "base64", "media_type": part.media_type, "data": part.data}
            return {"type": part.kind, "source": source} | titled
    return {"type": "text", "text": part.text}


def _tools(conversation: Conversation, settings: Settings, _notes: Notes) -> Json:
    same_dialect = conversation.speaks("messages")
    tools = [tool.source if same_dialect and tool.source else _tool(tool) for tool in conversation.tools]
    if not settings.deferred_tools:
        tools = [writing.overlay(tool, {"defer_loading": None}) for tool in tools]
    choice = conversation.tool_choice
    chosen: Json = {"type": "any" if choice.mode == "required" else choice.mode}
    if choice.name:
        chosen = {"type": "tool", "name": choice.name}
    if conversation.parallel_calls is False and choice.mode != "none":
        chosen["disable_parallel_tool_use"] = True
    return {"tools": tools or None, "tool_choice": chosen if tools and chosen != {"type": "auto"} else None}


def _tool(tool: Tool) -> Json:
    if tool.kind == "web_search":
        return {"type": "web_search_20250305", "name": "web_search"}
    written: Json = {"name": tool.name, "description": tool.description, "input_schema": tool.schema}
    return written | {"defer_loading": True} if tool.deferred else written


def _max_tokens(conversation: Conversation, settings: Settings, _notes: Notes) -> Json:
    return {"max_tokens": conversation.max_tokens or settings.max_output_tokens or _DEFAULT_MAX_TOKENS}


def _thinking(conversation: Conversation, settings: Settings, notes: Notes) -> Json:
    thinking = conversation.thinking
    fields: Json = {"thinking": None, "output_config.effort": None}
    if thinking is None:
        return fields
    if thinking.is_off:
        return fields | {"thinking": {"type": "disabled"}}
    if settings.thinking == "level":
        shown = (conversation.source.get("thinking") or {}).get("display") if conversation.speaks("messages") else None
        display = {"display": shown or "summarized"} if settings.native else {}
        return {"thinking": {"type": "adaptive"} | display, "output_config.effort": nearest_effort(thinking, settings)}
    room = _max_tokens(conversation, settings, notes)["max_tokens"]
    if room <= _SMALLEST_BUDGET:
        notes.lost("thinking, which does not fit in the output limit")
        return fields
    budget = nearest_budget(thinking, settings) or _DEFAULT_BUDGET
    budget = budget if budget < room and thinking.budget else min(budget, room * 3 // 4)
    return fields | {"thinking": {"type": "enabled", "budget_tokens": max(budget, _SMALLEST_BUDGET)}}


def _output(conversation: Conversation, _settings: Settings, _notes: Notes) -> Json:
    schema = conversation.output and conversation.output.schema
    wanted = {"type": "json_schema", "schema": schemas.closed(schema)} if schema else None
    return {"output_format": None, "output_config.format": wanted}


def _sampling(conversation: Conversation, _settings: Settings, notes: Notes) -> Json:
    fields = writing.sampling(conversation, {name: name for name in SAMPLING}, notes)
    if (temperature := fields["temperature"]) is not None:
        fields["temperature"] = min(temperature, 1)
        if fields.pop("top_p") is not None:  # recent models refuse the two together
            notes.lost("top_p")
    return fields | {"stop_sequences": [word for word in conversation.stop if word.strip()] or None}


_ASPECTS = writing.Aspects(_tools, _thinking, _output, _max_tokens, _sampling)
