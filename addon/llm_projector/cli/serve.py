"""Run the proxy until it is stopped."""

import argparse
import signal
from dataclasses import replace

from llm_projector.cli import keys
from llm_projector.cli.errors import tell
from llm_projector.cli.launch import LOOPBACK, Setup, add_setup_arguments, launch, port_number, setup_from

DEFAULT_PORT = 8080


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
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with launch(setup, on_terminal=True) as proxy:
        try:
            print(f"Proxy: {proxy.url}  (`llm-projector env` prints the variables for a client)", flush=True)
            if proxy.reverse_url:
                print(f"Base URL: {proxy.reverse_url}  (OpenAI's SDKs want /v1 after it)", flush=True)
            return 1 if proxy.process.wait() else 0
        except KeyboardInterrupt:
            return 0
