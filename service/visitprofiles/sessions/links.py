"""What the referrers say of each view: the page that led to it, and whether it led to anything."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import polars as pl

from visitprofiles.arrays import Bools, Ints
from visitprofiles.kernels import byte_kernel
from visitprofiles.logs.classifying.urls import page_hash
from visitprofiles.sessions.aliases import page_hashes
from visitprofiles.sessions.hash_join import is_among, positions_in
from visitprofiles.sessions.table import Sessions

NEVER_MS = 2**31 - 1
LOGGED_LATE_MS = 2000
"""A server logs a request when it ends, so a page can be dated after its own images."""
HOME = page_hash("/")
ASSET_COLUMNS = ("visitor", "address", "agent", "referrer", "flags")
"""What the rules read of an asset's marker."""


@dataclass(frozen=True)
class Links:
    """Each field has an item for each view of the visitors' histories."""

    hashes: Ints
    """The `page_hash` of its page."""
    is_internal: Bools
    """Whether its referrer is on this site."""
    after_referrer_ms: Ints
    """How long after the visitor viewed its referrer, another page, it came. Or NEVER_MS."""
    previous: Ints
    """The visitor's previous view of the same page, or -1."""
    drew_assets: Bools
    """Whether the visitor loaded assets with its page as their referrer."""
    was_shown: Bools
    """Whether it was the referrer of an asset or a view, as only a page on the screen can be."""

    @classmethod
    def of(cls, histories: Sessions) -> Self:
        """What they say before any assets are taken in."""
        referrers, hosts = histories.column("referrer"), histories.column("referrer_host")
        by_page = page_hashes(histories.urls)
        parents, previous = np.full((2, len(referrers)), -1, np.int32)
        _find_earlier_views(
            histories.offsets,
            histories.times_ms,
            histories.pages,
            positions_in(by_page, by_page),
            positions_in(by_page if referrers.any() else by_page[:0], referrers),
            np.full((2, len(by_page)), -1, np.int32),
            parents,
            previous,
        )
        known = np.flatnonzero((parents >= 0) | _within_document(histories, referrers))
        is_internal = _marked_hosts(_own_hosts(hosts[known], referrers[known]), hosts)
        linked = np.flatnonzero(is_internal & (parents >= 0))
        gaps_ms = np.full(len(parents), NEVER_MS, np.int32)
        elapsed_ms = histories.times_ms[linked] - histories.times_ms[parents[linked]]
        gaps_ms[linked] = elapsed_ms.clip(0, NEVER_MS)

        drew_assets, was_shown = np.zeros((2, len(parents)), bool)
        was_shown[parents[linked]] = True
        hashes = by_page.take(histories.pages)
        return cls(hashes, is_internal, gaps_ms, previous, drew_assets, was_shown)

    def from_own_page(self, histories: Sessions) -> Bools:
        """Mark the views that surely came from a page of the site.

        One forged request can make webmail's host seem the site's. So unless the visitor viewed the
        referrer, two addresses must have followed links from that host's inner pages.
        """
        hosts, was_viewed = histories.column("referrer_host"), self.after_referrer_ms < NEVER_MS
        proofs = np.flatnonzero(was_viewed & (histories.column("referrer") != HOME))
        addresses, one_address = histories.column("address")[proofs], np.zeros(2**16, np.uint32)
        one_address[hosts[proofs]] = addresses
        is_own = np.zeros(2**16, bool)
        is_own[hosts[proofs[addresses != one_address[hosts[proofs]]]]] = True
        return was_viewed | _marked_hosts(is_own, hosts)

    def with_assets(self, histories: Sessions, assets: pl.DataFrame) -> Self:
        """Take in the markers of further assets."""
        if assets.is_empty():
            return self
        viewed = _pairs(histories.visitors.take(histories.owners), self.hashes)
        referred = _pairs(assets["visitor"].to_numpy(), assets["referrer"].to_numpy())
        drew_assets = self.drew_assets | is_among(viewed, referred)
        return replace(self, drew_assets=drew_assets, was_shown=self.was_shown | drew_assets)


def _marked_hosts(is_marked: Bools, hosts: Ints) -> Bools:
    return is_marked.take(hosts) if is_marked.any() else np.zeros(len(hosts), bool)


def _pairs(visitors: Ints, hashes: Ints) -> Ints:
    """Return one number for each visitor and page. Visitors are hashes, so these rarely collide."""
    return visitors * np.uint64(2**32 + 1) + hashes


def _within_document(histories: Sessions, referrers: Ints) -> Bools:
    """Mark the steps to a hash route from its own document: browsers cut a referrer at its `#`."""
    routes = histories.urls.str.contains("#", literal=True).arg_true().to_numpy()
    if not len(routes):
        return np.zeros(len(referrers), bool)
    documents = np.full(len(histories.urls), -1)
    documents[routes] = [page_hash(url.partition("#")[0]) for url in histories.urls.gather(routes)]
    is_step: Bools = documents[histories.pages] == referrers
    is_step[histories.offsets[:-1]] = False
    return is_step


def _own_hosts(hosts: Ints, referrers: Ints) -> Bools:
    """Mark the site's hosts by hash, given the referrers whose page the visitor had viewed.

    Browsers cut other sites' referrers down to the home page, so that page alone proves little.
    """
    is_own = np.zeros(2**16, bool)
    is_own[hosts[referrers != HOME]] = True
    if len(hosts) and not is_own.any():
        is_own[np.bincount(hosts).argmax()] = True
    return is_own


@byte_kernel
def _find_earlier_views(
    offsets: Ints,
    times_ms: Ints,
    pages: Ints,
    first_spellings: Ints,  # page -> the first with the same hash
    referrers: Ints,
    latest: Ints,  # scratch: [(so far, a little ahead), page] -> its latest view
    parents: Ints,
    previous: Ints,
) -> None:
    for visitor in range(len(offsets) - 1):
        start, stop = offsets[visitor], offsets[visitor + 1]
        ahead = start
        for view in range(start, stop):
            while ahead < stop and times_ms[ahead] <= times_ms[view] + LOGGED_LATE_MS:
                latest[1, first_spellings[pages[ahead]]] = ahead
                ahead += 1
            page, referrer = first_spellings[pages[view]], referrers[view]
            if latest[0, page] >= start:
                previous[view] = latest[0, page]
            latest[0, page] = view
            if referrer >= 0 and referrer != page and latest[1, referrer] >= start:
                parents[view] = latest[1, referrer]
