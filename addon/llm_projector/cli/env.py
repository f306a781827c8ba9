"""Print the variables that lead a client to `llm-projector serve`.

In sh: eval "$(llm-projector env)"
"""

import argparse
import re
import shlex
import sys
from dataclasses import replace
from pathlib import Path

from llm_projector.cli import keys, variables
from llm_projector.cli.launch import LOOPBACK, add_setup_arguments, launch, port_number, proxy_url, setup_from
from llm_projector.cli.serve import DEFAULT_PORT
from llm_projector.routing.router import Router


def _sh(name: str, value: str) -> str:
    return f"export {name}={shlex.quote(value)}"


def _fish(name: str, value: str) -> str:
    escaped = re.sub(r"[\\']", r"\\\g<0>", value)
    return f"set -gx {name} '{escaped}'"


def _powershell(name: str, value: str) -> str:
    """All in ASCII and on one line: a pipe into PowerShell splits lines, and decodes by the console's code page."""

    def spelled(found: re.Match[str]) -> str:
        return f"' + [char]::ConvertFromUtf32({ord(found[0])}) + '"

    escaped = re.sub(r"[^ -~]", spelled, value.replace("'", "''"))
    return f"$env:{name} = '{escaped}'"


_SHELLS = {"sh": _sh, "fish": _fish, "powershell": _powershell}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_setup_arguments(parser)
    parser.add_argument("--shell", choices=_SHELLS, help="default: by $SHELL, or powershell on Windows")
    parser.add_argument("--port", type=port_number, default=DEFAULT_PORT, help="the proxy's (default: %(default)s)")
    parser.add_argument("--reverse", type=port_number, metavar="PORT", help="print base URLs for this port too")
    parser.add_argument("--no-keys", action="store_true", help="print no placeholder keys")


def main(args: argparse.Namespace) -> int:
    setup = setup_from(args)
    router, environment = Router(setup.load_config()), setup.environment
    if not setup.ca.exists():
        with launch(replace(setup, options=[f"confdir={setup.confdir}"])):  # mitmproxy makes its CA as it starts
            pass
    values = variables.for_client(proxy_url(LOOPBACK, args.port), setup.ca, router, environment)
    if args.reverse:
        values |= variables.base_urls(proxy_url(LOOPBACK, args.reverse))
    if not args.no_keys:
        values |= dict.fromkeys(keys.placeholders(environment), keys.PLACEHOLDER)
    assignment = _SHELLS[args.shell or _users_shell(environment.get("SHELL", ""))]
    lines = "".join(f"{assignment(name, value)}\n" for name, value in values.items())
    sys.stdout.buffer.write(lines.encode(sys.getfilesystemencoding(), "surrogateescape"))
    return 0


def _users_shell(path: str) -> str:
    name = Path(path).stem
    if name in ("pwsh", "powershell") or (not name and sys.platform == "win32"):
        return "powershell"
    return "fish" if name == "fish" else "sh"
