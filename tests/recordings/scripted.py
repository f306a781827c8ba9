"""Writes the scripted files in recordings/, by recording the scripted provider through the real proxy.

python -m tests.recordings.scripted
"""

import json
import tempfile
from dataclasses import dataclass
from pathlib import Path

from tests.recordings.rig import RECORDINGS, recording_proxy, relabelled
from tests.support import raw
from tests.support.answers import DONE, Answer, Call, Reasoning, error_body, streamed
from tests.support.provider import HANG, RESET, Provider, Reply
from tests.support.proxy import provider_table, route_table

CONFIG = "".join(
    [
        route_table("claude-sonnet-*", "deepseek/deepseek-v4-pro"),
        route_table("gemini-2.5-flash", "deepseek/deepseek-v4-pro", 'upstream = "stream"'),
        route_table("gpt-4.1", "anthropic/claude-haiku-4-5"),
        provider_table("example", "chat", "https://llm.example.com"),
        route_table("gpt-5.5", "example/thinker"),
        route_table("gpt-4o", "gemini/gemini-2.5-flash", "idle_timeout = 0.5"),
        '[[routes]]\nmodel = "llama3.2"\nto = ["anthropic/claude-haiku-4-5", "gemini/gemini-2.5-flash"]\n',
    ]
)
KEYS = dict.fromkeys(("DEEPSEEK_API_KEY", "ANTHROPIC_API_KEY", "GEMINI_API_KEY"), "scripted-key-0000")
DEEPSEEK = "https://api.deepseek.com/responses"
UUIDS = {
    "rs_0": "3f6c1a52-8d0e-4b7a-9c21-5e7d40b9a8f3",
    "msg_1": "b81e07d4-2c95-46f1-a3d8-90c6f2e71b45",
    "fc_1": "7a49d3e0-61bf-4c08-8e52-d1f03a6c97b2",
}


@dataclass
class Script:
    comment: str
    dialect: str
    model: str
    prompt: str
    replies: list
    stream: bool = True
    url: str = ""


def weather(city):
    return Call("get_weather", {"city": city}, "call_00_Kq7")


def thought(text):
    return Reasoning(text, signature=None)


def with_bare_uuids(reply):
    def replaced(step):
        for name, uuid in UUIDS.items():
            step = step.replace(f'"{name}"'.encode(), f'"{uuid}"'.encode())
        return step

    reply.steps = list(map(replaced, reply.steps))
    return reply


def scripts():
    pro, haiku = {"model": "deepseek-v4-pro"}, {"model": "claude-haiku-4-5"}
    whole_call = Answer(weather("Cairo"), **pro).frames("responses")
    yield (
        "chat-json-to-messages",
        Script(
            "A Chat provider's JSON, with reasoning, text and a tool call, for a Messages client.",
            "messages",
            "claude-sonnet-4-5",
            "What is the weather in Oslo?",
            [Answer(thought("I need the tool."), "Let me look.", weather("Oslo"), **pro)],
            stream=False,
        ),
    )
    yield (
        "chat-stream-to-gemini-json",
        Script(
            "A Chat stream, folded for a Gemini client that asked for JSON.",
            "gemini",
            "gemini-2.5-flash",
            "What is the weather in Lima?",
            [Answer("Let me look.", weather("Lima"), **pro)],
            stream=False,
        ),
    )
    yield (
        "messages-stream-to-chat",
        Script(
            "A Messages stream with signed thinking, for a Chat client.",
            "chat",
            "gpt-4.1",
            "Why is the sky blue?",
            [Answer(Reasoning("Rayleigh scattering."), "Air scatters blue light most.", **haiku)],
        ),
    )
    yield (
        "done-twice",
        Script(
            "A Chat stream that says [DONE] twice.",
            "chat",
            "deepseek-v4-pro",
            "Say hello.",
            [streamed("chat", b"".join([*Answer("Hello.", **pro).frames("chat"), DONE]))],
            url="https://api.deepseek.com/chat/completions",
        ),
    )
    yield (
        "no-message-stop",
        Script(
            "A Messages stream that ends without message_stop.",
            "messages",
            "claude-haiku-4-5",
            "Say goodbye.",
            [streamed("messages", *Answer("Goodbye.", **haiku).frames("messages")[:-1])],
        ),
    )
    flash = Answer(thought("I need the tool."), weather("Hanoi"), model="deepseek-v4-flash")
    yield (
        "deepseek-flash-bounded-json",
        Script(
            "DeepSeek Flash on Responses: a streaming client, a JSON answer, and bare UUIDs as item ids.",
            "responses",
            "deepseek-v4-flash",
            "What is the weather in Hanoi?",
            [with_bare_uuids(flash.reply("responses", stream=False))],
            url=DEEPSEEK,
        ),
    )
    yield (
        "deepseek-item-ids",
        Script(
            "A DeepSeek Responses stream with bare UUIDs as item ids.",
            "responses",
            "deepseek-v4-pro",
            "What is 6 times 7?",
            [with_bare_uuids(Answer(thought("Six sevens."), "It is 42.", **pro).reply("responses", stream=True))],
            url=DEEPSEEK,
        ),
    )
    yield (
        "deepseek-no-terminal-whole",
        Script(
            "A DeepSeek Responses stream that closes its last item and sends no terminal event.",
            "responses",
            "deepseek-v4-pro",
            "What is the weather in Cairo?",
            [streamed("responses", *whole_call[:-1])],
            url=DEEPSEEK,
        ),
    )
    yield (
        "deepseek-no-terminal-cut",
        Script(
            "A DeepSeek Responses stream that ends inside a tool call's arguments.",
            "responses",
            "deepseek-v4-pro",
            "Is it raining in Cairo?",
            [streamed("responses", *whole_call[:4])],
            url=DEEPSEEK,
        ),
    )
    yield (
        "reasoning-only",
        Script(
            "A Chat stream that holds only reasoning, for a Responses client.",
            "responses",
            "gpt-5.5",
            "What is the capital of Peru?",
            [Answer(thought("The capital is Lima."), model="thinker")],
        ),
    )
    yield (
        "reset",
        Script(
            "A Chat stream whose connection is reset in mid-sentence, for a Messages client.",
            "messages",
            "claude-sonnet-4-5",
            "Tell me a story.",
            [streamed("chat", *Answer("Once upon a time there was a fox.", **pro).frames("chat")[:2], 0.2, RESET)],
        ),
    )
    story = Answer("One, two, three, four.", model="gemini-2.5-flash")
    yield (
        "stall",
        Script(
            "A Gemini stream that goes silent in mid-sentence, for a Chat client.",
            "chat",
            "gpt-4o",
            "Count to four.",
            [streamed("gemini", story.frames("gemini")[0], HANG)],
        ),
    )
    yield (
        "overloaded-then-fallback",
        Script(
            "Anthropic answers 529, and the route moves on to Gemini, for an Ollama client.",
            "ollama",
            "llama3.2",
            "Count to four, please.",
            [Reply.json(error_body("messages", 529, "Overloaded"), status=529), story],
        ),
    )
    page = b"<html><head><title>502 Bad Gateway</title></head><body><h1>502 Bad Gateway</h1></body></html>"
    yield (
        "html-error-page",
        Script(
            "A gateway's HTML error page, for a Gemini client.",
            "gemini",
            "gemini-2.5-flash",
            "Are you there?",
            [Reply(page, status=502, content_type="text/html")],
        ),
    )


def record(name, script, provider):
    text = json.dumps(raw.request_body(script.dialect, script.model, script.stream))
    url = script.url or raw.url(script.dialect, script.model, script.stream)
    headers = raw.credentials(script.dialect) | {"content-type": "application/json"}
    provider.reset()
    provider.script(*script.replies)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "recording.har")
        with recording_proxy(path, CONFIG, provider=provider, env=KEYS) as proxy, raw.RawClient(proxy) as client:
            client.http.post(url, content=text.replace(raw.PROMPT, script.prompt), headers=headers)
        relabelled(path, RECORDINGS / f"{name}.har", source="scripted", comment=f"Scripted. {script.comment}")


if __name__ == "__main__":
    with Provider() as scripted_provider:
        for each in scripts():
            record(*each, scripted_provider)
