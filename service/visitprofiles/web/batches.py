"""Ranks the lookups that arrive together in one go, and writes their lists as JSON.

Each page's part of the text is written once for a model, which is most of an answer.
"""

import asyncio
import re
from collections.abc import Callable, Iterable
from functools import partial
from itertools import pairwise
from urllib.parse import unquote

import orjson

from visitprofiles.logs.classifying.urls import decoded
from visitprofiles.model import Model
from visitprofiles.recommend import Query
from visitprofiles.recommend.serving.blending import Ranking
from visitprofiles.recommend.serving.recommender import Recommender
from visitprofiles.web.schemas import Link, Membership

_MAX_CACHED_BYTES = 2**24
_MIN_MEMBERSHIP = 0.01
"""A session belongs a little to every profile. Below this, it is left out of the answer."""
_FILE_ENDING = re.compile(r"(?:/index)?\.(?:html?|php|aspx?|jsp)$")


class _Batch:
    def __init__(self) -> None:
        self.queries: list[Query] = []
        self.answers: list[tuple[orjson.Fragment, list[Membership]]] = []


class BatchRanker:
    """For one model. Its lists are of `Link`s if it `is_public`, and else of `Recommendation`s."""

    def __init__(self, model: Model, is_public: bool) -> None:
        self._profiles, self._recommender = model.profiles, model.recommender
        self._is_public, self._next = is_public, _Batch()
        self._page_text = _TextCache(partial(_link if is_public else _start, model.recommender))
        self._cause_text = _TextCache(partial(_ending, model.recommender))

    async def rank(self, query: Query) -> tuple[orjson.Fragment, list[Membership]]:
        """Return the list, and the session's profiles. No lookup waits for others to come."""
        batch = self._next
        place = len(batch.queries)
        batch.queries.append(query)
        await asyncio.sleep(0)  # Lookups that shared a read of the store all wake before this ends.
        if not batch.answers:
            self._next = _Batch()
            batch.answers = self._answer(batch.queries)
        return batch.answers[place]

    def _answer(self, queries: list[Query]) -> list[tuple[orjson.Fragment, list[Membership]]]:
        memberships = self._profiles.memberships_of_each([query.session for query in queries])
        ranking = self._recommender.rank(queries, memberships)
        items = [*self._items(ranking)]
        lists = [
            orjson.Fragment(b"[%b]" % b",".join(items[start:stop]))
            for start, stop in pairwise(ranking.offsets.tolist())
        ]
        return [*zip(lists, map(self._strongest, memberships.tolist()), strict=True)]

    def _items(self, ranking: Ranking) -> Iterable[bytes]:
        pages = map(self._page_text.__getitem__, ranking.pages.tolist())
        if self._is_public:
            return pages
        scores = orjson.dumps(ranking.scores, option=orjson.OPT_SERIALIZE_NUMPY)[1:-1].split(b",")
        causes = map(self._cause_text.__getitem__, ranking.causes.tolist())
        return map(b"".join, zip(pages, scores, causes, strict=False))

    def _strongest(self, shares: list[float]) -> list[Membership]:
        profiles = self._recommender.profiles
        strong = [at for at, share in enumerate(shares) if share >= _MIN_MEMBERSHIP]
        strong.sort(key=shares.__getitem__, reverse=True)
        return [
            {"id": profiles[at].id, "label": profiles[at].label, "membership": shares[at]}
            for at in strong
        ]


class _TextCache(dict[int, bytes]):
    """Bounded by size, since a catalogue's page can have kilobytes of columns."""

    def __init__(self, write: Callable[[int], bytes]) -> None:
        self._write, self._size = write, 0

    def __missing__(self, key: int) -> bytes:
        if self._size > _MAX_CACHED_BYTES:
            self.clear()
            self._size = 0
        text = self[key] = self._write(key)
        self._size += len(text)
        return text


def _start(recommender: Recommender, page: int) -> bytes:
    """Return a recommendation up to its score."""
    return orjson.dumps(recommender.page_fields(page))[:-1] + b',"score":'


def _ending(recommender: Recommender, cause: int) -> bytes:
    return b"," + orjson.dumps(recommender.explain(cause))[1:]


def _link(recommender: Recommender, page: int) -> bytes:
    """The catalogue's other columns stay behind the token: they may hold a cost or a stock."""
    fields = recommender.page_fields(page)
    path = fields["url"][fields["url"].index("/") :]
    link = Link(url=path, title=fields["title"] or _title_of(path), image=fields["image"])
    return bytes(memoryview(orjson.dumps(link)))  # orjson's own bytes keep their spare room.


def _title_of(path: str) -> str:
    """Return `/bread/rye-loaf.html` as `Rye loaf`. A path with no words at its end stays whole."""
    last = _FILE_ENDING.sub("", path).rstrip("/").rpartition("/")[2]
    words = re.sub(r"[-_+\s]+", " ", unquote(last)).strip()
    if "?" in last or not any(map(str.isalpha, words)) or not words.isprintable():
        return decoded(path)
    return words[0].upper() + words[1:]
