"""Responses over WebSocket: each `response.create` message is an ordinary exchange."""

from llm_projector.dialects import DIALECTS
from llm_projector.dialects.responses import events
from llm_projector.exchange import store
from llm_projector.exchange.exchange import Exchange
from llm_projector.exchange.messages import Request
from llm_projector.exchange.outlets import SocketOutlet, socket_error
from llm_projector.exchange.shared import Shared
from llm_projector.model import ids
from llm_projector.model.conversation import Conversation, Endpoint
from llm_projector.model.failure import Failure, bad_request
from llm_projector.routing.router import Router
from llm_projector.wire import jsonio
from llm_projector.wire.jsonio import Json

ENDPOINT = Endpoint("responses")


def ends_here(router: Router, host: str) -> bool:
    """Otherwise the socket is the client's and its own provider's, and passes through."""
    target = router.direct(host, "responses", "")
    return bool(router.routes_at(host)) or target.dialect != "responses" or not target.settings.websocket


def turn_in(message: str) -> Json | None:
    value = jsonio.loads_or_none(message)
    if not isinstance(value, dict) or value.pop("type", None) != "response.create":
        return None
    return value | {"stream": True}


def start(turn: Json, upgrade: Request, shared: Shared, now: float, *, trusted_peer: bool) -> Exchange | list[bytes]:
    """A warm-up is answered at once, with these messages."""
    if turn.pop("generate", True) is not False:
        headers = [(name, value) for name, value in upgrade.headers if name != "openai-beta"]
        request = Request("POST", upgrade.origin, upgrade.path, headers, b"")
        return Exchange(request, ENDPOINT, shared, now, trusted_peer=trusted_peer, turn=turn)
    try:
        return _warm_up(turn, shared)
    except jsonio.BadJson as error:
        return [refusal(bad_request(f"Malformed request: {error}."))]
    except Failure as failure:
        return [refusal(failure)]


def refusal(failure: Failure) -> bytes:
    return socket_error(DIALECTS["responses"], failure)


def _warm_up(turn: Json, shared: Shared) -> list[bytes]:
    previous = shared.store.find(turn.get("previous_response_id"))
    if turn.get("previous_response_id") and previous is None:
        raise store.not_found("previous_response_id")
    asked = Conversation(ENDPOINT, turn, str(turn.get("model")), stream=True, messages=[])
    response = events.new_response(f"resp_{ids.token()}", asked.model, asked)
    shared.store.keep(turn, previous, response)
    outlet = SocketOutlet(DIALECTS["responses"], asked)
    for frame in events.unfold(response):
        outlet.send(frame)
    return outlet.output
