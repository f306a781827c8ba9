"""The ways to start the proxy, and mitmproxy's own features beside it."""

import asyncio

import httpx
import pytest
from mitmproxy import io

from tests.behaviours.checks import HELLO, exchange_line, text_of
from tests.support import CLIENT_KEY, PATIENCE, PROVIDER_KEY
from tests.support.proxy import ROOT, Proxy, dialect_config, free_port, provider_table
from tests.support.raw import RawClient, credentials, request_body, url

LOCAL = provider_table("local", "chat", "http://127.0.0.1:8081")


@pytest.fixture
def config(provider):
    provider.always(HELLO)
    return dialect_config(provider.url)


def greeting(proxy, model="chat-model"):
    with RawClient(proxy) as client:
        return text_of("messages", client.post("messages", model, stream=True))


@pytest.mark.parametrize(
    ("text", "named"),
    [
        pytest.param(LOCAL + 'upstream = "fast"', ["upstream", "auto", "json", "stream"], id="bad-value"),
        pytest.param(LOCAL + "idle_timout = 5", ["idle_timout", "idle_timeout"], id="unknown-key"),
        pytest.param('[[routes]]\nmodel = "*"\nto = "nobody/m"', ["nobody", "deepseek"], id="unknown-provider"),
        pytest.param("[providers", ["projector.toml"], id="not-toml"),
    ],
)
def test_a_bad_configuration_stops_start_up_with_one_line(text, named):
    status, output = Proxy(text).refusal()
    assert status != 0
    assert "Traceback" not in output
    [line] = [line for line in output.splitlines() if named[0] in line]
    assert all(word in line for word in named)


def test_the_script_can_be_named_and_a_configuration_in_the_working_directory_is_ignored(provider, config, tmp_path):
    (tmp_path / "projector.toml").write_text('[[routes]]\nmodel = "*"\nto = "ollama/hijacked"')
    (tmp_path / "chosen.toml").write_text(config)
    option = f"projector_config={tmp_path / 'chosen.toml'}"
    with Proxy("", "--set", option, provider=provider, script=ROOT / "addon/__main__.py", cwd=tmp_path) as proxy:
        assert greeting(proxy) == "Hello there"
    assert provider.request.model == "chat-model"


def test_mitmweb_runs_the_addon(provider, config):
    with Proxy(
        config, "--no-web-open-browser", "--web-port", free_port(), provider=provider, program="mitmweb"
    ) as proxy:
        assert greeting(proxy) == "Hello there"


def test_map_remote_still_works(provider):
    provider.always(HELLO)
    mapping = f"|https://api.anthropic.com|{provider.url}/mapped"
    with Proxy("", "--map-remote", mapping, provider=provider) as proxy:
        assert greeting(proxy, "unrouted") == "Hello there"
    assert (provider.request.path, provider.request.tls) == ("/mapped/v1/messages", False)


def test_saved_flows_hold_the_exchange_and_no_key(provider, config, tmp_path):
    saved = tmp_path / "flows"
    with Proxy(config, "-w", saved, provider=provider) as proxy, RawClient(proxy) as client:
        client.post("messages", "chat-model", stream=True)
        client.post("chat", "unrouted", stream=False)
        body = request_body("gemini", None, True)
        client.http.post(f"{url('gemini', 'gemini-model', True)}&key={CLIENT_KEY}", json=body)
        exchange_line(proxy.log, "gemini", "gemini")
    with saved.open("rb") as file:
        assert [flow.response.status_code for flow in io.FlowReader(file).stream()] == [200] * 6  # both legs
    assert b"Hello there" in saved.read_bytes()
    assert [key for key in (CLIENT_KEY, PROVIDER_KEY) if key.encode() in saved.read_bytes()] == []


def test_reverse_mode_gives_a_base_url_with_the_same_routes_and_guards(provider, config):
    with (
        Proxy(config, "--mode", "reverse:https://api.anthropic.com", provider=provider) as proxy,
        httpx.Client(base_url=proxy.url, headers=credentials("messages"), timeout=PATIENCE, trust_env=False) as client,
    ):
        routed = client.post("/v1/messages", json=request_body("messages", "chat-model", True))
        unrouted = client.post("/v1/messages", json=request_body("messages", "unrouted", True))
        origin = {"origin": "https://page.example.com"}
        from_a_page = client.post("/v1/messages", json=request_body("messages", "chat-model", True), headers=origin)
    assert text_of("messages", routed) == text_of("messages", unrouted) == "Hello there"
    assert [request.dialect for request in provider.requests] == ["chat", "messages"]
    assert from_a_page.status_code == 403


def test_a_reverse_proxys_own_login_never_reaches_a_routed_provider(provider, config, tmp_path):
    options = "--mode", "reverse:https://api.anthropic.com", "--upstream-auth", "me:secret", "-w", tmp_path / "flows"
    with Proxy(config, *options, provider=provider) as proxy, httpx.Client(timeout=PATIENCE, trust_env=False) as client:
        for model in ("chat-model", "messages-model"):
            client.post(f"{proxy.url}/v1/messages", json=request_body("messages", model, True)).raise_for_status()
    assert [each.headers.get("authorization") for each in provider.requests] == [f"Bearer {PROVIDER_KEY}", None]


def test_a_users_own_authorization_header_reaches_the_provider(provider, config):
    options = "--upstream-auth", "me:secret", "--modify-headers", "/~q/Authorization/Bearer mine"
    with Proxy(config, *options, provider=provider) as proxy, RawClient(proxy) as client:
        client.http.post("https://api.anthropic.com/v1/messages", json=request_body("messages", "chat-model", True))
    assert provider.request.headers["authorization"] == "Bearer mine"


def test_an_open_connection_outlives_the_addon(provider, config, tmp_path):
    script = tmp_path / "script.py"
    script.write_bytes((ROOT / "addon" / "__main__.py").read_bytes())

    async def statuses(proxy):
        options = {"proxy": proxy.url, "verify": proxy.tls(True), "timeout": PATIENCE, "trust_env": False}
        async with httpx.AsyncClient(http2=True, **options) as client:

            async def status(delay):
                await asyncio.sleep(delay)
                body = request_body("chat", "chat-model", True)
                return (await client.post(url("chat", "chat-model", True), json=body)).status_code

            await status(0)
            script.unlink()
            proxy.log.wait_for("Removing script")
            return await asyncio.gather(*(status(number / 2000) for number in range(90)))

    with Proxy(config, provider=provider, script=script) as proxy:
        assert set(asyncio.run(statuses(proxy))) == {200}


def test_intercept_all_opens_every_host(provider, config):
    with Proxy(config, "--set", "projector_intercept_all=true", provider=provider) as proxy, RawClient(proxy) as client:
        body = request_body("messages", "chat-model", True)
        response = client.http.post("https://gateway.example.com/team/v1/messages", json=body)
    assert (text_of("messages", response), provider.request.dialect) == ("Hello there", "chat")
