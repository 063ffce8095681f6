"""A catalogue's bytes to its rows. The content tells the format, whatever the file is called."""

import codecs
import io
import re
import zipfile
from collections.abc import Iterator
from typing import IO, Any, NamedTuple, TypeAlias

import orjson
import polars as pl
from xopen import xopen

from visitprofiles.catalogue import limits
from visitprofiles.catalogue.columns import has_url_column
from visitprofiles.catalogue.feeds import Feed
from visitprofiles.catalogue.limits import CatalogueError
from visitprofiles.tables import read_table
from visitprofiles.tables.files import PARQUET_START, parquet_batches

_COMPRESSED = (b"\x1f\x8b", b"BZh", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd", b"PK\x03\x04")
_LAYERS = 2
"""A server may compress a file that is compressed already."""
_LEADING = b"\xef\xbb\xbf \t\r\n"
"""A byte order mark and blank lines, which some plugins put before the XML declaration."""
_LINE = re.compile(rb"\S[^\r\n]*")
_BARE_URL = re.compile(rb"(https?:/)?/[^\s,;]*[ \t]*([\r\n]|\Z)")


class _TableRows:
    """Makes each row as it is needed, since all at once take far more room than the table."""

    def __init__(self, table: pl.DataFrame) -> None:
        self._table = table

    def __len__(self) -> int:
        return self._table.height

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return self._table.iter_rows(named=True)


CellRows: TypeAlias = list[dict[str, Any]] | _TableRows


class CatalogueRows(NamedTuple):
    rows: CellRows
    are_sitemaps: bool = False


def decompressed(data: bytes, most: int) -> bytes:
    for _ in range(_LAYERS):
        if data.startswith(_COMPRESSED):
            try:
                with _opened(data) as file:
                    data = file.read(most + 1)
            except CatalogueError:
                raise
            except Exception as error:  # Each codec has errors of its own, with no common base.
                raise CatalogueError(f"The archive is damaged or cut short: {error}.") from None
        if len(data) > most:
            raise limits.too_large()
    return data


def _opened(data: bytes) -> IO[bytes]:
    if not data.startswith(b"PK"):
        return xopen(io.BytesIO(data), "rb", threads=0)
    archive = zipfile.ZipFile(io.BytesIO(data))
    names = [it for it in archive.namelist() if not re.search(r"^__MACOSX/|/$|\.DS_Store$", it)]
    if len(names) != 1:
        raise CatalogueError("It is a workbook, or an archive of several files. Save it as CSV.")
    return archive.open(names[0])


def read_rows(data: bytes) -> CatalogueRows:
    if data.startswith(PARQUET_START):
        return CatalogueRows(_json_lines(_parquet_as_json_lines(data)))
    text = data.lstrip(_LEADING)
    if not text:
        raise CatalogueError("It is empty.")
    if text.startswith((b"<", b"\xff\xfe<")):
        feed = Feed(text)
        return CatalogueRows(feed.rows, feed.is_index)
    if text.startswith((b"[", b"{")):
        if text.count(b"[") + text.count(b"{") > limits.MAX_JSON_BRACKETS:
            raise CatalogueError(f"It opens over {limits.MAX_JSON_BRACKETS:,} objects and lists.")
        is_list = text.startswith(b"[")
        return CatalogueRows(_objects(_json(text, text, 0)) if is_list else _json_lines(text))
    if _BARE_URL.match(text):  # A sitemap as text.
        return CatalogueRows([{"url": line[0].decode(errors="replace")} for line in _lines(text)])
    return CatalogueRows(_delimited(data))


def _lines(text: bytes) -> list[re.Match[bytes]]:
    lines = []
    for line in _LINE.finditer(text):
        lines.append(line)
        if len(lines) > limits.MAX_ROWS:
            raise limits.too_many_rows()
    return lines


def _json_lines(text: bytes) -> list[dict[str, Any]]:
    return _objects([_json(line[0], text, line.start()) for line in _lines(text)])


def _json(part: bytes, whole: bytes, start: int) -> Any:
    try:
        return orjson.loads(part)
    except orjson.JSONDecodeError as error:
        line = whole.count(b"\n", 0, start) + error.lineno
        raise CatalogueError(
            f"Line {line:,} is not JSON, or is cut short: {error.msg}. "
            "Give one object a line, or one list of objects."
        ) from None


def _objects(values: list[Any]) -> list[dict[str, Any]]:
    if len(values) > limits.MAX_ROWS:
        raise limits.too_many_rows()
    return [value if isinstance(value, dict) else {"url": value} for value in values]


def _parquet_as_json_lines(data: bytes) -> bytes:
    """That gives dates, decimals and lists the form in which they will be answered."""
    lines, rows = io.BytesIO(), 0
    for batch in parquet_batches(
        io.BytesIO(data), "It", lambda it: it.select(pl.exclude(pl.Binary))
    ):
        _check_shape(rows := rows + batch.height, batch.width)
        # One long value that every row repeats takes no room until it is written out.
        for part in batch.iter_slices(64):
            part.write_ndjson(lines)
            if lines.tell() > limits.MAX_BYTES:
                raise limits.too_large()
    return lines.getvalue()


def _delimited(data: bytes) -> _TableRows:
    if not data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        _check_utf8(data)
    if data.count(b"\n") > 20 * limits.MAX_ROWS:  # A quoted description can have many lines.
        raise limits.too_many_rows()
    table = read_table(data, "The table", has_url_column)
    if table is None:
        raise CatalogueError("It is no sitemap, feed or JSON, and no table with a column `url`.")
    _check_shape(*table.shape)
    return _TableRows(table)


def _check_utf8(data: bytes) -> None:
    """Titles are shown to visitors, so a guess at another encoding would be seen."""
    try:
        data.decode()
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise CatalogueError(f"Line {line:,} is not UTF-8. Save the table as CSV UTF-8.") from None


def _check_shape(rows: int, columns: int) -> None:
    if rows > limits.MAX_ROWS:
        raise limits.too_many_rows()
    if columns > limits.MAX_COLUMNS:
        raise CatalogueError(f"It has over {limits.MAX_COLUMNS} columns.")
