"""Settings for finding and validating profiles."""

from pydantic import Field

from visitprofiles.settings.sessions import SessionSettings


class ProfileSettings(SessionSettings):
    """Profiles"""

    seed: int = Field(0, ge=0, description="Seed of every random choice.")
