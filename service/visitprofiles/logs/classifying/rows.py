"""Puts each line's verdicts together into its outcome, and its row of the views."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from visitprofiles.arrays import Bools, Ints
from visitprofiles.kernels import byte_kernel
from visitprofiles.logs.classifying.cache import VERDICT, Found
from visitprofiles.logs.classifying.requests import NO_ROW
from visitprofiles.logs.outcomes import MAX_AHEAD_MS, Outcome
from visitprofiles.logs.scanning.intrinsics import folded_product
from visitprofiles.logs.scanning.lines import Lines
from visitprofiles.logs.views import IS_UNPAGED, MARKER_MS, Flag, Kind

_WORDS = VERDICT.itemsize // 8
_VIEW, _FUTURE = int(Kind.VIEW), int(Outcome.FUTURE)
_EVENT_FLAGS = int(Flag.KNOWN_PERSON | Flag.KNOWN_PAGE)
_MIXER = np.uint64(0x9E3779B97F4A7C15)


class KeptRows(NamedTuple):
    records: NDArray[np.void]
    """As VERDICT."""
    positions: Ints
    """Of each among the lines that were given."""
    oldest_ms: int
    """Of all those lines."""


def by_request(lines: Lines, read: Ints, requests: Found) -> tuple[Ints, Ints, Found]:
    """Return the outcome of each line as far as its request tells, and the lines that may be rows.

    `requests` is for the lines that were `read`, and is returned for the latter.
    """
    outcomes, rows = np.empty(len(lines), np.uint8), np.empty_like(read)
    count = _by_request(lines.kinds, requests.verdicts, requests.entries, outcomes, rows)
    return outcomes, rows[:count], requests._replace(entries=requests.entries[:count])


@byte_kernel
def _by_request(
    kinds: Ints, verdicts: NDArray[np.void], entries: Ints, outcomes: Ints, rows: Ints
) -> int:
    count = read = 0
    for line in range(len(kinds)):
        if kinds[line, 0] < 0:
            outcomes[line] = -kinds[line, 0]
        else:
            verdict = verdicts[entries[read]]
            outcomes[line], rows[count], entries[count] = verdict["outcome"], line, entries[read]
            count += verdict["kind"] != NO_ROW
            read += 1
    return count


def make_rows(
    lines: Lines, rows: Ints, found: list[Found], now_ms: int, recorded_ms: Ints, outcomes: Ints
) -> KeptRows:
    """Return the views, and the first of each marker. Views that are refused get new `outcomes`.

    `found` has the verdicts on the requests, clients and referrers of `rows`. `recorded_ms` is each
    item's Kafka timestamp or a negative number, and may be empty.
    """
    records, positions = np.empty(len(rows), VERDICT), np.empty(len(rows), np.int64)
    parts = [array for each in found for array in (each.entries, each.verdicts.view(np.uint64))]
    seen = np.zeros(2 << len(rows).bit_length(), np.uint64)
    given = rows, lines.places, lines.stamps, lines.is_event, now_ms, recorded_ms
    made = seen, records.view(np.uint64), records, positions, outcomes
    count, oldest_ms = _make_rows(*given, *parts, *made)  # type: ignore[call-arg, arg-type]
    return KeptRows(records[:count], positions[:count], oldest_ms)


@byte_kernel
def _make_rows(
    lines: Ints,
    places: Ints,
    stamps: Ints,
    is_event: Bools,
    now_ms: int,
    recorded_ms: Ints,
    requests: Ints,
    request_words: Ints,
    clients: Ints,
    client_words: Ints,
    referrers: Ints,
    referrer_words: Ints,
    seen: Ints,
    words: Ints,
    records: NDArray[np.void],
    positions: Ints,
    outcomes: Ints,
) -> tuple[int, int]:
    """`words` is the memory of `records`. `seen` is a hash table of the markers' digests."""
    count, oldest_ms, mask = 0, 2**62, len(seen) - 1
    for position in range(len(lines)):
        line, row, to = lines[position], records[count], count * _WORDS
        request, client = requests[position] * _WORDS, clients[position] * _WORDS
        referrer = referrers[position] * _WORDS
        for word in range(_WORDS):
            words[np.uintp(to + word)] = (
                request_words[np.uintp(request + word)]
                | client_words[np.uintp(client + word)]
                | referrer_words[np.uintp(referrer + word)]
            )
        time_ms, latest_ms = stamps[line] >> 1, now_ms
        if len(recorded_ms) and 0 < recorded_ms[places[line, 2]] < now_ms:
            latest_ms = recorded_ms[places[line, 2]]
        if time_ms < oldest_ms:
            oldest_ms = time_ms
        if row["refusal"] or time_ms > latest_ms + MAX_AHEAD_MS:
            if row["kind"] == _VIEW:
                outcomes[line] = row["refusal"] or _FUTURE
            continue
        is_unpaged = IS_UNPAGED[row["kind"]]
        row["time_ms"] = time_ms - (time_ms % MARKER_MS if is_unpaged and not row["goal"] else 0)
        if row["tagged"]:
            row["channel"] = row["tagged"]
        if is_event[line]:
            row["flags"] |= _EVENT_FLAGS
        if is_unpaged:
            digest = _MIXER
            for word in range(1, _WORDS):
                digest = folded_product(digest ^ words[np.uintp(to + word)], _MIXER)
            slot = np.intp(digest >> np.uint64(8)) & mask
            while seen[slot] and seen[slot] != digest:
                slot = (slot + 1) & mask
            if seen[slot]:
                continue
            seen[slot] = digest
        positions[count] = position
        count += 1
    return count, oldest_ms
