"""Clients that show the bytes: HTTP/1.1, HTTP/2 and WebSocket through the proxy."""

import asyncio
import contextlib
import json
import re

import httpx
from websockets.asyncio.client import connect

from tests.support import CLIENT_KEY, PATIENCE

PROMPT = "What is the weather in Oslo?"
TOOL = {
    "name": "get_weather",
    "description": "Today's weather in a city.",
    "parameters": {"type": "object", "properties": {"city": {"type": "string"}}},
}
TERMINALS = ("response.completed", "response.incomplete", "response.failed")


def url(dialect, model, stream):
    method = "streamGenerateContent?alt=sse" if stream else "generateContent"
    return {
        "chat": "https://api.openai.com/v1/chat/completions",
        "responses": "https://api.openai.com/v1/responses",
        "messages": "https://api.anthropic.com/v1/messages",
        "gemini": f"https://generativelanguage.googleapis.com/v1beta/models/{model}:{method}",
        "ollama": "https://ollama.com/api/chat",
    }[dialect]


def credentials(dialect):
    return {
        "messages": {"x-api-key": CLIENT_KEY, "anthropic-version": "2023-06-01"},
        "gemini": {"x-goog-api-key": CLIENT_KEY},
    }.get(dialect, {"authorization": f"Bearer {CLIENT_KEY}"})


def request_body(dialect, model, stream):
    """One user turn and one tool."""
    common, messages = {"model": model, "stream": stream}, [{"role": "user", "content": PROMPT}]
    named = {"name": TOOL["name"], "description": TOOL["description"]}
    match dialect:
        case "responses":
            return common | {"input": messages, "tools": [{"type": "function", **TOOL}]}
        case "messages":
            tool = named | {"input_schema": TOOL["parameters"]}
            return common | {"messages": messages, "max_tokens": 4096, "tools": [tool]}
        case "gemini":
            tools = [{"functionDeclarations": [named | {"parametersJsonSchema": TOOL["parameters"]}]}]
            return {"contents": [{"role": "user", "parts": [{"text": PROMPT}]}], "tools": tools}
        case _:
            return common | {"messages": messages, "tools": [{"type": "function", "function": TOOL}]}


def payloads(text):
    """The data of each SSE event, or each NDJSON line."""
    if text.lstrip().startswith("{"):
        return [line for line in text.split("\n") if line.strip()]
    return re.findall(r"^data: ?(.*?)\r?$", text, re.MULTILINE)


def events(response):
    return [json.loads(payload) for payload in payloads(response.text) if payload != "[DONE]"]


def of_type(events, kind):
    return [event for event in events if event["type"] == kind]


def read_until(chunks, marker):
    """Read from an iterator of bytes until `marker` has come."""
    seen = b""
    while marker not in seen:
        chunk = next(chunks, None)
        assert chunk is not None, f"the body ended without {marker!r}: {seen!r}"
        seen += chunk
    return seen


def error_message(dialect, response):
    """The message of an HTTP error, which must have that dialect's shape."""
    assert response.headers["content-type"].startswith("application/json"), response.text
    body = response.json()
    match dialect:
        case "ollama":
            assert isinstance(body["error"], str)
            return body["error"]
        case "gemini":
            assert body["error"]["code"] == response.status_code
            assert body["error"]["status"].isupper()
        case "messages":
            assert body["type"] == "error"
            assert body["error"]["type"].endswith("_error")
        case _:
            assert {"type", "code"} <= body["error"].keys()
    return body["error"]["message"]


class RawClient:
    """Use as a context manager. Extra keywords go into the request's body; `http` is the bare httpx client."""

    def __init__(self, proxy, http2=False):
        self._proxy = proxy
        tls = proxy.tls(http2)
        self.http = httpx.Client(proxy=proxy.url, verify=tls, http2=http2, timeout=PATIENCE, trust_env=False)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.http.close()

    def post(self, dialect, model, *, stream, headers=None, **fields):
        with self.open(dialect, model, stream=stream, headers=headers, **fields) as response:
            response.read()
        return response

    def open(self, dialect, model, *, stream=True, headers=None, **fields):
        """A context manager for a response whose body is still to be read."""
        body, headers = request_body(dialect, model, stream) | fields, credentials(dialect) | (headers or {})
        return self.http.stream("POST", url(dialect, model, stream), json=body, headers=headers)

    @contextlib.contextmanager
    def websocket(self, url="wss://api.openai.com/v1/responses", headers=None):
        headers = credentials("responses") | {"openai-beta": "responses_websockets=2026-02-06"} | (headers or {})
        tls = self._proxy.tls() if url.startswith("wss:") else None

        async def handshake():
            return await connect(url, proxy=self._proxy.url, ssl=tls, additional_headers=headers, max_size=None)

        # The library's threaded client can block for good in a TLS read when an upgrade is refused.
        with asyncio.Runner() as runner, contextlib.closing(ResponsesSocket(runner, runner.run(handshake()))) as socket:
            yield socket


class ResponsesSocket:
    def __init__(self, runner, connection):
        self._runner, self._connection = runner, connection

    def _run(self, operation):
        return self._runner.run(asyncio.wait_for(operation, PATIENCE))

    def send(self, message):
        self._run(self._connection.send(message))

    def close(self):
        self._run(self._connection.close())

    def create(self, model, **fields):
        self.send(json.dumps({"type": "response.create", **request_body("responses", model, True), **fields}))

    def receive(self):
        message = self._run(self._connection.recv())
        assert isinstance(message, str)
        return json.loads(message)

    def until(self, *kinds):
        """Every event up to the first of one of these types; by default, up to the end of the turn."""
        events = [self.receive()]
        while events[-1]["type"] not in (kinds or (*TERMINALS, "error")):
            events.append(self.receive())
        return events

    def turn(self, model, **fields):
        self.create(model, **fields)
        return self.until()
