import tracemalloc

import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment

from erg_graphdb import InputError, overlap


def test_two_communities_give_the_papers_overlap():
    labels, planted = np.random.default_rng(0).choice([-1, 1], (2, 101))
    assert overlap(labels, planted) == pytest.approx(abs(labels @ planted) / 101)


def test_label_names_are_ignored_and_missing_labels_are_errors():
    assert overlap(["c", "a", "b"], [0, 1, 2]) == 1
    assert overlap([5, 5, 7, None], [0, 0, 1, 1]) == 0.5
    assert overlap([0, 0, 0], [0, 1, 2]) == 0
    assert overlap([None, None], [0, 1]) == 0
    with pytest.raises(InputError, match="2 labels with 3"):
        overlap([0, 1], [0, 1, 1])


@pytest.mark.parametrize("shape", [(4, 15), (15, 4), (12, 12)])
def test_overlap_matches_dense_assignment(shape):
    rng = np.random.default_rng(0)
    table = rng.poisson(3, shape) * (rng.random(shape) < 0.2)
    labels, planted = np.repeat(np.indices(shape).reshape(2, -1), table.ravel(), axis=1)
    accuracy = table[linear_sum_assignment(table, maximize=True)].sum() / table.sum()
    baseline = 1 / len(set(planted))
    assert overlap(labels, planted) == pytest.approx((accuracy - baseline) / (1 - baseline))


def test_memory_is_linear_with_30_000_communities():
    rng = np.random.default_rng(0)
    planted = np.repeat(np.arange(30_000), 10)
    is_wrong = np.arange(len(planted)) % 10 < 2
    labels = rng.permutation(30_000)[
        (planted + is_wrong * rng.integers(1, 30_000, 300_000)) % 30_000
    ]
    tracemalloc.start()
    value = overlap(labels, planted)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert value == pytest.approx(0.8, abs=1e-4)
    assert peak_bytes < 200 * len(planted)
