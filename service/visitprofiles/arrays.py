"""The array types that pass between packages, and a few small operations on them."""

from collections.abc import Hashable, Iterable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.floating[Any]]
Ints: TypeAlias = NDArray[np.integer[Any]]
Bools: TypeAlias = NDArray[np.bool_]


def sum_by(labels: Ints, weights: Floats | Ints | Bools, size: int = 0) -> Floats:
    """Return the summed weights of each label, for `size` labels at least."""
    return np.asarray(np.bincount(labels, weights, size), np.float64)


def offsets_of(lengths: Ints | Bools) -> Ints:
    """Return where each row of a ragged array begins, and where the last ends."""
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, dtype=np.int64, out=offsets[1:])
    return offsets


def owners_of(offsets: Ints) -> Ints:
    """Return the row of each item of a ragged array that has no empty row."""
    begins = np.zeros(offsets[-1], np.int32)
    begins[offsets[1:-1]] = 1
    return np.cumsum(begins, out=begins)


def stable_order(values: Ints) -> Ints:
    """`np.argsort(values, kind="stable")`, several times as fast: it sorts values and positions
    as one number, for which numpy has vector instructions.
    """
    if (values[1:] >= values[:-1]).all():
        return np.arange(len(values))
    least, position_bits = values.min(), len(values).bit_length()
    lost_bits = max((int(values.max()) - int(least)).bit_length() + position_bits - 64, 0)
    packed = np.subtract(values, least, dtype=np.uint64, casting="unsafe")
    packed >>= lost_bits
    packed <<= position_bits
    packed |= np.arange(len(values), dtype=np.uint64)
    packed.sort()
    packed &= (1 << position_bits) - 1
    order: Ints = packed.view(np.int64)
    if lost_bits and ((nearly := values.take(order))[1:] < nearly[:-1]).any():
        return order.take(np.argsort(nearly, kind="stable"))
    return order


def top(values: Floats, limit: int) -> list[int]:
    """Return the positions of the highest values above zero, highest first."""
    positive = np.flatnonzero(values > 0)
    keys = -values.take(positive).round(9)
    if len(keys) > limit:
        near = np.flatnonzero(keys <= np.partition(keys, limit)[limit])
        positive, keys = positive[near], keys[near]
    return list(positive[np.argsort(keys, kind="stable")[:limit]].tolist())


def number_keys(keys: Iterable[Hashable]) -> Ints:
    """Number equal keys alike, in order of first appearance."""
    numbers: dict[Hashable, int] = {}
    return np.array([numbers.setdefault(key, len(numbers)) for key in keys], np.int64)


def cap_weights(counts: Ints, cap: float) -> Floats:
    """Return the weight under which each of `counts` items together count for `cap` at most."""
    weights: Floats = np.minimum(cap / counts, 1)
    return weights


def mixed(values: Ints) -> Ints:
    """A hash that is the same in every process and release, as that of polars is not."""
    values = values * np.uint64(0x9E3779B97F4A7C15)
    return (values ^ values >> 32) * np.uint64(0xD6E8FEB86659FD93)
