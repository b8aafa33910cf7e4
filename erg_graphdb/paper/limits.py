"""The theoretical limits of recovery for given kernels or a given graph."""

import math
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Literal

import pandas as pd

from .. import progress
from ..errors import InputError
from ..graph import SpatialGraph
from ..graph.source import GraphSource
from ..model.generator import PlantedModel, Regime
from ..result import get_column
from ..spatial.common_neighbors import DetectionInput
from ..synthetic.kernels import Kernels
from . import thresholds
from .flow import simulate_information_flow
from .parameters import KernelSpec, resolve_intensity, resolve_kernels

type Verdict = Literal["impossible", "undecided", "weak", "exact"]

_DEFAULT_NODE_COUNT = 100_000
# A heuristic for weak recovery: the simulated flow must reach this fraction of its bound, θ.
_MIN_FLOW_FRACTION = 0.7


@dataclass(frozen=True)
class Limits:
    """The result of `limits`, for two equal communities on uniform positions without hubs.

    Attributes:
        verdict: "impossible", "undecided", "weak" or "exact".
        reason: The criterion that decided the verdict, as text.
        information_degree: λ ∫ (f − g). At 1 or less, recovery is impossible.
        theta: The simulated percolation probability θ, an asymptotic upper bound on the overlap.
        information_flow: The simulated accuracy of predicting a label from the labels that are at
            least `flow_distance` away.
        flow_distance: In the unit of the kernels.
        exact_quantity: λ ∫ Hel(f, g) / log n. Exact recovery needs more than 1.
        flip_bad_bound: An upper bound on the expected number of flip-bad nodes.
        nodes, intensity, dimension, kernels: The model that the values refer to.
        kernel_source: "given", "recorded" or "fitted".
        flip_bad: The ids of the graph's flip-bad nodes, if `labels` was given.
    """

    verdict: Verdict
    reason: str
    information_degree: float
    theta: float
    information_flow: float
    flow_distance: float
    exact_quantity: float
    flip_bad_bound: float
    nodes: int
    intensity: float
    dimension: int
    kernels: Kernels
    kernel_source: str = "given"
    flip_bad: list[Any] | None = field(default=None, repr=False)

    @property
    def finding(self) -> str:
        """The verdict and its reason, as text."""
        return {
            "impossible": "Recovery is impossible: on a large graph, no method beats a guess.",
            "undecided": "Recovery is doubtful: no theorem excludes it, but simulations fail.",
            "weak": "Weak recovery is possible, but exact recovery is not.",
            "exact": "Exact recovery is possible.",
        }[self.verdict] + f" {self.reason}"

    def summary(self) -> dict[str, Any]:
        """Return the fields and `finding` as JSON values."""
        return asdict(self) | {"kernels": self.kernels.to_record(), "finding": self.finding}

    def __str__(self) -> str:
        values = {
            f"Kernels ({self.kernel_source})": repr(self.kernels),
            "Setting": f"{self.nodes:,} nodes, {self.dimension}-D, intensity {self.intensity:.4g}",
            "λ∫(f − g)": f"{self.information_degree:.3g}",
            "θ (simulated)": f"{self.theta:.3f}",
            "Information flow (simulated)": (
                f"{self.information_flow:.3f} from distance {self.flow_distance:.3g}"
            ),
            "Exact-recovery quantity": f"{self.exact_quantity:.3f}",
            "Flip-bad nodes expected": f"at most {self.flip_bad_bound:,.1f}",
        }
        if self.flip_bad is not None:
            values["Flip-bad nodes in this graph"] = f"{len(self.flip_bad):,}"
        rows = (f"  {name:<30}{value}" for name, value in values.items())
        scope = "The theory is for two equal communities, on evenly spread nodes without hubs."
        return "\n".join([self.finding, "", *rows, "", scope])


def limits(
    of: Kernels | SpatialGraph | GraphSource,
    *,
    mean_degree: float | None = None,
    intensity: float | None = None,
    dimension: int | None = None,
    nodes: int | None = None,
    regime: Regime | None = None,
    kernels: KernelSpec = None,
    labels: str | None = None,
    random_seed: int = 0,
) -> Limits:
    """Determine whether recovery is impossible, weak or exact.

    Args:
        of: Kernels, or a graph in memory or in Neo4j.
        mean_degree: For kernels, which need either this or `intensity`.
        intensity: Nodes per unit volume. For a graph, by default recorded or estimated.
        dimension, nodes, regime: For kernels; as in `generate`. By default 2, 100,000 and "sparse".
        kernels: For a graph: its kernels, or "fitted". By default recorded, else fitted.
        labels: For a graph: the attribute with its two true labels, to find the flip-bad nodes.
        random_seed: The seed of the simulations and the fit.

    Raises:
        InputError: If an option does not apply to `of`, or the graph has no edges or was generated
            from the null model.

    >>> limits(Kernels.step(0.6, 0.4), mean_degree=2).verdict
    'impossible'
    """
    if isinstance(of, Kernels):
        _reject_options("kernels alone", kernels=kernels, labels=labels)
        dimension = 2 if dimension is None else dimension
        nodes, regime = _DEFAULT_NODE_COUNT if nodes is None else nodes, regime or "sparse"
        model = PlantedModel(nodes, of, mean_degree, intensity, dimension, regime=regime)
        density = model.origin["intensity"]
        return _compute_limits(model.scaled_kernels, density, dimension, nodes, regime, random_seed)

    _reject_options(
        "a graph", mean_degree=mean_degree, dimension=dimension, nodes=nodes, regime=regime
    )
    data = DetectionInput.from_graph(of, [labels] if labels else [])
    graph, origin = data.graph, data.graph.origin or {}
    if graph.edge_count == 0:
        raise InputError("The graph has no edges between nodes with a location.")
    graph_kernels, source = resolve_kernels(data, kernels, random_seed)
    if source == "recorded" and origin["null"]:
        raise InputError(
            "This graph was drawn from the null model, so it has no communities to recover."
        )
    flip_bad = None if labels is None else _list_flip_bad_ids(graph, graph_kernels, labels)
    if intensity is None and (source == "fitted" or graph.space.kind == "sphere"):
        # The mean density around a node, which exceeds the global mean if nodes are clustered.
        distances, volumes = graph_kernels.get_quadrature(graph.space.dimension)
        intensity = graph.degrees.mean() / max(
            float(volumes @ graph_kernels.evaluate_mean(distances)), 1e-300
        )
    parameters = (
        graph_kernels,
        resolve_intensity(graph, intensity),
        graph.space.dimension,
        graph.node_count,
    )
    result = _compute_limits(*parameters, origin.get("regime", "sparse"), random_seed)
    reason = result.reason
    if source == "fitted":
        reason += " This assumes that the graph follows the fitted model."
    if graph.weights is not None:
        reason += " The theory ignores weights, which can carry additional information."
    return replace(result, reason=reason, kernel_source=source, flip_bad=flip_bad)


def _compute_limits(
    kernels: Kernels, intensity: float, dimension: int, nodes: int, regime: Regime, seed: int
) -> Limits:
    parameters = (kernels, intensity, dimension)
    degree = thresholds.compute_information_degree(*parameters)
    quantity = thresholds.compute_exact_recovery_quantity(*parameters, nodes, regime)
    with progress.track_step("Simulating percolation and information flow"):
        theta = thresholds.simulate_theta(*parameters, random_seed=seed)
        flow, distance = simulate_information_flow(*parameters, random_seed=seed)

    verdict: Verdict
    # On a line, exact recovery also needs that no gap between nodes is wider than the range.
    if quantity > 1 and (
        dimension > 1 or intensity * kernels.get_effective_range(1e-3) > math.log(nodes)
    ):
        verdict, reason = "exact", f"The exact-recovery quantity, {quantity:.3g}, is above 1."
    elif dimension == 1:
        verdict, reason = (
            "impossible",
            "On a line, labels are comparable only over short distances.",
        )
    elif degree <= 1:
        verdict, reason = "impossible", f"λ∫(f − g) is {degree:.3g}, and would have to exceed 1."
    elif theta == 0:
        verdict, reason = "impossible", "The information graph does not percolate: θ = 0."
    elif 2 * flow - 1 < _MIN_FLOW_FRACTION * theta:
        verdict = "undecided"
        reason = f"θ is {theta:.2f}, but distant labels predict only {flow:.0%} of the labels."
    else:
        verdict = "weak"
        reason = (
            f"Distant labels predict {flow:.0%} of the labels, and overlap is at most "
            f"θ = {theta:.3f}. The exact-recovery quantity, {quantity:.3g}, is not above 1."
        )
    bound = nodes * math.exp(-thresholds.compute_hellinger_information(*parameters))
    values = (degree, theta, flow, distance, quantity, bound)
    return Limits(verdict, reason, *values, nodes, intensity, dimension, kernels)


def _list_flip_bad_ids(graph: SpatialGraph, kernels: Kernels, name: str) -> list[Any]:
    labels, names = pd.factorize(get_column(graph, name))
    if len(names) != 2 or (labels < 0).any():
        raise InputError(
            f"Flip-bad nodes need one of two labels on every node; got labels={name!r}."
        )
    return graph.ids[thresholds.find_flip_bad_nodes(graph, kernels, labels)].tolist()


def _reject_options(description: str, **options: Any) -> None:
    if names := [name for name, value in options.items() if value is not None]:
        raise InputError(f"The option `{names[0]}` does not apply to {description}.")
