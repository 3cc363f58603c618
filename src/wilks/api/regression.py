"""Generalised linear models, from a formula or from arrays."""

import sys
from collections import ChainMap
from collections.abc import Sequence
from typing import Any

import numpy as np

from wilks.api.fit import Fit
from wilks.api.prediction import Predictor
from wilks.data.layouts import ByClass
from wilks.data.regression import ROW_OPTIONS, RegressionData
from wilks.errors import InputError, check_choice
from wilks.inference.estimate import Estimate
from wilks.inference.sandwich import KINDS
from wilks.models.catalogue import Specification
from wilks.numerics.threads import single_blas_thread_for
from wilks.solver.newton import Status
from wilks.solver.optimum import minimise
from wilks.solver.restarts import restarted


def glm(
    formula: str,
    data: Any,
    *,
    family: str = "gaussian",
    link: str | None = None,
    trials: Any = None,
    exposure: Any = None,
    offset: Any = None,
    var_weights: Any = None,
    freq_weights: Any = None,
    cluster: Any = None,
    robust: str | None = None,
    information: str = "expected",
    var_power: float | None = None,
    shape: float | None = None,
    reference: Any = None,
    sheet: str | int | None = None,
) -> Fit:
    """Fit a generalised linear model. Rows with a missing value in any column used are dropped, and noted.

    Args:
        formula: Such as `"low ~ age + race * smoke"`.
        data: A pandas, polars, Arrow or Dask table, a dict of columns, or the path of a file or folder.
        family: gaussian, binomial, poisson, gamma, inverse_gaussian, negative_binomial, tweedie, quasibinomial,
            quasipoisson or multinomial.
        link: By R's name, and by default as in R.
        trials: The number of trials, if the response counts successes. Like the next five, a column's name or an array.
        exposure: Its logarithm is added to the linear predictor.
        offset: It is added to the linear predictor.
        var_weights: Precisions, as R's `weights`.
        freq_weights: Repeat counts. Every result equals that of the repeated rows.
        cluster: Labels of independent groups of rows, for cluster-robust tests and standard errors.
        robust: `"HC0"` to `"HC3"`, for tests and standard errors that do not rely on the model's variance.
        information: `"expected"` or `"observed"`.
        var_power: The Tweedie variance is the mean to this power.
        shape: A fixed negative binomial size. Otherwise it is estimated.
        reference: The multinomial baseline class. By default, the first.
        sheet: The sheet of a workbook.
    """
    from wilks.data.formula import read_regression

    specification = Specification(family, link, var_power, shape, reference)
    options = row_options(trials, exposure, offset, var_weights, freq_weights, cluster)
    names_from = callers_names()
    with np.errstate(all="ignore"):
        rows = read_regression(
            formula, data, options, categorical_response=specification.has_classes, sheet=sheet, names_from=names_from
        )
        return fit_rows(specification, rows, robust, information)


def glm_xy(
    x: Any,
    y: Any,
    *,
    names: Sequence[str] | None = None,
    family: str = "gaussian",
    link: str | None = None,
    trials: Any = None,
    exposure: Any = None,
    offset: Any = None,
    var_weights: Any = None,
    freq_weights: Any = None,
    cluster: Any = None,
    robust: str | None = None,
    information: str = "expected",
    var_power: float | None = None,
    shape: float | None = None,
    reference: Any = None,
) -> Fit:
    """Fit a generalised linear model to a dense, sparse or Dask matrix. No intercept is added.

    `names` label the columns, by default x0, x1, ... The other keywords are those of `glm`, with arrays for columns.
    A large `x` is not copied. If it is edited later, whatever needs it again raises an error.
    """
    from wilks.data.arrays import read_arrays

    specification = Specification(family, link, var_power, shape, reference)
    options = row_options(trials, exposure, offset, var_weights, freq_weights, cluster)
    with np.errstate(all="ignore"):
        rows = read_arrays(x, y, names, options, categorical_response=specification.has_classes)
        rounding = 6e-8 if getattr(x, "dtype", None) == np.float32 else 0.0
        return fit_rows(specification, rows, robust, information, rounding)


def callers_names() -> ChainMap[str, Any] | None:
    """As in R, a formula may use the functions and constants of whoever called us. The command line offers none."""
    caller = sys._getframe(2)
    is_ours = caller.f_globals.get("__name__", "").startswith("wilks.")
    return None if is_ours else ChainMap(caller.f_locals, caller.f_globals)


def row_options(*values: Any) -> dict[str, Any]:
    """Those of `ROW_OPTIONS` that were given."""
    return {name: value for name, value in zip(ROW_OPTIONS, values, strict=True) if value is not None}


def check_inference(robust: str | None, information: str, n_clusters: int) -> str | None:
    """Check the options that every kind of fit shares, and give `robust` in its usual spelling."""
    check_choice("kind of information", information, ("expected", "observed"))
    if n_clusters == 1:
        raise InputError("All rows are in one cluster, and at least two are needed.")
    if robust is not None:
        robust = robust.upper() if isinstance(robust, str) else robust
        check_choice("robust covariance", robust, KINDS)
    return robust


def fit_rows(
    specification: Specification, data: RegressionData, robust: str | None, information: str, rounding: float = 0.0
) -> Fit:
    """Fit rows that have been read."""
    robust = check_inference(robust, information, data.n_clusters)
    n_rows, width = data.rows.shape
    with single_blas_thread_for(n_rows * (width * max(len(data.levels or ()) - 1, 1)) ** 2):
        return _fitted(specification, data, robust, information, rounding)


def _fitted(
    specification: Specification, data: RegressionData, robust: str | None, information: str, rounding: float
) -> Fit:
    model, title, classes, notes = specification.build(data.rows, data.response, data.levels, data.n_clusters, rounding)
    if not model.coordinates.n_free:
        raise InputError("Every column is zero, so there is nothing to estimate.")
    optimum = restarted(model, minimise(model))
    if optimum.status == Status.INFEASIBLE:
        raise InputError(f"No coefficients give every row a valid mean under the {specification.link} link.")
    estimate = Estimate(model, optimum, robust, information == "observed")
    naming = data.layout if classes is None else ByClass(data.layout, classes)
    if data.verify is not None:
        # While the data are known to be unchanged, so that standard errors need no checksum.
        _ = estimate.information, estimate.dispersion
    return Fit(estimate, naming, title, (*data.notes, *notes), data.verify, Predictor(data, classes, specification))
