"""Answers reach the client in its own envelope."""

import json

import pytest

from tests.behaviours.checks import (
    HELLO,
    OSLO,
    TOOL_TURN,
    bodies,
    both_modes,
    each_client,
    each_provider,
    final_response,
    is_stream,
    item_types,
    terminal,
    text_of,
)
from tests.support.answers import DONE, Answer, Call, Reasoning, chat_chunk, streamed
from tests.support.provider import Reply
from tests.support.raw import PROMPT, credentials, error_message, events, request_body

VERTEX = "https://europe-west4-aiplatform.googleapis.com/v1/projects/p/locations/europe-west4/publishers/google/models"
CLOUD_CODE = "https://cloudcode-pa.googleapis.com/v1internal"
other_clients = pytest.mark.parametrize("dialect", ["responses", "messages", "gemini", "ollama"])


def gemini_method(stream):
    return "streamGenerateContent?alt=sse" if stream else "generateContent"


@both_modes
@each_provider
@each_client
def test_01_the_client_gets_its_own_mode_when_the_provider_answers_in_the_other(
    client, provider, dialect, upstream, stream
):
    provider.script(HELLO.reply(upstream, not stream))
    response = client.post(dialect, f"{upstream}-model", stream=stream)
    assert text_of(dialect, response) == "Hello there"
    assert is_stream(response) == stream
    assert ('"choices"' in response.text) == (dialect == "chat")


@both_modes
@each_client
def test_02_text_reasoning_calls_finish_model_and_usage_survive(sdks, provider, dialect, stream):
    provider.script(TOOL_TURN)
    got = sdks.ask(dialect, "chat-model", stream=stream)
    assert (got.text, got.reasoning, got.calls) == ("One moment.", "I should look it up.", [("get_weather", OSLO)])
    assert (got.finish, got.model, got.usage) == ("tool_calls", "served-model", (12, 5))


@both_modes
@other_clients
def test_02_an_answer_that_names_no_model_gets_the_requested_one(sdks, provider, dialect, stream):
    provider.script(Answer("Hello", model=None))
    assert sdks.ask(dialect, "chat-model", stream=stream).model == "chat-model"


@both_modes
def test_02_every_part_is_kept_in_order(client, provider, stream):
    parts = (
        Reasoning("First thought."),
        "First words.",
        Call(arguments=OSLO),
        Reasoning("Second thought."),
        "Last words.",
    )
    provider.script(Answer(*parts))
    output = final_response(client.post("responses", "messages-model", stream=stream))
    assert item_types(output) == ["reasoning", "message", "function_call", "reasoning", "message"]

    provider.script(Answer(*parts).reply("responses", stream))
    blocks = client.post("messages", "responses-model", stream=False).json()["content"]
    assert [block["type"] for block in blocks] == ["thinking", "text", "tool_use", "thinking", "text"]
    assert [block["text"] for block in blocks if "text" in block] == ["First words.", "Last words."]
    assert all(block["signature"] for block in blocks if block["type"] == "thinking")


@both_modes
def test_03_vertex_gets_bare_candidates(client, provider, stream):
    provider.script(HELLO)
    body = request_body("gemini", None, stream)
    response = client.http.post(f"{VERTEX}/chat-model:{gemini_method(stream)}", json=body, headers=credentials("chat"))
    assert text_of("gemini", response) == "Hello there"
    assert not any("response" in body for body in bodies(response))


@both_modes
def test_03_the_vertex_sdk_reads_a_translated_answer(sdks, provider, stream):
    provider.script(TOOL_TURN)
    got = sdks.ask("vertex", "chat-model", stream=stream)
    assert (got.text, got.calls) == ("One moment.", [("get_weather", OSLO)])


@both_modes
@pytest.mark.parametrize("upstream", ["chat", "gemini"])
def test_03_cloud_code_is_unwrapped_on_the_way_up_and_wrapped_on_the_way_back(client, provider, upstream, stream):
    provider.script(HELLO)
    body = {"model": f"{upstream}-model", "project": "p", "request": request_body("gemini", None, stream)}
    response = client.http.post(f"{CLOUD_CODE}:{gemini_method(stream)}", json=body, headers=credentials("chat"))
    assert response.status_code == 200, response.text
    candidates = [body["response"]["candidates"][0] for body in bodies(response)]
    parts = [part for candidate in candidates for part in candidate.get("content", {}).get("parts", [])]
    assert "".join(part["text"] for part in parts) == "Hello there"
    assert candidates[-1]["finishReason"] == "STOP"
    assert PROMPT.encode() in provider.request.body
    assert not {"request", "project"} & provider.request.json.keys()


@both_modes
def test_04_usage_is_converted(client, provider, stream):
    provider.always(HELLO)
    usage = final_response(client.post("responses", "chat-model", stream=stream))["usage"]
    assert (usage["input_tokens"], usage["output_tokens"], usage["total_tokens"]) == (12, 5, 17)
    assert usage["input_tokens_details"]["cached_tokens"] == 3
    assert usage["output_tokens_details"]["reasoning_tokens"] == 2

    usage = [body for body in bodies(client.post("messages", "chat-model", stream=stream)) if "usage" in body][-1][
        "usage"
    ]
    assert (usage["input_tokens"], usage["cache_read_input_tokens"], usage["output_tokens"]) == (9, 3, 5)

    usage = bodies(client.post("gemini", "chat-model", stream=stream))[-1]["usageMetadata"]
    assert (usage["promptTokenCount"], usage["cachedContentTokenCount"]) == (12, 3)
    assert (usage["candidatesTokenCount"], usage["thoughtsTokenCount"], usage["totalTokenCount"]) == (3, 2, 17)


@both_modes
@pytest.mark.parametrize(
    ("dialect", "answer", "field", "expected"),
    [
        ("messages", Answer("Cut", finish="length"), "stop_reason", "max_tokens"),
        ("gemini", Answer("Cut", finish="length"), "finishReason", "MAX_TOKENS"),
        ("ollama", Answer("Cut", finish="length"), "done_reason", "length"),
        ("gemini", Answer("Cut", finish="filter"), "finishReason", "SAFETY"),
        ("gemini", TOOL_TURN, "finishReason", "STOP"),
    ],
)
def test_05_finish_reasons_take_the_clients_names(client, provider, dialect, answer, field, expected, stream):
    provider.script(answer)
    assert f'"{field}": "{expected}"' in json.dumps(bodies(client.post(dialect, "chat-model", stream=stream)))


@both_modes
@pytest.mark.parametrize(("finish", "reason"), [("length", "max_output_tokens"), ("filter", "content_filter")])
def test_05_a_cut_off_is_an_incomplete_response(client, provider, finish, reason, stream):
    provider.script(Answer("Cut", finish=finish))
    response = final_response(client.post("responses", "chat-model", stream=stream))
    assert (response["status"], response["incomplete_details"]) == ("incomplete", {"reason": reason})


@pytest.mark.parametrize(("sent", "arguments"), [(OSLO, OSLO), ("", {})], ids=["filled", "empty"])
def test_06_arguments_are_a_string_or_an_object_as_the_client_expects(client, provider, sent, arguments):
    provider.always(Answer(Call(arguments=sent)))

    def body(dialect, model="chat-model"):
        return client.post(dialect, model, stream=False).json()

    chat_call = body("chat", "responses-model")["choices"][0]["message"]["tool_calls"][0]
    assert json.loads(chat_call["function"]["arguments"]) == arguments
    assert json.loads(body("responses")["output"][0]["arguments"]) == arguments
    assert body("messages")["content"][0]["input"] == arguments
    assert body("gemini")["candidates"][0]["content"]["parts"][0]["functionCall"]["args"] == arguments
    assert body("ollama")["message"]["tool_calls"][0]["function"]["arguments"] == arguments


@pytest.mark.parametrize("dialect", ["messages", "gemini", "ollama"])
def test_06_unparseable_arguments_are_reported(client, provider, dialect):
    provider.script(Answer(Call(arguments="city = Oslo")))
    response = client.post(dialect, "chat-model", stream=False)
    assert response.status_code == 502, response.text
    assert "argument" in error_message(dialect, response)


@both_modes
def test_06_a_truncated_call_is_never_presented_as_finished(client, provider, stream):
    provider.always(Answer("One moment.", Call(arguments='{"city": "Os'), finish="length"))
    response = final_response(client.post("responses", "chat-model", stream=stream))
    assert response["status"] == "incomplete"
    assert not [
        item for item in response["output"] if item["type"] == "function_call" and item["status"] == "completed"
    ]
    for dialect, call in {"messages": "tool_use", "gemini": "functionCall", "ollama": "tool_calls"}.items():
        response = client.post(dialect, "chat-model", stream=stream)
        assert text_of(dialect, response) == "One moment."
        assert f'"{call}"' not in response.text


def test_07_folding_joins_tool_fragments_by_index_and_takes_late_usage(sdks, provider):
    def fragment(index, arguments):
        return chat_chunk({"tool_calls": [{"index": index, "function": {"arguments": arguments}}]})

    def opening(index, arguments):
        function = {"name": "get_weather", "arguments": arguments}
        return chat_chunk({"tool_calls": [{"index": index, "id": f"call_{index}", "function": function}]})

    *_, finish, usage = TOOL_TURN.events("chat")
    steps = opening(0, '{"city":'), opening(1, '{"ci'), fragment(0, '"Oslo"}'), fragment(1, 'ty":"Bergen"}')
    provider.always(streamed("chat", *steps, finish, 0.05, usage, DONE))
    for dialect in ("chat", "messages"):
        got = sdks.ask(dialect, "chat-model", stream=False)
        assert got.calls == [("get_weather", OSLO), ("get_weather", {"city": "Bergen"})]
        assert got.usage == (12, 5)


@each_client
@pytest.mark.parametrize(("stated", "status"), [({"code": 429}, 429), ({}, 502)])
def test_07_an_error_frame_in_a_fold_gives_its_own_status_or_502(client, provider, dialect, stated, status):
    provider.script(streamed("chat", chat_chunk({"content": "Hel"}), {"error": {"message": "It broke", **stated}}))
    response = client.post(dialect, "chat-model", stream=False)
    assert response.status_code == status
    assert "It broke" in error_message(dialect, response)


@both_modes
@each_client
def test_07_a_stream_with_no_usable_frame_is_a_502(client, provider, dialect, stream):
    provider.script(streamed("chat", b": warming up\n\n", DONE))
    response = client.post(dialect, "chat-model", stream=stream)
    assert response.status_code == 502, response.text
    assert error_message(dialect, response)


@both_modes
@pytest.mark.parametrize("dialect", ["chat", "messages"])
@pytest.mark.parametrize("content_type", [None, "text/plain"])
@pytest.mark.parametrize("sends_stream", [False, True], ids=["from-json", "from-stream"])
def test_08_the_first_bytes_decide_when_the_header_does_not(
    client, provider, dialect, content_type, sends_stream, stream
):
    provider.script(HELLO.reply("chat", sends_stream, content_type=content_type))
    response = client.post(dialect, "chat-model", stream=stream)
    assert text_of(dialect, response) == "Hello there"
    assert is_stream(response) == stream


def test_08_first_bytes_that_come_one_by_one_still_decide(client, provider):
    body = b"".join(HELLO.frames("chat"))
    provider.script(Reply(b"\n", 0.02, body[:1], 0.02, body[1:3], 0.02, body[3:], content_type=None))
    response = client.post("responses", "chat-model", stream=True)
    assert text_of("responses", response) == "Hello there"
    assert (events(response)[0]["type"], terminal(response)["type"]) == ("response.created", "response.completed")
