"""Decides what a request and its answer amount to, whoever made it."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from visitprofiles.logs.classifying.beacons import (
    REFUSED_STATUS,
    ROUTE,
    WidgetRequest,
    widget_request,
)
from visitprofiles.logs.classifying.channels import tagged_channel
from visitprofiles.logs.classifying.endpoints import DOWNLOAD, EMBEDDED, ENDPOINT, NonPage
from visitprofiles.logs.classifying.pages import Pages
from visitprofiles.logs.classifying.referrers import referring_channel
from visitprofiles.logs.classifying.urls import (
    canonical_host,
    decoded_whole,
    split_absolute,
    split_target,
)
from visitprofiles.logs.goals import GoalMatcher
from visitprofiles.logs.outcomes import Outcome
from visitprofiles.logs.views import Flag, Kind

NO_ROW = 255
"""The kind of a request that leaves neither a view nor a marker."""

_SHOWN = {b"", b"304", *(b"%d" % status for status in range(200, 300))}
_GONE_STATUSES = {b"301", b"308", b"401", b"403", b"404", b"410", b"451"}
_SERVER_ERRORS = {b"%d" % status for status in range(500, 600)}
PAGE_VIEW_EVENT = re.compile(
    rb"(?i)-|view|visit|viewed[ _-]page|\$?page(?:[ _.-]?(?:view|load|visit)(?:ed)?)?|screen_?view"
    rb"|\$mp_web_page_view|\[amplitude\] page viewed|loaded a page|page_?views"
)
_LOGGER_MESSAGE = re.compile(rb"(?i)request|response|access|http|handled|served")
"""Some loggers of requests, such as structlog, put their message under the key `event`."""
_ATTACKS = (Kind.PROBE, Kind.LOGIN)
_UNWANTED = (Outcome.OTHER_HOST, Outcome.EXCLUDED)
_SLASH, _MARK, _SPACE, _DOT = b"/? ."
_METHOD = re.compile(rb"[A-Za-z_-]{3,20}")
_PREFETCH = re.compile(rb"prefetch|prerender|preview|^(?:1|2|true)$", re.I)
_EMBEDDED_TYPE = re.compile(rb"(?:image|font)/|[^;]*(?:css|script|font-|wasm)", re.I)
_DOWNLOAD_TYPE = re.compile(rb"(?:audio|video)/|[^;]*(?:zip|octet-stream|mpegurl|/csv)", re.I)
_DATA_TYPE = re.compile(rb"[^;]*(?:json|/xml|(?:rss|atom)\+xml|proto|grpc|event-stream)", re.I)
_DESTINATIONS = {
    **dict.fromkeys(b"image style script font manifest worker serviceworker".split(), EMBEDDED),
    **dict.fromkeys(b"audio video track".split(), DOWNLOAD),
    **dict.fromkeys(b"json report websocket".split(), ENDPOINT),
}
_SCRIPTED_DESTINATIONS = (b"empty", b"iframe", b"embed", b"object")
"""These can be a fragment of a page or a whole one, as when Turbo or htmx follows a link."""
_KNOWN_PAGE, _SCRIPTED = int(Flag.KNOWN_PAGE), int(Flag.SCRIPTED)
_RANGE, _DROPPED_QUERY, _FAILED = int(Flag.RANGE), int(Flag.DROPPED_QUERY), int(Flag.FAILED)
_REPORTED = int(Flag.REPORTED)
_ARM_FLAGS = {b"treated": _REPORTED, b"holdout": _REPORTED | Flag.HOLDOUT.value}
_REFUSED = b"%d" % REFUSED_STATUS
_LOTS = {b"%d" % lot for lot in range(256)}
_LIST_EVENTS = {b"impression": Kind.IMPRESSION, b"click": Kind.CLICK}


class RequestVerdict(NamedTuple):
    outcome: int
    kind: int = NO_ROW
    page: str = ""
    flags: int = 0
    tagged: int = 0
    """The `Channel` that the URL's campaign tags name, or else a beacon's referrer."""
    goal: int = 0
    lot: int = 0


_NOT_HTTP, _OTHER_METHOD = RequestVerdict(Outcome.NOT_HTTP), RequestVerdict(Outcome.OTHER_METHOD)
_OTHER_STATUS, _PREFETCHED = RequestVerdict(Outcome.OTHER_STATUS), RequestVerdict(Outcome.PREFETCH)
_LOOKUP = RequestVerdict(Outcome.MACHINE_ENDPOINT)
_BEACON = RequestVerdict(Outcome.BEACON, flags=_REPORTED)


class Requests:
    def __init__(self, pages: Pages, goals: Sequence[str] = ()) -> None:
        self._pages, self._goals = pages, GoalMatcher(goals)
        self._has_page_goals = "GET" in self._goals.actions
        self._has_post_goals = "POST" in self._goals.actions

    def classify(
        self,
        request: bytes,
        url: bytes,
        method: bytes,
        query: bytes,
        host: bytes,
        status: bytes,
        purpose: bytes,
        content_type: bytes,
        fetch_dest: bytes,
        event: bytes = b"",
    ) -> RequestVerdict:
        if event and not PAGE_VIEW_EVENT.fullmatch(event):
            goal = self._goals.of_event(event)
            if goal or not (status and _LOGGER_MESSAGE.search(event)):
                return _with_goal(RequestVerdict(Outcome.OTHER_EVENT), goal)
        if url and url[0] != _SLASH:
            url = decoded_whole(url)
        if request and request[0] in b"%h":
            request = decoded_whole(request)
        method, target = _method_and_target((request or url).strip(), method.strip())
        if not target or (method != b"GET" and not _METHOD.fullmatch(method)):
            return _NOT_HTTP
        is_get = method == b"GET" or method.upper() == b"GET"
        if url and host in (b"", b"-") and (named := split_absolute(url if request else target)):
            host = named[0]
        if target[0] != _SLASH:
            if not (absolute := split_absolute(target)):
                return _NOT_HTTP if is_get else _OTHER_METHOD
            target = absolute[1]
        if query and query != b"-" and _MARK not in target:
            target += b"?" + query.removeprefix(b"?")
        if target.find(ROUTE) >= 0 and (sent := widget_request(target)):
            is_beacon = method.upper() == b"POST" and not status.startswith(_REFUSED)
            return self._beacon(sent, host) if is_beacon else _LOOKUP
        if status not in _SHOWN:
            status = status.strip()[:3]  # Also 200.0 and 200 OK.
        if not is_get:
            return self._other_method(method.upper(), host, target, status)

        is_document = fetch_dest == b"document" and content_type.startswith(b"text/html")
        page = self._pages.classify(host, target, is_document and status in _SHOWN)
        if not isinstance(page, str):
            return self._non_page(page, target, status, purpose)
        if status not in _SHOWN:
            if status in _SERVER_ERRORS and not _PREFETCH.search(purpose):
                is_part = fetch_dest in _DESTINATIONS or fetch_dest in _SCRIPTED_DESTINATIONS
                failed = RequestVerdict(Outcome.OTHER_STATUS, Kind.FAILED_PAGE, page)
                return _with_error(_OTHER_STATUS if is_part else failed)
            # An answer to another spelling, such as a redirect to this one, is no news of the page.
            is_gone = status in _GONE_STATUSES and page[page.index("/") :].encode() == target
            flags = _FAILED if status.startswith(b"4") else 0
            gone = RequestVerdict(Outcome.OTHER_STATUS, Kind.GONE, page, flags)
            return gone if is_gone else _OTHER_STATUS
        if purpose and _PREFETCH.search(purpose):
            return _PREFETCHED
        is_real = self._pages.has_real_pages and self._is_listed_as_real(page, target)
        if (content_type or fetch_dest) and not is_real:
            other = _DESTINATIONS.get(fetch_dest) or _non_page_by_type(content_type)
            if other:
                return self._non_page(other, target, status, purpose)
        flags, tagged = _RANGE if status == b"206" else 0, 0
        if is_real or fetch_dest == b"document" or page[-4:].lower() == ".pdf":
            flags |= _KNOWN_PAGE
        elif fetch_dest and fetch_dest in _SCRIPTED_DESTINATIONS:
            flags |= _SCRIPTED
        if _MARK in target:
            flags |= 0 if "?" in page else _DROPPED_QUERY
            tagged = tagged_channel(target)
        goal = self._goals.of_request("GET", target) if self._has_page_goals else 0
        return RequestVerdict(0, 0, page, flags, tagged, goal)

    def _beacon(self, sent: WidgetRequest, host: bytes) -> RequestVerdict:
        """It counts though the service was down. `sessions.reports` weighs what it claims."""
        is_of_page = sent.subject.startswith(b"/") and sent.type != b"goal"
        page = self._pages.classify(host, sent.subject if is_of_page else b"/")
        if not isinstance(page, str) and page.outcome == Outcome.OTHER_HOST:
            return RequestVerdict(Outcome.OTHER_HOST)
        if sent.type == b"goal":
            return _with_goal(_BEACON, self._goals.of_event(sent.subject))
        if sent.type == b"arm" and sent.subject in _ARM_FLAGS and sent.lot in _LOTS:
            flags, lot = _ARM_FLAGS[sent.subject], int(sent.lot)
            return _BEACON._replace(kind=Kind.ARM, flags=flags, lot=lot)
        if is_of_page and sent.type in _LIST_EVENTS:
            kind = _LIST_EVENTS[sent.type]
            return _BEACON._replace(kind=kind, page=page if isinstance(page, str) else "")
        if not (is_of_page and sent.type == b"view"):
            return _BEACON
        goal = self._goals.of_request("GET", sent.subject) if self._has_page_goals else 0
        if not isinstance(page, str):
            return _with_goal(_BEACON, goal if page.outcome == Outcome.EXCLUDED else 0)
        channel = tagged_channel(sent.subject)
        if not channel and (referrer := canonical_host(sent.referrer_host)):
            channel = referring_channel(referrer)
        flags = _REPORTED | _KNOWN_PAGE
        return RequestVerdict(Outcome.BEACON, Kind.VIEW, page, flags, channel, goal)

    def _non_page(
        self, other: NonPage, target: bytes, status: bytes, purpose: bytes
    ) -> RequestVerdict:
        verdict = _marker(other, status)
        if status in _SERVER_ERRORS:
            # With this service down, a page only lacks its list. That is no error of the site's.
            is_widget = target.partition(b"?")[0].endswith(b"/widget.js")
            is_ignored = other.outcome in _UNWANTED or is_widget
            return verdict if is_ignored else _with_error(verdict)
        if not self._has_page_goals or status not in _SHOWN or _PREFETCH.search(purpose):
            return verdict
        if other.outcome == Outcome.OTHER_HOST:
            return verdict
        # Every page may load /signup.js, which is no sign of the goal /signup.
        is_embedded = other.marker in (Kind.ASSET, Kind.ICON)
        return _with_goal(verdict, self._goals.of_request("GET", target, whole_path=is_embedded))

    def _is_listed_as_real(self, page: str, target: bytes) -> bool:
        path, query, _ = split_target(target)
        return self._pages.is_listed_as_real(page.partition("/")[0], path, query)

    def _other_method(
        self, method: bytes, host: bytes, target: bytes, status: bytes
    ) -> RequestVerdict:
        """Robots attack forms by POST, and scanners probe by HEAD. Both go to files."""
        goal, is_error = 0, status in _SERVER_ERRORS
        if self._has_post_goals and method == b"POST" and status[:1] in b"23":
            goal = self._goals.of_request("POST", target)
        if not (goal or is_error or _DOT in target.partition(b"?")[0]):
            return _OTHER_METHOD
        verdict, other = _OTHER_METHOD, self._pages.classify(host, target)
        if not isinstance(other, str):
            if other.outcome == Outcome.OTHER_HOST:
                return verdict
            if other.marker in _ATTACKS:
                verdict = RequestVerdict(Outcome.OTHER_METHOD, other.marker)
            is_error &= other.outcome not in _UNWANTED
        return _with_error(verdict) if is_error else _with_goal(verdict, goal)


def _with_goal(verdict: RequestVerdict, goal: int) -> RequestVerdict:
    kind = Kind.GOAL if verdict.kind == NO_ROW else verdict.kind
    return verdict._replace(kind=kind, goal=goal) if goal else verdict


def _with_error(verdict: RequestVerdict) -> RequestVerdict:
    kind = Kind.ERROR if verdict.kind == NO_ROW else verdict.kind
    return verdict._replace(kind=kind, flags=verdict.flags | Flag.SERVER_ERROR.value)


def _method_and_target(request: bytes, method: bytes) -> tuple[bytes, bytes]:
    if not request or request[0] == _SLASH or _SPACE not in request:
        return method or b"GET", request
    method, _, rest = request.partition(b" ")
    before, found, version = rest.rpartition(b" HTTP/")
    return method, (before if found and _SPACE not in version else rest).strip()


def _non_page_by_type(content_type: bytes) -> NonPage | None:
    if _EMBEDDED_TYPE.match(content_type):
        return EMBEDDED
    if _DATA_TYPE.match(content_type):
        return ENDPOINT
    return DOWNLOAD if _DOWNLOAD_TYPE.match(content_type) else None


def _marker(other: NonPage, status: bytes) -> RequestVerdict:
    flags = _FAILED if other is EMBEDDED and status not in _SHOWN else 0
    return RequestVerdict(other.outcome, other.marker or NO_ROW, "", flags)
