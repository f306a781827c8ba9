"""Checks that request readers share. Each names the field, so that a malformed request gets a useful 400."""

import mimetypes
from collections import defaultdict, deque
from collections.abc import Iterable
from typing import Any

from llm_projector.model import ids
from llm_projector.model.conversation import Media, Tool, ToolChoice
from llm_projector.model.failure import Failure, bad_request
from llm_projector.wire import jsonio
from llm_projector.wire.jsonio import Json


class Pairing:
    """For dialects whose calls may have no id: pairs by name and position, under ids that are the same on each turn."""

    def __init__(self) -> None:
        self._calls = 0
        self._unanswered: set[str] = set()
        self._waiting: defaultdict[str, deque[str]] = defaultdict(deque)  # by name; under "", all of them

    def new_turn(self) -> None:
        self._unanswered.clear()
        self._waiting.clear()

    def call(self, given_id: Any, name: str) -> str:
        self._calls += 1
        call_id = string(given_id, "the id of a call", "") or f"call_{ids.numbered(self._calls)}"
        self._unanswered.add(call_id)
        self._waiting[name].append(call_id)
        self._waiting[""].append(call_id)
        return call_id

    def result(self, given_id: Any, name: str) -> str:
        call_id = string(given_id, "the id of a result", "")
        if call_id not in self._unanswered:
            waiting = self._waiting[name]
            while waiting and waiting[0] not in self._unanswered:
                waiting.popleft()
            call_id = waiting[0] if waiting else call_id
        self._unanswered.discard(call_id)
        return call_id


def string(value: Any, field: str, default: str | None = None) -> str:
    if type(value) is str:
        return value
    if value is None and default is not None:
        return default
    raise _malformed(field, "a string")


def mapping(value: Any, field: str) -> Json:
    """An absent object is an empty one."""
    if type(value) is dict:
        return value
    if value is None:
        return {}
    raise _malformed(field, "an object")


def objects(value: Any, field: str, *, required: bool = False) -> list[Json]:
    if type(value) is list:
        for item in value:
            if type(item) is not dict:
                raise _malformed(field, "a list of objects")
        return value
    if value is None and not required:
        return []
    raise _malformed(field, "a list of objects")


def strings(value: Any, field: str) -> list[str]:
    listed = value if isinstance(value, list) else [] if value is None else [value]
    return [string(item, field) for item in listed]


def count(value: Any, field: str) -> int | None:
    if value is None or type(value) is int:
        return value
    if type(value) is float and value.is_integer():
        return int(value)
    raise _malformed(field, "an integer")


def flag(value: Any, field: str, default: bool = False) -> bool:
    if value is None or isinstance(value, bool):
        return default if value is None else value
    raise _malformed(field, "true or false")


def numbers(source: Json, names: Iterable[str]) -> Json:
    found = {name: source[name] for name in names if source.get(name) is not None}
    for name, value in found.items():
        if not isinstance(value, int | float):
            raise _malformed(name, "a number")
    return found


def arguments(value: Any) -> str | Json:
    return value if isinstance(value, str | dict) else "" if value is None else jsonio.text(value)


def file(data_or_url: str, name: Any, source: Json) -> Media:
    name = string(name, "filename", "")
    assumed = mimetypes.guess_type(f"./{name}")[0] or "application/pdf"  # a bare name could be read as a URL
    media = (
        Media.at(data_or_url, assumed, source)
        if ":" in data_or_url[:10]
        else Media(assumed, data_or_url, source=source)
    )
    media.name = name
    return media


def function_tool(declared: Json, schema: Any, source: Json) -> Tool:
    return Tool(
        string(declared.get("name"), "tools[].name"),
        string(declared.get("description"), "tools[].description", ""),
        mapping(schema, "the schema of a tool"),
        source,
        strict=declared.get("strict") is True,
    )


def freeform_tool(declared: Json, grammar: Json, source: Json) -> Tool:
    tool = function_tool(declared, None, source)
    tool.kind = "freeform"
    if definition := grammar.get("definition"):
        tool.description += f"\n\nThe input must match this {grammar.get('syntax')} grammar:\n{definition}"
    return tool


def choose_among(tools: list[Tool], allowed: Iterable[str | None], *, required: bool) -> ToolChoice:
    """Few dialects can limit the choice to some tools, so the others are hidden as if they were not loaded."""
    names = set(allowed)
    for tool in tools:
        tool.deferred |= tool.name not in names
    return ToolChoice("required" if required else "auto")


def fields_outside(body: Json, known: frozenset[str]) -> list[str]:
    return [name for name, value in body.items() if name not in known and value not in (None, False, [], {})]


def _malformed(field: str, expected: str) -> Failure:
    return bad_request(f"Malformed request: {field} must be {expected}.")
