"""`erg demo`."""

from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Annotated

lazy import erg_graphdb as erg

from .options import Seed, declare_option
from .terminal import print_line, print_table
lazy from ..formats import validate_output
lazy from ..report.document import validate_report_path

_CONFUSION_QUERY = (
    "MATCH (n:{name}) RETURN n.community AS community, n.planted AS planted, count(*) AS nodes "
    "ORDER BY community, planted"
)


def run_demo(
    nodes: Annotated[int, declare_option("N", "The size of the network.", "--nodes")] = 20_000,
    seed: Seed = 0,
    out: Annotated[
        Path | None,
        declare_option("FILE", "The report to write; by default erg-demo.html, or a free name."),
    ] = None,
) -> None:
    """Hide two communities in a map, and find them in Neo4j."""
    out = validate_output(validate_report_path(out or _find_free_report_path()))
    graph = erg.generate(nodes, erg.Kernels.step(0.8, 0.2), mean_degree=10, random_seed=seed)
    # The flag tells a later demo that it may replace this graph.
    graph = replace(graph, origin={**(graph.origin or {}), "demo": True})
    with erg.connect() as db:
        name = _find_free_graph_name(db)
        stored = db.store(graph, name, replace=True)
        print_line(
            f"Stored {name}: {graph.node_count:,} nodes and {graph.edge_count:,} edges, with two "
            "communities mixed evenly over a square."
        )
        result = erg.detect(stored, random_seed=seed)
        stored.write(result)
        labels = db.query(f"MATCH (n:{name}) RETURN n.community AS community, n.planted AS planted")
        confusion_query = _CONFUSION_QUERY.format(name=name)
        table = db.query(confusion_query)
        erg.write_report(result, out, stored=stored)

    overlap = erg.overlap(labels["community"], labels["planted"])
    print_line(f"\n{result}\n")
    print_line(
        f"Overlap with the planted labels, read back by Cypher: {overlap:.3f} (chance is 0).\n"
    )
    print_table(table)
    print_line(f'\nThat table came from Cypher. Try:\n  erg query "{confusion_query}"')
    print_line(f"  erg query least_certain --graph {name}")
    print_line(f"\nSee the map in a browser: {out}")


def _find_free_report_path() -> Path:
    paths = (
        Path("erg-demo.html" if index == 1 else f"erg-demo-{index}.html") for index in count(1)
    )
    return next(path for path in paths if not path.exists())


def _find_free_graph_name(db: erg.Database) -> str:
    """Return `demo`, or `demo2` and so on if the user has a graph or a label of that name."""
    graphs = set(db.graphs()["name"])
    labels = set(db.query("CALL db.labels()")["label"])

    def is_free(name: str) -> bool:
        if name in graphs:
            return "demo" in (db.graph(name).origin or {})
        return name not in labels

    return next(filter(is_free, ("demo" if index == 1 else f"demo{index}" for index in count(1))))
