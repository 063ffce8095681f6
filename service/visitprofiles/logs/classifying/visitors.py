"""Who made a request, as keyed hashes."""

from functools import lru_cache
from typing import NamedTuple
from urllib.parse import unquote_to_bytes

import numpy as np

from visitprofiles.arrays import Ints
from visitprofiles.logs.classifying.addresses import (
    Addresses,
    Networks,
    client_of,
    clients_of,
    cohort_bytes,
)
from visitprofiles.logs.classifying.agents import (
    RobotAgents,
    agent_identity,
    decoded_agent,
    prefetches_next_page,
)
from visitprofiles.logs.classifying.cache import Columns, VerdictCache, field_values
from visitprofiles.logs.classifying.devices import device_of
from visitprofiles.logs.classifying.escapes import unescape
from visitprofiles.logs.classifying.keyed_hash import KeyedHash
from visitprofiles.logs.formats.fields import Field
from visitprofiles.logs.outcomes import Outcome
from visitprofiles.logs.scanning.lines import Lines, join, lengths_of
from visitprofiles.logs.views import Flag
from visitprofiles.settings import LogSettings

VIA_PROXY, VIA_CDN = 1, 2
"""Whose address stands in for a client's."""
VISITOR_FIELDS = (
    Field.ADDRESS,
    Field.FORWARDED_FOR,
    Field.CLIENT,
    Field.USER_AGENT,
    Field.VISITOR_ID,
)

_CDNS = ("cloudflare", "fastly")
_CACHED_AGENTS, _LOOKED_UP_AGENTS = 1 << 16, 1024
_MAX_LOGGED_AGENT_BYTES = 2048
_MAX_PROXIES = 32
"""More trusted addresses than this among the clients are an intranet's people."""
_COLUMNS = "refusal visitor address network agent flags stand_in device browser"
_NO_ID = {b"-", b"null", b"undefined", b"deleted"}


class _AgentVerdict(NamedTuple):
    refusal: int = 0
    identity: bytes = b""
    agent: int = 0
    flags: int = 0
    device: int = 0


_ROBOT, _NOT_LOGGED = _AgentVerdict(Outcome.ROBOT.value), _AgentVerdict()


class Visitors:
    """A visitor is the configured id, or else the client's address and user agent."""

    def __init__(self, settings: LogSettings) -> None:
        self._by_id, self._by_browser, self._of_cohort = (
            KeyedHash(settings, prefix) for prefix in (b"id ", b"at ", b"of ")
        )
        self._trusted = Networks(settings.trusted_proxies)
        self._cdns = Networks(_CDNS)
        self._stand_ins = Networks([*_CDNS, *settings.trusted_proxies])
        self._robots = RobotAgents(settings)
        self._agents = VerdictCache.of_values(self._classify_agent, _CACHED_AGENTS)
        self._proxies: set[bytes] = set()

    @property
    def has_few_proxies(self) -> bool:
        """Whether the trusted addresses taken for visitors are too few for an intranet."""
        return len(self._proxies) < _MAX_PROXIES

    def identify(
        self,
        *,
        address: str | None = None,
        user_agent: str | None = None,
        visitor_id: str | None = None,
    ) -> int | None:
        """Return the visitor that ingest makes of these values, or None if they name nobody."""
        if visitor_id and (given := _clean_id(_encoded(visitor_id))):
            return self._by_id(given)
        if (client := client_of(_encoded(address), self._trusted)) is None:
            return None
        return self._by_browser(client + _identity((user_agent or "")[:_MAX_LOGGED_AGENT_BYTES]))

    def address_and_agent(self, address: str, user_agent: str | None) -> tuple[int, int]:
        """Return what the columns of those names hold for a client, or zeros for a robot."""
        agent = self._classify_agent(_encoded(user_agent))
        if agent.refusal or not (client := client_of(_encoded(address), self._trusted)):
            return 0, 0
        return int(self._by_address([client], [agent.identity])["address"][0]), agent.agent

    def classify(self, lines: Lines, rows: Ints) -> Columns:
        """Return the verdicts on the VISITOR_FIELDS of some lines."""
        verdicts, identities = self._agents.look_up(lines, rows).taken()
        columns = {name: verdicts[name] for name in _COLUMNS.split()}
        if len(people := np.flatnonzero(columns["refusal"] == 0)):
            clients = clients_of(lines, rows[people], self._trusted)
            found = self._by_address(clients, identities[people].tolist())
            for name, values in found.items():
                columns[name][people] = values
            if len(named := people[lines.spans[rows[people], Field.VISITOR_ID, 0] > 0]):
                self._put_ids(columns, named, *field_values(lines, rows[named], [Field.VISITOR_ID]))
        return columns

    def _by_address(self, clients: list[bytes], identities: list[bytes]) -> Columns:
        parts = clients * 2
        parts[::2], parts[1::2] = clients, identities
        text, ranges = join(parts, lengths_of(parts))
        starts, middles, _, ends = ranges.reshape(-1, 4).T.copy()
        lengths = middles - starts
        visitors = self._by_browser.of_ranges(text, starts, ends)
        addresses = np.array(clients, "S16")
        ends = (starts + cohort_bytes(addresses, lengths)).ravel()
        cohorts = self._of_cohort.of_ranges(text, np.concatenate([starts, starts]), ends)
        cohorts, is_found = cohorts.reshape(2, -1), lengths > 0
        stand_ins = np.zeros(len(clients), np.uint8)
        if (is_shared := self._stand_ins.includes(addresses) & is_found).any():
            # The people behind a proxy are no cohort, so each browser counts as an address.
            cohorts[:, is_shared] = visitors[is_shared]
            stand_ins[is_shared] = self._whose(addresses[is_shared])
        address, network = np.maximum(cohorts >> 32, 1) * is_found
        return {
            "refusal": ~is_found * Outcome.NO_VISITOR.value,
            "visitor": visitors * is_found,
            "address": address,
            "network": network,
            "stand_in": stand_ins,
        }

    def _whose(self, stand_ins: Addresses) -> Ints:
        is_cdn = self._cdns.includes(stand_ins)
        if self.has_few_proxies:
            self._proxies.update(stand_ins[~is_cdn].tolist())
        return np.where(is_cdn, VIA_CDN, VIA_PROXY)

    def _put_ids(self, columns: Columns, places: Ints, logged: list[bytes]) -> None:
        ids = list(map(_clean_id, logged))
        places = places[lengths_of(ids) > 0]
        is_own = columns["stand_in"][places] == 0
        columns["browser"][places] = (columns["visitor"][places] >> 32) * is_own
        columns["visitor"][places] = [self._by_id(given) for given in ids if given]
        columns["flags"][places] |= Flag.HAS_ID.value
        columns["stand_in"][places] = columns["refusal"][places] = 0

    def _classify_agent(self, user_agent: bytes) -> _AgentVerdict:
        if not user_agent:
            return _NOT_LOGGED
        if self._robots.includes(agent := decoded_agent(user_agent[:_MAX_LOGGED_AGENT_BYTES])):
            return _ROBOT
        flags = Flag.KNOWN_PERSON.value * self._robots.is_listed_as_human(agent)
        flags |= Flag.PREFETCHING_BROWSER.value * prefetches_next_page(agent)
        identity, device = agent_identity(agent), device_of(agent.decode("latin-1"))
        return _AgentVerdict(0, identity, self._of_cohort(identity) >> 32 or 1, flags, int(device))


def _encoded(text: str | None) -> bytes:
    return (text or "").encode(errors="replace")


@lru_cache(_LOOKED_UP_AGENTS)
def _identity(user_agent: str) -> bytes:
    return agent_identity(decoded_agent(_encoded(user_agent)))


def _clean_id(logged: bytes) -> bytes:
    given = unquote_to_bytes(unescape(logged)).strip(b' "')
    return b"" if given in _NO_ID else given
