"""Reads JSON: picks the wanted values out of each line, and builds no objects."""

from string import hexdigits

import numpy as np

from visitprofiles.arrays import Ints
from visitprofiles.kernels import byte_kernel, inlined
from visitprofiles.logs.formats.fields import Field
from visitprofiles.logs.formats.time_styles import ALL_STYLES
from visitprofiles.logs.outcomes import MAX_JSON_DEPTH, Outcome
from visitprofiles.logs.scanning.intrinsics import byte_at, move
from visitprofiles.logs.scanning.json_fields import (
    END,
    JOINED_TIME_BYTES,
    START,
    STATE,
    offer,
    settle_host,
    settle_path,
    stamp_of,
)
from visitprofiles.logs.scanning.json_keys import (
    HAS_STATUS,
    HOST_IS_CLIENT,
    LACKS_TIME,
    MARK,
    NEEDED,
    NULLABLE,
    OMITTED,
    RANK,
    READS_EVENT,
    ROOT,
    SIGNATURE,
    SLOT,
    SLOTS,
    JsonTables,
)
from visitprofiles.logs.scanning.lines import PADDING, Lines
from visitprofiles.logs.scanning.searching import (
    BACKSLASH,
    QUOTE,
    SPACE,
    Text,
    find,
    find_quote,
)
from visitprofiles.logs.scanning.text_scanner import UNRECOGNISED
from visitprofiles.logs.scanning.times import NO_STAMP, compile_styles

TOO_DEEP = -int(Outcome.TOO_DEEP)

_STYLES = np.array(list(compile_styles(ALL_STYLES)), np.uint8)
_DOT, _COLON, _COMMA, _N, _U, _X, _OPEN, _CLOSE = b".:,nux{}"
_BRACKET_TO_BRACE = 0x20
"""The one bit by which [ and ] differ from { and }."""
_TIME, _MESSAGE, _FIELDS = int(Field.TIME), int(Field.MESSAGE), len(Field)
_REQUEST, _URL, _STATUS = int(Field.REQUEST), int(Field.URL), int(Field.STATUS)
_ADDRESS, _VISITOR_ID, _EVENT = int(Field.ADDRESS), int(Field.VISITOR_ID), int(Field.EVENT)
_ESCAPED = np.array(list(bytes.maketrans(b"bfnrt", b"\b\f\n\r\t")))
_HEX = np.array([int(chr(byte), 16) if chr(byte) in hexdigits else 128 for byte in range(256)])


@inlined
def _unescape(text: Text, start: int, end: int) -> int:
    """Undo JSON's escapes in place, and return the new end.

    Those beyond ASCII stay for `escapes.unescape`, as does the \\x that nginx writes by default.
    """
    at = to = find(text, BACKSLASH, start, end)
    while at < end:
        byte, letter = BACKSLASH, byte_at(text, at + 1)
        at += 1
        if letter != _U and letter != _X:
            byte, at = _ESCAPED[letter], at + 1
        elif letter == _U and at + 5 <= end:
            code = 0
            for place in range(at + 1, at + 5):
                code = code * 16 + _HEX[text[place]]
            if code < 128:
                byte, at = code, at + 5
        text[to], at = byte, at if at < end else end
        stop = find(text, BACKSLASH, at, end)
        at, to = stop, move(text, at, stop, to + 1)
    return to


@inlined
def _ends_value(byte: int) -> bool:
    return byte == _COMMA or byte | _BRACKET_TO_BRACE == _CLOSE


@inlined
def _read_object(
    text: Text, at: int, end: int, trie: Ints, values: Ints, stack: Ints
) -> tuple[int, int, int]:
    """Fill `values`. Return 0 or a fault, the marks of the keys, and the slots that were null."""
    depth, state, marks, nulls = 0, np.intp(ROOT), 0, 0
    while at < end:
        byte, start = byte_at(text, at), at
        at += 1
        if byte | _BRACKET_TO_BRACE == _OPEN:
            if depth == MAX_JSON_DEPTH:
                return TOO_DEEP, 0, 0
            depth += 1
            stack[depth] = state
        elif byte | _BRACKET_TO_BRACE == _CLOSE:
            state = stack[depth]
            depth -= 1
            if depth == 0:
                is_whole = at == end or (at + 1 == end and text[at] == _COMMA)
                return 0 if is_whole else UNRECOGNISED, marks, nulls
        elif byte > SPACE and byte != _COMMA:
            if byte == QUOTE:
                start, stop = at, find_quote(text, at, end)
                at = stop + 1
            else:
                while at < end and byte_at(text, at) > QUOTE and not _ends_value(byte_at(text, at)):
                    at += 1
                stop = at
            while at < end and byte_at(text, at) <= SPACE:
                at += 1
            if at < end and byte_at(text, at) == _COLON:
                state = trie[stack[depth], _DOT]
                while state and start < stop:
                    state = trie[np.uintp(state), byte_at(text, start)]
                    start += 1
                marks |= 1 << trie[state, MARK]
                at += 1
            elif at >= end or not _ends_value(byte_at(text, at)):
                break
            elif trie[state, RANK] and byte == _N:
                nulls |= 1 << trie[state, SLOT]
            elif trie[state, RANK]:
                offer(text, trie, values, np.intp(trie[state, SLOT]), state, start, stop)  # type: ignore[arg-type]
    return UNRECOGNISED, 0, 0


@byte_kernel
def _read_objects(
    text: Text,
    places: Ints,
    rows: Ints,
    trie: Ints,
    formats: Ints,
    first_format: int,
    styles: Text,
    kinds: Ints,
    spans: Ints,
    stamps: Ints,
    values: Ints,
    stack: Ints,
    joined: Text,
) -> None:
    for row in rows:
        for slot in range(SLOTS):
            values[STATE, slot] = values[START, slot] = values[END, slot] = 0
        start, end = places[row, 0], places[row, 1]
        fault = marks = nulls = 0
        if text[start] == QUOTE:
            values[START, _MESSAGE], values[END, _MESSAGE] = start + 1, end - 1
        else:
            fault, marks, nulls = _read_object(text, start, end, trie, values, stack)
        kinds[row, 0] = fault or UNRECOGNISED
        if fault:
            continue
        settle_path(text, trie, values, marks)
        wanted = 1 << _MESSAGE
        if values[START, _REQUEST] or values[START, _URL] or values[STATE, _EVENT]:
            marks |= (values[STATE, _STATUS] != 0) << HAS_STATUS
            number = 0
            while formats[number, SIGNATURE] & ~marks:
                number += 1
            rules = formats[number]
            settle_host(text, trie, values, marks, rules[HOST_IS_CLIENT])
            stamp = stamp_of(text, trie, values, styles, joined)
            is_timeless = rules[LACKS_TIME] and not values[START, _TIME]
            answered = values[STATE, _STATUS] | values[STATE, _ADDRESS] | values[STATE, _VISITOR_ID]
            if not rules[READS_EVENT]:  # A known server's `event` is its logger's message.
                values[START, _EVENT] = 0
            answered *= values[START, _REQUEST] | values[START, _URL] | values[START, _EVENT] != 0
            if answered and (stamp != NO_STAMP or is_timeless) and not rules[NEEDED] & ~marks:
                kinds[row, 0], wanted = first_format + number, -1
                stamps[row] = stamps[row] if is_timeless else stamp
                unsent = rules[OMITTED] | nulls & rules[NULLABLE]
                for field in range(_FIELDS):
                    if unsent >> field & 1 and not values[START, field]:
                        values[START, field] = values[END, field] = start
        for field in range(_FIELDS):
            if values[START, field] and wanted >> field & 1:
                first = values[START, field]
                last = _unescape(text, first, values[END, field])
                # Logstash's grok patterns keep the quotes around a header.
                quotes = field != _MESSAGE and last > first + 1 and text[first] == QUOTE
                quotes &= text[last - 1] == QUOTE
                spans[row, field, 0], spans[row, field, 1] = first + quotes, last - quotes


def read_objects(lines: Lines, rows: Ints, tables: JsonTables, first_format: int) -> None:
    """Fill in `rows` as `match_lines` does for text, and unescape their values in place.

    An object is a request if it has a time, a target or an event's name, and a status, address or
    visitor id. A line that is one JSON string is an envelope.
    """
    lines.own_text()
    values, stack = np.zeros((3, SLOTS), np.intp), np.zeros(MAX_JSON_DEPTH + 1, np.intp)
    given = tables.trie, tables.formats, first_format, _STYLES
    found = lines.kinds, lines.spans, lines.stamps
    joined = np.zeros(JOINED_TIME_BYTES + PADDING, np.uint8)
    _read_objects(lines.text, lines.places, rows, *given, *found, values, stack, joined)
