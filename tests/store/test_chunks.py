import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.views import views_of
from visitprofiles.archive import NewerFormatError
from visitprofiles.store import decode_chunks, encode_chunk

ROWS = st.tuples(st.integers(0, 2**64 - 1), st.integers(0, 2**45), st.text(), st.integers(0, 2))


@given(st.lists(st.lists(ROWS, max_size=8), max_size=5))
def test_chunks_give_back_their_rows(parts):
    chunks = [encode_chunk(views_of(rows), 3, 99) for rows in parts]
    views, headers = decode_chunks(chunks, pl.Categories.random())
    assert views.rows() == [row for rows in parts for row in rows]
    assert headers == [(3, len(rows), 99) for rows in parts]


def test_a_newer_chunk_is_refused():
    with pytest.raises(NewerFormatError, match="window has format version 2"):
        decode_chunks([b"\x02 anything"], pl.Categories.random())
