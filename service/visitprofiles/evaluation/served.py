"""The lists of the code that answers lookups."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from visitprofiles.arrays import Floats, Ints
from visitprofiles.evaluation.ranking import LIST_LENGTH, Ranks
from visitprofiles.model import Model
from visitprofiles.recommend import Query
from visitprofiles.recommend.training.holdout_scores import Replay


@dataclass(frozen=True)
class ServedLists:
    ranks: Ranks
    pages: Ints
    scores: Floats
    """Both are `[step, place]`. A short list's pages are padded with -1."""

    @classmethod
    def of(cls, model: Model, replay: Replay) -> Self:
        recommender, index = model.recommender, model.recommender.index
        pages = np.full((len(replay), LIST_LENGTH), -1)
        scores, targets = np.zeros(pages.shape), list[str]()
        for sessions, next_pages in replay.batches(index.name):
            memberships = model.profiles.memberships_of_each(sessions)
            ranking = recommender.rank([Query(it, LIST_LENGTH) for it in sessions], memberships)
            steps = slice(len(targets), len(targets) + len(sessions))
            is_filled = np.arange(LIST_LENGTH) < np.diff(ranking.offsets)[:, None]
            pages[steps][is_filled], scores[steps][is_filled] = ranking.pages, ranking.scores
            targets += next_pages
        wanted = np.array([index.public.get(index.name(url), -1) for url in targets], np.int64)
        return cls(Ranks.of(pages, wanted, index.links), pages, scores)
