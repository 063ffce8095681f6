"""Decides what a request and its answer amount to, whoever made it."""

import re

from visitprofiles.logs.memo import SEPARATOR
from visitprofiles.logs.outcomes import Outcome
from visitprofiles.logs.pages import Pages
from visitprofiles.logs.urls import split_absolute
from visitprofiles.logs.views import Kind

OUTCOME_BITS = 5
"""A verdict's code is its outcome, plus above these bits 1 + the kind of row that it gives."""

_VIEW, _ROBOTS_TXT, _GONE = ((kind + 1) << OUTCOME_BITS for kind in Kind)
_SHOWN = {b"", b"304", *(b"%d" % status for status in range(200, 300))}
_GONE_STATUSES = {b"301", b"308", b"401", b"403", b"404", b"410", b"451"}
_METHOD = re.compile(rb"[A-Za-z_-]{3,20}")
_PREFETCH = re.compile(rb"prefetch|prerender|preview", re.I)


def judge_request(pages: Pages, key: bytes) -> tuple[int, str]:
    """Return the code and the page for a key of REQUEST_FIELDS."""
    request, url, method, query, host, status, purpose = key.split(SEPARATOR)
    target, method = (request or url).strip(), method.strip()
    if not target.startswith(b"/") and b" " in target:
        method, _, target = target.partition(b" ")
        before, found, version = target.rpartition(b" HTTP/")
        target = (before if found and b" " not in version else target).strip()
    if host == b"-":
        host = b""
    if url and not host and (named := split_absolute(target if not request else url)):
        host = named[0]
    if method != b"GET" and method and not _METHOD.fullmatch(method):
        return Outcome.NOT_HTTP, ""
    is_get = method in (b"GET", b"", b"get")
    if not target.startswith(b"/"):
        if not (absolute := split_absolute(target)):
            return Outcome.NOT_HTTP if is_get or not target else Outcome.OTHER_METHOD, ""
        target = absolute[1]
    if not is_get:
        return Outcome.OTHER_METHOD, ""
    if query and query != b"-" and b"?" not in target:
        target += b"?" + query.removeprefix(b"?")
    outcome, page = pages.judge(host, target)
    if outcome:
        reads_rules = outcome is Outcome.MACHINE_ENDPOINT and target.startswith(b"/robots.txt")
        return (outcome | _ROBOTS_TXT, "/robots.txt") if reads_rules else (outcome, "")
    if status not in _SHOWN and (status := status.strip()[:3]) not in _SHOWN:  # 200.0, 200 OK
        # An answer to another spelling, such as a redirect to this one, is no news of the page.
        is_gone = status in _GONE_STATUSES and page[page.index("/") :].encode() == target
        return (Outcome.OTHER_STATUS | _GONE, page) if is_gone else (Outcome.OTHER_STATUS, "")
    if purpose and _PREFETCH.search(purpose):
        return Outcome.PREFETCH, ""
    return _VIEW, page
