"""Run the proxy until it is stopped."""

import argparse
import signal
from dataclasses import replace

from llm_projector.cli.launch import LOOPBACK, add_setup_arguments, launch, port_number, setup_from

DEFAULT_PORT = 8080


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_setup_arguments(parser)
    parser.add_argument("--web", action="store_true", help="show the exchanges in mitmweb")
    parser.add_argument("--host", default=LOOPBACK, help="the address to listen on (default: %(default)s)")
    parser.add_argument("--port", type=port_number, default=DEFAULT_PORT, help="default: %(default)s")


def main(args: argparse.Namespace) -> int:
    setup = replace(setup_from(args), web=args.web, host=args.host, port=args.port)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with launch(setup, on_terminal=True) as proxy:
        print(f"Proxy: {proxy.url}", flush=True)
        try:
            return proxy.process.wait()
        except KeyboardInterrupt:
            return 0
