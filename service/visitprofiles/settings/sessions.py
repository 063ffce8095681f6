"""Settings for cutting sessions and choosing the window."""

from typing import Literal, TypeAlias

from pydantic import Field

from visitprofiles.settings.goals import GoalSettings
from visitprofiles.settings.group import RegularExpressions

Rule: TypeAlias = Literal[
    "shared_address",
    "probes",
    "scraping",
    "crawling",
    "rotating_agents",
    "agent_without_assets",
    "network_without_assets",
    "no_assets",
    "referrer_spam",
    "page_parts",
    "ranges",
    "prefetches",
    "spellings",
    "tokens",
]


class SessionSettings(GoalSettings):
    """Sessions"""

    timeout_minutes: float = Field(
        45, gt=0, le=1440, description="A longer gap between two views ends a session."
    )
    robots_txt_rule: bool = Field(True, description="Drop sessions that read robots.txt.")
    max_views_per_minute: int = Field(
        30, ge=0, description="Drop sessions with more views within one minute. 0: no limit."
    )
    max_session_views: int = Field(
        300, ge=0, description="Drop sessions with more views. 0: no limit."
    )
    max_session_hours: float = Field(
        12, ge=0, description="Drop sessions that last longer. 0: no limit."
    )
    skip_rules: tuple[Rule, ...] = Field(
        (), description="Rules on robots and pages to turn off, by the names that `check` shows."
    )
    min_page_visitors: int = Field(
        5,
        ge=1,
        description="Visitors, on distinct addresses, that a page needs before it is published or "
        "recommended.",
    )
    public_pages: RegularExpressions = Field(
        (),
        description="Publish and recommend pages that match one of these regular expressions even "
        "if no link on the site and no search engine leads to them.",
    )

    @property
    def timeout_ms(self) -> int:
        return round(self.timeout_minutes * 60_000)


class WindowSettings(SessionSettings):
    """Window"""

    window_hours: float = Field(24, gt=0, description="Span of event time that a model covers.")
    max_window_hours: float = Field(
        168, gt=0, description="The longest that a quiet site's window may grow."
    )
    min_window_sessions: int = Field(
        5000, ge=0, description="The window grows until it holds this many sessions."
    )

    @property
    def window_ms(self) -> int:
        return round(self.window_hours * 3_600_000)

    @property
    def max_window_ms(self) -> int:
        return max(self.window_ms, round(self.max_window_hours * 3_600_000))
