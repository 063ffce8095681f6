"""Parses batches so that no line can stop the service, and says what looks wrong with them."""

import logging
from bisect import bisect_right
from dataclasses import replace
from itertools import accumulate, pairwise
from typing import NamedTuple, Self

from visitprofiles.clock import Throttle, now_ms
from visitprofiles.logs import Kind, LogParser, Parsed
from visitprofiles.logs.formats.templates import W3C_HEADER
from visitprofiles.logs.scanning.scanner import REPEATED_HEADER
from visitprofiles.roles.observability.status import PARSER_ERROR
from visitprofiles.settings import LogSettings
from visitprofiles.sources import Batch, Items, Progress
from visitprofiles.sources.blocks import Blocks

_UNRECOGNISED = "A line is in no known format. `visitprofiles check` shows such lines."
_SAMPLE = b'192.0.2.1 - - [01/Jan/2000:00:00:00 +0000] "GET / HTTP/1.1" 200 1 "-" "Mozilla/5.0"'
_ADVICE_SECONDS = 3600
"""Advice holds until someone changes a setting, so it is repeated less often than errors."""
_ADVICE_SUBJECT = 30
"""Advice is known by this many first characters, since figures later in it may vary."""
_log = logging.getLogger(__name__)


class ParsedBatch(NamedTuple):
    progress: list[Progress]
    newest_ms: list[int]
    """The time of each partition's newest view, or 0."""
    parsed: Parsed

    @classmethod
    def of(cls, progress: list[Progress], parsed: Parsed) -> Self:
        views = parsed.views
        times_ms = views["time_ms"].to_numpy() * (views["kind"].to_numpy() == Kind.VIEW.value)
        cuts = parsed.items.searchsorted(list(accumulate(part.items for part in progress[:-1])))
        bounds = pairwise([0, *cuts.tolist(), len(views)] if progress else [])
        return cls(progress, [int(times_ms[slice(*it)].max(initial=0)) for it in bounds], parsed)


class BatchParser:
    """For one thread at a time. It logs where a line is, and never the line."""

    def __init__(self, settings: LogSettings) -> None:
        self._parser = LogParser(settings)
        self._errors, self._advice = Throttle(), Throttle(_ADVICE_SECONDS)

    def warm_up(self) -> None:
        """Compile or load the kernels, with a spare parser so that the sample is not counted."""
        LogParser(LogSettings()).parse([_SAMPLE], now_ms=now_ms())

    def parse(self, batch: Batch) -> ParsedBatch:
        parsed = self._parse(batch, 0, batch.items)
        if parsed.unrecognised_at is not None and self._errors.allows(_UNRECOGNISED):
            _log.warning(_UNRECOGNISED, extra=_place(batch, parsed.unrecognised_at))
        for advice in parsed.advice:
            if self._advice.allows(advice[:_ADVICE_SUBJECT]):
                _log.warning("%s", advice)
        return ParsedBatch.of(batch.progress, parsed)

    def _parse(self, batch: Batch, start: int, items: Items) -> Parsed:
        """Parse the items from `start` on, or some lines of that one.

        On an error it halves the items, and then the lines, until only one line is left out.
        """
        times_ms = batch.record_times_ms
        if times_ms is not None:
            times_ms = times_ms[start : start + len(items)]
        try:
            parsed = self._parser.parse(items, now_ms=now_ms(), record_times_ms=times_ms)
            return replace(parsed, items=parsed.items + start) if start else parsed
        except Exception:
            if middle := len(items) // 2:
                halves = [(start, items[:middle]), (start + middle, items[middle:])]
            else:
                halves = [(start, [half]) for item in items for half in _halves(item or b"")]
            if not halves:
                if self._errors.allows(PARSER_ERROR):
                    _log.exception("The parser failed on a line.", extra=_place(batch, start))
                return Parsed(outcomes={PARSER_ERROR: 1})
        parts = [self._parse(batch, *half) for half in halves]
        return replace(Parsed.merged(parts), unrecognised_at=None)


def _halves(block: bytes) -> list[bytes]:
    """Return two blocks of lines, each under its W3C header, or none if there is only one line."""
    blocks = Blocks()
    if block.startswith(REPEATED_HEADER):
        names, _, block = block.removeprefix(REPEATED_HEADER).partition(b"\n")
        blocks.add(W3C_HEADER.encode() + names + b"\n")
    block = block.removesuffix(b"\n")
    cut = block.find(b"\n", len(block) // 2) + 1 or block.rfind(b"\n") + 1
    return [*blocks.add(block[:cut]), *blocks.add(block[cut:] + b"\n")] if cut else []


def _place(batch: Batch, item: int) -> dict[str, int]:
    if batch.offsets is None:
        return {}
    ends = list(accumulate(part.items for part in batch.progress))
    partition = batch.progress[bisect_right(ends, item)].partition
    return {"partition": partition, "offset": int(batch.offsets[item])}
