"""URLs that are one page: its spellings, and its copies with a token for each visitor."""

import re
from collections.abc import Collection
from functools import lru_cache
from zlib import crc32

import numpy as np
import polars as pl

from visitprofiles.arrays import Bools, Ints, sum_by
from visitprofiles.logs.classifying.urls import TOKEN, without_spelling
from visitprofiles.logs.views import TrafficSource
from visitprofiles.sessions import tuning
from visitprofiles.sessions.table import Sessions, number_pages, page_codes

_SEGMENT = re.compile(r"(?<=[/=])(?:[\w~=-]|%3D)+(?=[/&?.#]|$)", re.ASCII)
_ID = re.compile(
    r"(?:[a-z]{1,8}[_-])?(?:[0-9a-f]{12,}|[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})"
    r"|(?=.{16})[a-z]*(?:[0-9]++[a-z]*+){3,}",
    re.IGNORECASE,
)
"""A hash, a long number, a UUID, or a long mix of letters and digits."""
_WORD = re.compile(r"[a-z]{4,}|[-_]")
_OWN_THINGS = "checkout|order|cart|basket|invoice|receipt|payment|booking|reservation|ticket"
_NUMBERED = re.compile(rf"(/(?:{_OWN_THINGS})s?(?:[-_][a-z]+)?/)[A-Z#-]{{0,4}}[0-9][\w-]*", re.I)
"""After such a word, a plain number is a token too."""
_MAY_HOLD_TOKEN = rf"(?i)[a-z0-9]{{12}}|(?-i:[A-Z][\w-]{{14}})|/({_OWN_THINGS})"


def without_spellings(urls: pl.Series) -> pl.Series:
    """Return `without_spelling` of each, with a Python call only where more than a slash may go."""
    rows = urls.str.contains(r"^www\.|\?|(?i:index|default)\.\w+$").arg_true()
    keys = pl.Series(map(without_spelling, urls.gather(rows).to_list()), dtype=pl.String)
    return urls.str.strip_suffix("/").scatter(rows, keys)


def page_hashes(urls: pl.Series) -> Ints:
    """Return the `page_hash` of each."""
    paths = urls if urls.str.starts_with("/").all() else urls.str.replace("^[^/]+/", "/")
    hashes = np.fromiter(map(crc32, without_spellings(paths).cast(pl.Binary).to_list()), np.uint32)
    return np.maximum(hashes, 1)


@lru_cache(1 << 14)
def without_tokens(url: str) -> str:
    """Return `url` with TOKEN for each part that looks like one."""
    url = _NUMBERED.sub(rf"\1{TOKEN}", url)
    return _SEGMENT.sub(lambda part: TOKEN if _is_token(part[0]) else part[0], url)


def holds_token(urls: pl.Series) -> Bools:
    """Mark the URLs with a part that looks like a token."""
    found = np.zeros(len(urls), bool)
    suspects = urls.str.contains(_MAY_HOLD_TOKEN).arg_true().to_numpy()
    found[suspects] = [without_tokens(url) != url for url in urls.gather(suspects).to_list()]
    return found


def fold_tokens(sessions: Sessions, min_visitors: int) -> Sessions:
    """Make one page of URLs that differ in a token, where nearly each has a visitor of its own.

    A URL that `min_visitors` have viewed stays a page.
    """
    suspects = sessions.urls.str.contains(_MAY_HOLD_TOKEN).arg_true()
    urls = sessions.urls.gather(suspects)
    shapes = pl.Series(map(without_tokens, urls.to_list()), dtype=pl.String)
    if (shapes != urls).sum() < tuning.MIN_COPIES:
        return sessions
    from_search = sessions.column("source") == TrafficSource.SEARCH
    pages = pl.DataFrame(
        {
            "visitors": sessions.page_visitors,
            "searches": np.bincount(sessions.pages[from_search], minlength=len(sessions.urls)),
        }
    )[suspects].with_columns(page=suspects, shape=shapes)
    visitors = pl.col("visitors")
    is_private = (
        (pl.len() >= tuning.MIN_COPIES)
        & ((visitors == 1).mean() >= tuning.PRIVATE_SHARE)
        & (pl.col("searches").sum() <= tuning.SEARCH_SHARE * visitors.sum())
    )
    folded = pages.filter(is_private.over("shape") & (visitors < max(min_visitors, 2)))
    folded = folded.filter(~pl.col("shape").is_in(_browsed(sessions, folded).implode()))
    return sessions.renamed(sessions.urls.clone().scatter(folded["page"], folded["shape"]))


def _browsed(sessions: Sessions, pages: pl.DataFrame) -> pl.Series:
    """Return the shapes of which a visitor sees several URLs, as of a catalogue's long tail."""
    pages = pages.filter(~pl.col("shape").str.contains(f"(?i)/({_OWN_THINGS})"))
    if pages.is_empty():
        return pages["shape"]
    views = pl.DataFrame({"page": sessions.pages, "visitor": sessions.visitors[sessions.owners]})
    seen = views.join(pages, on="page").group_by("shape", "visitor").agg(pl.col("page").n_unique())
    each = seen.group_by("shape").agg(pl.col("page").mean())
    return each.filter(pl.col("page") > tuning.TOKENS_EACH)["shape"]


def merge_spellings(sessions: Sessions, gone: Collection[str]) -> Sessions:
    """Call each host, and then each page, by its busiest spelling that is not `gone`."""
    urls, keys = sessions.urls, without_spellings(sessions.urls)
    numbers = page_codes(keys)
    is_respelled = (np.bincount(numbers) > 1)[numbers]
    if (has_www := urls.str.starts_with("www.")).any():
        sites = urls.filter(has_www).str.extract(r"^www\.([^/]*)").unique().implode()
        is_respelled |= keys.str.extract("^[^/?]*", 0).is_in(sites).to_numpy()
    if not len(rows := np.flatnonzero(is_respelled)):
        return sessions
    spelled = urls.gather(rows)
    views = np.bincount(sessions.pages)[rows] * ~spelled.is_in(list(gone)).to_numpy()
    hosts = spelled.str.extract("^[^/]*", 0)
    paths = _busiest(spelled.str.strip_prefix(hosts), numbers[rows], views)
    names = _busiest(hosts, page_codes(hosts.str.strip_prefix("www.")), views) + paths
    if names.equals(spelled):
        return sessions
    return sessions.renamed(urls.clone().scatter(rows, names))


def _busiest(spellings: pl.Series, groups: Ints, views: Ints) -> pl.Series:
    """Return for each item the spelling with the most views in its group, or else the first."""
    names, numbers = number_pages(spellings)
    pairs, items = np.unique(groups.astype(np.int64) << 32 | numbers, return_inverse=True)
    pairs = pairs[np.lexsort((-sum_by(items, views), pairs >> 32))]
    best = pairs[np.searchsorted(pairs >> 32, groups)]
    return names.gather(best & 0xFFFFFFFF)


def _is_token(segment: str) -> bool:
    if len(segment) < 12:
        return False
    if _ID.fullmatch(segment):
        return True
    # Base64 has many capitals and few words, where a title or a class's name has the opposite.
    capitals, in_words = sum(map(str.isupper, segment)), sum(map(len, _WORD.findall(segment)))
    return len(segment) >= 16 and 5 * capitals > len(segment) > 2 * in_words
