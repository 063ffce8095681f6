"""The rows that words find, against a slow transcription of what they mean."""

import math

import numpy as np
import pytest

from visitprofiles.recommend import tuning
from visitprofiles.recommend.serving.similar_pages import SimilarPages, WordVectors
from visitprofiles.recommend.tables import NO_PAGE

WORDS = ["oak", "elm", "ash", "fir", "yew", "#red", "#blue", "#green"]


class OneEntry:
    """A catalogue in which every URL is the entry at one place."""

    def __init__(self, place):
        self.place = lambda url: place


def slow_rows(pages, popularity, offered, itself):
    weights = {it: -math.log(sum(it in words for words in pages) / len(pages)) for it in WORDS}
    norms = [math.sqrt(1 + sum(weights[it] ** 2 for it in words)) for words in pages]
    tags = {it for it in pages[itself] if it.startswith("#")}
    near, tagged = {}, {}
    for page in set(np.flatnonzero(offered).tolist()) - {itself}:
        if shared := pages[page] & pages[itself]:
            cosine = sum(weights[it] ** 2 for it in shared) / norms[page] / norms[itself]
            near[page] = cosine**tuning.SIMILAR_POWER
        if shared & tags:
            share = sum(map(weights.get, shared & tags)) / sum(map(weights.get, tags))
            tagged[page] = share**tuning.TAG_POWER * (popularity[page] + tuning.UNSEEN_PAGE_VOTES)
    near_total = sum(sorted(near.values())[-tuning.SIMILAR_LENGTH :]) + tuning.SIMILAR_SMOOTHING
    tag_total = sum(tagged.values()) + tuning.TAG_SMOOTHING
    return [
        {page: value / total for page, value in row.items()}
        for row, total in ((near, near_total), (tagged, tag_total))
    ]


def test_the_rows_hold_the_nearest_pages_and_the_busiest_with_the_same_tags():
    rng = np.random.default_rng(0)
    pages = [set(rng.choice(WORDS, rng.integers(4)).tolist()) for _ in range(80)]
    popularity, offered = rng.integers(50, size=80).astype(float), rng.random(80) < 0.9
    vectors = WordVectors.of(map(sorted, pages))
    for itself in range(30):
        similar = SimilarPages(vectors, np.arange(80), popularity, offered, OneEntry(itself))
        found = np.frombuffer(similar.rows("/", itself), np.int32).reshape(2, 2, -1)
        expected_rows = slow_rows(pages, popularity, offered, itself)
        for row, chances, expected in zip(*found, expected_rows, strict=True):
            best = sorted(expected.values(), reverse=True)[: tuning.SIMILAR_LENGTH]
            assert chances.view(np.float32)[row != NO_PAGE] == pytest.approx(best, rel=1e-4)
            assert [expected[page] for page in row[row != NO_PAGE]] == pytest.approx(best, rel=1e-4)
