import numpy as np
import pytest
from scipy.spatial.distance import pdist
from scipy.stats import chi2_contingency
from scipy.stats.contingency import association

from visitprofiles.markov import (
    chi_square_test,
    contingency_table,
    correspondence_analysis,
    equilibrium,
    transition_counts,
)

TABLE_2 = np.array(
    [
        [27.57, 17.78, 102.10, 136.94, 120.12, 13.09, 7.81, 9.86, 26.74],
        [105.21, 9.97, 46.14, 321.32, 230.57, 9.83, 9.99, 9.31, 44.67],
        [18.81, 11.96, 10.28, 19.04, 18.57, 9.04, 4.52, 8.92, 53.87],
        [9.11, 6.52, 6.84, 14.57, 16.26, 6.40, 8.43, 6.41, 13.45],
        [41.65, 32.61, 32.88, 34.92, 996.29, 31.36, 34.61, 32.47, 45.21],
        [20.28, 17.88, 18.51, 19.99, 23.11, 17.62, 106.50, 17.23, 23.89],
    ]
)


def counts_of(sequences, groups, n_states=3, weights=None):
    offsets = np.cumsum([0, *map(len, sequences)])
    states = np.concatenate(sequences).astype(int)
    return transition_counts(states, offsets, np.array(groups), 2, n_states, weights)


def test_table_2_of_the_paper():
    test = chi_square_test(TABLE_2, alpha=0.005)
    assert test.statistic == pytest.approx(2142.1, abs=0.05)
    assert test.critical_value == pytest.approx(66.76, abs=0.01)
    assert (test.degrees_of_freedom, test.significant) == (40, True)


def test_it_agrees_with_scipy_and_ignores_empty_rows_and_columns():
    table = np.random.default_rng(0).integers(5, 20, (3, 4))
    test, expected = chi_square_test(np.pad(table, 1)), chi2_contingency(table)
    assert (test.statistic, test.p_value, test.degrees_of_freedom) == pytest.approx(expected[:3])
    assert test.cramers_v == pytest.approx(association(table))
    assert not test.significant


def test_each_adjusted_residual_of_a_two_by_two_table_is_the_root_of_the_statistic():
    test = chi_square_test(np.array([[30, 10], [12, 25]]))
    assert test.residuals == pytest.approx(test.statistic**0.5 * np.array([[1, -1], [-1, 1]]))


@pytest.mark.parametrize("table", [np.zeros((0, 0)), np.zeros((2, 2)), [[1, 2]], [[1, 0], [2, 0]]])
def test_one_cluster_or_one_state_shows_no_difference(table):
    test = chi_square_test(table)
    assert (test.degrees_of_freedom, test.p_value, test.significant) == (0, 1, False)


def test_correspondence_analysis_keeps_the_statistic_and_chi_square_distances():
    axes, total = correspondence_analysis(TABLE_2), TABLE_2.sum()
    assert axes.inertias.sum() * total == pytest.approx(chi_square_test(TABLE_2).statistic)
    for points, table in (axes.rows, TABLE_2), (axes.columns, TABLE_2.T):
        profiles = table / table.sum(axis=1, keepdims=True) / np.sqrt(table.sum(axis=0) / total)
        assert pdist(points) == pytest.approx(pdist(profiles))


def test_steps_starts_and_ends_are_counted_by_group_and_weight():
    counts = counts_of([[0, 1, 1], [2], [1, 0]], [0, 1, -1], weights=np.array([1, 5, 7]))
    found = {tuple(cell): counts[tuple(cell)] for cell in np.argwhere(counts).tolist()}
    first = dict.fromkeys([(0, 3, 0), (0, 0, 1), (0, 1, 1), (0, 1, 3)], 1)
    assert found == first | {(1, 3, 2): 5, (1, 2, 3): 5}


def test_without_restarts_the_equilibrium_is_the_limit_of_theorem_1():
    counts = np.random.default_rng(0).integers(1, 50, (5, 5)) * 1.0
    chain = counts[:4, :4] / counts[:4, :4].sum(axis=1, keepdims=True)
    limit = np.linalg.matrix_power(chain, 200)[0]
    assert equilibrium(counts, 1e-9, restart=False) == pytest.approx(limit)


def test_single_pages_and_dead_ends_settle_at_their_share_of_views():
    table = contingency_table(counts_of([[0]] * 300 + [[1, 2]] * 100, [0] * 400))
    assert table == pytest.approx(np.array([[240, 80, 80], [0, 0, 0]]), abs=0.5)


@pytest.mark.parametrize(("sequences", "message"), [([[0], [3]], "0 to 2"), ([[0], []], "empty")])
def test_bad_sequences_are_named(sequences, message):
    with pytest.raises(ValueError, match=message):
        counts_of(sequences, [0, 0])
