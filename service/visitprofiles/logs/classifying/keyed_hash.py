"""The hash that stands for a visitor: BLAKE2b (RFC 7693) under the visitor key, in 64 bits.

hashlib takes a microsecond under the interpreter lock for each, so batches have a kernel.
"""

from functools import cached_property
from hashlib import blake2b

import numpy as np

from visitprofiles.arrays import Ints
from visitprofiles.kernels import byte_kernel, inlined
from visitprofiles.logs.scanning.intrinsics import first_bytes, rotated, word_at
from visitprofiles.logs.scanning.searching import Text
from visitprofiles.settings import LogSettings

_BLOCK_BYTES, _KEY_BYTES, _DIGEST_BYTES = 128, 64, 8
_IV = np.frombuffer(
    bytes.fromhex(
        "6a09e667f3bcc908 bb67ae8584caa73b 3c6ef372fe94f82b a54ff53a5f1d36f1"
        "510e527fade682d1 9b05688c2b3e6c1f 1f83d9abfb41bd6b 5be0cd19137e2179"
    ),
    ">u8",
).astype(np.uint64)
_SCHEDULE = """
    0123456789abcdef ea489fd61c02b753 b8c052fdae367194 7931dcbe265a40f8 905724afe1bc683d
    2c6a0b834d75fe19 c51fed4a0763928b db7ec13950f4862a 6fe9b308c2d714a5 a2847615fb9e3cd0
    0123456789abcdef ea489fd61c02b753"""
_SIGMA = np.array([[int(digit, 16) for digit in row] for row in _SCHEDULE.split()], np.uint8)
"""The order in which each round takes the words of a block."""


class KeyedHash:
    """Gives 64 bits that nobody can trace back without the visitor key.

    Each use has its own `prefix`, of up to seven bytes, so that no two uses share a hash.
    """

    def __init__(self, settings: LogSettings, prefix: bytes) -> None:
        secret = settings.visitor_key.get_secret_value() if settings.visitor_key else ""
        self._key, self._prefix = blake2b(secret.encode()).digest(), b"\0" + prefix
        # This takes in the key's block once, and not in every copy.
        self._hasher = blake2b(self._prefix, key=self._key, digest_size=_DIGEST_BYTES)

    def __call__(self, identity: bytes) -> int:
        hasher = self._hasher.copy()
        hasher.update(identity)
        return int.from_bytes(hasher.digest())

    def of_ranges(self, text: Text, starts: Ints, ends: Ints) -> Ints:
        """Return the hash of each `text[start:end]`. The text is padded, as `lines.join` does."""
        digests, prefix = np.empty(len(starts), np.uint64), int.from_bytes(self._prefix, "little")
        _hash_ranges(self._work.copy(), prefix, len(self._prefix), text, starts, ends, digests)
        return digests.byteswap()

    @cached_property
    def _work(self) -> Ints:
        """[(state at the start, state, block), word], with the key as the block."""
        work = np.zeros((3, 16), np.uint64)
        work[0, :8] = work[1, :8] = _IV
        work[1, 0] ^= 0x01010000 | _KEY_BYTES << 8 | _DIGEST_BYTES
        work[2, :8] = np.frombuffer(self._key, "<u8")
        return work


@byte_kernel
def _hash_ranges(
    work: Ints, prefix: int, prefix_bytes: int, text: Text, starts: Ints, ends: Ints, digests: Ints
) -> None:
    keyed, state, block = work[0], work[1], work[2]
    _compress(state, block, np.uint64(_BLOCK_BYTES), np.uint64(0))
    for word in range(8):
        keyed[word] = state[word]
    for item in range(len(starts)):
        for word in range(8):
            state[word] = keyed[word]
        at = start = starts[item] - prefix_bytes
        end = ends[item]
        while at < end:
            for word in range(16):
                place = min(at + 8 * word, end)
                block[word] = first_bytes(word_at(text, place), end - place)
            if at == start:
                block[0] ^= first_bytes(block[0], prefix_bytes) ^ np.uint64(prefix)
            at = min(at + _BLOCK_BYTES, end)
            _compress(state, block, np.uint64(_BLOCK_BYTES + at - start), np.uint64(-(at == end)))
        digests[item] = state[0]


@inlined
def _compress(state: Ints, block: Ints, hashed_bytes: np.uint64, last: np.uint64) -> None:
    """The RFC's function F. `last` has all its bits set for the last block."""
    a0, a1, a2, a3, b0, b1, b2, b3 = state[:8]
    c0, c1, c2, c3, d0, d1, d2, d3 = _IV
    d0 ^= hashed_bytes
    d2 ^= last
    for turn in range(len(_SIGMA)):
        order = _SIGMA[turn]
        a0, b0, c0, d0 = _mix(a0, b0, c0, d0, block[order[0]], block[order[1]])
        a1, b1, c1, d1 = _mix(a1, b1, c1, d1, block[order[2]], block[order[3]])
        a2, b2, c2, d2 = _mix(a2, b2, c2, d2, block[order[4]], block[order[5]])
        a3, b3, c3, d3 = _mix(a3, b3, c3, d3, block[order[6]], block[order[7]])
        a0, b1, c2, d3 = _mix(a0, b1, c2, d3, block[order[8]], block[order[9]])
        a1, b2, c3, d0 = _mix(a1, b2, c3, d0, block[order[10]], block[order[11]])
        a2, b3, c0, d1 = _mix(a2, b3, c0, d1, block[order[12]], block[order[13]])
        a3, b0, c1, d2 = _mix(a3, b0, c1, d2, block[order[14]], block[order[15]])
    mixed = a0 ^ c0, a1 ^ c1, a2 ^ c2, a3 ^ c3, b0 ^ d0, b1 ^ d1, b2 ^ d2, b3 ^ d3
    for word in range(8):
        state[word] ^= mixed[word]


@inlined
def _mix(a: int, b: int, c: int, d: int, x: int, y: int) -> tuple[int, int, int, int]:
    """The RFC's function G."""
    a += b + x
    d = rotated(d ^ a, 32)
    c += d
    b = rotated(b ^ c, 24)
    a += b + y
    d = rotated(d ^ a, 16)
    c += d
    return a, rotated(b ^ c, 63), c, d
