"""Keeps keys off flows, so that no view, log or saved file can show them. They go back on as a request leaves."""

from collections.abc import Collection
from dataclasses import dataclass
from weakref import WeakKeyDictionary

from mitmproxy import http

from llm_projector.exchange.credentials import PARAMETER, REDACTED, SECRET_HEADERS, SECRET_QUERY

_SECRET_NAMES = frozenset(name.encode() for name in SECRET_HEADERS)
_REDACTED = REDACTED.encode()


@dataclass(slots=True)
class _Secrets:
    host: str
    headers: list[tuple[bytes, bytes]]
    query: dict[str, str]


class Vault:
    def __init__(self) -> None:
        self._secrets: WeakKeyDictionary[http.HTTPFlow, _Secrets] = WeakKeyDictionary()

    def take_from(self, flow: http.HTTPFlow, also: Collection[str] = ()) -> None:
        """`also` names more headers and parameters. A replayed flow keeps the secrets that it had."""
        request, names = flow.request, _SECRET_NAMES.union(map(str.encode, also)) if also else _SECRET_NAMES
        fields = request.headers.fields
        headers = [(name, value) for name, value in fields if name.lower() in names and value != _REDACTED]
        query = {
            found[1]: found[0]
            for found in PARAMETER.finditer(request.path)
            if found[2] != REDACTED and (found[1].lower() in also or SECRET_QUERY.match(found.string, found.start()))
        }
        if headers:
            request.headers.fields = tuple(
                (name, _REDACTED if name.lower() in names else value) for name, value in fields
            )
        if query:
            request.path = PARAMETER.sub(
                lambda found: f"{found[1]}={REDACTED}" if found[1] in query else found[0], request.path
            )
        if headers or query:
            self._secrets[flow] = _Secrets(request.host, headers, query)

    def fields(self, flow: http.HTTPFlow, host: str) -> list[tuple[bytes, bytes]]:
        """The request's headers as they were. A secret that we no longer hold is left out."""
        held = list(secrets.headers) if (secrets := self._held(flow, host)) else []
        fields = []
        for name, value in flow.request.headers.fields:
            if value != _REDACTED:
                fields.append((name, value))
            elif original := next((field for field in held if field[0].lower() == name.lower()), None):
                held.remove(original)
                fields.append(original)
        return fields

    def path(self, flow: http.HTTPFlow, host: str, path: str) -> str:
        if REDACTED not in path:
            return path
        held = secrets.query if (secrets := self._held(flow, host)) else {}
        return PARAMETER.sub(lambda found: held.get(found[1], "") if found[2] == REDACTED else found[0], path)

    def restored(self, flow: http.HTTPFlow) -> http.Request:
        if flow not in self._secrets:
            return flow.request
        request, host = flow.request.copy(), self._secrets[flow].host
        request.headers.fields, request.path = tuple(self.fields(flow, host)), self.path(flow, host, request.path)
        return request

    def _held(self, flow: http.HTTPFlow, host: str) -> _Secrets | None:
        """A flow that was edited to go elsewhere and then replayed does not take its key along."""
        secrets = self._secrets.get(flow)
        return secrets if secrets and secrets.host == host else None
