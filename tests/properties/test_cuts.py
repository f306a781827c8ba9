"""Each dialect's answer, cut at every byte: no client is told of success for a part of it.

Every client meets the cuts at the ends of frames, and a seeded one meets each of the others. With EVERY_CLIENT=1 in
the environment every client meets every cut, which takes a few minutes.
"""

import itertools
import json
import os
from random import Random

import pytest

from tests.properties.samples import ROUTER, each_provider
from tests.support.answers import Answer, Call, Reasoning
from tests.support.hearing import frames_of, hear, heard_by, is_success
from tests.support.offline import CLIENTS, Client, Run

OSLO = {"city": "Oslo"}
ANSWER = Answer("Øyeblikk", Call(arguments=OSLO))
WITH_TOOLS = [client for client in CLIENTS if client.mode != "generate"]
either_way = pytest.mark.parametrize("cut_off", [Run.end, Run.reset], ids=["clean-end", "reset"])


def cuts(frames, seed):
    random, ends = Random(seed), {0, *itertools.accumulate(map(len, frames))}
    for position in range(max(ends) + 1):
        everyone = position in ends or os.environ.get("EVERY_CLIENT")
        yield from ((position, client) for client in (WITH_TOOLS if everyone else [random.choice(WITH_TOOLS)]))


def where_it_finishes(upstream):
    """The position of the last byte of the JSON that gives the finish reason."""
    finishes = (is_success(upstream, each) or each.get("type") == "message_delta" for each in ANSWER.events(upstream))
    count = next(count for count, does in enumerate(finishes, 1) if does)
    return len(b"".join(ANSWER.frames(upstream)[:count]).rstrip())


def finished_calls(client, frames):
    """Those that a client may run before the ending. A Chat client runs none."""
    if client.dialect == "messages":
        stops = [index for index, frame in enumerate(frames) if frame["type"] == "content_block_stop"]
        frames = frames[: max(stops, default=0)]
    calls = [] if client.dialect == "chat" else hear(client.dialect, frames).calls
    return [json.loads(arguments) if isinstance(arguments, str) else arguments for _, arguments in calls]


def check(run, *, may_succeed, must_succeed, where):
    assert run.exchange.done, where
    frames = frames_of(run)
    heard = hear(run.client.dialect, frames)
    if "success" in heard.endings or must_succeed:
        assert may_succeed, where
        assert (heard.text, heard.calls, heard.endings) == ("Øyeblikk", [["get_weather", OSLO]], ["success"]), where
    else:
        assert heard.endings == ["error"], where
        assert run.status in (200, 502), where
        assert finished_calls(run.client, frames) in ([], [OSLO]), where


@either_way
@each_provider
def test_a_stream_cut_at_any_byte(upstream, cut_off):
    frames, finish = ANSWER.frames(upstream), where_it_finishes(upstream)
    data = b"".join(frames)
    for position, client in cuts(frames, cut_off.__name__):
        run = cut_off(Run(ROUTER, client, f"{upstream}-stream").respond().feed(data[:position]))
        check(run, may_succeed=position >= finish, must_succeed=position == len(data), where=f"{client} at {position}")


@either_way
@each_provider
def test_a_json_answer_cut_at_any_byte(upstream, cut_off):
    data = json.dumps(ANSWER.body(upstream), ensure_ascii=False).encode()
    for position, client in cuts([data], cut_off.__name__):
        run = cut_off(Run(ROUTER, client, f"{upstream}-json").respond().feed(data[:position]))
        is_whole = position == len(data)
        check(run, may_succeed=is_whole, must_succeed=is_whole and cut_off is Run.end, where=f"{client} at {position}")


@either_way
@pytest.mark.parametrize("dialect", ["responses", "messages"])
def test_terminal_repair_completes_only_a_clean_end_between_whole_items(dialect, cut_off):
    answer = Answer(Reasoning("Hm.", None), "Hi", Call(arguments=OSLO))
    *frames, _terminal = answer.frames("responses")
    ends = dict(zip(itertools.accumulate(map(len, frames)), frames, strict=True))
    _after_reasoning, *whole_at = (end for end, frame in ends.items() if b"output_item.done" in frame)
    data = b"".join(frames)
    near_an_end = {end + step for end in ends for step in range(-4, 40)} & set(range(len(data) + 1))
    for position in range(len(data) + 1) if os.environ.get("EVERY_CLIENT") else sorted(near_an_end):
        run = Run(ROUTER, Client(dialect, "stream"), "responses-terminal").respond().feed(data[:position])
        endings = heard_by(cut_off(run)).endings
        if cut_off is Run.end and position in whole_at:
            assert endings == ["success"], position
        elif cut_off is Run.reset or len(data[:position].rstrip()) + len(b"\n\n") not in whole_at:
            assert endings == ["error"], (position, data[:position][-40:])


@each_provider
def test_any_one_frame_turned_to_garbage(upstream):
    frames = ANSWER.frames(upstream)
    # A relayed Responses client is left out: it takes the whole answer from the terminal event.
    clients = [client for client in WITH_TOOLS if not client.dialect == upstream == "responses"]
    for index, client in itertools.product(range(len(frames)), clients):
        damaged = [*frames[:index], frames[index].replace(b'":', b'"\xff', 1), *frames[index + 1 :]]
        heard = heard_by(Run(ROUTER, client, f"{upstream}-stream").answered(*damaged))
        if heard.endings[-1] != "error":
            assert (heard.text, heard.calls) == ("Øyeblikk", [["get_weather", OSLO]]), f"{client} at frame {index}"


@pytest.mark.parametrize("upstream", ["chat", "responses", "messages", "ollama"])  # Gemini's ends with its body
@pytest.mark.parametrize("junk", [{"choices": [None]}, {"type": "message_start"}, {"message": "bye"}])
def test_nothing_after_an_ending_can_spoil_the_answer(upstream, junk):
    after = (b"%b\n" if upstream == "ollama" else b"data: %b\n\n") % json.dumps(junk).encode()
    *frames, ending = ANSWER.frames(upstream)
    for client in WITH_TOOLS:
        run = Run(ROUTER, client, f"{upstream}-model").answered(*frames, ending + after, after)
        assert run.exchange.report.outcome == "tool_calls", client


@either_way
def test_an_array_that_lacks_only_its_bracket_gets_one(cut_off):
    events = ANSWER.events("gemini")
    run = Run(ROUTER, Client("gemini", "array"), "gemini-model").respond()
    assert len(json.loads(cut_off(run.feed(json.dumps(events).encode()[:-1] + b"\r\n")).received)) == len(events)
