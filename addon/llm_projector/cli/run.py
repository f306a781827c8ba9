"""Run a client through a private proxy, and print what it used.

For example: llm-projector run --to deepseek/deepseek-v4-pro -- claude
"""

import argparse
import os
import shutil
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from llm_projector.cli import keys, totals, variables
from llm_projector.cli.errors import CommandError, tell
from llm_projector.cli.launch import Proxy, Setup, add_setup_arguments, launch, setup_from
from llm_projector.routing.config import Config
from llm_projector.routing.router import Router

_CANNOT_RUN, _NOT_FOUND, _KILLED = 126, 127, 128  # a shell's exit statuses
_FROM_KEYBOARD = ("SIGINT", "SIGQUIT")
_PASSED_ON = (*_FROM_KEYBOARD, "SIGTERM", "SIGHUP", "SIGUSR1", "SIGUSR2")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_setup_arguments(parser)
    parser.add_argument("--web", action="store_true", help="show the exchanges in mitmweb")
    parser.add_argument("--reverse", action="store_true", help="set base URLs too, for clients that ignore HTTPS_PROXY")
    parser.add_argument("--log", type=Path, metavar="FILE", help="keep the proxy's log here")
    parser.add_argument("command", nargs=argparse.REMAINDER, metavar="-- COMMAND", help="the client and its arguments")


def main(args: argparse.Namespace) -> int:
    setup = replace(setup_from(args), web=args.web, reverse_port=0 if args.reverse else None)
    return run_client(setup, args.command, log=args.log)


def run_client(setup: Setup, command: Sequence[str], *, log: Path | None = None) -> int:
    command = command[1:] if command and command[0] == "--" else command
    if not command:
        raise CommandError("name the client to run, as in: llm-projector run --to PROVIDER/MODEL -- claude", 2)
    program = shutil.which(command[0]) or command[0]
    if not (os.path.dirname(program) and os.path.exists(program)):
        raise CommandError(f"{command[0]}: command not found", _NOT_FOUND)
    config = setup.load_config()
    _require_keys(config, setup)
    with launch(setup, log=log) as proxy:
        if proxy.web_url:
            tell(f"mitmweb is at {proxy.web_url}")
        status = _run_to_its_end([program, *command[1:]], _environment(proxy, config, setup.environment, command))
        if proxy.process.poll() is not None:
            tell(f"the proxy ended early, with status {proxy.process.returncode}; --log FILE keeps its log")
        proxy.stop()
        _sum_up(proxy)
    return status


def _require_keys(config: Config, setup: Setup) -> None:
    """The file's narrower routes may well be for other clients, so they only get a warning."""
    on_command_line = config.routes[: len(setup.routes)]
    for route, advice in keys.missing(config, setup.environment):
        if route in on_command_line or keys.takes_everything(route):
            raise CommandError(advice)
        tell(advice)


def _environment(proxy: Proxy, config: Config, given: Mapping[str, str], command: Sequence[str]) -> dict[str, str]:
    environment = dict(given) | variables.for_client(proxy.url, proxy.ca, Router(config), given)
    if proxy.reverse_url:
        environment |= variables.base_urls(proxy.reverse_url)
    if config.routes:
        needed = keys.placeholders(given, command, all_is_routed=any(map(keys.takes_everything, config.routes)))
        environment |= dict.fromkeys(needed, keys.PLACEHOLDER)
    return environment


def _run_to_its_end(command: list[str], environment: dict[str, str]) -> int:
    client: subprocess.Popen[bytes] | None = None
    early: list[int] = []

    def pass_on(number: int, _frame: object) -> None:
        if client is None:
            early.append(number)
        elif not (signal.Signals(number).name in _FROM_KEYBOARD and _shares_the_keyboard()):
            client.send_signal(number)

    # One that is ignored, as under nohup, stays ignored for the client.
    wanted = (each for each in signal.Signals if each.name in _PASSED_ON and signal.getsignal(each) != signal.SIG_IGN)
    before = {each: signal.signal(each, pass_on) for each in wanted}
    try:
        client = subprocess.Popen(command, env=environment, close_fds=False)
        for number in early:
            client.send_signal(number)
        status = client.wait()
    except OSError as error:
        raise CommandError(f"{command[0]}: {error.strerror}", _CANNOT_RUN) from None
    finally:
        for each, handler in before.items():
            signal.signal(each, handler)
    return status if status >= 0 else _KILLED - status


def _shares_the_keyboard() -> bool:
    """Then the terminal gave the client its own Ctrl-C, and an agent takes a second one as the order to quit."""
    if sys.platform == "win32":
        return True
    try:
        with open(os.ctermid(), "rb", buffering=0) as terminal:
            return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    except OSError:
        return False


def _sum_up(proxy: Proxy) -> None:
    reports = proxy.reports()
    if reports:
        tell(f"totals\n{totals.table(reports)}")
    else:
        advice = "" if proxy.reverse_url else " If the client ignores HTTPS_PROXY, add --reverse."
        tell(f"no model request reached the proxy.{advice}")
    if failed := [report for report in reports if report.outcome == "failed"]:
        tell(f"the last failure: {failed[-1]}")
    if not reports and proxy.log.is_file():
        lines = proxy.log.read_text(errors="replace").splitlines()
        for line in (line for line in lines if "broke off TLS" in line):
            tell(line.partition("] ")[2])
