"""A recommended page, and why it is there."""

from collections.abc import Container, Sequence

from pydantic import ConfigDict, with_config
from typing_extensions import TypedDict

from visitprofiles.profiles import Profile
from visitprofiles.recommend.blending import FILLER, N_READS
from visitprofiles.recommend.signals import NONE, SIGNALS, Reason

_READS = [(signal.reason, place) for signal in SIGNALS for place, _ in signal.places]
_WORDS = {
    "viewed_next": "Often viewed after",
    "viewed_together": "Often viewed together with",
    "profile": "Popular in the profile",
    "same_section": "Popular in the same section",
    "trending": "Popular lately",
    "popular": "Popular on the site",
}


@with_config(ConfigDict(use_attribute_docstrings=True))
class Recommendation(TypedDict):
    url: str
    """`/path`, or `host/path` where the log names hosts."""
    score: float
    """Roughly the chance that this is the next new page, among those that could be given."""
    reason: Reason
    """The signal that added most to the score."""
    because: str | None
    """The page of the session that led to this one. Null when none did, or it is a rare page."""
    explanation: str
    """The reason in words."""


def explain(
    origin: int, latest: Sequence[str], public: Container[str], profiles: Sequence[Profile]
) -> tuple[Reason, str | None, str]:
    """Return the reason, page and words for an origin that `blend` gave."""
    if origin == FILLER:
        return "popular", None, _WORDS["popular"]
    if origin >= N_READS:
        return "profile", None, f"{_WORDS['profile']} {profiles[origin - N_READS].label}"
    reason, place = _READS[origin]
    if place == NONE:
        return reason, None, _WORDS[reason]
    page = latest[place] if latest[place] in public else None
    return reason, page, f"{_WORDS[reason]} {page or 'a page of this session'}"
