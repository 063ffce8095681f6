"""The label of a group of sessions: what sets it apart, and covers most of it."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress, count
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from visitprofiles.arrays import Bools, Floats, Ints, top
from visitprofiles.profiles import tuning
from visitprofiles.profiles.describing.names import (
    FUNCTION_WORDS,
    joined,
    page_name,
    path_name,
    with_neighbour,
)
from visitprofiles.profiles.describing.page_usage import PageUsage
from visitprofiles.profiles.pages.hierarchy import Hierarchy
from visitprofiles.profiles.pages.words import page_text, whole_word, word_table
from visitprofiles.sessions import url_path

_HOME, _HOME_ONLY, _LIKE = "Home page", "Home page only", "Pages like "
_NAMES = 20
"""How many pages and sections, and how many words, are considered for one label."""
_SEPARATOR = re.compile(r", | \+ ")
_NUMBER = re.compile(r" \(\d+\)$")


@dataclass(frozen=True)
class Labeller:
    """It sees only the pages and sections of `usage`, which are those that may be named."""

    usage: PageUsage
    hierarchy: Hierarchy

    def labels(
        self, groups: Sequence[Ints], earlier: Sequence[Sequence[str]], whole: Ints | None = None
    ) -> list[str]:
        """Return a different label for each group of rows: one of its `earlier` ones, if that fits.

        A group is set apart from the rest of the rows in `whole`, by default all.
        """
        usage = self.usage
        shares = usage.overall if whole is None else usage.shares(whole)
        total = (usage.weights if whole is None else usage.weights[whole]).sum()
        described = [
            _Group(self, rows, usage.shares(rows), shares, usage.weights[rows].sum() / total)
            for rows in groups
        ]
        labels: dict[int, str] = {}
        for may_be_new in (False, True):  # A newcomer takes no label that another can keep.
            for at, group in enumerate(described):
                if at not in labels:
                    choices = group.new_labels() if may_be_new else filter(group.fits, earlier[at])
                    if free := next((it for it in choices if it not in labels.values()), None):
                        labels[at] = free
        return [labels[at] for at in range(len(groups))]

    def is_home(self, trait: int) -> bool:
        url = self.usage.names[trait]
        path = url_path(url[url.find("/") :])
        return trait < self.usage.n_pages and (not path or url_path(url) == self.hierarchy.prefix)

    def name(self, trait: int) -> str:
        if trait >= self.usage.n_pages:
            return path_name(self.usage.name(trait))
        return (
            _HOME
            if self.is_home(trait)
            else page_name(self.usage.names[trait], self.hierarchy.listing)
        )

    @cached_property
    def is_hub(self) -> Bools:
        """Marks the traits that are hubs."""
        is_hub = np.fromiter(map(self.hierarchy.hubs.__contains__, self.usage.names), bool)
        is_hub[self.usage.n_pages :] = False
        return is_hub

    @cached_property
    def hubs_viewed(self) -> Floats:
        """How many each session viewed."""
        counts: Floats = self.usage.viewed @ self.is_hub.astype(np.float32)
        return counts

    @cached_property
    def words(self) -> tuple[list[str], Ints, csr_array]:
        """The words of the busiest pages, those pages, and a `[word, page]` table of ones."""
        usage = self.usage
        pages = np.array(top(usage.overall[: usage.n_pages], tuning.WORD_PAGES), np.int64)
        words, table = word_table([usage.names[page] for page in pages], self.hierarchy.listing)
        telling = np.array([word not in FUNCTION_WORDS for word in words], bool)
        telling &= table.sum(axis=0) > 1
        return list(compress(words, telling)), pages, table[:, telling].T.tocsr()


@dataclass(frozen=True)
class _Group:
    labeller: Labeller
    rows: Ints
    shares: Floats
    """The share of its sessions that have each trait of the usage."""
    whole: Floats
    """The same, of the sessions that it is a part of."""
    size: float
    """Its share of those."""

    def new_labels(self) -> Iterator[str]:
        """Yield labels without end, the best first."""
        yield from self._choices()
        yield from (f"{self._best} ({number})" for number in count(2))

    def fits(self, label: str) -> bool:
        """Return whether an earlier label is still true, and nearly as good as a new one."""
        label = _NUMBER.sub("", label)
        if label.startswith(_HOME_ONLY):
            return self._home_only >= tuning.LABEL_HOME_ONLY.to_stay
        if label == self._best or self._best == _HOME_ONLY:
            return label == self._best
        return self._cover(label) > tuning.LABEL_STAYS * self._cover(self._best)

    @cached_property
    def _best(self) -> str:
        return next(self._choices())

    def _choices(self) -> Iterator[str]:
        """Yield the labels that are true of it: one at least. Each costs only when asked for."""
        usage, name_of = self._usage, self.labeller.name
        if self._home_only >= tuning.LABEL_HOME_ONLY.to_enter:
            yield _HOME_ONLY
            yield f"{_HOME_ONLY} ({path_name(usage.names[self._page_shares.argmax()])})"

        # 1. A page or a section that most of it viewed.
        least = tuning.LABEL_MIN_SHARE.to_enter
        places = {name: it for name, it in self._places.items() if self.shares[it] >= least}
        names, by_places = list(places), joined(self._choose_places(places))
        if names and self.shares[places[names[0]]] >= tuning.LABEL_COVER:
            yield from (by_places, joined(names[:2]), joined(names[:3]))
        sections = usage.n_pages + np.flatnonzero(usage.is_undated)
        sections = sections[self.shares[sections] >= tuning.LABEL_SECTION_COVER]
        innermost = max(
            sections.tolist(), key=lambda section: len(usage.names[section]), default=None
        )
        if innermost is not None and name_of(innermost) in places:
            yield name_of(innermost)

        # 2. Words, or two pages, that cover much of it.
        by_words = ", ".join(self._choose_words())
        covers = {label: self._cover(label) for label in (by_places, by_words)}
        for label in sorted(covers, key=lambda label: -covers[label]):
            if covers[label] >= tuning.LABEL_WORDS_COVER:
                yield label

        # 3. An example, or where its pages are.
        for name, trait in places.items():
            if trait < usage.n_pages and name != _HOME:
                yield _LIKE + (f"“{name}”" if " " in name else name)
        if innermost is not None:
            yield f"Various pages in {name_of(innermost)}"
        is_named = any(not self.labeller.is_home(page) for page in top(self._page_shares, 2))
        yield "Various pages" if is_named else "Rarely viewed pages"

    def _cover(self, label: str) -> float:
        """Return the share of sessions that viewed anything in a label: 0 if a name is untrue."""
        viewed = np.zeros(len(self.shares))
        for name in _SEPARATOR.split(label.removeprefix(_LIKE).strip("“”")):
            if (place := self._place_named(name)) is not None:
                viewed[place] = 1
            elif name and (word := self._word_in(name)) is not None:
                _, pages, table = self.labeller.words
                viewed[pages[table[[word]].indices]] = 1
            else:
                return 0
        weights = self._usage.weights[self.rows]
        return float(np.average(self._viewed @ viewed > 0, weights=weights))

    def _place_named(self, name: str) -> int | None:
        """Return the page or section that a name stands for, though it may be cut shorter."""
        if name in self._places or not name.endswith("…"):
            return self._places.get(name)
        return next((it for whole, it in self._places.items() if whole.startswith(name[:-1])), None)

    def _word_in(self, name: str) -> int | None:
        """Return the word that a name stands for, though it may have had another neighbour."""
        if name in self._words or name != name.lower():
            return self._words.get(name)
        words = self.labeller.words[0]
        return next(
            (it for it in reversed(self._words.values()) if words[it] in name.split()), None
        )

    @cached_property
    def _places(self) -> dict[str, int]:
        """The pages and sections that could name it, by their names, the most telling first."""
        places: dict[str, int] = {}
        for trait in top(self._merits, _NAMES):
            places.setdefault(self.labeller.name(trait), trait)
        return places

    @cached_property
    def _merits(self) -> Floats:
        usage, merits = self._usage, np.zeros(len(self.shares))
        common = np.flatnonzero(self.shares >= tuning.LABEL_MIN_SHARE.to_stay)
        # What others view as much says little, but is better than nothing.
        merits[common] = np.maximum(self._excess[common], self.shares[common] / 100)
        if len(hubs := common[self.labeller.is_hub[common]]):
            # Hubs count only in sessions of nothing else, so they do not explain any others.
            goes_on = usage.sizes[self.rows] > self.labeller.hubs_viewed[self.rows]
            merits[hubs] *= goes_on.mean() < 0.5
        sections = common[common >= usage.n_pages]
        merits[sections] *= (
            tuning.LABEL_SECTION_FACTOR
            * np.minimum(self._owned(sections) / tuning.LABEL_SECTION_OWNED, 1)
            * (self.shares[sections] > 0.5)
            * (self._excess[sections] > 0.25)
            * usage.is_undated[sections - usage.n_pages]
        )
        return merits

    def _choose_places(self, places: dict[str, int]) -> list[str]:
        """Return the first, and a second unless the first is enough."""
        if not places:
            return []
        (name, first), *others = places.items()
        if min(self._excess[first], self._owned(first)) < tuning.LABEL_ONE_NAME:
            for second_name, second in others:
                is_nested = _nested(self._usage.name(first), self._usage.name(second))
                if not is_nested and self._merits[second] >= self._merits[first] / 2:
                    return [name, second_name]
        return [name]

    @cached_property
    def _words(self) -> dict[str, int]:
        """The words that could name it: each is in two or more pages that it favours."""
        words, pages, table = self.labeller.words
        gains = self._word_gains(np.ones(len(pages)))
        gains *= table @ self.shares[pages] >= tuning.LABEL_MIN_SHARE.to_stay
        favoured = self._excess[pages] > 0
        names = {}
        for word in reversed(top(gains, _NAMES)):
            found = table.indices[table.indptr[word] : table.indptr[word + 1]]
            examples = pages[found[favoured[found]]][:_NAMES]
            listing = self.labeller.hierarchy.listing
            texts = [page_text(self._usage.names[page], listing) for page in examples]
            names[with_neighbour(whole_word(words[word], texts), texts)] = word
        return names

    def _word_gains(self, is_open: Floats) -> Floats:
        """Return what each word covers of the open pages, less if other groups' pages have it."""
        _, pages, table = self.labeller.words
        favoured = table @ (self._excess[pages] > 0).astype(np.float64)
        covered = table @ (self._excess[pages] * np.where(self._excess[pages] > 0, is_open, 1))
        gains: Floats = covered * np.sqrt(favoured / table.sum(axis=1)) * (favoured > 1)
        return gains

    def _choose_words(self) -> list[str]:
        _, pages, table = self.labeller.words
        chosen: list[str] = []
        is_open = np.ones(len(pages))
        while self._words and len(chosen) < tuning.LABEL_WORDS:
            gains = self._word_gains(is_open).round(9)
            name = max(sorted(self._words), key=lambda name: gains[self._words[name]])
            if gains[self._words[name]] < tuning.LABEL_WORD_GAIN:
                break
            chosen.append(name)
            is_open[table[[self._words[name]]].indices] = 0
        return chosen

    @cached_property
    def _home_only(self) -> float:
        """The share of its sessions that viewed a home page and no other."""
        usage, shares = self._usage, self._page_shares
        busiest = [int(shares.argmax())] if shares.any() else []
        if not any(map(self.labeller.is_home, busiest)):
            return 0
        is_alone = self._viewed[:, busiest].toarray()[:, 0] * (usage.sizes[self.rows] == 1)
        return float(np.average(is_alone, weights=usage.weights[self.rows]))

    @property
    def _page_shares(self) -> Floats:
        return self.shares[: self._usage.n_pages]

    @cached_property
    def _excess(self) -> Floats:
        """How much more of it has each trait than of the rest."""
        return (self.shares - self.whole) / (1 - self.size) if self.size < 0.999 else self.shares

    def _owned(self, traits: Ints | int) -> Any:
        """Return its share of the sessions that have each of these traits."""
        return self.size * self.shares[traits] / np.maximum(self.whole[traits], 1e-9)

    @cached_property
    def _viewed(self) -> csr_array:
        return self._usage.viewed[self.rows]

    @property
    def _usage(self) -> PageUsage:
        return self.labeller.usage


def _nested(first: str, second: str) -> bool:
    pairs = ((first, second), (second, first))
    return any(outer.endswith("*") and inner.startswith(outer[:-1]) for outer, inner in pairs)
