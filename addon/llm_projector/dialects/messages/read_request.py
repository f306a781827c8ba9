from typing import Any

from llm_projector.dialects import reading
from llm_projector.dialects.reading import mapping, objects, string
from llm_projector.model import envelope, ids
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
    placeholder,
    text_of,
)
from llm_projector.model.failure import bad_request
from llm_projector.model.thinking import read_budget, read_effort
from llm_projector.wire.jsonio import Json

SAMPLING = ("temperature", "top_p", "top_k")
TOOL_LOADED = "The tool {} is now available."
_ROLES: dict[object, Role] = {"user": "user", "assistant": "assistant", "system": "system"}
_TRANSLATED = frozenset(
    [
        "model",
        "messages",
        "system",
        "stream",
        "tools",
        "tool_choice",
        "max_tokens",
        "stop_sequences",
        "thinking",
        "output_config",
        "output_format",
        "metadata",
        "diagnostics",
        "cache_control",
        "anthropic_version",
    ]
).union(SAMPLING)


def read_request(body: Json, endpoint: Endpoint) -> Conversation:
    blocks = _Blocks()
    messages = [blocks.message(source) for source in objects(body.get("messages"), "messages", required=True)]
    system = blocks.read(body.get("system"))
    if system and type(first := system[0]) is Text and (text := without_billing_line(first.text)) != first.text:
        system[:1] = [Text(text)] if text else []
    if system:
        messages.insert(0, Message("system", system, []))
    choice = mapping(body.get("tool_choice"), "tool_choice")
    config = mapping(body.get("output_config"), "output_config")
    output = mapping(config.get("format") or body.get("output_format"), "output_config.format")
    thinking = mapping(body.get("thinking"), "thinking")
    translated_config = frozenset(["format", "effort"] if thinking.get("type") == "adaptive" else ["format"])
    return Conversation(
        endpoint,
        body,
        model=string(body.get("model"), "model", endpoint.model),
        stream=reading.flag(body.get("stream"), "stream"),
        messages=messages,
        tools=_tools(objects(body.get("tools"), "tools"), blocks.loaded_tools),
        tool_choice=_tool_choice(choice),
        parallel_calls=False if choice.get("disable_parallel_tool_use") else None,
        output=OutputFormat(mapping(output.get("schema"), "output_config.format.schema")) if output else None,
        thinking=_thinking(thinking, config.get("effort")),
        max_tokens=reading.count(body.get("max_tokens"), "max_tokens"),
        sampling=reading.numbers(body, SAMPLING),
        stop=reading.strings(body.get("stop_sequences"), "stop_sequences"),
        cache_key=string(mapping(body.get("metadata"), "metadata").get("user_id"), "metadata.user_id", ""),
        untranslatable=reading.fields_outside(body, _TRANSLATED) + reading.fields_outside(config, translated_config),
    )


def without_billing_line(text: str) -> str:
    """Claude Code changes this line on every request, so as prompt text it would defeat any prefix cache."""
    return text.partition("\n")[2].lstrip() if text.startswith("x-anthropic-billing-header:") else text


def tool_loaded(block: Json) -> str | None:
    match block:
        case {"type": "tool_reference", "tool_name": str(name)} | {
            "type": "tool_addition",
            "tool": {"name": str(name)},
        }:
            return name
    return None


class _Blocks:
    def __init__(self) -> None:
        self.loaded_tools: set[str] = set()
        self._holds_ours = False  # an envelope or a block of our making, which no provider may see

    def message(self, source: Json) -> Message:
        if (role := _ROLES.get(str(source.get("role")))) is None:
            raise bad_request("Malformed request: messages[].role must be user, assistant or system.")
        self._holds_ours = False
        parts = self.read(source.get("content"))
        return Message(role, parts, None if self._holds_ours else [source])

    def read(self, content: Any) -> list[Part]:
        if type(content) is str:
            return [Text(content)]
        parts: list[Part] = []
        for block in objects(content, "content, unless it is a string,"):
            kind = block.get("type")
            if kind == "text":
                parts.append(Text(string(block.get("text"), "content[].text"), self._unless_we_cited(block)))
            elif kind == "tool_use":
                call_id, name = string(block.get("id"), "tool_use.id"), string(block.get("name"), "tool_use.name")
                parts.append(Call(call_id, name, reading.arguments(block.get("input")), block))
            elif kind == "tool_result":
                call_id = string(block.get("tool_use_id"), "tool_result.tool_use_id")
                inner = self.read(block.get("content"))
                parts.append(Result(call_id, inner, block, "", block.get("is_error") is True))
            elif kind in ("thinking", "redacted_thinking"):
                parts += self._reasoning(block)
            else:
                parts += self._rare(block)
        return parts

    def _unless_we_cited(self, block: Json) -> Json | None:
        if "citations" in block and any(
            ids.is_minted(citation.get("encrypted_index")) for citation in objects(block["citations"], "citations")
        ):
            self._holds_ours = True
            return None
        return block

    def _reasoning(self, block: Json) -> list[Reasoning]:
        field = "data" if "data" in block else "signature"
        text, signature = string(block.get("thinking"), "thinking", ""), string(block.get(field), field, "")
        if envelope.is_envelope(signature):
            self._holds_ours = True
            return envelope.unwrap_reasoning(signature, text)
        return [Reasoning(text, Seal(None, "messages", {field: signature}) if signature else None, block)]

    def _rare(self, block: Json) -> list[Part]:
        match block:
            case {"type": "image" | "document" as kind, "source": dict(source)}:
                return [self._attachment(kind, source, block)]
            case {"type": "search_result"}:
                found = text_of(self.read(block.get("content")))
                return [Text(f"{block.get('title')} ({block.get('source')})\n{found}", block)]
            case _ if name := tool_loaded(block):
                self.loaded_tools.add(name)
                return [Text(TOOL_LOADED.format(name), block)]
            case {"type": "tool_search_tool_result", "content": {"tool_references": list(references)}}:
                self.read(references)
            case {"type": "compaction", "content": str(summary)}:
                return [Text(summary, block)]
        if ids.is_minted(block.get("id") or block.get("tool_use_id")):
            self._holds_ours = True
            return []
        kind = str(block.get("type"))
        return [Native(kind, block) if kind.endswith(("_tool_use", "_tool_result")) else Native.unknown(kind, block)]

    def _attachment(self, kind: str, source: Json, block: Json) -> Part:
        match source:
            case {"type": "base64", "media_type": str(media_type), "data": str(data)}:
                return Media(media_type, data, name=string(block.get("title"), "title", ""), source=block)
            case {"type": "url", "url": str(url)}:
                return Media.at(url, "image/*" if kind == "image" else "application/pdf", block)
            case {"type": "text", "data": content} | {"type": "content", "content": content}:
                inner = self.read(content)
                lines = (block.get("title"), block.get("context"), text_of(inner))
                text = "\n".join(str(line) for line in lines if line)
                if any(type(part) is Media for part in inner):
                    return Native("image in a document", block, f"{text}\n{placeholder('image').text}")
                return Text(text, block)
        return Native.unknown(f"stored {kind}", block)


def _tools(sources: list[Json], loaded: set[str]) -> list[Tool]:
    tools = []
    # Only Anthropic can run its own tool search; elsewhere the tools that it would find have to be shown.
    searched_by_server = any(str(source.get("type")).startswith("tool_search_tool") for source in sources)
    for source in sources:
        kind = source.get("type") or "custom"
        if kind in ("custom", "function"):
            tool = reading.function_tool(source, source.get("input_schema"), source)
            tool.deferred = bool(source.get("defer_loading")) and tool.name not in loaded and not searched_by_server
        else:
            name = str(source.get("name") or kind)
            tool = Tool(name, source=source, kind="web_search" if str(kind).startswith("web_search") else "hosted")
        tools.append(tool)
    return tools


def _tool_choice(choice: Json) -> ToolChoice:
    match choice.get("type"):
        case "none":
            return ToolChoice("none")
        case "any":
            return ToolChoice("required")
        case "tool":
            return ToolChoice("required", string(choice.get("name"), "tool_choice.name"))
    return ToolChoice()


def _thinking(thinking: Json, effort: Any) -> Thinking | None:
    match thinking.get("type"):
        case "disabled":
            return Thinking("none")
        case "enabled":
            return read_budget(thinking.get("budget_tokens"))
        case "adaptive":
            return read_effort(effort) or Thinking()
    return None
