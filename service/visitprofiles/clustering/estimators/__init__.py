"""The algorithms as scikit-learn estimators."""

from importlib.util import find_spec

if not find_spec("sklearn"):
    raise ImportError("The estimators need scikit-learn: pip install 'visitprofiles[estimators]'")

from visitprofiles.clustering.estimators.medoids import FCMdd, HCMdd, LFCMdd, RFCMdd
from visitprofiles.clustering.estimators.rfcm import RFCM

__all__ = ["RFCM", "FCMdd", "HCMdd", "LFCMdd", "RFCMdd"]
