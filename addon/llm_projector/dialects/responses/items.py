"""Items, which are alike in a request's input and in an answer's output."""

from llm_projector.dialects import reading
from llm_projector.dialects.reading import objects, string
from llm_projector.model.conversation import Call, ToolKind
from llm_projector.wire.jsonio import Json, without_nulls

TOOL_SEARCH = "tool_search"
ID_PREFIXES = {"message": "msg_", "reasoning": "rs_", "function_call": "fc_", "custom_tool_call": "ctc_"}
_CALL_KINDS: dict[str, ToolKind] = {
    "function_call": "function",
    "custom_tool_call": "freeform",
    "tool_search_call": "tool_search",
}


def is_client_call(item: Json) -> bool:
    return item.get("type") in _CALL_KINDS and item.get("execution") != "server"


def read_call(item: Json) -> Call:
    kind = _CALL_KINDS[item["type"]]
    return Call(
        string(item.get("call_id"), "input[].call_id", ""),
        TOOL_SEARCH if kind == "tool_search" else string(item.get("name"), "input[].name", ""),
        reading.arguments(item.get("input" if kind == "freeform" else "arguments")),
        item,
        kind,
        string(item.get("namespace"), "input[].namespace", "") or None,
    )


def write_call(call: Call) -> Json:
    if call.kind == "tool_search":
        return {
            "type": "tool_search_call",
            "call_id": call.id,
            "execution": "client",
            "arguments": call.arguments_object,
        }
    named = without_nulls({"call_id": call.id, "name": call.name, "namespace": call.namespace})
    if call.kind == "freeform":
        return {"type": "custom_tool_call", **named, "input": call.arguments}
    return {"type": "function_call", **named, "arguments": call.arguments_text}


def reasoning_text(item: Json) -> tuple[str, str]:
    """The field that holds a reasoning item's text, and that text."""
    for field in ("summary", "content"):
        texts = [string(part.get("text"), f"{field}[].text", "") for part in objects(item.get(field), field)]
        if any(texts):
            return field, "\n\n".join(texts)
    return "summary", ""


def proof_of(item: Json) -> Json:
    proof = {"field": reasoning_text(item)[0]}
    if encrypted := item.get("encrypted_content"):
        proof |= without_nulls({"id": item.get("id"), "encrypted_content": encrypted})
    return proof


def text_message(item_id: str, text: str) -> Json:
    content = [{"type": "output_text", "text": text, "annotations": [], "logprobs": []}]
    return {"id": item_id, "type": "message", "status": "completed", "role": "assistant", "content": content}
