"""Checks configuration values against the types of the settings, and says in one line what is allowed."""

import difflib
import json
import re
from collections.abc import Iterable
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

from llm_projector.model.settings import Settings

SETTING_TYPES: dict[str, Any] = get_type_hints(Settings)

_MOST_SECONDS = 7 * 24 * 3600
_WORDS = {bool: "true or false", int: "a whole number", float: "seconds, above 0 and at most a week", str: "a string"}
_HEADER_NAME, _HEADER_VALUE = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII), re.compile(r"[ -~]*")


class ConfigError(ValueError):
    pass


class _Misfit(Exception):
    pass


def checked_table(table: Any, types: dict[str, Any], where: str) -> dict[str, Any]:
    """Keys and fixed words are read in any letter case, and strings without the spaces around them."""
    if not isinstance(table, dict):
        raise ConfigError(f"{where} must be a table")
    checked: dict[str, Any] = {}
    for written, value in table.items():
        key = written.strip().lower()
        place = f"{where}.{written}".lstrip(".")
        if key not in types:
            raise ConfigError(f"{place!r} is not a known key; {_alternatives(key, types)}")
        if key in checked:
            raise ConfigError(f"{place} is given twice")
        try:
            checked[key] = _fitted(value, types[key])
        except _Misfit:
            raise ConfigError(f"{place} must be {_described(types[key])}") from None
    for name, value in checked.get("headers", {}).items():
        if not (_HEADER_NAME.fullmatch(name) and _HEADER_VALUE.fullmatch(value)):
            raise ConfigError(f"{where}.headers: {name!r} must be a header name with a value of printable ASCII")
    try:
        json.dumps(checked.get("extra_body"), allow_nan=False)
    except (TypeError, ValueError):
        raise ConfigError(f"{where}.extra_body must hold only what JSON can: no dates, inf or nan") from None
    return checked


def _alternatives(key: str, allowed: Iterable[str]) -> str:
    close = difflib.get_close_matches(key, list(allowed), n=1)
    return "".join(f"did you mean {each}? " for each in close) + f"allowed: {', '.join(allowed)}"


def _fitted(value: Any, wanted: Any) -> Any:
    origin, arguments = get_origin(wanted), get_args(wanted)
    if origin in (Union, UnionType):
        for option in arguments:
            try:
                return _fitted(value, option)
            except _Misfit:
                continue
    elif origin is Literal:
        if isinstance(value, str) and (word := value.strip().lower()) in arguments:
            return word
    elif origin is list and isinstance(value, list):
        return [_fitted(item, arguments[0]) for item in value]
    elif origin is dict and isinstance(value, dict):
        return {_fitted(key, arguments[0]): _fitted(item, arguments[1]) for key, item in value.items()}
    elif wanted is str and isinstance(value, str):
        return value.strip()
    elif wanted is Any or _is_scalar(value, wanted):
        return value
    raise _Misfit


def _is_scalar(value: Any, wanted: Any) -> bool:
    if wanted is float:
        return type(value) in (int, float) and 0 < value <= _MOST_SECONDS
    return type(value) is wanted and (wanted is not int or value >= 0)


def _described(wanted: Any) -> str:
    origin, arguments = get_origin(wanted), get_args(wanted)
    if origin in (Union, UnionType):
        return ", or ".join(_described(option) for option in arguments if option is not NoneType)
    if origin is Literal:
        return "one of " + ", ".join(arguments)
    if origin is list:
        return f"a list, each {_described(arguments[0])}"
    if origin is dict:
        keys = "" if arguments[0] is str else f" with each key {_described(arguments[0])}"
        return f"a table{keys}" + ("" if arguments[1] is Any else f", each value {_described(arguments[1])}")
    return _WORDS.get(wanted, "a table")
