"""Settings for finding and validating profiles."""

import re
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from visitprofiles.settings.goals import NAME, PREFIX
from visitprofiles.settings.sessions import SessionSettings

MAX_AUDIENCE_RULES = 200


def _check_audience(rule: str) -> str:
    if not re.fullmatch(f"{NAME}= *{PREFIX}", rule):
        raise ValueError(
            f"must be NAME=/prefix, with a name of up to 60 characters, not {rule[:100]!r}"
        )
    return rule


def _check_category(rule: str) -> str:
    if not all(rule.partition("=")):
        raise ValueError(f"must be NAME=/prefix or NAME=keyword, not {rule!r}")
    return rule


class ProfileSettings(SessionSettings):
    """Profiles"""

    algorithm: Literal["rfcmdd", "lfcmdd"] = Field(
        "rfcmdd", description="Whose profiles are served. The other is fitted too, for comparison."
    )
    clusters: int = Field(
        50, ge=1, le=500, description="How many clusters to fit and then merge into profiles."
    )
    fuzzifier: float = Field(1.5, gt=1, le=3, description="Higher gives softer memberships.")
    retention: float = Field(
        0.9, ge=0.5, le=1, description="Share of sessions that RFCMdd does not trim as noise."
    )
    hierarchy: Literal["auto", "paths", "learned", "paper"] = Field(
        "auto",
        description="What makes pages alike: their paths, or being visited together. "
        "paper is the 2001 measure with no correction.",
    )
    merge: Literal["average", "spanning-tree"] = Field(
        "average", description="How clusters become profiles. spanning-tree is the 2001 method."
    )
    count_repeats: bool = Field(False, description="Weigh a page by its views in the session.")
    min_share: float = Field(
        0.01,
        ge=0,
        le=0.5,
        description="Share of sessions that a new profile needs. It stays down to half of that.",
    )
    category: tuple[Annotated[str, AfterValidator(_check_category)], ...] = Field(
        (),
        description="NAME=/prefix or NAME=keyword: a page category for validity. The first match "
        "wins. By default, the busiest sections.",
    )
    audience: tuple[Annotated[str, AfterValidator(_check_audience)], ...] = Field(
        (),
        max_length=MAX_AUDIENCE_RULES,
        description="NAME=/prefix: pages that typify an audience, which lookups then give by "
        "name. A name may repeat.",
    )
    seed: int = Field(0, ge=0, description="Seed of every random choice.")
