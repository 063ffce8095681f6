"""The visitors who were erased, remembered for as long as their lines could be read again.

Every process holds the records, and puts them back if the store loses any. A record is a token and
a time. The token is a keyed hash of the visitor's hash, so without the visitor key it can't be
matched with an old snapshot of the store.
"""

import asyncio
import struct
from collections.abc import Iterable, Mapping
from hashlib import blake2b

import numpy as np
import polars as pl

from visitprofiles.archive import NewerFormatError
from visitprofiles.clock import DAY_MS, now_ms
from visitprofiles.errors import UserError
from visitprofiles.logs.classifying.keyed_hash import KeyedHash
from visitprofiles.logs.views import HAS_ID
from visitprofiles.sessions.counted import history_span_ms
from visitprofiles.settings import Settings
from visitprofiles.store import Store

MAX_RECORDS = 100_000
"""They take 2.4 MB, in the store and in each process."""
MARGIN_MS = 30 * DAY_MS
"""How long a record outlasts the history that a backfill takes: for an ingest that was stopped,
and for a window that is lengthened."""
_VERSION = 1
_RECORD = np.dtype([("token", "<u8"), ("until_ms", "<i8"), ("expires_ms", "<i8")])
_NO_RECORDS = pl.DataFrame(np.zeros(0, _RECORD))
_NEVER_MS = -(2**63)
_VISITOR, _BROWSER = struct.Struct("<Q"), struct.Struct("<II?")
_HAS_ID = HAS_ID.alias("has_id")
_UNTIL = pl.col("until_ms")


class Erasures:
    def __init__(self, settings: Settings, store: Store) -> None:
        self._store, self._hash = store, KeyedHash(settings, b"erased ")
        self._life_ms = history_span_ms(settings) + MARGIN_MS
        self.revision = 0
        """Rises whenever this process learns of an erasure."""
        self._records, self._stamp = _NO_RECORDS, b""
        self._latest_ms, self._next_expiry_ms = _NEVER_MS, 0
        self._seen: dict[int, int] = {}
        """Erased visitors whose rows turned up, and who may so have an open session again."""
        self._lock = asyncio.Lock()

    def __len__(self) -> int:
        return len(self._records)

    async def follow(self) -> None:
        """Learn the stored records, put back those that the store lacks, and drop expired ones."""
        await self._merge(_NO_RECORDS)
        # Taken out first, since more of a visitor's views may be written while these are removed.
        if seen := {visitor: self._seen.pop(visitor) for visitor in list(self._seen)}:
            try:
                await self._store.remove_open_views(seen)
            except BaseException:
                self._seen |= seen
                raise

    async def add(
        self, until_ms: Mapping[int, int], browsers: Iterable[tuple[int, int, bool]] = ()
    ) -> None:
        """Erase each visitor's rows up to its time. Raises `UserError` if there is no room.

        A browser is an address, an agent, and whether rows have an id. It stands for the same
        visitor under later rules, which may begin or cease to read ids.
        """
        tokens = {self._token(_VISITOR, visitor): ms for visitor, ms in until_ms.items()}
        tokens |= {self._token(_BROWSER, *it): max(until_ms.values()) for it in browsers}
        added = np.array([(*record, 0) for record in tokens.items()], _RECORD)
        await self._merge(pl.DataFrame(added))

    def without(self, rows: pl.DataFrame, epoch_ms: int) -> pl.DataFrame:
        """Return the rows that are not erased. `epoch_ms` is that of the rules in force."""
        records = self._records
        if records.is_empty():
            return rows
        rows = self._without(rows, records, _VISITOR, pl.col("visitor"))
        earlier = records.filter(_UNTIL.lt(epoch_ms))
        return self._without(rows, earlier, _BROWSER, pl.col("address"), pl.col("agent"), _HAS_ID)

    def later_views(self, visitor: int, views: list[tuple[int, str]]) -> list[tuple[int, str]]:
        """Return what is not erased of an open session, whose views are oldest first."""
        if not views or views[0][0] > self._latest_ms:
            return views
        tokens, token = self._records["token"].to_numpy(), self._token(_VISITOR, visitor)
        place = int(tokens.searchsorted(np.uint64(token)))
        if place == len(tokens) or tokens[place] != token:
            return views
        until_ms = self._records["until_ms"][place]
        if views[0][0] <= until_ms:
            self._seen[visitor] = until_ms
        return [view for view in views if view[0] > until_ms]

    def _without(
        self, rows: pl.DataFrame, records: pl.DataFrame, layout: struct.Struct, *key: pl.Expr
    ) -> pl.DataFrame:
        """Only rows from before an erasure are hashed, so live traffic costs one comparison."""
        if records.is_empty():
            return rows
        is_early = pl.col("time_ms") <= records["until_ms"].max()
        if not rows.select(is_early.any()).item():
            return rows
        keys = rows.select(part.filter(is_early) for part in key).unique()
        tokens = pl.Series([self._token(layout, *it) for it in keys.iter_rows()], dtype=pl.UInt64)
        erased = keys.with_columns(token=tokens).join(records, on="token")
        if erased.is_empty():
            return rows
        timed = rows.with_columns(*key).join(erased, keys.columns, "left", maintain_order="left")
        is_erased = timed.select((pl.col("time_ms") <= _UNTIL).fill_null(False)).to_series()
        self._seen.update(timed.filter(is_erased).select("visitor", _UNTIL).unique().rows())
        return rows.filter(~is_erased)

    def _token(self, layout: struct.Struct, *values: int) -> int:
        return self._hash(layout.pack(*values))

    async def _merge(self, added: pl.DataFrame) -> None:
        async with self._lock:
            while not await self._try_merge(added):
                pass

    async def _try_merge(self, added: pl.DataFrame) -> bool:
        """Return False if another process changed the stored records meanwhile."""
        stamp, data = await self._store.erasures(self._stamp)
        is_unexpired = self._records.is_empty() or now_ms() < self._next_expiry_ms
        if data is None and added.is_empty() and is_unexpired:
            return True
        stored = self._records if data is None else _decode(stamp, data)
        known = await asyncio.to_thread(self._union, self._records, stored)
        records = self._union(known, added) if len(added) else known
        if len(records) > max(len(known), MAX_RECORDS):
            raise UserError(
                f"This site remembers {len(known):,} erasures, and has no room for more until "
                f"some expire, {self._life_ms / DAY_MS:.0f} days after they were made. "
                "Nothing was erased."
            )
        self._hold(records)
        data = _encode(records)
        if _stamp_of(data) != stamp:
            ttl_ms = int(records["expires_ms"].to_numpy().max(initial=0)) - now_ms()
            if not await self._store.swap_erasures(stamp, _stamp_of(data), data, ttl_ms):
                return False
        self._stamp = _stamp_of(data)
        return True

    def _union(self, *parts: pl.DataFrame) -> pl.DataFrame:
        """The process with the longest window decides when a record expires."""
        latest = pl.concat(parts).group_by("token").max().sort("token")
        expires_ms = pl.max_horizontal("expires_ms", _UNTIL + self._life_ms)
        return latest.with_columns(expires_ms=expires_ms).filter(pl.col("expires_ms") > now_ms())

    def _hold(self, records: pl.DataFrame) -> None:
        has_new = len(records.join(self._records, ["token", "until_ms"], "anti")) > 0
        self._records, self._stamp = records.rechunk(), b"not stored"
        self.revision += has_new  # After the records: a thread that reads it then applies them.
        self._latest_ms = int(records["until_ms"].to_numpy().max(initial=_NEVER_MS))
        self._next_expiry_ms = int(records["expires_ms"].to_numpy().min(initial=2**62))


def _encode(records: pl.DataFrame) -> bytes:
    body = records.to_numpy(structured=True).astype(_RECORD).tobytes()
    return bytes([_VERSION]) + body if body else b""


def _stamp_of(data: bytes) -> bytes:
    return blake2b(data, digest_size=16).hexdigest().encode() if data else b""


def _decode(stamp: bytes, data: bytes) -> pl.DataFrame:
    """Damaged records are taken for lost ones, which any running process puts back."""
    if not data or _stamp_of(data) != stamp:
        return _NO_RECORDS
    if data[0] > _VERSION:
        raise NewerFormatError("list of erasures", data[0], _VERSION)
    return pl.DataFrame(np.frombuffer(data, _RECORD, offset=1))
