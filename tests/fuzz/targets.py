"""One target for each parser. `run` raises if the product breaks a promise on that input."""

import base64
import contextlib
import json
import logging
import sys
import tempfile
import traceback
from decimal import Decimal
from pathlib import Path

from llm_projector.exchange import session
from llm_projector.model import envelope
from llm_projector.model.failure import Failure
from llm_projector.routing import config
from llm_projector.routing.router import Router
from llm_projector.routing.validation import ConfigError
from llm_projector.wire import jsonio
from llm_projector.wire.compression import BadEncoding, inflater
from llm_projector.wire.framing import Sniffer
from tests.fuzz import seeds
from tests.fuzz.mutation import SELECTORS, words_in
from tests.support import DIALECTS
from tests.support.hearing import DONE, frames_of, is_error, is_success
from tests.support.offline import CLIENTS, Run, router_for
from tests.support.provider import compressor
from tests.support.proxy import dialect_config, route_table

VARIANTS = {
    "model": "",
    "repairs": "terminal_repair = true\nrepair_item_ids = true\nreasoning_fallback = true",
    "json": 'upstream = "json"',
}
PROFILES = list(config.load(None).providers)
ROUTER = router_for(
    dialect_config("http://127.0.0.1:1", VARIANTS) + "".join(route_table(f"to-{name}", name) for name in PROFILES)
)
MODELS = [*(f"{dialect}-model" for dialect in DIALECTS), *(f"to-{name}" for name in PROFILES), "unrouted"]
ENCODINGS = ("gzip", "deflate", "br", "zstd")


class Finding(Exception):
    pass


class _Bugs(logging.Handler):
    """An exchange turns its own exceptions into a 500 and a log line. This turns them back."""

    def emit(self, record):
        raise Finding(place_of(sys.exception()))


@contextlib.contextmanager
def bugs_raised():
    logger, handler = logging.getLogger("llm_projector.exchange"), _Bugs(logging.ERROR)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)


def place_of(error):
    if isinstance(error, Finding):
        return str(error)
    frames = traceback.extract_tb(error.__traceback__)
    frame = next((each for each in reversed(frames) if "llm_projector" in each.filename), frames[-1])
    return f"{type(error).__name__} at {'/'.join(Path(frame.filename).parts[-2:])}:{frame.lineno}"


def pick(options, selector):
    return options[selector % len(options)]


def pieces(data, size):
    return [data[start : start + size] for start in range(0, len(data), size)] if size else [data]


def parsed(payload):
    try:
        return json.loads(payload)
    except (ValueError, RecursionError):
        return None


def seed(value, *selectors):
    return bytes(selectors).ljust(SELECTORS, b"\0") + (
        value if isinstance(value, bytes) else json.dumps(value).encode()
    )


def check_one_ending(run):
    client = run.client
    if not run.exchange.done:
        raise Finding(f"{client} is left waiting")
    try:
        frames = frames_of(run)
    except ValueError:
        raise Finding(f"{client} gets a frame that is not JSON") from None
    if run.exchange.outlet.reply.body is not None:
        return
    if DONE in frames[:-1] or (client.dialect == "chat" and frames[-1] != DONE):
        raise Finding(f"{client} does not get one [DONE], last")
    frames = [frame for frame in frames if isinstance(frame, dict)]
    errors, successes = sum(map(is_error, frames)), sum(is_success(client.dialect, frame) for frame in frames)
    # These two finish each choice on its own and may add usage afterwards, so an error can still follow a finish.
    by_choice = client.dialect in ("chat", "gemini")
    if (errors or min(successes, 1) if by_choice else errors + successes) != 1:
        raise Finding(f"{client} gets {min(successes, 2)} successful endings and {min(errors, 2)} errors")


class Target:
    def run(self, data):
        with bugs_raised():
            self.check(data[SELECTORS:], *data[:SELECTORS].ljust(SELECTORS, b"\0"))


class Requests(Target):
    """Any request to any provider is sent on as JSON, or refused; and then a healthy answer to it ends once."""

    def __init__(self, dialect):
        self.dialect = dialect
        self.clients = [client for client in CLIENTS if client.dialect == dialect]

    def words(self):
        return words_in(f"dialects/{self.dialect}/*request", "dialects/reading", "model/schemas")

    def seeds(self):
        bodies = seeds.requests(self.dialect, ROUTER)
        return [seed(body, index, index) for body in bodies for index in range(len(MODELS))]

    def check(self, payload, client, model, answer, _):
        client, model, body = pick(self.clients, client), pick(MODELS, model), parsed(payload)
        if isinstance(body, dict):
            body = {"model": model, "request": body} if client.mode == "cloud-code" else body | {"model": model}
            body = body | {"stream": client.streams} if client.dialect != "gemini" else body
        if client.mode == "websocket":
            message = json.dumps(body | {"type": "response.create"}) if isinstance(body, dict) else ""
            if (body := session.turn_in(message)) is None:
                return
        run = Run(ROUTER, client, model, body if isinstance(body, dict) else payload)
        if attempt := run.exchange.attempt:
            json.loads(run.sent.body)
            run.answered(*pick(seeds.ANSWERS, answer).frames(attempt.target.dialect))
        check_one_ending(run)


class Answers(Target):
    """A payload that is a list is framed as a stream; anything else is sent as it is."""

    def __init__(self, dialect):
        self.dialect = dialect
        self.models = [f"{dialect}-{variant}" for variant in VARIANTS]

    def words(self):
        return words_in(f"dialects/{self.dialect}/[!w]*", "model/failure")

    def seeds(self):
        answers = [*seeds.answers(self.dialect), b"".join(seeds.ANSWERS[1].frames(self.dialect))]
        return [seed(answer, index, index) for answer in answers for index in range(len(CLIENTS))]

    def check(self, payload, client, model, chunking, manner):
        client, model = pick(CLIENTS, client), pick(self.models, model)
        has_stand_ins = client.dialect == "responses" and manner & 8
        run = Run(ROUTER, client, model, client.body(model) | (seeds.RESPONSES_TURN if has_stand_ins else {}))
        if isinstance(events := parsed(payload), list) and not manner & 16:
            payload = b"".join(map(self._framed, events))
        run.wait(500 if manner == 255 else 16 * (manner & 4 > 0)).respond().feed(*pieces(payload, chunking * 4))
        pick((run.end, run.end, run.reset, lambda: run.wait(700)), manner)()
        check_one_ending(run)

    def _framed(self, event):
        data = event.encode(errors="surrogatepass") if isinstance(event, str) else json.dumps(event).encode()
        if self.dialect == "ollama":
            return data + b"\n"
        name = event.get("type") if isinstance(event, dict) else None
        return (f"event: {name}\n".encode(errors="replace") if name else b"") + b"data: %b\n\n" % data


class Wire(Target):
    def words(self):
        return words_in("wire/*")

    def seeds(self):
        streams = [b"".join(seeds.ANSWERS[1].frames(dialect)) for dialect in DIALECTS]
        documents = [seeds.ANSWERS[1].events("gemini"), {"big": [2**70, 1e300, "\ud800"]}]
        packed = [seed(_packed(streams[0], name), 2, 9, index) for index, name in enumerate(ENCODINGS)]
        return [seed(value, part, 7) for value in (*streams, *documents) for part in range(3)] + packed

    def check(self, payload, part, chunking, option, _):
        pick((self._framing, self._json, self._compression), part)(payload, chunking, option)

    def _framing(self, payload, chunking, option):
        def payloads(chunks):
            sniffer = Sniffer(line_delimited=bool(option & 1))
            frames = [frame for chunk in chunks for frame in sniffer.feed(chunk)]
            return [frame[1:] for frame in (*frames, sniffer.splitter.unfinished()) if frame[1]]

        if payloads([payload]) != payloads(pieces(payload, chunking)):
            raise Finding("frames depend on how the bytes were split")

    def _json(self, payload, *_):
        with contextlib.suppress(jsonio.BadJson):
            written = jsonio.dumps(jsonio.loads(payload))
            numbers = {"parse_int": Decimal, "parse_float": float}
            if json.loads(written, **numbers) != json.loads(payload.decode("utf-8-sig", "surrogatepass"), **numbers):
                raise Finding("JSON changes on a round trip")

    def _compression(self, payload, chunking, option):
        def inflated(data):
            inflate = inflater(name)
            return (piece for chunk in pieces(data, chunking) for piece in inflate(chunk))

        name = pick(ENCODINGS, option)
        if b"".join(inflated(_packed(payload, name))) != payload:
            raise Finding(f"{name} changes on a round trip")
        with contextlib.suppress(BadEncoding):
            for _, piece in zip(range(8), inflated(payload), strict=False):
                if len(piece) > 1 << 20:
                    raise Finding(f"{name} inflates more than 1 MiB at once")


def _packed(data, encoding):
    compress, finish = compressor(encoding)
    return compress(data) + finish()


class Config(Target):
    """The configuration, our envelopes and providers' error bodies."""

    def words(self):
        return [*words_in("routing/config", "model/settings", "model/failure", "model/envelope"), *config.SETTING_TYPES]

    def seeds(self):
        sealed = base64.b64decode(seeds.SEALED).removeprefix(b"projector1")
        errors = [*seeds.error_bodies(), b"<html><style>a</style>Bad gateway", b'data: {"error": "no"}\n\n']
        return [
            seed(seeds.CONFIGURATION),
            seed(_toml_document(seeds.CONFIGURATION)),
            seed(sealed, 1),
            seed({"summary": "So far."}, 1),
            *(seed(body, 2, index, index, 29) for body in errors for index in range(len(CLIENTS))),
        ]

    def check(self, payload, part, *selectors):
        pick((self._configuration, self._envelope, self._error), part)(payload, *selectors)

    def _configuration(self, payload, client, *_):
        with tempfile.NamedTemporaryFile() as file:
            file.write(_toml_document(tables) if isinstance(tables := parsed(payload), dict) else payload)
            file.flush()
            try:
                router = Router(config.load(Path(file.name)))
            except ConfigError:
                return
        run = Run(router, pick(CLIENTS, client), "big-1")
        while run.exchange.attempt:
            run.reset()
        check_one_ending(run)

    def _envelope(self, payload, *_):
        for sealed in (base64.b64encode(b"projector1" + payload).decode(), payload.decode("latin-1")):
            with contextlib.suppress(Failure):
                envelope.wrap_reasoning(envelope.unwrap_reasoning(sealed))
                envelope.unwrap_summary(sealed)

    def _error(self, payload, client, model, status):
        run = Run(ROUTER, pick(CLIENTS, client), pick(MODELS, model))
        run.wait(16 * (status > 200))
        while run.exchange.attempt:
            run.respond(400 + status % 200, [("retry-after", payload[-30:].decode("latin-1"))]).feed(payload).end()
        check_one_ending(run)


def _toml_document(tables):
    return "".join(f"{_toml(key)} = {_toml(value)}\n" for key, value in tables.items()).encode(errors="surrogatepass")


def _toml(value):
    match value:
        case dict():
            return "{" + ", ".join(f"{_toml(key)} = {_toml(member)}" for key, member in value.items()) + "}"
        case list():
            return "[" + ", ".join(map(_toml, value)) + "]"
        case None:
            return "2026-01-01"  # TOML has no null, and JSON has no dates
    return json.dumps(value, ensure_ascii=False)


TARGETS = {
    **{f"request-{dialect}": Requests(dialect) for dialect in DIALECTS},
    **{f"answer-{dialect}": Answers(dialect) for dialect in DIALECTS},
    "wire": Wire(),
    "config": Config(),
}
