"""Raw lines to page views and markers, with an outcome for every line."""

import threading
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from visitprofiles.arrays import Ints
from visitprofiles.logs.advice import Adviser
from visitprofiles.logs.classifying.cache import VerdictCache
from visitprofiles.logs.classifying.pages import Pages
from visitprofiles.logs.classifying.referrers import Referrers
from visitprofiles.logs.classifying.requests import Requests
from visitprofiles.logs.classifying.rows import by_request, make_rows
from visitprofiles.logs.classifying.shortening import ShortenedRequests
from visitprofiles.logs.classifying.visitors import VIA_CDN, VIA_PROXY, VISITOR_FIELDS, Visitors
from visitprofiles.logs.late_clocks import LateClocks, sample_of
from visitprofiles.logs.outcomes import OUTCOMES, Outcome
from visitprofiles.logs.scanning.lines import Items, Lines, lengths_of
from visitprofiles.logs.scanning.scanner import Scanner
from visitprofiles.logs.views import NUMBER_COLUMNS, VIEWS_SCHEMA, Flag, Kind, views_frame
from visitprofiles.settings import LogSettings

_SLICE_BYTES = 4 << 20
"""Lines are parsed in runs that fit the processor's last cache. That bounds memory too."""
_CACHED_URLS = 1 << 18
_CACHED_VISITORS = 1 << 19


@dataclass(frozen=True)
class Parsed:
    """What the parser makes of a batch."""

    views: pl.DataFrame = field(default_factory=VIEWS_SCHEMA.to_frame)
    """Page views and markers, in the order of their lines."""
    outcomes: dict[str, int] = field(default_factory=dict)
    """Counts each line once, under a name in OUTCOMES."""
    unrecognised_at: int | None = None
    """The first item with a line in no known format."""
    advice: tuple[str, ...] = ()
    """What the operator should change, judging by all recent lines. It quotes none of them."""
    lags_ms: tuple[int, ...] = ()
    """How far the clocks run behind that steadily do, judging by the same lines."""
    oldest_ms: int | None = None
    """The earliest time of a request, be it a robot's."""
    items: Ints = field(default_factory=lambda: np.empty(0, np.int64))
    """For each row of the views, the item that its line was in."""

    @classmethod
    def merged(cls, parts: Sequence[Self]) -> Self:
        """Return one or more successive results of a parser as one."""
        if len(parts) == 1:
            return parts[0]
        outcomes: Counter[str] = Counter()
        for part in parts:
            outcomes.update(part.outcomes)
        examples = (part.unrecognised_at for part in parts if part.unrecognised_at is not None)
        views = pl.concat([part.views for part in parts])
        oldest_ms = min((part.oldest_ms for part in parts if part.oldest_ms), default=None)
        advice, lags_ms = parts[-1].advice, parts[-1].lags_ms
        items = np.concatenate([part.items for part in parts])
        return cls(views, dict(outcomes), next(examples, None), advice, lags_ms, oldest_ms, items)


@dataclass(frozen=True)
class ClassifiedLines:
    """A batch line by line."""

    lines: Lines
    outcomes: Ints
    rows: Ints
    """The line of each row of `parsed.views`."""
    parsed: Parsed


class LogParser:
    """A line's result depends on no other line, but for a W3C header earlier in the same item.

    Verdicts are cached between calls, so keep one parser. Threads can share it, except that lines
    in a `time_zone` have to be scanned in order.
    """

    def __init__(self, settings: LogSettings) -> None:
        self.scanner = Scanner(settings)
        self.adviser = Adviser(bool(settings.visitor_cookie or settings.visitor_field))
        self._clocks, self._advising = LateClocks(), threading.Lock()
        pages, self._visitors = Pages(settings), Visitors(settings)
        requests, referrers = Requests(pages, settings.goal), Referrers(pages, settings)
        if ShortenedRequests.suit(settings):
            short = ShortenedRequests(requests, settings)
            self._requests = VerdictCache(short.classify, short.fields, _CACHED_URLS)
        else:
            self._requests = VerdictCache.of_values(requests.classify, _CACHED_URLS)
        self._referrers = VerdictCache.of_values(referrers.classify, _CACHED_URLS)
        self._clients = VerdictCache(self._visitors.classify, VISITOR_FIELDS, _CACHED_VISITORS)

    def parse(self, lines: Items, *, now_ms: int, record_times_ms: Ints | None = None) -> Parsed:
        """`record_times_ms` holds each item's Kafka timestamp, or a negative number for none."""
        if not len(lines):
            return Parsed(advice=self.advice())
        lengths, parts = lengths_of(lines), []
        for start, stop in _slices(lengths):
            recorded_ms = None if record_times_ms is None else record_times_ms[start:stop]
            scanned = self.scanner.scan(lines[start:stop], lengths[start:stop], recorded_ms)
            if start:
                scanned.owners[:] += start
            parts.append(self.classify(scanned, now_ms, record_times_ms).parsed)
        return Parsed.merged(parts)

    def classify(
        self, lines: Lines, now_ms: int, record_times_ms: Ints | None = None
    ) -> ClassifiedLines:
        """Classify scanned lines by request, and those that may give a row by all the rest."""
        recorded_ms = np.ascontiguousarray(
            () if record_times_ms is None else record_times_ms, np.int64
        )
        (read,) = (lines.formats >= 0).nonzero()
        outcomes, rows, requests = by_request(lines, read, self._requests.look_up(lines, read))
        self.scanner.fill_embedded(lines, rows)
        found = [requests, self._clients.look_up(lines, rows), self._referrers.look_up(lines, rows)]
        records, kept, oldest_ms = make_rows(lines, rows, found, now_ms, recorded_ms, outcomes)

        columns = {name: records[name] for name in NUMBER_COLUMNS}
        views = views_frame(columns | {"page": requests.texts.take(requests.entries[kept])})
        totals = np.bincount(outcomes).tolist()
        counts = {name: count for name, count in zip(OUTCOMES, totals, strict=False) if count}
        example = None
        if "unrecognised" in counts:
            example = int(lines.owners[np.argmax(outcomes == Outcome.UNRECOGNISED.value)])
        with self._advising:
            self._note_views(records, len(lines), counts)
            self._note_times(lines, rows, now_ms, recorded_ms)
            advice, lags_ms = self._advice(), self._clocks.lags_ms
        oldest, rows = oldest_ms if len(rows) else None, rows[kept]
        parsed = Parsed(views, counts, example, advice, lags_ms, oldest, lines.owners[rows])
        return ClassifiedLines(lines, outcomes, rows, parsed)

    def advice(self) -> tuple[str, ...]:
        """Return `Parsed.advice`, judging by the lines that all threads have parsed so far."""
        with self._advising:
            return self._advice()

    def _advice(self) -> tuple[str, ...]:
        return self.adviser.advice() + self._clocks.advice()

    def _note_views(self, records: NDArray[np.void], lines: int, counts: dict[str, int]) -> None:
        is_view = records["kind"] == Kind.VIEW.value
        flags = records["flags"] * is_view
        stand_ins = np.bincount(records["stand_in"] * is_view, minlength=3).tolist()
        self.adviser.note(
            lines=lines,
            reported=int(np.count_nonzero(flags & Flag.REPORTED.value)),
            via_cdn=stand_ins[VIA_CDN],
            via_proxy=stand_ins[VIA_PROXY] * self._visitors.has_few_proxies,
            with_id=int(np.count_nonzero(flags & Flag.HAS_ID.value)),
            **counts,
        )

    def _note_times(self, lines: Lines, rows: Ints, now_ms: int, recorded_ms: Ints) -> None:
        rows = sample_of(rows)
        arrivals_ms = (
            recorded_ms[lines.owners[rows]] if len(recorded_ms) else np.full(len(rows), -1)
        )
        self._clocks.note(lines.stamps[rows] >> 1, arrivals_ms, now_ms)


def _slices(lengths: Ints) -> Iterable[tuple[int, int]]:
    if lengths.sum() <= _SLICE_BYTES:
        return [(0, len(lengths))]
    cuts = np.flatnonzero(np.diff(lengths.cumsum() // _SLICE_BYTES)) + 1
    return pairwise([0, *cuts.tolist(), len(lengths)])
