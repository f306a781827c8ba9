"""Answer from a HAR file, offline, in any client's dialect.

For example: llm-projector replay bug.har -- codex
With no command, it serves until it is stopped. A request gets the answer that was recorded for its prompt;
one for the model recorded-N gets the Nth answer, whatever its prompt.
"""

import argparse
import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from llm_projector.cli.errors import CommandError, tell
from llm_projector.cli.launch import Setup
from llm_projector.cli.record import SCRIPTS, add_file_and_client_arguments, run_or_serve
from llm_projector.exchange.report import printable
from llm_projector.recording import exchanges
from llm_projector.recording.casting import numbered_model
from llm_projector.recording.har import BadRecording

_MOST_LISTED = 20
_KEYLESS_ROUTE = "*=ollama"  # the replayer takes its place; it tells `run` that the client needs no key of its own


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_file_and_client_arguments(parser)
    parser.add_argument("--set", action="append", default=[], metavar="OPTION=VALUE", help="a mitmproxy option")


def main(args: argparse.Namespace) -> int:
    recording = load(args.file)
    count = len(recording.exchanges)
    lines = [f"replaying {count} {recording.source} exchange{'s' * (count != 1)} from {args.file}"]
    for number, exchange in enumerate(recording.exchanges[:_MOST_LISTED], 1):
        lines.append(f"  {numbered_model(number)}  {exchange.dialect}  {exchange.model}  {exchange.cue}")
    tell("\n".join(map(printable, lines)))
    with replaying([args.file], args.set) as setup:
        return run_or_serve(setup, args)


def load(path: Path) -> exchanges.Recording:
    try:
        return exchanges.load(path)
    except BadRecording as error:
        raise CommandError(printable(str(error))) from None


@contextmanager
def replaying(paths: Sequence[Path], options: Sequence[str]) -> Iterator[Setup]:
    """Neither the user's configuration nor their own proxy has any part in a replay."""
    environment = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
    options = [*options, *(f"projector_replay={path.absolute()}" for path in paths)]
    with tempfile.TemporaryDirectory(prefix="llm-projector-") as folder:
        (empty := Path(folder, "projector.toml")).touch()
        yield Setup(empty, [_KEYLESS_ROUTE], options, [SCRIPTS / "replayer.py"], environment=environment)
