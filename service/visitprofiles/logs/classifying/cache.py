"""Caches the verdict on each distinct combination of a line's fields, up to a fixed number."""

import inspect
import secrets
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from visitprofiles.arrays import Ints
from visitprofiles.kernels import byte_kernel
from visitprofiles.logs.formats.fields import Field
from visitprofiles.logs.scanning.intrinsics import byte_at, first_bytes, folded_product, word_at
from visitprofiles.logs.scanning.lines import Lines
from visitprofiles.logs.scanning.searching import SPACE, Text
from visitprofiles.logs.views import NUMBER_COLUMNS

VERDICT = np.dtype(
    [
        ("outcome", "u1"),  # What the request amounts to
        ("refusal", "u1"),  # The outcome of a client who is no visitor
        ("tagged", "u1"),  # The channel that the URL names, which beats the referrer's
        ("stand_in", "u1"),  # Whose address stands in for the client's
        *sorted(NUMBER_COLUMNS.items(), key=lambda column: -column[1].itemsize),
    ],
    align=True,
)
"""One word of notes to the parser, then a row of the views. A verdict fills only its own columns,
so a line's row is the bitwise OR of its verdicts."""

Columns: TypeAlias = Mapping[str, Any]
"""Values by a name in VERDICT. One more, under `page` or any other name, can be text."""

_NUMBERS = frozenset(VERDICT.names or ())
_MAX_TEXT_BYTES = 64 << 20
_DASH, _DELETE = b"-\x7f"


class Found(NamedTuple):
    """The verdict on the nth line asked for is `verdicts[entries[n]]`, and likewise its text."""

    entries: Ints
    verdicts: NDArray[np.void]
    texts: NDArray[np.object_]

    def taken(self) -> tuple[NDArray[np.void], NDArray[np.object_]]:
        """Return a copy of each line's verdict and text."""
        return self.verdicts.take(self.entries), self.texts.take(self.entries)


class VerdictCache:
    """Calls `classify` for the lines whose `fields` hold values that it has not seen lately.

    At `capacity` the cache is emptied. Threads can share it.
    """

    _table: Ints
    _verdicts: NDArray[np.void]
    _texts: NDArray[np.object_]
    _size: int
    _text_bytes: int

    def __init__(
        self, classify: Callable[[Lines, Ints], Columns], fields: Sequence[Field], capacity: int
    ) -> None:
        self._classify, self.fields, self._capacity = classify, fields, capacity
        self._numbers = np.array(fields)
        self._seeds = np.frombuffer(secrets.token_bytes(24), np.uint64).copy()
        self._lock = threading.Lock()
        self._clear()

    @classmethod
    def of_values(cls, classify: Callable[..., Any], capacity: int) -> Self:
        """Cache a function whose parameters are named for `Field`s, and which gives a named tuple.

        To it, an absent field is empty, and an empty one is a dash.
        """
        fields = [Field[name.upper()] for name in inspect.signature(classify).parameters]

        def classify_each(lines: Lines, rows: Ints) -> Columns:
            verdicts = list(map(classify, *field_values(lines, rows, fields)))
            return dict(zip(verdicts[0]._fields, zip(*verdicts, strict=True), strict=True))

        return cls(classify_each, fields, capacity)

    def look_up(self, lines: Lines, rows: Ints) -> Found:
        entries, new = np.empty((2, len(rows)), np.int64)
        _hash_fields(lines.text, lines.spans, rows, self._numbers, self._seeds, entries)
        with self._lock:
            if self._size + len(rows) >= self._capacity or self._text_bytes > _MAX_TEXT_BYTES:
                self._clear()
            if self._size + len(rows) > len(self._verdicts):
                self._grow(1 << (self._size + len(rows) - 1).bit_length())
            if count := _find_entries(self._table, self._size, entries, new):
                self._add(lines, rows[new[:count]])
            return Found(entries, self._verdicts, self._texts)

    def _add(self, lines: Lines, rows: Ints) -> None:
        # Until the verdicts are in, the cache counts as full: a failure then leaves none behind.
        added, self._size = slice(self._size, self._size + len(rows)), self._capacity
        for name, values in self._classify(lines, rows).items():
            if name in _NUMBERS:
                self._verdicts[name][added] = values
            else:
                if len(self._texts) < len(self._verdicts):
                    room = len(self._verdicts) - len(self._texts)
                    self._texts = np.append(self._texts, np.empty(room, object))
                self._texts[added] = np.fromiter(values, object)
                self._text_bytes += sum(map(len, values))
        self._size = added.stop

    def _grow(self, room: int) -> None:
        """Small arrays cost fewer page faults, and stay in the processor's cache."""
        verdicts = np.zeros(room, VERDICT)
        verdicts.view(np.uint64)[: self._verdicts.nbytes // 8] = self._verdicts.view(np.uint64)
        (used,), digests = self._table[:, 0].nonzero(), np.empty(self._size, np.int64)
        digests[self._table[used, 1]] = self._table[used, 0]
        self._table, self._verdicts = np.zeros((2 * room, 2), np.int64), verdicts
        _find_entries(self._table, 0, digests, np.empty_like(digests))

    def _clear(self) -> None:
        """The arrays are new, as another thread may still read the old ones."""
        self._table, self._verdicts = np.zeros((2, 2), np.int64), np.zeros(1, VERDICT)
        self._texts = np.empty(0, object)
        self._size, self._text_bytes = 0, 0


def field_values(lines: Lines, rows: Ints, fields: list[Field]) -> list[list[bytes]]:
    """Return each field's values in `rows`."""
    values = joined_values(lines, rows, fields).split(b"\0")
    return [values[at * len(rows) : (at + 1) * len(rows)] for at in range(len(fields))]


def joined_values(lines: Lines, rows: Ints, fields: list[Field]) -> bytes:
    """Return the values field by field, each ended by a NUL, with DEL for control characters."""
    spans = lines.spans[rows[None, :], np.array(fields)[:, None]].reshape(-1, 2)
    joined = np.empty(int((spans[:, 1] - spans[:, 0]).sum()) + spans.size, np.uint8)
    return joined[: _join_values(lines.text, spans, joined)].tobytes()


@byte_kernel
def _hash_fields(
    text: Text, spans: Ints, rows: Ints, fields: Ints, seeds: Ints, digests: Ints
) -> None:
    """Write a 64-bit hash of each row, which secret seeds keep clients from making collide."""
    start, for_text, for_length = seeds[0], seeds[1], seeds[2]
    for position in range(len(rows)):
        row, state = np.uintp(rows[position]), start
        for place in range(len(fields)):
            field = np.uintp(fields[place])
            at = np.intp(spans[row, field, 0])
            if at:
                left = spans[row, field, 1] - at
                state = folded_product(np.uint64(left << 8 | place) ^ for_length, state)
                while left > 16:
                    low, high = word_at(text, at), word_at(text, at + 8)
                    state = folded_product(low ^ for_text, high ^ state)
                    at, left = at + 16, left - 16
                low = first_bytes(word_at(text, at), left)
                high = first_bytes(word_at(text, at + 8), left - 8)
                state = folded_product(low ^ for_text, high ^ state)
        digests[position] = state | np.uint64(1)


@byte_kernel
def _find_entries(table: Ints, size: int, digests: Ints, new: Ints) -> int:
    """Replace each digest with its entry's number, in the hash table [slot, (digest, number)].

    New entries are numbered from `size`. Return how many, with their positions in `new`.
    """
    count, mask = 0, len(table) - 1
    for position in range(len(digests)):
        digest = digests[position]
        slot = (digest >> 24) & mask
        while table[slot, 0] and table[slot, 0] != digest:
            slot = (slot + 1) & mask
        if not table[slot, 0]:
            table[slot, 0], table[slot, 1], new[count] = digest, size + count, position
            count += 1
        digests[position] = table[slot, 1]
    return count


@byte_kernel
def _join_values(text: Text, spans: Ints, joined: Text) -> int:
    """Copy the text of each span, and a NUL after it. Return the length of it all."""
    to = 0
    for item in range(len(spans)):
        start, end = np.intp(spans[item, 0]), spans[item, 1]
        for at in range(end - start):
            byte = byte_at(text, start + at)
            joined[np.uintp(to + at)] = byte if byte >= SPACE else _DELETE
        to += end - start
        if start and start == end:
            joined[to] = _DASH
            to += 1
        joined[to] = 0
        to += 1
    return to
