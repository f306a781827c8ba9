"""Codex's model list, from which it takes its default model, its tools and the point at which it compacts."""

from functools import cache
from importlib import resources

from llm_projector.exchange.messages import Reply, json_reply
from llm_projector.side.call import SideCall
from llm_projector.side.catalogue import Offer, fixed_start, offer, offers
from llm_projector.wire.jsonio import Json

_OWN_FAMILY = "gpt-"
_ASSUMED_WINDOW = 128_000  # without a window, Codex would never compact
_TOOL_OUTPUT_TOKENS = 10_000


def answer(call: SideCall) -> Reply | None:
    if not (_asks_for_the_list(call) and _has_left_openais_models(call)):
        return None
    own_route = call.shared.router.route_for(call.host, _OWN_FAMILY)
    listed = sorted(offers(call), key=lambda model: model.targets[0].route is not own_route)
    entries = [_entry(model, priority, "list") for priority, model in enumerate(listed)]
    # Codex gives a model that is not listed the entry whose name is its longest prefix.
    stems = {fixed_start(route) for route in call.shared.router.routes_at(call.host)} - {model.name for model in listed}
    entries += [_entry(offer(call, stem), len(listed), "hide") for stem in sorted(stems) if call.is_routed(stem)]
    return json_reply(200, {"models": entries})


def _asks_for_the_list(call: SideCall) -> bool:
    is_codex = "client_version" in call.query or call.path.endswith("/codex/models")
    return is_codex and call.method == "GET" and call.path.endswith("/models")


def _has_left_openais_models(call: SideCall) -> bool:
    """Our list replaces Codex's own, which its user needs for as long as any of those models is within reach."""
    target = call.targets(_OWN_FAMILY)[0]
    only_changes_key = target.model == _OWN_FAMILY and target.dialect == "responses" and target.settings.native
    return call.is_routed(_OWN_FAMILY) and not only_changes_key


def _entry(model: Offer, priority: int, visibility: str) -> Json:
    """Plain tools, which any model can call, in place of the JavaScript that OpenAI's newer models write."""
    window = model.context_window or _ASSUMED_WINDOW
    efforts = model.settings.efforts if model.can_think else []
    return {
        "slug": model.name,
        "display_name": model.title,
        "description": "Routed by llm-projector",
        "visibility": visibility,
        "priority": priority,
        "supported_in_api": True,
        "upgrade": None,
        "base_instructions": _instructions(),
        "context_window": window,
        "max_context_window": model.context_window,
        "truncation_policy": {"mode": "tokens", "limit": min(_TOOL_OUTPUT_TOKENS, window // 8)},
        "input_modalities": ["text", *["image"] * model.settings.images],
        "supported_reasoning_levels": [{"effort": effort, "description": f"Effort: {effort}"} for effort in efforts],
        "default_reasoning_level": next((effort for effort in ("medium", "high", *efforts) if effort in efforts), None),
        "support_verbosity": False,
        "shell_type": "unified_exec",
        "apply_patch_tool_type": "freeform",
        "experimental_supported_tools": [],
        "supports_search_tool": False,
    }


@cache
def _instructions() -> str:
    """Codex refuses a list without them, and its own are written for OpenAI's models."""
    return resources.files("llm_projector.side").joinpath("codex_instructions.md").read_text(encoding="utf-8")
