"""The one JSON module: orjson, plus the valid JSON that orjson would refuse or round."""

import gc
import json
import re
import sys
from typing import Any, Self

import orjson

type Json = dict[str, Any]

_DIGITS_AS_ZERO = bytes.maketrans(b"123456789.", b"0" * 10)
# A float keeps any 15 digits, unless it is very small. Most digits inside a string are not followed as a number is.
_LONG_NUMBER = re.compile(rb"(?s:.{0,3}?)\d(?:[\d.]{64}|[\d.]{15,}+(?:[eE][-+]?\d++)?\s*+(?:[,\]}]|$))")
_TINY_EXPONENT = re.compile(rb"-(?<=\d[eE]-)\d{3,}+(?![\w-])")
_PLAIN_FRACTION = re.compile(r"-?[\d.]{1,15}(?:[eE][-+]?\d{1,2})?")
_SMALL_DOCUMENT = 16 * 1024
_BYTES_PARSED_PER_LOOK = 1024  # with more looks than that, the exact parser is the faster way to find out
_WIDEST_INTEGERS = range(-(2**63), 2**64)  # that orjson reads and writes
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
    try:
        value = orjson.loads(data)
    except orjson.JSONDecodeError:
        return _loads_exactly(data)
    return _loads_exactly(data) if _may_be_rounded(value, data) else value


def loads_each(texts: list[bytes]) -> list[Any]:
    """None stands for a text that is not JSON."""
    try:
        values = list(map(orjson.loads, texts))
        if not _may_be_rounded(values, b" ".join(texts)):
            return values
    except orjson.JSONDecodeError:
        pass
    return list(map(loads_or_none, texts))


def loads_or_none(data: bytes | str) -> Any:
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


def _may_be_rounded(value: object, data: bytes) -> bool:
    """Whatever orjson rounds becomes a float. A large document is mostly text, so its values are looked at first."""
    if len(data) <= _SMALL_DOCUMENT and not (_may_hold_long_number(data) or _TINY_EXPONENT.search(data)):
        return False
    if not (floats := _floats_in(value)):
        return False
    has_underflowed = min(map(abs, floats)) < sys.float_info.min and _TINY_EXPONENT.search(data) is not None
    return has_underflowed or _may_hold_long_number(data)


def _floats_in(value: object) -> list[float]:
    floats, level = [], [value]
    while level:
        floats += [each for each in level if type(each) is float]
        level = gc.get_referents(*level)  # the members of every list and dict in it
    return floats


def _may_hold_long_number(data: bytes) -> bool:
    """Every fourth byte shows where to look: sixteen digits in a row leave four in a row there."""
    sample, at, looks = data[::4].translate(_DIGITS_AS_ZERO), -1, 0
    while (at := sample.find(b"0000", at + 1)) >= 0:
        looks += 1
        if looks > len(data) // _BYTES_PARSED_PER_LOOK or _LONG_NUMBER.match(data, max(4 * at - 3, 0)):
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
    return int(digits) if len(digits) <= 20 and int(digits) in _WIDEST_INTEGERS else _Exact(digits)


def _fraction(digits: str) -> float:
    return float(digits) if _PLAIN_FRACTION.fullmatch(digits) else _Exact(digits)


def _refuse_constant(name: str) -> None:
    raise BadJson(f"{name} is not a JSON value")


_EXACT_DECODER = json.JSONDecoder(parse_int=_integer, parse_float=_fraction, parse_constant=_refuse_constant)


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
