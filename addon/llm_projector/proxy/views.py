"""The Conversation view of mitmweb, the console and `mitmdump --flow-detail 3`."""

from collections.abc import Iterator
from itertools import dropwhile, takewhile

from mitmproxy import contentviews, http
from mitmproxy.websocket import WebSocketMessage

from llm_projector.model.conversation import Endpoint
from llm_projector.proxy.flows import LEG_KEY, REPORT_KEY, tag
from llm_projector.routing.endpoints import recognise

_ABOVE_BUILT_IN_VIEWS = 3


class ConversationContentview(contentviews.Contentview):
    def render_priority(self, data: bytes, metadata: contentviews.Metadata) -> float:
        return _ABOVE_BUILT_IN_VIEWS if _endpoint(metadata) else -1

    def prettify(self, data: bytes, metadata: contentviews.Metadata) -> str:
        from llm_projector import transcript  # most runs never show a flow

        flow, message = metadata.flow, metadata.http_message
        if not (isinstance(flow, http.HTTPFlow) and (endpoint := _endpoint(metadata))):
            raise ValueError("This is not a request to a model, or its answer.")
        if sent := metadata.websocket_message:
            if sent.from_client:
                return transcript.page(transcript.request(data, endpoint))
            return transcript.page(transcript.socket_event(data, _turn_back_from(sent, flow)))

        account = ""
        if report := flow.metadata.get(REPORT_KEY):
            account = transcript.client_leg(tag(flow.id), report)
        elif leg := flow.metadata.get(LEG_KEY):
            account = transcript.provider_leg(tag(leg["client_flow"]), leg, flow.error.msg if flow.error else None)
        if isinstance(message, http.Response):
            return transcript.page([account, *transcript.answer(data, endpoint.dialect, message.status_code)])
        return transcript.page([account, *transcript.request(data, endpoint)])


def _endpoint(metadata: contentviews.Metadata) -> Endpoint | None:
    flow = metadata.flow
    if not isinstance(flow, http.HTTPFlow) or not (flow.request.method == "POST" or metadata.websocket_message):
        return None
    leg = flow.metadata.get(LEG_KEY)  # a provider's base_url may make a path that no client uses
    return recognise(flow.request.path) or (Endpoint(leg["dialect"]) if leg else None)


def _turn_back_from(last: WebSocketMessage, flow: http.HTTPFlow) -> Iterator[bytes]:
    messages = dropwhile(
        lambda message: message is not last, reversed(flow.websocket.messages if flow.websocket else ())
    )
    return (message.content for message in takewhile(lambda message: not message.from_client, messages))
