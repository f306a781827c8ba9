"""A bounded cache of reasoning, for clients whose histories have no field to carry it in.

An answer is found again by a hash of the whole history up to and including it. Call ids take no part: they repeat
across conversations, and some clients drop them.
"""

from collections.abc import Iterable

from llm_projector import limits
from llm_projector.cache import Cache
from llm_projector.model.answer import Prose
from llm_projector.model.conversation import Call, Media, Message, Part, Reasoning, Result, Text
from llm_projector.wire import jsonio

type _Remembered = list[tuple[int, Reasoning]]  # each part, with the number of calls before it

_ENTRY_OVERHEAD = 600


class ReasoningMemory:
    def __init__(self) -> None:
        self._entries: Cache[int, _Remembered] = Cache(limits.REASONING_CACHE_BYTES)

    def remember(self, history: list[Message], answer: Iterable[Prose | Call]) -> None:
        said: list[Part] = []
        kept: _Remembered = []
        calls = size = 0
        for part in answer:
            if isinstance(part, Call):
                said.append(part)
                calls += 1
            elif part.kind != "reasoning":
                said.append(Text(part.text))
            elif part.seal:
                kept.append((calls, part.as_reasoning()))
                size += _ENTRY_OVERHEAD + len(part.text) + len(jsonio.dumps(part.seal.proof))
        if kept:
            before = 0
            for message in history:
                before = _chained(before, message)
            self._entries.put(_key(before, said), kept, size)

    def recall(self, messages: list[Message]) -> list[Message]:
        forgetful = {id(each) for each in messages if self._entries and each.role == "assistant" and _is_unsealed(each)}
        if not forgetful:
            return messages
        recalled, before = [], 0
        for message in messages:
            entry = self._entries.get(_key(before, message.parts)) if id(message) in forgetful else None
            recalled.append(_restored(message, entry) if entry else message)
            before = _chained(before, message)
        return recalled


def _is_unsealed(message: Message) -> bool:
    """A proof from a Chat client does not count: it names no issuer, and may be only the last piece of a stream."""
    seals = [part.seal for part in message.parts if type(part) is Reasoning and part.seal]
    return not any(seal.proof and (seal.issuer or seal.dialect != "chat") for seal in seals)


def _restored(message: Message, kept: _Remembered) -> Message:
    parts: list[Part] = [part for calls, part in kept if calls == 0]
    seen = 0
    for part in message.parts:
        if type(part) is not Reasoning:
            parts.append(part)
        if type(part) is Call:
            seen += 1
            parts += [reasoning for calls, reasoning in kept if calls == seen]
    echoed = [part for part in message.parts if type(part) is Reasoning]
    complete = _substance(echoed) == _substance([part for _, part in kept])
    return Message("assistant", parts, message.source if complete else None)


def _substance(parts: list[Reasoning]) -> tuple[str, list[object]]:
    proofs = [value for part in parts if part.seal for key, value in part.seal.proof.items() if key != "field"]
    return "".join(part.text for part in parts), proofs


def _chained(before: int, message: Message) -> int:
    return hash((before, message.role, *[_gist(part) for part in message.parts if type(part) is not Reasoning]))


def _gist(part: Part) -> object:
    if type(part) is Text:
        return part.text
    if type(part) is Result:
        return tuple(map(_gist, part.parts))
    if type(part) is Media:
        return part.data or part.url
    return part.name if type(part) is Call else None


def _key(before: int, said: list[Part]) -> int:
    text = "".join([part.text for part in said if type(part) is Text]).strip()
    calls = [(part.name, jsonio.canonical(part.arguments_object)) for part in said if type(part) is Call]
    return hash((before, text, *calls))
