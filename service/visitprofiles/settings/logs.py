"""Settings for turning log lines into page views."""

from pydantic import Field, SecretStr

from visitprofiles.settings.group import Group


class LogSettings(Group):
    """Reading logs"""

    visitor_key: SecretStr | None = Field(
        None, description="Secret that keys the hash which stands for a visitor. Redis needs one."
    )
