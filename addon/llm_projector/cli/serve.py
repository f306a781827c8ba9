"""Run the proxy until it is stopped."""

import argparse
import errno
import signal
import socket
from dataclasses import replace

from llm_projector.cli import keys
from llm_projector.cli.errors import CommandError, tell
from llm_projector.cli.launch import LOOPBACK, Setup, add_setup_arguments, launch, port_number, setup_from

DEFAULT_PORT = 8080
_DEFAULT_WEB_PORT = "8081"  # mitmweb's own


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_setup_arguments(parser)
    parser.add_argument("--web", action="store_true", help="show the exchanges in mitmweb")
    parser.add_argument("--host", default=LOOPBACK, help="the address to listen on (default: %(default)s)")
    parser.add_argument("--port", type=port_number, default=DEFAULT_PORT, help="default: %(default)s")
    parser.add_argument(
        "--reverse", type=port_number, metavar="PORT", help="serve a base URL too, for clients that ignore HTTPS_PROXY"
    )


def main(args: argparse.Namespace) -> int:
    return serve(replace(setup_from(args), web=args.web, host=args.host, port=args.port, reverse_port=args.reverse))


def serve(setup: Setup) -> int:
    for _, advice in keys.missing(setup.load_config(), setup.environment):
        tell(advice)
    _require_free(setup.host, setup.port, "--port PORT")
    _require_free(setup.host, setup.reverse_port or 0, "--reverse PORT")
    if setup.web and setup.port and (web_port := setup.option("web_port") or _DEFAULT_WEB_PORT).isdecimal():
        _require_free(setup.option("web_host") or LOOPBACK, int(web_port), "--set web_port=PORT")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with launch(setup, on_terminal=True) as proxy:
        try:
            print(f"Proxy: {proxy.url}  (`llm-projector env` prints the variables for a client)", flush=True)
            if proxy.reverse_url:
                print(f"Base URL: {proxy.reverse_url}  (OpenAI's SDKs want /v1 after it)", flush=True)
            return 1 if proxy.process.wait() else 0
        except KeyboardInterrupt:
            return 0


def _require_free(host: str, port: int, option: str) -> None:
    """mitmproxy would advise an option that the command does not take, and mitmweb would print a traceback."""
    try:
        socket.create_server((host, port)).close()
    except (OSError, OverflowError) as error:  # any other trouble is mitmproxy's to report
        if isinstance(error, OSError) and error.errno == errno.EADDRINUSE:
            raise CommandError(f"{host}:{port}: address already in use. Choose another with {option}.") from None
