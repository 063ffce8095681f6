"""Markov chains as clusters, and their validation (Pallis, Angelis, Vakali and Pokorny, 2004)."""

from visitprofiles.markov.chains import contingency_table, equilibrium, transition_counts
from visitprofiles.markov.fitting import EM, Choice, choose_mixture, fit_mixture
from visitprofiles.markov.homogeneity import (
    ChiSquare,
    Correspondence,
    chi_square_test,
    correspondence_analysis,
)
from visitprofiles.markov.mixture import Mixture

__all__ = [
    "EM",
    "ChiSquare",
    "Choice",
    "Correspondence",
    "Mixture",
    "chi_square_test",
    "choose_mixture",
    "contingency_table",
    "correspondence_analysis",
    "equilibrium",
    "fit_mixture",
    "transition_counts",
]
