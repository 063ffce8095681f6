"""Classifies new requests for paths that no rule can apply to, without running the rules on each.

A site can have millions of pages such as /tea/green/sencha-12.html. A request for one amounts to
what the same request for / does, but for the page's name.
"""

import re
import string

import numpy as np

from visitprofiles.arrays import Ints
from visitprofiles.kernels import byte_kernel
from visitprofiles.logs.classifying.beacons import ROUTE
from visitprofiles.logs.classifying.cache import Columns, VerdictCache, joined_values
from visitprofiles.logs.classifying.endpoints import MISSING_PAGES, NAMES_IN_RULES
from visitprofiles.logs.classifying.requests import Requests, RequestVerdict
from visitprofiles.logs.formats.fields import Field
from visitprofiles.logs.outcomes import MAX_URL_BYTES
from visitprofiles.logs.scanning.lines import Lines
from visitprofiles.logs.scanning.searching import SPACE, Text, find
from visitprofiles.logs.scanning.words import byte_at, first_bytes, word_at
from visitprofiles.settings import LogSettings

_CACHED_CUTS = 1 << 16
_REQUEST, _QUERY, _PATH = int(Field.REQUEST), int(Field.QUERY), int(Field.TAIL)
_SLASH, _DOT, _DASH = b"/.-"
_GET, _VERSION = (int.from_bytes(text, "little") for text in (b"GET ", b" HTTP/"))
_LETTERS = np.array(
    [ord(c.lower()) * (c in string.ascii_letters + "0123456789_~-") for c in map(chr, range(128))]
    + [0] * 128
)
"""Each byte that a word can have, in lower case, and otherwise 0."""
_FACTOR, _MASK = 131, 2**16 - 1
"""Of the hash of a word. One that collides with a rule's only takes the longer way."""
_WHOLE, _START = 1, 2
"""Whether a rule names the word, or all words that start so."""


class OrdinaryPaths:
    def __init__(self, requests: Requests) -> None:
        self._cuts = VerdictCache.of_values(requests.classify, _CACHED_CUTS)
        self.fields = self._cuts.fields
        words = re.split(r"[ /.]+", " ".join([*NAMES_IN_RULES, ROUTE.decode(), "pdf"]))
        self._named = np.zeros(_MASK + 1, np.uint8)
        self._named[[_hash(word) for word in words]] = _WHOLE
        self._named[[_hash(start) for start in MISSING_PAGES]] = _START

    @staticmethod
    def exist_under(settings: LogSettings) -> bool:
        """A pattern in a setting can apply to any path."""
        patterns = settings.include_pages, settings.exclude_pages, settings.rewrite_pages
        return not (any(patterns) or settings.real_pages or settings.goal)

    def classify(self, lines: Lines, rows: Ints) -> Columns:
        """Return what `Requests.classify` would give for each of `rows`."""
        cut, rows = lines.take(rows), np.arange(len(rows))
        _cut_paths(cut.text, cut.spans, self._named)
        entries, verdicts, pages = self._cuts.look_up(cut, rows)
        paths = joined_values(cut, rows, [Field(_PATH)]).decode().split("\0")
        verdicts, pairs = verdicts.take(entries), zip(pages.take(entries), paths, strict=False)
        columns = {name: verdicts[name] for name in RequestVerdict._fields if name != "page"}
        return columns | {"page": [page and page + path for page, path in pairs]}


def _hash(word: str) -> int:
    digest = 0
    for byte in word.encode():
        digest = (digest * _FACTOR + byte) & _MASK
    return digest


@byte_kernel
def _cut_paths(text: Text, spans: Ints, named: Text) -> None:
    """End each GET of an ordinary path after the first slash, and put the rest in `_PATH`.

    Such a path is words that no rule names, with one slash or dot between each two, and no query.
    """
    for row in range(len(spans)):
        spans[row, _PATH, 0] = spans[row, _PATH, 1] = 0
        at, end = np.intp(spans[row, _REQUEST, 0]), np.intp(spans[row, _REQUEST, 1])
        query, query_end = np.intp(spans[row, _QUERY, 0]), spans[row, _QUERY, 1]
        has_query = query_end - query > (byte_at(text, query) == _DASH)
        has_method = first_bytes(word_at(text, at), 4) == _GET
        at += 4 * has_method
        if has_query or not 1 < end - at < MAX_URL_BYTES or byte_at(text, at) != _SLASH:
            continue
        start = word = at = at + 1
        digest = is_named = 0
        while at < end:
            byte = byte_at(text, at)
            if _LETTERS[byte]:
                digest = (digest * _FACTOR + _LETTERS[byte]) & _MASK
                is_named |= named[digest] & _START
            elif at > word and byte in (_SLASH, _DOT):
                is_named |= named[digest]
                word, digest = at + 1, 0
            else:
                break
            at += 1
        if is_named or at == start or (at > word and named[digest]) or text[at - 1] == _DOT:
            continue
        has_version = has_method and first_bytes(word_at(text, at), 6) == _VERSION and at + 6 < end
        if at == end or (has_version and find(text, np.intp(SPACE), at + 1, end) == end):  # type: ignore[arg-type]
            spans[row, _REQUEST, 1] = spans[row, _PATH, 0] = start
            spans[row, _PATH, 1] = at
