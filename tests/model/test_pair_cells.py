import numpy as np
import pytest
from scipy.special import xlogy

from erg_graphdb.model.pair_cells import PairCells


def compute_binomial_likelihood(edge_count, non_edge_count):
    total = edge_count + non_edge_count
    return xlogy(edge_count, edge_count / total) + xlogy(non_edge_count, non_edge_count / total)


def create_cells(within, between):
    """One stratum of pairs with exposure 1; each argument is (edge count, non-edge count)."""
    return PairCells(
        strata=np.zeros(4, int),
        labels=None,
        exposures=np.array([1, within[1], 1, between[1]], float),
        edge_counts=np.array([within[0], 0, between[0], 0]),
        coassignment=np.array([1.0, 1, 0, 0]),
    )


def test_gain_is_the_binomial_likelihood_ratio_signed_by_assortativity():
    dense, sparse = (800, 200), (300, 2700)
    expected = compute_binomial_likelihood(*dense) + compute_binomial_likelihood(*sparse)
    expected -= compute_binomial_likelihood(*np.add(dense, sparse))
    assert create_cells(dense, sparse).compute_gain() == pytest.approx(expected - 0.5, abs=0.02)
    assert create_cells(sparse, dense).compute_gain() == pytest.approx(-expected, abs=0.02)
