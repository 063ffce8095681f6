"""A window of sessions and the previous model to a new model: clusters, summaries, validity."""

from visitprofiles.profiles.fitting import fit_profiles
from visitprofiles.profiles.message import History, ModelMessage, Profile
from visitprofiles.profiles.model import ProfileModel

__all__ = ["History", "ModelMessage", "Profile", "ProfileModel", "fit_profiles"]
