"""Settings: Service."""

from visitprofiles.settings.group import Group


class ServiceSettings(Group):
    """Service"""
