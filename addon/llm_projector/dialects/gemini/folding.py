from collections.abc import Iterable
from itertools import groupby

from llm_projector.wire.jsonio import Json


def fold(frames: Iterable[Json]) -> Json:
    wrapper: Json = {}
    body: Json = {}
    candidates: dict[int, Json] = {}
    parts: dict[int, list[Json]] = {}
    for frame in frames:
        wrapper |= frame if "response" in frame else {}
        body |= (chunk := frame.get("response") or frame)
        for candidate in chunk.get("candidates") or ():
            index = candidate.get("index") or 0
            candidates[index] = candidates.get(index, {}) | candidate
            parts.setdefault(index, []).extend((candidate.get("content") or {}).get("parts") or ())
    if candidates:
        body["candidates"] = [
            candidate | {"content": {"role": "model", "parts": _joined(parts[index]) or parts[index][:1]}}
            for index, candidate in sorted(candidates.items())
        ]
    return wrapper | {"response": body} if wrapper else body


def _joined(parts: list[Json]) -> list[Json]:
    joined: list[Json] = []
    for fields, run in groupby(parts, key=lambda part: {key: value for key, value in part.items() if key != "text"}):
        alike = list(run)
        text = "".join(part.get("text") or "" for part in alike)
        if fields.keys() <= {"thought"}:
            joined += [fields | {"text": text}] if text else []
        elif fields.keys() == {"thoughtSignature"} and joined and joined[-1].keys() == {"text"}:
            joined[-1] = {"text": joined[-1]["text"] + text} | fields
        else:
            joined += alike
    return joined
