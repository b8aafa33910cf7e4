"""The result that a command analyses: a stored run, or a new detection."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

import typer

lazy import erg_graphdb as erg

from ..errors import InputError
from .graph_input import GraphInputOptions
from .options import declare_option


@dataclass(frozen=True, kw_only=True)
class ResultOptions:
    """With `--graph`, a recorded run. With files or `--label`, the options of a detection."""

    graph_input: GraphInputOptions
    run: Annotated[
        str | None,
        declare_option("RUN", "With --graph: the run's id; by default the last.", "--run"),
    ] = None
    level: Annotated[
        int | None, typer.Option(metavar="N", min=0, help="The level; 0 is the coarsest.")
    ] = None
    structure: Annotated[
        Literal["auto", "intermixed", "groups", "territorial"] | None,
        typer.Option(help="Without --graph: the kind of community to fit."),
    ] = None
    communities: Annotated[
        int | None, declare_option("K", "Without --graph: the number of communities.")
    ] = None
    method: Annotated[
        str | None, declare_option("NAME", "Without --graph: default, gbg or two-radius.")
    ] = None
    seed: Annotated[
        int | None, declare_option("N", "Without --graph: the random seed.", "--seed")
    ] = None

    def __post_init__(self) -> None:
        if self.graph_input.graph is None and self.run is not None:
            raise InputError("--run needs --graph NAME.")
        if self.graph_input.graph is not None and self._get_detection_options():
            raise InputError(
                "With --graph, this command uses the last run: give --structure, --communities, "
                "--method and --seed to erg detect."
            )

    @property
    def is_default(self) -> bool:
        """Whether no option selects a particular result."""
        return self.run is None and self.level is None and not self._get_detection_options()

    def load_result(self, graph: erg.SpatialGraph | erg.StoredGraph) -> erg.Result:
        """Return the result for `graph`, which `graph_input.open` yielded, at the chosen level."""
        if self.graph_input.graph is not None and isinstance(graph, erg.StoredGraph):
            result = graph.result(self.run, attributes=False)
        else:
            result = erg.detect(graph, **self._get_detection_options())
        return result if self.level is None else result.select_level(self.level)

    def _get_detection_options(self) -> dict[str, Any]:
        options = {
            "structure": self.structure,
            "communities": self.communities,
            "method": self.method,
            "random_seed": self.seed,
        }
        return {name: value for name, value in options.items() if value is not None}
