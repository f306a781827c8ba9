"""Thinking, sampling, forced tools and output limits, in each model's own terms."""

import json

import pytest

from tests.pitfalls.turns import user
from tests.support import DIALECTS
from tests.support.answers import Answer
from tests.support.raw import credentials

OFF = {"thinking": {"type": "disabled"}, "max_tokens": 64}


def budget(tokens):
    return {"type": "enabled", "budget_tokens": tokens}


def test_a_budget_model_does_not_think_when_no_budget_fits_the_output_limit(wire):
    sent = wire.sent("chat", "haiku", reasoning_effort="high", max_tokens=1000)
    assert ("thinking" in sent, sent["max_tokens"]) == (False, 1000)
    assert "does not fit" in wire.logged


def test_a_budget_is_at_least_1024_and_below_the_output_limit(wire):
    assert wire.sent("messages", "haiku", thinking=budget(500))["thinking"] == budget(1024)
    assert (
        1024 <= wire.sent("chat", "haiku", reasoning_effort="high", max_tokens=2000)["thinking"]["budget_tokens"] < 2000
    )


def test_a_newer_claude_gets_adaptive_thinking_and_never_a_budget_or_disabled(wire):
    for fields, effort in ({"thinking": budget(20_000)}, "high"), (OFF, "low"):
        sent = wire.sent("messages", "opus", **fields)
        assert (sent["thinking"]["type"], sent["output_config"]) == ("adaptive", {"effort": effort})


@pytest.mark.parametrize(
    ("model", "field", "off"),
    [
        ("deepseek", "thinking", {"type": "disabled"}),
        ("qwen", "enable_thinking", False),
        ("gpt", "reasoning", {"effort": "none"}),
        ("local", "think", False),
        ("vllm", "reasoning_effort", "none"),
        ("router-claude", "thinking", {"type": "disabled"}),
    ],
)
def test_off_is_sent_and_not_mentioned_is_not(wire, model, field, off):
    assert wire.sent("messages", model, **OFF)[field] == off
    assert field not in wire.sent("messages", model)


def test_openrouter_gets_the_off_switch_only_for_models_that_take_it(wire):
    assert wire.sent("ollama", "router-claude", think=False)["reasoning"] == {"enabled": False}
    assert wire.sent("ollama", "router-gemini", think=False)["reasoning"] == {"effort": "minimal"}


def test_glm_is_asked_to_keep_earlier_reasoning(wire):
    assert wire.sent("messages", "glm")["thinking"] == {"type": "enabled", "clear_thinking": False}


@pytest.mark.parametrize(
    ("model", "effort", "config"),
    [
        ("flash25", "none", {"thinkingBudget": 0}),
        ("flash25", "max", {"thinkingBudget": 24_576}),
        ("pro25", "none", {"thinkingBudget": 512}),
        ("pro25", "max", {"thinkingBudget": 32_768}),
        ("gemini3", "xhigh", {"thinkingLevel": "HIGH"}),
    ],
)
def test_gemini_gets_a_budget_or_a_level_by_model(wire, model, effort, config):
    sent = wire.sent("chat", model, reasoning_effort=effort)["generationConfig"]["thinkingConfig"]
    del sent["includeThoughts"]
    assert sent == config


def test_a_forced_tool_switches_thinking_off(wire):
    sent = wire.sent("chat", "deepseek", tool_choice="required")
    assert (sent["tool_choice"], sent["thinking"]) == ("required", {"type": "disabled"})
    sent = wire.sent("chat", "haiku", tool_choice="required", reasoning_effort="high")
    assert (sent["tool_choice"], sent["thinking"]) == ({"type": "any"}, {"type": "disabled"})


def test_a_tool_that_cannot_be_forced_is_a_logged_loss(wire):
    assert "tool_choice" not in wire.sent("chat", "opus", tool_choice="required")
    assert "losses=tool_choice" in wire.logged


@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.parametrize("upstream", ["chat", "ollama"])
def test_a_client_that_says_nothing_of_tool_choice_can_use_its_tools(wire, dialect, upstream):
    sent = wire.sent(dialect, f"{upstream}-model")
    assert ("tool_choice" in sent, len(sent["tools"])) == (False, 1)


@pytest.mark.parametrize("model", ["o3", "opus", "haiku", "kimi"])
def test_sampling_stays_behind_where_a_thinking_model_refuses_it(wire, model):
    sent = wire.sent("chat", model, temperature=0.2, top_p=0.9, reasoning_effort="low")
    assert not sent.keys() & {"temperature", "top_p"}
    assert "temperature,top_p" in wire.logged


@pytest.mark.parametrize(("asked", "offered"), [("minimal", "low"), ("medium", "high"), ("xhigh", "max")])
def test_an_effort_moves_to_the_nearest_rung(wire, asked, offered):
    assert wire.sent("chat", "deepseek", reasoning_effort=asked)["reasoning_effort"] == offered


def test_in_the_same_dialect_unknown_fields_and_betas_cross_and_nothing_is_added(wire):
    sent = wire.sent("messages", "opus", novelty={"on": True}, headers={"anthropic-beta": "novelty-2027-01-01"})
    assert sent.keys() == {"model", "stream", "messages", "max_tokens", "tools", "novelty"}
    assert wire.upstream.headers["anthropic-beta"] == "novelty-2027-01-01"


@pytest.mark.parametrize(
    "url", ["http://api.groq.com/openai/v1", "http://api.mistral.ai/v1", "http://openrouter.ai/api/v1"]
)
def test_a_request_to_the_provider_that_it_was_written_for_passes_byte_for_byte(wire, url):
    body = {"model": "anthropic/claude-fable-5", "messages": [user("Hi")], "max_tokens": 99_000, "novelty": 1}
    data = json.dumps(body, indent=1).encode()
    wire.provider.script(Answer("Hello."))
    wire.client.http.post(f"{url}/chat/completions", content=data, headers=credentials("chat"))
    wire.wait()
    assert wire.upstream.body == data


@pytest.mark.parametrize("model", ["mistral", "groq"])
def test_a_provider_that_refuses_unknown_fields_gets_none(wire, model):
    sent = wire.sent("chat", model, max_completion_tokens=50, cache_prompt=True, store=True, logit_bias={"1": 1})
    assert sent.keys() == {"model", "stream", "messages", "tools", "max_tokens"}
    assert "logit_bias,cache_prompt" in wire.logged


def test_messages_gets_a_generous_output_limit_when_the_client_set_none(wire):
    assert wire.sent("responses", "messages-model")["max_tokens"] >= 32_000


@pytest.mark.parametrize(("model", "limit"), [("haiku", 64_000), ("groq", 32_768)])
def test_an_output_limit_is_clamped_to_the_model(wire, model, limit):
    assert wire.sent("messages", model, max_tokens=128_000)["max_tokens"] == limit


def test_openai_reasoning_models_get_max_completion_tokens(wire):
    sent = wire.sent("chat", "o3", max_tokens=500)
    assert (sent["max_completion_tokens"], "max_tokens" in sent) == (500, False)


def test_ollama_is_told_the_window(wire):
    assert wire.sent("chat", "local")["options"]["num_ctx"] == 32_768
    assert wire.upstream.path == "/api/chat"
