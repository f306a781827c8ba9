"""Waits of seconds and of minutes, on a clock that the test moves."""

import itertools
import json

import pytest

from tests.faults.rig import HELLO, early_frames
from tests.support import DIALECTS
from tests.support.answers import Answer, Call, Reasoning
from tests.support.hearing import frames_of, heard_by, is_success
from tests.support.offline import CLIENTS, STREAM_CLIENTS, Client, Run, scripted_router

PATIENT = "first_byte_timeout = 900\nidle_timeout = 900"
ROUTER = scripted_router({"patient": PATIENT, "json": f'upstream = "json"\n{PATIENT}'})
TURN = Answer(Reasoning("Hm."), "One moment.", Call(arguments={"city": "Oslo"}))
ELEVEN_MINUTES = 660

each_provider = pytest.mark.parametrize("upstream", DIALECTS)
each_streaming_client = pytest.mark.parametrize("asker", STREAM_CLIENTS, ids=str)


def longest_silence(run):
    times = [0, *(time for time, _ in run.writes), run.now]
    return max(later - earlier for earlier, later in itertools.pairwise(times))


@each_streaming_client
def test_eleven_minutes_of_keep_alives_are_of_the_kind_that_the_client_accepts(asker):
    run = Run(ROUTER, asker, "chat-json").wait(ELEVEN_MINUTES)
    assert (run.status, longest_silence(run)) == (200, 15)
    match asker.dialect:
        case "chat":
            assert {data[:1] for _, data in run.writes} == {b":"}
        case "gemini":
            assert run.received.isspace()
        case "ollama":
            assert {line["done"] for line in frames_of(run)} == {False}
        case "responses":
            opening, *rest = (event["type"] for event in frames_of(run))
            assert (opening, set(rest)) == ("response.created", {"response.in_progress"})
        case "messages":
            kinds = [kind for kind, _ in itertools.groupby(event["type"] for event in frames_of(run))]
            assert kinds == ["message_start", "ping", "content_block_start", "content_block_delta"]
            assert 300 < next(time for time, data in run.writes if b"text_delta" in data) < 600


@each_provider
@each_streaming_client
def test_keep_alives_change_nothing_that_the_answer_says(asker, upstream):
    answer = HELLO if asker.mode == "generate" else TURN
    body, frames = json.dumps(answer.body(upstream)).encode(), answer.frames(upstream)
    bounded = Run(ROUTER, asker, f"{upstream}-json").wait(ELEVEN_MINUTES).answered(body)
    assert heard_by(bounded) == heard_by(Run(ROUTER, asker, f"{upstream}-json").answered(body))

    middle = len(frames) // 2
    paused = Run(ROUTER, asker, f"{upstream}-patient").wait(ELEVEN_MINUTES).respond().feed(*frames[:middle])
    paused.wait(ELEVEN_MINUTES).feed(*frames[middle:]).end()
    assert longest_silence(paused) <= 15
    assert heard_by(paused) == heard_by(Run(ROUTER, asker, f"{upstream}-patient").answered(*frames))


@each_provider
def test_a_finish_on_an_open_connection_holds_the_client_for_two_seconds_at_most(upstream):
    events = HELLO.events(upstream)
    finish = next(n for n, e in enumerate(events, 1) if is_success(upstream, e) or e.get("type") == "message_delta")
    sent = [b"".join(HELLO.frames(upstream)[:finish]), json.dumps(HELLO.body(upstream)).encode()]
    for asker, data in itertools.product(CLIENTS, sent):
        run = Run(ROUTER, asker, f"{upstream}-model").respond().feed(data).wait(2)
        assert run.exchange.done, asker
        assert (heard_by(run).text, heard_by(run).endings) == ("Hello there", ["success"]), asker


def test_comments_after_the_finish_do_not_hold_the_client():
    run = Run(ROUTER, Client("messages", "stream"), "chat-model").respond().feed(*HELLO.frames("chat")[:-1])
    for _ in range(4):
        run.feed(b": still here\n\n").wait(0.5)
    assert heard_by(run).endings == ["success"]


@each_provider
def test_a_stall_ends_at_the_idle_timeout(upstream):
    for asker in CLIENTS:
        run = Run(ROUTER, asker, f"{upstream}-model").respond().feed(*early_frames(upstream)[0])
        assert not run.wait(299).exchange.done, asker
        assert heard_by(run.wait(2)).endings == ["error"], asker
        assert b"idle_timeout" in run.received, asker


@pytest.mark.parametrize(
    ("dialect", "expected"),
    [("responses", [b'"rate_limit_exceeded"', b"try again in 7s"]), ("gemini", [b"RetryInfo", b'"retryDelay":"7s"'])],
)
def test_a_retry_delay_survives_when_keep_alives_have_spent_the_status(dialect, expected):
    run = Run(ROUTER, Client(dialect, "stream"), "chat-model").wait(20)
    run.respond(429, [("retry-after", "7")]).feed(b'{"error": {"message": "Slow down"}}').end()
    assert (run.status, heard_by(run).endings) == (200, ["error"])
    assert [words for words in (b"Slow down", *expected) if words not in run.received] == []
