"""Puts each call's result directly after it, under an id that the provider accepts."""

import re
from collections import Counter, deque
from dataclasses import dataclass, replace
from itertools import zip_longest

from llm_projector.model import ids
from llm_projector.model.conversation import Call, Message, Part, Result, Text
from llm_projector.model.notes import Notes
from llm_projector.repairs.recipient import Recipient

_NO_RESULT = "[No result: this call was interrupted.]"
_NINE = re.compile(r"[a-zA-Z0-9]{9}")


@dataclass(slots=True)
class _Gap:
    """The place of one call's result, wherever that turns up."""

    call: Call
    results: list[Part]
    index: int


def paired(messages: list[Message], notes: Notes) -> list[Message]:
    history: list[Message] = []
    gaps: dict[str, deque[_Gap]] = {}
    in_place: Message | None = None
    for message, following in zip_longest(messages, messages[1:]):
        if message.role == "assistant":
            history.append(message)
            if calls := [part for part in message.parts if type(part) is Call]:
                if following and _answers(following.parts, calls):
                    in_place = following
                else:
                    notes.repaired("tool_results_paired")
                    history.append(_step_with_gaps(calls, gaps))
        elif message is in_place or not any(type(part) is Result for part in message.parts):
            history.append(message)
        elif rest := _fill_gaps(message.parts, gaps, notes):
            history.append(Message(message.role, rest))
    return history


def _answers(parts: list[Part], calls: list[Call]) -> bool:
    if len(parts) < len(calls):
        return False
    for index, call in enumerate(calls):
        if type(part := parts[index]) is not Result or part.call_id != call.id:
            return False
        part.name = call.name
    return len(parts) == len(calls) or not any(type(part) is Result for part in parts[len(calls) :])


def _step_with_gaps(calls: list[Call], gaps: dict[str, deque[_Gap]]) -> Message:
    results: list[Part] = [Result(call.id, [Text(_NO_RESULT)], name=call.name) for call in calls]
    gaps |= {call.id: deque() for call in calls}  # some providers restart their ids on each turn
    for index, call in enumerate(calls):
        gaps[call.id].append(_Gap(call, results, index))
    return Message("user", results)


def _fill_gaps(parts: list[Part], gaps: dict[str, deque[_Gap]], notes: Notes) -> list[Part]:
    rest: list[Part] = []
    for part in parts:
        if type(part) is not Result:
            rest.append(part)
        elif waiting := gaps.get(part.call_id):
            gap = waiting.popleft()
            gap.results[gap.index] = replace(part, name=gap.call.name)
        else:
            notes.repaired("orphan_tool_result")
            rest.append(Text(f"[Result of an earlier tool call, {part.name or part.call_id}:]"))
            rest += [each for each in part.parts if type(each) is not Text or each.text.strip()]
    return rest


def with_legal_ids(messages: list[Message], recipient: Recipient, notes: Notes) -> list[Message]:
    """For a paired history. A new id depends only on what came before it, so it is the same on every later turn."""
    style = recipient.settings.call_ids
    legal = _NINE if style == "nine" else recipient.dialect.legal_call_id
    if legal is None:
        return messages
    given = [part.id for message in messages for part in message.parts if type(part) is Call]
    if all(map(legal.fullmatch, given)) and len(set(given)) == len(given):
        return messages
    history = list(messages)
    uses: Counter[str] = Counter()
    for position, message in enumerate(messages):
        if message.role != "assistant":
            continue
        renamed: dict[int, str] = {}
        calls = [part for part in message.parts if type(part) is Call]
        for number, call in enumerate(calls):
            earlier = uses[call.id]
            uses[call.id] += 1
            if not call.id or (style != "any" and (earlier or not legal.fullmatch(call.id))):
                digest = ids.digest(f"{earlier}:{call.id}", 24)
                renamed[number] = digest[:9] if style == "nine" else f"call_{digest}"
        if renamed:
            notes.repaired("call_ids")
            history[position], history[position + 1] = _renamed(message, messages[position + 1], renamed)
    return history


def _renamed(step: Message, results: Message, new_ids: dict[int, str]) -> tuple[Message, Message]:
    said, answered = list(step.parts), list(results.parts)
    calls = [(index, part) for index, part in enumerate(said) if type(part) is Call]
    for number, new_id in new_ids.items():
        index, call = calls[number]
        said[index] = replace(call, id=new_id, source=None)
        if type(result := answered[number]) is Result:
            answered[number] = replace(result, call_id=new_id, source=None)
    return Message("assistant", said), Message("user", answered)
