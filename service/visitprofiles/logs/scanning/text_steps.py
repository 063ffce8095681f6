"""Turns the steps of text formats into a table for the text scanner.

A step is one row of bytes: first what to do at each of the 256 values that a byte of its field can
have, then the columns named below.
"""

import string
from collections.abc import Sequence

import numpy as np

from visitprofiles.arrays import Ints
from visitprofiles.logs.formats.fields import Field
from visitprofiles.logs.formats.templates import (
    HOST_NAMES,
    MAX_LITERAL_BYTES,
    MAX_STYLE_BYTES,
    VARIABLES,
    Reader,
    Step,
    field_of,
)
from visitprofiles.logs.scanning.searching import Text
from visitprofiles.logs.scanning.times import compile_styles

READER, FIELD, SHORTEST, SPACES_LEFT, LENGTH, LITERAL = range(256, 262)
"""How the field is read, where it goes, its least length, `Step.spaces_left`; the fixed text's
length, and itself."""
STYLES = LITERAL + MAX_LITERAL_BYTES
"""Those of a time, compiled."""

STOP, TAKE, TAKE_UNLESS_LITERAL, TAKE_WITH_SPACE = range(4)
"""What a byte does to a field that is not in quotes."""

SKIPPED = 255
"""In place of a field that is not wanted."""

_ANY = bytes(range(256))
_NUMERIC = ("%Y", "%d", "%s")
_DIGITS = string.digits.encode()
_NAME = string.ascii_letters.encode() + _DIGITS + b".:-_[]%*"
_ALPHABETS = {
    "anything": _ANY,
    "words": _ANY.replace(b'"', b""),
    "remote_user": _ANY.replace(b'"', b""),
    "tag": _ANY.translate(None, b' ."'),
    "spaces": b" ",
    "remote_addr": _NAME,
    "c_ip": _NAME,
    **dict.fromkeys(HOST_NAMES, _NAME),
    **dict.fromkeys(("http_user_agent", "http_cookie"), _ANY.replace(b"\t", b"")),
    **dict.fromkeys(("status", "sc_bytes"), _DIGITS + b"-"),
    "s_ip": string.hexdigits.encode() + b".:%-",
    "number": _DIGITS + b".-",
    **dict.fromkeys(("sc_status", "s_port", "day"), _DIGITS),
}
"""The bytes that a variable can hold. The narrower they are, the sooner a wrong format fails."""


def compile_steps(
    templates: Sequence[Sequence[Step]], chosen: dict[str, Field]
) -> tuple[Text, Ints]:
    """Return one table of all the steps, and the row at which each template starts.

    The row before that is 0 for each byte that the template cannot start with.
    """
    preference = {name: rank for rank, name in enumerate([*chosen, *VARIABLES])}
    rows: list[Text] = []
    firsts = []
    for steps in templates:
        rows.append(_first_bytes(steps))
        firsts.append(len(rows))
        named = sorted((s for s in steps if s.name in preference), key=lambda s: preference[s.name])
        best = {field_of(step, chosen): step for step in reversed(named)}
        for step in [*steps, Step(Reader.END)]:
            field = field_of(step, chosen)
            is_read = best.get(field) is step or field is Field.PURPOSE  # Any one may be sent.
            rows.append(_row(step, field if is_read else None))
    return np.array(rows), np.array(firsts)


def _first_bytes(steps: Sequence[Step]) -> Text:
    first = steps[0] if steps else Step(Reader.END)
    row = _row(first, None)
    if first.reader == Reader.TIME:
        row[np.frombuffer(_DIGITS, np.uint8)] = TAKE
        row[:256] |= any(not style.startswith(_NUMERIC) for style in first.time_styles)
    elif first.reader in (Reader.NOTHING, Reader.PLAIN) and first.then:
        row[first.then.encode()[0]] = TAKE
    else:
        row[:256] = TAKE
    return row


def _row(step: Step, field: Field | None) -> Text:
    then = step.then.encode()
    row = np.zeros(STYLES + MAX_STYLE_BYTES + 6, np.uint8)
    if step.reader == Reader.QUOTED:
        row[:256] = TAKE_UNLESS_LITERAL
    elif step.reader in (Reader.PLAIN, Reader.COLUMN):
        spaced = then[:1] in (b"", b" ") or then.startswith(b": ")
        usual = _ANY.translate(None, b" \t" if spaced else b"\t")
        row[np.frombuffer(_ALPHABETS.get(step.name, usual), np.uint8)] = TAKE
        if step.name.startswith(("upstream_", "_")) or step.name.endswith(("_addr", "_for")):
            row[ord(",")] = TAKE_WITH_SPACE
        if then and row[then[0]] == TAKE:
            row[then[0]] = TAKE_UNLESS_LITERAL
    row[READER] = step.reader
    row[FIELD] = SKIPPED if field in (None, Field.TIME) else field
    row[SHORTEST] = step.name in ("status", "sc_status", "tag", "day")
    row[SPACES_LEFT] = step.spaces_left
    row[LENGTH] = len(then)
    row[LITERAL:][: len(then)] = np.frombuffer(then, np.uint8)
    styles = compile_styles(step.time_styles)
    row[STYLES:][: len(styles)] = np.frombuffer(styles, np.uint8)
    return row
