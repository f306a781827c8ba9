"""Scripted requests and answers that use most of what each dialect can say."""

import json

from llm_projector.model import envelope
from llm_projector.model.conversation import Reasoning as Thought
from llm_projector.model.conversation import Seal
from tests.support import DIALECTS
from tests.support.answers import Answer, Call, Reasoning, error_body
from tests.support.offline import Client, Run

PICTURE = "data:image/png;base64,iVBORw0KGgo="
SEALED = envelope.wrap_reasoning([Thought("Hm.", Seal("scripted-messages", "messages", {"signature": "c2ln"}))])
SCHEMA = {
    "type": "object",
    "properties": {
        "city": {"type": ["string", "null"], "enum": ["Oslo", None]},
        "days": {"anyOf": [{"type": "integer"}, {"$ref": "#/$defs/a"}]},
    },
    "required": ["city"],
    "$defs": {"a": {"type": "array", "items": {"$ref": "#/$defs/a"}}},
}
FUNCTION = {"type": "function", "name": "get_weather", "description": "Weather.", "parameters": SCHEMA, "strict": True}

RESPONSES_TURN = {
    "instructions": "Be brief.",
    "input": [
        {"type": "additional_tools", "role": "developer", "tools": [FUNCTION | {"name": "extra"}]},
        {"type": "compaction", "encrypted_content": envelope.wrap_summary("So far.")},
        {"role": "developer", "content": "No jokes."},
        {
            "role": "user",
            "content": [
                {"type": "input_text", "text": "Weather?"},
                {"type": "input_image", "image_url": PICTURE, "detail": "low"},
                {"type": "input_file", "filename": "a.pdf", "file_data": "data:application/pdf;base64,JVBERg=="},
            ],
        },
        {"type": "reasoning", "id": "rs_1", "summary": [{"type": "summary_text", "text": "Hm."}]}
        | {"encrypted_content": SEALED},
        {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Looking."}]},
        {"type": "function_call", "call_id": "call_1", "name": "get_weather", "arguments": '{"city":"Oslo"}'},
        {"type": "custom_tool_call", "call_id": "call_2", "name": "apply_patch", "input": "*** Begin Patch"},
        {
            "type": "function_call_output",
            "call_id": "call_1",
            "output": [{"type": "input_image", "image_url": PICTURE}],
        },
        {"type": "custom_tool_call_output", "call_id": "call_2", "output": "Done."},
        {"type": "tool_search_call", "call_id": "call_3", "execution": "client", "arguments": {"query": "maps"}},
        {"type": "tool_search_output", "call_id": "call_3", "tools": [FUNCTION | {"name": "found"}]},
    ],
    "tools": [
        FUNCTION,
        {"type": "custom", "name": "apply_patch", "format": {"type": "grammar", "syntax": "lark", "definition": "a"}},
        {"type": "namespace", "name": "maps", "tools": [FUNCTION | {"name": "route", "defer_loading": True}]},
        {"type": "tool_search", "execution": "client", "parameters": SCHEMA},
        {"type": "web_search"},
    ],
    "tool_choice": {"type": "function", "name": "get_weather"},
    "text": {"format": {"type": "json_schema", "name": "forecast", "schema": SCHEMA}},
    "reasoning": {"effort": "high", "summary": "auto"},
    "max_output_tokens": 9000,
    "temperature": 0.5,
    "parallel_tool_calls": False,
}
MESSAGES_TURN = {
    "system": [{"type": "text", "text": "Be brief.", "cache_control": {"type": "ephemeral"}}],
    "messages": [
        {
            "role": "user",
            "content": [
                {"type": "document", "source": {"type": "text", "media_type": "text/plain", "data": "Notes."}},
                {"type": "image", "source": {"type": "url", "url": "https://example.com/a.png"}},
            ],
        },
        {
            "role": "assistant",
            "content": [
                {"type": "thinking", "thinking": "Hm.", "signature": SEALED},
                {"type": "redacted_thinking", "data": "c2ln"},
                {"type": "tool_use", "id": "toolu_1", "name": "search", "input": {}},
            ],
        },
        {
            "role": "user",
            "content": [
                {"type": "tool_result", "tool_use_id": "toolu_1", "is_error": True}
                | {"content": [{"type": "tool_reference", "tool_name": "later"}]}
            ],
        },
        {"role": "assistant", "content": "It is"},
    ],
    "tools": [
        {"name": "search", "input_schema": SCHEMA},
        {"name": "later", "input_schema": {"oneOf": [SCHEMA, SCHEMA]}, "defer_loading": True},
        {"type": "web_search_20250305", "name": "web_search", "max_uses": 2},
    ],
    "thinking": {"type": "enabled", "budget_tokens": 2048},
    "stop_sequences": ["END"],
    "top_k": 5,
    "max_tokens": 4096,
}
ANSWERS = [
    Answer("Hello ☀"),
    Answer(Reasoning("Hm."), "One moment.", Call(arguments={"city": "Oslo"}), Call("apply_patch", {"input": "a"}, "b")),
    Answer(Reasoning("Only a thought.", None), finish="length"),
    Answer("<think>Hm.</think>No.", finish="filter"),
]


def requests(dialect, router):
    """The two long turns reach the other dialects by the product's own translation."""
    model = f"{dialect}-model"
    bodies = [Client(dialect, "stream").body(model)]
    for source, turn in (("responses", RESPONSES_TURN), ("messages", MESSAGES_TURN)):
        body = turn | {"model": model}
        translated = json.loads(Run(router, Client(source, "json"), model, body).sent.body)
        bodies.append(body if source == dialect else translated)
    return bodies + [Client(dialect, "generate").body(model)] * (dialect == "ollama")


def answers(dialect):
    """Streams as lists of events, and whole answers."""
    error = error_body(dialect, 429, "Try again in 2s") | ({"type": "error"} if dialect == "responses" else {})
    streams = [answer.events(dialect) + ["[DONE]"] * (dialect == "chat") for answer in ANSWERS]
    return [*streams, *(answer.body(dialect) for answer in ANSWERS), [*streams[0][:-1], error], error]


def error_bodies():
    details = {"error": {"details": [{"retryDelay": "3s"}], "metadata": {"raw": "prompt is too long"}}}
    return [*(error_body(dialect, 429, "Try again in 2s") for dialect in DIALECTS), [details]]


CONFIGURATION = {
    "providers": {
        "local": {
            "dialect": ["chat", "messages"],
            "base_url": "http://127.0.0.1:8081/v1",
            "api_key_env": ["A", "B"],
            "hosts": ["*.example.com"],
            "headers": {"x-team": "a"},
            "extra_body": {"options": {"seed": 1}},
            "drop_fields": ["user", "messages.name"],
            "dialects": {"messages": {"base_url": "https://[::1]/v1?a=b", "keepalive": 1.5}},
            "models": {"big-*": {"context_window": 1000, "efforts": ["low"], "speaks": ["chat"]}},
        },
        "deepseek": {"placeholder_item_ids": {"message": ["a"]}, "repair_item_ids": ["prefix"]},
    },
    "routes": [{"model": "*", "host": "*", "to": ["local/big-1", "deepseek"], "upstream": "json"}],
}
