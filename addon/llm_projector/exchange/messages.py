"""HTTP requests and replies as plain values. Header names are in lower case."""

from dataclasses import dataclass, field
from typing import NamedTuple

from llm_projector.wire import jsonio

type Headers = list[tuple[str, str]]

NOWHERE = "llm-projector.invalid"  # the host of a base URL that stands for no vendor
# These say how one message travels, so they are never copied onto another.
TRANSPORT_HEADERS = frozenset(
    ["connection", "keep-alive", "upgrade", "trailer", "transfer-encoding", "content-length", "content-encoding"]
)


class Origin(NamedTuple):
    scheme: str
    host: str
    port: int


@dataclass(slots=True)
class Request:
    method: str
    origin: Origin
    path: str  # with its query
    headers: Headers
    body: bytes = field(repr=False)

    def header(self, name: str) -> str:
        return header(self.headers, name)


@dataclass(slots=True)
class Reply:
    status: int
    headers: Headers
    body: bytes | None = field(default=None, repr=False)  # None: a stream follows


def header(headers: Headers, name: str) -> str:
    for key, value in headers:
        if key == name:
            return value
    return ""


def json_reply(status: int, value: object, headers: Headers | None = None) -> Reply:
    return Reply(status, [("content-type", "application/json"), *(headers or ())], jsonio.dumps(value))
