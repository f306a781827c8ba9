"""A real mitmdump with the addon, in a process of its own."""

import contextlib
import os
import re
import shutil
import socket
import ssl
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.support import DIALECTS, PATIENCE, PROVIDER_KEY, certificates

ROOT = Path(__file__).parents[2]
BASE_PATHS = {"chat": "/v1", "responses": "/v1", "messages": "/v1", "gemini": "/v1beta", "ollama": ""}


def free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


def eventually(probe, what, patience=PATIENCE):
    """Poll `probe` until it returns something true, and return that. `what` is called to explain a failure."""
    deadline = time.monotonic() + patience
    while not (found := probe()):
        assert time.monotonic() < deadline, what()
        time.sleep(0.01)
    return found


def provider_table(name, dialect, url, settings='api_key_env = "PROVIDER_KEY"'):
    return f'[providers.{name}]\ndialect = "{dialect}"\nbase_url = "{url}{BASE_PATHS[dialect]}"\n{settings}\n'


def route_table(model, to, settings=""):
    return f'[[routes]]\nmodel = "{model}"\nto = "{to}"\n{settings}\n'


def dialect_config(url, variants=None):
    """A provider `scripted-DIALECT` at `url` for each dialect, which serves the models `DIALECT-*`.

    `variants` maps a name to settings in TOML; the model `DIALECT-NAME` gets them.
    """
    tables = []
    for dialect in DIALECTS:
        name = f"scripted-{dialect}"
        tables.append(provider_table(name, dialect, url))
        tables += [route_table(f"{dialect}-{key}", name, settings) for key, settings in (variants or {}).items()]
        tables.append(route_table(f"{dialect}-*", name))
    return "".join(tables)


class Log:
    """What a proxy has printed from a given point on."""

    def __init__(self, path, start=0):
        self._path, self._start = path, start

    @property
    def text(self):
        with self._path.open("rb") as file:
            file.seek(self._start)
            return file.read().decode(errors="replace")

    def from_now(self):
        return Log(self._path, self._path.stat().st_size)

    def lines(self, pattern):
        return [line for line in self.text.splitlines() if re.search(pattern, line)]

    def wait_for(self, pattern, count=1):
        """The lines that match `pattern`, once there are `count` of them."""
        eventually(lambda: len(self.lines(pattern)) >= count, lambda: f"no {pattern!r} in the log:\n{self.text}")
        return self.lines(pattern)


class Proxy:
    """Use as a context manager. `config` becomes projector.toml in a temporary confdir.

    Given the scripted `provider`, the proxy trusts its certificate and finds it at every vendor's address.
    The environment holds only `PROVIDER_KEY` and `env`, so a developer's real keys are never in reach.
    """

    def __init__(self, config="", *arguments, provider=None, env=None, program="mitmdump", script="addon", cwd=ROOT):
        self.folder = Path(tempfile.mkdtemp(prefix="projector-"))
        shutil.copytree(certificates.proxy_confdir(), self.folder, dirs_exist_ok=True)
        self.config_path = self.folder / "projector.toml"
        if config:
            self.config_path.write_text(config)
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.ca = certificates.proxy_ca()
        self.log = Log(self.folder / "log")
        self._cwd = cwd
        self._env = {
            "PATH": os.environ["PATH"],
            "HOME": str(self.folder),
            "PYTHONUNBUFFERED": "1",
            "PROVIDER_KEY": PROVIDER_KEY,
        } | (env or {})
        self._command = [str(Path(sys.executable).with_name(program)), "-s", str(script)]
        self._command += ["--listen-host", "127.0.0.1", "-p", str(self.port), "--set", f"confdir={self.folder}"]
        if provider:
            self._env["DETOUR_PORTS"] = f"{provider.port} {provider.tls_port}"
            self._command += ["-s", str(Path(__file__).with_name("detour.py"))]
            self._command += ["--set", f"ssl_verify_upstream_trusted_ca={certificates.provider_certificate()}"]
        self._command += map(str, arguments)

    def __enter__(self):
        try:
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self.folder)

    def tls(self, http2=False):
        """A new context that trusts the proxy. Clients set ALPN on theirs, so they cannot share one."""
        context = ssl.create_default_context(cafile=self.ca)
        if http2:
            # httpx would offer HTTP/1.1 first, and mitmproxy takes the client's first choice.
            context.set_alpn_protocols(["h2"])
            context.set_alpn_protocols = lambda _: None
        return context

    def start(self):
        """Also starts a stopped proxy again, on the same port."""
        self._spawn()
        eventually(self._listens, lambda: f"the proxy did not start:\n{self.log.text}", patience=60)

    def stop(self):
        self.process.terminate()
        try:
            self.process.wait(PATIENCE)
        finally:
            self.process.kill()

    def refusal(self):
        """Run a proxy that should not start, and return its exit status and output."""
        self._spawn()
        try:
            return self.process.wait(2 * PATIENCE), self.log.text
        finally:
            self.__exit__()

    def _spawn(self):
        with (self.folder / "log").open("ab") as log:
            self.process = subprocess.Popen(
                self._command, cwd=self._cwd, env=self._env, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )

    def _listens(self):
        assert self.process.poll() is None, f"the proxy exited:\n{self.log.text}"
        with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", self.port)):
            return True
        return False
