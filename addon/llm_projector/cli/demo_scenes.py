"""The demo's scenes: a recording each, and what must be true of its outcome."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from llm_projector.cli.demo_columns import frames
from llm_projector.dialects.responses.events import TERMINALS
from llm_projector.recording.exchanges import Recorded, Take
from llm_projector.wire import jsonio

_DONE = "[DONE]"


@dataclass(frozen=True, slots=True)
class Outcome:
    exchange: Recorded  # as the proxy saw it
    status: int  # these two as the client read them
    body: bytes

    @property
    def take(self) -> Take:
        return self.exchange.takes[-1]

    @property
    def sent(self) -> list[Any]:
        return frames(self.take.entry.response.data, self.take.speaker.dialect)

    @property
    def got(self) -> list[Any]:
        return frames(self.body, self.exchange.dialect)

    def bears_out(self, claim: "Claim") -> bool:
        try:
            return claim(self)
        except (AttributeError, LookupError, TypeError, ValueError):  # the answer has quite another shape
            return False


type Claim = Callable[[Outcome], bool]


@dataclass(frozen=True, slots=True)
class Scene:
    file: str
    title: str
    claims: dict[str, Claim]


def _values(value: Any, key: str) -> list[Any]:
    """Everything under that key, at any depth."""
    if isinstance(value, dict):
        return [value[key]] if key in value else _values(list(value.values()), key)
    return [found for each in value for found in _values(each, key)] if isinstance(value, list) else []


def _text(value: Any, key: str) -> str:
    return "".join(filter(None, _values(value, key)))


def _of_type(events: list[Any], *types: str) -> list[Any]:
    return [event for event in events if isinstance(event, dict) and event.get("type") in types]


def _ends_with(terminal: str) -> Claim:
    return lambda run: [each["type"] for each in _of_type(run.got, *TERMINALS)] == [terminal] and run.got[-1] == _DONE


def _has_no_terminal(run: Outcome) -> bool:
    return not _of_type(run.sent, *TERMINALS)


def _final_output(run: Outcome) -> Any:
    return _of_type(run.got, *TERMINALS)[0]["response"]["output"]


def _item_ids_are_repaired(run: Outcome) -> bool:
    final = {item["id"]: item["type"] for item in _final_output(run)}
    in_events = {*_values(run.got, "item_id"), *(item["id"] for item in _values(run.got, "item"))}
    repaired = [name for name, kind in final.items() if kind != "function_call"]
    is_new = [re.match("(msg|rs)_", name) and name.encode() not in run.take.entry.response.data for name in repaired]
    return bool(repaired) and all(is_new) and in_events == set(final)


SCENES = (
    Scene(
        "chat-json-to-messages.har",
        "A Chat provider's JSON reaches an Anthropic client in its own envelope",
        {
            "It is a message, with no `choices`.": lambda run: (
                run.got[0]["type"] == "message" and "choices" not in run.got[0]
            ),
            "The reasoning, the text and the tool call are all there, in order.": lambda run: (
                _values(run.got[0]["content"], "type") == ["thinking", "text", "tool_use"]
            ),
            "Cached tokens are counted apart from the input, as Anthropic does.": lambda run: (
                run.got[0]["usage"]["input_tokens"] + _values(run.sent, "cached_tokens")[0]
                == run.sent[0]["usage"]["prompt_tokens"]
            ),
        },
    ),
    Scene(
        "chat-stream-to-gemini-json.har",
        "A stream is folded for a Gemini client that asked for JSON",
        {
            "It is one document, with the whole text.": lambda run: (
                len(run.got) == 1 and _text(run.got, "text") == _text(run.sent, "content")
            ),
            "The call's fragments are joined into one object.": lambda run: (
                _values(run.got, "args") == [jsonio.loads(_text(run.sent, "arguments"))]
            ),
        },
    ),
    Scene(
        "messages-stream-to-chat.har",
        "An Anthropic stream reaches a Chat client as Chat chunks",
        {
            "The text and the reasoning are the same.": lambda run: (
                (_text(run.got, "content"), _text(run.got, "reasoning_content"))
                == (_text(run.sent, "text"), _text(run.sent, "thinking"))
            ),
            "It ends with [DONE], which Anthropic does not send.": lambda run: run.got[-1] == _DONE,
        },
    ),
    Scene(
        "done-twice.har",
        "Exactly one ending: a repeated [DONE]",
        {"Two came, and one went on.": lambda run: (run.sent.count(_DONE), run.got.count(_DONE)) == (2, 1)},
    ),
    Scene(
        "no-message-stop.har",
        "Exactly one ending: a missing message_stop",
        {
            "None came, and the client got one.": lambda run: (
                not _of_type(run.sent, "message_stop") and _of_type(run.got, "message_stop") == run.got[-1:]
            )
        },
    ),
    Scene(
        "deepseek-flash-bounded-json.har",
        "DeepSeek Flash is asked for bounded JSON, by its built-in profile",
        {
            "The client sent stream:true, and the provider got stream:false.": lambda run: (
                [jsonio.loads(each.request.data)["stream"] for each in (run.exchange.client, run.take.entry)]
                == [True, False]
            ),
            "The client got a stream that ends in response.completed.": _ends_with("response.completed"),
            "The call_id is byte for byte the provider's.": lambda run: (
                set(_values(run.got, "call_id")) == {run.sent[0]["output"][-1]["call_id"]}
            ),
            "The reasoning item's bare UUID became an rs_ id.": _item_ids_are_repaired,
        },
    ),
    Scene(
        "deepseek-item-ids.har",
        "Item ids are repaired in a live stream too",
        {"Bare UUIDs became rs_ and msg_ ids, the same in every event and at the end.": _item_ids_are_repaired},
    ),
    Scene(
        "deepseek-no-terminal-whole.har",
        "A stream with no terminal event is finished if it is whole",
        {
            "The provider sent no terminal event.": _has_no_terminal,
            "Every item was closed, so the client got response.completed.": _ends_with("response.completed"),
        },
    ),
    Scene(
        "deepseek-no-terminal-cut.har",
        "A stream with no terminal event is failed if it is not whole",
        {
            "The provider sent no terminal event.": _has_no_terminal,
            "The client got response.failed, which Codex retries.": _ends_with("response.failed"),
            "The half-received call is not passed off as finished.": lambda run: (
                "function_call" not in _values(_final_output(run), "type")
            ),
        },
    ),
    Scene(
        "reasoning-only.har",
        "An answer that is all reasoning becomes visible text for a Responses client",
        {
            "The provider sent no text.": lambda run: not _text(run.sent, "content"),
            "The client got the reasoning, and then a message that says the same.": lambda run: (
                [(item["type"], _text(item, "text")) for item in _final_output(run)]
                == [(kind, _text(run.sent, "reasoning_content")) for kind in ("reasoning", "message")]
            ),
        },
    ),
    Scene(
        "reset.har",
        "A connection that breaks in mid-answer ends as an error, in the client's dialect",
        {
            "The provider's connection was lost.": lambda run: run.take.ending == "reset",
            "The client got an error event, and no message_stop.": lambda run: (
                _of_type(run.got, "error", "message_stop") == run.got[-1:] and run.got[-1]["type"] == "error"
            ),
        },
    ),
    Scene(
        "ollama.har",
        "A real model: SmolLM2 on Ollama answers an Anthropic client",
        {
            "The text is the model's, word for word.": lambda run: (
                _text(run.got, "text") == _text(run.sent, "content") != ""
            ),
            "So is the count of output tokens.": lambda run: (
                _values(run.got, "output_tokens")[-1] == run.sent[-1]["eval_count"]
            ),
        },
    ),
)
