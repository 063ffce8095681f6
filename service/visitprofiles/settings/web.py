"""Settings: HTTP."""

from visitprofiles.settings.group import Group


class WebSettings(Group):
    """HTTP"""
