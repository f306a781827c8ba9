"""The unmodified agents, headless, each with a dummy key, a throw-away home and no telemetry."""

import base64
import contextlib
import datetime
import json
import os
import shutil
import signal
import subprocess
from pathlib import Path

from tests.support import CLIENT_KEY
from tests.support.proxy import ROOT

PROGRAMS = ROOT / ".agents/node_modules/.bin"
PATIENCE = 180


class Agent:
    """Use as a context manager, which ends the agent and whatever it started."""

    program: str
    key_variable: str
    ca_variable: str

    def __init__(self, folder):
        self.home, self.workspace, self._output = folder / "home", folder / "workspace", folder / "output"
        for each in (self.home / "tmp", self.workspace):
            each.mkdir(parents=True)
        node = Path(shutil.which("node")).parent
        self.env = {"HOME": str(self.home), "TMPDIR": str(self.home / "tmp"), "PATH": f"{PROGRAMS}:{node}:{os.defpath}"}
        self.env[self.key_variable] = CLIENT_KEY
        self.options = []
        self._process = None
        self.set_up()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self._process:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()

    def use(self, proxy):
        self.env |= {"HTTPS_PROXY": proxy.url, "HTTP_PROXY": proxy.url, self.ca_variable: str(proxy.ca)}

    def start(self, prompt, launcher=()):
        with self._output.open("wb") as output:
            self._process = subprocess.Popen(
                [*launcher, self.program, *self.arguments(prompt)],
                cwd=self.workspace,
                env=self.env,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )

    def wait(self):
        """The exit status, or None if it is still running."""
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(PATIENCE)
        return self._process.returncode

    @property
    def output(self):
        return self._output.read_text(errors="replace")

    def write_json(self, name, value):
        path = self.home / name
        path.parent.mkdir(exist_ok=True)
        path.write_text(json.dumps(value))
        return path


class Codex(Agent):
    program, key_variable, ca_variable = "codex", "CODEX_API_KEY", "CODEX_CA_CERTIFICATE"

    def set_up(self):
        (self.home / ".codex").mkdir()

    def arguments(self, prompt):
        quiet = ["analytics.enabled=false", "check_for_update_on_startup=false", "features.plugins=false"]
        settings = [word for setting in quiet for word in ("-c", setting)]
        return ["exec", "--skip-git-repo-check", "-s", "danger-full-access", *settings, *self.options, "--", prompt]

    def use_code_mode(self):
        """With the catalogue that it ships with, Codex ignores the proxy's list and has its model write JavaScript."""
        bundled = subprocess.check_output(["codex", "debug", "models", "--bundled"], env=self.env, cwd=self.workspace)
        self.options += ["-c", f'model_catalog_json="{self.write_json("catalogue.json", json.loads(bundled))}"']

    def log_in(self):
        """A made-up ChatGPT login. Codex reads the token's claims, and does not check its signature."""
        claims = {"https://api.openai.com/auth": {"chatgpt_account_id": "account-1", "chatgpt_plan_type": "plus"}}
        pieces = (json.dumps(piece).encode() for piece in ({"alg": "none"}, claims, "unsigned"))
        token = ".".join(base64.urlsafe_b64encode(piece).decode().rstrip("=") for piece in pieces)
        tokens = {"id_token": token, "access_token": token, "refresh_token": CLIENT_KEY, "account_id": "account-1"}
        now = datetime.datetime.now(datetime.UTC).isoformat()
        self.write_json(".codex/auth.json", {"auth_mode": "chatgpt", "tokens": tokens, "last_refresh": now})
        del self.env[self.key_variable]


class Claude(Agent):
    program, key_variable, ca_variable = "claude", "ANTHROPIC_API_KEY", "NODE_EXTRA_CA_CERTS"

    def set_up(self):
        self.env |= {"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1", "DISABLE_AUTOUPDATER": "1"}

    def arguments(self, prompt):
        return ["-p", "--allowedTools", "Bash,Read,Edit", *self.options, "--", prompt]


class Gemini(Agent):
    program, key_variable, ca_variable = "gemini", "GEMINI_API_KEY", "NODE_EXTRA_CA_CERTS"

    def set_up(self):
        self.env["GEMINI_CLI_TRUST_WORKSPACE"] = "true"
        general = {"enableAutoUpdate": False, "enableAutoUpdateNotification": False}
        self.write_json(".gemini/settings.json", {"privacy": {"usageStatisticsEnabled": False}, "general": general})

    def arguments(self, prompt):
        return ["--yolo", *self.options, f"--prompt={prompt}"]

    def log_in(self):
        """A made-up Google login, with which Gemini CLI talks to Cloud Code."""
        self.env |= {"GOOGLE_GENAI_USE_GCA": "true", "GOOGLE_CLOUD_ACCESS_TOKEN": self.env.pop(self.key_variable)}


AGENTS = {agent.program: agent for agent in (Codex, Claude, Gemini)}
