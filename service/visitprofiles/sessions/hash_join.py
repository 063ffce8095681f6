"""Finds numbers among others. numpy and polars take five times as long for it."""

import numpy as np

from visitprofiles.arrays import Bools, Ints
from visitprofiles.kernels import byte_kernel

_SPREAD = np.uint64(0x9E3779B97F4A7C15)


def positions_in(keys: Ints, wanted: Ints) -> Ints:
    """Return where each of `wanted` first occurs in `keys`, or -1.

    So `positions_in(keys, keys)` gives equal keys one number, below `len(keys)`.
    """
    found = np.full(len(wanted), -1, np.int32)
    if len(keys) and len(wanted):
        bits = len(keys).bit_length() + 1
        slots = np.full(1 << bits, -1, np.int32)
        _look_up(_read_only(keys), _read_only(wanted), slots, np.uint64(64 - bits), found)
    return found


def is_among(values: Ints, others: Ints) -> Bools:
    return positions_in(others, values) >= 0


def _read_only(values: Ints) -> Ints:
    """One type of array, so that the kernel is compiled once."""
    view = np.ascontiguousarray(values, np.uint64).view()
    view.flags.writeable = False
    return view


@byte_kernel
def _look_up(keys: Ints, wanted: Ints, slots: Ints, shift: np.uint64, found: Ints) -> None:
    mask = len(slots) - 1
    for at in range(len(keys)):
        slot = np.intp(keys[at] * _SPREAD >> shift)
        while slots[slot] >= 0 and keys[slots[slot]] != keys[at]:
            slot = (slot + 1) & mask
        if slots[slot] < 0:
            slots[slot] = at
    for at in range(len(wanted)):
        slot = np.intp(wanted[at] * _SPREAD >> shift)
        while slots[slot] >= 0 and keys[slots[slot]] != wanted[at]:
            slot = (slot + 1) & mask
        found[at] = slots[slot]
