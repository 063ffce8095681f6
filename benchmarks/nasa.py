"""The first sessions of the NASA log, in the numbers that the 2001 paper clustered."""

from functools import cache

import numpy as np

from benchmarks.harness import data_folder
from visitprofiles.cli.reading import read_views
from visitprofiles.sessions import PageTree, SessionDissimilarity, distinct_sessions, whole_window
from visitprofiles.settings import Settings

LARGEST = 12_586


@cache
def _sessions():
    settings = Settings()
    parsed = read_views([data_folder() / "logs" / "nasa-1995.log.gz"], settings)
    return whole_window(parsed.views, settings).sessions


def first_sessions(count):
    return _sessions().take(np.arange(count)).without_unused_urls()


def distinct_objects(sessions):
    """Return the dissimilarity of the distinct sessions, and `distinct_sessions` itself."""
    distinct = distinct_sessions(sessions)
    return SessionDissimilarity(distinct.sets, PageTree.from_urls(sessions.urls)), distinct


def every_session(sessions):
    """Return the dissimilarity with each session as an object, as in the paper."""
    dissimilarity, distinct = distinct_objects(sessions)
    return dissimilarity.take(distinct.of_session)
