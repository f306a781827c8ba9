"""Answers of any dialect, cut down to what they say and set in two columns."""

import json
import textwrap
from collections.abc import Iterator
from itertools import groupby, zip_longest
from typing import Any

from llm_projector.wire import jsonio
from llm_projector.wire.framing import payloads_in

_PROSE = {"text", "content", "delta", "thinking", "reasoning_content", "arguments", "partial_json"}
_ENDINGS = {"finish_reason", "stop_reason", "finishReason", "done_reason"}
_SHOWN = _PROSE | _ENDINGS | {"id", "call_id", "name", "input", "args", "code", "message"}
_SAID_AGAIN = ("_part.added", "_part.done", "_text.done", "_arguments.done", "content_block_stop")

type Fields = list[tuple[str, Any]]


def frames(body: bytes, dialect: str) -> list[Any]:
    """Each frame's JSON, or its text where it is not JSON. A JSON answer is one frame."""
    return list(map(_parsed, payloads_in(body, line_delimited=dialect == "ollama")))


def _parsed(payload: bytes) -> Any:
    try:
        return jsonio.loads(payload)
    except jsonio.BadJson:
        return payload.decode(errors="replace")


def abridged(body: bytes, dialect: str) -> list[str]:
    """A line for each event of a stream, with runs of deltas joined; or for each field of a JSON answer."""
    found = frames(body, dialect)
    if len(found) == 1 and isinstance(found[0], dict):
        kept = {key: value for key, value in found[0].items() if key != "id"}
        return [f"JSON with {', '.join(found[0])}", *(_field(*field) for field in _fields(kept))]
    events = [event for event in map(_event, found) if not event[0].endswith(_SAID_AGAIN)]
    lines = []
    for (label, keys), grouped in groupby(events, lambda event: (event[0], [key for key, _ in event[1]])):
        run = [fields for _, fields in grouped]
        if len(run) > 1 and len(keys) == 1 and keys[0] in _PROSE:
            label, run = f"{label} x{len(run)}", [[(keys[0], "".join(fields[0][1] for fields in run))]]
        lines += [" ".join([label, *(_field(*field) for field in fields)]) for fields in run]
    return lines


def _event(frame: Any) -> tuple[str, Fields]:
    if not isinstance(frame, dict):
        return str(frame), []
    label = frame.get("type", "chunk")
    if "response" in frame:  # its output repeats the events before it
        return label, list(_fields(frame["response"].get("error")))
    if item := frame.get("item"):
        names = ("id", "call_id", "name") if label.endswith("added") else ()
        return label.removeprefix("response."), [(name, item[name]) for name in names if name in item]
    own = {key: value for key, value in frame.items() if key != "id" and label != "message_start"}
    return label.removeprefix("response."), list(_fields(own))


def _fields(value: Any, key: str = "") -> Iterator[tuple[str, Any]]:
    is_said = key in _SHOWN and (isinstance(value, str) or key in ("input", "args"))
    is_a_count = key.endswith(("_tokens", "TokenCount", "eval_count")) and "total" not in key
    if value and (is_said or is_a_count):
        yield key, value
    elif isinstance(value, dict):
        for name, each in value.items():
            yield from _fields(each, name)
    elif isinstance(value, list):
        for each in value:
            yield from _fields(each)


def _field(key: str, value: Any) -> str:
    return f"{key}={value if key in ('arguments', 'partial_json') else json.dumps(value)}"


def side_by_side(left: list[str], right: list[str], width: int) -> str:
    """The first line of each side is its heading."""
    column = (width - 3) // 2
    rule = f"{'-' * column}-+-{'-' * column}"

    def rows(*sides: list[str]) -> list[str]:
        wrapped = (
            [
                piece
                for line in side
                for piece in textwrap.wrap(line, column, subsequent_indent="  ", break_on_hyphens=False)
            ]
            for side in sides
        )
        return [f"{one:{column}} | {other}".rstrip() for one, other in zip_longest(*wrapped, fillvalue="")]

    return "\n".join([rule, *rows(left[:1], right[:1]), rule, *rows(left[1:], right[1:]), rule])
