"""Finds numbers among others. numpy and polars take five times as long for it."""

import secrets

import numpy as np

from visitprofiles.arrays import Bools, Ints
from visitprofiles.kernels import byte_kernel

_SPREAD = np.uint64(secrets.randbits(64) | 1)
"""It is random, so that no client can choose keys that collide. No result depends on it."""


def positions_in(keys: Ints, wanted: Ints) -> Ints:
    """Return where each of `wanted` first occurs in `keys`, or -1."""
    if not len(keys) or not len(wanted):
        return np.full(len(wanted), -1, np.int32)
    bits, is_same = len(keys).bit_length() + 1, wanted is keys
    slots, shift, keys = np.full(1 << bits, -1, np.int32), np.uint64(64 - bits), _read_only(keys)
    for sought in [keys] if is_same else [keys, _read_only(wanted)]:
        found = np.empty(len(sought), np.int32)
        _look_up(keys, sought, sought is keys, slots, _SPREAD, shift, found)
    return found


def numbered(keys: Ints) -> Ints:
    """Number equal keys alike, from 0 in order of first appearance."""
    firsts = positions_in(keys, keys)
    return (np.cumsum(firsts == np.arange(len(keys)), dtype=np.int32) - 1).take(firsts)


def is_among(values: Ints, others: Ints) -> Bools:
    return positions_in(others, values) >= 0


def _read_only(values: Ints) -> Ints:
    """One type of array, so that the kernel is compiled once."""
    view = np.ascontiguousarray(values, np.uint64).view()
    view.flags.writeable = False
    return view


@byte_kernel
def _look_up(
    keys: Ints,
    sought: Ints,
    adds: bool,  # whether `sought` are the keys, and each new one goes into `slots`
    slots: Ints,  # a hash table of positions in `keys`
    spread: np.uint64,
    shift: np.uint64,
    found: Ints,
) -> None:
    mask = len(slots) - 1
    for at in range(len(sought)):  # Apart, this runs on vectors.
        mixed = sought[at] * spread
        found[at] = np.intp((mixed ^ mixed >> np.uint64(32)) * spread >> shift)
    for at in range(len(sought)):
        slot = found[at]
        while slots[slot] >= 0 and keys[slots[slot]] != sought[at]:
            slot = (slot + 1) & mask
        if adds and slots[slot] < 0:
            slots[slot] = at
        found[at] = slots[slot]
