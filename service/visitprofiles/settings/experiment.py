"""The setting that starts an experiment."""

from pydantic import Field

from visitprofiles.settings.group import Group


class ExperimentSettings(Group):
    """Experiment"""

    holdout: float = Field(
        0,
        ge=0,
        lt=1,
        description="The share of visitors who get no adaptation, such as 0.1, to measure the "
        "lift against. Changing it restarts the experiment. 0: no experiment.",
    )
