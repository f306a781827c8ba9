"""Round trips through the JSON module, the framings and the codecs; and awkward values across every pair."""

import json
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from llm_projector.wire import jsonio
from llm_projector.wire.compression import inflater
from llm_projector.wire.framing import Sniffer
from tests.properties.samples import ROUTER, each_provider, random_pieces, random_text, single_bytes
from tests.support import DIALECTS
from tests.support.answers import Answer, Call
from tests.support.hearing import heard_by
from tests.support.offline import Client, Run
from tests.support.provider import compressor
from tests.support.raw import PROMPT

HALF_AN_EMOJI = "cut \ud83d here"
WIDE = {"id": 2**64 + 1, "debt": -(10**40) - 1}

texts = st.text(st.characters(exclude_categories=()) | st.sampled_from("\ud83d0123456789."))
scalars = st.none() | st.booleans() | st.integers(-(2**80), 2**80) | st.floats(allow_nan=False, allow_infinity=False)
values = st.recursive(scalars | texts, lambda inner: st.lists(inner) | st.dictionaries(texts, inner), max_leaves=8)

FRAMINGS = {
    "sse": lambda payloads: b"".join(b"data: %b\n\n" % each for each in payloads),
    "sse-crlf": lambda payloads: b"".join(b"event: e\r\ndata:%b\r\n\r\n: note\r\n\r\n" % each for each in payloads),
    "sse-cr": lambda payloads: b"".join(b"data: %b\r\r" % each for each in payloads),
    "sse-bom": lambda payloads: b"\xef\xbb\xbf" + b"".join(b"id: 1\ndata: %b\n\n" % each for each in payloads),
    "lines": lambda payloads: b"\n".join(payloads),
    "array": lambda payloads: b"[%b]" % b",\r\n".join(payloads),
}


@settings(derandomize=True, database=None, deadline=None)
@given(values)
def test_json_survives_a_round_trip(value):
    written = json.dumps(value)
    assert json.loads(jsonio.dumps(jsonio.loads(written))) == json.loads(written)


@pytest.mark.parametrize("padding", [0, 100_000])
@pytest.mark.parametrize(
    "number", ["1.0000000000000001", "9007199254740993.0", "1e-400", "1E400", "-18446744073709551617", "0.7"]
)
def test_a_number_keeps_its_digits_however_deep_it_lies(number, padding):
    written = b'{"text":"%b","a":[{"b":[1,%b]}]}' % (b"." * padding, number.encode())
    assert jsonio.dumps(jsonio.loads(written)) == written
    assert jsonio.dumps(jsonio.loads_each([b"{}", written])) == b"[{},%b]" % written


def test_a_long_number_is_found_at_any_offset_in_a_large_document():
    for padding in range(40):
        written = b'["%b",9.000000000000003,"%b"]' % (b"." * padding, b"x" * 20_000)
        assert jsonio.dumps(jsonio.loads(written)) == written


@pytest.mark.parametrize("framing", FRAMINGS)
def test_frames_come_out_as_they_went_in(framing):
    random = Random(framing)
    for _ in range(30):
        objects = [{random_text(random): [{"a": random_text(random)}]} for _ in range(random.randint(1, 4))]
        payloads = [json.dumps(each, ensure_ascii=False).encode() for each in objects]
        data = FRAMINGS[framing](payloads)
        for chunks in (single_bytes(data), random_pieces(random, data)):
            sniffer = Sniffer(line_delimited=framing == "lines")
            frames = [frame for chunk in filter(None, chunks) for frame in sniffer.feed(chunk)]
            assert [payload for _, payload, _ in (*frames, sniffer.splitter.unfinished()) if payload] == payloads


@pytest.mark.parametrize("encoding", ["gzip", "deflate", "br", "zstd"])
@pytest.mark.parametrize("size", [0, 1, 256 * 1024, 256 * 1024 + 1, 1_000_000])
def test_compressed_bytes_come_out_as_they_went_in(encoding, size):
    random, (compress, finish), inflate = Random(size), compressor(encoding), inflater(encoding)
    data = (random.randbytes(100) * 10_000)[:size]
    packed = b"".join(map(compress, random_pieces(random, data))) + finish()
    assert b"".join(piece for chunk in random_pieces(random, packed) for piece in inflate(chunk)) == data


@each_provider
@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.parametrize("mode", ["json", "stream"])
def test_lone_surrogates_and_wide_integers_cross_intact(dialect, mode, upstream):
    client, model = Client(dialect, mode), f"{upstream}-model"
    asked = json.dumps(client.body(model)).replace(json.dumps(PROMPT), json.dumps(HALF_AN_EMOJI))
    run = Run(ROUTER, client, model, asked.replace('"string"', f'"integer", "maximum": {WIDE["id"]}').encode())
    sent = json.dumps(json.loads(run.sent.body.decode()))
    assert json.dumps(HALF_AN_EMOJI) in sent
    assert f'"maximum": {WIDE["id"]}' in sent

    answer = Answer(HALF_AN_EMOJI, Call(arguments=WIDE | {"note": HALF_AN_EMOJI}))
    events = answer.events(upstream) if client.streams else [answer.body(upstream)]
    template = "data: {}\n\n" if client.streams and upstream != "ollama" else "{}\n"
    heard = heard_by(run.answered(*(template.format(json.dumps(event)).encode() for event in events)))
    assert (heard.text, heard.calls) == (HALF_AN_EMOJI, [["get_weather", WIDE | {"note": HALF_AN_EMOJI}]])


def test_a_wide_number_in_a_request_leaves_its_other_numbers_usable():
    client = Client("gemini", "json")
    body = client.body("messages-model") | {"generationConfig": {"topK": 40.0, "maxOutputTokens": 512.0}, "x": 2**70}
    sent = Run(ROUTER, client, "messages-model", json.dumps(body).replace("512.0", "5.12e2").encode()).sent.body
    assert all(field in sent for field in (b'"top_k":40}', b'"max_tokens":512,'))
