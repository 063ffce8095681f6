"""The runs of pages that each profile's sessions most often follow."""

import polars as pl

from visitprofiles.profiles.catalogue import Catalogue
from visitprofiles.profiles.members import Members
from visitprofiles.profiles.message import TypicalPath

_LENGTHS = (3, 2)
_PER_LENGTH = 3
_SESSIONS_PER_PROFILE = 3000


def typical_paths(
    members: Members, catalogue: Catalogue, min_sessions: int
) -> list[list[TypicalPath]]:
    """Return each profile's paths: over public pages, and followed by `min_sessions` or more."""
    found: list[list[TypicalPath]] = []
    for rows in members.rows:
        spread = rows[:: -(-len(rows) // _SESSIONS_PER_PROFILE)]
        sessions, weights = members.sessions.take(spread), members.weights[spread]
        views = pl.DataFrame(
            {
                "session": sessions.owners,
                "page": sessions.pages,
                "public": catalogue.public[sessions.pages],
                "share": (weights / weights.sum())[sessions.owners],
            }
        )
        tables = pl.collect_all(_runs(views.lazy(), length, min_sessions) for length in _LENGTHS)
        paths = [
            TypicalPath(pages=[catalogue.urls[page] for page in pages], share=share)
            for table in tables
            for *pages, share in table.iter_rows()
        ]
        found.append(sorted(paths, key=lambda path: -path.share))
    return found


def _runs(views: pl.LazyFrame, length: int, min_sessions: int) -> pl.LazyFrame:
    session, page = pl.col("session"), pl.col("page")
    is_reload = session.eq_missing(session.shift()) & page.eq_missing(page.shift())
    steps = [f"step_{step}" for step in range(length)]
    all_public = pl.all_horizontal(pl.col("public").shift(-step) for step in range(length))
    return (
        views.filter(~is_reload)
        .with_columns(page.shift(-step).alias(name) for step, name in enumerate(steps))
        .filter(all_public & (session.shift(1 - length) == session))
        .filter(pl.col(steps[0]) != pl.col(steps[-1]))
        .unique(["session", *steps])
        .group_by(steps)
        .agg(pl.col("share").sum().round(6), sessions=pl.len())
        .filter(pl.col("sessions") >= min_sessions)
        .sort("share", *steps, descending=True)
        .head(_PER_LENGTH)
        .drop("sessions")
    )
