"""The options that describe a planted model: its kernels, size and communities."""

from dataclasses import asdict, dataclass
from typing import Annotated, Any, Literal

from ..errors import InputError
from .options import declare_flag, declare_option, split_csv_option
lazy from ..synthetic.kernels import Kernels

_KERNEL_DEFAULTS: dict[str, dict[str, Any]] = {
    "step": {"a": 0.8, "b": 0.2, "radius": 1},
    "two-radius": {"radius": 1, "inner": 0},
    "exponential": {"a": 0.8, "b": 0.2, "scale": 1, "radius": None},
    "power-law": {"a": 0.8, "b": 0.2, "exponent": 3, "scale": 1, "radius": None},
}


@dataclass(frozen=True)
class KernelOptions:
    """The probability of an edge, by distance."""

    kernel: Annotated[
        str | None,
        declare_option("NAME", f"{', '.join(_KERNEL_DEFAULTS)}; or, for a graph, fitted."),
    ] = None
    a: Annotated[
        float | None, declare_option("P", "Edge probability within a community [0.8].", "--a")
    ] = None
    b: Annotated[
        float | None, declare_option("P", "Edge probability between communities [0.2].", "--b")
    ] = None
    radius: Annotated[
        float | None, declare_option("R", "The longest possible edge.", "--radius")
    ] = None
    inner: Annotated[
        float | None, declare_option("R", "two-radius: the range of g [0].", "--inner")
    ] = None
    scale: Annotated[
        float | None, declare_option("R", "The length of the decay [1].", "--scale")
    ] = None
    exponent: Annotated[
        float | None, declare_option("X", "The exponent of the power law [3].", "--exponent")
    ] = None

    def get_kernels(self) -> Kernels | Literal["fitted"] | None:
        """Return the `kernels` argument of `detect`: None if no option was given."""
        options = _select_set_options(self)
        if options == {"kernel": "fitted"}:
            return "fitted"
        return self.build_kernels() if options else None

    def build_kernels(self) -> Kernels:
        options = _select_set_options(self)
        family = options.pop("kernel", "step").replace("_", "-")
        if family not in _KERNEL_DEFAULTS:
            raise InputError(
                f"--kernel must be one of {', '.join(_KERNEL_DEFAULTS)}; got {family!r}."
            )
        values = _KERNEL_DEFAULTS[family] | options
        if unsupported := [name for name in options if name not in _KERNEL_DEFAULTS[family]]:
            raise InputError(f"--{unsupported[0]} cannot be used with --kernel {family}.")
        if family == "two-radius":
            values["outer"] = values.pop("radius")
        return Kernels.from_record({"family": family.replace("-", "_"), **values})


@dataclass(frozen=True)
class SettingOptions:
    """The size and density of the graph."""

    nodes: Annotated[int | None, declare_option("N", "The number of nodes.", "--nodes")] = None
    mean_degree: Annotated[
        float | None, declare_option("D", "The mean number of edges per node.")
    ] = None
    intensity: Annotated[
        float | None, declare_option("L", "Nodes per unit volume, in place of a mean degree.")
    ] = None
    dimension: Annotated[int | None, declare_option("D", "The dimension of the space [2].")] = None
    regime: Annotated[
        str | None, declare_option("NAME", "sparse (the default) or logarithmic.")
    ] = None

    def to_kwargs(self) -> dict[str, Any]:
        return _select_set_options(self)


@dataclass(frozen=True, kw_only=True)
class ModelOptions:
    """Every parameter of the generator."""

    setting: SettingOptions
    kernel_options: KernelOptions
    torus: Annotated[bool, declare_flag("--torus", "Use periodic boundaries.")] = False
    communities: Annotated[
        str, declare_option("K|SHARES", "A count, or proportions such as 0.8,0.2.")
    ] = "2"
    hubs: Annotated[bool, declare_flag("--hubs", "Give the nodes heavy-tailed degrees.")] = False
    cities: Annotated[int, declare_option("N", "Gather most nodes in N clusters.")] = 0
    null: Annotated[bool, declare_flag("--null", "Draw from the model with no communities.")] = (
        False
    )

    def to_kwargs(self, varied: tuple[str, ...] = ()) -> dict[str, Any]:
        options = {"nodes": 10_000} | self.setting.to_kwargs()
        if not {"mean_degree", "intensity"} & {*options, *varied}:
            options["mean_degree"] = 10
        proportions = parse_numbers("--communities", self.communities)
        if len(proportions) == 1 and not isinstance(proportions[0], int):
            raise InputError("--communities takes an integer, or two or more proportions.")
        return options | {
            "kernels": self.kernel_options.build_kernels(),
            "torus": self.torus,
            "communities": proportions if len(proportions) > 1 else proportions[0],
            "hubs": self.hubs,
            "cities": self.cities,
            "null": self.null,
        }


def _select_set_options(options: KernelOptions | SettingOptions) -> dict[str, Any]:
    return {name: value for name, value in asdict(options).items() if value is not None}


def parse_numbers(name: str, text: str) -> list[Any]:
    """Parse the comma-separated numbers of the option `name`. Raises `InputError`."""
    try:
        return [
            int(item) if item.isdigit() else float(item) for item in split_csv_option(text) or []
        ]
    except ValueError:
        raise InputError(f"{name} takes comma-separated numbers; got {text!r}.") from None
