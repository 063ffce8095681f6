"""The first sessions of the NASA log, in the numbers that the 2001 paper clustered."""

from dataclasses import replace
from functools import cache

import numpy as np

from benchmarks.public_data import public_views
from visitprofiles.sessions import PageTree, SessionDissimilarity, distinct_sessions, whole_window
from visitprofiles.settings import Settings

LARGEST = 12_586


@cache
def _window():
    return whole_window(public_views("nasa-1995"), Settings())


def first_window(count):
    sessions = _window().sessions.take(np.arange(count)).without_unused_urls()
    return replace(_window(), sessions=sessions, end_ms=int(sessions.ends_ms.max()))


def distinct_objects(sessions):
    """Return the dissimilarity of the distinct sessions, and `distinct_sessions` itself."""
    distinct = distinct_sessions(sessions)
    return SessionDissimilarity(distinct.sets, PageTree.from_urls(sessions.urls)), distinct


def every_session(sessions):
    """Return the dissimilarity with each session as an object, as in the paper."""
    dissimilarity, distinct = distinct_objects(sessions)
    return dissimilarity.take(distinct.of_session)
