"""Reads text formats: runs a table of steps over each line."""

from visitprofiles.arrays import Ints
from visitprofiles.kernels import byte_kernel, inlined
from visitprofiles.logs.formats.fields import Field
from visitprofiles.logs.formats.templates import Reader
from visitprofiles.logs.outcomes import MAX_LINE_BYTES, Outcome
from visitprofiles.logs.scanning.intrinsics import byte_at, same_bytes
from visitprofiles.logs.scanning.searching import QUOTE, SPACE, Text, find_quote
from visitprofiles.logs.scanning.text_steps import (
    FIELD,
    LENGTH,
    LITERAL,
    READER,
    SHORTEST,
    SKIPPED,
    SPACES_LEFT,
    STOP,
    STYLES,
    TAKE,
    TAKE_WITH_SPACE,
)
from visitprofiles.logs.scanning.times import NO_STAMP, read_time

BLANK, UNRECOGNISED, TOO_LONG = (
    -int(outcome) for outcome in (Outcome.BLANK, Outcome.UNRECOGNISED, Outcome.LINE_TOO_LONG)
)
JSON = -100
"""A line's format is a number from 0, or its outcome negated, or this until its keys are read."""

_HASH, _BRACE, _DASH = b"#{-"
_TAIL, _PURPOSE = int(Field.TAIL), int(Field.PURPOSE)
_QUOTED, _COLUMN, _TIME, _END = map(int, (Reader.QUOTED, Reader.COLUMN, Reader.TIME, Reader.END))


@inlined
def _run(
    text: Text, at: int, end: int, steps: Text, step: int, spans: Ints, row: int
) -> tuple[int, int, int]:
    """Run the steps from `step`. Return where they end or -1, their stamp, and the last step."""
    stamp = NO_STAMP
    while steps[step, READER] != _END:
        table = steps[step]
        reader, length, start = table[READER], table[LENGTH], at
        quoted = reader == _COLUMN and at < end and text[at] == QUOTE
        if quoted:
            at = min(find_quote(text, at + 1, end) + 1, end)
        elif reader == _TIME:
            stamp, at = read_time(text, at, end, table[STYLES:])
            if stamp == NO_STAMP:
                return -1, stamp, step
        elif table[SPACES_LEFT]:
            at, spaces = end, 0
            while at > start and spaces < table[SPACES_LEFT]:
                at -= 1
                spaces += text[at] == SPACE
        while True:
            if reader == _QUOTED:
                at = find_quote(text, at, end)
            else:
                while at < end and table[byte_at(text, at)] == TAKE:
                    at += 1
            same = min(same_bytes(text, at, table, LITERAL), end - at)
            action = table[byte_at(text, at)] if at < end else STOP
            if same >= length and (length or action == STOP):
                break
            if action == STOP or (reader == _QUOTED and same > 1):
                return -1, stamp, step
            at += 2 if action == TAKE_WITH_SPACE and at + 1 < end and text[at + 1] == SPACE else 1
        if at - start < table[SHORTEST]:
            return -1, stamp, step
        field = table[FIELD]
        if field != SKIPPED:
            first, last = start + quoted, max(at - quoted, start + quoted)
            is_sent = last - first > (byte_at(text, first) == _DASH)
            if field != _PURPOSE or is_sent or not spans[row, field, 0]:
                spans[row, field, 0], spans[row, field, 1] = first, last
        at += length
        step += 1
    return at, stamp, step


@byte_kernel
def match_lines(
    text: Text,
    lines: Ints,
    steps: Text,
    envelope_steps: Ints,
    format_steps: Ints,
    kinds: Ints,
    spans: Ints,
    stamps: Ints,
) -> None:
    """Try each format inside each envelope, given by their first steps, until one fits.

    Fills `kinds` [n, (format, envelope)], `spans` [n, field, (start, end)], which start as zeros,
    and `stamps`. The start of a JSON line is moved past its envelope. A line with no time of its
    own has the envelope's stamp.
    """
    for row in range(len(lines)):
        start, end = lines[row, 0], lines[row, 1]
        found, envelope = UNRECOGNISED, 0
        if start == end or text[start] == _HASH:
            found = BLANK
        elif end - start > MAX_LINE_BYTES:
            found = TOO_LONG
        while found == UNRECOGNISED and envelope < len(envelope_steps):
            first = envelope_steps[envelope]
            envelope += 1
            if not steps[first - 1, text[start]]:
                continue
            at, stamps[row], _ = _run(text, start, end, steps, first, spans, row)
            while 0 <= at < end and text[at] == SPACE:
                at += 1
            if not 0 <= at < end:
                continue
            is_object = text[at] == _BRACE and (text[at + 1] == QUOTE or text[at + 1] <= SPACE)
            if is_object or (text[at] == QUOTE and find_quote(text, at + 1, end) == end - 1):
                found, lines[row, 0] = JSON, at
                break
            for candidate in range(len(format_steps)):
                first = format_steps[candidate]
                if not steps[first - 1, text[at]]:
                    continue
                stop, stamp, last = _run(text, at, end, steps, first, spans, row)
                if stop == end or (stop >= 0 and text[stop] <= SPACE):
                    if stop < end:
                        spans[row, _TAIL, 0], spans[row, _TAIL, 1] = stop, end
                    if stamp != NO_STAMP:
                        stamps[row] = stamp
                    found = candidate
                    break
                for step in range(first, last):
                    field = steps[step, FIELD]
                    if field != SKIPPED:
                        spans[row, field, 0] = spans[row, field, 1] = 0
        kinds[row, 0], kinds[row, 1] = found, 0 if found == UNRECOGNISED else max(envelope - 1, 0)
