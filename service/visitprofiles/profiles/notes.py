"""Plain words on anything unusual about a model."""

from collections.abc import Sequence

from visitprofiles.profiles.message import Profile
from visitprofiles.profiles.model import Memory
from visitprofiles.profiles.weights import most_sessions
from visitprofiles.sessions import Window
from visitprofiles.settings import ProfileSettings

_NOTABLE = 10


def notes_on(
    window: Window, memory: Memory, profiles: Sequence[Profile], settings: ProfileSettings
) -> list[str]:
    sessions = window.sessions
    if not len(sessions):
        return ["The window holds no sessions, so there are no profiles."]
    notes = []
    if window.sampling_rate < 1:
        notes.append(
            f"The window is a sample of {window.sampling_rate:.3%} of visitors. "
            "Shares hold for all traffic; counts are of the sample."
        )
    if 0 < (medoids := len(memory.served.medoids)) < settings.clusters:
        notes.append(
            f"There are fewer distinct sessions ({medoids}) than the {settings.clusters} clusters "
            "asked for, so each is a medoid."
        )
    if not profiles:
        notes.append(
            f"No group of like sessions has the {settings.min_page_visitors} visitors and the "
            f"{settings.min_share:.1%} of sessions that a profile needs."
        )
    if memory.hierarchy and memory.hierarchy.kind == "learned" and settings.hierarchy == "auto":
        notes.append("Paths say little on this site, so pages are grouped by co-visits.")
    most = most_sessions(sessions)
    if heavy := int((sessions.visitor_sessions > _NOTABLE * most).sum()):
        notes.append(
            f"No visitor counts for more than {most:.0f} sessions in a share. "
            f"{heavy:,} had over {_NOTABLE * most:.0f}."
        )
    return notes
