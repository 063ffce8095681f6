"""Says why lines were not read, and which setting would read them.

It quotes the log's keys and punctuation, so it is for the operator's own terminal.
"""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from visitprofiles.arrays import Ints
from visitprofiles.errors import UserError
from visitprofiles.logs.formats.fields import Field
from visitprofiles.logs.formats.guessed_times import finder_of
from visitprofiles.logs.formats.guessing import guess_format
from visitprofiles.logs.formats.shapes import SampledField, find_fields
from visitprofiles.logs.formats.time_styles import ALL_STYLES
from visitprofiles.logs.outcomes import MAX_BATCH_BYTES, MAX_LINE_BYTES
from visitprofiles.logs.scanning.lines import Lines
from visitprofiles.logs.scanning.scanner import Scanner
from visitprofiles.logs.scanning.text_scanner import BLANK, TOO_LONG
from visitprofiles.settings import LogSettings

_SAMPLED_LINES = 400
"""Enough to meet each kind of value, and guessing from them takes a fraction of a second."""
_SAMPLED_BYTES, _LONGEST_SAMPLED = 120_000, 4096
"""In all, and of one line. They keep guessing to seconds on text that slows the patterns most."""
_MAX_KEYS = 200
"""The commonest are looked at. Query parameters and headers can add keys without end."""
_WORTH_MENDING = 0.1
"""The share of lines from which the unread ones are more than strays."""

_NO_TIME = (
    "The records have no time. Fluentd's parsers remove it unless keep_time_key is true, and "
    "Heroku's lines need their prefix. On Kafka, the record's timestamp stands in for it."
)
_NO_YEAR = "No time with a date and a year was found, and sessions need one. Log it in ISO 8601."
_INDENTED = (
    "The input is JSON spread over many lines, but a log has one object a line. "
    "Pipe it through: jq -c 'if type == \"array\" then .[] end'"
)
_TOO_LONG = (
    f"Lines are too long: the limit is {MAX_LINE_BYTES:,} bytes, and {MAX_BATCH_BYTES >> 20} MiB "
    "for a JSON batch. For an array, pipe it through: jq -c '.[]'"
)
_DOUBTFUL_DATE = "The sample does not show whether the day or the month is first. Check %d and %m."
_LACKS = {
    Field.ADDRESS: "No client address was found. Name a visitor's id with --visitor-field.",
    Field.STATUS: "No status was found, so errors will count as page views.",
    Field.USER_AGENT: "No user agent was found, so robots are known only by what they do.",
}


@dataclass(frozen=True)
class Diagnosis:
    explanation: str
    setting: str = ""
    """One line of a --config file."""


class UnreadLines:
    """A sample of the lines that no format reads, or reads without the browser that they name."""

    def __init__(self) -> None:
        self._sample: list[bytes] = []
        self._room = _SAMPLED_BYTES
        self._lines = self._unread = self._too_long = 0

    def add(self, lines: Lines) -> None:
        self._lines += int(np.count_nonzero(lines.formats != BLANK))
        self._too_long += int(np.count_nonzero(lines.formats == TOO_LONG))
        self._note(lines, np.flatnonzero(lines.formats < BLANK), b"")
        no_agent = (lines.formats >= 0) & (lines.spans[:, Field.USER_AGENT, 0] == 0)
        self._note(lines, np.flatnonzero(no_agent), b"Mozilla/")

    def _note(self, lines: Lines, rows: Ints, sign: bytes) -> None:
        places = lines.places[rows[:: len(rows) // _SAMPLED_LINES + 1]].tolist()
        texts = [lines.text[start:end].tobytes() for start, end, _ in places]
        texts = [text for text in texts if sign in text]
        self._unread += len(rows) * len(texts) // max(len(places), 1)
        for text in texts[: _SAMPLED_LINES - len(self._sample)]:
            if len(text) <= min(_LONGEST_SAMPLED, self._room):
                self._sample.append(text)
                self._room -= len(text)

    def diagnosis(self) -> Diagnosis | None:
        """Return nothing if few lines are unread, or if nothing can be made of them."""
        if self._unread <= _WORTH_MENDING * self._lines:
            return None
        if 2 * self._too_long > self._unread:
            return Diagnosis(_TOO_LONG)
        if not (sample := self._sample):
            return None
        if sample[0] in (b"[", b"{"):
            return Diagnosis(_INDENTED)
        if 2 * (_count_read(sample, recorded_ms=1) - _count_read(sample)) > len(sample):
            return Diagnosis(_NO_TIME)
        objects = list(_objects(sample))
        return _of_json(objects, sample) if 2 * len(objects) > len(sample) else _of_text(sample)


def _count_read(sample: Sequence[bytes], recorded_ms: int = -1, **settings: Any) -> int:
    """Return how many lines the settings read. A `log_format` has to read them itself."""
    try:
        scanner = Scanner(LogSettings(**settings))
    except UserError:
        return 0
    formats = scanner.scan(sample, record_times_ms=np.full(len(sample), recorded_ms)).formats
    return int(np.count_nonzero(formats == 0 if "log_format" in settings else formats >= 0))


def _of_text(sample: Sequence[bytes]) -> Diagnosis | None:
    texts = [line.decode("latin-1") for line in sample]
    if not (guess := guess_format(texts)):
        requests = [text for text in texts if re.search(r"\bGET\W+/", text)]
        has_year = any(re.search(r"\b(?:19|20)\d\d\b", text) for text in requests)
        return Diagnosis(_NO_YEAR) if requests and not has_year else None
    # TOML's literal strings have no escapes, so these are log_format's own.
    templates = [
        re.sub(r"[^ -&(-~]", lambda match: rf"\x{ord(match[0]):02x}", text.replace("\t", r"\t"))
        for text in guess.templates
    ]
    counts = {template: _count_read(sample, log_format=template) for template in templates}
    best = max(counts, key=counts.__getitem__)
    notes = [_DOUBTFUL_DATE] * guess.has_doubtful_date
    return _offer(f"log_format = '{best}'", counts[best], len(sample), guess.fields, notes)


def _of_json(objects: Sequence[dict[str, str]], sample: Sequence[bytes]) -> Diagnosis | None:
    keys = [key for key in dict.fromkeys(k for each in objects for k in each) if key.isprintable()]
    keys = sorted(keys, key=lambda key: sum(key not in each for each in objects))[:_MAX_KEYS]
    columns = [SampledField([each.get(key, "") for each in objects], key) for key in keys]
    if not (found := find_fields(columns)):
        return None
    any_time = "|".join(f"\\[?{finder_of(style)}.*" for style in ALL_STYLES)
    times = [n for n, column in enumerate(columns) if column.share(any_time) > 0.5]
    if not times:
        return Diagnosis(_NO_YEAR)
    pairs = [f"{f.name.lower()}={keys[n]}" for f, n in {Field.TIME: times[0], **found}.items()]
    read = _count_read(sample, json_fields=pairs)
    return _offer(f"json_fields = {json.dumps(pairs)}", read, len(sample), set(found), [])


def _offer(
    setting: str, read: int, sampled: int, fields: set[Field], notes: list[str]
) -> Diagnosis | None:
    if read <= _WORTH_MENDING * sampled:
        return None
    if Field.FORWARDED_FOR in fields:
        fields = fields | {Field.ADDRESS}
    notes = notes + [sentence for field, sentence in _LACKS.items() if field not in fields]
    lead = (
        f"In a sample of {sampled:,} lines that can't be read in full, the setting below reads "
        f"{read:,}. Save it in a file, and give that with --config."
    )
    return Diagnosis(" ".join([lead, *notes]), setting)


def _objects(sample: Sequence[bytes]) -> Iterator[dict[str, str]]:
    for line in sample:
        with suppress(ValueError, RecursionError):
            if isinstance(entry := json.loads(line), dict):
                yield dict(_flattened(entry, ""))


def _flattened(value: object, key: str) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict):
        for name, inner in value.items():
            yield from _flattened(inner, f"{key}.{name}" if key else name)
    elif isinstance(value, list):
        yield from _flattened(value[-1] if value else None, key)
    elif value is not None:
        yield key, str(value)
