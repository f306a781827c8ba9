"""Between mitmproxy's flows and our plain requests, replies and reports."""

import time
from contextlib import suppress
from http import HTTPStatus
from ipaddress import ip_address

from mitmproxy import ctx, http
from mitmproxy.hooks import Hook
from mitmproxy.net.http import url
from mitmproxy.proxy.mode_specs import LocalMode
from mitmproxy.utils import asyncio_utils

from llm_projector import limits
from llm_projector.exchange import credentials
from llm_projector.exchange.attempt import Attempt
from llm_projector.exchange.messages import Headers, Reply, Request
from llm_projector.exchange.report import Report, printable
from llm_projector.wire.compression import BadEncoding, inflater

REPORT_KEY = "projector"  # in the metadata of a client's flow
LEG_KEY = "projector_leg"  # in the metadata of a provider's flow
_REASONS = {status.value: status.phrase.encode() for status in HTTPStatus}


def plain_headers(fields: list[tuple[bytes, bytes]] | tuple[tuple[bytes, bytes], ...]) -> Headers:
    return [(name.decode("latin-1").lower(), value.decode("latin-1")) for name, value in fields]


def _fields(headers: Headers) -> list[tuple[bytes, bytes]]:
    return [(name.encode("latin-1"), value.encode("latin-1")) for name, value in headers]


def as_request(request: Request) -> http.Request:
    scheme, host, port = request.origin
    authority = url.hostport(scheme, f"[{host}]" if ":" in host else host, port)
    fields = _fields([("host", authority), *request.headers, ("content-length", str(len(request.body)))])
    now, path = time.time(), request.path.encode(errors="surrogateescape")
    return http.Request(
        host,
        port,
        request.method.encode(),
        scheme.encode(),
        b"",
        path,
        b"HTTP/1.1",
        http.Headers(fields),
        request.body,
        None,
        now,
        now,
    )


def as_response(reply: Reply, request: http.Request) -> http.Response:
    fields = _fields(reply.headers)
    if reply.body is not None:
        fields.append((b"content-length", b"%d" % len(reply.body)))
    elif request.is_http11 and reply.status != 101:
        fields.append((b"transfer-encoding", b"chunked"))
    body = b"" if request.data.method == b"HEAD" else reply.body
    version, reason = request.data.http_version, _REASONS.get(reply.status, b"Error")
    return http.Response(version, reply.status, reason, http.Headers(fields), body, None, time.time(), None)


def is_trusted(flow: http.HTTPFlow) -> bool:
    """Whether our keys may be spent for this client."""
    if flow.is_replay or "proxyauth" in flow.metadata or isinstance(flow.client_conn.proxy_mode, LocalMode):
        return True
    return is_loopback(flow.client_conn.peername[0])


def is_loopback(address: str) -> bool:
    return address == "127.0.0.1" or ip_address(address.removeprefix("::ffff:").partition("%")[0]).is_loopback


def tag(client_flow_id: str) -> str:
    """Opens the comment of every leg of an exchange."""
    return f"#{client_flow_id[:6]}"


def annotate(flow: http.HTTPFlow, report: Report) -> None:
    flow.metadata.pop(LEG_KEY, None)  # a provider's leg that is replayed becomes a client's
    flow.metadata[REPORT_KEY] = {name: _savable(value) for name, value in report.as_data().items()}
    flow.comment = f"{tag(flow.id)} {report}"
    flow.marked = ":x:" if report.outcome == "failed" else ":wrench:" if report.repairs else ""


def link(client: http.HTTPFlow, provider: http.HTTPFlow, attempt: Attempt) -> None:
    target = attempt.target
    name, route = printable(str(target)), target.route and target.route.model
    provider.metadata[LEG_KEY] = {"client_flow": client.id, "target": name, "dialect": target.dialect, "route": route}
    provider.comment = f"{tag(client.id)} provider leg: {name} ({target.dialect})"


def _savable(value: object) -> object:
    """mitmproxy cannot write a lone surrogate to a file, and a client may put one in a name."""
    if isinstance(value, list):
        return list(map(_savable, value))
    return printable(value) if isinstance(value, str) else value


def keep_body(response: http.Response, body: bytes, secrets: list[str]) -> None:
    """Decompressed, because a provider's error may quote our key."""
    plain = bytearray()
    with suppress(BadEncoding):
        inflate = inflater(response.headers.pop("content-encoding", ""))
        for piece in inflate(body) if inflate else (body,):
            plain += piece
            if len(plain) > limits.FOLDED_BYTES:
                break
    response.headers.fields = tuple(
        (name, credentials.scrubbed(value, secrets)) for name, value in response.headers.fields
    )
    response.content, response.timestamp_end = credentials.scrubbed(bytes(plain), secrets), time.time()


def announce(hook: Hook) -> None:
    """Addons see the flow, but nothing waits for them, and a client replay does not take it for its own ending."""
    asyncio_utils.create_task(ctx.master.addons.handle_lifecycle(hook), name=hook.name, keep_ref=True)
