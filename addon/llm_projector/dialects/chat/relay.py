from bisect import bisect_left
from collections import defaultdict
from typing import Any

from llm_projector.dialects.base import Reader, Relay
from llm_projector.dialects.chat.fragments import Fragments, Slot
from llm_projector.dialects.chat.read_answer import read_finish, reasoning_in, text_in
from llm_projector.dialects.chat.write_answer import FINISH_REASONS
from llm_projector.model import ids
from llm_projector.model.conversation import Conversation
from llm_projector.wire import jsonio
from llm_projector.wire.jsonio import Json

_KNOWN_FINISHES = (*FINISH_REASONS.values(), "function_call")


class ChatRelay(Relay):
    def __init__(self, asked: Conversation, reader: Reader, *, routed: bool) -> None:
        super().__init__(asked, reader, routed=routed)
        self._fragments: defaultdict[int, Fragments] = defaultdict(Fragments)
        self._tool_names = sorted(tool.name for tool in asked.tools)
        self._named: set[tuple[int, int]] = set()
        self._without_arguments: dict[int, Slot] = {}
        self._started: set[int] = set()
        self._finished = False
        self._last: Json = {}

    def mend(self, frame: Json) -> list[Json] | None:
        if (choices := frame.get("choices")) is None:
            self.notes.repaired("missing_choices")
            return [frame | {"choices": []}]
        self._last = frame
        mended = [self._choice(choice) for choice in choices]
        return None if mended == choices else [frame | {"choices": mended}]

    def ending(self) -> list[Json]:
        if self._finished:
            return []
        self.notes.repaired("missing_finish_reason")
        head = {key: self._last[key] for key in ("id", "object", "created", "model") if key in self._last}
        choice = {"index": 0, "delta": {}, "finish_reason": FINISH_REASONS[self.answer.reason or "stop"]}
        return [head | {"choices": [self._choice(choice)]}]

    def _choice(self, choice: Json) -> Json:
        index = choice.get("index") or 0
        original = choice.get("delta")
        delta: Any = original
        if delta is None:
            self.notes.repaired("missing_delta")
            delta = choice.get("message") or {}
        if index not in self._started:
            self._started.add(index)
            if not delta.get("role"):
                self.notes.repaired("missing_role")
                delta = delta | {"role": "assistant"}
        elif self.asked.joins_repeats and delta.get("role"):
            self.notes.repaired("repeated_role")
            delta = {key: value for key, value in delta.items() if key != "role"}
        if self.routed and type(delta.get("content")) is list:  # its own vendor's client expects the list
            self.notes.repaired("content_parts")
            thought = reasoning_in(delta)[1]
            delta = delta | {"content": text_in(delta["content"])} | ({"reasoning_content": thought} if thought else {})
        if given := delta.get("tool_calls"):
            fragments = [self._fragment(index, fragment) for fragment in given]
            if fragments != given:
                self.notes.repaired("tool_fragments")
                delta = delta | {"tool_calls": fragments}
        if reason := choice.get("finish_reason"):
            self._finished = True
            delta = delta if index else self._with_empty_arguments(delta)
            if reason not in _KNOWN_FINISHES:
                self.notes.repaired("finish_reason")
                finish = read_finish(reason)
                finish = "tool_calls" if finish == "stop" and self.answer.made_calls else finish
                choice = choice | {"finish_reason": FINISH_REASONS[finish]}
        return choice if delta is original else choice | {"delta": delta}

    def _fragment(self, choice: int, fragment: Json) -> Json:
        slot, opens = self._fragments[choice].place(fragment)
        mended = fragment | {"index": slot.number}
        if opens and not slot.id:
            slot.id = mended["id"] = "call_" + ids.token()
        elif not opens and fragment.get("id"):
            del mended["id"]  # the SDKs would join it to the first
        if function := fragment.get("function"):
            mended["function"] = self._function(choice, slot, function)
        return mended

    def _function(self, choice: int, slot: Slot, function: Json) -> Json:
        """Some SDKs join the pieces of a name and others keep the last, so a name goes out once, and whole."""
        if (choice, slot.number) not in self._named and slot.name and not self._is_half_a_name(slot):
            self._named.add((choice, slot.number))
            function = function | {"name": slot.name}
        elif function.get("name"):
            function = {key: value for key, value in function.items() if key != "name"}
        if not choice:
            self._without_arguments[slot.number] = slot
            if slot.last_character:
                del self._without_arguments[slot.number]
        if isinstance(arguments := function.get("arguments"), dict):
            return function | {"arguments": jsonio.text(arguments)}
        return function

    def _is_half_a_name(self, slot: Slot) -> bool:
        if slot.last_character:
            return False
        at = bisect_left(self._tool_names, slot.name)
        return any(name != slot.name and name.startswith(slot.name) for name in self._tool_names[at : at + 1])

    def _with_empty_arguments(self, delta: Json) -> Json:
        if not self._without_arguments or self.answer.reason in ("length", "filter"):
            return delta
        self.notes.repaired("empty_arguments")
        fragments = list(delta.get("tool_calls") or ())
        for number, slot in list(self._without_arguments.items()):
            slot.last_character = "}"
            fragments.append({"index": number, "function": self._function(0, slot, {"arguments": "{}"})})
        return delta | {"tool_calls": fragments}
