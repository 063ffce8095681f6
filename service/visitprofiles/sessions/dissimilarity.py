"""The session dissimilarity of Krishnapuram et al. (2001), equations 14 to 18.

It needs no matrix. For a block of target sessions, two tables say what a page adds to each of
them: whether it is in the target, and its summed URL similarity to the target's pages. Any other
session's two similarities are then sums of table rows, which vectorise across the block.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from visitprofiles.arrays import Floats, Ints
from visitprofiles.kernels import in_ranges, kernel
from visitprofiles.sessions.sets import PageSets
from visitprofiles.sessions.table import renumber
from visitprofiles.sessions.tree import PageTree

_BLOCK = 32
_ROWS_PER_THREAD = 4000


@dataclass(frozen=True)
class SessionDissimilarity:
    """Dissimilarities from 0 to 1 between `sets`, whose pages are those of `tree`."""

    sets: PageSets
    tree: PageTree

    @classmethod
    def from_urls(cls, sessions: Sequence[Sequence[str]], *, repeats: bool = False) -> Self:
        """Return the paper's measure, with one object for each list of URLs."""
        if not all(len(pages) and not isinstance(pages, str) for pages in sessions):
            raise ValueError("Each session must be a list of one or more URLs.")
        numbers: dict[str, int] = {}
        sets = [[numbers.setdefault(url, len(numbers)) for url in pages] for pages in sessions]
        counted = sets if repeats else [list(set(pages)) for pages in sets]
        return cls(PageSets.from_lists(counted), PageTree.from_urls(numbers))

    def __len__(self) -> int:
        return len(self.sets)

    def take(self, rows: Ints) -> Self:
        sets = self.sets.take(rows)
        used, pages = renumber(sets.pages, len(self.tree.families))
        return type(self)(PageSets(sets.offsets, pages), self.tree.take(used))

    def between(self, columns: Ints, rows: Ints | None = None) -> Floats:
        """Return the dissimilarity of each of `rows` (by default all) to each of `columns`."""
        sets, tree = self.sets, self.tree
        chosen = np.arange(len(self)) if rows is None else np.array(rows, np.int64)
        targets = np.array(columns, np.int64)
        out = np.empty((len(chosen), len(targets)), np.float32)
        session_arrays = (sets.offsets, sets.pages, sets.norms, tree.families)

        def fill(start: int, stop: int) -> None:
            for first in range(0, len(targets), _BLOCK):
                block = targets[first : first + _BLOCK]
                tables = self._tables(block)
                _sum_rows(
                    *session_arrays, *tables, block, chosen[start:stop], out[start:stop], first
                )

        in_ranges(fill, len(chosen), _ROWS_PER_THREAD * _BLOCK // max(len(targets), _BLOCK))
        return out

    def page_similarities(self, columns: Ints) -> Floats:
        """Return each page's summed URL similarity to the pages of each of `columns`."""
        blocks = np.split(columns.astype(np.int64), range(_BLOCK, len(columns), _BLOCK))
        table = np.hstack([self._tables(block)[2] for block in blocks])
        return table[self.tree.families, : len(columns)]

    def _tables(self, block: Ints) -> tuple[Ints, Floats, Floats]:
        sets, tree = self.sets, self.tree
        slots = np.zeros(len(tree.families), np.int32)
        exact = np.zeros((sets.sizes[block].sum() + 1, _BLOCK), np.float32)
        similar = np.zeros((len(tree.depths), _BLOCK), np.float32)
        tree_arrays = (tree.families, tree.depths, tree.shared_steps)
        _fill_tables(sets.offsets, sets.pages, *tree_arrays, block, slots, exact, similar)
        return slots, exact, similar


@kernel
def from_similarities(cosine: np.float32, by_url: np.float32) -> np.float32:
    """Equations 17 and 18. What is left of a perfect match after rounding counts as none."""
    gap = np.float32(1) - max(cosine, by_url)
    return gap * gap if gap > np.float32(1e-5) else np.float32(0)


@kernel
def _fill_tables(
    offsets: Ints,
    pages: Ints,
    families: Ints,
    depths: Ints,
    shared_steps: Ints,
    block: Ints,
    slots: Ints,  # page -> row of `exact`; row 0 stays empty
    exact: Floats,  # [slot, target]
    similar: Floats,  # [family, target]
) -> None:
    used = 0
    for target in range(len(block)):
        for item in range(offsets[block[target]], offsets[block[target] + 1]):
            page = pages[item]
            if slots[page] == 0:
                used += 1
                slots[page] = used
            exact[slots[page], target] += 1
            family = families[page]
            similar[family, target] += 1
            # Equation 15, walking away in both directions until the paths share nothing.
            for step in range(-1, 2, 2):
                other, shared = family + step, depths[family]
                while 0 <= other < len(depths):
                    shared = min(shared, shared_steps[max(other, other - step)])
                    if shared == 0:
                        break
                    similar[other, target] += shared / (max(depths[family], depths[other]) - 1)
                    other += step


@kernel
def _sum_rows(
    offsets: Ints,
    pages: Ints,
    norms: Floats,
    families: Ints,
    slots: Ints,
    exact: Floats,
    similar: Floats,
    block: Ints,
    rows: Ints,
    out: Floats,  # [row, column]; the block's columns begin at `first`
    first: int,
) -> None:
    # Unsigned indices spare the check for negative ones, which keeps loops from vectorising.
    per_norm, per_size = np.zeros(_BLOCK, np.float32), np.zeros(_BLOCK, np.float32)
    shared, summed = np.zeros(_BLOCK, np.float32), np.zeros(_BLOCK, np.float32)
    for target in range(len(block)):
        per_norm[target] = 1 / norms[block[target]]
        per_size[target] = 1 / (offsets[block[target] + 1] - offsets[block[target]])
    for position in range(len(rows)):
        start, stop = offsets[rows[position]], offsets[rows[position] + 1]
        for target in range(_BLOCK):
            shared[target] = summed[target] = 0
        for item in range(start, stop):
            page = np.uint32(pages[item])
            slot, family = np.uint32(slots[page]), np.uint32(families[page])
            for target in range(_BLOCK):
                shared[target] += exact[slot, target]
                summed[target] += similar[family, target]
        row_per_norm = np.float32(1) / norms[rows[position]]
        row_per_size = np.float32(1) / np.float32(stop - start)
        for target in range(_BLOCK):
            shared[target] = from_similarities(
                shared[target] * per_norm[target] * row_per_norm,  # equation 14
                summed[target] * per_size[target] * row_per_size,  # equation 16
            )
        for target in range(len(block)):
            out[position, np.uint64(first + target)] = shared[target]
