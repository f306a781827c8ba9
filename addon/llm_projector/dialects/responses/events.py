"""The events that stand for a whole item or a whole response: one sequence, for SSE and WebSocket alike."""

import time
from collections.abc import Iterable
from typing import Any

from llm_projector.model.conversation import Conversation
from llm_projector.wire.jsonio import Json

TERMINALS = ("response.completed", "response.incomplete", "response.failed")

# part type: (stem of its text events, stem of its own events, the field that numbers it, the field that holds its text)
_PARTS = {
    "output_text": ("output_text", "content_part", "content_index", "text"),
    "refusal": ("refusal", "content_part", "content_index", "refusal"),
    "reasoning_text": ("reasoning_text", "content_part", "content_index", "text"),
    "summary_text": ("reasoning_summary_text", "reasoning_summary_part", "summary_index", "text"),
}
_CALLS = {
    "function_call": ("function_call_arguments", "arguments"),
    "custom_tool_call": ("custom_tool_call_input", "input"),
}
_ECHOED: Json = {
    "instructions": None,
    "max_output_tokens": None,
    "metadata": {},
    "parallel_tool_calls": True,
    "previous_response_id": None,
    "temperature": 1.0,
    "tool_choice": "auto",
    "tools": [],
    "top_p": 1.0,
}


def event(name: str, /, **fields: Any) -> Json:
    """The client's stream fills in the sequence number."""
    return {"type": f"response.{name}", "sequence_number": None, **fields}


def new_response(response_id: str, model: str, asked: Conversation) -> Json:
    head = {"id": response_id, "object": "response", "created_at": int(time.time()), "model": model}
    return head | unfinished({field: asked.source.get(field, default) for field, default in _ECHOED.items()})


def unfinished(response: Json) -> Json:
    return response | {"status": "in_progress", "output": [], "error": None, "incomplete_details": None, "usage": None}


class PartEvents:
    def __init__(self, output_index: int, item_id: object, kind: str, position: int = 0) -> None:
        self._text_stem, self._part_stem, numbered_by, self._field = _PARTS[kind]
        self._place = {"item_id": item_id, "output_index": output_index, numbered_by: position}
        self._logprobs: Json = {"logprobs": []} if kind == "output_text" else {}
        self._delta = event(f"{self._text_stem}.delta", **self._place, delta="", **self._logprobs)
        self._empty: Json = {"type": kind, self._field: ""} | (
            {"annotations": [], "logprobs": []} if self._logprobs else {}
        )

    def added(self) -> Json:
        return event(f"{self._part_stem}.added", **self._place, part=self._empty)

    def delta(self, text: str) -> Json:
        return self._delta | {"delta": text}

    def done(self, part: Json) -> list[Json]:
        frames = [
            event("output_text.annotation.added", **self._place, annotation_index=index, annotation=annotation)
            for index, annotation in enumerate(part.get("annotations") or ())
        ]
        frames.append(
            event(f"{self._text_stem}.done", **self._place, **{self._field: self.text_of(part)}, **self._logprobs)
        )
        return [*frames, event(f"{self._part_stem}.done", **self._place, part=part)]

    def text_of(self, part: Json) -> str:
        return part.get(self._field) or ""


def item_added(index: int, item: Json) -> Json:
    emptied: Json = {field: [] for field in ("content", "summary") if isinstance(item.get(field), list)}
    if item.get("type") in _CALLS:
        emptied[_CALLS[item["type"]][1]] = ""
    status = {"status": "in_progress"} if "status" in item else {}
    return event("output_item.added", output_index=index, item=item | emptied | status)


def item_done(index: int, item: Json) -> Json:
    return event("output_item.done", output_index=index, item=item)


def item_events(index: int, item: Json) -> list[Json]:
    frames = [item_added(index, item)]
    if item.get("type") in _CALLS:
        stem, field = _CALLS[item["type"]]
        place, text = {"item_id": item.get("id"), "output_index": index}, item.get(field) or ""
        named = {"name": item.get("name")} if field == "arguments" else {}
        frames += [
            event(f"{stem}.delta", **place, delta=text),
            event(f"{stem}.done", **place, **named, **{field: text}),
        ]
    for field in ("summary", "content") if item.get("type") in ("message", "reasoning") else ():
        for position, part in enumerate(item.get(field) or ()):
            if part.get("type") in _PARTS:
                events = PartEvents(index, item.get("id"), part["type"], position)
                frames += [events.added(), events.delta(events.text_of(part)), *events.done(part)]
    return [*frames, item_done(index, item)]


def unfold(body: Json) -> list[Json]:
    if not isinstance(body.get("output"), list):
        return [body]
    frames = [event("created", response=unfinished(body))]
    for index, item in enumerate(body["output"]):
        frames += item_events(index, item)
    status = body["status"] if body.get("status") in ("failed", "incomplete") else "completed"
    return [*frames, event(status, response=body | {"status": status})]


def fold(frames: Iterable[Json]) -> Json:
    response: Json = next(frame["response"] for frame in frames if frame.get("type") in TERMINALS)
    return response
