"""Sloppy streams are read loosely, and ours are written strictly."""

import json
import threading

import pytest

from tests.pitfalls.turns import chat_call, text
from tests.support.answers import DONE, Answer, Call, Reasoning, chat_chunk, frame, streamed
from tests.support.provider import Reply
from tests.support.raw import credentials, of_type, read_until, request_body, url

OSLO, ROME = '{"city":"Oslo"}', '{"city":"Rome"}'


def chat_stream(*deltas, finish="stop"):
    return streamed("chat", *map(chat_chunk, deltas), chat_chunk({}, finish), DONE)


def piece(index=0, call_id=None, name=None, arguments=None):
    return {"tool_calls": [{"index": index, "id": call_id, "function": {"name": name, "arguments": arguments}}]}


def test_any_spelling_of_sse_is_read_wherever_it_is_split(wire):
    first, last = (
        json.dumps(chunk, ensure_ascii=False) for chunk in (chat_chunk({"content": "Tromsø"}), chat_chunk({}, "stop"))
    )
    data = f": hello\r\n\r\ndata:\r\n\r\ndata:{first}\r\n\r\ndata: {last}".encode()
    inside = data.index("ø".encode()) + 1
    answer = wire.answer("messages", "chat-model", Reply(data[:inside], 0.02, data[inside:]))
    assert (answer["content"], answer["stop_reason"]) == ([text("Tromsø")], "end_turn")


@pytest.mark.parametrize("dialect", ["chat", "ollama"])
@pytest.mark.parametrize(
    "deltas",
    [
        [piece(0, "a", "get_weather", OSLO), piece(0, "b", "get_weather", ROME)],
        [piece(None, None, "get_weather", OSLO), piece(None, None, "get_weather", ROME)],
        [piece(0, "a", None, OSLO), piece(0, None, "get_weather"), piece(1, "b", "get_weather", ROME)],
        [
            piece(0, "a", "get_"),
            piece(0, None, "weather"),
            piece(0, arguments=OSLO),
            piece(1, "b", "get_weather", ROME),
        ],
        [
            piece(0, "a", "get_weather", OSLO[:5]) | {"role": ""},
            piece(1, "b", "get_weather", ROME[:5]),
            piece(0, "", "", OSLO[5:]),
            piece(1, "b", "get_weather", ROME[5:]),
        ],
    ],
    ids=["one-index", "no-index-or-id", "late-name", "name-in-pieces", "interleaved"],
)
def test_fragments_add_up_to_the_calls_that_the_model_made(wire, dialect, deltas):
    answer = wire.answer(dialect, "chat-model", chat_stream(*deltas))
    calls = (answer.get("message") or answer["choices"][0]["message"])["tool_calls"]
    expected = [OSLO, ROME] if dialect == "chat" else [json.loads(OSLO), json.loads(ROME)]
    assert [(call["function"]["name"], call["function"]["arguments"]) for call in calls] == [
        ("get_weather", each) for each in expected
    ]
    assert len({call["id"] for call in calls}) == 2


def test_a_call_without_arguments_has_an_empty_object(wire):
    assert wire.answer("responses", "chat-model", Answer(Call()))["output"][0]["arguments"] == "{}"
    chunks = wire.events("chat", "chat-model", Answer(Call()))
    fragments = [
        each for chunk in chunks for choice in chunk["choices"] for each in choice["delta"].get("tool_calls", [])
    ]
    assert "".join(each["function"]["arguments"] for each in fragments) == "{}"


@pytest.mark.parametrize(
    ("pieces", "said"), [(["<thi", "nk>a</think>b"], ["a", "b"]), (["b <think>a</think>"], ["b <think>a</think>"])]
)
def test_only_a_think_tag_that_opens_the_reply_is_reasoning(wire, pieces, said):
    content = wire.answer("messages", "chat-model", chat_stream(*({"content": each} for each in pieces)))["content"]
    assert [block.get("thinking") or block["text"] for block in content] == said


@pytest.mark.parametrize(
    "delta",
    [
        {"reasoning_content": "t"},
        {"reasoning": "t"},
        {"reasoning_details": [{"type": "reasoning.text", "text": "t"}]},
        {"content": [{"type": "thinking", "thinking": [text("t")]}]},
        {"reasoning": "t", "reasoning_content": "t", "reasoning_details": [{"type": "reasoning.text", "text": "t"}]},
    ],
)
def test_reasoning_is_read_once_from_whichever_field_holds_it(wire, delta):
    message = wire.answer("ollama", "chat-model", chat_stream(delta, {"content": "b"}))["message"]
    assert (message["thinking"], message["content"]) == ("t", "b")


@pytest.mark.parametrize("upstream", ["gemini", "ollama"])
def test_thought_parts_and_thinking_are_reasoning(wire, upstream):
    message = wire.answer("chat", f"{upstream}-model", Answer(Reasoning("t"), "b"))["choices"][0]["message"]
    assert (message["reasoning_content"], message["content"]) == ("t", "b")


def test_null_logprobs_fold(wire):
    chunks = [chat_chunk({"content": "a"}), chat_chunk({"content": "b"}, "stop")]
    for chunk in chunks:
        chunk["choices"][0]["logprobs"] = {"content": None}
    assert (
        wire.answer("chat", "chat-model", streamed("chat", *chunks, DONE))["choices"][0]["message"]["content"] == "ab"
    )


def test_messages_gets_a_block_start_and_a_delta_for_a_call_in_one_chunk(wire):
    got = wire.events("messages", "chat-model", chat_stream({"tool_calls": [chat_call("a", arguments=OSLO)]}))
    kinds = "message_start content_block_start content_block_delta content_block_stop message_delta message_stop"
    assert [event["type"] for event in got] == kinds.split()
    assert (got[1]["content_block"]["input"], got[2]["delta"]) == (
        {},
        {"type": "input_json_delta", "partial_json": OSLO},
    )


def test_responses_gets_each_item_whole_and_a_full_ending(wire):
    got = wire.events("responses", "chat-model", Answer("Sunny.", Call()))
    final = got[-1]["response"]
    assert (got[-1]["type"], final["id"]) == ("response.completed", got[0]["response"]["id"])
    assert [event["item"] for event in of_type(got, "response.output_item.done")] == final["output"]
    assert final["output"][0]["content"][0]["annotations"] == []
    assert final["usage"].keys() == {
        "input_tokens",
        "input_tokens_details",
        "output_tokens",
        "output_tokens_details",
        "total_tokens",
    }


def test_items_that_share_an_id_get_their_own_in_a_stream(wire):
    body = Answer(Reasoning("One"), Reasoning("Two"), "Sunny.").body("responses")
    body["output"][1]["id"] = "rs_0"
    got = wire.events("responses", "responses-model", Reply.json(body))
    closed = [event["item"]["id"] for event in of_type(got, "response.output_item.done")]
    assert closed == [item["id"] for item in got[-1]["response"]["output"]]
    assert len(set(closed)) == 3


def test_responses_events_without_indexes_are_placed_by_their_item(wire):
    sent = Answer(Reasoning("t", None), "Sunny.", Call(arguments=OSLO)).events("responses")
    sent.sort(key=lambda event: event["type"] in ("response.output_item.done", "response.completed"))
    bare = [{key: value for key, value in event.items() if not key.endswith("_index")} for event in sent]
    assert wire.events("responses", "responses-model", streamed("responses", *bare)) == sent
    message = wire.answer("ollama", "responses-model", streamed("responses", *bare))["message"]
    assert (message["thinking"], message["content"], len(message["tool_calls"])) == ("t", "Sunny.", 1)


@pytest.mark.parametrize(("helper", "second_role"), [("chat.completions.stream", None), ("none", "assistant")])
def test_a_repeated_role_is_removed_for_the_helper_that_would_join_it(wire, helper, second_role):
    reply = chat_stream(*({"role": "assistant", "content": each} for each in "ab"))
    chunks = wire.events("chat", "chat-model", reply, headers={"x-stainless-helper-method": helper})
    assert [chunk["choices"][0]["delta"].get("role") for chunk in chunks] == ["assistant", second_role, None]


def test_gemini_gets_an_array_of_whole_calls_unless_it_asks_for_sse(wire):
    wire.provider.script(Answer(Call(arguments=OSLO)))
    address, body = url("gemini", "chat-model", True).removesuffix("?alt=sse"), request_body("gemini", "", True)
    call, last = (
        chunk["candidates"][0]
        for chunk in wire.client.http.post(address, json=body, headers=credentials("gemini")).json()
    )
    wire.wait()
    assert (call["content"]["parts"][0]["functionCall"]["args"], last["finishReason"]) == ({"city": "Oslo"}, "STOP")


def test_ollama_gets_lines_with_whole_calls_unless_it_says_otherwise(wire):
    wire.provider.script(Answer(Call(arguments=OSLO)))
    body = request_body("ollama", "chat-model", True)
    del body["stream"]
    call, last = map(json.loads, wire.client.http.post(url("ollama", "", True), json=body).text.splitlines())
    wire.wait()
    assert (call["message"]["tool_calls"][0]["function"]["arguments"], last["done"]) == ({"city": "Oslo"}, True)


@pytest.mark.parametrize(
    ("dialect", "sign"),
    [
        ("messages", b"event: ping"),
        ("chat", b": keep-alive"),
        ("responses", b"response.in_progress"),
        ("gemini", b"\n"),
    ],
)
def test_each_client_gets_its_own_keep_alive_while_a_call_is_buffered(wire, dialect, sign):
    upstream, resume = "messages" if dialect == "chat" else "chat", threading.Event()
    events = Answer(Call(arguments=OSLO)).events(upstream)
    wire.provider.script(streamed(upstream, *events[:3], resume, *(frame(upstream, event) for event in events[3:])))
    with wire.client.open(dialect, f"{upstream}-keepalive") as response:
        chunks = response.iter_bytes()
        early = read_until(chunks, sign)
        resume.set()
        rest = b"".join(chunks)
    wire.wait()
    assert (b"call_Zx81" in early, b"Oslo" in rest) == (False, True)
    assert dialect != "gemini" or early.isspace()
