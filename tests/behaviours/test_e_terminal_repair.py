"""A Responses stream with no terminal event is completed if it is whole, and failed if it is not."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.behaviours.checks import HELLO, OSLO, TOOL_TURN, done_markers, edited, exchange_line, terminal
from tests.support import PATIENCE
from tests.support.answers import DONE, Answer, Call, Reasoning, frame, streamed
from tests.support.provider import CLOSE, HANG, RESET
from tests.support.raw import events, payloads, read_until

*WHOLE, COMPLETED = TOOL_TURN.events("responses")
*BEFORE_LAST, LAST = WHOLE
OUTPUT = COMPLETED["response"]["output"]
# Codex gives up on these codes, and retries any other.
FATAL_CODES = ("context_length_exceeded", "insufficient_quota", "invalid_prompt")


def without_terminal(*parts):
    return Answer(*parts).events("responses")[:-1]


def last_item(**changes):
    return [*BEFORE_LAST, LAST | {"item": LAST["item"] | changes}]


def item_pair(index, item):
    return [
        {"type": f"response.output_item.{stage}", "output_index": index, "item": item} for stage in ("added", "done")
    ]


@pytest.fixture
def relay(client, provider):
    def relay(*steps, model="responses-terminal"):
        provider.script(streamed("responses", *steps))
        return client.post("responses", model, stream=True)

    return relay


@pytest.mark.parametrize("status", ["completed", "incomplete", "failed"])
def test_21_a_real_terminal_always_passes(relay, status):
    real = COMPLETED | {"type": f"response.{status}", "response": COMPLETED["response"] | {"status": status}}
    assert terminal(relay(*BEFORE_LAST, real)) == real


@pytest.mark.parametrize("model", ["responses-terminal", "deepseek-v4-pro"])
@pytest.mark.parametrize("steps", [WHOLE, without_terminal("Hello")], ids=["tool-turn", "text"])
def test_21_a_whole_answer_is_completed(relay, model, steps):
    assert terminal(relay(*steps, model=model))["type"] == "response.completed"


def test_21_without_the_repair_no_terminal_means_failed(relay):
    assert terminal(relay(*WHOLE, model="responses-model"))["type"] == "response.failed"


@pytest.mark.parametrize(
    "steps",
    [
        pytest.param(WHOLE[2:], id="never-created"),
        pytest.param(BEFORE_LAST, id="item-left-open"),
        pytest.param(last_item(id="fc_other"), id="closed-with-another-id"),
        pytest.param([*BEFORE_LAST, LAST | {"item": OUTPUT[1] | {"id": "fc_2"}}], id="closed-as-another-type"),
        pytest.param(last_item(status="incomplete"), id="not-completed"),
        pytest.param(last_item(call_id=""), id="no-call-id"),
        pytest.param(last_item(name=""), id="no-name"),
        pytest.param(last_item(arguments='{"city": "Os'), id="cut-arguments"),
        pytest.param(last_item(arguments="[1]"), id="arguments-not-an-object"),
        pytest.param(edited(WHOLE, ("assistant", "user")), id="message-of-another-role"),
        pytest.param(edited(WHOLE, ("output_text", "input_text")), id="message-of-other-content"),
    ],
)
def test_21_an_answer_that_is_not_whole_fails(relay, steps):
    assert terminal(relay(*steps))["type"] == "response.failed"


def test_21_an_answer_with_no_item_is_not_whole(relay):
    response = relay(*WHOLE[:2])
    assert response.status_code == 502 or terminal(response)["type"] == "response.failed"


@pytest.mark.parametrize(
    "steps",
    [
        pytest.param([*BEFORE_LAST, b"data: {not json}\n\n", LAST], id="unparseable-data"),
        pytest.param([*WHOLE, LAST], id="closed-twice"),
        pytest.param([*WHOLE, *item_pair(2, LAST["item"])], id="repeated-index"),
        pytest.param([*WHOLE, LAST | {"output_index": 3}], id="unmatched-index"),
        pytest.param(
            [*WHOLE, *item_pair(3, {"type": "web_search_call", "id": "ws_1", "status": "completed"})], id="other-type"
        ),
        pytest.param([*WHOLE, b'event: response.output_item.added\ndata: {"type": "resp'], id="half-a-frame"),
    ],
)
def test_22_anything_irregular_makes_the_answer_not_whole(relay, steps):
    response = relay(*steps)
    *_, last, marker = payloads(response.text)
    assert ('"response.failed"' in last, marker) == (True, "[DONE]")
    assert "response.completed" not in response.text


@pytest.mark.parametrize("ending", [[], [DONE, HANG]], ids=["end-of-body", "early-done"])
def test_23_the_added_terminal_holds_the_closed_items_and_the_next_number(relay, log, ending):
    response = relay(*WHOLE, *ending)
    last = terminal(response)
    assert events(response)[:-1] == WHOLE
    assert (last["type"], last["sequence_number"]) == ("response.completed", len(WHOLE))
    assert (last["response"]["id"], last["response"]["status"]) == ("resp_scripted", "completed")
    assert last["response"]["output"] == OUTPUT
    assert done_markers(response) == 1
    assert log.wait_for("responses>responses.*repairs=")


def test_23_items_that_closed_out_of_order_are_held_in_index_order(relay):
    first, second = item_pair(0, OUTPUT[1]), item_pair(1, OUTPUT[2])
    last = terminal(relay(WHOLE[0], first[0], *second, first[1]))
    assert (last["type"], last["response"]["output"]) == ("response.completed", OUTPUT[1:])


def test_23_a_failure_is_retryable_and_holds_what_did_close(relay):
    last = terminal(relay(*BEFORE_LAST))
    assert (last["type"], last["sequence_number"]) == ("response.failed", len(BEFORE_LAST))
    assert (last["response"]["status"], last["response"]["output"]) == ("failed", OUTPUT[:2])
    assert last["response"]["error"]["code"] not in (None, *FATAL_CODES)


def test_23_an_answer_that_ends_on_reasoning_is_not_whole(relay):
    assert terminal(relay(*without_terminal("Hello", Reasoning("And now", None))))["type"] == "response.failed"


def test_23_half_a_frame_is_dropped(relay):
    response = relay(*BEFORE_LAST, frame("responses", LAST)[:60])
    assert events(response)[:-1] == BEFORE_LAST
    assert terminal(response)["type"] == "response.failed"


def test_24_silence_completes_only_a_whole_answer_that_ends_on_a_call(client, provider):
    """The cases run side by side, because each sits through five seconds of silence."""
    two_calls = without_terminal(Call(arguments=OSLO), Call(arguments=OSLO, id="call_2"))
    pause_at = len(without_terminal(Call(arguments=OSLO)))
    keep_alive = WHOLE[1] | {"sequence_number": pause_at}
    scripts = {
        "stalled": [*WHOLE, HANG],
        "late terminal": [*WHOLE, 5.8, COMPLETED],
        "after text": [*without_terminal("Hello"), HANG],
        "not whole": [*BEFORE_LAST, HANG],
        "restarted": [*two_calls[:pause_at], 3, keep_alive, 3, *two_calls[pause_at:]],
    }
    provider.always(lambda request: streamed("responses", *scripts[request.json["input"]]))

    def ending(case):
        return terminal(client.post("responses", "responses-terminal-idle", stream=True, input=case))

    with ThreadPoolExecutor(len(scripts)) as pool:
        got = dict(zip(scripts, pool.map(ending, scripts), strict=True))

    assert {case: last["type"].removeprefix("response.") for case, last in got.items()} == {
        "stalled": "completed",
        "late terminal": "completed",
        "after text": "failed",
        "not whole": "failed",
        "restarted": "completed",
    }
    assert got["stalled"]["response"]["output"] == OUTPUT
    assert got["late terminal"] == got["stalled"]
    assert len(got["restarted"]["response"]["output"]) == 2
    stalled = next(request for request in provider.requests if request.json["input"] == "stalled")
    assert stalled.abandoned.wait(PATIENCE)


def test_24_a_client_that_leaves_is_not_given_a_completion(client, provider, log):
    provider.script(streamed("responses", *WHOLE, HANG))
    with client.open("responses", "responses-terminal") as response:
        read_until(response.iter_bytes(), frame("responses", LAST))
    assert provider.request.abandoned.wait(PATIENCE)
    assert "terminal" not in exchange_line(log, "responses", "responses").partition("repairs=")[2]


@pytest.mark.parametrize("fault", [RESET, CLOSE])
@pytest.mark.parametrize("steps", [BEFORE_LAST, WHOLE], ids=["mid-item", "between-items"])
def test_25_a_reset_gives_failed_then_done_and_no_resend(client, provider, steps, fault):
    heard = threading.Event()
    provider.always(streamed("responses", *steps, heard, fault))
    with client.open("responses", "responses-terminal") as response:
        chunks = response.iter_bytes()
        read_until(chunks, frame("responses", steps[-1]))
        heard.set()
        failed, marker = payloads(b"".join(chunks).decode())
    assert (json.loads(failed)["type"], marker) == ("response.failed", "[DONE]")
    assert len(provider.requests) == 1


def test_25_an_endless_frame_is_cut_off(relay, provider):
    response = relay(*HELLO.events("responses")[:5], b'data: {"delta": "', b"x" * (32 * 1024 * 1024), HANG)
    assert terminal(response)["type"] == "response.failed"
    assert provider.request.abandoned.wait(PATIENCE)
