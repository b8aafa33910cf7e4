from dataclasses import replace
from itertools import combinations

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.collections import PatchCollection, PathCollection
from matplotlib.colors import to_hex
from matplotlib.figure import Figure

import erg_graphdb as erg
from erg_graphdb.report.document import CHART_INCHES
from erg_graphdb.report.palette import BAD_COLOR, COLORS, GOOD_COLOR, GRAY, STYLE_COUNT, NodeGroups


@pytest.fixture
def ax():
    return Figure().subplots()


def get_markers(ax):
    """Each marker's position, colour and size, from left to right."""
    return sorted(
        (*position, to_hex(color), size)
        for collection in ax.collections
        if isinstance(collection, PathCollection)
        for position, color, size in zip(
            collection.get_offsets().tolist(),
            collection.get_facecolors(),
            collection.get_sizes(),
            strict=True,
        )
    )


def get_legend_texts(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def test_nodes_are_coloured_by_community_and_the_uncertain_are_small_and_pale(create_result, ax):
    positions = [[0, 5], [1, 6], [2, 7], [np.nan, np.nan]]
    result = create_result(positions, ["_a", "$x^$", "_a", None], confidence=[1, 1, 0.5, np.nan])
    assert erg.plot.communities(result, ax) is ax
    first, second, uncertain = get_markers(ax)
    assert (first[:3], second[:3]) == ((0, 5, COLORS[0]), (1, 6, COLORS[1]))
    assert uncertain[2] not in COLORS
    assert uncertain[3] < first[3] / 2
    assert get_legend_texts(ax) == ["_a (2)", "$x^$ (1)", "uncertain: small, pale"]
    ax.figure.draw_without_rendering()


def test_on_a_line_each_community_has_a_lane(create_result, ax):
    erg.plot.communities(create_result([[1], [2], [3]], ["b", "a", "b"]), ax)
    lanes = {tick.get_position()[1]: tick.get_text() for tick in ax.get_yticklabels()}
    assert [(x, lanes[round(y)]) for x, y, *_ in get_markers(ax)] == [(1, "b"), (2, "a"), (3, "b")]


def test_the_antimeridian_does_not_divide_a_map(create_result, ax):
    result = create_result([[60, 178], [61, -179]], [0, 1], space=erg.Space.sphere())
    erg.plot.communities(result, ax)
    assert [marker[:2] for marker in get_markers(ax)] == [(178, 60), (181, 61)]
    assert ax.xaxis.get_major_formatter()(181, 0) == "-179°"
    assert ax.get_aspect() == pytest.approx(2, abs=0.05)


def test_a_torus_is_drawn_within_its_period(create_result, ax):
    erg.plot.communities(create_result([[11, -1]], [0], space=erg.Space.torus(2, 10)), ax)
    assert get_markers(ax)[0][:2] == (1, 9)


def test_more_dimensions_are_seen_along_chosen_axes(create_result, ax):
    result = create_result([[1, 2, 3, 4], [5, 6, 7, 8]], [0, 1])
    erg.plot.communities(result, ax, view=("x4", "x2"))
    assert [marker[:2] for marker in get_markers(ax)] == [(4, 2), (8, 6)]
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("x4", "x2")
    ax_3d = erg.plot.communities(result, Figure().add_subplot(projection="3d"))
    assert ax_3d.get_zlabel() == "x3"
    with pytest.raises(erg.InputError, match="2 of x1, x2, x3, x4"):
        erg.plot.communities(result, ax, view=("x", "y"))


def test_adjacent_communities_differ_in_color_however_many_there_are(create_result):
    labels = np.repeat(np.arange(60), np.arange(60, 0, -1))
    result = create_result(np.column_stack([labels, labels]), labels)
    groups = NodeGroups.from_communities(result.graph, result.nodes["community"])
    assert len(set(zip(groups.colors[:STYLE_COUNT], groups.markers, strict=False))) == STYLE_COUNT
    assert GRAY not in groups.colors
    assert all(np.array(groups.colors[1:]) != groups.colors[:-1])


def test_nodes_in_no_community_are_gray(create_result, ax):
    erg.plot.communities(create_result([[0, 0], [1, 1], [2, 2]], [-1, 0, -1]), ax)
    first, second, third = (marker[2] for marker in get_markers(ax))
    assert second == COLORS[0]
    assert first == third not in COLORS
    assert get_legend_texts(ax) == ["0 (1)", "no community (2)"]


def test_each_level_gets_a_map(layered_result):
    figure = erg.plot.levels(layered_result)
    plt.close(figure)
    assert [ax.get_title() for ax in figure.axes] == [
        "Level 0: 4 territories",
        "Level 1: 130 groups",
    ]
    areas = [[c for c in ax.collections if isinstance(c, PatchCollection)] for ax in figure.axes]
    assert [len(collection.get_paths()) for collection in areas[0]] == [4]
    assert areas[1] == []


def test_borders_lie_between_territories(layered_result, ax):
    segments = erg.plot.borders(layered_result, ax).collections[-1].get_segments()
    assert len(segments) >= 4
    assert np.abs(np.concatenate(segments) - 50).min(axis=1).max() < 10
    with pytest.raises(erg.InputError, match="territorial level"):
        erg.plot.borders(layered_result.select_level(1), ax)


def test_the_most_surprising_link_is_drawn(layered_result, ax):
    (segment,) = (
        erg.plot.surprising_links(layered_result, ax, count=1).collections[-1].get_segments()
    )
    assert segment.tolist() == layered_result.graph.positions[[3, 200]].tolist()


def test_weights_within_communities_lie_above_those_between(layered_result, ax):
    within, between = (
        np.log(line.get_xydata()).T for line in erg.plot.weights(layered_result, ax).lines
    )
    assert np.exp(np.interp(np.log(30), *within) - np.interp(np.log(30), *between)) > 3


@pytest.mark.parametrize("unit", [1e-4, 1, 3e5])
@pytest.mark.parametrize("draw", [erg.plot.weights, erg.plot.kernels, erg.plot.confidence])
def test_chart_labels_do_not_overlap_at_the_reports_size(layered_result, draw, unit):
    graph, kernels = layered_result.graph, layered_result.kernels
    result = replace(
        layered_result,
        graph=replace(graph, positions=unit * graph.positions),
        kernels=kernels.assign(start=unit * kernels["start"], end=unit * kernels["end"]),
        nodes=layered_result.nodes.assign(confidence=np.linspace(0, 1, graph.node_count)),
    )
    figure = Figure(figsize=CHART_INCHES, layout="constrained")
    ax = draw(result, figure.subplots())
    figure.draw_without_rendering()
    texts = [*ax.texts, *(ax.get_legend().get_texts() if ax.get_legend() else [])]
    for axis in (ax.xaxis, ax.yaxis):
        low, high = axis.get_view_interval()
        ticks = axis.get_major_ticks() + axis.get_minor_ticks()
        texts += [axis.label, *(tick.label1 for tick in ticks if low <= tick.get_loc() <= high)]
    boxes = [text.get_window_extent() for text in texts if text.get_text()]
    assert len(boxes) > 6
    assert not any(first.overlaps(second) for first, second in combinations(boxes, 2))
    assert all(box.x0 >= 0 and box.x1 <= figure.bbox.x1 for box in boxes)


def test_many_nodes_are_an_image_of_unblended_colors_with_an_inset(create_result, ax):
    rng = np.random.default_rng(0)
    positions = rng.random((60_000, 2))
    # Sorted by label, so that drawing in the order of the rows would hide the first community.
    labels = np.sort(rng.integers(2, size=len(positions)))
    erg.plot.communities(create_result(positions, labels), ax)
    pixels = np.asarray(ax.images[0].get_array()).reshape(-1, 4)
    colors, counts = np.unique(pixels[pixels[:, 3] > 0], axis=0, return_counts=True)
    assert set(map(to_hex, colors)) == set(COLORS[:2])
    assert counts.min() > 0.48 * counts.sum()
    assert not get_markers(ax)
    assert {marker[2] for marker in get_markers(ax.child_axes[0])} == set(COLORS[:2])


def test_cells_and_regions(create_result, ax):
    cells = pd.DataFrame({"cell": [0, 1], "good": [False, True], "reason": ["thin", "agrees"]})
    result = create_result([[0, 0], [1, 1], [2, 2]], [0, 1, 0], cells=cells)
    result = replace(result, nodes=result.nodes.assign(cell=[1, 0, 1], region=[1, 0, 0]))
    erg.plot.cells(result, ax)
    assert [marker[2] for marker in get_markers(ax)] == [GOOD_COLOR, BAD_COLOR, GOOD_COLOR]
    assert get_legend_texts(ax) == ["good: agrees (2)", "bad: thin (1)"]
    regions = erg.plot.regions(result, Figure().subplots())
    assert [marker[2] for marker in get_markers(regions)] == [COLORS[1], COLORS[0], COLORS[0]]


def test_kernels_show_the_fit_around_the_data(detected_result, ax):
    erg.plot.kernels(detected_result, ax)
    levels = [np.nanmedian(line.get_ydata()) for line in ax.lines]
    assert levels == pytest.approx([0.9, 0.1, 0.5], abs=0.05)


def test_confidence_shows_every_node(create_result, ax):
    erg.plot.confidence(create_result(np.eye(4), 0, confidence=[0.31, 1, 1, 0.97]), ax)
    bars = [bar.get_height() for bar in ax.patches]
    assert (bars[3], bars[-1], sum(bars)) == (0.25, 0.75, 1)


def test_missing_columns_and_wrong_lengths_are_rejected(detected_result, ax):
    labels_only = replace(
        detected_result,
        nodes=detected_result.nodes.assign(confidence=np.nan, region=None, cell=None),
    )
    for draw in (erg.plot.confidence, erg.plot.regions, erg.plot.cells):
        with pytest.raises(erg.InputError, match="did not write"):
            draw(labels_only, ax)
    with pytest.raises(erg.InputError, match="with 2 labels"):
        erg.plot.labels(detected_result.graph, [0, 1], ax)


@pytest.mark.parametrize(
    "name", ["communities", "borders", "surprising_links", "cells", "regions", "weights"]
)
def test_plots_leave_out_labelled_nodes_without_a_location(rerun_result, name):
    ax = getattr(erg.plot, name)(rerun_result, Figure().subplots())
    ax.figure.draw_without_rendering()
    if name != "weights":
        markers = [item for item in ax.collections if isinstance(item, PathCollection)]
        assert sum(len(item.get_offsets()) for item in markers) == 288
