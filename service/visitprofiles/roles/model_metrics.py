"""Metrics read from the current model when scraped, so that what is unknown or gone is absent."""

from collections.abc import Callable, Iterable, Iterator
from operator import attrgetter
from typing import NamedTuple, TypeAlias

from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from visitprofiles.recommend import Model

_Samples: TypeAlias = Iterable[tuple[object, float | None]]
"""Values, each with its label's value."""


class ModelGauge(NamedTuple):
    name: str
    text: str
    label: str | None
    read: Callable[[Model], _Samples]


def _whole(name: str, text: str, path: str) -> ModelGauge:
    return ModelGauge(name, text, None, lambda model: [(None, attrgetter(path)(model))])


def _per_run(field: str, text: str, unit: str = "") -> ModelGauge:
    def read(model: Model) -> _Samples:
        return ((run.algorithm, getattr(run, field)) for run in model.message.runs)

    return ModelGauge(f"algorithm_{field}{unit}", text, "algorithm", read)


def _per_profile(field: str, text: str, unit: str = "") -> ModelGauge:
    def read(model: Model) -> _Samples:
        return ((profile.id, getattr(profile, field)) for profile in model.message.profiles)

    return ModelGauge(f"profile_{field}{unit}", text, "profile", read)


def _validity(field: str, text: str) -> ModelGauge:
    return _whole(f"validity_{field}", text, f"message.validity.{field}")


def _time(name: str, text: str, path: str) -> ModelGauge:
    def read(model: Model) -> _Samples:
        time = attrgetter(path)(model.message)
        return [(None, time and time.timestamp())]

    return ModelGauge(f"{name}_timestamp_seconds", text, None, read)


GAUGES = (
    _time("model_created", "When the model was made. Its age is `time()` less this.", "created_at"),
    ModelGauge(
        "model_profiles", "Profiles in the model.", None, lambda m: [(0, len(m.message.profiles))]
    ),
    _whole("model_unassigned_ratio", "Sessions in no profile.", "message.unassigned_share"),
    _whole("model_drift_ratio", "Sessions that changed profile.", "message.drift"),
    _whole(
        "model_live_hit_ratio", "Later views that the last model had in its top 5.", "live_hit_rate"
    ),
    _time("window_end", "The newest event time in the window.", "window.end"),
    _whole("window_sessions", "Sessions in the window.", "message.window.sessions"),
    _whole("window_page_views", "Page views in the window.", "message.window.page_views"),
    _whole("window_sampling_ratio", "Visitors that it holds.", "message.window.sampling_rate"),
    _validity("valid", "The verdict: 1 valid, 0 invalid, absent if unknown."),
    _validity("chi_square", "Pearson's statistic of profiles by categories."),
    _validity("degrees_of_freedom", "Its degrees of freedom."),
    _validity("p_value", "Its p-value."),
    _validity("critical_value", "Its critical value."),
    _validity("cramers_v", "Cramér's V of the same table."),
    _validity("effect_size", "The effect size that the verdict rests on."),
    _validity("effect_threshold", "What the effect size must exceed."),
    _validity("silhouette", "Fuzzy silhouette, from -1 to 1."),
    _per_profile("share", "A profile's share of the window's sessions.", "_ratio"),
    _per_profile("recent_share", "Its share of the last half hour's sessions.", "_ratio"),
    _per_profile("intra_distance", "Mean dissimilarity within it: lower is more cohesive."),
    _per_profile("inter_distance", "Mean dissimilarity to other profiles."),
    _per_run("objective", "What an algorithm minimises, per session."),
    _per_run("iterations", "Its iterations."),
    _per_run("warm_started", "Whether it started from its previous medoids."),
    _per_run("profiles", "The profiles that it found."),
    _per_run("unassigned_share", "Sessions that it put in no profile.", "_ratio"),
    _per_run("chi_square", "Pearson's statistic for its profiles."),
    _per_run("cramers_v", "Cramér's V for its profiles."),
    ModelGauge(
        "algorithm_duration_seconds",
        "The time that its clustering took.",
        "algorithm",
        lambda model: model.profiles.seconds.items(),
    ),
)


class ModelCollector(Collector):
    def __init__(self, model: Callable[[], Model | None]) -> None:
        self._model = model

    def collect(self) -> Iterator[GaugeMetricFamily]:
        if (model := self._model()) is None:
            return
        for name, text, label, read in GAUGES:
            family = GaugeMetricFamily(f"visitprofiles_{name}", text, labels=[label] * bool(label))  # type: ignore[list-item]
            for key, value in read(model):
                if value is not None:
                    family.add_metric([str(key)], float(value))
            if family.samples:
                yield family
