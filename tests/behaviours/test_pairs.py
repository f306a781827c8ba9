"""All 25 pairs of client and provider dialects."""

import threading

from tests.behaviours.checks import OSLO, both_modes, each_client, each_provider, endings
from tests.support import PATIENCE
from tests.support.answers import Answer, Call, Reasoning, error_body, streamed
from tests.support.provider import HANG, Reply
from tests.support.raw import PROMPT, error_message, read_until

BERGEN = {"city": "Bergen"}
pytestmark = [each_client, each_provider]


def first_word_and_rest(upstream):
    frames = Answer("earlylater").frames(upstream)
    cut = next(position for position, frame in enumerate(frames, 1) if b"early" in frame)
    return frames[:cut], frames[cut:]


@both_modes
def test_an_sdk_runs_a_two_turn_tool_loop(sdks, provider, dialect, upstream, stream):
    calls = Call(arguments=OSLO), Call(arguments=BERGEN, id="call_Yw72")
    provider.script(Answer(Reasoning("Two cities."), "Et øyeblikk ☀", *calls), Answer("Sunny in both."))
    conversation = sdks.conversation(dialect, f"{upstream}-model", stream=stream)

    first = conversation.say(PROMPT)
    assert (first.reasoning, first.text) == ("Two cities.", "Et øyeblikk ☀")
    assert first.calls == [("get_weather", OSLO), ("get_weather", BERGEN)]
    assert (first.finish, first.usage, first.model) == ("tool_calls", (12, 5), "served-model")

    second = conversation.report("19 degrees")
    assert (second.text, second.calls, second.finish) == ("Sunny in both.", [], "stop")
    assert [(request.dialect, request.stream) for request in provider.requests] == [(upstream, stream)] * 2
    replayed = provider.requests[1].body.decode()
    assert [replayed.count(text) for text in (PROMPT, "Bergen", "19 degrees")] == [1, 1, 2]


def test_text_reaches_the_client_while_the_provider_is_still_writing(client, provider, dialect, upstream):
    early, later = first_word_and_rest(upstream)
    heard = threading.Event()
    provider.script(streamed(upstream, *early, heard, *later))
    with client.open(dialect, f"{upstream}-model") as response:
        chunks = response.iter_bytes()
        assert b"later" not in read_until(chunks, b"early")
        heard.set()
        assert b"later" in b"".join(chunks)


def test_a_client_that_hangs_up_stops_the_providers_request(client, provider, dialect, upstream):
    early, _ = first_word_and_rest(upstream)
    provider.script(streamed(upstream, *early, HANG))
    with client.open(dialect, f"{upstream}-model") as response:
        read_until(response.iter_bytes(), b"early")
    assert provider.request.abandoned.wait(PATIENCE)


def test_a_stream_that_stops_short_is_not_presented_as_whole(client, provider, dialect, upstream):
    early, _ = first_word_and_rest(upstream)
    provider.script(streamed(upstream, *early, 0.02))
    response = client.post(dialect, f"{upstream}-model", stream=True)
    assert "error" in response.text
    assert not endings(dialect, response)


def test_a_providers_error_keeps_its_status_and_message(client, provider, dialect, upstream):
    provider.script(Reply.json(error_body(upstream, 429, "Slow down"), status=429, headers={"retry-after": "7"}))
    response = client.post(dialect, f"{upstream}-model", stream=True)
    assert (response.status_code, response.headers["retry-after"]) == (429, "7")
    assert "Slow down" in error_message(dialect, response)
