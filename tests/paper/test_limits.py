import json
from dataclasses import replace

import pytest

import erg_graphdb as erg
from erg_graphdb.paper.flow import simulate_information_flow
from erg_graphdb.paper.thresholds import simulate_theta

STEP = erg.Kernels.step(0.8, 0.2)


@pytest.mark.parametrize(
    ("options", "verdict", "reason"),
    [
        ({"mean_degree": 0.8}, "impossible", "exceed 1"),
        ({"mean_degree": 2}, "impossible", "θ = 0"),
        ({"mean_degree": 10, "dimension": 1}, "impossible", "line"),
        ({"mean_degree": 4}, "undecided", "only"),
        ({"mean_degree": 10}, "weak", "not above 1"),
        ({"intensity": 1.7, "regime": "logarithmic"}, "exact", "1.07"),
    ],
)
def test_the_verdict_follows_the_theorems(options, verdict, reason):
    result = erg.limits(STEP, **options)
    assert result.verdict == verdict
    assert reason in result.finding
    assert json.loads(json.dumps(result.summary(), allow_nan=False))["verdict"] == verdict


def test_flow_meets_its_bound_for_two_radius_kernels_and_not_for_noisy_ones():
    discs = erg.Kernels.two_radius(1)
    assert simulate_information_flow(discs, 1.7)[0] == pytest.approx(
        (1 + simulate_theta(discs, 1.7)) / 2, abs=0.03
    )
    assert (
        simulate_information_flow(STEP, 2.5, distance=10)[0]
        < (1 + simulate_theta(STEP, 2.5)) / 2 - 0.2
    )


def test_fitted_kernels_give_nearly_the_recorded_result():
    graph = erg.generate(3000, STEP, mean_degree=10, torus=True)
    recorded, fitted = erg.limits(graph, labels="planted"), erg.limits(replace(graph, origin=None))
    assert (recorded.kernel_source, fitted.kernel_source) == ("recorded", "fitted")
    assert recorded.verdict == fitted.verdict == "weak"
    assert fitted.information_degree == pytest.approx(12, rel=0.07)
    assert fitted.exact_quantity == pytest.approx(recorded.exact_quantity, rel=0.15)
    assert 0 < len(recorded.flip_bad) < recorded.flip_bad_bound


def test_the_default_method_is_exact_whenever_no_node_is_flip_bad():
    # λ ν Hel is 1.0, 1.26 and 1.5.
    table = erg.sweep(
        {"intensity": [0.8, 1.0, 1.19]},
        kernels=erg.Kernels.step(0.9, 0.1),
        nodes=3600,
        regime="logarithmic",
        seeds=4,
        theory=False,
    ).query("flip_bad == 0")
    assert len(table) >= 9
    assert table["exact"].mean() >= 0.95


def test_options_that_do_not_apply_are_refused():
    graph = erg.generate(200, STEP, mean_degree=5, communities=3)
    with pytest.raises(erg.InputError, match="`mean_degree` does not apply to a graph"):
        erg.limits(graph, mean_degree=3)
    with pytest.raises(erg.InputError, match="one of two labels"):
        erg.limits(graph, labels="planted")
    with pytest.raises(erg.InputError, match="null model"):
        erg.limits(erg.generate(200, STEP, mean_degree=5, null=True))
