"""A fit with only some of its terms, on the same rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from wilks.api.fit import Fit
from wilks.api.regression import fit_rows
from wilks.data.arrays import ArrayLayout
from wilks.data.layouts import PlainNames
from wilks.data.regression import NewRows, RegressionData
from wilks.errors import InputError
from wilks.inference.estimate import Estimate
from wilks.inference.statements import Naming
from wilks.models.restricted import Restricted
from wilks.numerics.blocks import Block
from wilks.numerics.conditioning import RebasedDesign
from wilks.numerics.design import DenseDesign, Design
from wilks.numerics.types import Array
from wilks.solver.optimum import minimise


@dataclass(frozen=True)
class _ChosenColumns(ArrayLayout):
    """Some columns of a matrix. New rows may have just these, or all that `whole` has."""

    whole: Any = None

    def encode(self, data: Any, options: Mapping[str, Any]) -> NewRows:
        if np.shape(data)[-1:] != (len(self.whole.names),) or set(self.names) <= set(getattr(data, "columns", ())):
            return super().encode(data, options)
        rows: NewRows = self.whole.encode(data, options)
        return rows._replace(x=_columns(rows.x, np.flatnonzero(np.isin(self.whole.names, self.names))))


def term_needs(fit: Fit) -> Array:
    """[i, j]: whether term i may stand only with term j."""
    terms = fit._naming.terms
    needs = np.array([[other.factors <= term.factors for other in terms.values()] for term in terms.values()], bool)
    layout = getattr(fit._naming, "layout", fit._naming)
    if hasattr(layout, "lenders"):
        needs |= np.array([[other in lenders for other in terms] for lenders in layout.lenders()], bool)
    needs = needs.reshape(len(terms), len(terms))
    while not np.array_equal(wider := needs.astype(np.float32) @ needs > 0, needs):
        needs = wider
    return needs


def narrowed(fit: Fit, terms: Sequence[str], start: Array, note: str) -> Fit:
    """`start` has the parameters of the whole model at the best fit with only these terms."""
    estimate, kept = fit._estimate, _kept(fit._naming, terms)
    if not len(kept):
        raise InputError("The best model has no coefficients, so there is no fit to give. No term helps.")
    if fit._predictor is not None:
        information, data = "observed" if estimate.observed else "expected", _narrowed(fit._predictor.data, terms)
        refit = fit_rows(fit._predictor.specification, data, estimate.robust, information)
        return replace(refit, _remarks=(*refit._remarks, note))
    model = Restricted(estimate.model, kept, start)
    chances = fit._chances and fit._chances._replace(data=_narrowed(fit._chances.data, terms))
    return replace(
        fit,
        _estimate=Estimate(model, minimise(model), estimate.robust, estimate.observed),
        _naming=chances.data.layout if chances else _plain(fit._naming, terms, kept),
        _remarks=(*fit._remarks, note),
        _chances=chances,
    )


def _kept(naming: Naming, terms: Sequence[str]) -> Array:
    dropped = [column for name, term in naming.terms.items() if name not in terms for column in term.columns]
    return np.delete(np.arange(len(naming.names)), np.array(dropped, dtype=np.intp))


def _plain(naming: Naming, terms: Sequence[str], kept: Array) -> PlainNames:
    groups = {name: np.searchsorted(kept, naming.terms[name].columns).tolist() for name in terms}
    return PlainNames(naming.description, tuple(naming.names[place] for place in kept), groups)


def _narrowed(data: RegressionData, terms: Sequence[str]) -> RegressionData:
    whole: Any = data.layout
    kept = _kept(whole, terms)
    if isinstance(whole, ArrayLayout):
        names, original = tuple(whole.names[place] for place in kept), getattr(whole, "whole", whole)
        layout = _ChosenColumns(whole.description, names, None, whole.fitted_offsets, original)
    else:
        layout = whole.with_terms(terms)
    rows = data.rows.map(partial(_with_columns, kept))
    rows.shape = (rows.shape[0], len(kept))
    return replace(data, rows=rows, layout=layout)


def _with_columns(kept: Array, block: Block) -> Block:
    return block._replace(x=_columns(block.x, kept))


def _columns(x: Design, kept: Array) -> Design:
    if isinstance(x, DenseDesign):
        return DenseDesign(x.values[:, kept])
    return RebasedDesign(x, kept, kept[:0], DenseDesign(np.empty((x.shape[0], 0))))
