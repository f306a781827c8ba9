"""Cuts an answer's bytes into frames: SSE, NDJSON, a JSON array or one JSON document, told by its first bytes."""

import codecs
import re
from typing import Literal

from llm_projector import limits

type Framing = Literal["sse", "lines", "array", "document"]

# (the bytes as they came, or None if a client could not read those; the payload, empty for a comment; the event name)
type Frame = tuple[bytes | None, bytes, bytes]

DONE = b"[DONE]"
_BLANK_LINES = frozenset((b"\n", b"\r\n", b"\r"))
_USUAL_EVENTS = re.compile(rb"((?:event:(.*+)\n)?data:(.*+)\n\r?\n)|((?s:.+))")  # and then everything else
_OTHER_FIELDS = (b":", b"id:", b"retry:")


class FrameTooLarge(ValueError):
    def __init__(self) -> None:
        super().__init__(f"one frame of the answer is larger than {limits.FRAME_BYTES // limits.MIB} MiB")


class Splitter:
    """Holds everything: one JSON document, or whatever else the provider sent."""

    framing: Framing = "document"

    def __init__(self) -> None:
        self._rest = bytearray()

    def feed(self, chunk: bytes) -> list[Frame]:
        self._hold(chunk)
        return []

    def unfinished(self) -> Frame:
        """What has come since the last frame; its payload may be whole, half or empty."""
        rest = bytes(self._rest)
        return rest, rest.strip(), b""

    def _hold(self, chunk: bytes | memoryview) -> None:
        self._rest += chunk
        if len(self._rest) > limits.FRAME_BYTES:
            raise FrameTooLarge


class _LineSplitter(Splitter):
    def _lines(self, chunk: bytes) -> list[bytes]:
        if self._rest:
            ends_a_line = chunk.find(b"\n") >= 0 or chunk.find(b"\r") >= 0 or self._rest.endswith(b"\r")
            self._hold(chunk)
            if not ends_a_line:
                return []
            chunk = bytes(self._rest)
            self._rest.clear()
        lines = chunk.splitlines(keepends=True)
        if lines and not chunk.endswith(b"\n"):  # a CR may yet be followed by its LF
            self._hold(lines.pop())
        return lines


class _Ndjson(_LineSplitter):
    framing = "lines"

    def feed(self, chunk: bytes) -> list[Frame]:
        return [(line, line.strip(), b"") for line in self._lines(chunk)]


class _Sse(_LineSplitter):
    framing = "sse"

    def __init__(self) -> None:
        super().__init__()
        self._event: list[bytes] = []
        self._event_size = 0

    def feed(self, chunk: bytes) -> list[Frame]:
        if self._event or self._rest or (chunk.find(b"\r") >= 0 and chunk.count(b"\r") != chunk.count(b"\r\n")):
            return self._line_by_line(chunk)
        found = _USUAL_EVENTS.findall(chunk)
        unusual = found.pop()[3] if found and found[-1][3] else b""
        frames: list[Frame] = [(raw, payload.strip(), name.strip()) for raw, name, payload, _ in found]
        return frames + self._line_by_line(unusual) if unusual else frames

    def _line_by_line(self, chunk: bytes) -> list[Frame]:
        frames: list[Frame] = []
        event = self._event
        for line in self._lines(chunk):
            if line in _BLANK_LINES:
                frames.append(_sse_frame(event, line))
                event.clear()
            else:
                if event and event[-1].endswith((b"}\n", b"}\r\n")) and _starts_an_event(line, event):
                    frames.append((None, *_sse_frame(event, b"")[1:]))
                    event.clear()
                event.append(line)
        self._event_size = sum(map(len, event)) if frames else self._event_size + len(chunk)
        if self._event_size > limits.FRAME_BYTES:
            raise FrameTooLarge
        return frames

    def unfinished(self) -> Frame:
        lines = [line for line in (*self._event, *bytes(self._rest).splitlines(keepends=True)) if line[:1] != b":"]
        _, payload, name = _sse_frame(lines, b"")
        return None, payload or b"".join(lines).strip(), name


def _starts_an_event(line: bytes, event: list[bytes]) -> bool:
    """Some servers leave out the blank line between events. Two values in a row cannot be one payload."""
    if line.startswith(b"event:"):
        return event[0].startswith(b"event:")
    return line.startswith((b"data: {", b"data:{", b"data: [DONE]", b"data:[DONE]"))


def _sse_frame(lines: list[bytes], blank: bytes) -> Frame:
    if len(lines) == 1 and (line := lines[0]).startswith(b"data:"):
        return line + blank, line[5:].strip(), b""
    name, data, stray = b"", [], []
    for line in lines:
        if line.startswith(b"data:"):
            data.append(line[5:])
        elif line.startswith(b"event:"):
            name = line[6:].strip()
        elif not line.startswith(_OTHER_FIELDS):
            stray.append(line)  # Gemini ends a failed stream with bare JSON
    return None if stray else b"".join(lines) + blank, b"".join(data or stray).strip(), name


class _Array(Splitter):
    """Each frame's bytes start with the `[` or `,` that came before it."""

    framing = "array"
    _OUTSIDE_STRING = re.compile(rb'["{}]')
    _REST_OF_STRING = re.compile(rb'(?:[^"\\]++|\\.)*+', re.DOTALL)

    def __init__(self) -> None:
        super().__init__()
        self._scanned = self._depth = 0
        self._in_string = False
        self._separator = b"["

    def feed(self, chunk: bytes) -> list[Frame]:
        self._hold(chunk)
        frames: list[Frame] = []
        while self._scan_to_end_of_object():
            raw = bytes(self._rest[: self._scanned])
            del self._rest[: self._scanned]
            self._scanned = 0
            frames.append((raw, raw.lstrip().removeprefix(self._separator).lstrip(), b""))
            self._separator = b","
        return frames

    def unfinished(self) -> Frame:
        rest = bytes(self._rest)
        return rest, b"" if rest.strip() in (b"]", b"[]") else rest.strip(), b""

    def _scan_to_end_of_object(self) -> bool:
        rest = self._rest
        while True:
            if self._in_string:
                string = self._REST_OF_STRING.match(rest, self._scanned)
                self._scanned = string.end() if string else self._scanned
                if rest[self._scanned : self._scanned + 1] != b'"':
                    return False
                self._scanned += 1
                self._in_string = False
            if not (token := self._OUTSIDE_STRING.search(rest, self._scanned)):
                self._scanned = len(rest)
                return False
            self._scanned = token.end()
            if token[0] == b'"':
                self._in_string = True
            else:
                self._depth += 1 if token[0] == b"{" else -1
                if self._depth <= 0:
                    return True


class Sniffer:
    """Picks the splitter from the body itself, because providers mislabel their content types."""

    def __init__(self, *, line_delimited: bool) -> None:
        self._line_delimited = line_delimited
        self._chosen = False
        self._first_visible = b""
        self.splitter = Splitter()

    def feed(self, chunk: bytes) -> list[Frame]:
        if self._chosen:
            return self.splitter.feed(chunk)
        self.splitter.feed(chunk)
        first = self._first_visible = self._first_visible or chunk.lstrip(codecs.BOM_UTF8 + b" \t\r\n")[:1]
        may_be_lines = first == b"{" and self._line_delimited
        if not first or (may_be_lines and b"\n" not in chunk):
            return []
        start = (self.splitter.unfinished()[0] or b"").removeprefix(codecs.BOM_UTF8)
        if may_be_lines:
            first_line, newline, _ = start.lstrip().partition(b"\n")
            if not newline:
                return []
            self.splitter = _Ndjson() if first_line.rstrip().endswith(b"}") else Splitter()
        else:
            self.splitter = {b"{": Splitter, b"<": Splitter, b"[": _Array}.get(first, _Sse)()
        self._chosen = True
        return self.splitter.feed(start)


def payloads_in(body: bytes, *, line_delimited: bool) -> list[bytes]:
    """Of a whole body, without comments. The last may be half a payload."""
    sniffer = Sniffer(line_delimited=line_delimited)
    return [payload for _, payload, _ in (*sniffer.feed(body), sniffer.splitter.unfinished()) if payload]
