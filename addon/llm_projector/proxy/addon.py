"""The addon: options, configuration, and the few hooks that our layers need."""

import asyncio
import logging
from collections.abc import Sequence
from pathlib import Path

from mitmproxy import contentviews, ctx, exceptions, http, tls
from mitmproxy.addonmanager import Loader, traverse
from mitmproxy.proxy.mode_specs import ReverseMode
from mitmproxy.proxy.server_hooks import ServerConnectionHookData

from llm_projector import limits
from llm_projector.cache import Cache
from llm_projector.exchange.report import Report, printable
from llm_projector.exchange.shared import Shared
from llm_projector.proxy import flows, layer, memory
from llm_projector.proxy.leg import QUOTED_BYTES
from llm_projector.proxy.runtime import Runtime
from llm_projector.proxy.stream import is_for_a_provider
from llm_projector.proxy.views import ConversationContentview
from llm_projector.routing import config
from llm_projector.routing.router import Router
from llm_projector.routing.validation import ConfigError

logger = logging.getLogger("llm_projector")
_connection_logger = logging.getLogger("mitmproxy.proxy.server")

_POLL_SECONDS = 0.25
_OPTIONS_THAT_WATCH = (
    "save_stream_file",
    "hardump",
    "server_replay",
    "map_remote",
    "map_local",
    "modify_headers",
    "modify_body",
)
_HOOKS_THAT_WATCH = ("requestheaders", "request", "responseheaders", "response", "error")
_CA_ADVICE = (
    "If it does not trust the proxy's certificate, point it at {ca}: with NODE_EXTRA_CA_CERTS for Claude Code, "
    "Gemini CLI and Node; CODEX_CA_CERTIFICATE for Codex; SSL_CERT_FILE for Python."
)


class Projector:
    def __init__(self) -> None:
        self.runtime = Runtime(Shared(Router(config.load(None)), on_report=_log))
        self._told: Cache[tuple[str, str], bool] = Cache(limits.SMALL_CACHE_ENTRIES)
        self._config_stamp: object = None
        self._config_error: str | None = None
        self._watcher: asyncio.Task[None] | None = None
        self._housekeeper: asyncio.Task[None] | None = None

    def load(self, loader: Loader) -> None:
        loader.add_option("projector_config", str, "", "Configuration file. Default: projector.toml in confdir.")
        loader.add_option("projector_route", Sequence[str], [], "GLOB=provider/model, ahead of the file's routes.")
        loader.add_option("projector_trace", bool, False, "Log counts and digests of each exchange's tools and calls.")
        loader.add_option("projector_intercept_all", bool, False, "Open HTTPS to hosts that no profile or route names.")
        layer.install(self.runtime)
        _connection_logger.addFilter(_without_quoted_bytes)
        contentviews.add(ConversationContentview)

    def configure(self, updated: set[str]) -> None:
        if ctx.options.connection_strategy != "lazy":  # or mitmproxy dials the client's own vendor first
            ctx.options.connection_strategy = "lazy"
        # mitmproxy does the work of logging a line even if it then shows none.
        is_quiet = "termlog_verbosity" in ctx.options and ctx.options.termlog_verbosity in ("error", "warn")
        logger.setLevel(logging.WARNING if is_quiet and not ctx.master.addons.get("eventstore") else logging.NOTSET)
        self.runtime.shared.trace = ctx.options.projector_trace
        self.runtime.is_watched = _is_watched()
        if updated & {"projector_config", "projector_route", "confdir"}:
            if (error := self._reload()) and self._watcher:
                raise exceptions.OptionsError(error)
            if error and error != self._config_error:  # an error that is logged during start-up ends it
                logger.error(error)
            self._config_error = error

    def running(self) -> None:
        if self._config_error:  # the script was reloaded; without its routes, prompts would go to the wrong vendors
            ctx.master.shutdown()
        self.runtime.is_watched = _is_watched()
        self._watcher = asyncio.create_task(self._watch_config())
        self._housekeeper = asyncio.create_task(memory.look_after())

    def done(self) -> None:
        layer.install(None)
        _connection_logger.removeFilter(_without_quoted_bytes)
        for task in filter(None, (self._watcher, self._housekeeper)):
            task.cancel()

    def tls_clienthello(self, data: tls.ClientHelloData) -> None:
        address = data.context.server.address
        if (
            address is None
            or ctx.options.projector_intercept_all
            or isinstance(data.context.client.proxy_mode, ReverseMode)
        ):
            return
        host = address[0]
        # In transparent, local and WireGuard modes the address is only a number.
        if not any(map(self.runtime.shared.router.names, (host, data.client_hello.sni or host))):
            data.ignore_connection = True
            self._tell_once(host, logging.INFO, "tunnelling {host} unopened: no profile or route names it")

    def tls_failed_client(self, data: tls.TlsData) -> None:
        ca = Path(ctx.options.confdir, "mitmproxy-ca-cert.pem").expanduser()
        self._tell_once(
            data.conn.sni or "a host", logging.WARNING, "A client broke off TLS to {host}. " + _CA_ADVICE, ca=ca
        )

    def server_connected(self, data: ServerConnectionHookData) -> None:
        """A neighbour that tunnels back here would arrive from loopback. mitmproxy stops only some spellings."""
        server, proxy = data.server, ctx.master.addons.get("proxyserver")
        if (
            server.peername
            and any(address[1] == server.peername[1] for address in proxy.listen_addrs())
            and flows.is_loopback(server.peername[0])
            and not flows.is_loopback(data.client.peername[0])
            and (handler := proxy.connections.get(data.client.id))
        ):
            handler.transports[server].writer.close()

    def requestheaders(self, flow: http.HTTPFlow) -> None:
        if is_for_a_provider(flow, self.runtime.shared.router):
            self.runtime.vault.take_from(flow)

    def websocket_message(self, flow: http.HTTPFlow) -> None:
        if flow.websocket and not self.runtime.is_watched:  # mitmproxy would keep a whole day's turns
            del flow.websocket.messages[:-1]

    def _tell_once(self, host: str, level: int, message: str, **more: object) -> None:
        if not self._told.get((host, message)):
            self._told.put((host, message), True)
            logger.log(level, printable(message.format(host=host, **more)))

    def _reload(self) -> str | None:
        """The last good configuration stays if this returns an error."""
        path, self._config_stamp = _config_path(), _stamp()
        try:
            loaded = config.load(
                path if ctx.options.projector_config or path.exists() else None, ctx.options.projector_route
            )
        except ConfigError as error:
            return printable(f"llm-projector: {error}")
        self.runtime.shared.router = Router(loaded)
        return None

    async def _watch_config(self) -> None:
        """An edit counts once the file has stood still for one poll: half a file would send requests astray."""
        seen = self._config_stamp
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            before, seen = seen, _stamp()
            if seen is not None and seen == before and seen != self._config_stamp:
                if error := self._reload():
                    logger.warning("%s. The last good configuration stays in use.", error)
                else:
                    logger.info("llm-projector: reloaded %s", _config_path())


def _config_path() -> Path:
    return Path(ctx.options.projector_config or Path(ctx.options.confdir, "projector.toml")).expanduser()


def _stamp() -> object:
    try:
        status = _config_path().stat()
    except OSError:
        return None
    return status.st_mtime_ns, status.st_size, status.st_ino


def _is_watched() -> bool:
    options, addons = ctx.options, ctx.master.addons
    if addons.get("view") is not None or ("flow_detail" in options and options.flow_detail > 2):
        return True
    scripted = [each for each in traverse([addons.get("scriptloader")]) if type(each).__name__ != Projector.__name__]
    return any(name in options and getattr(options, name) for name in _OPTIONS_THAT_WATCH) or any(
        callable(getattr(addon, hook, None)) for addon in scripted for hook in _HOOKS_THAT_WATCH
    )


def _without_quoted_bytes(record: logging.LogRecord) -> bool:
    """mitmproxy logs what it cannot parse, such as half a request with its key, or an answer's surplus."""
    record.msg = QUOTED_BYTES.sub("[not shown]", str(record.msg))
    return True


def _log(report: Report) -> None:
    logger.log(logging.WARNING if report.outcome == "failed" else logging.INFO, "%s", report)
    if report.trace:
        logger.info("tool trace %s %s", report.legs, report.trace)
