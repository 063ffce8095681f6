"""Reads times by their styles, and places those that name no zone.

A stamp is twice the milliseconds since 1970, plus one if the time named no zone.
"""

from datetime import datetime, timedelta
from functools import lru_cache
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import numpy as np

from visitprofiles.arrays import Ints
from visitprofiles.errors import UserError
from visitprofiles.kernels import inlined
from visitprofiles.logs.formats.time_styles import COMMON_LOG, MONTHS, parts_of
from visitprofiles.logs.scanning.intrinsics import byte_at, word_at
from visitprofiles.logs.scanning.searching import SPACE, Text

NO_STAMP = -1

_ZERO, _DOT, _COMMA, _COLON, _PLUS, _MINUS, _Z, _A, _P, _SEPARATOR = b"0.,:+-Zap?"
_LOWER_CASE = 0x20
_UTC, _GMT = int.from_bytes(b"utc"), int.from_bytes(b"gmt")
_MONTHS = np.array([int.from_bytes(name.lower().encode(), "little") for name in MONTHS])
_MONTH_STARTS = np.arange("1970-01", "2200-02", dtype="M8[M]").astype("M8[D]").astype(np.int64)

_DIRECTIVES = "YyMSmdHIbapfzZs"
_YEAR, _SHORT_YEAR, _MINUTE, _SECOND, _MONTH, _DAY, _HOUR, _HALF_DAY_HOUR = range(128, 136)
_MONTH_NAME, _WEEKDAY, _HALF_DAY, _FRACTION, _OFFSET, _ZONE_NAME, _EPOCH = range(136, 143)
"""The codes of `_DIRECTIVES`. Those below 128 are characters that stand for themselves."""
_CLOCK, _CLOCK_PARTS = 143, bytes([_HOUR, _COLON, _MINUTE, _COLON, _SECOND])
"""Comes before those parts, to read them in one go where they have eight bytes."""
_COMMON_LOG, _COMMON_LOG_BYTES = 144, len("10/Oct/2000:13:55:36 -0700")
"""The same for the whole of that style, which takes a third of the time so."""
_LOWEST = np.array(list(b"00/Aaa/0000:00:00:00 +0000".ljust(32, b"\0")), np.uint8)
_SPREAD = np.array(list(b"99/Zzz/9999:99:99:99 -9999".ljust(32, b"\xff")), np.uint8) - _LOWEST
"""The range of each of those bytes. A length of 32 lets the processor check all at once."""
_NO_OFFSET, _BAD_OFFSET = 10_000, 20_000

_QUARTER_HOUR_MS = 900_000
"""Clocks change only at multiples of this."""
_DISORDER_MS = 120_000
"""How far back a line may be dated from the one before it: some servers log a request's start."""


@lru_cache(16)
def compile_styles(styles: tuple[str, ...]) -> bytes:
    """Return the length and the codes of each style, and then a zero."""
    compiled = b""
    for style in styles:
        parts = parts_of(style)
        codes = bytes(128 + _DIRECTIVES.index(part[1]) if part[1:] else ord(part) for part in parts)
        codes = codes.replace(_CLOCK_PARTS, bytes([_CLOCK]) + _CLOCK_PARTS, 1)
        codes = bytes([_COMMON_LOG]) * (style == COMMON_LOG) + codes
        compiled += bytes([len(codes)]) + codes
    return compiled + b"\0"


@inlined
def _digits(text: Text, at: int, end: int) -> tuple[int, int]:
    """Return the number that starts at `at`, and where it ends."""
    value = 0
    while at < end and _ZERO <= byte_at(text, at) <= _ZERO + 9:
        value = value * 10 + byte_at(text, at) - _ZERO
        at += 1
    return value, at


@inlined
def _pair(text: Text, at: int) -> int:
    """Return the number that two digits make, or else one too large for a clock."""
    tens, ones = byte_at(text, at) - _ZERO, byte_at(text, at + 1) - _ZERO
    return tens * 10 + ones if 0 <= tens <= 9 and 0 <= ones <= 9 else 99


@inlined
def _word(text: Text, start: int, end: int) -> tuple[int, int]:
    """Return a word's first three letters, in lower case and as one number, and where it ends."""
    value, at = 0, start
    while at < end and _A <= text[at] | _LOWER_CASE < _A + 26:
        if at < start + 3:
            value = value << 8 | text[at] | _LOWER_CASE
        at += 1
    return value, at


@inlined
def _milliseconds(text: Text, at: int, end: int) -> tuple[int, int]:
    """Read the fraction of a second, if one starts at `at`."""
    if at + 1 < end and (text[at] == _DOT or text[at] == _COMMA):
        value, stop = _digits(text, at + 1, min(at + 4, end))
        if stop > at + 1:
            scale = 100 if stop == at + 2 else 10 if stop == at + 3 else 1
            return value * scale, _digits(text, stop, end)[1]
    return 0, at


@inlined
def _offset(text: Text, start: int, end: int, skips_names: bool) -> tuple[int, int]:
    """Return the minutes ahead of UTC of a zone at `start`, and where it ends."""
    if start < end and text[start] == _Z:
        return 0, start + 1
    at = start + (start < end and text[start] == SPACE)
    name, sign = _word(text, at, end)
    if sign > at and not (sign == at + 3 and name in (_UTC, _GMT)):
        return _NO_OFFSET, sign if skips_names else start
    hours, stop = _digits(text, sign + 1, min(end, sign + 3))
    if stop != sign + 3 or not (text[sign] == _PLUS or text[sign] == _MINUS):
        return (0, sign) if sign > at else (_NO_OFFSET, start)
    stop += stop < end and text[stop] == _COLON
    minutes, stop = _digits(text, stop, min(end, stop + 2))
    return _minutes_ahead(byte_at(text, sign), hours, minutes), stop


@inlined
def _minutes_ahead(sign: int, hours: int, minutes: int) -> int:
    if hours > 14 or minutes >= 60:
        return _BAD_OFFSET
    return (hours * 60 + minutes) * (1 if sign == _PLUS else -1)


@inlined
def _month(word: int) -> int:
    """Return the number of the month whose name starts a word, or 0."""
    month, name = 12, np.intp(word) & 0xFFFFFF | _LOWER_CASE * 0x010101
    while month and _MONTHS[month - 1] != name:
        month -= 1
    return month


@inlined
def _is_common_log(text: Text, at: int) -> bool:
    """Whether each of the next bytes is of the kind that COMMON_LOG usually has there."""
    fits = True
    for place in range(len(_LOWEST)):
        fits &= np.uint8(byte_at(text, at + place) - _LOWEST[place]) <= _SPREAD[place]
    return fits and byte_at(text, at + 21) != _COMMA


@inlined
def _epoch(text: Text, start: int, end: int) -> tuple[int, int]:
    number, at = _digits(text, start, min(end, start + 19))
    fraction, at = _milliseconds(text, at, end)
    ms = number * 1000 + fraction if 0 < number < 10**10 else number
    while ms >= 10**13:
        ms //= 1000
    return (ms * 2 if ms >= 10**11 else NO_STAMP), at


@inlined
def _read_style(text: Text, at: int, end: int, codes: Text, first: int) -> tuple[int, int]:
    year = month = day = hour = minute = second = ms = 0
    offset = _NO_OFFSET
    place, last = first, first + codes[first]
    while place < last:
        place += 1
        code = byte_at(codes, place)
        if code == _COMMON_LOG:
            if at + _COMMON_LOG_BYTES <= end and _is_common_log(text, at):
                day, month = _pair(text, at), _month(word_at(text, at + 3))
                year = _pair(text, at + 7) * 100 + _pair(text, at + 9)
                hour, minute = _pair(text, at + 12), _pair(text, at + 15)
                second, sign = _pair(text, at + 18), byte_at(text, at + 21)
                offset = _minutes_ahead(sign, _pair(text, at + 22), _pair(text, at + 24))
                at += _COMMON_LOG_BYTES
                break
        elif code == _CLOCK:
            if at + 8 <= end and byte_at(text, at + 2) == _COLON == byte_at(text, at + 5):
                hour, minute, second = _pair(text, at), _pair(text, at + 3), _pair(text, at + 6)
                at, place = at + 8, place + 5
        elif code < _YEAR:
            if at >= end or not (
                text[at] == code or (code == _SEPARATOR and not _ZERO <= text[at] <= _ZERO + 9)
            ):
                return NO_STAMP, at
            at += 1
            while code == SPACE and at < end and text[at] == SPACE:
                at += 1
        elif code < _MONTH_NAME:
            width = 4 if code == _YEAR else 2
            number, stop = _digits(text, at, min(end, at + width))
            if stop - at < (width if code < _MONTH else 1):
                return NO_STAMP, at
            at = stop
            if code <= _SHORT_YEAR:
                year = number if code == _YEAR else number + (1900 if number >= 70 else 2000)
            elif code == _MONTH:
                month = number
            elif code == _DAY:
                day = number
            elif code == _MINUTE:
                minute = number
            elif code == _SECOND:
                second = number
            else:
                hour = number if code == _HOUR else hour + number % 12
        elif code < _FRACTION:
            name, stop = _word(text, at, end)
            if stop < at + 2:
                return NO_STAMP, at
            if code == _MONTH_NAME:
                month = _month(word_at(text, at)) if stop > at + 2 else 0
                stop += stop < end and text[stop] == _DOT and codes[place + 1] != _DOT
            elif code == _HALF_DAY and name >> 8 == _P:
                hour += 12
            at = stop
        elif code == _FRACTION:
            ms, at = _milliseconds(text, at, end)
        elif code == _EPOCH:
            return _epoch(text, at, end)
        else:
            offset, at = _offset(text, at, end, code == _ZONE_NAME)
    if not (1970 <= year < 2200 and 1 <= month <= 12 and hour < 24 and minute < 60 and second < 61):
        return NO_STAMP, at
    index = (year - 1970) * 12 + month
    days = _MONTH_STARTS[index - 1] + day - 1
    minutes = (days * 24 + hour) * 60 + minute - (0 if offset == _NO_OFFSET else offset)
    if day < 1 or days >= _MONTH_STARTS[index] or offset == _BAD_OFFSET or minutes < 0:
        return NO_STAMP, at
    return ((minutes * 60 + second) * 1000 + ms) * 2 + (offset == _NO_OFFSET), at


@inlined
def read_time(text: Text, start: int, end: int, styles: Text) -> tuple[int, int]:
    """Return the stamp by the first of the compiled styles that fits, and where the time ends."""
    first = np.intp(0)
    while styles[first]:
        stamp, at = _read_style(text, start, end, styles, first)  # type: ignore[arg-type]
        if stamp != NO_STAMP:
            return stamp, at
        first += styles[first] + 1
    return NO_STAMP, start


class LocalTimes:
    """Turns times that name no zone into UTC. It must see the lines in the order of their log."""

    def __init__(self, time_zone: str) -> None:
        try:
            self._zone = ZoneInfo(time_zone)
        except (ZoneInfoNotFoundError, ValueError, OSError):
            raise UserError(
                f"time_zone is {time_zone!r}. Give a name such as Europe/Paris."
            ) from None
        self._last_ms = 0

    def to_utc_ms(self, clocks_ms: Ints, recorded_ms: Ints) -> Ints:
        """`recorded_ms` is the Kafka timestamp of each line, or negative.

        When clocks go back, an hour is read twice. A line is of the second pass if it was recorded
        within that hour's length after it, or else if the log's times have stepped back.
        """
        quarters, which = np.unique(clocks_ms // _QUARTER_HOUR_MS, return_inverse=True)
        clocks = [datetime(1970, 1, 1) + timedelta(minutes=15 * q) for q in quarters.tolist()]
        offsets = [[self._zone.utcoffset(c.replace(fold=n)) for c in clocks] for n in (0, 1)]
        times_ms, later_ms = clocks_ms - np.array(offsets, "m8[ms]").astype(np.int64)[:, which]
        for row in np.flatnonzero(later_ms > times_ms).tolist():
            first, second = int(times_ms[row]), int(later_ms[row])
            is_live = first - _DISORDER_MS < recorded_ms[row] < 2 * second - first
            previous = times_ms[row - 1] if row else self._last_ms
            if is_live:
                is_second = recorded_ms[row] > second - _DISORDER_MS
            else:
                is_second = first + _DISORDER_MS < previous < 2 * second - first
            times_ms[row] = second if is_second else first
        self._last_ms = int(times_ms[-1])
        return np.asarray(times_ms)
