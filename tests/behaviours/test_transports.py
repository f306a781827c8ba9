"""HTTP versions, compression, untouched relays, and the less usual ways to call Gemini and Ollama."""

import asyncio
import json
import threading

import httpx
import pytest
from mitmproxy.net import encoding as codecs

from tests.behaviours.checks import HELLO, TOOL_TURN, both_modes, each_client, terminal, text_of
from tests.support import PATIENCE
from tests.support.answers import Answer, Reasoning, streamed
from tests.support.provider import HANG, RESET, Reply
from tests.support.raw import PROMPT, RawClient, credentials, read_until, request_body, url

ENCODINGS = ["gzip", "br", "zstd", "deflate"]
GEMINI_ARRAY = "https://generativelanguage.googleapis.com/v1beta/models/{}:streamGenerateContent"
client_versions = pytest.mark.parametrize("version", ["HTTP/1.1", "HTTP/2"])


@pytest.fixture
def versioned_client(proxy, version):
    with RawClient(proxy, http2=version == "HTTP/2") as client:
        yield client


@both_modes
@client_versions
@pytest.mark.parametrize("dialect", ["chat", "messages"])
@pytest.mark.parametrize(
    ("model", "upstream_version"), [("chat-model", "HTTP/1.1"), ("tls-model", "HTTP/1.1"), ("http2-model", "HTTP/2")]
)
def test_either_side_may_speak_either_http_version(
    versioned_client, provider, version, dialect, model, upstream_version, stream
):
    long = "word " * 30_000
    if version == "HTTP/1.1":
        upstream_version = version  # mitmproxy offers a provider what the client offered
    provider.always(Answer(long))
    for _ in range(2):
        response = versioned_client.post(dialect, model, stream=stream, messages=[{"role": "user", "content": long}])
        assert (response.http_version, text_of(dialect, response) == long) == (version, True)
    assert [(request.http_version, request.tls) for request in provider.requests] == [
        (upstream_version, model != "chat-model")
    ] * 2


@client_versions
@pytest.mark.parametrize("model", ["tls-model", "http2-model"])
def test_a_reset_ends_the_stream_properly_and_the_next_request_works(versioned_client, provider, model):
    provider.script(streamed("chat", *HELLO.frames("chat")[:2], 0.1, RESET), HELLO)
    assert terminal(versioned_client.post("responses", model, stream=True))["type"] == "response.failed"
    assert terminal(versioned_client.post("responses", model, stream=True))["type"] == "response.completed"


@pytest.mark.parametrize("model", ["tls-model", "http2-model"])
def test_twenty_streams_on_one_http2_connection_all_progress(proxy, provider, model):
    async def ask(client, number):
        body = request_body("chat", model, True) | {"user": f"caller {number}"}
        response = await client.post(url("chat", model, True), json=body)
        assert response.http_version == "HTTP/2"
        return text_of("chat", response)

    async def ask_all():
        options = {"proxy": proxy.url, "verify": proxy.tls(http2=True), "timeout": PATIENCE, "trust_env": False}
        async with httpx.AsyncClient(http2=True, **options) as client:
            return await asyncio.gather(*(ask(client, number) for number in range(20)))

    everyone_asked = threading.Event()

    def answer_once_everyone_has_asked(request):
        if len(provider.requests) == 20:
            everyone_asked.set()
        return Answer(request.json["user"]).reply("chat", True, before=[everyone_asked])

    provider.always(answer_once_everyone_has_asked)
    assert asyncio.run(ask_all()) == [f"caller {number}" for number in range(20)]


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize("upstream", ["chat", "responses"])
def test_a_compressed_request_is_read(client, provider, upstream, encoding):
    provider.script(HELLO)
    body = codecs.encode(json.dumps(request_body("responses", f"{upstream}-model", True)).encode(), encoding)
    headers = credentials("responses") | {"content-type": "application/json", "content-encoding": encoding}
    response = client.http.post(url("responses", None, True), content=body, headers=headers)
    assert text_of("responses", response) == "Hello there"
    assert PROMPT.encode() in provider.request.body
    assert "content-encoding" not in provider.request.headers


@both_modes
@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize("dialect", ["chat", "messages"])
def test_a_compressed_answer_is_read(client, provider, dialect, encoding, stream):
    provider.script(HELLO.reply("chat", stream, encoding=encoding))
    assert text_of(dialect, client.post(dialect, "chat-model", stream=stream)) == "Hello there"


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_a_compressed_stream_is_still_progressive(client, provider, encoding):
    provider.script(streamed("chat", *HELLO.frames("chat")[:2], HANG, encoding=encoding))
    with client.open("messages", "chat-model") as response:
        assert b"message_stop" not in read_until(response.iter_bytes(), b"Hello")


@both_modes
@each_client
def test_a_healthy_answer_in_the_clients_dialect_passes_byte_for_byte(client, provider, dialect, stream):
    unknown = {"x_vendor": {"kept": [1.50, "é"]}}
    answer = Answer(*TOOL_TURN.parts[1:])
    if stream:
        marker = answer.frames(dialect)[-1:] if dialect == "chat" else []
        reply = streamed(dialect, *(event | unknown for event in answer.events(dialect)), *marker)
    else:
        reply = Reply(json.dumps(answer.body(dialect) | unknown, indent=3).encode(), content_type="application/json")
    provider.script(reply)
    response = client.post(dialect, f"{dialect}-model", stream=stream, **unknown)
    assert response.content == b"".join(reply.steps)
    assert provider.request.json["x_vendor"] == unknown["x_vendor"]


@both_modes
@each_client
def test_an_unrouted_exchange_passes_byte_for_byte_in_both_directions(client, provider, dialect, stream):
    reply = Answer(Reasoning("Signed."), *TOOL_TURN.parts[1:]).reply(dialect, stream)
    provider.script(reply)
    body = json.dumps(request_body(dialect, "unrouted", stream), indent=3).encode()
    headers = credentials(dialect) | {"content-type": "application/json"}
    response = client.http.post(url(dialect, "unrouted", stream), content=body, headers=headers)
    assert provider.request.body == body
    assert response.content == b"".join(reply.steps)


@pytest.mark.parametrize("upstream", ["chat", "gemini"])
def test_a_gemini_client_that_does_not_ask_for_sse_gets_a_json_array(client, provider, upstream):
    provider.script(HELLO)
    body, headers = request_body("gemini", None, True), credentials("gemini")
    response = client.http.post(GEMINI_ARRAY.format(f"{upstream}-model"), json=body, headers=headers)
    candidates = [chunk["candidates"][0] for chunk in response.json()]
    parts = [part for candidate in candidates for part in candidate.get("content", {}).get("parts", [])]
    assert response.headers["content-type"].startswith("application/json")
    assert ("".join(part["text"] for part in parts), candidates[-1]["finishReason"]) == ("Hello there", "STOP")


@both_modes
@each_client
def test_a_gemini_providers_json_array_is_read(client, provider, dialect, stream):
    array = json.dumps(HELLO.events("gemini"), indent=2).encode()
    provider.script(Reply(array[:90], 0.01, array[90:], content_type="application/json"))
    assert text_of(dialect, client.post(dialect, "gemini-model", stream=stream)) == "Hello there"


@both_modes
@pytest.mark.parametrize("upstream", ["chat", "responses", "messages", "gemini"])
def test_ollamas_generate_endpoint_is_translated(sdks, provider, upstream, stream):
    provider.script(Answer(Reasoning("Hmm."), "Hello there"))
    got = sdks.ollama.generate(f"{upstream}-model", PROMPT, system="Be brief.", think=True, stream=stream)
    lines = list(got) if stream else [got]
    assert "".join(line.response for line in lines) == "Hello there"
    assert "".join(line.thinking or "" for line in lines) == "Hmm."
    assert (lines[-1].done, lines[-1].done_reason, lines[-1].eval_count) == (True, "stop", 5)
    assert all(text.encode() in provider.request.body for text in (PROMPT, "Be brief."))


def test_an_ollama_client_on_its_local_address_streams_by_default(client, provider):
    provider.script(HELLO)
    body = {"model": "chat-model", "messages": [{"role": "user", "content": PROMPT}]}
    response = client.http.post("http://127.0.0.1:11434/api/chat", json=body)
    assert response.headers["content-type"].startswith("application/x-ndjson")
    assert (text_of("ollama", response), provider.request.dialect) == ("Hello there", "chat")
