"""The default method against references that share no code with it. Full sizes: benchmarks/."""

from dataclasses import replace

import graphs
import numpy as np
import pandas as pd
import pytest
import references

import erg_graphdb as erg


def compute_overlap(result):
    return erg.overlap(result.nodes["community"], result.graph.attributes["planted"])


@pytest.mark.parametrize("name", ["sparse", "weak", "thin", "exponential", "two-radius", "3-D"])
def test_reaches_the_ceiling_on_the_papers_model(name):
    graph = graphs.planted(name, 12_000, seed=3)
    result = erg.detect(graph)
    assert (result.community_count, result.structure, len(result.levels)) == (2, "intermixed", 1)
    assert compute_overlap(result) >= 0.98 * references.compute_oracle_overlap(graph)


@pytest.mark.parametrize("name", ["frontier-sparse", "frontier-weak"])
def test_stitches_near_the_threshold(name):
    graph = graphs.planted(name, 20_000, seed=3)
    assert compute_overlap(
        erg.detect(graph, communities=2)
    ) >= 0.95 * references.compute_oracle_overlap(graph)


@pytest.mark.parametrize(
    "name", ["3 communities", "6 communities", "hubs", "80/20", "cities", "power law"]
)
def test_finds_the_count_beyond_the_papers_model(name):
    graph = graphs.planted(name, 4000, seed=3)
    result = erg.detect(graph)
    assert result.community_count == len(graph.origin["shares"])
    assert compute_overlap(result) >= 0.95 * references.compute_oracle_overlap(graph)


def test_noiseless_pairs_are_aligned_exactly():
    graph = erg.generate(6000, erg.Kernels.two_radius(1), mean_degree=4)
    assert compute_overlap(erg.detect(graph)) > 0.99


@pytest.mark.parametrize("name", graphs.NULLS)
def test_null_graphs_have_one_community(name):
    result = erg.detect(graphs.NULLS[name](2000, 3))
    assert (result.community_count, result.structure) == (1, "none")
    assert result.finding.startswith("No communities")


@pytest.mark.parametrize(("name", "min_confident_fraction"), [("weak", 0.85), ("degree 4", 0.3)])
def test_confidence_is_calibrated_and_not_empty(name, min_confident_fraction):
    # Errors come in whole domains, so one graph gives few independent observations.
    results = (erg.detect(graphs.planted(name, 30_000, seed), communities=2) for seed in (3, 4, 5))
    judged = pd.concat(map(references.score_nodes, results), ignore_index=True)
    table = references.tabulate_calibration(judged).query("nodes >= 1500")
    assert len(table) >= 3
    assert np.abs(table["right"] - table["confidence"]).max() <= 0.05
    assert references.compute_confident_fraction(judged) >= min_confident_fraction


def test_line_is_split_into_reported_regions():
    result = erg.detect(graphs.planted("line", 10_000), communities=2)
    assert result.region_count > 10
    assert "match of labels is a guess" in result.finding
    assert references.score_nodes(result)["right"].mean() > 0.95


def test_communities_are_recovered_from_weights_alone():
    graph = graphs.planted("sparse", 3000, null=True, mean_degree=20)
    rng = np.random.default_rng(0)
    truth = rng.integers(2, size=3000)
    means = np.where(np.equal(*truth[graph.edges.T]), 12, 4) * np.exp(-graph.edge_lengths)
    result = erg.detect(replace(graph, weights=1.0 + rng.poisson(means)))
    assert result.community_count == 2
    assert result.agreement(truth)["overlap"] > 0.95


@pytest.mark.parametrize("nodes", [2500, 12_000])
def test_territories_are_classified_as_territorial(nodes):
    graph = graphs.planted("sparse", nodes, null=True, mean_degree=25)
    truth = (graph.positions > graph.positions.mean(axis=0)) @ [1, 2]
    probability = np.where(np.equal(*truth[graph.edges.T]), 1, 0.1)
    mask = np.random.default_rng(0).random(len(probability)) < probability
    result = erg.detect(replace(graph, edges=graph.edges[mask]))
    assert (result.community_count, result.structure) == (4, "territorial")
    assert result.agreement(truth)["overlap"] > 0.95


@pytest.mark.parametrize(
    ("name", "structure", "peer_score"),
    [
        ("congress_twitter", "auto", 0.57),
        ("brain_hcp", "auto", 0.58),
        ("ncaa_basketball", "auto", 0.94),
        ("openflights", "territorial", 0.71),
        ("europe_grid", "territorial", 0.77),
    ],
)
def test_some_level_of_a_real_network_is_within_002_of_the_better_peer(
    shared, name, structure, peer_score
):
    result = erg.detect(graphs.real(name, shared / "data"), structure=structure)
    agreements = (result.select_level(level).agreement("truth") for level in result.levels["level"])
    assert max(each["adjusted_mutual_information"] for each in agreements) >= peer_score - 0.02


def test_level_0_of_genome_contacts_is_the_compartments(shared):
    result = erg.detect(graphs.real("hic_chr20", shared / "data"))
    assert result.agreement("truth")["adjusted_mutual_information"] >= 0.55
