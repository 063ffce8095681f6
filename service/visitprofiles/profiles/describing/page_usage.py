"""Which pages and sections a group of sessions views."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy.sparse import csr_array, hstack

from visitprofiles.arrays import Bools, Floats, Ints, top
from visitprofiles.profiles import tuning
from visitprofiles.profiles.describing.sample import ProfileSample
from visitprofiles.profiles.identity import Signature, trait_weight
from visitprofiles.profiles.message import PageShare, PageWeight, Section
from visitprofiles.profiles.pages.hierarchy import is_dated
from visitprofiles.profiles.pages.window_pages import WindowPages
from visitprofiles.sessions import PageSets


@dataclass(frozen=True)
class PageUsage:
    """The traits of each sampled session: which public pages, and then sections, it viewed."""

    names: list[str]
    n_pages: int
    viewed: csr_array
    weights: Floats
    overall: Floats
    """The share of all sessions that have each trait."""
    pages_in_sections: csr_array
    """Sessions by sections: how many pages, public or not, each viewed there."""
    sizes: Ints
    """How many pages, public or not, each session viewed."""

    @classmethod
    def of(cls, members: ProfileSample, window_pages: WindowPages) -> Self:
        sessions, weights = members.sessions, members.weights
        sets = PageSets.of(sessions)
        ones = np.ones(len(sets.pages), np.float32)
        pages = csr_array((ones, sets.pages, sets.offsets), (len(sets), len(window_pages)))
        sections, table = window_pages.sections
        in_sections = pages @ table
        public = np.flatnonzero(window_pages.public)
        viewed = hstack([pages[:, public], in_sections.sign()], format="csr")
        names = window_pages.series.gather(public).to_list() + sections
        overall = weights @ viewed / weights.sum()
        return cls(names, len(public), viewed, weights, overall, in_sections, sets.sizes)

    @cached_property
    def is_undated(self) -> Bools:
        """Marks the sections that are under no year or month, which would tell nothing."""
        return np.array([not is_dated(it) for it in self.names[self.n_pages :]], bool)

    def shares(self, rows: Ints) -> Floats:
        """Return the share of these sessions that have each trait (equation 22)."""
        return self._mean(self.viewed, rows)

    def pages(self, shares: Floats, limit: int) -> list[PageWeight]:
        return [
            PageWeight(
                url=self.names[page], weight=shares[page], lift=shares[page] / self.overall[page]
            )
            for page in top(shares[: self.n_pages], limit)
        ]

    def sections(self, rows: Ints, limit: int) -> list[Section]:
        """Roll page weights up into sections, as Table VIII of the 2001 paper does."""
        weights = self._mean(self.pages_in_sections, rows) * self.is_undated
        return [
            Section(path=self.names[self.n_pages + section], weight=weights[section])
            for section in top(weights, limit)
        ]

    def signature(self, rows: Ints) -> Signature:
        """Weigh these sessions' traits, each the less the more that other sessions have it."""
        size = self.weights[rows].sum() / self.weights.sum()
        scores = trait_weight(self.shares(rows), self.overall, size)
        return {
            self.name(trait): round(float(scores[trait]), 4)
            for trait in top(scores, tuning.SIGNATURE_TRAITS)
        }

    def name(self, trait: int) -> str:
        return self.names[trait] + "*" * int(trait >= self.n_pages)

    def _mean(self, table: csr_array, rows: Ints) -> Floats:
        return np.asarray(self.weights[rows] @ table[rows] / self.weights[rows].sum())


def page_shares(
    pages: Ints, weights: Floats, window_pages: WindowPages, limit: int
) -> list[PageShare]:
    """Return the public pages that come up most among `pages`, which has one for each session."""
    distinct, positions = np.unique(pages, return_inverse=True)
    shares = np.bincount(positions, weights) / weights.sum() * window_pages.public[distinct]
    return [
        PageShare(url=window_pages.series[int(distinct[at])], share=shares[at])
        for at in top(shares, limit)
    ]
