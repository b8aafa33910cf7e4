"""Connection kernels: the edge probability by distance, f within and g between communities."""

import math
from collections.abc import Callable, Sequence
from copy import copy
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import Floats
from ..errors import InputError
from ..space import Space

type Kernel = Callable[[Any], Any]

_RECORDED_BAND_COUNT = 200
_FAMILIES = ("step", "two_radius", "exponential", "power_law", "tabulated")


def compute_ball_volume(dimension: int) -> float:
    """Return the volume of the unit ball."""
    return math.pi ** (dimension / 2) / math.gamma(dimension / 2 + 1)


class Kernels:
    """A pair of functions of distance, 1 ≥ f ≥ g ≥ 0, both taken as 0 beyond `range`.

    Lengths are in the unit of the graph's positions. Every constructor raises `InputError` if a
    length is not positive and finite, or if the inequalities do not hold.

    Args:
        f, g: The edge probability within and between communities, as functions of a distance or
            of an array of distances.
        range: The maximum edge length.

    Attributes:
        range: Infinite for an exponential or power-law kernel without `radius`.
        knots: Increasing distances, between which both kernels are smooth.

    >>> Kernels.step(0.8, 0.2).f([0.5, 1.5])
    array([0.8, 0. ])
    >>> Kernels(lambda r: 1 - r / 2, lambda r: 0.1, range=1).g([0.5, 1.5])
    array([0.1, 0. ])
    """

    def __init__(self, f: Kernel, g: Kernel, *, range: float) -> None:
        _require_positive(range=range)
        self._set_kernels(
            _vectorize_kernel(f),
            _vectorize_kernel(g),
            np.linspace(0, range, _RECORDED_BAND_COUNT + 1),
            None,
        )

    @classmethod
    def step(cls, a: float, b: float, radius: float = 1) -> Self:
        """Create kernels with f = `a` and g = `b` up to `radius`."""
        _require_positive(radius=radius)
        return cls._from_family(
            lambda _: a, lambda _: b, [0, radius], "step", a=a, b=b, radius=radius
        )

    @classmethod
    def two_radius(cls, outer: float, inner: float = 0) -> Self:
        """Create kernels with f = 1 up to `outer`, and g = 1 up to `inner`."""
        _require_positive(outer=outer)
        if not 0 <= inner <= outer:
            raise InputError(f"The inner radius must be from 0 to outer={outer}; got {inner}.")
        knots = np.unique([0, inner, outer])
        return cls._from_family(
            lambda _: 1, lambda r: r <= inner, knots, "two_radius", outer=outer, inner=inner
        )

    @classmethod
    def exponential(cls, a: float, b: float, scale: float = 1, radius: float | None = None) -> Self:
        """Create kernels `a` and `b` times exp(−r / `scale`), truncated at `radius` if given."""
        return cls._from_decay(lambda r: np.exp(-r / scale), "exponential", a, b, scale, radius)

    @classmethod
    def power_law(
        cls, a: float, b: float, exponent: float = 3, scale: float = 1, radius: float | None = None
    ) -> Self:
        """Create kernels `a` and `b` times max(r / `scale`, 1)^−`exponent`, up to any `radius`."""
        _require_positive(exponent=exponent)

        def evaluate_decay(r: Floats) -> Floats:
            return np.maximum(r / scale, 1) ** -exponent

        return cls._from_decay(evaluate_decay, "power_law", a, b, scale, radius, exponent=exponent)

    @classmethod
    def tabulated(cls, bounds: ArrayLike, f: ArrayLike, g: ArrayLike) -> Self:
        """Create kernels with values `f[i]` and `g[i]` on (`bounds[i]`, `bounds[i + 1]`].

        The first band extends to distance 0.
        """
        knots, within, between = (np.array(values, dtype=float) for values in (bounds, f, g))
        if not (knots.ndim == 1 and within.shape == between.shape == (len(knots) - 1,)):
            raise InputError("A table of kernels needs one more bound than values of f and of g.")
        _require_positive(range=knots[-1])
        if knots[0] < 0 or not np.all(np.diff(knots) >= 0):
            raise InputError(
                "The bounds of a table of kernels must be non-negative and increasing."
            )
        inner_knots = knots[1:-1]
        return cls._from_family(
            lambda r: within[np.searchsorted(inner_knots, r)],
            lambda r: between[np.searchsorted(inner_knots, r)],
            np.unique([0, *knots]),
            "tabulated",
            bounds=knots,
            f=within,
            g=between,
        )

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> Self:
        """Restore kernels from the output of `to_record`."""
        parameters = dict(record)
        if (family := parameters.pop("family", None)) not in _FAMILIES:
            raise InputError(f"Unknown kernels {family!r}; choose from {', '.join(_FAMILIES)}.")
        return getattr(cls, family)(**parameters)

    def to_record(self) -> dict[str, Any]:
        """Return the family and parameters as JSON values. Custom functions are tabulated."""
        if self._record:
            return dict(self._record)
        midpoints = (self.knots[1:] + self.knots[:-1]) / 2
        return self.tabulated(self.knots, self.f(midpoints), self.g(midpoints)).to_record()

    def f(self, distance: ArrayLike) -> Floats:
        """Return the edge probability within a community, in the shape of `distance`."""
        return self._evaluate_kernel(self._f, distance)

    def g(self, distance: ArrayLike) -> Floats:
        """Return the edge probability between communities, in the shape of `distance`."""
        return self._evaluate_kernel(self._g, distance)

    def evaluate_mean(self, distance: ArrayLike, within_fraction: float = 0.5) -> Floats:
        """Return the null model's kernel, if `within_fraction` of all pairs share a community."""
        return within_fraction * self.f(distance) + (1 - within_fraction) * self.g(distance)

    def evaluate_difference(self, distance: ArrayLike) -> Floats:
        """Return f − g, the kernel of the information graph."""
        return self.f(distance) - self.g(distance)

    def scale_lengths(self, factor: float) -> Self:
        """Return kernels with every length multiplied by `factor`."""
        if not self._record:
            return type(self)(
                lambda r: self._f(r / factor),
                lambda r: self._g(r / factor),
                range=self.range * factor,
            )
        lengths = {
            name: np.multiply(value, factor)
            for name, value in self._record.items()
            if name in ("radius", "scale", "outer", "inner", "bounds") and value is not None
        }
        return self.from_record(self._record | lengths)

    def get_quadrature(
        self, dimension: int, max_distance: float = math.inf
    ) -> tuple[Floats, Floats]:
        """Return Gauss–Legendre distances and volume weights, to integrate a radial function."""
        knots = np.unique(np.minimum(self.knots, max_distance))
        points, weights = np.polynomial.legendre.leggauss(16)
        half_widths = np.diff(knots)[:, None] / 2
        distances = knots[:-1, None] + half_widths * (points + 1)
        shells = dimension * compute_ball_volume(dimension) * distances ** (dimension - 1)
        return distances.ravel(), (half_widths * weights * shells).ravel()

    def get_range_quantile(self, dimension: int, quantile: float = 0.99) -> float:
        """Return `range` if it is finite, else that `quantile` of the edge lengths."""
        if math.isfinite(self.range):
            return self.range
        distances, volumes = self.get_quadrature(dimension)
        cumulative = np.cumsum(volumes * self.evaluate_mean(distances))
        return float(distances[np.searchsorted(cumulative, quantile * cumulative[-1])])

    def get_effective_range(self, fraction: float) -> float:
        """Return the largest distance at which f − g is at least `fraction` of its maximum."""
        distances = self.get_probe_distances()
        differences = self.evaluate_difference(distances)
        return float(distances[differences >= fraction * differences.max()][-1])

    def get_probe_distances(self) -> Floats:
        """Return increasing distances: 16 in each interval between knots, ending at the knot."""
        return np.linspace(self.knots[:-1], self.knots[1:], 17, axis=1)[:, 1:].ravel()

    def to_information_kernels(self) -> Self:
        """Return kernels that both equal f − g, which generate the information graph."""
        kernels = copy(self)
        kernels._f, kernels._g, kernels._record = (
            self.evaluate_difference,
            self.evaluate_difference,
            None,
        )
        return kernels

    def validate_space(self, space: Space) -> None:
        """Raise `InputError` if a finite `range` exceeds half the period of `space`."""
        if space.period and min(space.period) / 2 < self.range < math.inf:
            raise InputError(
                f"The kernels' range, {self.range:.4g}, is wider than half the torus, "
                f"whose side is {min(space.period):.4g}."
            )

    def __repr__(self) -> str:
        if not self._record or self._record["family"] == "tabulated":
            return f"Kernels({len(self.knots) - 1} bands, range={self.range:.4g})"
        (_, family), *parameters = self._record.items()
        arguments = (f"{name}={value:.4g}" for name, value in parameters if value is not None)
        return f"Kernels.{family}({', '.join(arguments)})"

    @classmethod
    def _from_decay(
        cls,
        decay: Kernel,
        family: str,
        a: float,
        b: float,
        scale: float,
        radius: float | None,
        **extra_parameters: float,
    ) -> Self:
        _require_positive(scale=scale)
        cls.step(a, b)  # Validates the values at distance 0, which is not probed.
        knots = np.append(0, scale * 2.0 ** np.arange(-1, 40, 0.5))
        if radius is not None:
            _require_positive(radius=radius)
            knots = np.append(knots[knots < radius], radius)
        parameters = {"a": a, "b": b, **extra_parameters, "scale": scale, "radius": radius}
        kernels = cls._from_family(
            lambda r: a * decay(r), lambda r: b * decay(r), knots, family, **parameters
        )
        kernels.range = math.inf if radius is None else kernels.range
        return kernels

    @classmethod
    def _from_family(
        cls,
        f: Kernel,
        g: Kernel,
        knots: Sequence[float] | Floats,
        family: str,
        /,
        **parameters: Any,
    ) -> Self:
        kernels = cls.__new__(cls)
        values = {name: np.asarray(value).tolist() for name, value in parameters.items()}
        kernels._set_kernels(f, g, np.asarray(knots, dtype=float), {"family": family, **values})
        return kernels

    def _set_kernels(
        self, f: Kernel, g: Kernel, knots: Floats, record: dict[str, Any] | None
    ) -> None:
        self._f, self._g, self._record = f, g, record
        self.knots = knots
        self.range = float(knots[-1])
        distances = self.get_probe_distances()
        within, between = self.f(distances), self.g(distances)
        for is_invalid, rule in (
            (~((within <= 1) & (between <= 1)), "A probability cannot be above 1 or undefined"),
            ((within < 0) | (between < 0), "A probability cannot be negative"),
            (
                within < between,
                "The model needs f ≥ g: edges are at least as likely within a community",
            ),
        ):
            if is_invalid.any():
                index = is_invalid.argmax()
                raise InputError(
                    f"{rule}. At distance {distances[index]:.4g}, "
                    f"f = {within[index]:.4g} and g = {between[index]:.4g}."
                )

    def _evaluate_kernel(self, kernel: Kernel, distance: ArrayLike) -> Floats:
        distances = np.asarray(distance, dtype=float)
        values = np.asarray(kernel(np.minimum(distances, self.range)), dtype=float)
        return np.where(distances <= self.range, values, 0.0)


def _vectorize_kernel(kernel: Kernel) -> Kernel:
    """Return `kernel`, vectorised if it accepts only scalars."""
    try:
        kernel(np.ones(2))
    except TypeError, ValueError:
        return np.vectorize(kernel, otypes=[float])
    return kernel


def _require_positive(**values: float) -> None:
    for name, value in values.items():
        if not 0 < value < math.inf:
            raise InputError(f"The kernels' {name} must be positive and finite; got {value}.")
