"""Following files goes on after a fault."""

import asyncio
import errno
import os

import pytest

from visitprofiles.sources import LineSource
from visitprofiles.sources.tails import Tails


def test_a_file_that_fails_is_reopened_where_it_was_and_stops_no_other(
    tmp_path, monkeypatch, caplog
):
    failing, other = tmp_path / "failing.log", tmp_path / "other.log"
    failing.write_bytes(b"one\n")
    other.touch()
    tails = Tails([failing, other])
    assert tails.read() == [b"one\n"]
    failing.write_bytes(b"one\ntwo\n")
    other.write_bytes(b"other\n")
    pread = os.pread

    def fail(descriptor, *place):
        if os.path.samestat(os.fstat(descriptor), failing.stat()):
            raise OSError(errno.EIO, os.strerror(errno.EIO))
        return pread(descriptor, *place)

    with monkeypatch.context() as patch:
        patch.setattr(os, "pread", fail)
        assert [tails.read(), tails.read()] == [[b"other\n"], []]
    assert [tails.read(), tails.read()] == [[b"two\n"], []]
    assert caplog.text.count("Input/output error") == 1
    tails.close()


async def test_a_cancelled_read_loses_nothing():
    may_go_on = asyncio.Event()

    async def batches():
        await may_go_on.wait()
        yield [b"line"]

    source = LineSource(batches())
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(source.read(), 0.01)
    may_go_on.set()
    assert (await source.read()).items == [b"line"]
