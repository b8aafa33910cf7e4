import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from erg_graphdb.inference.alignment import align_blocks, align_to_neighbors
from erg_graphdb.spatial.components import find_connected_components

AGREE, OPPOSE = np.eye(2), 1 - np.eye(2)


@settings(deadline=None)
@given(st.integers(2, 40), st.integers(2, 6), st.integers(0, 1000))
def test_align_blocks_recovers_permutations_in_each_component(block_count, k, seed):
    rng = np.random.default_rng(seed)
    truth = np.array([rng.permutation(k) for _ in range(block_count)])
    block_edges = rng.integers(block_count, size=(block_count, 2))
    block_edges = block_edges[block_edges[:, 0] != block_edges[:, 1]]
    is_same = truth[block_edges[:, 0], :, None] == truth[block_edges[:, 1], None, :]
    groups, permutations = align_blocks(
        block_count, block_edges, is_same * rng.uniform(1, 5, (len(block_edges), 1, 1))
    )

    matrix = sparse.coo_array(
        (np.ones(len(block_edges)), block_edges.T), shape=(block_count, block_count)
    )
    expected = connected_components(matrix, directed=False)[1]
    assert find_connected_components(block_count, block_edges).tolist() == expected.tolist()
    assert np.array_equal(np.equal.outer(groups, groups), np.equal.outer(expected, expected))
    assert np.array_equal(
        permutations[block_edges[:, 0], :, None] == permutations[block_edges[:, 1], None, :],
        is_same,
    )


def test_summed_evidence_overrides_one_wrong_edge():
    block_edges = np.array([[0, 1], [2, 3], [0, 2], [0, 3], [1, 3]])
    evidence = np.array([9 * AGREE, 9 * AGREE, 3 * OPPOSE, 2 * AGREE, 2 * AGREE])
    permutations = align_blocks(4, block_edges, evidence)[1]
    assert (permutations == permutations[0]).all()


def test_boundary_below_min_margin_is_not_merged():
    evidence = np.array([9 * OPPOSE, 1 * AGREE])
    assert align_blocks(3, np.array([[0, 1], [1, 2]]), evidence, min_margin=5)[0].tolist() == [
        0,
        0,
        1,
    ]


def test_long_edges_restore_a_permuted_block_and_leave_the_others():
    rng = np.random.default_rng(0)
    truth, block = rng.integers(3, size=4000), np.arange(4000, dtype=np.int32) // 400
    edges = rng.integers(4000, size=(8000, 2))
    edges = edges[np.equal(*truth[edges.T]) | (rng.random(8000) < 0.2)]
    labels = np.where(block == 3, (truth + 1) % 3, truth)
    assert (align_to_neighbors(labels, edges, block, 3)[block, labels] == truth).all()
    # A block with one label is a territory, whatever its neighbours' labels are.
    assert (align_to_neighbors(block % 3, edges, block, 3) == np.arange(3)).all()
