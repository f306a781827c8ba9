"""Seeded random answers, and the pairs that they cross."""

import pytest

from tests.support import DIALECTS
from tests.support.answers import Answer, Call, Reasoning
from tests.support.offline import CLIENTS, STREAM_CLIENTS, scripted_router

ROUTER = scripted_router(
    {"terminal": "terminal_repair = true", "json": 'upstream = "json"', "stream": 'upstream = "stream"'}
)
# Whatever could be taken for framing, or be cut in the middle of a character.
_WORDS = ["rain", " ", "\n", "\n\n", "\r\n", "data: [DONE]", '"', "\\", "}", "]", "{", "é", "☀", "😀", "\u2028", "\x85"]

each_provider = pytest.mark.parametrize("upstream", DIALECTS)
each_client = pytest.mark.parametrize("asker", CLIENTS, ids=str)
each_streaming_client = pytest.mark.parametrize("asker", STREAM_CLIENTS, ids=str)


def random_text(random):
    return "w" + "".join(random.choices(_WORDS, k=random.randint(1, 8)))


def random_answer(random, *, with_calls=True):
    thoughts = [Reasoning(random_text(random), *random.choice([(), (None,)]))] * random.randint(0, 1)
    count = random.randint(0, 2) * with_calls
    calls = [Call(arguments={"city": random_text(random)}, id=f"call_{index}") for index in range(count)]
    finish = None if calls else random.choice(["stop", "length"])
    return Answer(*thoughts, random_text(random), *calls, finish=finish)


def random_pieces(random, data):
    cuts = sorted(random.choices(range(len(data) + 1), k=random.choice([1, 5, 50])))
    return [data[start:end] for start, end in zip([0, *cuts], [*cuts, len(data)], strict=True)]


def single_bytes(data):
    return [data[index : index + 1] for index in range(len(data))]
