"""Reasoning goes back intact to its issuer, and to no one else."""

import base64
import json

import pytest

from tests.pitfalls.turns import Agent, assistant, chat_step, text, tool_result, tool_use, user
from tests.support import DIALECTS
from tests.support.answers import SIGNATURE, Answer, Call, Reasoning, error_body, streamed
from tests.support.provider import Reply
from tests.support.raw import PROMPT

THOUGHT = "Oslo needs a look-up."
STEP = Answer(Reasoning(THOUGHT), "One moment.", Call(arguments={"city": "Oslo"}))
ENVELOPE_START = base64.b64encode(b"projector")
CLIENTS_WITH_A_FIELD = ["responses", "messages", "gemini"]

# Written by the first release. Users' histories hold such strings, so they must stay readable.
FROZEN_REASONING = (
    "cHJvamVjdG9yMXsicmVhc29uaW5nIjpbeyJpc3N1ZXIiOiJhbnRocm9waWMiLCJkaWFsZWN0IjoibWVzc2FnZXMiLCJwcm9vZiI6"
    "eyJzaWduYXR1cmUiOiJjMmxuYm1Wa0lHSjVJSFJvWlNCelkzSnBjSFJsWkNCd2NtOTJhV1JsY2c9PSJ9LCJ0ZXh0IjpudWxsfV19"
)
FROZEN_SUMMARY = "cHJvamVjdG9yMXsic3VtbWFyeSI6IlRoZSB0ZXN0cyBwYXNzIG5vdy4ifQ=="

every_client = pytest.mark.parametrize("dialect", DIALECTS)


def assert_came_back(request):
    body = request.json
    assert ENVELOPE_START not in request.body
    match request.dialect:
        case "chat":
            assert body["messages"][1]["reasoning_content"] == THOUGHT
        case "ollama":
            assert body["messages"][1]["thinking"] == THOUGHT
        case "messages":
            assert body["messages"][1]["content"][0] == {
                "type": "thinking",
                "thinking": THOUGHT,
                "signature": SIGNATURE,
            }
        case "responses":
            assert body["input"][1]["encrypted_content"] == SIGNATURE
            assert body["input"][1]["summary"] == [{"type": "summary_text", "text": THOUGHT}]
        case "gemini":
            signed = [part for part in body["contents"][1]["parts"] if "thoughtSignature" in part]
            assert [("functionCall" in part, part["thoughtSignature"]) for part in signed] == [(True, SIGNATURE)]


@every_client
@pytest.mark.parametrize("model", ["deepseek", "opus", "gemini3", "gpt", "local"])
def test_reasoning_returns_to_its_issuer_after_a_turn_elsewhere(wire, dialect, model):
    agent = Agent(dialect)
    agent.turn(wire, model, STEP)
    elsewhere = agent.turn(wire, f"{dialect}-model", Answer("Sunny."))
    assert not [each for each in (THOUGHT.encode(), SIGNATURE.encode(), ENVELOPE_START) if each in elsewhere.body]
    assert b"One moment." in elsewhere.body
    back = agent.turn(wire, model, Answer("Still sunny."))
    if (dialect, model) == ("responses", "deepseek"):
        assert back.json["input"][1]["encrypted_content"] == SIGNATURE
    else:
        assert_came_back(back)


@pytest.mark.parametrize("dialect", CLIENTS_WITH_A_FIELD)
@pytest.mark.parametrize("upstream", DIALECTS)
def test_a_proxy_that_never_saw_the_turn_returns_its_reasoning(client, provider, wire, dialect, upstream):
    agent, model = Agent(dialect), f"{upstream}-model"
    provider.script(Answer(Reasoning(THOUGHT), Call(arguments={"city": f"{dialect} {upstream}"})))
    agent.hear(client.post(dialect, model, stream=False).json())
    assert_came_back(agent.turn(wire, model, Answer("Sunny.")))


@pytest.mark.parametrize("dialect", CLIENTS_WITH_A_FIELD)
def test_an_envelope_stays_behind_when_the_route_is_taken_away(wire, dialect):
    agent = Agent(dialect)
    agent.turn(wire, "kimi", STEP)
    direct = agent.turn(wire, "unrouted", Answer("Sunny."))
    assert ENVELOPE_START not in direct.body
    assert THOUGHT.encode() not in direct.body
    assert (b"skip_thought_signature_validator" in direct.body) == (dialect == "gemini")


def test_remembered_reasoning_is_not_lent_to_another_conversation_with_the_same_call_id(wire):
    agent = Agent("chat")
    agent.turn(wire, "opus", STEP)
    agent.history[0] = user("Another question altogether.")
    assert SIGNATURE.encode() not in agent.turn(wire, "opus", Answer("Sunny.")).body


def test_deepseek_gets_reasoning_and_calls_in_one_message_and_a_placeholder_on_other_turns(wire):
    step = assistant([{"type": "thinking", "thinking": "t", "signature": ""}, tool_use("c1")])
    history = [user("Hi"), assistant("Hello."), user(PROMPT), step, user([tool_result("c1")])]
    _, greeting, _, call, _ = wire.sent("messages", "deepseek", messages=history)["messages"]
    assert greeting["reasoning_content"] == " "
    assert (call["reasoning_content"], call["tool_calls"][0]["id"]) == ("t", "c1")
    assert "reasoning_placeholder" in wire.logged


@pytest.mark.parametrize("model", ["groq", "mistral", "magistral"])
@pytest.mark.parametrize("thought", ["t", ""])
def test_reasoning_content_never_reaches_a_provider_that_refuses_it(wire, model, thought):
    history = chat_step("abcdefghi")
    history[1]["reasoning_content"] = thought
    assert "reasoning_content" not in wire.sent("chat", model, messages=history)["messages"][1]


def test_mistral_gets_its_thinking_back_as_a_content_part(wire):
    content = [{"type": "thinking", "thinking": [text(THOUGHT)]}, text("Sunny.")]
    reply = Answer().body("chat")
    reply["choices"][0]["message"]["content"] = content
    agent = Agent("messages")
    agent.turn(wire, "magistral", Reply.json(reply))
    assert agent.turn(wire, "magistral", Answer("Yes.")).json["messages"][1]["content"] == content


@every_client
def test_thinking_blocks_go_back_unedited_unmerged_and_in_order(wire, dialect):
    blocks = [
        {"type": "thinking", "thinking": " First. ", "signature": "one"},
        {"type": "redacted_thinking", "data": "two"},
        {"type": "thinking", "thinking": "", "signature": "three"},
        tool_use("toolu_1"),
    ]
    agent = Agent(dialect)
    agent.turn(wire, "opus", Reply.json(Answer(Call()).body("messages") | {"content": blocks}))
    assert agent.turn(wire, "opus", Answer("Sunny.")).json["messages"][1]["content"] == blocks


def test_anthropic_gets_no_block_that_another_messages_server_signed(wire):
    agent = Agent("messages")
    agent.turn(wire, "minimax", STEP)
    turn = agent.turn(wire, "opus", Answer("Sunny.")).json["messages"][1]
    assert [block["type"] for block in turn["content"]] == ["text", "tool_use"]
    assert "foreign_reasoning" in wire.logged


def test_a_messages_server_that_does_not_sign_gets_its_own_thinking_back(wire):
    agent = Agent("chat")
    agent.turn(wire, "messages-model", Answer(Reasoning(THOUGHT, None), Call()))
    block = agent.turn(wire, "messages-model", Answer("Sunny.")).json["messages"][1]["content"][0]
    assert block["thinking"] == THOUGHT


def test_gemini_gets_the_placeholder_on_the_first_of_unsigned_calls(wire):
    history = [
        user("Two cities"),
        assistant([tool_use("a"), tool_use("b")]),
        user([tool_result("a"), tool_result("b")]),
    ]
    parts = wire.sent("messages", "gemini3", messages=history)["contents"][1]["parts"]
    assert [part.get("thoughtSignature") for part in parts] == ["skip_thought_signature_validator", None]


CALL = {"functionCall": {"name": "get_weather", "args": {}}}
SIGNED = {"thoughtSignature": SIGNATURE}


@every_client
@pytest.mark.parametrize(
    ("parts", "signed"),
    [
        ([CALL | SIGNED, CALL], [True, False]),
        ([CALL, {"text": ""} | SIGNED], [True]),
        ([{"text": "Sunny."}, {"text": ""} | SIGNED], [True]),
        ([{"text": "One moment."} | SIGNED, CALL], [True, False]),
    ],
    ids=["first-call", "late-after-call", "late-after-text", "text-before-call"],
)
def test_a_gemini_signature_goes_back_on_the_part_that_it_belongs_to(wire, dialect, parts, signed):
    *early, last = [{"candidates": [{"content": {"role": "model", "parts": [part]}}]} for part in parts]
    last["candidates"][0]["finishReason"] = "STOP"
    agent = Agent(dialect)
    agent.turn(wire, "gemini3", streamed("gemini", *early, last))
    replayed = agent.turn(wire, "gemini3", Answer("Yes.")).json["contents"][1]["parts"]
    assert [part.get("thoughtSignature") == SIGNATURE for part in replayed] == signed


def test_a_gemini_history_with_one_content_for_each_chunk_is_one_turn(wire):
    chunks = wire.events(
        "gemini", "opus", streamed("messages", *STEP.frames("messages")[:8], 0.02, *STEP.frames("messages")[8:])
    )
    result = {"role": "user", "parts": [{"functionResponse": {"name": "get_weather", "response": {}}}]}
    contents = [*Agent("gemini").history, *(chunk["candidates"][0]["content"] for chunk in chunks), result]
    turn = wire.sent("gemini", "opus", contents=contents)["messages"][1]["content"]
    assert [block.get("thinking") or block.get("text") for block in turn] == [THOUGHT, "One moment.", None]


def test_geminis_chat_endpoint_gets_its_signature_back_in_extra_content(wire):
    extra = {"google": {"thought_signature": SIGNATURE}}
    reply = Answer(Call()).body("chat")
    reply["choices"][0]["message"]["tool_calls"][0]["extra_content"] = extra
    agent = Agent("messages")
    agent.turn(wire, "chat-model", Reply.json(reply))
    replayed = agent.turn(wire, "chat-model", Answer("Sunny.")).json["messages"][1]
    assert replayed["tool_calls"][0]["extra_content"] == extra


def test_responses_providers_are_asked_for_encrypted_reasoning_and_to_store_nothing(wire):
    sent = wire.sent("messages", "grok")
    assert (sent["store"], sent["include"]) == (False, ["reasoning.encrypted_content"])


def test_refused_encrypted_content_is_left_out_of_one_retry_with_the_ids_tied_to_it(wire):
    history = [
        user(PROMPT),
        {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "stale"},
        {"type": "function_call", "id": "fc_1", "call_id": "c1", "name": "get_weather", "arguments": "{}"},
        {"type": "function_call_output", "call_id": "c1", "output": "Sunny"},
    ]
    refusal = error_body("responses", 400, "It could not be verified.")
    refusal["error"]["code"] = "invalid_encrypted_content"
    wire.answer("responses", "gpt", Reply.json(refusal, status=400), Answer("Sunny."), input=history)
    first, second = (request.json["input"] for request in wire.provider.requests)
    assert first == history
    assert [(item.get("call_id"), item.get("id")) for item in second[1:]] == [("c1", None)] * 2


def test_a_version_1_reasoning_envelope_stays_readable(wire):
    step = assistant([{"type": "thinking", "thinking": THOUGHT, "signature": FROZEN_REASONING}, tool_use("frozen")])
    wire.sent("messages", "opus", messages=[user("Frozen"), step, user([tool_result("frozen")])])
    assert_came_back(wire.upstream)


def test_a_version_1_compaction_envelope_stays_readable(wire):
    history = [{"type": "compaction", "encrypted_content": FROZEN_SUMMARY}, user("Go on.")]
    assert "The tests pass now." in json.dumps(wire.sent("responses", "qwen", input=history)["messages"][0])


def test_an_envelope_from_a_later_version_asks_for_an_upgrade(wire):
    later = {"type": "reasoning", "summary": [], "encrypted_content": base64.b64encode(b"projector2{}").decode()}
    response = wire.post("responses", "gpt", input=[user(PROMPT), later])
    assert (response.status_code, wire.provider.requests) == (400, [])
    assert "Upgrade" in response.text
