"""Turns every kind of tool into a plain function with a legal name, and turns the provider's calls back."""

import re
from dataclasses import replace

from llm_projector.model import ids, schemas
from llm_projector.model.conversation import Call, Conversation, Message, Part, Result, Tool, ToolChoice
from llm_projector.model.notes import Notes
from llm_projector.repairs.arguments import fitted
from llm_projector.repairs.recipient import Recipient
from llm_projector.wire import jsonio
from llm_projector.wire.jsonio import Json

_DEFAULT_NAMESPACE = "functions"
_HOSTED = ("hosted", "web_search")
_SEARCH_OPTIONS = ("allowed_domains", "blocked_domains", "filters", "user_location")
_LEGAL_NAME = re.compile(r"[a-zA-Z_][a-zA-Z0-9_-]*")  # Gemini refuses a leading digit or dash
_FREEFORM_SCHEMA: Json = {
    "type": "object",
    "properties": {"input": {"type": "string", "description": "The tool's whole input, as raw text."}},
    "required": ["input"],
}
_FREEFORM_NOTE = "\n\nPut that raw text, exactly as it is, in the `input` argument."
_SCHEMA_RULES = {
    "inline_refs": schemas.with_references_inlined,
    "merge_root_unions": schemas.with_root_unions_merged,
    "type_in_branches": schemas.with_type_in_branches,
}


class Toolbox:
    def __init__(self, conversation: Conversation, recipient: Recipient, notes: Notes) -> None:
        self._to = recipient
        self._notes = notes
        self._declared: dict[str, Tool] = {}
        self._by_short_name: dict[str, Tool | None] = {}  # models sometimes use these; None if two tools share one
        self.has_stand_ins = False  # calls then have to be turned back, so the answer cannot be relayed as it is
        self.tools, self.choice = conversation.tools, conversation.tool_choice
        self.changed = False
        wanted: set[str] = set(recipient.settings.schema_rules)
        if not (recipient.same_dialect or recipient.dialect.takes_root_unions):
            wanted.add("merge_root_unions")
        self._schema_rules = [apply for rule, apply in _SCHEMA_RULES.items() if rule in wanted]
        if not recipient.takes_everything:
            self._adapt(conversation)

    def in_history(self, messages: list[Message]) -> list[Message]:
        if self._to.takes_everything:
            return messages
        called = {(p.namespace, p.name, p.kind): p for message in messages for p in message.parts if type(p) is Call}
        if all(self._as_function(call) is call for call in called.values()):
            return messages
        history = []
        stand_ins: set[str] = set()
        for message in messages:
            parts: list[Part] | None = None
            for index, part in enumerate(message.parts):
                new = part
                if type(part) is Call and (new := self._as_function(part)) is not part:
                    stand_ins.add(part.id)
                elif stand_ins and type(part) is Result and part.call_id in stand_ins:
                    new = replace(part, source=None)
                if new is not part:
                    parts = parts or list(message.parts)
                    parts[index] = new
            history.append(Message(message.role, parts) if parts else message)
        return history

    def restore(self, call: Call, parsed: Json | None) -> Call:
        tool = self._declared.get(call.name) or self._by_short_name.get(call.name)
        if tool is None or call.kind != "function":
            return call
        restored = replace(call, name=tool.name, namespace=tool.namespace, kind=tool.kind)
        if tool.kind == "freeform":
            texts = [value for value in (parsed or {}).values() if isinstance(value, str)]
            text = (parsed or {}).get("input")
            restored.arguments = text if isinstance(text, str) else texts[0] if len(texts) == 1 else call.arguments_text
        elif parsed is not None and tool.schema and (fit := fitted(parsed, tool.schema)) is not parsed:
            self._notes.repaired("arguments_fitted")
            restored.arguments = fit
        return restored

    def _adapt(self, conversation: Conversation) -> None:
        to = self._to
        functions = [tool for tool in conversation.tools if tool.kind not in _HOSTED]
        self._declare(functions)
        keeps_deferral = to.same_dialect and to.dialect.name == "messages" and to.settings.deferred_tools
        loaded = (tool for tool in functions if keeps_deferral or not tool.deferred or tool.name == self.choice.name)
        shown = list({tool.name: tool for tool in map(self._function, loaded)}.values())  # names must be unique
        self.changed = (
            not to.same_dialect
            or conversation.tools_in_history
            or shown != functions
            or (not keeps_deferral and any("defer_loading" in (tool.source or ()) for tool in functions))
        )
        if self.changed:
            self.tools = shown + self._web_search(conversation.tools, beside_functions=bool(shown))
            self.choice = self._renamed_choice()

    def _declare(self, functions: list[Tool]) -> None:
        """Tools that need no new name come first, so that none of them loses its name to another."""
        for tool in sorted(functions, key=lambda tool: bool(_spelt(tool.namespace))):
            name = self._name(tool.namespace, tool.name)
            self._declared[name] = tool
            self._by_short_name[tool.name] = None if tool.name in self._by_short_name else tool
            self.has_stand_ins |= not _is_plain(tool, name)

    def _web_search(self, tools: list[Tool], *, beside_functions: bool) -> list[Tool]:
        """Of the hosted tools, only this one has a counterpart at other providers."""
        to = self._to
        is_offered = to.settings.web_search != "none" and (
            to.same_dialect or to.dialect.searches_beside_functions or not beside_functions
        )
        searches = []
        for tool in tools:
            if tool.kind == "web_search" and is_offered:
                searches.append(replace(tool, source=None))
                if any(map((tool.source or {}).get, _SEARCH_OPTIONS)):
                    self._notes.lost("web search options")
            elif tool.kind in _HOSTED:
                self._notes.lost(f"hosted tool {tool.name}")
        return searches[:1]

    def _renamed_choice(self) -> ToolChoice:
        if not self.choice.name:
            return self.choice
        if (name := self._name(self.choice.namespace, self.choice.name)) in self._declared:
            return ToolChoice("required", name)
        self._notes.lost("tool_choice")
        return ToolChoice()

    def _function(self, tool: Tool) -> Tool:
        name = self._name(tool.namespace, tool.name)
        if tool.kind == "freeform":
            return Tool(name, tool.description + _FREEFORM_NOTE, _FREEFORM_SCHEMA)
        schema = declared = tool.schema or {}
        for apply in self._schema_rules:
            schema = apply(schema)
        if self._to.same_dialect and _is_plain(tool, name) and schema == declared:
            return tool
        return Tool(
            name, tool.description, schemas.with_object_root(schema), strict=tool.strict, deferred=tool.deferred
        )

    def _as_function(self, call: Call) -> Call:
        name = self._name(call.namespace, call.name)
        if _is_plain(call, name):
            return call
        return Call(
            call.id, name, jsonio.text({"input": call.arguments}) if call.kind == "freeform" else call.arguments
        )

    def _name(self, namespace: str | None, name: str) -> str:
        if (known := self._declared.get(name)) and known.name == name and known.namespace == namespace:
            return name
        plain, longest = self._plain_name(namespace, name), self._to.dialect.longest_tool_name
        owner = self._declared.get(plain)
        is_free = owner is None or (owner.name == name and _spelt(owner.namespace) == _spelt(namespace))
        if (
            is_free
            and len(plain) <= longest
            and (_LEGAL_NAME.fullmatch(plain) or (self._to.same_dialect and plain == name))
        ):
            return plain
        stem = re.sub(r"[^a-zA-Z0-9_-]|^(?=[0-9-])", "_", plain)[: longest - 9]
        return f"{stem}_{ids.digest(f'{_spelt(namespace)}/{name}', 8)}"

    @staticmethod
    def _plain_name(namespace: str | None, name: str) -> str:
        return f"{spelt.removesuffix('__')}__{name}" if (spelt := _spelt(namespace)) else name


def _is_plain(tool: Tool | Call, name_upstream: str) -> bool:
    return name_upstream == tool.name and tool.kind == "function" and not tool.namespace


def _spelt(namespace: str | None) -> str:
    return "" if namespace in (None, _DEFAULT_NAMESPACE) else namespace or ""
