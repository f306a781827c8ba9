"""Whatever a provider does wrong, on every pair, the vendor's SDK raises its own error with a useful message."""

import httpx
import pytest

from tests.faults.rig import (
    ASKERS,
    HELLO,
    JSON_ASKERS,
    complaint,
    early_frames,
    exchanged,
    heard,
    lacking,
    on_every_pair,
)
from tests.support import PATIENCE
from tests.support.answers import Answer, Call, error_body, frame, streamed
from tests.support.hearing import hear
from tests.support.provider import CLOSE, HANG, RESET, Reply
from tests.support.raw import RawClient

PAGE = b"<html><head><style>p { color: red }</style></head><body><h1>The gateway is sad</h1></body></html>"
PAUSE = 0.05  # a reset discards what the peer has not read yet


def error_frame(upstream, message):
    body = error_body(upstream, 500, message)
    return frame(upstream, body["error"] | {"type": "error"} if upstream == "responses" else body)


def after_a_word(*steps):
    return lambda request: streamed(request.dialect, *early_frames(request.dialect)[0], *steps)


def error_after_a_word(request):
    return after_a_word(error_frame(request.dialect, "The GPU melted"), HANG)(request)


def garbage_in_the_middle(request):
    garbage = b"\x00\xff{{\n" if request.dialect == "ollama" else b"data: \x00\xff{{\n\n"
    rest = early_frames(request.dialect)[1]
    # A Responses terminal holds the whole answer, and would outweigh the garbage.
    return after_a_word(garbage, *(rest[:-1] if request.dialect == "responses" else rest))(request)


BEFORE_CONTENT = {
    "reset": (Reply(before=[RESET]), 502, "got no answer"),
    "silence": (Reply(before=[HANG]), 504, "first_byte_timeout"),
    "empty": (Reply(), 502, "broken"),
    "page": (Reply(PAGE, status=503, content_type="text/html"), 503, "The gateway is sad"),
    "page-as-200": (Reply(PAGE, content_type="text/html"), 502, "The gateway is sad"),
    "error-as-200": (Reply.json({"error": {"code": 503, "message": "The GPU melted"}}), 503, "The GPU melted"),
    "not-gzip": (Reply(b"plain text", headers={"content-encoding": "gzip"}), 502, "not valid gzip"),
}
AFTER_CONTENT = {
    "reset": (after_a_word(PAUSE, RESET), "before it was complete"),
    "close": (after_a_word(CLOSE), "before it was complete"),
    "end": (after_a_word(), "before it was complete"),
    "stall": (after_a_word(HANG), "idle_timeout"),
    "error": (error_after_a_word, "The GPU melted"),
    "garbage": (garbage_in_the_middle, "answer is broken"),
}


def model_for(fault, upstream):
    return f"{upstream}-impatient" if fault in ("silence", "stall") else f"{upstream}-model"


@pytest.mark.parametrize(("kind", "reason"), [("refused", "Connect call failed"), ("untrusted", "self-signed")])
def test_a_provider_that_cannot_be_reached(proxy, sdks, provider, kind, reason):
    said = on_every_pair(lambda asker, upstream: complaint(proxy, sdks, asker, f"{kind}-{upstream}"))
    assert not lacking("got no answer from 127.0.0.1", said)
    assert not lacking(reason, said)
    assert not provider.requests


@pytest.mark.parametrize("fault", BEFORE_CONTENT)
def test_a_fault_before_any_content_is_a_real_http_error(proxy, sdks, provider, fault):
    reply, status, words = BEFORE_CONTENT[fault]
    provider.always(reply)
    said = on_every_pair(lambda asker, upstream: complaint(proxy, sdks, asker, model_for(fault, upstream)))
    assert not lacking(words, said)
    over_http = {pair: message for pair, message in said.items() if "websocket" not in pair}
    assert not lacking(str(status), over_http)
    assert not [message for message in said.values() if "<" in message]


@pytest.mark.parametrize("fault", AFTER_CONTENT)
def test_a_fault_after_content_is_an_error_that_the_sdk_shows(proxy, sdks, provider, fault):
    reply, words = AFTER_CONTENT[fault]
    provider.always(reply)
    said = on_every_pair(lambda asker, upstream: complaint(proxy, sdks, asker, model_for(fault, upstream)))
    assert not lacking(words, said)
    assert len(provider.requests) == len(said)
    if fault in ("stall", "error"):
        assert all(request.abandoned.wait(PATIENCE) for request in provider.requests)


def test_half_an_answer_is_an_http_error_for_a_json_client(proxy, provider):
    provider.always(after_a_word(CLOSE))
    statuses = on_every_pair(lambda asker, upstream: exchanged(proxy, asker, f"{upstream}-model")[0], JSON_ASKERS)
    assert set(statuses.values()) == {502}


def test_what_follows_the_ending_is_dropped_and_an_open_connection_holds_nobody(proxy, provider):
    def reply(request):
        late = Answer("Too late", Call()).frames(request.dialect)
        # A Gemini stream has no ending of its own, so nothing can be said to follow it.
        rest = [] if request.dialect == "gemini" else [*late, error_frame(request.dialect, "Too late"), b"\xff"]
        return streamed(request.dialect, *HELLO.frames(request.dialect), *rest, HANG)

    provider.always(reply)
    results = on_every_pair(lambda asker, upstream: heard(proxy, asker, f"{upstream}-model"), ASKERS + JSON_ASKERS)
    for pair, result in results.items():
        assert (result.text, result.calls, result.endings) == ("Hello there", [], ["success"]), pair
    assert all(request.abandoned.wait(PATIENCE) for request in provider.requests)


def test_a_retry_delay_reaches_each_client_in_the_form_that_it_obeys(proxy, client, provider):
    def reply(request):
        body = error_body(request.dialect, 429, "Slow down")
        if request.dialect != "gemini":
            return Reply.json(body, status=429, headers={"retry-after": "7"})
        body["error"]["details"] = [{"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "7s"}]
        return Reply.json(body, status=429)

    def delay(asker, upstream):
        if asker.mode == "websocket":
            return exchanged(proxy, asker, f"{upstream}-model")[1][-1]["headers"]["retry-after"]
        response = client.post(asker.dialect, f"{upstream}-model", stream=True)
        if asker.dialect != "gemini":
            return response.headers["retry-after"]
        (info,) = (each for each in response.json()["error"]["details"] if each["@type"].endswith("RetryInfo"))
        return info["retryDelay"].removesuffix("s")

    provider.always(reply)
    assert set(on_every_pair(delay).values()) == {"7"}


@pytest.mark.parametrize("variant", ["keepalive", "json-keepalive"])
def test_sdks_read_through_keep_alives(proxy, sdks, provider, variant):
    def slowly(request):
        early, later = early_frames(request.dialect)
        if request.stream:
            return streamed(request.dialect, 0.15, *early, 0.15, *later)
        return Answer("earlylater").reply(request.dialect, False, before=[0.3])

    def text(asker, upstream):
        model = f"{upstream}-{variant}"
        return (
            heard(proxy, asker, model) if asker.mode == "websocket" else sdks.ask(asker.dialect, model, stream=True)
        ).text

    provider.always(slowly)
    assert set(on_every_pair(text).values()) == {"earlylater"}


def test_a_websocket_outlives_each_fault(client, provider):
    provider.script(Reply(before=[RESET]), after_a_word(CLOSE), garbage_in_the_middle, HELLO)
    with client.websocket() as socket:
        models = ["refused-chat", *["chat-model"] * 4]
        endings = [hear("responses", socket.turn(model)).endings for model in models]
    assert endings == [["error"]] * 4 + [["success"]]


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("http2", [False, True], ids=["http1", "http2"])
def test_a_client_that_leaves_before_the_first_byte_stops_the_provider(proxy, provider, http2, stream):
    provider.always(Reply(before=[HANG]))
    with RawClient(proxy, http2) as client:
        client.http.timeout = httpx.Timeout(PATIENCE, read=0.5)
        with pytest.raises(httpx.ReadTimeout):
            client.post("messages", "chat-model", stream=stream)
        request = provider.wait_for_request()
    assert request.abandoned.wait(PATIENCE)
