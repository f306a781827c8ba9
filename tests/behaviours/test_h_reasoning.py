"""Answers that hold only reasoning, and reasoning that must go back to its provider."""

import pytest

from tests.behaviours.checks import (
    HELLO,
    OSLO,
    both_modes,
    each_client,
    edited,
    exchange_line,
    final_response,
    item_types,
    terminal,
    text_of,
)
from tests.support.answers import DONE, SIGNATURE, Answer, Call, Reasoning, chat_chunk, streamed
from tests.support.provider import Reply
from tests.support.raw import PROMPT, events, of_type

THOUGHT = "  The answer is 4.\n"
ONLY_REASONING = Answer(Reasoning(THOUGHT, None))
FALLBACK_MODELS = [
    "chat-model",
    "messages-model",
    "gemini-model",
    "ollama-model",
    "deepseek-v4-flash",
    "deepseek-v4-pro",
]
HISTORY_WITHOUT_REASONING = [
    {"role": "user", "content": "Is it raining?"},
    {
        "role": "assistant",
        "content": None,
        "tool_calls": [{"id": "call_1", "type": "function", "function": {"name": "get_weather", "arguments": "{}"}}],
    },
    {"role": "tool", "tool_call_id": "call_1", "content": "Sunny"},
]


def assistant_turns(request):
    return [message for message in request.json["messages"] if message["role"] == "assistant"]


def function_call_parts(request):
    return [part for content in request.json["contents"] for part in content["parts"] if "functionCall" in part]


@pytest.mark.parametrize("model", FALLBACK_MODELS)
def test_36_reasoning_alone_becomes_a_message_at_the_next_index(client, provider, model):
    provider.script(ONLY_REASONING)
    response = client.post("responses", model, stream=True)
    got, final = events(response), final_response(response)
    stages = [
        (event["type"].rpartition(".")[2], event["output_index"], event["item"]["type"])
        for event in got
        if "item" in event
    ]
    assert stages == [
        ("added", 0, "reasoning"),
        ("done", 0, "reasoning"),
        ("added", 1, "message"),
        ("done", 1, "message"),
    ]
    assert [event["delta"] for event in of_type(got, "response.output_text.delta")] == [THOUGHT]
    assert [event["sequence_number"] for event in got] == list(range(len(got)))
    assert item_types(final) == ["reasoning", "message"]
    assert final["output"][1]["content"][0]["text"] == THOUGHT
    assert (final["usage"]["input_tokens"], final["usage"]["output_tokens"]) == (12, 5)


@both_modes
@pytest.mark.parametrize("model", ["chat-model", "deepseek-v4-pro"])
@pytest.mark.parametrize(
    ("answer", "text"),
    [
        pytest.param(Answer(Reasoning(" \n", None)), "", id="blank-reasoning"),
        pytest.param(Answer(Reasoning(THOUGHT, None), " "), " ", id="then-one-space"),
        pytest.param(Answer(Reasoning(THOUGHT, None), Call(arguments=OSLO)), "", id="then-a-call"),
        pytest.param(ONLY_REASONING, THOUGHT, id="reasoning-alone"),
    ],
)
def test_37_only_reasoning_that_stands_alone_and_is_not_blank_falls_back(client, provider, model, answer, text, stream):
    provider.script(answer)
    assert text_of("responses", client.post("responses", model, stream=stream)) == text


def test_37_an_empty_delta_opens_nothing(client, provider):
    deltas = {"content": ""}, {"reasoning_content": THOUGHT, "content": ""}, {"content": "", "reasoning_content": ""}
    provider.script(streamed("chat", *map(chat_chunk, deltas), chat_chunk({"content": ""}, "stop"), DONE))
    response = client.post("responses", "chat-model", stream=True)
    assert item_types(final_response(response)) == ["reasoning", "message"]
    assert text_of("responses", response) == THOUGHT


@both_modes
def test_37_the_field_may_be_called_reasoning(client, provider, stream):
    renamed = "reasoning_content", "reasoning"
    if stream:
        provider.script(streamed("chat", *edited(ONLY_REASONING.events("chat"), renamed), DONE))
    else:
        provider.script(Reply.json(edited(ONLY_REASONING.body("chat"), renamed)))
    assert text_of("responses", client.post("responses", "chat-model", stream=stream)) == THOUGHT


@pytest.mark.parametrize("model", ["chat-model", "deepseek-v4-flash", "deepseek-v4-pro"])
def test_38_a_cut_off_ends_with_completed_only_when_the_fallback_fires(client, provider, model):
    provider.script(Answer(Reasoning(THOUGHT, None), finish="length"), Answer("Cut", finish="length"))
    fired, plain = (terminal(client.post("responses", model, stream=True)) for _ in range(2))
    assert (fired["type"], plain["type"]) == ("response.completed", "response.incomplete")
    assert item_types(fired["response"]) == ["reasoning", "message"]
    assert fired["response"]["status"] == "incomplete"
    assert fired["response"]["incomplete_details"] == {"reason": "max_output_tokens"}


@pytest.mark.parametrize("model", ["chat-model", "deepseek-v4-pro"])
def test_38_no_fallback_after_a_filter_stop_or_for_structured_output(client, provider, model):
    provider.script(Answer(Reasoning(THOUGHT, None), finish="filter"), ONLY_REASONING)
    filtered = terminal(client.post("responses", model, stream=True))
    assert (filtered["type"], item_types(filtered["response"])) == ("response.incomplete", ["reasoning"])

    text = {"format": {"type": "json_schema", "name": "sum", "schema": {"type": "object"}}}
    assert item_types(final_response(client.post("responses", model, stream=True, text=text))) == ["reasoning"]


def test_38_no_fallback_after_an_error(client, provider):
    provider.script(streamed("chat", chat_chunk({"reasoning_content": THOUGHT}), 0.1, {"error": {"message": "Broke"}}))
    response = client.post("responses", "chat-model", stream=True)
    assert terminal(response)["type"] == "response.failed"
    assert "output_text" not in response.text


def test_38_reasoning_is_never_passed_off_as_a_compaction_summary(client, provider):
    provider.script(ONLY_REASONING)
    history = [{"role": "user", "content": PROMPT}, {"type": "compaction_trigger"}]
    response = client.post("responses", "chat-model", stream=True, input=history)
    assert response.status_code == 502 or terminal(response)["type"] == "response.failed"
    assert "encrypted_content" not in response.text


@both_modes
@each_client
@pytest.mark.parametrize("upstream", ["chat", "responses"])
def test_39_the_fallback_can_be_set_for_any_client_and_each_use_is_recorded(
    client, provider, log, dialect, upstream, stream
):
    provider.script(ONLY_REASONING)
    assert text_of(dialect, client.post(dialect, f"{upstream}-fallback", stream=stream)) == THOUGHT
    assert log.wait_for(f"{dialect}>{upstream}.*repairs=.*reasoning_fallback")


@pytest.mark.parametrize(
    ("dialect", "model"),
    [
        ("responses", "chat-no-fallback"),
        ("responses", "responses-model"),
        ("messages", "chat-model"),
        ("chat", "chat-model"),
    ],
)
def test_39_the_fallback_is_off_elsewhere_and_can_be_switched_off(client, provider, log, dialect, model):
    provider.script(ONLY_REASONING)
    assert text_of(dialect, client.post(dialect, model, stream=True)) == ""
    assert "reasoning_fallback" not in exchange_line(log, dialect, model.partition("-")[0])


@both_modes
@each_client
def test_40_deepseek_gets_its_reasoning_back_from_every_client(sdks, provider, dialect, stream):
    thought = f"A thought for {dialect}, {stream}."
    provider.script(Answer(Reasoning(thought, None), Call(arguments=OSLO)), HELLO)
    conversation = sdks.conversation(dialect, "deepseek-reasoner", stream=stream)
    conversation.say(PROMPT)
    assert conversation.report("Sunny").text == "Hello there"
    [turn] = assistant_turns(provider.requests[1])
    assert (turn["reasoning_content"], len(turn["tool_calls"])) == (thought, 1)


@pytest.mark.parametrize(("model", "expected"), [("deepseek-v4-pro", " "), ("chat-model", None)])
def test_40_lost_reasoning_is_one_space_only_for_providers_that_require_it(client, provider, model, expected):
    provider.script(HELLO)
    client.post("chat", model, stream=True, messages=HISTORY_WITHOUT_REASONING)
    assert [turn.get("reasoning_content") for turn in assistant_turns(provider.request)] == [expected]


@both_modes
@each_client
def test_41_gemini_gets_its_thought_signature_back_from_every_client(sdks, provider, dialect, stream):
    calls = Call(arguments=OSLO), Call(arguments={"city": "Bergen"}, id="call_2")
    provider.script(Answer(Reasoning("Two cities."), *calls), HELLO)
    conversation = sdks.conversation(dialect, "to-gemini-3", stream=stream)
    conversation.say(PROMPT)
    assert conversation.report("Sunny").text == "Hello there"
    assert [part.get("thoughtSignature") for part in function_call_parts(provider.requests[1])] == [SIGNATURE, None]


def test_41_a_call_that_was_never_signed_gets_the_placeholder(client, provider):
    provider.script(HELLO)
    client.post("chat", "to-gemini-3", stream=True, messages=HISTORY_WITHOUT_REASONING)
    [part] = function_call_parts(provider.request)
    assert part["thoughtSignature"] == "skip_thought_signature_validator"
