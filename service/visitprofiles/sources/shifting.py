"""Moves the times in log lines, and leaves the rest of each line as it is."""

import re
from datetime import datetime, timedelta
from functools import cache

_MONTHS = b"Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec".split()
_CLOCK = rb"(?P<hour>\d\d):(?P<minute>\d\d):(?P<second>\d\d)"
_COMMON = re.compile(
    rb"(?P<day>\d\d)\\*/(?P<month>%s)\\*/(?P<year>\d{4}):%s" % (b"|".join(_MONTHS), _CLOCK)
)
_ISO = re.compile(rb"(?<![/=])(?P<year>\d{4})-(?P<month>\d\d)-(?P<day>\d\d)[T \t]%s" % _CLOCK)
_EPOCH = re.compile(
    rb"""(?im)(^|(?:"ts|time|stamp|date|msec|time_ms)\\*"\s*:\s*\\*"?)([1-9]\d{9})"""
)
_PARTS = ("year", "month", "day", "hour", "minute", "second")


def shift_times(text: bytes, seconds: int) -> bytes:
    """Return lines with their common-log, ISO 8601 and epoch times `seconds` later."""

    @cache
    def shifted(stamp: bytes) -> bytes:
        match = _COMMON.match(stamp) or _ISO.match(stamp)
        return _shift_date(match, seconds) if match else stamp

    for pattern in (_COMMON, _ISO):
        text = pattern.sub(lambda match: shifted(match[0]), text)
    if b'":' in text or re.match(rb"\d{10}", text):
        text = _EPOCH.sub(lambda match: match[1] + b"%d" % (int(match[2]) + seconds), text)
    return text


def _shift_date(match: re.Match[bytes], seconds: int) -> bytes:
    numbers = {
        part: int(text) if text.isdigit() else _MONTHS.index(text) + 1
        for part, text in match.groupdict().items()
    }
    try:
        time = datetime(*map(numbers.__getitem__, _PARTS)) + timedelta(seconds=seconds)  # type: ignore[arg-type]
    except (ValueError, OverflowError):
        return match[0]
    stamp = bytearray(match[0])
    for part in _PARTS:
        (start, end), value = match.span(part), getattr(time, part)
        stamp[start:end] = (
            b"%0*d" % (end - start, value) if match[part].isdigit() else _MONTHS[value - 1]
        )
    return bytes(stamp)
