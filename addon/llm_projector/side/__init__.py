"""Calls other than model requests that a routed client makes."""

from llm_projector.exchange.messages import Reply, Request, json_reply
from llm_projector.exchange.shared import Shared


def answer(request: Request, shared: Shared) -> Reply | None:
    """None lets the request pass through."""
    if shared.router.catch_all(request.origin.host):
        return json_reply(404, {"error": {"message": "llm-projector does not serve this path."}})
    return None
