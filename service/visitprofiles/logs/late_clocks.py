"""Finds the servers whose log times run behind, by a lag that holds steady as lines arrive.

A backlog or a replay is late too, but its lag keeps changing.
"""

from collections import Counter

import numpy as np
import polars as pl

from visitprofiles.arrays import Ints
from visitprofiles.clock import MINUTE_MS

_MIN_LAG_MINUTES = 5
"""Shippers' buffers and slow requests account for less."""
_SAMPLE, _TICK_SAMPLE = 256, 4096
"""Lines looked at in each batch, and in each tick."""
_TICK_MS, _TICKS = 10_000, 60
"""Arrivals are grouped in ticks, of which the latest that had lines are kept."""
_MIN_TICKS, _MIN_SHARE = 3, 0.05
"""A lag is steady once it has this share of the lines in so many ticks, and in a tenth of all."""
_ZONE_STEP_MS, _MAX_ZONE_MS = 30 * MINUTE_MS, 26 * 60 * MINUTE_MS
_REMEDY = (
    "If the log's times name no zone, give it with --time-zone, which must then suit every server. "
    "Otherwise set the server's clock, or see whether the shipper holds lines back."
)


class LateClocks:
    def __init__(self) -> None:
        self._ticks: dict[int, Counter[int]] = {}
        """By tick of arrival, the lines by minutes of lag. All that are on time count as 0."""
        self.lags_ms: tuple[int, ...] = ()
        """The steady lags, each rounded down to a minute."""
        self._is_partial = False
        self._tick = self._sampled = 0
        """The latest tick, and how many of its lines were looked at."""

    def note(self, times_ms: Ints, arrivals_ms: Ints, now_ms: int = 0) -> None:
        """A negative time of arrival stands for `now_ms`."""
        times_ms, arrivals_ms = sample_of(times_ms), sample_of(arrivals_ms)
        arrivals_ms = np.where(arrivals_ms < 0, now_ms, arrivals_ms)
        minutes = (arrivals_ms - times_ms) // MINUTE_MS
        minutes[minutes < _MIN_LAG_MINUTES] = 0
        if not (len(minutes) and (self._ticks or minutes.any())):
            return
        ticks = (arrivals_ms // _TICK_MS).tolist()
        if not ticks[0] == ticks[-1] == self._tick:
            self._tick, self._sampled = ticks[-1], 0
        if self._sampled > _TICK_SAMPLE:
            return
        self._sampled += len(ticks)
        for (tick, lag), count in Counter(zip(ticks, minutes.tolist(), strict=True)).items():
            self._ticks.setdefault(tick, Counter())[lag] += count
        self._ticks = {tick: self._ticks[tick] for tick in sorted(self._ticks)[-_TICKS:]}
        for tick in self._ticks.keys() & ticks:
            self._ticks[tick] = _commonest(self._ticks[tick])
        self._judge()

    def advice(self) -> tuple[str, ...]:
        if not self.lags_ms:
            return ()
        lag = _in_words(self.lags_ms[-1])
        if self._is_partial:
            return (
                f"Some lines are steadily dated {lag} earlier than the others, so the sessions "
                f"that cross servers are split. {_REMEDY}",
            )
        return (f"Lines are steadily dated {lag} before they arrive. {_REMEDY}",)

    def _judge(self) -> None:
        ticks = Counter(lag for lines in self._ticks.values() for lag in lines if lag >= 0)
        if ticks.keys() <= {0}:
            self._ticks = {}
        least = max(_MIN_TICKS, len(self._ticks) / 10)
        steady = {lag for lag, count in ticks.items() if count >= least}
        late = sorted(lag for lag in steady if lag and lag - 1 not in steady)
        self.lags_ms = tuple(lag * MINUTE_MS for lag in late)
        self._is_partial = len(late) + (0 in steady) > 1


def sample_of(lines: Ints) -> Ints:
    """Return as much of a batch as `LateClocks` looks at."""
    return lines[:: (len(lines) - 1) // _SAMPLE + 1 or 1]


def on_time(rows: pl.DataFrame, lags_ms: tuple[int, ...], now_ms: int) -> pl.DataFrame:
    """Return `rows`, with those that have just come from a late clock moved to the present."""
    time_ms = pl.col("time_ms")
    for lag_ms in lags_ms:
        is_late = (now_ms - lag_ms - time_ms).is_between(-MINUTE_MS, _MIN_LAG_MINUTES * MINUTE_MS)
        rows = rows.with_columns(time_ms + is_late.cast(pl.Int64) * lag_ms)
    return rows


def advice_on_file(newest_ms: int, written_ms: int) -> tuple[str, ...]:
    """Say if a file's last line is older than its last write by just what time zones differ by."""
    lag_ms = written_ms - newest_ms
    if not (_ZONE_STEP_MS <= lag_ms <= _MAX_ZONE_MS and lag_ms % _ZONE_STEP_MS < MINUTE_MS / 2):
        return ()
    return (f"The newest line is dated {_in_words(lag_ms)} before it was written. {_REMEDY}",)


def _commonest(lines: Counter[int]) -> Counter[int]:
    """Keep the lags with a fair share of `lines`, and count the rest under -1."""
    least = _MIN_SHARE * lines.total()
    kept = Counter({lag: count for lag, count in lines.items() if count >= least})
    kept[-1] += lines.total() - kept.total()
    return kept


def _in_words(lag_ms: int) -> str:
    minutes = lag_ms // MINUTE_MS
    return f"{minutes} minutes" if minutes < 90 else f"{round(minutes / 60, 1):g} hours"
