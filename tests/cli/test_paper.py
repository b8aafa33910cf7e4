import json

import pandas as pd
import pytest

import erg_graphdb as erg


def test_generated_files_keep_their_model_for_the_other_commands(run, tmp_path):
    options = ("--nodes", 800, "--kernel", "two-radius", "--inner", 0.5, "--torus", "--seed", 2)
    assert run("generate", "--out", tmp_path, *options).status == 0
    graph = erg.generate(
        800, erg.Kernels.two_radius(1, 0.5), mean_degree=10, torus=True, random_seed=2
    )
    assert erg.read(tmp_path).edges.tolist() == graph.edges.tolist()
    assert (
        json.loads(run("distinguish", tmp_path, "--json").out) == erg.distinguish(graph).summary()
    )
    output = run("limits", tmp_path, "--labels", "planted").out
    assert "Kernels (recorded)" in output
    assert "Flip-bad nodes in this graph" in output
    assert "--replace" in run("generate", "--out", tmp_path).err


def test_limits_accepts_kernels_alone(run):
    output = run("limits", "--a", 0.6, "--b", 0.5, "--mean-degree", 3).out
    assert output.startswith("Recovery is impossible")


def test_a_sweep_writes_its_table_and_plot(run, tmp_path):
    table, plot_path = tmp_path / "sweep.csv", tmp_path / "sweep.png"
    options = ("--kernel", "two-radius", "--method", "two-radius", "--nodes", 300, "--seeds", 2)
    output = run(
        "sweep", "--vary", "mean-degree=1,6", *options, "--out", table, "--plot", plot_path
    )
    assert output.status == 0
    low, high = pd.read_csv(table).groupby("mean_degree")["overlap"].mean()
    assert low < 0.5 < high
    assert plot_path.read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("generate", "--graph NAME or --out DIR"),
        ("generate --out g --a 0.1 --b 0.5", "f ≥ g"),
        ("generate --out g --a 1.5", "above 1"),
        ("generate --out g --nodes 20 --torus", "half the torus"),
        ("generate --out g --inner 0.5", "--inner cannot be used with --kernel step"),
        ("generate --out g --kernel fitted", "--kernel must be one of"),
        ("generate --out g --communities two", "takes comma-separated numbers"),
        ("limits", "mean degree or an intensity"),
        ("sweep --vary b", "takes comma-separated numbers"),
        ("sweep --vary b=0.1 --plot p.png", "two or more values"),
    ],
)
def test_invalid_options_get_one_message(run, tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    output = run(*arguments.split())
    assert (output.status, output.out) == (1, "")
    assert message in output.err
    assert not list(tmp_path.iterdir())


def test_a_home_relative_path_is_not_overwritten(run, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    assert run("generate", "--nodes", "100", "--out=~/town").status == 0
    output = run("generate", "--nodes", "100", "--out=~/town")
    assert (output.status, "--replace" in output.err) == (1, True)


def test_a_sweep_rejects_a_graph_file_before_it_runs(run, tmp_path):
    output = run("sweep", "--vary", "b=0.1,0.2", "--out", str(tmp_path / "runs.graphml"))
    assert (output.status, ".csv" in output.err) == (1, True)
