from itertools import pairwise

import numpy as np
import pytest
from numpy.random import default_rng

from tests.support.chains import plant_chains, recovery_errors, walk
from visitprofiles import kernels
from visitprofiles.markov import EM, choose_mixture, fit_mixture

SHARES, STEPS = plant_chains(3, 5, default_rng(0))
STATES, OFFSETS, _ = walk(SHARES, STEPS, 6000, default_rng(1))


def fit(clusters=3, sequences=(STATES, OFFSETS), start=None, **em):
    return fit_mixture(*sequences, 5, clusters, rng=default_rng(0), start=start, em=EM(**em))


def joint_chances(mixture, sequence):
    chances = mixture.shares * mixture.initial[:, sequence[0]]
    for step in pairwise(sequence):
        chances = chances * mixture.transitions[:, *step]
    ending = 1 - mixture.transitions[:, sequence[-1]].sum(axis=1)
    return chances * ending if mixture.ends else chances


@pytest.mark.parametrize("ends", [True, False])
def test_an_iteration_matches_its_transcription(ends):
    few = STATES[: OFFSETS[300]], OFFSETS[:301]
    before, sequences = fit(3, few, ends=ends, max_iterations=3), np.split(few[0], few[1][1:-1])
    joint = np.array([joint_chances(before, sequence) for sequence in sequences])
    memberships, counts = joint / joint.sum(axis=1, keepdims=True), np.zeros((3, 6, 6))
    for sequence, shares in zip(sequences, memberships, strict=True):
        for step in pairwise([5, *sequence, 5]):
            counts[:, *step] += shares
    assert before.log_likelihood == pytest.approx(np.log(joint.sum(axis=1)).sum())
    assert before.memberships(*few) == pytest.approx(memberships)
    assert fit(3, few, before, ends=ends, max_iterations=1).counts == pytest.approx(counts)
    bits = -np.log2(joint.sum(axis=1)).sum()
    assert before.score(*few) == pytest.approx(bits / (len(few[0]) + 300 * ends))


def test_planted_chains_are_recovered():
    share_error, step_error = recovery_errors(fit(), SHARES, STEPS)
    assert share_error < 0.02
    assert step_error < 0.01


@pytest.mark.parametrize("criterion", ["held_out", "bic"])
def test_the_number_of_chains_is_chosen(criterion):
    choice = choose_mixture(
        STATES, OFFSETS, 5, [1, 2, 3, 12], rng=default_rng(0), criterion=criterion
    )
    assert list(choice.scores) == [1, 2, 3, 12]
    assert len(choice.mixture.shares) == 3
    assert choice.mixture.counts[:, -1].sum() == pytest.approx(6000)


def test_a_warm_start_keeps_its_chains_and_needs_few_iterations():
    cold = fit()
    warm = fit(3, walk(SHARES, STEPS, 6000, default_rng(2))[:2], cold)
    assert warm.shares == pytest.approx(cold.shares, abs=0.03)
    assert warm.iterations < cold.iterations


def test_a_very_long_sequence_does_not_underflow():
    memberships = fit().memberships(
        default_rng(0).integers(5, size=100_000), np.array([0, 100_000])
    )
    assert memberships.sum() == pytest.approx(1)


def test_one_sequence_gives_a_mixture_under_which_nothing_is_impossible():
    choice = choose_mixture(np.array([1]), np.array([0, 1]), 5, [1, 4], rng=default_rng(0))
    assert 0 < choice.mixture.score(STATES, OFFSETS) < 10
    assert choice.mixture.equilibria.sum(axis=1) == pytest.approx(1)


def test_the_number_of_threads_changes_nothing(monkeypatch):
    many, counts = walk(SHARES, STEPS, 40_000, default_rng(3))[:2], []
    for threads in 1, 3:
        monkeypatch.setattr(kernels, "_THREADS", threads)
        counts.append(fit(3, many, restarts=1, max_iterations=4).counts)
    assert np.array_equal(*counts)


def test_too_many_states_and_a_start_of_another_size_are_refused():
    with pytest.raises(ValueError, match="Group the states"):
        fit_mixture(STATES, OFFSETS, 50_000, 3, rng=default_rng(0))
    with pytest.raises(ValueError, match="4 chains of 5 states"):
        fit(4, start=fit(1))
