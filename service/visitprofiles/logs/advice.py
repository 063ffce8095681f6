"""Notices from running tallies that a setting or the log itself should change."""

from collections import Counter
from typing import Self

_MEMORY_LINES = 2_000_000
_ENOUGH = 20

_UNRECOGNISED = (
    "Many lines are in no known format. "
    "`visitprofiles check` works out the --log-format or --json-fields to give."
)
_FUTURE = (
    "Many lines are dated in the future, so a clock or the time zone is wrong. "
    "If the log's times name no zone, give it with --time-zone."
)
_CDN = (
    "A CDN's addresses stand in for visitors, so sessions are mixed up and cut short. "
    "Log X-Forwarded-For and add --trusted-proxies private --trusted-proxies cloudflare (or "
    "fastly), or log the CDN's client header and name it with --address-field."
)
_PROXY = (
    "A proxy's addresses stand in for visitors, so different people share sessions. "
    "Log X-Forwarded-For as a quoted field after the user agent, "
    "or name the field that holds the client with --address-field."
)
_NO_VISITOR = (
    "Many lines name no client. "
    "Name the field that does with --address-field, --visitor-field or --visitor-cookie."
)
_ROBOTS = (
    "Nearly every page went to a robot or to an empty user agent. "
    "If those are your visitors, keep them with --human-agents."
)
_NO_VIEWS = (
    "No event is a page view. Those are named page_view, pageview or page, or have no name. "
    "Rename yours, or name the key or column that tells them with --json-fields event=KEY."
)
_FILTERED = "No page passes --hosts, --include-pages and --exclude-pages. Check them."
_NO_ID = (
    "No line has the visitor id that is set, so address and user agent are used. Check "
    "--visitor-cookie or --visitor-field, and that the log and --log-format hold that field."
)


class Adviser:
    """Old lines fade from the tallies, so advice ends some time after its cause."""

    def __init__(self, expects_ids: bool) -> None:
        self._expects_ids = expects_ids
        self._tally: Counter[str] = Counter()

    def note(self, **counts: int) -> None:
        """Count `lines`, outcomes, and views `reported`, `via_cdn`, `via_proxy` and `with_id`."""
        if self._tally["lines"] > _MEMORY_LINES:
            self._tally = Counter({name: count // 2 for name, count in self._tally.items()})
        self._tally.update(counts)

    def add(self, later: Self) -> None:
        """Count the lines that another has been told of."""
        self.note(**later._tally)

    def advice(self) -> tuple[str, ...]:
        tally = self._tally
        views = tally["page_view"] + tally["reported"]

        def many(name: str, others: int, share: float) -> bool:
            count = tally[name]
            return count > share * (count + others) and (count >= _ENOUGH or not others)

        tally["filtered"] = tally["other_host"] + tally["excluded"]
        holds = {
            _UNRECOGNISED: many(
                "unrecognised", tally["lines"] - tally["unrecognised"] - tally["blank"], 0.1
            ),
            _FUTURE: many("future", views, 0.05),
            _CDN: many("via_cdn", views - tally["via_cdn"], 0.1),
            _PROXY: views >= _ENOUGH and many("via_proxy", views - tally["via_proxy"], 0.5),
            _NO_VISITOR: many("no_visitor", views, 0.2),
            _ROBOTS: tally["robot"] >= _ENOUGH and many("robot", views, 0.98),
            _NO_VIEWS: tally["other_event"] >= _ENOUGH and not views + tally["robot"],
            _FILTERED: tally["filtered"] >= _ENOUGH and not views,
            _NO_ID: self._expects_ids and views >= _ENOUGH and not tally["with_id"],
        }
        return tuple(sentence for sentence, is_true in holds.items() if is_true)
