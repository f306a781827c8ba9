"""Show what the proxy does, with no key and no network.

Real requests go through a real proxy, over TLS and to the vendors' own URLs. Recordings play the providers.
"""

import argparse
import shutil
import ssl
import sys
import tempfile
import textwrap
from contextlib import closing
from http.client import HTTPException, HTTPSConnection
from io import TextIOWrapper
from pathlib import Path
from urllib.parse import urlsplit

from llm_projector.cli import demo_columns
from llm_projector.cli.demo_scenes import SCENES, Outcome, Scene
from llm_projector.cli.errors import CommandError
from llm_projector.cli.launch import Proxy, launch
from llm_projector.cli.record import recording_to
from llm_projector.cli.replay import load, replaying
from llm_projector.recording.exchanges import Recording
from llm_projector.recording.har import Entry

_PACKAGE = Path(__file__).parents[1]
_IN_WHEEL, _IN_CHECKOUT = _PACKAGE / "recordings", _PACKAGE.parents[1] / "recordings"
_PATIENCE_SECONDS = 30
_NARROWEST, _WIDEST = 60, 140


def add_arguments(parser: argparse.ArgumentParser) -> None:
    default = _IN_WHEEL if _IN_WHEEL.is_dir() else _IN_CHECKOUT
    parser.add_argument("--recordings", type=Path, default=default, metavar="FOLDER", help="default: the built-in ones")


def main(args: argparse.Namespace) -> int:
    paths = [args.recordings / scene.file for scene in SCENES]
    recordings = [load(path) for path in paths]
    outcomes = _play(paths, recordings)
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    width = min(max(shutil.get_terminal_size((100, 24)).columns, _NARROWEST), _WIDEST)
    print(textwrap.fill("Each request below went through the real proxy. Both sides are abridged.", width))
    held: list[bool] = []
    for number, (scene, recording, outcome) in enumerate(zip(SCENES, recordings, outcomes, strict=True), 1):
        held += _show(number, scene, recording, outcome, width)
    print(f"\n{sum(held)} of {len(held)} checks hold.")
    if all(held):
        print("Next: llm-projector run --to PROVIDER/MODEL -- claude")
    return 0 if all(held) else 1


def _play(paths: list[Path], recordings: list[Recording]) -> list[Outcome]:
    """The proxy records while it replays, so the provider's side is also as it was in this run."""
    with (
        tempfile.TemporaryDirectory(prefix="llm-projector-") as folder,
        replaying(paths, [f"confdir={folder}"]) as setup,
    ):
        seen = Path(folder, "seen.har")
        with launch(recording_to(seen, setup)) as proxy:
            answers = [_send(recording.exchanges[0].client, proxy) for recording in recordings]
        exchanges = load(seen).exchanges
    if len(exchanges) != len(answers):
        raise CommandError(f"only {len(exchanges)} of the demo's {len(answers)} requests reached their recordings")
    return [Outcome(exchange, *answer) for exchange, answer in zip(exchanges, answers, strict=True)]


def _send(entry: Entry, proxy: Proxy) -> tuple[int, bytes]:
    context = ssl.create_default_context(cafile=proxy.ca)
    with closing(HTTPSConnection(urlsplit(proxy.url).netloc, timeout=_PATIENCE_SECONDS, context=context)) as connection:
        connection.set_tunnel(entry.host, 443)
        try:
            connection.request("POST", entry.path, entry.request.data, dict(entry.request.headers))
            response = connection.getresponse()
            return response.status, response.read()
        except (OSError, HTTPException) as error:
            raise CommandError(f"the demo's request to {entry.url} failed: {error!r}") from None


def _show(number: int, scene: Scene, recording: Recording, outcome: Outcome, width: int) -> list[bool]:
    take, client = outcome.take, outcome.exchange
    ending = {"complete": [], "reset": ["(connection lost)"], "stall": ["(silence)"]}[take.ending]
    sent = [f"the provider sent ({take.speaker.dialect}, {take.entry.status})"]
    sent += demo_columns.abridged(take.entry.response.data, take.speaker.dialect) + ending
    got = [f"the client got ({client.dialect}, {outcome.status})", *demo_columns.abridged(outcome.body, client.dialect)]
    print(f"\n{'=' * width}")
    for line in (
        f"{number}. {scene.title}",
        f"POST {client.client.url}",
        f"answered from {scene.file} ({recording.source}) as {take.speaker.model}",
    ):
        print(textwrap.fill(line, width, subsequent_indent="  ", break_on_hyphens=False))
    print(demo_columns.side_by_side(sent, got, width))
    held = [outcome.bears_out(claim) for claim in scene.claims.values()]
    for words, holds in zip(scene.claims, held, strict=True):
        print(
            textwrap.fill(words, width, initial_indent="  ok    " if holds else "  WRONG ", subsequent_indent=" " * 8)
        )
    return held
