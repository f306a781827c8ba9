"""One request from start to ending, across attempts.

Whoever drives an exchange sends `attempt.prepared.request` each time `attempt` changes, reports what comes back, calls
`tick` by `deadline`, and passes the outlet's reply and output to the client. No method raises.
"""

from collections.abc import Callable
from dataclasses import replace

from llm_projector import limits
from llm_projector.dialects import DIALECTS
from llm_projector.exchange import credentials, intake, store, upstream
from llm_projector.exchange.attempt import Attempt
from llm_projector.exchange.fallback import Fallback
from llm_projector.exchange.messages import NOWHERE, Headers, Request
from llm_projector.exchange.outlets import JsonOutlet, Outlet, SocketOutlet, StreamOutlet
from llm_projector.exchange.report import Report, described, own_fault
from llm_projector.exchange.shared import Shared
from llm_projector.exchange.trace import tool_trace
from llm_projector.model.conversation import Call, Conversation, Endpoint
from llm_projector.model.failure import Failure, bad_request
from llm_projector.model.notes import Notes
from llm_projector.routing.router import Target
from llm_projector.wire import jsonio
from llm_projector.wire.jsonio import Json

_LONGEST_BASE_PATH = 512
_LAST_WORDS_SECONDS = 0.1


class Exchange:
    def __init__(
        self,
        request: Request,
        endpoint: Endpoint,
        shared: Shared,
        now: float,
        *,
        trusted_peer: bool,
        turn: Json | None = None,
    ) -> None:
        """`turn` is a WebSocket message, which then stands in for the request's body."""
        self.report = Report(endpoint.dialect)
        self.attempt: Attempt | None = None
        self.done = False
        self._request = request
        self._shared = shared
        self._trusted_peer = trusted_peer
        self._on_socket = turn is not None
        self._dialect = DIALECTS[endpoint.dialect]
        self._started = self._spoke_at = self._content_at = now
        self._frames_sent = 0
        self._to_store: tuple[Json, store.Turn | None] | None = None
        self._asked = Conversation(endpoint, {}, "", stream=False, messages=[])
        self.outlet = self._new_outlet()
        self._guarded(now, self._begin, turn, now)

    @property
    def deadline(self) -> float:
        if self.attempt is None:
            return self._spoke_at + _LAST_WORDS_SECONDS
        return min(self.attempt.deadline, self._spoke_at + self.attempt.target.settings.keepalive)

    def respond(self, status: int, headers: Headers, now: float) -> None:
        if self.attempt:
            self._guarded(now, self.attempt.respond, status, headers, now)

    def feed(self, data: bytes, now: float) -> None:
        if self.attempt:
            self._guarded(now, self.attempt.feed, data, now)

    def end(self, now: float) -> None:
        if self.attempt:
            self._guarded(now, self.attempt.end)

    def abort(self, why: str, now: float) -> None:
        if self.attempt:
            self._guarded(now, self.attempt.abort, why)

    def tick(self, now: float) -> None:
        if self.attempt:
            self._guarded(now, self.attempt.tick, now)
        if self.done or now < self.deadline:
            return
        if self.attempt is None:
            self.outlet.output.append(self.outlet.last_words)
            self.done = True
        else:
            self._guarded(now, self.outlet.keepalive, now - self._content_at, counts_as_content=False)
            self._spoke_at = now

    def cancel(self, now: float) -> None:
        """The client has gone, and gets nothing more."""
        if self.attempt:
            self._conclude("cancelled", now)
        self.outlet.output.clear()
        self.done = True

    def _guarded(
        self, now: float, step: Callable[..., None], *arguments: object, counts_as_content: bool = True
    ) -> None:
        try:
            try:
                step(*arguments)
                if self.attempt and self.attempt.projection.finished:
                    self._succeed(self.attempt, now)
            except Failure as failure:
                self._recover(failure, now)
        except Exception as error:
            bug = own_fault(error)
            if not self.done:
                self._fail(bug, now)
        if self.outlet.frames_sent != self._frames_sent:
            self._frames_sent, self._spoke_at = self.outlet.frames_sent, now
            self._content_at = now if counts_as_content else self._content_at

    def _begin(self, turn: Json | None, now: float) -> None:
        body = intake.read_body(self._request) if turn is None else turn
        endpoint, previous, given = self._asked.endpoint, None, body
        if endpoint.dialect == "responses":
            previous = self._shared.store.find(body.get("previous_response_id"))
            if (body := self._shared.store.expanded(body, previous)) is not given:
                self._request = replace(self._request, body=b"")
        asked = self._asked = self._dialect.read_request(body, endpoint)
        if not 0 < len(asked.model) <= (longest := limits.MODEL_NAME_CHARACTERS):
            raise bad_request(f"Malformed request: model must be a name of 1 to {longest} characters.")
        asked.joins_repeats = self._request.header("x-stainless-helper-method") == "chat.completions.stream"
        self.outlet = self._new_outlet()
        self.report.model = asked.model
        self.report.mode = "websocket" if self._on_socket else "stream" if asked.stream else "json"
        if self._on_socket and asked.continued == "previous_response_id":
            raise store.not_found(asked.continued)

        targets = self._targets(asked)
        stores_for_itself = len(targets) == 1 and targets[0].dialect == "responses" and targets[0].settings.native
        wants_storing = body.get("store") is not False and not asked.continued and (previous or not stores_for_itself)
        if endpoint.dialect == "responses" and (self._on_socket or wants_storing):
            self._to_store = given, previous
        self._fallback = Fallback(targets, self._shared, now)
        self._try(now)

    def _targets(self, asked: Conversation) -> tuple[Target, ...]:
        router, dialect, (_, host, port) = self._shared.router, asked.endpoint.dialect, self._request.origin
        targets = router.targets(host, dialect, asked.model)
        if targets[0].route:
            return targets
        if host == NOWHERE:
            message = f"llm-projector has no route for the model {asked.model}. Add one, or start it with --to."
            raise Failure(404, message, "model_not_found")
        provider = router.provider_under(host, port, self._request.path.partition("?")[0][:_LONGEST_BASE_PATH])
        return (router.direct(host, dialect, asked.model, provider),) if provider else targets

    def _new_outlet(self) -> Outlet:
        kind = SocketOutlet if self._on_socket else StreamOutlet if self._asked.stream else JsonOutlet
        return kind(self._dialect, self._asked)

    def _try(self, now: float) -> None:
        while True:
            try:
                self.attempt = self._new_attempt(now)
                return
            except Failure as failure:
                self.report.attempts.append(f"{self._fallback.target}:{failure.status}")
                if not self._fallback.moves_on(failure, None, None, now):
                    raise

    def _new_attempt(self, now: float) -> Attempt:
        target, key, request = self._fallback.target, self._fallback.key, self._request
        self.attempt, self._key = None, key
        self.report.route = target.route.model if target.route else None
        self.report.target, self.report.provider_dialect = str(target), target.dialect
        configured = credentials.configured(target)
        if key or (configured and upstream.goes_to_base_url(target, request)):
            credentials.check_may_spend(request, trusted_peer=self._trusted_peer)
        provider = target.provider
        if (
            not key
            and provider.key_variables
            and not (provider.key_optional or upstream.goes_to_clients_host(target, request))
        ):
            raise credentials.missing_key(provider)
        notes = Notes()
        try:
            prepared = upstream.prepare(
                self._asked, request, target, key, self._shared, notes, self._fallback.concessions
            )
        except jsonio.BadJson as error:
            raise bad_request(f"Malformed request: {error}.") from None
        self.report.provider_mode = "stream" if prepared.conversation.stream else "json"
        self.outlet.restart()
        self.outlet.headers = []
        secrets = [*self._fallback.keys, *configured.values()]
        if prepared.with_clients_headers:
            secrets.append(credentials.client_key(request))
        return Attempt(self._asked, target, prepared, secrets, self.outlet, notes, now)

    def _recover(self, failure: Failure, now: float) -> None:
        if attempt := self.attempt:
            failure = attempt.for_client(failure)
            self.report.attempts.append(f"{attempt.target}:{failure.status}")
            if not self.outlet.committed and self._fallback.moves_on(failure, attempt.prepared, self._key, now):
                attempt.close()
                self._guarded(now, self._try, now)
                return
            if not attempt.leaks(attempt.projection.failed_ending) and attempt.projection.pass_on_failed_ending():
                self.report.error = described(failure)
                self._conclude("failed", now)
                return
        self._fail(failure, now)

    def _fail(self, failure: Failure, now: float) -> None:
        self.outlet.fail(failure)
        self.report.error = described(failure)
        self._spoke_at = now
        self._conclude("failed", now)

    def _succeed(self, attempt: Attempt, now: float) -> None:
        answer = attempt.projection.answer
        if attempt.prepared.recipient.mending:
            self._shared.memory.remember(self._asked.messages, answer.parts)
        if self._to_store and (final := self.outlet.stream.final):
            self._shared.store.keep(*self._to_store, final)
        self.report.attempts.append(f"{attempt.target}:200")
        self._conclude(answer.reason or "stop", now)

    def _conclude(self, outcome: str, now: float) -> None:
        report, attempt, self.attempt = self.report, self.attempt, None
        self.done = not self.outlet.last_words
        report.outcome, report.seconds = outcome, now - self._started
        if attempt:
            attempt.close()
            answer = attempt.projection.answer
            report.usage, report.repairs, report.losses = answer.usage, attempt.notes.repairs, attempt.notes.losses
            if self._shared.trace:
                received = [part for part in answer.parts if isinstance(part, Call)] if self._delivered else []
                report.trace = tool_trace(
                    self._asked.tools, attempt.prepared.toolbox.tools, answer.made_calls, received
                )
        self._shared.on_report(report)

    @property
    def _delivered(self) -> bool:
        return self.outlet.reply is not None and self.outlet.reply.status == 200
