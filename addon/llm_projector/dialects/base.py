"""What every dialect provides. An answer is always frames: JSON is unfolded into them, and folded from them."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import ClassVar, Literal

from llm_projector.model import envelope, ids
from llm_projector.model.answer import Answer, Listener
from llm_projector.model.conversation import Conversation, Endpoint, Media, Reasoning, Seal
from llm_projector.model.failure import Failure, broken_answer
from llm_projector.model.notes import Notes
from llm_projector.model.settings import DialectName, Settings
from llm_projector.wire.jsonio import Json

AFTER_FINISH_SECONDS = 1.5
LOST_IMAGE = "[The model made an image, which this client cannot receive.]"


class Reader:
    """Reports a provider's frames to the answer. Raises Failure when they say, or show, that it failed."""

    def __init__(self, answer: Answer, settings: Settings, *, translating: bool) -> None:
        self.answer = answer
        self.settings = settings
        self.translating = translating

    def read(self, frame: Json) -> None:
        raise NotImplementedError

    def lost(self, what: str) -> None:
        if self.translating:
            self.answer.notes.lost(what)

    def garbage(self) -> None:
        raise broken_answer("one of its frames is not a JSON object")

    def done_marker(self) -> None:
        """`[DONE]` came before the dialect's own ending."""
        self.silence(half_frame=False, reset=False)

    def whole_document(self) -> None:
        """The frames came from one complete JSON answer, which is whole even if it gives no finish reason."""

    def silence(self, *, half_frame: bool, reset: bool) -> None:
        """Nothing more will come. Ends the answer if it is known to be whole."""
        if self.answer.reason:
            self.answer.end()

    @property
    def patience(self) -> float | None:
        """After how many quiet seconds the answer counts as over, if it would."""
        return AFTER_FINISH_SECONDS if self.answer.reason else None


class Writer(Listener):
    """Puts an answer into a client's frames."""

    def __init__(self, asked: Conversation, answer: Answer, emit: Callable[[Json], None]) -> None:
        self.asked = asked
        self.answer = answer
        self.emit = emit
        self.token = ids.token()


class Relay:
    """Mends a provider's frames for a client of the same dialect. Each frame has been through the reader first."""

    shows_fallback: ClassVar[bool] = False  # it can add lone reasoning as text

    def __init__(self, asked: Conversation, reader: Reader, *, routed: bool) -> None:
        self.asked = asked
        self.answer = reader.answer
        self.settings = reader.settings
        self.notes = reader.answer.notes
        self.routed = routed  # signatures are then tagged with their issuer

    def mend(self, frame: Json) -> list[Json] | None:
        """None leaves the frame's bytes as they are."""
        return None

    def tagged(self, proof: Json) -> str:
        """A signature in an envelope that names its issuer. The client keeps the reasoning's text itself."""
        seal = Seal(self.answer.issuer, self.asked.endpoint.dialect, proof)
        return envelope.wrap_reasoning([Reasoning("", seal)], with_text=False)

    def is_failed_ending(self, frame: Json) -> bool:
        """Whether a frame that the reader took as a failure is a proper ending, to be passed on like any other."""
        return False

    def ending(self) -> list[Json]:
        """What the client still needs, once the answer has ended whole."""
        return []


class Stream:
    """One client's stream, across keep-alives and attempts: it knows what the client has seen so far."""

    framing: ClassVar[Literal["sse", "lines"]] = "sse"
    names_events: ClassVar[bool] = False
    needs_event_names: ClassVar[bool] = False
    takes_comments: ClassVar[bool] = True
    done_marker: ClassVar[Literal["always", "if_rewritten", "never"]] = "never"
    bare_errors: ClassVar[bool] = False  # the error is sent unframed, in a network chunk of its own

    def __init__(self, asked: Conversation) -> None:
        self.asked = asked
        self.final: Json | None = None  # the whole answer as the client got it, where one frame holds that

    def is_preamble(self, frame: Json) -> bool:
        """Whether the frame says nothing yet, so that another provider could still take over."""
        raise NotImplementedError

    def admit(self, frame: Json) -> list[Json] | None:
        """Fits a frame to what was sent before it. None leaves it as it is."""
        return None

    def keepalive(self, seconds_without_content: float) -> list[Json] | bytes:
        raise NotImplementedError

    def failure(self, failure: Failure) -> list[Json]:
        raise NotImplementedError


@dataclass(frozen=True, slots=True)
class Dialect:
    name: DialectName
    read_request: Callable[[Json, Endpoint], Conversation]
    write_request: Callable[[Conversation, Settings, Notes], Json]
    path: Callable[[Conversation], str]  # what follows a provider's base_url
    reader: type[Reader]
    writer: type[Writer]
    relay: type[Relay]
    stream: type[Stream]
    fold: Callable[[Iterable[Json]], Json]
    error_body: Callable[[Failure], Json]
    takes_media: Callable[[Media], bool]
    unfold: Callable[[Json], list[Json]] = lambda body: [body]
    compaction_writer: type[Writer] | None = None
    auth: str = "bearer"
    headers: tuple[tuple[str, str], ...] = ()
    takes_system_messages: bool = True  # in the middle of a history
    takes_root_unions: bool = False  # oneOf, anyOf or allOf at the root of a tool's schema
    limits_parallel_calls: bool = True  # a request can ask for one call at a time
    searches_beside_functions: bool = True  # one request can have both web search and functions
    calls_come_last: bool = False  # in an assistant turn, so that each result is next to its call
    needs_signed_reasoning: Callable[[Settings], bool] = lambda _settings: False
    legal_call_id: re.Pattern[str] | None = None  # None: calls and results pair by name
    longest_tool_name: int = 64
