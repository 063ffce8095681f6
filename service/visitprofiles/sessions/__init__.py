"""Page views to sessions: the gap rule, pages and people, and how far apart two sessions are."""

from visitprofiles.sessions.dissimilarity import SessionDissimilarity
from visitprofiles.sessions.reports import open_session
from visitprofiles.sessions.sequences import read_sequences
from visitprofiles.sessions.sets import Distinct, PageSets, distinct_sessions
from visitprofiles.sessions.table import Sessions
from visitprofiles.sessions.tree import PagePath, PageTree, url_path
from visitprofiles.sessions.window import Window, recent_window, whole_window

__all__ = [
    "Distinct",
    "PagePath",
    "PageSets",
    "PageTree",
    "SessionDissimilarity",
    "Sessions",
    "Window",
    "distinct_sessions",
    "open_session",
    "read_sequences",
    "recent_window",
    "url_path",
    "whole_window",
]
