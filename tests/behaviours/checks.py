"""What several behaviours share: sample answers, and ways to read what a client got."""

import json

import pytest

from tests.support import DIALECTS
from tests.support.answers import Answer, Call, Reasoning
from tests.support.raw import TERMINALS, events, payloads

OSLO = {"city": "Oslo"}
HELLO = Answer("Hello there")
TOOL_TURN = Answer(Reasoning("I should look it up.", None), "One moment.", Call(arguments=OSLO))

each_client = pytest.mark.parametrize("dialect", DIALECTS)
each_provider = pytest.mark.parametrize("upstream", DIALECTS)
both_modes = pytest.mark.parametrize("stream", [False, True], ids=["json", "stream"])


def is_stream(response):
    return response.headers["content-type"].startswith(("text/event-stream", "application/x-ndjson"))


def bodies(response):
    return events(response) if is_stream(response) else [response.json()]


def text_of(dialect, response):
    """The visible text of a successful response, streamed or not."""
    assert response.status_code == 200, response.text
    return "".join(piece or "" for body in bodies(response) for piece in _text_pieces(dialect, body))


def _text_pieces(dialect, body):
    match dialect, body:
        case "chat", {"choices": [{"delta": message} | {"message": message}]}:
            return [message.get("content")]
        case "responses", {"type": "response.output_text.delta"}:
            return [body["delta"]]
        case "responses", {"output": output}:
            return [part["text"] for item in output if item["type"] == "message" for part in item["content"]]
        case "messages", {"type": "content_block_delta"}:
            return [body["delta"].get("text")]
        case "messages", {"type": "message"}:
            return [block.get("text") for block in body["content"]]
        case "gemini", {"candidates": [{"content": {"parts": parts}}]}:
            return [part.get("text") for part in parts if not part.get("thought")]
        case "ollama", {"message": message}:
            return [message["content"]]
    return []


def endings(dialect, response):
    """Each frame of a stream that tells the client that the answer is over and whole."""
    return [event for event in events(response) if _is_ending(dialect, event)]


def _is_ending(dialect, event):
    match dialect:
        case "chat":
            return any(choice.get("finish_reason") for choice in event.get("choices", []))
        case "responses":
            return event["type"] in ("response.completed", "response.incomplete")
        case "messages":
            return event["type"] == "message_stop"
        case "gemini":
            return any(candidate.get("finishReason") for candidate in event.get("candidates", []))
        case "ollama":
            return event.get("done", False)


def done_markers(response):
    return payloads(response.text).count("[DONE]")


def terminal(response):
    """The one terminal event of a Responses stream, which must be its last."""
    assert response.status_code == 200, response.text
    *before, last = events(response)
    assert last["type"] in TERMINALS
    assert not [event for event in before if event["type"] in TERMINALS]
    return last


def final_response(response):
    """The response object that a Responses client ends up with, streamed or not."""
    assert response.status_code == 200, response.text
    return terminal(response)["response"] if is_stream(response) else response.json()


def item_types(response):
    return [item["type"] for item in response["output"]]


def edited(value, *replacements):
    """A copy of JSON data in which each (old, new) pair of strings is replaced."""
    text = json.dumps(value)
    for old, new in replacements:
        assert json.dumps(old) in text
        text = text.replace(json.dumps(old), json.dumps(new))
    return json.loads(text)


def exchange_line(log, dialect, upstream):
    return log.wait_for(f"{dialect}>{upstream}")[-1]
