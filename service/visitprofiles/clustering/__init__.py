"""Fuzzy relational clustering (Krishnapuram, Joshi, Nasraoui and Yi, 2001)."""

from visitprofiles.clustering.dissimilarity import Dissimilarity, Measured, Precomputed
from visitprofiles.clustering.fitting import Fit, fit_medoids
from visitprofiles.clustering.memberships import fuzzy_memberships, harmonic_dissimilarities
from visitprofiles.clustering.merging import spanning_tree_groups
from visitprofiles.clustering.method import METHODS, Method
from visitprofiles.clustering.sampling import weighted_sample

__all__ = [
    "METHODS",
    "Dissimilarity",
    "Fit",
    "Measured",
    "Method",
    "Precomputed",
    "fit_medoids",
    "fuzzy_memberships",
    "harmonic_dissimilarities",
    "spanning_tree_groups",
    "weighted_sample",
]
