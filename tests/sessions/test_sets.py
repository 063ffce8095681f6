import numpy as np
import polars as pl
import pytest

from visitprofiles.sessions import distinct_sessions
from visitprofiles.sessions.cutting import untimed_sessions


@pytest.mark.parametrize("repeats", [False, True])
@pytest.mark.parametrize(("pages", "longest"), [(3, 4), (40, 3), (300, 400)])
def test_distinct_sets_are_those_that_sorting_each_session_gives(pages, longest, repeats):
    rng = np.random.default_rng(pages)
    lengths = rng.integers(1, longest + 1, 300)
    urls = pl.Series([f"/{page}" for page in rng.integers(pages, size=lengths.sum())])
    sessions, counted = untimed_sessions(urls, lengths), rng.random(len(urls)) < 0.8
    counted[sessions.offsets[:-1]] = True
    views = np.split(np.where(counted, sessions.pages, -1), sessions.offsets[1:-1])
    kind = list if repeats else set
    expected = [tuple(sorted(kind(each[each >= 0].tolist()))) for each in views]

    distinct = distinct_sessions(sessions, repeats=repeats, counted=counted)
    found = [tuple(distinct.sets[at].tolist()) for at in range(len(distinct.sets))]
    assert found == list(dict.fromkeys(expected))
    assert [found[at] for at in distinct.of_session] == expected
