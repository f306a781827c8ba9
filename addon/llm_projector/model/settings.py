"""What a provider takes and how to treat it. Each field is a configuration key; its type says what is allowed."""

from dataclasses import dataclass, field
from typing import Any, Literal

DialectName = Literal["chat", "responses", "messages", "gemini", "ollama"]
Effort = Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"]
When = Literal["always", "without_thinking", "never"]
ThinkingStyle = Literal[
    "standard",  # the dialect's own: reasoning_effort, reasoning.effort, a token budget (Messages, Gemini), think
    "none",  # nothing is sent
    "level",  # Messages: adaptive and output_config.effort. Gemini: thinkingLevel. Ollama: think = "low"
    "switch",  # Chat: thinking.type, and reasoning_effort if `efforts` lists any
    "switch_and_keep",  # Chat: the same, with clear_thinking = false so that earlier reasoning stays in view
    "enable_thinking",  # Chat: enable_thinking and thinking_budget
    "object",  # Chat: reasoning.effort
]


@dataclass(frozen=True, slots=True)
class Settings:
    # Transport
    upstream: Literal["auto", "json", "stream"] = "auto"
    first_byte_timeout: float = 600
    idle_timeout: float = 300
    keepalive: float = 15
    websocket: bool = False  # speaks Responses over WebSocket
    auth: Literal["bearer", "x-api-key", "x-goog-api-key", "api-key"] | None = None  # unset: the dialect's own
    headers: dict[str, str] = field(default_factory=dict)

    # Answers
    reasoning_fallback: bool | None = None  # unset: on for a Responses client of another dialect's provider
    terminal_repair: bool = False
    repair_item_ids: bool | list[Literal["prefix", "restore"]] | None = None  # unset: only ids that break the SDK
    placeholder_item_ids: dict[Literal["message", "reasoning"], list[str]] = field(default_factory=dict)
    think_tags: bool = True  # a <think> tag that opens a translated answer starts reasoning

    # The model
    context_window: int | None = None
    max_output_tokens: int | None = None
    images: bool = True
    documents: bool = True
    audio: bool = True

    # Requests
    native: bool = False  # the dialect's own vendor, which takes every extension that its clients use
    extra_body: dict[str, Any] = field(default_factory=dict)  # merged in; the request's own values win
    drop_fields: list[str] = field(default_factory=list)  # top-level names, or "messages.name" for each message's
    known_fields: list[str] = field(default_factory=list)  # if set, a routed client's other fields stay behind
    max_tokens_field: Literal["max_tokens", "max_completion_tokens"] = "max_tokens"
    sampling: When = "always"
    structured_output: Literal["schema", "object", "prompt"] = "schema"
    prompt_cache_key: bool = False
    cache_markers: bool | None = None  # Messages and Chat; unset: only when translating to Messages

    # History
    system_messages: Literal["keep", "fold"] | None = None  # unset: kept, unless translating to Messages or Gemini
    developer_role: bool = False
    prefill: bool = True  # the history may end on an assistant turn
    user_after_tool: bool = True  # a user turn may directly follow tool results

    # Tools
    call_ids: Literal["standard", "nine", "any"] = "standard"
    forced_tools: When = "always"
    schema_rules: list[Literal["merge_root_unions", "inline_refs", "type_in_branches"]] = field(default_factory=list)
    deferred_tools: bool = True  # Messages only: takes defer_loading and tool_reference
    web_search: Literal["none", "standard", "server_tool", "enable_search"] = "none"

    # Reasoning
    thinking: ThinkingStyle = "standard"
    thinks: Literal["on_request", "by_default", "always"] = "on_request"
    efforts: list[Effort] = field(default_factory=lambda: ["low", "medium", "high"])
    min_thinking_budget: int = 0
    max_thinking_budget: int | None = None
    replay_reasoning: Literal["own", "required", "signed", "never"] = "own"
