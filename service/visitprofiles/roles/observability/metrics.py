"""The metrics of one process. Those that describe the model are in `model_metrics`."""

from collections.abc import Callable
from importlib.metadata import version
from platform import python_version

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    ProcessCollector,
    disable_created_metrics,
)

from visitprofiles.model import Model
from visitprofiles.roles.observability.lookup_metrics import LookupMetrics
from visitprofiles.roles.observability.model_metrics import ModelCollector

_QUICK_SECONDS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1)
_SLOW_SECONDS = (0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120)


class Metrics:
    """Every gauge has a label, so that it is absent, and not 0, until it has a value."""

    def __init__(self, model: Callable[[], Model | None]) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self.registry = CollectorRegistry()
        self.registry.register(ModelCollector(model))
        ProcessCollector(registry=self.registry)

        build = self._gauge("build_info", "1, with the versions that run.", "version", "python")
        build.labels(version("visitprofiles"), python_version()).set(1)
        self.role = self._gauge("role", "1 for each role of this process.", "role", "site")
        self.dependency_up = self._gauge(
            "dependency_up",
            "Whether `kafka`, `store` or `catalogue` worked when last used.",
            "dependency",
        )
        self.dependency_errors = self._counter(
            "dependency_errors", "Failed attempts to use `kafka` or `store`.", "dependency"
        )
        self.damaged_records = self._counter(
            "damaged_records",
            "Stored records that could not be read: a `model`, a `chunk` or a `ledger` field.",
            "kind",
        )
        self.loop_delay_seconds = self._histogram(
            "event_loop_delay_seconds", "How late a timer on the event loop fires.", _QUICK_SECONDS
        )

        self.lines = self._counter("lines", "Log lines stored, each under one outcome.", "outcome")
        self.lag = self._gauge(
            "consumer_lag_records", "Records not yet read from a partition.", "partition"
        )
        self.newest_view = self._gauge(
            "newest_view_timestamp_seconds", "Newest event time read from a partition.", "partition"
        )
        self.lost_records = self._counter(
            "lost_records", "Records that Kafka deleted before they were read."
        )
        self.topic_resets = self._counter(
            "topic_resets", "Partitions found recreated or truncated."
        )
        self.rewinds = self._counter(
            "rewinds", "Times that the stored offsets were not the expected ones."
        )

        self.lease_held = self._gauge(
            "lease_held", "Whether this process is the one that makes models.", "lease"
        )
        self.reclustering_seconds = self._histogram(
            "reclustering_duration_seconds", "From stored window to stored model.", _SLOW_SECONDS
        )
        self.reclustering_failures = self._counter(
            "reclustering_failures", "Reclusterings that raised an error."
        )
        self.oversized_models = self._counter(
            "oversized_models", "Times that the profiles topic refused a model for its size."
        )
        self.published_models = self._counter(
            "published_models", "Models sent to the profiles topic."
        )
        self.backfilled_sessions = self._counter(
            "backfilled_sessions", "Sessions from before the window added to the daily history."
        )
        self.sent_sessions = self._counter(
            "sent_sessions", "Sessions that the sessions topic has acknowledged."
        )
        self.unsent_sessions = self._gauge(
            "unsent_sessions", "Sessions waiting to be sent to the sessions topic.", "topic"
        )
        self.lost_sessions = self._counter(
            "lost_sessions", "Sessions dropped unsent in a long outage of the sessions topic."
        )

        self.catalogue_reads = self._counter(
            "catalogue_reads",
            "Reads of the catalogue: `changed`, `unchanged` or `failed`.",
            "result",
        )
        self.catalogue_pages = self._gauge(
            "catalogue_pages", "Pages in the last good catalogue.", "available"
        )

        self.lookups = LookupMetrics(_QUICK_SECONDS)
        self.registry.register(self.lookups)

    def _counter(self, name: str, text: str, *labels: str) -> Counter:
        return Counter(name, text, labels, "visitprofiles", registry=self.registry)

    def _gauge(self, name: str, text: str, *labels: str) -> Gauge:
        return Gauge(name, text, labels, "visitprofiles", registry=self.registry)

    def _histogram(self, name: str, text: str, buckets: tuple[float, ...]) -> Histogram:
        return Histogram(name, text, (), "visitprofiles", registry=self.registry, buckets=buckets)
