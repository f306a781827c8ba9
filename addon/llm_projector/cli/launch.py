"""Starts mitmdump or mitmweb with the addon, as a child that cannot outlive the command."""

import argparse
import json
import os
import re
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from llm_projector.cli import trust, variables
from llm_projector.cli.errors import CommandError, tell
from llm_projector.exchange.messages import NOWHERE
from llm_projector.exchange.report import Report
from llm_projector.model.answer import Usage
from llm_projector.routing.config import Config, load

LOOPBACK = "127.0.0.1"
_START_SECONDS = 60
_STOP_SECONDS = 10
_POLL_SECONDS = 0.02
_TRUST_OPTION = "ssl_verify_upstream_trusted_ca"  # mitmproxy reads no CA variable itself


@dataclass(frozen=True, slots=True)
class Setup:
    config: Path | None = None  # unset: projector.toml in confdir, if there is one
    routes: Sequence[str] = ()  # GLOB=provider/model
    options: Sequence[str] = ()  # mitmproxy's, as NAME=VALUE
    scripts: Sequence[Path] = ()  # loaded after the addon
    web: bool = False
    host: str = LOOPBACK
    port: int = 0  # any free one
    reverse_port: int | None = None  # 0: any free one
    environment: Mapping[str, str] = field(default_factory=lambda: dict(os.environ))

    def values(self, name: str) -> list[str]:
        given = (option.partition("=") for option in self.options)
        return [value for key, _, value in given if key == name]

    def option(self, name: str) -> str | None:
        return next(reversed(self.values(name)), None)

    @property
    def program(self) -> str:
        return "mitmweb" if self.web else "mitmdump"

    @property
    def confdir(self) -> Path:
        return Path(self.option("confdir") or "~/.mitmproxy").expanduser().absolute()

    @property
    def ca(self) -> Path:
        return self.confdir / "mitmproxy-ca-cert.pem"

    @property
    def config_path(self) -> Path | None:
        if named := self.config or self.option("projector_config"):
            return Path(named).expanduser()
        default = self.confdir / "projector.toml"
        return default if default.exists() else None

    def load_config(self) -> Config:
        return load(self.config_path, [*self.routes, *self.values("projector_route")])


def add_setup_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--to", action="append", default=[], metavar="PROVIDER/MODEL", help="send every model here; repeat to fall back"
    )
    add(
        "--route", action="append", default=[], metavar="GLOB=PROVIDER/MODEL", help="a route, ahead of --to; repeatable"
    )
    add("--config", type=Path, metavar="FILE", help="default: ~/.mitmproxy/projector.toml")
    add("--set", action="append", default=[], metavar="OPTION=VALUE", help="a mitmproxy option; repeatable")


def setup_from(args: argparse.Namespace) -> Setup:
    catch_all = [f"*={','.join(args.to)}"] if args.to else []
    return Setup(args.config, [*args.route, *catch_all], args.set)


def port_number(text: str) -> int:
    if not (text.isdecimal() and int(text) < 2**16):
        raise argparse.ArgumentTypeError(f"{text!r} is not a port from 0 to 65535")
    return int(text)


@dataclass(frozen=True, slots=True)
class Proxy:
    process: subprocess.Popen[bytes]
    url: str
    reverse_url: str | None
    web_url: str | None
    ca: Path
    log: Path
    _reports: Path

    def stop(self) -> None:
        """Its log and reports stay readable until `launch` is left."""
        _stop(self.process)

    def reports(self) -> list[Report]:
        whole_lines = self._reports.read_text().split("\n")[:-1]
        rows = map(json.loads, whole_lines)
        return [Report(**row | {"usage": row["usage"] and Usage(**row["usage"])}) for row in rows]


@contextmanager
def launch(setup: Setup, *, log: Path | None = None, on_terminal: bool = False) -> Iterator[Proxy]:
    """Yields once the proxy listens. It prints to `log`, by default a temporary file, and keeps reports.

    With `on_terminal` it prints where the command does, and keeps nothing.
    """
    setup.load_config()
    environment = variables.for_proxy(setup.environment, proxy_url(setup.host, setup.port))
    with tempfile.TemporaryDirectory(prefix="llm-projector-") as folder:
        ready, reports, log = Path(folder, "ready.json"), Path(folder, "reports.jsonl"), log or Path(folder, "log")
        reports.touch()
        own_options = [f"projector_ready_file={ready}", f"projector_reports_file={'' if on_terminal else reports}"]
        if trust.named_files(environment) and setup.option(_TRUST_OPTION) is None:
            roots = Path(folder, "roots.pem")
            roots.write_text(trust.roots(environment))
            own_options.append(f"{_TRUST_OPTION}={roots}")
        try:
            output = log.open("wb")
        except OSError as error:
            raise CommandError(f"{log}: {error.strerror}") from None
        with output:
            process = subprocess.Popen(
                _command(setup, own_options),
                env=environment,
                stdin=subprocess.PIPE,
                stdout=None if on_terminal else output,
                stderr=None if on_terminal else output,
                start_new_session=True,  # out of reach of the terminal's Ctrl-C
                creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
            )
        try:
            _wait_until_ready(process, ready, log)
            state = json.loads(ready.read_text())
            for name in filter(setup.values, state["unknown_options"]):  # mitmproxy says nothing of them
                tell(f"--set {name} has no effect: {setup.program} has no such option")
            url, *others = (proxy_url(setup.host, port) for port in state["ports"])
            yield Proxy(process, url, others[0] if others else None, state["web_url"], setup.ca, log, reports)
        finally:
            _stop(process)


def proxy_url(host: str, port: int) -> str:
    host = LOOPBACK if host in ("", "0.0.0.0") else "::1" if host == "::" else host
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def _command(setup: Setup, own_options: list[str]) -> list[str]:
    # -P: or a module in the working directory could stand in for one of ours.
    command = [sys.executable, "-P", "-u", "-c", f"from mitmproxy.tools.main import {setup.program}; {setup.program}()"]
    command += ["--listen-host", setup.host, "--listen-port", str(setup.port), "--mode", "regular"]
    if setup.reverse_port is not None:
        command += ["--mode", f"reverse:http://{NOWHERE}@{setup.reverse_port or _free_port()}"]
    for script in (Path(__file__).with_name("script.py"), *setup.scripts, *setup.values("scripts")):
        command += ["--scripts", str(script)]
    defaults = {"flow_detail": 0} | ({"web_port": _free_port()} if setup.web and not setup.port else {})
    options = [f"{name}={value}" for name, value in defaults.items() if setup.option(name) is None]
    options += [f"projector_config={setup.config}"] if setup.config else []
    options += [f"projector_route={route}" for route in setup.routes]
    options += [option for option in setup.options if not option.startswith("scripts=")]
    return [*command, *(f"--set={option}" for option in (*options, *own_options))]


def _free_port() -> int:
    with socket.create_server((LOOPBACK, 0)) as listener:
        return int(listener.getsockname()[1])


def _wait_until_ready(process: subprocess.Popen[bytes], ready: Path, log: Path) -> None:
    deadline = time.monotonic() + _START_SECONDS
    while not ready.exists():
        if process.poll() is not None or time.monotonic() > deadline:
            raise CommandError(": ".join(filter(None, ["the proxy did not start", _complaint(log)])))
        time.sleep(_POLL_SECONDS)


def _complaint(log: Path) -> str:
    lines = (re.sub(r"^(\[[\d:.]+\]|-c:) ", "", line) for line in log.read_text(errors="replace").splitlines())
    noise = re.compile(r"Loading script|logged during startup|listening at|^Try specifying|^\s*$")
    return next(reversed([line for line in lines if not noise.search(line)]), "")


def _stop(process: subprocess.Popen[bytes]) -> None:
    assert process.stdin is not None
    process.stdin.close()  # which the proxy takes as the request to shut down
    try:
        process.wait(_STOP_SECONDS)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()
