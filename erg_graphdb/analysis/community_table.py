"""The tables `Result.communities` and `Result.community_links`."""

import numpy as np
import pandas as pd

from ..graph import SpatialGraph
from ..result import encode_communities
from .community_links import TOTAL_COLUMNS, CommunityFlows


def build_community_table(
    graph: SpatialGraph,
    nodes: pd.DataFrame,
    flows: CommunityFlows | None,
    log_evidence: pd.Series | None,
) -> pd.DataFrame:
    """Without `flows`, the link columns are null. `log_evidence` is indexed by community number."""
    labels, communities = encode_communities(nodes["community"])
    codes, is_placed = pd.RangeIndex(len(communities)), (labels >= 0) & graph.located
    confidence = pd.Series(nodes["confidence"].to_numpy(float, na_value=np.nan))
    table = pd.DataFrame(
        {
            "community": communities,
            "size": np.bincount(labels[labels >= 0], minlength=len(codes)),
            "confidence": confidence.groupby(labels).mean().reindex(codes),
        }
    )
    placed_codes, groups = np.unique(labels[is_placed], return_inverse=True)
    positions = graph.positions[is_placed]
    centers = graph.space.centres(positions, groups)
    squared_offsets = graph.space.distance(positions, centers[groups]) ** 2
    geometry = pd.DataFrame(centers, placed_codes, list(graph.space.axes))
    geometry["extent"] = np.sqrt(np.bincount(groups, squared_offsets) / np.bincount(groups))
    table = table.join(geometry)

    inside = outside = pd.DataFrame(np.nan, codes, TOTAL_COLUMNS)
    if flows is not None:
        inside = flows.pairs[flows.pairs["first"] == flows.pairs["second"]].set_index("first")
        inside, outside = inside.reindex(codes, fill_value=0), flows.outside.astype({"links": int})
    suffixes = [{"links": "links", "expected": "expected_links"}]
    if graph.weights is not None:
        suffixes.append({"weight": "weight", "weight_expected": "expected_weight"})
    for columns in suffixes:
        for side, totals in (("inside", inside), ("outside", outside)):
            for suffix, column in columns.items():
                table[f"{side}_{suffix}"] = totals[column]
    if log_evidence is not None:
        table["log_evidence"] = log_evidence.reindex(communities).to_numpy()
    return table.sort_values("size", ascending=False, kind="stable", ignore_index=True)


def build_link_table(
    graph: SpatialGraph, nodes: pd.DataFrame, flows: CommunityFlows
) -> pd.DataFrame:
    communities, pairs = encode_communities(nodes["community"])[1], flows.pairs
    columns = {
        "community": communities.take(pairs["first"]),
        "other": communities.take(pairs["second"]),
        "observed": pairs["links" if graph.weights is None else "weight"],
        "expected": pairs["expected_weight"],
    }
    return pd.DataFrame(columns).assign(ratio=lambda table: table["observed"] / table["expected"])
