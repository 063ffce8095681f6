"""Reads one stretch of some files, so that several processes can share them."""

import os
from collections.abc import Callable, Iterator, Sequence
from io import BufferedReader
from pathlib import Path

import numpy as np

from visitprofiles.errors import UserError
from visitprofiles.logs.scanning.lines import PADDING, Items, PackedItems
from visitprofiles.settings import LogSettings
from visitprofiles.sources.blocks import BLOCK_BYTES, last_header
from visitprofiles.sources.file_reader import FileReader
from visitprofiles.sources.files import is_archive, read_lines
from visitprofiles.tables.delimited import HEAD_BYTES


def read_stretch(
    files: Sequence[tuple[Path, os.stat_result]],
    start: int,
    stop: int,
    settings: LogSettings,
    progress: Callable[[int], object],
) -> Iterator[Items]:
    """Yield the lines from byte `start` to byte `stop` of the files, laid end to end.

    A line is in the stretch of its first byte. So is the whole of a file that is no plain log.
    Each batch may overwrite the last. Raises `UserError` if a log turns out not to be plain, or
    has been rotated since its status was taken.
    """
    for path, status in files:
        size, now = status.st_size, path.stat()
        if not os.path.samestat(status, now) or now.st_size < size:
            raise UserError(f"{path} has been rotated.")
        if start < size and stop > 0 and _is_plain_log(path, settings):
            with path.open("rb") as file:
                end = _next_line(file, stop) if stop < size else now.st_size
                file.seek(_next_line(file, start))
                yield from _blocks(file, end, progress)
        elif start <= 0 < stop:
            yield from read_lines([path], progress, settings)
        start, stop = start - size, stop - size


def _is_plain_log(path: Path, settings: LogSettings) -> bool:
    if is_archive(path):
        return False
    with path.open("rb") as file:
        return FileReader(str(path), settings).is_plain_log(file.read(4 * HEAD_BYTES))


def _next_line(file: BufferedReader, position: int) -> int:
    """Return where the first line starts that does so at `position` or later."""
    if position <= 0:
        return 0
    file.seek(position - 1)
    while (piece := file.readline(BLOCK_BYTES)) and not piece.endswith(b"\n"):
        continue
    return file.tell()


def _blocks(file: BufferedReader, end: int, progress: Callable[[int], object]) -> Iterator[Items]:
    """Read whole lines into one buffer, in which the scanner takes them with no copy."""
    buffer = bytearray(BLOCK_BYTES + 2 * PADDING)
    text, room = np.frombuffer(buffer, np.uint8), memoryview(buffer)[PADDING:-PADDING]
    while size := file.readinto(room[: end - file.tell()]):
        stop = PADDING + size
        if file.tell() < end:
            stop = buffer.rfind(b"\n", PADDING, stop) + 1
        if not stop or last_header(buffer, PADDING, stop):
            raise UserError(f"{file.name} has a W3C header or a very long line.")
        file.seek(stop - PADDING - size, os.SEEK_CUR)
        progress(stop - PADDING)
        yield PackedItems(text, np.array([[PADDING, stop]]))
