from collections import defaultdict
from collections.abc import Iterable

from llm_projector.model.failure import broken_answer
from llm_projector.wire import jsonio
from llm_projector.wire.jsonio import Json, without_nulls

_STOP_FIELDS = ("stop_reason", "stop_sequence", "stop_details")


def block_start(index: int, block: Json) -> Json:
    return {"type": "content_block_start", "index": index, "content_block": block}


def block_delta(index: int, kind: str, field: str, value: object) -> Json:
    return {"type": "content_block_delta", "index": index, "delta": {"type": kind, field: value}}


def block_stop(index: int) -> Json:
    return {"type": "content_block_stop", "index": index}


def opening_frames(index: int, block: Json) -> list[Json]:
    """An empty block and the deltas that fill it. Claude Code drops text that comes in the opening frame."""
    match block:
        case {"type": "text", "text": str(text)}:
            cited = block.get("citations") or []
            frames = [block_start(index, block | {"text": ""} | ({"citations": []} if cited else {}))]
            frames += [block_delta(index, "citations_delta", "citation", citation) for citation in cited]
            return [*frames, block_delta(index, "text_delta", "text", text)]
        case {"type": "thinking"}:
            return [
                block_start(index, block | {"thinking": "", "signature": ""}),
                block_delta(index, "thinking_delta", "thinking", block.get("thinking") or ""),
                block_delta(index, "signature_delta", "signature", block.get("signature") or ""),
            ]
        case {"type": "tool_use" | "server_tool_use", "input": arguments}:
            text = arguments if isinstance(arguments, str) else jsonio.text(arguments or {})
            return [
                block_start(index, block | {"input": {}}),
                block_delta(index, "input_json_delta", "partial_json", text),
            ]
    return [block_start(index, block)]


def unfold(body: Json) -> list[Json]:
    if not isinstance(body.get("content"), list):
        return [body]
    stop = {field: body[field] for field in _STOP_FIELDS if field in body}
    frames: list[Json] = [{"type": "message_start", "message": body | {"content": []} | dict.fromkeys(stop)}]
    for index, block in enumerate(body["content"]):
        frames += [*opening_frames(index, block), block_stop(index)]
    return [*frames, {"type": "message_delta", "delta": stop, "usage": body.get("usage")}, {"type": "message_stop"}]


def fold(frames: Iterable[Json]) -> Json:
    message: Json = {}
    blocks: dict[int, Json] = {}
    pieces: defaultdict[tuple[int, str], list[str]] = defaultdict(list)
    for frame in frames:
        match frame.get("type"):
            case "message_start":
                message = frame["message"]
            case "content_block_start":
                blocks[frame["index"]] = frame["content_block"]
            case "content_block_delta":
                for field, value in frame["delta"].items():
                    if field == "citation":
                        block = blocks[frame["index"]]
                        block["citations"] = block.get("citations") or []
                        block["citations"].append(value)
                    elif field != "type" and isinstance(value, str):
                        pieces[frame["index"], field].append(value)
            case "message_delta":
                usage = (message.get("usage") or {}) | without_nulls(frame.get("usage") or {})
                rest = {key: value for key, value in frame.items() if key not in ("type", "delta")}
                message |= rest | frame["delta"] | {"usage": usage}
    for (index, field), parts in pieces.items():
        text = "".join(parts)
        if field != "partial_json":
            blocks[index][field] = (blocks[index].get(field) or "") + text
        elif text.strip() and not _set_input(blocks[index], text):
            if message.get("stop_reason") in ("end_turn", "tool_use"):
                raise broken_answer("a tool call's arguments are not JSON")
            del blocks[index]
    return message | {"content": [*(message.get("content") or ()), *blocks.values()]}


def _set_input(block: Json, text: str) -> bool:
    try:
        block["input"] = jsonio.loads(text)
    except jsonio.BadJson:
        return False
    return True
