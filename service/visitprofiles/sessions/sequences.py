"""Ready-made sessions: one a line, as names between spaces or commas, or as JSON with `pages`."""

import polars as pl

from visitprofiles.errors import UserError
from visitprofiles.sessions.cutting import untimed_sessions
from visitprofiles.sessions.table import Sessions

_NAMES_FOLLOW = "% Different categories found in input file:"
"""The heading, in the UCI msnbc file, of the line that names the numbers 1, 2, 3 and so on."""


def read_sequences(text: str) -> Sessions:
    """Return the sessions in `text`. A name is the page `/name`; `%` and `#` start comments."""
    lines = pl.Series("line", [text]).str.split("\n").explode().str.strip_chars("\ufeff \t\r")
    lines = lines.filter(lines != "")
    names: list[str] = []
    if len(lines) > 1 and lines[0] == _NAMES_FOLLOW:
        names, lines = lines[1].split(), lines[2:]
    lines = lines.filter(~lines.str.contains(r"^(%|#)"))
    if lines.head(100).str.contains(r'"[A-Z]+ /\S* HTTP/').any():
        raise UserError("That is an access log. Leave out --sequences.")
    sequences = _from_json(lines) if lines.str.starts_with("{").any() else _from_words(lines)
    sequences = sequences.list.drop_nulls()
    sequences = sequences.filter(sequences.list.len() > 0)
    if sequences.is_empty():
        raise UserError("The input holds no sequences.")
    pages = sequences.explode().replace({str(at): name for at, name in enumerate(names, 1)})
    return untimed_sessions(pages.str.replace(r"^([^/]*)$", "/$1"), sequences.list.len().to_numpy())


def _from_words(lines: pl.Series) -> pl.Series:
    return lines.str.extract_all(r'[^\s,;"]+')


def _from_json(lines: pl.Series) -> pl.Series:
    try:
        return lines.str.json_decode(pl.Struct({"pages": pl.List(pl.String)})).struct["pages"]
    except pl.exceptions.PolarsError:
        raise UserError('Each line must be JSON with a list of "pages", or none may be.') from None
