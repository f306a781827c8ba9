"""Model lists and single-model lookups, in the shapes of OpenAI, Anthropic and Gemini."""

from llm_projector.exchange.messages import Reply, json_reply
from llm_projector.side.call import SideCall
from llm_projector.side.catalogue import UNKNOWN_DATE, Offer, offer, offers
from llm_projector.wire.jsonio import Json, without_nulls


def answer(call: SideCall) -> Reply | None:
    if call.method != "GET":
        return None
    if (name := call.model_in_path) and call.is_routed(name):
        return json_reply(200, _entry(call, offer(call, name)))
    if call.path.endswith("/models") and call.all_is_routed:
        return json_reply(200, _list(call))
    return None


def _list(call: SideCall) -> Json:
    prefix = "claude-" if call.dialect == "messages" else ""  # Claude Code's model discovery drops other names
    entries = [_entry(call, each) for each in offers(call, prefix)]
    match call.dialect:
        case "messages":
            ids = [entry["id"] for entry in entries] or [None]
            return {"data": entries, "has_more": False, "first_id": ids[0], "last_id": ids[-1]}
        case "gemini":
            return {"publisherModels" if _is_vertex(call) else "models": entries}
        case _:
            return {"object": "list", "data": entries}


def _entry(call: SideCall, model: Offer) -> Json:
    match call.dialect:
        case "messages":
            return {
                "type": "model",
                "id": model.name,
                "display_name": model.title,
                "created_at": UNKNOWN_DATE,
                "lifecycle": "active",
                "max_input_tokens": model.context_window,
                "max_tokens": model.settings.max_output_tokens,
            }
        case "gemini":
            entry = {
                "name": f"{'publishers/google/' * _is_vertex(call)}models/{model.name}",
                "displayName": model.title,
                "inputTokenLimit": model.context_window,
                "outputTokenLimit": model.settings.max_output_tokens,
                "supportedGenerationMethods": ["generateContent", "countTokens"],
                "thinking": model.can_think,
            }
            return without_nulls(entry)
        case _:
            return {"id": model.name, "object": "model", "created": 0, "owned_by": model.targets[0].provider.name}


def _is_vertex(call: SideCall) -> bool:
    return "/publishers/" in call.path
