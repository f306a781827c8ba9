"""The vendors' own SDKs on their default URLs, each holding a conversation and reduced to one comparable result."""

import json
from dataclasses import dataclass, field

import anthropic
import httpx2
import ollama
import openai
from google import genai

from tests.support import CLIENT_KEY, PATIENCE
from tests.support.raw import PROMPT, TOOL


@dataclass
class Result:
    """`calls` holds (name, arguments) pairs; `usage` is (input with cached, output with reasoning)."""

    text: str
    reasoning: str
    calls: list
    finish: str | None
    usage: tuple | None
    model: str | None = field(compare=False, default=None)


def _finish(reason, calls, names):
    finish = names.get(reason, reason)
    return "tool_calls" if calls and finish == "stop" else finish


class Conversation:
    """Keeps the history as a user of that SDK would: by replaying the objects that it returned."""

    def __init__(self, client, model, stream, tools):
        self.client, self.model, self.stream, self.tools = client, model, stream, tools
        self.history = []

    def say(self, text):
        self.history.append({"role": "user", "content": text})
        return self.turn()


class Chat(Conversation):
    def turn(self):
        request = {"model": self.model, "messages": self.history}
        if self.tools:
            request["tools"] = [{"type": "function", "function": tool} for tool in self.tools]
        if self.stream:
            with self.client.chat.completions.stream(**request, stream_options={"include_usage": True}) as stream:
                completion = stream.until_done().current_completion_snapshot
        else:
            completion = self.client.chat.completions.create(**request)
        choice, usage = completion.choices[0], completion.usage
        self._calls = choice.message.tool_calls or []
        self.history.append(choice.message.model_dump(exclude_none=True))
        return Result(
            choice.message.content or "",
            getattr(choice.message, "reasoning_content", None) or "",
            [(call.function.name, json.loads(call.function.arguments)) for call in self._calls],
            {"content_filter": "filter"}.get(choice.finish_reason, choice.finish_reason),
            usage and (usage.prompt_tokens, usage.completion_tokens),
            completion.model,
        )

    def report(self, output):
        self.history += [{"role": "tool", "tool_call_id": call.id, "content": output} for call in self._calls]
        return self.turn()


class Responses(Conversation):
    def turn(self):
        request = {"model": self.model, "input": self.history, "store": False}
        request["include"] = ["reasoning.encrypted_content"]
        if self.tools:
            request["tools"] = [{"type": "function", **tool} for tool in self.tools]
        response = self._streamed(request) if self.stream else self.client.responses.create(**request)
        self._calls = [item for item in response.output if item.type == "function_call"]
        thoughts = [item for item in response.output if item.type == "reasoning"]
        self.history += [item.model_dump(exclude_none=True, warnings=False) for item in response.output]
        reason = response.incomplete_details.reason if response.incomplete_details else response.status
        names = {"completed": "stop", "max_output_tokens": "length", "content_filter": "filter"}
        return Result(
            response.output_text,
            "".join(part.text for item in thoughts for part in item.summary or item.content or []),
            [(call.name, json.loads(call.arguments)) for call in self._calls],
            _finish(reason, self._calls, names),
            response.usage and (response.usage.input_tokens, response.usage.output_tokens),
            response.model,
        )

    def _streamed(self, request):
        with self.client.responses.stream(**request) as stream:
            events = list(stream)
        response = events[-1].response
        assert "".join(e.delta for e in events if e.type == "response.output_text.delta") == response.output_text
        return response

    def report(self, output):
        self.history += [{"type": "function_call_output", "call_id": c.call_id, "output": output} for c in self._calls]
        return self.turn()


class Messages(Conversation):
    def turn(self):
        request = {"model": self.model, "messages": self.history, "max_tokens": 4096}
        request["thinking"] = {"type": "enabled", "budget_tokens": 2048}
        if self.tools:
            request["tools"] = [
                {"name": tool["name"], "description": tool["description"], "input_schema": tool["parameters"]}
                for tool in self.tools
            ]
        if self.stream:
            with self.client.messages.stream(**request) as stream:
                message = stream.get_final_message()
        else:
            message = self.client.messages.create(**request)
        self._calls = [block for block in message.content if block.type == "tool_use"]
        self.history.append({"role": "assistant", "content": message.content})
        usage = message.usage
        cached = (usage.cache_read_input_tokens or 0) + (usage.cache_creation_input_tokens or 0)
        names = {"end_turn": "stop", "tool_use": "tool_calls", "max_tokens": "length", "refusal": "filter"}
        return Result(
            "".join(block.text for block in message.content if block.type == "text"),
            "".join(block.thinking for block in message.content if block.type == "thinking"),
            [(call.name, call.input) for call in self._calls],
            names.get(message.stop_reason, message.stop_reason),
            (usage.input_tokens + cached, usage.output_tokens),
            message.model,
        )

    def report(self, output):
        return self.say([{"type": "tool_result", "tool_use_id": call.id, "content": output} for call in self._calls])


class Gemini(Conversation):
    def say(self, text):
        self.history.append({"role": "user", "parts": [{"text": text}]})
        return self.turn()

    def turn(self):
        config = {"thinking_config": {"include_thoughts": True}, "automatic_function_calling": {"disable": True}}
        if self.tools:
            declarations = [
                {"name": tool["name"], "description": tool["description"], "parameters_json_schema": tool["parameters"]}
                for tool in self.tools
            ]
            config["tools"] = [{"function_declarations": declarations}]
        request, models = {"model": self.model, "contents": self.history, "config": config}, self.client.models
        chunks = (
            list(models.generate_content_stream(**request)) if self.stream else [models.generate_content(**request)]
        )
        parts = [part for chunk in chunks for part in chunk.parts or []]
        self._calls = [part.function_call for part in parts if part.function_call]
        self.history.append(genai.types.Content(role="model", parts=parts))
        last, usage = chunks[-1], chunks[-1].usage_metadata
        names = {"STOP": "stop", "MAX_TOKENS": "length", "SAFETY": "filter"}
        return Result(
            "".join(part.text or "" for part in parts if not part.thought),
            "".join(part.text or "" for part in parts if part.thought),
            [(call.name, call.args) for call in self._calls],
            _finish(last.candidates[0].finish_reason, self._calls, names),
            usage and (usage.prompt_token_count, usage.candidates_token_count + (usage.thoughts_token_count or 0)),
            last.model_version,
        )

    def report(self, output):
        results = [{"id": call.id, "name": call.name, "response": {"output": output}} for call in self._calls]
        self.history.append({"role": "user", "parts": [{"function_response": result} for result in results]})
        return self.turn()


class Ollama(Conversation):
    def turn(self):
        tools = [{"type": "function", "function": tool} for tool in self.tools]
        got = self.client.chat(self.model, self.history, tools=tools, stream=self.stream, think=True)
        lines = list(got) if self.stream else [got]
        text = "".join(line.message.content or "" for line in lines)
        thinking = "".join(line.message.thinking or "" for line in lines)
        self._calls = [call for line in lines for call in line.message.tool_calls or []]
        self.history.append({"role": "assistant", "content": text, "thinking": thinking, "tool_calls": self._calls})
        last = lines[-1]
        return Result(
            text,
            thinking,
            [(call.function.name, call.function.arguments) for call in self._calls],
            _finish(last.done_reason, self._calls, {}),
            (last.prompt_eval_count, last.eval_count),
            last.model,
        )

    def report(self, output):
        self.history += [{"role": "tool", "tool_name": call.function.name, "content": output} for call in self._calls]
        return self.turn()


class Sdks:
    """Use as a context manager. The Ollama client addresses ollama.com, so that it too goes through TLS."""

    def __init__(self, proxy):
        def network():
            return {"proxy": proxy.url, "verify": proxy.tls(), "timeout": PATIENCE, "trust_env": False}

        self._http = httpx2.Client(**network())
        options = {"api_key": CLIENT_KEY, "http_client": self._http, "max_retries": 0, "timeout": PATIENCE}
        self.openai = openai.OpenAI(base_url="https://api.openai.com/v1", **options)
        self.anthropic = anthropic.Anthropic(base_url="https://api.anthropic.com", **options)
        self.gemini = genai.Client(api_key=CLIENT_KEY, vertexai=False, http_options={"httpx_client": self._http})
        self.vertex = genai.Client(api_key=CLIENT_KEY, vertexai=True, http_options={"httpx_client": self._http})
        self.ollama = ollama.Client(
            "https://ollama.com", headers={"authorization": f"Bearer {CLIENT_KEY}"}, **network()
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._http.close()
        self.ollama.close()

    def conversation(self, dialect, model, *, stream, tools=(TOOL,)):
        """`say(text)` and `report(tool_output)` each run a turn and return its `Result`."""
        kind, client = {
            "chat": (Chat, self.openai),
            "responses": (Responses, self.openai),
            "messages": (Messages, self.anthropic),
            "gemini": (Gemini, self.gemini),
            "vertex": (Gemini, self.vertex),
            "ollama": (Ollama, self.ollama),
        }[dialect]
        return kind(client, model, stream, tools)

    def ask(self, dialect, model, *, stream):
        return self.conversation(dialect, model, stream=stream).say(PROMPT)
