"""Finds the client in a chain of addresses."""

import ipaddress
import re
from bisect import bisect_right
from collections.abc import Iterable
from socket import AF_INET, AF_INET6, inet_pton
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from visitprofiles.arrays import Bools, Ints
from visitprofiles.errors import UserError
from visitprofiles.kernels import byte_kernel
from visitprofiles.logs.classifying.cache import field_values
from visitprofiles.logs.formats.fields import Field
from visitprofiles.logs.scanning.intrinsics import byte_at
from visitprofiles.logs.scanning.lines import Lines
from visitprofiles.logs.scanning.searching import Text, codes, span_of

Addresses: TypeAlias = NDArray[np.bytes_]
"""Of 16 bytes each, as `packed` gives them."""

NAMED_NETWORKS = {
    "private": "127.0.0.0/8 10.0.0.0/8 172.16.0.0/12 192.168.0.0/16 ::1/128 fc00::/7",
    "cloudflare": """
        103.21.244.0/22 103.22.200.0/22 103.31.4.0/22 104.16.0.0/13 104.24.0.0/14 108.162.192.0/18
        131.0.72.0/22 141.101.64.0/18 162.158.0.0/15 172.64.0.0/13 173.245.48.0/20 188.114.96.0/20
        190.93.240.0/20 197.234.240.0/22 198.41.128.0/17 2400:cb00::/32 2405:8100::/32
        2405:b500::/32 2606:4700::/32 2803:f800::/32 2a06:98c0::/29 2c0f:f248::/32""",
    "fastly": """
        23.235.32.0/20 43.249.72.0/22 103.244.50.0/24 103.245.222.0/23 103.245.224.0/24
        104.156.80.0/20 140.248.64.0/18 140.248.128.0/17 146.75.0.0/17 151.101.0.0/16
        157.52.64.0/18 167.82.0.0/17 167.82.128.0/20 167.82.160.0/20 167.82.224.0/20
        172.111.64.0/18 185.31.16.0/22 199.27.72.0/21 199.232.0.0/16 2a04:4e40::/32
        2a04:4e42::/32""",
}

_IPV4_IN_IPV6 = bytes(10) + b"\xff\xff"
_LOOPBACK = _IPV4_IN_IPV6 + bytes([127, 0, 0, 1])
_ADDRESS, _FORWARDED_FOR, _CLIENT = codes([Field.ADDRESS, Field.FORWARDED_FOR, Field.CLIENT])
_IPV4_COHORTS, _IPV6_COHORTS = np.array([[[16], [15]], [[8], [6]]])
_ZERO, _DOT = b"0."
_IPV4_WITH_PORT = re.compile(r"([0-9.]+):[0-9]+")
_DECORATED_IPV6 = re.compile(r"\[([^\]%]+).*|([^%]+)%.*|(.*):[0-9]{4,5}")


def packed(address: bytes) -> bytes | None:
    """Return the 16 bytes of an IP address in any spelling, with or without a port."""
    text = address.decode("latin-1")
    if ":" not in text:
        return _bare(text) if text[-1:].isdigit() else _LOOPBACK if text == "localhost" else None
    if ipv4 := _IPV4_WITH_PORT.fullmatch(text):
        return _bare(ipv4[1])
    if found := _bare(text):
        return found
    if text == "unix:":
        return _LOOPBACK
    ipv6 = _DECORATED_IPV6.fullmatch(text) if len(text) < 80 else None
    return _bare(ipv6[ipv6.lastindex or 0]) if ipv6 else None


def _bare(text: str) -> bytes | None:
    try:
        if ":" in text:
            return inet_pton(AF_INET6, text)
        return _IPV4_IN_IPV6 + inet_pton(AF_INET, text)
    except (OSError, ValueError):
        return None


class Networks:
    """A set of networks, each written out or one of NAMED_NETWORKS."""

    def __init__(self, names: Iterable[str]) -> None:
        texts = (text for name in names for text in NAMED_NETWORKS.get(name.lower(), name).split())
        self._edges: list[bytes] = []
        for first, after in sorted(map(_bounds, texts)):
            if self._edges and first <= self._edges[-1]:
                self._edges[-1] = max(after, self._edges[-1])
            else:
                self._edges += first, after
        self._edge_array = np.array(self._edges, "S17")

    def __contains__(self, address: bytes) -> bool:
        return bisect_right(self._edges, address) % 2 == 1

    def includes(self, addresses: Addresses) -> Bools:
        return (self._edge_array.searchsorted(addresses, "right") & 1).astype(bool)


def _bounds(text: str) -> tuple[bytes, bytes]:
    """Return the first address of a network, and bytes that sort just after its last."""
    try:
        network = ipaddress.ip_network(text, strict=False)
    except ValueError:
        raise UserError(
            f"trusted_proxies has {text!r}. Give a network such as 10.0.0.0/8, "
            f"or one of: {', '.join(NAMED_NETWORKS)}."
        ) from None
    prefix = _IPV4_IN_IPV6 if network.version == 4 else b""
    return prefix + network[0].packed, prefix + network[-1].packed + b"\1"


def cohort_bytes(addresses: Addresses, lengths: Ints) -> Ints:
    """Return how many bytes of each client one subscriber holds, and how many a provider's block.

    That is the address and its /24, or for IPv6 the /64 and the /48. A host name is both, whole.
    """
    is_ipv4 = addresses.astype("S12") == _IPV4_IN_IPV6
    return np.where(lengths == 16, np.where(is_ipv4, _IPV4_COHORTS, _IPV6_COHORTS), lengths)


def clients_of(lines: Lines, rows: Ints, trusted: Networks) -> list[bytes]:
    """Return what `client_of` makes of each line, or nothing where it names no client."""
    addresses, others = np.zeros((len(rows), 16), np.uint8), np.empty_like(rows)
    others = others[: _read_ipv4(lines.text, lines.spans, rows, addresses, others)]
    clients: list[bytes] = addresses.view("V16").ravel().tolist()
    if len(others):
        values = field_values(
            lines, rows[others], [Field.ADDRESS, Field.FORWARDED_FOR, Field.CLIENT]
        )
        for place, chain, forwarded_for, named in zip(others.tolist(), *values, strict=True):
            before = forwarded_for.replace(b"%20", b" ") + b"," if len(forwarded_for) > 1 else b""
            found = named and client_of(named, trusted)
            clients[place] = found or client_of(before + chain, trusted) or b""
    return clients


@byte_kernel
def _read_ipv4(text: Text, spans: Ints, rows: Ints, addresses: Text, others: Ints) -> int:
    """Pack the address of each row that has only a bare IPv4 one. List and count the `others`."""
    count = 0
    for place in range(len(rows)):
        row, octet, value = rows[place], 12, -1
        start, end = span_of(spans, row, _FORWARDED_FOR)
        is_bare = end - start <= 1 and spans[row, _CLIENT, 0] == 0
        start, end = span_of(spans, row, _ADDRESS)
        for at in range(start, end):
            digit = byte_at(text, at) - _ZERO
            if digit == _DOT - _ZERO and value >= 0 and octet < 15:
                octet, value = octet + 1, -1
            else:
                is_bare &= 0 <= digit <= 9 and value != 0
                value = digit if value < 0 else value * 10 + digit
                is_bare &= value < 256
                addresses[place, octet] = value
        addresses[place, 10] = addresses[place, 11] = 0xFF
        if not (is_bare and octet == 15 and value >= 0):
            others[count] = place
            count += 1
    return count


def client_of(chain: bytes, trusted: Networks) -> bytes | None:
    """Return the last hop that is no trusted proxy: packed, or as a name where names are logged.

    Whatever stands further left is the client's own claim. A hop that is no address ends the walk
    at the proxy which reported it.
    """
    if 0 < len(chain) < 40 and (client := _bare(chain.decode("latin-1"))):
        return client
    client = None
    for hop in reversed(chain.split(b",")):
        if (hop := hop.strip(b" +")) in (b"", b"-"):
            continue
        if (address := packed(hop)) is None:
            return client or b"name of a client: " + hop.lower()
        client = address
        if client not in trusted:
            break
    return client
