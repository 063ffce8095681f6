"""Classifies a new request by a shorter one that amounts to the same, and is mostly cached.

Running the rules on every new URL would take most of the parser's time. But most new URLs are
of two kinds. One has a path that no rule names, such as /tea/green/sencha-12.html: that is as / is,
but for the page's name. The other is no page, whatever its query, such as /app.js?v=1456287457.
"""

import re
import string

import numpy as np

from visitprofiles.arrays import Bools, Ints
from visitprofiles.kernels import byte_kernel, inlined
from visitprofiles.logs.classifying.beacons import ROUTE
from visitprofiles.logs.classifying.cache import Columns, VerdictCache, joined_values
from visitprofiles.logs.classifying.endpoints import MISSING_PAGES, NAMES_IN_RULES
from visitprofiles.logs.classifying.requests import Requests, RequestVerdict
from visitprofiles.logs.formats.fields import Field
from visitprofiles.logs.goals import parse_goals
from visitprofiles.logs.outcomes import MAX_URL_BYTES, Outcome
from visitprofiles.logs.scanning.intrinsics import byte_at, first_bytes, word_at
from visitprofiles.logs.scanning.lines import Lines
from visitprofiles.logs.scanning.searching import BACKSLASH, SPACE, Text, codes, find, span_of
from visitprofiles.settings import LogSettings

_CACHED_REQUESTS = 1 << 16
_LONGEST = MAX_URL_BYTES // 4
"""Even with every byte escaped, such a URL is within the limit."""
_REQUEST, _QUERY, _PATH = codes([Field.REQUEST, Field.QUERY, Field.TAIL])
_SLASH, _DOT, _DASH, _MARK, _PERCENT, _A, _Z = codes(b"/.-?%AZ")
_VERSION, _ROUTE_END, _DOTS, _NUL, _ESCAPED_DOT, _LOWER_CASE = (
    np.uint64(int.from_bytes(text, "little"))
    for text in (b" HTTP/", ROUTE[-8:], b"..", b"%00", b"%2e", b"\0\0 ")
)
_LETTERS = np.array(
    [ord(c.lower()) * (c in string.ascii_letters + "0123456789_~-") for c in map(chr, range(128))]
    + [0] * 128
)
"""Each byte that a word can have, in lower case, and otherwise 0."""
_HEX = np.array(["0123456789ABCDEF".find(chr(byte)) for byte in range(256)])
_GOAL_START = re.compile(r"/([\w~-]+)[^?#\\]*", re.ASCII)
_FACTOR, _MASK = 131, 2**16 - 1
"""Of the hash of a word. One that collides with a rule's only takes the longer way."""
_WHOLE, _START = 1, 2
"""Whether a rule names the word, or all words that start so."""
_IGNORES_QUERY = np.isin(range(len(Outcome)), [Outcome.OTHER_METHOD, Outcome.MACHINE_ENDPOINT])
"""The outcomes that no harmless query changes, besides an asset that is known by its path."""


class ShortenedRequests:
    def __init__(self, requests: Requests, settings: LogSettings) -> None:
        self._cache = VerdictCache.of_values(requests.classify, _CACHED_REQUESTS)
        self.fields = self._cache.fields
        words = re.split(r"[ /.]+", " ".join([*NAMES_IN_RULES, ROUTE.decode(), "pdf"]))
        self._named = np.zeros(_MASK + 1, np.uint8)
        self._named[[_hash(word) for word in words]] = _WHOLE
        self._named[[_hash(start) for start in (*MISSING_PAGES, *_goal_starts(settings))]] = _START

    @staticmethod
    def suit(settings: LogSettings) -> bool:
        """A pattern in a setting can apply to any part of any URL."""
        patterns = settings.include_pages, settings.exclude_pages, settings.rewrite_pages
        return not (any(patterns) or settings.real_pages) and all(_goal_starts(settings))

    def classify(self, lines: Lines, rows: Ints) -> Columns:
        """Return what `Requests.classify` would give for each of `rows`."""
        short, places = lines.take(rows), np.arange(len(rows))
        lost_query = np.zeros(len(rows), bool)
        _shorten(short.text, short.spans, self._named, lost_query)
        verdicts, pages = self._cache.look_up(short, places).taken()
        if lost_query.any():
            outcomes, spans = verdicts["outcome"], short.spans
            is_by_path = spans[:, Field.CONTENT_TYPE, 0] | spans[:, Field.FETCH_DEST, 0] == 0
            is_settled = _IGNORES_QUERY[outcomes] | (outcomes == Outcome.ASSET.value) & is_by_path
            if len(again := np.flatnonzero(lost_query & ~is_settled)):
                verdicts[again], pages[again] = self._cache.look_up(lines, rows[again]).taken()
                spans[again, _PATH] = 0
        paths = joined_values(short, places, [Field(_PATH)]).decode().split("\0")
        pairs = zip(pages, paths, strict=False)
        columns = {name: verdicts[name] for name in RequestVerdict._fields if name != "page"}
        return columns | {"page": [page and page + path for page, path in pairs]}


def _goal_starts(settings: LogSettings) -> list[str]:
    """Return the first word of each goal's path, or nothing for one that needs more of a URL."""
    rules = [rule for rules in parse_goals(settings.goal).values() for rule in rules]
    found = (_GOAL_START.fullmatch(rule.text) for rule in rules if rule.action != "event")
    return [match[1].lower() if match else "" for match in found]


def _hash(word: str) -> int:
    digest = 0
    for byte in word.encode():
        digest = (digest * _FACTOR + byte) & _MASK
    return digest


@byte_kernel
def _shorten(text: Text, spans: Ints, named: Text, lost_query: Bools) -> None:
    """End each request before a harmless query, and then after the first slash of an unnamed path.

    The rest of that path goes in `_PATH`.
    """
    for row in range(len(spans)):
        spans[row, _PATH, 0] = spans[row, _PATH, 1] = 0
        start, end = span_of(spans, row, _REQUEST)
        start, end = _target(text, start, end)
        query, query_end = span_of(spans, row, _QUERY)
        if not 0 < end - start < _LONGEST or query_end - query > (byte_at(text, query) == _DASH):
            continue
        mark = find(text, _MARK, start, end)
        if mark < end:
            if word_at(text, mark - 8) == _ROUTE_END or _may_be_probe(text, mark, end):
                continue
            spans[row, _REQUEST, 1], lost_query[row] = mark, True
        if mark > start + 1 and _is_unnamed(text, start + 1, mark, named):
            spans[row, _REQUEST, 1] = spans[row, _PATH, 0] = start + 1
            spans[row, _PATH, 1] = mark


@inlined
def _target(text: Text, at: int, end: int) -> tuple[int, int]:
    """Return where it is in `/path`, `GET /path` or `GET /path HTTP/1.1`, or else zeros."""
    start = at
    while start < end and _A <= byte_at(text, start) <= _Z:
        start += 1
    has_method = start > at and byte_at(text, start) == SPACE
    start = start + 1 if has_method else at
    stop = find(text, SPACE, start, end)
    has_version = has_method and stop + 6 < end and first_bytes(word_at(text, stop), 6) == _VERSION
    is_whole = stop == end or (has_version and find(text, SPACE, stop + 1, end) == end)
    return (start, stop) if is_whole and byte_at(text, start) == _SLASH else (0, 0)


@inlined
def _may_be_probe(text: Text, start: int, end: int) -> bool:
    """Whether a query may have `..` or `%00` once its escapes are undone."""
    found = False
    for at in range(start, end):
        three = first_bytes(word_at(text, at), 3)
        found |= three == _NUL or three | _LOWER_CASE == _ESCAPED_DOT
        found |= first_bytes(three, 2) == _DOTS or byte_at(text, at) == BACKSLASH
    return found


@inlined
def _is_unnamed(text: Text, start: int, end: int, named: Text) -> bool:
    """Whether a path is words that no rule names, with one slash or dot between each two."""
    word, digest = start, 0
    for at in range(start, end):
        byte = byte_at(text, at)
        if _LETTERS[byte] or (byte == _PERCENT and at + 2 < end and _is_beyond_ascii(text, at)):
            digest = (digest * _FACTOR + _LETTERS[byte]) & _MASK
            if named[digest] == _START:
                return False
        elif at == word or named[digest] or not (byte == _SLASH or (byte == _DOT and at + 1 < end)):
            return False
        else:
            word, digest = at + 1, 0
    return word == end or not named[digest]


@inlined
def _is_beyond_ascii(text: Text, at: int) -> bool:
    """Whether an escape is of such a byte, and spelled as in a page."""
    return bool(_HEX[byte_at(text, at + 1)] >= 8 and _HEX[byte_at(text, at + 2)] >= 0)
