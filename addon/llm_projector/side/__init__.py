"""Calls other than model requests that a routed client makes. docs/side-endpoints.md lists them."""

import re
from collections.abc import Callable

from llm_projector.dialects import DIALECTS
from llm_projector.exchange.messages import NOWHERE, Reply, Request
from llm_projector.exchange.outlets import error_reply
from llm_projector.exchange.report import own_fault
from llm_projector.exchange.shared import Shared
from llm_projector.model.failure import Failure
from llm_projector.side import accounts, codex, model_lists, ollama, tokens
from llm_projector.side.call import OLLAMA_PORT, SideCall

_JOBS: tuple[Callable[[SideCall], Reply | None], ...] = (
    tokens.answer,
    codex.answer,
    model_lists.answer,
    ollama.answer,
    accounts.answer,
)
_MODEL_LIST = re.compile(r"/v1(beta)?/models(/|$)")


def recognises(port: int, path: str) -> bool:
    """Whether a call is plainly for a model server, even at a host that no profile names."""
    path = path.partition("?")[0]
    return port == OLLAMA_PORT or bool(_MODEL_LIST.match(path) or tokens.dialect_counted_at(path))


def answer(request: Request, shared: Shared) -> Reply | None:
    """None lets the request pass through."""
    host = request.origin.host
    if host != NOWHERE and not shared.router.routes_at(host):
        return None
    call = SideCall(request, shared)
    try:
        return next(filter(None, (job(call) for job in _JOBS)), None) or _refusal(call)
    except Failure as failure:
        return error_reply(DIALECTS[call.dialect], failure)
    except Exception as error:
        return error_reply(DIALECTS[call.dialect], own_fault(error))


def _refusal(call: SideCall) -> Reply | None:
    if call.all_is_routed:
        routed = "every model"
    elif model := next(filter(call.is_routed, call.named_models), None):
        routed = model[:100]
    else:
        return None
    message = (
        f"llm-projector does not serve {call.method} {call.path[:200]}, and {routed} is routed away from this host."
    )
    return error_reply(DIALECTS[call.dialect], Failure(404, message, "not_found"))
