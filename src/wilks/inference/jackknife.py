"""A robust Rao statistic that holds its level when a few rows carry the scores' variance.

Under skewed scores, as a polynomial statistic has, Rao's variance is too small on one side of the null and the
jackknife's on the other. Neither is on both.
"""

import numpy as np

from wilks.inference.comparison import Comparison
from wilks.numerics.linalg import inverse_form

_LARGER = 0.75  # The larger variance's weight. In simulation 1/2 rejected too often at the 5% level, and 1 too seldom.


def tempered_rao(comparison: Comparison) -> float:
    """The tested score against a weighted mean of the two variances. The model has a `jackknife`."""
    rows, covariance = comparison.hypothesis.rows, comparison.estimate.model.jackknife
    assert covariance is not None
    wald = inverse_form(rows @ (comparison.big.theta - comparison.null.theta), rows @ covariance @ rows.T)
    if not (wald > 0 and comparison.robust_rao > 0):  # A variance is singular, as where all rows score alike.
        return float(np.fmin(wald, comparison.robust_rao))
    low, high = sorted((wald, comparison.robust_rao))
    return low * high / (_LARGER * high + (1 - _LARGER) * low)
