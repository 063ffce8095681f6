"""Compiled searches in a buffer of text. A range is `text[at:end]`."""

from collections.abc import Iterable
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from visitprofiles.arrays import Ints
from visitprofiles.kernels import byte_kernel, inlined
from visitprofiles.logs.scanning.intrinsics import STRIDE, byte_at, distance_to

Text: TypeAlias = NDArray[np.uint8]


def codes(characters: Iterable[int]) -> list[int]:
    """Return them as numpy's integers. numba compiles a function anew for each of Python's."""
    return list(np.array(list(characters), np.intp))


NEWLINE, SPACE, QUOTE, BACKSLASH = codes(b'\n "\\')


@inlined
def span_of(spans: Ints, row: int, field: int) -> tuple[int, int]:
    """Return where a line's field starts and ends, in the integers that the searches take."""
    return np.intp(spans[row, field, 0]), np.intp(spans[row, field, 1])  # type: ignore[return-value]


@inlined
def find(text: Text, byte: int, at: int, end: int) -> int:
    """Return where `byte` first occurs, or `end`."""
    while at < end:
        distance: int = distance_to(text, at, byte)
        if distance < STRIDE:
            return at + distance if at + distance < end else end
        at += STRIDE
    return end


@inlined
def find_quote(text: Text, at: int, end: int) -> int:
    """Return where the first quote is that no backslash escapes, or `end`."""
    while True:
        quote = find(text, QUOTE, at, end)
        before = quote
        while byte_at(text, before - 1) == BACKSLASH and before > at:
            before -= 1
        if (quote - before) & 1 == 0 or quote == end:
            return quote
        at = quote + 1


@byte_kernel
def split_lines(text: Text, ranges: Ints, lines: Ints) -> int:
    """Write (start, end, which range) for the lines of `ranges`, as far as there is room.

    Return how many there are. White space and byte-order marks around a line are left out.
    """
    count = 0
    for item in range(len(ranges)):
        at, limit = ranges[item, 0], ranges[item, 1]
        while True:
            end = newline = find(text, NEWLINE, at, limit)
            if end - at >= 3 and text[at] == 0xEF and text[at + 1] == 0xBB:
                at += 3
            while at < end and text[at] <= SPACE:
                at += 1
            while at < end and text[end - 1] <= SPACE:
                end -= 1
            if count < len(lines):
                lines[count, 0], lines[count, 1], lines[count, 2] = at, end, item
            count += 1
            at = newline + 1
            if at >= limit:
                break
    return count
