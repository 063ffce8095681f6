"""Which pages are public, and so may be named. Nothing else leaves the service.

Many clients open a private link too: the owner's devices, mail scanners, chat previews. What sets
it apart is that no page of the site and no search engine leads to it.
"""

import html
import re
import unicodedata
from collections.abc import Sequence
from urllib.parse import unquote

import numpy as np
import polars as pl

from visitprofiles.arrays import Bools, Ints
from visitprofiles.kernels import byte_kernel
from visitprofiles.logs.classifying.urls import TOKEN
from visitprofiles.logs.patterns import Patterns
from visitprofiles.logs.views import Flag, TrafficSource
from visitprofiles.profiles.pages.sections import without_hosts
from visitprofiles.sessions import Sessions
from visitprofiles.sessions.aliases import holds_token, page_hashes
from visitprofiles.sessions.hash_join import positions_in
from visitprofiles.sessions.table import differs, renumber

MIN_LINKED = 2
"""Addresses that must come by a link, so that one which forges its referrer publishes nothing."""
_MIN_REFERRED_SHARE = 0.25
"""Where fewer of the addresses that move on send the site's own referrer, it withholds them."""
_MAX_LINK_DEPTH = 10
"""How far to follow a chain of links that each could be within one private thing."""
_MAX_ESCAPE_DEPTH = 5
_MAX_LISTED_CLIENTS = 64
"""To tell more of a page's clients apart, sorting them is quicker than a list."""

_MAY_HOLD_MAIL = r"(?i)@|%(25|26|40|5C|EF)|&(#|commat|amp)|(\(|%5B)at"
_UNICODE_ESCAPE = re.compile(r"[%\\](?:u00|x)([0-9a-f]{2})", re.I)
_MAIL = re.compile(r"[^/?&=#](?:@|\(at\)|\[at\])(?:[\w-]++\.)+[^\W\d_]{2}", re.I)


def is_public(
    urls: pl.Series, visitors: Ints, linked: Ints, min_visitors: int, listed: Sequence[str]
) -> Bools:
    """Mark the pages to name, given how many people viewed each and how many came by a link."""
    public: Bools = (visitors >= min_visitors) & urls.is_not_null().to_numpy()
    doubted = np.flatnonzero(public & (linked < min_visitors))
    names = urls.gather(doubted)
    public[doubted] = (
        (linked[doubted] >= _links_needed(holds_token(names), min_visitors))
        | _needs_no_link(names)
        | matching(names, Patterns("public_pages", listed))
    )
    public[public] = ~holds_mail_address(urls.filter(pl.Series(public)))
    return public


def matching(urls: pl.Series, patterns: Patterns) -> Bools:
    """Mark the pages in whose path, or host and path, a pattern is found."""
    if not patterns.compiled:
        return np.zeros(len(urls), bool)
    found = [bool(url) and patterns.found_in(url[url.find("/") :], url) for url in urls.to_list()]
    return np.array(found, bool)


def holds_mail_address(urls: pl.Series) -> Bools:
    found = np.zeros(len(urls), bool)
    suspects = urls.str.contains(_MAY_HOLD_MAIL).arg_true().to_numpy()
    found[suspects] = [bool(_MAIL.search(_unescaped(url))) for url in urls.gather(suspects)]
    return found


def linked_views(sessions: Sessions, min_visitors: int) -> Bools:
    """Mark the views that came from another page of the site, or from a search engine.

    Where referrers can't tell, all views count, except that a URL with a token must follow a page
    without one.
    """
    has_token, sources = holds_token(sessions.urls), sessions.column("source")
    is_step = differs(sessions.pages)
    is_step[sessions.offsets[:-1]] = False
    is_secret = has_token.take(sessions.pages)
    presumed: Bools = ~is_secret | (is_step & ~np.roll(is_secret, 1))
    if not sources.any():
        return presumed

    # These views come from a format with no field for a referrer, so a missing one says nothing.
    lacks_referrer = (sessions.column("agent") == 0) | (sessions.column("address") == 0)
    lacks_referrer |= sessions.column("flags") & Flag.KNOWN_PERSON.value > 0
    lacks_referrer &= sources == TrafficSource.UNKNOWN.value
    is_internal = sessions.column("from_own_page")
    is_referred = is_internal | (sources == TrafficSource.SEARCH.value)
    referred, moving, followed = (
        _count_distinct(sessions.clients.compress(marked))
        for marked in (is_referred, is_step & ~lacks_referrer, is_step & is_internal)
    )
    if referred < MIN_LINKED or followed < _MIN_REFERRED_SHARE * moving:
        presumed |= is_referred & ~is_internal
        return presumed
    linked = is_referred | (lacks_referrer & presumed)
    return _without_private_links(sessions, linked, is_internal, has_token, min_visitors)


def _count_distinct(clients: Ints) -> int:
    return int(np.count_nonzero(differs(np.sort(clients.compress(differs(clients))))))


def linked_clients(sessions: Sessions, is_linked: Bools, enough: int) -> Ints:
    """Return `sessions.page_clients(is_linked)`, but stop counting a page's at `enough`."""
    if enough > _MAX_LISTED_CLIENTS:
        return sessions.page_clients(is_linked)
    counts = np.zeros(len(sessions.urls), np.int32)
    _list_clients(
        *sessions.plain_arrays,
        np.require(sessions.visitors, np.uint64, ["C", "W"]),
        np.require(sessions.column("address"), np.uint32, ["C", "W"]),
        np.require(is_linked, bool, ["C", "W"]),
        np.empty((len(counts), enough), np.uint32),
        counts,
    )
    return counts


@byte_kernel
def _list_clients(
    offsets: Ints,
    pages: Ints,
    visitors: Ints,
    addresses: Ints,
    is_linked: Bools,
    listed: Ints,  # [page, place]
    counts: Ints,
) -> None:
    for session in range(len(visitors)):
        visitor = np.uint32(visitors[session] ^ visitors[session] >> np.uint64(32))
        for view in range(offsets[session], offsets[session + 1]):
            page = pages[view]
            if counts[page] < listed.shape[1] and is_linked[view]:
                client, place = addresses[view] or visitor, 0
                listed[page, counts[page]] = client
                while listed[page, place] != client:
                    place += 1
                counts[page] += place == counts[page]


def _without_private_links(
    sessions: Sessions, linked: Bools, is_internal: Bools, has_token: Bools, min_visitors: int
) -> Bools:
    """Unmark the links among the pages of one private thing, such as an invoice and its receipt.

    A link between two URLs with tokens, or of which one extends the other, counts only if its
    referrer is reached from elsewhere.
    """
    views = np.flatnonzero(is_internal)
    referrers, pages = sessions.column("referrer").take(views), sessions.pages.take(views)
    keys = referrers.astype(np.int64) << 32 | pages
    firsts, link_of_view = renumber(positions_in(keys, keys), len(keys))
    links = _related(sessions.urls, has_token, referrers.take(firsts), pages.take(firsts))
    if links.is_empty():
        return linked

    def without(doubted: Bools) -> Bools:
        kept = linked.copy()
        kept[views.compress(doubted.take(link_of_view))] = False
        return kept

    is_doubted = np.zeros(len(firsts), bool)
    is_doubted[links["link"]] = True
    needed = np.minimum(_links_needed(has_token, min_visitors), sessions.page_visitors)
    is_reached = linked_clients(sessions, without(is_doubted), min_visitors) >= needed
    links = links.filter(~pl.col("is_own"))
    numbers, sources, targets = (links[name].to_numpy() for name in ("link", "source", "page"))
    for _ in range(_MAX_LINK_DEPTH):
        is_reached[targets[is_reached[sources]]] = True
    is_doubted[numbers[is_reached[sources]]] = False
    return without(is_doubted)


def _related(urls: pl.Series, has_token: Bools, referrers: Ints, pages: Ints) -> pl.DataFrame:
    """Return the links that may be within one private thing: the number of each, its `source` and
    its `page`, and whether it `is_own`, so that both have one path. Referrers are hashes.
    """
    known = pl.DataFrame({"hash": page_hashes(urls)}).with_row_index("source")
    links = pl.DataFrame({"hash": referrers, "page": pages}).with_row_index("link")
    links = links.join(known, on="hash")
    ends = links["page"].to_numpy(), links["source"].to_numpy()
    paths = without_hosts(urls).str.strip_suffix("/")
    folders = paths.str.replace("?", "/", literal=True) + "/"
    is_deep = (folders.str.count_matches("/", literal=True) > 2).to_numpy()
    is_own = np.equal(*map(paths.hash().to_numpy().take, ends))
    is_related = is_own | (has_token[ends[0]] & has_token[ends[1]])
    for inner, outer in (ends, ends[::-1]):
        extends = pl.lit(folders.gather(inner)).str.starts_with(pl.lit(folders.gather(outer)))
        is_related |= pl.select(extends).to_series().to_numpy() & is_deep[outer]
    return links.with_columns(is_own=is_own).filter(is_related)


def _links_needed(has_token: Bools, min_visitors: int) -> Ints:
    """A token needs more: its owner has several devices, and webmail can pass for a search."""
    return np.where(has_token, min_visitors, min(MIN_LINKED, min_visitors))


def _needs_no_link(urls: pl.Series) -> Bools:
    """Mark the home page, and the folded pages, whose secrets have been taken out."""
    return (urls.str.contains("^[^/]*/$") | urls.str.contains(TOKEN, literal=True)).to_numpy()


def _unescaped(url: str) -> str:
    url = re.sub("%(?:25)+", "%", url)
    for _ in range(_MAX_ESCAPE_DEPTH):
        url = html.unescape(unquote(_UNICODE_ESCAPE.sub(r"%\1", url)))
    return unicodedata.normalize("NFKC", url)
