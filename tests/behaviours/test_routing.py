"""Where a request goes, with whose key, and what is refused."""

import json
import ssl

import httpx
import pytest

from tests.behaviours.checks import HELLO, each_client, each_provider, exchange_line, text_of
from tests.support import CLIENT_KEY, PROVIDER_KEY, certificates
from tests.support.provider import Reply
from tests.support.proxy import Proxy, free_port, provider_table, route_table
from tests.support.raw import RawClient, credentials, error_message, request_body, url

ROUTES = """
[[routes]]
model = "narrow-*"
host = "api.anthropic.com"
to = "first/for-anthropic"

[[routes]]
model = "narrow-*"
to = "first/for-others"

[[routes]]
model = "spare"
to = ["down/one", "second/two"]

[providers.second.models."limited*"]
max_output_tokens = 100

[[routes]]
model = "limited-by-route"
to = "second"
max_output_tokens = 50
"""


@pytest.fixture(scope="module")
def catch_all_proxy(running_provider):
    config = [
        provider_table("first", "chat", running_provider.url, 'hosts = ["llm.example.com"]'),
        provider_table("second", "messages", running_provider.url, "max_output_tokens = 200"),
        provider_table("down", "chat", f"http://127.0.0.1:{free_port()}"),
        ROUTES,
        route_table("limited*", "second"),
        route_table("roomy", "second"),
        route_table("offline", "down"),
        route_table("*", "first/last-resort"),
    ]
    option = "projector_route=narrow-option=second/from-option"
    with Proxy("".join(config), "--set", option, provider=running_provider) as proxy:
        yield proxy


@pytest.fixture
def routed(catch_all_proxy, provider):
    provider.always(HELLO)
    with RawClient(catch_all_proxy) as client:
        yield client


def everything_in(request):
    return f"{request.target} {request.headers} {request.body}"


@pytest.mark.parametrize(
    ("dialect", "model", "expected"),
    [
        ("messages", "narrow-1", ("chat", "for-anthropic")),
        ("gemini", "narrow-1", ("chat", "for-others")),
        ("messages", "narrow-option", ("messages", "from-option")),
        ("chat", "roomy", ("messages", "roomy")),
        ("responses", "anything", ("chat", "last-resort")),
        ("gemini", "spare", ("messages", "two")),
    ],
)
def test_the_first_matching_route_wins(routed, provider, dialect, model, expected):
    assert text_of(dialect, routed.post(dialect, model, stream=True)) == "Hello there"
    assert (provider.request.dialect, provider.request.model) == expected


@pytest.mark.parametrize(("model", "limit"), [("roomy", 200), ("limited", 100), ("limited-by-route", 50)])
def test_a_routes_setting_wins_over_a_models_and_that_over_a_providers(routed, provider, model, limit):
    routed.post("chat", model, stream=False, max_tokens=1000)
    assert provider.request.json["max_tokens"] == limit


@each_client
def test_a_provider_that_is_down_is_a_502_in_the_clients_envelope(routed, dialect):
    response = routed.post(dialect, "offline", stream=True)
    assert response.status_code == 502
    assert error_message(dialect, response)


def test_a_providers_own_hosts_are_opened(routed, provider):
    response = routed.http.post("https://llm.example.com/v1/messages", json=request_body("messages", "any", True))
    assert (text_of("messages", response), provider.request.model) == ("Hello there", "last-resort")


def test_under_a_catch_all_route_nothing_reaches_the_clients_vendor(routed, provider):
    models = routed.http.get("https://api.openai.com/v1/models", headers=credentials("chat"))
    settings = routed.http.get("https://api.anthropic.com/api/claude_code/settings", headers=credentials("messages"))
    assert (models.status_code, settings.status_code) == (200, 404)
    assert not provider.requests


def test_without_a_catch_all_route_side_calls_pass_through(client, provider):
    provider.script(Reply.json({"from": "the vendor"}))
    assert client.http.get("https://api.anthropic.com/api/hello").json() == {"from": "the vendor"}
    assert provider.request.host == "api.anthropic.com"


@each_client
def test_an_unrouted_request_goes_where_it_was_sent_with_the_clients_key(client, provider, dialect):
    provider.script(HELLO)
    response = client.post(dialect, "unrouted", stream=True, headers={"x-custom": "kept"})
    assert text_of(dialect, response) == "Hello there"
    assert f"https://{provider.request.host}{provider.request.target}" == url(dialect, "unrouted", True)
    assert (credentials(dialect) | {"x-custom": "kept"}).items() <= provider.request.headers.items()
    assert PROVIDER_KEY not in everything_in(provider.request)


def test_an_unrouted_request_is_translated_if_its_provider_does_not_speak_the_dialect(client, provider):
    provider.script(HELLO)
    body = request_body("responses", "unrouted", True)
    response = client.http.post("https://api.anthropic.com/v1/responses", json=body, headers=credentials("responses"))
    assert text_of("responses", response) == "Hello there"
    assert (provider.request.host, provider.request.path) == ("api.anthropic.com", "/v1/messages")
    assert provider.request.headers["x-api-key"] == CLIENT_KEY


@each_client
@each_provider
def test_a_route_sends_our_key_and_none_of_the_clients_secrets(client, provider, dialect, upstream):
    provider.script(HELLO)
    private = {"cookie": "session=private", "openai-organization": "private", "chatgpt-account-id": "private"}
    client.post(dialect, f"{upstream}-model", stream=True, headers=private)
    header = {"messages": "x-api-key", "gemini": "x-goog-api-key"}.get(upstream, "authorization")
    assert provider.request.headers[header].removeprefix("Bearer ") == PROVIDER_KEY
    assert not any(secret in everything_in(provider.request) for secret in (CLIENT_KEY, "private"))


@pytest.mark.parametrize("model", ["gemini-model", "keyless-model"])
def test_a_key_in_the_query_reaches_neither_the_provider_nor_the_log(client, provider, log, model):
    provider.script(HELLO)
    response = client.http.post(
        f"{url('gemini', model, True)}&key={CLIENT_KEY}", json=request_body("gemini", model, True)
    )
    assert text_of("gemini", response) == "Hello there"
    assert CLIENT_KEY not in everything_in(provider.request)
    exchange_line(log, "gemini", provider.request.dialect)
    assert not log.lines(f"{CLIENT_KEY}|{PROVIDER_KEY}")


@each_client
def test_a_route_whose_key_variable_is_unset_gets_a_local_401(client, provider, dialect):
    response = client.post(dialect, "unset-model", stream=True)
    assert (response.status_code, provider.requests) == (401, [])
    assert "UNSET_KEY" in error_message(dialect, response)


@each_client
def test_our_key_is_never_spent_for_a_web_page(client, provider, dialect):
    response = client.post(dialect, "chat-model", stream=True, headers={"origin": "https://page.example.com"})
    assert (response.status_code, provider.requests) == (403, [])
    assert error_message(dialect, response)


def test_fetch_metadata_alone_does_not_make_a_web_page(client, provider):
    provider.script(HELLO)
    response = client.post("gemini", "chat-model", stream=True, headers={"sec-fetch-mode": "cors"})
    assert text_of("gemini", response) == "Hello there"


def test_our_key_does_not_follow_a_redirect(client, provider):
    provider.script(Reply(status=307, headers={"location": f"{provider.tls_url}/elsewhere"}))
    response = client.post("messages", "chat-model", stream=False)
    assert (response.status_code, len(provider.requests)) == (502, 1)


def test_other_hosts_are_tunnelled_unopened_and_logged_once(proxy, provider, log):
    provider.always(Reply(b"untouched", content_type="text/plain"))
    trusts_only_the_host = ssl.create_default_context(cafile=certificates.provider_certificate())
    for _ in range(2):
        with httpx.Client(proxy=proxy.url, verify=trusts_only_the_host, trust_env=False) as git:
            body = request_body("chat", "chat-model", True)
            assert git.post("https://git.example.com/v1/chat/completions", json=body).text == "untouched"
    assert len(log.wait_for(r"(?i)tunnel.*git\.example\.com|git\.example\.com.*tunnel")) == 1


@each_client
@pytest.mark.parametrize("fault", ["not-json", "not-an-object", "history-is-a-number", "bad-gzip"])
def test_a_malformed_request_gets_a_400_in_the_clients_envelope(client, provider, dialect, fault):
    model = "messages-model" if dialect == "chat" else "chat-model"
    body = request_body(dialect, model, True)
    history = next(key for key in ("messages", "input", "contents") if key in body)
    content = {"not-json": json.dumps(body)[:-1], "not-an-object": "[]"}.get(fault, json.dumps(body | {history: 7}))
    headers = {"content-type": "application/json"} | ({"content-encoding": "gzip"} if fault == "bad-gzip" else {})
    response = client.http.post(url(dialect, model, True), content=content, headers=headers)
    assert (response.status_code, provider.requests) == (400, [])
    assert error_message(dialect, response)


def test_each_exchange_logs_one_line_and_none_of_the_conversation(client, provider, log):
    provider.always(HELLO)
    client.post("messages", "chat-logged", stream=True)
    client.post("ollama", "gemini-model", stream=False)
    exchange_line(log, "ollama", "gemini")
    [line] = log.lines("messages>chat.*chat-logged|chat-logged.*messages>chat")
    assert "scripted-chat/chat-logged" in line
    assert not log.lines("Oslo|Hello")


def test_an_unrouted_request_to_a_base_url_gets_that_providers_profile(provider):
    tables = [
        provider_table("plain", "responses", f"{provider.url}/plain"),
        f'[providers.deepseek]\nbase_url = "{provider.url}/deepseek"\n',
    ]
    provider.always(HELLO)
    with Proxy("".join(tables)) as proxy, RawClient(proxy) as client:
        for base in ("plain/v1", "deepseek"):
            body = request_body("responses", "deepseek-v4-flash", stream=True)
            client.http.post(f"{provider.url}/{base}/responses", json=body, headers=credentials("responses"))
    assert [request.stream for request in provider.requests] == [True, False]
    assert {request.headers["authorization"] for request in provider.requests} == {f"Bearer {CLIENT_KEY}"}


def test_an_unrouted_redirect_reaches_the_client_that_asked(provider, proxy, client):
    provider.script(Reply(status=307, headers={"location": "https://api.openai.com/elsewhere"}))
    response = client.post("chat", "gpt-4o", stream=False)
    assert (response.status_code, response.headers["location"]) == (307, "https://api.openai.com/elsewhere")
