"""Compiled searches in a buffer of text. A range is `text[at:end]`."""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from visitprofiles.arrays import Ints
from visitprofiles.kernels import byte_kernel, inlined
from visitprofiles.logs.scanning.words import STRIDE, byte_at, distance_to

Text: TypeAlias = NDArray[np.uint8]

NEWLINE, SPACE, QUOTE, BACKSLASH = b'\n "\\'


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
        quote = find(text, np.intp(QUOTE), at, end)  # type: ignore[arg-type]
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
    for owner in range(len(ranges)):
        at, limit = ranges[owner, 0], ranges[owner, 1]
        while True:
            end = newline = find(text, np.intp(NEWLINE), at, limit)  # type: ignore[arg-type]
            if end - at >= 3 and text[at] == 0xEF and text[at + 1] == 0xBB:
                at += 3
            while at < end and text[at] <= SPACE:
                at += 1
            while at < end and text[end - 1] <= SPACE:
                end -= 1
            if count < len(lines):
                lines[count, 0], lines[count, 1], lines[count, 2] = at, end, owner
            count += 1
            at = newline + 1
            if at >= limit:
                break
    return count
