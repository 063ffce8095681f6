"""Operations on whole arrays, against their slow and obvious forms."""

from itertools import product

import numpy as np
import polars as pl
import pytest

from visitprofiles.arrays import offsets_of, stable_order
from visitprofiles.logs.classifying.urls import _INDEX_FILES, page_hash, without_spelling
from visitprofiles.sessions.aliases import page_hashes, without_spellings
from visitprofiles.sessions.hash_join import positions_in
from visitprofiles.sessions.table import count_in_rows, gather_rows

RANGES = [(np.int64, -5, 5), (np.int64, -(2**63), 2**63 - 1), (np.uint64, 0, 2**64 - 1)]


def numbers(rng, size, dtype, low, high):
    """Many are equal, and many differ in their lowest bits alone."""
    few = rng.integers(low, high, 20, dtype, endpoint=True)
    return rng.choice(few, size) ^ rng.integers(0, 4, size, dtype)


@pytest.mark.parametrize(("size", "span"), list(product([0, 1, 2, 1000], RANGES)))
def test_the_order_is_numpys_stable_one(size, span):
    values = numbers(np.random.default_rng(size), size, *span)
    assert stable_order(values).tolist() == np.argsort(values, kind="stable").tolist()


@pytest.mark.parametrize(("size", "span"), list(product([0, 1, 64], RANGES)))
def test_each_wanted_number_is_found_at_its_first_position(size, span):
    wanted = numbers(np.random.default_rng(size), 200, *span)
    keys = wanted[:size].tolist()
    expected = [keys.index(it) if it in keys else -1 for it in wanted.tolist()]
    assert positions_in(wanted[:size], wanted).tolist() == expected


@pytest.mark.parametrize("size", [0, 1, 50])
def test_ragged_rows_are_gathered_and_counted_though_some_are_empty(size):
    rng = np.random.default_rng(size)
    offsets, chosen = offsets_of(rng.integers(0, 3, 20)), rng.integers(0, 20, size)
    rows = [range(offsets[row], offsets[row + 1]) for row in chosen]
    gathered, items = gather_rows(offsets, chosen)
    assert items.tolist() == [item for row in rows for item in row]
    odd = [sum(item % 2 for item in row) for row in rows]
    assert count_in_rows(gathered, items % 2 == 1).tolist() == odd


def test_a_series_of_urls_is_spelled_and_hashed_as_each_is_alone():
    parts = ["", "a.org", "www.a.org"], ["", "/é"], ["/", "/a.b", *_INDEX_FILES], ["", "?q=/", "#/"]
    urls = pl.Series(map("".join, product(*parts)))
    assert without_spellings(urls).to_list() == list(map(without_spelling, urls))
    assert page_hashes(urls).tolist() == list(map(page_hash, urls))
