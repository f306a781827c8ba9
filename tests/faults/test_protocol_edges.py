"""Corners of HTTP, and of mitmproxy's own options, that SDKs rarely reach."""

import json
import socket
import threading
import time

import pytest

from tests.faults.rig import HELLO
from tests.support import CLIENT_KEY, PATIENCE, PROVIDER_KEY
from tests.support.offline import Client, Run, router_for, scripted_router, shared_state
from tests.support.proxy import Proxy, provider_table, route_table
from tests.support.raw import RawClient, request_body

CHAT = Client("chat", "stream")
ANSWER = b"".join(HELLO.frames("chat"))
OK = b"HTTP/1.1 200 OK\r\ncontent-length: %d\r\n\r\n%b" % (len(ANSWER), ANSWER)


class BareServer(socket.socket):
    """Answers one request with exactly these bytes."""

    def __init__(self):
        super().__init__()
        self.bind(("127.0.0.1", 0))
        self.listen()
        self.settimeout(PATIENCE)
        self.url = f"http://127.0.0.1:{self.getsockname()[1]}"

    def answer_with(self, data):
        threading.Thread(target=self._answer, args=[data], daemon=True).start()

    def _answer(self, data):
        with self.accept()[0] as peer:
            self.request = b""
            while not self.request.endswith(b"}") and (piece := peer.recv(65536)):
                self.request += piece
            peer.sendall(data)


@pytest.fixture(scope="module")
def upstream_proxy():
    with BareServer() as server:
        yield server


@pytest.fixture(scope="module")
def chained(upstream_proxy):
    config = provider_table("far", "chat", "http://provider.invalid") + route_table("*", "far")
    options = "--mode", f"upstream:{upstream_proxy.url}", "--upstream-auth", "a:b", "--set", "stream_large_bodies=1k"
    with Proxy(config, *options, "--set", "body_size_limit=1m") as proxy:
        yield proxy
        assert "Traceback" not in proxy.log.text


def post_in_the_clear(proxy, path="/v1/chat/completions", **fields):
    with RawClient(proxy) as client:
        return client.http.post(f"http://api.openai.com{path}", json=request_body("chat", "any", True) | fields)


def test_an_upstream_proxy_gets_the_whole_url_and_its_password(chained, upstream_proxy):
    upstream_proxy.answer_with(OK)
    assert post_in_the_clear(chained).content == ANSWER
    assert upstream_proxy.request.startswith(b"POST http://provider.invalid/v1/chat/completions ")
    assert b"proxy-authorization: Basic YTpi\r\n" in upstream_proxy.request


def test_interim_responses_are_skipped(chained, upstream_proxy):
    upstream_proxy.answer_with(b"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 103 Early Hints\r\nlink: </a>\r\n\r\n" + OK)
    assert post_in_the_clear(chained).content == ANSWER


def test_a_token_count_is_answered_despite_stream_large_bodies(chained):
    counted = post_in_the_clear(chained, "/v1/messages/count_tokens", system="word " * 2000, tools=[])
    assert counted.json()["input_tokens"] > 2000


def test_body_size_limit_holds_for_model_requests(chained):
    refused = post_in_the_clear(chained, user="x" * 2**20)
    assert (refused.status_code, refused.headers["connection"]) == (413, "close")


def test_half_a_request_is_not_logged(proxy, log):
    with socket.create_connection(("127.0.0.1", proxy.port)) as client:
        client.sendall(f"POST http://api.openai.com/v1/responses HTTP/1.1\r\nx-api-key: {CLIENT_KEY}\r\n".encode())
    log.wait_for("before completing request headers")
    assert CLIENT_KEY not in log.text


def test_configured_secrets_do_not_go_to_a_providers_other_hosts():
    secrets = f'base_url = "https://gateway.invalid/v1?code={PROVIDER_KEY}"\nheaders = {{ x-team = "{PROVIDER_KEY}" }}'
    router = router_for(f'[providers.openai]\ndialect = "messages"\n{secrets}')
    sent = Run(router, CHAT, "any").sent
    assert sent.origin.host == "api.openai.com"
    assert PROVIDER_KEY not in repr(sent)


def test_references_to_stored_items_count_towards_the_request_limit():
    shared = shared_state(router := scripted_router())
    shared.store.keep({"input": []}, None, {"output": [{"id": "msg_1", "role": "assistant", "content": "x" * 2**20}]})
    body = {"model": "chat-model", "input": [{"type": "item_reference", "id": "msg_1"}] * 65}
    assert Run(router, Client("responses", "json"), "chat-model", body, shared).status == 413


def test_trailers_after_a_whole_answer_are_ignored(chained, upstream_proxy):
    head = b"HTTP/1.1 200 OK\r\nconnection: close\r\ntransfer-encoding: chunked\r\n\r\n"
    upstream_proxy.answer_with(head + b"%x\r\n%b\r\n0\r\nx-checksum: 1\r\n\r\n" % (len(ANSWER), ANSWER))
    assert post_in_the_clear(chained).content == ANSWER


@pytest.mark.parametrize("odd", [b"%x;note=1\r\n%b\r\n", b"00%X\r\n%b\r\n"])
def test_unusual_chunks_may_follow_plain_ones(chained, upstream_proxy, odd):
    head = b"HTTP/1.1 200 OK\r\nconnection: close\r\ntransfer-encoding: chunked\r\n\r\n"
    pieces = zip((b"%x\r\n%b\r\n", odd, b"%x\r\n%b\r\n"), (ANSWER[:50], ANSWER[50:99], ANSWER[99:]), strict=True)
    upstream_proxy.answer_with(head + b"".join(form % (len(data), data) for form, data in pieces) + b"0\r\n\r\n")
    assert post_in_the_clear(chained).content == ANSWER


def test_a_request_that_comes_in_pieces_ends_where_the_next_begins(proxy, provider):
    provider.always(HELLO.reply("chat", stream=False))
    prompts = [" ".join(map(str, range(200_000))), "And a short one."]
    asked = [{"model": "chat-model", "messages": [{"role": "user", "content": prompt}]} for prompt in prompts]
    head = b"POST http://api.openai.com/v1/chat/completions HTTP/1.1\r\nconnection: %b\r\ncontent-length: %d\r\n\r\n"
    bodies = zip((b"keep-alive", b"close"), (json.dumps(each).encode() for each in asked), strict=True)
    data = b"".join(head % (connection, len(body)) + body for connection, body in bodies)
    with socket.create_connection(("127.0.0.1", proxy.port), PATIENCE) as client:
        for start in range(0, len(data), 100_000):
            client.sendall(data[start : start + 100_000])
            time.sleep(0.002)
        assert client.makefile("rb").read().count(b"HTTP/1.1 200") == 2
    assert [request.json["messages"][0]["content"] for request in provider.requests] == prompts
