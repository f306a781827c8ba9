"""HAR 1.2 files. What HAR has no field for goes under `_projector`, which docs/recordings.md describes."""

import base64
import json
import os
import zlib
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from http.client import responses
from importlib import metadata
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from llm_projector.exchange.messages import Headers, header
from llm_projector.wire.jsonio import Json

VERSION = 1  # of the `_projector` fields. Users keep these files, so every version stays readable.
EXTENSION = "_projector"
_END = b"\n]}}\n"


class BadRecording(ValueError):
    pass


@dataclass(slots=True)
class Body:
    headers: Headers
    data: bytes = field(repr=False)  # decompressed


@dataclass(slots=True)
class Entry:
    url: str
    request: Body
    status: int  # 0: no response came
    response: Body
    started: float
    seconds: float
    ours: Json
    method: str = "POST"

    @property
    def host(self) -> str:
        return urlsplit(self.url).hostname or ""

    @property
    def path(self) -> str:
        """With its query."""
        return urlsplit(self.url)._replace(scheme="", netloc="").geturl()


@dataclass(slots=True)
class Har:
    entries: list[Entry]
    creator: str
    source: str  # "real" or "scripted"
    comment: str


class Writer:
    """The file is whole after every entry, so that no way of ending the process loses one."""

    def __init__(self, path: Path, *, source: str = "real", comment: str = "") -> None:
        log = {
            "version": "1.2",
            "creator": {"name": "llm-projector", "version": metadata.version("llm-projector")},
            "comment": comment,
            EXTENSION: {"version": VERSION, "source": source},
        }
        self._file = open(path, "wb", 0, opener=lambda name, flags: os.open(name, flags, 0o600))  # noqa: SIM115
        self._separator = b"\n"
        self._append(b'{"log": %b, "entries": [' % json.dumps(log)[:-1].encode())

    def add(self, entry: Entry) -> None:
        # A lone surrogate is no UTF-8, and its Python escape is also its JSON escape.
        text = json.dumps(_written(entry), indent=1, ensure_ascii=False).encode(errors="backslashreplace")
        self._append(self._separator + text)
        self._separator = b",\n"

    def close(self) -> None:
        self._file.close()

    def _append(self, data: bytes) -> None:
        start = self._file.tell()
        try:
            rest = memoryview(data + _END)
            while rest:
                rest = rest[self._file.write(rest) :]
        except OSError:  # a full disk costs this entry, and not the ones before it
            self._file.truncate(self._file.seek(start))
            self._file.write(_END)
            raise
        finally:
            self._file.seek(-len(_END), os.SEEK_CUR)


def _written(entry: Entry) -> Json:
    def common(body: Body) -> Json:
        sizes = {"headersSize": -1, "bodySize": len(body.data)}
        return {"httpVersion": "HTTP/1.1", "cookies": [], "headers": _pairs(body.headers), **sizes}

    request, response, milliseconds = entry.request, entry.response, round(entry.seconds * 1000)
    posted = {
        "mimeType": header(request.headers, "content-type"),
        "text": request.data.decode(errors="surrogateescape"),
    }
    content = {"size": len(response.data), "mimeType": header(response.headers, "content-type")}
    try:
        content["text"] = response.data.decode()
    except UnicodeDecodeError:  # as when a stream breaks inside a character
        content |= {"text": base64.b64encode(response.data).decode(), "encoding": "base64"}
    return {
        "startedDateTime": datetime.fromtimestamp(entry.started, UTC).isoformat(),
        "time": milliseconds,
        EXTENSION: entry.ours,
        "request": {
            "method": entry.method,
            "url": entry.url,
            "queryString": _pairs(parse_qsl(urlsplit(entry.url).query)),
            **common(request),
            "postData": posted,
        },
        "response": {
            "status": entry.status,
            "statusText": responses.get(entry.status, ""),
            "redirectURL": "",
            **common(response),
            "content": content,
        },
        "cache": {},
        "timings": {"send": 0, "wait": milliseconds, "receive": 0},
    }


def _pairs(pairs: Headers) -> list[Json]:
    return [{"name": name, "value": value} for name, value in pairs]


def read(path: Path) -> Har:
    document = _parsed(path)
    log = document.get("log") if isinstance(document, dict) else None
    if not (isinstance(log, dict) and isinstance(log.get("entries"), list)):
        raise BadRecording("it is JSON but not HAR: there is no list at log.entries")
    ours, creator = (value if isinstance(value := log.get(key), dict) else {} for key in (EXTENSION, "creator"))
    if (version := ours.get("version", VERSION)) != VERSION:
        raise BadRecording(f"its format is version {version!r}, and this llm-projector reads {VERSION}: upgrade it")
    made_by, entries = str(creator.get("name", "")), []
    for number, written in enumerate(log["entries"], 1):
        try:
            entries.append(_entry(written, from_mitmproxy=made_by.startswith("mitmproxy")))
        except KeyError as error:
            raise BadRecording(f"entry {number} has no {error.args[0]}") from None
        except (AttributeError, TypeError, ValueError) as error:
            raise BadRecording(f"entry {number} is malformed: {error}") from None
    return Har(entries, made_by, str(ours.get("source", "real")), str(log.get("comment", "")))


def _parsed(path: Path) -> Any:
    try:
        data = path.read_bytes()
    except OSError as error:
        raise BadRecording(error.strerror) from None
    with suppress(zlib.error):
        data = zlib.decompress(data, wbits=32 + zlib.MAX_WBITS)  # gzip, or mitmproxy's .zhar
    if not data.strip():
        raise BadRecording("it is empty")
    if data[:12].partition(b":")[0].isdigit():
        raise BadRecording("it is a mitmproxy flow file, not HAR. Convert it: mitmdump -nr FILE --set hardump=FILE.har")
    try:
        return json.loads(data)  # which takes a BOM, and the UTF-16 of PowerShell's `>`
    except UnicodeDecodeError as error:
        raise BadRecording(f"it must be saved as UTF-8, and byte {error.start} is not") from None
    except json.JSONDecodeError as error:
        cut = error.msg.startswith("Unterminated") or error.pos >= len(error.doc.rstrip())
        raise BadRecording(f"it is {'cut short' if cut else 'not valid JSON'}: {error}") from None
    except RecursionError:
        raise BadRecording("it is nested too deeply to be HAR") from None


def _entry(written: Json, *, from_mitmproxy: bool) -> Entry:
    request, response = written["request"], written["response"]
    return Entry(
        urlsplit(request["url"]).geturl(),
        _body(request, request.get("postData"), from_mitmproxy),
        max(int(response["status"]), 0),
        _body(response, response.get("content"), from_mitmproxy),
        datetime.fromisoformat(written["startedDateTime"]).timestamp(),
        float(written.get("time") or 0) / 1000,
        dict(written.get(EXTENSION, {})),
        request["method"].upper(),
    )


def _body(message: Json, content: Json | None, from_mitmproxy: bool) -> Body:
    headers = [(each["name"].lower(), str(each["value"])) for each in message.get("headers", ())]
    text, kind = (content or {}).get("text") or "", header(headers, "content-type")
    if content and content.get("encoding") == "base64":
        try:
            return Body(headers, base64.b64decode(text))
        except ValueError as error:
            raise ValueError(f"its body is not the base64 that it claims to be ({error})") from None
    if from_mitmproxy and "json" not in kind and "charset" not in kind:  # it took the bytes for Latin-1
        with suppress(UnicodeEncodeError):
            return Body(headers, text.encode("latin-1"))
    return Body(headers, text.encode(errors="surrogateescape"))
