"""A catalogue's pages, held as columns.

As Python objects, each full garbage collection would stall lookups for a millisecond with each
thousand of them.
"""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any, NamedTuple, Self

import orjson
import polars as pl

_ROWS_AT_ONCE = 1000


class ListedPage(NamedTuple):
    page: str
    link: str
    """The same without `--rewrite-pages`, whose results need not be real URLs."""
    title: str | None
    image: str | None
    available: bool
    pin: float
    """Its place among the pinned pages, or 0."""
    tags: tuple[str, ...]
    fields: dict[str, Any]


_SCHEMA = pl.Schema(
    dict.fromkeys(ListedPage._fields, pl.String())
    | {"available": pl.Boolean(), "pin": pl.Float64(), "fields": pl.Binary()}
)


class Entries:
    """`table` has a column for each field. Tags are lines, and the other columns are JSON."""

    def __init__(self, table: pl.DataFrame) -> None:
        self.table = table.rechunk()

    @classmethod
    def of(cls, pages: Iterable[ListedPage]) -> Self:
        rows = ((*it[:-2], "\n".join(it.tags), orjson.dumps(it.fields)) for it in pages)
        parts = [pl.DataFrame(schema=_SCHEMA)]
        while part := [*islice(rows, _ROWS_AT_ONCE)]:
            parts.append(pl.DataFrame([*map(list, zip(*part, strict=True))], _SCHEMA, orient="col"))
        return cls(pl.concat(parts))

    def __len__(self) -> int:
        return self.table.height

    def __getitem__(self, place: int) -> ListedPage:
        return _page_of(self.table.row(place))

    def __iter__(self) -> Iterator[ListedPage]:
        return map(_page_of, self.table.iter_rows())


def _page_of(row: tuple[Any, ...]) -> ListedPage:
    *plain, tags, fields = row
    return ListedPage._make([*plain, tuple(tags.splitlines()), orjson.loads(fields)])
