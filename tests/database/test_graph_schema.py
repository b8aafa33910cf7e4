import numpy as np
import pytest

from erg_graphdb.errors import InputError
from erg_graphdb.spatial.common_neighbors import count_common_neighbors


@pytest.mark.parametrize("dimension", [1, 2, 4])
def test_a_tile_is_the_subgraph_in_its_boxes(
    db, generate_graph, build_result, assert_same_graph, dimension
):
    graph = generate_graph(300, dimension=dimension)
    first_axis = np.sort(graph.positions[:, 0])
    other_axes = np.full(dimension - 1, np.inf)
    intervals = [(-np.inf, first_axis[60]), (first_axis[200], first_axis[280])]
    boxes = [([low, *-other_axes], [high, *other_axes]) for low, high in intervals]
    tile = db.store(graph, "demo").within(*boxes)

    x = graph.positions[:, 0]
    expected = graph.subgraph(np.any([(low <= x) & (x < high) for low, high in intervals], axis=0))
    assert_same_graph(actual := tile.read(), expected)
    assert tile.size() == (140, expected.edge_count)
    counts = tile.count_common_neighbors(actual, actual.edges, actual.edges[:, 0])
    assert counts.tolist() == count_common_neighbors(actual, actual.edges).tolist()
    with pytest.raises(InputError, match="whole graph"):
        tile.write(build_result(actual))


@pytest.mark.indexes
def test_a_tile_is_found_through_the_point_index(db, generate_graph):
    tile = db.store(generate_graph(2000), "demo").within(((0, 0), (3, 3)))
    db.query("CALL db.awaitIndexes()")
    query = tile.schema.build_query("pipeline/list_nodes")
    with db._connection.open_session(write=False) as session:
        plan = session.run(f"EXPLAIN {query.text}", query.parameters).consume().plan
    assert "POINT INDEX" in str(plan) and "NodeByLabelScan" not in str(plan)
