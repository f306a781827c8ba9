"""Routes with several targets, providers with several keys, and a provider that comes back."""

import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from tests.faults.rig import ASKERS, HELLO, KEYS, chain, early_frames, heard, on_every_pair
from tests.support import PATIENCE
from tests.support.answers import error_body, streamed
from tests.support.hearing import heard_by
from tests.support.offline import Client, Run, router_for, shared_state
from tests.support.provider import CLOSE, HANG, Reply
from tests.support.proxy import dialect_config, route_table
from tests.support.raw import RawClient, error_message


def refusal(status, **headers):
    return Reply.json(error_body("messages", status, f"No, {status}"), status=status, headers=headers)


def only_the_spare_works(failure):
    return lambda request: HELLO(request) if request.model == "spare" else failure


@pytest.mark.parametrize(
    ("model", "failure"),
    [
        ("refused-then-{}", None),
        ("slow-then-{}", Reply(before=[HANG])),
        ("then-{}-a", refusal(429)),
        ("then-{}-a", refusal(503)),
        ("then-{}-a", streamed("messages", HELLO.frames("messages")[0], CLOSE)),
    ],
    ids=["refused", "timeout", "429", "503", "cut-before-content"],
)
def test_the_next_target_takes_over_in_any_dialect(proxy, provider, log, model, failure):
    provider.always(only_the_spare_works(failure))
    results = on_every_pair(lambda asker, upstream: heard(proxy, asker, model.format(upstream)))
    for pair, result in results.items():
        assert (result.text, result.endings) == ("Hello there", ["success"]), pair
    log.wait_for(r"attempts=\S+:(429|50\d),scripted-\w+/spare:200", count=len(results))


@pytest.mark.parametrize("asker", ASKERS, ids=str)
def test_nothing_takes_over_once_content_has_reached_the_client(proxy, provider, asker):
    provider.always(only_the_spare_works(streamed("messages", *early_frames("messages")[0], CLOSE)))
    result = heard(proxy, asker, "then-chat-a")
    assert (result.text, result.endings, len(provider.requests)) == ("early", ["error"], 1)


def test_a_bad_request_is_not_tried_elsewhere(client, provider):
    provider.always(only_the_spare_works(refusal(400)))
    assert client.post("chat", "then-chat-a", stream=True).status_code == 400
    assert len(provider.requests) == 1


def test_when_every_target_fails_the_client_hears_the_last(client, provider):
    provider.script(refusal(503), refusal(500))
    response = client.post("gemini", "then-chat-a", stream=True)
    assert (response.status_code, error_message("gemini", response)) == (500, "No, 500")


def test_a_failed_model_rests_and_its_neighbours_do_not(client, provider):
    provider.script(refusal(429, **{"retry-after": "600"}))
    provider.always(HELLO)
    for model in ("then-chat-tired", "then-chat-tired", "then-chat-fresh"):
        assert client.post("chat", model, stream=False).status_code == 200
    assert [request.model for request in provider.requests] == ["then-chat-tired", "spare", "spare", "then-chat-fresh"]


def test_a_rest_ends_on_time_and_never_blocks_a_routes_only_target():
    routes = chain("both", "scripted-chat/a", "scripted-ollama/b") + route_table("alone", "scripted-chat/a")
    router = router_for(routes + dialect_config("http://127.0.0.1:1"))
    shared = shared_state(router)

    def begun(model, now):
        return Run(router, Client("chat", "json"), model, shared=shared, now=now)

    begun("both", 0).respond(429, [("retry-after", "60")]).end()
    tried = [begun(*each).exchange.attempt.target.model for each in (("both", 59), ("alone", 59), ("both", 61))]
    assert tried == ["b", "a", "a"]


@pytest.mark.parametrize("asker", ASKERS, ids=str)
def test_keep_alives_do_not_stop_the_next_target_from_taking_over(asker):
    router = router_for(chain("both", "scripted-responses", "scripted-messages") + dialect_config("http://127.0.0.1:1"))
    run = Run(router, asker, "both").respond().feed(HELLO.frames("responses")[0]).wait(100).reset()
    result = heard_by(run.answered(*HELLO.frames("messages")))
    assert (result.text, result.endings) == ("Hello there", ["success"])
    assert max(run.received.count(b'"type":"%b"' % kind) for kind in (b"message_start", b"response.created")) <= 1


def test_keys_rotate_on_429_and_the_good_one_stays_in_use(client, provider):
    provider.script(refusal(429), HELLO, HELLO, refusal(429), refusal(429))
    statuses = [client.post("messages", "two-keys", stream=True).status_code for _ in range(3)]
    spent, fresh, *later = (request.headers["authorization"].split()[1] for request in provider.requests)
    assert statuses == [200, 200, 429]
    assert ({spent, fresh}, later) == (set(KEYS.values()), [fresh, fresh, spent])


class Greeter(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["content-length"]))
        self.send_response_only(200)
        self.end_headers()
        self.wfile.write(b"".join(HELLO.frames("chat")))


@pytest.mark.parametrize("http2", [False, True], ids=["http1", "http2"])
def test_a_provider_that_comes_back_works_at_once_on_the_same_connection(proxy, refusing_port, http2):
    with RawClient(proxy, http2) as client:
        down = client.post("messages", "refused-chat", stream=False)
        with HTTPServer(("127.0.0.1", refusing_port), Greeter) as server:
            server.timeout = PATIENCE
            threading.Thread(target=server.handle_request).start()
            up = client.post("messages", "refused-chat", stream=False)
    assert (down.status_code, up.status_code) == (502, 200)
    assert up.extensions["network_stream"] is down.extensions["network_stream"]
