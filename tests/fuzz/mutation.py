"""Mutates JSON as a tree, so that most inputs get past the JSON parser and into a dialect's code.

An input is a few bytes that select a client, a provider and the like, and then a payload.
"""

import ast
import copy
import json
import random
from pathlib import Path

import llm_projector

SELECTORS = 4
_ODD_VALUES = [
    *(None, True, False, 0, 1, 2, -1, 0.5, 10**6, 2**63, 2**64, -(10**30), 10**400, 1e308),
    *("", " ", "\0", "\n", "\ud800", "é☀😀", "x" * 300, "{", "{}", "[]", "null", "0", "²", "#", "#/$defs/a"),
    *("data:", "data:;base64,=", "http://[", "<think>", "</think>", "cHJvamVjdG9yMQ=="),
    *([], {}, [[]], [{}], [None], [""], {"": None}),
]


def words_in(*parts):
    """The short string constants of these parts of the product: the keys and type names that its code looks for."""
    root = Path(llm_projector.__file__).parent
    sources = [path for part in parts for path in sorted(root.glob(f"{part}.py"))]
    constants = (node for path in sources for node in ast.walk(ast.parse(path.read_text())))
    strings = {node.value for node in constants if isinstance(node, ast.Constant) and isinstance(node.value, str)}
    return sorted(word for word in strings if len(word) < 48 and " " not in word)


def _slots(holder):
    for key in list(holder) if isinstance(holder, dict) else range(len(holder)):
        yield holder, key
        if isinstance(holder[key], dict | list):
            yield from _slots(holder[key])


def _tree(data):
    try:
        return [json.loads(data[SELECTORS:])]
    except (ValueError, RecursionError):
        return None


class Mutator:
    def __init__(self, seeds, words):
        self._words = words
        self._members = [(key, holder[key]) for tree in filter(None, map(_tree, seeds)) for holder, key in _slots(tree)]
        self._random = random.Random()

    def __call__(self, data, max_size, seed):
        from atheris import Mutate  # the tests of past findings use this package without atheris

        self._random.seed(seed)
        roll, selectors = self._random.random(), bytearray(data[:SELECTORS].ljust(SELECTORS))
        if roll < 0.25:
            selectors[self._random.randrange(SELECTORS)] = self._random.randrange(256)
        if roll > 0.9 or (tree := _tree(data)) is None:
            return bytes(selectors) + Mutate(data[SELECTORS:], max(max_size - SELECTORS, 1))
        try:
            for _ in range(self._random.choice((1, 1, 2, 4))):
                self._change(*self._random.choice(list(_slots(tree))[1:] or [(tree, 0)]))
            return (bytes(selectors) + json.dumps(tree[0] if tree else None).encode())[:max_size]
        except (RecursionError, IndexError):
            return data

    def _change(self, holder, key):
        choose, value = self._random.choice, holder[key]
        match self._random.randrange(8), value:
            case 0, _:
                del holder[key]
            case 1 | 2, dict():
                name, member = choose(self._members)
                value.update({str(name): copy.deepcopy(member)} if choose((0, 1)) else {self._word(): self._value()})
            case 1, [_, *_]:
                value.insert(self._random.randrange(len(value) + 1), copy.deepcopy(choose(value)))
            case 2, list():
                self._random.shuffle(value)
            case 1, str():
                cut = self._random.randrange(len(value) + 1)
                holder[key] = value[:cut] + choose(("", self._word(), value))
            case 2 | 3, str():
                holder[key] = self._word()
            case 4, _:
                holder[key] = choose(([value], {self._word(): value}, json.dumps(value)))
            case 5, _:
                alike = [member for name, member in self._members if name == key]
                holder[key] = copy.deepcopy(choose(alike or _ODD_VALUES))
            case _:
                holder[key] = self._value()

    def _word(self):
        return self._random.choice(self._words)

    def _value(self):
        odd, (_, member) = self._random.choice(_ODD_VALUES), self._random.choice(self._members)
        return copy.deepcopy(self._random.choice((odd, odd, member, self._word())))
