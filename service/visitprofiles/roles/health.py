"""Whether a process's loops are turning, and whether what they depend on answers."""

import logging
import time
from collections.abc import Callable
from typing import Literal, TypeAlias

from visitprofiles.roles.metrics import Metrics

Dependency: TypeAlias = Literal["kafka", "store"]

_REMINDER_SECONDS = 60
_log = logging.getLogger(__name__)


class Health:
    def __init__(self, metrics: Metrics, clock: Callable[[], float] = time.monotonic) -> None:
        self._metrics = metrics
        self._clock = clock
        self._deadlines: dict[str, float] = {}
        self._outages: dict[Dependency, float] = {}
        """When each current outage was last logged."""

    def beat(self, loop: str, within_seconds: float) -> None:
        """Promise that `loop` will beat again within a time. Waiting out an outage counts."""
        self._deadlines[loop] = self._clock() + within_seconds

    def stuck_loops(self) -> list[str]:
        return [loop for loop, deadline in self._deadlines.items() if self._clock() > deadline]

    def is_up(self, dependency: Dependency) -> bool:
        return dependency not in self._outages

    def up(self, dependency: Dependency) -> None:
        self._metrics.dependency_up.labels(dependency).set(1)
        self._metrics.dependency_errors.labels(dependency)
        if self._outages.pop(dependency, None) is not None:
            _log.info("It answers again.", extra={"dependency": dependency})

    def down(self, dependency: Dependency, error: Exception) -> None:
        self._metrics.dependency_up.labels(dependency).set(0)
        self._metrics.dependency_errors.labels(dependency).inc()
        logged = self._outages.get(dependency)
        if logged is None or self._clock() - logged > _REMINDER_SECONDS:
            self._outages[dependency] = self._clock()
            _log.warning("%s. Trying again.", error, extra={"dependency": dependency})
