"""Rewrites of JSON Schemas, for providers that take only some of them. A schema that needs none comes back as it is."""

from collections import Counter
from collections.abc import Callable
from typing import Any

from llm_projector import limits
from llm_projector.model.failure import bad_request
from llm_projector.wire.jsonio import Json

UNIONS = ("anyOf", "oneOf", "allOf")
_HOLD_ONE = ("items", "additionalProperties", "not", "contains", "if", "then", "else")
_HOLD_LIST = (*UNIONS, "prefixItems")
_HOLD_MAP = ("properties", "patternProperties", "$defs", "definitions", "defs")
_SNAKE_CASE = {
    "any_of": "anyOf",
    "min_items": "minItems",
    "max_items": "maxItems",
    "additional_properties": "additionalProperties",
}
_ORDERING = ("propertyOrdering", "property_ordering")
_COUNTS = ("minItems", "maxItems", "minLength", "maxLength", "minProperties", "maxProperties")


def rewritten(schema: Json, change: Callable[[Json], Json], depth: int = 0) -> Json:
    """Applies `change` to a schema and then to each schema inside it."""
    if depth > limits.SCHEMA_DEPTH:
        raise bad_request(f"A schema is nested more than {limits.SCHEMA_DEPTH} levels deep.")

    def inner(value: Any) -> Any:
        return rewritten(value, change, depth + 1) if isinstance(value, dict) else value

    node = dict(change(schema))
    for key, value in node.items():
        if key in _HOLD_MAP and isinstance(value, dict):
            node[key] = {name: inner(each) for name, each in value.items()}
        elif key in _HOLD_LIST and isinstance(value, list):
            node[key] = list(map(inner, value))
        elif key in _HOLD_ONE:
            node[key] = inner(value)
    return node


def from_openapi(schema: Json) -> Json:
    """Gemini's flavour has upper-case types, `nullable`, and counts written as strings."""

    def change(node: Json) -> Json:
        node = {_SNAKE_CASE.get(key, key): value for key, value in node.items() if key not in _ORDERING}
        if isinstance(kind := node.get("type"), str):
            node["type"] = [kind.lower(), "null"] if node.pop("nullable", False) else kind.lower()
        return node | {key: int(node[key]) for key in _COUNTS if str(node.get(key)).isdecimal()}

    return rewritten(schema, change)


def closed(schema: Json) -> Json:
    return rewritten(
        schema, lambda node: {"additionalProperties": False} | node if node.get("type") == "object" else node
    )


def with_object_root(schema: Json | None) -> Json:
    if schema and schema.get("type") == "object" and isinstance(schema.get("properties"), dict):
        return schema
    schema = schema or {}
    return schema | {"type": "object", "properties": _member(schema, "properties", dict)}


def with_root_unions_merged(schema: Json) -> Json:
    """One object with every branch's properties. It requires only what all the alternatives require."""
    if not any(key in schema for key in UNIONS):
        return schema
    choices = {name: [each] for name, each in _member(schema, "properties", dict).items()}
    required = _required(schema)
    for key in UNIONS:
        branches = [resolved(branch, schema) for branch in _member(schema, key, list) if isinstance(branch, dict)]
        for branch in branches:
            for name, each in _member(branch, "properties", dict).items():
                if each not in choices.setdefault(name, []):
                    choices[name].append(each)
        demands = Counter(name for branch in branches for name in _required(branch))
        required += [name for name, count in demands.items() if key == "allOf" or count == len(branches)]
    properties = {name: each[0] if len(each) == 1 else {"anyOf": each} for name, each in choices.items()}
    merged = {key: value for key, value in schema.items() if key not in UNIONS}
    return merged | {"properties": properties, "required": list(dict.fromkeys(required))}


def _member[Kind: (dict[str, Any], list[Any])](schema: Json, key: str, kind: type[Kind]) -> Kind:
    return value if isinstance(value := schema.get(key), kind) else kind()


def _required(schema: Json) -> list[str]:
    return [name for name in _member(schema, "required", list) if isinstance(name, str)]


def with_references_inlined(schema: Json) -> Json:
    """A reference that leads back to itself, or past the size limit, becomes "any value"."""
    budget = limits.SCHEMA_NODES

    def inline(node: Json, path: tuple[str, ...]) -> Json:
        def change(each: Json) -> Json:
            nonlocal budget
            budget -= 1
            if not isinstance(reference := each.get("$ref"), str):
                return each
            beside = {key: value for key, value in each.items() if key != "$ref"}
            if reference in path or budget <= 0 or len(path) > 16:
                return beside
            return inline(_without_definitions(_target(reference, schema)), (*path, reference)) | beside

        return rewritten(node, change)

    return inline(_without_definitions(schema), ("#",))


def with_type_in_branches(schema: Json) -> Json:
    def change(node: Json) -> Json:
        if "type" not in node or not (isinstance(node.get("anyOf"), list) or "$ref" in node):
            return node
        moved = {key: value for key, value in node.items() if key != "type"}
        if isinstance(node.get("anyOf"), list):
            moved["anyOf"] = [
                {"type": node["type"]} | each if isinstance(each, dict) else each for each in node["anyOf"]
            ]
        return moved

    return rewritten(schema, change)


def resolved(node: Json, root: Json) -> Json:
    return _target(node["$ref"], root) | node if isinstance(node.get("$ref"), str) else node


def _target(reference: str, root: Json) -> Json:
    target: Any = root if reference.startswith("#") else {}
    for step in reference.split("/")[1:]:
        target = target.get(step.replace("~1", "/").replace("~0", "~")) if isinstance(target, dict) else None
    return target if isinstance(target, dict) else {}


def _without_definitions(schema: Json) -> Json:
    return {key: value for key, value in schema.items() if key not in ("$defs", "definitions")}
