"""The hierarchy of pages that the session dissimilarity is measured over."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Self, TypeAlias

import numpy as np

from visitprofiles.arrays import Ints
from visitprofiles.sessions.table import renumber

PagePath: TypeAlias = tuple[str, ...]
"""The steps from the site's root to a page. The home page has none."""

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
        return cls.from_paths([url_path(url) for url in urls])

    @classmethod
    def from_paths(cls, paths: Sequence[PagePath]) -> Self:
        folders: set[PagePath] = set()
        for parent in {path[:-1] for path in paths}:
            while parent and parent not in folders:
                folders.add(parent)
                parent = parent[:-1]
        keys = [path if len(path) < 2 or path in folders else (*path[:-1], "") for path in paths]
        ordered = sorted(set(keys))
        numbers = {key: number for number, key in enumerate(ordered)}
        shared = [_shared_steps(*pair) for pair in pairwise([(), *ordered])]
        return cls(
            np.array([numbers[key] for key in keys], np.int32),
            np.array([len(key) for key in ordered], np.int32),
            np.array(shared, np.int32),
        )

    def take(self, pages: Ints) -> Self:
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


def _shared_steps(first: PagePath, second: PagePath) -> int:
    count = 0
    for step, other in zip(first, second, strict=False):
        if step != other:
            break
        count += 1
    return count
