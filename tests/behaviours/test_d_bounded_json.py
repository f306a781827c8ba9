"""`upstream = "json"`: the provider is asked for one JSON answer, whatever the client asked for."""

import json
import re
import threading

import pytest

from tests.behaviours.checks import (
    HELLO,
    TOOL_TURN,
    both_modes,
    done_markers,
    each_client,
    each_provider,
    final_response,
    item_types,
    terminal,
    text_of,
)
from tests.support import CLIENT_KEY, PATIENCE, PROVIDER_KEY
from tests.support.answers import Answer, Reasoning
from tests.support.provider import CLOSE, HANG, Reply
from tests.support.proxy import Proxy
from tests.support.raw import PROMPT, RawClient, error_message, events, of_type, payloads, read_until, request_body

JSON = "application/json"
BODY = json.dumps(HELLO.body("responses")).encode()


def kinds(events):
    return [event["type"].removeprefix("response.") for event in events]


@each_provider
@each_client
def test_16_the_provider_is_asked_for_json_and_the_client_still_gets_a_stream(client, provider, dialect, upstream):
    provider.script(HELLO)
    assert text_of(dialect, client.post(dialect, f"{upstream}-json", stream=True)) == "Hello there"
    assert not provider.request.stream
    assert "stream_options" not in provider.request.json


def test_16_the_model_is_matched_after_routing_has_chosen_the_dialect(client, provider):
    provider.always(HELLO)
    client.post("responses", "to-deepseek-flash", stream=True)
    client.post("chat", "to-deepseek-flash", stream=True)
    assert [(request.dialect, request.stream) for request in provider.requests] == [
        ("responses", False),
        ("chat", True),
    ]


def test_17_a_streaming_client_gets_the_full_event_sequence(client, provider):
    provider.script(TOOL_TURN)
    response = client.post("responses", "responses-json", stream=True)
    got, output = events(response), TOOL_TURN.body("responses")["output"]
    assert got[0]["type"] == "response.created"
    assert (got[0]["response"]["status"], got[0]["response"]["output"]) == ("in_progress", [])
    assert [event["output_index"] for event in of_type(got, "response.output_item.added")] == [0, 1, 2]
    closed = of_type(got, "response.output_item.done")
    assert [(event["output_index"], event["item"]) for event in closed] == list(enumerate(output))
    assert {"output_text.delta", "function_call_arguments.delta"} <= set(kinds(got))
    assert terminal(response)["response"]["output"] == output
    assert [event["sequence_number"] for event in got] == list(range(len(got)))
    assert re.findall("^event: (.*)$", response.text, re.MULTILINE) == [event["type"] for event in got]
    assert done_markers(response) == 1


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"status": "failed", "error": {"code": "server_error", "message": "It broke"}}, "response.failed"),
        ({"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}}, "response.incomplete"),
        ({"status": "finished"}, "response.completed"),
        ({"status": None}, "response.completed"),
    ],
)
def test_17_failed_and_incomplete_are_kept_and_anything_else_is_completed(client, provider, fields, expected):
    provider.script(Reply.json(HELLO.body("responses") | fields))
    last = terminal(client.post("responses", "responses-json", stream=True))
    assert (last["type"], f"response.{last['response']['status']}") == (expected, expected)


def test_17_one_sequence_serves_sse_and_websocket_and_other_clients_get_json(client, provider):
    provider.always(TOOL_TURN)
    with client.websocket() as socket:
        assert socket.turn("responses-json") == events(client.post("responses", "responses-json", stream=True))
    assert client.post("responses", "responses-json", stream=False).json() == TOOL_TURN.body("responses")
    assert [request.stream for request in provider.requests] == [False] * 3


def test_17_item_ids_and_the_reasoning_fallback_apply_to_the_body_first(client, provider):
    body = Answer(Reasoning("The answer is 4.", None)).body("responses")
    body["output"][0]["id"] = "0d9f1c52-7e0b-4d0e-9f55-3a1b2c3d4e5f"
    provider.script(Reply.json(body))
    response = client.post("responses", "deepseek-v4-flash", stream=True)
    assert text_of("responses", response) == "The answer is 4."
    assert final_response(response)["output"][0]["id"].startswith("rs_")
    assert "0d9f1c52" not in response.text


@each_client
def test_18_no_first_byte_in_time_is_an_error_in_the_clients_envelope(client, provider, dialect):
    provider.script(Reply(before=[HANG]))
    response = client.post(dialect, "responses-json-first-byte", stream=True)
    assert response.status_code == 504
    assert error_message(dialect, response)
    assert provider.request.abandoned.wait(PATIENCE)


@pytest.mark.parametrize("fault", [HANG, CLOSE])
def test_18_a_partial_body_is_never_parsed(client, provider, fault):
    provider.script(Reply(BODY, fault, content_type=JSON))
    response = client.post("responses", "responses-json-idle", stream=True)
    assert response.status_code in (502, 504), response.text
    assert "Hello" not in error_message("responses", response)


@pytest.mark.parametrize(
    "reply",
    [Reply(BODY, before=[0.7], content_type=JSON), Reply(0.7, BODY, content_type=JSON)],
    ids=["before-headers", "after-headers"],
)
def test_18_the_idle_clock_starts_at_the_first_byte(client, provider, reply):
    provider.script(reply)
    assert text_of("responses", client.post("responses", "responses-json-idle", stream=True)) == "Hello there"


def test_18_an_answer_over_32_mib_is_an_error(client, provider):
    provider.script(Answer("x" * (32 * 1024 * 1024 + 1)))
    response = client.post("responses", "responses-json", stream=True)
    assert response.status_code == 502
    assert error_message("responses", response)


@pytest.mark.parametrize(("items", "status"), [(10_000, 200), (10_001, 502)])
def test_18_an_answer_may_have_10000_items(client, provider, items, status):
    provider.script(Answer(*["x"] * items))
    assert client.post("responses", "responses-json", stream=False).status_code == status


def test_19_a_waiting_client_gets_its_opening_event_and_keep_alives_under_one_id(client, provider):
    answered = threading.Event()
    provider.script(HELLO.reply("responses", False, before=[answered]))
    with client.open("responses", "responses-json-keepalive") as response:
        chunks = response.iter_bytes()
        waiting = b"".join(read_until(chunks, b"event: response.in_progress") for _ in range(3))
        answered.set()
        *got, marker = payloads((waiting + b"".join(chunks)).decode())
    got = [json.loads(payload) for payload in got]
    assert (kinds(got)[0], kinds(got)[-1], marker) == ("created", "completed", "[DONE]")
    assert kinds(got).count("created") == 1
    assert item_types(got[-1]["response"]) == ["message"]
    assert len({event["response"]["id"] for event in got if "response" in event}) == 1
    assert [event["sequence_number"] for event in got] == list(range(len(got)))


def test_19_deepseek_flash_is_bounded_with_no_configuration(provider):
    provider.script(HELLO)
    with Proxy(provider=provider) as proxy, RawClient(proxy) as client:
        response = client.http.post(
            "https://api.deepseek.com/responses",
            json=request_body("responses", "deepseek-v4-flash", True),
            headers={"authorization": f"Bearer {CLIENT_KEY}"},
        )
    assert terminal(response)["type"] == "response.completed"
    assert text_of("responses", response) == "Hello there"
    assert not provider.request.stream
    assert provider.request.headers["authorization"] == f"Bearer {CLIENT_KEY}"


@pytest.mark.parametrize("model", ["to-deepseek-live", "deepseek-v4-pro"])
def test_19_upstream_stream_and_other_models_get_live_tokens(client, provider, model):
    provider.script(HELLO)
    assert text_of("responses", client.post("responses", model, stream=True)) == "Hello there"
    assert provider.request.stream


@each_client
@pytest.mark.parametrize("model", ["deepseek-v4-flash", "deepseek-v4-pro"])
def test_20_only_responses_clients_use_deepseeks_responses_endpoint(client, provider, dialect, model):
    provider.script(HELLO)
    assert text_of(dialect, client.post(dialect, model, stream=True)) == "Hello there"
    request = provider.request
    assert (request.tls, request.host) == (True, "api.deepseek.com")
    assert request.target == ("/responses" if dialect == "responses" else "/chat/completions")
    assert request.headers["authorization"] == f"Bearer {PROVIDER_KEY}"


@both_modes
def test_20_deepseek_is_never_asked_to_remember_a_response(client, provider, stream):
    provider.always(HELLO)
    first = final_response(client.post("responses", "deepseek-v4-pro", stream=stream))
    client.post("responses", "deepseek-v4-pro", stream=stream, previous_response_id=first["id"], input="And tomorrow?")
    second = provider.requests[1]
    assert not second.json.get("previous_response_id")
    assert re.search(f"{re.escape(PROMPT)}.*Hello there.*And tomorrow", second.body.decode())


def test_20_deepseek_gets_each_tool_result_next_to_its_call(client, provider):
    provider.script(HELLO)
    history = [
        {"role": "user", "content": PROMPT},
        {"type": "function_call", "call_id": "call_1", "name": "get_weather", "arguments": "{}"},
        {"role": "developer", "content": "The call was approved."},
        {"type": "function_call_output", "call_id": "call_1", "output": "Sunny"},
    ]
    client.post("responses", "deepseek-v4-pro", stream=True, input=history)
    sent = [item.get("type") for item in provider.request.json["input"]]
    assert sent[sent.index("function_call") + 1] == "function_call_output"
    assert b"The call was approved." in provider.request.body
