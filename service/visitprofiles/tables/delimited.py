"""Reads CSV and its kin piece by piece. A broken row is set aside, and costs no other row.

polars parses the rows. It takes a stray quote for the start of a field that swallows the rest of
the file, so a regular expression first tells the rows that are well formed.
"""

import codecs
import copy
import csv
import io
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import polars as pl

from visitprofiles.errors import UserError

IsHeader: TypeAlias = Callable[[list[str]], bool]

HEAD_BYTES = 1 << 16
"""The header must lie within these."""
MAX_COLUMNS = 2000
MAX_ROW_CHARACTERS = 1 << 20
"""A quote that is open for longer is taken to be stray."""
_TITLE_LINES = 30
_DELIMITERS = "\t,;|"
"""The first also serves a table of one column, whose values may hold the others."""
_DECLARED = re.compile(r'"?sep=(.)', re.I)
_QUOTED = r'"(?:[^"]|"")*'


@dataclass(frozen=True)
class Header:
    names: list[str]
    """As written, with a space added to each that repeats another."""
    delimiter: str
    lines: int
    """Its own, and those of any title above it."""


class ParsedRows(NamedTuple):
    table: pl.DataFrame
    """Strings, with null for an empty field."""
    broken: dict[int, str]
    """By line number: rows with more fields than the header, or with a quote left open."""


def text_decoder(start: bytes, errors: str = "backslashreplace") -> io.IncrementalNewlineDecoder:
    """By default, bytes that are not UTF-8 become `\\xe9`, as in a server's log."""
    is_wide = start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    decoder = codecs.getincrementaldecoder("utf-16" if is_wide else "utf-8-sig")
    return io.IncrementalNewlineDecoder(decoder(errors), translate=True)


def find_header(start: bytes, is_header: IsHeader) -> Header | None:
    """Return the first of a file's first lines whose fields `is_header` accepts."""
    lines = text_decoder(start).decode(start[:HEAD_BYTES]).split("\n", _TITLE_LINES)[:_TITLE_LINES]
    declared = _DECLARED.match(lines[0])
    for number, line in enumerate(lines, 1):
        splits = [
            (next(csv.reader([line], delimiter=each, skipinitialspace=True)), each)
            for each in (declared[1] if declared and declared[1] in _DELIMITERS else _DELIMITERS)
        ]
        for fields, delimiter in sorted(splits, key=lambda split: -len(split[0])):
            if fields and is_header([name.strip() for name in fields]):
                if len(fields) > MAX_COLUMNS:
                    raise UserError(
                        f"The table has over {MAX_COLUMNS:,} columns. Export only those needed."
                    )
                return Header(_distinct(fields), delimiter, number)
    return None


def _distinct(fields: list[str]) -> list[str]:
    names: dict[str, None] = {}
    for name in map(str.strip, fields):
        while name in names:
            name += " "
        names[name] = None
    return list(names)


class DelimitedReader:
    """Takes a file's bytes from its start, in pieces of any size."""

    def __init__(self, header: Header, start: bytes, wanted: list[str] | None = None) -> None:
        self._header, self._decoder = header, text_decoder(start)
        self._wanted = header.names if wanted is None else wanted
        self._text, self._line, self._to_skip = "", 1, header.lines
        split = re.escape(header.delimiter).replace("\\\t", r"\t")
        field = rf'(?:{_QUOTED}"|[^"{split}\n]*)'
        self._row = rf"{field}(?:{split}{field}){{0,{len(header.names) - 1}}}{split}*\n"
        self._open_row = rf"\A(?:{field}{split})*{_QUOTED}\z"
        # Tab-separated files mostly have no quoting, so there a field can start with a quote.
        bare = rf"[^{split}]*" if header.delimiter == "\t" else rf'(?! *")[^{split}]*'
        self._loose_field = re.compile(rf' *"((?:[^"\\]|""|\\"|\\)*+)" *{split}|({bare}){split}')

    def add(self, data: bytes) -> ParsedRows:
        """Return the rows that `data` completes."""
        return self._read(self._text + self._decoder.decode(data), is_last=False)

    def rest(self) -> ParsedRows:
        """Return what is unfinished, as if the file ended here. It may still go on."""
        return copy.copy(self)._read(self._text + "\n", is_last=True)

    def _read(self, text: str, is_last: bool) -> ParsedRows:
        while self._to_skip and "\n" in text:
            text, self._to_skip, self._line = (
                text.partition("\n")[2],
                self._to_skip - 1,
                self._line + 1,
            )
        end = text.rfind("\n") + 1
        text, self._text = text[:end], text[end : end + MAX_ROW_CHARACTERS]
        broken: dict[int, str] = {}
        if pl.Series([text]).str.contains(rf"\A(?:{self._row})*\z").item():
            self._line += text.count("\n")
        else:
            text = self._mended(text, broken, is_last)
        return ParsedRows(self._parsed(text), broken)

    def _mended(self, text: str, broken: dict[int, str], is_last: bool) -> str:
        """Return the text in strict CSV. A last row that is still open is kept for later."""
        rows = pl.Series([text]).str.extract_all(rf"{self._row}|.*\n").explode()
        misfits = (~rows.str.contains(rf"\A{self._row}\z")).arg_true()
        lengths = rows.str.len_chars().cast(pl.Int64)
        left = lengths.cum_sum(reverse=True)
        # Only the last line with an odd number of quotes can have left one open.
        odd = misfits.filter(rows.gather(misfits).str.count_matches('"') % 2 == 1).tail(1)
        for at in odd if not is_last else ():
            rest = text[-left[at] :]
            if left[at] < MAX_ROW_CHARACTERS and pl.Series([rest]).str.contains(self._open_row)[0]:
                self._text, rows, misfits = (
                    rest + self._text,
                    rows[:at],
                    misfits.filter(misfits < at),
                )
        counts = rows.str.count_matches("\n")
        numbers = (counts.cum_sum() - counts + self._line).gather(misfits)
        self._line += int(counts.sum())
        mended = []
        for number, row in zip(numbers, rows.gather(misfits), strict=True):
            mended.append(self._requoted(row[:-1]))
            if not mended[-1]:
                broken[number] = row[:-1]
        return str(rows.scatter(misfits, mended).str.join().item()) if len(rows) else ""

    def _requoted(self, row: str) -> str:
        """Read a line with bare, escaped or padded quotes. Return "" if it is broken."""
        fields: list[str] = []
        delimiter, at = self._header.delimiter, 0
        row = row.rstrip(delimiter) + delimiter
        while len(fields) < len(self._header.names) and (found := self._loose_field.match(row, at)):
            quoted, bare = found.groups()
            fields.append(
                bare.replace('"', '""') if quoted is None else quoted.replace('\\"', '""')
            )
            at = found.end()
        return '"' + f'"{delimiter}"'.join(fields) + '"\n' if at == len(row) else ""

    def _parsed(self, text: str) -> pl.DataFrame:
        names, delimiter = self._header.names, self._header.delimiter
        places = [str(at) for at in range(len(names))]
        table = pl.read_csv(
            f"{delimiter.join(places)}\n{text}".encode(),
            separator=delimiter,
            columns=[str(names.index(name)) for name in self._wanted],
            infer_schema=False,
            truncate_ragged_lines=True,
        )
        table = table.select(pl.all().str.strip_chars().replace("", None))
        table.columns = [names[int(place)] for place in table.columns]
        # Files that were joined end to end repeat their header.
        is_header = [table[name].str.strip_chars_start("\ufeff") == name for name in table.columns]
        is_filled = pl.any_horizontal(pl.all().is_not_null())
        return table.filter(is_filled, ~pl.all_horizontal(is_header).fill_null(False))
