"""The one JSON module: orjson, plus the valid JSON that orjson would refuse or round."""

import json
from typing import Any, Self

import orjson

type Json = dict[str, Any]

_DIGITS_AS_ZERO = bytes(ord("0") if chr(byte) in "0123456789." else ord(" ") for byte in range(256))
_LONG_NUMBER = b"0" * 19
_TOO_DEEP = "JSON is nested more than 254 levels deep"


class BadJson(ValueError):
    def __init__(self, reason: str, *, truncated: bool = False) -> None:
        super().__init__(reason)
        self.truncated = truncated


class _Exact(float):
    """A number that is written back digit for digit."""

    digits: str

    def __new__(cls, digits: str) -> Self:
        number = super().__new__(cls, digits)
        number.digits = digits
        return number


def loads(data: bytes | str) -> Any:
    if isinstance(data, str):
        data = data.encode(errors="surrogatepass")
    if _may_hold_long_number(data):
        return _loads_exactly(data)
    try:
        return orjson.loads(data)
    except orjson.JSONDecodeError:
        return _loads_exactly(data)


def loads_each(texts: list[bytes]) -> list[Any]:
    """None stands for a text that is not JSON."""
    if not _may_hold_long_number(b" ".join(texts)):
        try:
            return list(map(orjson.loads, texts))
        except orjson.JSONDecodeError:
            pass
    return list(map(loads_or_none, texts))


def loads_or_none(data: bytes) -> Any:
    try:
        return loads(data) if data else None
    except BadJson:
        return None


def dumps(value: Any) -> bytes:
    try:
        return orjson.dumps(value, default=_as_written)
    except orjson.JSONEncodeError:
        return _dumps_in_pieces(value, depth=0)


def text(value: Any) -> str:
    return dumps(value).decode()


def canonical(value: Any) -> bytes:
    """The same bytes for equal values, whatever their key order."""
    return json.dumps(value, sort_keys=True, separators=(",", ":")).encode()


def without_nulls(mapping: Json) -> Json:
    return {key: value for key, value in mapping.items() if value is not None}


def _may_hold_long_number(data: bytes) -> bool:
    if len(data) <= 4096:
        return data.translate(_DIGITS_AS_ZERO).find(_LONG_NUMBER) >= 0
    # Every fourth byte shows where to look: 19 digits in a row leave four in a row there.
    sample, at = data[::4].translate(_DIGITS_AS_ZERO), -1
    while (at := sample.find(b"0000", at + 1)) >= 0:
        if _may_hold_long_number(data[max(4 * at - 3, 0) : 4 * at + len(_LONG_NUMBER)]):
            return True
    return False


def _loads_exactly(data: bytes) -> Any:
    try:
        source = data.decode("utf-8-sig", errors="surrogatepass")
        return _EXACT_DECODER.decode(source)
    except json.JSONDecodeError as error:
        truncated = error.msg.startswith("Unterminated") or error.pos >= len(source.rstrip())
        raise BadJson(f"{error.msg} (character {error.pos})", truncated=truncated) from None
    except UnicodeDecodeError as error:
        raise BadJson(f"byte {error.start} is not UTF-8") from None
    except RecursionError:
        raise BadJson(_TOO_DEEP) from None


def _integer(digits: str) -> int | float:
    return int(digits) if len(digits) < len(_LONG_NUMBER) else _Exact(digits)


def _refuse_constant(name: str) -> None:
    raise BadJson(f"{name} is not a JSON value")


_EXACT_DECODER = json.JSONDecoder(parse_int=_integer, parse_float=_Exact, parse_constant=_refuse_constant)


def _as_written(value: object) -> orjson.Fragment:
    if isinstance(value, _Exact):
        return orjson.Fragment(value.digits)
    raise TypeError


def _dumps_in_pieces(value: Any, depth: int) -> bytes:
    """orjson refuses lone surrogates, wide integers and deep nesting; only the last is an error."""
    if depth > 254:
        raise BadJson(_TOO_DEEP)
    if isinstance(value, dict):
        members = [json.dumps(key).encode() + b":" + _dumps_in_pieces(item, depth + 1) for key, item in value.items()]
        return b"{%b}" % b",".join(members)
    if isinstance(value, list):
        return b"[%b]" % b",".join([_dumps_in_pieces(item, depth + 1) for item in value])
    return (value.digits if isinstance(value, _Exact) else json.dumps(value)).encode()
