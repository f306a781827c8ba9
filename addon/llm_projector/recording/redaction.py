"""Makes an entry fit to share. Headers and queries keep only what is known to be harmless."""

import re
from dataclasses import replace
from fnmatch import fnmatchcase
from urllib.parse import parse_qsl, urlencode, urlsplit

from llm_projector.exchange import credentials
from llm_projector.recording.har import Body, Entry

_HARMLESS_HEADERS = (
    "accept",
    "anthropic-beta",
    "anthropic-ratelimit-*",
    "anthropic-version",
    "content-type",
    "openai-beta",
    "request-id",
    "retry-after*",
    "user-agent",
    "x-claude-code-request-class",
    "x-codex-beta-features",
    "x-openai-internal-codex-responses-lite",
    "x-ratelimit-*",
    "x-request-id",
    "x-should-retry",
)
_HARMLESS_QUERY = ("alt", "api-version", "beta")
# Claude Code's account id, OpenAI's id of an end user, and the tokens of remote MCP servers.
_PRIVATE_FIELD = re.compile(
    rb'("(?:user_id|safety_identifier|authorization|authorization_token)"\s*:\s*")(?:[^"\\]++|\\.)*+', re.IGNORECASE
)


def redacted(entry: Entry, secrets: list[str]) -> Entry:
    """`secrets` are also removed from the bodies: a provider's error or a tool's output may quote a key."""
    parts = urlsplit(entry.url)
    query = urlencode([(name, value) for name, value in parse_qsl(parts.query) if name in _HARMLESS_QUERY])
    url = parts._replace(netloc=parts.netloc.rpartition("@")[2], query=query).geturl()
    request = _body(entry.request, secrets)
    request.data = _PRIVATE_FIELD.sub(rb"\1" + credentials.REDACTED.encode(), request.data)
    return replace(entry, url=_text(url, secrets), request=request, response=_body(entry.response, secrets))


def _body(body: Body, secrets: list[str]) -> Body:
    headers = [
        (name, _text(value, secrets))
        for name, value in body.headers
        if any(fnmatchcase(name, glob) for glob in _HARMLESS_HEADERS)
    ]
    return Body(headers, credentials.scrubbed(body.data, secrets))


def _text(text: str, secrets: list[str]) -> str:
    return credentials.scrubbed(text.encode(errors="replace"), secrets).decode()
