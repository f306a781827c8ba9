"""Flows that mitmdump saved with -w, opened later in mitmweb, mitmdump and the console."""

import json
import os
import pty
import re
import select
import subprocess
import termios

import pytest

from tests.support import CLIENT_KEY, PATIENCE, PROVIDER_KEY
from tests.support.answers import Answer
from tests.support.mitmweb import Mitmweb
from tests.support.proxy import Proxy, eventually
from tests.support.raw import PROMPT, RawClient, request_body, url

FLOWS = 7  # three exchanges and a socket


@pytest.fixture(scope="module")
def saved(running_provider, web_config, tmp_path_factory):
    path = tmp_path_factory.mktemp("flows") / "saved.flows"
    running_provider.reset()
    running_provider.always(Answer("<think>Cold, surely.</think>Bring a coat."))
    with Proxy(web_config, "-w", path, provider=running_provider) as proxy, RawClient(proxy) as client:
        client.post("messages", "chat-model", stream=True)
        unsavable = request_body("ollama", "chat-model", False) | {"odd\ud800": 1}
        client.http.post(url("ollama", "", False), content=json.dumps(unsavable))
        with client.websocket() as socket:
            socket.turn("chat-model")
        eventually(lambda: path.read_bytes().count(b"17:timestamp_created") == FLOWS, lambda: proxy.log.text)
    return path


def test_the_file_holds_no_key(saved):
    assert b"[redacted]" in saved.read_bytes()
    assert not re.search(f"{CLIENT_KEY}|{PROVIDER_KEY}".encode(), saved.read_bytes())


def test_mitmweb_shows_and_replays_saved_flows(saved, web_config, provider):
    provider.script(Answer("Again."))
    with Mitmweb(web_config, "-r", saved, provider=provider) as web:
        legs = [flow for flow in web.flows(FLOWS) if "websocket" not in flow]
        assert not provider.requests
        for flow in legs:
            assert PROMPT in web.text(flow, "request")
            assert "Bring a coat." in web.text(flow, "response")
        repaired = [flow for flow in legs if flow["marked"]]
        assert len(repaired) == 3
        for flow in repaired:
            assert "repair    think_tags" in web.text(flow, "response")
            assert len(web.matching(f"~comment {flow['comment'][1:7]}")) == 2

        web.post(f"/flows/{repaired[0]['id']}/replay")
        web.flows(FLOWS + 1)
        assert "│ Again." in web.text(repaired[0], "response")
        assert provider.request.headers["authorization"] == f"Bearer {PROVIDER_KEY}"


def test_mitmdump_prints_the_conversation(saved):
    status, printed = Proxy("", "-n", "-r", saved, "--flow-detail", "4", "~marked").refusal()
    assert status == 0
    assert printed.count("repair    think_tags") == 6  # above each request and each answer
    assert printed.count("│ Bring a coat.") == 3


class Console(Proxy):
    """mitmproxy on a pseudo-terminal."""

    def _spawn(self):
        self._terminal, theirs = pty.openpty()
        termios.tcsetwinsize(theirs, (60, 160))
        env = self._env | {"TERM": "xterm-256color", "LANG": "C.UTF-8"}
        self.process = subprocess.Popen(
            self._command, cwd=self._cwd, env=env, stdin=theirs, stdout=theirs, stderr=theirs
        )
        os.close(theirs)

    def stop(self):
        self.process.kill()
        self.process.wait()
        os.close(self._terminal)

    def press(self, keys, expect):
        """Types, and returns what is drawn up to the text `expect`."""
        os.write(self._terminal, keys.encode())
        drawn = b""
        while expect.encode() not in drawn:
            assert select.select([self._terminal], [], [], PATIENCE)[0], drawn.decode(errors="replace")
            drawn += os.read(self._terminal, 65536)
        return drawn.decode(errors="replace")


def test_the_console_filters_and_shows_the_conversation(saved):
    with Console("", "-r", saved, "--view-filter", "~marked", program="mitmproxy") as console:
        console.press("", expect="/3]")
        assert "repair    think_tags" in console.press("\r", expect=f"│ {PROMPT}")
        assert "ANSWER messages" in console.press("\t", expect="│ Bring a coat.")
