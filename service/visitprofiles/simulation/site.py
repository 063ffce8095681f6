"""A site's pages, how popular each is, and the links between them."""

from typing import Literal

import numpy as np

from visitprofiles.arrays import Floats, Ints
from visitprofiles.errors import UserError
from visitprofiles.simulation import names

Layout = Literal["deep", "flat", "blog", "prefixed"]

NOISE = -1
"""The profile of a session that belongs to none."""

HOME = 0
LINKS_PER_PAGE = 3
_CROWD_PAGES = 16
_MIN_SECTION_PAGES = 1 + 2 * names.SHELVES_PER_SECTION


class Site:
    """A few common pages, then a section for each profile, and last a section for the crowd.

    Pages are numbered, a section's in order of falling popularity: its front page, a page for each
    shelf, then the items. `layout` changes their URLs and nothing else.
    """

    def __init__(
        self, layout: Layout = "deep", profiles: int = 8, pages: int = 2000, seed: int = 0
    ) -> None:
        self.layout = layout
        self.profiles = profiles
        self.crowd_profile = profiles
        shares = 1 / np.arange(2, profiles + 2)
        self.shares: Floats = shares / shares.sum()
        self.fronts = _section_fronts(profiles, pages)
        """The first page of each section."""
        sizes = np.diff(self.fronts, append=pages)
        self.sections: Ints = np.repeat(np.arange(-1, profiles + 1), [self.fronts[0], *sizes])
        """The profile that each page belongs to; `NOISE` for the common pages."""
        self._ranks = np.arange(pages) - np.append(self.fronts, 0)[self.sections]
        self._cumulative = self._cumulative_popularity()
        rng = np.random.default_rng(seed)
        self.peak_hours: Floats = rng.uniform(11, 21, profiles)
        self.links = self._draw_links(rng)
        """[page, link]: where a page's links lead, the most followed first."""
        self.urls = self._name_pages(rng)

    def popular_pages(self, sections: Ints, rng: np.random.Generator) -> Ints:
        """Draw a page from each of `sections`, by Zipf's law."""
        return np.searchsorted(self._cumulative, sections + 1 + rng.random(len(sections)))

    def _cumulative_popularity(self) -> Floats:
        """Return a running total of popularity to which each section adds exactly 1."""
        popularity = 1 / (self._ranks + 2.0)
        groups = self.sections + 1
        cumulative = np.cumsum(popularity / np.bincount(groups, popularity)[groups])
        cumulative[np.append(self.fronts, 0) - 1] = np.arange(1, self.profiles + 3)
        return cumulative

    def _draw_links(self, rng: np.random.Generator) -> Ints:
        """Link a front page to its shelves, and any other page to pages of its own shelf."""
        shelves = names.SHELVES_PER_SECTION
        pages = np.repeat(np.arange(len(self.sections)), LINKS_PER_PAGE)
        sections, ranks = self.sections[pages], self._ranks[pages]
        rows = np.maximum((self._ranks[self.popular_pages(sections, rng)] - 1) // shelves, 0)
        links: Ints = pages - ranks + 1 + rows * shelves + (ranks - 1) % shelves
        links = np.where(links == pages, links + shelves, links)
        ends = np.append(self.fronts[1:], [len(self.sections), self.fronts[0]])[sections]
        links = np.where(links >= ends, pages - ranks, links).reshape(-1, LINKS_PER_PAGE)
        links[self.fronts] = self.fronts[:, None] + 1 + np.arange(LINKS_PER_PAGE)
        return links

    def _name_pages(self, rng: np.random.Generator) -> list[str]:
        sections = [*map(names.section_names, range(self.profiles)), names.CROWD_SECTION]
        paths: list[str] = []
        for (section, shelves), size in zip(
            sections, np.bincount(self.sections + 1)[1:], strict=True
        ):
            items = names.item_names(size - 1 - len(shelves), rng)
            paths += [f"{section}/", *(f"{section}/{shelf}/" for shelf in shelves)]
            paths += [
                f"{section}/{shelves[position % len(shelves)]}/{item}"
                for position, item in enumerate(items)
            ]
        if self.layout == "flat":
            paths = [f"product/{10_000 + number}" for number in rng.permutation(len(paths))]
        elif self.layout == "blog":
            paths = ["-".join(reversed(path.rstrip("/").split("/"))) for path in paths]
        root = "/en/" if self.layout == "prefixed" else "/"
        return [root + path for path in (*names.COMMON_PAGES, *paths)]


def _section_fronts(profiles: int, pages: int) -> Ints:
    common = len(names.COMMON_PAGES)
    least = common + _CROWD_PAGES + profiles * _MIN_SECTION_PAGES
    if profiles < 1:
        raise UserError("A simulated site needs at least one profile.")
    if pages < least:
        raise UserError(f"{profiles} profiles need at least {least} pages, not {pages}.")
    return common + np.arange(profiles + 1) * (pages - common - _CROWD_PAGES) // profiles
