"""Plans from a table of covariates, from a pilot fit and from an information matrix."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from wilks.api.labels import reading
from wilks.api.planning_result import Plan
from wilks.api.regression import callers_names, row_options
from wilks.data.layouts import ByClass, PlainNames
from wilks.errors import InputError, listed
from wilks.inference.power import informed, truth_of
from wilks.inference.statements import Naming, finite_numbers, position_of
from wilks.models.catalogue import Specification
from wilks.models.population import population_of
from wilks.numerics.conditioning import Coordinates
from wilks.numerics.linalg import diagonal, inverse, is_indefinite, null_space, rescaled, unit_scale
from wilks.numerics.types import Array
from wilks.text import planning as wording

if TYPE_CHECKING:
    from wilks.api.fit import Fit

_STREAMED_SAMPLE = 200_000  # The rows that stand for a pilot which is not in memory.


def plan(
    formula: str,
    design: Any,
    coef: Any,
    *,
    family: str = "gaussian",
    link: str | None = None,
    dispersion: float | None = None,
    shape: float | None = None,
    var_power: float | None = None,
    reference: Any = None,
    trials: Any = None,
    exposure: Any = None,
    offset: Any = None,
    var_weights: Any = None,
    freq_weights: Any = None,
    sheet: str | int | None = None,
) -> Plan:
    """Plan a study that will be analysed by `glm`. The keywords not listed here are those of `glm`.

    Args:
        formula: Such as `"y ~ treated + age"`. The response may be left out, and need not be in the table.
        design: A table of covariate rows that stands for the population, or its path.
        coef: The true coefficients on the link's scale, by name or in the order of the columns. Multinomial names
            are `class~column`. Only in a linear model may some be left out, as zeros.
        dispersion: The true dispersion, where the family has one: the gaussian's variance. By default, 1.
        shape: The true negative binomial size. The study is taken to estimate it.
        freq_weights: Each row's share of the population, on any scale.
    """
    from wilks.data.formula import read_design

    specification = Specification(family, link, var_power, shape, reference)
    options = row_options(trials, exposure, offset, var_weights, freq_weights, None)
    with reading(None):
        data = read_design(formula, design, options, sheet=sheet, names_from=callers_names())
        naming: Naming = ByClass(data.layout, _classes(coef, reference)) if specification.has_classes else data.layout
        is_linear = not specification.has_classes and specification.law().concordance == (0, 2)
        values = true_values(coef, naming.names, np.full(len(naming.names), 0.0 if is_linear else np.nan))
        assert data.rows.whole is not None
        population = population_of(specification, data.rows.whole, values, _checked(dispersion), free_shape=True)
        return Plan(truth_of(population), naming, values, specification.title, population, data.notes)


def _checked(dispersion: Any) -> float | None:
    if dispersion is not None and not (isinstance(dispersion, int | float | np.number) and 0 < dispersion < math.inf):
        raise InputError(f"dispersion must be a positive number, not {dispersion!r}.")
    return None if dispersion is None else float(dispersion)


def _is_named(coef: Any) -> bool:
    return isinstance(coef, Mapping) or (hasattr(coef, "to_dict") and all(isinstance(key, str) for key in coef.index))


def _classes(coef: Any, reference: Any) -> tuple[Any, ...]:
    """The baseline, then the classes that the coefficients name."""
    names = [str(name) for name in dict(coef)] if _is_named(coef) else []
    if not names or not all("~" in name for name in names):
        raise InputError('Name each multinomial coefficient by its class and column, such as "high~Intercept".')
    classes = tuple(dict.fromkeys(name.partition("~")[0] for name in names))
    if reference is not None and str(reference) in classes:
        raise InputError(f"{reference} is the baseline class, so it has no coefficients.")
    return ("baseline" if reference is None else reference, *classes)


def true_values(coef: Any, names: Sequence[str], defaults: Array) -> Array:
    """A value for every coefficient. Those whose default is NaN must be given."""
    given = finite_numbers("coef", list(dict(coef).values()) if _is_named(coef) else coef)
    if given.ndim > 1 or not (_is_named(coef) or given.size == len(names)):
        raise InputError(f"coef must map names to numbers, or have one number for each of: {listed(names)}.")
    values = defaults.copy()
    values[[position_of(name, names) for name in dict(coef)] if _is_named(coef) else slice(None)] = given
    if missing := [name for name, value in zip(names, values, strict=True) if not math.isfinite(value)]:
        raise InputError(
            f"The power depends on every coefficient, but coef has no finite value for: {listed(missing)}."
        )
    return values


def from_information(information: Any, coef: Any) -> Plan:
    """See `Plan.from_information`."""
    matrix = np.atleast_2d(finite_numbers("information", information))
    if matrix.ndim != 2 or len(matrix) != matrix.shape[1] or not matrix.size:
        raise InputError(f"information must be a square matrix, but has shape {matrix.shape}.")
    labels = tuple(getattr(information, "columns", ()))
    if not labels or not all(isinstance(label, str) for label in labels):
        labels = tuple(map(str, dict(coef))) if _is_named(coef) else tuple(f"x{place}" for place in range(len(matrix)))
    if len(labels) != len(matrix):
        raise InputError(f"information has {len(matrix)} rows, but coef has {len(labels)} values.")
    values, scale = true_values(coef, labels, np.full(len(labels), np.nan)), unit_scale(diagonal(matrix))
    if np.abs(rescaled(matrix - matrix.T, scale)).max() > 1e-6 or is_indefinite(matrix):
        raise InputError("information must be symmetric and positive definite.")
    matrix = (matrix + matrix.T) / 2
    if len(dependent := null_space(matrix)[0]):
        raise InputError(f"information is singular: {listed(labels[place] for place in dependent)} is not identified.")
    naming = PlainNames("one observation's information", labels)
    return Plan(informed(Coordinates(scale), values, matrix), naming, values, "Lemma A.2")


def from_pilot(fit: "Fit", coef: Any, dispersion: float | None) -> Plan:
    """See `Fit.plan`."""
    estimate, naming, predictor = fit._estimate, fit._naming, fit._predictor
    coordinates, fitted = estimate.model.coordinates, estimate.coefficients
    if not fit.converged or not fit.dispersion > 0:
        raise InputError("The pilot fit did not converge, or leaves no residual variation to plan with.")
    if coef is None and not np.isfinite(fitted[~coordinates.aliased]).all():
        lacking = np.array(naming.names)[~np.isfinite(fitted) & ~coordinates.aliased]
        raise InputError(f"The pilot has no finite estimate of {listed(lacking)}. Give the true values as coef.")
    values = true_values({} if coef is None else coef, naming.names, np.where(coordinates.aliased, 0.0, fitted))
    notes = [f"The pilot's estimates, from {fit.n:,} observations, are taken as the truth."] * (coef is None)
    with reading(fit._verify):
        if predictor is None or estimate.uses_sandwich:
            notes.append("The covariance is the pilot's, scaled by 1/n, so the three tests have one power.")
            return Plan(_truth_by_covariance(fit, values, dispersion), naming, values, fit._title, None, tuple(notes))
        notes += wording.pilot_notes(estimate)
        specification, rows, shape = predictor.specification, predictor.data.rows, fit.nuisance.get("shape")
        population = population_of(
            specification if shape is None else replace(specification, shape=shape),
            rows.whole or rows.sample(_STREAMED_SAMPLE).whole,
            values,
            _checked(dispersion) or fit.dispersion,
            free_shape=shape is not None,
        )
        return Plan(truth_of(population), naming, values, fit._title, population, tuple(notes), fit._verify)


def _truth_by_covariance(fit: "Fit", values: Array, dispersion: float | None) -> Any:
    if dispersion is not None:
        raise InputError("This plan rests on the pilot's covariance, so it has no dispersion to set.")
    coordinates = fit._estimate.model.coordinates
    covariance = fit._estimate.covariance[: coordinates.n_free, : coordinates.n_free] * fit.n
    if not fit._estimate.optimum.is_regular or not np.isfinite(covariance).all() or len(null_space(covariance)[0]):
        raise InputError("The pilot's covariance is singular or has no valid value, so nothing can be planned from it.")
    return informed(coordinates, coordinates.from_coefficients(values), inverse(covariance))
