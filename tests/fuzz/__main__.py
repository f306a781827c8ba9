"""Fuzzes one parser for so many seconds of CPU time, and saves one input for each distinct place that fails.

Exits with 1 if anything was found. With --replay, runs the findings saved in OUTDIR and shows those that still fail.
"""

import argparse
import os
import sys
import time
import traceback
from hashlib import sha256
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["llm_projector"]):
    from tests.fuzz.mutation import Mutator
    from tests.fuzz.targets import TARGETS, place_of

LONGEST_INPUT = 32_768
HANG_SECONDS = 30


def fuzz(name, seconds, folder):
    target, corpus = TARGETS[name], folder / "corpus"
    corpus.mkdir(parents=True, exist_ok=True)
    seeds = target.seeds()
    for seed in seeds:
        (corpus / sha256(seed).hexdigest()).write_bytes(seed)
    executions, places, stop_at = 0, set(), time.process_time() + seconds

    def run_one(data):
        nonlocal executions
        executions += 1
        try:
            target.run(data)
        except Exception as error:
            if (place := place_of(error)) not in places:
                places.add(place)
                path = folder / f"finding-{sha256(place.encode()).hexdigest()[:10]}"
                path.write_bytes(data)
                print(f"{path}: {place}", flush=True)
        if time.process_time() > stop_at:
            print(f"{name}: {executions} executions in {seconds:g} s, {len(places)} findings", flush=True)
            os._exit(bool(places))  # libFuzzer counts only wall time, and takes any exception for a crash

    flags = [f"-max_len={LONGEST_INPUT}", f"-timeout={HANG_SECONDS}", f"-artifact_prefix={folder}/", "-verbosity=0"]
    atheris.Setup([sys.argv[0], str(corpus), *flags], run_one, custom_mutator=Mutator(seeds, target.words()))
    atheris.Fuzz()


def replay(name, folder):
    failures = 0
    for path in sorted(folder.glob("finding-*")):
        try:
            TARGETS[name].run(path.read_bytes())
        except Exception as error:
            failures += 1
            print(f"{path}: {place_of(error)}\n{traceback.format_exc()}")
    return bool(failures)


parser = argparse.ArgumentParser(prog="python -m tests.fuzz", description=__doc__)
parser.add_argument("target", choices=TARGETS)
parser.add_argument("seconds", type=float)
parser.add_argument("outdir", type=Path, help="the corpus and the findings go in OUTDIR/TARGET")
parser.add_argument("--replay", action="store_true")
arguments = parser.parse_args()
if arguments.replay:
    sys.exit(replay(arguments.target, arguments.outdir / arguments.target))
fuzz(arguments.target, arguments.seconds, arguments.outdir / arguments.target)
