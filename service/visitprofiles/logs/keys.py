"""Turns the JSON keys that are wanted into a table for the JSON engine."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from visitprofiles.arrays import Ints
from visitprofiles.logs.fields import Field, fold

ROOT = 1
FIELD, RANK, FORMAT = range(256, 259)

_DOT = ord(".")


@dataclass(frozen=True)
class Key:
    path: str
    field: Field
    format: int


def compile_keys(keys: Iterable[Key], nesting_keys: Iterable[str]) -> Ints:
    """Return a trie of the keys, which are folded and come in order of preference.

    A row is a state: the next state for each byte, then the field, rank and format of the key that
    ends there. State 0 leads nowhere. A dot starts each level, so nested and dotted keys are alike.
    """
    edges: dict[tuple[int, int], int] = {}

    def walk(path: str) -> int:
        state = ROOT
        for byte in f".{path}".encode():
            state = edges.setdefault((state, byte), len(edges) + 2)
        return state

    ends = [(walk(key.path), key) for key in keys]
    nested = [walk(fold(key)) for key in nesting_keys]
    trie = np.zeros((len(edges) + 2, FORMAT + 1), np.int16)
    trie[tuple(np.array(list(edges)).T)] = list(edges.values())
    trie[nested, _DOT] = np.where(trie[nested, _DOT], trie[nested, _DOT], trie[ROOT, _DOT])
    trie[:, ord("A") : ord("Z") + 1] = trie[:, ord("a") : ord("z") + 1]
    trie[:, ord("-")] = trie[:, ord("_")]
    for rank, (state, key) in reversed(list(enumerate(ends, 1))):
        trie[state, FIELD:] = key.field, rank, key.format
    trie[0, RANK] = 0
    return trie
