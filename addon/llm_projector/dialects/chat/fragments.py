"""Which call a streamed fragment belongs to. Its `index` alone does not say: it may be missing, or the same for all."""

from dataclasses import dataclass

from llm_projector.wire.jsonio import Json


@dataclass(slots=True)
class Slot:
    number: int
    id: str = ""
    name: str = ""
    last_character: str = ""

    def note(self, arguments: object) -> None:
        if arguments:
            self.last_character = arguments.rstrip()[-1:] or self.last_character if type(arguments) is str else "}"


class Fragments:
    def __init__(self) -> None:
        self._count = 0
        self._by_index: dict[object, Slot] = {}
        self._by_id: dict[str, Slot] = {}

    def place(self, fragment: Json) -> tuple[Slot, bool]:
        """The fragment's call, and whether it opens that call."""
        function = function_in(fragment)
        index, call_id, name = fragment.get("index"), fragment.get("id"), function.get("name")
        arguments = function.get("arguments")
        slot = self._by_index.get(index)
        if slot and not (call_id or name):
            slot.note(arguments)
            return slot, False
        known = self._by_id.get(call_id or "")
        if known and (index is None or (slot and slot.id != call_id)):
            slot = known
        if slot and name and _goes_on_naming(slot, call_id, name):
            slot.name = name = name if name.startswith(slot.name) else slot.name + name
        opens = slot is None or bool(name and slot.name and _starts_another(slot, call_id, name, arguments))
        if slot is None or opens:
            slot = Slot(self._count)
            self._count += 1
        self._by_index[index] = slot
        if call_id and not slot.id:
            slot.id = call_id
            self._by_id[call_id] = slot
        slot.name = slot.name or name or ""
        slot.note(arguments)
        return slot, opens


def function_in(fragment: Json) -> Json:
    return fragment.get("function") or fragment.get("custom") or {}


def _goes_on_naming(slot: Slot, call_id: str | None, name: str) -> bool:
    return bool(slot.id) and call_id in (None, "", slot.id) and not slot.last_character and name != slot.name


def _starts_another(slot: Slot, call_id: str | None, name: str, arguments: object) -> bool:
    if call_id and slot.id:
        return call_id != slot.id
    begins_afresh = not isinstance(arguments, str) or arguments[:1] in ("", "{")
    return name != slot.name or (slot.last_character == "}" and begins_afresh)
