import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from scipy.optimize import linear_sum_assignment

from erg_graphdb.analysis.contingency import find_maximum_matching


@given(
    arrays(
        np.int64,
        array_shapes(min_dims=2, max_dims=2, max_side=7),
        elements=st.sampled_from([0, 0, 1, 2, 3, 9]),
        fill=st.nothing(),
    )
)
def test_the_sparse_matching_is_optimal(table):
    rows, columns = np.indices(table.shape).reshape(2, -1)
    mask = find_maximum_matching(rows, columns, table.ravel())
    assert len(set(rows[mask])) == len(set(columns[mask])) == mask.sum()
    assert table.ravel()[mask].sum() == table[linear_sum_assignment(table, maximize=True)].sum()
