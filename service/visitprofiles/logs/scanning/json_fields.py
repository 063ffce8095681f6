"""Decides which of a JSON object's values are which fields, where the key alone does not tell.

`values` is [(state, start, end), slot]: the best value found so far for each slot, and the trie's
state for its key. The state is 0 while the slot has no value, or only an empty one or a dash.
"""

import numpy as np

from visitprofiles.arrays import Ints
from visitprofiles.kernels import inlined
from visitprofiles.logs.formats.fields import Field
from visitprofiles.logs.scanning.json_keys import (
    DATE_KEY,
    HOST_KEY,
    NESTED,
    PATH_KEY,
    RANK,
    SHIPPED,
)
from visitprofiles.logs.scanning.searching import SPACE, Text, codes, find
from visitprofiles.logs.scanning.times import read_time

STATE, START, END = range(3)
JOINED_TIME_BYTES = 64
"""Room for a date and a clock with its fraction and zone."""

_DOT, _COLON, _DASH, _SLASH, _BRACKET, _ZERO = codes(b".:-/[0")
_LOG = int.from_bytes(b".log")
_SHORTEST_TIME = len("10:00:00")
"""Anything shorter under a key such as `time` is a duration."""
_DATE_BYTES = len("2025-03-01")
_TIME, _REQUEST, _URL = int(Field.TIME), int(Field.REQUEST), int(Field.URL)
_HOST, _ADDRESS = int(Field.HOST), int(Field.ADDRESS)


@inlined
def offer(
    text: Text, trie: Ints, values: Ints, slot: int, state: int, start: int, end: int
) -> None:
    """Of two keys for a slot the preferred one wins, unless its value is empty or a dash."""
    has_value = end - start > 1 or (end > start and text[start] != _DASH)
    has_value &= slot != _TIME or end - start >= _SHORTEST_TIME
    held = values[STATE, slot]
    if not held or (has_value and trie[state, RANK] <= trie[held, RANK]):
        values[STATE, slot] = state if has_value else 0
        values[START, slot], values[END, slot] = start, end


@inlined
def _adopt(text: Text, trie: Ints, values: Ints, key: int, field: int) -> None:
    offer(text, trie, values, field, values[STATE, key], values[START, key], values[END, key])


@inlined
def settle_path(text: Text, trie: Ints, values: Ints, marks: int) -> None:
    """`path` is the request's, unless two signs say that it is the log file's."""
    if values[STATE, PATH_KEY]:
        ending, end = 0, values[END, PATH_KEY]
        for at in range(end - 4, end):
            ending = ending << 8 | text[at]
        is_shipped = marks & (1 << SHIPPED | 1 << NESTED) != 0
        if (ending == _LOG) + is_shipped + (values[STATE, _URL] != 0) < 2:
            _adopt(text, trie, values, np.intp(PATH_KEY), np.intp(_REQUEST))  # type: ignore[arg-type]


@inlined
def settle_host(text: Text, trie: Ints, values: Ints, marks: int, is_client: int) -> None:
    """`host` is the site, the client, or the machine that the shipper runs on.

    A site's name has a dot. Where a shipper has added keys, `host` counts only if nothing else
    names the site, and if it has no digit before the dot, as machines mostly do.
    """
    if is_client and not values[STATE, _ADDRESS]:
        key = _HOST if marks >> NESTED & 1 else HOST_KEY
        if values[STATE, key]:
            _adopt(text, trie, values, np.intp(key), np.intp(_ADDRESS))  # type: ignore[arg-type]
            values[STATE, key] = values[START, key] = values[END, key] = 0
    start, end = values[START, HOST_KEY], values[END, HOST_KEY]
    dot = find(text, _DOT, start, end)
    if dot == end or marks >> NESTED & 1:
        return
    if marks >> SHIPPED & 1:
        if values[STATE, _HOST] or (values[STATE, _URL] and text[values[START, _URL]] != _SLASH):
            return
        for at in range(start, dot):
            if _ZERO <= text[at] <= _ZERO + 9:
                return
    _adopt(text, trie, values, np.intp(HOST_KEY), np.intp(_HOST))  # type: ignore[arg-type]


@inlined
def stamp_of(text: Text, trie: Ints, values: Ints, styles: Text, joined: Text) -> int:
    """Read the time. `date` can be all of it, or the day of a clock under another key."""
    day, day_end = values[START, DATE_KEY], values[END, DATE_KEY]
    is_day = day_end - day == _DATE_BYTES and min(text[day + 2], text[day + 4]) < _ZERO
    if values[STATE, DATE_KEY] and not is_day:
        _adopt(text, trie, values, np.intp(DATE_KEY), np.intp(_TIME))  # type: ignore[arg-type]
    start, end = values[START, _TIME], values[END, _TIME]
    if is_day and text[start + 2] == _COLON and end - start < JOINED_TIME_BYTES - 2 * _DATE_BYTES:
        for at in range(_DATE_BYTES):
            joined[at] = text[day + at]
        joined[_DATE_BYTES] = SPACE
        for at in range(end - start):
            joined[_DATE_BYTES + 1 + at] = text[start + at]
        text, start, end = joined, 0, _DATE_BYTES + 1 + end - start
    return read_time(text, start + (text[start] == _BRACKET), end, styles)[0]
