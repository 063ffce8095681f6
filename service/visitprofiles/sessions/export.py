"""Sessions as a table with a row for each, and as JSON Lines."""

import polars as pl

from visitprofiles.arrays import Ints
from visitprofiles.sessions import hash_join
from visitprofiles.sessions.table import Sessions

TIME_FORMAT = "%Y-%m-%dT%H:%M:%S%.fZ"


def session_table(sessions: Sessions, *, numbered: bool) -> pl.DataFrame:
    """Return `visitor`, `start`, `end` and `pages`.

    Visitors are `numbered` from 1, or else shown as their hashes. A hash made without a secret key
    could be traced to its address, so it must not be shown.
    """
    visitors = sessions.visitors
    if numbered:
        visitors = hash_join.numbered(visitors) + 1
    views = pl.DataFrame({"owner": sessions.owners, "pages": sessions.urls.gather(sessions.pages)})
    pages = views.set_sorted("owner").group_by("owner", maintain_order=True).agg("pages")
    return pl.DataFrame(
        {
            "visitor": pl.Series(visitors).cast(pl.String),
            "start": _times(sessions.starts_ms),
            "end": _times(sessions.ends_ms),
            "pages": pages["pages"],
        }
    )


def json_lines(table: pl.DataFrame) -> str:
    return table.with_columns(pl.col("start", "end").dt.strftime(TIME_FORMAT)).write_ndjson()


def _times(times_ms: Ints) -> pl.Series:
    return pl.Series(times_ms).cast(pl.Datetime("ms", "UTC"))
