"""The tool trace: counts and keyed digests, and nothing that could be read."""

import re

import pytest

from tests.behaviours.checks import OSLO, TOOL_TURN, both_modes, each_client, exchange_line
from tests.support.answers import Answer, Call
from tests.support.proxy import Proxy, dialect_config
from tests.support.raw import TOOL, RawClient


def tracing_proxy(provider):
    return Proxy(dialect_config(provider.url), "--set", "projector_trace=true", provider=provider)


@pytest.fixture(scope="module")
def tracing(running_provider):
    with tracing_proxy(running_provider) as proxy:
        yield proxy


def trace_line(proxy, dialect, upstream, *, stream=False, **fields):
    log = proxy.log.from_now()
    with RawClient(proxy) as client:
        assert client.post(dialect, f"{upstream}-model", stream=stream, **fields).status_code == 200
    [line] = log.wait_for("tool trace")
    return line


def trace(*arguments, **options):
    return dict(re.findall(r"(declared|sent|made|received)=(\d+:\w+)", trace_line(*arguments, **options)))


def tools(*names):
    return [{"type": "function", "function": TOOL | {"name": name}} for name in names]


def test_12_the_trace_is_off_unless_enabled(client, provider, log):
    provider.always(TOOL_TURN)
    client.post("messages", "chat-model", stream=True)
    client.post("gemini", "chat-model", stream=True)
    exchange_line(log, "gemini", "chat")
    assert not log.lines("tool trace|declared=")


@both_modes
def test_13_one_line_names_the_dialects_the_mode_and_four_digests(tracing, provider, stream):
    provider.script(Answer(Call(arguments=OSLO), Call(arguments={"city": "Bergen"}, id="call_2")))
    line = trace_line(tracing, "messages", "chat", stream=stream)
    assert re.search(r"messages\W+chat", line)
    assert ("stream" if stream else "json") in line
    assert re.search(r"declared=1:(\w+) sent=1:\1 made=2:(\w+) received=2:\2", line)


def test_13_digests_depend_on_order_names_and_arguments(tracing, provider):
    oslo, bergen = Call(arguments=OSLO), Call(arguments={"city": "Bergen"}, id="call_2")
    answers = Answer(oslo, bergen), Answer(bergen, oslo), Answer(oslo, Call("get_time", bergen.arguments, "call_2"))
    provider.script(*answers)
    declarations = tools("get_weather", "get_time"), tools("get_time", "get_weather"), tools("get_time", "get_date")
    traces = [trace(tracing, "chat", "messages", tools=declared) for declared in declarations]
    assert len({seen["declared"] for seen in traces}) == len({seen["made"] for seen in traces}) == 3


def test_14_nothing_is_shown_as_zero_and_none(tracing, provider):
    provider.script(Answer("Hello"))
    expected = dict.fromkeys(["declared", "sent", "made", "received"], "0:none")
    assert trace(tracing, "chat", "messages", tools=[]) == expected


def test_14_digests_match_within_a_process_and_not_across_restarts(tracing, provider):
    provider.always(TOOL_TURN)
    first = trace(tracing, "messages", "chat")
    assert all(re.fullmatch("1:[0-9a-f]{12}", digest) for digest in first.values())
    assert trace(tracing, "messages", "chat") == first
    with tracing_proxy(provider) as restarted:
        later = trace(restarted, "messages", "chat")
    assert len(later) == 4
    assert not set(later.values()) & set(first.values())


def test_14_no_name_argument_id_or_prompt_is_logged(tracing, provider):
    provider.script(TOOL_TURN)
    trace(tracing, "responses", "chat", stream=True)
    assert not tracing.log.lines("get_weather|Oslo|call_Zx81|One moment|look it up")


@both_modes
@each_client
@pytest.mark.parametrize("upstream", ["chat", "responses", "gemini"])
def test_15_a_call_has_one_digest_however_it_is_spelled(tracing, provider, dialect, upstream, stream):
    provider.script(Answer(Call(arguments='{"city":"Oslo"}')), Answer(Call(arguments='{ "city":  "Oslo" }')))
    expected = trace(tracing, "chat", "chat")["made"]
    seen = trace(tracing, dialect, upstream, stream=stream)
    assert expected.startswith("1:")
    assert seen["made"] == seen["received"] == expected
