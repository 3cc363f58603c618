"""The middle of the sandwich, from any model's scores."""

from functools import partial

import numpy as np

from wilks.models.base import Model, Units
from wilks.numerics.blocks import SumsByKey
from wilks.numerics.design import cross_sums, renumbered
from wilks.numerics.limits import MAX_CLUSTER_LEVERAGE_CELLS, check_limit
from wilks.numerics.linalg import symmetric_root
from wilks.numerics.types import Array

KINDS = ("HC0", "HC1", "HC2", "HC3")
_FITTED_EXACTLY = 1e-10  # One minus a leverage below this: the residual is zero, and says nothing.


def sandwich_meat(model: Model, theta: Array, bread: Array, kind: str | None) -> Array:
    """The sum of squared scores, by cluster if there are clusters. With no `kind`, nothing is corrected.

    HC0 has only the clusters' G / (G - 1), and HC1 adds the degrees of freedom. HC2 and HC3 undo the shrinkage of each
    row's or cluster's residuals by its leverage.
    """
    groups = model.n_clusters
    if kind in ("HC2", "HC3"):
        root, power = symmetric_root(bread), 0.5 if kind == "HC2" else 1.0
        if not groups:
            return model.reduce_units(theta, partial(_leveraged_meat, root, power))
        scores = _leveraged_cluster_scores(model, theta, root, power)
        return scores.T @ scores
    if not groups:
        return model.meat(theta) * small_sample_factor(model, kind)
    scores = model.cluster_scores(theta)
    return small_sample_factor(model, kind) * (scores.T @ scores)


def small_sample_factor(model: Model, kind: str | None) -> float:
    """What HC0 or HC1 multiplies the sum of squared scores by."""
    groups, n = model.n_clusters, model.n
    df_resid = np.float64(n - (model.row_parameters or model.coordinates.n_free))
    if not groups:
        return n / df_resid if kind == "HC1" else 1.0
    return 1.0 if kind is None else groups / np.float64(groups - 1) * ((n - 1) / df_resid if kind == "HC1" else 1.0)


def _inflation(leverages: Array, power: float) -> Array:
    return np.where(1 - leverages > _FITTED_EXACTLY, (1 - leverages) ** -power, 0.0)


def _leveraged_meat(root: Array, power: float, units: Units) -> Array:
    whitened = units.along(root)
    if units.z.shape[1] == 1:
        residual = units.residual * _inflation(np.vecdot(whitened, whitened), power)
    else:
        leverages, axes = np.linalg.eigh(whitened @ whitened.mT)
        residual = np.matvec(axes, np.vecmat(units.residual, axes) * _inflation(leverages, power))
    scores = np.einsum("im,imd->id", residual * np.sqrt(units.copies)[:, None], units.z)
    return scores.T @ scores


def _leveraged_cluster_scores(model: Model, theta: Array, root: Array, power: float) -> Array:
    """Z_g' (I - H_gg)^-power r_g for each cluster, through the small matrix Z_g' Z_g."""
    cells = model.n_clusters * model.size**2
    check_limit(
        "clusters times squared coefficients", cells, MAX_CLUSTER_LEVERAGE_CELLS, "Use HC0 or HC1 with clusters."
    )
    grams = np.zeros((model.n_clusters, model.size, root.shape[1]))
    for present, sums in model.reduce_units(theta, partial(_cluster_grams, root)):
        grams[present] += sums
    scores = model.cluster_scores(theta)
    leverages, axes = np.linalg.eigh(root.T @ grams)
    # (I - H)^-power = I + H f(H), which avoids inverting the root.
    excess = np.where(leverages > 1e-12, (_inflation(leverages, power) - 1) / leverages, power)
    return scores + np.matvec(grams, np.matvec(axes, np.vecmat(scores @ root, axes) * excess))


def _cluster_grams(root: Array, units: Units) -> list[tuple[Array, Array]]:
    assert units.cluster is not None
    present, local = renumbered(units.cluster)
    return SumsByKey([(present, cross_sums(units.z, units.along(root), units.copies, local, len(present)))])
