"""The real `llm-projector` command, in a home folder of its own."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from tests.support import PATIENCE, PROVIDER_KEY, certificates
from tests.support.proxy import Log, dialect_config


class Command:
    """Its environment holds only `PROVIDER_KEY` and `env`, so a developer's keys and proxies are never in reach."""

    def __init__(self, home):
        self.home = home
        shutil.copytree(certificates.proxy_confdir(), home / ".mitmproxy")
        self.config = home / ".mitmproxy" / "projector.toml"
        self.env = {"PATH": os.environ["PATH"], "HOME": str(home), "PROVIDER_KEY": PROVIDER_KEY}
        self.log = Log(home / "output")
        self.started = []

    def __call__(self, *arguments):
        return subprocess.run(self.words(arguments), env=self.env, capture_output=True, text=True, timeout=6 * PATIENCE)

    def start(self, *arguments, **options):
        with (self.home / "output").open("wb") as output:
            options = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output} | options
            self.started.append(psutil.Popen(self.words(arguments), env=self.env, start_new_session=True, **options))
        return self.started[-1]

    @staticmethod
    def words(arguments):
        return [str(Path(sys.executable).with_name("llm-projector")), *map(str, arguments)]


@pytest.fixture
def command(tmp_path, provider):
    command = Command(tmp_path)
    command.config.write_text(dialect_config(provider.url))
    yield command
    for process in command.started:
        if process.poll() is None:
            for each in (*process.children(), process):
                each.kill()
        process.wait()
