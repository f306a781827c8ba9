"""What a proxy does besides when the `llm-projector` command started it."""

import asyncio
import json
import logging
import os
import sys
import threading
from base64 import b64encode
from pathlib import Path
from urllib.parse import unquote, urlsplit
from urllib.request import getproxies_environment, proxy_bypass_environment  # type: ignore[attr-defined]

from mitmproxy import ctx, http
from mitmproxy.addonmanager import Loader
from mitmproxy.net.server_spec import ServerSpec
from mitmproxy.proxy.layer import NextLayer
from mitmproxy.proxy.layers.http import HttpStream
from mitmproxy.proxy.layers.http._upstream_proxy import HttpUpstreamProxy
from mitmproxy.proxy.server_hooks import ServerConnectionHookData

from llm_projector.exchange.messages import NOWHERE
from llm_projector.exchange.report import Report
from llm_projector.exchange.shared import Shared
from llm_projector.proxy.runtime import Runtime
from llm_projector.routing.config import port_of

_THIS_MACHINE = ("localhost", "127.0.0.1", "::1", "0.0.0.0", NOWHERE)


class Supervised:
    """Tells the command that the proxy listens and what it served, and ends when the command does."""

    def __init__(self, shared: Shared) -> None:
        self._log_report, shared.on_report = shared.on_report, self._on_report

    def load(self, loader: Loader) -> None:
        loader.add_option("projector_ready_file", str, "", "Written once the proxy listens, with its ports.")
        loader.add_option("projector_reports_file", str, "", "Gets one line of JSON for each exchange.")

    def running(self) -> None:
        if ctx.options.termlog_verbosity != "debug":  # or four lines about connections surround each of ours
            logging.getLogger("mitmproxy.proxy.server").setLevel(logging.WARNING)
        threading.Thread(target=_end_with_parent, daemon=True).start()
        asyncio.get_running_loop().call_soon(self._announce)  # on a first start, a later `running` hook makes the CA

    def _announce(self) -> None:
        ports = [server.listen_addrs[0][1] for server in ctx.master.addons.get("proxyserver").servers]
        ready = Path(ctx.options.projector_ready_file)
        draft = ready.with_suffix(".draft")
        web_url, unknown = getattr(ctx.master, "web_url", None), list(ctx.options.deferred)
        draft.write_text(json.dumps({"ports": ports, "web_url": web_url, "unknown_options": unknown}))
        draft.replace(ready)

    def _on_report(self, report: Report) -> None:
        self._log_report(report)
        if path := ctx.options.projector_reports_file:
            try:
                with open(path, "a") as file:
                    print(json.dumps(report.as_data()), file=file)
            except OSError as error:  # totals are not worth an exchange
                logging.warning("llm-projector cannot count this exchange: %s", error)


class Onward:
    """Sends traffic on as it would have gone without us, through the user's own proxy.

    mitmproxy's upstream mode will not do: it has no exceptions for local hosts, and leaves out reverse mode.
    """

    def __init__(self, runtime: Runtime) -> None:
        self._proxies = getproxies_environment()
        self._specs: dict[str, ServerSpec] = {}
        self._logins: dict[tuple[str, int], bytes] = {}
        for scheme in self._proxies.keys() & {"http", "https"}:
            url = urlsplit(self._proxies[scheme])
            address = url.hostname or "", port_of(url)
            self._specs[scheme] = "https" if url.scheme == "https" else "http", address
            if url.username:
                self._logins[address] = b"Basic " + b64encode(unquote(f"{url.username}:{url.password or ''}").encode())
        if self._specs:
            runtime.via = self._via

    def next_layer(self, data: NextLayer) -> None:
        context = data.context
        is_new_tunnel = isinstance(context.layers[-1], HttpStream) and context.server.via is None
        if is_new_tunnel and context.server.address and (via := self._via(context.server.address[0], True)):
            context.server.via = via
            data.layer = HttpUpstreamProxy.make(context, True)[0]

    def http_connect_upstream(self, flow: http.HTTPFlow) -> None:
        if flow.server_conn.address in self._logins:
            flow.request.headers["Proxy-Authorization"] = self._logins[flow.server_conn.address]

    def server_connect(self, data: ServerConnectionHookData) -> None:
        if data.server.address and data.server.address[0] == NOWHERE:  # some resolvers answer for any name
            data.server.error = "llm-projector has no route for this request"

    def _via(self, host: str, tls: bool) -> ServerSpec | None:
        if not self._specs or host in _THIS_MACHINE or proxy_bypass_environment(host, self._proxies):
            return None
        return self._specs.get("https" if tls else "http")


def _end_with_parent() -> None:
    """Standard input is a pipe that only the parent holds, so it closes however the parent ends."""
    os.read(sys.stdin.fileno(), 1)
    ctx.master.shutdown()
