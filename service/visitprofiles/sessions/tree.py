"""The hierarchy of pages that the session dissimilarity is measured over."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self, TypeAlias

import numpy as np
import polars as pl

from visitprofiles.arrays import Bools, Ints, mixed, offsets_of, stable_order
from visitprofiles.sessions.hash_join import positions_in
from visitprofiles.sessions.table import renumber

PagePath: TypeAlias = tuple[str, ...]
"""The steps from the site's root to a page. The home page has none."""

STEP = r"(?s)\?.*|[^/?]+"
"""Matches each step of a URL."""
MAX_DEPTH = 12
"""Deeper steps are joined into the last."""


def url_path(url: str) -> PagePath:
    """Return a page's steps: its host if it names one, its folders and name, and its query."""
    path, mark, query = url.partition("?")
    steps = [step for step in path.split("/") if step]
    if mark:
        steps.append(mark + query)
    if len(steps) > MAX_DEPTH:
        steps[MAX_DEPTH - 1 :] = ["/".join(steps[MAX_DEPTH - 1 :])]
    return tuple(steps)


@dataclass(frozen=True)
class PagePaths:
    """The paths of many pages, in a form that takes no Python for each."""

    steps: Ints
    """`[depth, page]`: a hash of each step, and 0 past a path's end."""

    @classmethod
    def of(cls, paths: Sequence[PagePath]) -> Self:
        steps = pl.Series([step for path in paths for step in path], dtype=pl.String)
        return cls.of_steps(steps, np.array([*map(len, paths)], np.int64))

    @classmethod
    def of_urls(cls, urls: pl.Series) -> Self:
        """Return the `url_path` of each."""
        steps = urls.str.extract_all(STEP)
        if (steps.list.len() > MAX_DEPTH).any():
            last = steps.list.slice(MAX_DEPTH - 1).list.join("/")
            steps = steps.list.head(MAX_DEPTH - 1).list.concat(last)
            steps = steps.list.filter(pl.element() != "")
        return cls.of_steps(steps.explode().drop_nulls(), steps.list.len().to_numpy())

    @classmethod
    def of_steps(cls, steps: pl.Series, lengths: Ints) -> Self:
        """Return the paths that take `lengths` of `steps` in turn."""
        hashes, starts = np.append(steps.hash().to_numpy() | 1, np.uint64(0)), offsets_of(lengths)
        table = np.empty((lengths.max(initial=1), len(lengths)), np.uint64)
        for depth, row in enumerate(table):
            np.multiply(hashes.take(starts[:-1] + depth, mode="clip"), lengths > depth, out=row)
        return cls(table)

    def __len__(self) -> int:
        return int(self.steps.shape[1])

    def __add__(self, other: Self) -> Self:
        """Return these pages and then those."""
        depth = max(len(self.steps), len(other.steps))
        return type(self)(np.hstack([self._padded(depth), other._padded(depth)]))

    @cached_property
    def lengths(self) -> Ints:
        lengths: Ints = np.count_nonzero(self.steps, axis=0)
        return lengths

    def take(self, pages: Ints) -> Self:
        return type(self)(self.steps.take(pages, axis=1))

    def replaced(self, pages: Ints, paths: Self) -> Self:
        """Give `pages` the `paths`, in order."""
        depth = max(len(self.steps), len(paths.steps))
        steps = self._padded(depth)
        steps[:, pages] = paths._padded(depth)
        return type(self)(steps)

    def start_with(self, prefix: PagePath) -> Bools:
        wanted = self.of([prefix]).steps[: len(prefix)]
        if len(wanted) > len(self.steps):
            return np.zeros(len(self), bool)
        found: Bools = (self.steps[: len(wanted)] == wanted).all(axis=0)
        return found

    def without_prefix(self, prefix: PagePath) -> Self:
        """Shorten the paths that start with it."""
        if not prefix:
            return self
        shortened = type(self)(self.steps[len(prefix) :])._padded(len(self.steps))
        return type(self)(np.where(self.start_with(prefix), shortened, self.steps))

    def hashes(self, depths: Ints | int) -> Ints:
        """Return a hash of the first `depths` steps of each path."""
        hashes = np.zeros(len(self), np.uint64)
        for depth, steps in enumerate(self.steps[: np.max(depths, initial=0)]):
            np.copyto(hashes, mixed(hashes) ^ steps, where=(depth < depths) & (steps != 0))
        return hashes

    def branches(self, depths: Ints | int) -> Ints:
        """Number the pages by their first `depths` steps, in order of first appearance."""
        hashes = self.hashes(depths)
        return renumber(positions_in(hashes, hashes), len(self))[1]

    def _padded(self, depth: int) -> Ints:
        steps = np.zeros((depth, len(self)), np.uint64)
        steps[: len(self.steps)] = self.steps
        return steps


@dataclass(frozen=True)
class PageTree:
    """Pages in families: siblings with nothing below them, which equation 15 can't tell apart.

    Families are in the order of their paths, so the steps that two of them share is the least
    of `shared_steps` between them.
    """

    families: Ints
    """The family of each page."""
    depths: Ints
    """The length of each family's path."""
    shared_steps: Ints
    """What each family's path shares with the one before. Zero for the first."""

    @classmethod
    def from_urls(cls, urls: Iterable[str]) -> Self:
        return cls.of(PagePaths.of_urls(pl.Series(list(urls), dtype=pl.String)))

    @classmethod
    def from_paths(cls, paths: Sequence[PagePath]) -> Self:
        return cls.of(PagePaths.of(paths))

    @classmethod
    def of(cls, paths: PagePaths) -> Self:
        # 1. Sort the pages, and find what each shares with the one before.
        order = stable_order(paths.steps[-1])
        for steps in paths.steps[-2::-1]:
            order = order.take(stable_order(steps.take(order)))
        paths = paths.take(order)
        lengths, shared = paths.lengths.astype(np.int32), _shared_steps(paths.steps)

        # 2. Each path is a folder if the next other one goes through it.
        is_new = shared < lengths
        is_new[:1] = True
        nodes = np.flatnonzero(is_new)
        lengths, shared = lengths.take(nodes), shared.take(nodes)
        leaves = np.flatnonzero((lengths > 1) & (np.append(shared[1:], 0) < lengths))

        # 3. Sibling leaves are one family, which stands where the first of them does.
        parents = paths.take(nodes.take(leaves)).hashes(lengths.take(leaves) - 1)
        eldest = np.arange(len(nodes), dtype=np.int32)
        eldest[leaves] = leaves.take(positions_in(parents, parents))
        families = np.empty(len(order), np.int32)
        families[order] = eldest.take(np.cumsum(is_new) - 1)
        return cls(families, lengths, shared).take(slice(None))

    def take(self, pages: Ints | slice) -> Self:
        """Return the tree of these pages alone."""
        kept, families = renumber(self.families[pages], len(self.depths))
        shared = np.zeros(len(kept), np.int32)
        if len(kept) > 1:
            shared[1:] = np.minimum.reduceat(self.shared_steps[: kept[-1] + 1], kept[:-1] + 1)
        return type(self)(families, self.depths[kept], shared)

    def without_first_steps(self) -> Self:
        """Return the tree in which sharing only a top section makes pages nothing alike."""
        depths, shared = np.maximum(self.depths - 1, 1), np.maximum(self.shared_steps - 1, 0)
        return type(self)(self.families, depths, shared)

    def without_kin(self) -> Self:
        """Return the tree in which each page is like itself alone."""
        families = np.arange(len(self.families), dtype=np.int32)
        return type(self)(families, np.ones_like(families), np.zeros_like(families))


def _shared_steps(steps: Ints) -> Ints:
    """Return how many steps each path shares with the one before."""
    shared, agrees = np.zeros(steps.shape[1], np.int32), np.True_
    for row in steps:
        agrees &= (row[1:] == row[:-1]) & (row[1:] != 0)
        shared[1:] += agrees
    return shared
