"""Finds fields that lie inside others, or where a format's name for the place misleads."""

import re
from array import array
from collections.abc import Iterator, Sequence
from functools import lru_cache

import numpy as np

from visitprofiles.arrays import Ints
from visitprofiles.logs.formats.fields import Field, LogFormat, chosen_names
from visitprofiles.logs.formats.shapes import ADDRESS, HOST, PRIVATE, header_of
from visitprofiles.logs.scanning.forwarded_for import find_chains
from visitprofiles.logs.scanning.lines import PADDING, Lines, lengths_of
from visitprofiles.settings import LogSettings

_TRAEFIK_TAIL = re.compile(rb' [0-9]+ "[^"]*" "[^"]*" [0-9]+ms$')
_BROWSER = re.compile(rb'"(Mozilla/(?:[^"\\]|\\.)*+)"')
_SWAPPED = [Field.REFERRER, Field.USER_AGENT]
_ADDRESSES = rf"{ADDRESS}(?:, ?{ADDRESS})*"
_TWO_FIRST = re.compile(rf"(?:({HOST})|({_ADDRESSES})) ({_ADDRESSES}) ".encode())
_PRIVATE = re.compile(rf"(?!.*,)(?:{PRIVATE})".encode())
_SERVER = re.compile(rb"[\d.]+:\d+")
"""Apache's `%v:%p` on a server that has no name."""
_CAPTURE = re.compile(r"(?:^|(?<=[|{]))[^|{}]*")
_ESCAPED_ESCAPE = re.compile(rb"%25(?=[0-9a-fA-F]{2})")
_MAX_CAPTURES = 20_000
"""Remembered values. As many as a busy site has pages and agents in some minutes."""
_MAX_CAPTURE_BYTES = 1024
"""HAProxy cuts a whole line there by default."""


class EmbeddedFields:
    def __init__(self, settings: LogSettings, formats: Sequence[LogFormat]) -> None:
        self._has_open_tail = np.array([each.has_open_tail for each in formats])
        self._chain_field = chosen_names(settings).get("http_x_forwarded_for", Field.FORWARDED_FOR)
        self._cookie = None
        if settings.visitor_cookie:
            # `re` is ten times as fast with the fixed text first.
            name = re.escape(settings.visitor_cookie.encode())
            start = rb"%s(?:(?<![\w.-]%s)|(?<=%%20%s)|(?<=%%2520%s))" % ((name,) * 4)
            self._cookie = re.compile(start + rb'=(?:\\"|\\x22)?([^;"|}\\\s]+)')

    def fill(self, lines: Lines, rows: Ints) -> None:
        """Point the spans of `rows` at what is found."""
        if len(tailed := self._in_open_formats(lines, _having(lines, rows, Field.TAIL))):
            find_chains(lines.text, lines.spans, tailed, int(self._chain_field))
            _mend_agents(lines, tailed)
        # Some formats have the agent before the referrer.
        swapped = rows[lines.text.take(lines.spans[:, Field.REFERRER, 0][rows]) == ord("M")]
        for row in self._in_open_formats(lines, swapped).tolist():
            first, second = (lines.value(row, field) for field in _SWAPPED)
            if first.startswith(b"Mozilla/") and second.startswith((b"http", b"-")):
                lines.spans[row, _SWAPPED] = lines.spans[row, _SWAPPED[::-1]]
        if self._cookie:
            for source in (Field.TAIL, Field.COOKIE):
                _copy(self._cookie, lines, _having(lines, rows, source), source, Field.VISITOR_ID)

    def _in_open_formats(self, lines: Lines, rows: Ints) -> Ints:
        return rows[self._has_open_tail[lines.formats[rows]]] if len(rows) else rows


def _having(lines: Lines, rows: Ints, field: Field) -> Ints:
    return rows[lines.spans[:, field, 0][rows] > 0]


def _mend_agents(lines: Lines, rows: Ints) -> None:
    """Where the agent's place holds no browser, the format may only look like combined."""
    if not len(rows := rows[lines.text[lines.spans[rows, Field.USER_AGENT, 0]] != ord("M")]):
        return
    for row, match in _found(_BROWSER, lines, rows, Field.TAIL):
        first, second = lines.value(row, Field.REFERRER), lines.value(row, Field.USER_AGENT)
        if second.startswith(b"http") or (second == b"-" and not first.startswith(b"http")):
            lines.spans[row, Field.REFERRER] = lines.spans[row, Field.USER_AGENT]
        lines.spans[row, Field.USER_AGENT] = match.span(1)
    # Unless told otherwise, Traefik writes a dash for every agent and referrer.
    agents = lines.spans[rows, Field.USER_AGENT]
    dashes = rows[agents[:, 1] - agents[:, 0] == 1]
    for row, _ in _found(_TRAEFIK_TAIL, lines, dashes, Field.TAIL):
        lines.spans[row, Field.USER_AGENT] = 0
        if lines.value(row, Field.REFERRER) == b"-":
            lines.spans[row, Field.REFERRER] = 0


def mend_starts(lines: Lines, rows: Ints) -> None:
    """Read `host client`, and a client and a private proxy in either order, as what they are."""
    hosts, addresses = lines.spans[rows, Field.HOST], lines.spans[rows, Field.ADDRESS]
    has_host = hosts[:, 0] > 0
    starts = np.where(has_host, hosts[:, 0], addresses[:, 0])
    doubtful = lines.text[np.where(has_host, starts, addresses[:, 1] + 1)]
    chosen = np.flatnonzero((doubtful >= ord("0")) & (doubtful <= ord("9")))
    for row, start in zip(rows[chosen].tolist(), starts[chosen].tolist(), strict=True):
        spans = lines.spans[row]
        if not (match := _TWO_FIRST.match(lines.text.data, start)):
            continue
        if match[1]:
            spans[Field.HOST], spans[Field.ADDRESS] = match.span(1), match.span(3)
        elif not _SERVER.fullmatch(match[2]):
            is_private = [bool(_PRIVATE.match(match[group])) for group in (2, 3)]
            if sum(is_private) == 1:
                proxy, client = (2, 3) if is_private[0] else (3, 2)
                spans[Field.HOST], spans[Field.ADDRESS] = 0, match.span(proxy)
                spans[Field.FORWARDED_FOR] = match.span(client)


def read_captures(lines: Lines, rows: Ints) -> None:
    """Find the headers in HAProxy's `{request|headers} {response|headers}`.

    An empty one is taken for a missing referrer, which is by far the likeliest.
    """
    starts, ends = lines.spans[rows, Field.COOKIE].T.astype(np.int64)
    places = map(slice, starts.tolist(), np.minimum(ends, starts + _MAX_CAPTURE_BYTES).tolist())
    found = list(map(_captures, map(lines.text.tobytes().__getitem__, places)))
    table = np.frombuffer(b"".join(found), np.int16).reshape(-1, 3)
    owners = np.repeat(np.arange(len(rows)), lengths_of(found) // (3 * table.itemsize))
    lines.spans[rows[owners], table[:, 0]] = table[:, 1:] + starts[owners, None]


@lru_cache(_MAX_CAPTURES)
def _captures(captured: bytes) -> bytes:
    """Return (field, start, end) for each header, in 16-bit numbers."""
    found: dict[int, tuple[int, int]] = {}
    text, empty = captured.decode("latin-1"), None
    response = text.find("} {")
    for match in _CAPTURE.finditer(text):
        field, is_response = _header_of(match[0]), 0 <= response < match.start()
        if is_response:
            if field is Field.CONTENT_TYPE:
                found[field] = match.span()
        elif not match[0]:
            empty = match.span()
        elif field is not None and (field is not Field.CONTENT_TYPE or response < 0):
            found.setdefault(field, match.span())
    if empty:
        found.setdefault(Field.REFERRER, empty)
    found.pop(Field.COOKIE, None)
    return array("h", [each for field, span in found.items() for each in (field, *span)]).tobytes()


_header_of = lru_cache(_MAX_CAPTURES)(header_of)


def unescape_once(lines: Lines, rows: Ints) -> None:
    """Turn %2520 back into %20 in the URLs of `rows`, in place."""
    fields = np.array([Field.REQUEST, Field.QUERY, Field.REFERRER])
    spans = lines.spans[rows[:, None], fields]
    percents = np.flatnonzero(lines.text[:-PADDING] == ord("%"))
    escapes = percents[
        (lines.text[percents + 1] == ord("2")) & (lines.text[percents + 2] == ord("5"))
    ]
    if not len(escapes):
        return
    lines.own_text()
    places = np.searchsorted(escapes, spans)
    for at, which in np.argwhere(places[..., 1] > places[..., 0]).tolist():
        start, end = spans[at, which].tolist()
        value = _ESCAPED_ESCAPE.sub(b"%", lines.text.data[start:end])
        lines.text.data[start : start + len(value)] = value
        lines.spans[rows[at], fields[which], 1] = start + len(value)


def _found(
    pattern: re.Pattern[bytes], lines: Lines, rows: Ints, field: Field
) -> Iterator[tuple[int, re.Match[bytes]]]:
    starts, ends = lines.spans[rows, field].T.tolist()
    matches = map(pattern.search, [lines.text.data] * len(rows), starts, ends)
    return ((row, match) for row, match in zip(rows.tolist(), matches, strict=True) if match)


def _copy(pattern: re.Pattern[bytes], lines: Lines, rows: Ints, source: Field, to: Field) -> None:
    if found := [(row, *match.span(1)) for row, match in _found(pattern, lines, rows, source)]:
        table = np.array(found)
        lines.spans[table[:, 0], to] = table[:, 1:]
