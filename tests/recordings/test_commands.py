"""`record`, `replay` and `demo`, as a user runs them."""

import json
import os
import shutil
import signal
import stat
import subprocess
import sys
from pathlib import Path

import httpx
import pytest
from websockets import InvalidStatus

from llm_projector.cli import main
from llm_projector.recording import exchanges, har
from tests.recordings.rig import RECORDINGS, recording_proxy
from tests.support import PATIENCE, PROVIDER_KEY, certificates, raw
from tests.support.answers import Answer, streamed
from tests.support.provider import HANG, RESET, Reply
from tests.support.proxy import dialect_config, eventually, free_port

PROGRAMS = Path(sys.executable).parent
CLIENT = """
import sys, urllib.error, urllib.request, json
for url, headers, body in json.loads(sys.argv[1]):
    try:
        response = urllib.request.urlopen(urllib.request.Request(url, json.dumps(body).encode(), headers))
    except urllib.error.HTTPError as error:
        response = error
    print(response.status, response.read().decode())
"""


@pytest.fixture
def start(tmp_path, running_provider):
    running_provider.reset()
    shutil.copytree(certificates.proxy_confdir(), tmp_path / ".mitmproxy")
    (tmp_path / ".mitmproxy" / "projector.toml").write_text(dialect_config(running_provider.url))
    environment = {"PATH": os.environ["PATH"], "HOME": str(tmp_path), "PROVIDER_KEY": PROVIDER_KEY, "COLUMNS": "80"}
    processes = []

    def start(*arguments, program="llm-projector"):
        output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        processes.append(subprocess.Popen([PROGRAMS / program, *arguments], cwd=tmp_path, env=environment, **output))
        return processes[-1]

    yield start
    for process in processes:
        with process:
            process.kill()


def finished(process):
    output = process.communicate(timeout=4 * PATIENCE)[0]
    return process.returncode, output


def client(*requests):
    return ["--", sys.executable, "-c", CLIENT, json.dumps(requests)]


def request(dialect, model):
    return raw.url(dialect, model, True), {}, raw.request_body(dialect, model, True)


def test_a_recording_has_no_credentials_and_replays_its_reset(start, tmp_path, running_provider):
    headers = ["authorization", "cookie", "x-api-key", "chatgpt-account-id", "openai-organization", "x-my-token"]
    prompt = f"My shell says {PROVIDER_KEY} and SECRET-x-api-key."
    body = raw.request_body("messages", "chat-model", True) | {
        "messages": [{"role": "user", "content": prompt}],
        "metadata": {"user_id": '{"account_uuid":"SECRET-account"}'},
        "mcp_servers": [{"type": "url", "url": "https://mcp.example.com", "authorization_token": "SECRET-mcp"}],
    }
    url = raw.url("messages", "", True) + "?beta=true&key=SECRET-query&signature=SECRET-other"
    from_provider = {"set-cookie": "a=SECRET-cookie", "anthropic-organization-id": "SECRET-org", "x-request-id": "r1"}
    running_provider.script(
        Reply.json({"error": {"message": f"Bad key {PROVIDER_KEY}"}}, status=401, headers=from_provider),
        streamed("chat", *Answer("Half a story").frames("chat")[:2], 0.1, RESET),
    )
    requests = (url, {name: f"SECRET-{name}" for name in headers}, body), request("chat", "chat-model")

    status, output = finished(start("record", "bug.har", "--route", "x=scripted-chat", *client(*requests)))

    assert (status, "recorded 2 exchanges in bug.har" in output) == (0, True), output
    text = (tmp_path / "bug.har").read_text()
    assert "SECRET" not in text
    assert PROVIDER_KEY not in text
    assert all(kept in text for kept in ("My shell says [redacted]", "?beta=true", "x-request-id"))
    assert stat.S_IMODE((tmp_path / "bug.har").stat().st_mode) == 0o600

    for certificate in (tmp_path / ".mitmproxy").glob("mitmproxy-*"):  # as on a machine that has never run it
        certificate.unlink()
    (tmp_path / ".mitmproxy" / "projector.toml").write_text("not even TOML")
    status, output = finished(start("replay", "bug.har", *client(request("messages", "claude-opus-5"))))

    assert status == 0, output
    assert '"text":"Half a"' in output
    assert "the connection was lost" in output
    assert len(running_provider.requests) == 2


def test_ctrl_c_keeps_an_answer_that_has_stalled(start, tmp_path, running_provider):
    running_provider.script(streamed("chat", *Answer("Half a story").frames("chat")[:2], HANG))
    port, path = free_port(), tmp_path / "hang.har"
    path.write_text("an older file")
    process = start("record", "hang.har", "--force", "--port", str(port))
    assert any(line.startswith("Proxy:") for line in process.stdout)

    with httpx.Client(proxy=f"http://127.0.0.1:{port}", trust_env=False, timeout=PATIENCE) as http:
        body = raw.request_body("chat", "chat-model", True)
        with http.stream("POST", "http://api.openai.com/v1/chat/completions", json=body) as response:
            raw.read_until(chunks := response.iter_bytes(), b"Half a")
            process.send_signal(signal.SIGINT)
            status, output = finished(process)
            chunks.close()

    assert (status, "recorded 1 exchange in" in output, "Traceback" in output) == (0, True, False), output
    [exchange] = exchanges.load(path).exchanges
    assert [(take.ending, b"Half a" in take.entry.response.data) for take in exchange.takes] == [("stall", True)]
    assert b"Half a" in exchange.client.response.data
    assert stat.S_IMODE(path.stat().st_mode) == 0o600


def test_record_replaces_no_file_unasked_and_leaves_no_empty_one(tmp_path, capsys):
    (old := tmp_path / "old.har").write_text("precious")
    assert main(["record", str(old)]) == 1
    assert "exists already" in capsys.readouterr().err

    for path in (old, tmp_path / "new.har"):
        assert main(["record", str(path), "--force", "--", "no-such-client"]) == 127
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("old.har", "precious")]


def test_record_does_not_take_the_client_for_a_forgotten_file(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(SystemExit):
        main(["record", "--", "python", "no-such-client"])
    assert "required: FILE" in capsys.readouterr().err


def test_mitmweb_opens_a_recording(start):
    port, path = free_port(), RECORDINGS / "ollama.har"
    options = ["--no-server", "--no-web-open-browser", "--web-port", str(port), "--set", "web_password=test"]
    start(*options, "-r", path, program="mitmweb")

    def paths_shown():
        try:
            flows = httpx.get(f"http://127.0.0.1:{port}/flows?token=test", trust_env=False).json()
        except httpx.TransportError:
            return []
        return sorted(flow["request"]["path"] for flow in flows)

    expected = sorted(entry.path for entry in har.read(path).entries)
    eventually(lambda: paths_shown() == expected, paths_shown, patience=4 * PATIENCE)


def test_the_demo_holds_and_fits_the_terminal(start):
    status, output = finished(start("demo"))
    assert (status, "WRONG" in output) == (0, False), output
    assert max(map(len, output.splitlines())) <= 80


def test_the_demo_fails_when_an_outcome_is_not_as_described(start, tmp_path):
    path = shutil.copytree(RECORDINGS, tmp_path / "changed") / "deepseek-flash-bounded-json.har"
    without_the_profile = '"settings": {"deepseek/deepseek-v4-flash": {"upstream": "auto", "repair_item_ids": false}}'
    path.write_text(path.read_text().replace('"settings": {}', without_the_profile))

    status, output = finished(start("demo", "--recordings", "changed"))

    assert status == 1
    assert [line.removeprefix("  WRONG ") for line in output.splitlines() if "WRONG" in line] == [
        "The client sent stream:true, and the provider got stream:false.",
        "The reasoning item's bare UUID became an rs_ id.",
    ]


def test_a_socket_that_would_pass_through_unrecorded_is_sent_to_http(tmp_path, provider):
    with (
        recording_proxy(tmp_path / "direct.har", provider=provider) as proxy,
        raw.RawClient(proxy) as raw_client,
        pytest.raises(InvalidStatus, match="426"),
        raw_client.websocket(),
    ):
        pass
    assert not provider.requests
