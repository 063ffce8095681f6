"""A batch of lines as places in one buffer, so that no field is copied until it is needed."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self, cast, overload

import numpy as np
from numpy.typing import NDArray

from visitprofiles.arrays import Ints
from visitprofiles.logs.formats.fields import Field
from visitprofiles.logs.scanning.intrinsics import STRIDE
from visitprofiles.logs.scanning.searching import Text, split_lines

Items = Sequence[bytes | None]
"""Kafka messages or blocks of a file. Each holds any number of whole lines."""

PADDING = STRIDE
"""Bytes before and after the text. So no field starts at 0, and any can be read in strides.

Around `PackedItems` they can have any value.
"""


@dataclass
class Lines:
    text: Text
    places: Ints
    """[line, (start, end, which item)]"""
    kinds: Ints
    """[line, (format, envelope)]. A negative format is an outcome."""
    spans: Ints
    """[line, field, (start, end)]. Zeros where the format does not log the field.

    An empty span or a dash means that the client sent none.
    """
    stamps: Ints
    """See `times`. Once a scan has ended, all are in UTC."""
    is_event: NDArray[np.bool_]
    """Whether the line is an application's own JSON event, and not from a server's log."""

    @classmethod
    def split(cls, text: Text, ranges: Ints) -> Self:
        """Return the lines in `ranges` [n, (start, end)] of the text, with nothing read yet."""
        room = len(ranges) + int(ranges[-1, 1] - ranges[0, 0]) // 64
        places = np.empty((room, 3), np.int64)
        if (count := split_lines(text, ranges, places)) > room:
            places = np.empty((count, 3), np.int64)
            split_lines(text, ranges, places)
        kinds, spans = np.empty((count, 2), np.int16), np.zeros((count, len(Field), 2), np.uint32)
        stamps, is_event = np.empty(count, np.int64), np.zeros(count, bool)
        return cls(text, places[:count], kinds, spans, stamps, is_event)

    def __len__(self) -> int:
        return len(self.places)

    @property
    def formats(self) -> Ints:
        return self.kinds[:, 0]

    @property
    def owners(self) -> Ints:
        return self.places[:, 2]

    @property
    def times_ms(self) -> Ints:
        """In UTC. Only those of recognised lines mean anything."""
        return self.stamps >> 1

    @property
    def arrays(self) -> tuple[NDArray[Any], ...]:
        return self.places, self.kinds, self.spans, self.stamps, self.is_event

    def own_text(self) -> None:
        """Call this before changing the text. A view of another array is the caller's."""
        if isinstance(self.text.base, np.ndarray):
            self.text = self.text.copy()

    def take(self, rows: Ints) -> Self:
        return type(self)(self.text, *(array.take(rows, axis=0) for array in self.arrays))

    def merge(self, other: Self) -> Self:
        """Return the lines of both, in the order of the text."""
        pairs = zip(self.arrays, other.arrays, strict=True)
        both = type(self)(self.text, *map(np.concatenate, pairs))
        return both.take(np.argsort(both.places[:, 0], kind="stable"))

    def value(self, row: int, field: Field) -> bytes:
        start, end = self.spans[row, field]
        return self.text[start:end].tobytes()


@dataclass(frozen=True)
class PackedItems(Sequence[bytes]):
    """Items that lie in one buffer, so that no Python object is made for each."""

    text: Text
    ranges: Ints
    """[item, (start, end)], in the order of the text."""

    def __len__(self) -> int:
        return len(self.ranges)

    @overload
    def __getitem__(self, index: int) -> bytes: ...
    @overload
    def __getitem__(self, index: slice) -> "PackedItems": ...
    def __getitem__(self, index: int | slice) -> "bytes | PackedItems":
        if isinstance(index, slice):
            return PackedItems(self.text, self.ranges[index])
        return self.text[slice(*self.ranges[index])].tobytes()


def lengths_of(items: Items) -> Ints:
    if isinstance(items, PackedItems):
        return items.ranges[:, 1] - items.ranges[:, 0]
    try:
        return np.fromiter(map(len, cast(Sequence[bytes], items)), np.int64, len(items))
    except TypeError:
        return lengths_of([item or b"" for item in items])


def join(items: Items, lengths: Ints) -> tuple[Text, Ints]:
    """Return the items in one padded buffer, which may be their own, and each one's range."""
    padding = bytes(PADDING)
    if isinstance(items, PackedItems):
        start, end = items.ranges[0, 0], items.ranges[-1, 1]
        ranges = items.ranges + (PADDING - start)
        if start >= PADDING and end + PADDING <= len(items.text) and items.text.flags.writeable:
            return items.text[start - PADDING : end + PADDING], ranges
        parts = [items.text[start:end].data]
    else:
        parts, ranges = filter(None, items), np.empty((len(items), 2), np.int64)  # type: ignore[assignment]
        ranges[:, 1] = lengths.cumsum() + PADDING
        ranges[:, 0] = ranges[:, 1] - lengths
    return np.frombuffer(bytearray().join([padding, *parts, padding]), np.uint8), ranges
