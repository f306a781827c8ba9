"""A request, whatever dialect it came in.

Parts, messages and tools remember the JSON that they were read from as `source`. A provider of the same dialect
gets that JSON, unknown fields and all. Whoever changes one of them must therefore clear its `source`.
"""

from dataclasses import dataclass, field
from typing import Any, Literal

from llm_projector.model.settings import DialectName, Effort
from llm_projector.wire import jsonio
from llm_projector.wire.jsonio import Json

SAMPLING = ("temperature", "top_p", "top_k", "seed", "frequency_penalty", "presence_penalty")

type Role = Literal["system", "user", "assistant"]
type Aspect = Literal["tools", "thinking", "output", "max_tokens", "sampling"]
type ToolKind = Literal["function", "freeform", "tool_search", "web_search", "hosted"]


@dataclass(slots=True)
class Citation:
    url: str
    title: str = ""
    start: int = 0  # characters into the text that cites it
    end: int | None = None  # None: to the end of that text
    quote: str = ""


@dataclass(slots=True)
class Text:
    text: str
    source: Json | None = None


@dataclass(slots=True)
class Media:
    media_type: str
    data: str | None = None  # base64
    url: str | None = None
    name: str | None = None
    detail: str | None = None
    source: Json | None = None

    @classmethod
    def at(cls, url: str, assumed_type: str, source: Json | None = None) -> "Media":
        if url.startswith("data:") and (comma := url.find(";base64,", 0, 200)) > 0:
            return cls(url[5:comma].partition(";")[0] or assumed_type, data=url[comma + 8 :], source=source)
        return cls(assumed_type, url=url, source=source)

    @property
    def kind(self) -> str:
        kind = self.media_type.partition("/")[0]
        return kind if kind in ("image", "audio", "video") else "document"

    @property
    def is_on_the_web(self) -> bool:
        return (self.url or "").startswith(("https://", "http://"))

    @property
    def as_url(self) -> str:
        return self.url or f"data:{self.media_type};base64,{self.data}"


@dataclass(slots=True)
class Seal:
    """What a provider needs to take its own reasoning back."""

    issuer: str | None  # None: it came untagged, so from the vendor that the client addresses
    dialect: str
    proof: Json


@dataclass(slots=True)
class Reasoning:
    text: str
    seal: Seal | None = None
    source: Json | None = None


@dataclass(slots=True)
class Call:
    id: str
    name: str
    arguments: str | Json  # in the form that it came in, so that nothing is parsed twice; raw text if freeform
    source: Json | None = None
    kind: ToolKind = "function"
    namespace: str | None = None
    item_id: str | None = None

    @property
    def arguments_text(self) -> str:
        return (self.arguments or "{}") if isinstance(self.arguments, str) else jsonio.text(self.arguments)

    @property
    def arguments_object(self) -> Json:
        """Arguments that are no JSON object keep their text, under a key that says so."""
        if not isinstance(self.arguments, str):
            return self.arguments
        parsed = jsonio.loads_or_none(self.arguments or "{}")
        return parsed if isinstance(parsed, dict) else {"unparsed_arguments": self.arguments}


@dataclass(slots=True)
class Result:
    call_id: str
    parts: list["Part"]
    source: Json | None = None
    name: str = ""
    is_error: bool = False


@dataclass(slots=True)
class Native:
    """Content that only its own dialect can hold. Other providers get `text`, if there is any."""

    kind: str
    source: Json | None
    text: str = ""
    vendor_only: bool = False  # other providers of the dialect do not know it either
    is_loss: bool = True  # false if what it says is carried some other way
    is_inline: bool = False  # it stood inside a message, where the dialect also has items that stand alone

    @classmethod
    def unknown(cls, kind: object, source: Json) -> "Native":
        return cls(str(kind), source, placeholder(str(kind)).text)


type Part = Text | Media | Reasoning | Call | Result | Native


@dataclass(slots=True)
class Message:
    """Results are parts of a user message."""

    role: Role
    parts: list[Part]
    source: list[Json] | None = None  # empty for a system prompt that has a field of its own

    def add(self, part: Part, source: Json | None) -> None:
        """Without a source, the whole message will be written afresh."""
        self.parts.append(part)
        if source is None:
            self.source = None
        elif self.source is not None:
            self.source.append(source)


@dataclass(slots=True)
class Tool:
    name: str
    description: str = ""
    schema: Json | None = None
    source: Json | None = None
    kind: ToolKind = "function"
    namespace: str | None = None
    strict: bool = False
    deferred: bool = False  # not loaded yet: the model must search for it first


@dataclass(slots=True)
class ToolChoice:
    mode: Literal["auto", "none", "required"] = "auto"
    name: str | None = None
    namespace: str | None = None


@dataclass(slots=True)
class OutputFormat:
    schema: Json | None = None  # None: any JSON object
    name: str = "answer"
    strict: bool = False


@dataclass(slots=True)
class Thinking:
    """With neither field set, thinking is on and the amount is the provider's choice."""

    effort: Effort | None = None
    budget: int | None = None

    @property
    def is_off(self) -> bool:
        return self.effort == "none"


@dataclass(frozen=True, slots=True)
class Endpoint:
    """What a request's URL says."""

    dialect: DialectName
    variant: Literal["", "compact", "generate", "cloud_code"] = ""
    model: str | None = None
    stream: bool | None = None
    array: bool = False  # the stream is one JSON array


@dataclass(slots=True)
class Conversation:
    endpoint: Endpoint
    source: Json
    model: str
    stream: bool
    messages: list[Message]
    tools: list[Tool] = field(default_factory=list)
    tool_choice: ToolChoice = field(default_factory=ToolChoice)
    parallel_calls: bool | None = None
    output: OutputFormat | None = None
    thinking: Thinking | None = None  # None: not mentioned, which differs from off
    max_tokens: int | None = None
    sampling: dict[str, Any] = field(default_factory=dict)  # under the names in SAMPLING
    stop: list[str] = field(default_factory=list)
    cache_key: str | None = None
    untranslatable: list[str] = field(default_factory=list)  # fields that no other dialect has
    continued: str | None = None  # the field that points at earlier turns, which the provider stores
    joins_repeats: bool = False  # the client is a stream helper that would join a repeated role into one word
    tools_in_history: bool = False  # some tools are declared among the messages
    compacting: bool = False  # the client wants a summary to replace its history

    # Set on the copy that goes upstream.
    changed: set[Aspect] = field(default_factory=set)  # what a provider of the same dialect cannot get as it came
    mending: bool = True  # false between a client and its own vendor, whose verdict on the request stands
    wrapped: bool = False  # the provider is Cloud Code
    as_addressed: bool = False  # the client wrote it for this very provider, dialect and model

    def speaks(self, dialect: DialectName) -> bool:
        return self.endpoint.dialect == dialect


def first_turn(messages: list[Message]) -> int:
    """Where the system messages that open a history end."""
    return next((index for index, message in enumerate(messages) if message.role != "system"), len(messages))


def text_of(parts: list[Part], separator: str = "\n\n") -> str:
    if len(parts) == 1 and type(only := parts[0]) is Text:
        return only.text
    return separator.join([part.text for part in parts if type(part) is Text])


def placeholder(what: str) -> Text:
    return Text(f"[{what} omitted: this model cannot receive it]")
