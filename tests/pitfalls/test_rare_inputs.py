"""What few clients and providers send, played without sockets."""

import json

import pytest

from llm_projector.model import schemas
from tests.pitfalls.turns import assistant, chat_step, chat_tools, text, tool_result, tool_use, user
from tests.support import offline, raw
from tests.support.answers import Answer, Call, Reasoning, frame
from tests.support.proxy import dialect_config, route_table

ROUTES = {
    "flash": "gemini/gemini-3.8-flash",
    "haiku": "anthropic/claude-haiku-4-5",
    "opus": "anthropic/claude-opus-5-6",
    "deepseek": "deepseek/deepseek-v4-pro",
    "groq": "groq/llama-4",
    "mistral": "mistral/codestral-latest",
}
VARIANTS = {"marked": "cache_markers = true", "unmarked": "cache_markers = false"}
GEMINI_ON_CHAT = '[providers.gemini]\ndialect = "chat"\n' + route_table("gemini-on-chat", "gemini/gemini-3-flash")
MARKER = {"cache_control": {"type": "ephemeral"}}
CALL = {"type": "function_call", "call_id": "c1", "name": "get_weather", "arguments": "{}"}
OUTPUT = {"type": "function_call_output", "call_id": "c1", "output": "Sunny"}


@pytest.fixture(scope="module")
def ask():
    routes = "".join(route_table(name, target) for name, target in ROUTES.items())
    router = offline.router_for(GEMINI_ON_CHAT + routes + dialect_config("http://127.0.0.1:1", VARIANTS))

    def start(dialect, model, mode="json", **fields):
        """Each exchange has a proxy of its own, which remembers nothing."""
        client = offline.Client(dialect, mode)
        return offline.Run(router, client, model, client.body(model) | fields)

    return start


def sent(run):
    return json.loads(run.sent.body)


def answer(run, body):
    return json.loads(run.answered(json.dumps(body).encode()).received)


def events(run):
    return [json.loads(each) for each in raw.payloads(run.received.decode()) if each != "[DONE]"]


def test_deepseeks_responses_endpoint_gets_one_space_for_lost_reasoning(ask):
    foreign = {"type": "reasoning", "summary": [], "encrypted_content": "another's"}
    _, placeholder, *rest = sent(ask("responses", "deepseek", input=[user("Hi"), foreign, CALL, OUTPUT]))["input"]
    assert placeholder == {"type": "reasoning", "summary": [], "content": [{"type": "reasoning_text", "text": " "}]}
    assert rest == [CALL, OUTPUT]


def test_geminis_chat_endpoint_gets_the_placeholder_signature(ask):
    history = [user("Hi"), assistant([tool_use("a"), tool_use("b")]), user([tool_result("a"), tool_result("b")])]
    first, second = sent(ask("messages", "gemini-on-chat", messages=history))["messages"][1]["tool_calls"]
    assert first["extra_content"] == {"google": {"thought_signature": "skip_thought_signature_validator"}}
    assert "extra_content" not in second


def test_a_tagged_responses_item_goes_back_as_it_was_issued(ask):
    summary = [{"type": "summary_text", "text": each} for each in ("One.", "Two.")]
    issued = {"id": "rs_1", "type": "reasoning", "summary": summary, "encrypted_content": "secret", "extra": 1}
    output = answer(ask("responses", "responses-model"), Answer().body("responses") | {"output": [issued, CALL]})[
        "output"
    ]
    assert output[0]["encrypted_content"] != "secret"
    assert sent(ask("responses", "responses-model", input=[user("Hi"), *output, OUTPUT]))["input"][1] == issued


def test_a_signature_in_pieces_is_tagged_as_one(ask):
    said = []
    for event in Answer(Reasoning("Hm.", "abc"), Call()).events("messages"):
        pieces = event.get("delta", {}).get("signature")
        said += [event | {"delta": event["delta"] | {"signature": each}} for each in pieces] if pieces else [event]
    run = ask("messages", "messages-model").answered(*(frame("messages", event) for event in said))
    history = [user("Hi"), assistant(json.loads(run.received)["content"])]
    assert sent(ask("messages", "messages-model", messages=history))["messages"][1]["content"][0]["signature"] == "abc"


@pytest.mark.parametrize("model", ["chat-model", "responses-model"])
@pytest.mark.parametrize(("payload", "arrives"), [("Count the files.", True), ("gAAAAABopaque", False)])
def test_a_codex_subagent_gets_its_task_unless_it_is_ciphertext(ask, model, payload, arrives):
    content = [{"type": "input_text", "text": "Payload:"}, {"type": "encrypted_content", "encrypted_content": payload}]
    run = ask("responses", model, input=[{"type": "agent_message", "author": "/root", "content": content}])
    assert b"Payload:" in run.sent.body
    assert b"agent_message" not in run.sent.body
    assert (payload.encode() in run.sent.body, not run.exchange.attempt.notes.losses) == (arrives, arrives)


def test_a_result_without_a_call_id_becomes_user_text(ask):
    [message] = sent(ask("responses", "chat-model", input=[{"type": "function_call_output", "output": "Ping"}]))[
        "messages"
    ]
    assert (message["role"], message["content"][-4:]) == ("user", "Ping")


def test_a_deferred_tool_that_nothing_could_load_is_shown(ask):
    tools = [{"type": "function", "name": "read", "defer_loading": True}]
    assert sent(ask("responses", "chat-model", tools=tools))["tools"][0]["function"]["name"] == "read"


def test_a_gemini_call_that_came_without_an_id_goes_back_without_one(ask):
    body = Answer().body("gemini")
    body["candidates"][0]["content"]["parts"] = [{"functionCall": {"name": "get_weather", "args": {}}}]
    [call] = answer(ask("messages", "gemini-model"), body)["content"]
    history = [user("Hi"), assistant([call]), user([tool_result(call["id"])])]
    _, step, results = sent(ask("messages", "gemini-model", messages=history))["contents"]
    assert step["parts"][0]["functionCall"] == {"name": "get_weather", "args": {}}
    assert results["parts"][0]["functionResponse"] == {"name": "get_weather", "response": {"output": "Sunny"}}


def test_reasoning_before_a_call_that_was_cut_short_is_not_shown_as_the_answer(ask):
    cut = Answer(Reasoning("Hm."), Call(arguments='{"city": "O'), finish="length")
    last = events(ask("responses", "chat-model", "stream").answered(*cut.frames("chat")))[-1]
    assert (last["type"], [item["type"] for item in last["response"]["output"]]) == (
        "response.incomplete",
        ["reasoning"],
    )


@pytest.mark.parametrize("model", ["chat-model", "messages-model"])
@pytest.mark.parametrize("shape", [str, lambda said: [text(said)]], ids=["string", "block"])
def test_the_billing_line_goes_when_the_prompt_follows_in_the_same_text(ask, model, shape):
    body = ask("messages", model, system=shape("x-anthropic-billing-header: cch=1a2b;\nBe brief.")).sent.body
    assert (b"cch=" in body, b"Be brief." in body) == (False, True)


@pytest.mark.parametrize(
    ("dialect", "model", "content", "markers"),
    [
        ("messages", "messages-marked", text("Hi"), 2),
        ("messages", "messages-marked", text("Hi") | MARKER, 1),
        ("messages", "messages-unmarked", text("Hi") | MARKER, 0),
        ("chat", "mistral", text("Hi") | MARKER, 0),
        ("chat", "groq", text("Hi") | MARKER, 0),
    ],
)
def test_cache_markers_are_added_or_stripped_in_the_clients_own_dialect(ask, dialect, model, content, markers):
    assert (
        ask(dialect, model, system="Be brief.", messages=[user([content])]).sent.body.count(b"cache_control") == markers
    )


@pytest.mark.parametrize("model", ["groq", "mistral"])
def test_the_empty_fields_of_an_sdks_message_stay_behind_where_they_are_refused(ask, model):
    history = chat_step("abcdefghi")
    history[1] |= {"refusal": None, "annotations": [], "audio": None}
    assert sent(ask("chat", model, messages=history))["messages"] == chat_step("abcdefghi")


def test_groq_is_asked_for_one_choice(ask):
    run = ask("chat", "groq", n=2)
    assert ("n" in sent(run), run.exchange.attempt.notes.losses) == (False, ["n"])


def test_an_image_inside_a_document_is_a_logged_loss(ask):
    image = {"type": "image", "source": {"type": "url", "url": "https://example.com/a.png"}}
    document = {"type": "document", "source": {"type": "content", "content": [text("Figure 1"), image]}}
    run = ask("messages", "chat-model", messages=[user([document])])
    assert sent(run)["messages"][0]["content"].startswith("Figure 1\n[image omitted")
    assert run.exchange.attempt.notes.losses == ["image in a document"]


@pytest.mark.parametrize(("code", "status"), [(1002, 429), (1004, 401), (2013, 400), (1013, 502)])
def test_minimaxs_own_codes_keep_their_status_class(ask, code, status):
    run = ask("messages", "chat-model")
    said = answer(run, {"choices": None, "base_resp": {"status_code": code, "status_msg": "No."}})
    assert (run.status, said["error"]["message"]) == (status, "No.")


@pytest.mark.parametrize(
    "message",
    [
        "The input token count (900) exceeds the maximum number of tokens allowed (800).",
        "request (900 tokens) exceeds the available context size (800 tokens), try increasing it",
        "This model's maximum prompt length is 800 but the request contains 900 tokens.",
    ],
)
def test_claude_code_is_told_both_counts_of_an_overflow(ask, message):
    run = ask("messages", "chat-model").respond(400).feed(json.dumps({"error": message}).encode()).end()
    assert json.loads(run.received)["error"]["message"].startswith("prompt is too long: 900 tokens > 800 maximum")


def test_a_union_inside_the_root_union_keeps_its_properties(ask):
    a, b, c = ({"properties": {name: {"type": "string"}}, "required": [name]} for name in "abc")
    schema = {"allOf": [a, {"$ref": "#/$defs/either"}], "$defs": {"either": {"oneOf": [b, c, {"$ref": "#"}]}}}
    merged = sent(ask("chat", "messages-model", tools=chat_tools(schema=schema)))["tools"][0]["input_schema"]
    assert (list(merged["properties"]), merged["required"]) == (["a", "b", "c"], ["a"])


def test_inlining_grows_a_schema_by_a_bounded_factor():
    properties = {str(number): {"$ref": "#/$defs/long"} for number in range(1000)}
    schema = {"properties": properties, "$defs": {"long": {"description": "x" * 100_000}}}
    assert len(json.dumps(schemas.with_references_inlined(schema))) < 40 * len(json.dumps(schema))


def test_a_chain_of_deep_references_is_cut_short():
    definitions = {}
    for number in range(20):
        node = {"$ref": f"#/$defs/{number + 1}"}
        for _ in range(40):
            node = {"items": node}
        definitions[str(number)] = node
    assert "$ref" not in json.dumps(schemas.with_references_inlined({"$ref": "#/$defs/0", "$defs": definitions}))


def test_the_limits_that_googles_sdk_spells_in_snake_case_become_json_schema():
    given = {"type": ["STRING", "NULL"], "max_length": "5"}
    assert schemas.from_openapi(given) == {"type": ["string", "null"], "maxLength": 5}


@pytest.mark.parametrize("model", ["deepseek", "gemini-model"])
def test_geminis_unsigned_thoughts_reach_no_other_provider(ask, model):
    call = {"functionCall": {"name": "get_weather", "args": {}}, "thoughtSignature": "c2ln"}
    step = {"role": "model", "parts": [{"text": "A private thought.", "thought": True}, call]}
    body = ask("gemini", model, contents=[{"role": "user", "parts": [{"text": "Hi"}]}, step]).sent.body
    assert (b"private" in body, b"get_weather" in body) == (False, True)


def test_an_older_claude_gets_no_prefill_while_it_thinks(ask):
    run = ask("chat", "haiku", messages=[user("Hi"), assistant("Well,")], reasoning_effort="low")
    assert sent(run)["messages"][-1]["role"] == "user"


def test_a_paused_turn_goes_back_to_be_resumed(ask):
    paused = assistant([{"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search", "input": {}}])
    assert sent(ask("messages", "opus", messages=[user("Hi"), paused]))["messages"][-1] == paused


def test_a_tool_that_is_declared_twice_is_sent_once(ask):
    assert len(sent(ask("chat", "messages-model", tools=chat_tools() * 2))["tools"]) == 1


def test_a_newer_gemini_gets_no_history_that_ends_on_the_model(ask):
    assert sent(ask("messages", "flash", messages=[user("Hi"), assistant("Well,")]))["messages"][-1]["role"] == "user"
