"""Pieces of histories, and a client of each dialect that keeps its own."""

from tests.pitfalls.wire import history_field
from tests.support.raw import PROMPT, request_body

PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAAB"


def user(content):
    return {"role": "user", "content": content}


def assistant(content):
    return {"role": "assistant", "content": content}


def text(said):
    return {"type": "text", "text": said}


def image():
    return {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": PNG}}


def tool_use(call_id, name="get_weather"):
    return {"type": "tool_use", "id": call_id, "name": name, "input": {}}


def tool_result(call_id, content="Sunny"):
    return {"type": "tool_result", "tool_use_id": call_id, "content": content}


def chat_call(call_id, name="get_weather", arguments="{}"):
    return {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}


def chat_step(call_id, **call):
    return [
        user(PROMPT),
        {"role": "assistant", "content": None, "tool_calls": [chat_call(call_id, **call)]},
        {"role": "tool", "tool_call_id": call_id, "content": "Sunny"},
    ]


def chat_tools(name="get_weather", schema=None):
    return [{"type": "function", "function": {"name": name, "parameters": schema or {"type": "object"}}}]


def roles(messages):
    return [message["role"] for message in messages]


class Agent:
    """Replays each answer as it got it, with a result for each call."""

    def __init__(self, dialect):
        self._dialect = dialect
        self.history = request_body(dialect, "", False)[history_field(dialect)]

    @property
    def fields(self):
        return {history_field(self._dialect): self.history}

    def turn(self, wire, model, reply):
        self.hear(wire.answer(self._dialect, model, reply, **self.fields))
        return wire.upstream

    def hear(self, answer):
        match self._dialect:
            case "responses":
                said = answer["output"]
                ids = [item["call_id"] for item in said if "call_id" in item]
                results = [{"type": "function_call_output", "call_id": each, "output": "Sunny"} for each in ids]
            case "messages":
                said = [assistant(answer["content"])]
                blocks = [tool_result(block["id"]) for block in answer["content"] if block["type"] == "tool_use"]
                results = [user(blocks)] if blocks else []
            case "gemini":
                said = [answer["candidates"][0]["content"]]
                names = [part["functionCall"]["name"] for part in said[0]["parts"] if "functionCall" in part]
                parts = [{"functionResponse": {"name": name, "response": {"output": "Sunny"}}} for name in names]
                results = [{"role": "user", "parts": parts}] if parts else []
            case _:
                said = [answer.get("message") or answer["choices"][0]["message"]]
                calls = said[0].get("tool_calls", [])
                results = [{"role": "tool", "tool_call_id": call["id"], "content": "Sunny"} for call in calls]
        self.history = self.history + said + (results or Agent(self._dialect).history)
