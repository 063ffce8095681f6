"""Settings: Recommendations."""

from visitprofiles.settings.group import Group


class RecommendSettings(Group):
    """Recommendations"""
