"""Parses whole logs, and says what is wrong with them."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from typing import TypeVar

from visitprofiles import clock
from visitprofiles.arrays import Ints
from visitprofiles.errors import UserError
from visitprofiles.logs import LogParser, Parsed
from visitprofiles.logs.examples import first_unread
from visitprofiles.logs.parser import ClassifiedLines
from visitprofiles.logs.scanning.diagnosis import Diagnosis, UnreadLines
from visitprofiles.logs.scanning.lines import Items, Lines
from visitprofiles.settings import LogSettings

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")
_THREADS = min(os.cpu_count() or 1, 4)
"""More would only wait for the interpreter lock, or for the one thread that reads."""
_UNREAD = ("unrecognised", "line_too_long", "too_deep")
_STRAY_SHARE = 0.001
"""Every real log has a few torn lines."""


class NothingRecognised(UserError):
    def __init__(self, example: str | None, diagnosis: Diagnosis | None) -> None:
        self.diagnosis = diagnosis
        if example is None:
            super().__init__("The input holds no log lines.")
            return
        advice = (
            "If that is an access log, give your server's log_format or LogFormat string with "
            "--log-format, or for JSON name its keys with --json-fields time=KEY and so on."
        )
        if diagnosis and diagnosis.setting:
            advice = "`visitprofiles check` prints a setting that reads it."
        elif diagnosis:
            advice = diagnosis.explanation
        super().__init__(f"No line is in a known format. The first is:\n\n  {example}\n\n{advice}")


def parse_all(batches: Iterable[Items], settings: LogSettings, threads: int = _THREADS) -> Parsed:
    classified = classify_all(LogParser(settings), batches, settings, threads=threads)
    return Parsed.merged([each.parsed for each in classified])


def warnings_on(parsed: Parsed) -> list[str]:
    return [*filter(None, [_unread(parsed.outcomes, 1)]), *parsed.advice]


def few_unread(outcomes: dict[str, int]) -> str | None:
    """Return the warning of unread lines, if they are too few to head a report."""
    return _unread(outcomes, _STRAY_SHARE)


def _unread(outcomes: dict[str, int], most: float) -> str | None:
    skipped, total = sum(outcomes.get(name, 0) for name in _UNREAD), sum(outcomes.values())
    if not 0 < skipped <= most * total:
        return None
    return f"{skipped:,} of {total:,} lines could not be read. `visitprofiles check` shows why."


def classify_all(
    parser: LogParser,
    batches: Iterable[Items],
    settings: LogSettings,
    record_times_ms: Ints | None = None,
    threads: int = _THREADS,
) -> Iterator[ClassifiedLines]:
    """Parse batches on several threads, and yield them in order. Raises if none is recognised."""
    scan = partial(parser.scanner.scan, record_times_ms=record_times_ms)

    def classify(batch: Items | Lines) -> ClassifiedLines:
        lines = batch if isinstance(batch, Lines) else scan(batch)
        return parser.classify(lines, clock.now_ms(), record_times_ms)

    # Only the order of lines tells the two halves of autumn's repeated hour apart.
    in_order = settings.time_zone != "UTC"
    recognised, example, unread = False, None, UnreadLines()
    work: Iterable[Items | Lines] = map(scan, batches) if in_order else batches
    for classified in _in_threads(classify, work, threads):
        recognised = recognised or classified.lines.formats.max() >= 0
        if not recognised:
            example = example or first_unread(classified.lines)
            unread.add(classified.lines)
        # A later batch may have been parsed first, and then its advice lacks this one.
        yield replace(classified, parsed=replace(classified.parsed, advice=parser.advice()))
    if not recognised:
        raise NothingRecognised(example, unread.diagnosis())


def _in_threads(
    work: Callable[[_Item], _Result], items: Iterable[_Item], threads: int
) -> Iterator[_Result]:
    """Unlike a pool's `map`, this takes only a few items ahead."""
    if threads == 1:
        yield from map(work, items)
        return
    with ThreadPoolExecutor(threads) as pool:
        pending: deque[Future[_Result]] = deque()
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > 2 * threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
