"""Ranks the pages for a session, and gives the reason for each."""

import struct
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from itertools import pairwise
from typing import Any, NamedTuple, cast

import numpy as np
from pydantic import ConfigDict, with_config
from typing_extensions import TypedDict

from visitprofiles.arrays import Bools, Floats
from visitprofiles.catalogue import Listing
from visitprofiles.profiles import Profile
from visitprofiles.profiles.bytes_cache import BytesCache
from visitprofiles.profiles.grouping.partition import BRIEF_BATCH
from visitprofiles.recommend.serving.blending import (
    FILLER,
    N_READS,
    ORIGINS,
    PINNED,
    QUERY,
    Ranking,
    Tables,
    blend,
    first_rows,
)
from visitprofiles.recommend.serving.page_index import PageIndex
from visitprofiles.recommend.serving.similar_pages import NO_WORD_ROWS
from visitprofiles.recommend.signals import NONE, SIGNALS, Reason
from visitprofiles.recommend.tables import NO_PAGE, PageTable, Rows

_CACHED_PAGES = 50_000
"""For writing the list of every page. Lookups cache their text instead."""
_pack_query, _pack_page = struct.Struct("5i").pack, struct.Struct("2i").pack
"""Parts of a `QUERY`. Bytes are joined in a tenth of the time that an array takes to fill."""
_NO_LAST_PAGE = _pack_page(NO_PAGE, False) + NO_WORD_ROWS
_READS = [(signal.reason, place) for signal in SIGNALS for place, _ in signal.places]
_WORDS = {
    "viewed_next": "Often viewed after",
    "viewed_together": "Often viewed together with",
    "similar": "Similar to",
    "profile": "Popular in the profile",
    "same_section": "Popular in the same section",
    "trending": "Popular lately",
    "popular": "Popular on the site",
    "pinned": "Pinned in the catalogue",
}


@with_config(ConfigDict(use_attribute_docstrings=True))
class Recommendation(TypedDict):
    url: str
    """`/path`, or `host/path` where the log names hosts."""
    score: float
    """The estimated chance that this is the next new page, if the session goes on to one that the
    patterns and filters allow. A list sums to less than 1."""
    reason: Reason
    """The signal that added most to the score."""
    because: str | None
    """The page of the session that led to this one. Null when none did, or it is a rare page."""
    explanation: str
    """The reason in words."""
    title: str | None
    """From the catalogue, as plain text."""
    image: str | None
    """From the catalogue: an http or https URL, or a `/path`."""
    fields: dict[str, Any]
    """The catalogue's other columns."""


class Query(NamedTuple):
    """A session, and which pages to recommend for it."""

    session: Sequence[str]
    """Oldest view first, as `PageIndex.named` gives them."""
    limit: int
    prefix: str = ""
    host: str = ""
    exclude: Sequence[str] = ()
    target: int = NO_PAGE
    """The number of the page that did come next, for the example to be of."""


@dataclass(frozen=True)
class Recommender:
    """The memberships that it is given are of `profiles`."""

    pages: PageTable
    showable: Bools
    sections: dict[str, int]
    profiles: Sequence[Profile]
    rows: Rows
    coefficients: Floats
    coverage: Floats
    listing: Listing | None = None
    """The catalogue, which is not stored."""
    part_groups: frozenset[int] = frozenset()
    """The groups of URLs that are parts of pages, as in `Window.part_groups`."""
    skip_rules: frozenset[str] = frozenset()
    """The setting that its window was cut with."""

    @cached_property
    def index(self) -> PageIndex:
        return PageIndex(
            self.pages,
            self.showable,
            self.sections,
            self.part_groups,
            self.skip_rules,
            self.listing,
        )

    @cached_property
    def _tables(self) -> Tables:
        rows, index = self.rows, self.index
        weights = self.coefficients, self.coverage
        return Tables(*rows, first_rows(rows), *weights, index.places, index.pinned, index.popular)

    @cached_property
    def _last_page(self) -> BytesCache[str]:
        return BytesCache(partial(_as_last_page, self.index, len(self.showable)))

    @cached_property
    def _cached_fields(self) -> Callable[[int], dict[str, Any]]:
        return lru_cache(_CACHED_PAGES)(partial(page_fields, self.index))

    def rank(self, queries: Sequence[Query], memberships: Floats) -> Ranking:
        """Return the likeliest next pages that each session has not seen, by their numbers."""
        ranking = Ranking.empty(len(queries), sum([query.limit for query in queries]))
        index, last_page = self.index, self._last_page
        for first in range(0, len(queries), BRIEF_BATCH):
            parts: list[bytes] = []
            barred: list[str] = []
            batch = queries[first : first + BRIEF_BATCH]
            for session, limit, prefix, host, exclude, target in batch:
                latest = dict.fromkeys(reversed(session))
                barred += latest
                barred += exclude
                came_back = len(latest) < len(session) and session.count(session[-1]) > 1
                parts += (
                    _pack_query(len(latest), len(exclude), came_back, target, limit),
                    index.allowed(prefix, index.host_for(session, host)),
                    last_page[session[-1]] if session else _NO_LAST_PAGE,
                )
            records = np.frombuffer(bytearray().join(parts), QUERY)
            blend(records, index.numbers(barred), memberships, self._tables, ranking, first)
        end = ranking.offsets[-1]
        offsets, pages, scores, causes, examples = ranking
        return Ranking(offsets, pages[:end], scores[:end], causes[:end], examples)

    def recommend(
        self, queries: Sequence[Query], memberships: Floats
    ) -> list[list[Recommendation]]:
        """Return the same with each page's URL and reason."""
        ranking = self.rank(queries, memberships)
        pages, scores, causes = (column.tolist() for column in ranking[1:4])
        fields, why = self._cached_fields, {cause: self.explain(cause) for cause in set(causes)}
        results = [
            cast(Recommendation, {**fields(page), "score": score, **why[cause]})
            for page, score, cause in zip(pages, scores, causes, strict=True)
        ]
        return [results[start:stop] for start, stop in pairwise(ranking.offsets.tolist())]

    def explain(self, cause: int) -> dict[str, Any]:
        """Return the fields of a `Recommendation` that one of `Ranking.causes` decides."""
        page, origin = divmod(cause, ORIGINS)
        because, ending, links = None, "", self.index.links
        if origin in (FILLER, PINNED):
            reason = "popular" if origin == FILLER else "pinned"
        elif origin >= N_READS:
            reason, ending = "profile", f" {self.profiles[origin - N_READS].label}"
        else:
            reason, place = _READS[origin]
            if place != NONE:
                because = (links[page] or None) if page < len(links) else None
                ending = f" {because or 'a page of this session'}"
        return {"reason": reason, "because": because, "explanation": _WORDS[reason] + ending}

    def score_steps(
        self,
        sessions: Sequence[Sequence[str]],
        memberships: Floats,
        targets: Sequence[str],
        limit: int,
    ) -> tuple[Bools, Floats]:
        """Return whether each target is recommended, and the examples to fit weights on."""
        numbers = self.index.numbers(targets)
        pairs = zip(sessions, numbers.tolist(), strict=True)
        ranking = self.rank([Query(it, limit, target=page) for it, page in pairs], memberships)
        steps = np.repeat(np.arange(len(sessions)), np.diff(ranking.offsets))
        hits = np.bincount(steps[ranking.pages == numbers[steps]], minlength=len(sessions)) > 0
        return hits, ranking.examples.astype(np.float32)


def page_fields(index: PageIndex, page: int) -> dict[str, Any]:
    """Return the fields of a `Recommendation` that its page decides."""
    entry = index.entry(index.urls[page])
    title, image, fields = (entry.title, entry.image, entry.fields) if entry else (None, None, {})
    return {"url": index.links[page], "title": title, "image": image, "fields": fields}


def _as_last_page(index: PageIndex, counted_pages: int, url: str) -> bytes:
    """Return the end of a `QUERY`."""
    number = index.number(url)
    is_rare = url not in index.public or number >= counted_pages
    return _pack_page(index.section(url), is_rare) + index.similar.rows(url, number)
