"""A site's whole model: the one value that is stored and served."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

from pydantic import ConfigDict, with_config
from typing_extensions import TypedDict

from visitprofiles.arrays import Floats
from visitprofiles.catalogue import Catalogue
from visitprofiles.experiment import ExperimentResult, Split
from visitprofiles.model import storage
from visitprofiles.model.records import Records
from visitprofiles.profiles import ProfileModel
from visitprofiles.profiles.grouping.partition import BRIEF_BATCH
from visitprofiles.profiles.message import ModelMessage
from visitprofiles.recommend import MAX_LIMIT, Query, Recommendation
from visitprofiles.recommend.serving.recommender import Recommender
from visitprofiles.recommend.training.decayed_counts import DecayedCounts
from visitprofiles.recommend.training.holdout_scores import HoldoutScores
from visitprofiles.recommend.url_rules import is_utility, matches_settings
from visitprofiles.settings import Settings


@with_config(ConfigDict(use_attribute_docstrings=True))
class PageList(TypedDict):
    """What is recommended to a visitor who has viewed one page and no other."""

    page: str
    title: str | None
    """From the catalogue."""
    recommendations: list[Recommendation]


@dataclass(frozen=True, eq=False)
class Model:
    """Making one readies it for lookups, which takes a while: do so off the event loop."""

    profiles: ProfileModel
    recommender: Recommender
    decayed: DecayedCounts
    holdout: HoldoutScores
    end_ms: int
    """The end of its window."""
    rules: str | None = None
    """The service's reading rules that named its pages, if they are known."""
    records: Records = field(default_factory=Records)
    """The service's daily sums and its experiment."""
    catalogue: Catalogue | None = None
    """It is not stored: each process reads its own, and applies it `with_catalogue`."""

    def __post_init__(self) -> None:
        self.recommend(["/"], 1)

    @property
    def message(self) -> ModelMessage:
        return self.profiles.message

    @property
    def version(self) -> int:
        return self.message.version

    @property
    def split(self) -> Split:
        """The holdout that is being measured, which lookups must follow."""
        return self.records.split

    @property
    def experiment_result(self) -> ExperimentResult:
        return self.records.experiment_result

    @property
    def live_hit_rate(self) -> float | None:
        """How often recent models had the next new page in their top 5, on the views after them."""
        return self.holdout.live_hit_rate

    def memberships(self, session: Sequence[str]) -> Floats:
        """Return the session's membership of each of `message.profiles`."""
        return self.profiles.memberships(self.recommender.index.named(session))

    def recommend(
        self,
        session: Sequence[str],
        limit: int,
        prefix: str = "",
        host: str = "",
        exclude: Sequence[str] = (),
    ) -> tuple[list[Recommendation], Floats]:
        """Return the best pages for a session, oldest view first, and its memberships."""
        named = self.recommender.index.named(session)
        memberships = self.profiles.memberships_of_each([named])
        query = Query(named, min(limit, MAX_LIMIT), prefix, host, exclude)
        return self.recommender.recommend([query], memberships)[0], memberships[0]

    def recommend_many(
        self, sessions: Iterable[Sequence[str]], limit: int
    ) -> list[list[Recommendation]]:
        """Return the best pages for each session, in far less time than one by one."""
        named = [*map(self.recommender.index.named, sessions)]
        queries = [Query(session, min(limit, MAX_LIMIT)) for session in named]
        return self.recommender.recommend(queries, self.profiles.memberships_of_each(named))

    def named_pages(self, containing: str = "") -> list[str]:
        """Return the pages that may be named, busiest first, whose URL or title has that text."""
        return self.recommender.index.named_pages(containing)

    def page_lists(self, limit: int, pages: Sequence[str] | None = None) -> Iterator[PageList]:
        """Yield the list of each of `pages`, which are all `named_pages` by default."""
        names = self.named_pages() if pages is None else pages
        for start in range(0, len(names), BRIEF_BATCH):
            batch = names[start : start + BRIEF_BATCH]
            lists = self.recommend_many(([page] for page in batch), limit)
            for page, recommendations in zip(batch, lists, strict=True):
                entry = self.recommender.index.entry(page)
                yield {
                    "page": entry.link if entry else page,
                    "title": entry.title if entry else None,
                    "recommendations": recommendations,
                }

    def with_catalogue(self, catalogue: Catalogue | None) -> Self:
        """Recommend from this catalogue instead, with no refit."""
        if catalogue is self.catalogue:
            return self
        pages, profiles = self.recommender.pages, self.profiles
        listing = catalogue.for_log(pages.urls, pages.sessions) if catalogue else None
        if hierarchy := profiles.warm_start.hierarchy:
            start = replace(profiles.warm_start, hierarchy=replace(hierarchy, listing=listing))
            profiles = replace(profiles, warm_start=start)
        recommender = replace(self.recommender, listing=listing)
        return replace(self, profiles=profiles, recommender=recommender, catalogue=catalogue)

    def restricted(self, settings: Settings) -> Self:
        """Leave out what a process's own settings forbid, which the modeller's may allow."""
        recommender, pages = self.recommender, self.recommender.pages
        if "min_page_visitors" in settings.model_fields_set:
            pages = pages.with_urls_of(pages.visitors >= settings.min_page_visitors)
        showable = recommender.showable & matches_settings(pages.urls, settings)
        showable &= pages.urls.is_not_null().to_numpy()
        if (showable == recommender.showable).all() and pages.urls.equals(recommender.pages.urls):
            return self
        return replace(self, recommender=replace(recommender, pages=pages, showable=showable))

    @property
    def lacks_utility_pages(self) -> bool:
        """Whether it knows of pages such as the home page, and recommends none of them."""
        known = is_utility(self.recommender.pages.urls)
        return bool(known.any() and not self.recommender.showable[known].any())

    def to_bytes(self) -> bytes:
        return storage.write(
            self.profiles,
            self.recommender,
            self.decayed,
            self.holdout,
            self.end_ms,
            self.rules,
            self.records,
        )

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        """Raises `archive.DamagedError`, or `archive.NewerFormatError` for a later release's."""
        return cls(*storage.read(data))
