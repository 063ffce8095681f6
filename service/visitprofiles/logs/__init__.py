"""Raw lines to a table of page views, with a reason for each line dropped."""

from visitprofiles.logs.outcomes import OUTCOMES
from visitprofiles.logs.pages import Pages
from visitprofiles.logs.parsed import Parsed
from visitprofiles.logs.parser import LogParser
from visitprofiles.logs.views import VIEWS_SCHEMA, Kind
from visitprofiles.logs.visitors import Visitors

__all__ = ["OUTCOMES", "VIEWS_SCHEMA", "Kind", "LogParser", "Pages", "Parsed", "Visitors"]
