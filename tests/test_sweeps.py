import math

import pandas as pd
import pytest

import erg_graphdb as erg

DISCS = {"kernels": erg.Kernels.two_radius(1), "nodes": 400, "method": "two-radius"}


def test_rows_do_not_depend_on_the_job_count():
    grid = {"intensity": [1, 4], "inner": [0, 0.5]}
    serial, parallel = (
        erg.sweep(grid, seeds=[3, 4], theory=False, jobs=jobs, **DISCS).drop(columns="seconds")
        for jobs in (1, 3)
    )
    pd.testing.assert_frame_equal(serial, parallel)
    assert len(serial[["intensity", "inner", "seed"]].drop_duplicates()) == len(serial) == 8
    graph = erg.generate(400, erg.Kernels.two_radius(1, 0.5), intensity=1, random_seed=4)
    labels = erg.detect(graph, method="two-radius").nodes["community"]
    row = serial.query("intensity == 1 and inner == 0.5 and seed == 4")
    assert row["overlap"].item() == erg.overlap(labels, graph.attributes["planted"])


def test_theory_columns_are_added():
    table = erg.sweep({"intensity": [1, 2]}, seeds=1, **DISCS)
    assert table["information_degree"].tolist() == pytest.approx([math.pi, 2 * math.pi])
    assert (
        (table["percolation_ratio"] > 1).tolist() == (table["theta"] > 0).tolist() == [False, True]
    )


def test_a_custom_method_does_not_receive_the_planted_labels():
    def label_left_half(graph):
        assert "planted" not in graph.attributes
        return graph.positions[:, 0] < 5

    table = erg.sweep({"intensity": [4]}, theory=False, **DISCS | {"method": label_left_half})
    assert set(table["method"]) == {"label_left_half"}
    assert table["overlap"].max() < 0.2


@pytest.mark.parametrize(
    ("grid", "options", "message"),
    [
        ({"density": [1]}, {}, "Cannot set 'density'"),
        ({"intensity": 1}, {}, "list of values"),
        ({"intensity": []}, {}, "at least one"),
        ({"intensity": [1]}, {"method": "leiden"}, "Unknown method"),
        ({"inner": [0, 2]}, {"intensity": 1}, "inner radius"),
    ],
)
def test_an_invalid_sweep_is_refused(grid, options, message):
    with pytest.raises(erg.InputError, match=message):
        erg.sweep(grid, **DISCS | options)
