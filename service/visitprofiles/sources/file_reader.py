"""Tells from a file's start whether it is a log or a table, and gives lines for either."""

import io
import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any, BinaryIO, Protocol

import polars as pl

from visitprofiles.errors import UserError
from visitprofiles.logs.event_tables import EventTable, trial_scanner
from visitprofiles.logs.formats.fields import Field
from visitprofiles.logs.scanning.text_scanner import BLANK
from visitprofiles.settings import LogSettings
from visitprofiles.sources.blocks import Blocks, last_header
from visitprofiles.tables import flattening
from visitprofiles.tables.delimited import (
    HEAD_BYTES,
    DelimitedReader,
    Header,
    ParsedRows,
    find_header,
    text_decoder,
)
from visitprofiles.tables.files import BATCH_ROWS, PARQUET_START, parquet_batches
from visitprofiles.tables.json_entries import Entry, JsonEntries, is_array

_ZIP_START = b"PK\x03\x04"
_COLUMN_NAME = re.compile(r"[^\W\d][\w .()$-]{0,60}")
_PLAIN_JSON = ("JSON", "JSON event")
"""The formats of objects that no known server wrote."""


class BlockReader(Protocol):
    """Takes a file's bytes in pieces, and gives blocks of whole lines."""

    def add(self, data: bytes) -> Iterable[bytes]: ...

    def rest(self) -> Iterable[bytes]:
        """Give what is unfinished, as if the file ended here. It may still go on."""


class FileReader:
    """A `BlockReader` of any kind of file. `explain` is as for `EventTable`."""

    def __init__(
        self, name: str, settings: LogSettings, explain: Callable[[str], object] | None = None
    ) -> None:
        self._settings, self._start = settings, b""
        self._table = EventTable("Standard input" if name == "-" else name, settings, explain)
        self._reader: BlockReader | None = None

    def is_plain_log(self, start: bytes) -> bool:
        """Whether a file that starts so is a log that can be read from any line."""
        if b"\n" not in start or b"\0" in start or last_header(start, 0, len(start)):
            return False
        return isinstance(self._choose(start), Blocks)

    def add(self, data: bytes) -> Iterator[bytes]:
        if self._reader is None:
            self._start = data = self._start + data
            if len(data) < HEAD_BYTES and not re.search(rb"[\r\n]", data.lstrip(b"[ \t\r\n")):
                return
            self._reader, self._start = self._choose(data), b""
        yield from self._reader.add(data)

    def rest(self) -> Iterator[bytes]:
        reader = self._reader
        if reader is None:  # Less than a line has come, which is too little to settle on.
            reader = self._choose(self._start)
            yield from reader.add(self._start)
        yield from reader.rest()

    def parquet(self, file: BinaryIO) -> Iterator[bytes]:
        """Read a whole Parquet file in place, instead of from pieces."""
        return _Parquet(self._table).read(file)

    def _choose(self, start: bytes) -> BlockReader:
        table = self._table
        if start.startswith(PARQUET_START):
            return _Parquet(table)
        if start.startswith(_ZIP_START):
            raise UserError(
                f"{table.name} is a workbook or a zip file. Save it as CSV, or unzip it."
            )
        text = text_decoder(start).decode(start[:HEAD_BYTES], final=True)
        if (is_an_array := is_array(start)) or text.lstrip().startswith("{"):
            if self._are_rows(start[: 4 * HEAD_BYTES], is_an_array):
                return _Json(start, table)
            return _Json(start, None) if is_an_array else Blocks()
        if "\n" not in text:
            return Blocks()
        header = find_header(start, table.names.is_header)
        unknown = None if header else find_header(start, _looks_like_a_header)
        if (header or unknown) and not self._is_a_log(text):
            if header:
                return _Delimited(header, start, table)
            if unknown and not self._settings.log_format:
                table.columns = unknown.names
                has_time = Field.TIME in table.names.fields(unknown.names)
                raise table.lacks(Field.URL if has_time else Field.TIME)
        return Blocks()

    def _is_a_log(self, text: str) -> bool:
        formats = trial_scanner(self._settings).scan([text.encode()]).formats
        return bool(2 * (formats >= 0).sum() >= (formats != BLANK).sum())

    def _are_rows(self, start: bytes, is_an_array: bool) -> bool:
        """Whether the objects are an export's events, and not a server's or a shipper's lines.

        JSON Lines that the scanner can read are left to it, so that they mean the same on Kafka.
        """
        names, entries = self._table.names, JsonEntries(start).add(start)
        objects = [entry for entry in entries if isinstance(entry, dict)]
        fields = names.fields([column.name for column in flattening.of_objects(objects, names)])
        if Field.TIME not in fields or not fields & {Field.URL, Field.EVENT}:
            return False
        scanner = trial_scanner(self._settings)
        lines = scanner.scan([_as_lines(JsonEntries(start, as_text=True).add(start))])
        lines = lines.take((lines.formats >= 0).nonzero()[0])
        if any(scanner.formats[it].name not in _PLAIN_JSON for it in set(lines.formats.tolist())):
            return False
        if lines.kinds[:, 1].any():  # In an envelope.
            return False
        starts = lines.spans[:, :, 0]
        is_whole = starts[:, [Field.REQUEST, Field.URL]].any(axis=1)
        is_whole &= starts[:, [Field.ADDRESS, Field.VISITOR_ID, Field.CLIENT]].any(axis=1)
        return is_an_array or (Field.VISITOR_ID in fields and not is_whole.any())


def _looks_like_a_header(names: list[str]) -> bool:
    return len(names) >= 3 and all(_COLUMN_NAME.fullmatch(name) for name in names)


def _as_lines(entries: Iterable[Entry]) -> bytes:
    """Return those that are text."""
    return "".join(it.replace("\n", " ") + "\n" for it in entries if isinstance(it, str)).encode()


class _Delimited:
    def __init__(self, header: Header, start: bytes, table: EventTable) -> None:
        self._reader = DelimitedReader(header, start, flattening.needed(header.names, table.names))
        self._table, table.columns = table, header.names

    def add(self, data: bytes) -> Iterator[bytes]:
        return self._lines(self._reader.add(data))

    def rest(self) -> Iterator[bytes]:
        yield from self._lines(self._reader.rest())
        self._table.finish()

    def _lines(self, rows: ParsedRows) -> Iterator[bytes]:
        yield from self._table.add(flattening.of_frame(rows.table, self._table.names))
        if rows.broken:  # The parser counts them as unrecognised, and `check` quotes them.
            yield _as_lines(
                f"Line {number} is broken: {row}" for number, row in rows.broken.items()
            )


class _Json:
    """Without a table, each entry becomes a line as it is."""

    def __init__(self, start: bytes, table: EventTable | None) -> None:
        self._entries, self._table = JsonEntries(start, as_text=not table), table

    def add(self, data: bytes) -> Iterator[bytes]:
        return self._lines(self._entries.add(data))

    def rest(self) -> Iterator[bytes]:
        yield from self._lines(self._entries.rest())
        if self._table:
            self._table.finish()

    def _lines(self, entries: list[Entry]) -> Iterator[bytes]:
        if table := self._table:
            objects = [entry for entry in entries if isinstance(entry, dict)]
            columns = list(flattening.of_objects(objects, table.names))
            names = [*table.columns, *(objects[0] if objects else ()), *(it.name for it in columns)]
            table.columns = list(dict.fromkeys(names))
            yield from table.add(columns)
        if lines := _as_lines(entries):
            yield lines


class _Parquet:
    """From a pipe or an archive it is gathered first, since its index is at its end."""

    def __init__(self, table: EventTable) -> None:
        self._table, self._file = table, io.BytesIO()

    def add(self, data: bytes) -> Iterable[bytes]:
        self._file.write(data)
        return ()

    def rest(self) -> Iterator[bytes]:
        return self.read(io.BytesIO(self._file.getvalue()))

    def read(self, file: BinaryIO) -> Iterator[bytes]:
        table = self._table
        batches = parquet_batches(file, table.name, lambda rows: _needed(rows, table))
        return _of_batches((flattening.of_frame(it, table.names) for it in batches), table)


def frame_lines(frame: Any, settings: LogSettings) -> Iterator[list[bytes]]:
    """Yield batches for the parser from a polars or pandas DataFrame, or a LazyFrame."""
    table = EventTable("The DataFrame", settings)
    if isinstance(frame, pl.DataFrame | pl.LazyFrame):
        rows = _needed(frame.lazy(), table).collect_batches(chunk_size=BATCH_ROWS)
        batches = (flattening.of_frame(it, table.names) for it in rows)
    else:
        if frame.index.dtype.kind == "M" and frame.index.name is None:
            frame = frame.rename_axis("time_of_day" if "timestamp" in frame else "timestamp")
        if any(name is not None and name not in frame for name in frame.index.names):
            frame = frame.reset_index(allow_duplicates=True)
        table.columns = [str(name) for name in frame.columns]
        starts = range(0, len(frame), BATCH_ROWS)
        batches = (
            flattening.of_pandas(frame.iloc[at : at + BATCH_ROWS], table.names) for at in starts
        )
    return ([block] for block in _of_batches(batches, table))


def _needed(rows: pl.LazyFrame, table: EventTable) -> pl.LazyFrame:
    table.columns = rows.collect_schema().names()
    if not (needed := flattening.needed(table.columns, table.names)):
        raise table.lacks(Field.TIME)
    return rows.select(pl.nth(*map(table.columns.index, needed)))


def _of_batches(batches: Iterable[Iterable[pl.Series]], table: EventTable) -> Iterator[bytes]:
    for columns in batches:
        yield from table.add(columns)
    table.finish()
