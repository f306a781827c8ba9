from typing import Any

from llm_projector.dialects import reading
from llm_projector.dialects.reading import mapping, objects, string
from llm_projector.dialects.responses import items
from llm_projector.model import envelope, ids
from llm_projector.model.conversation import (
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
    placeholder,
    text_of,
)
from llm_projector.model.failure import bad_request
from llm_projector.model.thinking import read_effort
from llm_projector.wire.jsonio import Json

SAMPLING = ("temperature", "top_p")
_SUMMARY_PREFACE = "The earlier part of this conversation was replaced by this summary of it:\n\n"
_CIPHERTEXT = "gAAAAA"  # how a Fernet token starts
_TRANSLATED = frozenset(
    [
        "model",
        "input",
        "instructions",
        "stream",
        "stream_options",
        "tools",
        "tool_choice",
        "parallel_tool_calls",
        "text",
        "reasoning",
        "store",
        "include",
        "max_output_tokens",
        "prompt_cache_key",
        "client_metadata",
        "metadata",
        "user",
        "previous_response_id",
    ]
).union(SAMPLING)


def read_request(body: Json, endpoint: Endpoint) -> Conversation:
    history = _History()
    if instructions := string(body.get("instructions"), "instructions", ""):
        history.messages.append(Message("system", [Text(instructions)], []))
    declared = _tools(objects(body.get("tools"), "tools"))
    for item in input_items(body):
        history.add(item)
    if "input" not in body and not body.keys() & {"prompt", "previous_response_id", "conversation"}:
        raise bad_request("Malformed request: input is missing.")
    # A tool that was loaded keeps its place in the list.
    tools = list({(tool.namespace, tool.name): tool for tool in declared + history.tools}.values())
    if not any(tool.kind == "tool_search" for tool in tools):
        for tool in tools:  # only OpenAI can run a search that the client does not, so all that it would find is shown
            tool.deferred = False
    reasoning = mapping(body.get("reasoning"), "reasoning")
    text = mapping(body.get("text"), "text")
    return Conversation(
        endpoint,
        body,
        model=string(body.get("model"), "model", endpoint.model),
        stream=reading.flag(body.get("stream"), "stream"),
        messages=history.messages,
        tools=tools,
        tool_choice=_tool_choice(body.get("tool_choice"), tools),
        parallel_calls=body.get("parallel_tool_calls"),
        output=_output(mapping(text.get("format"), "text.format")),
        thinking=read_effort(reasoning.get("effort")) or (Thinking() if reasoning.get("summary") else None),
        max_tokens=reading.count(body.get("max_output_tokens"), "max_output_tokens"),
        sampling=reading.numbers(body, SAMPLING),
        cache_key=string(body.get("prompt_cache_key"), "prompt_cache_key", ""),
        untranslatable=reading.fields_outside(body, _TRANSLATED) + reading.fields_outside(text, frozenset(["format"])),
        continued=history.stored
        or next((key for key in ("previous_response_id", "conversation") if body.get(key)), None),
        tools_in_history=bool(history.tools),
        compacting=history.compacting or endpoint.variant == "compact",
    )


def input_items(body: Json) -> list[Json]:
    if isinstance(given := body.get("input"), str):
        return [{"type": "message", "role": "user", "content": given}]
    return objects(given, "input, unless it is a string,")


class _History:
    """Responses splits one turn into many items; here they become one message again."""

    def __init__(self) -> None:
        self.messages: list[Message] = []
        self.tools: list[Tool] = []
        self.compacting = False
        self.stored: str | None = None
        self._joinable: Message | None = None

    def add(self, item: Json) -> None:
        kind = string(item.get("type"), "input[].type", "") or ("message" if "role" in item else "item_reference")
        if kind == "message":
            self._message(item)
        elif kind in ("function_call_output", "custom_tool_call_output"):
            call_id = string(item.get("call_id"), "input[].call_id", "")
            self._join("user", Result(call_id, _content(item.get("output")), item, str(item.get("name") or "")), item)
        elif kind == "reasoning":
            self._reasoning(item)
        elif items.is_client_call(item):
            self._join("assistant", items.read_call(item), item)
        else:
            self._rare(kind, item)

    def _message(self, item: Json) -> None:
        role, parts = item.get("role"), _content(item.get("content"))
        if role == "assistant":
            self._join("assistant", Text(text_of(parts, ""), item), item)
        elif role in ("user", "system", "developer"):
            self._alone(Message("user" if role == "user" else "system", parts, [item]))
        else:
            raise bad_request("Malformed request: input[].role must be system, developer, user or assistant.")

    def _reasoning(self, item: Json) -> None:
        text = items.reasoning_text(item)[1]
        encrypted = string(item.get("encrypted_content"), "input[].encrypted_content", "")
        if envelope.is_envelope(encrypted):
            self._turn("assistant").source = None
            for part in envelope.unwrap_reasoning(encrypted, text):
                proof = part.seal.proof if part.seal else {}
                if "id" in proof and proof["id"] == item.get("id"):  # the provider's own item, which we only tagged
                    part.source = item | {"encrypted_content": proof.get("encrypted_content")}
                self._turn("assistant").parts.append(part)
        else:
            seal = Seal(None, "responses", items.proof_of(item)) if encrypted else None
            self._join("assistant", Reasoning(text, seal, item), item)

    def _rare(self, kind: str, item: Json) -> None:
        if kind == "additional_tools":
            self.tools += _tools(objects(item.get("tools"), "input[].tools"))
            self._alone(Message("system", [Native(kind, item, vendor_only=True, is_loss=False)], [item]))
        elif kind == "tool_search_output":
            self._loaded(item)
        elif kind == "compaction_trigger":
            self.compacting = True
            self._alone(Message("user", [Native(kind, item, vendor_only=True, is_loss=False)], [item]))
        elif kind == "compaction" and envelope.is_envelope(item.get("encrypted_content")):
            summary = envelope.unwrap_summary(item["encrypted_content"])
            self._alone(Message("user", [Text(_SUMMARY_PREFACE + summary)]))
        elif kind == "compaction":
            lost = (
                "[Earlier turns are missing here: another provider compacted them, and only it can read its summary.]"
            )
            self._alone(Message("user", [Native(kind, item, lost, vendor_only=True)], [item]))
        elif kind == "agent_message":
            self._alone(Message("user", [_agent_message(item)], [item]))
        elif kind == "item_reference":
            self.stored = kind
            self._alone(Message("user", [Native(kind, item)], [item]))
        elif ids.is_minted(item.get("id")):
            self._turn("assistant").source = None
        elif kind.endswith(("_output", "_response")):
            self._join("user", Native.unknown(kind, item), item)
        else:
            self._join("assistant", Native(kind, item), item)

    def _loaded(self, item: Json) -> None:
        loaded = _tools(objects(item.get("tools"), "input[].tools"))
        for tool in loaded:
            tool.deferred = False
        self.tools += loaded
        if item.get("execution") == "server":
            self._join("assistant", Native("tool_search_output", item, vendor_only=True, is_loss=False), item)
        else:
            names = ", ".join(tool.name for tool in loaded)
            said = Text(f"These tools are now available: {names}" if loaded else "No tools were found.")
            self._join("user", Result(string(item.get("call_id"), "input[].call_id"), [said], item), item)

    def _turn(self, role: Role) -> Message:
        if self._joinable is None or self._joinable.role != role:
            self._joinable = Message(role, [], [])
            self.messages.append(self._joinable)
        return self._joinable

    def _join(self, role: Role, part: Part, item: Json) -> None:
        self._turn(role).add(part, item)

    def _alone(self, message: Message) -> None:
        self.messages.append(message)
        self._joinable = None


def _agent_message(item: Json) -> Native:
    """Codex passes a subagent its task as `encrypted_content`, which is plain text unless OpenAI's model wrote it."""
    said = [
        string(part.get("text") or part.get("encrypted_content"), "input[].content", "")
        for part in objects(item.get("content"), "input[].content")
    ]
    readable = [placeholder("encrypted message").text if each.startswith(_CIPHERTEXT) else each for each in said]
    return Native("encrypted agent message", item, "\n".join(readable), vendor_only=True, is_loss=readable != said)


def _content(content: Any) -> list[Part]:
    if type(content) is str:
        return [Text(content)]
    return [_part(part) for part in objects(content, "input[].content, unless it is a string,")]


def _part(part: Json) -> Part:
    if type(text := part.get("text")) is str:
        return Text(text, part)
    match part:
        case {"type": "refusal", "refusal": str(text)}:
            return Text(text, part)
        case {"type": "input_image", "image_url": str(url)}:
            media = Media.at(url, "image/*", part)
            media.detail = part.get("detail") if part.get("detail") in ("low", "high") else None
            return media
        case {"type": "input_file", "file_data": str(data)} | {"type": "input_file", "file_url": str(data)}:
            return reading.file(data, part.get("filename"), part)
    unknown = Native.unknown("stored file" if "file_id" in part else part.get("type"), part)
    unknown.is_inline = True
    return unknown


def _tools(sources: list[Json], namespace: str | None = None) -> list[Tool]:
    tools: list[Tool] = []
    for source in sources:
        kind = string(source.get("type"), "tools[].type", "function")
        if kind == "namespace" and namespace is None:
            members = _tools(objects(source.get("tools"), "tools[].tools"), string(source.get("name"), "tools[].name"))
            if members and (about := string(source.get("description"), "tools[].description", "")):
                members[0].description = f"{about}\n\n{members[0].description}"
            tools += members
            continue
        if kind == "function":
            tool = reading.function_tool(source, source.get("parameters"), source)
        elif kind == "custom":
            tool = reading.freeform_tool(source, mapping(source.get("format"), "tools[].format"), source)
        elif kind == items.TOOL_SEARCH and source.get("execution") == "client":
            tool = reading.function_tool(source | {"name": kind}, source.get("parameters"), source)
            tool.kind = "tool_search"
        else:
            name = f"{kind}:{source['server_label']}" if "server_label" in source else kind
            tool = Tool(name, source=source, kind="web_search" if kind.startswith("web_search") else "hosted")
        tool.namespace, tool.deferred = namespace, source.get("defer_loading") is True
        tools.append(tool)
    return tools


def _tool_choice(choice: Any, tools: list[Tool]) -> ToolChoice:
    match choice:
        case "none" | "required":
            return ToolChoice(choice)
        case {"type": "allowed_tools", "tools": list(allowed)}:
            named = (tool.get("name") or tool.get("type") for tool in objects(allowed, "tool_choice.tools"))
            return reading.choose_among(tools, map(str, named), required=choice.get("mode") == "required")
        case {"type": "function" | "custom", "name": str(name)}:
            return ToolChoice("required", name, string(choice.get("namespace"), "tool_choice.namespace", "") or None)
    return ToolChoice()


def _output(wanted: Json) -> OutputFormat | None:
    match wanted:
        case {"type": "json_schema", "schema": dict(schema)}:
            return OutputFormat(schema, str(wanted.get("name") or "answer"), wanted.get("strict") is True)
        case {"type": "json_object"}:
            return OutputFormat()
    return None
