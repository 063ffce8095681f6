"""Reads files from start to end, whatever they are compressed with."""

import logging
import os
import select
import stat
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from io import BufferedIOBase
from pathlib import Path
from typing import BinaryIO, cast

from xopen import xopen

from visitprofiles.errors import UserError
from visitprofiles.settings import LogSettings
from visitprofiles.sources.blocks import BLOCK_BYTES, Blocks
from visitprofiles.sources.file_reader import FileReader
from visitprofiles.tables.files import PARQUET_START

STANDARD_INPUT = Path("-")

_PAUSE_SECONDS = 0.05
"""A pipe that is silent this long has its lines parsed without waiting for a full block."""
_COMPRESSED = (b"\x1f\x8b", b"BZh", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd")
_PIECE_BYTES = 1 << 18
"""Decompressed at a time, and so the most that is lost before a damaged place."""
_log = logging.getLogger(__name__)


def open_log(path: Path) -> BinaryIO:
    """Open by descriptor: the content tells the compression, and a name could mislead."""
    try:
        return os.fdopen(os.dup(0) if path == STANDARD_INPUT else os.open(path, os.O_RDONLY), "rb")
    except OSError as error:
        if path.is_dir():
            advice = f"Name the files in it, such as {path}/*."
            raise UserError(f"{path} is a folder. {advice}") from None
        raise UserError(f"Cannot read {path}: {error.strerror}.") from None


def is_archive(path: Path) -> bool:
    """Whether a file is compressed or Parquet, so that no line can be added to it."""
    if not path.is_file():
        return False
    with open_log(path) as file:
        return file.read(8).startswith((*_COMPRESSED, PARQUET_START))


def read_lines(
    paths: Sequence[Path],
    progress: Callable[[int], object] | None = None,
    settings: LogSettings | None = None,
    explain: Callable[[Path, str], object] | None = None,
) -> Iterator[list[bytes]]:
    """Yield batches for the parser, each one block of whole lines. `-` is standard input.

    `progress` is told how many more bytes of the files, as stored, have been read. With `settings`,
    the rows of tables become lines, and `explain` is told which columns were read as what.
    """
    progress = progress or (lambda count: None)
    for path in paths:
        told = partial(explain, path) if explain else None
        reader = FileReader(str(path), settings, told) if settings else Blocks()
        with open_log(path) as file:
            if isinstance(reader, FileReader) and _is_parquet_file(file):
                yield from ([block] for block in reader.parquet(file))
                progress(os.fstat(file.fileno()).st_size)
                continue
            for data in _contents(file, path, progress):
                yield from ([block] for block in reader.add(data))
            yield from ([block] for block in reader.rest())


def check_readable(paths: Sequence[Path], settings: LogSettings) -> None:
    """Raise for a wrong name, or a table whose first rows are ambiguous, before any work."""
    for path in paths:
        if path.is_file() and path != STANDARD_INPUT:
            next(read_lines([path], settings=settings), None)
        elif not path.is_fifo():
            open_log(path).close()


def has_data(pipe: BinaryIO, within_seconds: float) -> bool:
    """Whether a read would not block. `select` would fail on a descriptor past 1023."""
    poll = select.poll()
    poll.register(pipe, select.POLLIN)
    return bool(poll.poll(within_seconds * 1000))


def _is_on_disk(file: BinaryIO) -> bool:
    """`seekable` won't do: on Windows it is true of pipes."""
    return stat.S_ISREG(os.fstat(file.fileno()).st_mode)


def _is_parquet_file(file: BinaryIO) -> bool:
    """polars reads by the descriptor, so that must be put back where it was."""
    if not _is_on_disk(file):
        return False
    start = os.read(file.fileno(), len(PARQUET_START))
    os.lseek(file.fileno(), -len(start), os.SEEK_CUR)
    return start == PARQUET_START


def _has_paused(file: BinaryIO) -> bool:
    """Whether a pipe has nothing more for now, so that what came should not wait for more."""
    return hasattr(select, "poll") and not (_is_on_disk(file) or has_data(file, _PAUSE_SECONDS))


def _contents(file: BinaryIO, path: Path, progress: Callable[[int], object]) -> Iterator[bytes]:
    """Yield the decompressed bytes, up to any damage."""
    pieces: list[bytes] = []
    size = reported = 0
    try:
        with xopen(file, "rb", threads=0) as reader:
            most = BLOCK_BYTES if reader is file else _PIECE_BYTES
            while piece := cast(BufferedIOBase, reader).read1(most):
                pieces.append(piece)
                size += len(piece)
                position = file.tell() if _is_on_disk(file) else reported + len(piece)
                progress(position - reported)
                reported = position
                if size >= BLOCK_BYTES or _has_paused(file):
                    yield b"".join(pieces)
                    pieces, size = [], 0
    except Exception as error:  # Each codec has errors of its own, with no common base.
        _log.warning("%s is damaged or cut short (%s). Using the lines before that.", path, error)
    if pieces:
        yield b"".join(pieces)
