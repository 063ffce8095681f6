"""Settings for which pages are recommended, and from how much of the past."""

from pydantic import Field

from visitprofiles.settings.group import Group


class RecommendSettings(Group):
    """Recommendations"""

    recommend_only: tuple[str, ...] = Field(
        (), description="Recommend only pages that match one of these patterns."
    )
    recommend_never: tuple[str, ...] = Field(
        (), description="Never recommend pages that match one of these patterns."
    )
    recommend_utility_pages: bool = Field(
        False,
        description="Also recommend the home page, pagination, search, cart, checkout and "
        "account pages.",
    )
    half_life_windows: float = Field(
        7,
        ge=0,
        le=1000,
        description="Counts outlast the window, and halve over this many of its spans. "
        "0: count the window alone.",
    )
