"""The turns behind `previous_response_id`, for providers that store nothing and for WebSocket."""

from dataclasses import dataclass

from llm_projector import limits
from llm_projector.cache import Cache
from llm_projector.dialects.responses.read_request import input_items
from llm_projector.exchange.intake import too_large
from llm_projector.model.failure import Failure, bad_request
from llm_projector.wire import jsonio
from llm_projector.wire.jsonio import Json

_ENTRY_OVERHEAD = 300


@dataclass(slots=True)
class Turn:
    """Only what one turn added, so that a conversation takes its own size once."""

    id: str
    previous: "Turn | None"
    items: bytes
    total_size: int


class ResponseStore:
    def __init__(self) -> None:
        self._turns: Cache[str, Turn] = Cache(limits.RESPONSE_STORE_BYTES)

    def find(self, response_id: object) -> Turn | None:
        return self._turns.get(response_id) if isinstance(response_id, str) else None

    def expanded(self, body: Json, previous: Turn | None) -> Json:
        """The request as it would be had the client sent its whole history."""
        new = input_items(body)
        if previous is None and not any(map(self._referenced, new)):
            return body
        turns = []
        while previous:
            self._turns.get(previous.id)  # a conversation in use is evicted from its end, never from its middle
            turns.append(previous)
            previous = previous.previous
        items = [item for turn in reversed(turns) for item in jsonio.loads(turn.items)] + new
        if sum(held.total_size for held in map(self._referenced, items) if held) > limits.REQUEST_BYTES:
            raise too_large()
        body = body | {
            "input": [jsonio.loads(held.items)[0] if (held := self._referenced(item)) else item for item in items]
        }
        if turns:
            del body["previous_response_id"]
        return body

    def keep(self, request: Json, previous: Turn | None, response: Json) -> None:
        output = response.get("output") or []
        self._add(response.get("id"), previous, input_items(request) + output)
        if request.get("store") is not False:  # such a client may send an item's id in place of the item
            for item in output:
                self._add(item.get("id"), None, [item])

    def _add(self, key: object, previous: Turn | None, items: list[Json]) -> None:
        data = bytes(memoryview(jsonio.dumps(items)))  # a copy, without the spare room that orjson leaves
        turn = Turn(str(key), previous, data, len(data) + _ENTRY_OVERHEAD + (previous.total_size if previous else 0))
        if key and turn.total_size <= limits.REQUEST_BYTES:
            self._turns.put(turn.id, turn, len(data) + _ENTRY_OVERHEAD)

    def _referenced(self, item: Json) -> Turn | None:
        return self.find(item.get("id")) if item.get("type") == "item_reference" else None


def not_found(field: str) -> Failure:
    if field == "previous_response_id":
        message = "The previous response is not held here. Send the whole conversation instead."
        return bad_request(message, "previous_response_not_found")
    return bad_request(f"{field} points at content that another provider stores. Send that content itself instead.")
