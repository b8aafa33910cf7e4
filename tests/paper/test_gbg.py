import math
from dataclasses import replace
from itertools import combinations, permutations

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import erg_graphdb as erg
from erg_graphdb.paper.lens import compute_interior_fractions, compute_lens_integrals

STRONG = erg.Kernels.step(0.9, 0.1)


class ReferenceGbg:
    """A direct implementation of the paper's three routines, for kernels of range 1."""

    def __init__(self, graph, kernels, epsilon):
        self.graph, self.kernels, self.epsilon = graph, kernels, epsilon
        self.intensity, self.period = graph.origin["intensity"], graph.space.period
        self.side = 1 / (4 * math.sqrt(graph.space.dimension))
        self.per_axis = math.inf
        if self.period:
            self.per_axis = math.ceil(self.period[0] / self.side)
            self.side = self.period[0] / self.per_axis
        self.bounds = graph.positions.min(axis=0), graph.positions.max(axis=0)
        self.cells = {}
        for node, position in enumerate(graph.positions):
            coordinates = np.round(position / self.side)
            self.cells.setdefault(
                tuple(coordinates % self.per_axis if self.period else coordinates), []
            ).append(node)
        self.network = nx.empty_graph(graph.node_count)
        self.network.add_edges_from(graph.edges.tolist())
        self.distances = graph.space.distance(graph.positions[:, None], graph.positions)
        self.signs_by_pair = self.classify_pairs()

    def classify_pairs(self):
        pairs = np.argwhere(np.triu(self.distances <= 0.75, 1))
        first, second = self.graph.positions[pairs.T]
        offsets, fraction = np.abs(first - second), 1
        if self.period:
            offsets = np.minimum(offsets, self.period - offsets)
        else:
            fraction = compute_interior_fractions(self.kernels, 1, first, second, *self.bounds)
        sums = fraction * sum(compute_lens_integrals(self.kernels, 1, offsets, self.period))
        signs_by_pair = np.eye(self.graph.node_count, dtype=int)
        for (x, y), total in zip(pairs, sums, strict=True):
            common = nx.common_neighbors(self.network, x, y)
            count = sum(max(self.distances[x, u], self.distances[y, u]) <= 1 for u in common)
            signs_by_pair[x, y] = signs_by_pair[y, x] = (
                1 if count > self.intensity / 4 * total else -1
            )
        return signs_by_pair

    def are_adjacent(self, cell, other):
        return all(
            min(abs(a - b), self.per_axis - abs(a - b)) <= 1
            for a, b in zip(cell, other, strict=True)
        )

    def list_block(self, cell):
        return [
            node
            for other, nodes in self.cells.items()
            if self.are_adjacent(cell, other)
            for node in nodes
        ]

    def is_full(self, cell):
        corners = np.add.outer([-0.5, 0.5], cell) * self.side
        volume = np.diff(corners if self.period else np.clip(corners, *self.bounds), axis=0).prod()
        return len(self.cells[cell]) >= max(1, (1 - self.epsilon) * self.intensity * volume)

    def is_a_good(self, cell):
        block = self.list_block(cell)
        # Longer cycles are products of triangles; small blocks have every one of theirs listed.
        lengths = range(4, len(block) + 1) if len(block) <= 6 else ()
        cycles = [*combinations(block, 3), *(c for n in lengths for c in permutations(block, n))]
        return self.is_full(cell) and all(
            math.prod(
                self.signs_by_pair[cycle[index - 1], cycle[index]] for index in range(len(cycle))
            )
            == 1
            for cycle in cycles
        )

    def is_t_good(self, cell):
        signs = 2 * self.graph.attributes["planted"].to_numpy() - 1
        return self.is_full(cell) and all(
            self.signs_by_pair[x, y] == signs[x] * signs[y]
            for x, y in combinations(self.list_block(cell), 2)
        )

    def list_components(self):
        """The nodes of each component with their signs, or None where the order would matter."""
        good = [cell for cell in self.cells if self.is_a_good(cell)]
        constraints = nx.Graph()
        for cell in good:
            for other in filter(lambda other: self.are_adjacent(cell, other), good):
                constraints.add_edges_from(
                    (x, y) for x in self.cells[cell] for y in self.cells[other]
                )
        for nodes in nx.connected_components(constraints):
            signs = {min(nodes): 1}
            for x, y in nx.bfs_edges(constraints, min(nodes)):
                signs[y] = signs[x] * self.signs_by_pair[x, y]
            is_consistent = all(
                signs[x] * signs[y] == self.signs_by_pair[x, y] for x, y in constraints.edges(nodes)
            )
            yield list(signs), np.array(list(signs.values())) if is_consistent else None


@pytest.mark.parametrize(
    ("kernels", "nodes", "options", "epsilon"),
    [
        (STRONG, 300, {"intensity": 45, "torus": True}, 0.5),
        (STRONG, 250, {"intensity": 40}, 0.1),
        (STRONG, 200, {"intensity": 14, "dimension": 1}, 0.3),
        (erg.Kernels.two_radius(1, 0.3), 200, {"intensity": 30, "dimension": 3}, 0.5),
        (erg.Kernels.exponential(1, 0.05, 2, radius=1), 200, {"intensity": 25}, 0.5),
    ],
)
def test_gbg_matches_the_reference_implementation(kernels, nodes, options, epsilon):
    graph = erg.generate(nodes, kernels, **options)
    result, reference = (
        erg.detect(graph, method="gbg", epsilon=epsilon),
        ReferenceGbg(graph, kernels, epsilon),
    )
    labeled = result.nodes
    cells = result.cells.set_index("cell").loc[labeled["cell"]]
    good, labels = cells["good"].to_numpy(), labeled["community"].to_numpy()
    assert 0 < good.sum() < nodes
    assert len(result.cells) == len(reference.cells)
    assert any(map(reference.is_t_good, reference.cells))
    for cell, members in reference.cells.items():
        assert labeled["cell"][members].nunique() == 1
        assert good[members[0]] == reference.is_a_good(cell)
        assert good[members[0]] or not reference.is_t_good(cell)
        assert (cells["reason"].iloc[members[0]] != "too few nodes") == reference.is_full(cell)
    assert len(set(labels[~good])) == 1
    compared = 0
    for members, signs in reference.list_components():
        assert (
            sorted(members)
            == labeled.index[labeled["region"] == labeled["region"][members[0]]].tolist()
        )
        if signs is not None:
            assert np.array_equal(labels[members] == labels[members[0]], signs == 1)
            compared += len(members)
    assert compared > good.sum() / 2


def test_the_overlap_rises_toward_1_with_the_density():
    def compute_overlap(degree):
        graph = erg.generate(2500, STRONG, mean_degree=degree)
        return erg.overlap(
            erg.detect(graph, method="gbg").nodes["community"], graph.attributes["planted"]
        )

    sparse, medium, dense = map(compute_overlap, (20, 50, 200))
    assert sparse < 0.7 < medium < dense
    assert dense > 0.95


@pytest.mark.parametrize(("kernels", "source"), [(STRONG, "given"), (None, "fitted")])
def test_a_graph_without_a_record_needs_no_parameters(kernels, source):
    graph = replace(erg.generate(1000, STRONG, mean_degree=80), origin=None)
    result = erg.detect(graph, method="gbg", kernels=kernels)
    assert result.configuration["kernels"] == source
    assert result.fit["radius"] == pytest.approx(1, abs=0.02)
    assert erg.overlap(result.nodes["community"], graph.attributes["planted"]) > 0.7


def test_in_the_logarithmic_regime_a_dense_graph_has_only_good_cells_and_is_recovered_exactly():
    graph = erg.generate(1000, STRONG, intensity=60, regime="logarithmic", dimension=1)
    result = erg.detect(graph, method="gbg")
    assert result.cells["good"].all()
    assert erg.overlap(result.nodes["community"], graph.attributes["planted"]) == 1


def test_row_order_changes_nothing():
    nodes, edges = erg.generate(600, STRONG, mean_degree=50).to_frames()
    first, second = (
        erg.detect(erg.SpatialGraph.from_frames(rows, edges), method="gbg", kernels=STRONG)
        for rows in (nodes, nodes.sample(frac=1, random_state=0))
    )
    pd.testing.assert_frame_equal(first.nodes, second.nodes.sort_values("id", ignore_index=True))


@pytest.mark.parametrize("degree", [0.01, 10])
def test_a_sparse_graph_is_referred_to_the_default_method(degree):
    finding = erg.detect(erg.generate(1000, STRONG, mean_degree=degree), method="gbg").finding
    assert "too sparse" in finding
    assert "default method" in finding


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"epsilon": 0.6}, "epsilon"),
        ({"intensity": -1}, "intensity"),
        ({"kernels": erg.Kernels.step(0.5, 0.5)}, "f above g"),
        ({"kernels": erg.Kernels.step(0.9, 0.1, 50)}, "half the torus"),
        ({"kernels": "step"}, "erg.Kernels"),
    ],
)
def test_parameters_outside_the_model_are_refused(options, message):
    with pytest.raises(erg.InputError, match=message):
        erg.detect(erg.generate(200, STRONG, mean_degree=5, torus=True), method="gbg", **options)


def test_the_globe_is_refused():
    graph = replace(erg.generate(50, STRONG, mean_degree=5), space=erg.Space.sphere())
    with pytest.raises(erg.InputError, match="not on the globe"):
        erg.detect(graph, method="gbg")
