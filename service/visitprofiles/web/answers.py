"""Answers lookups from the open sessions and the model in memory."""

import asyncio
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from typing import Any, Self
from weakref import WeakKeyDictionary

from visitprofiles.clock import now_ms
from visitprofiles.experiment import Arm, Split, arm_of_lookup
from visitprofiles.logs import Pages, Visitors
from visitprofiles.logs.classifying.urls import canonical_host, escaped, resolved, split_absolute
from visitprofiles.logs.outcomes import MAX_URL_BYTES
from visitprofiles.model import Model
from visitprofiles.profiles.audiences import AudienceClassifier
from visitprofiles.recommend import Query
from visitprofiles.recommend.serving.page_index import PageIndex
from visitprofiles.recommend.url_rules import host_of
from visitprofiles.roles import Service
from visitprofiles.roles.observability.lookup_metrics import AnswerSource
from visitprofiles.sessions import open_session
from visitprofiles.settings import Settings
from visitprofiles.store import StoreUnavailable
from visitprofiles.web.batches import BatchRanker, audiences_of
from visitprofiles.web.schemas import SessionLookup

_CACHED_PAGES = 4096
_CACHED_FILTERS = 128
"""Both caches hold what a site's busy pages and widgets ask for, in a few megabytes at most."""
_MAX_URL = 2 * MAX_URL_BYTES
"""Bounds the cache. What is cut to this length is still too long to be a page."""
_NOTHING = {"recommendations": (), "profiles": (), "audiences": ()}


@dataclass(frozen=True)
class _Served:
    """What lookups need of one model. It does not keep the model alive."""

    version: int
    split: Split
    index: PageIndex
    private: BatchRanker
    public: BatchRanker

    @classmethod
    def of(cls, model: Model, settings: Settings) -> Self:
        audiences = AudienceClassifier.of(model.profiles, settings.audience)
        rankers = (BatchRanker(model, audiences, is_public) for is_public in (False, True))
        return cls(model.version, model.split, model.recommender.index, *rankers)


class LookupHandler:
    def __init__(self, service: Service, settings: Settings) -> None:
        self._service, self._settings, self._metrics = service, settings, service.metrics.lookups
        self._use_rules()
        self._served = WeakKeyDictionary[Model, _Served]()
        self._first_split = Split(settings.holdout)
        self._first_audiences = AudienceClassifier.of(None, settings.audience)
        """These two hold until there is a model."""

    def _use_rules(self) -> None:
        self._rules = rules = self._service.rules.settings
        self._visitors = Visitors(rules)
        self._canonical = lru_cache(_CACHED_PAGES)(Pages(rules).canonical)

    async def answer(self, lookup: SessionLookup, *, is_public: bool = False) -> dict[str, Any]:
        """Return `Recommendations` for a `Lookup`, and else `Memberships`, for orjson to write.

        An answer that `is_public` rests on nothing that was learned of a private page.
        """
        started, service = time.perf_counter(), self._service
        if self._rules is not service.rules.settings:
            self._use_rules()
        logged: list[str] = []
        source: AnswerSource = "popular"
        if lookup.ip or lookup.visitor_id:
            try:
                logged = await self._open_session(lookup)
                self._metrics.by_visitor[bool(logged)] += 1
            except StoreUnavailable:
                source = "store_unavailable"

        answer: dict[str, Any]
        unknown: list[str] = []
        if (model := service.model) is None:
            arm, source, version = self._arm(lookup, self._first_split), "no_model", None
            session = [] if arm == "holdout" else [*logged, *self._pages_of(lookup.page)]
            [audiences] = audiences_of([session], self._first_audiences)
            answer = {**_NOTHING, "audiences": audiences}
        else:
            if (served := self._served.get(model)) is None:
                served = self._served[model] = _Served.of(model, self._settings)
            arm, version = self._arm(lookup, served.split), served.version
            query, unknown = self._query(lookup, logged, served.index, is_public)
            ranker = served.public if is_public else served.private
            answer = {**_NOTHING} if arm == "holdout" else await ranker.rank(query)
            if query.limit and service.catalogue is None and service.catalogue_status:
                source = "no_catalogue"
            elif logged:
                source = "session"
            elif query.session and source == "popular":
                source = "pages"

        if type(lookup) is SessionLookup:
            del answer["recommendations"]
        answer["source"], answer["visitor_found"] = source, bool(logged)
        answer["unknown_pages"], answer["model_version"] = unknown, version
        if arm:
            answer["arm"] = arm
        self._metrics.count(source, time.perf_counter() - started)
        return answer

    def _arm(self, lookup: SessionLookup, split: Split) -> Arm | None:
        if not split.share:
            return None
        return arm_of_lookup(split, self._visitors, lookup.ip, lookup.user_agent, lookup.visitor_id)

    def _query(
        self, lookup: SessionLookup, logged: list[str], index: PageIndex, is_public: bool
    ) -> tuple[Query, list[str]]:
        """Put a lookup in the model's names. Also return those of its pages that are unknown."""
        limit, prefix, host, exclude = lookup.list_options()
        if prefix or host:
            prefix, host = _filters(prefix, host)
        session, unknown = index.named(logged), []
        if urls := lookup.page:
            given = [
                self._name(url, index, host_of(logged[-1]) if logged else host) for url in urls
            ]
            unknown = [url for url, it in zip(urls, given, strict=True) if it not in index.public]
            session = _continued(session, [*filter(None, given)])
        if is_public:
            session = [_without_history(page, index) for page in session]
        if exclude:
            own_host = index.host_for(session, host)
            exclude = (*filter(None, (self._name(url, index, own_host) for url in exclude)),)
        return Query(session, limit, prefix, host, exclude), unknown

    def _pages_of(self, urls: Sequence[str]) -> list[str]:
        return [page for url in urls if (page := self._canonical(url[:_MAX_URL]))]

    def _name(self, url: str, index: PageIndex, likely_host: str) -> str:
        """Return the model's name for a caller's URL, which is empty if it is no page."""
        page = self._canonical(url[:_MAX_URL])
        return index.name(index.as_logged(page, likely_host)) if page else ""

    async def _open_session(self, lookup: SessionLookup) -> list[str]:
        visitors = filter(None, self._visitor_hashes(lookup))
        if lookup.visitor_id and lookup.ip and (pages := await self._joined(*islice(visitors, 2))):
            return pages
        for visitor in visitors:
            views = await self._service.rules.open_views(visitor)
            if pages := open_session(views, self._settings, now_ms()):
                return pages
        return []

    async def _joined(self, *visitors: int) -> list[str]:
        """Return an id's session with the view from before its cookie, or else the browser's own.

        Only one view is joined, since an office's browsers can share an address and an agent.
        """
        reads = map(self._service.rules.open_views, visitors)
        # Reads that begin together share a round trip. In memory, their tasks would only cost time.
        found = await asyncio.gather(*reads) if self._settings.redis else [await it for it in reads]
        by_id, by_browser = [*found, [], []][:2]
        earlier = [view for view in by_browser if view[0] <= by_id[0][0]] if by_id else []
        for views in (earlier[-1:] + by_id, by_browser):
            if pages := open_session(views, self._settings, now_ms()):
                return pages
        return []

    def _visitor_hashes(self, lookup: SessionLookup) -> Iterator[int | None]:
        """Yield the hashes that the visitor may have, since the log need not hold ids or agents."""
        if lookup.visitor_id:
            yield self._visitors.identify(visitor_id=lookup.visitor_id)
        if lookup.ip and lookup.user_agent:
            yield self._visitors.identify(address=lookup.ip, user_agent=lookup.user_agent)
        if lookup.ip:
            yield self._visitors.identify(address=lookup.ip)


@lru_cache(_CACHED_FILTERS)
def _filters(prefix: str, host: str) -> tuple[str, str]:
    """Normalise a prefix and a host as pages are normalised. Either may be given as a URL."""
    start, name = (text.strip().encode(errors="replace") for text in (prefix, host))
    own, start = split_absolute(start) or (b"", start)
    name, _ = split_absolute(name) or (name or own, b"")
    location, route_mark, route = start.replace(b"#!/", b"#/").partition(b"#/")
    path, mark, query = escaped(location).partition("?")
    whole = resolved(path) + mark + query + route_mark.decode() + escaped(route)
    return whole if start else "", canonical_host(name) or host


def _without_history(page: str, index: PageIndex) -> str:
    """Give a private page a name with its words and folders that no model has: no page has a space.

    Otherwise anyone who guessed `/members/ann` would be told where its one visitor went next.
    """
    if page in index.public or page.partition("/")[2] == "":
        return page
    within, beside = page + " ", page.rstrip("/") + " "
    is_public_folder = index.section(within) != index.section(beside)
    return within if is_public_folder else beside


def _continued(logged: Sequence[str], given: Sequence[str]) -> list[str]:
    """Append the given pages, less any at their start that the log has delivered already."""
    for shared in range(min(len(logged), len(given)), 0, -1):
        if logged[-shared:] == given[:shared]:
            return [*logged, *given[shared:]]
    return [*logged, *given]
