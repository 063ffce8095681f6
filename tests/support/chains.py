"""Sequences from planted Markov chains."""

import numpy as np
from scipy.optimize import linear_sum_assignment


def plant_chains(clusters, n_states, rng, leaving=0.1):
    """Return shares, and `[cluster, from, to]` with a last state for being outside."""
    steps = np.zeros((clusters, n_states + 1, n_states + 1))
    steps[..., :-1] = rng.dirichlet(np.full(n_states, 0.5), (clusters, n_states + 1))
    steps[:, :-1] *= 1 - leaving
    steps[:, :-1, -1] = leaving
    return rng.dirichlet(np.full(clusters, 10)), steps


def walk(shares, steps, size, rng):
    """Return states, offsets, and each sequence's chain."""
    chains, outside = rng.choice(len(shares), size, p=shares), steps.shape[1] - 1
    walkers, places, visits = np.arange(size), np.full(size, outside), []
    while len(walkers):
        reached = steps[chains[walkers], places].cumsum(axis=1)
        places = (reached[:, :-1] < rng.random((len(walkers), 1))).sum(axis=1)
        walkers, places = walkers[places != outside], places[places != outside]
        visits.append((walkers, places))
    owners, states = map(np.concatenate, zip(*visits, strict=True))
    offsets = np.append(0, np.bincount(owners).cumsum())
    return states[np.argsort(owners, kind="stable")], offsets, chains


def recovery_errors(mixture, shares, steps):
    """Return the largest error in a share, and the mean error in a transition's chance."""
    apart = np.abs(steps[:, None, :-1, :-1] - mixture.transitions).mean(axis=(2, 3))
    planted, found = linear_sum_assignment(apart)
    return np.abs(shares - mixture.shares[found]).max(), apart[planted, found].mean()
