"""What Ollama's clients ask before they chat."""

from hashlib import sha256

from llm_projector.exchange.messages import Reply, json_reply
from llm_projector.side.call import OLLAMA_PORT, SideCall
from llm_projector.side.catalogue import UNKNOWN_DATE, Offer, offer, offers
from llm_projector.wire.jsonio import Json, without_nulls

_VERSION = "0.24.0"  # the release whose API we speak; clients refuse a server that seems too old
_FAMILY = "projected"  # clients find the window under "FAMILY.context_length"
_DETAILS = {
    "parent_model": "",
    "format": "",
    "family": _FAMILY,
    "families": [_FAMILY],
    "parameter_size": "",
    "quantization_level": "",
}
_NEVER = "9999-01-01T00:00:00Z"


def answer(call: SideCall) -> Reply | None:
    if call.method == "POST" and call.path in ("/api/show", "/api/pull"):
        return _about_one_model(call)
    if call.method not in ("GET", "HEAD") or not call.all_is_routed:
        return None
    match call.path:
        case "/" if _may_be_ollama(call):
            return Reply(200, [("content-type", "text/plain; charset=utf-8")], b"Ollama is running")
        case "/api/version":
            return json_reply(200, {"version": _VERSION})
        case "/api/tags":
            return json_reply(200, {"models": [_listed(model) for model in offers(call)]})
        case "/api/ps":
            return json_reply(200, {"models": [_running(model) for model in offers(call)]})
    return None


def _may_be_ollama(call: SideCall) -> bool:
    is_a_vendor = call.shared.router.provider_at(call.host) is not None
    return call.dialect == "ollama" or call.request.origin.port == OLLAMA_PORT or not is_a_vendor


def _about_one_model(call: SideCall) -> Reply | None:
    name = call.body.get("model") or call.body.get("name")
    if not (isinstance(name, str) and call.is_routed(name)):
        return None
    if call.path == "/api/pull":  # a routed model needs no download
        return Reply(200, [("content-type", "application/x-ndjson")], b'{"status":"success"}\n')
    return json_reply(200, _shown(offer(call, name)))


def _listed(model: Offer) -> Json:
    return {
        "name": model.name,
        "model": model.name,
        "modified_at": UNKNOWN_DATE,
        "size": 0,
        "digest": sha256(f"{model.name} {model.title}".encode()).hexdigest(),
        "details": _DETAILS,
    }


def _running(model: Offer) -> Json:
    return _listed(model) | without_nulls(
        {"expires_at": _NEVER, "size_vram": 0, "context_length": model.context_window}
    )


def _shown(model: Offer) -> Json:
    facts = {
        "general.architecture": _FAMILY,
        "general.basename": model.title,
        f"{_FAMILY}.context_length": model.context_window,
    }
    return {
        "modified_at": UNKNOWN_DATE,
        "details": _DETAILS,
        "model_info": without_nulls(facts),
        "capabilities": ["completion", "tools", *["vision"] * model.settings.images, *["thinking"] * model.can_think],
    }
