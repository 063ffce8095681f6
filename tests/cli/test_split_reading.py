"""Long logs are parsed in stretches by several processes, and give what one process would."""

import gzip
import os
import sys
from itertools import pairwise

import pytest

from tests.support.log_lines import NOON_MS, Hit, combined
from visitprofiles.analysis.parsing import NothingRecognised, parse_all
from visitprofiles.cli import split_reading
from visitprofiles.cli.reading import read_views
from visitprofiles.errors import UserError
from visitprofiles.settings import Settings
from visitprofiles.sources.files import read_lines
from visitprofiles.sources.stretches import read_stretch

SETTINGS = Settings(visitor_key="a key that is long enough", goal=["last=/9"])
LOG = "".join(combined(Hit(f"/{n}", time_ms=NOON_MS + n)) + "\n" for n in range(12))
W3C = "#Fields: date time c-ip cs-method cs-uri-stem sc-status\n" + 40 * (
    "2020-01-01 10:00:00 203.0.113.9 GET /w3c 200\n"
)
TABLE = "time,url,visitor\n" + "".join(f"2025-03-01T10:00:{n},/table,a\n" for n in range(10, 60))
FILES = {
    "plain": LOG.encode(),
    "empty": b"",
    "CRLF, with no last line end": LOG.replace("\n", "\r\n").strip().encode(),
    "CR": LOG.replace("\n", "\r").encode(),
    "UTF-16": LOG.encode("utf-16"),
    "gzip": gzip.compress(LOG.encode(), 0),
    "W3C": W3C.encode(),
    "table": TABLE.encode(),
}


def written(folder, *contents):
    paths = [folder / f"{number}.log" for number in range(len(contents))]
    return paths, [path.write_bytes(data) for path, data in zip(paths, contents, strict=True)]


def statuses(paths):
    return [(path, path.stat()) for path in paths]


def lines_of(batches):
    return b"\n".join(block for batch in batches for block in batch).split()


@pytest.fixture
def split(monkeypatch):
    monkeypatch.setattr(split_reading, "_BYTES_EACH", 100)
    monkeypatch.setattr(split_reading, "_HEAD_START_BYTES", 0)
    monkeypatch.setattr(os, "cpu_count", lambda: 2)


@pytest.mark.parametrize("kind", FILES)
def test_stretches_hold_each_line_once_wherever_they_are_cut(kind, tmp_path, monkeypatch):
    monkeypatch.setattr("visitprofiles.sources.stretches.BLOCK_BYTES", 400)
    paths, sizes = written(tmp_path, FILES[kind], LOG.encode())
    expected, line_end = lines_of(read_lines(paths, settings=SETTINGS)), LOG.index("\n")
    for cuts in [(1, 2), (line_end, line_end + 1), (300, sizes[0] + 301), (sizes[0], sizes[0] + 1)]:
        bounds = pairwise([0, *cuts, sum(sizes)])
        stretches = [read_stretch(statuses(paths), *each, SETTINGS, int) for each in bounds]
        assert lines_of(batch for stretch in stretches for batch in stretch) == expected


def test_a_stretch_that_meets_a_later_w3c_header_is_refused(tmp_path):
    paths, (size,) = written(tmp_path, (200 * LOG + W3C).encode())
    with pytest.raises(UserError, match="W3C header"):
        list(read_stretch(statuses(paths), 0, size - 200, SETTINGS, int))


@pytest.mark.parametrize("is_renamed", [True, False])
def test_a_stretch_of_a_file_that_has_been_rotated_is_refused(is_renamed, tmp_path):
    (path,), (size,) = written(tmp_path, LOG.encode())
    files = statuses([path])
    if is_renamed:
        path.rename(tmp_path / "old.log")
    path.write_text(LOG * is_renamed)
    with pytest.raises(UserError, match="rotated"):
        list(read_stretch(files, 100, size, SETTINGS, int))


def test_two_processes_give_the_rows_of_one(split, tmp_path):
    paths, _ = written(tmp_path, FILES["plain"], FILES["gzip"], FILES["table"])
    with split_reading.split_parser(paths, SETTINGS) as parse:
        parsed = parse(lambda size: None)
    whole = parse_all(read_lines(paths, settings=SETTINGS), SETTINGS)
    assert parsed.views.equals(whole.views) and parsed.outcomes == whole.outcomes


@pytest.mark.parametrize(("kept", "sentences"), [("^/first", 0), ("^/typo", 1)])
def test_advice_is_on_all_stretches_together(kept, sentences, split, tmp_path):
    long = combined(Hit("/first?" + 3000 * "a")).encode() + b"\n"
    paths, _ = written(tmp_path, long + 20 * FILES["plain"])
    with split_reading.split_parser(paths, Settings(include_pages=[kept])) as parse:
        assert len(parse(lambda size: None).advice) == sentences


@pytest.mark.parametrize("program", ["false", "/no/such/python"])
def test_the_files_are_read_whole_if_the_other_process_fails(program, split, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "executable", program)
    paths, _ = written(tmp_path, FILES["plain"])
    assert read_views(paths, SETTINGS).outcomes == {"page_view": 12}


def test_a_long_file_in_no_format_gets_the_usual_message(split, tmp_path):
    paths, _ = written(tmp_path, b"no log at all\n" * 100)
    with pytest.raises(NothingRecognised, match="no log at all"):
        read_views(paths, SETTINGS)
