"""What mitmweb shows of live flows, asked through the API that its page uses."""

import gzip
import json
import re

import pytest

from tests.support import CLIENT_KEY, DIALECTS, PROVIDER_KEY
from tests.support.answers import Answer, Call, Reasoning, error_body, streamed
from tests.support.provider import HANG, RESET, Reply
from tests.support.proxy import ROOT
from tests.support.raw import PROMPT, read_until, request_body, url

ANSWER = Answer(Reasoning("Oslo is in Norway."), "I will look.", Call(arguments={"city": "Oslo"}))
THINKS_ALOUD = Answer("<think>Cold, surely.</think>Bring a coat.")
PAIRS = list(zip(DIALECTS, DIALECTS[1:] + DIALECTS[:1], strict=True))


def tag(flow):
    return flow["comment"].split()[0]


def refusal(status, message="No."):
    return Reply.json(error_body("chat", status, message), status=status)


def everything_shown(web, flows):
    views = [web.text(flow, message) for flow in flows for message in ("request", "response")]
    return "".join([*views, *(web.get(path).text for path in ("/flows", "/flows/dump", "/events"))])


@pytest.mark.parametrize("stream", [True, False])
@pytest.mark.parametrize(("ours", "theirs"), PAIRS)
def test_both_legs_hold_their_bytes_and_read_as_a_conversation(web, client, provider, ours, theirs, stream):
    provider.script(ANSWER)
    response = client.post(ours, f"{theirs}-model", stream=stream)

    client_leg, provider_leg = flows = web.flows(2)
    assert web.body(client_leg, "request") == response.request.content
    assert web.body(provider_leg, "request") == provider.request.body
    assert web.body(provider_leg, "response") == b"".join(ANSWER(provider.request).steps)
    assert web.body(client_leg, "response") == response.content
    assert tag(client_leg) == tag(provider_leg)
    for flow, dialect in ((client_leg, ours), (provider_leg, theirs)):
        asked, answered = web.text(flow, "request"), web.text(flow, "response")
        assert f"REQUEST {dialect} · {theirs}-model" in asked
        assert f"USER\n  │ {PROMPT}" in asked
        assert f"ANSWER {dialect}" in answered
        assert re.search(r"Oslo is in Norway.*I will look.*call get_weather", answered, re.DOTALL)
        assert f'route     model = "{theirs}-*"' in answered
        assert "✗" not in answered
    shown = everything_shown(web, flows)
    assert CLIENT_KEY not in shown
    assert PROVIDER_KEY not in shown


def test_a_flow_names_its_attempts_repairs_and_losses(web, client, provider):
    provider.script(refusal(503), ANSWER)
    orphan = {"role": "tool", "tool_call_id": "call_gone", "content": "12 degrees"}
    client.post("chat", "either-named", stream=True, messages=[orphan], logit_bias={"7": 1})

    client_leg, first, second = web.flows(3)
    account = web.text(client_leg, "response")
    assert "attempt   scripted-chat/either-named → 503\n  attempt   scripted-messages/either-named → 200" in account
    assert "repair    orphan_tool_result: a tool result had no call" in account
    assert "lost      logit_bias" in account
    assert "✗ ERROR 503" in web.text(first, "response")
    assert web.matching(f"~comment {tag(client_leg)[1:]}") == [flow["id"] for flow in (client_leg, first, second)]


def test_a_cut_stream_is_visibly_broken_on_both_legs(web, client, provider):
    provider.script(streamed("chat", *ANSWER.frames("chat")[:7], 0.05, RESET))
    client.post("messages", "chat-model", stream=True)

    client_leg, provider_leg = web.flows(2)
    assert "✗ ERROR" in web.text(client_leg, "response")
    assert re.search(r"I will look.*cut off.*✗ BROKEN ANSWER", web.text(provider_leg, "response"), re.DOTALL)


def test_a_client_that_hangs_up_leaves_what_was_said_on_both_legs(web, client, provider):
    provider.script(streamed("chat", *Answer("Half a word").frames("chat")[:3], HANG))
    with client.open("messages", "chat-model") as response:
        read_until(response.iter_bytes(), b"word")

    client_leg, provider_leg = web.flows(2)
    assert "outcome   cancelled" in web.text(client_leg, "response")
    for flow in (client_leg, provider_leg):
        assert re.search(r"Half a word.*✗ BROKEN ANSWER", web.text(flow, "response"), re.DOTALL)


def test_each_websocket_turn_has_both_legs(web, client, provider):
    provider.script(Answer("First."), Answer("Second."))
    with client.websocket() as socket:
        socket.turn("chat-model")
        socket.turn("gemini-model")

    upgrade, *legs = web.flows(5)
    for flow, said in zip(legs, ["First.", "First.", "Second.", "Second."], strict=True):
        assert PROMPT in web.text(flow, "request")
        assert f"│ {said}" in web.text(flow, "response")
    assert tag(legs[0]) == tag(legs[1]) != tag(legs[2]) == tag(legs[3])
    messages = [message["text"] for message in web.view(upgrade, "messages")]
    assert PROMPT in messages[0]
    assert messages[1] == "response.created"
    assert messages[-1].endswith("ASSISTANT\n  │ Second.")
    assert CLIENT_KEY not in web.get("/flows/dump").text


def test_our_key_is_hidden_where_a_provider_quotes_it(web, client, provider):
    provider.script(refusal(401, f"Bad key {PROVIDER_KEY}"))
    client.post("messages", "chat-model", stream=False)

    shown = everything_shown(web, web.flows(2))
    assert "Bad key [redacted]" in shown
    assert PROVIDER_KEY not in shown


def test_a_clients_key_is_hidden_where_its_own_provider_quotes_it(web, client, provider):
    provider.script(refusal(401, f"Bad key {CLIENT_KEY}"))
    client.post("chat", "unrouted", stream=False)

    assert CLIENT_KEY not in everything_shown(web, web.flows(2))


def test_a_key_in_the_query_is_hidden(web, client, provider):
    provider.script(ANSWER)
    client.http.post(f"{url('gemini', 'unrouted', False)}?key={CLIENT_KEY}", json=request_body("gemini", "", False))

    assert CLIENT_KEY not in everything_shown(web, web.flows(2))


def test_other_traffic_keeps_its_usual_view(web, client, provider):
    provider.script(Reply.json({"hello": 1}))
    client.http.get(f"{provider.url}/status")

    (flow,) = web.get("/flows").json()
    assert web.view(flow, "response")["view_name"] == "JSON"


def test_each_filter_in_the_manual_finds_its_flows(web, client, provider):
    provider.script(ANSWER, THINKS_ALOUD, refusal(400), ANSWER, refusal(503), ANSWER)
    for _ in range(3):
        client.post("messages", "chat-model", stream=True)
    client.post("chat", "gemini-model", stream=True, logit_bias={"7": 1})
    client.post("chat", "either-filtered", stream=True)
    flows = web.flows(11)
    legs = [flow for flow in flows if "provider leg" in flow["comment"]]
    healthy, repaired, failed, lossy, retried = (flow for flow in flows if flow not in legs)
    assert [flow["marked"] for flow in (healthy, repaired, failed)] == ["", "🔧", "❌"]

    expected = {
        "~marked": [repaired, failed],
        "~marker :x:": [failed],
        "~comment repairs=": [repaired],
        "~comment think_tags": [repaired],
        "~comment losses=": [lossy],
        "~comment attempts=": [retried],
        "~meta ^projector:": [healthy, repaired, failed, lossy, retried],
        "~meta ^projector_leg:": legs,
    }
    manual = (ROOT / "docs/mitmweb.md").read_text()
    assert re.findall(r"^\| `(~.*?)` \|", manual, re.MULTILINE) == [*expected, "~comment 3fa2b1"]
    for expression, found in expected.items():
        assert web.matching(expression) == [flow["id"] for flow in found], expression


def replayed(web, flow, count):
    web.post(f"/flows/{flow['id']}/replay")
    flows = web.flows(count)
    return next(each for each in flows if each["id"] == flow["id"]), flows[-1]


@pytest.mark.parametrize("stream", [True, False])
def test_replay_translates_again(web, client, provider, stream):
    provider.script(THINKS_ALOUD, Answer("Again."))
    client.post("messages", "chat-model", stream=stream)

    flow, new_leg = replayed(web, web.flows(2)[0], 3)
    first, second = provider.requests
    assert (second.body, second.headers) == (first.body, first.headers)
    assert re.search(r"ANSWER messages.*│ Again\.$", web.text(flow, "response"), re.DOTALL)
    assert (flow["marked"], tag(flow)) == ("", tag(new_leg))


def test_replay_sends_an_edited_request_along_its_new_route(web, client, provider):
    provider.always(ANSWER)
    client.post("messages", "chat-model", stream=True)
    flow = web.flows(2)[0]
    web.post(f"/flows/{flow['id']}/request/content.data", json=request_body("messages", "gemini-model", False))

    flow, _ = replayed(web, flow, 3)
    assert provider.requests[1].dialect == "gemini"
    assert re.search(
        r"ANSWER messages .* JSON.*reasoning · from scripted-gemini", web.text(flow, "response"), re.DOTALL
    )


def test_a_compressed_exchange_is_shown_and_replayed(web, client, provider):
    provider.always(ANSWER.reply("chat", True, encoding="br"))
    body = gzip.compress(json.dumps(request_body("responses", "chat-model", True)).encode())
    client.http.post(url("responses", "", True), content=body, headers={"content-encoding": "gzip"})

    for flow in replayed(web, web.flows(2)[0], 3):
        assert f"│ {PROMPT}" in web.text(flow, "request")
        assert "│ I will look." in web.text(flow, "response")


def test_replay_falls_back_like_the_first_run(web, client, provider):
    provider.script(ANSWER, refusal(503), Answer("From the second.").reply("messages", True, before=[0.05]))
    client.post("responses", "either-replayed", stream=True)

    flow, _ = replayed(web, web.flows(2)[0], 4)
    assert "│ From the second." in web.text(flow, "response")


def test_replay_of_an_unrouted_flow_uses_the_clients_key(web, client, provider):
    provider.always(ANSWER)
    client.post("chat", "unrouted", stream=True)

    replayed(web, web.flows(2)[0], 3)
    assert provider.requests[1].headers["authorization"] == f"Bearer {CLIENT_KEY}"


def test_a_websocket_turn_replays_over_http(web, client, provider):
    provider.script(ANSWER, Answer("Again."))
    with client.websocket() as socket:
        socket.turn("responses-model")

    flow, _ = replayed(web, web.flows(3)[1], 4)
    assert provider.requests[1].json == provider.requests[0].json
    assert "│ Again." in web.text(flow, "response")


def test_a_replayed_provider_leg_becomes_an_exchange_of_its_own(web, client, provider):
    provider.script(ANSWER, Answer("Again."))
    client.post("messages", "chat-model", stream=True)
    client_leg, provider_leg = web.flows(2)

    flow, new_leg = replayed(web, provider_leg, 3)
    first, second = provider.requests
    assert (second.json, second.headers["authorization"]) == (first.json, f"Bearer {PROVIDER_KEY}")
    assert re.search(r"client leg.*ANSWER chat.*│ Again\.", web.text(flow, "response"), re.DOTALL)
    assert tag(flow) == tag(new_leg) != tag(client_leg)
    assert PROVIDER_KEY not in web.get("/flows/dump").text
