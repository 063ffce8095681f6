"""A fitted model: its message, and what lookups and the next fit need."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from visitprofiles.arrays import Floats, Ints
from visitprofiles.profiles.grouping.algorithms import MedoidClassifier
from visitprofiles.profiles.grouping.inputs import DistinctSessions
from visitprofiles.profiles.grouping.partition import Partition, SessionClassifier
from visitprofiles.profiles.grouping.sketch import WindowSketch
from visitprofiles.profiles.identity import IdRegistry
from visitprofiles.profiles.message import History, ModelMessage
from visitprofiles.profiles.pages.hierarchy import Hierarchy
from visitprofiles.profiles.pages.stand_ins import StandIns
from visitprofiles.profiles.pages.window_pages import WindowPages
from visitprofiles.profiles.validity import HeldOutTest
from visitprofiles.sessions import Sessions


@dataclass(frozen=True)
class WarmStart:
    """What one fit hands to the next."""

    partitions: dict[str, Partition] = field(default_factory=dict)
    """Each algorithm's next warm start."""
    served: Partition = field(default_factory=Partition)
    """Its profiles are in the order of the message's, and of `registry.present`."""
    sub_profiles: dict[int, Partition] = field(default_factory=dict)
    """By the id of their profile."""
    hierarchy: Hierarchy | None = None
    registry: IdRegistry = field(default_factory=IdRegistry)
    held_out_test: HeldOutTest | None = None
    searched: WindowSketch | None = None
    """The window on which the profiles were last sought. None if none was found."""
    fuzzifier: float = 1.5
    repeats: bool = False
    fits: int = 0

    @property
    def pages(self) -> set[str]:
        """Those of the medoids and of the hierarchy, private ones too."""
        tree = self.hierarchy or Hierarchy()
        partitions = [self.served, *self.partitions.values(), *self.sub_profiles.values()]
        in_medoids = (page for it in partitions for medoid in it.medoids for page in medoid)
        return {*in_medoids, *tree.groups, *tree.hubs}

    @cached_property
    def stand_ins(self) -> StandIns:
        return StandIns(self.pages, self.hierarchy or Hierarchy())


@dataclass(frozen=True)
class ProfileModel:
    message: ModelMessage
    history: History
    warm_start: WarmStart
    seconds: dict[str, float] = field(default_factory=dict, compare=False)
    """How long each algorithm took to cluster."""
    labels: Ints | None = field(default=None, compare=False)
    """Each fitted session's place in `message.profiles`, or their number for none.

    Only a fit of a whole log keeps them, and they are not stored.
    """

    def memberships(self, pages: Sequence[str]) -> Floats:
        """Return one session's membership of each profile: all zero if it is near no medoid."""
        memberships: Floats = self.memberships_of_each([pages])[0]
        return memberships

    def memberships_of_each(self, sessions: Sequence[Sequence[str]]) -> Floats:
        """Return `[session, profile]`."""
        if stand_ins := self.warm_start.stand_ins:
            sessions = [[*map(stand_ins.name_of, pages)] for pages in sessions]
        return self._classifier.memberships(sessions)

    def session_memberships(self, sessions: Sessions) -> Floats:
        """Return `[session, profile]`: the same for the sessions of a whole window."""
        if not (len(sessions) and self.warm_start.served.n_profiles):
            return np.zeros((len(sessions), self.warm_start.served.n_profiles), np.float32)
        classifier, of_session = self._prepared(sessions)
        return classifier.memberships(np.arange(of_session.max() + 1))[of_session]

    def session_labels(self, sessions: Sessions) -> Ints:
        """Return each session's place in `message.profiles`, or their number for none."""
        if not (len(sessions) and self.warm_start.served.n_profiles):
            return np.full(len(sessions), len(self.warm_start.registry.present))
        classifier, of_session = self._prepared(sessions)
        return classifier.labels(np.arange(of_session.max() + 1))[of_session]

    def _prepared(self, sessions: Sessions) -> tuple[MedoidClassifier, Ints]:
        """Return a classifier of the distinct sessions, and each session's place among those."""
        start, sessions = self.warm_start, sessions.without_unused_urls()
        window_pages, hierarchy = WindowPages.of(sessions, 1), start.hierarchy or Hierarchy()
        distinct = DistinctSessions.of(
            sessions, window_pages, hierarchy, start.served.medoids, repeats=start.repeats
        )
        return MedoidClassifier.of(distinct, start.served, start.fuzzifier), distinct.of_session

    @cached_property
    def _classifier(self) -> SessionClassifier:
        warm_start = self.warm_start
        hierarchy = warm_start.hierarchy or Hierarchy()
        return SessionClassifier(
            warm_start.served, hierarchy, warm_start.fuzzifier, warm_start.repeats
        )
