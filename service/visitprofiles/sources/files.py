"""Log files as a source of lines."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from pathlib import Path

from visitprofiles.sources.blocks import single_lines
from visitprofiles.sources.tails import Tails
from visitprofiles.sources.whole_files import is_compressed, read_lines

__all__ = ["follow", "read_lines", "single_lines"]


async def follow(paths: Sequence[Path], poll_seconds: float = 0.1) -> AsyncIterator[list[bytes]]:
    """Yield all that the files hold, then what is added as they grow and rotate.

    An empty batch means that all of it has been read for now. Compressed files are read once.
    """
    archives = [path for path in paths if is_compressed(path)]
    tails = Tails([path for path in paths if path not in archives])
    try:
        old = read_lines(archives)
        while batch := await asyncio.to_thread(lambda: next(old, [])):
            yield batch
        while True:
            batch = await asyncio.to_thread(tails.read)
            yield batch
            if not batch:
                await asyncio.sleep(poll_seconds)
    finally:
        tails.close()
