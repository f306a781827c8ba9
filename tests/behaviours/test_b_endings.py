"""Every stream has exactly one ending."""

import pytest

from tests.behaviours.checks import HELLO, done_markers, each_provider, endings, terminal, text_of
from tests.support import PATIENCE
from tests.support.answers import DONE, Answer, frame, streamed
from tests.support.provider import HANG
from tests.support.raw import events, payloads

CHAT_CHUNKS = HELLO.events("chat")


@pytest.mark.parametrize(
    "tail",
    [
        pytest.param([DONE], id="one"),
        pytest.param([DONE + DONE], id="repeated"),
        pytest.param([DONE, 0.02, DONE], id="repeated-later"),
        pytest.param([], id="none"),
        pytest.param([b"data:[DONE]\n\n"], id="no-space"),
        pytest.param([b"data: [DONE]\r\n\r\n"], id="crlf"),
        pytest.param([b"data: [DONE]"], id="no-blank-line"),
        pytest.param([b"data: [DO", 0.02, b"NE]\n", 0.02, b"\n"], id="split"),
    ],
)
def test_09_a_chat_stream_ends_with_one_done_marker(client, provider, tail):
    provider.script(streamed("chat", *CHAT_CHUNKS, *tail))
    response = client.post("chat", "chat-model", stream=True)
    assert text_of("chat", response) == "Hello there"
    assert response.text.count("[DONE]") == 1
    assert payloads(response.text)[-1] == "[DONE]"


@pytest.mark.parametrize("upstream", ["chat", "messages"])
def test_09_the_marker_inside_a_string_is_content(client, provider, upstream):
    text = "data: [DONE]\n\n" * 4
    provider.script(Answer(text))
    response = client.post("chat", f"{upstream}-model", stream=True)
    assert text_of("chat", response) == text
    assert done_markers(response) == 1


@each_provider
@pytest.mark.parametrize("dialect", ["messages", "gemini", "ollama"])
def test_10_other_dialects_end_once_and_never_with_a_done_marker(client, provider, dialect, upstream):
    frames = HELLO.frames(upstream)
    marker = [] if upstream == "ollama" else [DONE]
    provider.script(streamed(upstream, *frames, *marker, frames[-1]))
    response = client.post(dialect, f"{upstream}-model", stream=True)
    assert text_of(dialect, response) == "Hello there"
    assert endings(dialect, response) == events(response)[-1:]
    assert "[DONE]" not in response.text


def test_11_frames_after_the_responses_terminal_are_dropped(client, provider):
    late = {"type": "response.output_text.delta", "item_id": "msg_0", "output_index": 0, "delta": "late"}
    failed = {"type": "response.failed", "response": HELLO.body("responses") | {"status": "failed"}}
    provider.script(streamed("responses", b"".join([*HELLO.frames("responses"), frame("responses", late)]), failed))
    response = client.post("responses", "responses-model", stream=True)
    assert terminal(response)["type"] == "response.completed"
    assert text_of("responses", response) == "Hello there"


@pytest.mark.parametrize("upstream", ["chat", "messages", "gemini", "ollama"])
def test_11_a_synthesized_stream_gets_one_done_marker_though_the_provider_stays_open(client, provider, upstream):
    provider.script(streamed(upstream, *HELLO.frames(upstream), HANG))
    response = client.post("responses", f"{upstream}-model", stream=True)
    assert terminal(response)["type"] == "response.completed"
    assert (done_markers(response), payloads(response.text)[-1]) == (1, "[DONE]")
    assert provider.request.abandoned.wait(PATIENCE)


def test_11_a_repaired_stream_gets_one_done_marker_though_the_provider_stays_open(client, provider):
    provider.script(streamed("responses", *HELLO.frames("responses")[:-1], DONE, HANG))
    response = client.post("responses", "responses-terminal", stream=True)
    assert terminal(response)["type"] == "response.completed"
    assert (done_markers(response), payloads(response.text)[-1]) == (1, "[DONE]")


@pytest.mark.parametrize("upstream", ["chat", "responses"])
def test_11_a_websocket_never_gets_the_done_marker(client, provider, upstream):
    provider.always(streamed(upstream, *HELLO.events(upstream), DONE))
    with client.websocket() as socket:
        first, second = socket.turn(f"{upstream}-model"), socket.turn(f"{upstream}-model")
    assert (first[-1]["type"], second[0]["type"]) == ("response.completed", "response.created")
