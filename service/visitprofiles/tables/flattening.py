"""Takes the wanted columns out of frames and objects, however they are nested.

A nested column gets a dotted name. Structs, lists of keys and values, and JSON in text all nest.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain
from typing import Any, Protocol

import polars as pl

from visitprofiles.tables.json_entries import decode_json

_MAX_KEYS = 100
"""Wanted keys of one object. Only endless spellings of a name make more: the commonest count."""


class Wanted(Protocol):
    def includes(self, name: str) -> bool: ...

    def may_lie_within(self, name: str) -> bool: ...


def needed(names: Sequence[str], wanted: Wanted) -> list[str]:
    return [name for name in names if wanted.includes(name) or wanted.may_lie_within(name)]


def of_frame(frame: pl.DataFrame, wanted: Wanted, prefix: str = "") -> Iterator[pl.Series]:
    for column in frame:
        name, dtype = prefix + column.name, column.dtype
        if wanted.may_lie_within(name):
            if isinstance(dtype, pl.Struct):
                yield from of_frame(column.struct.unnest(), wanted, f"{name}.")
                continue
            if isinstance(dtype, pl.List) and _is_pair(dtype.inner):
                yield from _of_pairs(column, wanted, f"{name}.")
                continue
            is_json = dtype == pl.String and column.str.starts_with("{").any()
            if is_json or dtype.is_nested() or dtype == pl.Object:
                yield from _of_values(column.to_list(), wanted, name)
                continue
        if wanted.includes(name) and not dtype.is_nested():
            yield column.alias(name)


def _is_pair(dtype: object) -> bool:
    return isinstance(dtype, pl.Struct) and [it.name for it in dtype.fields] == ["key", "value"]


def _of_pairs(column: pl.Series, wanted: Wanted, prefix: str) -> Iterator[pl.Series]:
    """Of a map, or of Google Analytics' parameters, whose value is in one field for each type."""
    pairs = column.to_frame("pair").with_row_index().explode("pair").unnest("pair")
    value = pl.col("value")
    if isinstance(pairs["value"].dtype, pl.Struct):
        value = pl.coalesce(value.struct.unnest().cast(pl.String))
    for key in pairs["key"].drop_nulls().unique(maintain_order=True):
        if wanted.includes(name := f"{prefix}{key}"):
            rows, values = pairs.filter(key=key).select("index", value=value.cast(pl.String))
            yield (
                pl.Series(name, dtype=pl.String)
                .extend_constant(None, len(column))
                .scatter(rows, values)
            )


def of_objects(
    objects: Sequence[dict[str, Any]], wanted: Wanted, prefix: str = ""
) -> Iterator[pl.Series]:
    keys = [
        it for it in dict.fromkeys(chain.from_iterable(objects)) if needed([prefix + it], wanted)
    ]
    if len(keys) > _MAX_KEYS:
        keys = sorted(keys, key=Counter(chain.from_iterable(objects)).__getitem__, reverse=True)
    for key in keys[:_MAX_KEYS]:
        yield from _of_values([each.get(key) for each in objects], wanted, prefix + key)


def _of_values(values: list[Any], wanted: Wanted, name: str) -> Iterator[pl.Series]:
    name = name.encode(errors="replace").decode()  # JSON can hold half of a surrogate pair.
    types = set(map(type, values)) - {type(None)}
    is_nested = bool(types & {dict, list})
    if types != {str}:
        texts = [None if isinstance(it, dict | list | None) else str(it) for it in values]
    else:
        texts = values
    try:
        column = pl.Series(name, texts, pl.String)
    except (UnicodeError, TypeError):
        column = pl.Series(name, [it and it.encode(errors="replace").decode() for it in texts])
    if wanted.may_lie_within(name) and (is_nested or column.str.starts_with("{").any()):
        yield from of_objects([_as_object(value) for value in values], wanted, f"{name}.")
    if wanted.includes(name):
        yield column


def _as_object(value: Any) -> dict[str, Any]:
    if isinstance(value, str):
        with suppress(ValueError, RecursionError):
            value = decode_json(value)[0]
    if isinstance(value, list):
        pairs = (it for it in value if isinstance(it, dict) and isinstance(it.get("key"), str))
        return {pair["key"]: _typed_value(pair.get("value")) for pair in pairs}
    return value if isinstance(value, dict) else {}


def _typed_value(value: object) -> object:
    return next(filter(None, value.values()), None) if isinstance(value, dict) else value


def of_pandas(frame: Any, wanted: Wanted) -> Iterator[pl.Series]:
    """polars' own conversion needs pyarrow, and fails on a column of mixed types."""
    for name, column in frame.items():
        if not needed([name := str(name)], wanted):
            continue
        if column.dtype.kind == "M" and hasattr(column.dt, "tz"):
            is_aware = column.dt.tz is not None
            naive = column.dt.tz_convert("UTC").dt.tz_localize(None) if is_aware else column
            times = pl.Series(name, naive.to_numpy("datetime64[us]"))
            yield times.dt.replace_time_zone("UTC") if is_aware else times
        else:
            values = column.astype(object).where(column.notna(), None).tolist()
            yield from _of_values(values, wanted, name)
