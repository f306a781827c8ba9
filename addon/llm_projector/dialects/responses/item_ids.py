"""Gives each message and reasoning item one usable id, the same in every event and in the final snapshot."""

from llm_projector.dialects.responses.items import ID_PREFIXES
from llm_projector.model import ids
from llm_projector.model.notes import Notes
from llm_projector.model.settings import Settings
from llm_projector.wire.jsonio import Json


class ItemIds:
    def __init__(self, settings: Settings, notes: Notes, *, streaming: bool) -> None:
        wanted = settings.repair_item_ids
        switches = wanted if isinstance(wanted, list) else ["prefix", "restore"] if wanted else []
        self._prefix, self._restore = "prefix" in switches, "restore" in switches
        # The OpenAI SDK raises when a streamed item closes under another id, or under that of another item.
        self._restore_if_needed = wanted is None and not settings.placeholder_item_ids
        self._must_differ = streaming and (self._restore_if_needed or wanted is True)
        self._placeholders: dict[str, list[str]] = {
            str(kind): listed for kind, listed in settings.placeholder_item_ids.items()
        }
        self._notes = notes
        self._token = ids.token()
        self._first: dict[tuple[int, str], str] = {}
        self._replaced: dict[tuple[int, object], str] = {}
        self._index_of: dict[object, int] = {}

    def in_item(self, index: int, item: Json, *, closing: bool = False) -> Json:
        kind, given = item.get("type"), item.get("id")
        if kind not in ("message", "reasoning"):
            return item
        item_id, first = given, self._first.get((index, kind))
        if closing and self._restore_if_needed and first not in (None, given):
            self._restore = (index, given) not in self._replaced or self._restore
        is_taken = self._must_differ and not first and given and self._index_of.setdefault(given, index) != index
        if self._restore and first:
            item_id = first
        elif is_taken or (index, given) in self._replaced or (self._is_unusable(kind, given) and (given or not first)):
            item_id = f"{ID_PREFIXES[kind]}{self._token}_{index}"
        if item_id:
            self._first.setdefault((index, kind), item_id)
        if item_id is None or item_id == given:
            return item
        self._notes.repaired("item_ids")
        self._replaced[index, given] = item_id
        return item | {"id": item_id}

    def in_event(self, frame: Json) -> Json:
        index, given = frame.get("output_index") or 0, frame.get("item_id")
        item_id = self._replaced.get((index, given))
        if item_id is None and self._restore and given is None and "content_index" in frame:
            item_id = self._first.get((index, "message")) or self._first.get((index, "reasoning"))
        return frame | {"item_id": item_id} if item_id else frame

    def _is_unusable(self, kind: str, given: object) -> bool:
        lacks_prefix = not (isinstance(given, str) and given.startswith(ID_PREFIXES[kind]))
        return (self._prefix and lacks_prefix) or given in self._placeholders.get(kind, ())
