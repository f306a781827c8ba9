"""A HAR file's entries as exchanges: what a client asked and got, and what each provider answered."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, get_args

from llm_projector.dialects import DIALECTS
from llm_projector.exchange import intake
from llm_projector.exchange.messages import header
from llm_projector.model.conversation import Conversation
from llm_projector.model.failure import Failure, bad_request
from llm_projector.model.settings import DialectName
from llm_projector.recording import har
from llm_projector.recording.cue import Cue
from llm_projector.recording.har import BadRecording, Entry
from llm_projector.routing import config
from llm_projector.routing.endpoints import recognise
from llm_projector.routing.router import Router
from llm_projector.routing.validation import SETTING_TYPES, ConfigError, checked_table
from llm_projector.wire.jsonio import Json

Ending = Literal["complete", "reset", "stall"]


@dataclass(frozen=True, slots=True)
class Speaker:
    """A provider as it was set up when it answered."""

    provider: str
    model: str
    dialect: DialectName
    settings: Json  # those that differ from its built-in profile


@dataclass(slots=True, eq=False)
class Take:
    """One provider's answer to one attempt."""

    entry: Entry
    speaker: Speaker
    cues: tuple[Cue, ...]  # as the client asked, and as the provider was asked
    ending: Ending

    def answers(self, cue: Cue) -> bool:
        return any(map(cue.fits, self.cues))


@dataclass(slots=True)
class Recorded:
    client: Entry
    dialect: DialectName
    model: str
    cue: Cue
    takes: list[Take] = field(default_factory=list)


@dataclass(slots=True)
class Recording:
    source: str
    comment: str
    exchanges: list[Recorded]  # those that reached a provider, in the order in which they began


def conversation_in(path: str, body: bytes) -> Conversation:
    """Raises Failure unless this is a model request."""
    if (endpoint := recognise(path)) is None:
        raise bad_request("it is not a model request")
    return DIALECTS[endpoint.dialect].read_request(intake.parsed(body), endpoint)


def load(path: Path) -> Recording:
    try:
        file = har.read(path)
        return Recording(file.source, file.comment, _exchanges(file))
    except (BadRecording, ConfigError) as error:
        raise BadRecording(f"{path}: {error}") from None


def _exchanges(file: har.Har) -> list[Recorded]:
    calls, complaint = [], f"none of its {len(file.entries)} entries is a POST to a model's endpoint"
    for number, entry in enumerate(file.entries, 1):
        if entry.method == "POST" and recognise(entry.path):
            try:
                calls.append((entry, conversation_in(entry.path, entry.request.data)))
            except Failure as failure:
                complaint = f"the request of entry {number} cannot be read: {failure}"
    calls.sort(key=lambda call: call[0].started)
    ours = _as_marked([call for call in calls if call[0].ours])
    others = _as_inferred([call for call in calls if not call[0].ours], file.creator)
    exchanges = [exchange for exchange in ours + others if exchange.takes]
    if not exchanges:
        raise BadRecording(f"it holds no answer to replay: {'no request reached a provider' if calls else complaint}")
    if all(take.entry.status and not take.entry.response.data for each in exchanges for take in each.takes) and others:
        raise BadRecording("its responses have no bodies. Export it again with content, or use `llm-projector record`")
    return exchanges


def _as_marked(calls: list[tuple[Entry, Conversation]]) -> list[Recorded]:
    exchanges: dict[str, Recorded] = {}
    for entry, asked in sorted(calls, key=lambda call: call[0].ours.get("role") != "client"):
        # A recorder that was killed may have left a provider's entry without its client's.
        exchange = exchanges.setdefault(str(entry.ours.get("exchange")), _begun(entry, asked))
        if entry.ours.get("role") != "client":
            if not exchange.cue.prompt:  # it came in an earlier turn, which the proxy stored
                exchange.cue = Cue.of(asked)
            exchange.takes.append(_take(exchange, entry, asked))
    return list(exchanges.values())


def _as_inferred(calls: list[tuple[Entry, Conversation]], creator: str) -> list[Recorded]:
    """Each call is its own provider's answer, except that mitmproxy's export also has the legs, unmarked."""
    exchanges: list[Recorded] = []
    for entry, asked in calls:
        parents = (each for each in reversed(exchanges) if _is_leg_of(each, entry, asked))
        if not (creator.startswith("mitmproxy") and (exchange := next(parents, None))):
            exchanges.append(exchange := _begun(entry, asked))
        legs = [take for take in exchange.takes if take.entry is not exchange.client]
        exchange.takes = [*legs, _take(exchange, entry, asked)]
    return exchanges


def _is_leg_of(exchange: Recorded, entry: Entry, sent: Conversation) -> bool:
    return (
        header(entry.request.headers, "accept-encoding") in ("identity", "gzip")  # as the addon asks
        and entry.started <= exchange.client.started + exchange.client.seconds
        and Cue.of(sent).mentions(exchange.cue)
    )


def _begun(entry: Entry, asked: Conversation) -> Recorded:
    return Recorded(entry, asked.endpoint.dialect, asked.model, Cue.of(asked))


def _take(exchange: Recorded, entry: Entry, sent: Conversation) -> Take:
    dialect, where = sent.endpoint.dialect, f"{har.EXTENSION}.settings"
    target = str(entry.ours.get("target") or Router(config.load(None)).direct(entry.host, dialect, sent.model))
    if not isinstance(by_target := exchange.client.ours.get("settings", {}), dict):
        raise BadRecording(f"{where} must be an object")
    speaker = Speaker(
        target.partition("/")[0], sent.model, dialect, checked_table(by_target.get(target, {}), SETTING_TYPES, where)
    )
    ending = entry.ours.get("ending", "complete" if entry.status else "reset")
    if ending not in get_args(Ending):
        raise BadRecording(f"{har.EXTENSION}.ending is {ending!r}; allowed: {', '.join(get_args(Ending))}")
    asked, as_sent = exchange.cue, Cue.of(sent)
    # Such a message, sent as user text, is the same after every prompt.
    ends_on_system_message = as_sent.prompt != asked.prompt and as_sent.prompt in asked.context
    return Take(entry, speaker, (asked,) if ends_on_system_message else (asked, as_sent), ending)
