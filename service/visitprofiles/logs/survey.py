"""What a log holds, gathered batch by batch for a person to look over."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import cached_property

import numpy as np
import polars as pl

from visitprofiles.arrays import Ints
from visitprofiles.logs.classifying.cache import field_values, joined_values
from visitprofiles.logs.examples import printable
from visitprofiles.logs.formats.fields import Field
from visitprofiles.logs.late_clocks import LateClocks, advice_on_file
from visitprofiles.logs.outcomes import Outcome
from visitprofiles.logs.parser import ClassifiedLines, Parsed
from visitprofiles.logs.scanning.lines import Lines
from visitprofiles.logs.scanning.scanner import Scanner
from visitprofiles.logs.views import Flag, Kind

_SAMPLED_LINES = 200
"""For each outcome in each batch."""
_KEPT_EXAMPLES, _EXAMPLE_BYTES = 500, 301
_KEPT_QUERIES = 200_000
_TARGET = [Field.REQUEST, Field.URL, Field.QUERY]
_CLIENT = [Field.ADDRESS, Field.FORWARDED_FOR, Field.CLIENT, Field.VISITOR_ID, Field.USER_AGENT]
_REQUEST = (Field.METHOD, Field.REQUEST, Field.URL)
_TELLING_FIELDS = {
    Outcome.PAGE_VIEW: _REQUEST,
    Outcome.NOT_HTTP: _REQUEST,
    Outcome.OTHER_HOST: (Field.HOST, *_REQUEST),
    Outcome.OTHER_METHOD: _REQUEST,
    Outcome.ASSET: _REQUEST,
    Outcome.MACHINE_ENDPOINT: _REQUEST,
    Outcome.PREFETCH: _REQUEST,
    Outcome.EXCLUDED: _REQUEST,
    Outcome.OTHER_STATUS: (Field.STATUS, *_REQUEST),
    Outcome.ROBOT: (Field.USER_AGENT,),
}
"""What an example shows. For other outcomes it is the whole line."""


class Survey:
    """`written_ms` is when the last of its files was written, if the lines come from files."""

    def __init__(
        self, scanner: Scanner, watched: Iterable[str] = (), written_ms: int | None = None
    ) -> None:
        self._scanner = scanner
        self._written_ms, self._newest_ms, self._clocks = written_ms, 0, LateClocks()
        self._parts: list[Parsed] = []
        self._clients: list[tuple[Ints, bytes]] = []
        """For each batch, its visitors and the `joined_values` of their first rows."""
        self._queries: list[pl.DataFrame] = []
        self._room_for_queries = _KEPT_QUERIES
        self._examples: dict[str, Counter[bytes]] = defaultdict(Counter)
        self.formats: Counter[str] = Counter()
        self.mentions = Counter(dict.fromkeys(watched, 0))
        """How often each of the `watched` texts occurs in a URL that is no page."""

    def add(self, classified: ClassifiedLines) -> None:
        self._parts.append(classified.parsed)
        lines, outcomes, views = classified.lines, classified.outcomes, classified.parsed.views
        self._note_formats(lines)
        self._note_times(classified)
        is_view, flags = views["kind"].to_numpy() == Kind.VIEW.value, views["flags"].to_numpy()
        # An id that came only with assets is given the view that its browser made before them.
        shown = is_view | (flags & Flag.HAS_ID.value > 0)
        self._note_clients(lines, classified.rows[shown], views["visitor"].to_numpy()[shown])
        had_query = is_view & (flags & Flag.DROPPED_QUERY.value > 0)
        self._note_queries(classified, np.flatnonzero(had_query)[: self._room_for_queries])
        left_out = (outcomes == Outcome.ASSET.value) | (outcomes == Outcome.MACHINE_ENDPOINT.value)
        text = joined_values(lines, np.flatnonzero(left_out), _TARGET).decode("latin-1")
        found = pl.Series([text]).str.extract_many(list(self.mentions), overlapping=True)
        self.mentions.update(found.item())
        for name in classified.parsed.outcomes:
            outcome = Outcome[name.upper()]
            self._note_examples(lines, outcome, np.flatnonzero(outcomes == outcome.value))

    @cached_property
    def parsed(self) -> Parsed:
        """Ask for it only once all lines have been added."""
        return Parsed.merged(self._parts)

    def clock_advice(self) -> tuple[str, ...]:
        """Say what the order and the age of files show. The parser has judged a topic's records."""
        if self._written_ms is None:
            return ()
        return self._clocks.advice() or advice_on_file(self._newest_ms, self._written_ms)

    def examples(self, outcome: str, most: int) -> list[str]:
        """Return the commonest examples among the lines that were sampled."""
        return [printable(text) for text, _ in self._examples[outcome].most_common(most) if text]

    def address(self, visitor: int) -> str:
        """Return the addresses and id under which a visitor was first logged."""
        *values, _ = self._client(visitor)
        return printable(b"  ".join(value for value in values if value not in (b"", b"-")))

    def agent(self, visitor: int) -> str:
        return printable(self._client(visitor)[-1])

    @property
    def dropped_queries(self) -> pl.DataFrame:
        """The `visitor`, `page` and `query` of the first views whose whole query was dropped."""
        return pl.concat(self._queries)

    def _client(self, visitor: int) -> list[bytes]:
        visitors, joined = next(batch for batch in self._clients if visitor in batch[0])
        return joined.split(b"\0")[int(np.argmax(visitors == visitor)) : -1 : len(visitors)]

    def _note_times(self, classified: ClassifiedLines) -> None:
        """A line of a file arrived no earlier than the newest time before it."""
        lines = classified.lines
        times_ms = lines.times_ms[(lines.formats >= 0) & (classified.outcomes != Outcome.FUTURE)]
        if len(times_ms):
            arrivals_ms = np.maximum.accumulate(times_ms)
            self._clocks.note(times_ms, arrivals_ms)
            self._newest_ms = max(self._newest_ms, int(arrivals_ms[-1]))

    def _note_formats(self, lines: Lines) -> None:
        names, is_read = self._scanner.envelope_names, lines.formats >= 0
        counts = np.bincount((lines.formats * len(names) + lines.kinds[:, 1]).compress(is_read))
        for kind in np.flatnonzero(counts).tolist():
            name, around = self._scanner.formats[kind // len(names)].name, names[kind % len(names)]
            self.formats[f"{name}, in a {around} envelope" if around else name] += int(counts[kind])

    def _note_clients(self, lines: Lines, rows: Ints, visitors: Ints) -> None:
        visitors, firsts = np.unique(visitors, return_index=True)
        self._clients.append((visitors, joined_values(lines, rows[firsts], _CLIENT)))

    def _note_queries(self, classified: ClassifiedLines, views: Ints) -> None:
        if self._queries and not len(views):
            return
        logged = zip(*field_values(classified.lines, classified.rows[views], _TARGET), strict=True)
        queries = [
            printable((request or url).partition(b"?")[2].partition(b" ")[0] or query.lstrip(b"?"))
            for request, url, query in logged
        ]
        table = classified.parsed.views["visitor", "page"][views]
        self._queries.append(table.insert_column(2, pl.Series("query", queries, pl.String)))
        self._room_for_queries -= len(views)

    def _note_examples(self, lines: Lines, outcome: Outcome, rows: Ints) -> None:
        name, sampled = outcome.name.lower(), rows[:: len(rows) // _SAMPLED_LINES + 1]
        if fields := _TELLING_FIELDS.get(outcome):
            logged = [each for each in field_values(lines, sampled, list(fields)) if any(each)]
            texts = list(map(b" ".join, zip(*logged, strict=True)))
        else:
            places = lines.places[sampled[:20]]
            texts = [lines.text[start:end].tobytes() for start, end, _ in places]
        self._examples[name].update([text[:_EXAMPLE_BYTES].strip() for text in texts])
        if len(self._examples[name]) > 4 * _KEPT_EXAMPLES:
            self._examples[name] = Counter(dict(self._examples[name].most_common(_KEPT_EXAMPLES)))
