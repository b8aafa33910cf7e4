"""The paper's results at full size: `python benchmarks/paper.py [PART ...]`.

Each part prints the table that docs/paper.md shows. Every graph is seeded.
"""

import math
import sys
from pathlib import Path

import pandas as pd

import erg_graphdb as erg
from erg_graphdb.paper import thresholds

STRONG, SPARSE = erg.Kernels.step(0.9, 0.1), erg.Kernels.step(0.8, 0.2)
DIAGRAM_PATH = Path(__file__).parent.parent / "docs" / "phase-diagram.png"


def measure_gbg():
    """GBG's overlap rises toward 1 with the density."""
    grid = {"mean_degree": [30, 45, 60, 200, 800]}
    table = erg.sweep(grid, kernels=STRONG, nodes=12_000, method="gbg", theory=False)
    return table.groupby("mean_degree")["overlap"].agg(["mean", "min"])


def detect_two_communities(graph):
    return erg.detect(graph, communities=2).nodes["community"]


def measure_two_radius():
    """Proposition 2's overlap follows θ, and no method does better."""
    kernels = erg.Kernels.two_radius(1)
    print(f"Critical λπR²: {thresholds.find_critical_degree(kernels, nodes=100_000):.2f}")
    grid = {"intensity": [area / math.pi for area in (3, 4, 4.3, 4.7, 5, 6)]}
    methods = ["two-radius", detect_two_communities, "gbg"]
    table = erg.sweep(grid, kernels=kernels, nodes=50_000, method=methods, theory=False)
    overlaps = table.assign(area=table["intensity"] * math.pi).pivot_table(
        "overlap", "area", "method"
    )
    overlaps["theta"] = [
        thresholds.simulate_theta(kernels, value, nodes=200_000) for value in grid["intensity"]
    ]
    return overlaps


def measure_line():
    """On a line the overlap falls toward 0, while the test still rejects."""
    options = {"kernels": SPARSE, "mean_degree": 8, "dimension": 1, "theory": False}
    grid = {"nodes": [300, 3_000, 30_000]}
    table = erg.sweep(grid, method=["default", "distinguish"], seeds=8, **options)
    return table.groupby("nodes").agg({"overlap": "mean", "p_value": "max"})


def measure_null():
    """The fraction of 1,000 null graphs that `distinguish` rejects at the 5% level."""
    grid = {"kernels": [SPARSE, erg.Kernels.exponential(0.8, 0.2)], "hubs": [False, True]}
    options = {"nodes": 500, "mean_degree": 10, "null": True, "theory": False}
    table = erg.sweep(grid, method="distinguish", seeds=1_000, **options)
    table = table.assign(kernels=table["kernels"].map(repr), rejected=table["p_value"] < 0.05)
    return table.groupby(["kernels", "hubs"]).agg({"rejected": "mean", "z_score": ["mean", "std"]})


def measure_power():
    """The fraction of planted graphs that it rejects where θ = 0."""
    grid = {"mean_degree": [2, 2.5]}
    table = erg.sweep(grid, kernels=SPARSE, nodes=5_000, method="distinguish", seeds=100)
    table["rejected"] = table["p_value"] < 0.05
    return table.groupby("mean_degree")[["theta", "rejected", "z_score"]].mean()


def measure_exact():
    """In the logarithmic regime, the default method is exact whenever no node is flip-bad."""
    unit = math.pi * float(thresholds.compute_hellinger(0.9, 0.1))
    options = {"kernels": STRONG, "regime": "logarithmic", "seeds": 40, "theory": False}
    tables = [
        erg.sweep(
            {"intensity": [value / unit]}, nodes=round(3_000 * value / unit), **options
        ).assign(value=value)
        for value in (0.8, 1.0, 1.1, 1.25, 1.5)
    ]
    table = pd.concat(tables).assign(clean=lambda runs: runs["flip_bad"] == 0)
    table["clean_and_exact"] = table["clean"] & table["exact"]
    totals = {"seed": "count", "flip_bad": "mean", "clean": "sum", "clean_and_exact": "sum"}
    return table.groupby("value").agg(totals)


def measure_phases():
    """The phase diagram of the default method."""
    grid = {
        "mean_degree": [1, 3, 5, 7, 9, 11, 13, 15, 17, 19, 21],
        "b": [0.0, 0.05, 0.1, 0.15, 0.2, 0.25, 0.3, 0.35, 0.4, 0.45, 0.5],
    }
    table = erg.sweep(grid, kernels=STRONG, nodes=4_000, seeds=2)
    erg.phase_diagram(table, "mean_degree", "b").savefig(DIAGRAM_PATH, dpi=110)
    return table.pivot_table("overlap", index="b", columns="mean_degree")


PARTS = {
    "gbg": measure_gbg,
    "two_radius": measure_two_radius,
    "line": measure_line,
    "null": measure_null,
    "power": measure_power,
    "exact": measure_exact,
    "phases": measure_phases,
}

if __name__ == "__main__":
    for name in sys.argv[1:] or PARTS:
        print(f"\n{PARTS[name].__doc__}")
        print(PARTS[name]().round(3).to_string(), flush=True)
