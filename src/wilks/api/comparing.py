"""Fitted models side by side."""

import math
from collections.abc import Iterable, Mapping
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np

from wilks.api.fit import Fit
from wilks.api.hypothesis import TERM_COLUMNS, term_line
from wilks.api.labels import reading
from wilks.errors import InputError
from wilks.inference import comparison
from wilks.inference.calibration import Calibration, Settings
from wilks.models.regression import RegressionModel
from wilks.numerics.blocks import Block
from wilks.numerics.design import DenseDesign, indicator
from wilks.numerics.types import Array
from wilks.selection.criteria import COUNTING, CRITERIA, penalty, weights
from wilks.selection.nesting import Side, nested_within
from wilks.text.fit import TermRow, term_row

if TYPE_CHECKING:
    import pandas as pd

_STREAMED_SAMPLE = 200_000


def compare(
    fits: Iterable[Fit] | Mapping[Any, Fit], *, calibration: str = "auto", n_resamples: int = 9999, rng: Any = 0
) -> "pd.DataFrame":
    """Criteria for fits to the same data, and the three tests between neighbours of which one contains the other.

    Args:
        fits: Fits of any kind, in a list or by name. The keywords are those of `Fit.test`.

    Returns:
        A row for each fit: `loglik`, `k`, `aic`, `aicc`, `bic`, `hq`, `tic`, and weights that sum to 1 (`aic_weight`
        and so on). The columns of `Fit.anova` follow, and test the smaller of this fit and the one above within the
        larger. They are NaN where the two are not nested. Probabilities do not compare with densities, so a list
        with both, such as a Poisson and a gaussian fit, has no weights.
    """
    import pandas as pd

    settings = Settings.checked(calibration, n_resamples, rng)
    labels, models = _labelled(fits)
    _check_same_data(labels, models)
    loglik, k = (
        np.array([fit.loglik if fit.converged else math.nan for fit in models]),
        np.array([fit.k for fit in models]),
    )
    with reading(None):
        columns = {"loglik": loglik, "k": k} | {name: penalty(name, k, models[0].n) - 2 * loglik for name in COUNTING}
        columns["tic"] = np.array([fit.tic for fit in models])
        is_mixed = {True, False} <= {fit._estimate.model.is_discrete for fit in models}
        columns |= {f"{name}_weight": weights(columns[name]) + (math.nan if is_mixed else 0) for name in CRITERIA}
        rows = [None, *(_test(*pair, settings) for pair in pairwise(models))]
    untested = (*[math.nan] * (len(TERM_COLUMNS) - 1), None)
    *figures, methods = zip(*(term_line(row) if row else untested for row in rows), strict=True)
    columns |= dict(zip(TERM_COLUMNS, [*np.array(figures, dtype=float), np.array(methods, dtype=object)], strict=True))
    return pd.DataFrame(columns, pd.Index(labels, name="model"), copy=False)


def _labelled(fits: Any) -> tuple[list[Any], list[Fit]]:
    models = list(fits.values() if isinstance(fits, Mapping) else fits) if isinstance(fits, Iterable) else []
    if not models or not all(isinstance(fit, Fit) for fit in models):
        raise InputError("compare takes a list or a dict of fits, such as compare([small, big]).")
    if isinstance(fits, Mapping):
        return list(fits), models
    for pattern in ("{formula}", "{title}: {formula}", "{place}: {formula}"):
        parts = ({"formula": fit._naming.description, "title": fit._title} for fit in models)
        labels = [pattern.format(place=place, **part) for place, part in enumerate(parts, 1)]
        if len(set(labels)) == len(labels):
            break
    return labels, models


def _check_same_data(labels: list[Any], fits: list[Fit]) -> None:
    fingerprints = []
    for fit in fits:
        with reading(fit._verify):
            fingerprints.append(fit._estimate.model.fingerprint())
    for later, fit in enumerate(fits):
        for earlier, other in enumerate(fits[:later]):
            pair, own, others = f"{labels[earlier]!r} and {labels[later]!r}", fingerprints[later], fingerprints[earlier]
            if not math.isclose(fit.n, other.n, rel_tol=1e-12) or _dropped_other_rows(fit, other):
                raise InputError(
                    f"{pair} were fitted to different rows ({other.n:,} and {fit.n:,}). "
                    "Drop the rows with a missing value in any model, and fit again."
                )
            if not (own <= others or others <= own):
                raise InputError(
                    f"{pair} were fitted to different responses, rows or weights, so their likelihoods do not compare."
                    + " Give each fit the same data." * (len(own) + len(others) > 2)
                )


def _dropped_other_rows(first: Fit, second: Fit) -> bool:
    """Equal responses can hide it, as when each fit dropped one of two neighbouring zeros."""
    if first._predictor is None or second._predictor is None:
        return False
    one, other = first._predictor.data, second._predictor.data
    if one.kept is None or other.kept is None:
        return False
    return not (np.array_equal(one.kept, other.kept) or np.array_equal(one.labels, other.labels))


def _test(first: Fit, second: Fit, settings: Settings) -> TermRow | None:
    small, big = sorted((first, second), key=lambda fit: fit._estimate.model.size)
    hypothesis = nested_within(*(Side(fit._estimate, fit._naming.names, _columns(fit)) for fit in (small, big)))
    return hypothesis and term_row(Calibration(comparison.compare(big._estimate, hypothesis), settings))


def _columns(fit: Fit) -> Block | None:
    """The working columns and the offset, if the model has any. In a choice, only differences within a group count."""
    model = fit._estimate.model
    if isinstance(model, RegressionModel):
        return model.rows.whole or model.rows.sample(_STREAMED_SAMPLE).whole
    block = fit._chances and fit._chances.data.rows.whole
    if not block or block.cluster is None:
        return None
    groups, x = block.cluster, block.x.toarray()
    averaging = indicator(groups, int(groups.max()) + 1, 1 / np.bincount(groups)[groups])

    def centred(values: Array) -> Array:
        return values - (averaging @ values)[groups]

    x = centred(x) if model.coordinates.matrix is None else centred(x) @ model.coordinates.matrix
    return Block(DenseDesign(x), block.y, None if block.offset is None else centred(block.offset))
