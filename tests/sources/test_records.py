"""Our reader of record batches, against aiokafka's."""

import contextlib
import struct
import zlib

import pytest
from aiokafka.errors import CorruptRecordException
from aiokafka.record.default_records import DefaultRecordBatch, DefaultRecordBatchBuilder
from hypothesis import given
from hypothesis import strategies as st

from tests.support.log_lines import NOW_MS, Hit, combined
from visitprofiles.logs import LogParser
from visitprofiles.settings import LogSettings
from visitprofiles.sources.kafka.records import RecordBuffer
from visitprofiles.sources.kafka.wire import Position, committed_batches

PAYLOADS = st.none() | st.binary(max_size=300)
RECORDS = st.lists(
    st.tuples(st.integers(0, 2**42), PAYLOADS, PAYLOADS, st.sampled_from([[], [("h", b"v")]])),
    min_size=1,
    max_size=6,
)


def read_records(batches, first_offset):
    buffer = RecordBuffer()
    buffer.add(batches, first_offset)
    return buffer.finish()


def batch_of(records, first_offset=0, codec=0, has_brokers_time=False):
    """Its offsets have gaps, as after compaction."""
    builder = DefaultRecordBatchBuilder(2, codec, False, -1, -1, -1, 1 << 20)
    for number, record in enumerate(records):
        builder.append(2 * number, *record)
    batch = bytearray(builder.build())
    batch[:8] = first_offset.to_bytes(8)
    batch[22] |= 8 * has_brokers_time
    return bytes(batch)


@given(
    st.lists(st.tuples(RECORDS, st.integers(0, 4), st.booleans()), max_size=4), st.integers(0, 30)
)
def test_records_are_those_that_aiokafka_reads(parts, start):
    batches = [batch_of(each, 2**40 + 20 * n, *rest) for n, (each, *rest) in enumerate(parts)]
    expected = [
        (record.value or b"", record.timestamp, record.offset)
        for batch in batches
        for record in DefaultRecordBatch(batch)
        if record.offset >= 2**40 + start
    ]
    assert list(zip(*read_records(batches, 2**40 + start), strict=True)) == expected


@given(RECORDS, st.data())
def test_a_damaged_batch_is_refused_or_read_within_its_bounds(records, data):
    batch = bytearray(batch_of(records))
    batch[data.draw(st.integers(57, len(batch) - 1))] = data.draw(st.integers(0, 255))
    with contextlib.suppress(CorruptRecordException):
        assert all(value in batch for value in read_records([bytes(batch)], 0).values)
    with pytest.raises(CorruptRecordException):
        read_records([batch_of(records)[:-1]], 0)


def test_messages_in_the_old_format_are_read():
    def message(offset, value):
        body = struct.pack("!bbqii", 1, 0, 99, -1, len(value)) + value
        return struct.pack("!qiI", offset, 4 + len(body), zlib.crc32(body)) + body

    answer = {"message_set": message(7, b"a") + message(8, b"b"), "aborted_transactions": None}
    batches, position = committed_batches(answer, Position(8))
    records = read_records(batches, 8)
    assert (list(zip(*records, strict=True)), position) == ([(b"b", 99, 8)], Position(9))


def test_the_parser_reads_packed_records_as_it_does_a_list_and_leaves_them_unchanged():
    values = [combined(Hit("/a")).encode(), None, b'{"log":"a\\"b"}', b"[]", b"x\ny"]
    packed = read_records([batch_of([(0, b"key", value, []) for value in values])], 0).values
    for items, expected in [(packed, values), (packed[1:4], values[1:4])]:
        ours, theirs = (LogParser(LogSettings()).parse(x, now_ms=NOW_MS) for x in (items, expected))
        assert (ours.views.rows(), ours.outcomes) == (theirs.views.rows(), theirs.outcomes)
    assert list(packed) == [value or b"" for value in values]


def test_a_damaged_partition_costs_the_others_nothing():
    first, last = (batch_of([(5, None, value, [])], 7, codec=3) for value in (b"a" * 900, b"b"))
    buffer = RecordBuffer()
    assert buffer.add([first], 0) == 1
    for damaged in (first[:-20], batch_of([(5, None, b"c", [])])[:-1]):
        with pytest.raises(CorruptRecordException):
            buffer.add([first, damaged], 0)
    assert buffer.add([last], 0) == 1
    assert list(buffer.finish().values) == [b"a" * 900, b"b"]


def test_memory_is_used_again_only_once_no_record_refers_to_it():
    def read(value):
        return read_records([batch_of([(0, None, value, [])])], 0).values

    held = [read(b"%d" % n).text[1:] for n in range(10)]
    copies, address = [it.tobytes() for it in held], read(b"a").text.ctypes.data
    assert read(b"b").text.ctypes.data == address
    assert [it.tobytes() for it in held] == copies
