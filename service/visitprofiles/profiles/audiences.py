"""Named audiences: the sessions that are like the pages under some prefixes.

An audience is a medoid that the operator fixes. All pages under its prefixes count as its one page,
and another page is as like it as that page is like the busiest of them, in the model's hierarchy.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import accumulate
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from visitprofiles.arrays import Floats, top
from visitprofiles.logs.goals import prefix_pattern
from visitprofiles.profiles import tuning
from visitprofiles.profiles.model import ProfileModel
from visitprofiles.profiles.pages.hierarchy import Hierarchy
from visitprofiles.profiles.pages.window_pages import WindowPages
from visitprofiles.sessions import (
    PageSets,
    PageTree,
    SessionDissimilarity,
    Sessions,
    distinct_sessions,
    url_path,
)
from visitprofiles.settings.goals import split_rule

_MIN_MEMBERSHIP = 1 - tuning.RADIUS**0.5
"""The similarity at which equation 18 gives the radius of a profile."""
_TYPICAL_PAGES = 10
"""For each prefix."""
_MAX_CACHED_PAGES = 20_000


def parse_audiences(rules: Iterable[str]) -> dict[str, list[str]]:
    """Return each audience's prefixes."""
    prefixes: dict[str, list[str]] = {}
    for name, prefix in dict.fromkeys(map(split_rule, rules)):
        prefixes.setdefault(name, []).append(prefix)
    return prefixes


def typical_pages(prefixes: Iterable[str], window_pages: WindowPages) -> list[str]:
    """Return the busiest public pages under each prefix."""
    urls = window_pages.series
    visitors = (window_pages.visitors * window_pages.public).astype(float)
    under = (urls.str.contains(prefix_pattern(prefix)).to_numpy() for prefix in prefixes)
    pages = (page for marked in under for page in top(visitors * marked, _TYPICAL_PAGES))
    return [urls[page] for page in dict.fromkeys(pages)]


class AudienceClassifier:
    """Without `typical` pages, as before the first model, only the prefixes count."""

    def __init__(
        self,
        prefixes: Mapping[str, Sequence[str]],
        typical: Iterable[str] = (),
        hierarchy: Hierarchy | None = None,
    ) -> None:
        self.names = list(prefixes)
        self._hierarchy = hierarchy = hierarchy or Hierarchy()
        patterns = [list(map(prefix_pattern, each)) for each in prefixes.values()]
        self._patterns = [re.compile("|".join(each)) for each in patterns]
        urls = sorted(set(typical) - hierarchy.hubs)
        self._paths = [hierarchy.path(url, url_path(url)) for url in urls]
        under = [
            (audience, [page for page, url in enumerate(urls) if re.match(pattern, url)])
            for audience, each in enumerate(patterns)
            for pattern in each
        ]
        self._owners = [audience for audience, pages in under if pages]
        self._sets = PageSets.from_lists([pages for _, pages in under if pages])
        self._rows: dict[str, bytes] = {}

    @classmethod
    def of(cls, model: ProfileModel | None, rules: Sequence[str]) -> Self:
        """Return the classifier of the audiences in `rules`, or without any of the model's."""
        if model is None:
            return cls(parse_audiences(rules))
        audiences = model.message.audiences
        prefixes = parse_audiences(rules) or {it.name: it.prefixes for it in audiences}
        typical = (url for it in audiences for url in it.typical_pages)
        return cls(prefixes, typical, model.warm_start.hierarchy)

    def memberships(self, sessions: Sequence[Sequence[str]]) -> Floats:
        """Return `[session, audience]`, for sessions that are lists of URLs."""
        rows, sets = self._rows, [*map(set, sessions)]
        if len(rows) > _MAX_CACHED_PAGES:
            rows.clear()
        if new := [url for url in set().union(*sets) if url not in rows]:
            rows.update(zip(new, map(bytes, self._terms(new)), strict=True))
        # Each session starts with a row of zeros, since `reduceat` gives no sum of nothing.
        zeros = bytes(4 * 3 * len(self.names))
        terms = b"".join([zeros + b"".join(map(rows.__getitem__, urls)) for urls in sets])
        starts = [*accumulate((len(urls) + 1 for urls in sets[:-1]), initial=0)]
        sums = np.add.reduceat(np.frombuffer(terms, "f4").reshape(-1, 3, len(self.names)), starts)
        return _memberships(*sums.transpose(1, 0, 2))

    def session_memberships(self, sessions: Sessions) -> Floats:
        """Return `[audience, session]`."""
        sessions = sessions.without_unused_urls()
        distinct, terms = distinct_sessions(sessions), self._terms(sessions.urls.to_list())
        sets = distinct.sets
        ones, shape = np.ones(len(sets.pages), np.float32), (len(sets), len(terms))
        viewed = csr_array((ones, sets.pages, sets.offsets), shape)
        by_set = [_memberships(*(viewed @ each).T) for each in terms.transpose(2, 0, 1)]
        return np.array([each.take(distinct.of_session) for each in by_set])

    def _terms(self, urls: list[str]) -> Floats:
        """Return `[page, (is its own, counts as another, similarity), audience]`."""
        terms = np.zeros((len(urls), 3, len(self.names)), np.float32)
        own, other, similarity = terms.transpose(1, 2, 0)
        for audience, pattern in enumerate(self._patterns):
            own[audience] = [pattern.match(url) is not None for url in urls]
        other[:] = (1 - own) * [url not in self._hierarchy.hubs for url in urls]
        if self._owners:
            paths = self._paths + [self._hierarchy.path(url, url_path(url)) for url in urls]
            measure = SessionDissimilarity(self._sets, PageTree.from_paths(paths))
            sums = measure.page_similarities(np.arange(len(self._sets)))[len(self._paths) :]
            np.maximum.at(similarity, self._owners, (sums / self._sets.sizes).T)
        similarity[:] = own + other * similarity
        return terms


def _memberships(own: Floats, others: Floats, similarities: Floats) -> Floats:
    """Return the greater of equations 14 and 16, or 0 outside the radius."""
    cosine, by_url = (own > 0) / np.sqrt(1 + others), similarities / np.maximum(own + others, 1)
    similarity = np.minimum(np.maximum(cosine, by_url), 1)
    return np.where(similarity >= _MIN_MEMBERSHIP, similarity, 0)
