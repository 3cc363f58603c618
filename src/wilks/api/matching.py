"""Score matching: exponential families whose normalising constant is not known."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from wilks.api.fit import Fit
from wilks.api.labels import reading
from wilks.api.sampling import RowOptions
from wilks.data.layouts import PlainNames, entry_names
from wilks.errors import InputError, check_choice
from wilks.inference.estimate import Estimate
from wilks.models.autodiff import MatchingTerms
from wilks.models.observed import Sampling
from wilks.models.score_matching import GaussianGraph, GeneralFamily
from wilks.numerics.limits import MAX_COEFFICIENTS, MAX_GRAPH_VARIABLES, MAX_HELD_CELLS, check_limit
from wilks.numerics.types import Array
from wilks.solver.optimum import minimise


def score_matching(
    statistic: Callable[[Any], Any] | str,
    data: Any,
    *,
    base: Callable[[Any], Any] | None = None,
    names: Sequence[str] | None = None,
    freq_weights: Any = None,
    cluster: Any = None,
    robust: str | None = None,
) -> Fit:
    """Fit the density exp(theta' statistic(z) + base(z)), up to a constant, on all of R^p.

    Tests and standard errors always use the sandwich. Rows with a missing value are dropped, and noted.

    Args:
        statistic: A function of one observation, a vector, written with `jax.numpy`. It gives a vector, or a dict
            whose keys name the coefficients. Or `"gaussian"`, the graphical model, which needs no JAX: its
            coefficients `a:b` are the entries of the precision matrix, and its terms are the edges.
        data: An array or a table with a row for each observation, or a path.
        base: A function of one observation that gives a number.
        names: The coefficients' names, by default t0, t1, ... For `"gaussian"`, the variables' names.
        freq_weights: Repeat counts. Like `cluster`, a column's name or an array.
        cluster: Labels of independent groups of rows.
        robust: `"HC0"`, the default, or `"HC1"`.
    """
    from wilks.data.observations import as_matrix, loaded

    options, data = RowOptions(freq_weights, cluster, robust), loaded(data)
    with reading(None):
        values, variables = as_matrix(data, options.column_names)
        if np.isinf(values).any():
            row, column = np.argwhere(np.isinf(values))[0]
            raise InputError(f"{variables[column]} must be finite, but row {row + 1:,} has {values[row, column]}.")
        sampling, kept, notes = options.sampling(data, ~np.isnan(values.sum(axis=1)), list(values.T.copy()))
        robust = options.checked_robust(sampling)
        if callable(statistic):
            model, naming = _general(statistic, base, values, kept, names, sampling)
        else:
            check_choice("built-in statistic", statistic, ["gaussian"])
            if base is not None:
                raise InputError('The "gaussian" model takes no base.')
            model, naming = _graph(values[kept], _checked_names(names, variables), sampling)
        return Fit(Estimate(model, minimise(model), robust), naming, "Score matching", notes)


def _checked_names(names: Sequence[str] | None, defaults: list[str]) -> list[str]:
    if names is None:
        return defaults
    given = [names] if isinstance(names, str) else [str(name) for name in names]
    if not len(given) == len(set(given)) == len(defaults):
        raise InputError(f"names must hold {len(defaults)} different names, not {len(set(given))}.")
    return given


def _graph(values: Array, variables: list[str], sampling: Sampling) -> tuple[Any, PlainNames]:
    check_limit("variables", len(variables), MAX_GRAPH_VARIABLES)
    if len(values) <= len(variables):
        raise InputError(f"A precision matrix of {len(variables)} variables needs more than {len(values):,} rows.")
    model = GaussianGraph(values, variables, sampling)
    quoted = [f"`{name}`" if ":" in name else name for name in variables]
    names = tuple(f"{quoted[a]}:{quoted[b]}" for a, b in zip(model.first, model.second, strict=True))
    edges = {names[place]: [place] for place in np.flatnonzero(model.first != model.second).tolist()}
    return model, PlainNames(f"the precision matrix of {len(variables)} normal variables", names, edges)


def _general(
    statistic: Any, base: Any, values: Array, kept: Array, names: Sequence[str] | None, sampling: Sampling
) -> tuple[Any, PlainNames]:
    if base is not None and not callable(base):
        raise InputError("base must be a function of one observation.")
    terms = MatchingTerms(statistic, base, values.shape[1])
    check_limit("coefficients", terms.size, MAX_COEFFICIENTS)
    check_limit("rows times variables times coefficients", values.size * terms.size, MAX_HELD_CELLS)
    jacobians, slopes, constants = terms(values[kept])
    finite = np.isfinite(jacobians.sum(axis=(1, 2)) + slopes.sum(axis=1) + constants)
    if not finite.all():
        row = np.flatnonzero(kept)[finite.argmin()] + 1
        raise InputError(f"statistic and base must have two finite derivatives, but do not at row {row:,}.")
    model = GeneralFamily(jacobians, slopes, constants, sampling)
    description = f"an exponential family of {values.shape[1]} variable{'s' * (values.shape[1] > 1)}"
    if names is None and terms.labels is not None:
        return model, PlainNames.of_groups(description, {key: entry_names(key, s) for key, s in terms.labels.items()})
    return model, PlainNames(description, tuple(_checked_names(names, [f"t{at}" for at in range(terms.size)])))
