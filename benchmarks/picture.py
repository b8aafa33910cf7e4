"""Draw the README's figure: the planted communities, and those of Leiden and erg-graphdb.

python benchmarks/picture.py
"""

import random
from pathlib import Path

import igraph
from matplotlib.figure import Figure
from PIL import Image
from sklearn.metrics import adjusted_rand_score

import erg_graphdb as erg

FIGURE_PATH = Path(__file__).resolve().parents[1] / "docs" / "images" / "leiden-vs-erg.png"


def run_leiden(graph):
    random.seed(0)
    network = igraph.Graph(graph.node_count, graph.edges)
    return network.community_leiden("modularity", n_iterations=-1).membership


def main():
    # Colours follow size, so slightly unequal sizes keep them the same in the outer panels.
    kernels = erg.Kernels.step(0.8, 0.2)
    graph = erg.generate(2_000, kernels, mean_degree=12, communities=[0.53, 0.47])
    planted = graph.attributes["planted"]
    panels = {
        "The hidden truth": planted,
        "Leiden": run_leiden(graph),
        "erg-graphdb": erg.detect(graph).nodes["community"],
    }
    figure = Figure(figsize=(11, 4.3), layout="constrained")
    for ax, (name, labels) in zip(figure.subplots(1, 3), panels.items(), strict=True):
        erg.plot.labels(graph, labels, ax, legend=False)
        caption = f"{len(set(labels))} communities"
        if labels is planted:
            caption += " on the same ground"
        else:
            caption += f", adjusted Rand index {adjusted_rand_score(planted, labels):z.2f}"
        print(f"{name}: {caption}")
        ax.set(xticks=[], yticks=[], ylabel="", frame_on=False)
        ax.set_title(name, fontsize=16, fontweight="bold")
        ax.set_xlabel(caption, fontsize=11)
    figure.savefig(FIGURE_PATH, dpi=130)
    # A palette makes the file several times smaller.
    with Image.open(FIGURE_PATH) as image:
        small = image.convert("RGB").quantize(
            64, Image.Quantize.MAXCOVERAGE, dither=Image.Dither.NONE
        )
    small.save(FIGURE_PATH, optimize=True)


if __name__ == "__main__":
    main()
