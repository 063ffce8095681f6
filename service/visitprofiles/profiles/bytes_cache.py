"""The cache of what lookups work out once for each page."""

from collections.abc import Callable, Iterable
from typing import TypeVar

_Key = TypeVar("_Key")

_MAX_BYTES = 16 * 2**20
"""Room for the pages of a large site. A flood of made-up URLs only empties it."""
_ENTRY_BYTES = 150
"""About what Python needs for an entry, besides its text."""


class BytesCache(dict[_Key, bytes]):
    """Computes what it lacks, and is emptied when full.

    A hit writes nothing, unlike one of `lru_cache`, and bytes join far sooner than arrays do.
    """

    def __init__(self, compute: Callable[[_Key], bytes]) -> None:
        self._compute, self._size = compute, 0

    def __missing__(self, key: _Key) -> bytes:
        if self._size > _MAX_BYTES:
            self.clear()
            self._size = 0
        value = self[key] = self._compute(key)
        self._size += _ENTRY_BYTES + len(value) + (len(key) if isinstance(key, str) else 0)
        return value

    def join(self, keys: Iterable[_Key]) -> bytes:
        return b"".join(map(self.__getitem__, keys))
