"""The one history pass. It is deterministic and looks only backwards, so turn N stays a prefix of turn N+1.

Messages that need nothing come out as the objects that went in; the input is never changed.
"""

from collections.abc import Callable

from llm_projector.dialects.writing import LOST_REASONING
from llm_projector.model.conversation import Call, Conversation, Message, Native, Reasoning, Text, first_turn
from llm_projector.model.notes import Notes
from llm_projector.model.thinking import will_think
from llm_projector.repairs.content import Content
from llm_projector.repairs.pairing import paired, with_legal_ids
from llm_projector.repairs.recipient import Recipient

_GO_ON = "Continue."


def mended(conversation: Conversation, recipient: Recipient, notes: Notes, *, without_reasoning: bool) -> list[Message]:
    messages = Content(recipient, notes, without_reasoning=without_reasoning).carried(conversation.messages)
    if not recipient.mending:
        return messages
    translating, policy = not recipient.same_dialect, recipient.settings.system_messages
    strict_turns = policy == "fold" or (translating and policy is None and not recipient.dialect.takes_system_messages)

    messages = _joined(messages, lambda first, _: first.role == "assistant" and (translating or _has_calls(first)))
    if recipient.dialect.calls_come_last:
        messages = list(map(_with_calls_last, messages))
    if _requires_reasoning_parts(conversation, recipient):
        messages = [_with_reasoning(message, notes) for message in messages]
    if not conversation.continued:  # otherwise a result's call may be in the turns that the provider holds
        messages = with_legal_ids(paired(messages, notes), recipient, notes)
    if strict_turns:
        messages = _with_system_folded(messages)
    if strict_turns or translating:
        opening = first_turn(messages)
        system = _joined(messages[:opening], lambda first, _: first.source != [] or translating)
        turns = _joined(messages[opening:], lambda _, second: strict_turns and second.role == "user")
        if strict_turns and (not turns or turns[0].role == "assistant"):
            turns.insert(0, Message("user", [Text(_GO_ON)]))
        messages = system + turns
    if messages and _is_prefill(messages[-1]) and not _takes_prefill(conversation, recipient):
        notes.repaired("ends_on_assistant")
        messages.append(Message("user", [Text(_GO_ON)]))
    return messages


def _is_prefill(last: Message) -> bool:
    """A turn that was paused in the middle of a hosted tool is sent back as it is, to be resumed."""
    return last.role == "assistant" and not (last.parts and type(last.parts[-1]) is Native)


def _takes_prefill(conversation: Conversation, to: Recipient) -> bool:
    claude_thinks = (
        to.dialect.name == "messages" and to.settings.native and will_think(conversation.thinking, to.settings)
    )
    return to.settings.prefill and not claude_thinks


def _has_calls(message: Message) -> bool:
    return any(type(part) is Call for part in message.parts)


def _requires_reasoning_parts(conversation: Conversation, to: Recipient) -> bool:
    """In Chat, reasoning is a field of the message, which its writer fills in."""
    is_required = to.settings.replay_reasoning == "required" and to.dialect.name != "chat"
    return is_required and will_think(conversation.thinking, to.settings)


def _with_reasoning(message: Message, notes: Notes) -> Message:
    if not _has_calls(message) or any(type(part) is Reasoning for part in message.parts):
        return message
    notes.repaired("reasoning_placeholder")
    return Message(message.role, [Reasoning(LOST_REASONING), *message.parts])


def _joined(messages: list[Message], should_join: Callable[[Message, Message], bool]) -> list[Message]:
    joined: list[Message] = []
    ours: Message | None = None
    for message in messages:
        if joined and joined[-1].role == message.role and (joined[-1] is ours or should_join(joined[-1], message)):
            if joined[-1] is not ours:
                joined[-1] = ours = Message(message.role, list(joined[-1].parts))
            joined[-1].parts += message.parts
        else:
            joined.append(message)
    return joined


def _with_calls_last(message: Message) -> Message:
    parts = message.parts
    first_call = next((index for index, part in enumerate(parts) if type(part) is Call), len(parts))
    if not (late_text := [part for part in parts[first_call:] if type(part) is Text]):
        return message
    return Message(
        message.role, parts[:first_call] + late_text + [p for p in parts[first_call:] if type(p) is not Text]
    )


def _with_system_folded(messages: list[Message]) -> list[Message]:
    """Moving later system messages to the top would ruin the prefix cache, so they become user text where they are."""
    folded: list[Message] = []
    for message in messages:
        if message.role != "system" or not folded or folded[-1].role == "system":
            folded.append(message)
        elif message.parts:
            folded.append(Message("user", message.parts))
    return folded
