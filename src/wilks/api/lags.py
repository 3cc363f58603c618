"""The order of an autoregression."""

from dataclasses import dataclass
from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np

from wilks.api.labels import reading
from wilks.errors import InputError, check_choice
from wilks.numerics.limits import MAX_COEFFICIENTS, check_limit
from wilks.numerics.types import Array
from wilks.selection.autoregression import Orders, check_length, fit_orders
from wilks.selection.criteria import COUNTING, criterion_named, penalty
from wilks.text import selecting as wording
from wilks.text.document import Document, Result

if TYPE_CHECKING:
    import pandas as pd

_FEW_PRODUCTS = 10_000  # BLAS starts no threads for these, and limiting it would take a tenth of the time.
_TRENDS = ("n", "c", "ct")


@dataclass(frozen=True, repr=False, eq=False)
class ArOrder(Result):
    """The outcome of `ar_order`."""

    criterion: str
    n_series: int
    _orders: Orders
    _n_lost: int

    @property
    def n(self) -> int:
        """The number of times that every order predicts."""
        return self._orders.n

    @property
    def order(self) -> int:
        """The order with the least criterion."""
        return int(self._values(self.criterion).argmin())

    @property
    def orders(self) -> dict[str, int]:
        """The order that each criterion chooses."""
        return {name: int(self._values(name).argmin()) for name in COUNTING}

    @property
    def table(self) -> "pd.DataFrame":
        """By order: `loglik`, `k`, `aic`, `aicc`, `bic` and `hq`."""
        import pandas as pd

        return pd.DataFrame(self._columns(), pd.RangeIndex(len(self._orders.k), name="order"))

    @property
    def notes(self) -> list[str]:
        """Sentences on gaps, on exact prediction and on a `max_order` that may be too low."""
        return wording.lag_notes(self.order, self._orders.loglik, self._n_lost)

    def to_frame(self) -> "pd.DataFrame":
        """The same as `table`."""
        return self.table

    def _values(self, criterion: str) -> Array:
        n, loglik, k = self._orders
        if criterion == "aicc":  # Hurvich and Tsai's correction, which counts each series' coefficients.
            width = self.n_series
            room = n - (k - width * (width + 1) // 2) // width - width - 1
            return np.where(room > 0, 2 * k * n / room.clip(1) - 2 * loglik, np.inf)
        return penalty(criterion, k, n) - 2 * loglik

    def _columns(self) -> dict[str, Array]:
        return {"loglik": self._orders.loglik, "k": self._orders.k} | {name: self._values(name) for name in COUNTING}

    def _figures(self) -> dict[str, Any]:
        scalars = ("order", "criterion", "orders", "n", "n_series", "notes")
        return {name: getattr(self, name) for name in scalars} | {"table": self._columns()}

    def _document(self) -> Document:
        return wording.lag_section(self._figures())


def ar_order(series: Any, max_order: int, *, criterion: str = "bic", trend: str = "c") -> ArOrder:
    """Choose the order of a scalar or vector autoregression, from 0 to `max_order`.

    Every order is fitted by least squares to the same times: all but the first `max_order`.

    Args:
        series: A vector, or a table or its path, with a row for each time and a column for each series.
            NaN marks a gap.
        max_order: The highest order to try.
        criterion: `"aic"`, `"aicc"`, `"bic"` or `"hq"`.
        trend: `"c"` for a constant, `"ct"` for a straight line, or `"n"` for neither.
    """
    criterion = criterion_named(criterion, COUNTING)
    check_choice("trend", trend, _TRENDS)
    if isinstance(max_order, bool) or not isinstance(max_order, int | np.integer) or max_order < 0:
        raise InputError(f"max_order must be a whole number of zero or more, not {max_order!r}.")
    values, most = _values(series), int(max_order)
    length, width = values.shape
    if width > length:
        raise InputError(f"series has {length:,} rows and {width:,} columns. Rows are times, so is it transposed?")
    check_length(length - most, width, most, _TRENDS.index(trend))
    check_limit("lagged values in one equation", width * most, MAX_COEFFICIENTS)
    with reading(None) if values.size * most > _FEW_PRODUCTS else np.errstate(all="ignore"):
        orders = fit_orders(values, most, _TRENDS.index(trend))
    return ArOrder(criterion, width, orders, length - most - orders.n)


def _values(series: Any) -> Array:
    if isinstance(series, str | PathLike):
        from wilks.data.observations import loaded

        series = loaded(series)
    try:
        if isinstance(series, dict):
            series = np.column_stack(list(series.values()))
        values = np.asarray(series.astype(float).filled(np.nan) if hasattr(series, "filled") else series)
        if values.dtype.kind == "O" and hasattr(series, "iloc"):
            values = series.astype("Float64").to_numpy(float, na_value=np.nan)
        if values.dtype.kind not in "fiubO":
            raise TypeError(f"it holds {values.dtype}")
        values = values.astype(np.float64, copy=False)
    except (TypeError, ValueError) as error:
        raise InputError(f"series must hold real numbers only, with no column of dates: {error}.") from error
    if values.ndim not in (1, 2) or not values.size:
        raise InputError(f"series must be a vector or a table of times by series, but has shape {values.shape}.")
    if np.isinf(values).any():
        raise InputError(f"series is infinite in row {np.isinf(values).nonzero()[0][0] + 1:,}.")
    return values.reshape(len(values), -1)
