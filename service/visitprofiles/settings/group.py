"""What all groups of settings share."""

from pydantic import BaseModel, ConfigDict


class Group(BaseModel):
    """Related settings. A field's description is its help text and its entry in the reference."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)
