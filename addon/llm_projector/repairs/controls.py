"""Brings thinking, tool choice, sampling, output format and output limit within what the model accepts."""

from llm_projector.model.conversation import Conversation, Message, OutputFormat, Text, Thinking, ToolChoice, first_turn
from llm_projector.model.notes import Notes
from llm_projector.model.settings import Settings
from llm_projector.model.thinking import will_think
from llm_projector.repairs.recipient import Recipient
from llm_projector.wire import jsonio

_SAMPLING_THAT_THINKING_FORBIDS = ("temperature", "top_p", "top_k", "frequency_penalty", "presence_penalty")
_HOUSEKEEPING = ("stream_options", "store", "metadata", "user", "prompt_cache_key")  # no answer depends on these
_COMPACTION_PROMPT = (
    "This conversation is about to be replaced by your summary of it, and another model will continue from that "
    "summary alone. Write it now, without calling tools. Cover the user's goals and constraints, the decisions made, "
    "the work done and its results (with exact file paths, commands and identifiers), and what remains to do."
)


def adjust(conversation: Conversation, recipient: Recipient, notes: Notes, *, without_thinking: bool) -> None:
    """Changes the copy that goes upstream, and records in it which aspects changed."""
    if conversation.compacting and not recipient.takes_everything:
        _ask_for_summary(conversation)
    settings = recipient.settings
    _report_dropped_fields(conversation, recipient, notes)
    if not recipient.mending:
        return
    is_same_model = conversation.source.get("model") == conversation.model
    conversation.as_addressed = recipient.is_addressed and recipient.same_dialect and is_same_model
    if settings.known_fields and recipient.same_dialect and not conversation.as_addressed:
        _keep_known_fields(conversation, settings, notes)
    _limit_output(conversation, settings)
    _fit_thinking(conversation, settings, notes, unsupported=without_thinking or settings.thinking == "none")
    _fit_forced_tools(conversation, settings, notes)
    _fit_sampling(conversation, settings, notes)
    if conversation.parallel_calls is False and conversation.tools and not recipient.dialect.limits_parallel_calls:
        notes.lost("parallel_tool_calls")
    _fit_output_format(conversation, recipient, notes)


def _ask_for_summary(conversation: Conversation) -> None:
    conversation.messages = [*conversation.messages, Message("user", [Text(_COMPACTION_PROMPT)])]
    conversation.tool_choice, conversation.output, conversation.compacting = ToolChoice("none"), None, False
    conversation.changed |= {"tools", "output"}


def _report_dropped_fields(conversation: Conversation, recipient: Recipient, notes: Notes) -> None:
    for name in recipient.settings.drop_fields:
        given = conversation.source.get(name) if recipient.same_dialect else None
        if name not in _HOUSEKEEPING and (
            given or name in conversation.sampling or (name == "stop" and conversation.stop)
        ):
            notes.lost(name)


def _keep_known_fields(conversation: Conversation, settings: Settings, notes: Notes) -> None:
    """Thinking and the output limit are written afresh, in the provider's own terms."""
    for name in (*conversation.untranslatable, *conversation.sampling):
        if name not in settings.known_fields:
            notes.lost(name)
    conversation.source = {name: value for name, value in conversation.source.items() if name in settings.known_fields}
    conversation.changed |= {"thinking", "max_tokens"}


def _limit_output(conversation: Conversation, settings: Settings) -> None:
    asked, window, most = conversation.max_tokens or 0, settings.context_window, settings.max_output_tokens
    if not most and window and asked > window // 2 and not conversation.as_addressed:
        most = window // 4  # servers count the limit against the window, and the prompt needs room too
    if most and asked > most:
        conversation.max_tokens = most
        conversation.changed.add("max_tokens")
        if conversation.thinking and (conversation.thinking.budget or 0) >= conversation.max_tokens:
            conversation.changed.add("thinking")
    elif settings.max_tokens_field != "max_tokens" and conversation.max_tokens:
        conversation.changed.add("max_tokens")


def _fit_thinking(conversation: Conversation, settings: Settings, notes: Notes, *, unsupported: bool) -> None:
    if (thinking := conversation.thinking) is None:
        return
    if unsupported:
        conversation.thinking = None
        conversation.changed.add("thinking")
        if not thinking.is_off:
            notes.lost("reasoning effort")
    elif thinking.is_off and settings.thinks == "always" and not conversation.as_addressed:
        conversation.thinking = Thinking("minimal")
        conversation.changed.add("thinking")
        notes.lost("thinking cannot be switched off")


def _fit_forced_tools(conversation: Conversation, settings: Settings, notes: Notes) -> None:
    if conversation.tool_choice.mode != "required" or settings.forced_tools == "always":
        return
    if settings.forced_tools == "never" or settings.thinks == "always":
        conversation.tool_choice = ToolChoice()
        conversation.changed.add("tools")
        notes.lost("tool_choice")
    elif will_think(conversation.thinking, settings):
        conversation.thinking = Thinking("none")
        conversation.changed.add("thinking")
        notes.repaired("thinking_off_for_forced_tool")


def _fit_sampling(conversation: Conversation, settings: Settings, notes: Notes) -> None:
    if settings.sampling == "always" or (
        settings.sampling != "never" and not will_think(conversation.thinking, settings)
    ):
        return
    if refused := [name for name in _SAMPLING_THAT_THINKING_FORBIDS if name in conversation.sampling]:
        conversation.sampling = {name: value for name, value in conversation.sampling.items() if name not in refused}
        conversation.changed.add("sampling")
        for name in refused:
            notes.lost(name)


def _fit_output_format(conversation: Conversation, recipient: Recipient, notes: Notes) -> None:
    output, style = conversation.output, recipient.settings.structured_output
    if output is None or (output.schema and style == "schema") or (recipient.same_dialect and not output.schema):
        return
    if recipient.same_dialect and not recipient.dialect.takes_system_messages:
        return
    instruction = "Answer with one JSON value and nothing else: no prose, and no code fence."
    if output.schema:
        instruction += f" It must match this JSON Schema:\n{jsonio.text(output.schema)}"
        notes.repaired("schema_in_prompt")
    messages = conversation.messages
    opening = first_turn(messages)
    conversation.messages = [*messages[:opening], Message("system", [Text(instruction)]), *messages[opening:]]
    conversation.output = None if style == "prompt" else OutputFormat()
    conversation.changed.add("output")
