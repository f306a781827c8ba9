"""What request writers share."""

from collections.abc import Callable
from typing import NamedTuple

from llm_projector.model import ids
from llm_projector.model.conversation import Conversation, Media, Message, Part, Result, Text, first_turn, text_of
from llm_projector.model.notes import Notes
from llm_projector.model.settings import DialectName, Settings
from llm_projector.wire.jsonio import Json

type WriteAspect = Callable[[Conversation, Settings, Notes], Json]

CACHE_MARKER = {"cache_control": {"type": "ephemeral"}}
_HOLD_MARKERS = ("system", "tools", "messages", "content")
LOST_REASONING = " "
NO_SIGNATURE = "skip_thought_signature_validator"  # what Gemini accepts for a signature that is lost


class Aspects(NamedTuple):
    """Each gives the fields that say one thing about a request, with None for those that must go."""

    tools: WriteAspect
    thinking: WriteAspect
    output: WriteAspect
    max_tokens: WriteAspect
    sampling: WriteAspect


def history(messages: list[Message], write: Callable[[Message], list[Json]], *, same_dialect: bool) -> list[Json]:
    written: list[Json] = []
    for message in messages:
        written += message.source if same_dialect and message.source is not None else write(message)
    return written


def leading_system(messages: list[Message]) -> tuple[list[Part], list[Message]]:
    """The parts of the system messages that open a history, and the messages after them."""
    start = first_turn(messages)
    return [part for message in messages[:start] for part in message.parts], messages[start:]


def results_as_text(message: Message, *, flag_errors: bool = True) -> tuple[list[tuple[Result, str]], list[Part]]:
    """For dialects whose results hold only text: their media moves to the user content that follows all of them."""
    results: list[tuple[Result, str]] = []
    rest: list[Part] = []
    for part in message.parts:
        if type(part) is Result:
            text = text_of(part.parts)
            if media := [inner for inner in part.parts if type(inner) is Media]:
                text = f"{text}\n[The {media[0].kind} is attached to the next user message.]".lstrip()
                rest += [Text(f"Attached to the result of {part.name}:"), *media]
            results.append((part, flag_error(part, text) if flag_errors else text))
        else:
            rest.append(part)
    return results, rest


def flag_error(result: Result, text: str) -> str:
    """For dialects whose results cannot be marked as failed."""
    return f"Error: {text}" if result.is_error and "error" not in text[:40].lower() else text


def sampling(conversation: Conversation, names: dict[str, str], notes: Notes) -> Json:
    """`names` maps the neutral names that this dialect has to its own."""
    for name in conversation.sampling:
        if name not in names:
            notes.lost(name)
    return {own: conversation.sampling.get(name) for name, own in names.items()}


def stop_words(conversation: Conversation, most: int, notes: Notes) -> list[str] | None:
    if len(conversation.stop) > most:
        notes.lost(f"stop words after the first {most}")
    return conversation.stop[:most] or None


def may_mark(conversation: Conversation, dialect: DialectName) -> bool:
    """A client that speaks the provider's dialect and set cache markers itself, or chose to set none, knows best."""
    return not conversation.speaks(dialect) or not (
        conversation.as_addressed or without_markers(conversation.source) != conversation.source
    )


def marked_for_caching(holder: Json, field: str = "content") -> Json:
    """A copy with a marker on the last block in that field."""
    if not (content := holder.get(field)):
        return holder
    *before, last = [{"type": "text", "text": content}] if type(content) is str else content
    return holder if "thinking" in str(last.get("type")) else holder | {field: [*before, last | CACHE_MARKER]}


def without_markers(holder: Json) -> Json:
    """A copy of a Chat or Messages request, or of a part of one."""
    return {
        name: [without_markers(each) if type(each) is dict else each for each in value]
        if name in _HOLD_MARKERS and type(value) is list
        else value
        for name, value in holder.items()
        if name != "cache_control"
    }


def cache_key(conversation: Conversation) -> str:
    """Stable for one conversation: the client's own key, or else one made from how it opens."""
    if (key := conversation.cache_key) and len(key) <= 64:
        return key
    opening = next((message for message in conversation.messages if message.role == "user"), None)
    return ids.digest(key or (text_of(opening.parts)[-4096:] if opening else ""), 32)


def compose(
    conversation: Conversation,
    dialect: DialectName,
    fields: Json,
    aspects: Aspects,
    settings: Settings,
    notes: Notes,
) -> Json:
    """A translated request has every aspect written; one in the client's own dialect, only those that changed."""
    same_dialect = conversation.speaks(dialect)
    for aspect, write in zip(aspects._fields, aspects, strict=True):
        if not same_dialect or aspect in conversation.changed:
            fields |= write(conversation, settings, notes)
    return overlay(conversation.source if same_dialect else {}, fields)


def overlay(body: Json, fields: Json) -> Json:
    """A copy of the body with these fields set, or removed where they are None. `a.b` is the field b inside a."""
    merged = dict(body)
    for path, value in fields.items():
        name, _, inner = path.partition(".")
        if inner and (value is not None or name in merged):
            value = overlay(merged.get(name) or {}, {inner: value}) or None
        if value is not None:
            merged[name] = value
        elif name in merged:
            del merged[name]
    return merged
