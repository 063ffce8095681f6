"""Ranks the lookups that arrive together in one go, and writes their lists as JSON.

Each page's part of the text is written once for a model, which is most of an answer.
"""

import asyncio
import re
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from itertools import pairwise
from typing import Any
from urllib.parse import unquote

import orjson

from visitprofiles.logs.classifying.urls import decoded
from visitprofiles.model import Model
from visitprofiles.profiles.audiences import AudienceClassifier
from visitprofiles.profiles.bytes_cache import BytesCache
from visitprofiles.recommend import Query
from visitprofiles.recommend.serving.blending import Ranking
from visitprofiles.recommend.serving.recommender import Recommender, page_fields
from visitprofiles.web.schemas import AudienceMembership, Link, Membership

_MIN_MEMBERSHIP = 0.01
"""A session belongs a little to every profile. Below this, it is left out of the answer."""
_FILE_ENDING = re.compile(r"(?:/index)?\.(?:html?|php|aspx?|jsp)$")


class _Batch:
    def __init__(self) -> None:
        self.queries: list[Query] = []
        self.answers: list[dict[str, Any]] = []


class BatchRanker:
    """For one model. Its lists are of `Link`s if it `is_public`, and else of `Recommendation`s."""

    def __init__(self, model: Model, audiences: AudienceClassifier, is_public: bool) -> None:
        self._profiles, self._recommender = model.profiles, model.recommender
        self._audiences, self._is_public, self._next = audiences, is_public, _Batch()
        self._names = [(profile.id, profile.label) for profile in model.message.profiles]
        page_json = _link_json if is_public else _page_json
        self._page_text = BytesCache(partial(page_json, model.recommender))
        self._cause_text = BytesCache(partial(_reason_json, model.recommender))

    async def rank(self, query: Query) -> dict[str, Any]:
        """Return `recommendations`, `profiles` and `audiences`. It waits for no others to come."""
        batch = self._next
        place = len(batch.queries)
        batch.queries.append(query)
        await asyncio.sleep(0)  # Lookups that shared a read of the store all wake before this ends.
        if batch is self._next:
            self._next = _Batch()
            with suppress(Exception):  # Each then goes alone, so that only the one at fault fails.
                batch.answers = self._answer(batch.queries)
        return batch.answers[place] if batch.answers else self._answer([query])[0]

    def _answer(self, queries: list[Query]) -> list[dict[str, Any]]:
        sessions = [query.session for query in queries]
        memberships = self._profiles.memberships_of_each(sessions)
        ranking = self._recommender.rank(queries, memberships)
        columns = (
            self._lists(ranking),
            memberships.tolist(),
            audiences_of(sessions, self._audiences),
        )
        return [
            {"recommendations": pages, "profiles": self._strongest(shares), "audiences": audiences}
            for pages, shares, audiences in zip(*columns, strict=True)
        ]

    def _lists(self, ranking: Ranking) -> list[orjson.Fragment]:
        """Each item is in three parts: its page, its score, and its reason with a comma."""
        parts = [b"", b"", b","] * len(ranking.pages)
        parts[::3] = map(self._page_text.__getitem__, ranking.pages.tolist())
        if parts and not self._is_public:
            scores = orjson.dumps(ranking.scores, option=orjson.OPT_SERIALIZE_NUMPY)
            parts[1::3] = scores[1:-1].split(b",")
            parts[2::3] = map(self._cause_text.__getitem__, ranking.causes.tolist())
        return [
            orjson.Fragment(b"[%b]" % b"".join(parts[3 * start : 3 * stop])[:-1])
            for start, stop in pairwise(ranking.offsets.tolist())
        ]

    def _strongest(self, shares: list[float]) -> list[Membership]:
        strongest: list[Membership] = []
        for at in sorted(range(len(shares)), key=shares.__getitem__, reverse=True):
            if shares[at] < _MIN_MEMBERSHIP:
                break
            number, label = self._names[at]
            strongest.append({"id": number, "label": label, "membership": shares[at]})
        return strongest


def audiences_of(
    sessions: Sequence[Sequence[str]], classifier: AudienceClassifier
) -> list[Sequence[AudienceMembership]]:
    """Return the audiences that each session is in, strongest first."""
    if not classifier.names:
        return [()] * len(sessions)
    return [
        [
            {"name": name, "membership": share}
            for name, share in sorted(zip(classifier.names, shares, strict=True), key=_falling)
            if share
        ]
        for shares in classifier.memberships(sessions).tolist()
    ]


def _falling(pair: tuple[str, float]) -> float:
    return -pair[1]


def _page_json(recommender: Recommender, page: int) -> bytes:
    """Return the start of a recommendation, up to its score."""
    return orjson.dumps(page_fields(recommender.index, page))[:-1] + b',"score":'


def _reason_json(recommender: Recommender, cause: int) -> bytes:
    """Return the rest of a recommendation after its score, and a comma."""
    return b",%b," % orjson.dumps(recommender.explain(cause))[1:]


def _link_json(recommender: Recommender, page: int) -> bytes:
    """The catalogue's other columns stay behind the token: they may hold a cost or a stock."""
    fields = page_fields(recommender.index, page)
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
