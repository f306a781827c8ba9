"""One try at one provider: its response, its clocks, and its failures in the client's terms."""

import math
import re
import time
from dataclasses import replace
from email.utils import mktime_tz, parsedate_tz
from typing import Any

from llm_projector import limits
from llm_projector.exchange import credentials
from llm_projector.exchange.messages import TRANSPORT_HEADERS, Headers, header
from llm_projector.exchange.outlets import Outlet
from llm_projector.exchange.projection import Projection
from llm_projector.exchange.upstream import Prepared
from llm_projector.model.answer import Listener
from llm_projector.model.conversation import Conversation
from llm_projector.model.failure import OVERFLOW, Failure, broken_answer, failure_in_body
from llm_projector.model.notes import Notes
from llm_projector.routing.router import Target
from llm_projector.wire import jsonio
from llm_projector.wire.compression import BadEncoding, Inflate, inflater

_OURS_TO_SET = TRANSPORT_HEADERS | {"alt-svc", "content-type", "cache-control"}
_SHARED_WITH_ANY_CLIENT = (
    "retry-after",
    "x-request-id",
    "request-id",
    "x-should-retry",
    "x-ratelimit-",
    "anthropic-ratelimit-",
)
_ERROR_BODY_SECONDS = 2
_LONGEST_RETRY_SECONDS = 86_400


class Attempt:
    """Its methods raise Failure; whoever catches that decides between another attempt and telling the client."""

    def __init__(
        self,
        asked: Conversation,
        target: Target,
        prepared: Prepared,
        secrets: list[str],
        outlet: Outlet,
        notes: Notes,
        now: float,
    ) -> None:
        self.target = target
        self.prepared = prepared
        self.notes = notes
        self.projection = Projection(asked, prepared, outlet, notes, routed=target.route is not None)
        self.secrets = secrets
        self._outlet = outlet
        self._status = 0
        self._headers: Headers = []
        self._inflate: Inflate | None = None
        self._error_body = bytearray()
        self._heard_at = self._content_at = self._progressed_at = now
        self._succeeded = self._has_body = self._settled = False

    @property
    def deadline(self) -> float:
        return min(self._stalls_at, self._settles_at)

    def respond(self, status: int, headers: Headers, now: float) -> None:
        self._status, self._headers, self._succeeded = status, headers, 200 <= status < 300
        if self.prepared.with_clients_headers and self.prepared.recipient.same_dialect:
            self._outlet.headers = [(name, value) for name, value in headers if name not in _OURS_TO_SET]
        else:
            self._outlet.headers = [
                (name, value) for name, value in headers if name.startswith(_SHARED_WITH_ANY_CLIENT)
            ]
        self._outlet.headers = [each for each in self._outlet.headers if not self.leaks(each[1])]
        if not self._succeeded:
            self._heard_at = now
        try:
            self._inflate = inflater(header(headers, "content-encoding"))
        except BadEncoding as error:
            raise broken_answer(str(error)) from None

    def feed(self, data: bytes, now: float) -> None:
        projection, progress = self.projection, self.projection.progress
        try:
            for piece in self._inflate(data) if self._inflate else (data,):
                if not self._succeeded:
                    self._error_body += piece
                    if len(self._error_body) > limits.ERROR_BYTES:
                        raise self._http_failure()
                elif not projection.finished:
                    self._heard_at, self._has_body = now, True
                    projection.feed(piece)
                else:
                    break
        except BadEncoding as error:
            raise (broken_answer(str(error)) if self._succeeded else self._http_failure()) from None
        if projection.progress != progress:
            self._progressed_at = now
        if projection.progress != progress or not progress:
            self._content_at, self._settled = now, False

    def end(self) -> None:
        if not self._succeeded:
            raise self._http_failure()
        self.projection.end(reset=False, why="it ended")

    def abort(self, why: str) -> None:
        if not self._status:
            origin = self.prepared.request.origin
            raise Failure(
                502, f"llm-projector got no answer from {origin.host}:{origin.port}: {why}", "upstream_unreachable"
            )
        if not self._succeeded:
            raise self._http_failure()
        self.projection.end(reset=True, why="the connection was lost")

    def tick(self, now: float) -> None:
        if now >= self._settles_at:
            self._settled = True
            self.projection.settle()
        elif now >= self._stalls_at:
            if self._status and not self._succeeded:
                raise self._http_failure()
            self._time_out()

    def excuse(self, now: float) -> None:
        """We are not reading, so the silence so far is ours."""
        self._heard_at = self._content_at = self._progressed_at = now

    def close(self) -> None:
        """The answer and its writer form a cycle, which would keep the whole history until a collection."""
        self.projection.answer.listener = Listener()

    def for_client(self, failure: Failure) -> Failure:
        """Without keys, and with the provider's own error body only if the client can use it as it is."""
        said = failure.message.encode(errors="surrogatepass")
        message = credentials.scrubbed(said, self.secrets).decode(errors="surrogatepass")
        code = failure.code if failure.code and not self.leaks(failure.code) else None
        retry_after = _retry_after(self._headers) if failure.retry_after is None else failure.retry_after
        cleaned = replace(failure, message=message, code=code, retry_after=retry_after, source=None)
        return replace(cleaned, source=failure.source) if self._is_usable(failure, cleaned) else cleaned

    def leaks(self, value: object) -> bool:
        return bool(self.secrets) and credentials.scrubbed(data := jsonio.dumps(value), self.secrets) != data

    def _is_usable(self, failure: Failure, cleaned: Failure) -> bool:
        recipient, source = self.prepared.recipient, failure.source
        if not (source and recipient.same_dialect):
            return False
        ours = recipient.dialect.error_body(cleaned)
        theirs: Any = source.get("error")
        if not ours.keys() <= source.keys() or type(theirs) is not type(ours["error"]) or self.leaks(source):
            return False
        if isinstance(theirs, str):
            return True
        if failure.code == OVERFLOW and recipient.mending:  # a client compacts only on its own dialect's terms
            return all(theirs.get(key) == value for key, value in ours["error"].items() if key != "param")
        return bool(ours["error"].keys() - {"param"} <= theirs.keys())

    @property
    def _stalls_at(self) -> float:
        settings = self.target.settings
        if self._status and not self._succeeded:
            return self._heard_at + _ERROR_BODY_SECONDS
        if not self._has_body:
            return self._heard_at + settings.first_byte_timeout
        # Keep-alives count as signs of life, but not for ever.
        return min(self._heard_at, self._progressed_at + settings.first_byte_timeout) + settings.idle_timeout

    @property
    def _settles_at(self) -> float:
        patience = self.projection.patience if self._has_body and not self._settled else None
        return math.inf if patience is None else self._content_at + patience

    def _time_out(self) -> None:
        settings = self.target.settings
        name, seconds = (
            ("idle_timeout", settings.idle_timeout)
            if self._has_body
            else ("first_byte_timeout", settings.first_byte_timeout)
        )
        try:
            self.projection.end(reset=True, why="it stalled")
        except Failure:
            raise Failure(
                504, f"The provider timed out: it sent nothing for {seconds:g} s ({name}).", "timeout"
            ) from None

    def _http_failure(self) -> Failure:
        if self._status < 400 and not (self.target.route is None and self.prepared.recipient.same_dialect):
            message = f"The provider answered HTTP {self._status}. Redirects are not followed: correct its base_url."
            return Failure(502, message, "upstream_error")
        failure = failure_in_body(bytes(self._error_body), self._status)
        if (stated := _retry_after(self._headers)) is not None:
            failure.retry_after = stated
        return failure


def _retry_after(headers: Headers) -> float | None:
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        if re.fullmatch(r"\d{1,12}(\.\d{1,9})?", value := header(headers, name).strip()):
            return min(float(value) * unit, _LONGEST_RETRY_SECONDS)
    if value and (date := parsedate_tz(value)) and date[0] < 9999:
        return min(max(mktime_tz(date) - time.time(), 0), _LONGEST_RETRY_SECONDS)
    return None
