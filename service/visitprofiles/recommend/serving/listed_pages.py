"""Joins a catalogue's pages to a model's, under one set of numbers."""

from dataclasses import dataclass
from typing import Self
from weakref import WeakKeyDictionary

import numpy as np
import polars as pl

from visitprofiles.arrays import Bools, Floats, Ints
from visitprofiles.catalogue import Listing
from visitprofiles.profiles.pages.public_pages import holds_mail_address
from visitprofiles.profiles.pages.words import page_words
from visitprofiles.recommend.serving.similar_pages import TAG_MARK, WordVectors
from visitprofiles.recommend.tables import NO_PAGE, START, PageTable, url_hashes
from visitprofiles.recommend.url_rules import offered_entries


@dataclass(frozen=True)
class _Prepared:
    """What takes long and depends on the catalogue alone, so is done once for all models."""

    hashes: Ints
    nameable: Bools
    offered: Bools
    pinned: Ints
    vectors: WordVectors

    @classmethod
    def of(cls, listing: Listing) -> Self:
        pins, tags = listing.pins, listing.entries.table["tags"]
        words = (
            # A whole tag is a word too, beside the words in it.
            (*page_words(page, listing), *[TAG_MARK + tag for tag in lines.splitlines()])
            for page, lines in zip(listing.pages, tags, strict=True)
        )
        return cls(
            hashes=url_hashes(listing.places),
            nameable=~holds_mail_address(listing.pages),
            offered=offered_entries(listing),
            pinned=np.argsort(pins, kind="stable")[np.count_nonzero(pins == 0) :],
            vectors=WordVectors.of(words),
        )


_prepared: WeakKeyDictionary[Listing, _Prepared] = WeakKeyDictionary()


@dataclass(frozen=True)
class ListedPages:
    """The model's pages keep their numbers, and the catalogue's others follow."""

    urls: pl.Series
    links: pl.Series
    sessions: Floats
    showable: Bools
    """These four are by page number."""
    numbers: Ints
    """The number of each of the listing's entries."""
    pinned: Ints
    vectors: WordVectors

    @classmethod
    def of(cls, listing: Listing, pages: PageTable, urls: pl.Series) -> Self:
        """`urls` are the names of those of `pages` that are public."""
        if (prepared := _prepared.get(listing)) is None:
            prepared = _prepared[listing] = _Prepared.of(listing)
        keys, busiest = pages.by_key(listing.merges_spellings)
        places = np.searchsorted(keys, prepared.hashes)
        is_known = (places < len(keys)) & (np.append(keys, 0)[places] == prepared.hashes)
        numbers = len(pages) + np.cumsum(~is_known) - 1
        numbers += (NO_PAGE + 1 - START) * (numbers >= START)  # Those two numbers are taken.
        numbers[is_known] = busiest[places[is_known]]

        added = max(int(numbers.max(initial=-1)) + 1 - len(pages), 0)
        urls = urls.extend_constant(None, added)
        is_gone = np.pad(pages.visitors == 0, (0, added))[numbers]
        is_unnamed = urls.is_null().to_numpy()[numbers] & prepared.nameable & ~is_gone
        urls = urls.scatter(numbers[is_unnamed], listing.pages.filter(is_unnamed))
        is_named = urls.is_not_null().to_numpy()[numbers]
        links = urls.clone().scatter(numbers[is_named], listing.links.filter(is_named))
        showable = np.zeros(len(urls), bool)
        showable[numbers] = prepared.offered & ~is_gone
        sessions = np.pad(pages.sessions, (0, added))
        pinned = numbers[prepared.pinned]
        return cls(urls, links, sessions, showable, numbers, pinned, prepared.vectors)
