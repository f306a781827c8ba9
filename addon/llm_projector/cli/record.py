"""Save exchanges to a HAR file, without credentials.

For example: llm-projector record bug.har --to deepseek/deepseek-v4-pro -- codex
With no command, it serves until it is stopped. The file holds the prompts and the answers.
"""

import argparse
from dataclasses import replace
from pathlib import Path

from llm_projector.cli.errors import CommandError, tell
from llm_projector.cli.launch import Setup, add_setup_arguments, port_number, setup_from
from llm_projector.cli.run import run_client
from llm_projector.cli.serve import DEFAULT_PORT, serve
from llm_projector.recording import har

SCRIPTS = Path(__file__).parents[1] / "proxy"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_file_and_client_arguments(parser)
    add_setup_arguments(parser)
    parser.add_argument("--force", action="store_true", help="replace FILE if it exists")


def add_file_and_client_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=Path, metavar="FILE")
    # REMAINDER would also take the options that follow FILE.
    command = parser.add_argument("command", nargs=argparse.PARSER, metavar="[-- COMMAND]", help="a client to run")
    command.required = False
    parser.add_argument("--web", action="store_true", help="show the exchanges in mitmweb")
    parser.add_argument("--port", type=port_number, help=f"default: {DEFAULT_PORT}, or any free one for a command")


def run_or_serve(setup: Setup, args: argparse.Namespace) -> int:
    port = (0 if args.command else DEFAULT_PORT) if args.port is None else args.port
    setup = replace(setup, web=args.web, port=port)
    return run_client(setup, args.command) if args.command else serve(setup)


def recording_to(path: Path, setup: Setup) -> Setup:
    options = [*setup.options, f"projector_record={path.absolute()}"]
    return replace(setup, scripts=[*setup.scripts, SCRIPTS / "recorder.py"], options=options)


def main(args: argparse.Namespace) -> int:
    path: Path = args.file
    _claim(path, force=args.force)
    try:
        status = run_or_serve(recording_to(path, setup_from(args)), args)
    finally:
        if path.exists() and not path.stat().st_size:  # the proxy never started
            path.unlink()
    tell(_summary(path))
    return status


def _claim(path: Path, *, force: bool) -> None:
    """An old file keeps its contents until the proxy is up."""
    try:
        if path.exists() and not path.is_file():
            raise CommandError(f"{path} is not a regular file")
        path.touch(0o600, exist_ok=force)
        path.chmod(0o600)
    except FileExistsError:
        raise CommandError(f"{path} exists already. Name another file, or replace it with --force.") from None
    except OSError as error:
        raise CommandError(f"{path}: {error.strerror}") from None


def _summary(path: Path) -> str:
    try:
        count = len({entry.ours["exchange"] for entry in har.read(path).entries})
    except har.BadRecording as error:
        return f"{path}: {error}"
    advice = " It holds prompts and answers: read it before you share it." if count else ""
    return f"recorded {count} exchange{'s' * (count != 1)} in {path}.{advice}"
