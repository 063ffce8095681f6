"""Counts lookups in plain numbers. The client's own metrics take locks, at a twentieth of each."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import Literal, TypeAlias, get_args

from prometheus_client.core import CounterMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector

AnswerSource: TypeAlias = Literal[
    "session", "pages", "popular", "store_unavailable", "no_model", "no_catalogue"
]


class LookupMetrics(Collector):
    """Only the event loop's thread may count."""

    def __init__(self, bounds_seconds: Sequence[float]) -> None:
        self._bounds = [*map(float, bounds_seconds)]
        self._in_bucket, self._seconds = [0] * (len(self._bounds) + 1), 0.0
        self._by_source = dict.fromkeys(get_args(AnswerSource), 0)
        self.by_visitor = [0, 0]
        """How many did not find their visitor, and how many did."""

    @property
    def total(self) -> int:
        return sum(self._in_bucket)

    def count(self, source: AnswerSource, seconds: float) -> None:
        self._by_source[source] += 1
        self._in_bucket[bisect_left(self._bounds, seconds)] += 1
        self._seconds += seconds

    def collect(self) -> Iterator[Metric]:
        buckets = zip([*map(str, self._bounds), "+Inf"], accumulate(self._in_bucket), strict=True)
        name, text = "visitprofiles_lookup_duration_seconds", "Time to answer a lookup."
        yield HistogramMetricFamily(name, text, [*buckets], self._seconds)
        yield _counter("lookups", "Lookups, by what answered them.", "source", self._by_source)
        found = dict(zip(("false", "true"), self.by_visitor, strict=True))
        text = "Lookups by visitor. `found` is `true` or `false`."
        yield _counter("visitor_lookups", text, "found", found)


def _counter(name: str, text: str, label: str, counts: dict[str, int]) -> Metric:
    family = CounterMetricFamily(f"visitprofiles_{name}", text, labels=[label])
    for value, count in counts.items():
        family.add_metric([value], count)
    return family
