"""`llm-projector run`."""

import contextlib
import fcntl
import json
import os
import pty
import signal
import socket
import socketserver
import ssl
import sys
import termios
import threading
from base64 import b64encode
from pathlib import Path

import certifi
import psutil
import pytest

from tests.support import PATIENCE, PROVIDER_KEY, certificates
from tests.support.answers import Answer, Reasoning, Usage
from tests.support.provider import HANG, Reply
from tests.support.proxy import eventually, provider_table

CLIENT = (sys.executable, Path(__file__).with_name("client.py"))
ANTHROPIC = "https://api.anthropic.com/v1/messages"
PRINT_ENVIRONMENT = (sys.executable, "-c", "import json, os; print(json.dumps(dict(os.environ)))")
PLACEHOLDER = "llm-projector-placeholder"


def is_gone(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


def test_a_first_run_serves_the_client_with_fallback_and_sums_up_its_use(command, provider):
    for file in command.config.parent.glob("mitmproxy-*"):
        file.unlink()
    command.env["NO_PROXY"] = ".anthropic.com"
    provider.script(
        Answer("First", usage=Usage(1000, 20, 0, 0)),
        Answer("Second", usage=Usage(3000, 30, 3000, 0)),
        Reply.json({"error": {"message": "down"}}, status=503),
        Answer("Third"),
    )
    targets = ("--to", "scripted-chat/big", "--to", "scripted-gemini/spare")
    done = command("run", *targets, "--", *CLIENT, "claude", ANTHROPIC, ANTHROPIC, ANTHROPIC)
    assert [json.loads(line)["content"][0]["text"] for line in done.stdout.splitlines()] == ["First", "Second", "Third"]
    assert provider.requests[0].headers["authorization"] == f"Bearer {PROVIDER_KEY}"
    assert [line.split() for line in done.stderr.splitlines()] == [
        ["llm-projector:", "totals"],
        ["model", "requests", "failed", "input", "cached", "output", "repairs"],
        ["scripted-chat/big", "2", "0", "4,000", "75%", "50", "none"],
        ["scripted-gemini/spare", "1", "0", "12", "25%", "5", "none"],
    ]
    assert done.returncode == 0


def test_totals_name_repairs_and_failures_and_the_log_is_kept_on_request(command, provider):
    command.config.write_text(provider_table("local", "chat", provider.url, "reasoning_fallback = true"))
    provider.script(Answer(Reasoning("Only thoughts")), Reply.json({"error": {"message": "no"}}, status=403))
    log = command.home / "kept.log"
    done = command("run", "--route", "cl*=local/m", "--log", log, "--", *CLIENT, "claude", ANTHROPIC, ANTHROPIC)
    [row] = [line.split() for line in done.stderr.splitlines() if line.startswith("local/m")]
    assert (row[1:3], row[-1]) == (["2", "1"], "x1")
    assert f"repairs={row[-2]}" in log.read_text()
    assert "403" in done.stderr.partition("the last failure")[2]
    assert done.returncode == 1


def test_the_environment_leads_to_the_proxy_and_keeps_what_the_user_had(command):
    (command.home / ".codex").mkdir()
    (command.home / ".codex" / "auth.json").write_text("{}")
    (command.home / ".claude.json").write_text('{"primaryApiKey": "made-up"}')
    command.env |= {
        "no_proxy": "localhost, git.example.com,.googleapis.com,api.openai.com:443,*",
        "OPENAI_API_KEY": "my-own",
        "NODE_EXTRA_CA_CERTS": str(certificates.provider_certificate()),
    }
    options = ("--set", "web_open_browser=false", "--set", "projector_trac=true")
    done = command("run", "--reverse", "--web", *options, "--", *PRINT_ENVIRONMENT)
    seen = json.loads(done.stdout)
    [url] = {seen[name] for each in ("https_proxy", "http_proxy", "all_proxy") for name in (each, each.upper())}
    assert url.startswith("http://127.0.0.1:")
    assert seen["NO_PROXY"] == seen["no_proxy"] == "git.example.com"
    assert seen["OPENAI_BASE_URL"] == seen["ANTHROPIC_BASE_URL"] + "/v1" != url + "/v1"
    keys = [seen.get(f"{name}_API_KEY") for name in ("OPENAI", "GEMINI", "CODEX", "ANTHROPIC")]
    assert keys == ["my-own", PLACEHOLDER, None, None]

    [bundle] = {seen[name] for name in ("SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS", "CODEX_CA_CERTIFICATE")}
    text = Path(bundle).read_text()
    for source in (certifi.where(), certificates.proxy_ca(), certificates.provider_certificate()):
        assert Path(source).read_text().partition(ssl.PEM_HEADER)[2].partition(ssl.PEM_FOOTER)[0] in text
    assert "PRIVATE KEY" not in text
    assert "mitmweb is at http://127.0.0.1:" in done.stderr
    [warning] = [line for line in done.stderr.splitlines() if "has no effect" in line]
    assert "--set projector_trac" in warning
    assert "no model request reached the proxy" in done.stderr


def test_a_placeholder_is_never_a_providers_key(command, provider):
    settings = 'api_key_env = "ANTHROPIC_API_KEY"\nkey_optional = true'
    command.config.write_text(provider_table("local", "chat", provider.url, settings))
    command.env["ANTHROPIC_API_KEY"] = PLACEHOLDER  # as `llm-projector env` leaves it
    provider.script(Answer("Hello"))
    assert command("run", "--to", "local/m", "--", *CLIENT, "m", "http://localhost:11434/api/chat").returncode == 0
    assert PLACEHOLDER not in str(provider.request.headers)


@pytest.mark.parametrize(
    ("arguments", "env", "status", "words"),
    [
        (["--to", "deepseek/m", "--", "true"], {}, 1, "set DEEPSEEK_API_KEY"),
        (["--to", "openai/m", "--", "true"], {"OPENAI_API_KEY": PLACEHOLDER}, 1, "set OPENAI_API_KEY"),
        (["--to", "nobody/m", "--", "true"], {}, 1, "unknown provider 'nobody'"),
        (["--set", "ssl_insecure=perhaps", "--", "true"], {}, 1, "did not start: Failed to parse option ssl_insecure"),
        (["--", "true"], {"ALL_PROXY": "socks5://me:secret@127.0.0.1:1"}, 1, "ALL_PROXY is not an http"),
        (["--", "no-such-client"], {}, 127, "no-such-client: command not found"),
    ],
)
def test_what_cannot_work_fails_early_in_one_line(command, arguments, env, status, words):
    command.env |= env
    done = command("run", *arguments)
    [line] = done.stderr.splitlines()
    assert words in line
    assert "secret" not in line
    assert done.returncode == status


def test_one_ctrl_c_reaches_the_client_once_and_spares_the_proxy(command, provider):
    provider.script(Answer("Still here"))
    keyboard, terminal = pty.openpty()
    script = "trap 'echo interrupted' INT; test -t 0 && echo ready; read line; \"$@\"; exit 7"
    client = ("sh", "-c", script, "sh", *CLIENT, "chat-m", ANTHROPIC)
    process = command.start(
        "run", "--", *client, stdin=terminal, preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0)
    )
    command.log.wait_for("ready")
    os.write(keyboard, b"\x03")
    os.write(keyboard, b"\n")
    assert process.wait(PATIENCE) == 7
    assert len(command.log.lines("interrupted")) == len(command.log.lines("Still here")) == 1
    os.close(keyboard)
    os.close(terminal)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_signal_is_passed_on_and_no_proxy_is_left(command, number):
    command.env["TMPDIR"] = str(command.home)
    process = command.start("run", "--", "sh", "-c", "echo ready; exec sleep 30")
    command.log.wait_for("ready")
    proxy, client = sorted(process.children(), key=lambda child: "mitmdump" not in " ".join(child.cmdline()))
    process.send_signal(number)
    if number == signal.SIGKILL:
        client.kill()
    else:
        assert process.wait(PATIENCE) == 128 + number
    eventually(lambda: is_gone(proxy) and is_gone(client), lambda: "a child lives on")


def test_other_traffic_passes_unbuffered(command, provider):
    provider.script(Reply(b"data: first\n\n", HANG))
    script = f"import urllib.request as u; print(u.urlopen('{provider.url}/events', timeout={PATIENCE}).readline())"
    assert "data: first" in command("run", "--", sys.executable, "-c", script).stdout


@pytest.fixture
def company_proxy(provider):
    """Notes each CONNECT, and leads it to the scripted provider."""

    def pump(source, sink):
        with contextlib.suppress(OSError):
            while data := source.recv(65536):
                sink.sendall(data)
            sink.shutdown(socket.SHUT_WR)

    class Tunnel(socketserver.BaseRequestHandler):
        def handle(self):
            server.heads.append(self.request.recv(65536).decode())
            with socket.create_connection(("127.0.0.1", provider.tls_port)) as onward:
                self.request.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
                threading.Thread(target=pump, args=(self.request, onward), daemon=True).start()
                pump(onward, self.request)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Tunnel) as server:
        server.heads, server.daemon_threads = [], True
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_the_users_own_proxy_and_ca_serve_for_all_but_local_hosts(command, provider, company_proxy):
    command.config.write_text(
        provider_table("far", "chat", "https://llm.example.com") + provider_table("near", "chat", provider.url)
    )
    command.env["ALL_PROXY"] = f"http://me:p%40ss@127.0.0.1:{company_proxy.server_address[1]}"
    command.env["SSL_CERT_FILE"] = str(certificates.provider_certificate())
    command.env["DETOUR_PORTS"] = f"{provider.port} {provider.tls_port}"
    provider.script(Answer("Far"), Answer("Near"), Reply(b"Tunnelled"))
    script = f'"$@" far {ANTHROPIC} && "$@" near {ANTHROPIC} && "$@" git https://git.example.com/'
    detour = f"scripts={Path(certificates.__file__).with_name('detour.py')}"
    routes = ("--route", "far=far", "--route", "near=near")
    done = command("run", *routes, "--set", detour, "--", "sh", "-c", script, "sh", *CLIENT)
    assert done.returncode == 0, done.stderr
    assert [head.split()[1] for head in company_proxy.heads] == ["llm.example.com:443", "git.example.com:443"]
    assert all(b64encode(b"me:p@ss").decode() in head for head in company_proxy.heads)
