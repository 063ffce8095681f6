"""Markov chains as clusters, and their validation (Pallis, Angelis, Vakali and Pokorny, 2004)."""

from visitprofiles.markov.chains import contingency_table, equilibrium, transition_counts
from visitprofiles.markov.homogeneity import (
    ChiSquare,
    Correspondence,
    chi_square_test,
    correspondence_analysis,
)

__all__ = [
    "ChiSquare",
    "Correspondence",
    "chi_square_test",
    "contingency_table",
    "correspondence_analysis",
    "equilibrium",
    "transition_counts",
]
