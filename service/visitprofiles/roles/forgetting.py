"""Finds who a request for erasure names, and erases them."""

from dataclasses import dataclass

import polars as pl

from visitprofiles.archive import DamagedError
from visitprofiles.clock import now_ms
from visitprofiles.errors import UserError
from visitprofiles.logs import Visitors
from visitprofiles.logs.views import HAS_ID, IS_VIEW
from visitprofiles.roles.shared_rules import SharedRules
from visitprofiles.sessions.first_requests import join_first_requests
from visitprofiles.settings import Settings
from visitprofiles.store import Store, decode_chunks

_VISITOR, _TIME = pl.col("visitor"), pl.col("time_ms")
_BROWSER = ["address", "agent"]


@dataclass(frozen=True)
class Person:
    """As a lookup names one."""

    visitor_id: str | None = None
    ip: str | None = None
    user_agent: str | None = None


@dataclass(frozen=True)
class Erased:
    open_views: int
    window_views: int
    window_markers: int
    views_with_ids: int
    """Views from the same address and agent that stay, since they belong to some visitor id."""


async def erase(person: Person, settings: Settings, store: Store) -> Erased:
    """Record the erasure, and empty the open sessions. The modeller then rewrites the window."""
    shared, rules = SharedRules(settings, store), await store.share_rules(None)
    visitors = Visitors(shared.with_rules(rules.text) if rules else settings)
    named = _named(person, visitors)
    window = await _StoredWindow.read(store)
    address, agent = 0, 0
    if person.ip and not person.visitor_id:
        address, agent = visitors.address_and_agent(person.ip, person.user_agent)
    is_named = _VISITOR.is_in(_unsigned(named))
    is_same = pl.col("address").eq(address) & pl.col("agent").eq(agent) & pl.lit(address > 0)
    rows = window.rows(is_named | is_same)
    own = rows.filter(is_named)
    if person.ip and not (person.user_agent or person.visitor_id or len(own)) and window.has_agents:
        raise UserError("This site's visitors are an address and an agent. Add --user-agent.")

    # A server whose clock runs ahead has dated some rows after the present.
    until_ms = dict.fromkeys(named, int(own["time_ms"].to_numpy().max(initial=now_ms())))
    browsers = own.filter(HAS_ID, pl.col("address") > 0).select(_BROWSER).unique()
    other_forms = [(address, agent, False) for address, agent in browsers.rows()]
    if len(browsers):
        rows = window.rows(is_named | pl.col("address").is_in(browsers["address"].implode()))
        joined = join_first_requests(rows, settings.timeout_ms).select(is_named).to_series()
        firsts = rows.filter(joined).group_by("visitor").agg(_TIME.max())
        until_ms = dict(firsts.rows()) | until_ms

    with_ids = len(rows.filter(is_same, HAS_ID, IS_VIEW).unique())
    other_forms += [(address, agent, True)] if address and not with_ids else []

    await shared.erasures.add(until_ms, other_forms)
    open_views = await store.remove_open_views(until_ms)
    limits = [_VISITOR.eq(pl.lit(it, pl.UInt64)) & _TIME.le(ms) for it, ms in until_ms.items()]
    found = rows.filter(pl.any_horizontal(limits)).unique()
    views = len(found.filter(IS_VIEW))
    return Erased(open_views, views, len(found) - views, with_ids)


def _named(person: Person, visitors: Visitors) -> list[int]:
    """An address stands alone too, for the formats that log no agent."""
    named = []
    if person.visitor_id is not None:
        named.append(visitors.identify(visitor_id=person.visitor_id))
        if None in named:
            raise UserError("--visitor-id is what logs write for no id, so it names nobody.")
    if person.ip is not None:
        for agent in {person.user_agent, None}:
            named.append(visitors.identify(address=person.ip, user_agent=agent))
        if None in named:
            raise UserError("--ip holds no address.")
    return [it for it in named if it is not None]


def _unsigned(visitors: list[int]) -> pl.Series:
    return pl.Series(visitors, dtype=pl.UInt64).implode()


class _StoredWindow:
    """It stays compressed, in a tenth of the memory, and is decoded for each search."""

    def __init__(self, batches: list[list[bytes]]) -> None:
        self._batches, self._categories = batches, pl.Categories.random()

    @classmethod
    async def read(cls, store: Store) -> "_StoredWindow":
        """If a modeller trims what was last read, it starts again."""
        batches: list[list[bytes]] = []
        last = None
        while (found := await store.chunks_after(last)) != []:
            if found is None:
                batches, last = [], None
            else:
                batches.append([chunk for _, chunk in found])
                last = found[-1][0]
        return cls(batches)

    @property
    def has_agents(self) -> bool:
        return any(self._decode(batch)["agent"].to_numpy().any() for batch in self._batches)

    def rows(self, wanted: pl.Expr) -> pl.DataFrame:
        parts = [self._decode(batch).filter(wanted) for batch in self._batches or [[]]]
        return pl.concat(parts, rechunk=True)

    def _decode(self, chunks: list[bytes]) -> pl.DataFrame:
        """A damaged chunk is skipped, as the modeller skips it."""
        try:
            return decode_chunks(chunks, self._categories)[0]
        except DamagedError:
            singly = [[chunk] for chunk in chunks] if len(chunks) > 1 else [[]]
            return pl.concat(map(self._decode, singly))
