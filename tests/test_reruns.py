"""`detect(previous=...)`."""

from dataclasses import replace

import graphs
import numpy as np
import pandas as pd
import pytest
import social_graphs

import erg_graphdb as erg
from erg_graphdb.analysis.numbering import continue_numbering
from erg_graphdb.analysis.previous import PreviousResult
from erg_graphdb.inference import untiled
from erg_graphdb.result import Level


@pytest.fixture(scope="module")
def graph():
    return graphs.planted("sparse", 2400, mean_degree=16)


@pytest.fixture(scope="module")
def table(graph):
    """The planted labels as a label file has them, with text ids and arbitrary numbers."""
    community = graph.attributes["planted"].map({0: 41, 1: 7})
    return pd.DataFrame({"id": graph.ids.astype(str), "community": community})[::-1]


def create_result(*levels, region=0):
    """Build a result from (structure, labels) pairs; a community's evidence is its number."""
    ids, empty = pd.RangeIndex(len(levels[0][1])), pd.DataFrame()
    hierarchy = [
        Level(
            structure=structure,
            nodes=pd.DataFrame({"id": ids, "community": labels, "region": region}),
            cells=empty,
            finding="",
            community_log_evidence=pd.Series(np.arange(max(labels) + 1.0)),
        )
        for structure, labels in levels
    ]
    return erg.Result(None, empty, empty, empty, "none", "", True, {}).replace_levels(hierarchy)


def renumber(result, previous):
    levels = PreviousResult.from_labels(previous).match_nodes(pd.Index(result.nodes["id"]))
    return continue_numbering(result, levels, None)


def test_every_level_keeps_its_numbers_while_nodes_come_and_go():
    graph = social_graphs.generate_social("nested", 1200)
    first = erg.detect(graph.subgraph(graph.ids % 20 != 0))
    second = erg.detect(graph.subgraph(graph.ids % 20 != 1), previous=first, random_seed=1)
    assert second.levels["structure"].tolist()[:2] == ["intermixed", "groups"]
    labels = first.level_labels.merge(second.level_labels, on="id")
    assert (labels["level_0_x"] == labels["level_0_y"]).mean() > 0.95
    assert (labels["level_1_x"] == labels["level_1_y"]).mean() > 0.8
    assert second.configuration["previous"] == "result"

    groups = second.select_level(1)
    kept_count = (labels["level_1_x"] == labels["level_1_y"]).sum()
    assert f"{kept_count:,} of the {len(labels):,} nodes that the earlier result" in groups.finding
    communities = groups.communities.set_index("community")
    assert communities["size"].to_dict() == (
        groups.nodes["community"].value_counts().drop(-1, errors="ignore").to_dict()
    )
    assert communities["log_evidence"].corr(communities["size"]) > 0.8


def test_new_communities_get_numbers_that_no_earlier_run_used():
    first = create_result(("groups", [0, 0, 0, 1, 1, 2, 2, -1, -1]))
    second = renumber(create_result(("groups", [1, 1, 1, 0, 0, -1, -1, -1, -1])), first)
    third = renumber(create_result(("groups", [-1, -1, -1, 2, 2, 1, 1, 0, 0])), second)
    assert second.nodes["community"].tolist() == [0, 0, 0, 1, 1, -1, -1, -1, -1]
    assert third.nodes["community"].tolist() == [-1, -1, -1, 1, 1, 4, 4, 3, 3]
    assert third.hierarchy[0].community_log_evidence.to_dict() == {1: 2, 3: 0, 4: 1}


def test_the_larger_part_of_a_split_keeps_the_number_and_one_shared_node_does_not():
    first = create_result(("groups", [5] * 10 + [8] * 10 + [-1] * 9))
    second = renumber(create_result(("groups", [1] * 4 + [2] * 6 + [-1] * 9 + [0] * 10)), first)
    assert second.nodes["community"].tolist() == [10] * 4 + [5] * 6 + [-1] * 9 + [9] * 10


def test_levels_are_matched_by_structure_and_overlap():
    nodes = np.arange(24)
    first = create_result(("territorial", 10 + nodes // 12), ("territorial", 20 + nodes // 3))
    second = create_result(
        ("intermixed", nodes % 2), ("territorial", nodes // 12), ("territorial", nodes // 3)
    )
    for previous in (first, first.level_labels):
        labels = renumber(second, previous).level_labels.drop(columns="id")
        assert labels.to_numpy().T.tolist() == [
            list(each) for each in (nodes % 2, 10 + nodes // 12, 20 + nodes // 3)
        ]
    assert "no such level" in renumber(second, first).finding


def test_each_region_is_aligned_with_the_earlier_labels():
    nodes = np.arange(36)
    first = create_result(("intermixed", 4 + nodes[:27] % 3))
    region = nodes // 9
    second = renumber(create_result(("intermixed", (nodes + region) % 3), region=region), first)
    assert second.nodes["community"][:27].tolist() == first.nodes["community"].tolist()
    assert set(second.nodes["community"][27:]) == {4, 5, 6}


@pytest.mark.parametrize("tile_nodes", [None, 1000])
def test_a_table_gives_its_numbers_and_does_not_constrain_a_node(graph, table, tile_nodes):
    outdated = table.assign(community=table["community"].mask(table.index % 10 == 0, 7))
    result = erg.detect(graph, previous=outdated, structure="intermixed", tile_nodes=tile_nodes)
    assert (result.tile_count > 1) == bool(tile_nodes)
    assert (result.nodes["community"] == table["community"].sort_index()).mean() > 0.99
    assert sorted(result.communities["community"]) == [7, 41]


def test_the_search_receives_the_earlier_labels_of_the_located_nodes(graph, monkeypatch):
    positions, starts, infer_labeling = graph.positions.copy(), [], untiled.infer_labeling
    positions[0] = np.nan

    def record_start(*arguments, previous, **options):
        starts.extend(previous)
        return infer_labeling(*arguments, **options)

    monkeypatch.setattr(untiled, "infer_labeling", record_start)
    previous = create_result(("groups", [2, 9, -1, 4]))
    with pytest.warns(erg.ErgWarning, match="no location"):
        erg.detect(replace(graph, positions=positions), previous=previous, communities=1)
    ((structure, codes),) = starts
    assert (structure, codes.tolist()) == ("groups", [1, -1, 0] + [-2] * (graph.node_count - 4))


@pytest.mark.parametrize(("seed", "other"), [("red", "7"), (7, 42), (100, 7)])
def test_seeds_keep_their_names(graph, table, seed, other):
    planted = graph.attributes["planted"]
    known = pd.Series(seed, planted.index).where((planted == 0) & (graph.ids % 20 == 0))
    seeded = replace(graph, attributes=known.to_frame("known"))
    result = erg.detect(seeded, previous=table, seed_property="known", communities=2)
    assert (result.nodes["community"] == planted.map({0: seed, 1: other})).mean() > 0.99


def test_text_names_are_not_kept_without_seeds(graph, table):
    named = table.assign(community=table["community"].map({41: "red", 7: "blue"}))
    with pytest.warns(erg.ErgWarning, match="such as 'blue', are not numbered"):
        assert set(erg.detect(graph, previous=named, communities=2).nodes["community"]) == {0, 1}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, r"no labelled node id in common.*\['a'\]"),
        ({"tile_nodes": 1000}, "no labelled node id in common"),
        ({"method": "gbg"}, "'gbg' does not take previous"),
        ({"previous": "last"}, "only a stored graph has runs"),
        ({"previous": [0, 1]}, "previous must be a Result"),
        ({"previous": pd.DataFrame({"id": [1, 1], "community": 0})}, "id 1 more than once"),
    ],
)
def test_an_invalid_previous_result_is_refused(graph, options, message):
    unrelated = pd.DataFrame({"id": ["a"], "community": [0]})
    with pytest.raises(erg.InputError, match=message):
        erg.detect(graph, **{"previous": unrelated} | options)
