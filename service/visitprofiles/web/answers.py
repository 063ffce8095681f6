"""Answers lookups from the open sessions and the model in memory."""

import asyncio
import time
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import islice
from typing import Any, get_args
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
from visitprofiles.sessions import open_session
from visitprofiles.settings import Settings
from visitprofiles.store import StoreUnavailable
from visitprofiles.web.batches import BatchRanker
from visitprofiles.web.schemas import AnswerSource, AudienceMembership, Lookup, SessionLookup

_CACHED_PAGES = 4096
_CACHED_FILTERS = 128
"""Both caches hold what a site's busy pages and widgets ask for, in a few megabytes at most."""
_MAX_URL = 2 * MAX_URL_BYTES
"""Bounds the cache. What is cut to this length is still too long to be a page."""


class LookupHandler:
    def __init__(self, service: Service, settings: Settings) -> None:
        self._service, self._settings, metrics = service, settings, service.metrics
        self._use_rules()
        self._by_source = {
            source: metrics.lookups.labels(source) for source in get_args(AnswerSource)
        }
        self._by_found = [metrics.visitor_lookups.labels(found) for found in ("false", "true")]
        self._audiences = AudienceClassifier.of(None, settings.audience)
        self._audiences_version: int | None = None
        self._rankers = WeakKeyDictionary[Model, list[BatchRanker]]()

    def _use_rules(self) -> None:
        self._rules = rules = self._service.rules.settings
        self._visitors = Visitors(rules)
        self._canonical = lru_cache(_CACHED_PAGES)(Pages(rules).canonical)

    async def answer(self, lookup: SessionLookup, *, is_public: bool = False) -> dict[str, Any]:
        """Return `Recommendations` for a `Lookup`, and else `Memberships`, for orjson to write.

        An answer that `is_public` rests on nothing that was learned of a private page.
        """
        service = self._service
        started, model = time.perf_counter(), service.model
        if self._rules is not service.rules.settings:
            self._use_rules()
        logged, store_failed = [], False
        if lookup.ip or lookup.visitor_id:
            try:
                logged = await self._open_session(lookup)
                self._by_found[bool(logged)].inc()
            except StoreUnavailable:
                store_failed = True

        wants_list, arm = isinstance(lookup, Lookup), self._arm(lookup, model)
        pages: object = []
        source: AnswerSource
        profiles, unknown = [], []
        if model is None:
            session, source = [*logged, *self._pages_of(lookup.page)], "no_model"
        else:
            query, unknown = self._query(lookup, logged, model.recommender.index, is_public)
            session = query.session
            if arm != "holdout":
                pages, profiles = await self._ranker(model, is_public).rank(query)
            if wants_list and self._settings.catalogue and not service.catalogue:
                source = "no_catalogue"
            elif logged:
                source = "session"
            else:
                source = "store_unavailable" if store_failed else "pages" if session else "popular"

        answer = {
            "recommendations": pages,
            "profiles": profiles,
            "audiences": [] if arm == "holdout" else self._audiences_of(session, model),
            "source": source,
            "visitor_found": bool(logged),
            "unknown_pages": unknown,
            "model_version": model.version if model else None,
        }
        if not wants_list:
            del answer["recommendations"]
        if arm:
            answer["arm"] = arm
        self._by_source[source].inc()
        service.metrics.lookup_seconds.observe(time.perf_counter() - started)
        return answer

    def _ranker(self, model: Model, is_public: bool) -> BatchRanker:
        if (rankers := self._rankers.get(model)) is None:
            rankers = self._rankers[model] = [BatchRanker(model, False), BatchRanker(model, True)]
        return rankers[is_public]

    def _arm(self, lookup: SessionLookup, model: Model | None) -> Arm | None:
        """The model's split rules, since that is the one being measured."""
        split = model.split if model else Split(self._settings.holdout)
        if not split.share:
            return None
        return arm_of_lookup(split, self._visitors, lookup.ip, lookup.user_agent, lookup.visitor_id)

    def _query(
        self, lookup: SessionLookup, logged: list[str], index: PageIndex, is_public: bool
    ) -> tuple[Query, list[str]]:
        """Put a lookup in the model's names. Also return those of its pages that are unknown."""
        limit, prefix, host, exclude = 0, "", "", ()
        if isinstance(lookup, Lookup):
            limit, exclude = lookup.limit, lookup.exclude
            prefix, host = _filters(lookup.prefix, lookup.host)
        session, unknown = index.named(logged), []
        if lookup.page:
            likely_host = host_of(logged[-1]) if logged else host
            given = [self._name(url, index, likely_host) for url in lookup.page]
            unknown = [
                url for url, it in zip(lookup.page, given, strict=True) if it not in index.public
            ]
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

    def _audiences_of(self, pages: Sequence[str], model: Model | None) -> list[AudienceMembership]:
        if model and model.version != self._audiences_version:
            self._audiences = AudienceClassifier.of(model.profiles, self._settings.audience)
            self._audiences_version = model.version
        if not (self._audiences.names and pages):
            return []
        pairs = zip(self._audiences.names, self._audiences.memberships(pages).tolist(), strict=True)
        strongest = sorted(pairs, key=lambda pair: -pair[1])
        return [{"name": name, "membership": share} for name, share in strongest if share]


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
