from llm_projector.dialects.base import Reader, Relay
from llm_projector.dialects.responses import events, items
from llm_projector.dialects.responses.events import TERMINALS, PartEvents, event
from llm_projector.dialects.responses.item_ids import ItemIds
from llm_projector.dialects.responses.places import Places
from llm_projector.model import ids
from llm_projector.model.answer import Prose
from llm_projector.model.conversation import Conversation
from llm_projector.wire.jsonio import Json


class ResponsesRelay(Relay):
    shows_fallback = True

    def __init__(self, asked: Conversation, reader: Reader, *, routed: bool) -> None:
        super().__init__(asked, reader, routed=routed)
        self._ids = ItemIds(self.settings, self.notes, streaming=asked.stream)
        self._places = Places()
        self._response: Json = {}
        self._opened: dict[int, Json] = {}
        self._closed: dict[int, Json] = {}
        self._parts: set[tuple[int, int]] = set()
        self._ended = False

    def mend(self, frame: Json) -> list[Json] | None:
        given, kind = frame, frame.get("type")
        if "output_index" not in given and (frame := self._places.placed(given)) is not given:
            self.notes.repaired("missing_indexes")
        if kind in ("response.output_item.added", "response.output_item.done"):
            frames = self._item_event(frame) if frame.get("item") else [frame]
        elif "output_index" in frame:
            frames = self._inner_event(self._ids.in_event(frame))
        elif kind in TERMINALS or kind == "response.done":
            frames = self._terminal(frame)
        else:
            self._response = frame.get("response") or self._response
            if kind != "response.created" or "output" in self._response:
                return None
            self.notes.repaired("missing_indexes")
            frames = [frame | {"response": self._response | {"output": []}}]
        return None if frames == [given] else frames

    def is_failed_ending(self, frame: Json) -> bool:
        return frame.get("type") == "response.failed"

    def ending(self) -> list[Json]:
        if self._ended:
            return []
        output = [self._closed[index] for index in sorted(self._closed)]
        return [event("completed", response=self._response | {"status": "completed", "output": output})]

    def _item_event(self, frame: Json) -> list[Json]:
        index, closing = frame.get("output_index") or 0, frame["type"] == "response.output_item.done"
        item = self._item(index, frame["item"], closing=closing)
        unannounced = closing and index not in self._opened
        self._opened.setdefault(index, item)
        if closing:
            self._closed[index] = item
        if unannounced:
            self.notes.repaired("missing_item_events")
            return events.item_events(index, item)
        return [frame | {"item": item}]

    def _item(self, index: int, given: Json, *, closing: bool = False) -> Json:
        item = self._ids.in_item(index, given, closing=closing)
        if self.routed and item.get("type") == "reasoning" and item.get("encrypted_content"):
            item = item | {"encrypted_content": self.tagged(items.proof_of(given))}
        if item is not given and item.get("type") == "message":
            item = item | {"content": list(map(_with_annotations, item.get("content") or ()))}
        return item

    def _inner_event(self, frame: Json) -> list[Json]:
        kind, index = frame.get("type"), frame["output_index"]
        part = index, frame.get("content_index") or 0
        if kind == "response.content_part.added":
            self._parts.add(part)
        elif kind != "response.output_text.delta" or part in self._parts:
            return [frame]
        missing = []
        if index not in self._opened:
            self._opened[index] = self._item(
                index, items.text_message(frame.get("item_id") or f"msg_{ids.token()}", "")
            )
            missing.append(events.item_added(index, self._opened[index]))
            frame = self._ids.in_event(frame)
        if part not in self._parts:
            self._parts.add(part)
            missing.append(PartEvents(index, frame.get("item_id"), "output_text", part[1]).added())
        if missing:
            self.notes.repaired("missing_item_events")
        return [*missing, frame]

    def _terminal(self, frame: Json) -> list[Json]:
        self._ended = True
        response = frame["response"]
        output = [self._item(index, item) for index, item in enumerate(response.get("output") or ())]
        frames = self._unsent_items(output) if response.get("status") == "completed" else []
        if not output and self._closed and frame["type"] != "response.failed":
            self.notes.repaired("empty_final_output")
            output = [self._closed[index] for index in sorted(self._closed)]
        if self.answer.fell_back and isinstance(shown := self.answer.parts[-1], Prose):
            index = max([len(output) - 1, *self._opened]) + 1
            output.append(items.text_message(f"msg_{ids.token()}_{index}", shown.text))
            frames += events.item_events(index, output[-1])
        if self.answer.fell_back or frame["type"] == "response.done":
            frame = frame | {"type": "response.completed"}
        mended = response | {"output": output} if output else response
        return [*frames, frame | {"response": self._with_total(mended)}]

    def _unsent_items(self, output: list[Json]) -> list[Json]:
        """Codex builds its history from output_item.done alone."""
        frames: list[Json] = []
        if len(self._closed) < len(output):
            self.notes.repaired("missing_item_events")
            sent = {item.get("id") for item in self._closed.values()}
            for index, item in enumerate(output):
                if index not in self._closed and item.get("id") not in sent:
                    frames += (
                        [events.item_done(index, item)] if index in self._opened else events.item_events(index, item)
                    )
        return frames

    def _with_total(self, response: Json) -> Json:
        if (usage := response.get("usage")) and "total_tokens" not in usage and self.answer.usage:
            self.notes.repaired("missing_usage")
            return response | {"usage": usage | {"total_tokens": self.answer.usage.input + self.answer.usage.output}}
        return response


def _with_annotations(part: Json) -> Json:
    return {"annotations": []} | part if part.get("type") == "output_text" else part
