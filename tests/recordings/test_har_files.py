"""HAR files as users save them: each one loads, or gets a message that names the cause."""

import base64
import codecs
import gzip
import json
import resource
import zlib

import pytest

from llm_projector.cli import main
from llm_projector.recording import exchanges, har
from tests.recordings.rig import RECORDINGS

ORIGINAL = RECORDINGS / "reset.har"
TEXT = ORIGINAL.read_text()


def edited(change):
    document = json.loads(TEXT)
    change(document["log"])
    return json.dumps(document).encode()


def each_entry(change):
    return edited(lambda log: [change(entry) for entry in log["entries"]])


def to_base64(entry):
    for content in (entry["request"]["postData"], entry["response"]["content"]):
        content.update(text=base64.b64encode(content["text"].encode()).decode(), encoding="base64")


def as_a_browser_saves_it_without_content(entry):
    del entry["_projector"], entry["response"]["content"]["text"]


def answers(path):
    return [
        (take.entry.response.data, take.speaker, take.ending)
        for each in exchanges.load(path).exchanges
        for take in each.takes
    ]


SAVED = {
    "bom": codecs.BOM_UTF8 + TEXT.encode(),
    "crlf": TEXT.replace("\n", "\r\n").encode(),
    "utf-16": TEXT.encode("utf-16"),
    "base64": each_entry(to_base64),
    "zhar": zlib.compress(TEXT.encode()),
    "gzip": gzip.compress(TEXT.encode()),
    "reordered": edited(lambda log: log["entries"].reverse()),
    "client's entry lost": edited(lambda log: log["entries"].pop()),
}
BROKEN = {
    "it is empty": b"",
    "it is cut short": TEXT[:900].encode(),
    "not valid JSON": b"<html></html>",
    "must be saved as UTF-8": TEXT.replace("story", "histoire à lire").encode("cp1252"),
    "a mitmproxy flow file": b"2731:9:websocket;0:~8:response;",
    "no list at log.entries": b"[]",
    "version 2, and this llm-projector reads 1": edited(lambda log: log["_projector"].update(version=2)),
    "entry 1 has no response": each_entry(lambda entry: entry.pop("response")),
    "entry 1 is malformed": edited(lambda log: log["entries"].insert(0, 7)),
    "not the base64": each_entry(lambda entry: entry["response"]["content"].update(text="a", encoding="base64")),
    "none of its 2 entries is a POST": each_entry(lambda entry: entry["request"].update(method="GET")),
    "request of entry 2 cannot be read": each_entry(lambda entry: entry["request"].pop("postData")),
    "no request reached a provider": edited(lambda log: log["entries"].pop(0)),
    "responses have no bodies": each_entry(as_a_browser_saves_it_without_content),
    "allowed: complete, reset, stall": each_entry(lambda entry: entry["_projector"].update(ending="late")),
    "upstream must be one of": each_entry(
        lambda entry: entry["_projector"].update(settings={"deepseek/deepseek-v4-pro": {"upstream": "fast"}})
    ),
}


@pytest.mark.parametrize("how", SAVED)
def test_it_loads_however_it_was_saved(tmp_path, how):
    (path := tmp_path / "saved.har").write_bytes(SAVED[how])
    assert answers(path) == answers(ORIGINAL)


@pytest.mark.parametrize("cause", BROKEN)
def test_a_file_that_cannot_be_replayed_gets_one_line_with_the_cause(tmp_path, capsys, cause):
    (path := tmp_path / "broken.har").write_bytes(BROKEN[cause])
    assert main(["replay", str(path), "--", "true"]) == 1
    [line] = capsys.readouterr().err.splitlines()
    assert line.startswith(f"llm-projector: {path}: ")
    assert cause in line


def test_any_bytes_survive_and_the_file_is_whole_before_it_is_closed(tmp_path):
    half_a_character, headers = "héllo €".encode()[:-1], [("content-type", "text/event-stream")]
    body = har.Body(headers, half_a_character)
    entry = har.Entry("https://api.openai.com/v1/responses", body, 200, body, 1_790_000_000, 0.25, {"role": "provider"})
    writer = har.Writer(path := tmp_path / "new.har")
    for count in range(3):
        assert har.read(path).entries == [entry] * count
        writer.add(entry)
    writer.close()


def test_a_write_that_fails_half_way_leaves_the_earlier_entries(tmp_path):
    first, second = har.read(ORIGINAL).entries
    writer, limits = har.Writer(path := tmp_path / "new.har"), resource.getrlimit(resource.RLIMIT_FSIZE)
    writer.add(first)
    resource.setrlimit(resource.RLIMIT_FSIZE, (path.stat().st_size + 100, limits[1]))
    try:
        with pytest.raises(OSError, match="too large"):
            writer.add(second)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert har.read(path).entries == [first]
    writer.add(second)
    writer.close()
    assert har.read(path).entries == [first, second]
