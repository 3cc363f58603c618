"""Models that the user writes: a log-density, or any smooth loss."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from wilks.api.fit import Fit
from wilks.api.labels import reading
from wilks.api.sampling import RowOptions
from wilks.api.user_function import OUT_OF_DOMAIN, UserFunction
from wilks.data.layouts import PlainNames
from wilks.data.observations import loaded, private_copy, vectors_in
from wilks.data.parameters import read_parameters
from wilks.errors import InputError
from wilks.inference.estimate import Estimate
from wilks.models.custom import CustomModel, RowLoss
from wilks.numerics.limits import MAX_RESTARTS, check_limit
from wilks.numerics.types import Array
from wilks.solver.ending import solve
from wilks.solver.exploration import scattered
from wilks.text.custom import ending_notes


def mle(
    logpdf: Callable[[Any, Any], Any],
    data: Any,
    start: Mapping[str, Any],
    *,
    bounds: Mapping[str, Any] | None = None,
    autodiff: bool = False,
    simulate: Callable[[Any, Any, np.random.Generator], Any] | None = None,
    freq_weights: Any = None,
    cluster: Any = None,
    robust: str | None = None,
    restarts: int = 10,
) -> Fit:
    """Maximise a likelihood that you write. Standard errors and tests use the observed information.

    Args:
        logpdf: `logpdf(params, data)` gives one value for each row, and `params` is keyed as `start` is. It may give
            NaN, or raise ValueError, at parameters that are not valid.
        data: Whatever `logpdf` takes, or the path of a table. Rows whose missing values make it NaN are dropped.
        start: Starting values by name, each a number or an array. Coefficients are named `scale`, `beta[0]`, ...
        bounds: `(lower, upper)` by name, with None for no bound. An estimate or a null may lie on a bound.
        autodiff: Take derivatives with JAX, in float64. Tables then reach `logpdf` as dicts of arrays.
        simulate: `simulate(params, data, rng)` draws new data like `data` from the model. It enables the bootstrap.
        freq_weights: Repeat counts. Like `cluster`, a column's name or an array.
        cluster: Labels of independent groups of rows, for cluster-robust tests and standard errors.
        robust: `"HC0"` or `"HC1"`, for tests and standard errors that do not rely on the model being right.
        restarts: How many other starts to try, if the first fails or the likelihood seems to have other peaks.
    """
    if simulate is not None and not callable(simulate):
        raise InputError("simulate must be a function: simulate(params, data, rng) gives new data.")
    if simulate is not None and freq_weights is not None:
        raise InputError("A simulator draws each row once, so it cannot be used with freq_weights. Repeat the rows.")
    user = UserFunction(
        logpdf, "logpdf", read_parameters(start, bounds), private_copy(loaded(data)), autodiff, simulate
    )
    return _fit(user, RowOptions(freq_weights, cluster, robust), restarts)


def m_estimate(
    loss: Callable[[Any, Any], Any],
    data: Any,
    start: Mapping[str, Any],
    *,
    bounds: Mapping[str, Any] | None = None,
    autodiff: bool = False,
    freq_weights: Any = None,
    cluster: Any = None,
    robust: str | None = None,
    restarts: int = 10,
) -> Fit:
    """Minimise a loss that is no likelihood. Standard errors and tests always use the sandwich.

    `loss(params, data)` gives one value for each row, and has a continuous slope, as Huber's loss does. The other
    arguments are those of `mle`.
    """
    user = UserFunction(loss, "loss", read_parameters(start, bounds), private_copy(loaded(data)), autodiff)
    return _fit(user, RowOptions(freq_weights, cluster, robust), restarts)


def _fit(user: UserFunction, options: RowOptions, restarts: int) -> Fit:
    if not callable(user.function):
        raise InputError(f"{user.name} must be a function of (params, data), not {type(user.function).__name__}.")
    if not isinstance(restarts, int | np.integer) or restarts < 0:
        raise InputError(f"restarts must be a whole number of zero or more, not {restarts!r}.")
    check_limit("restarts", int(restarts), MAX_RESTARTS)
    with reading(None):
        model, notes = _model(user, options)
        robust = options.checked_robust(model.sampling)
        ending = solve(model.changed(restarts=int(restarts)))
        naming = PlainNames.of_groups(getattr(user.function, "__name__", user.name), user.parameters.names)
        model, optimum = ending.model, ending.optimum
        model.findings = ending_notes(ending, naming.names, user.name)
        estimate = Estimate(model, optimum, robust)
        vars(estimate)["information"] = optimum.hessian  # The search ended with the exact one.
        verify = partial(_verify, model, optimum.theta, model.loss(optimum.theta[None])[0], user.name)
        verify()
        naming = replace(naming, groups=_testable(model, naming, optimum.theta))
    return Fit(estimate, naming, "Maximum likelihood" if model.is_likelihood else "M-estimate", notes, verify)


def _model(user: UserFunction, options: RowOptions) -> tuple[CustomModel, tuple[str, ...]]:
    parameters = user.parameters
    points = scattered(parameters.start, np.abs(parameters.start) + 1, parameters.limits, np.random.default_rng(0))
    points = np.vstack([parameters.start, points])
    user = replace(user, n_rows=0 if user.autodiff else _count_rows(user, points))
    function = user.row_loss()
    first = function(parameters.start)
    user, vectors = replace(user, n_rows=len(first)), vectors_in(user.data, len(first))
    start, complete = _valid_start(user, function, points, first, vectors, options)
    sampling, kept, notes = options.sampling(user.data, complete, vectors)
    model = CustomModel(function, start, parameters.limits, sampling, None if kept.all() else kept, user)
    model.is_likelihood = user.name == "logpdf"
    return model, notes


def _count_rows(user: UserFunction, points: Array) -> int:
    """A function that raises at every point has a fault, and its first error is the one to see."""
    errors = []
    for point in points:
        try:
            return len(user.evaluate(point))
        except InputError:
            raise
        except OUT_OF_DOMAIN as error:
            errors.append(error)
    raise errors[0]


def _valid_start(
    user: UserFunction, function: RowLoss, points: Array, first: Array, vectors: list[Array], options: RowOptions
) -> tuple[Array, Array]:
    """The user's start or, if the loss is not finite there, a point where it is; and the rows that it is finite for."""
    if np.isfinite(first).all():
        return points[0], np.ones(len(first), dtype=bool)
    is_missing = np.isnan(vectors).any(axis=0) if vectors else np.zeros(len(first), dtype=bool)
    counted = options.sampling(user.data, np.ones(len(first), dtype=bool), [])[1]
    needed = counted & ~is_missing if (counted & ~is_missing).any() else counted & np.isfinite(first)
    totals = [function(point)[needed].sum() for point in points[: 1 if np.isfinite(first[needed]).all() else None]]
    if not np.isfinite(totals).any():
        row = int((needed & ~np.isfinite(first)).argmax())
        value = -first[row] if user.name == "logpdf" else first[row]
        raise InputError(
            f"{user.name} is {value} for row {row + 1:,} at the start, and no other start that was tried makes every "
            "row finite. Check that row, or give a better start."
        )
    start = points[np.where(np.isfinite(totals), totals, np.inf).argmin()]
    return start, np.isfinite(function(start)) | ~is_missing


def _testable(model: CustomModel, naming: PlainNames, theta: Array) -> dict[str, tuple[int, ...]]:
    """The parameters that can be zero. For a scale, say, a test of zero would mean nothing."""
    coefficients, matrix = model.coordinates.to_coefficients(theta), model.coordinates.matrix
    terms = {name: term.columns for name, term in naming.terms.items()}
    nulls = np.array(
        [np.where(np.isin(np.arange(model.size), columns), 0.0, coefficients) for columns in terms.values()]
    )
    losses = model.loss(nulls if matrix is None else np.linalg.solve(matrix, nulls.T).T)
    return {name: columns for (name, columns), loss in zip(terms.items(), losses, strict=True) if np.isfinite(loss)}


def _verify(model: CustomModel, theta: Array, loss: float, name: str) -> None:
    now = model.loss(theta[None])[0]
    if np.isfinite(loss) and not abs(now - loss) <= 1e-9 * model.unit + 1e-13 * abs(loss):
        raise InputError(f"{name} no longer gives the same values: it is random, or what it uses has been edited.")
