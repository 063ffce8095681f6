"""Takes the records out of Kafka's record batches, without a Python object for each."""

import struct
import weakref
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import cramjam
import numpy as np
from aiokafka import codec
from aiokafka.errors import CorruptRecordException

from visitprofiles.arrays import Ints
from visitprofiles.kernels import byte_kernel, inlined
from visitprofiles.logs.scanning.lines import PADDING, PackedItems
from visitprofiles.logs.scanning.searching import Text

_HEADER = struct.Struct("!q13xh4xqq14xi")
"""Of a batch in format 2: its first offset, attributes, first and latest time, and records."""
_CODEC_BITS, _BROKERS_TIME = 0b111, 0b1000
_DECOMPRESS: dict[int, Callable[[memoryview], Any]] = {
    0: lambda records: records,
    1: cramjam.gzip.decompress,
    2: codec.snappy_decode,  # Java's clients wrap snappy in a framing of their own.
    3: cramjam.lz4.decompress,
    4: cramjam.zstd.decompress,
}
_SMALLEST_RECORD_BYTES = 7
_LONGEST_VARINT_BYTES = 10
_TAIL_BYTES = max(6 * _LONGEST_VARINT_BYTES, PADDING)
"""Room after the text, so that the kernel can finish a record's numbers before it checks them."""
_OFFSET, _TIME, _HAS_OWN_TIMES, _COUNT, _START, _END = range(6)
"""The columns of the table of batches."""
_spare_memory: deque[memoryview] = deque(maxlen=4)
"""Buffers that are free again. The page faults of a new one cost ten times what filling it does."""
_MAX_SPARE_BYTES = 64 << 20
"""A buffer that a freak batch has grown past this is given back to the system."""


class RecordColumns(NamedTuple):
    values: PackedItems
    """A null value is empty."""
    times_ms: Ints
    offsets: Ints

    @property
    def text_bytes(self) -> int:
        ranges = self.values.ranges
        return int(ranges[-1, 1] - ranges[0, 0]) if len(ranges) else 0


class RecordBuffer:
    """The records of several partitions, decompressed into one text."""

    def __init__(self) -> None:
        try:
            self._memory = _spare_memory.pop()
        except IndexError:
            self._memory = np.empty(PADDING + _TAIL_BYTES, np.uint8).data
        self._end = PADDING
        self._parts = [(np.empty((0, 2), np.int64), *np.empty((2, 0), np.int64))]

    def add(self, batches: Sequence[bytes | memoryview], first_offset: int) -> int:
        """Add the records of whole batches from `first_offset` on, and return how many."""
        rows = [self._decompress(memoryview(batch)) for batch in batches]
        table = np.array(rows, np.int64).reshape(-1, _END + 1)
        count = int(table[:, _COUNT].sum())
        ranges, (times_ms, offsets) = np.empty((count, 2), np.int64), np.empty((2, count), np.int64)
        if not _find_records(np.asarray(self._memory), table, ranges, times_ms, offsets):
            raise CorruptRecordException(f"a damaged record after offset {first_offset}")
        first = int(offsets.searchsorted(first_offset))
        self._parts.append((ranges[first:], times_ms[first:], offsets[first:]))
        return count - first

    def finish(self) -> RecordColumns:
        """Return all records. Their memory is used again once nothing refers to it."""
        text = np.asarray(self._memory)
        if len(text) <= _MAX_SPARE_BYTES:
            weakref.finalize(text, _spare_memory.append, self._memory)
        del self._memory
        ranges, times_ms, offsets = map(np.concatenate, zip(*self._parts, strict=True))
        return RecordColumns(PackedItems(text, ranges), times_ms, offsets)

    def _decompress(self, batch: memoryview) -> tuple[int, ...]:
        """Append a batch's records to the text, and return its row of the table of batches."""
        offset, attributes, first_ms, latest_ms, count = _HEADER.unpack_from(batch)
        try:
            body = memoryview(_DECOMPRESS[attributes & _CODEC_BITS](batch[_HEADER.size :]))
        except (KeyError, cramjam.DecompressionError):
            raise CorruptRecordException(f"unreadable compression at offset {offset}") from None
        if not 0 <= count <= len(body) // _SMALLEST_RECORD_BYTES:
            raise CorruptRecordException(f"a wrong count of records at offset {offset}")
        start, end = self._end, self._end + len(body)
        if end + _TAIL_BYTES > len(self._memory):
            larger = np.empty(2 * end + _TAIL_BYTES, np.uint8).data
            larger[:start] = self._memory[:start]
            self._memory = larger
        self._memory[start:end], self._end = body, end
        is_own = not attributes & _BROKERS_TIME
        return offset, first_ms if is_own else latest_ms, is_own, count, start, end


@inlined
def _varint(text: Text, at: int) -> tuple[int, int]:
    """Return the zigzag-coded number at `at`, and where it ends."""
    value = shift = 0
    while True:
        value |= (text[at] & 0x7F) << shift
        at, shift = at + 1, shift + 7
        if text[at - 1] < 0x80 or shift >= 7 * _LONGEST_VARINT_BYTES:
            return (value >> 1) ^ -(value & 1), at


@byte_kernel
def _find_records(text: Text, batches: Ints, ranges: Ints, times_ms: Ints, offsets: Ints) -> bool:
    """Note where each record's value lies. Return False if a length leads outside its batch."""
    record = 0
    for batch in range(len(batches)):
        at, batch_end = batches[batch, _START], batches[batch, _END]
        for _ in range(batches[batch, _COUNT]):
            length, at = _varint(text, at)
            end = at + length
            time_delta, at = _varint(text, at + 1)
            offset_delta, at = _varint(text, at)
            key_bytes, at = _varint(text, at)
            if length > batch_end or end > batch_end or key_bytes > end - at:
                return False
            value_bytes, at = _varint(text, at + max(key_bytes, 0))
            if max(value_bytes, 0) > end - at:
                return False
            ranges[record, 0], ranges[record, 1] = at, at + max(value_bytes, 0)
            times_ms[record] = batches[batch, _TIME] + time_delta * batches[batch, _HAS_OWN_TIMES]
            offsets[record] = batches[batch, _OFFSET] + offset_delta
            record, at = record + 1, end
    return True
