"""Sections, facts and quotations. Whatever a user or a provider wrote cannot pass for our own words."""

import re
from collections.abc import Iterable

# Controls (C0 and C1), line and paragraph separators, bidirectional overrides, and lone surrogates.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_GUTTER = "│ "
_EXCERPT_BYTES = 2000


def page(sections: Iterable[str]) -> str:
    return _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], "\n\n".join(filter(None, sections)))


def section(heading: str, blocks: Iterable[str] = ()) -> str:
    return "\n".join([line(heading), *filter(None, blocks)]).replace("\n", "\n  ")


def line(text: str) -> str:
    return text.replace("\n", "\\n")


def facts(pairs: Iterable[tuple[str, object]]) -> list[str]:
    return [line(f"{name:<9} {value}") for name, value in pairs if value not in (None, "")]


def listed(*words: object) -> str:
    return " · ".join(str(word) for word in words if word)


def quoted(text: str) -> str:
    return _GUTTER + text.replace("\r\n", "\n").rstrip("\n").replace("\n", "\n" + _GUTTER) if text else ""


def excerpt(data: bytes) -> str:
    rest = len(data) - _EXCERPT_BYTES
    return quoted(data[:_EXCERPT_BYTES].decode(errors="backslashreplace") + (f"… {rest:,} more bytes" * (rest > 0)))


def clipped(text: str, length: int) -> str:
    return text if len(text) <= length else text[: length - 1] + "…"
