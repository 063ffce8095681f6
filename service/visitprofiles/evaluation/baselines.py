"""The standard methods that read a table of counts."""

import numpy as np
from scipy.sparse import csr_array

from visitprofiles.arrays import Ints
from visitprofiles.evaluation.ranking import NumberedSteps, Scorer
from visitprofiles.profiles import ProfileModel
from visitprofiles.recommend.training.weighted_sessions import Steps
from visitprofiles.sessions import Sessions

_RULE_REACH = 10
_PROFILE_PAGES = 200


def popularity() -> Scorer:
    """Score nothing, which leaves the order of popularity."""
    return lambda steps: (csr_array((0, 0)), np.full(steps.stop - steps.start, -1))


def markov(sessions: Sessions, test: NumberedSteps) -> Scorer:
    """Score by how often each page came straight after the last one."""
    return sequential_rules(sessions, test, reach=1)


def sequential_rules(sessions: Sessions, test: NumberedSteps, reach: int = _RULE_REACH) -> Scorer:
    """Score by how often each page followed the last one, `d` views later counting 1 / d."""
    pages, owners, last_pages = sessions.pages, sessions.owners, test.last_pages
    rules = csr_array((len(test.known),) * 2)
    for distance in range(1, reach + 1):
        later = distance + np.flatnonzero(owners[distance:] == owners[:-distance])
        votes = np.full(len(later), 1 / distance)
        rules += csr_array((votes, (pages[later - distance], pages[later])), rules.shape)
    return lambda steps: (rules, last_pages[steps])


def profiles(sessions: Sessions, test: NumberedSteps, model: ProfileModel) -> Scorer:
    """Score by each profile's share of sessions that viewed the page, weighted by membership."""
    kept = Steps.of(sessions).is_new & test.known.showable[sessions.pages]
    cells = sessions.owners[kept], sessions.pages[kept]
    viewed = csr_array((np.ones(kept.sum(), np.float32), cells), (len(sessions), len(test.known)))
    memberships = model.session_memberships(sessions)
    shares = (viewed.T @ memberships / np.maximum(memberships.sum(axis=0), 1e-9)).T
    is_top = np.zeros(len(test.known), bool)
    is_top[np.argsort(-shares, kind="stable")[:, :_PROFILE_PAGES]] = True
    pages = np.flatnonzero(is_top).astype(np.int32)
    shares = shares[:, pages]

    def score(steps: slice) -> tuple[csr_array, Ints]:
        batches = test.replay.take(steps).batches()
        scores = np.vstack([model.memberships_of_each(it) for it, _ in batches]) @ shares
        rows = np.arange(len(scores))
        table = scores.ravel(), np.tile(pages, len(rows)), np.arange(len(rows) + 1) * len(pages)
        return csr_array(table, (len(rows), len(test.known))), rows

    return score
