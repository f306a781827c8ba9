"""Reads a request as its provider would, and refuses what the real one is documented or reported to refuse.

Nothing here comes from the addon, so that the two cannot share a mistake.
"""

import json
import re
from dataclasses import dataclass, field

NAME = r"[a-zA-Z0-9_-]{1,64}"
ROOT_UNIONS = {"oneOf", "anyOf", "allOf"}


class Refused(Exception):
    pass


@dataclass
class Tool:
    name: str
    namespace: str | None = None
    freeform: bool = False
    parameters: tuple = ()


@dataclass
class Turn:
    """One of the model's own turns, as it came back. None stands for what the dialect does not send back."""

    text: str = ""
    thought: str | None = None
    signature: str | None = None


@dataclass
class Prompt:
    """`cached` is what a provider's prompt cache compares, in order."""

    cached: list
    tools: list[Tool]
    turns: list[Turn] = field(default_factory=list)


def require(condition, message):
    if not condition:
        raise Refused(message)


def only(fields, allowed, where):
    require(not (unknown := fields.keys() - set(allowed.split())), f"{where}: unknown fields {sorted(unknown)}")


def function(name, schema, *, names=NAME, namespace=None, root_unions=False):
    require(re.fullmatch(names, name), f"illegal tool name {name!r}")
    require(schema.get("type") == "object", f"{name}: the schema's root must be an object")
    require(root_unions or not ROOT_UNIONS & schema.keys(), f"{name}: a union at the schema's root")
    require(not re.search(r'"type": "[A-Z]+"', json.dumps(schema)), f"{name}: upper-case types in a JSON schema")
    return Tool(name, namespace, parameters=tuple(schema.get("properties", ())))


class Pairing:
    """Each call has its result directly after it, and each result has a call."""

    def __init__(self, legal_id):
        self._legal_id, self._seen, self.waiting = legal_id, set(), []

    def call(self, call_id):
        require(re.fullmatch(self._legal_id, call_id), f"illegal call id {call_id!r}")
        require(call_id not in self._seen, f"call id {call_id!r} is used twice")
        self._seen.add(call_id)
        self.waiting.append(call_id)

    def result(self, call_id):
        require(call_id in self.waiting, f"result {call_id!r} has no call")
        self.waiting.remove(call_id)

    def settled(self):
        require(not self.waiting, f"calls without results: {self.waiting}")


def deepseek_chat(body):
    fields = "model messages stream stream_options tools tool_choice parallel_tool_calls max_tokens temperature top_p"
    only(body, f"{fields} stop thinking reasoning_effort response_format", "request")
    require(body.get("reasoning_effort", "high") in ("low", "high", "max"), "unknown reasoning_effort")
    require(body.get("response_format", {}).get("type") != "json_schema", "json_schema is unavailable")
    prompt, pairing = Prompt([body.get("tools"), *body["messages"]], _chat_tools(body)), Pairing(r".{1,40}")
    for message in body["messages"]:
        only(message, "role content reasoning_content tool_calls tool_call_id", "message")
        require(message["role"] in ("system", "user", "assistant", "tool"), f"unknown role {message['role']}")
        if message["role"] == "tool":
            require(isinstance(message["content"], str), "a tool message holds text only")
            pairing.result(message["tool_call_id"])
            continue
        pairing.settled()
        require(message.get("content") or message.get("tool_calls"), "an empty message")
        for call in message.get("tool_calls", ()):
            require(isinstance(call["function"]["arguments"], str), "arguments must be a string")
            pairing.call(call["id"])
        if message["role"] == "assistant":
            require("reasoning_content" in message or not prompt.tools, "reasoning_content must be passed back")
            prompt.turns.append(Turn(str(message.get("content")), thought=message.get("reasoning_content", "")))
    pairing.settled()
    return prompt


def _chat_tools(body):
    require(all(tool["type"] == "function" for tool in body.get("tools", ())), "only function tools are known")
    return [function(tool["function"]["name"], tool["function"]["parameters"]) for tool in body.get("tools", ())]


def openai_responses(body):
    fields = "model input instructions stream stream_options tools tool_choice parallel_tool_calls reasoning store"
    only(body, f"{fields} include prompt_cache_key client_metadata text max_output_tokens", "request")
    require(body.get("store") is False, "these conversations are not stored")
    require("reasoning.encrypted_content" in body.get("include", ()), "reasoning could not be passed back")
    require(len(body.get("prompt_cache_key", "")) <= 64, "prompt_cache_key is too long")
    for item in body["input"]:
        if item.get("type") == "reasoning":
            require(item.get("encrypted_content") and "summary" in item, "reasoning needs its blob and a summary")
    return _responses(body, lambda reasoning: {"signature": reasoning.get("encrypted_content", "")})


def deepseek_responses(body):
    require(all(tool["type"] in ("function", "web_search") for tool in body.get("tools", ())), "an unknown tool type")
    for item in body["input"]:
        require(item.get("type") != "additional_tools", "tools among the input are ignored")
        require(item.get("role") != "developer", "unknown role developer")
    return _responses(body, lambda reasoning: {"thought": "".join(p["text"] for p in reasoning.get("content") or ())})


def _responses(body, read_reasoning):
    items = body["input"]
    declared = [*body.get("tools", ()), *(tool for item in items for tool in item.get("tools", ()))]
    said = [_without(item, "id", "internal_chat_message_metadata_passthrough") for item in items]
    prompt = Prompt([body.get("tools"), body.get("instructions"), *said], list(_responses_tools(declared)))
    pairing, reasoning = Pairing(r".{1,64}"), {}
    for item in items:
        match item.get("type", "message"):
            case "reasoning":
                reasoning = item
            case "function_call" | "custom_tool_call":
                require(re.fullmatch(NAME, item["name"]), f"illegal tool name {item['name']!r}")
                pairing.call(item["call_id"])
            case "function_call_output" | "custom_tool_call_output":
                pairing.result(item["call_id"])
            case "message":
                pairing.settled()
                kind = "output_text" if item["role"] == "assistant" else "input_text"
                parts = [] if isinstance(item["content"], str) else item["content"]
                require(all(part["type"] == kind for part in parts), f"a {item['role']} message takes {kind}")
                if item["role"] == "assistant":
                    prompt.turns.append(Turn(str(item["content"]), **read_reasoning(reasoning)))
            case kind:
                require(kind == "additional_tools", f"unknown item {kind}")
    pairing.settled()
    return prompt


def _responses_tools(declared, namespace=None):
    for tool in declared:
        match tool["type"]:
            case "namespace":
                yield from _responses_tools(tool["tools"], tool["name"])
            case "custom":
                yield Tool(tool["name"], namespace, freeform=True)
            case "function":
                require("strict" in tool, f"{tool['name']}: without `strict`, the model fills in optional arguments")
                yield function(tool["name"], tool["parameters"], namespace=namespace)


def anthropic_messages(body):
    fields = "model messages system tools tool_choice metadata max_tokens thinking output_config stream stop_sequences"
    only(body, f"{fields} context_management diagnostics cache_control", "request")
    require(0 < body["max_tokens"] <= 128_000, "max_tokens is out of range")
    require(body.get("thinking", {}).get("type", "adaptive") == "adaptive", "this model takes adaptive thinking only")
    require(json.dumps(body).count('"cache_control"') <= 4, "more than four cache markers")
    spoken = [message for message in body["messages"] if message["role"] != "system"]
    require(spoken[0]["role"] == spoken[-1]["role"] == "user", "the history must start and end with the user")
    system = [block for block in _blocks(body.get("system", [])) if "x-anthropic-billing-header" not in block["text"]]
    said = [(message["role"], block) for message in body["messages"] for block in _blocks(message["content"])]
    declared = [_without(tool, "cache_control") for tool in body.get("tools", ())]
    functions = [tool for tool in declared if "input_schema" in tool]
    tools = [function(tool["name"], tool["input_schema"], names=r"[a-zA-Z0-9_-]{1,128}") for tool in functions]
    require(not tools or '"cache_control"' in json.dumps(body), "without a marker, nothing is cached")
    prompt, pairing = Prompt([declared, system, *said], tools), Pairing(r"[a-zA-Z0-9_-]+")
    for message in body["messages"]:
        only(message, "role content" + " output_config" * (message["role"] == "system"), "message")
        require(blocks := _blocks(message["content"]), "an empty message")
        turn = Turn(thought="", signature="")
        for block in blocks:
            match block["type"]:
                case "tool_result":
                    pairing.result(block["tool_use_id"])
                case "tool_use":
                    require(isinstance(block["input"], dict), "input must be an object")
                    pairing.call(block["id"])
                case "thinking":
                    require(block is blocks[0] and block["signature"], "thinking comes first, and is signed")
                    turn.thought, turn.signature = block["thinking"], block["signature"]
                case _:
                    require(block["text"].strip(), "an empty text block")
                    turn.text += block["text"]
                    if message["role"] != "assistant":
                        pairing.settled()
        if message["role"] == "assistant":
            prompt.turns.append(turn)
        else:
            pairing.settled()
    return prompt


def _blocks(content):
    blocks = [{"type": "text", "text": content}] if isinstance(content, str) else content
    return [_without(block, "cache_control") for block in blocks]


def gemini(body):
    only(body, "contents systemInstruction tools toolConfig generationConfig safetySettings", "request")
    thinking = body.get("generationConfig", {}).get("thinkingConfig", {})
    require(not {"thinkingLevel", "thinkingBudget"} <= thinking.keys(), "a thinking level and a budget")
    declared = [each for tool in body.get("tools", ()) for each in tool.get("functionDeclarations", ())]
    for each in declared:
        only(each, "name description parametersJsonSchema", each["name"])  # `parameters` refuses most real schemas
    names = r"[a-zA-Z_][\w.:-]{0,63}"
    tools = [function(each["name"], each["parametersJsonSchema"], names=names, root_unions=True) for each in declared]
    said = [(content["role"], part) for content in body["contents"] for part in content["parts"]]
    prompt, called = Prompt([body.get("tools"), body.get("systemInstruction"), *said], tools), []
    for content in body["contents"]:
        parts = content["parts"]
        require(content["role"] in ("user", "model"), f"unknown role {content['role']}")
        require(parts and all(part.get("text") != "" or "thoughtSignature" in part for part in parts), "an empty part")
        answered = [part["functionResponse"]["name"] for part in parts if "functionResponse" in part]
        require(answered == called, f"the calls {called} need their results in one turn and in order, not {answered}")
        calls = [part for part in parts if "functionCall" in part]
        called = [part["functionCall"]["name"] for part in calls]
        if calls:
            require(calls[0].get("thoughtSignature"), "the first call of a step lacks its thoughtSignature")
            text = "".join(part.get("text", "") for part in parts if not part.get("thought"))
            prompt.turns.append(Turn(text, signature=calls[0]["thoughtSignature"]))
    require(body["contents"][-1]["role"] == "user", "the history must end with the user")
    return prompt


def ollama(body):
    only(body, "model messages tools stream think format options keep_alive", "request")
    require(body.get("options", {}).get("num_ctx"), "without num_ctx, a long prompt is cut silently")
    prompt, called = Prompt([body.get("tools"), *body["messages"]], _chat_tools(body)), []
    for message in body["messages"]:
        require(isinstance(message.get("content", ""), str), "content must be a string")
        if message["role"] == "tool":
            require(called and message["tool_name"] == called.pop(0), "a result without its call")
            continue
        require(not called, f"calls without results: {called}")
        require(message["role"] in ("system", "user", "assistant"), f"unknown role {message['role']}")
        calls = [call["function"] for call in message.get("tool_calls", ())]
        require(all(isinstance(call["arguments"], dict) for call in calls), "arguments must be an object")
        called = [call["name"] for call in calls]
        if message["role"] == "assistant":
            prompt.turns.append(Turn(message["content"], thought=message.get("thinking", "")))
    require(not called, f"calls without results: {called}")
    return prompt


def _without(fields, *names):
    return {name: value for name, value in fields.items() if name not in names}


READERS = {
    ("api.deepseek.com", "chat"): deepseek_chat,
    ("api.deepseek.com", "responses"): deepseek_responses,
    ("api.openai.com", "responses"): openai_responses,
    ("api.anthropic.com", "messages"): anthropic_messages,
    ("generativelanguage.googleapis.com", "gemini"): gemini,
    ("localhost:11434", "ollama"): ollama,
}
