"""First-order chains over sequences, and where they settle."""

import numpy as np

from visitprofiles.arrays import Floats, Ints
from visitprofiles.kernels import byte_kernel


def transition_counts(
    states: Ints,
    offsets: Ints,
    groups: Ints,
    n_groups: int,
    n_states: int,
    weights: Floats | None = None,
) -> Floats:
    """Return `[group, from, to]` for the sequences `states[offsets[i]:offsets[i + 1]]`.

    There is one more state than `n_states`, for being outside: its row counts starts and its
    column counts ends. Sequences in a negative group are left out.
    """
    _check(states, offsets, n_states)
    weights = np.ones(len(offsets) - 1) if weights is None else weights
    if not len(groups) == len(weights) == len(offsets) - 1 or groups.max(initial=-1) >= n_groups:
        raise ValueError(f"Each sequence needs one weight, and one group below {n_groups}.")
    counts = np.zeros((n_groups, n_states + 1, n_states + 1))
    _count_transitions(
        np.require(states, np.int32, ["C", "W"]),
        np.require(offsets, np.int64, ["C", "W"]),
        np.require(groups, np.int64, ["C", "W"]),
        np.require(weights, np.float64, ["C", "W"]),
        counts,
    )
    return counts


@byte_kernel
def _count_transitions(
    states: Ints, offsets: Ints, groups: Ints, weights: Floats, counts: Floats
) -> None:
    outside = counts.shape[1] - 1
    for sequence in range(len(groups)):
        group, last = groups[sequence], outside
        if group >= 0:
            for step in range(offsets[sequence], offsets[sequence + 1]):
                counts[group, last, states[step]] += weights[sequence]
                last = states[step]
            counts[group, last, outside] += weights[sequence]


def _check(states: Ints, offsets: Ints, n_states: int) -> None:
    if len(states) and not 0 <= states.min() <= states.max() < n_states:
        raise ValueError(f"States must be numbered from 0 to {n_states - 1}.")
    if offsets[0] != 0 or offsets[-1] != len(states) or (offsets[1:] <= offsets[:-1]).any():
        raise ValueError("Offsets must rise from 0 to the number of states: no sequence is empty.")


def transition_cells(states: Ints, offsets: Ints, n_states: int) -> Ints:
    """Return `from * (n_states + 1) + to` for every step, with each sequence's start and end."""
    _check(states, offsets, n_states)
    path = np.full(len(states) + len(offsets), n_states, np.int64)
    inside = np.ones(len(path), bool)
    inside[offsets + np.arange(len(offsets))] = False
    path[inside] = states
    return path[:-1] * (n_states + 1) + path[1:]


def equilibrium(counts: Floats, smoothing: float = 0.1, *, restart: bool = True) -> Floats:
    """Return `[..., state]`: the long-run share of each state (theorem 1) for `transition_counts`.

    Real chains are seldom ergodic as counted. So the end of a sequence leads to the start of
    another, and each state gets `smoothing` more steps out, spread evenly. Without `restart`,
    starts and ends are ignored, as in the paper.
    """
    if not smoothing > 0:
        raise ValueError("smoothing must be above 0, or a chain may have no single equilibrium.")
    n_states = counts.shape[-1] - 1
    steps = counts if restart else counts[..., :-1, :-1]
    side = steps.shape[-1]
    steps = steps + smoothing / side
    # f P = f with the shares summing to 1 is f (I - P + 1) = 1.
    system = np.eye(side) - steps / steps.sum(axis=-1, keepdims=True) + 1
    shares = np.linalg.solve(system.swapaxes(-1, -2), np.ones(side))[..., :n_states].clip(0)
    settled: Floats = shares / shares.sum(axis=-1, keepdims=True)
    return settled


def contingency_table(counts: Floats, smoothing: float = 0.1, *, restart: bool = True) -> Floats:
    """Return the paper's Table 1: each group's equilibrium times its number of sequences."""
    sequences = counts[..., -1, :].sum(axis=-1, keepdims=True)
    table: Floats = equilibrium(counts, smoothing, restart=restart) * sequences
    return table
