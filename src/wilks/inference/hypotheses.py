"""Hypotheses about the coefficients, reduced to independent, estimable constraints on the solver's parameters."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from wilks.errors import InputError
from wilks.inference.estimate import Estimate
from wilks.numerics.differences import jacobian
from wilks.numerics.linalg import clean_product, diagonal, eliminate
from wilks.numerics.types import Array
from wilks.solver.subspace import Subspace
from wilks.solver.surface import Surface, finite_centre


class Statement(NamedTuple):
    """What a user asked, over the coefficients: rows coef = values, and curves(coef) = 0."""

    label: str
    rows: Array
    values: Array
    curves: tuple[Callable[[Array], Array], ...] = ()
    given: tuple[int, ...] = ()  # Coefficients that are zero in both models, as in a type II test.
    is_term: bool = False  # A term is tested as far as it is estimable; anything else must be so in full.


class Hypothesis(NamedTuple):
    """The model `small` within the model `big` (None is the full model). `rows` are what `small` adds."""

    label: str
    rows: Array
    small: Subspace
    big: Subspace | None = None
    surface: Surface | None = None  # If set, `rows` and `small` are its tangent.
    notes: tuple[str, ...] = ()

    @property
    def df(self) -> int:
        return len(self.rows)


def at_value(estimate: Estimate, row: Array, value: float | Array) -> Hypothesis:
    """That a linear function of the parameters has this value, or that several independent ones have these."""
    rows = np.atleast_2d(row)
    return Hypothesis("", rows, Subspace.where(rows, np.atleast_1d(value), estimate.preference))


def constrain(estimate: Estimate, statement: Statement) -> Hypothesis:
    """Drop what is redundant, and refuse what is contradictory or not estimable."""
    if statement.curves:
        return _curved(estimate, statement)
    coordinates, size = estimate.model.coordinates, estimate.model.size
    n_given = len(statement.given)
    system = np.zeros((n_given + len(statement.rows), len(coordinates.scale) + 1))
    system[range(n_given), statement.given] = 1
    system[n_given:, :-1], system[n_given:, -1] = statement.rows, statement.values
    tested = np.arange(len(system)) >= n_given
    notes = []
    if coordinates.null is not None:
        if not statement.is_term and not coordinates.is_estimable(statement.rows).all():
            raise _not_estimable(statement)
        system, tested = _estimable_part(system, tested, coordinates.null, coordinates.scale)
    independent = _independent(system, coordinates.scale, statement)
    system, tested = system[independent], tested[independent]
    if (df := np.count_nonzero(tested)) < len(statement.rows):
        cause = "are aliased with other terms" if statement.is_term else "repeat the others"
        notes.append(f"{len(statement.rows) - df} of {len(statement.rows)} constraints {cause}.")
    rows, values = coordinates.to_parameters(system[:, :-1], size), system[:, -1]
    big = None if df == len(rows) else Subspace.where(rows[~tested], values[~tested], estimate.preference)
    small = Subspace.where(rows, values, estimate.preference)
    return Hypothesis(statement.label, rows[tested], small, big, notes=tuple(notes))


def _not_estimable(statement: Statement) -> InputError:
    return InputError(
        f"{statement.label} is not estimable: it involves aliased columns, so the data cannot tell if it holds."
    )


def _contradictory(statement: Statement) -> InputError:
    return InputError(f"{statement.label} is contradictory: no coefficients that the model allows satisfy it.")


def _estimable_part(system: Array, tested: Array, null: Array, scale: Array) -> tuple[Array, Array]:
    """The combinations of the equations that aliasing does not touch."""
    leaks = clean_product(system[:, :-1], null)
    reduced, pivots = eliminate(np.hstack([leaks, system]), 1 / np.abs(null / scale[:, None]).max(axis=0))
    return reduced[pivots < 0, null.shape[1] :], tested[pivots < 0]


def _independent(system: Array, scale: Array, statement: Statement) -> Array:
    """Whether each equation says something that the earlier ones do not."""
    lines, columns = system[:, :-1].nonzero()
    if len(lines) == len(system) == len(set(lines)) == len(set(columns)):
        return np.ones(len(system), dtype=bool)
    reduced, pivots = eliminate(system, scale)
    if reduced[pivots < 0, -1].any():
        raise _contradictory(statement)
    return pivots >= 0


def _curved(estimate: Estimate, statement: Statement) -> Hypothesis:
    """A nonlinear hypothesis, with its tangent at the estimate."""
    if statement.given:
        raise InputError("A term that is part of an interaction cannot be tested together with a nonlinear equation.")

    def gaps(coefficients: Array) -> Array:
        linear = statement.rows @ coefficients - statement.values
        return np.concatenate([linear, *(curve(coefficients) for curve in statement.curves)])

    model, optimum = estimate.model, estimate.optimum
    centre = finite_centre(optimum)
    covariance = (
        estimate.bread * (estimate.dispersion or 1.0) if optimum.is_regular else np.diag(estimate.preference**2)
    )
    coefficients = model.coordinates.to_coefficients(centre)
    spread = np.sqrt(diagonal(estimate.rows @ covariance @ estimate.rows.T))
    spread = np.where(spread > 0, spread, model.coordinates.scale)
    # Just off the estimate, where no slope is zero by accident.
    room = np.where(np.abs(coefficients) > 1e-6 * spread, np.minimum(spread, np.abs(coefficients)), spread)
    nearby = coefficients + 1e-2 * room * np.cos(np.arange(len(spread)) / len(spread))
    slopes = jacobian(gaps, nearby, np.arange(len(spread)), 1e-3 * np.minimum(spread, np.abs(nearby)))
    if not np.isfinite(slopes).all():
        raise InputError(f"{statement.label} has no finite value at the estimate.")
    if not model.coordinates.is_estimable(slopes).all():
        raise _not_estimable(statement)
    independent = eliminate(slopes, spread, tolerance=1e-7)[1] >= 0
    if not independent.any():
        raise InputError(f"{statement.label} does not depend on any coefficient.")
    involved = np.flatnonzero(slopes.any(axis=0))
    surface = Surface(lambda point: gaps(point)[independent], model, involved, covariance)
    if independent.sum() > 1:  # Equations such as a / b = 1 and a = b repeat each other only where they hold.
        normals = surface.normals(surface.land(centre, covariance))
        if np.isfinite(normals).all() and normals.any(axis=1).all():
            independent[independent] = eliminate(normals, np.sqrt(diagonal(covariance)), tolerance=1e-6)[1] >= 0
    notes: tuple[str, ...] = ()
    if not independent.all():
        left = gaps(model.coordinates.to_coefficients(surface.land(centre, covariance)))
        if (np.abs(left) > 1e-5 * np.abs(slopes) @ spread).any():
            raise _contradictory(statement)
        notes = (f"{np.count_nonzero(~independent)} of {len(independent)} constraints repeat the others.",)
    return Hypothesis(statement.label, surface.normals(centre), surface.tangent(centre), None, surface, notes)
