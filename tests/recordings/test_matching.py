"""Which recorded answer a request gets, and that nothing else can be reached."""

import socket
from dataclasses import dataclass
from pathlib import Path

import httpx
import pytest

from llm_projector.recording import exchanges
from tests.recordings.rig import recording_proxy, replaying_proxy
from tests.support import DIALECTS, raw
from tests.support.answers import Answer, Call, error_body
from tests.support.provider import Reply
from tests.support.proxy import dialect_config

CALL = {"id": "call_1", "type": "function", "function": {"name": "get_weather", "arguments": "{}"}}
AFTER_THE_TOOL = [
    {"role": "assistant", "tool_calls": [CALL]},
    {"role": "tool", "tool_call_id": "call_1", "content": "Rain"},
]


def user(text):
    return {"role": "user", "content": text}


def system(text):
    return {"role": "system", "content": text}


def ask(client, *messages, model="chat-model"):
    return client.post("chat", model, stream=False, messages=messages)


@dataclass
class Files:
    ours: Path
    exported: Path  # by mitmproxy itself, as mitmweb's export does it


@pytest.fixture(scope="module")
def recorded(tmp_path_factory, running_provider):
    folder, provider = tmp_path_factory.mktemp("recorded"), running_provider
    files = Files(folder / "ours.har", folder / "exported.har")
    config = dialect_config(provider.url, {"terminal": "terminal_repair = true"})
    provider.reset()
    provider.script(Answer("Checking.", Call()), Answer("It rains."))
    provider.script(Reply.json(error_body("chat", 429, "Slow down."), status=429), Answer("At last."))
    provider.script(Answer("A title"), Answer("A poem"))
    provider.script(Reply(*Answer("Mended in Tromsø €.").frames("responses")[:-1]))
    provider.script(Answer("Seven."))
    with (
        recording_proxy(files.ours, config, "--set", f"hardump={files.exported}") as proxy,
        raw.RawClient(proxy) as client,
    ):
        ask(client, user(raw.PROMPT))
        ask(client, user(raw.PROMPT), *AFTER_THE_TOOL)
        for _ in range(2):
            ask(client, user("Try twice."))
        for task in ("Write a title.", "Write a poem."):
            ask(client, system(task), user("The sea"))
        with client.websocket() as connection:
            connection.turn("responses-terminal", input=[user("Over a socket.")])
        ask(client, user("Pick a number."), system("It is Monday."), model="gemini-model")
    return files


@pytest.fixture(scope="module")
def replay(recorded):
    with replaying_proxy(recorded.ours) as proxy, raw.RawClient(proxy) as client:
        yield client


@pytest.mark.parametrize("dialect", DIALECTS)
def test_any_client_and_any_model_get_the_answer_to_their_prompt(replay, dialect):
    response = replay.post(dialect, "some-other-model", stream=False)
    assert response.status_code == 200
    assert "Checking." in response.text


def test_each_step_of_a_tool_loop_gets_its_own_answer_in_any_order(replay):
    assert "It rains." in ask(replay, user(raw.PROMPT), *AFTER_THE_TOOL).text
    assert "Checking." in ask(replay, user(raw.PROMPT)).text


def test_what_an_agent_adds_to_the_prompt_does_not_matter(replay):
    prompt = f"# Notes for /some/folder\n\n{raw.PROMPT}  \r\n<system-reminder>\nToday is Friday.\n</system-reminder>"
    assert "Checking." in ask(replay, user(prompt)).text


def test_a_trailing_system_message_is_not_the_prompt_although_gemini_gets_it_as_user_text(replay):
    assert "Seven." in ask(replay, user("Pick a number."), system("It is Friday."), model="gemini-model").text
    other = ask(replay, user("Pick a colour."), system("It is Monday."), model="gemini-model")
    assert 'no recorded answer to "Pick a colour."' in raw.error_message("chat", other)


def test_a_retry_gets_what_the_retry_got(replay):
    assert [ask(replay, user("Try twice.")).status_code for _ in range(4)] == [429, 200, 429, 200]


def test_of_two_answers_to_one_prompt_the_closer_context_wins(replay):
    assert "A poem" in ask(replay, system("Write a poem."), user("The sea")).text


def test_a_websocket_turn_replays_under_the_settings_that_it_had(replay):
    with replay.websocket() as connection:
        events = connection.turn("responses-terminal", input=[user("Over a socket.")])
    assert events[-1]["type"] == "response.completed"
    assert "Mended in Tromsø €." in ask(replay, user("Over a socket."), model="any").text


@pytest.mark.parametrize("dialect", ["messages", "chat"])
def test_an_unknown_prompt_gets_an_error_that_lists_the_known_ones(replay, dialect):
    response = replay.post(dialect, "chat-model", stream=True, messages=[user("Something new")])
    assert response.status_code == 400
    message = raw.error_message(dialect, response)
    assert 'no recorded answer to "Something new"' in message
    assert f'"{raw.PROMPT}" after 1 tool result; "Try twice."' in message


def test_a_prompt_of_another_model_names_that_model(replay):
    response = ask(replay, user("Over a socket."))
    assert "only for the model responses-terminal" in raw.error_message("chat", response)


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_no_other_server_is_reached(replay, scheme):
    with socket.create_server(("127.0.0.1", 0)) as other:
        try:
            status = replay.http.get(f"{scheme}://127.0.0.1:{other.getsockname()[1]}/file").status_code
        except httpx.TransportError:
            status = None
        other.setblocking(False)
        with pytest.raises(BlockingIOError):
            other.accept()
    assert status != 200


def test_mitmproxys_own_export_gives_the_same_answers(recorded):
    def answers(path):
        found = exchanges.load(path).exchanges
        return [(each.model, each.cue, [take.entry.response.data for take in each.takes]) for each in found]

    assert len(answers(recorded.ours)) == 8
    assert answers(recorded.exported) == answers(recorded.ours)
