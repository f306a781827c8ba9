"""Any LLM client, with any LLM provider."""

import argparse
import sys
from collections.abc import Sequence
from importlib import import_module, metadata

from llm_projector.cli.errors import CommandError, tell
from llm_projector.routing.validation import ConfigError

# Each is a module with `add_arguments(parser)` and `main(args) -> int`, whose docstring is its help.
_COMMANDS = ("run", "serve", "env", "check", "record", "replay", "demo")
_INTERRUPTED = 130


def main(arguments: Sequence[str] | None = None) -> int:
    parser, words = _parser(), list(sys.argv[1:] if arguments is None else arguments)
    if "--" in words:  # or `record -- codex` would take the client's name for the missing file's
        parser.parse_known_args(words[: words.index("--")])
    args = parser.parse_args(words)
    try:
        status: int = args.main(args)
    except (CommandError, ConfigError) as error:
        tell(error)
        return error.status if isinstance(error, CommandError) else 1
    except KeyboardInterrupt:
        return _INTERRUPTED
    return status


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="llm-projector", description=__doc__)
    parser.add_argument("--version", action="version", version=f"%(prog)s {metadata.version('llm-projector')}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name in _COMMANDS:
        module = import_module(f"{__name__}.{name}")
        description = module.__doc__ or ""
        command = commands.add_parser(name, help=description.partition("\n")[0], description=description)
        module.add_arguments(command)
        command.set_defaults(main=module.main)
    return parser
