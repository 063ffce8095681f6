"""A model and a session so far to ranked pages."""

from visitprofiles.recommend.blending import MAX_LIMIT
from visitprofiles.recommend.model import Model
from visitprofiles.recommend.recommender import Recommendation
from visitprofiles.recommend.signals import Reason
from visitprofiles.recommend.training import train

__all__ = ["MAX_LIMIT", "Model", "Reason", "Recommendation", "train"]
