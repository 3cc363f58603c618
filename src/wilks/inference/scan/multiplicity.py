"""P-values adjusted for the number of tests. Those that are NaN were not tests, and do not count."""

import numpy as np

from wilks.numerics.types import Array


def adjusted(pvalues: Array) -> tuple[Array, Array]:
    """Holm's, which bound the chance of any false rejection, and Benjamini and Hochberg's, for the expected share."""
    order = np.argsort(pvalues)[: np.count_nonzero(~np.isnan(pvalues))]
    ordered, ranks = pvalues[order], np.arange(1, len(order) + 1)
    holm, bh = np.full((2, len(pvalues)), np.nan)
    holm[order] = np.maximum.accumulate(ordered * ranks[::-1]).clip(max=1)
    bh[order] = np.minimum.accumulate((ordered * len(order) / ranks)[::-1])[::-1]
    return holm, bh
