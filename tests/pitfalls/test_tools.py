"""Tool ids, names, schemas and kinds are mapped on the way up and undone on the way back."""

import json
import re

import pytest

from tests.pitfalls.turns import assistant, chat_step, chat_tools, tool_result, tool_use, user
from tests.support import DIALECTS
from tests.support.answers import Answer, Call
from tests.support.provider import Reply
from tests.support.raw import PROMPT, TOOL

LONG_NAME = "mcp__" + "a_very_long_server_name_" * 3 + "ls"
READ = {"type": "function", "name": "read", "parameters": {"type": "object"}}
NAMESPACE = {"type": "namespace", "name": "mcp__fs", "description": "Files on this disk.", "tools": [READ]}
PATCH = {
    "type": "custom",
    "name": "apply_patch",
    "format": {"type": "grammar", "syntax": "lark", "definition": "start: LINE"},
}
CLAUDE_SEARCH = {"type": "web_search_20250305", "name": "web_search"}
PAGE = "https://example.com/oslo"


def shape(**properties):
    return {"type": "object", "properties": properties}


def names(sent):
    return [tool.get("function", tool).get("name") for tool in sent["tools"]]


def test_a_repeated_illegal_id_becomes_two_legal_ones(wire):
    sent = wire.sent("chat", "opus", messages=chat_step("list_dir:0") * 2)["messages"]
    blocks = [block for message in sent for block in message["content"]]
    made = [block["id"] for block in blocks if "id" in block]
    assert made == [block["tool_use_id"] for block in blocks if "tool_use_id" in block]
    assert len({each for each in made if re.fullmatch(r"[\w-]+", each)}) == 2


@pytest.mark.parametrize(("model", "legal"), [("o3", ".{1,40}"), ("mistral", "[a-zA-Z0-9]{9}"), ("kimi", "x{70}")])
def test_an_id_follows_the_providers_rule(wire, model, legal):
    _, step, result = wire.sent("chat", model, messages=chat_step("x" * 70))["messages"]
    assert re.fullmatch(legal, result["tool_call_id"])
    assert step["tool_calls"][0]["id"] == result["tool_call_id"]


def test_responses_gets_ids_of_at_most_64_characters(wire):
    _, call, result = wire.sent("chat", "gpt", messages=chat_step("x" * 70))["input"]
    assert call["call_id"] == result["call_id"]
    assert len(call["call_id"]) <= 64


@pytest.mark.parametrize("name", [LONG_NAME, "files.read", "3d_view"])
def test_an_illegal_name_changes_everywhere_and_comes_back_as_it_was(wire, name):
    def call_it(request):
        return Answer(Call(names(request.json)[0]))(request)

    history = [user(PROMPT), assistant([tool_use("c1", name)]), user([tool_result("c1")])]
    tools, choice = [{"name": name, "input_schema": shape()}], {"type": "tool", "name": name}
    answer = wire.answer("messages", "chat-model", call_it, messages=history, tools=tools, tool_choice=choice)
    sent = wire.upstream.json
    assert re.fullmatch(r"[a-zA-Z_][\w-]{0,63}", renamed := names(sent)[0])
    assert (
        sent["tool_choice"]["function"]["name"] == sent["messages"][1]["tool_calls"][0]["function"]["name"] == renamed
    )
    assert answer["content"][0]["name"] == name


def test_anthropic_takes_a_long_name_as_it_is(wire):
    assert names(wire.sent("chat", "opus", tools=chat_tools(LONG_NAME))) == [LONG_NAME]


def test_gemini_gets_a_whole_json_schema_with_an_object_root(wire):
    schema = {"$schema": "https://json-schema.org/draft/2020-12/schema", "properties": {"n": {"const": 1}}}
    (declared,) = wire.sent("chat", "gemini3", tools=chat_tools(schema=schema))["tools"][0]["functionDeclarations"]
    assert declared["parametersJsonSchema"] == schema | {"type": "object"}
    assert "parameters" not in declared


@pytest.mark.parametrize("field", ["parameters", "parametersJsonSchema"])
def test_a_gemini_clients_types_are_put_in_lower_case(wire, field):
    declared = {"name": "f", field: {"type": "OBJECT", "properties": {"type": {"type": "STRING"}}}}
    (tool,) = wire.sent("gemini", "qwen", tools=[{"functionDeclarations": [declared]}])["tools"]
    assert tool["function"]["parameters"] == shape(type={"type": "string"})


def test_a_union_at_the_root_is_merged_and_a_nested_one_is_not(wire):
    nested = {"anyOf": [{"type": "string"}, {"type": "null"}]}
    branches = [shape(a=nested, c={}) | {"required": ["a", "c"]}, shape(b={}, c={}) | {"required": ["c"]}]
    (tool,) = wire.sent("chat", "opus", tools=chat_tools(schema={"oneOf": branches}))["tools"]
    assert tool["input_schema"] == shape(a=nested, b={}, c={}) | {"required": ["c"]}


def test_kimi_gets_no_type_beside_a_reference_or_a_union_even_in_a_cycle(wire):
    node = {"type": "object", "$ref": "#/$defs/node"}
    schema = shape(tree=node, size={"type": "integer", "anyOf": [{"minimum": 1}]}) | {
        "$defs": {"node": shape(child=node)}
    }
    (tool,) = wire.sent("chat", "kimi", tools=chat_tools(schema=schema))["tools"]
    size = {"anyOf": [{"type": "integer", "minimum": 1}]}
    assert tool["function"]["parameters"] == shape(tree=shape(child={"type": "object"}), size=size)


def test_responses_is_strict_only_when_the_client_asked(wire):
    assert wire.sent("messages", "gpt")["tools"][0]["strict"] is False
    strict = [{"type": "function", "function": TOOL | {"strict": True}}]
    assert wire.sent("chat", "gpt", tools=strict)["tools"][0]["strict"] is True


def test_arguments_are_fitted_to_the_declared_schema(wire):
    schema = shape(limit={"type": "integer"}, all={"type": "boolean"}, paths={"type": "array"}, skip={"type": "number"})
    call = Call("ls", {"limit": "5", "all": "true", "paths": '["a"]', "skip": None})
    answer = wire.answer("messages", "qwen", Answer(call), tools=[{"name": "ls", "input_schema": schema}])
    assert answer["content"][0]["input"] == {"limit": 5, "all": True, "paths": ["a"]}


@pytest.mark.parametrize("upstream", DIALECTS)
def test_namespaced_and_freeform_tools_are_functions_upstream_and_themselves_again_in_the_answer(wire, upstream):
    history = [{"type": "additional_tools", "role": "developer", "tools": [NAMESPACE, PATCH]}, user(PROMPT)]
    calls = Answer(Call("mcp__fs__read", id="c1"), Call("apply_patch", {"input": "*** Begin"}, "c2"))
    read, patch = wire.answer("responses", f"{upstream}-model", calls, input=history, tools=None)["output"]
    declared = json.dumps(wire.upstream.json["tools"])
    assert all(each in declared for each in ("mcp__fs__read", "Files on this disk.", "start: LINE"))
    assert (read["type"], read["namespace"], read["name"]) == ("function_call", "mcp__fs", "read")
    assert (patch["type"], patch["input"]) == ("custom_tool_call", "*** Begin")

    history += [read, patch, {"type": "function_call_output", "call_id": read["call_id"], "output": "A"}]
    history.append({"type": "custom_tool_call_output", "call_id": patch["call_id"], "output": "B"})
    replayed = json.dumps(wire.sent("responses", f"{upstream}-model", input=history, tools=None))
    assert not re.search("additional_tools|custom_tool_call|namespace", replayed)
    assert replayed.count("mcp__fs__read") >= 2


def test_codex_tool_search_loads_a_deferred_tool(wire):
    search = {"type": "tool_search", "execution": "client", "parameters": shape(query={"type": "string"})}
    deferred = READ | {"defer_loading": True}
    reply = Answer(Call("tool_search", {"query": "files"}))
    (call,) = wire.answer("responses", "qwen", reply, tools=[search, deferred])["output"]
    assert names(wire.upstream.json) == ["tool_search"]
    assert (call["type"], call["arguments"]) == ("tool_search_call", {"query": "files"})
    found = {"type": "tool_search_output", "call_id": call["call_id"], "tools": [deferred]}
    assert names(wire.sent("responses", "qwen", tools=[search], input=[user(PROMPT), call, found])) == [
        "tool_search",
        "read",
    ]
    assert b"defer_loading" not in wire.upstream.body


@pytest.mark.parametrize("model", ["qwen", "minimax"])
def test_claude_codes_deferred_tools_appear_once_they_are_loaded(wire, model):
    tools = [{"name": name, "input_schema": shape(), "defer_loading": True} for name in ("loaded", "hidden")]
    found = tool_result("c1", [{"type": "tool_reference", "tool_name": "loaded"}])
    history = [user(PROMPT), assistant([tool_use("c1", "ToolSearch")]), user([found])]
    assert names(wire.sent("messages", model, messages=history, tools=tools)) == ["loaded"]
    assert not re.search(b"defer_loading|tool_reference", wire.upstream.body)


@pytest.mark.parametrize(
    ("model", "field", "own"),
    [
        ("opus", "tools", [CLAUDE_SEARCH]),
        ("gemini3", "tools", [{"googleSearch": {}}]),
        ("router-gemini", "tools", [{"type": "openrouter:web_search"}]),
        ("qwen", "enable_search", True),
    ],
)
def test_web_search_maps_to_the_providers_own(wire, model, field, own):
    assert wire.sent("responses", model, tools=[{"type": "web_search"}])[field] == own


@pytest.mark.parametrize("model", ["mistral", "gemini3"])
def test_web_search_that_cannot_run_is_a_logged_loss_and_never_a_function(wire, model):
    assert "earch" not in json.dumps(wire.sent("responses", model, tools=[READ, {"type": "web_search"}]))
    assert "losses=hosted tool web_search" in wire.logged


def test_a_searchs_domain_list_is_a_logged_loss(wire):
    wire.sent("messages", "gpt", tools=[CLAUDE_SEARCH | {"allowed_domains": ["example.com"]}])
    assert "web search options" in wire.logged


def searched(upstream):
    body = Answer("Sunny.").body(upstream)
    cited = {"url": PAGE, "title": "Oslo", "start_index": 0, "end_index": 6}
    match upstream:
        case "chat":
            body["choices"][0]["message"]["annotations"] = [{"type": "url_citation", "url_citation": cited}]
        case "responses":
            body["output"][0]["content"][0]["annotations"] = [{"type": "url_citation", **cited}]
        case "messages":
            body["content"][0]["citations"] = [{"type": "web_search_result_location", "url": PAGE, "title": "Oslo"}]
        case "gemini":
            body["candidates"][0]["groundingMetadata"] = {
                "groundingChunks": [{"web": {"uri": PAGE, "title": "Oslo"}}],
                "groundingSupports": [{"segment": {"text": "Sunny."}, "groundingChunkIndices": [0]}],
            }
    return Reply.json(body)


@pytest.mark.parametrize("upstream", DIALECTS[:4])
def test_citations_reach_each_client_in_its_own_field(wire, upstream):
    def answer(dialect):
        return wire.answer(dialect, f"{upstream}-model", searched(upstream))

    assert answer("chat")["choices"][0]["message"]["annotations"][0]["url_citation"]["url"] == PAGE
    assert answer("responses")["output"][0]["content"][0]["annotations"][0]["url"] == PAGE
    assert answer("messages")["content"][0]["citations"][0]["url"] == PAGE
    assert answer("gemini")["candidates"][0]["groundingMetadata"]["groundingChunks"][0]["web"]["uri"] == PAGE
    answer("ollama")
    assert "losses=citations" in wire.logged
