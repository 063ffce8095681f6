"""A catalogue's rows as pages, named by the rules that name the log's."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import polars as pl

from visitprofiles.arrays import Bools, Floats, Ints
from visitprofiles.catalogue.columns import read_row, title_of, url_of
from visitprofiles.catalogue.entries import Entries, ListedPage
from visitprofiles.logs import Pages
from visitprofiles.logs.classifying.urls import without_spelling
from visitprofiles.sessions import Sessions
from visitprofiles.settings import Settings

NOT_LISTED = -1

_OTHER_SCHEME = re.compile(r"(?!https?://)[a-z][a-z0-9+-]*:(?![0-9]+/)", re.I)
_STARTS_WITH_HOST = re.compile(r"https?://|[^/?#]+[.:][^/?#]+/", re.I)
_CACHED_LISTINGS = 2
"""A window and the long-term counts can differ on which host is the main one."""
_EXAMPLES, _EXAMPLE_LENGTH = 3, 200


@dataclass
class Problems:
    """How many rows have each problem, with a few examples."""

    counts: Counter[str] = field(default_factory=Counter)
    examples: dict[str, list[str]] = field(default_factory=dict)

    def note(self, problem: str, example: str) -> None:
        self.counts[problem] += 1
        if len(examples := self.examples.setdefault(problem, [])) < _EXAMPLES:
            examples.append(example[:_EXAMPLE_LENGTH])

    def sentences(self) -> list[str]:
        return [
            f"{count:,} of the rows {problem}, such as {self.examples[problem][0]!r}."
            for problem, count in self.counts.items()
        ]


@dataclass(frozen=True, eq=False)
class Catalogue:
    entries: Entries
    """In the file's order, each under the host that the file gives, if any."""
    settings: Settings
    """The rules that named its pages, and the patterns that choose among them."""
    problems: Problems = field(default_factory=Problems)
    _listings: dict[str, "Listing"] = field(default_factory=dict)

    @classmethod
    def of(cls, rows: Iterable[Mapping[str, Any]], settings: Settings) -> Self:
        """It goes through `rows` twice."""
        problems = Problems()
        return cls(Entries.of(_listed_pages(rows, settings, problems)), settings, problems)

    def for_sessions(self, sessions: Sessions) -> "Listing":
        return self.for_log(sessions.urls, sessions.page_visitors)

    def mismatch(self, urls: pl.Series, popularity: Ints | Floats) -> str | None:
        """Say why, if it has none of a log's `urls`. Lists would be empty, or of dead links."""
        listing = self.for_log(urls, popularity)
        if not len(listing) or urls.is_null().all() or listing.lists(urls).any():
            return None
        start = "No page of the catalogue is in the log"
        logged = main_hosts(urls, popularity)[0]
        listed = main_hosts(listing.pages, np.ones(len(listing)))[0]
        if logged.removeprefix("www.") != listed.removeprefix("www."):
            return (
                f"{start}: the log's host is {logged}, and the catalogue's is {listed}. "
                "If they are one site, add --merge-hosts."
            )
        return f"{start}. --rewrite-pages and --page-parameters apply to the catalogue too."

    def for_log(self, urls: pl.Series, popularity: Ints | Floats) -> "Listing":
        """Return the pages under the names that they have in a log with these `urls`."""
        host = next(iter(main_hosts(urls, popularity)), "")
        if (listing := self._listings.get(host)) is None:
            listing = Listing(self.entries, host, self.settings)
            if len(self._listings) >= _CACHED_LISTINGS:
                self._listings.clear()
            self._listings[host] = listing
        return listing


def _listed_pages(
    rows: Iterable[Mapping[str, Any]], settings: Settings, problems: Problems
) -> Iterator[ListedPage]:
    pages, as_written = Pages(settings), Pages(settings.model_copy(update={"rewrite_pages": ()}))
    urls = [*map(url_of, rows)]
    # Among whole URLs or paths, a bare word is a note, such as a spreadsheet's "Total".
    takes_words = 2 * sum("/" in url for url in urls) <= len(urls)
    for cells, written in zip(rows, urls, strict=True):
        url = _with_root(written) if takes_words or "/" in written else ""
        if page := url and pages.canonical(url):
            link = (settings.rewrite_pages and as_written.canonical(url)) or page
            yield read_row(cells, page, link, problems.note)
        elif written:
            problems.note("are left out, since the log's rules make no page of them", written)
        elif any(cells.values()):
            problems.note("are left out, since they have no URL", title_of(cells))


def _with_root(url: str) -> str:
    """Return a URL, `host/path` or `/path`, or nothing for such as `mailto:`."""
    if not url or _OTHER_SCHEME.match(url):
        return ""
    if url.startswith("/"):
        return f"https:{url}" if url.startswith("//") else url
    return url if _STARTS_WITH_HOST.match(url) else f"/{url}"


def main_hosts(urls: pl.Series, popularity: Ints | Floats) -> list[str]:
    """Return the hosts of `urls`, the most visited first."""
    pages = pl.DataFrame({"host": urls.str.extract(r"^([^/]*)"), "views": popularity}).drop_nulls()
    hosts = pages.group_by("host").sum().sort("views", "host", descending=[True, False])
    return hosts["host"].to_list()


class Listing:
    """One entry for each page, for a log whose main host is `host`, or that names none.

    Where it names none, only the catalogue's main host is the site: a feed links to others too.
    Of the rows for one page, such as a product's sizes, the first that is available stands for it.
    """

    def __init__(self, entries: Entries, host: str, settings: Settings) -> None:
        self.settings, self.problems = settings, Problems()
        self.merges_spellings = "spellings" not in settings.skip_rules
        self._key: Callable[[str], str] = without_spelling if self.merges_spellings else str
        self.places: dict[str, int] = {}
        """Each entry's place, by what all the spellings of its page share."""
        self.entries = Entries(self._merged(self._on_host(entries.table, host)))
        table = self.entries.table
        self.pages, self.links = table["page"].alias("url"), table["link"]
        self.available: Bools = table["available"].to_numpy()
        self.pins: Floats = table["pin"].to_numpy()
        self._texts = table["title"].fill_null("") + " " + table["tags"].str.replace_all("\n", " ")

    def _on_host(self, table: pl.DataFrame, host: str) -> pl.DataFrame:
        """Give a host to the rows that lack one, or take it from all if the log names none."""
        sites, urls = table["page"].str.extract(r"^(?:www\.)?([^/]*)"), pl.col("page", "link")
        if host:
            return table.with_columns(urls.str.replace("^/", f"{host}/".replace("$", "$$")))
        if not self.settings.hosts:
            [(main, _)] = Counter(sites).most_common(1) or [("", 0)]
            main = main or next(filter(None, sites), "")
            is_other = ~sites.is_in(["", main])
            for page in table["page"].filter(is_other):
                self.problems.note(f"are left out, since they are not on {main}", page)
            table = table.filter(~is_other)
        return table.with_columns(urls.str.replace("^[^/]+", ""))

    def _merged(self, table: pl.DataFrame) -> pl.DataFrame:
        """Number the pages, and keep one row for each, with the first pin of any."""
        places, key = self.places, self._key
        place = pl.Series(
            [places.setdefault(key(url), len(places)) for url in table["page"]], dtype=pl.Int64
        )
        if len(places) == len(table):
            return table
        for page in table["page"].filter(~place.is_first_distinct()):
            self.problems.note("are the same page as an earlier row", page)
        pin, table = pl.col("pin"), table.with_columns(place=place)
        table = table.with_columns(pin.filter(pin > 0).first().over("place").fill_null(0))
        table = table.sort("place", ~pl.col("available"), maintain_order=True)
        return table.filter(pl.col("place").is_first_distinct()).drop("place")

    def __len__(self) -> int:
        return len(self.entries)

    def text(self, url: str) -> str:
        """Return a page's title and tags, which are empty if it is not listed."""
        place = self.place(url)
        return "" if place == NOT_LISTED else self._texts[place].rstrip()

    def place(self, url: str) -> int:
        """Return the place of a page's entry, or `NOT_LISTED`."""
        return self.places.get(self._key(url), NOT_LISTED)

    def places_of(self, urls: pl.Series) -> Ints:
        return np.array([self.place(url) if url else NOT_LISTED for url in urls], "i8")

    def lists(self, urls: pl.Series) -> Bools:
        listed: Bools = self.places_of(urls) != NOT_LISTED
        return listed

    def entry(self, url: str) -> ListedPage | None:
        place = self.place(url)
        return None if place == NOT_LISTED else self.entries[place]
