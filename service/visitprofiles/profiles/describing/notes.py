"""Plain words on anything unusual about a model."""

from visitprofiles.profiles.grouping.runs import Run
from visitprofiles.profiles.grouping.weights import most_sessions
from visitprofiles.sessions import Window
from visitprofiles.settings import ProfileSettings

_NOTABLE = 10


def notes_on(window: Window, run: Run, settings: ProfileSettings) -> list[str]:
    sessions, distinct = window.sessions, int(run.scene.space.of_session.max()) + 1
    notes = []
    if window.sampling_rate < 1:
        notes.append(
            f"The window is a sample of {window.sampling_rate:.3%} of visitors. "
            "Shares hold for all traffic; counts are of the sample."
        )
    if distinct < settings.clusters:
        notes.append(
            f"There are fewer distinct sessions ({distinct}) than the {settings.clusters} clusters "
            "asked for, so each is a cluster."
        )
    if not run.n_profiles:
        notes.append(
            f"No group of like sessions has the {settings.min_page_visitors} visitors and the "
            f"{settings.min_share:.1%} of sessions that a profile needs."
        )
    if run.scene.hierarchy.kind == "learned" and settings.hierarchy == "auto":
        notes.append("Paths say little on this site, so pages are grouped by co-visits.")
    most = most_sessions(sessions)
    if heavy := int((sessions.visitor_sessions > _NOTABLE * most).sum()):
        notes.append(
            f"No visitor counts for more than {most:.0f} sessions in a share. "
            f"{heavy:,} had over {_NOTABLE * most:.0f}."
        )
    return notes
