"""Turns a table's rows into JSON lines.

So a row meets the same rules for pages, visitors, goals and robots as a line, and can be sent to
Kafka. This module only decides which column is which field, and undoes what exports do to values.
"""

import logging
import shlex
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from itertools import combinations

import numpy as np
import polars as pl

from visitprofiles.arrays import Ints
from visitprofiles.errors import UserError
from visitprofiles.logs.classifying.requests import PAGE_VIEW_EVENT
from visitprofiles.logs.formats.fields import Field
from visitprofiles.logs.formats.shapes import METHOD
from visitprofiles.logs.formats.table_columns import (
    DATES,
    REQUESTS,
    VAGUE_EVENTS,
    WEAK_IDS,
    ColumnNames,
    Role,
    is_among,
    plain_name,
)
from visitprofiles.logs.formats.table_times import CLOCK_ALONE, SCIENTIFIC, TableTimes, as_days
from visitprofiles.logs.scanning.scanner import Scanner
from visitprofiles.settings import LogSettings

_KEYS = {field: field.name.lower() for field in Field} | {
    Field.ADDRESS: "ip",
    Field.HOST: "vhost",
    Field.FETCH_DEST: "sec_fetch_dest",
}
"""The keys of an application's events, which the scanner reads without a setting."""
_NULLS = ["", "null", "NULL", r"\N", "NaN", "nan", "None", "NA", "<NA>", "N/A", "#N/A", "undefined"]
_NULLS += ["(not set)", "(none)", "(direct)", "$direct"]
_PADDING = " \t\r\n\0\xa0\u200b\ufeff"
_HEADERS = (Field.USER_AGENT, Field.REFERRER)
"""In these, a dash says that the client sent none."""
_SHAPES = {Field.STATUS: r"^\d{3}\b", Field.METHOD: f"(?i)^{METHOD}$"}
"""A column with such a name can hold anything, such as a `status` of `paid`."""
_WITHOUT_SCHEME = r"^(?:[\w-]+\.)+[a-zA-Z]{2,}(?::\d+)?"
_WITH_START = rf"(?i)^(?:/|%2F|[a-z-]+(?::|%3A)|{METHOD} )"
_SAMPLED_ROWS = 200
_STRAY_SHARE = 0.1
"""Up to this share of a column's values may be odd. Those cost only their own rows."""
_SAME_TIME_MS = 1000
_MAX_RIVALS = 16
"""Columns that are read for one field. Each two are compared."""


trial_scanner = lru_cache(4)(Scanner)
"""For a look at a file's first rows. Making one for each of thousands of files would be slow."""
_column_names = lru_cache(4)(ColumnNames)
_log = logging.getLogger(__name__)


class EventTable:
    """One table, batch by batch. `name` is for messages, and `columns` are all of the table's.

    `explain` is told which columns are read as what, whenever that changes.
    """

    def __init__(
        self, name: str, settings: LogSettings, explain: Callable[[str], object] | None = None
    ) -> None:
        self.names = _column_names(settings)
        self.columns: list[str] = []
        self.name, self._settings, self._explain = name, settings, explain
        self._roles: dict[str, Role | None] = {}
        """Of the columns that have had a value. Each is judged once, so that all rows agree."""
        self._times: dict[str, TableTimes] = {}
        self._time: tuple[str, ...] = ()
        """The column of the time, or those of the day and the clock."""
        self._compared: set[tuple[str, str]] = set()
        self._naming_views: set[str] = set()
        self._held: list[pl.DataFrame] = []
        self._explained, self._has_warned = "", False

    def add(self, columns: Iterable[pl.Series]) -> Iterator[bytes]:
        """Yield blocks of lines. Rows wait until some date shows whether the day comes first."""
        table = pl.DataFrame(list(self._cleaned(columns)))
        if table.is_empty():
            return
        self._judge_columns(table)
        lines = self._lines(table)
        if self._times[self._time[-1]].is_in_doubt:
            self._held.append(table)
            return
        while self._held:
            yield self._lines(self._held.pop(0))
        yield lines

    def finish(self) -> None:
        if not self._time and Field.TIME not in self.names.fields(self.columns) and self.columns:
            raise self.lacks(Field.TIME)
        if self._held:
            raise self._times[self._time[-1]].doubt()

    def _cleaned(self, columns: Iterable[pl.Series]) -> Iterator[pl.Series]:
        """Yield each column as text, or as times. A name may repeat, and stays recognisable."""
        taken: set[str] = set()
        for column in columns:
            if not (role := self.names.role(name := column.name)):
                continue
            while name in taken:
                name += " "
            taken.add(name)
            if column.dtype == pl.Binary and role.field == Field.VISITOR_ID:
                column = column.bin.encode("hex")
            if not (column.dtype == pl.Datetime and role.field == Field.TIME):
                column = column.cast(pl.String, strict=False).str.strip_chars(_PADDING)
                is_null = column.is_in(_NULLS if role.field in _HEADERS else [*_NULLS, "-"])
                column = column.set(is_null.fill_null(False), None) if is_null.any() else column
            yield column.alias(name)

    def _judge_columns(self, table: pl.DataFrame) -> None:
        for column in table:
            if column.name not in self._roles and column.null_count() < len(column):
                role = self.names.role(column.name)
                if role and role.rank[0] >= 0 and (shape := _SHAPES.get(role.field)):
                    role = role if 2 * column.str.contains(shape).sum() > column.count() else None
                self._roles[column.name] = role
        if not self._time:
            self._check_given(table.columns)
            self._time = self._choose_time(table)

    def _check_given(self, columns: list[str]) -> None:
        """Another file may have the column that a setting names, so its lack is no error."""
        found = {role.field for role in map(self.names.role, columns) if role and role.rank[0] < 0}
        for key, field in self.names.given.items():
            if field not in found and not key.startswith("cookie_"):
                _log.warning("%s has no column %r, so the usual names are used.", self.name, key)

    def _by_field(self) -> dict[Field, list[str]]:
        """Return each field's columns, the best first. One that a setting names stands alone."""
        found: dict[Field, list[tuple[tuple[int, int], str]]] = defaultdict(list)
        for name, role in self._roles.items():
            if role:
                found[role.field].append((role.rank, name))
        ranked = {field: sorted(pairs) for field, pairs in found.items()}
        return {
            field: [name for _, name in (pairs[:1] if pairs[0][0][0] < 0 else pairs[:_MAX_RIVALS])]
            for field, pairs in ranked.items()
        }

    def _lines(self, table: pl.DataFrame) -> bytes:
        absent = [name for name in self._roles if name not in table.columns]
        table = table.with_columns(pl.lit(None, pl.String).alias(name) for name in absent)
        names = self._chosen(table)
        values: dict[Field, pl.Series] = {
            field: table.select(pl.coalesce(pl.nth(*map(table.get_column_index, each)))).to_series()
            for field, each in names.items()
            if field != Field.TIME
        }
        if Field.EVENT in values:
            values[Field.EVENT] = self._events(table, names[Field.EVENT], values[Field.EVENT])
            self._check_url(values[Field.EVENT])
        views = table.filter(_is_view(values[Field.EVENT])) if Field.EVENT in values else table
        for field in names.keys() - {Field.TIME, Field.EVENT}:
            self._compare(field, names[field], views)
        who = values.get(Field.VISITOR_ID, values.get(Field.ADDRESS))
        if Field.VISITOR_ID in values:
            values[Field.VISITOR_ID] = self._ids(values[Field.VISITOR_ID], names[Field.VISITOR_ID])
        values = {Field.TIME: self._rewritten(table, self._time, who)} | _as_logged(values)
        self._tell(names)
        self._check_encoding(values)
        keys = self._keys(names)
        lines = pl.DataFrame({keys[field]: it for field, it in values.items() if field in keys})
        if self._has("s_ip") and self._has("cs_uri_stem"):  # Marks IIS's format, which is in UTC.
            lines = lines.with_columns(**{"s-ip": 0})
        return lines.write_ndjson().encode()

    def _check_url(self, events: pl.Series) -> None:
        """A table of goals' events alone needs no URL, but page views do."""
        has_views = (_is_view(events) & events.is_not_null()).any()
        if has_views and Field.URL not in self.names.fields([*self.columns, *self._roles]):
            raise self.lacks(Field.URL)

    def _has(self, names: str) -> bool:
        return any(is_among(column, names) for column in self.columns)

    def _chosen(self, table: pl.DataFrame) -> dict[Field, list[str]]:
        names = self._by_field() | {Field.TIME: list(self._time)}
        is_server_log = Field.STATUS in names

        def keep(field: Field, is_kept: Callable[[str], bool]) -> None:
            kept = [n for n in names.pop(field, []) if self._is_given(n) or is_kept(n)]
            names.update({field: kept} if kept else {})

        for name in names.get(Field.EVENT, []):
            if name not in self._naming_views and self._view_names(table[name]).any():
                self._naming_views.add(name)
        vague = f"{VAGUE_EVENTS} action" if is_server_log else VAGUE_EVENTS
        keep(Field.EVENT, lambda name: name in self._naming_views or not is_among(name, vague))
        if is_server_log and Field.ADDRESS in names:
            keep(Field.VISITOR_ID, lambda name: not is_among(name, WEAK_IDS))
        if not is_server_log:  # What a visitor searched for is no part of the URL.
            keep(Field.QUERY, lambda name: plain_name(name) != "query")
        who = {Field.VISITOR_ID, Field.ADDRESS, Field.CLIENT}
        if not who & (names.keys() | self.names.fields(self.columns)):
            # As in the common log format, whose first field is called so.
            if not is_server_log or list(map(plain_name, names.get(Field.HOST, []))) != ["host"]:
                raise self.lacks(Field.VISITOR_ID)
            names[Field.ADDRESS] = names.pop(Field.HOST)
        if not names.keys() & {Field.URL, Field.EVENT}:
            raise self.lacks(Field.URL)
        return names

    def _is_given(self, name: str) -> bool:
        role = self._roles[name]
        return role is not None and role.rank[0] < 0

    def lacks(self, field: Field) -> UserError:
        what = {Field.TIME: "the time", Field.URL: "the page's URL"}.get(field, "the visitor")
        listed = ", ".join(repr(name[:40]) for name in self.columns[:40])
        return UserError(
            f"{self.name} has no column that is known to hold {what}. "
            f"Name it with {_flag(field, 'COLUMN')}. The columns are {listed}."
        )

    def _choose_time(self, table: pl.DataFrame) -> tuple[str, ...]:
        """Take the best column that holds times. Another of its name may hold durations."""
        if not (names := self._by_field().get(Field.TIME)):
            raise self.lacks(Field.TIME)
        days = [name for name in table.columns if is_among(name, DATES)]
        sample = table.gather_every(len(table) // _SAMPLED_ROWS + 1)
        readable: dict[tuple[str, ...], Ints] = {}
        for name in names:
            rank, column = self._roles[name], table[name]
            if readable and rank != self._roles[next(iter(readable))[-1]]:
                break
            is_clock = column.dtype == pl.String and column.str.contains(CLOCK_ALONE).any()
            parts = (days[0], name) if days and is_clock and name not in days else (name,)
            self._times[name] = TableTimes(f"{self.name}: the column {name!r}", self._settings)
            times_ms = self._scanned(self._rewritten(sample, parts))
            if np.count_nonzero(times_ms) > _STRAY_SHARE * sample[name].count():
                readable[parts] = times_ms
        if not readable:
            raise UserError(
                f"{self.name}: the column {names[0]!r} has values such as "
                f"{str(table[names[0]].drop_nulls()[0])[:50]!r}, and not a day with a time of day. "
                "Write them as 2025-03-01 10:00:00, or name another with --json-fields time=COLUMN."
            )
        for (one, ones), (other, others) in combinations(readable.items(), 2):
            is_apart = (np.abs(ones - others) >= _SAME_TIME_MS)[(ones > 0) & (others > 0)]
            if is_apart.sum() > _STRAY_SHARE * len(is_apart):
                raise self._ambiguous(Field.TIME, one[-1], other[-1])
        return max(readable, key=lambda parts: np.count_nonzero(readable[parts]))

    def _rewritten(
        self, table: pl.DataFrame, parts: tuple[str, ...], who: pl.Series | None = None
    ) -> pl.Series:
        times = table[parts[-1]]
        if len(parts) > 1:
            times = as_days(table[parts[0]]) + " " + times
        return self._times[parts[-1]].rewritten(times, who)

    def _scanned(self, times: pl.Series) -> Ints:
        """Return the times as the scanner reads them, and 0 where it cannot."""
        rows = pl.DataFrame({"time": times}).with_columns(url=pl.lit("/"), visitor_id=1)
        scanner = trial_scanner(LogSettings(time_zone=self._settings.time_zone))
        lines = scanner.scan([rows.write_ndjson().encode()])
        return np.where(lines.formats >= 0, lines.times_ms, 0)

    def _compare(self, field: Field, names: list[str], table: pl.DataFrame) -> None:
        """Columns with an equal claim to a field must agree where both have a value."""
        for pair in combinations(names, 2):
            if pair not in self._compared and self._roles[pair[0]] == self._roles[pair[1]]:
                differs = (table[pair[0]] != table[pair[1]]).drop_nulls()
                if differs.sum() > _STRAY_SHARE * len(differs):
                    raise self._ambiguous(field, *pair)
                if len(differs):
                    self._compared.add(pair)

    def _ambiguous(self, field: Field, one: str, other: str) -> UserError:
        if one.strip() == other.strip():
            return UserError(f"{self.name} has two columns named {one.strip()!r}. Rename one.")
        what = field.name.lower().replace("_", " ")
        return UserError(
            f"{self.name}: the columns {one!r} and {other!r} differ, and either could be the "
            f"{what}. Choose with {_flag(field, one)} or {_flag(field, other)}."
        )

    def _view_names(self, column: pl.Series) -> pl.Series:
        is_view = _is_view(column) & column.is_not_null()
        is_matomo = is_among(column.name, "type") and self._has("idvisit idvisitor")
        return is_view | column.is_in(["action", "1"]).fill_null(False) if is_matomo else is_view

    def _events(self, table: pl.DataFrame, names: list[str], events: pl.Series) -> pl.Series:
        """One column may tell views from other events, and another give each a name."""
        is_view = pl.Series([None] * len(table), dtype=pl.Boolean)
        for name in names:
            if name in self._naming_views:
                verdicts = self._view_names(table[name]).scatter(
                    table[name].is_null().arg_true(), None
                )
                is_view = is_view.fill_null(verdicts)
        return events.clone().scatter(is_view.arg_true(), "page_view")

    def _ids(self, ids: pl.Series, names: list[str]) -> pl.Series:
        rounded = ids.filter(ids.str.contains(SCIENTIFIC) & ids.str.contains("+", literal=True))
        if len(rounded) > max(_STRAY_SHARE * ids.count(), 1):
            raise UserError(
                f"{self.name}: the column {names[0]!r} has ids that were rounded, such as "
                f"{rounded[0]}, so different visitors look alike. Export it again, and keep that "
                "column as text. Or name another with --visitor-field COLUMN."
            )
        return ids.str.strip_suffix(".0")  # pandas holds numbers as floats if any is missing.

    def _keys(self, names: dict[Field, list[str]]) -> dict[Field, str]:
        """A field has its usual key, unless a setting has given that key to another."""
        usual = dict(_KEYS)
        if self._has("cs_uri_stem x_host_header host_header x_edge_location"):
            usual[Field.URL] = "cs-uri-stem"  # Marks CloudFront's format, which escapes twice.
        elif any(is_among(name, REQUESTS) for name in names.get(Field.URL, [])[:1]):
            usual[Field.URL] = "request"
        if Field.STATUS in names and Field.EVENT not in names:
            usual[Field.ADDRESS] = "remote_addr"  # A server's log, even if it has visitors' ids.
        given = self.names.given
        own = {field: key for key, field in given.items()}
        free = {f: key for f, key in usual.items() if given.get(key, f) == f and f != Field.CLIENT}
        return own | free

    def _check_encoding(self, values: dict[Field, pl.Series]) -> None:
        """Anyone can put raw bytes in a server's log, but a browser reports none."""
        if self._has_warned or Field.STATUS in values or Field.URL not in values:
            return
        if values[Field.URL].str.contains(r"\\x[89a-f]").any():
            self._has_warned = True
            _log.warning(
                "%s is not UTF-8, so some pages have the wrong letters. Save it as CSV UTF-8.",
                self.name,
            )

    def _tell(self, names: dict[Field, list[str]]) -> None:
        pairs = (
            f"{field.name.lower()}={(' and ' if field == Field.TIME else ' or ').join(each)}"
            for field, each in names.items()
        )
        if self._explain and (text := ", ".join(sorted(pairs))) != self._explained:
            self._explained = text
            self._explain(text)


def _flag(field: Field, column: str) -> str:
    if field == Field.VISITOR_ID:
        return f"--visitor-field {shlex.quote(column)}"
    return f"--json-fields {shlex.quote(f'{field.name.lower()}={column}')}"


def _is_view(events: pl.Series) -> pl.Series:
    names = [it for it in events.drop_nulls().unique() if PAGE_VIEW_EVENT.fullmatch(it.encode())]
    return events.is_in(pl.Series(names, dtype=pl.String).implode()).fill_null(True)


def _as_logged(values: dict[Field, pl.Series]) -> dict[Field, pl.Series]:
    """Give URLs the start that exports cut off, and say where a header was not sent."""
    logged, is_server_log = dict(values), Field.STATUS in values
    if Field.URL in values and not is_server_log:
        urls = values[Field.URL].str.normalize("NFC")  # macOS may save é as two characters.
        urls = _prefixed(urls, "https://", urls.str.contains(f"{_WITHOUT_SCHEME}/"))
        logged[Field.URL] = _prefixed(urls, "/", ~urls.str.contains(_WITH_START))
    if Field.REFERRER in values:
        urls = values[Field.REFERRER]
        if not is_server_log:
            urls = _prefixed(urls, "https://", urls.str.contains(f"{_WITHOUT_SCHEME}(?:/|$)"))
        logged[Field.REFERRER] = urls.fill_null("")
    if Field.USER_AGENT in values and is_server_log:
        logged[Field.USER_AGENT] = values[Field.USER_AGENT].fill_null("")
    return logged


def _prefixed(texts: pl.Series, prefix: str, marked: pl.Series) -> pl.Series:
    return (prefix + texts).zip_with(marked, texts) if marked.any() else texts
