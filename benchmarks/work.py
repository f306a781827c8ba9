"""The same work in each dialect. Requests and answers are synthetic, and written by the project's own writers."""

import base64
import random
from dataclasses import dataclass
from functools import cache
from itertools import batched

from llm_projector.dialects import DIALECTS
from llm_projector.exchange.outlets import JsonOutlet, StreamOutlet
from llm_projector.model.answer import Answer, Usage
from llm_projector.model.conversation import Call, Conversation, Endpoint, Media, Message, Result, Text, Tool
from llm_projector.model.notes import Notes
from llm_projector.model.settings import Settings
from llm_projector.wire import jsonio
from tests.support.provider import Reply

LAST_WORD = "finis"
_WORDS = ["import", "class", "yield", '"key":', "src/app.rs", "naïve", "日本語", "{}", "0.25", "while", "->", "\\n"]


@dataclass(frozen=True)
class Work:
    name: str
    steps: int = 0  # tool calls and results in the history, about 6 kB each
    image_bytes: int = 0
    deltas: int = 20
    argument_bytes: int = 0
    repeats: int = 10
    figures: bool = False  # tool results are tables of numbers, and the request has a temperature


SMALL = Work("small", repeats=100)
AGENT = Work("agent", steps=64, deltas=1000, repeats=6)
HUGE = Work("huge", steps=640, deltas=1000, repeats=3)
TEN_TIMES_HUGE = Work("10 x huge", steps=6400, deltas=10_000, repeats=1)
IMAGES = Work("images", image_bytes=1_000_000, repeats=6)
ARGUMENTS = Work("arguments", argument_bytes=200_000, repeats=2)
FIGURES = Work("huge, all figures", steps=640, deltas=1000, repeats=3, figures=True)


def _text(generator, size):
    return "\n".join(" ".join(generator.choices(_WORDS, k=10)) for _ in range(size // 75 + 1))


def _table(generator, size):
    return "\n".join(f"{generator.randrange(10**7)},{generator.random():.8f}" for _ in range(size // 19))


def _conversation(work, dialect, model, stream):
    generator = random.Random(7)
    schema = {"type": "object", "properties": {"path": {"type": "string", "description": _text(generator, 400)}}}
    tools = [Tool(f"tool_{number}", _text(generator, 600), schema) for number in range(min(work.steps, 24) + 1)]
    images = [Media("image/png", base64.b64encode(generator.randbytes(work.image_bytes)).decode()) for _ in range(3)]
    messages = [Message("user", [Text("Look into this."), *(images if work.image_bytes else ())])]
    for step in range(work.steps):
        call = Call(f"call_{step}", "tool_0", {"path": f"src/{step}.rs"})
        messages.append(Message("assistant", [Text(_text(generator, 300)), call]))
        output = (_table if work.figures else _text)(generator, 5700)
        messages.append(Message("user", [Result(call.id, [Text(output)], name=call.name)]))
    sampling = {"temperature": 0.7} if work.figures else {}
    return Conversation(Endpoint(dialect), {}, model, stream, messages, tools, sampling=sampling)


@cache
def request(work, dialect, model, stream):
    foreign = "ollama" if dialect == "chat" else "chat"
    conversation = _conversation(work, foreign, model, stream)
    return jsonio.dumps(DIALECTS[dialect].write_request(conversation, Settings(), Notes()))


@cache
def reply(work, dialect, stream):
    """A stream comes eight frames at a time, a millisecond apart."""
    asked = Conversation(Endpoint(dialect), {"stream_options": {"include_usage": True}}, "model", stream, [])
    outlet = (StreamOutlet if stream else JsonOutlet)(DIALECTS[dialect], asked)
    answer = Answer("model", "provider", dialect, Notes())
    answer.listener = DIALECTS[dialect].writer(asked, answer, outlet.send)
    generator = random.Random(7)
    for word in [*generator.choices(_WORDS, k=work.deltas), LAST_WORD]:
        answer.say("text", f" {word}")
        answer.flush()
    if work.argument_bytes:
        answer.whole_call(Call("call_last", "tool_0", {"path": _text(generator, work.argument_bytes)}))
    answer.usage = Usage(1000, work.deltas)
    answer.end()
    outlet.finish(None)
    if not stream:
        return Reply(outlet.reply.body, content_type="application/json")
    frames = [piece for frame in outlet.output for piece in _with_arguments_in_pieces(frame)]
    return Reply(*[step for burst in batched(frames, 8) for step in (*burst, 0.001)])


def _with_arguments_in_pieces(frame):
    """The writers send a call whole; the providers that can stream one do."""
    head, _, data = frame.partition(b"data: ")
    if len(data) < 10_000:
        return [frame]
    said_once = []
    match event := jsonio.loads(data):
        case {"choices": [{"delta": {"tool_calls": [{"function": holder} as opening]}}]}:
            field, said_once = "arguments", [(opening, "id"), (opening, "type"), (holder, "name")]
        case {"delta": {"partial_json": _} as holder}:
            field = "partial_json"
        case {"type": "response.function_call_arguments.delta"}:
            holder, field = event, "delta"
        case _:
            return [frame]
    pieces = []
    for piece in batched(holder[field], 100):
        holder[field] = "".join(piece)
        pieces.append(b"%bdata: %b\n\n" % (head, jsonio.dumps(event)))
        for place, name in said_once:
            place.pop(name, None)
    return pieces
