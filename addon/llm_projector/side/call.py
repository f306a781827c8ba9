"""What a side call says: whose API it belongs to, and which models it names."""

import re
from contextlib import suppress
from functools import cached_property
from urllib.parse import parse_qs, unquote

from llm_projector import limits
from llm_projector.exchange import credentials, intake
from llm_projector.exchange.messages import NOWHERE, Request
from llm_projector.exchange.shared import Shared
from llm_projector.exchange.upstream import goes_to_clients_host
from llm_projector.model.failure import Failure
from llm_projector.model.settings import DialectName
from llm_projector.routing.router import Target
from llm_projector.wire.jsonio import Json

OLLAMA_PORT = 11434

_MODEL_IN_PATH = re.compile(r"/models/(.+?)(?::[a-z]+[A-Z][A-Za-z]*|:predict)?$")  # a method, not a tag as in qwen3:8b
_MODEL_IN_FORM = re.compile(rb'; name="model"\r\n\r\n([^\r]+)')
_DIALECT_BY_PATH: dict[DialectName, re.Pattern[str]] = {
    "responses": re.compile(r"/responses/|^/backend-api/"),
    "chat": re.compile(r"/openai/"),
    "messages": re.compile(r"/v1/messages/|^/api/(claude|hello$)"),
    "gemini": re.compile(r"^/v1(alpha|beta|internal)|:countTokens$"),
    "ollama": re.compile(r"^/api/(tags|show|version|ps|pull|push|create|copy|delete|embed|embeddings|blobs/.*)$"),
}


class SideCall:
    def __init__(self, request: Request, shared: Shared) -> None:
        path, _, query = request.path.partition("?")
        self.request = request
        self.shared = shared
        self.method = request.method
        self.host = request.origin.host
        self.path = unquote(path).rstrip("/") or "/"
        self.query = parse_qs(query)

    @cached_property
    def body(self) -> Json:
        return intake.read_body(self.request)

    @cached_property
    def dialect(self) -> DialectName:
        """The host comes last, since one host may serve several APIs."""
        if self.request.header("anthropic-version"):
            return "messages"
        for dialect, paths in _DIALECT_BY_PATH.items():
            if paths.search(self.path):
                return dialect
        if self.request.header("x-goog-api-key") or "key" in self.query:
            return "gemini"
        provider = self.shared.router.provider_at(self.host)
        own = provider.dialects[0] if provider else "chat"
        return "chat" if own == "ollama" and self.path.startswith("/v1/") else own

    @property
    def model_in_path(self) -> str | None:
        found = _MODEL_IN_PATH.search(self.path[: 2 * limits.MODEL_NAME_CHARACTERS])
        return found[1] if found else None

    @property
    def named_models(self) -> list[str]:
        names = [self.model_in_path, *self.query.get("model", ())]
        if self.request.header("content-type").startswith("multipart/"):
            names += [name.decode(errors="replace") for name in _MODEL_IN_FORM.findall(self.request.body)]
        elif self.request.body:
            with suppress(Failure):
                names += models_in(self.body)
        return [name for name in names if name]

    def targets(self, model: str) -> tuple[Target, ...]:
        return self.shared.router.targets(self.host, self.dialect, model[: limits.MODEL_NAME_CHARACTERS])

    def is_routed(self, model: str) -> bool:
        """A route that only adds settings leaves the client with its own vendor, which can then answer for itself."""
        return any(
            target.route
            and (
                target.model != model
                or not goes_to_clients_host(target, self.request)
                or credentials.keys_of(target.provider, self.shared.environment)
            )
            for target in self.targets(model)
        )

    @property
    def all_is_routed(self) -> bool:
        """The proxy's own base URL has no vendor behind it, whatever the routes are."""
        return self.host == NOWHERE or (self.shared.router.catch_all(self.host) is not None and self.is_routed("*"))


def models_in(body: Json) -> list[str]:
    """Cloud Code nests its request, and an Anthropic batch holds many."""
    batch = body.get("requests")
    entries = [entry.get("params") for entry in batch if isinstance(entry, dict)] if isinstance(batch, list) else []
    places = [place for place in (body, body.get("request"), *entries) if isinstance(place, dict)]
    return [name.removeprefix("models/") for place in places if isinstance(name := place.get("model"), str)]
