"""Whether a stream that has no terminal event is nevertheless a whole answer."""

from llm_projector.wire import jsonio
from llm_projector.wire.jsonio import Json


class Wholeness:
    def __init__(self) -> None:
        self.created = False
        self.damaged = False
        self._open: dict[int, Json] = {}
        self._closed: dict[int, Json] = {}
        self._last = -1
        self._unproven: list[Json] = []  # closed items are checked only when someone asks, and then only once

    def opened(self, index: object, item: Json) -> None:
        if not isinstance(index, int) or index in self._open or index in self._closed:
            self.damaged = True
        else:
            self._open[index] = item

    def closed(self, index: object, item: Json) -> None:
        opened = self._open.pop(index, None) if isinstance(index, int) else None
        if (
            not isinstance(index, int)
            or opened is None
            or any(opened.get(key) != item.get(key) for key in ("type", "id"))
        ):
            self.damaged = True
        else:
            self._closed[index] = item
            self._last = max(self._last, index)
            self._unproven.append(item)

    def last_item_if_whole(self) -> str | None:
        """The type of the last item. An answer that stops after reasoning has not said anything yet."""
        if not self.created or self.damaged or self._open or self._last < 0:
            return None
        while self._unproven and _is_valid(self._unproven[-1]):
            self._unproven.pop()
        last: str | None = self._closed[self._last].get("type")
        return None if self._unproven or last == "reasoning" else last


def _is_valid(item: Json) -> bool:
    parts = {part.get("type") for part in item.get("content") or ()}
    match item:
        case {"status": "completed", "type": "message", "role": "assistant"}:
            return parts == {"output_text"}
        case {"status": "completed", "type": "reasoning"}:
            return parts <= {"reasoning_text"}
        case {"status": "completed", "type": "function_call", "arguments": str(arguments)}:
            return all(map(item.get, ("id", "call_id", "name"))) and type(jsonio.loads_or_none(arguments)) is dict
    return False
