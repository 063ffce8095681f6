"""What all methods share: the pages that may be shown, and how a list is scored."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self, TypeAlias

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from visitprofiles.arrays import Bools, Floats, Ints, number_keys
from visitprofiles.catalogue import Listing
from visitprofiles.kernels import byte_kernel
from visitprofiles.profiles.pages.window_pages import WindowPages
from visitprofiles.recommend.training.holdout_scores import Replay
from visitprofiles.recommend.url_rules import host_of, matches_rules, offered_entries
from visitprofiles.sessions import Window
from visitprofiles.settings import Settings

LIST_LENGTH = 10
_MAX_CELLS = 2**22
"""Steps times pages, in the scores that are held at once."""


@dataclass(frozen=True)
class TrainingPages:
    """The pages of a training window. The rules are those that the service follows."""

    urls: list[str]
    showable: Bools
    visitors: Ints
    """A catalogue's pages that have none come last."""

    @classmethod
    def of(cls, window: Window, settings: Settings, listing: Listing | None = None) -> Self:
        urls, visitors = window.sessions.urls, window.sessions.page_visitors
        showable = matches_rules(urls, settings, listing)
        showable &= ~urls.is_in(list(window.gone)).to_numpy()
        if listing is None:
            least, listed = settings.min_page_visitors, settings.public_pages
            showable &= WindowPages.of(window.sessions, least, listed).public
        else:
            is_new = ~np.isin(np.arange(len(listing)), listing.places_of(urls))
            showable = np.append(showable, offered_entries(listing)[is_new])
            urls = pl.concat([urls, listing.pages.filter(is_new)])
            visitors = np.pad(visitors, (0, len(urls) - len(visitors)))
        return cls(urls.to_list(), showable, visitors)

    def __len__(self) -> int:
        return len(self.urls)

    @cached_property
    def numbers(self) -> dict[str, int]:
        return {url: page for page, url in enumerate(self.urls)}


@dataclass(frozen=True)
class Ranks:
    ranks: Floats
    """Where each step's next page stood in the list: 1 is first, and infinity is nowhere."""
    shown: frozenset[str]

    @classmethod
    def of(cls, lists: Ints, targets: Ints, names: Sequence[str]) -> Self:
        """`lists` is `[step, place]`: positions in `names`, padded with -1."""
        is_hit = (lists == targets[:, None]) & (lists >= 0)
        ranks = np.where(is_hit.any(axis=1), is_hit.argmax(axis=1) + 1, np.inf)
        shown = np.flatnonzero(np.bincount(lists.ravel() + 1)[1:])
        return cls(ranks, frozenset(names[page] for page in shown.tolist()))

    def take(self, steps: Bools) -> Self:
        return type(self)(self.ranks[steps], self.shown)


Scorer: TypeAlias = Callable[[slice], tuple[csr_array, Ints]]
"""Given some of the steps: a table of scores by page, and each step's row in it, or -1."""


@dataclass(frozen=True)
class NumberedSteps:
    """A replay, with its pages numbered as in training. Any other page is -1."""

    replay: Replay
    known: TrainingPages
    pages: Ints
    """Of each view in the replay's sessions."""

    @classmethod
    def of(cls, replay: Replay, known: TrainingPages) -> Self:
        numbers = [known.numbers.get(url, -1) for url in replay.sessions.urls.to_list()]
        return cls(replay, known, np.array(numbers, np.int64)[replay.sessions.pages])

    @property
    def last_pages(self) -> Ints:
        return self.pages[self.replay.views]

    @property
    def targets(self) -> Ints:
        return self.pages[self.replay.targets]

    def ranks(self, scorer: Scorer) -> Ranks:
        """Rank by `scorer`. Popularity breaks ties and fills the lists."""
        known, replay = self.known, self.replay
        popular = np.argsort(-known.visitors, kind="stable")
        places, popular = np.argsort(popular), popular[known.showable[popular]]
        page_hosts, step_hosts = self._hosts
        lists = np.full((len(replay), LIST_LENGTH + 1), -1, np.int64)
        for steps in self._batches():
            scores, rows = scorer(steps)
            _fill_lists(
                scores.indptr.astype(np.int64),
                scores.indices.astype(np.int32, copy=False),
                scores.data.astype(np.float64, copy=False),
                rows,
                self.pages,
                replay.starts[steps],
                replay.views[steps],
                step_hosts[steps],
                page_hosts,
                places,
                popular,
                np.where(known.showable, -1, len(replay)),
                np.zeros(LIST_LENGTH + 1),
                lists[steps],
            )
        return Ranks.of(lists[:, :LIST_LENGTH], self.targets, known.urls)

    def _batches(self) -> Iterator[slice]:
        size, count = _MAX_CELLS // (len(self.known) + 1) + 1, len(self.replay)
        return (slice(start, min(start + size, count)) for start in range(0, count, size))

    @cached_property
    def _hosts(self) -> tuple[Ints, Ints]:
        """The number of each page's host, and of each step's. 0 is none."""
        sessions = self.replay.sessions
        urls = [*self.known.urls, *sessions.urls.to_list()]
        hosts = number_keys(host_of(url).removeprefix("www.") for url in ["", *urls])[1:]
        of_pages, of_urls = np.split(hosts, [len(self.known)])
        return of_pages, of_urls[sessions.pages[self.replay.views]]


@byte_kernel
def _fill_lists(
    offsets: Ints,
    scored_pages: Ints,
    scores: Floats,
    rows: Ints,
    pages: Ints,
    starts: Ints,
    views: Ints,
    step_hosts: Ints,
    page_hosts: Ints,
    places: Ints,  # each page's place by popularity
    popular: Ints,
    barred_until: Ints,  # for each page, the last step at which it may not be shown
    best: Floats,
    lists: Ints,  # [step, place], with a place to spare
) -> None:
    for step in range(len(rows)):
        for view in range(starts[step], views[step] + 1):
            if pages[view] >= 0:
                barred_until[pages[view]] = max(barred_until[pages[view]], step)
        count, least = 0, 0.0
        first, stop = (offsets[rows[step]], offsets[rows[step] + 1]) if rows[step] >= 0 else (0, 0)
        for entry in range(first, stop):
            page, score = scored_pages[entry], scores[entry]
            if score < least or score == 0 or barred_until[page] >= step:
                continue
            if page_hosts[page] and page_hosts[page] != step_hosts[step]:
                continue
            barred_until[page], place = step, count
            while place and (
                best[place - 1] < score
                or (best[place - 1] == score and places[lists[step, place - 1]] > places[page])
            ):
                best[place], lists[step, place] = best[place - 1], lists[step, place - 1]
                place -= 1
            best[place], lists[step, place] = score, page
            count += count < LIST_LENGTH
            if count == LIST_LENGTH:
                least = best[count - 1]
        for page in popular:
            if count == LIST_LENGTH:
                break
            is_on_host = not page_hosts[page] or page_hosts[page] == step_hosts[step]
            if barred_until[page] < step and is_on_host:
                lists[step, count] = page
                count += 1
