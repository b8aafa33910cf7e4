"""Speed of Neo4j, the analyses and the command: `python benchmarks/interfaces.py [PART ...]`.

Each part prints its table row by row, and starts a temporary Neo4j.
"""

import argparse
import tempfile
from dataclasses import replace
from functools import cache, partial
from itertools import count
from pathlib import Path
from typing import NamedTuple

import graphs
import numpy as np
import trip_log
from harness import open_database, profile_call, profile_command, run_parts, time_call
from speed import compare_methods, compute_accuracy, generate_graph, load_kernels

import erg_graphdb as erg
from erg_graphdb.server import LTS_VERSION

GDS_PARTS = "proc proc-sysinfo opengds-extension open-model-catalog open-write-services"
GDS_SERVER = {
    "version": LTS_VERSION,
    "plugins": [f"org.neo4j.gds:{part}:2.13.9" for part in GDS_PARTS.split()],
    "settings": {"dbms.security.procedures.unrestricted": "gds.*"},
}
GDS_LEIDEN = [
    "CALL gds.graph.project('peer', 'timed', {LINK: {orientation: 'UNDIRECTED'}})",
    "CALL gds.leiden.write('peer', {writeProperty: 'leiden', concurrency: 2})",
    "CALL gds.graph.drop('peer') YIELD graphName",
]
READ_LABELS = "MATCH (n:timed) RETURN n.leiden AS GDS, n.community AS erg ORDER BY n.id"
GRAPH_OPTION = ["--graph", "timed"]


def benchmark_gds(options):
    """Median seconds to read, count, detect and write `community`, beside GDS's Leiden."""
    load_kernels()
    for name in options.presets or ("sparse", "weak", "nested"):
        graph = generate_graph(name, options.nodes or 100_000)
        # GDS projects by scanning every relationship of a type, so each graph has its own server.
        with open_database(**GDS_SERVER) as db:
            yield {"graph": name} | _compare_with_gds(db, graph)


def _compare_with_gds(db, graph):
    stored, seeds, timings = db.store(graph, "timed"), count(), []

    def detect_and_write():
        # A new seed each time, as in GDS, so that the values written change.
        result = erg.detect(stored, random_seed=next(seeds))
        timings.append((result.timings["read"], time_call(stored.write, result, "community")[0]))

    methods = {"GDS": lambda: [db.query(step) for step in GDS_LEIDEN], "erg": detect_and_write}
    # The JVM compiles each query's operators during the first runs.
    compare_methods(methods, 3)
    seconds = compare_methods(methods, 3)[0]
    labels = db.query(READ_LABELS)
    return (
        seconds
        | {"GDS ÷ erg": seconds["GDS"] / seconds["erg"]}
        | dict(zip(("read", "write"), np.median(timings[-3:], axis=0), strict=True))
        | {"in memory": time_call(erg.detect, graph)[0]}
        | {f"accuracy: {key}": compute_accuracy(graph, labels[key]) for key in seconds}
    )


def benchmark_analyses(options):
    """Seconds of each analysis, with its own fit of the null model, and its ratio to detection."""
    analyses = {
        "distinguish": lambda result: erg.distinguish(result.graph),
        "score_links": lambda result: result.score_links(),
        "community_links": lambda result: result.community_links,
        "assess_attribute": lambda result: _assess_labels(result.graph),
    }

    def time_analyses(graph):
        detect_seconds, result = time_call(erg.detect, graph)
        finest = result.select_level(len(result.levels) - 1)
        yield "detect", detect_seconds
        for name, analyse in analyses.items():
            yield name, time_call(analyse, replace(finest, graph=replace(graph)))[0]

    for name in options.presets or ["sparse"]:
        # A small graph loads the kernels.
        dict(time_analyses(generate_graph(name, 20_000)))
        seconds = {}
        for step, seconds[step] in time_analyses(generate_graph(name, options.nodes or 1_000_000)):
            ratio = seconds[step] / seconds["detect"]
            yield {"graph": name, "step": step, "seconds": seconds[step], "÷ detect": ratio}


def benchmark_export(options):
    """Median seconds to read a stored graph, and to export it with every property."""
    for name in options.presets or ["sparse"]:
        graph = generate_graph(name, options.nodes or 1_000_000)
        with open_database() as db, tempfile.TemporaryDirectory() as directory:
            stored = db.store(graph, "timed")
            for state in ("imported", "labelled"):
                if state == "labelled":
                    stored.write(erg.detect(graph))
                methods = {"read": stored.read, "export": stored.export}
                seconds, results = compare_methods(methods, 3)
                path = Path(directory, name + state)
                yield {"graph": name, "state": state, **seconds} | {
                    "export ÷ read": seconds["export"] / seconds["read"],
                    "writing CSV": time_call(erg.write, results["export"], path)[0],
                }


class Step(NamedTuple):
    """A feature, as a Python call and as the arguments of a command. Either may be None."""

    feature: str
    storage: str
    call: object
    arguments: list | None = None


def benchmark_features(options):
    """Seconds and peak MiB of the client, for every feature and interface."""
    load_kernels()
    cases = [(f"sparse, {size:,}", generate_graph("sparse", size), size) for size in options.sizes]
    cases += [(name, graphs.real(name, options.data), None) for name in options.sets]
    with open_database() as db, tempfile.TemporaryDirectory() as temporary:
        # Smallest first, since a Python process keeps the resident size of its largest job.
        for name, graph, size in sorted(cases, key=lambda case: case[1].edge_count):
            (directory := Path(temporary, name)).mkdir()
            for step in _list_steps(db, directory, graph, size):
                yield {"graph": name} | _time_step(step, graph)


def _time_step(step, graph):
    row = {"feature": step.feature, "where": step.storage}
    seconds, peak_mib, result = profile_call(step.call) if step.call else (None, None, None)
    row |= {"Python": seconds, "MiB": peak_mib}
    seconds, peak_mib, _ = profile_command(*step.arguments) if step.arguments else (None,) * 3
    row |= {"command": seconds, "its MiB": peak_mib, "accuracy": None}
    if isinstance(result, erg.Result):
        # A stored graph is read without its true labels.
        graph = result.graph if len(result.graph.attributes.columns) else graph
        labels = result.nodes.set_index("id")["community"].loc[graph.ids]
        row["accuracy"] = compute_accuracy(graph, labels.fillna(-1))
    return row


def _list_steps(db, directory, graph, size):
    """Yield the steps for `graph`, generated if it has a `size`. Each needs the earlier ones."""
    files = directory / "graph"
    erg.write(graph, files)
    result = erg.detect(graph)
    yield from _list_detection_steps(directory, files, graph, result)
    yield from _list_analysis_steps(directory, files, graph, result)
    yield from _list_database_steps(db, directory, files, graph)
    if size:
        yield from _list_model_steps(db, directory, size)


def _list_detection_steps(directory, files, graph, result):
    detect, labels = partial(erg.detect, graph), directory / "labels.csv"
    truth = graph.attributes[_get_label_name(graph.attributes)]
    is_sampled = np.random.default_rng(0).random(graph.node_count) < 0.05
    seeded = replace(graph, attributes=graph.attributes.assign(known=truth.where(is_sampled)))
    unlocated = replace(graph, positions=np.where(is_sampled[:, None], np.nan, graph.positions))
    yield Step("read files", "memory", partial(erg.read, files))
    yield Step("detect", "memory", detect, ["detect", files, "--out", labels])
    for structure in ("intermixed", "groups", "territorial"):
        yield Step(f"structure={structure}", "memory", partial(detect, structure=structure))
    rerun = ["detect", files, "--previous", labels, "--out", directory / "rerun.csv"]
    yield Step("previous", "memory", partial(detect, previous=result, random_seed=1), rerun)
    # Each distinct label of a seed is a community, so the real sets' hundreds are left out.
    if truth.nunique() <= 12:
        yield Step("5% seeds", "memory", partial(erg.detect, seeded, seed_property="known"))
    yield Step("5% unlocated", "memory", partial(erg.detect, unlocated))


def _list_analysis_steps(directory, files, graph, result):
    def copy_result():
        """The null model is cached by graph, and each step should include its fit."""
        return replace(result, graph=replace(graph))

    attribute = ["--attribute", _get_label_name(graph.attributes)]
    steps = [
        ("distinguish", partial(erg.distinguish, graph), ["distinguish", files]),
        ("score_links", lambda: copy_result().score_links(limit=20), ["links", files]),
        ("community_links", lambda: copy_result().community_links, None),
        ("describe", result.describe_communities, None),
        ("assess", lambda: _assess_labels(replace(graph)), ["assess", files, *attribute]),
        (
            "compare",
            partial(erg.compare_results, result, result),
            ["compare", directory / "labels.csv", directory / "rerun.csv"],
        ),
        ("report", lambda: erg.write_report(copy_result(), directory / "memory.html"), None),
        ("write GeoPackage", partial(erg.write, result, directory / "labels.gpkg"), None),
    ]
    return [Step(feature, "memory", *rest) for feature, *rest in steps]


def _list_database_steps(db, directory, files, graph):
    def create_step(feature, call, command=None, *arguments):
        return Step(feature, "Neo4j", call, command and [command, *GRAPH_OPTION, *arguments])

    def rerun_and_write():
        stored.write(result := erg.detect(stored, previous="last", random_seed=1))
        return result

    yield create_step("import", None, "import", files)
    stored, attribute = db.graph("timed"), _get_label_name(graph.attributes)
    yield create_step("detect", partial(erg.detect, stored), "detect", "--no-write")
    yield create_step("write back", partial(stored.write, erg.detect(stored)))
    yield create_step("previous, write back", rerun_and_write, "detect", "--previous", "last")
    yield create_step("distinguish", partial(erg.distinguish, stored), "distinguish")
    yield create_step("score_links", lambda: stored.result().score_links(limit=20), "links")
    yield create_step("describe", lambda: stored.result().describe_communities(), "describe")
    assess = partial(erg.assess_attribute, stored, attribute)
    yield create_step("assess", assess, "assess", "--attribute", attribute)
    report = directory / "stored.html"
    yield create_step(
        "report", lambda: erg.write_report(stored.result(), report), "report", "--out", report
    )
    yield create_step("query sizes", partial(stored.query, "sizes"), "query", "sizes")
    yield create_step(
        "export",
        lambda: erg.write(stored.export(), directory / "export"),
        *("export", "--out", directory / "export", "--replace"),
    )
    yield create_step("drop", partial(db.drop, "timed"))


def _list_model_steps(db, directory, size):
    """Yield the steps that need a graph of their own kind."""
    drawn = ["--nodes", size, "--mean-degree", 10, "--a", 0.8, "--b", 0.2]
    generate = partial(generate_graph, "sparse", size)
    yield Step("generate", "memory", generate, ["generate", *drawn, "--out", directory / "drawn"])
    models = {
        "gbg": (erg.Kernels.step(0.9, 0.1), 60),
        "two-radius": (erg.Kernels.two_radius(1, 0.6), 10),
    }
    for method, (kernels, degree) in models.items():
        graph = erg.generate(size, kernels, mean_degree=degree, random_seed=11)
        yield Step(f"method={method}", "memory", partial(erg.detect, graph, method=method))
    nested = generate_graph("nested", size)
    detect_once = cache(partial(erg.detect, nested))
    yield Step("nested: detect", "memory", detect_once)
    yield Step("nested: import", "Neo4j", partial(db.store, nested, name := f"nested{size}"))
    yield Step("nested: write levels", "Neo4j", partial(db.graph(name).write, detect_once()))
    yield Step("nested: read levels", "Neo4j", db.graph(name).result)
    report = partial(erg.write_report, detect_once(), directory / "nested.html")
    yield Step("nested: report", "memory", report)
    trip_log.write_trip_log(directory, 10 * size, min(size // 10, 2000))
    yield Step(f"read {10 * size:,} trips", "memory", partial(erg.read, directory / "trips.csv"))


def _get_label_name(attributes):
    return next(name for name in ("truth", "planted", "language") if name in attributes)


def _assess_labels(graph):
    return erg.assess_attribute(graph, _get_label_name(graph.attributes))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--presets", nargs="+", help="gds, analyses, export: the graphs")
    parser.add_argument("--nodes", type=int, help="gds: 100,000; analyses, export: 1,000,000")
    parser.add_argument("--sizes", type=int, nargs="*", default=[1000, 100_000], help="features")
    parser.add_argument("--sets", nargs="*", default=["congress_twitter"], help="features")
    parser.add_argument("--data", type=Path, default=graphs.DATA, help="the directory of real sets")
    run_parts(parser, globals())


if __name__ == "__main__":
    main()
