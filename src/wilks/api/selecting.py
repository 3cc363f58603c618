"""The search over a fit's sub-models."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from wilks.api.fit import Fit
from wilks.api.labels import reading
from wilks.api.narrowing import narrowed, term_needs
from wilks.data.arrays import ArrayLayout
from wilks.errors import InputError, check_choice
from wilks.inference.statements import position_of
from wilks.numerics.caching import cached_property
from wilks.numerics.limits import MAX_SEARCHED_TERMS, MAX_STEPWISE_TERMS, MAX_SUBSETS, check_limit
from wilks.numerics.types import Array
from wilks.selection import searches
from wilks.selection.criteria import criterion_named
from wilks.selection.lattice import Lattice
from wilks.text import selecting as wording
from wilks.text.document import Document, Result

if TYPE_CHECKING:
    import pandas as pd

_SEARCHES = ("auto", "exact", "stepwise", "backward", "forward", "nested")
_SYNONYMS = dict.fromkeys(("exhaustive", "best", "best_subset", "best-subset", "subset", "subsets"), "exact")
_MOST_EXACT_UNASKED = 20  # Terms, where brackets prune the search.
_MOST_UNBRACKETED = 14


@dataclass(frozen=True, repr=False, eq=False)
class Selection(Result):
    """The outcome of `Fit.select`."""

    criterion: str
    search: str
    terms: tuple[str, ...]
    """The terms of the best model."""
    n_fitted: int
    """How many fits the search made. Bounds ruled the other sub-models out."""
    _whole: Fit
    _columns: dict[str, Any]
    _start: Array
    _remarks: tuple[str, ...]

    @cached_property
    def best(self) -> Fit:
        """The best model, fitted to the same rows as the whole one."""
        with reading(self._whole._verify):
            return narrowed(self._whole, self.terms, self._start, wording.CHOSEN)

    @property
    def table(self) -> "pd.DataFrame":
        """A row for each model: `terms`, `k`, `loglik`, the criterion and `delta`, its excess over the best.

        An exact search lists the best models first. The others list theirs in the order in which they came.
        """
        import pandas as pd

        return pd.DataFrame(self._columns | {"terms": list(map(wording.joined, self._columns["terms"]))})

    @property
    def notes(self) -> list[str]:
        """Sentences on the search, and on what it does to p-values."""
        return [*self._remarks, wording.AFTER_SELECTION]

    def to_frame(self) -> "pd.DataFrame":
        """The same as `table`."""
        return self.table

    def _figures(self) -> dict[str, Any]:
        has_coefficients = self._columns["k"][np.argmin(self._columns["delta"])] > self._whole.k - self._whole.n_params
        return {
            "model": self._whole._title,
            "formula": self._whole._naming.description,
            **{name: getattr(self, name) for name in ("criterion", "search", "terms", "n_fitted", "notes")},
            "table": [
                dict(zip(self._columns, line, strict=True)) for line in zip(*self._columns.values(), strict=True)
            ],
            "best": self.best._summary() if has_coefficients else None,
        }

    def _document(self) -> Document:
        return wording.selection_section(self._figures())


def select(fit: Fit, criterion: str, search: str, keep: Sequence[str] | str, top: int) -> Selection:
    """See `Fit.select`."""
    criterion, search = criterion_named(criterion), _SYNONYMS.get(str(search), search)
    check_choice("search", search, _SEARCHES)
    if not isinstance(top, int | np.integer) or top < 1:
        raise InputError(f"top must be a whole number of at least 1, not {top!r}.")
    check_limit("models to list", int(top), MAX_SUBSETS)
    check_limit("terms to search", len(fit._naming.terms), MAX_STEPWISE_TERMS)
    _check_selectable(fit, criterion)
    names, columns = np.array(list(fit._naming.terms), object), [term.columns for term in fit._naming.terms.values()]
    with reading(fit._verify):
        lattice = Lattice(fit._estimate, columns, term_needs(fit), criterion, fit.loglik, fit.k)
        kept = lattice.with_needs(_kept(fit, keep))
        search, notes = _chosen_search(search, lattice, int(np.count_nonzero(~kept)))
        if search == "exact" and not kept.all():
            found = searches.exact(lattice, kept, int(top))
        elif search == "nested" or kept.all():
            found = searches.nested(lattice, kept)
        else:
            found = searches.stepwise(lattice, kept, search)
        best = found.ranking()[0]
        if found.score[best] == math.inf:
            raise InputError(f"No model that was tried has a finite {criterion.upper()}. Are there too few rows?")
        loglik = -lattice.misfit(found.loss) / 2 + 0 * fit.loglik
        table = {"terms": [tuple(names[included]) for included in found.included], "k": found.k, "loglik": loglik}
        table |= {criterion: found.score, "delta": (found.score - found.score[best]).clip(0)}
    notes += wording.search_notes(fit._estimate, fit.loglik, lattice.n_failed)
    chosen = tuple(names[found.included[best]])
    return Selection(criterion, search, chosen, lattice.n_fitted, fit, table, found.theta[best], tuple(notes))


def _check_selectable(fit: Fit, criterion: str) -> None:
    if not fit.converged:
        raise InputError("The whole model did not converge, so its sub-models cannot be compared with it.")
    if not fit.dispersion > 0 or fit.loglik == math.inf:
        raise InputError(
            "The whole model fits exactly, so no criterion has a value. It needs more rows or fewer terms."
        )
    if not fit._estimate.model.is_likelihood and criterion != "tic":
        raise InputError(f'This loss is no likelihood, so it has no {criterion.upper()}. Use criterion="tic".')


def _kept(fit: Fit, keep: Sequence[str] | str) -> Array:
    """The terms that the user named, and a matrix's constant column, which is its intercept."""
    names = list(fit._naming.terms)
    kept = np.zeros(len(names), dtype=bool)
    kept[[position_of(name, names, "term") for name in ([keep] if isinstance(keep, str) else keep)]] = True
    if fit._predictor is not None and isinstance(fit._predictor.data.layout, ArrayLayout):
        rows = fit._predictor.data.rows
        sums, squares = rows.reduce(_sums_and_squares)
        constant = (squares > 0) & (sums**2 >= (1 - 1e-12) * rows.shape[0] * squares)
        kept[np.flatnonzero(constant)[:1]] = True
    return kept


def _sums_and_squares(block: Any) -> tuple[Array, Array]:
    return block.x.rmatvec(np.ones(block.x.shape[0])), block.x.gram(None).diagonal()


def _chosen_search(search: str, lattice: Lattice, n_terms: int) -> tuple[str, list[str]]:
    if search == "exact":
        check_limit("terms for an exact search", n_terms, MAX_SEARCHED_TERMS, 'Use search="stepwise", or keep some.')
    if search != "auto":
        return search, []
    model = lattice.model
    has_brackets = lattice.is_plain and model.concordance is not None and lattice.criterion != "tic"
    if n_terms <= (_MOST_EXACT_UNASKED if has_brackets else _MOST_UNBRACKETED):
        return "exact", []
    return "stepwise", [
        f'With {n_terms} terms the search was stepwise, and may miss the best model. search="exact" cannot.'
    ]
