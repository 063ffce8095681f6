"""Next-page recommendations: `training` builds the `tables` that `serving` reads."""

from visitprofiles.recommend.serving.blending import MAX_LIMIT
from visitprofiles.recommend.serving.recommender import Query, Recommendation

__all__ = ["MAX_LIMIT", "Query", "Recommendation"]
