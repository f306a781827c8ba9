"""Vertex can stream a call's arguments as values at JSON paths."""

import re
from itertools import pairwise
from typing import Any

from llm_projector.model.failure import broken_answer
from llm_projector.wire.jsonio import Json

_STEP = re.compile(r"\.([^.\[]+)|\[(\d+)\]|\[['\"](.*?)['\"]\]")


class PartialArguments:
    def __init__(self) -> None:
        self._values: dict[str, Any] = {}  # a list holds the pieces of a string

    def add(self, partial: Json) -> None:
        path = partial["jsonPath"]
        if "stringValue" in partial:
            self._values.setdefault(path, []).append(partial["stringValue"])
        elif "nullValue" in partial:
            self._values[path] = None
        elif "numberValue" in partial or "boolValue" in partial:
            self._values[path] = partial.get("numberValue", partial.get("boolValue"))

    def assemble(self) -> Json:
        arguments: Json = {}
        for path, value in self._values.items():
            steps = [int(index) if index else name or quoted for name, index, quoted in _STEP.findall(path)]
            holder: Any = arguments
            for step, following in pairwise(steps):
                holder = _set_default(holder, step, [] if isinstance(following, int) else {})
            _set_default(holder, steps[-1], "".join(value) if isinstance(value, list) else value)
        return arguments


def _set_default(holder: Any, step: int | str, value: Any) -> Any:
    if isinstance(step, str):
        return holder.setdefault(step, value)
    if step > len(holder):
        raise broken_answer("a tool call's arguments skip part of a list")
    if step == len(holder):
        holder.append(value)
    return holder[step]
