from dataclasses import replace
from itertools import zip_longest
from urllib.parse import quote

from llm_projector.dialects import writing
from llm_projector.dialects.gemini.read_request import SAMPLING, camel, unwrapped
from llm_projector.dialects.writing import NO_SIGNATURE
from llm_projector.model import ids
from llm_projector.model.conversation import (
    Call,
    Conversation,
    Media,
    Message,
    Part,
    Reasoning,
    Result,
    Text,
    text_of,
)
from llm_projector.model.notes import Notes
from llm_projector.model.settings import Settings
from llm_projector.model.thinking import nearest_budget, nearest_effort
from llm_projector.wire.jsonio import Json

_SAMPLING = {name: f"generationConfig.{own}" for name, own in SAMPLING.items()}
_MODES = {"auto": "AUTO", "none": "NONE", "required": "ANY"}


def path(conversation: Conversation) -> str:
    model = "" if conversation.wrapped else f"/models/{quote(conversation.model.removeprefix('models/'), safe='@')}"
    if not conversation.stream:
        return f"{model}:generateContent"
    return f"{model}:streamGenerateContent" + ("" if conversation.endpoint.array else "?alt=sse")


def write_request(conversation: Conversation, settings: Settings, notes: Notes) -> Json:
    same_dialect = conversation.speaks("gemini")
    wrapper = conversation.source if conversation.endpoint.variant == "cloud_code" else {}
    fields: Json = {}
    if same_dialect:
        conversation = replace(conversation, source=_own_request(conversation))
        turns = conversation.messages
    else:
        system, turns = writing.leading_system(conversation.messages)
        fields["systemInstruction"] = {"parts": [{"text": text_of(system)}]} if system else None
    contents = writing.history(turns, lambda turn: _contents(turn, same_dialect), same_dialect=same_dialect)
    if conversation.mending or any(turn.source is None for turn in turns):
        contents = [_with_signed_call(content, notes) for content in contents]
    fields["contents"] = contents
    request = writing.compose(conversation, "gemini", fields, _ASPECTS, settings, notes)
    if conversation.wrapped:
        return wrapper | {"model": conversation.model, "request": request}
    return writing.overlay(request, {"session_id": None, "sessionId": None}) if wrapper else request


def _own_request(conversation: Conversation) -> Json:
    """Before a field is replaced, its snake_case twin must go."""
    request = unwrapped(conversation)
    if not conversation.changed:
        return request
    request = camel(request, "request")
    return writing.overlay(request, {"generationConfig": camel(request.get("generationConfig"), "config") or None})


def _with_signed_call(content: Json, notes: Notes) -> Json:
    """A step's first call must have a signature. When the real one is lost, this placeholder is accepted."""
    if content.get("role") == "model" and isinstance(parts := content.get("parts"), list):
        for index, part in enumerate(parts):
            if "functionCall" in part or "function_call" in part:
                if part.get("thoughtSignature") or part.get("thought_signature"):
                    break
                notes.repaired("reasoning_placeholder")
                signed = part | {"thoughtSignature": NO_SIGNATURE}
                return content | {"parts": [*parts[:index], signed, *parts[index + 1 :]]}
    return content


def _contents(message: Message, same_dialect: bool) -> list[Json]:
    if message.role == "assistant":
        return [{"role": "model", "parts": parts}] if (parts := _model_parts(message.parts, same_dialect)) else []
    kept = [part for part in message.parts if same_dialect and type(part) is Result and part.source]
    if kept and len(kept) == sum(type(part) is Result for part in message.parts):
        return [{"role": "user", "parts": [_part(part, same_dialect) for part in message.parts]}]
    results, rest = writing.results_as_text(message, flag_errors=False)
    parts = [_response(result, text) for result, text in results] + [_part(part, same_dialect) for part in rest]
    return [{"role": "user", "parts": parts}]


def _response(result: Result, text: str) -> Json:
    returned = {"error" if result.is_error else "output": text}
    return {"functionResponse": _unless_ours(result.call_id) | {"name": result.name, "response": returned}}


def _model_parts(parts: list[Part], same_dialect: bool) -> list[Json]:
    """Each signature goes back on the kind of part that it came on: the text before it, or the next such part.

    One that came late, on an empty text part, goes on the first call if that has none, and otherwise on the last part.
    """
    written: list[Json] = []
    waiting: dict[str, str] = {}
    for part, following in zip_longest(parts, parts[1:]):
        if type(part) is not Reasoning:
            written.append(each := dict(_part(part, same_dialect)))
            if signature := waiting.pop("call" if type(part) is Call else "text", None):
                each["thoughtSignature"] = signature
        elif part.seal and (signature := part.seal.proof.get("signature")):
            if (on := part.seal.proof.get("on")) == "thought":
                written.append({"text": part.text, "thought": True, "thoughtSignature": signature})
            elif on == "text" and type(following) is not Text and written and written[-1].keys() == {"text"}:
                written[-1]["thoughtSignature"] = signature
            else:
                waiting[str(on)] = signature
    for signature in waiting.values():
        first_call = [each for each in written if "functionCall" in each][:1]
        for each in (*first_call, *reversed(written)):
            if each.get("thoughtSignature", NO_SIGNATURE) == NO_SIGNATURE:
                each["thoughtSignature"] = signature
                break
    return written


def _unless_ours(call_id: str) -> Json:
    """A call that came without an id goes back without one: Vertex's v1 API refuses the field."""
    return {} if ids.is_minted(call_id) else {"id": call_id}


def _part(part: Part, same_dialect: bool) -> Json:
    if same_dialect and part.source:
        return part.source
    match part:
        case Call():
            return {"functionCall": _unless_ours(part.id) | {"name": part.name, "args": part.arguments_object}}
        case Media(url=str(url)):
            known_type = {} if "*" in part.media_type else {"mimeType": part.media_type}
            return {"fileData": known_type | {"fileUri": url}}
        case Media():
            return {"inlineData": {"mimeType": part.media_type, "data": part.data}}
    return {"text": part.text if isinstance(part, Text) else ""}


def _tools(conversation: Conversation, _settings: Settings, _notes: Notes) -> Json:
    same_dialect = conversation.speaks("gemini")
    functions = [
        (same_dialect and tool.source)
        or {"name": tool.name, "description": tool.description, "parametersJsonSchema": tool.schema}
        for tool in conversation.tools
        if tool.kind == "function"
    ]
    hosted = [
        (same_dialect and tool.source) or {"googleSearch": {}} for tool in conversation.tools if tool.kind != "function"
    ]
    choice = conversation.tool_choice
    config = {"mode": _MODES[choice.mode]} | ({"allowedFunctionNames": [choice.name]} if choice.name else {})
    return {
        "tools": ([{"functionDeclarations": functions}] if functions else []) + hosted or None,
        "toolConfig.functionCallingConfig": config if functions and choice.mode != "auto" else None,
    }


def _thinking(conversation: Conversation, settings: Settings, _notes: Notes) -> Json:
    config: Json | None = None
    if thinking := conversation.thinking:
        config = {"includeThoughts": not thinking.is_off}
        if settings.thinking == "level" and not thinking.is_off:
            config |= {"thinkingLevel": level.upper()} if (level := nearest_effort(thinking, settings)) else {}
        elif (budget := nearest_budget(thinking, settings)) is not None:
            config["thinkingBudget"] = budget
    return {"generationConfig.thinkingConfig": config}


def _output(conversation: Conversation, _settings: Settings, _notes: Notes) -> Json:
    output = conversation.output
    return {
        "generationConfig.responseMimeType": output and "application/json",
        "generationConfig.responseSchema": None,
        "generationConfig.responseJsonSchema": output and output.schema,
    }


def _max_tokens(conversation: Conversation, _settings: Settings, _notes: Notes) -> Json:
    return {"generationConfig.maxOutputTokens": conversation.max_tokens}


def _sampling(conversation: Conversation, _settings: Settings, notes: Notes) -> Json:
    stop = writing.stop_words(conversation, 5, notes)
    return writing.sampling(conversation, _SAMPLING, notes) | {"generationConfig.stopSequences": stop}


_ASPECTS = writing.Aspects(_tools, _thinking, _output, _max_tokens, _sampling)
