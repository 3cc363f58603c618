"""Information criteria: a misfit, which is minus twice the log-likelihood, plus a penalty."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.polynomial import Chebyshev

from wilks.errors import check_choice
from wilks.inference.estimate import Estimate
from wilks.numerics.types import Array

COUNTING = ("aic", "aicc", "bic", "hq")  # Those whose penalty depends only on k and n.
CRITERIA = (*COUNTING, "tic")


def criterion_named(name: Any, choices: tuple[str, ...] = CRITERIA) -> str:
    """The name in its usual spelling."""
    spelling = {"hqic": "hq", "hqc": "hq"}.get(str(name).lower(), str(name).lower())
    check_choice("criterion", spelling, choices)
    return spelling


def penalty(criterion: str, k: Any, n: float) -> Any:
    """It never falls as k grows. For TIC, k is the effective count."""
    if criterion == "aicc":
        return np.where(n > k + 1, 2 * k * n / np.maximum(n - k - 1, 1e-9), np.inf)
    if criterion == "hq":
        return 2 * k * math.log(max(math.log(n), 1.0))
    return k * (math.log(n) if criterion == "bic" else 2.0)


def weights(values: Array) -> Array:
    """Each model's share of exp(-criterion / 2). For BIC, its posterior probability among equal rivals."""
    least = np.fmin.reduce(values)
    odds = np.exp(np.where(values == least, 0.0, least - values) / 2)
    return odds / np.nansum(odds)


def misfit_by_loss(estimate: Estimate, loglik: float, highest: float) -> Callable[[Array], Array]:
    """A sub-model's misfit, as a rising function of its loss, for losses up to `highest`.

    A model with no law has its deviance over the full model's dispersion, as in the quasi-AIC.
    """
    model, full = estimate.model, estimate.optimum
    if math.isnan(loglik):
        return partial(_scaled, model.deviance(full.theta, full.loss) / 2 - full.loss, estimate.dispersion)
    if not model.estimates_dispersion:
        return partial(_scaled, -loglik - full.loss, 1.0)

    def excess(log_loss: float) -> float:
        return -2 * model.loglik(full.theta, math.exp(log_loss)) - model.n * log_loss

    # Maximising over the dispersion costs passes over the data, so its smooth departure from n log(loss) is tabulated.
    span = math.log(full.loss), math.log(highest) + 1e-3
    curve = Chebyshev([-2 * loglik - model.n * span[0]], span)
    for degree in () if model.is_quadratic else (6, 14, 40):
        curve = Chebyshev.interpolate(np.vectorize(excess), degree, span)
        if np.abs(curve.coef[-2:]).max() < 1e-6 + 1e-11 * model.n:
            break
    return partial(_profiled, model.n, curve)


def _scaled(constant: float, dispersion: float, loss: Array) -> Array:
    return 2 * (loss + constant) / dispersion


def _profiled(n: float, curve: Chebyshev, loss: Array) -> Array:
    log_loss = np.log(loss)
    return n * log_loss + curve(log_loss.clip(*curve.domain))
