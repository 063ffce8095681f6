"""Opens what holds many entries: JSON arrays, indented JSON, and OpenTelemetry's batches."""

import codecs
import re

import numpy as np
import orjson

from visitprofiles.arrays import Ints
from visitprofiles.kernels import byte_kernel
from visitprofiles.logs.formats import otlp
from visitprofiles.logs.formats.fields import Field
from visitprofiles.logs.formats.json_formats import BATCH_KEYS
from visitprofiles.logs.outcomes import MAX_BATCH_BYTES, MAX_LINE_BYTES
from visitprofiles.logs.scanning.lines import Items, Lines
from visitprofiles.logs.scanning.searching import NEWLINE, QUOTE, Text, find_quote
from visitprofiles.logs.scanning.text_scanner import TOO_LONG, UNRECOGNISED

_OPEN_BRACKET, _CLOSE_BRACKET, _OPEN_BRACE, _CLOSE_BRACE, _COMMA = b"[]{},"
_ARRAY = re.compile(
    rb'(?:\{(?:[^{}[\]]|\[[^]]*\])*?"(?i:%s)"\s*:\s*)?\[(?=\s*[]{"])'
    % BATCH_KEYS.replace(" ", "|").encode()
)
"""The start of an array of entries, alone or under a key of the outermost object."""
_MAX_PREAMBLE_BYTES = 4096
"""Before the array. CloudWatch has the most there: some names of up to 512 bytes each."""
_MAY_BE_BATCH = re.compile(rb"(?:\xef\xbb\xbf)?\s*[{[]")
_INDENTED = re.compile(rb"\s*[{[](?:[^\n]*[{[,])?[ \r]*\n")
"""A first line that leaves its JSON open."""


def longest_line(start: bytes) -> int:
    """Return how many bytes a line that starts so may have."""
    return MAX_BATCH_BYTES if _MAY_BE_BATCH.match(start) else MAX_LINE_BYTES


def open_arrays(lines: Lines) -> None:
    """Make each array of entries an envelope, whose message has an entry on each line."""
    for row in _unread_json(lines).tolist():
        start, end, _ = lines.places[row].tolist()
        array = _ARRAY.match(lines.text.data, start, min(end, start + _MAX_PREAMBLE_BYTES))
        if array and lines.text[end - 1] in (_CLOSE_BRACKET, _CLOSE_BRACE):
            lines.own_text()
            stop = _one_entry_a_line(lines.text, array.end(), end)
            if stop == end - 1 or (stop < end and lines.text[start] == _OPEN_BRACE):
                lines.spans[row, Field.MESSAGE] = array.end(), stop


@byte_kernel
def _one_entry_a_line(text: Text, at: int, end: int) -> int:
    """Write line ends over the commas of the array that is open at `at`.

    Return where it closes, or else `end`.
    """
    depth = 0
    while at < end:
        byte = text[at]
        if byte == QUOTE:
            at = find_quote(text, at + 1, end)
        elif byte in (_OPEN_BRACKET, _OPEN_BRACE):
            depth += 1
        elif byte in (_CLOSE_BRACKET, _CLOSE_BRACE):
            if depth == 0:
                return at if byte == _CLOSE_BRACKET else end
            depth -= 1
        elif byte == _COMMA and depth == 0:
            text[at] = NEWLINE
        at += 1
    return end


def as_lines(items: Items, ranges: Ints, lines: Lines) -> dict[int, bytes]:
    """Return the items that have to be scanned again, each rewritten as lines."""
    is_tagged = lines.text[ranges[:, 0]] == NEWLINE
    suspects = {
        *lines.owners[_unread_json(lines)].tolist(),
        *np.flatnonzero(is_tagged).tolist(),
    }
    rewritten = ((number, _as_lines(bytes(items[number] or b""))) for number in suspects)
    return {number: text for number, text in rewritten if text is not None}


def _as_lines(item: bytes) -> bytes | None:
    text = item.removeprefix(codecs.BOM_UTF8)
    if len(item) <= MAX_BATCH_BYTES:
        if _INDENTED.match(text) and _is_json(text):
            text = text.replace(b"\n", b" ")
        elif otlp.PROTOBUF_START.match(item) and (found := otlp.lines_of_protobuf(item)):
            return found
    if b'"resourceLogs"' in text:
        text = b"\n".join(map(_opened, text.split(b"\n")))
    return None if text == item else text


def _opened(line: bytes) -> bytes:
    is_batch = len(line) <= MAX_BATCH_BYTES and otlp.JSON_START.match(line)
    found = otlp.lines_of_json(line) if is_batch else None
    return line if found is None else found


def _is_json(text: bytes) -> bool:
    try:
        orjson.loads(text)
    except ValueError:
        return False
    return True


def _unread_json(lines: Lines) -> Ints:
    rows = np.flatnonzero((lines.formats == UNRECOGNISED) | (lines.formats == TOO_LONG))
    if len(rows := rows[lines.spans[rows, Field.MESSAGE, 0] == 0]):
        starts, ends, _ = lines.places[rows].T
        is_json = (lines.text[starts] == _OPEN_BRACKET) | (lines.text[starts] == _OPEN_BRACE)
        rows = rows[is_json & (ends - starts <= MAX_BATCH_BYTES)]
    return np.asarray(rows)
