"""Responses over WebSocket."""

import json
import re
import threading

import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus

from tests.behaviours.checks import HELLO, OSLO, TOOL_TURN, each_provider, item_types
from tests.support import CLIENT_KEY, PATIENCE
from tests.support.answers import Answer, error_body, streamed
from tests.support.provider import HANG, Reply
from tests.support.proxy import Proxy
from tests.support.raw import PROMPT, RawClient, of_type

HALF_SAID = streamed("chat", *Answer("abandoned turn").frames("chat")[:2], HANG)


def text_of(events):
    return "".join(event["delta"] for event in of_type(events, "response.output_text.delta"))


@pytest.fixture
def socket(client):
    with client.websocket() as socket:
        yield socket


@each_provider
def test_32_each_turn_is_an_ordinary_exchange(socket, provider, log, upstream):
    provider.always(HELLO)
    assert [text_of(socket.turn(f"{upstream}-model")) for _ in range(2)] == ["Hello there"] * 2
    assert [(request.method, request.dialect) for request in provider.requests] == [("POST", upstream)] * 2
    assert log.wait_for(f"responses>{upstream}", 2)


def test_32_with_no_route_only_a_provider_that_speaks_websocket_gets_the_upgrade(provider):
    provider.script(Reply.json({"error": "the provider's own refusal"}, status=403), HELLO)
    with Proxy(provider=provider) as proxy, RawClient(proxy) as client:
        with pytest.raises(InvalidStatus, match="403"), client.websocket():
            pass
        with client.websocket("wss://api.deepseek.com/responses") as socket:
            assert text_of(socket.turn("deepseek-v4-pro")) == "Hello there"
    upgrade, turn = provider.requests
    assert (upgrade.host, upgrade.headers["upgrade"]) == ("api.openai.com", "websocket")
    assert (turn.host, turn.method, turn.headers["authorization"]) == (
        "api.deepseek.com",
        "POST",
        f"Bearer {CLIENT_KEY}",
    )
    assert not {"upgrade", "sec-websocket-key"} & turn.headers.keys()


def test_33_a_turn_goes_upstream_as_a_stream_without_its_type_and_each_event_is_one_frame(socket, provider):
    provider.script(TOOL_TURN)
    assert socket.turn("responses-model", stream=False) == TOOL_TURN.events("responses")
    assert provider.request.json["stream"] is True
    assert "type" not in provider.request.json


def test_33_other_messages_are_ignored(socket, provider):
    provider.script(HELLO)
    for message in ('{"type": "response.processed"}', '{"type": "unheard.of"}', "not JSON", "[]", b"\x00\xff"):
        socket.send(message)
    got = socket.turn("chat-model")
    assert (got[0]["type"], text_of(got), len(provider.requests)) == ("response.created", "Hello there", 1)


def test_33_a_message_over_50_mib_gets_a_413_and_close_code_1009(socket, provider):
    socket.create("chat-model", input="x" * (50 * 1024 * 1024))
    error = socket.receive()
    assert (error["type"], error["status"]) == ("error", 413)
    with pytest.raises(ConnectionClosed) as closed:
        socket.receive()
    assert closed.value.rcvd.code == 1009
    assert not provider.requests


@each_provider
def test_34_a_warm_up_is_answered_locally_and_later_turns_send_only_what_is_new(socket, provider, upstream):
    model = f"{upstream}-model"
    provider.script(TOOL_TURN, Answer("Sunny."))
    warm_up = socket.turn(model, generate=False, input=[{"role": "developer", "content": "Be brief."}])
    assert [event["type"] for event in warm_up] == ["response.created", "response.completed"]
    assert not provider.requests

    first = socket.turn(model, previous_response_id=warm_up[-1]["response"]["id"])[-1]["response"]
    assert item_types(first) == ["reasoning", "message", "function_call"]
    assert json.loads(first["output"][2]["arguments"]) == OSLO
    result = {"type": "function_call_output", "call_id": first["output"][2]["call_id"], "output": "19 degrees"}
    assert text_of(socket.turn(model, previous_response_id=first["id"], input=[result])) == "Sunny."

    sent = provider.requests[1].body.decode()
    assert re.search(f"{re.escape(PROMPT)}.*One moment.*19 degrees", sent)
    assert (sent.count("Be brief."), sent.count(PROMPT)) == (1, 1)
    assert not {"previous_response_id", "generate"} & provider.requests[1].json.keys()


def test_34_an_id_that_we_do_not_hold_is_not_found(socket, provider):
    [error] = socket.turn("chat-model", previous_response_id="resp_forgotten")
    assert (error["type"], error["status"], error["error"]["code"]) == ("error", 400, "previous_response_not_found")
    assert not provider.requests


def test_35_a_new_turn_cancels_the_running_one(socket, provider):
    resumed = threading.Event()
    frames = Answer("abandoned turn").frames("chat")
    provider.script(streamed("chat", *frames[:2], resumed, *frames[2:]), HELLO)
    socket.create("chat-model")
    socket.until("response.output_text.delta")
    socket.create("chat-model")
    provider.wait_for_request(2)
    assert provider.requests[0].abandoned.wait(PATIENCE)
    resumed.set()
    got = socket.until()
    assert (got[0]["type"], got[-1]["type"], text_of(got)) == ("response.created", "response.completed", "Hello there")


def test_35_a_close_cancels_the_running_turn(socket, provider):
    provider.script(HALF_SAID)
    socket.create("chat-model")
    socket.until("response.output_text.delta")
    socket.close()
    assert provider.request.abandoned.wait(PATIENCE)


def test_35_a_failure_is_one_frame_with_allow_listed_headers_and_the_socket_lives_on(socket, provider):
    headers = {"retry-after": "7", "set-cookie": "session=1", "x-internal-node": "a1"}
    provider.script(Reply.json(error_body("chat", 429, "Slow down"), status=429, headers=headers), HELLO)
    [error] = socket.turn("chat-model")
    assert (error["type"], error["status"], error["headers"]["retry-after"]) == ("error", 429, "7")
    assert "Slow down" in error["error"]["message"]
    assert not {"set-cookie", "x-internal-node"} & error["headers"].keys()
    assert text_of(socket.turn("chat-model")) == "Hello there"


@pytest.mark.parametrize(
    "reply",
    [Reply(b'{"output": [', content_type="application/json"), streamed("responses", *HELLO.frames("responses")[:-1])],
    ids=["bad-json", "no-terminal"],
)
def test_35_bad_json_or_a_missing_terminal_is_a_502(socket, provider, reply):
    provider.script(reply)
    last = socket.turn("responses-model")[-1]
    assert (last["type"], last.get("status")) == ("error", 502)
