"""Why an exchange has no answer, in terms that every dialect can put to its client."""

import re
from dataclasses import dataclass
from typing import Any

from llm_projector.wire import jsonio
from llm_projector.wire.jsonio import Json

OVERFLOW = "context_length_exceeded"

_STATUS_BY_WORD = {
    400: ("invalid_request", "invalid_argument", "invalid_prompt", "invalid_parameter", "bad_request", "tool_use_fail"),
    401: ("authentication", "unauthenticated", "invalid_api_key"),
    403: ("permission",),
    404: ("not_found",),
    413: ("request_too_large",),
    429: ("rate_limit", "resource_exhausted", "insufficient_quota", "too_many_requests"),
    503: ("unavailable",),
    504: ("timeout", "deadline_exceeded"),
    529: ("overloaded",),
}
_OVERFLOW_WORDS = re.compile(
    r"context[ _]length[ _]exceeded|exceed_context_size|too_many_prompt_tokens|prompt (is )?too long"
    r"|maximum (context|prompt) length|exceed(s|ed)? (the |model |max )*(available )?(context|token limit)"
    r"|input token count.{0,40}exceeds|reduce the length of the messages|range of input length"
    r"|context window exceeds|too large for model with",
    re.IGNORECASE,
)
_RETRY_WORDS = re.compile(r"(?:try again|retry) in (\d{1,6}(?:\.\d{1,9})?) ?(ms|s)", re.IGNORECASE)
_MARKUP = re.compile(r"<(style|script)[^<>]*>[^<]*|<[^<>]*>", re.IGNORECASE)
_LONGEST_MESSAGE = 8000


@dataclass(eq=False)
class Failure(Exception):
    status: int
    message: str
    code: str | None = None
    retry_after: float | None = None
    source: Json | None = None  # the provider's own error, which a client of its dialect gets untouched
    quoted: bool = False  # the message is the provider's, so it may repeat a prompt and stays out of the log

    def __str__(self) -> str:
        return self.message

    @property
    def is_transient(self) -> bool:
        return self.status in (408, 429) or self.status >= 500


def bad_request(message: str, code: str | None = None) -> Failure:
    return Failure(400, message, code)


def broken_answer(what: str) -> Failure:
    return Failure(502, f"The provider's answer is broken: {what}.", "upstream_error")


def failure_in_body(body: bytes, status: int) -> Failure:
    """An HTTP error, whatever its body is."""
    try:
        value = jsonio.loads(body)
    except jsonio.BadJson:
        value = " ".join(_MARKUP.sub(" ", body.decode(errors="replace")).split())[:500]
        if framed := re.search(rb"^data:(.*\})", body, re.MULTILINE):
            return failure_in_body(framed[1], status)
    return failure_in(value or f"The provider answered HTTP {status} and gave no reason.", status)


def failure_in(value: Any, status: int | None = None) -> Failure:
    """An error in any provider's envelope. Inside a 200, the status comes from the error itself."""
    source = value if isinstance(value, dict) else None
    if isinstance(value, list) and value:
        value = value[0]
    outer: Json = value if isinstance(value, dict) else {"message": value}
    error = outer["error"] if isinstance(outer.get("error"), dict) else outer
    message = _message(error)[:_LONGEST_MESSAGE]
    labels = [label for key in ("code", "type", "status") if isinstance(label := error.get(key), str)]
    status = status or _stated_status(error, outer) or _implied_status(" ".join(labels).lower())
    code = next((label for label in labels if label != "error"), None)
    if status != 429 and _OVERFLOW_WORDS.search(" ".join([*labels, message])):
        status, code = 400, OVERFLOW
    return Failure(status, message, code, _retry_delay(error, message), source, quoted=True)


def _message(error: Json) -> str:
    said = next((error[key] for key in ("message", "error", "detail", "status_msg", "msg") if error.get(key)), error)
    message = said if isinstance(said, str) else jsonio.text(said)
    metadata = error.get("metadata")
    if isinstance(metadata, dict) and isinstance(cause := metadata.get("raw"), str):
        return f"{message}: {cause}"
    return message


def _stated_status(*places: Json) -> int | None:
    stated = (str(place.get(key)) for place in places for key in ("status_code", "code", "status"))
    return next((int(status) for status in stated if re.fullmatch(r"[45][0-9][0-9]", status)), None)


def _implied_status(labels: str) -> int:
    # A specific label wins over the generic invalid_request_error that often comes with it.
    known = reversed(_STATUS_BY_WORD.items())
    return next((status for status, words in known if any(word in labels for word in words)), 502)


def _retry_delay(error: Json, message: str) -> float | None:
    details = error.get("details")
    for detail in details if isinstance(details, list) else ():
        if isinstance(detail, dict) and "retryDelay" in detail:
            message = f"retry in {detail['retryDelay']}"
    if said := _RETRY_WORDS.search(message):
        return float(said[1]) / (1000 if said[2].lower() == "ms" else 1)
    return None
