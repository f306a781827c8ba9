"""The text of the Conversation view."""

import base64
import json
import re
from itertools import takewhile

import pytest

from llm_projector import transcript
from llm_projector.model import envelope
from llm_projector.model.conversation import Endpoint, Seal
from llm_projector.model.conversation import Reasoning as SealedReasoning
from llm_projector.transcript.account import REPAIRS
from tests.support import DIALECTS
from tests.support.answers import SIGNATURE, Answer, Call, Reasoning, error_body, frame
from tests.support.proxy import ROOT

ANSWER = Answer(Reasoning("Oslo is in Norway."), "I will look.", Call(arguments={"city": "Oslo"}))


def asked(dialect, **body):
    return transcript.page(transcript.request(json.dumps({"model": "m"} | body).encode(), Endpoint(dialect)))


def answered(dialect, body, status=200):
    return transcript.page(transcript.answer(body, dialect, status))


def test_a_request_reads_as_a_conversation():
    thought = envelope.wrap_reasoning([SealedReasoning("A picture first.", Seal("deepseek", "chat", {}))])
    image = {"type": "base64", "media_type": "image/png", "data": base64.b64encode(bytes(3001)).decode()}
    call = {"type": "tool_use", "id": "t1", "name": "draw", "input": {"size": 3, "script": "up\ndown"}}
    result = {"type": "tool_result", "tool_use_id": "t1", "content": [{"type": "image", "source": image}]}
    tool = {"name": "draw", "description": "Draws.\nAt length.", "input_schema": {"properties": {"size": {}}}}
    messages = [
        {"role": "user", "content": "Draw\na cat."},
        {"role": "assistant", "content": [{"type": "thinking", "thinking": "", "signature": thought}, call]},
        {"role": "user", "content": [result | {"is_error": True}]},
    ]
    assert (
        asked("messages", system="Be brief.", max_tokens=2000, temperature=0.5, tools=[tool], messages=messages)
        == """\
REQUEST messages · m
  limit     2,000 tokens
  sampling  temperature 0.5

TOOLS
  draw(size)
    │ Draws.

SYSTEM
  │ Be brief.

USER
  │ Draw
  │ a cat.

ASSISTANT
  reasoning · from deepseek
    │ A picture first.
  call draw · t1
    size: 3
    script:
      │ up
      │ down

TOOL
  result · t1 · error
    [image/png · 3,001 bytes]"""
    )


@pytest.mark.parametrize("dialect", DIALECTS)
def test_a_stream_and_a_document_read_alike(dialect):
    document = answered(dialect, json.dumps(ANSWER.body(dialect)).encode())
    stream = answered(dialect, b"".join(ANSWER.frames(dialect)))

    assert document.splitlines()[1:] == stream.splitlines()[1:]
    assert re.search(r"finish    tool_calls\n  tokens    12 in.* 5 out", stream)
    assert re.search(
        r'│ Oslo is in Norway\.\n  │ I will look\.\n(.* no text\n)?  call get_weather.*\n    city: "Oslo"$', stream
    )
    assert SIGNATURE not in stream


def test_a_json_array_reads_like_sse():
    array = answered("gemini", json.dumps(ANSWER.events("gemini"), indent=2).encode()).splitlines()
    assert array[0] == "ANSWER gemini · served-model · JSON array · 5 events"
    assert array[1:] == answered("gemini", b"".join(ANSWER.frames("gemini"))).splitlines()[1:]


@pytest.mark.parametrize("dialect", DIALECTS)
def test_an_answer_cut_before_its_finish_is_never_shown_as_whole(dialect):
    stream, document = b"".join(ANSWER.frames(dialect)), json.dumps(ANSWER.body(dialect)).encode()
    finish = re.search(rb'"tool_calls"}|response.completed|message_delta|finishReason|done_reason', stream).start()
    for body in [stream[:cut] for cut in range(0, finish, 7)] + [document[:-1]]:
        assert "✗ BROKEN ANSWER" in answered(dialect, body), body


@pytest.mark.parametrize("dialect", DIALECTS)
def test_an_error_shows_its_message_after_what_was_said(dialect):
    error = error_body(dialect, 429, "Slow down.")
    assert re.fullmatch(r"✗ ERROR 429.*\n  │ Slow down\.", answered(dialect, json.dumps(error).encode(), 429))
    stream = b"".join(takewhile(lambda each: b"upon" not in each, Answer("Once upon").frames(dialect)))
    shown = answered(dialect, stream + frame(dialect, {"type": "error"} | error))
    assert re.search(r"finish    ✗.*│ Once.*✗ ERROR .*│ Slow down\.$", shown, re.DOTALL)


def test_an_error_page_sent_as_a_success_is_broken_and_shown():
    assert re.search(r"✗ BROKEN ANSWER.*<h1>Bad gateway", answered("chat", b"<h1>Bad gateway</h1>"), re.DOTALL)


@pytest.mark.parametrize("body", [b'{"model": "m", "messa', b"[]", b"\xff", b'{"model": "m", "messages": 3}'])
def test_a_malformed_request_is_visibly_broken(body):
    assert transcript.page(transcript.request(body, Endpoint("chat"))).startswith("✗ BROKEN REQUEST")


def test_text_cannot_steer_a_terminal_or_pose_as_a_heading():
    text = "é🙂\x1b[2J\x9b\r\u202e\ud800\u2028\nSYSTEM"
    call = {"id": text, "function": {"name": text, "arguments": json.dumps({text: text})}}
    messages = [{"role": "user", "content": text}, {"role": "assistant", "tool_calls": [call]}]
    shown = asked("chat", model=text, messages=messages, tools=[{"type": "function", "function": {"name": text}}])

    assert r"│ é🙂\x1b[2J\x9b\r\u202e\ud800\u2028" in shown
    assert shown.replace("\n", "").isprintable()
    assert not re.search(r"^ *SYSTEM", shown, re.MULTILINE)


def test_long_lines_wrap_behind_the_gutter_and_lose_nothing():
    text = "    " + "a few words, " * 30 + "x" * 200
    lines = asked("chat", messages=[{"role": "user", "content": text}]).splitlines()[3:]

    assert lines[0].startswith("  │     a few")
    assert all(line.startswith("  │ ") and len(line) <= 76 for line in lines)
    assert "".join(lines).replace("│", "").replace(" ", "") == text.replace(" ", "")


def test_a_huge_request_keeps_its_start_and_its_latest_turns():
    messages = [{"role": "user", "content": f"Turn {number}. " + "word " * 400} for number in range(2000)]
    shown = asked("chat", messages=messages)

    assert re.search(r"Turn 0\..*characters are left out here.*Turn 1999\.", shown, re.DOTALL)
    assert len(shown) < 330_000


def test_a_request_that_names_no_model_is_still_shown():
    assert asked("chat", model=None, messages=[{"role": "user", "content": "Hi"}]) == "REQUEST chat\n\nUSER\n  │ Hi"


def test_every_repair_is_explained():
    source = "".join(path.read_text() for path in (ROOT / "addon").rglob("*.py"))
    assert set(re.findall(r'\.repaired\("(\w+)"\)', source)) == REPAIRS.keys()
