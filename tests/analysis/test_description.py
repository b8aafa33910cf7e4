from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.stats import fisher_exact

import erg_graphdb as erg
from erg_graphdb.analysis.description import encode_attribute


def test_leading_members_are_named_and_ordered_by_weight(create_result, tiny_graph):
    assert create_result(tiny_graph, [0, 0, 0, 1, -1]).describe_communities()[
        "leading_members"
    ].tolist() == ["b; a; c", "d"]
    attributes = pd.DataFrame({"Name": ["Ada", "Bo", None, "Di", "Ed"], "code": list("vwxyz")})
    result = create_result(replace(tiny_graph, attributes=attributes), [0, 0, 0, 1, -1])
    table = result.describe_communities()
    assert table["leading_members"].tolist() == ["Bo; Ada; c", "Di"]
    assert table["column"].isna().all()
    assert result.describe_communities([], name_column="code")["leading_members"][0] == "w; v; x"


def test_planted_values_are_found_with_fishers_p_value(create_result, sparse_null):
    rng, labels = np.random.default_rng(0), np.arange(3000) % 30
    color = np.where(
        (labels == 7) & (rng.random(3000) < 0.4), "red", rng.choice(["red", "a", "b", "c"], 3000)
    )
    attributes = pd.DataFrame({"color": color, "age": rng.normal(40, 5, 3000) + 20 * (labels == 2)})
    result = create_result(replace(sparse_null, attributes=attributes), labels)
    table = result.describe_communities().dropna(subset="column").set_index("community")
    assert table["column"].to_dict() == {2: "age", 7: "color"}
    assert table.loc[2, "value"].endswith(f" to {attributes['age'].max():.4g}")

    (row,) = result.describe_communities("color").dropna(subset="column").to_dict("records")
    counts = pd.crosstab(labels == 7, color == "red")
    assert (row["value"], row["count"]) == ("red", counts.loc[True, True])
    # 30 communities and 4 values make 120 tests.
    assert row["p_value"] == pytest.approx(120 * fisher_exact(counts, "greater").pvalue)


def test_unrelated_attributes_are_rarely_reported(create_result, sparse_null):
    rng, discovery_count = np.random.default_rng(0), 0
    for _ in range(20):
        graph = replace(sparse_null, attributes=pd.DataFrame(rng.integers(8, size=(3000, 5))))
        table = create_result(graph, rng.integers(50, size=3000)).describe_communities()
        discovery_count += table["column"].notna().any()
    assert discovery_count <= 3


def test_every_column_type_is_accepted(create_result, sparse_null):
    labels = np.arange(3000) % 2
    columns = {
        "flag": labels == 1,
        "time": pd.Timestamp("2020-01-01")
        + pd.to_timedelta(1000 * labels + np.arange(3000) % 99, "D"),
        "list": [[label] for label in labels],
        "mixed": np.where(labels, np.array(1, object), np.array("one", object)),
        "category": pd.Categorical(labels),
        "empty": None,
    }
    result = create_result(replace(sparse_null, attributes=pd.DataFrame(columns)), labels)
    assert set(result.describe_communities()["column"]) == set(columns) - {"empty"}


def test_an_unknown_column_is_rejected(create_result, sparse_null):
    with pytest.raises(erg.InputError, match="no column 'age'"):
        create_result(sparse_null).describe_communities(["age"])


def test_integer_codes_are_categories_and_measurements_are_quartiles():
    assert len(encode_attribute(pd.Series(np.arange(3000) // 4))[1]) == 750
    assert len(encode_attribute(pd.Series(np.arange(3000)))[1]) == 4
