from llm_projector.dialects import writing
from llm_projector.model.conversation import SAMPLING, Call, Conversation, Media, Message, Part, Reasoning, text_of
from llm_projector.model.notes import Notes
from llm_projector.model.settings import Settings
from llm_projector.model.thinking import nearest_effort
from llm_projector.wire.jsonio import Json

# Ollama's own default can be as low as 4,096 tokens, and it cuts a longer prompt without a word.
_DEFAULT_WINDOW = 32768
_SAMPLING = {name: f"options.{name}" for name in SAMPLING}


def path(conversation: Conversation) -> str:
    return "/api/generate" if conversation.endpoint.variant == "generate" else "/api/chat"


def write_request(conversation: Conversation, settings: Settings, notes: Notes) -> Json:
    same_dialect = conversation.speaks("ollama")
    fields: Json = {"model": conversation.model}
    if conversation.endpoint.variant != "generate" and (conversation.messages or not same_dialect):
        fields["messages"] = writing.history(conversation.messages, _messages, same_dialect=same_dialect)
    if not same_dialect or conversation.stream != (conversation.source.get("stream") is not False):
        fields["stream"] = conversation.stream
    if not same_dialect:
        fields["options.num_ctx"] = settings.context_window or _DEFAULT_WINDOW
    elif settings.context_window and "num_ctx" not in (conversation.source.get("options") or {}):
        fields["options.num_ctx"] = settings.context_window
    return writing.compose(conversation, "ollama", fields, _ASPECTS, settings, notes)


def _messages(message: Message) -> list[Json]:
    results, rest = writing.results_as_text(message)
    written: list[Json] = [
        {"role": "tool", "content": text, "tool_name": result.name, "tool_call_id": result.call_id}
        for result, text in results
    ]
    return [*written, _message(message.role, rest)] if rest else written


def _message(role: str, parts: list[Part]) -> Json:
    message: Json = {"role": role, "content": text_of(parts)}
    for part in parts:
        if type(part) is Media:
            message.setdefault("images", []).append(part.data)
        elif type(part) is Call:
            message.setdefault("tool_calls", []).append(write_call(part))
        elif type(part) is Reasoning and part.text:
            message["thinking"] = message.get("thinking", "") + part.text
    return message


def write_call(call: Call) -> Json:
    return {"id": call.id, "function": {"name": call.name, "arguments": call.arguments_object}}


def _tools(conversation: Conversation, _settings: Settings, notes: Notes) -> Json:
    """There is no tool_choice, so the choice is narrowed by leaving tools out."""
    choice = conversation.tool_choice
    if choice.mode == "required":
        notes.lost("tool_choice")
    tools = [
        {
            "type": "function",
            "function": {"name": tool.name, "description": tool.description, "parameters": tool.schema},
        }
        for tool in conversation.tools
        if tool.kind == "function" and choice.mode != "none" and choice.name in (None, tool.name)
    ]
    return {"tools": tools or None}


def _thinking(conversation: Conversation, settings: Settings, _notes: Notes) -> Json:
    if (thinking := conversation.thinking) is None:
        return {"think": None}
    level = nearest_effort(thinking, settings) if settings.thinking == "level" and not thinking.is_off else None
    return {"think": level or not thinking.is_off}


def _output(conversation: Conversation, _settings: Settings, _notes: Notes) -> Json:
    return {"format": conversation.output and (conversation.output.schema or "json")}


def _max_tokens(conversation: Conversation, _settings: Settings, _notes: Notes) -> Json:
    return {"options.num_predict": conversation.max_tokens}


def _sampling(conversation: Conversation, _settings: Settings, notes: Notes) -> Json:
    return writing.sampling(conversation, _SAMPLING, notes) | {"options.stop": conversation.stop or None}


_ASPECTS = writing.Aspects(_tools, _thinking, _output, _max_tokens, _sampling)
