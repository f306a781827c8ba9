import re
from itertools import groupby
from typing import Any

from llm_projector.dialects import reading
from llm_projector.dialects.gemini.read_answer import CODE_PARTS, code_as_text, proof_for
from llm_projector.dialects.reading import mapping, objects, string
from llm_projector.dialects.writing import NO_SIGNATURE
from llm_projector.model import envelope, schemas
from llm_projector.model.conversation import (
    Call,
    Conversation,
    Endpoint,
    Media,
    Message,
    Native,
    OutputFormat,
    Part,
    Reasoning,
    Result,
    Role,
    Seal,
    Text,
    Thinking,
    Tool,
    ToolChoice,
    text_of,
)
from llm_projector.model.thinking import read_budget, read_effort
from llm_projector.wire import jsonio
from llm_projector.wire.jsonio import Json

SAMPLING = {
    "temperature": "temperature",
    "top_p": "topP",
    "top_k": "topK",
    "seed": "seed",
    "frequency_penalty": "frequencyPenalty",
    "presence_penalty": "presencePenalty",
}
_PLACEHOLDER_SIGNATURES = (
    NO_SIGNATURE,
    "context_engineering_is_the_way_to_go",
    "c2tpcF90aG91Z2h0X3NpZ25hdHVyZV92YWxpZGF0b3I=",
)
_ROLES: dict[str, Role] = {"model": "assistant", "assistant": "assistant", "system": "system"}
_TRANSLATED = frozenset(
    ["model", "contents", "systemInstruction", "tools", "toolConfig", "generationConfig", "sessionId"]
)
_TRANSLATED_CONFIG = frozenset(
    ["maxOutputTokens", "stopSequences", "thinkingConfig", "responseMimeType", "responseSchema", "responseJsonSchema"]
).union(SAMPLING.values())
_DEFAULTS = {"responseModalities": ["TEXT"], "candidateCount": 1}


def camel(value: Any, field: str) -> Json:
    """Google's APIs take each field in snake_case too."""
    fields = mapping(value, field)
    if "_" not in "".join(fields):
        return fields
    return {re.sub(r"(?<=.)_(.)", lambda found: found[1].upper(), key): item for key, item in fields.items()}


def unwrapped(conversation: Conversation) -> Json:
    body = conversation.source
    return body["request"] if conversation.endpoint.variant == "cloud_code" else body


def read_request(body: Json, endpoint: Endpoint) -> Conversation:
    request = camel(body.get("request") if endpoint.variant == "cloud_code" else body, "request")
    config = camel(request.get("generationConfig"), "generationConfig")
    contents = _Contents()
    messages = contents.messages(objects(_listed(request.get("contents")), "contents", required=True))
    if system := request.get("systemInstruction"):
        instruction = {"parts": [{"text": system}]} if isinstance(system, str) else mapping(system, "systemInstruction")
        messages.insert(0, Message("system", contents.messages([instruction])[0].parts, []))
    tools = [tool for source in objects(_listed(request.get("tools")), "tools") for tool in _tools(source)]
    numbers = reading.numbers(config, SAMPLING.values())
    return Conversation(
        endpoint,
        body,
        model=endpoint.model or string(body.get("model"), "model"),
        stream=bool(endpoint.stream),
        messages=messages,
        tools=tools,
        tool_choice=_tool_choice(camel(request.get("toolConfig"), "toolConfig"), tools),
        output=_output(config),
        thinking=_thinking(camel(config.get("thinkingConfig"), "thinkingConfig")),
        max_tokens=reading.count(config.get("maxOutputTokens"), "maxOutputTokens"),
        sampling={name: _whole(numbers[own]) for name, own in SAMPLING.items() if own in numbers},
        stop=reading.strings(config.get("stopSequences"), "stopSequences"),
        untranslatable=reading.fields_outside(request, _TRANSLATED)
        + [name for name in reading.fields_outside(config, _TRANSLATED_CONFIG) if config[name] != _DEFAULTS.get(name)],
        continued="cachedContent" if request.get("cachedContent") else None,
    )


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, dict) else value


def _whole(number: float) -> float:
    """Google's SDKs send topK as 40.0, which others refuse."""
    return int(number) if type(number) is float and number.is_integer() and abs(number) < 2**53 else number


class _Contents:
    def __init__(self) -> None:
        self._pairing = reading.Pairing()
        self._settled = 0  # how many parts of this turn came up to its latest signature

    def messages(self, sources: list[Json]) -> list[Message]:
        """The SDKs' chats keep each chunk of a stream as a content of its own; here they are one turn again."""
        messages: list[Message] = []
        for source in sources:
            role = _ROLES.get(str(source.get("role")).lower(), "user")
            if role != "assistant" or not messages or messages[-1].role != role:
                messages.append(Message(role, [], []))
                self._settled = 0
                if role == "assistant":
                    self._pairing.new_turn()
            self._add(messages[-1], source)
        for message in messages:
            if message.role == "assistant" and len(message.parts) > 1:
                message.parts = _with_texts_joined(message.parts)
        return messages

    def _add(self, message: Message, source: Json) -> None:
        if message.source is not None:
            message.source.append(source)
        for each in objects(_listed(source.get("parts")), "contents[].parts"):
            part = camel(each, "a part")
            signature = string(part.get("thoughtSignature"), "thoughtSignature", "")
            if signature and signature not in _PLACEHOLDER_SIGNATURES:
                part = {key: value for key, value in part.items() if key != "thoughtSignature"}
                self._add_signed(message, part, signature)
            else:
                message.parts.append(self._part(part))

    def _add_signed(self, message: Message, part: Json, signature: str) -> None:
        thought = string(part.get("text"), "parts[].text", "") if part.get("thought") else ""
        if envelope.is_envelope(signature):
            message.source = None
            reasoning = envelope.unwrap_reasoning(signature, thought)
        else:
            reasoning = [Reasoning(thought, Seal(None, "gemini", proof_for(part, signature)))]
        if reasoning and (seal := reasoning[0].seal) and "on" in seal.proof:
            self._attribute_thoughts(message.parts, seal.issuer)
            message.parts += reasoning
        else:
            self._replace_thoughts(message.parts, reasoning)
        self._settled = len(message.parts)
        if not part.get("thought"):
            message.parts.append(self._part(part))

    def _attribute_thoughts(self, parts: list[Part], issuer: str | None) -> None:
        """Gemini's thoughts are unsigned, but come from whoever signed the part after them."""
        for part in parts[self._settled :]:
            if type(part) is Reasoning and not part.seal:
                part.seal = Seal(issuer, "gemini", {})

    def _replace_thoughts(self, parts: list[Part], reasoning: list[Reasoning]) -> None:
        """Another dialect's reasoning replaces the thoughts shown. The first of a turn belongs before the text."""
        recent = [each for each in parts[self._settled :] if type(each) is not Reasoning or each.seal]
        is_first = not self._settled and not any(type(each) in (Reasoning, Call) for each in recent)
        parts[self._settled :] = [*reasoning, *recent] if is_first else [*recent, *reasoning]

    def _part(self, part: Json) -> Part:
        if "text" in part:
            text = string(part["text"], "parts[].text", "")
            return Reasoning(text, None, part) if part.get("thought") else Text(text, part)
        if call := mapping(part.get("functionCall"), "functionCall"):
            name = string(call.get("name"), "functionCall.name")
            return Call(self._pairing.call(call.get("id"), name), name, reading.arguments(call.get("args")), part)
        if response := mapping(part.get("functionResponse"), "functionResponse"):
            return self._result(response, part)
        if media := camel(part.get("inlineData") or part.get("fileData"), "inlineData"):
            return _media(media, part)
        if code := code_as_text({kind: mapping(part.get(kind), kind) for kind in CODE_PARTS}):
            return Text(code, part)
        return Native(next(iter(part)), part) if part else Text("")

    def _result(self, response: Json, source: Json) -> Result:
        name = string(response.get("name"), "functionResponse.name", "")
        returned: Any = response.get("response")
        match returned:
            case {"output": str(text)} | {"error": str(text)} if len(returned) == 1:
                pass
            case _:
                text = "" if returned is None else jsonio.text(returned)
        attached = [
            self._part(camel(each, "a part")) for each in objects(response.get("parts"), "functionResponse.parts")
        ]
        failed = isinstance(returned, dict) and list(returned) == ["error"]
        return Result(self._pairing.result(response.get("id"), name), [Text(text), *attached], source, name, failed)


def _with_texts_joined(parts: list[Part]) -> list[Part]:
    joined: list[Part] = []
    for kind, run in groupby(parts, type):
        alike = list(run)
        joined += [Text(text_of(alike, ""))] if kind is Text and len(alike) > 1 else alike
    return joined


def _media(media: Json, source: Json) -> Part:
    media_type = string(media.get("mimeType"), "mimeType", "application/octet-stream")
    if "data" in media:
        data = string(media["data"], "inlineData.data")
        standard = data.replace("-", "+").replace("_", "/")  # the SDKs send URL-safe base64
        return Media(media_type, standard, source=source)
    url = string(media.get("fileUri"), "fileData.fileUri")
    if url.startswith("https://generativelanguage.googleapis.com/"):
        return Native.unknown("stored file", source)
    return Media(media_type, url=url, source=source)


def _tools(source: Json) -> list[Tool]:
    tools = []
    for kind, value in camel(source, "tools[]").items():
        if kind == "functionDeclarations":
            for declaration in objects(_listed(value), kind):
                declared = camel(declaration, kind)
                schema = mapping(declared.get("parametersJsonSchema") or declared.get("parameters"), "parameters")
                tools.append(reading.function_tool(declared, schemas.from_openapi(schema), declaration))
        elif value is not None:
            tools.append(Tool(kind, source={kind: value}, kind="web_search" if "googleSearch" in kind else "hosted"))
    return tools


def _tool_choice(tool_config: Json, tools: list[Tool]) -> ToolChoice:
    config = camel(tool_config.get("functionCallingConfig"), "functionCallingConfig")
    mode = string(config.get("mode"), "functionCallingConfig.mode", "AUTO").upper()
    allowed = reading.strings(config.get("allowedFunctionNames"), "allowedFunctionNames")
    if mode == "NONE":
        return ToolChoice("none")
    if mode == "ANY" and len(allowed) <= 1:
        return ToolChoice("required", *allowed)
    return reading.choose_among(tools, allowed, required=mode == "ANY") if allowed else ToolChoice()


def _output(config: Json) -> OutputFormat | None:
    if schema := mapping(config.get("responseJsonSchema") or config.get("responseSchema"), "responseSchema"):
        return OutputFormat(schemas.from_openapi(schema))
    return OutputFormat() if config.get("responseMimeType") == "application/json" else None


def _thinking(config: Json) -> Thinking | None:
    if (budget := config.get("thinkingBudget")) is not None:
        return read_budget(budget)
    return read_effort(config.get("thinkingLevel")) or (Thinking() if config.get("includeThoughts") else None)
