"""`Result`'s tables and scores, at several levels."""

import json
import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_mutual_info_score, adjusted_rand_score

from erg_graphdb.analysis.agreement import compute_agreement
from erg_graphdb.result import Level


@pytest.fixture(scope="module")
def two_levels(create_result, sparse_null):
    result = create_result(sparse_null, np.arange(3000) % 2)
    groups = result.nodes.assign(
        community=np.where(np.arange(3000) < 120, np.arange(3000) // 10, -1)
    )
    coarse = Level(structure="intermixed", nodes=result.nodes, cells=result.cells, finding="Two.")
    fine = replace(
        coarse,
        structure="groups",
        nodes=groups,
        finding="Twelve.",
        log_evidence=80.0,
        community_log_evidence=pd.Series(np.arange(12.0)),
    )
    return replace(result, hierarchy=(coarse, fine)).select_level(0)


def test_tables_describe_the_selected_level(two_levels):
    assert "log_evidence" not in two_levels.communities
    table = two_levels.select_level(1).communities
    assert table["size"].tolist() == [10] * 12
    assert table["log_evidence"].tolist() == table["community"].tolist()


def test_repr_and_summary_list_the_levels(two_levels):
    fine = two_levels.select_level(1)
    for text in (repr(fine), fine._repr_html_()):
        assert "The 10 largest of 12 communities" in text
        assert "This is level 1 of" in text
        assert "2880" not in text
    summary = json.loads(json.dumps(fine.summary(), allow_nan=False))
    assert summary["level"] == 1
    assert [(level["community_count"], level["log_evidence"]) for level in summary["levels"]] == [
        (2, None),
        (12, 80),
    ]


def test_agreement_is_given_for_each_level(two_levels):
    table = two_levels.level_agreement(two_levels.level_labels["level_1"])
    assert table["adjusted_rand_index"].tolist() == pytest.approx([0, 1], abs=0.01)


def test_a_pickle_holds_no_cached_table(two_levels):
    assert len(two_levels.community_links) == 3
    assert "community_links" not in vars(pickle.loads(pickle.dumps(two_levels)))


@pytest.mark.parametrize(
    ("first_count", "second_count"), [(1, 1), (1, 3), (2, 2), (7, 40), (150, 200)]
)
def test_agreement_equals_scikit_learns(first_count, second_count):
    rng = np.random.default_rng(0)
    first = rng.integers(first_count, size=300)
    second = np.where(
        rng.random(300) < 0.6, first % second_count, rng.integers(second_count, size=300)
    )
    scores = compute_agreement(pd.Series(first), pd.Series(second))
    assert scores["adjusted_mutual_information"] == pytest.approx(
        adjusted_mutual_info_score(first, second), abs=1e-9
    )
    assert scores["adjusted_rand_index"] == pytest.approx(
        adjusted_rand_score(first, second), abs=1e-9
    )


def test_agreement_handles_thirty_thousand_communities():
    labels = np.random.default_rng(0).integers(30_000, size=200_000)
    scores = compute_agreement(pd.Series(labels), pd.Series(np.where(labels < 100, 0, labels)))
    assert scores.between(0.5, 0.9999).all()
