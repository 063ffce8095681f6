"""The served run as the message tells it: who each profile is, and what it is like."""

from dataclasses import dataclass, field

import numpy as np

from visitprofiles.arrays import Floats
from visitprofiles.profiles.describing.drilling import divide
from visitprofiles.profiles.describing.members import Members
from visitprofiles.profiles.describing.notes import notes_on
from visitprofiles.profiles.describing.portraits import portray
from visitprofiles.profiles.describing.separation import measure_separation
from visitprofiles.profiles.describing.traits import Traits
from visitprofiles.profiles.grouping.assignment import assign
from visitprofiles.profiles.grouping.partition import Partition
from visitprofiles.profiles.grouping.runs import Run
from visitprofiles.profiles.grouping.space import Space
from visitprofiles.profiles.identity import Register, drift, identify
from visitprofiles.profiles.message import Change, Profile, Validity
from visitprofiles.profiles.model import Memory
from visitprofiles.profiles.validity import verdict
from visitprofiles.sessions import Window
from visitprofiles.settings import ProfileSettings


@dataclass(frozen=True)
class Description:
    profiles: list[Profile]
    validity: Validity
    register: Register
    changes: list[Change]
    drift: float | None
    notes: list[str]
    parts: dict[int, Partition] = field(default_factory=dict)


def describe_nothing(register: Register) -> Description:
    register, changes = identify(register, np.zeros((len(register.present) + 1, 1)), [])
    note = "The window holds no sessions, so there are no profiles."
    return Description([], verdict([], 0, 0, 0, None), register, changes, None, [note])


def describe(
    window: Window,
    run: Run,
    judged: Validity,
    before: Memory,
    settings: ProfileSettings,
    rng: np.random.Generator,
) -> Description:
    scene, space = run.scene, run.scene.space
    members = Members.sample(
        scene.sessions, run.labels, scene.weights, space.of_session, run.n_profiles, rng
    )
    traits = Traits.of(members, scene.catalogue)
    overlap = _overlap(space, members, before)
    signatures = [traits.signature(rows) for rows in members.rows]
    register, changes = identify(before.register, overlap, signatures)
    moved = drift(overlap, before.register.ids, register.ids) if before.fits else None
    notes = notes_on(window, run, settings)
    if not run.n_profiles:
        return Description([], judged, register, changes, moved, notes)

    separation = measure_separation(space.dissimilarity, members, run.memberships, rng)
    least = settings.min_page_visitors
    divisions = [
        divide(space, members, rows, before.parts.get(id_, Partition()), traits, least, rng)
        for id_, rows in zip(register.ids, members.rows, strict=True)
    ]
    parts = {id_: each.partition for id_, each in zip(register.ids, divisions, strict=True)}
    profiles = portray(window, run, register.ids, members, traits, separation, divisions, least)
    validity = Validity.model_validate(
        dict(judged)
        | run.chains.figures()
        | {
            "silhouette": separation.silhouette,
            "indistinct_pairs": run.chains.indistinct_pairs(register.ids),
        }
    )
    return Description(profiles, validity, register, changes, moved, notes, parts)


def _overlap(space: Space, members: Members, before: Memory) -> Floats:
    """Return the sessions by the previous model's profile (rows) and the new one's (columns)."""
    earlier = before.served
    distances = space.dissimilarity.between(space.objects(earlier.medoids), members.objects)
    groups = np.array(earlier.groups)
    labels, _ = assign(distances, groups, earlier.n_profiles, before.fuzzifier)
    overlap = np.zeros((len(before.register.present) + 1, members.n_profiles + 1))
    np.add.at(overlap, (labels, members.labels), members.weights)
    return overlap
