"""Reruns and unlocated nodes on `languages`: `python benchmarks/reruns.py [PART ...]`."""

import argparse
import warnings
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from harness import time_call
from social_graphs import generate_social

import erg_graphdb as erg

UNLOCATED_FRACTION, REPLACED_FRACTION = 0.05, 0.2


def compute_overlap(result, mask=slice(None)):
    """Return the overlap of level 0 with the languages; an unlabelled node counts as wrong."""
    return erg.overlap(result.nodes["community"][mask], result.graph.attributes["language"][mask])


def measure_unlocated(node_count, seed):
    """5% of the nodes without a location. Target: a ratio of overlaps of 0.9 or more."""
    graph = generate_social("languages", node_count, seed)
    is_unlocated = (
        np.random.default_rng(seed).permutation(node_count) < UNLOCATED_FRACTION * node_count
    )
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".* nodes have no location")
        result = erg.detect(
            replace(graph, positions=np.where(is_unlocated[:, None], np.nan, graph.positions))
        )
    located, unlocated = (compute_overlap(result, mask) for mask in (~is_unlocated, is_unlocated))
    return {
        "located": located,
        "unlocated": unlocated,
        "ratio": unlocated / located,
        "unlocated, accuracy": (1 + unlocated) / 2,
        "unlocated, confidence": result.nodes["confidence"][is_unlocated].fillna(0).mean(),
    }


def sample_graph_pair(node_count, seed):
    """Return two `languages` graphs on the same nodes, which differ in a fifth of their edges.

    Both are uniform samples of one denser graph, so the new edges follow the same model.
    """
    rng = np.random.default_rng([seed, 1])
    graph = generate_social("languages", node_count, seed, background_degree=15)
    draws = rng.uniform(0, 15 / 12, graph.edge_count)  # Each unit interval has mean degree 12.
    masks = ((start <= draws) & (draws < start + 1) for start in (0, REPLACED_FRACTION))
    return [replace(graph, edges=graph.edges[mask]) for mask in masks]


def measure_rerun(node_count, seed):
    """A fifth of the edges replaced. Targets: 93% kept, and no worse or slower than a fresh run."""
    earlier_graph, graph = sample_graph_pair(node_count, seed)
    earlier = erg.detect(earlier_graph)
    fresh_seconds, fresh = time_call(erg.detect, graph)
    rerun_seconds, rerun = time_call(partial(erg.detect, previous=earlier), graph)
    return {
        "numbers kept": (rerun.nodes["community"] == earlier.nodes["community"]).mean(),
        "overlap, fresh": compute_overlap(fresh),
        "overlap, rerun": compute_overlap(rerun),
        "seconds, fresh": fresh_seconds,
        "seconds, rerun": rerun_seconds,
    }


def main():
    parts = {"unlocated": measure_unlocated, "rerun": measure_rerun}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts), help=", ".join(parts))
    parser.add_argument("--nodes", type=int, default=30_000)
    parser.add_argument("--seeds", type=int, default=5)
    options = parser.parse_args()
    for name in options.parts:
        parts[name](2000, 0)  # A warm-up, which loads the compiled kernels.
        table = pd.DataFrame(parts[name](options.nodes, seed) for seed in range(options.seeds))
        table.loc["mean"] = table.mean()
        text = table.rename_axis("seed").to_markdown(floatfmt=".3f")
        print(f"{parts[name].__doc__}\n\n{text}\n", flush=True)


if __name__ == "__main__":
    main()
