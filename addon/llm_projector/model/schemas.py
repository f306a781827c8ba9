"""Rewrites of JSON Schemas, for providers that take only some of them. A schema that needs none comes back as it is."""

from collections import Counter, defaultdict
from collections.abc import Callable
from typing import Any

from llm_projector import limits
from llm_projector.model.failure import bad_request
from llm_projector.wire import jsonio
from llm_projector.wire.jsonio import Json

_LONGEST_TYPE = 100  # all seven types in a list are shorter
UNIONS = ("anyOf", "oneOf", "allOf")
_HOLD_ONE = ("items", "additionalProperties", "not", "contains", "if", "then", "else")
_HOLD_LIST = (*UNIONS, "prefixItems", "items")
_HOLD_MAP = ("properties", "patternProperties", "$defs", "definitions", "defs")
_SNAKE_CASE = {
    "any_of": "anyOf",
    "min_items": "minItems",
    "max_items": "maxItems",
    "min_length": "minLength",
    "max_length": "maxLength",
    "min_properties": "minProperties",
    "max_properties": "maxProperties",
    "additional_properties": "additionalProperties",
}
_ORDERING = ("propertyOrdering", "property_ordering")
_COUNTS = ("minItems", "maxItems", "minLength", "maxLength", "minProperties", "maxProperties")
_MOST_GROWTH = 32  # how many times its own size a schema may gain by inlining


def rewritten(schema: Json, change: Callable[[Json], Json], depth: int = 0) -> Json:
    """Applies `change` to a schema and then to each schema inside it."""
    return _with_inner(change(schema), lambda inner: rewritten(inner, change, depth + 1), depth)


def _with_inner(schema: Json, change: Callable[[Json], Json], depth: int) -> Json:
    if depth > limits.SCHEMA_DEPTH:
        raise bad_request(f"A schema is nested more than {limits.SCHEMA_DEPTH} levels deep.")

    def inner(value: Any) -> Any:
        return change(value) if isinstance(value, dict) else value

    node = dict(schema)
    for key, value in schema.items():
        if key in _HOLD_MAP and isinstance(value, dict):
            node[key] = {name: inner(each) for name, each in value.items()}
        elif key in _HOLD_LIST and isinstance(value, list):
            node[key] = list(map(inner, value))
        elif key in _HOLD_ONE:
            node[key] = inner(value)
    return node


def from_openapi(schema: Json) -> Json:
    """Gemini's flavour has upper-case types, `nullable`, and counts written as strings."""

    def change(given: Json) -> Json:
        node = {_SNAKE_CASE.get(key, key): value for key, value in given.items() if key not in _ORDERING}
        if isinstance(kind := node.get("type"), str):
            node["type"] = [kind.lower(), "null"] if node.pop("nullable", False) else kind.lower()
        elif isinstance(kind, list):
            node["type"] = [each.lower() if isinstance(each, str) else each for each in kind]
        for key in _COUNTS:
            if type(count := node.get(key)) is str and count.isdecimal() and len(count) < 20:
                node[key] = int(count)
        return node

    return rewritten(schema, change)


def closed(schema: Json) -> Json:
    def change(node: Json) -> Json:
        is_object = node.get("type") == "object" or "object" in _member(node, "type", list)
        return {"additionalProperties": False} | node if is_object else node

    return rewritten(schema, change)


def with_object_root(schema: Json | None) -> Json:
    if schema and schema.get("type") == "object" and isinstance(schema.get("properties"), dict):
        return schema
    schema = schema or {}
    return schema | {"type": "object", "properties": _member(schema, "properties", dict)}


def with_root_unions_merged(schema: Json) -> Json:
    """One object with every branch's properties. It requires only what all the alternatives require."""
    if not any(key in schema for key in UNIONS):
        return schema
    choices: defaultdict[str, dict[bytes, Any]] = defaultdict(dict)
    for branch in _with_branches(schema):
        for name, each in _member(branch, "properties", dict).items():
            choices[name].setdefault(jsonio.dumps(each), each)
    required = _required(schema)
    for key in UNIONS:
        branches = _branches(schema, key, schema)
        demands = Counter(name for branch in branches for name in _required(branch))
        required += [name for name, count in demands.items() if key == "allOf" or count == len(branches)]
    properties = {name: _any_of(list(each.values())) for name, each in choices.items()}
    merged = {key: value for key, value in schema.items() if key not in UNIONS}
    return merged | {"properties": properties, "required": list(dict.fromkeys(required))}


def _any_of(choices: list[Any]) -> Any:
    return choices[0] if len(choices) == 1 else {"anyOf": choices}


def _with_branches(root: Json) -> list[Json]:
    """The schema, the branches of its unions, and the branches of theirs."""
    found, seen = [root], {id(root)}
    for node in found:
        for branch in (branch for key in UNIONS for branch in _branches(node, key, root)):
            if id(branch) not in seen:
                seen.add(id(branch))
                found.append(branch)
    return found


def _branches(node: Json, union: str, root: Json) -> list[Json]:
    """Each once, however many references lead to it."""
    given = (branch for branch in _member(node, union, list) if isinstance(branch, dict))
    reached = (
        _target(each["$ref"], root) if _is_reference(each) and "properties" not in each else each for each in given
    )
    return list({id(branch): branch for branch in reached}.values())


def _is_reference(node: Json) -> bool:
    return isinstance(node.get("$ref"), str)


def _member[Kind: (dict[str, Any], list[Any])](schema: Json, key: str, kind: type[Kind]) -> Kind:
    return value if isinstance(value := schema.get(key), kind) else kind()


def _required(schema: Json) -> list[str]:
    return [name for name in _member(schema, "required", list) if isinstance(name, str)]


def with_references_inlined(schema: Json) -> Json:
    """A reference that leads back to itself, or past a size limit, becomes "any value"."""
    nodes_left, bytes_left = limits.SCHEMA_NODES, _MOST_GROWTH * len(jsonio.dumps(schema))

    def inline(node: Json, path: tuple[str, ...], depth: int) -> Json:
        nonlocal nodes_left, bytes_left
        nodes_left -= 1
        inlined = _with_inner(node, lambda inner: inline(inner, path, depth + 1), depth)
        if not _is_reference(node):
            return inlined
        reference = inlined.pop("$ref")
        if reference in path or min(nodes_left, bytes_left) <= 0 or depth > limits.SCHEMA_DEPTH // 2:
            return inlined
        target = _without_definitions(_target(reference, schema))
        bytes_left -= len(jsonio.dumps(target))
        return inline(target, (*path, reference), depth + 1) | inlined

    return inline(_without_definitions(schema), ("#",), 0)


def with_type_in_branches(schema: Json) -> Json:
    def change(node: Json) -> Json:
        if "type" not in node or not (isinstance(node.get("anyOf"), list) or "$ref" in node):
            return node
        if len(str(node["type"])) > _LONGEST_TYPE:
            raise bad_request("A schema's type is not a JSON Schema type.")
        moved = {key: value for key, value in node.items() if key != "type"}
        if isinstance(node.get("anyOf"), list):
            moved["anyOf"] = [
                {"type": node["type"]} | each if isinstance(each, dict) else each for each in node["anyOf"]
            ]
        return moved

    return rewritten(schema, change)


def resolved(node: Json, root: Json) -> Json:
    return _target(node["$ref"], root) | node if _is_reference(node) else node


def _target(reference: str, root: Json) -> Json:
    target: Any = root if reference.startswith("#") else {}
    for step in reference.split("/")[1:]:
        target = target.get(step.replace("~1", "/").replace("~0", "~")) if isinstance(target, dict) else None
    return target if isinstance(target, dict) else {}


def _without_definitions(schema: Json) -> Json:
    return {key: value for key, value in schema.items() if key not in ("$defs", "definitions")}
