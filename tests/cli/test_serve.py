"""`llm-projector serve` and `env`."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import httpx
import psutil
import pytest

from tests.support import CLIENT_KEY, PATIENCE, certificates
from tests.support.answers import Answer
from tests.support.proxy import free_port, provider_table, route_table
from tests.support.raw import credentials, error_message, request_body, url


def serve(command, *arguments):
    """Returns the process, the proxy's URL and the base URL."""
    process = command.start("serve", "--port", 0, "--reverse", 0, *arguments)
    command.log.wait_for("^Base URL")
    return process, command.log.lines("^Proxy")[0].split()[1], command.log.lines("^Base URL")[0].split()[2]


def ask(base_url, model, **headers):
    body = request_body("messages", model, False)
    headers |= credentials("messages")
    return httpx.post(f"{base_url}/v1/messages", json=body, headers=headers, timeout=PATIENCE, trust_env=False)


def test_a_base_url_has_the_same_routes_and_guards_and_no_vendor_behind_it(command, provider):
    provider.always(Answer("Hello"))
    process, _, base_url = serve(command)
    [proxy] = process.children()
    assert {each.laddr.ip for each in proxy.net_connections() if each.status == psutil.CONN_LISTEN} == {"127.0.0.1"}

    assert ask(base_url, "gemini-m").json()["content"][0]["text"] == "Hello"
    assert ask(base_url, "gemini-m", origin="https://page.example.com").status_code == 403
    unrouted = ask(base_url, "claude")
    assert (unrouted.status_code, "no route" in error_message("messages", unrouted)) == (404, True)
    assert httpx.get(f"{base_url}/elsewhere", trust_env=False).status_code == 404
    assert CLIENT_KEY not in str(provider.request.headers)

    process.terminate()
    assert process.wait(PATIENCE) == 0
    assert not proxy.is_running()


def test_an_edit_takes_effect_and_a_bad_one_leaves_the_last_good_in_use(command, provider):
    provider.always(Answer("Hello"))
    local = provider_table("local", "chat", provider.url)
    command.config.write_text(local + route_table("*", "local/first"))
    _, _, base_url = serve(command)
    ask(base_url, "m")
    command.config.write_text(local + route_table("*", "local/second"))
    command.log.wait_for("reloaded")
    ask(base_url, "m")
    command.config.write_text(local + route_table("*", "lokal/third"))
    command.log.wait_for("unknown provider 'lokal'.*last good configuration stays")
    ask(base_url, "m")
    assert [request.model for request in provider.requests] == ["first", "second", "second"]


def test_env_leads_a_client_to_serve_and_one_without_it_is_told_what_to_set(command, provider):
    provider.always(Answer("Hello"))
    port = free_port()
    command.env["HTTP_PROXY"] = command.env["HTTPS_PROXY"] = f"http://127.0.0.1:{port}"  # left by an earlier `env`
    _, proxy_url, _ = serve(command, "--port", port)
    client = [sys.executable, Path(__file__).with_name("client.py"), "chat-m", url("messages", "", False)]
    script = command("env", "--port", port).stdout + 'exec "$@"'
    done = subprocess.run(["sh", "-c", script, "sh", *client], env=command.env, capture_output=True, text=True)
    assert "Hello" in done.stdout, done.stderr

    with pytest.raises(httpx.ConnectError):
        httpx.get("https://api.openai.com/v1/models", proxy=proxy_url, trust_env=False)
    [line] = command.log.wait_for("broke off TLS to api.openai.com")
    ca = command.config.with_name(certificates.proxy_ca().name)
    assert all(word in line for word in (str(ca), "NODE_EXTRA_CA_CERTS", "CODEX_CA_CERTIFICATE", "SSL_CERT_FILE"))


@pytest.mark.parametrize("option", ["--port {}", "--reverse {}", "--set web_port={}"])
def test_a_port_in_use_stops_start_up_in_one_line(command, provider, option):
    done = command("serve", "--web", "--port", free_port(), *option.format(provider.port).split())
    [line] = done.stderr.splitlines()
    assert f"address already in use. Choose another with {option.format('PORT')}" in line
    assert done.returncode == 1


AWKWARD = 'it\'s "é" \N{RIGHT SINGLE QUOTATION MARK} $HOME `id` \\ (a) ;\nb'
SHELLS = {
    "sh": ("sh", "-c", 'eval "$(cat)"; exec "$PYTHON" -c "$CODE"'),
    "fish": ("fish", "-c", "cat | source; exec $PYTHON -c $CODE"),
    "powershell": ("pwsh", "-NoProfile", "-Command", "$input | Invoke-Expression; & $env:PYTHON -c $env:CODE"),
}


@pytest.mark.parametrize("shell", SHELLS)
def test_env_is_quoted_whatever_the_path_holds(command, shell):
    if not shutil.which(SHELLS[shell][0]):
        pytest.skip(f"{shell} is not installed")
    confdir = command.home / AWKWARD  # new, so that `env` has to make the CA
    printed = command("env", "--shell", shell, "--reverse", 9, "--set", f"confdir={confdir}").stdout
    env = command.env | {"PYTHON": sys.executable, "CODE": "import json, os; print(json.dumps(dict(os.environ)))"}
    env["POWERSHELL_TELEMETRY_OPTOUT"] = "1"
    done = subprocess.run(SHELLS[shell], input=printed, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    seen = json.loads(done.stdout)
    bundle = Path(seen["SSL_CERT_FILE"])
    assert bundle.parent == confdir
    assert (confdir / "mitmproxy-ca-cert.pem").read_text() in bundle.read_text()
    assert (seen["HTTPS_PROXY"], seen["OLLAMA_HOST"]) == ("http://127.0.0.1:8080", "http://127.0.0.1:9")
