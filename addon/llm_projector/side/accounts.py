"""The checks without which a client will not start. Under a `*` route its vendor is not there to answer them."""

from llm_projector.exchange.messages import Reply, json_reply
from llm_projector.side.call import SideCall
from llm_projector.wire.jsonio import Json

_NAME = "llm-projector"


def answer(call: SideCall) -> Reply | None:
    if not call.all_is_routed:
        return None
    if call.path.endswith("/wham/accounts/check"):
        return json_reply(200, _codex_account(call))
    if call.path.endswith("/v1internal:loadCodeAssist"):
        return json_reply(200, _code_assist_account(call))
    if call.path == "/api/hello":  # Claude Code's test of its connection
        return json_reply(200, {"message": "hello"})
    return None


def _codex_account(call: SideCall) -> Json:
    """Codex looks for the account that it is logged in to, and sends its turns to that account's origin."""
    account = {
        "id": call.request.header("chatgpt-account-id") or _NAME,
        "workspace_backend_origin": "https://chatgpt.com",
        "account_routing_override": "NO_CONSTRAINT",
    }
    return {"accounts": [account]}


def _code_assist_account(call: SideCall) -> Json:
    """With a tier and a project, Gemini CLI skips onboarding."""
    project = call.body.get("cloudaicompanionProject")
    return {
        "currentTier": {"id": "standard-tier", "name": _NAME},
        "cloudaicompanionProject": project if isinstance(project, str) and project else _NAME,
    }
