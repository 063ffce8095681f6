"""A source over any stream of lines, such as followed files."""

import asyncio
from collections.abc import AsyncIterator, Mapping

from visitprofiles.errors import UserError
from visitprofiles.logs.scanning.lines import Items
from visitprofiles.sources.contract import Batch, Progress, SeekResult


class LineSource:
    """One partition that can't go back, so it suits the memory store alone.

    An empty batch from `batches` means that it has caught up.
    """

    def __init__(self, batches: AsyncIterator[Items]) -> None:
        self._batches = batches
        self._next: asyncio.Future[Items] | None = None
        self._read = 0
        self._has_started = False

    async def join(self) -> None:
        """There is nobody to share with."""

    async def seek(self, stored: Mapping[int, str], now_ms: int) -> SeekResult:
        if self._has_started:  # Ingest failed, and has discarded lines that can't be read again.
            raise UserError(
                "Ingest failed, for the reason logged above. Restart to read the log again."
            )
        self._has_started = True
        return SeekResult({0: str(self._read)})

    async def read(self) -> Batch:
        """The read outlives a cancellation, which would end a generator for good."""
        self._next = self._next or asyncio.ensure_future(anext(self._batches, []))
        items = await asyncio.shield(self._next)
        self._next = None
        self._read += len(items)
        return Batch(items, [Progress(0, len(items), str(self._read), 0, is_behind=bool(items))])

    async def confirm(self) -> None:
        """A line once read stays read."""

    def commit(self, cursors: Mapping[int, str]) -> None:
        """There is nobody to tell."""

    async def close(self) -> None:
        """Files close with the stream."""
