from collections import Counter
from math import sqrt

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.views import pages_of, window_of
from visitprofiles.sessions import PageTree, SessionDissimilarity, distinct_sessions, url_path

urls = st.builds(
    lambda steps, end: "/" + "/".join(steps) + (end if steps else ""),
    st.lists(st.sampled_from("abc"), max_size=4),
    st.sampled_from(["", "", "/", "?p=1"]),
)
logs = st.lists(st.lists(urls, min_size=1, max_size=5), min_size=1, max_size=45)


def url_similarity(first, second):
    """Equation 15."""
    a, b = url_path(first), url_path(second)
    shared = sum(a[: n + 1] == b[: n + 1] for n in range(min(len(a), len(b))))
    return 1 if a == b else min(1, shared / max(1, max(len(a), len(b)) - 1))


def slow_dissimilarity(first, second, repeats=False):
    """Equations 14 and 16 to 18."""
    a, b = (Counter(pages if repeats else set(pages)) for pages in (first, second))
    norms = sqrt(sum(n * n for n in a.values()) * sum(n * n for n in b.values()))
    cosine = sum(a[page] * b[page] for page in a) / norms
    by_url = sum(a[i] * b[j] * url_similarity(i, j) for i in a for j in b) / a.total() / b.total()
    return (1 - max(cosine, by_url)) ** 2


def measure(paths, repeats=False):
    sessions = window_of(paths).sessions
    distinct = distinct_sessions(sessions, repeats=repeats)
    tree = PageTree.from_urls(sessions.urls)
    return pages_of(sessions), distinct.of_session, SessionDissimilarity(distinct.sets, tree)


@given(logs, st.booleans())
def test_the_kernel_matches_the_equations(paths, repeats):
    sessions, rows, dissimilarity = measure(paths, repeats)
    expected = [[slow_dissimilarity(a, b, repeats) for b in sessions] for a in sessions]
    np.testing.assert_allclose(dissimilarity.between(rows, rows), expected, atol=1e-5)


@given(logs)
def test_a_subset_keeps_its_dissimilarities(paths):
    *_, dissimilarity = measure(paths)
    rows = np.arange(len(dissimilarity))[::-3]
    subset = dissimilarity.take(rows).between(np.arange(len(rows)))
    np.testing.assert_array_equal(subset, dissimilarity.between(rows, rows))
    assert not subset.diagonal().any()


@given(logs)
def test_sessions_collapse_only_when_their_pages_are_the_same(paths):
    sessions, rows, dissimilarity = measure(paths)
    assert len(dissimilarity) == len({frozenset(pages) for pages in sessions})
    assert len(set(zip(rows, map(frozenset, sessions), strict=True))) == len(dissimilarity)


@pytest.mark.parametrize(
    ("other", "expected"), [("/courses/cecs343", 0), ("/research/grants", 1), ("/", 1)]
)
def test_the_papers_examples(other, expected):
    dissimilarity = SessionDissimilarity.from_urls([["/courses/cecs345"], [other, other]])
    assert dissimilarity.between([0], [1]).item() == expected


def test_threads_give_the_same_rows():
    rng = np.random.default_rng(0)
    paths = [[f"/{n % 7}/{n % 5}/{n}" for n in rng.integers(900, size=3)] for _ in range(9000)]
    *_, dissimilarity = measure(paths)
    columns, rows = np.arange(40), np.arange(0, len(dissimilarity), 50)
    whole = dissimilarity.between(columns)
    np.testing.assert_array_equal(whole[rows], dissimilarity.between(columns, rows))
