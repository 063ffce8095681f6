"""Finds each line's format and fields, whatever it is wrapped in."""

from functools import cache, lru_cache, partial
from itertools import pairwise

import numpy as np

from visitprofiles.arrays import Ints
from visitprofiles.logs.formats.custom import custom_keys, custom_steps
from visitprofiles.logs.formats.fields import Field, LogFormat, chosen_names
from visitprofiles.logs.formats.json_formats import JSON_FORMATS
from visitprofiles.logs.formats.templates import W3C_HEADER, parse_template
from visitprofiles.logs.formats.text_formats import (
    TEXT_ENVELOPES,
    TEXT_FORMATS,
    W3C,
    format_of_header,
)
from visitprofiles.logs.outcomes import MAX_ENVELOPES
from visitprofiles.logs.scanning.batches import as_lines, open_arrays
from visitprofiles.logs.scanning.embedded_fields import (
    EmbeddedFields,
    mend_starts,
    read_captures,
    unescape_once,
)
from visitprofiles.logs.scanning.json_keys import compile_json
from visitprofiles.logs.scanning.json_scanner import TOO_DEEP, read_objects
from visitprofiles.logs.scanning.lines import Items, Lines, join, lengths_of
from visitprofiles.logs.scanning.searching import Text
from visitprofiles.logs.scanning.text_scanner import BLANK, JSON, UNRECOGNISED, match_lines
from visitprofiles.logs.scanning.text_steps import compile_steps
from visitprofiles.logs.scanning.times import NO_STAMP, LocalTimes
from visitprofiles.settings import LogSettings

REPEATED_HEADER = b"#Fields (as before):"
"""Carries a W3C header into the next block of its file. It is not counted as a line."""

_MAX_HEADER_BYTES = 4096
"""Ten times CloudFront's, which is the longest in common use."""
_MAX_HEADERS = 16
"""Kept compiled. A site has one or two, but anyone who can write to its log can make more."""


class Scanner:
    """`formats` and `envelope_names` explain the numbers in `Lines.kinds`."""

    def __init__(self, settings: LogSettings) -> None:
        self._chosen = chosen = chosen_names(settings)
        escapes_twice = format_of_header(settings.log_format or "").escapes_twice
        own = LogFormat(name="log_format", escapes_twice=escapes_twice)
        texts = [(own, steps) for steps in custom_steps(settings, chosen)]
        texts += [
            (each, steps)
            for each in TEXT_FORMATS
            for template in each.templates
            for steps in parse_template(template)
        ]
        envelopes = [("", ""), *TEXT_ENVELOPES]
        templates = [parse_template(text)[0] for _, text in envelopes] + [s for _, s in texts]
        self._steps, firsts = compile_steps(templates, chosen)
        self._envelope_steps, self._format_steps = np.split(firsts, [len(envelopes)])
        self._json = cache(partial(compile_json, chosen | custom_keys(settings, chosen) | chosen))
        self._header_steps = lru_cache(_MAX_HEADERS)(self._compile_header)
        self.envelope_names = [name for name, _ in envelopes] + ["batch", "JSON"]
        self.formats: list[LogFormat] = [*(each for each, _ in texts), W3C, *JSON_FORMATS]
        self._embedded = EmbeddedFields(settings, self.formats)
        self._local = None if settings.time_zone == "UTC" else LocalTimes(settings.time_zone)
        self._is_utc = np.array([each.is_utc for each in self.formats])

    def scan(
        self, items: Items, lengths: Ints | None = None, record_times_ms: Ints | None = None
    ) -> Lines:
        """Return the lines of one or more items.

        `record_times_ms` holds each item's Kafka timestamp, or a negative number for none.
        """
        text, ranges = join(items, lengths_of(items) if lengths is None else lengths)
        lines = self._scan(text, ranges, MAX_ENVELOPES)
        if lines.formats.min() < 0 and (batches := as_lines(items, ranges, lines)):
            items = [batches.get(number, item) for number, item in enumerate(items)]
            lines = self._scan(*join(items, lengths_of(items)), MAX_ENVELOPES)
            lines.kinds[np.isin(lines.owners, list(batches)), 1] = len(self.envelope_names) - 2
        recorded_ms = np.full(len(items), -1) if record_times_ms is None else record_times_ms
        counts = np.bincount(np.maximum(lines.formats + 1, 0))[1:]
        for number in counts.nonzero()[0].tolist():
            self._apply_properties(lines, number, recorded_ms)
        if self._local:
            rows = np.flatnonzero((lines.formats >= 0) & (lines.stamps & 1 == 1))
            if len(rows := rows[~self._is_utc[lines.formats[rows]]]):
                clocks_ms, recorded_ms = lines.times_ms[rows], recorded_ms[lines.owners[rows]]
                lines.stamps[rows] = 2 * self._local.to_utc_ms(clocks_ms, recorded_ms)
        return lines

    def fill_embedded(self, lines: Lines, rows: Ints) -> None:
        """Find the client's fields that lie inside others. It is slow, so give only rows needed."""
        self._embedded.fill(lines, rows)

    def _apply_properties(self, lines: Lines, number: int, recorded_ms: Ints) -> None:
        log_format = self.formats[number]
        if log_format.is_event:
            lines.is_event |= lines.formats == number
        if log_format.escapes_twice:
            unescape_once(lines, np.flatnonzero(lines.formats == number))
        if log_format.has_loose_start:
            mend_starts(lines, np.flatnonzero(lines.formats == number))
        if log_format.has_captures:
            read_captures(lines, np.flatnonzero(lines.formats == number))
        if log_format.may_lack_time:
            rows = np.flatnonzero((lines.formats == number) & (lines.stamps == NO_STAMP))
            lines.stamps[rows] = 2 * recorded_ms[lines.owners[rows]]
            lines.formats[rows[lines.stamps[rows] <= 0]] = UNRECOGNISED

    def _scan(self, text: Text, ranges: Ints, envelopes_left: int) -> Lines:
        lines = Lines.split(text, ranges)
        _match(lines, self._steps, self._envelope_steps, self._format_steps)
        if lines.formats.min() >= 0:
            return lines
        lines = self._follow_headers(lines)
        if len(rows := np.flatnonzero(lines.formats == JSON)):
            read_objects(lines, rows, self._json(), len(self.formats) - len(JSON_FORMATS))
        open_arrays(lines)
        wrapped = np.flatnonzero(lines.spans[:, Field.MESSAGE, 0])
        if len(wrapped) and envelopes_left:
            return self._unwrap(lines, wrapped, envelopes_left - 1)
        lines.formats[wrapped[lines.formats[wrapped] < 0]] = TOO_DEEP
        return lines

    def _unwrap(self, lines: Lines, wrapped: Ints, envelopes_left: int) -> Lines:
        """Put the lines inside in place of each envelope, unless it alone is a request."""
        ranges = lines.spans[wrapped, Field.MESSAGE].astype(np.int64)
        inner = self._scan(lines.text, ranges, envelopes_left)
        parents = wrapped[inner.owners]
        inner.owners[:] = lines.owners[parents]
        inner.kinds[:, 1] = len(self.envelope_names) - 1
        replaced = np.zeros(len(lines), bool)
        replaced[parents[(inner.formats >= 0) | (lines.formats[parents] < 0)]] = True
        if replaced.all():
            return inner
        kept = lines.take(np.flatnonzero(~replaced))
        return kept.merge(inner.take(np.flatnonzero(replaced[parents])))

    def _follow_headers(self, lines: Lines) -> Lines:
        """Read again the lines that follow a W3C header in the same item."""
        blank = np.flatnonzero(lines.formats == BLANK)
        headers = {}
        for row in blank[lines.text[lines.places[blank, 0] + 1] == ord("F")].tolist():
            line = lines.text[slice(*lines.places[row, :2])].tobytes()
            if line.startswith((W3C_HEADER.encode(), REPEATED_HEADER)):
                headers[row] = line[:_MAX_HEADER_BYTES]
        owners = np.ascontiguousarray(lines.owners) if headers else blank
        for row, next_header in pairwise([*headers, len(lines)]):
            item_end = int(np.searchsorted(owners, owners[row], side="right"))
            if len(rows := np.arange(row + 1, min(next_header, item_end))):
                self._read_under(headers[row].partition(b":")[2], lines, rows)
        repeated = [row for row, line in headers.items() if line.startswith(REPEATED_HEADER)]
        return lines.take(np.delete(np.arange(len(lines)), repeated)) if repeated else lines

    def _read_under(self, names: bytes, lines: Lines, rows: Ints) -> None:
        if (compiled := self._header_steps(names)) is None:
            return
        steps, firsts = compiled
        again = lines.take(rows)
        again.spans[:] = 0
        _match(again, steps, firsts[:1], firsts[1:])
        fits = np.flatnonzero(again.formats >= 0)
        again.formats[:] = self.formats.index(format_of_header(names.decode("latin-1")))
        for array, found in zip(lines.arrays, again.arrays, strict=True):
            array[rows[fits]] = found.take(fits, axis=0)

    def _compile_header(self, names: bytes) -> tuple[Text, Ints] | None:
        variants = parse_template(f"{W3C_HEADER} {names.decode('latin-1')}")
        if not any(step.name == "time_iso8601" for step in variants[0]):
            return None
        return compile_steps([[], *variants], self._chosen)


def _match(lines: Lines, steps: Text, envelope_steps: Ints, format_steps: Ints) -> None:
    found = lines.kinds, lines.spans, lines.stamps
    match_lines(lines.text, lines.places, steps, envelope_steps, format_steps, *found)
