"""Token counts, model lists and account checks: which are answered here, which are refused, and which pass through."""

import gzip
import json

import httpx
import ollama
import pytest
from mitmproxy.net.encoding import zstd

from llm_projector.exchange.messages import NOWHERE
from tests.support import PROVIDER_KEY
from tests.support.answers import Answer
from tests.support.clients import Sdks
from tests.support.provider import Reply
from tests.support.proxy import Proxy
from tests.support.raw import RawClient, credentials, error_message, request_body

OPENAI, ANTHROPIC = "https://api.openai.com/v1", "https://api.anthropic.com"
GEMINI, CLOUD_CODE = "https://generativelanguage.googleapis.com/v1beta", "https://cloudcode-pa.googleapis.com"
CODEX = "https://chatgpt.com/backend-api"
CODEX_MODELS = f"{CODEX}/codex/models?client_version=0.177.4"
LOCAL_OLLAMA = "http://127.0.0.1:11434"
VERTEX = "https://aiplatform.googleapis.com/v1beta1/publishers/google"

EVERYTHING = """
[[routes]]
model = "small"
to = ["deepseek/deepseek-v4-pro", "openai/gpt-4o"]
[[routes]]
model = "*"
to = "deepseek/deepseek-v4-pro"
"""
SOME = """
[[routes]]
model = "claude-haiku-*"
to = "anthropic"
idle_timeout = 10
[[routes]]
model = "claude-*"
to = "deepseek/deepseek-v4-pro"
[[routes]]
model = "gpt-*"
to = "ollama/qwen3:8b"
context_window = 32768
[[routes]]
model = "gemini-3*"
to = "deepseek/deepseek-v4-pro"
"""


def proxy_with(config, provider):
    with Proxy(config, provider=provider, env={"DEEPSEEK_API_KEY": PROVIDER_KEY}) as proxy, RawClient(proxy) as client:
        yield proxy, client.http
        assert "has a bug" not in proxy.log.text and "Traceback" not in proxy.log.text


@pytest.fixture(scope="module")
def catch_all(running_provider):
    yield from proxy_with(EVERYTHING, running_provider)


@pytest.fixture(scope="module")
def narrow(running_provider):
    yield from proxy_with(SOME, running_provider)


@pytest.fixture(scope="module")
def catch_all_proxy(catch_all):
    return catch_all[0]


@pytest.fixture(scope="module")
def routed_sdks(catch_all_proxy):
    with Sdks(catch_all_proxy) as sdks:
        yield sdks


@pytest.fixture
def sdks(routed_sdks, provider):
    yield routed_sdks
    assert not provider.requests


@pytest.fixture
def everything(catch_all, provider):
    """A client under a `*` route. Nothing that it sends may reach a vendor."""
    yield catch_all[1]
    assert not provider.requests


@pytest.fixture
def some(narrow, provider):
    provider.always(Reply.json({"from": "the vendor"}))
    return narrow[1]


def count(http, content, model="claude-opus-5", **fields):
    body = {"model": model, "messages": [{"role": "user", "content": content}], **fields}
    return http.post(f"{ANTHROPIC}/v1/messages/count_tokens?beta=true", json=body, headers=credentials("messages"))


def test_each_sdk_gets_the_same_count_for_the_same_prompt(sdks):
    text = "word " * 400
    counts = {
        sdks.anthropic.messages.count_tokens(model="any", messages=[{"role": "user", "content": text}]).input_tokens,
        sdks.openai.responses.input_tokens.count(model="any", input=text).input_tokens,
        sdks.gemini.models.count_tokens(model="any", contents=text).total_tokens,
        sdks.vertex.models.count_tokens(model="any", contents=text).total_tokens,
    }
    assert len(counts) == 1
    assert 400 <= counts.pop() <= 600


def test_a_count_says_that_it_is_an_estimate_and_logs_no_prompt(everything, catch_all_proxy):
    response = count(everything, "a private prompt", model="counted")
    assert response.headers["x-llm-projector-token-count"] == "estimate"
    catch_all_proxy.log.wait_for(rf"counted token count: {response.json()['input_tokens']} \(an estimate\)")
    assert "private" not in catch_all_proxy.log.text


def test_a_count_includes_the_system_prompt_tools_and_results(everything):
    filler = "x" * 4000
    tool = {"name": "look", "description": filler, "input_schema": {"type": "object"}}
    counted = [
        count(everything, "Hi", system=filler),
        count(everything, "Hi", tools=[tool]),
        count(everything, [{"type": "tool_result", "tool_use_id": "a", "content": filler}]),
    ]
    assert all(1000 < response.json()["input_tokens"] < 1100 for response in counted)


def test_an_image_is_not_counted_as_text(everything):
    image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "A" * 1_000_000}}
    assert 500 < count(everything, [image]).json()["input_tokens"] < 5000


@pytest.mark.parametrize(
    ("url", "wrapper"),
    [
        (f"{CLOUD_CODE}/v1internal:countTokens", "request"),
        (f"{GEMINI}/models/gemini-3-flash:countTokens", "generateContentRequest"),
    ],
)
def test_a_wrapped_gemini_prompt_is_counted(some, provider, url, wrapper):
    prompt = {"model": "models/gemini-3-flash", "contents": [{"role": "user", "parts": [{"text": "x" * 4000}]}]}
    assert 1000 < some.post(url, json={wrapper: prompt}).json()["totalTokens"] < 1100
    assert not provider.requests


def test_a_count_includes_the_stored_turns_that_it_continues(some, provider):
    provider.script(Answer("x" * 4000))
    previous = some.post(f"{OPENAI}/responses", json=request_body("responses", "gpt-5", False)).json()["id"]
    body = {"model": "gpt-5", "previous_response_id": previous, "input": "Go on."}
    assert some.post(f"{OPENAI}/responses/input_tokens", json=body).json()["input_tokens"] > 1000
    lost = some.post(f"{OPENAI}/responses/input_tokens", json=body | {"previous_response_id": "resp_gone"})
    assert (lost.status_code, lost.json()["error"]["code"]) == (400, "previous_response_not_found")


@pytest.mark.parametrize(("encoding", "compress"), [("gzip", gzip.compress), ("zstd", zstd.compress)])
def test_a_compressed_prompt_is_counted(some, provider, encoding, compress):
    body = compress(json.dumps({"model": "gpt-5", "input": "x" * 4000}).encode())
    response = some.post(f"{OPENAI}/responses/input_tokens", content=body, headers={"content-encoding": encoding})
    assert response.json()["input_tokens"] > 1000
    assert not provider.requests


@pytest.mark.parametrize(
    ("dialect", "url"),
    [
        ("messages", f"{ANTHROPIC}/v1/messages/count_tokens"),
        ("responses", f"{OPENAI}/responses/input_tokens"),
        ("gemini", f"{GEMINI}/models/gemini-3-flash:countTokens"),
    ],
)
@pytest.mark.parametrize(
    "body", [b"", b"[]", b'{"model": "gpt-5", "inp', b'{"model": "gpt-5", "messages": 7, "input": 7, "contents": 7}']
)
def test_a_malformed_count_is_a_400_and_stays_here(some, provider, dialect, url, body):
    response = some.post(url, content=body)
    assert response.status_code == 400
    assert "Malformed" in error_message(dialect, response)
    assert not provider.requests


@pytest.mark.parametrize("model", ["not-routed", "claude-haiku-5"])
def test_a_model_that_stays_with_its_vendor_is_counted_there(some, provider, model):
    assert count(some, "Hi", model=model).json() == {"from": "the vendor"}
    assert provider.request.json["model"] == model


def test_each_sdk_lists_the_routed_models(sdks):
    assert [model.id for model in sdks.openai.models.list()] == ["small", "deepseek-v4-pro"]
    assert [model.id for model in sdks.anthropic.models.list()] == ["small", "claude-deepseek-v4-pro"]
    assert [model.name for model in sdks.gemini.models.list()] == ["models/small", "models/deepseek-v4-pro"]
    assert [model.model for model in sdks.ollama.list().models] == ["small", "deepseek-v4-pro"]
    assert [model.context_length for model in sdks.ollama.ps().models] == [128_000, 1_000_000]


def test_each_sdk_looks_up_the_model_behind_a_name(sdks):
    assert sdks.openai.models.retrieve("team/any:8b").to_dict() == {
        "id": "team/any:8b",
        "object": "model",
        "created": 0,
        "owned_by": "deepseek",
    }
    assert sdks.anthropic.models.retrieve("any").max_input_tokens == 1_000_000
    assert sdks.gemini.models.get(model="any").input_token_limit == 1_000_000
    shown = sdks.ollama.show("any")
    assert shown.modelinfo[f"{shown.modelinfo['general.architecture']}.context_length"] == 1_000_000
    assert shown.capabilities == ["completion", "tools", "thinking"]
    assert [step.status for step in sdks.ollama.pull("any", stream=True)] == ["success"]


def test_ollamas_probes_are_answered_at_its_local_address(everything, catch_all_proxy):
    assert everything.head(LOCAL_OLLAMA).status_code == 200
    assert everything.get(LOCAL_OLLAMA).text == "Ollama is running"
    assert everything.get(f"{LOCAL_OLLAMA}/api/version").json()["version"].count(".") == 2
    with ollama.Client(LOCAL_OLLAMA, proxy=catch_all_proxy.url) as client:
        assert len(client.list().models) == 2


def test_another_local_server_is_left_alone(catch_all_proxy, provider):
    provider.script(Reply.json({"version": "of a web app"}))
    assert httpx.get(f"{provider.url}/api/version", proxy=catch_all_proxy.url).json() == {"version": "of a web app"}


def test_the_proxys_own_base_url_lists_a_name_for_each_route_and_passes_nothing_on(some, provider):
    names = [model["id"] for model in some.get(f"http://{NOWHERE}/v1/models").json()["data"]]
    assert names == ["claude-deepseek-v4-pro", "gpt-qwen3:8b", "gemini-3deepseek-v4-pro"]
    assert not provider.requests


def windows(response, visibility):
    models = response.json()["models"]
    return [(model["slug"], model["context_window"]) for model in models if model["visibility"] == visibility]


@pytest.mark.parametrize("url", [CODEX_MODELS, f"{OPENAI}/models?client_version=0.177.4"])
def test_codex_starts_on_the_catch_all_and_learns_the_smallest_window_of_a_fallback_list(everything, url):
    assert windows(everything.get(url), "list") == [("deepseek-v4-pro", 1_000_000), ("small", 128_000)]


def test_codex_learns_the_window_when_only_its_own_models_are_routed(some, provider):
    response = some.get(CODEX_MODELS)
    assert windows(response, "list")[0] == ("gpt-qwen3:8b", 32768)
    assert ("gpt-", 32768) in windows(response, "hide")
    assert not provider.requests


def test_codex_keeps_openais_list_while_its_models_are_not_routed(client, provider):
    provider.script(Reply.json({"models": ["OpenAI's"]}))
    assert client.http.get(CODEX_MODELS).json() == {"models": ["OpenAI's"]}


def test_account_checks_succeed(everything):
    codex = everything.get(f"{CODEX}/wham/accounts/check", headers={"chatgpt-account-id": "mine"})
    assert [account["id"] for account in codex.json()["accounts"]] == ["mine"]
    gemini = everything.post(f"{CLOUD_CODE}/v1internal:loadCodeAssist", json={"cloudaicompanionProject": "mine"}).json()
    assert (gemini["currentTier"]["id"], gemini["cloudaicompanionProject"]) == ("standard-tier", "mine")
    assert everything.get(f"{ANTHROPIC}/api/hello").status_code == 200


@pytest.mark.parametrize(
    ("dialect", "url"),
    [
        ("chat", f"{OPENAI}/files"),
        ("responses", f"{CODEX}/wham/settings/user"),
        ("messages", f"{ANTHROPIC}/api/directory/server-urls"),
        ("gemini", f"{CLOUD_CODE}/v1internal:listExperiments"),
        ("gemini", f"{VERTEX}/models/embedder:predict"),
        ("ollama", "https://ollama.com/api/web_search"),
        ("chat", "https://ollama.com/v1/embeddings"),
    ],
)
def test_any_other_call_under_a_catch_all_is_refused_in_the_vendors_envelope(everything, dialect, url):
    response = everything.post(f"{url}?api_key=a-secret-key", content=b"\xff not JSON")
    assert response.status_code == 404
    assert httpx.URL(url).path in error_message(dialect, response)
    assert "a-secret-key" not in response.text


def calls_naming(model):
    batch = {"requests": [{"custom_id": "1", "params": request_body("messages", model, False)}]}
    return [
        (f"{OPENAI}/alpha/search", {"json": {"model": model, "input": "a prompt"}}),
        (f"{OPENAI}/audio/transcriptions", {"data": {"model": model}, "files": {"file": b"sound"}}),
        (f"{OPENAI}/realtime/calls?model={model}", {"content": b"an offer"}),
        (f"{ANTHROPIC}/v1/messages/batches", {"json": batch}),
        (f"{GEMINI}/cachedContents", {"json": {"model": f"models/{model}"}}),
        (f"{GEMINI}/models/{model}:batchGenerateContent", {"json": {}}),
    ]


@pytest.mark.parametrize(("url", "body"), calls_naming("gpt-5"))
def test_a_call_that_names_a_routed_model_is_refused(some, provider, url, body):
    assert some.post(url, **body).status_code == 404
    assert not provider.requests


@pytest.mark.parametrize(("url", "body"), calls_naming("not-routed"))
def test_a_call_that_names_another_model_passes_through(some, url, body):
    assert some.post(url, **body).json() == {"from": "the vendor"}


@pytest.mark.parametrize("url", [f"{OPENAI}/models", f"{CODEX}/wham/accounts/check", f"{LOCAL_OLLAMA}/api/tags"])
def test_a_call_that_names_no_model_passes_through(some, url):
    assert some.get(url).json() == {"from": "the vendor"}
