import pandas as pd
from social_graphs import generate_social

import erg_graphdb as erg


def test_levels_from_cypher_counts_equal_those_from_memory_and_are_written(db):
    graph = generate_social("nested", 2000)
    stored, expected = db.store(graph, "social"), erg.detect(graph)
    result = erg.detect(stored)
    assert result.levels["structure"].tolist() == ["intermixed", "groups"]
    labels = result.level_labels.sort_values("id", ignore_index=True)
    pd.testing.assert_frame_equal(labels, expected.level_labels)

    stored.write(result)
    written = db.query("MATCH (n:social) RETURN n.community_levels AS levels ORDER BY n.id")
    assert written["levels"].tolist() == labels[["level_0", "level_1"]].to_numpy().tolist()
    pd.testing.assert_frame_equal(stored.result().levels, result.levels)
