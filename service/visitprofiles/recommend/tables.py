"""What training hands to serving: the numbered pages, and a row of likely pages for each context.

A rare page is known only by a hash of its URL.
"""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, fields, replace
from enum import IntEnum
from hashlib import blake2b
from typing import NamedTuple, Self

import numpy as np
import polars as pl

from visitprofiles.arrays import Bools, Floats, Ints
from visitprofiles.logs.classifying.urls import without_spelling
from visitprofiles.profiles.pages.public_pages import is_public
from visitprofiles.recommend import tuning
from visitprofiles.sessions import Sessions
from visitprofiles.sessions.aliases import without_spellings
from visitprofiles.sessions.hash_join import positions_in
from visitprofiles.settings import SessionSettings

PAGE_BITS = 17
NO_PAGE: int = 2**PAGE_BITS - 1
"""The number of every page that is not listed."""
START = NO_PAGE - 1
"""Stands for the page before a session's first."""
_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
"""Multiplying by it spreads any numbers over all 64 bits."""


def url_hashes(urls: Iterable[str]) -> Ints:
    """Return hashes that are the same in every process and release."""
    return np.frombuffer(
        b"".join([blake2b(u.encode(), digest_size=8).digest() for u in urls]), "<i8"
    )


def spelling_hashes(urls: Iterable[str]) -> Ints:
    """Return hashes that all spellings of a page share."""
    return url_hashes(map(without_spelling, urls))


@dataclass(frozen=True)
class PageTable:
    """A page's number is its position in each field."""

    hashes: Ints
    """Sorted, so renumbering keeps pages in order."""
    spelling_hashes: Ints
    urls: pl.Series
    """Null until the page is public, and once it is gone."""
    visitors: Ints
    """How many distinct visitors on distinct addresses have viewed it, at least."""
    visitor_bits: Ints
    """One of 64 bits is set by each visitor. That bounds their number and identifies nobody."""
    address_bits: Ints
    """The same for addresses."""
    linked: Ints
    """How many addresses have come to it by a link of the site or a search, at least."""
    linked_bits: Ints
    sessions: Floats
    """The decayed count of sessions that viewed it."""

    @classmethod
    def blank(cls, hashes: Ints) -> Self:
        size = len(hashes)
        urls = pl.Series("url", [], pl.String).extend_constant(None, size)
        figures = {name: np.zeros(size, kind) for name, (kind, _) in _FIGURES.items()}
        return cls(hashes, hashes.copy(), urls, **figures)

    def __len__(self) -> int:
        return len(self.hashes)

    def numbers(self, hashes: Ints) -> Ints:
        """Return the number of the page with each hash, or `NO_PAGE`."""
        places = positions_in(self.hashes, hashes)
        return np.where(places >= 0, places, np.int32(NO_PAGE))

    def with_pages_of(self, sessions: Sessions, linked: Ints) -> tuple[Self, Ints]:
        """Add the pages of `sessions`, drop the least viewed, and number `sessions.urls`.

        `linked` has the `linked_clients` of each.
        """
        viewed = _largest(sessions.page_visitors, tuning.MAX_PAGES)
        hashes, spellings = self._hashes_of(sessions.urls.gather(viewed))
        both = np.concatenate([hashes, self.hashes[self.sessions >= tuning.MIN_COUNT]])
        counts = np.append(
            sessions.page_visitors[viewed], self.sessions[self.sessions >= tuning.MIN_COUNT]
        )
        distinct, places = np.unique(both, return_inverse=True)
        pages = self._only(distinct[_largest(np.bincount(places, counts), tuning.MAX_PAGES)])
        numbers = np.full(len(sessions.urls), NO_PAGE, np.int32)
        numbers[viewed] = found = pages.numbers(hashes)
        pages.spelling_hashes[found[found != NO_PAGE]] = spellings[found != NO_PAGE]
        listed = numbers != NO_PAGE
        np.maximum.at(pages.visitors, numbers[listed], sessions.page_visitors[listed].astype("i4"))
        np.maximum.at(pages.linked, numbers[listed], linked[listed].astype("i4"))
        pages.urls.scatter(numbers[listed], sessions.urls.filter(pl.Series(listed)))
        return pages, numbers

    def renamed(self, urls: pl.Series) -> tuple[Self, Ints]:
        """Give each page its name in `urls`, where a null changes nothing and "" drops the page.

        Pages that get one name become one page. Also return each page's new number.
        """
        kept = np.flatnonzero(urls.ne_missing("").to_numpy())
        hashes, spellings = self.hashes.copy(), self.spelling_hashes.copy()
        changed = (urls.is_not_null() & urls.ne_missing(self.urls)).arg_true().to_numpy()
        names = urls.gather(changed).to_list()
        hashes[changed], spellings[changed] = url_hashes(names), spelling_hashes(names)
        pages, numbers = self.blank(np.unique(hashes[kept])), np.full(len(self), NO_PAGE, np.int32)
        numbers[kept] = places = pages.numbers(hashes[kept])
        pages.spelling_hashes[places] = spellings[kept]
        for name, (_, merge) in _FIGURES.items():
            merge.at(getattr(pages, name), places, getattr(self, name)[kept])
        named = kept[self.urls.is_not_null().to_numpy()[kept]]
        pages.urls.scatter(numbers[named], urls.fill_null(self.urls).gather(named))
        return pages, numbers

    def main_spellings(self, preferred: Ints) -> Ints:
        """Return the page that stands for each: a spelling of it in `preferred`, or its busiest."""
        firsts = positions_in(self.spelling_hashes, self.spelling_hashes)
        main = np.arange(len(self))
        shared = np.flatnonzero(np.bincount(firsts).take(firsts) > 1)
        is_unnamed, is_other = self.urls.is_null().to_numpy()[shared], ~np.isin(shared, preferred)
        ranked = shared[np.lexsort((-self.sessions[shared], is_unnamed, is_other))]
        main[ranked] = ranked[positions_in(firsts[ranked], firsts[ranked])]
        return main

    def by_key(self, merges_spellings: bool) -> tuple[Ints, Ints]:
        """Return sorted hashes to find pages by, and their numbers."""
        if not merges_spellings:
            return self.hashes.astype(np.int64), np.arange(len(self))
        order = np.argsort(self.spelling_hashes)
        return self.spelling_hashes[order], self.main_spellings(order[:0])[order]

    def with_views(self, pages: Ints, sessions: Sessions, is_linked: Bools) -> Self:
        """Note who made each view of `sessions`. `pages` has their numbers."""
        visitors = _with_bits(self.visitor_bits, pages, sessions.visitors[sessions.owners])
        addresses = _with_bits(self.address_bits, pages, sessions.clients)
        linked = _with_bits(self.linked_bits, pages[is_linked], sessions.clients[is_linked])
        people = np.minimum(np.bitwise_count(visitors), np.bitwise_count(addresses))
        return replace(
            self,
            visitors=np.maximum(self.visitors, people),
            visitor_bits=visitors,
            address_bits=addresses,
            linked=np.maximum(self.linked, np.bitwise_count(linked)),
            linked_bits=linked,
        )

    def without_private_urls(
        self, settings: SessionSettings, gone: Collection[str], listed: Bools
    ) -> Self:
        """Keep the URLs of public pages only. A gone page that returns needs its visitors anew.

        `listed` marks the pages of the catalogue, which need no visitors: their names are known.
        """
        here = ~self.urls.is_in(list(gone)).fill_null(False).to_numpy()
        evidence = {name: getattr(self, name) * here for name in _FIGURES.keys() - {"sessions"}}
        pages, least = replace(self, **evidence), settings.min_page_visitors
        return pages.with_urls_of(
            is_public(pages.urls, pages.visitors, pages.linked, least, settings.public_pages)
            | (listed & here)
        )

    def with_urls_of(self, kept: Bools) -> Self:
        """Forget the URLs of all other pages."""
        return replace(self, urls=self.urls.clone().scatter(np.flatnonzero(~kept), None))

    def _hashes_of(self, urls: pl.Series) -> tuple[Ints, Ints]:
        """Return both hashes of each URL. Those of the pages that it names are not computed again.

        A client could choose a URL that has a public page's quick hash, so the text must match too.
        """
        places = positions_in(self.urls.hash().to_numpy(), urls.hash().to_numpy())
        found = np.flatnonzero(places >= 0)
        differ = self.urls.gather(places[found]).ne_missing(urls.gather(found))
        places[found[differ.to_numpy()]] = -1
        hashes, spellings = (np.append(it, 0)[places] for it in (self.hashes, self.spelling_hashes))
        others = urls.filter(is_new := places < 0)
        hashes[is_new] = spellings[is_new] = url_hashes(others.to_list())
        is_respelled = ((keys := without_spellings(others)) != others).to_numpy()
        respelled = np.flatnonzero(is_new)[is_respelled]
        spellings[respelled] = url_hashes(keys.filter(is_respelled).to_list())
        return hashes, spellings

    def _only(self, hashes: Ints) -> Self:
        """Return the pages with these hashes, blank where they are new."""
        pages, numbers = self.blank(hashes), self.numbers(hashes)
        known = np.flatnonzero(numbers != NO_PAGE)
        for name in {field.name for field in fields(self)} - {"hashes", "urls"}:
            getattr(pages, name)[known] = getattr(self, name)[numbers[known]]
        pages.urls.scatter(known, self.urls.gather(numbers[known]))
        return pages


_FIGURES: dict[str, tuple[str, np.ufunc]] = {
    "visitors": ("i4", np.maximum),
    "visitor_bits": ("u8", np.bitwise_or),
    "address_bits": ("u8", np.bitwise_or),
    "linked": ("i4", np.maximum),
    "linked_bits": ("u8", np.bitwise_or),
    "sessions": ("f4", np.add),
}
"""Each figure's type, and how it combines when pages become one."""


def _with_bits(bits: Ints, pages: Ints, clients: Ints) -> Ints:
    """Set the bit of `clients[i]` for `pages[i]`."""
    bits, listed = bits.copy(), pages != NO_PAGE
    places = clients[listed].astype(np.uint64) * _HASH_MULTIPLIER >> np.uint64(58)
    np.bitwise_or.at(bits, pages[listed], np.uint64(1) << places)
    return bits


def _largest(values: Ints | Floats, count: int) -> Ints:
    """Return the positions, in order, of the `count` largest values."""
    if len(values) <= count:
        return np.arange(len(values))
    return np.sort(np.argsort(-values, kind="stable")[:count])


class Context(IntEnum):
    """What a row of pages is conditioned on. The numbers are stored."""

    NEXT = 0
    """The next new page after a page."""
    PATH = 1
    """The next new page after a page and the one before it."""
    FURTHER_BACK = 2
    """The next new page after a page and one from further back."""
    LATER = 3
    """New pages some way after a page, the nearer the more."""
    SEEN = 4
    """Pages that could not be next after a page, since the session had seen them."""
    EARLIER = 5
    """`LATER` the other way round. It and those below are derived, not counted."""
    SECTION = 6
    PROFILE = 7
    POPULAR = 8
    TRENDING = 9
    WORDS = 10
    """Not stored, but found at a lookup."""


def row_keys(table: Ints | int, first: Ints | int = 0, second: Ints | int = 0) -> Ints:
    keys: Ints = (np.asarray(table, np.int64) << PAGE_BITS | first) << PAGE_BITS | second
    return keys


def split_keys(keys: Ints) -> tuple[Ints, Ints, Ints, Ints]:
    """Return the table, the two pages of the row, and the counted page of each key."""
    first, second, page = ((keys >> PAGE_BITS * place) & NO_PAGE for place in (2, 1, 0))
    return keys >> 3 * PAGE_BITS, first, second, page


class Rows(NamedTuple):
    """Row `i` is `pages[starts[i]:starts[i + 1]]`, with the chance of each."""

    keys: Ints
    totals: Floats
    """The votes behind each row."""
    starts: Ints
    pages: Ints
    chances: Floats
