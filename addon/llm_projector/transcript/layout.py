"""Sections, facts and quotations. Whatever a user or a provider wrote cannot pass for our own words."""

import re
from collections.abc import Iterable

# Controls (C0 and C1), line and paragraph separators, bidirectional overrides, and lone surrogates.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_GUTTER = "│ "
_WIDTH = 76  # mitmweb's right pane on a laptop
_LONG_LINE = re.compile(rf"^(?=.{{{_WIDTH + 1}}})( *)({_GUTTER})?(.*)", re.MULTILINE)
_NAME_WIDTH = 9
_EXCERPT_BYTES = 2000
# mitmproxy goes over a view's text character by character, and every stream through the proxy waits meanwhile.
_HEAD, _TAIL = 100_000, 200_000


def page(sections: Iterable[str]) -> str:
    text = "\n\n".join(filter(None, sections))
    if (excess := len(text) - _HEAD - _TAIL) > 0:
        gap = f"[{excess:,} characters are left out here. The Raw view has them.]"
        text = f"{text[:_HEAD]}…\n\n{gap}\n\n  {_GUTTER}…{text[-_TAIL:]}"
    return _LONG_LINE.sub(_wrapped, _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], text))


def _wrapped(long_line: re.Match[str]) -> str:
    """mitmweb wraps nothing itself."""
    indent, gutter, text = long_line.groups("")
    continuation = indent + (gutter or " " * (_NAME_WIDTH + 1))
    room = max(_WIDTH - len(continuation), _WIDTH // 2)
    pieces = re.findall(rf".{{1,{room}}}(?: |$)|.{{{room}}}", text)
    return indent + gutter + f"\n{continuation}".join([piece.removesuffix(" ") for piece in pieces])


def section(heading: str, blocks: Iterable[str] = ()) -> str:
    return "\n".join([line(heading), *filter(None, blocks)]).replace("\n", "\n  ")


def line(text: str) -> str:
    return text.replace("\n", "\\n")


def facts(pairs: Iterable[tuple[str, object]]) -> list[str]:
    return [line(f"{name:<{_NAME_WIDTH}} {value}") for name, value in pairs if value not in (None, "")]


def listed(*words: object) -> str:
    return " · ".join(str(word) for word in words if word)


def quoted(text: str) -> str:
    return _GUTTER + text.replace("\r\n", "\n").rstrip("\n").replace("\n", "\n" + _GUTTER) if text else ""


def excerpt(data: bytes) -> str:
    rest = len(data) - _EXCERPT_BYTES
    return quoted(data[:_EXCERPT_BYTES].decode(errors="backslashreplace") + (f"… {rest:,} more bytes" * (rest > 0)))


def clipped(text: str, length: int) -> str:
    return text if len(text) <= length else text[: length - 1] + "…"
