"""Tests of a quadratic loss, for many hypotheses at once. They need no null fit, and factorise nothing large."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from wilks.inference.estimate import Estimate
from wilks.inference.hypotheses import Hypothesis
from wilks.inference.sandwich import small_sample_factor
from wilks.numerics.design import slices
from wilks.numerics.linalg import inverse, inverse_form, relative_eigenvalues
from wilks.numerics.types import Array
from wilks.solver.optimum import Optimum

_MOST_CELLS = 1 << 21


class ClosedForms(NamedTuple):
    """The robust statistics, and the weights of LR's law."""

    rao: float
    wald: float
    lr_weights: Array


def has_closed_forms(estimate: Estimate, hypotheses: Sequence[Hypothesis]) -> bool:
    return (
        estimate.model.has_meat_along
        and estimate.optimum.is_regular
        and len({hypothesis.df for hypothesis in hypotheses}) == 1
        and all(hypothesis.df and hypothesis.big is None for hypothesis in hypotheses)
    )


def closed_forms(estimate: Estimate, hypotheses: Sequence[Hypothesis]) -> Iterator[tuple[Optimum, ClosedForms]]:
    """Each null fit and its statistics. At a null fit, the tested score is the estimate's gap from the null."""
    from scipy.sparse import csr_array

    model, full, df = estimate.model, estimate.optimum, hypotheses[0].df
    factor = small_sample_factor(model, estimate.robust or "HC0")
    for part in slices(len(hypotheses), max(_MOST_CELLS // (df * model.size), 1)):
        rows, values = map(np.array, zip(*(each.small.equations() for each in hypotheses[part]), strict=True))
        influence = (csr_array(rows.reshape(-1, model.size)) @ estimate.bread).reshape(rows.shape)
        gaps, spreads = rows @ full.theta - values, influence @ rows.mT
        metrics = np.array([inverse(spread) for spread in spreads])
        multipliers = np.matvec(metrics, gaps)
        thetas, gradients = full.theta - np.vecmat(multipliers, influence), -np.vecmat(multipliers, rows)
        at_nulls = model.meat_along(thetas, influence)
        at_full = factor * model.meat_along(np.broadcast_to(full.theta, thetas.shape), influence)
        for each, gap in enumerate(gaps):
            loss = full.loss + float(gap @ multipliers[each]) / 2
            null = replace(full, theta=thetas[each], gradient=gradients[each], known_loss=loss, root=None)
            weights = relative_eigenvalues(at_full[each], metrics[each])
            yield null, ClosedForms(inverse_form(gap, at_nulls[each]), inverse_form(gap, at_full[each]), weights)
