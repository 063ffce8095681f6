"""Finds pages by any of their URLs, and narrows them to a prefix or a host."""

import struct
from bisect import bisect_left, bisect_right
from collections.abc import Collection, Mapping, Sequence
from functools import lru_cache

import numpy as np
import polars as pl

from visitprofiles.arrays import Bools, Ints, top
from visitprofiles.catalogue import NOT_LISTED, ListedPage, Listing, main_hosts
from visitprofiles.logs.classifying.urls import TOKEN, decoded, without_spelling
from visitprofiles.profiles.pages.sections import without_hosts
from visitprofiles.profiles.pages.words import page_words
from visitprofiles.recommend import tuning
from visitprofiles.recommend.serving.listed_pages import ListedPages
from visitprofiles.recommend.serving.similar_pages import SimilarPages, WordVectors
from visitprofiles.recommend.tables import NO_PAGE, PageTable, url_hashes
from visitprofiles.recommend.url_rules import host_of
from visitprofiles.sessions.aliases import without_tokens
from visitprofiles.sessions.page_parts import is_in_groups

_MAX_HOSTS = 16
_CACHED_FILTERS = 128
_CACHED_URLS = 8192
_slug_words = lru_cache(2 * tuning.SLUG_PAGES)(page_words)


class PageIndex:
    """`sections` holds the number of showable pages under each folder, in the order of its rows.

    With a `listing`, that says what is shown, and its pages are public.
    """

    def __init__(
        self,
        pages: PageTable,
        showable: Bools,
        sections: Mapping[str, int],
        part_groups: frozenset[int],
        skip_rules: Collection[str],
        listing: Listing | None = None,
    ) -> None:
        urls, sessions = pages.urls, pages.sessions
        if "spellings" not in skip_rules:  # A model of 0.1.0 can hold several spellings of a page.
            is_main = pages.main_spellings(np.zeros(0, np.intp)) == np.arange(len(pages))
            urls, showable = pages.with_urls_of(is_main).urls, showable & is_main
        self._in_sections = showable.tobytes()
        if listing is None:
            numbers: Ints = np.array(top(sessions * showable, tuning.SLUG_PAGES), np.int64)
            numbers, pinned = numbers[showable[numbers]], numbers[:0]
            vectors = WordVectors.of(map(_slug_words, urls.gather(numbers).to_list()))
            links = urls
        else:
            listed = ListedPages.of(listing, pages, urls)
            urls, sessions, showable = listed.urls, listed.sessions, listed.showable
            numbers, pinned, vectors = listed.numbers, listed.pinned, listed.vectors
            links = listed.links
        self.showable = showable
        # Unlike `to_list`, iterating lets lookups in.
        self.urls: list[str] = [*urls.fill_null("")]
        self.public = {url: number for number, url in enumerate(self.urls) if url}
        self._listing, self._listed_numbers = listing, numbers
        others = _OtherUrls(pages, self.urls, part_groups, skip_rules, listing, numbers)
        self._name_of_other = lru_cache(_CACHED_URLS)(others.name)
        self._number_of_other = lru_cache(_CACHED_URLS)(others.number)
        self._sections: dict[str, tuple[int, int]] = {
            name: (row, size) for row, (name, size) in enumerate(sections.items())
        }
        self._section_depth = max((name.count("/") for name in sections), default=0)
        hosts = main_hosts(urls, sessions)
        self._hosts = hosts[:_MAX_HOSTS] or [""]
        self._logged_hosts = {_other_spelling(host): host for host in hosts} | {
            host: host for host in hosts
        }
        self._is_hostless = self._hosts == [""]
        self._by_popularity = np.argsort(-sessions, kind="stable")
        self.links: list[str] = self.urls if links.equals(urls) else [*links.fill_null("")]
        """What a list calls each page: a catalogue has the real URL."""
        order = _UrlOrder(urls, links, showable)
        self.places, self.allowed = order.places, lru_cache(_CACHED_FILTERS)(order.ranges)
        is_shown = self.places >= 0
        self.pinned, self.popular = (
            each[is_shown[each]].astype(np.int32) for each in (pinned, self._by_popularity)
        )
        self.similar = SimilarPages(vectors, numbers, sessions[numbers], showable[numbers], listing)

    def number(self, url: str) -> int:
        """Return the number of a page, public or rare, or `NO_PAGE`."""
        number = self.public.get(url)
        return self._number_of_other(url) if number is None else number

    def numbers(self, urls: Sequence[str]) -> Ints:
        public, other = self.public, self._number_of_other
        return np.array([public[url] if url in public else other(url) for url in urls], np.int64)

    def name(self, url: str) -> str:
        """Return the page that the model's window would have made of a URL: "" for a part."""
        return url if url in self.public else self._name_of_other(url)

    def named(self, session: Sequence[str]) -> Sequence[str]:
        """Return the session with each page under its `name`, and without parts of pages."""
        for url in session:
            if url not in self.public:
                return [*filter(None, map(self.name, session))]
        return session

    def link(self, url: str) -> str:
        """Return what a list would call a page."""
        number = self.public.get(name := self.name(url))
        return name if number is None else self.links[number]

    def entry(self, url: str) -> ListedPage | None:
        return self._listing.entry(url) if self._listing and url in self.public else None

    def named_pages(self, containing: str) -> list[str]:
        """Return the pages that may be named, busiest first, whose URL or title has that text."""
        urls, pages = self.urls, self._by_popularity.tolist()
        if text := decoded(containing).casefold():
            titles = [""] * len(urls)
            if self._listing:
                listed = self._listing.entries.table["title"].fill_null("")
                for page, title in zip(self._listed_numbers.tolist(), listed, strict=True):
                    titles[page] = title
            pages = [it for it in pages if text in f"{decoded(urls[it])} {titles[it]}".casefold()]
        return [url for page in pages if (url := urls[page]) and TOKEN not in url]

    def section(self, url: str) -> int:
        """Return the row of the innermost folder with another page to show, or `NO_PAGE`."""
        number = self.public.get(url, NO_PAGE)
        itself = number < len(self._in_sections) and self._in_sections[number]
        steps = url.partition("?")[0].rstrip("/").split("/", self._section_depth)
        folder = "/".join(steps[: self._section_depth])
        while folder:
            row, size = self._sections.get(folder + "/", (NO_PAGE, 0))
            if size > (itself and url.startswith(folder + "/")):
                return row
            folder = folder.rpartition("/")[0]
        return NO_PAGE

    def host_for(self, session: Sequence[str], wanted: str) -> str:
        """Return the host to recommend from.

        Clients choose the `Host` that is logged. Unless the caller asks for another, staying on
        the session's own keeps them from planting links to other sites.
        """
        if self._is_hostless:
            return ""
        if wanted:
            return self._logged_hosts.get(wanted, wanted)
        return host_of(session[-1]) if session else self._hosts[0]

    def as_logged(self, url: str, host: str = "") -> str:
        """Add or drop a page's host, since a caller need not know whether the log names it."""
        if url in self.public:
            return url
        own, slash, path = url.partition("/")
        if self._is_hostless:
            return slash + path
        if own:
            return self._logged_hosts.get(own, own) + slash + path
        host = self._logged_hosts.get(host, host)
        spellings = [other + url for other in [host or self._hosts[0], *self._hosts]]
        return next((it for it in map(self.name, spellings) if it in self.public), spellings[0])


class _OtherUrls:
    """Finds the page of a URL that is not the name of a public one."""

    def __init__(
        self,
        pages: PageTable,
        urls: list[str],
        part_groups: frozenset[int],
        skip_rules: Collection[str],
        listing: Listing | None,
        listed_numbers: Ints,
    ) -> None:
        self._urls, self._part_groups = urls, part_groups
        self._listing, self._listed_numbers = listing, listed_numbers
        has_folded = pages.urls.str.contains(TOKEN, literal=True).any()
        self._folds = "tokens" not in skip_rules and has_folded
        self._merges = "spellings" not in skip_rules
        self._keys, self._numbers = (array.data for array in pages.by_key(self._merges))

    def number(self, url: str) -> int:
        if self._listing and (place := self._listing.place(url)) != NOT_LISTED:
            return int(self._listed_numbers[place])
        key = without_spelling(url) if self._merges else url
        number = self._find(key)
        # A rare page that 0.1.0 stored has only the hash of its own spelling.
        return self._find(url) if number == NO_PAGE and key != url else number

    def name(self, url: str) -> str:
        if public := self._public_name(url):
            return public
        if self._part_groups and is_in_groups(url, self._part_groups):
            return ""
        if self._folds and (folded := without_tokens(url)) != url:
            return self._public_name(folded) or url
        return url

    def _public_name(self, url: str) -> str:
        number = self.number(url)
        return "" if number == NO_PAGE else self._urls[number]

    def _find(self, key: str) -> int:
        wanted = int(url_hashes([key])[0])
        place = bisect_left(self._keys, wanted)
        is_found = place < len(self._keys) and self._keys[place] == wanted
        return self._numbers[place] if is_found else NO_PAGE


def _other_spelling(host: str) -> str:
    """Return the name with or without `www.`: a server may log either for both."""
    return host.removeprefix("www.") if host.startswith("www.") else f"www.{host}"


class _UrlOrder:
    """Sorts the pages that may be shown by host and path, so that any filter is two ranges."""

    def __init__(self, urls: pl.Series, links: pl.Series, showable: Bools) -> None:
        keys = urls.str.extract(r"^(?:www\.)?([^/]*)") + " " + without_hosts(links)
        shown = np.flatnonzero(showable & keys.is_not_null().to_numpy())
        shown = shown[keys.gather(shown).arg_sort().to_numpy()]
        self._keys: list[str] = [*keys.gather(shown)]
        self.places = np.full(len(urls), -1, np.int32)
        self.places[shown] = np.arange(len(shown))

    def ranges(self, prefix: str, host: str) -> bytes:
        """Return where the pages with `prefix` start and stop: of `host`, and that name none."""
        host = host.removeprefix("www.")
        own = self._range(f"{host} {prefix}") if host else (0, 0)
        return struct.pack("4i", *own, *self._range(f" {prefix}"))

    def _range(self, start: str) -> tuple[int, int]:
        first = bisect_left(self._keys, start)
        return first, bisect_right(self._keys, start, first, key=lambda key: key[: len(start)])
