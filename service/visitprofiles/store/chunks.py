"""The stored form of a run of page views: a header, then compressed columns.

A quiet site writes many tiny chunks, so they are decoded together, with little work for each.
"""

import struct
from collections.abc import Sequence
from typing import NamedTuple

import cramjam
import numpy as np
import orjson
import polars as pl

from visitprofiles.archive import NewerFormatError

_VERSION = 1
_HEADER = struct.Struct("<BBIq")
_COLUMNS = {"visitor": "<u8", "time_ms": "<i8", "page": "<u4", "kind": "u1"}
_WIDTHS = [np.dtype(dtype).itemsize for dtype in _COLUMNS.values()]


class Chunk(NamedTuple):
    """What a chunk's header says."""

    level: int
    """The chunk holds one visitor in 2 ** level."""
    rows: int
    newest_ms: int


def encode_chunk(views: pl.DataFrame, level: int, newest_ms: int) -> bytes:
    """Return `views` as a chunk. `newest_ms` is the newest time among them before sampling."""
    pages = views["page"].unique(maintain_order=True)
    coded = views.with_columns(pl.col("page").cast(pl.Enum(pages)).to_physical())
    columns = [coded[name].to_numpy().astype(dtype).tobytes() for name, dtype in _COLUMNS.items()]
    body = cramjam.zstd.compress(b"".join([*columns, orjson.dumps(pages.to_list())]), level=1)
    return _HEADER.pack(_VERSION, level, len(views), newest_ms) + bytes(body)


def decode_chunks(
    chunks: Sequence[bytes], categories: pl.Categories
) -> tuple[pl.DataFrame, list[Chunk]]:
    """Return the views of all `chunks`, with pages coded in `categories`, and their headers."""
    headers = [_header(chunk) for chunk in chunks]
    parts: list[list[memoryview]] = [[] for _ in _COLUMNS]
    pages: list[str] = []
    first_codes = []
    for chunk, header in zip(chunks, headers, strict=True):
        rest = memoryview(bytes(cramjam.zstd.decompress(chunk[_HEADER.size :])))
        for part, width in zip(parts, _WIDTHS, strict=True):
            part.append(rest[: header.rows * width])
            rest = rest[header.rows * width :]
        first_codes.append(len(pages))
        pages += orjson.loads(rest)

    columns = {
        name: np.frombuffer(b"".join(part), dtype)
        for (name, dtype), part in zip(_COLUMNS.items(), parts, strict=True)
    }
    rows = np.array([header.rows for header in headers], np.intp)
    codes = columns["page"] + np.repeat(np.array(first_codes, np.uint32), rows)
    page = pl.Series(pages, dtype=pl.String).cast(pl.Categorical(categories)).gather(codes)
    return pl.DataFrame({**columns, "page": page}), headers


def _header(chunk: bytes) -> Chunk:
    if chunk[0] > _VERSION:
        raise NewerFormatError("window", chunk[0], _VERSION)
    return Chunk(*_HEADER.unpack_from(chunk)[1:])
