"""A cache with a size limit. It is ours because the addon must run on any mitmdump that has orjson."""

from collections import OrderedDict
from collections.abc import Hashable


class Cache[Key: Hashable, Value]:
    """Forgets what was used longest ago."""

    def __init__(self, capacity: int) -> None:
        self._room = self._capacity = capacity
        self._entries: OrderedDict[Key, tuple[Value, int]] = OrderedDict()

    def __len__(self) -> int:
        return len(self._entries)

    def get(self, key: Key) -> Value | None:
        if (entry := self._entries.get(key)) is None:
            return None
        self._entries.move_to_end(key)
        return entry[0]

    def put(self, key: Key, value: Value, size: int = 1) -> None:
        if replaced := self._entries.pop(key, None):
            self._room += replaced[1]
        if size <= self._capacity:
            self._entries[key] = value, size
            self._room -= size
        while self._room < 0:
            self._room += self._entries.popitem(last=False)[1][1]
