"""Finds an X-Forwarded-For header that was added to a format, after its last known field."""

from string import digits, hexdigits

import numpy as np

from visitprofiles.arrays import Ints
from visitprofiles.kernels import byte_kernel, inlined
from visitprofiles.logs.formats.fields import Field
from visitprofiles.logs.scanning.intrinsics import byte_at
from visitprofiles.logs.scanning.searching import (
    QUOTE,
    SPACE,
    Text,
    codes,
    find,
    find_quote,
    span_of,
)

(_TAIL,) = codes([Field.TAIL])
_EQUALS, _COMMA, _DOT, _COLON, _ZERO = b"=,.:0"
_IS_DIGIT, _IN_IPV6 = (
    np.array([chr(byte) in characters for byte in range(256)])
    for characters in (digits, hexdigits + ":.[]")
)
_IS_PRIVATE = np.array([octet in (10, 127, 172, 192) for octet in range(1000)])


@byte_kernel
def find_chains(text: Text, spans: Ints, rows: Ints, field: int) -> None:
    """Point `field` at the first quoted value in each row's tail that ends in an address."""
    for row in rows:
        at, end = span_of(spans, row, _TAIL)
        while at < end:
            at = find(text, QUOTE, at, end) + 1
            if byte_at(text, at - 2) != SPACE and byte_at(text, at - 2) != _EQUALS:
                continue
            hop = stop = find_quote(text, at, end)
            while hop > at and byte_at(text, hop - 1) != _COMMA:
                hop -= 1
            if stop < end and _is_client(text, hop + (text[hop] == SPACE), stop, hop == at):
                spans[row, field, 0], spans[row, field, 1] = at, stop
                break


@inlined
def _is_client(text: Text, start: int, end: int, is_alone: bool) -> bool:
    """A lone private address with a port is the upstream server, and not a client."""
    dots = colons = first = length = 0
    is_ipv4 = is_ipv6 = True
    for at in range(start, end):
        byte = byte_at(text, at)
        is_ipv6 &= _IN_IPV6[byte] and (byte != _DOT or colons > 1)
        if _IS_DIGIT[byte]:
            first, length = first if dots else first * 10 + byte - _ZERO, length + 1
            is_ipv4 &= length <= 3 or colons > 0
        else:
            is_ipv4 &= length > 0 and not colons and byte == (_DOT if dots < 3 else _COLON)
            dots, colons, length = dots + (byte == _DOT), colons + (byte == _COLON), 0
    if is_ipv4 and dots == 3 and length:
        return not (is_alone and colons > 0 and _IS_PRIVATE[first])
    return is_ipv6 and colons > 1
