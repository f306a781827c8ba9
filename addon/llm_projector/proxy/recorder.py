"""A script to load after the addon: writes both legs of every exchange to a HAR file, as each one ends."""

import asyncio
import logging
import time
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote

from mitmproxy import ctx, http
from mitmproxy.addonmanager import Loader

from llm_projector.exchange import credentials, intake, session
from llm_projector.exchange.messages import Origin, Request
from llm_projector.model.failure import Failure
from llm_projector.proxy import flows
from llm_projector.proxy.leg import RELEASED
from llm_projector.proxy.runtime import Runtime
from llm_projector.recording import har
from llm_projector.recording.casting import changed_settings
from llm_projector.recording.exchanges import Ending
from llm_projector.recording.redaction import redacted
from llm_projector.routing.endpoints import recognise
from llm_projector.wire.jsonio import Json

_WIND_UP_SECONDS = 2


class Recorder:
    def __init__(self) -> None:
        self._writer: har.Writer | None = None
        self._under_way: dict[str, http.HTTPFlow] = {}
        self._secrets: set[str] = set()

    @property
    def _runtime(self) -> Runtime:
        runtime: Runtime = ctx.master.addons.get("projector").runtime
        return runtime

    def load(self, loader: Loader) -> None:
        loader.add_option("projector_record", str, "", "The HAR file to write.")

    def running(self) -> None:
        self._writer = self._writer or har.Writer(Path(ctx.options.projector_record))

    def requestheaders(self, flow: http.HTTPFlow) -> None:
        self._learn_secrets(flow)
        if flow.request.method == "POST" and recognise(flow.request.path):
            self._under_way[flow.id] = flow

    def request(self, flow: http.HTTPFlow) -> None:
        """A WebSocket that would pass through has no exchanges to record. A 426 moves its client to HTTP."""
        request = flow.request
        is_socket = "upgrade" in request.headers and recognise(request.path) == session.ENDPOINT
        if is_socket and not session.ends_here(self._runtime.shared.router, request.host):
            flow.response = http.Response.make(426, "llm-projector is recording: use HTTP.")

    def response(self, flow: http.HTTPFlow) -> None:
        if self._under_way.pop(flow.id, None) is None or self._writer is None:
            return
        if leg := flow.metadata.get(flows.LEG_KEY):
            ours = {
                "role": "provider",
                "exchange": leg["client_flow"],
                "target": leg["target"],
                "ending": _ending(flow),
            }
        elif report := flow.metadata.get(flows.REPORT_KEY):
            ours = {"role": "client", "exchange": flow.id, "report": report, "settings": self._settings(flow, report)}
        else:
            return
        try:
            self._writer.add(redacted(_entry(flow, ours), sorted(self._secrets, key=len, reverse=True)))
        except OSError as error:
            logging.warning("llm-projector cannot record to %s: %s", ctx.options.projector_record, error.strerror)

    def error(self, flow: http.HTTPFlow) -> None:
        self.response(flow)

    async def done(self) -> None:
        """Hangs up on the clients, so that what is under way ends and is written as far as it got."""
        connections = ctx.master.addons.get("proxyserver").connections
        for client in {flow.client_conn for flow in self._under_way.values()}:
            if (handler := connections.get(client.id)) and client in handler.transports:
                handler.close_connection(client)
        deadline = time.monotonic() + _WIND_UP_SECONDS
        while self._under_way and time.monotonic() < deadline:
            await asyncio.sleep(0.01)
        if writer := self._writer:
            self._writer = None
            writer.close()

    def _settings(self, flow: http.HTTPFlow, report: Json) -> Json:
        targets = self._runtime.shared.router.targets(flow.request.host, report["client"], report["model"])
        return {str(target): changed for target in targets if (changed := changed_settings(target))}

    def _learn_secrets(self, flow: http.HTTPFlow) -> None:
        request, vault, shared = flow.request, self._runtime.vault, self._runtime.shared
        for provider in shared.router.config.providers.values():
            self._secrets.update(credentials.keys_of(provider, shared.environment))
        hidden = set(vault.fields(flow, request.host)) - set(request.headers.fields)
        self._secrets.update(value.decode("latin-1").rpartition(" ")[2] for _, value in hidden)
        in_query = credentials.SECRET_QUERY.finditer(vault.path(flow, request.host, request.path))
        self._secrets.update(unquote(found[0].partition("=")[2]) for found in in_query)


def _ending(flow: http.HTTPFlow) -> Ending:
    if flow.error is None:
        return "complete"
    return "stall" if flow.error.msg == RELEASED else "reset"


def _entry(flow: http.HTTPFlow, ours: Json) -> har.Entry:
    asked, got, started = flow.request, flow.response, flow.request.timestamp_start
    headers = flows.plain_headers(asked.headers.fields)
    request = Request(
        "POST", Origin(asked.scheme, asked.host, asked.port), asked.path, headers, asked.raw_content or b""
    )
    with suppress(Failure):
        intake.read_body(request)  # which decompresses it, within the limit
    response = har.Body(flows.plain_headers(got.headers.fields), got.raw_content or b"") if got else har.Body([], b"")
    status = got.status_code if got else 0
    return har.Entry(asked.url, har.Body(headers, request.body), status, response, started, time.time() - started, ours)


addons = [Recorder()]
