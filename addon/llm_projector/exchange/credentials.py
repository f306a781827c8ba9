"""Whose key goes where, and who may spend ours."""

import re
from collections.abc import Mapping
from urllib.parse import parse_qs

from llm_projector.exchange.messages import Headers, Request
from llm_projector.model.failure import Failure
from llm_projector.routing.config import Provider
from llm_projector.routing.router import Target

REDACTED = "[redacted]"
KEY_HEADERS = ("x-api-key", "x-goog-api-key", "api-key")
SECRET_HEADERS = frozenset((*KEY_HEADERS, "authorization", "cookie", "chatgpt-account-id", "sec-websocket-protocol"))
SECRET_QUERY = re.compile(r"(?<=[?&])(key|api[_-]?key|access_token)=[^&]*", re.IGNORECASE)
PARAMETER = re.compile(r"(?<=[?&])([^=&?]+)=([^&]*)")


def client_key(request: Request) -> str:
    in_query = parse_qs(request.path.partition("?")[2]).get("key", []) if "key=" in request.path else []
    bearer = request.header("authorization").partition(" ")[2].strip()
    return next(filter(None, (*map(request.header, KEY_HEADERS), bearer, *in_query)), "")


def keys_of(provider: Provider, environment: Mapping[str, str]) -> list[str]:
    found = (environment.get(variable, "").strip() for variable in provider.key_variables)
    return list(dict.fromkeys(filter(None, found)))


def configured(target: Target) -> dict[str, str]:
    """The user's own headers and `base_url` parameters, by name. Any of them may be a key."""
    parameters = PARAMETER.findall(target.base_url) if "?" in target.base_url else ()
    given = (*target.settings.headers.items(), *parameters)
    return {name.lower(): value for name, value in given if name != "api-version"}


def key_header(style: str, key: str) -> Headers:
    if not re.fullmatch(r"[!-~]+", key):
        raise Failure(401, "The API key holds a space or a character that cannot go in a header.", "invalid_api_key")
    return [("authorization", f"Bearer {key}") if style == "bearer" else (style, key)]


def missing_key(provider: Provider) -> Failure:
    variables = " or ".join(provider.key_variables)
    message = f"llm-projector has no key for {provider.name}: set {variables} where the proxy runs."
    return Failure(401, message, "missing_api_key")


def check_may_spend(request: Request, *, trusted_peer: bool) -> None:
    if not trusted_peer:
        message = "llm-projector spends its keys only for clients on its own machine, or ones that pass proxyauth."
        raise Failure(403, message, "client_not_allowed")
    # Desktop apps send origins such as vscode-file://; only web pages send these.
    if request.header("origin").lower().startswith(("http:", "https:", "null", "file:")):
        raise Failure(403, "llm-projector does not spend its keys for a web page.", "origin_not_allowed")


def scrubbed(data: bytes, secrets: list[str]) -> bytes:
    for secret in secrets:
        if len(secret) >= 8:  # a shorter one is a placeholder, and would match ordinary words
            data = data.replace(secret.encode(errors="replace"), REDACTED.encode())
    return data
