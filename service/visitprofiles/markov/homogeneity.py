"""Whether clusters differ in where they settle, and along which lines."""

from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc, chdtri

from visitprofiles.arrays import Floats


@dataclass(frozen=True)
class ChiSquare:
    statistic: float
    degrees_of_freedom: int
    p_value: float
    critical_value: float
    cramers_v: float
    """The size of the effect, from 0 to 1. Unlike the statistic, it does not grow with traffic."""
    residuals: Floats
    """Adjusted residuals: each cell's excess, in standard deviations."""

    @property
    def significant(self) -> bool:
        """The paper's verdict."""
        return self.statistic > self.critical_value


@dataclass(frozen=True)
class Correspondence:
    rows: Floats
    """Principal coordinates, `[row, axis]`. Distances between them are chi-square distances."""
    columns: Floats
    inertias: Floats
    """Each axis's part of the statistic over the table's total, largest first."""


def chi_square_test(table: Floats, alpha: float = 0.005) -> ChiSquare:
    """Return Pearson's test of homogeneity (equation 2). Empty rows and columns don't count."""
    if not 0 < alpha < 1:
        raise ValueError(f"alpha must be between 0 and 1, not {alpha}.")
    deviations, row_shares, column_shares = _deviations(table)
    rows, columns = int(np.count_nonzero(row_shares)), int(np.count_nonzero(column_shares))
    if min(rows, columns) < 2:
        return ChiSquare(0.0, 0, 1.0, 0.0, 0.0, np.zeros_like(deviations))
    total, inertia = float(np.sum(table)), float(np.square(deviations).sum())
    freedom = (rows - 1) * (columns - 1)
    spread = np.sqrt(np.outer(1 - row_shares, 1 - column_shares) / total)
    return ChiSquare(
        statistic=total * inertia,
        degrees_of_freedom=freedom,
        p_value=float(chdtrc(freedom, total * inertia)),
        critical_value=float(chdtri(freedom, alpha)),
        cramers_v=min(1.0, (inertia / (min(rows, columns) - 1)) ** 0.5),
        residuals=_ratio(deviations, spread),
    )


def correspondence_analysis(table: Floats) -> Correspondence:
    """Place clusters and states on shared axes. An empty row or column is at the origin."""
    deviations, row_shares, column_shares = _deviations(table)
    left, values, right = np.linalg.svd(deviations, full_matrices=False)
    signs = np.sign(left[np.abs(left).argmax(axis=0), np.arange(len(values))])
    return Correspondence(
        rows=_ratio(left * values * signs, np.sqrt(row_shares)[:, None])[:, :-1],
        columns=_ratio(right.T * values * signs, np.sqrt(column_shares)[:, None])[:, :-1],
        inertias=values[:-1] ** 2,
    )


def _deviations(table: Floats) -> tuple[Floats, Floats, Floats]:
    """Return (observed - expected) / sqrt(expected) in shares of the total, and both margins."""
    table = np.asarray(table, np.float64)
    if table.ndim != 2 or not np.isfinite(table).all() or (table < 0).any():
        raise ValueError("A contingency table has rows and columns of finite counts, none below 0.")
    shares = table / (table.sum() or 1)
    rows, columns = shares.sum(axis=1), shares.sum(axis=0)
    expected = np.outer(rows, columns)
    return _ratio(shares - expected, np.sqrt(expected)), rows, columns


def _ratio(above: Floats, below: Floats) -> Floats:
    ratio: Floats = np.divide(above, below, out=np.zeros_like(above), where=below > 0)
    return ratio
