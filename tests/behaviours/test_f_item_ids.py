"""Repair of the ids of Responses items."""

import copy
import json
import re

import pytest

from tests.behaviours.checks import TOOL_TURN, both_modes, edited, final_response
from tests.support.answers import Answer, frame, streamed
from tests.support.provider import Reply
from tests.support.raw import PROMPT, events, of_type

UUIDS = [f"{digit * 8}-7e0b-4d0e-9f55-3a1b2c3d4e5f" for digit in "1234"]
HEALTHY = TOOL_TURN.events("responses")
BARE = edited(HEALTHY, *zip(["rs_0", "msg_1", "fc_2", "resp_scripted"], UUIDS, strict=True))
PLACEHOLDERS = edited(HEALTHY, ("rs_0", "rs_tmp"), ("msg_1", "msg_tmp"))


def drifting():
    """The message is closed under another id, and the final snapshot has no ids for it or the reasoning."""
    stream = json.loads(json.dumps(HEALTHY))
    of_type(stream, "response.output_item.done")[1]["item"]["id"] = "msg_changed"
    for item in stream[-1]["response"]["output"][:2]:
        del item["id"]
    return stream


def ids_by_index(events):
    """Every id that each output index goes by, anywhere in a stream."""
    seen = [{item.get("id")} for item in events[-1]["response"]["output"]]
    for event in events:
        if "output_index" in event:
            seen[event["output_index"]].add(event["item"].get("id") if "item" in event else event["item_id"])
    return seen


def only_ids(events):
    seen = ids_by_index(events)
    assert all(len(ids) == 1 for ids in seen), seen
    return [ids.pop() for ids in seen]


def assert_repaired(ids):
    assert re.fullmatch(rf"rs_(\w+)_0 msg_\1_1 {UUIDS[2]}", " ".join(ids))


def as_asked(stream_events):
    """Replies with these events, or with their final snapshot as JSON."""
    snapshot = Reply.json(stream_events[-1]["response"])
    return lambda request: streamed("responses", *stream_events) if request.stream else snapshot


@pytest.fixture
def relay(client, provider):
    def relay(model, stream_events):
        provider.script(as_asked(stream_events))
        return client.post("responses", model, stream=True)

    return relay


def test_26_only_message_and_reasoning_ids_are_rewritten(relay):
    search = {"type": "web_search_call", "id": "search-1", "status": "completed"}
    sent = copy.deepcopy(BARE)
    sent[-1]["response"]["output"].append(search)
    sent[-1:-1] = [
        {"type": f"response.output_item.{step}", "output_index": 3, "item": search} for step in ("added", "done")
    ]
    got = events(relay("responses-ids", sent))
    reasoning, message, *_ = only_ids(got)
    assert edited(got, (reasoning, UUIDS[0]), (message, UUIDS[1])) == sent
    assert got != sent


@pytest.mark.parametrize(
    ("model", "sent"), [("responses-model", BARE), ("responses-ids", HEALTHY)], ids=["off", "idle"]
)
def test_26_with_repair_off_or_nothing_to_repair_the_bytes_are_identical(relay, model, sent):
    assert relay(model, sent).content == b"".join(frame("responses", event) for event in sent)


@pytest.mark.parametrize("switch", ["placeholder", "prefix", "restore"])
@pytest.mark.parametrize(
    ("fault", "sent"), [("placeholder", PLACEHOLDERS), ("prefix", BARE), ("restore", drifting())], ids=lambda _: ""
)
def test_27_each_switch_repairs_its_own_fault_and_no_other(relay, switch, fault, sent):
    got = events(relay(f"responses-ids-{switch}", sent))
    if switch != fault:
        assert ids_by_index(got) == ids_by_index(sent)
    elif switch == "restore":
        assert only_ids(got) == ["rs_0", "msg_1", "fc_2"]
    else:
        assert re.fullmatch(r"rs_(\w+)_0 msg_\1_1", " ".join(only_ids(got)[:2]))


def test_27_a_placeholder_matches_exactly_and_only_for_its_type(relay):
    sent = edited(HEALTHY, ("rs_0", "msg_tmp"), ("msg_1", "msg_tmp2"))
    assert only_ids(events(relay("responses-ids-placeholder", sent))) == ["msg_tmp", "msg_tmp2", "fc_2"]


def test_27_deepseek_has_prefix_and_restore_on(relay):
    assert_repaired(only_ids(events(relay("deepseek-v4-pro", BARE))))
    assert only_ids(events(relay("deepseek-v4-pro", drifting()))) == ["rs_0", "msg_1", "fc_2"]


def test_28_a_new_id_is_the_prefix_a_token_of_this_response_and_the_index(relay):
    first, second = (only_ids(events(relay("responses-ids", BARE))) for _ in range(2))
    assert_repaired(first)
    assert_repaired(second)
    assert first != second


def test_28_one_placeholder_at_two_indexes_gives_two_ids(relay):
    sent = edited(Answer("One", "Two").events("responses"), ("msg_0", "msg_tmp"), ("msg_1", "msg_tmp"))
    assert re.fullmatch(r"msg_(\w+)_0 msg_\1_1", " ".join(only_ids(events(relay("responses-ids-placeholder", sent)))))


def test_29_item_id_changes_only_for_a_repaired_pair_of_index_and_id(relay):
    def annotation(index, item_id):
        place = {"output_index": index, "item_id": item_id, "content_index": 0, "annotation_index": 0}
        return {"type": "response.output_text.annotation.added", **place, "annotation": {}}

    extras = [annotation(1, UUIDS[1]), annotation(1, "another-id"), annotation(2, UUIDS[1])]
    got = events(relay("responses-ids-prefix", [*BARE[:-1], *extras, BARE[-1]]))
    reasoning, message, _ = (item["id"] for item in got[-1]["response"]["output"])
    assert [event["item_id"] for event in got[-4:-1]] == [message, "another-id", UUIDS[1]]
    assert [event["item_id"] for event in of_type(got, "response.content_part.added")] == [reasoning, message]


def test_30_the_repair_is_the_same_on_every_path(client, provider):
    provider.always(as_asked(BARE))
    for model in ("responses-ids", "responses-json-ids"):
        assert_repaired(only_ids(events(client.post("responses", model, stream=True))))
        assert_repaired(item["id"] for item in client.post("responses", model, stream=False).json()["output"])
        with client.websocket() as socket:
            assert_repaired(only_ids(socket.turn(model)))


@both_modes
@pytest.mark.parametrize("first_model", ["responses-ids", "chat-model"])
def test_31_invented_ids_never_reach_the_provider(client, provider, first_model, stream):
    provider.script(as_asked(BARE) if first_model == "responses-ids" else TOOL_TURN, Answer("Sunny."))
    output = final_response(client.post("responses", first_model, stream=stream))["output"]
    result = {"type": "function_call_output", "call_id": output[2]["call_id"], "output": "Sunny"}
    client.post(
        "responses", "responses-ids", stream=stream, input=[{"role": "user", "content": PROMPT}, *output, result]
    )
    replay = provider.requests[1]
    assert not [item["id"] for item in output if item["id"] != UUIDS[2] and item["id"].encode() in replay.body]
    assert [item["call_id"] for item in replay.json["input"] if "call_id" in item] == ["call_Zx81"] * 2
    assert b"One moment." in replay.body


@both_modes
@pytest.mark.parametrize("upstream", ["chat", "messages", "gemini", "ollama"])
def test_31_every_item_we_write_has_an_id_and_every_text_has_annotations(client, provider, upstream, stream):
    provider.script(TOOL_TURN)
    reasoning, message, call = final_response(client.post("responses", f"{upstream}-model", stream=stream))["output"]
    assert [item["id"].partition("_")[0] for item in (reasoning, message, call)] == ["rs", "msg", "fc"]
    assert message["content"][0]["annotations"] == []
