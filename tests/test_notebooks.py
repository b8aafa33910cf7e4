"""The notebooks, run at a small size in a real kernel."""

from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

NOTEBOOK_DIRECTORY = Path(__file__).resolve().parents[1] / "notebooks"


@pytest.fixture
def execute_notebook(tmp_path, monkeypatch):
    monkeypatch.delenv("MPLBACKEND", raising=False)

    def execute_notebook(name, *, parameters, checks):
        """Run a notebook with other parameters and then the checks. Returns the image count."""
        notebook = nbformat.read(NOTEBOOK_DIRECTORY / f"{name}.ipynb", as_version=4)
        (parameter_cell,) = [
            cell for cell in notebook.cells if "parameters" in cell.metadata.get("tags", [])
        ]
        parameter_cell.source = parameters
        notebook.cells.append(
            nbformat.v4.new_code_cell("\n".join(f"assert {check}" for check in checks))
        )
        NotebookClient(notebook, timeout=300, resources={"metadata": {"path": tmp_path}}).execute()
        outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
        return sum("image/png" in output.get("data", {}) for output in outputs)

    return execute_notebook


def test_the_first_tour(execute_notebook, tmp_path):
    checks = [
        "scores['Leiden'] < 0.1 < 0.9 < scores['erg-graphdb']",
        "null_result.structure == 'none'",
    ]
    assert execute_notebook("1-first-tour", parameters="NODES = 1500", checks=checks) == 2
    assert (tmp_path / "first-tour.html").exists()


def test_openflights(shared, neo4j_environment, execute_notebook, tmp_path, monkeypatch):
    monkeypatch.setenv("OPENFLIGHTS_DATA", str(shared / "data" / "openflights" / "raw"))
    checks = ["summary['airports'].sum() == 200", "len(summary) == result.community_count > 1"]
    assert execute_notebook("2-openflights", parameters="AIRPORTS = 200", checks=checks) == 1
    assert (tmp_path / "openflights.html").exists()


def test_flows_and_borders(shared, execute_notebook, tmp_path, monkeypatch):
    monkeypatch.setenv("OPENFLIGHTS_DATA", str(shared / "data" / "openflights" / "raw"))
    checks = [
        "result.structure == 'territorial' and borders['ratio'].min() < 0.7",
        "assessment.confidence_interval[0] > 1.5",
        "surprising['ratio'].min() > 2",
    ]
    assert execute_notebook("4-flows-and-borders", parameters="AIRPORTS = 600", checks=checks) == 3
    assert (tmp_path / "flows.html").exists()


def test_levels(execute_notebook):
    checks = [
        "scores['language'].iloc[0] > 0.9 and scores['group'].iloc[-1] > 0.8",
        "comparison.adjusted_rand_index > 0.9",
    ]
    assert execute_notebook("5-levels", parameters="NODES = 1500", checks=checks) == 1


def test_the_phase_diagrams(execute_notebook):
    checks = [
        "two_radius_sweep['overlap'].iloc[0] < 0.2 < 0.9 < two_radius_sweep['overlap'].iloc[-1]",
        "contrast_sweep['overlap'].min() < 0.2 < 0.9 < contrast_sweep['overlap'].max()",
        "exact_sweep['exact'].iloc[-1]",
    ]
    parameters = "NODES, STEPS, SEEDS = 1500, 2, 1"
    assert execute_notebook("3-phase-diagrams", parameters=parameters, checks=checks) == 3


@pytest.mark.parametrize(
    "path", sorted(NOTEBOOK_DIRECTORY.glob("*.ipynb")), ids=lambda path: path.stem
)
def test_no_outputs_are_committed(path):
    assert not any(cell.get("outputs") for cell in nbformat.read(path, as_version=4).cells)
