from llm_projector.dialects import writing
from llm_projector.dialects.responses import items
from llm_projector.dialects.responses.read_request import SAMPLING, input_items
from llm_projector.model import ids
from llm_projector.model.conversation import (
    Call,
    Conversation,
    Media,
    Message,
    Native,
    Part,
    Reasoning,
    Result,
    Text,
    Tool,
    ToolKind,
    text_of,
)
from llm_projector.model.notes import Notes
from llm_projector.model.settings import Settings
from llm_projector.model.thinking import nearest_effort
from llm_projector.wire.jsonio import Json

_SMALLEST_OUTPUT_LIMIT = 16


def path(conversation: Conversation) -> str:
    return (
        "/responses/compact" if conversation.compacting and conversation.endpoint.variant == "compact" else "/responses"
    )


def takes_media(media: Media) -> bool:
    readable = media.data is not None or media.is_on_the_web
    return readable and (media.kind == "image" or media.media_type == "application/pdf")


def write_request(conversation: Conversation, settings: Settings, notes: Notes) -> Json:
    same_dialect = conversation.speaks("responses")
    write = _Items(same_dialect, settings, conversation.messages).of
    fields: Json = {"model": conversation.model or None}
    if same_dialect:
        written = writing.history(conversation.messages, write, same_dialect=True)
        written = [_acceptable(item, conversation, settings) for item in written]
        if written != input_items(conversation.source):
            fields["input"] = written
    else:
        system, turns = writing.leading_system(conversation.messages)
        if not turns:
            system, turns = [], conversation.messages
        fields["instructions"] = text_of(system) or None
        fields["input"] = writing.history(turns, write, same_dialect=False)
        fields["store"] = False
        searching = any(tool.kind == "web_search" for tool in conversation.tools) and settings.native
        fields["include"] = ["reasoning.encrypted_content"] + ["web_search_call.action.sources"] * searching
    if not same_dialect or conversation.stream != bool(conversation.source.get("stream")):
        fields |= {"stream": conversation.stream, "stream_options": None}
    return writing.compose(conversation, "responses", fields, _ASPECTS, settings, notes)


def _acceptable(item: Json, conversation: Conversation, settings: Settings) -> Json:
    """Without an id that the provider never issued or would refuse, and with a role that it knows."""
    item_id = item.get("id")
    prefix = (
        items.ID_PREFIXES.get(item.get("type") or "message", "") if settings.native and conversation.mending else ""
    )
    if isinstance(item_id, str) and (ids.is_minted(item_id) or not item_id.startswith(prefix)):
        item = writing.overlay(item, {"id": None})
    if item.get("role") == "developer" and conversation.mending and not (settings.developer_role or settings.native):
        item = item | {"role": "system"}
    return item


class _Items:
    def __init__(self, same_dialect: bool, settings: Settings, messages: list[Message]) -> None:
        self._same_dialect = same_dialect
        self._system_role = "developer" if settings.developer_role else "system"
        self._required_reasoning = settings.replay_reasoning == "required"
        self._call_kinds: dict[str, ToolKind] = {
            part.id: part.kind for message in messages if same_dialect for part in message.parts if type(part) is Call
        }

    def of(self, message: Message) -> list[Json]:
        if message.role == "assistant":
            return self._assistant(message.parts)
        written = [self._result(part) for part in message.parts if type(part) is Result]
        content = []
        for part in message.parts:
            if type(part) is Native and part.source and not part.is_inline:
                written.append(part.source)
            elif type(part) is not Result:
                content.append(self._content(part))
        if content:
            role = self._system_role if message.role == "system" else "user"
            written.append({"type": "message", "role": role, "content": content})
        return written

    def _assistant(self, parts: list[Part]) -> list[Json]:
        parts = list(parts)
        while parts and type(parts[-1]) is Reasoning:  # reasoning is refused without the item that followed it
            parts.pop()
        written: list[Json] = []
        # An item's id ties it to the reasoning that preceded it, which the provider would then miss.
        keeps_ids = any(type(part) is Reasoning for part in parts)
        for part in parts:
            if self._same_dialect and part.source:
                written.append(
                    part.source if keeps_ids or type(part) is Native else writing.overlay(part.source, {"id": None})
                )
            elif type(part) is Call:
                written.append(items.write_call(part))
            elif type(part) is Text:
                written.append({"type": "message", "role": "assistant", "content": part.text})
            elif type(part) is Reasoning:
                written += self._reasoning(part)
        return written

    def _reasoning(self, part: Reasoning) -> list[Json]:
        proof = part.seal.proof if part.seal else {}
        item: Json = {"type": "reasoning", "summary": []}
        item |= {key: proof[key] for key in ("id", "encrypted_content") if key in proof}
        if part.text and (proof.get("field") == "content" or self._required_reasoning):
            return [item | {"content": [{"type": "reasoning_text", "text": part.text}]}]
        summary = [{"type": "summary_text", "text": part.text}] if part.text else []
        return [item | {"summary": summary}] if "encrypted_content" in proof else []

    def _result(self, result: Result) -> Json:
        if self._same_dialect and result.source:
            return result.source
        kind = self._call_kinds.get(result.call_id)
        if kind == "tool_search":
            return {"type": "tool_search_output", "call_id": result.call_id, "execution": "client", "tools": []}
        only_text = all(type(part) is Text for part in result.parts)
        return {
            "type": "custom_tool_call_output" if kind == "freeform" else "function_call_output",
            "call_id": result.call_id,
            "output": writing.flag_error(result, text_of(result.parts))
            if only_text
            else list(map(self._content, result.parts)),
        }

    def _content(self, part: Part) -> Json:
        if self._same_dialect and part.source:
            return part.source
        match part:
            case Media(kind="image"):
                return {"type": "input_image", "image_url": part.as_url, "detail": part.detail or "auto"}
            case Media(url=str(url)):
                return {"type": "input_file", "file_url": url}
            case Media():
                return {"type": "input_file", "filename": part.name or "document.pdf", "file_data": part.as_url}
        return {"type": "input_text", "text": text_of([part])}


def _tools(conversation: Conversation, _settings: Settings, _notes: Notes) -> Json:
    same_dialect = conversation.speaks("responses")
    tools = [tool.source if same_dialect and tool.source else _tool(tool) for tool in conversation.tools]
    choice = conversation.tool_choice
    chosen = {"type": "function", "name": choice.name} if choice.name else choice.mode
    return {
        "tools": tools or None,
        "tool_choice": chosen if tools and choice.mode != "auto" else None,
        "parallel_tool_calls": False if tools and conversation.parallel_calls is False else None,
    }


def _tool(tool: Tool) -> Json:
    if tool.kind == "web_search":
        return {"type": "web_search"}
    # Without `strict: false`, Responses tries strict mode, and the model fills in every optional argument.
    return {
        "type": "function",
        "name": tool.name,
        "description": tool.description,
        "parameters": tool.schema,
        "strict": tool.strict,
    }


def _thinking(conversation: Conversation, settings: Settings, _notes: Notes) -> Json:
    if (thinking := conversation.thinking) is None:
        return {"reasoning": None}
    fields: Json = {"reasoning.effort": nearest_effort(thinking, settings)}
    if not (thinking.is_off or conversation.speaks("responses")):
        fields["reasoning.summary"] = "auto"
    return fields


def _output(conversation: Conversation, _settings: Settings, _notes: Notes) -> Json:
    if (output := conversation.output) is None:
        return {"text.format": None}
    if output.schema is None:
        return {"text.format": {"type": "json_object"}}
    return {
        "text.format": {"type": "json_schema", "name": output.name, "schema": output.schema, "strict": output.strict}
    }


def _max_tokens(conversation: Conversation, _settings: Settings, _notes: Notes) -> Json:
    return {
        "max_output_tokens": max(conversation.max_tokens, _SMALLEST_OUTPUT_LIMIT) if conversation.max_tokens else None
    }


def _sampling(conversation: Conversation, settings: Settings, notes: Notes) -> Json:
    fields = writing.sampling(conversation, {name: name for name in SAMPLING}, notes)
    if conversation.stop:
        notes.lost("stop words")
    if settings.prompt_cache_key:
        fields["prompt_cache_key"] = writing.cache_key(conversation)
    return fields


_ASPECTS = writing.Aspects(_tools, _thinking, _output, _max_tokens, _sampling)
