"""Finish reasons, cut streams, errors and usage."""

import pytest

from tests.support.answers import DONE, Answer, Call, Usage, chat_chunk, error_body, streamed
from tests.support.provider import Reply
from tests.support.raw import error_message, events

OVERFLOW = "This model's maximum context length is 102400 tokens. However, you requested 107837 tokens."
CALL = {"functionCall": {"name": "get_weather", "args": {}}}


def candidate(*parts, **fields):
    return {"candidates": [({"content": {"parts": list(parts)}} if parts else {}) | fields]}


@pytest.mark.parametrize(("reason", "ending"), [("STOP", "tool_use"), ("MAX_TOKENS", "max_tokens")])
def test_a_later_stop_after_calls_is_a_tool_stop_but_length_stays_length(wire, reason, ending):
    reply = streamed("gemini", candidate(CALL), candidate(finishReason=reason))
    assert wire.answer("messages", "gemini3", reply)["stop_reason"] == ending


def test_ollamas_stop_after_calls_is_a_tool_stop(wire):
    assert (
        wire.answer("chat", "local", Answer(Call()).reply("ollama", True))["choices"][0]["finish_reason"]
        == "tool_calls"
    )


def test_done_without_a_finish_reason_ends_normally(wire):
    reply = streamed("chat", chat_chunk({"content": "Sunny."}), DONE)
    assert wire.answer("messages", "qwen", reply)["stop_reason"] == "end_turn"


@pytest.mark.parametrize("ending", [(), (DONE,), (chat_chunk({}, "tool_calls"), DONE)], ids=["none", "done", "finish"])
def test_a_stream_that_ends_inside_a_call_is_an_error_and_the_call_never_arrives(wire, ending):
    reply = streamed("chat", *Answer("Reading.", Call(arguments='{"path":"a')).events("chat")[:-2], *ending)
    response = wire.post("messages", "qwen", reply, stream=True)
    assert events(response)[-1]["type"] == "error"
    assert "tool_use" not in response.text


@pytest.mark.parametrize(
    ("reason", "ending"), [("MALFORMED_FUNCTION_CALL", None), ("SAFETY", "content_filter"), ("MAX_TOKENS", "length")]
)
def test_an_empty_gemini_candidate_is_no_success(wire, reason, ending):
    response = wire.post("chat", "gemini3", Reply.json(candidate(finishReason=reason)))
    assert (response.json()["choices"][0]["finish_reason"] if ending else response.status_code) == (ending or 502)


@pytest.mark.parametrize(
    ("reason", "ending"),
    [
        *((reason, None) for reason in ("network_error", "insufficient_system_resource", "error")),
        *((reason, "content_filter") for reason in ("sensitive", "refusal")),
        *((reason, "length") for reason in ("model_length", "model_context_window_exceeded")),
        ("eos", "stop"),
    ],
)
def test_a_vendors_own_finish_reason_is_never_passed_on(wire, reason, ending):
    response = wire.post("chat", "glm", streamed("chat", chat_chunk({"content": "Sun"}, reason), DONE))
    assert (response.json()["choices"][0]["finish_reason"] if ending else response.status_code) == (ending or 502)


def test_a_responses_client_is_told_of_a_cut_off_with_response_incomplete(wire):
    last = wire.events("responses", "qwen", Answer("Sun", finish="length"))[-1]
    assert (last["type"], last["response"]["incomplete_details"]) == (
        "response.incomplete",
        {"reason": "max_output_tokens"},
    )


@pytest.mark.parametrize(
    ("model", "reply", "status"),
    [
        ("router-gemini", streamed("chat", b": PROCESSING\n\n", {"error": {"code": 429, "message": "No luck."}}), 429),
        ("local", streamed("ollama", {"error": "No luck."}), 502),
        ("chat-model", Reply.json({"base_resp": {"status_code": 1008, "status_msg": "No luck."}}), 402),
        ("grok", Reply.json({"code": "Forbidden", "error": "No luck."}, status=403), 403),
        ("mistral", Reply.json({"object": "error", "message": "No luck.", "code": 1500}, status=422), 422),
        ("chat-model", Reply.json([{"error": {"code": 400, "message": "No luck."}}], status=400), 400),
    ],
    ids=["event", "line", "base_resp", "string", "top-level", "array"],
)
def test_an_error_in_any_envelope_is_a_real_http_error_while_nothing_was_sent(wire, model, reply, status):
    response = wire.post("messages", model, reply, stream=True)
    assert (response.status_code, error_message("messages", response)) == (status, "No luck.")


def test_an_error_after_content_is_the_clients_error_event(wire):
    reply = streamed("chat", chat_chunk({"content": "Sun"}), {"error": {"code": 429, "message": "No luck."}})
    last = wire.events("messages", "qwen", reply)[-1]
    assert last == {"type": "error", "error": {"type": "rate_limit_error", "message": "No luck."}}


def test_retry_after_survives(wire):
    reply = Reply.json(error_body("chat", 429, "Slow down."), status=429, headers={"retry-after": "7"})
    assert wire.post("messages", "qwen", reply).headers["retry-after"] == "7"


def test_anthropics_error_body_reaches_its_own_client_untouched(wire):
    body = error_body("messages", 400, "Invalid `signature` in `thinking` block") | {"request_id": "req_1"}
    assert wire.post("messages", "opus", Reply.json(body, status=400)).json() == body


def test_an_overflow_is_put_in_each_clients_own_terms(wire):
    reply = Reply.json(error_body("chat", 400, OVERFLOW), status=400)
    response = wire.post("messages", "vllm", reply, stream=True)
    assert response.status_code == 400
    assert error_message("messages", response).startswith("prompt is too long: 107837 tokens > 102400 maximum")
    assert wire.post("responses", "vllm", reply, stream=True).json()["error"]["code"] == "context_length_exceeded"


def test_an_overflow_inside_an_open_responses_stream_is_response_failed_with_its_code(wire):
    reply = streamed("chat", chat_chunk({"content": "Sun"}), error_body("chat", 400, OVERFLOW))
    last = wire.events("responses", "vllm", reply)[-1]
    assert (last["type"], last["response"]["error"]["code"]) == ("response.failed", "context_length_exceeded")


def test_cached_tokens_are_outside_anthropics_input_count_and_inside_the_others(wire):
    answer = Answer("Sunny.", usage=Usage(1000, 5, 900, 0))
    usage = wire.answer("messages", "qwen", answer)["usage"]
    assert (usage["input_tokens"], usage["cache_read_input_tokens"]) == (100, 900)
    assert wire.answer("chat", "opus", answer)["usage"]["prompt_tokens"] == 1000


def test_reasoning_that_was_counted_apart_joins_the_output_count(wire):
    details = {"completion_tokens_details": {"reasoning_tokens": 186}}
    apart = Answer("Sunny.").body("chat") | {
        "usage": {"prompt_tokens": 10, "completion_tokens": 44, "total_tokens": 240} | details
    }
    for model, reply in ("gemini3", Answer("Sunny.", usage=Usage(10, 230, 0, 186))), ("chat-model", Reply.json(apart)):
        usage = wire.answer("responses", model, reply)["usage"]
        assert (usage["output_tokens"], usage["output_tokens_details"]["reasoning_tokens"]) == (230, 186)


def test_the_last_event_waits_for_usage_and_the_first_holds_no_estimate(wire):
    *answer, usage, done = Answer("Sunny.").frames("chat")
    first, *_, delta, _ = wire.events("messages", "qwen", streamed("chat", *answer, 0.05, usage, done))
    assert wire.upstream.json["stream_options"] == {"include_usage": True}
    assert (first["message"]["usage"]["input_tokens"], delta["usage"]["input_tokens"]) == (0, 9)
