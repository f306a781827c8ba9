"""Too much of anything is refused in the client's envelope, by a proxy that could not hold it all."""

import functools
import gzip
import itertools
import json
import threading
import time

import brotli
import psutil
import pytest
from mitmproxy.net.encoding import zstd

from llm_projector import limits
from llm_projector.limits import MIB
from tests.faults.rig import HELLO, early_frames
from tests.support import DIALECTS
from tests.support.answers import frame, streamed
from tests.support.provider import Reply
from tests.support.raw import RawClient, credentials, error_message, request_body, url

HEADROOM = 256 * MIB
SPACES = b" " * MIB


@pytest.fixture
def capped(proxy):
    if not hasattr(psutil, "RLIMIT_AS"):
        pytest.skip("needs prlimit")
    process = psutil.Process(proxy.process.pid)
    soft, hard = process.rlimit(psutil.RLIMIT_AS)
    process.rlimit(psutil.RLIMIT_AS, (process.memory_info().vms + HEADROOM, hard))
    yield
    process.rlimit(psutil.RLIMIT_AS, (soft, hard))


@functools.cache
def bomb(encoding):
    """Twice the headroom, in spaces."""
    count = 2 * HEADROOM // MIB
    if encoding != "br":
        return {"gzip": gzip, "zstd": zstd}[encoding].compress(SPACES) * count
    packer = brotli.Compressor(quality=1)
    return b"".join(map(packer.process, [SPACES] * count)) + packer.finish()


def post(client, dialect, content, **headers):
    return client.http.post(url(dialect, "chat-model", False), content=content, headers=credentials(dialect) | headers)


def assert_still_serves(client, provider):
    provider.script(HELLO)
    assert client.post("chat", "chat-model", stream=True).status_code == 200


@pytest.mark.parametrize(("dialect", "encoding"), list(zip(DIALECTS, itertools.cycle(["gzip", "zstd", "br"]))))
def test_a_request_that_inflates_past_the_limit_is_a_413(capped, client, provider, dialect, encoding):
    response = post(client, dialect, bomb(encoding), **{"content-encoding": encoding})
    assert response.status_code == 413
    assert "64 MiB" in str(response.json()["error"])
    assert not provider.requests
    assert_still_serves(client, provider)


@pytest.mark.parametrize("declared", [True, False], ids=["content-length", "chunked"])
def test_a_request_past_the_limit_is_a_413(capped, client, provider, declared):
    count = limits.REQUEST_BYTES // MIB + 1
    headers = {"content-length": str(count * MIB)} if declared else {}
    response = post(client, "gemini", itertools.repeat(SPACES, count), **headers)
    assert response.status_code == 413
    assert "64 MiB" in error_message("gemini", response)
    assert_still_serves(client, provider)


@pytest.mark.parametrize("status", [200, 500])
@pytest.mark.parametrize("encoding", ["gzip", "zstd", "br"])
def test_an_answer_that_inflates_without_end_is_an_error(capped, client, provider, encoding, status):
    provider.script(Reply(bomb(encoding), status=status, headers={"content-encoding": encoding}))
    response = client.post("messages", "chat-model", stream=True)
    assert response.status_code == (502 if status == 200 else status)
    assert error_message("messages", response)
    assert_still_serves(client, provider)


@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.parametrize("depth", [300, 1000, 200_000])
def test_a_request_that_is_nested_too_deeply_is_a_400(capped, client, provider, dialect, depth):
    body = json.dumps(request_body(dialect, "chat-model", False))
    response = post(client, dialect, body.replace('"string"', "[" * depth + "]" * depth))
    assert response.status_code == 400
    assert "nested" in error_message(dialect, response)
    assert not provider.requests


@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.parametrize("depth", [300, 1000, 200_000])
def test_an_answer_that_is_nested_too_deeply_is_an_error(capped, client, provider, dialect, depth):
    call = b'{"function": {"name": "get_weather", "arguments": {"a": %b}}}' % (b"[" * depth + b"]" * depth)
    provider.script(Reply(b'{"message": {"tool_calls": [%b]}, "done": true}\n' % call))
    response = client.post(dialect, "ollama-model", stream=False)
    assert response.status_code == 502
    assert "broken" in error_message(dialect, response)


class Flood:
    """A Responses stream that goes on for as long as it is read, until it is told to finish."""

    def __init__(self):
        self.sent, self.enough = 0, threading.Event()
        self.reply = streamed("responses")
        self.reply.steps = self._steps()

    def _steps(self):
        early, later = early_frames("responses")
        place = {"item_id": "msg_0", "output_index": 0, "content_index": 0}
        padded = frame("responses", {"type": "response.output_text.delta", **place, "delta": "", "pad": "x" * 2**16})
        yield from early
        while self.sent < HEADROOM and not self.enough.is_set():
            self.sent += len(padded)
            yield padded
        yield from later

    def sent_until_held_up(self):
        before = None
        while before != self.sent or not self.sent:
            before = self.sent
            time.sleep(0.3)
        self.enough.set()
        return self.sent


@pytest.mark.parametrize("transport", ["http1", "http2", "websocket"])
def test_a_slow_reader_slows_the_provider(proxy, provider, transport):
    provider.script((flood := Flood()).reply)
    with RawClient(proxy, http2=transport == "http2") as client:
        if transport == "websocket":
            with client.websocket() as socket:
                socket.create("responses-model")
                socket.receive()
                sent, ending = flood.sent_until_held_up(), socket.until()[-1]["type"]
        else:
            with client.open("responses", "responses-model") as response:
                sent, ending = flood.sent_until_held_up(), response.read()[-2000:].decode()
    assert sent < 64 * MIB  # the kernel's socket buffers and an HTTP/2 window hold some
    assert "response.completed" in ending


def test_finished_requests_do_not_pile_up_in_memory(proxy, client, provider):
    def resident_after(count):
        for _ in range(count):
            assert client.post("messages", "chat-model", stream=True, system="x" * 2 * MIB).is_success
        return psutil.Process(proxy.process.pid).memory_info().rss

    provider.always(HELLO)
    before = resident_after(2)
    assert resident_after(12) - before < 20 * MIB
