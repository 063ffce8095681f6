"""The runs of pages that a profile's sessions most often follow."""

from collections.abc import Iterator

import numpy as np

from visitprofiles.arrays import Floats, Ints, sum_by, top
from visitprofiles.profiles.describing.members import Members
from visitprofiles.profiles.message import TypicalPath
from visitprofiles.profiles.pages.catalogue import Catalogue
from visitprofiles.sessions import Sessions

_LONGEST = 3
_PER_LENGTH = 3
_MAX_SESSIONS = 3000


def typical_paths(
    members: Members, rows: Ints, catalogue: Catalogue, min_sessions: int
) -> list[TypicalPath]:
    """Return the paths of these members: over public pages, with `min_sessions` or more on each."""
    rows = rows[:: -(-len(rows) // _MAX_SESSIONS)]
    sessions, weights = members.sessions.take(rows), members.weights[rows]
    moves_on = np.diff(sessions.pages, prepend=-1) != 0
    moves_on[sessions.offsets[:-1]] = True
    paths = _paths(sessions.keep_views(moves_on), weights / weights.sum(), catalogue, min_sessions)
    return sorted(paths, key=lambda path: -path.share)


def _paths(
    sessions: Sessions, shares: Floats, catalogue: Catalogue, min_sessions: int
) -> Iterator[TypicalPath]:
    pages, owners = sessions.pages, sessions.owners
    starts = np.flatnonzero(catalogue.public[pages])
    runs = pages[starts].astype(np.int64)  # Equal runs have equal numbers.
    for step in range(1, _LONGEST):
        fits = starts + step < sessions.offsets[1:][owners[starts]]
        following = pages[starts[fits] + step]
        fits[fits] = catalogue.public[following] & (following != pages[starts[fits]])
        starts = starts[fits]
        longer = runs[fits] << 32 | pages[starts + step]
        _, examples, runs = np.unique(longer, return_index=True, return_inverse=True)
        run, session = np.divmod(np.unique(runs * len(sessions) + owners[starts]), len(sessions))
        totals = sum_by(run, shares[session]) * (np.bincount(run) >= min_sessions)
        for best in top(totals, _PER_LENGTH):
            followed = pages[starts[examples[best]] :][: step + 1]
            urls = [catalogue.urls[page] for page in followed]
            yield TypicalPath(pages=urls, share=round(totals[best], 6))
