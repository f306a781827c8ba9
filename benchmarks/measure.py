"""Sends one kind of work through a running proxy, checks each answer, and counts the proxy's CPU time."""

import contextlib
import statistics
import threading
import time
from dataclasses import dataclass
from itertools import pairwise

from benchmarks import work as works
from llm_projector.wire import jsonio
from tests.support import raw
from tests.support.provider import Reply

_ROUNDS = 3
_ENDINGS = {
    "chat": b'"finish_reason":"',
    "responses": b'"completed"',
    "messages": b'"stop_reason":"',
    "gemini": b'"STOP"',
    "ollama": b'"done":true',
}


@dataclass(frozen=True)
class Case:
    work: works.Work
    client: str = "messages"
    provider: str = "chat"
    stream: bool = True
    transport: str = "http1"  # or http2, websocket
    bounded: bool = False

    @property
    def model(self):
        return f"{self.provider}-{'json' if self.bounded else 'http2' if self.transport == 'http2' else 'tls'}"


def cpu_seconds(proxy):
    return time.clock_gettime(~proxy.process.pid << 3 | 2)  # Linux's clock for another process's CPU time


def milliseconds(proxy, provider, case, *, bare=False):
    """The median round's CPU time per exchange. Bare mitmdump carries the provider's own dialect, over HTTP."""
    provider.reset()
    provider.always(works.reply(case.work, case.provider, case.stream and not case.bounded))
    with raw.RawClient(proxy, http2=case.transport == "http2") as client, _asker(client, provider, case, bare) as ask:
        ask()
        rounds = []
        for _ in range(_ROUNDS):
            provider.requests.clear()
            before = cpu_seconds(proxy)
            for _ in range(case.work.repeats):
                ask()
            time.sleep(0.01)
            rounds.append((cpu_seconds(proxy) - before) / case.work.repeats * 1000)
    return statistics.median(rounds)


@contextlib.contextmanager
def _asker(client, provider, case, bare):
    dialect, stream = (case.provider, case.stream and not case.bounded) if bare else (case.client, case.stream)
    body = works.request(case.work, dialect, case.model, stream)
    url = raw.url(dialect, case.model, stream)
    if bare:
        url = provider.http2_url if case.transport == "http2" else provider.tls_url

    def over_http():
        answer = client.http.post(url, content=body, headers=raw.credentials(dialect)).content
        assert works.LAST_WORD.encode() in answer and _ENDINGS[dialect] in answer, answer[-500:]

    if bare or case.transport != "websocket":
        yield over_http
        return
    message = jsonio.text(jsonio.loads(body) | {"type": "response.create"})
    with client.websocket() as socket:

        def over_socket():
            socket.send(message)
            assert (last := socket.until()[-1])["type"] == "response.completed", last

        yield over_socket


def longest_stall(proxy, provider):
    """The longest gap, in ms, in a stream with a token every 5 ms, while 4 MB requests pass beside it."""
    frames = [step for step in works.reply(works.AGENT, "chat", True).steps if isinstance(step, bytes)]
    provider.reset()
    provider.script(Reply(*[step for frame in frames[:400] for step in (frame, 0.005)], *frames[-3:]))
    provider.always(works.reply(works.SMALL, "chat", False))
    huge, arrivals = works.request(works.HUGE, "messages", "chat-tls", False), []

    def listen():
        with raw.RawClient(proxy) as client, client.open("messages", "chat-tls") as response:
            arrivals.extend(time.monotonic() for _ in response.iter_raw())

    listener = threading.Thread(target=listen)
    listener.start()
    provider.wait_for_request()
    with raw.RawClient(proxy) as client:
        for _ in range(5):
            client.http.post(raw.url("messages", "chat-tls", False), content=huge).raise_for_status()
    listener.join()
    return max(later - earlier for earlier, later in pairwise(arrivals)) * 1000


def first_token_milliseconds(proxy, provider, *, bare=False):
    provider.reset()
    provider.always(works.reply(works.SMALL, "chat", True))
    dialect = "chat" if bare else "messages"
    url = provider.tls_url if bare else raw.url(dialect, "chat-tls", True)
    waits = []
    with raw.RawClient(proxy) as client:
        for _ in range(100):
            began = time.monotonic()
            with client.http.stream(
                "POST", url, content=works.request(works.SMALL, dialect, "chat-tls", True)
            ) as reply:
                pieces = reply.iter_raw()
                next(pieces)
                waits.append(time.monotonic() - began)
                list(pieces)
    return statistics.median(waits) * 1000


def megabytes(proxy, field):
    with open(f"/proc/{proxy.process.pid}/status") as status:
        return next(int(line.split()[1]) for line in status if line.startswith(field)) / 1024
