import numpy as np
import pandas as pd
import pytest

import erg_graphdb as erg


def create_labels(communities, start=0):
    return pd.DataFrame({"id": np.arange(len(communities)) + start, "community": communities})


def list_pairs(table):
    return table[["first", "second"]].to_numpy().tolist()


def test_matches_splits_merges_and_moves_while_nodes_come_and_go():
    before = np.repeat([9, 0, 1, 2, 3, 4], [3, 50, 40, 20, 10, 30])
    after = np.repeat([10, 11, 12, 13, 14, 15], [50, 25, 15, 30, 30, 4])
    after[0], after[1] = 14, -1
    second = create_labels(after, start=3).sample(frac=1, random_state=0)
    comparison = erg.compare_results(create_labels(before), second)
    assert list_pairs(comparison.matches) == [[0, 10], [1, 11], [2, 13], [4, 14]]
    assert list_pairs(comparison.splits) == [[1, 11], [1, 12]]
    assert list_pairs(comparison.merges) == [[2, 13], [3, 13]]
    assert comparison.moved_nodes.to_numpy().tolist() == [[3, 0, 14], [4, 0, -1]]
    assert (comparison.removed_nodes.tolist(), len(comparison.added_nodes)) == ([0, 1, 2], 4)
    assert "150 in both results, of which 2 moved; 4 added; 3 removed" in repr(comparison)


def test_renumbering_thirty_thousand_communities_changes_nothing():
    labels = np.arange(90_000) // 3
    renumbered = np.random.default_rng(0).permutation(30_000)[labels]
    summary = erg.compare_results(create_labels(labels), create_labels(renumbered)).summary()
    assert (summary["match_count"], summary["moved_node_count"]) == (30_000, 0)
    assert summary["adjusted_rand_index"] == 1


def test_a_result_is_compared_with_a_table_of_text_ids(create_result, flow_table):
    result = create_result(flow_table, flow_table.attributes["planted"])
    comparison = erg.compare_results(result, result.nodes.astype({"id": str}))
    assert (comparison.shared_node_count, len(comparison.moved_nodes)) == (150, 0)


@pytest.mark.parametrize(
    ("second", "message"),
    [
        (create_labels([0], start=5), "no node id in common"),
        (pd.DataFrame({"id": [0]}), "id and community columns"),
        (pd.DataFrame({"id": [0, 0], "community": 1}), "id 0 more than once"),
    ],
)
def test_unusable_tables_are_rejected(second, message):
    with pytest.raises(erg.InputError, match=message):
        erg.compare_results(create_labels([0, 1]), second)
