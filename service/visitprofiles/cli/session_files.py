"""Writes a table of sessions as JSON Lines, CSV or Parquet."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

from visitprofiles.cli.output_files import FileKind, OutputFile
from visitprofiles.errors import UserError

if TYPE_CHECKING:
    import polars as pl

_CHUNK_SESSIONS = 100_000
_NAME = "a table of sessions"
_PARQUET_MARK = "visitprofiles.sessions"


def session_lines(table: "pl.DataFrame") -> Iterator[str]:
    """Return JSON Lines in chunks."""
    from visitprofiles.sessions.export import json_lines

    return map(json_lines, table.iter_slices(_CHUNK_SESSIONS))


def _write_lines(table: "pl.DataFrame", file: BinaryIO) -> None:
    file.writelines(chunk.encode() for chunk in session_lines(table))


def _write_csv(table: "pl.DataFrame", file: BinaryIO) -> None:
    """No page holds a space, and no goal's name a `=`, but a name may hold a space."""
    import polars as pl

    from visitprofiles.sessions.export import TIME_FORMAT

    flat = table.with_columns(pl.col("pages").list.join(" "), pl.col("goals").list.join("|"))
    # A spreadsheet that splits at semicolons or tabs starts a cell after each, even within quotes.
    text = pl.col("pages", "goals").str.replace_all(r'(^|[;\t\r\n])([\s"]*[=+\-@])', "${1}'${2}")
    flat.with_columns(text.replace("", None)).write_csv(file, datetime_format=TIME_FORMAT)


def _write_parquet(table: "pl.DataFrame", file: BinaryIO) -> None:
    table.write_parquet(file, metadata={_PARQUET_MARK: "1"})


_FORMATS: dict[str, tuple[FileKind, Callable[["pl.DataFrame", BinaryIO], None]]] = {
    ".csv": (FileKind(_NAME, rb"visitor,start,end,pages,profile,membership,"), _write_csv),
    ".parquet": (FileKind(_NAME, rb"PAR1", _PARQUET_MARK.encode()), _write_parquet),
    ".jsonl": (FileKind(_NAME, rb'\{"visitor":"\d+","start":[^,]+,"end":'), _write_lines),
}
_FORMATS[".ndjson"] = _FORMATS[".json"] = _FORMATS[".jsonl"]


class SessionsFile:
    """Make it before the work, so that it refuses early. The path's ending tells the format."""

    def __init__(self, path: Path, inputs: list[Path]) -> None:
        if path.suffix.lower() not in _FORMATS:
            raise UserError(f"--sessions-out must end in .csv, .parquet or .jsonl, unlike {path}.")
        kind, self._write = _FORMATS[path.suffix.lower()]
        self._output = OutputFile(path, kind, inputs)

    def write(self, table: "pl.DataFrame") -> None:
        def fill(path: Path) -> None:
            with path.open("wb") as file:
                self._write(table, file)

        self._output.write(fill)
