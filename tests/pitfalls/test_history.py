"""Histories that a strict provider would refuse, images, prompt caching and compaction."""

import json

import pytest

from tests.pitfalls.turns import PNG, Agent, assistant, chat_step, image, roles, text, tool_result, tool_use, user
from tests.pitfalls.wire import history_field
from tests.support import DIALECTS
from tests.support.answers import Answer, Call, Reasoning
from tests.support.raw import PROMPT

MARKER = {"type": "ephemeral"}
BILLING = text("x-anthropic-billing-header: cc_version=2.1; cch=1a2b3;")
LATE_SYSTEM = [user(PROMPT), {"role": "system", "content": "Be brief."}]


def test_an_interrupted_call_gets_a_result_before_the_users_text(wire):
    sent = wire.sent("messages", "qwen", messages=[user(PROMPT), assistant([tool_use("c1")]), user("stop")])["messages"]
    assert roles(sent) == ["user", "assistant", "tool", "user"]
    assert (sent[2]["tool_call_id"], sent[3]["content"]) == ("c1", "stop")
    assert "No result" in sent[2]["content"]


def test_a_result_whose_call_is_gone_becomes_user_text(wire):
    (message,) = wire.sent("messages", "qwen", messages=[user([tool_result("gone")])])["messages"]
    assert message["role"] == "user"
    assert "Sunny" in message["content"]


def test_the_items_of_one_responses_turn_become_one_message(wire):
    history = [
        user(PROMPT),
        {"type": "reasoning", "summary": [{"type": "summary_text", "text": "t"}]},
        assistant("Looking."),
        {"type": "function_call", "call_id": "c1", "name": "get_weather", "arguments": "{}"},
        assistant("Wait."),
        {"type": "function_call_output", "call_id": "c1", "output": "Sunny"},
    ]
    sent = wire.sent("responses", "kimi", input=history)["messages"]
    assert roles(sent) == ["user", "assistant", "tool"]
    assert (sent[1]["reasoning_content"], sent[1]["content"]) == ("t", "Looking.\n\nWait.")


@pytest.mark.parametrize(("model", "ending"), [("qwen", ["tool", "user"]), ("mistral", ["tool", "assistant", "user"])])
def test_text_beside_a_result_follows_it(wire, model, ending):
    history = [user(PROMPT), assistant([tool_use("c1")]), user([tool_result("c1"), text("Thanks")])]
    assert roles(wire.sent("messages", model, messages=history)["messages"])[2:] == ending


def test_gemini_gets_a_steps_results_in_one_turn_in_call_order_with_names(wire):
    calls = assistant([tool_use("a", "first"), tool_use("b", "second")])
    history = [user(PROMPT), calls, user([tool_result("b", "B")]), user([tool_result("a", "A")])]
    _, _, results = wire.sent("messages", "gemini3", messages=history)["contents"]
    responses = [part["functionResponse"] for part in results["parts"]]
    assert [(each["name"], each["response"]["output"]) for each in responses] == [("first", "A"), ("second", "B")]


def test_gemini_calls_without_ids_pair_by_name_and_position_under_repeatable_ids(wire):
    calls = [{"functionCall": {"name": name}} for name in "aba"]
    results = [{"functionResponse": {"name": name, "response": {"output": said}}} for name, said in ("b2", "a1", "a3")]
    contents = [*Agent("gemini").history, {"role": "model", "parts": calls}, {"role": "user", "parts": results}]
    _, step, *answers = sent = wire.sent("gemini", "qwen", contents=contents)["messages"]
    ids = [call["id"] for call in step["tool_calls"]]
    assert {each["tool_call_id"]: each["content"] for each in answers} == dict(zip(ids, "123", strict=True))
    assert wire.sent("gemini", "qwen", contents=contents)["messages"] == sent


@pytest.mark.parametrize(("model", "field"), [("opus", "messages"), ("gemini3", "contents")])
def test_empty_text_goes_and_then_the_emptied_message(wire, model, field):
    history = [user("One"), assistant([text("")]), user("Two")]
    assert roles(wire.sent("chat", model, messages=history)[field]) == ["user"]


def test_only_older_claude_models_get_a_history_that_ends_on_the_assistant(wire):
    history = [user(PROMPT), assistant("It is ")]
    assert roles(wire.sent("chat", "opus", messages=history)["messages"]) == ["user", "assistant", "user"]
    assert wire.sent("chat", "haiku", messages=history)["messages"][-1]["content"][0]["text"] == "It is"


@pytest.mark.parametrize("model", ["deepseek", "qwen"])
def test_the_developer_role_becomes_system(wire, model):
    history = [{"role": "developer", "content": "Be brief."}, user(PROMPT)]
    assert roles(wire.sent("chat", model, messages=history)["messages"]) == ["system", "user"]


@pytest.mark.parametrize("model", ["deepseek", "opus"])
def test_a_later_system_message_keeps_its_place(wire, model):
    assert wire.sent("messages", model, messages=LATE_SYSTEM)["messages"] == LATE_SYSTEM


@pytest.mark.parametrize("model", ["vllm", "haiku", "minimax", "chat-fold"])
def test_where_the_role_is_refused_a_later_system_message_joins_the_user_turn(wire, model):
    (turn,) = wire.sent("messages", model, messages=LATE_SYSTEM)["messages"]
    assert turn["role"] == "user"
    assert turn["content"] in (f"{PROMPT}\n\nBe brief.", [text(PROMPT), text("Be brief.")])


def test_ollama_gets_content_as_a_string_and_arguments_as_an_object(wire):
    history = [user([text("One"), text("Two")]), *chat_step("c1", arguments='{"city": "Oslo"}')[1:]]
    question, step, _ = wire.sent("chat", "local", messages=history)["messages"]
    assert (question["content"], step["tool_calls"][0]["function"]["arguments"]) == ("One\n\nTwo", {"city": "Oslo"})


def test_broken_arguments_in_a_history_keep_their_text(wire):
    step = wire.sent("chat", "opus", messages=chat_step("c1", arguments='{"city": '))["messages"][1]
    assert step["content"][0]["input"] == {"unparsed_arguments": '{"city": '}


SCREENSHOT = [
    user(PROMPT),
    assistant([tool_use("a"), tool_use("b")]),
    user([tool_result("a", [image()]), tool_result("b")]),
]


def test_chat_gets_a_results_image_after_all_the_results_of_that_step(wire):
    *_, first, second, attached = wire.sent("messages", "qwen", messages=SCREENSHOT)["messages"]
    assert roles([first, second, attached]) == ["tool", "tool", "user"]
    assert "attached" in first["content"]
    assert attached["content"][-1]["image_url"]["url"] == f"data:image/png;base64,{PNG}"
    assert wire.upstream.body.count(PNG.encode()) == 1


def test_responses_and_messages_get_the_image_inside_the_result(wire):
    items = wire.sent("messages", "gpt", messages=SCREENSHOT)["input"]
    assert items[-2]["output"][0]["image_url"] == f"data:image/png;base64,{PNG}"
    assert wire.sent("responses", "opus", input=items)["messages"][-1]["content"][0]["content"] == [image()]


def test_a_text_only_model_gets_a_placeholder_unless_the_user_says_that_it_can_see(wire):
    assert "image omitted" in json.dumps(wire.sent("messages", "deepseek", messages=SCREENSHOT))
    assert PNG.encode() not in wire.upstream.body
    assert "losses=image" in wire.logged
    assert PNG in json.dumps(wire.sent("messages", "deepseek-sighted", messages=SCREENSHOT))


def unmarked(value):
    if isinstance(value, dict):
        return {key: unmarked(each) for key, each in value.items() if key != "cache_control"}
    return list(map(unmarked, value)) if isinstance(value, list) else value


@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.parametrize("model", ["opus", "gpt", "gemini3", "mistral", "local"])
def test_each_turn_is_a_prefix_of_the_next(wire, dialect, model):
    agent = Agent(dialect)
    answers = [Answer(Reasoning(f"Step {n}."), Call(arguments={"step": n}, id="list_dir:0")) for n in range(2)]
    requests = [agent.turn(wire, model, answer) for answer in (*answers, Answer("Sunny."), Answer("Yes."))]
    bodies = [unmarked(request.json) for request in requests]
    histories = [body.pop(history_field(requests[0].dialect)) for body in bodies]
    assert bodies == [bodies[0]] * 4
    assert [histories[-1][: len(history)] for history in histories] == histories


@pytest.mark.parametrize(("model", "is_kept"), [("opus", True), ("minimax", False), ("deepseek", False)])
def test_the_billing_line_reaches_only_anthropic(wire, model, is_kept):
    sent = json.dumps(wire.sent("messages", model, system=[BILLING, text("Be brief.")]))
    assert ("billing-header" in sent, "Be brief." in sent) == (is_kept, True)


def test_anthropic_gets_markers_on_the_system_prompt_and_the_last_block(wire):
    sent = wire.sent(
        "responses", "opus", instructions="Be brief.", input=[user("One"), assistant("Two"), user("Three")]
    )
    assert sent["system"][-1]["cache_control"] == sent["messages"][-1]["content"][-1]["cache_control"] == MARKER
    assert wire.upstream.body.count(b"cache_control") == 2


@pytest.mark.parametrize("dialect", ["chat", "ollama"])
def test_claude_gets_the_same_markers_through_openrouter(wire, dialect):
    history = [{"role": "system", "content": "Be brief."}, user("One"), assistant("Two"), user("Three")]
    first, *_, last = wire.sent(dialect, "router-claude", messages=history)["messages"]
    assert first["content"][-1]["cache_control"] == last["content"][-1]["cache_control"] == MARKER
    assert wire.upstream.body.count(b"cache_control") == 2


@pytest.mark.parametrize(
    ("dialect", "model", "count"), [("messages", "opus", 1), ("chat", "router-claude", 1), ("messages", "qwen", 0)]
)
def test_a_clients_own_markers_are_kept_alone_or_stripped(wire, dialect, model, count):
    wire.sent(
        dialect, model, messages=[user([text("One") | {"cache_control": MARKER}]), assistant("Two"), user("Three")]
    )
    assert wire.upstream.body.count(b"cache_control") == count


@pytest.mark.parametrize("model", ["gpt", "grok", "kimi"])
def test_one_conversation_has_one_prompt_cache_key(wire, model):
    histories = [user("One")], [user("One"), assistant("Two"), user("Three")], [user("Other")]
    first, later, other = (wire.sent("messages", model, messages=each)["prompt_cache_key"] for each in histories)
    assert first == later != other


COMPACT = [user(PROMPT), assistant("Sunny."), {"type": "compaction_trigger"}]


@pytest.mark.parametrize("upstream", DIALECTS)
def test_compaction_gives_one_item_that_expands_when_it_comes_back(wire, upstream):
    summary = Answer(Reasoning("Sum it up."), "The user asked about Oslo.")
    (item,) = wire.events("responses", f"{upstream}-model", summary, input=COMPACT)[-1]["response"]["output"]
    assert item["type"] == "compaction"
    assert b"compaction_trigger" not in wire.upstream.body
    assert "The user asked about Oslo." in json.dumps(wire.sent("responses", "gpt", input=[item, user("Go on.")]))


def test_the_compact_endpoint_returns_the_users_messages_and_the_item(wire):
    wire.provider.script(Answer("The user asked about Oslo."))
    body = {"model": "qwen", "input": COMPACT[:2]}
    output = wire.client.http.post("https://api.openai.com/v1/responses/compact", json=body).json()["output"]
    wire.wait()
    assert [item["type"] for item in output] == ["message", "compaction"]


def test_a_summary_that_was_cut_short_fails(wire):
    assert wire.post("responses", "qwen", Answer("The user", finish="length"), input=COMPACT).status_code == 502


def test_an_unknown_previous_response_is_refused_and_never_ignored(wire):
    response = wire.post("responses", "qwen", previous_response_id="resp_unknown")
    assert (response.status_code, response.json()["error"]["code"]) == (400, "previous_response_not_found")
