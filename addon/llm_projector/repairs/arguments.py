"""Fits a call's arguments to the schema that the client declared, where the model's meaning is beyond doubt."""

from typing import Any

from llm_projector import limits
from llm_projector.model.schemas import resolved
from llm_projector.wire import jsonio
from llm_projector.wire.jsonio import Json

_KINDS = {str: "string", bool: "boolean", int: "integer", list: "array", dict: "object", type(None): "null"}


def fitted(arguments: Json, schema: Json) -> Json:
    """The same object if it already fits."""
    fit: Json = _Fitting(schema).value(arguments, schema, 0)
    return fit if isinstance(fit, dict) else arguments


class _Fitting:
    def __init__(self, root: Json) -> None:
        self._root = root
        self._required_by_schema: dict[int, tuple[Json, set[str]]] = {}  # holds each schema, so that its id stays
        self._known: dict[int, dict[str, Json]] = {}  # by identity: every item of a list asks about one schema

    def value(self, value: Any, schema: Any, depth: int) -> Any:
        allowed = self._by_type(schema) if depth < limits.SCHEMA_DEPTH else {}
        if not allowed:
            return value
        value = _converted(value, allowed)
        if type(value) is dict and "object" in allowed:
            return self._members(value, allowed["object"], depth)
        if type(value) is list and "array" in allowed:
            items = [self.value(item, allowed["array"].get("items"), depth + 1) for item in value]
            return value if all(new is old for new, old in zip(items, value, strict=True)) else items
        return value

    def _members(self, value: Json, schema: Json, depth: int) -> Json:
        if not isinstance(properties := schema.get("properties"), dict):
            return value
        members = {}
        for name, member in value.items():
            # Models write null, or "" for a number, to mean that they leave an argument out.
            is_left_out = member in (None, "") and _forbids(self._by_type(properties.get(name)), member)
            if is_left_out and name not in self._required(schema):
                continue
            members[name] = self.value(member, properties.get(name), depth + 1)
        unchanged = len(members) == len(value) and all(members[name] is member for name, member in value.items())
        return value if unchanged else members

    def _required(self, schema: Json) -> set[str]:
        if id(schema) not in self._required_by_schema:
            listed = schema.get("required")
            self._required_by_schema[id(schema)] = schema, set(map(str, listed if isinstance(listed, list) else ()))
        return self._required_by_schema[id(schema)][1]

    def _by_type(self, schema: Any) -> dict[str, Json]:
        """The schema for each type that is allowed. Empty if any type is."""
        if not isinstance(schema, dict):
            return {}
        if id(schema) not in self._known:
            self._known[id(schema)] = self._branches_by_type(resolved(schema, self._root))
        return self._known[id(schema)]

    def _branches_by_type(self, schema: Json) -> dict[str, Json]:
        union = None if "type" in schema else schema.get("anyOf") or schema.get("oneOf")
        allowed: dict[str, Json] = {}
        for each in union if isinstance(union, list) else [schema]:
            branch = resolved(each, self._root) if isinstance(each, dict) else {}
            if not (kinds := branch.get("type")):
                return {}
            for kind in map(str, kinds if isinstance(kinds, list) else [kinds]):
                allowed[kind] = {} if kind in allowed else branch  # two branches of one type: no telling which
        return allowed | ({"null": {}} if schema.get("nullable") else {})


def _forbids(allowed: dict[str, Json], value: Any) -> bool:
    kind = _KINDS.get(type(value), "number")
    return bool(allowed) and kind not in allowed and not (kind == "integer" and "number" in allowed)


def _converted(value: Any, allowed: dict[str, Json]) -> Any:
    if type(value) is float and value.is_integer() and abs(value) < 2**53 and allowed.keys() & {"integer", "number"}:
        return int(value)  # Codex declares its counts as numbers, and reads them as integers
    if not _forbids(allowed, value):
        return value
    if type(value) is str:
        try:
            parsed = jsonio.loads(value.lower() if value in ("True", "False") else value)
        except jsonio.BadJson:
            return value
        parsed = parsed if type(parsed) is str else _converted(parsed, allowed)
        return value if _forbids(allowed, parsed) else parsed
    return jsonio.text(value) if "string" in allowed and value is not None else value
