"""A model and a session so far to ranked pages."""

from visitprofiles.recommend.blending import MAX_LIMIT
from visitprofiles.recommend.model import Model
from visitprofiles.recommend.reasons import Recommendation
from visitprofiles.recommend.training import train

__all__ = ["MAX_LIMIT", "Model", "Recommendation", "train"]
