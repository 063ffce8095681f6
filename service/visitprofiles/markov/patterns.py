"""Sequences as counts of their steps, which is all that a first-order chain sees of them."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from visitprofiles.arrays import Floats, Ints
from visitprofiles.markov.chains import transition_cells


@dataclass(frozen=True)
class Patterns:
    """Each different count of steps once. Pattern `i` is items `offsets[i]` to `offsets[i + 1]`."""

    n_states: int
    cells: Ints
    """The steps that occur at all, as `transition_cells` numbers them."""
    offsets: Ints
    steps: Ints
    """Each item's position in `cells`."""
    times: Floats
    """How often each item's step is taken in its pattern."""
    of_sequence: Ints
    weights: Floats
    """How many sequences each pattern stands for."""

    @classmethod
    def from_sequences(cls, states: Ints, offsets: Ints, n_states: int) -> Self:
        cells, size = transition_cells(states, offsets, n_states), (n_states + 1) ** 2
        firsts = offsets[:-1] + np.arange(len(offsets) - 1)
        # Equal sums of random 64-bit keys mean equal counts, but for a chance too small to matter.
        keys = np.random.default_rng(0).integers(2**64, size=size, dtype=np.uint64)
        _, of_sequence = np.unique(np.add.reduceat(keys[cells], firsts), return_inverse=True)
        weights = np.bincount(of_sequence)
        examples = np.empty(len(weights), np.int64)
        examples[of_sequence] = np.arange(len(firsts))
        owners = np.full(len(firsts), -1)
        owners[examples] = np.arange(len(examples))
        owners = np.repeat(owners, np.diff(offsets) + 1)
        items, times = np.unique((owners * size + cells)[owners >= 0], return_counts=True)
        used, steps = np.unique(items % size, return_inverse=True)
        return cls(
            n_states,
            used,
            np.searchsorted(items, np.arange(len(weights) + 1) * size),
            steps.astype(np.uint32),
            times.astype(np.float64),
            of_sequence,
            weights.astype(np.float64),
        )

    def of(self, sequences: Ints) -> Self:
        """Return the same patterns, weighted by these sequences alone."""
        chosen = self.of_sequence[sequences]
        weights = np.bincount(chosen, minlength=len(self.weights)).astype(np.float64)
        return replace(self, of_sequence=chosen, weights=weights)

    @property
    def step_counts(self) -> Floats:
        """How often each of `cells` is taken in all."""
        each = self.times * np.repeat(self.weights, np.diff(self.offsets))
        return np.bincount(self.steps, each, len(self.cells)).astype(np.float64)
