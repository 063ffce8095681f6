"""Kernels and shortcuts of a fit, against slow transcriptions of what they mean."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from tests.support.views import START_MS, views_of
from visitprofiles.markov import transition_counts
from visitprofiles.profiles import fit_profiles, tuning
from visitprofiles.profiles.describing.rates import Groups
from visitprofiles.profiles.grouping.partition import assign
from visitprofiles.profiles.pages.public_pages import linked_clients
from visitprofiles.sessions import whole_window
from visitprofiles.sessions.table import Columns
from visitprofiles.settings import Settings


@pytest.fixture(scope="module")
def window():
    rng = np.random.default_rng(0)
    rows = [
        (visitor + 1, START_MS + 37_000 * visitor + 90_000 * step, f"/{visitor % 3}/{page % 30}")
        for visitor in range(200)
        for step, page in enumerate(rng.zipf(1.5, rng.integers(1, 7)).tolist())
    ]
    return whole_window(views_of(rows), Settings())


@pytest.mark.parametrize("enough", [1, 5, 64, 65])
def test_a_pages_linked_clients_are_counted_until_there_are_enough(window, enough):
    rng, views = np.random.default_rng(enough), len(window.sessions.pages)
    addresses = (rng.integers(1000, 1012, views) * (rng.random(views) < 0.8)).astype(np.uint32)
    table = Columns(pl.DataFrame({"address": addresses}), np.arange(views))
    sessions, is_linked = replace(window.sessions, table=table, rows=None), rng.random(views) < 0.7
    clients = [set() for _ in sessions.urls]
    for view in np.flatnonzero(is_linked):
        visitor = sessions.visitors[sessions.owners[view]]
        clients[sessions.pages[view]].add(int(addresses[view] or visitor))
    counted = np.minimum(linked_clients(sessions, is_linked, enough), enough)
    assert counted.tolist() == [min(len(each), enough) for each in clients]


def test_activity_counts_each_session_and_view_in_its_slice_of_the_window(window):
    model, sessions = fit_profiles(window, None, Settings(), now_ms=START_MS), window.sessions
    span_ms = window.end_ms - window.start_ms + 1

    def by_slice(times_ms):
        return np.bincount((times_ms - window.start_ms) * 48 // span_ms, minlength=48).tolist()

    assert len(model.message.profiles) > 1
    for label, profile in enumerate(model.message.profiles):
        own = sessions.take(model.labels == label)
        assert profile.activity == by_slice(own.starts_ms)
        assert profile.view_activity == by_slice(own.times_ms)


def test_transitions_are_the_weighted_steps_of_each_group(window):
    rng, sessions = np.random.default_rng(0), window.sessions
    groups, weights = rng.integers(-1, 3, len(sessions)), rng.random(len(sessions))
    expected, states = np.zeros((3, 5, 5)), sessions.pages % 4
    paths = np.split(states, sessions.offsets[1:-1])
    for group, weight, path in zip(groups, weights, paths, strict=True):
        for step in zip([4, *path], [*path, 4], strict=True):
            expected[group][step] += weight * (group >= 0)
    counts = transition_counts(states, sessions.offsets, groups, 3, 4, weights)
    np.testing.assert_allclose(counts, expected)


@pytest.mark.parametrize("fuzzifier", [1.2, 1.5, 2])
def test_a_membership_is_equation_2_summed_over_a_profiles_medoids(fuzzifier):
    rng, groups = np.random.default_rng(0), np.array([0, 1, 1, 2, 0, 3])
    distances = np.minimum(rng.uniform(0.01, 1.3, (200, 6)), 1).astype(np.float32)
    labels, memberships = assign(distances, groups, 3, fuzzifier)
    for row, label, found in zip(distances[:, :5].astype(float), labels, memberships, strict=True):
        terms = (row < 1) * row ** (-1 / (fuzzifier - 1))
        if row.min() > tuning.RADIUS:
            assert (label, found.sum()) == (3, 0)
        else:
            expected = np.bincount(groups[:5], terms) / terms.sum()
            assert (label, found) == (expected.argmax(), pytest.approx(expected, abs=1e-5))


@pytest.mark.parametrize("people", [8, 40, 2000])
def test_a_share_is_withheld_exactly_where_it_has_too_few_visitors(people):
    rng = np.random.default_rng(people)
    for _ in range(20):
        labels, visitors = rng.integers(3, size=150), rng.integers(people, size=150)
        classes = np.minimum(rng.geometric(0.5, 150), 5)
        shares = Groups(labels, 3, visitors, np.ones(150)).shares(classes, 6, 5)
        rows = [*(labels == label for label in range(3)), labels >= 0]
        expected = [
            [len({*visitors[row & (classes == it)]}) >= 5 for it in range(6)] for row in rows
        ]
        assert (shares > 0).tolist() == expected
