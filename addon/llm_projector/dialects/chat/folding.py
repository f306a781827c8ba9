from collections import defaultdict
from collections.abc import Iterable

from llm_projector.dialects.chat.read_answer import add_detail
from llm_projector.wire.jsonio import Json, without_nulls

_JOINED = ("content", "refusal", "reasoning", "reasoning_content")


def unfold(body: Json) -> list[Json]:
    if not body.get("choices"):
        return [body]
    head = {key: value for key, value in body.items() if key != "usage"} | {"object": "chat.completion.chunk"}
    frames = [head | {"choices": list(map(_as_delta, body["choices"]))}]
    if usage := body.get("usage"):
        frames.append(head | {"choices": [], "usage": usage})
    return frames


def _as_delta(choice: Json) -> Json:
    delta = {**(choice.get("message") or choice.get("delta") or {})}
    if calls := delta.get("tool_calls"):
        delta["tool_calls"] = [call | {"index": index} for index, call in enumerate(calls)]
    return {key: value for key, value in choice.items() if key != "message"} | {"delta": delta}


def fold(frames: Iterable[Json]) -> Json:
    body: Json = {}
    choices: defaultdict[int, _Choice] = defaultdict(_Choice)
    for frame in frames:
        body |= {key: value for key, value in frame.items() if value or key not in body}
        for choice in frame.get("choices") or ():
            choices[choice.get("index") or 0].add(choice)
    return body | {"object": "chat.completion", "choices": [choices[i].whole(i) for i in sorted(choices)]}


class _Choice:
    def __init__(self) -> None:
        self._choice: Json = {"logprobs": None}
        self._message: Json = {"role": "assistant", "content": None, "refusal": None}
        self._texts: defaultdict[str, list[str]] = defaultdict(list)
        self._calls: dict[int, Json] = {}
        self._arguments: defaultdict[int, list[str]] = defaultdict(list)

    def add(self, choice: Json) -> None:
        for key, value in without_nulls(choice).items():
            if key == "logprobs" and (earlier := self._choice.get(key)):
                earlier["content"] = earlier.get("content") or []
                earlier["content"] += value.get("content") or ()
            elif key != "delta":
                self._choice[key] = value
        for key, value in (choice.get("delta") or {}).items():
            if not value:
                continue
            if key in _JOINED and isinstance(value, str):
                self._texts[key].append(value)
            elif key == "tool_calls":
                for fragment in value:
                    self._add_fragment(fragment)
            elif key == "reasoning_details":
                for detail in value:
                    add_detail(self._message.setdefault(key, []), detail)
            elif isinstance(value, list) and isinstance(self._message.get(key), list):
                self._message[key] += value
            else:
                self._message[key] = value

    def _add_fragment(self, fragment: Json) -> None:
        index = fragment.get("index") or 0
        call = self._calls.setdefault(index, {"type": "function"})
        for key, value in fragment.items():
            if key in ("function", "custom") and value:
                self._arguments[index].append(value.get("arguments") or value.get("input") or "")
                call[key] = call.get(key, {}) | ({"name": value["name"]} if value.get("name") else {})
            elif value and key != "index":
                call[key] = value

    def whole(self, index: int) -> Json:
        message = self._message | {key: "".join(pieces) for key, pieces in self._texts.items()}
        if isinstance(parts := self._message["content"], list) and "content" in self._texts:
            message["content"] = [*parts, {"type": "text", "text": message["content"]}]
        for number, call in self._calls.items():
            text = "".join(self._arguments[number])
            if "custom" in call:
                call["custom"]["input"] = text
            else:
                call.setdefault("function", {})["arguments"] = text or "{}"
        if self._calls:
            message["tool_calls"] = list(self._calls.values())
        elif message["content"] is None and not message["refusal"]:
            message["content"] = ""
        return self._choice | {"index": index, "message": message}
