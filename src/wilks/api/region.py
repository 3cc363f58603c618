"""A joint confidence set."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from wilks.api.labels import reading, series
from wilks.errors import InputError, check_choice, check_probability, listed
from wilks.inference.comparison import TESTS
from wilks.inference.estimate import Estimate
from wilks.inference.regions import RADII, ConfidenceSet, Ellipsoid, InvertedTest, dikin_ellipsoid, wald_ellipsoid
from wilks.inference.statements import Naming, finite_numbers, position_of
from wilks.numerics.limits import MAX_OUTLINE_POINTS
from wilks.numerics.types import Array
from wilks.text import geometry as wording
from wilks.text.document import Document, Result

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, repr=False, eq=False)
class Region(Result):
    """A joint confidence set for some coefficients, whatever the values of the others."""

    names: tuple[str, ...]
    """The coefficients, in the order that points list them."""
    level: float
    test: str
    """`"bound"`, `"lr"`, `"rao"` or `"wald"`."""
    _centre: Array
    _set: ConfidenceSet
    _verify: Callable[[], None] | None
    _likelihood: InvertedTest  # The LR test's set, whose contours a picture shows.

    @property
    def centre(self) -> "pd.Series":
        """The estimates."""
        return series(self._centre, self.names)

    @property
    def radius(self) -> float:
        """An ellipsoid holds the points with `(theta - centre)' matrix (theta - centre) <= radius`. Otherwise NaN."""
        return self._set.radius(self.level) if isinstance(self._set, Ellipsoid) else math.nan

    @property
    def matrix(self) -> "pd.DataFrame | None":
        """An ellipsoid's matrix. For `"bound"`, the summed observed Hessian, with other coefficients profiled out."""
        import pandas as pd

        if not isinstance(self._set, Ellipsoid):
            return None
        return pd.DataFrame(self._set.whitener @ self._set.whitener.T, list(self.names), list(self.names))

    def contains(self, theta: Any) -> Any:
        """Whether a point is in the set. Several points give an array.

        Args:
            theta: Values in the order of `names`, with any leading axes; or a dict, Series or DataFrame that has
                those names, and perhaps others.
        """
        return self.pvalue(theta) >= 1 - self.level

    def pvalue(self, theta: Any) -> Any:
        """One minus the level at which each point would lie on the edge. Points are given as to `contains`."""
        points = self._points(theta)
        with reading(None if isinstance(self._set, Ellipsoid) else self._verify):
            pvalues = np.exp(self._set.log_pvalues(points.reshape(-1, len(self.names))))
        return float(pvalues[0]) if points.ndim == 1 else pvalues.reshape(points.shape[:-1])

    def __contains__(self, theta: Any) -> bool:
        return bool(np.all(self.contains(theta)))

    def _points(self, theta: Any) -> Array:
        labels = list(theta.keys()) if hasattr(theta, "keys") else []
        if isinstance(theta, Mapping) or any(isinstance(label, str) for label in labels):
            if missing := [name for name in self.names if name not in labels]:
                raise InputError(f"The point has no value for {listed(missing)}.")
            return np.moveaxis(finite_numbers("The point", [theta[name] for name in self.names]), 0, -1)
        points = np.atleast_1d(finite_numbers("The point", theta))
        if points.shape[-1] != len(self.names):
            raise InputError(f"A point needs one value for each of {listed(self.names)}, but has {points.shape[-1]}.")
        return points

    def outline(self, points: int = 100) -> "pd.DataFrame":
        """A closed curve round a set of two coefficients, a column for each. It is NaN where the set has no end.

        Each point is where the p-value first falls to `1 - level` along a ray from the estimate.
        """
        import pandas as pd

        if len(self.names) != 2:
            raise InputError(f"An outline needs a region of two coefficients, but this has {len(self.names)}.")
        if not isinstance(points, int | np.integer) or not 3 <= points <= MAX_OUTLINE_POINTS:
            raise InputError(f"points must be a whole number from 3 to {MAX_OUTLINE_POINTS:,}, not {points!r}.")
        angles = np.linspace(0, 2 * np.pi, points, endpoint=False)
        with reading(self._verify):
            edge = self._set.edge(self.level, np.column_stack([np.cos(angles), np.sin(angles)]))
        return pd.DataFrame(np.vstack([edge, edge[:1]]), columns=list(self.names))

    def to_frame(self) -> "pd.DataFrame":
        """The estimates and, for an ellipsoid, how far it reaches along each coefficient."""
        return self.centre.to_frame("centre").assign(**self._extent())

    def _extent(self) -> dict[str, Array]:
        if not isinstance(self._set, Ellipsoid):
            return {}
        reach = math.sqrt(self.radius) * np.linalg.norm(np.linalg.inv(self._set.whitener), axis=0)
        return {"lower": self._centre - reach, "upper": self._centre + reach}

    def _figures(self) -> dict[str, Any]:
        columns = {"centre": self._centre, **self._extent()}
        by_name = {key: dict(zip(self.names, values, strict=True)) for key, values in columns.items()}
        return {"test": self.test, "level": self.level, "radius": self.radius, **by_name}

    def _document(self) -> Document:
        return wording.region_section(self._figures())


def joint_region(
    estimate: Estimate,
    naming: Naming,
    verify: Callable[[], None] | None,
    names: Sequence[str] | str | None,
    level: float,
    test: str | None,
    radius: str,
) -> Region:
    """See `Fit.region`."""
    check_probability("level", level)
    check_choice("test", "bound" if test is None else test, ("bound", *TESTS))
    check_choice("radius", radius, RADII)
    if radius != "exact" and test in TESTS:
        raise InputError('radius belongs to test="bound".')
    if not estimate.optimum.converged or not estimate.dispersion > 0:
        raise InputError("The fit did not converge or leaves no residual variation, so it has no confidence region.")
    positions = _positions(estimate, naming, names)
    chosen: ConfidenceSet | None = None
    with reading(verify):
        if test == "wald":
            chosen = wald_ellipsoid(estimate, positions)
        elif test not in TESTS:
            chosen = dikin_ellipsoid(estimate, positions, radius)
    if chosen is None:
        if test in ("wald", "bound"):
            raise InputError('An ellipsoid needs finite estimates and standard errors. Use test="lr" or "rao".')
        test = test or "lr"
        chosen = InvertedTest(estimate, positions, test)
    labels = tuple(naming.names[position] for position in positions)
    likelihood = InvertedTest(estimate, positions, "lr")
    return Region(labels, level, test or "bound", estimate.coefficients[positions], chosen, verify, likelihood)


def _positions(estimate: Estimate, naming: Naming, names: Sequence[str] | str | None) -> Array:
    aliased = estimate.model.coordinates.aliased
    if names is None:
        return np.flatnonzero(~aliased)
    positions: list[int] = []
    for name in [names] if isinstance(names, str) else names:
        if name in naming.terms:
            positions.extend(column for column in naming.terms[name].columns if not aliased[column])
        else:
            positions.append(position_of(name, naming.names))
    if not positions or aliased[positions].any():
        raise InputError("A region needs at least one coefficient, and none that is aliased.")
    return np.array(list(dict.fromkeys(positions)))
