"""How a provider's bytes are split, and whether they are a stream or JSON, changes nothing that the client hears."""

import itertools
import json
import re
from random import Random

import pytest

from tests.properties.samples import (
    ROUTER,
    each_provider,
    each_streaming_client,
    random_answer,
    random_pieces,
    single_bytes,
)
from tests.support import DIALECTS
from tests.support.answers import Reasoning, Text
from tests.support.hearing import frames_of, heard_by
from tests.support.offline import Client, Run

pytestmark = each_provider
_VARIES = re.compile(r'lp[0-9a-f]{20}|"(created|created_at|completed_at|sequence_number|\w+_duration)": [^,}]+')
_PROSE = re.compile(r'"(?:delta|text|content|thinking|reasoning_content|response)": "((?:[^"\\]|\\.)*)"')


def normalised(run):
    """Without our random ids and clocks, and with neighbouring deltas joined, as one read may join them."""
    frames = [_VARIES.sub("", json.dumps(frame)) for frame in frames_of(run)]
    alike = itertools.groupby(frames, lambda frame: _PROSE.sub(lambda found: found[0].partition(":")[0], frame))
    return [(shape, list(map("".join, zip(*map(_PROSE.findall, group), strict=True)))) for shape, group in alike]


@each_streaming_client
def test_any_chunking_gives_the_same_stream(asker, upstream):
    random = Random(f"{asker} {upstream}")
    for round_ in range(4):
        answer = random_answer(random, with_calls=asker.mode != "generate")
        data = b"".join(answer.frames(upstream))
        chunkings = [[data], answer.frames(upstream), random_pieces(random, data) if round_ else single_bytes(data)]
        at_once, *others = (Run(ROUTER, asker, f"{upstream}-model").answered(*chunks) for chunks in chunkings)
        assert heard_by(at_once).text == answer.joined(Text)
        for other in others:
            assert normalised(other) == normalised(at_once)


@each_streaming_client
def test_what_came_before_a_failure_does_not_depend_on_the_chunking(asker, upstream):
    random = Random(f"{asker} {upstream}")
    frames = random_answer(random, with_calls=False).frames(upstream)
    data = b"".join(frames[: max(len(frames) // 2, 1)]) + b"data: <garbage>\n\n"
    at_once, split = (
        Run(ROUTER, asker, f"{upstream}-model").answered(*chunks) for chunks in ([data], random_pieces(random, data))
    )
    assert heard_by(at_once).endings == ["error"]
    assert normalised(split) == normalised(at_once)


@pytest.mark.parametrize("dialect", DIALECTS)
def test_stream_and_json_agree_on_both_sides(dialect, upstream):
    random = Random(f"{dialect} {upstream}")
    for _ in range(6):
        answer = random_answer(random)
        sent = {"stream": b"".join(answer.frames(upstream)), "json": json.dumps(answer.body(upstream)).encode()}
        first, *others = (
            heard_by(asked(Client(dialect, mode), f"{upstream}-{sent_as}").answered(*random_pieces(random, data)))
            for mode in ("json", "stream")
            for sent_as, data in sent.items()
        )
        assert (first.text, first.reasoning) == (answer.joined(Text), answer.joined(Reasoning))
        assert first.calls == [[call.name, call.object] for call in answer.calls]
        assert first.endings == ["success"]
        assert others == [first] * 3


def asked(client, model):
    """For reasoning and usage, which some dialects send only on request."""
    extras = {
        "chat": {"stream_options": {"include_usage": True}} if client.streams else {},
        "gemini": {"generationConfig": {"thinkingConfig": {"includeThoughts": True}}},
        "messages": {"thinking": {"type": "enabled", "budget_tokens": 2048}},
    }
    return Run(ROUTER, client, model, client.body(model) | extras.get(client.dialect, {}))
