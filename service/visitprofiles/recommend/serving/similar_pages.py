"""Pages that share words with a page: all there is to go by where nobody has gone on from it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.sparse import csr_array

from visitprofiles.arrays import Bools, Floats, Ints
from visitprofiles.catalogue import NOT_LISTED, Listing
from visitprofiles.kernels import brief_kernel
from visitprofiles.profiles.pages.words import page_words, table_of_words
from visitprofiles.recommend import tuning
from visitprofiles.recommend.tables import NO_PAGE
from visitprofiles.recommend.tuning import (
    COMPARED_PAGES,
    SIMILAR_LENGTH,
    SIMILAR_POWER,
    SIMILAR_SMOOTHING,
    TAG_POWER,
    TAG_SMOOTHING,
)

TAG_MARK = "#"
"""Starts a word that stands for a whole tag. No other word has it."""


NO_WORD_ROWS = bytes(np.full(2 * SIMILAR_LENGTH, NO_PAGE, np.int32)) + bytes(8 * SIMILAR_LENGTH)


@dataclass(frozen=True)
class WordVectors:
    """TF-IDF vectors of some pages. They depend on no counts, so they outlast a model."""

    columns: dict[str, int]
    table: csr_array
    """`[page, word]`: ones. The rarest words come first."""
    weights: Floats
    """Each word's inverse document frequency."""
    is_tag: Bools
    norms: Floats

    @classmethod
    def of(cls, words_of_pages: Iterable[Sequence[str]]) -> Self:
        words, table = table_of_words(words_of_pages)
        order = np.argsort(table.sum(axis=0), kind="stable")
        words, table = [words[word] for word in order.tolist()], table[:, order].sorted_indices()
        shares = table.sum(axis=0) / max(table.shape[0], 1)
        weights = (-np.log(shares) * (shares <= tuning.WORD_MAX_SHARE)).astype(np.float32)
        # One is added so that two pages with only a common word each are not identical.
        norms = np.sqrt(table @ weights**2 + 1).astype(np.float32)
        is_tag = np.array([word[0] == TAG_MARK for word in words], bool)
        return cls(dict(zip(words, range(len(words)), strict=True)), table, weights, is_tag, norms)

    def of_page(self, page: int) -> Ints:
        starts = self.table.indptr
        words: Ints = self.table.indices[starts[page] : starts[page + 1]].astype(np.int32)
        return words

    def of_words(self, words: Iterable[str]) -> Ints:
        return np.array(sorted(self.columns[it] for it in words if it in self.columns), np.int32)


class SimilarPages:
    """Row `i` of `vectors` is the page `numbers[i]`, and entry `i` of `listing`."""

    def __init__(
        self,
        vectors: WordVectors,
        numbers: Ints,
        popularity: Floats,
        offered: Bools,
        listing: Listing | None,
    ) -> None:
        self._vectors, self._listing = vectors, listing
        order = np.argsort(-popularity, kind="stable")
        order = order[offered[order]]
        by_word = vectors.table[order].tocsc()
        by_word.sort_indices()
        votes = (popularity[order] + tuning.UNSEEN_PAGE_VOTES).astype(np.float32)
        self._arrays = (
            by_word.indptr.astype(np.int32),
            by_word.indices.astype(np.int32),
            vectors.weights,
            vectors.is_tag,
            np.stack([vectors.norms[order], votes], axis=1),
            numbers[order].astype(np.int32),
            np.zeros((len(order), 2), np.float32),  # Shared, since the kernel keeps the lock.
        )

    def rows(self, url: str, number: int) -> bytes:
        """Return the pages, and then the chances, of two rows that are padded with `NO_PAGE`.

        The first has the nearest pages, and the second the busiest with the same tags.
        """
        if self._listing and (place := self._listing.place(url)) != NOT_LISTED:
            words = self._vectors.of_page(place)
        else:
            words = self._vectors.of_words(page_words(url))
        if not len(words):
            return NO_WORD_ROWS
        pages, chances = _similar_rows(words, number, self._arrays)
        return pages.tobytes() + chances.tobytes()


@brief_kernel
def _similar_rows(words: Ints, itself: int, arrays: tuple[Any, ...]) -> tuple[Ints, Floats]:
    """Words share one budget of pages, and what a rare word leaves of it goes to the next."""
    starts, holders, weights, is_tag, facts, numbers, sums = arrays
    touched, count, budget = np.empty(COMPARED_PAGES, np.int32), 0, COMPARED_PAGES
    squares, tags = 1.0, 0.0
    for place, word in enumerate(words):
        weight, start = weights[word], starts[word]
        if weight == 0:
            continue
        size = min(starts[word + 1] - start, budget // (len(words) - place))
        budget -= size
        squares += weight * weight
        tags += weight * is_tag[word]
        for entry in range(start, start + size):
            page = holders[entry]
            if sums[page, 0] == 0:
                touched[count] = page
                count += 1
            sums[page, 0] += weight * weight
            sums[page, 1] += weight * is_tag[word]

    length, norm, tag_total = SIMILAR_LENGTH, np.sqrt(squares), TAG_SMOOTHING
    pages, chances = np.full(2 * length, NO_PAGE, np.int32), np.zeros(2 * length, np.float32)
    for page in touched[:count]:
        near = (sums[page, 0] / (facts[page, 0] * norm)) ** SIMILAR_POWER
        tagged = (sums[page, 1] / tags) ** TAG_POWER * facts[page, 1] if tags else 0.0
        sums[page, 0] = sums[page, 1] = 0
        if numbers[page] == itself:
            continue
        tag_total += tagged
        if near > chances[length - 1]:
            _insert(pages, chances, 0, length, numbers[page], near)
        if tagged > chances[2 * length - 1]:
            _insert(pages, chances, length, 2 * length, numbers[page], tagged)
    near_total = SIMILAR_SMOOTHING
    for place in range(length):
        near_total += chances[place]
    for place in range(length):
        chances[place] /= near_total
        chances[length + place] /= tag_total
    return pages, chances


@brief_kernel
def _insert(pages: Ints, chances: Floats, start: int, stop: int, page: int, chance: float) -> None:
    """Insert a page into a descending span and drop its last. Among equals, the earlier leads."""
    place = stop - 1
    while place > start and chances[place - 1] < np.float32(chance):
        pages[place], chances[place] = pages[place - 1], chances[place - 1]
        place -= 1
    pages[place], chances[place] = page, chance
