"""Where an event belongs, for servers that name its item but number nothing."""

from collections import Counter

from llm_projector.wire.jsonio import Json

_ABOUT_CONTENT = ("response.content_part.", "response.output_text.", "response.refusal.", "response.reasoning_text.")


class Places:
    def __init__(self) -> None:
        self._indexes: dict[str, int] = {}
        self._items = 0
        self._parts: Counter[int] = Counter()

    def placed(self, frame: Json) -> Json:
        """For an event without `output_index`. One that is about no item comes back as it is."""
        kind, item = str(frame.get("type")), frame.get("item") or {}
        names = [name for name in (frame.get("item_id"), item.get("id"), item.get("call_id")) if name]
        if not (names or item):
            return frame
        index = next((self._indexes[name] for name in names if name in self._indexes), None)
        if kind == "response.output_item.added" or (index is None and ((names and item) or not self._items)):
            index, self._items = self._items, self._items + 1
        elif index is None:
            index = self._items - 1
        self._indexes |= dict.fromkeys(names, index)
        if not kind.startswith(_ABOUT_CONTENT):
            return frame | {"output_index": index}
        self._parts[index] += kind == "response.content_part.added"
        return {"content_index": max(self._parts[index] - 1, 0)} | frame | {"output_index": index}
