"""Factorisations of symmetric matrices. No result depends on the units of a row and its column."""

from collections.abc import Sequence

import numpy as np
from scipy.linalg import lapack

from wilks.numerics.bordered import bordered
from wilks.numerics.types import Array

MOST_INFLATION = 1e6  # Variance inflation at which the normal equations would keep only ten digits.
_FLAT = 1e-14  # An eigenvalue of a matrix with unit diagonal that is lost in rounding.
_DEPENDENT = 1e-11  # A pivot of such a matrix that counts as zero.
_CANCELLED = 1e-10


def diagonal(matrix: Array) -> Array:
    """The diagonals of a batch of matrices, as a read-only view."""
    return matrix.diagonal(0, -2, -1)


def unit_rows(positions: Sequence[int] | Array, size: int) -> Array:
    """These rows of the identity matrix."""
    rows = np.zeros((len(positions), size))
    rows[np.arange(len(positions)), np.asarray(positions, dtype=np.intp)] = 1
    return rows


def unit_scale(squares: Array) -> Array:
    """One over the square root, and 1 for zero: the scale that gives a matrix a unit diagonal."""
    magnitude = np.abs(squares)
    return 1 / np.sqrt(np.where(magnitude > 1e-300, magnitude, 1.0))


def rescaled(matrix: Array, scale: Array) -> Array:
    """diag(scale) matrix diag(scale)."""
    return matrix * scale[..., None] * scale[..., None, :]


def inverse_root(matrix: Array) -> Array | None:
    """The upper triangular U with U U' the inverse, or None unless the matrix is positive definite."""
    if not len(matrix):
        return matrix
    factor, failed = lapack.dpotrf(matrix)
    return None if failed else lapack.dtrtri(factor, overwrite_c=True)[0]


def safe_inverse_root(gram: Array) -> Array | None:
    """A square R with R R' the inverse, or None if the normal equations would lose too many digits."""
    root = parts.root() if (parts := bordered(gram)) else inverse_root(gram)
    if root is None:
        return None
    is_safe = gram.diagonal().dot(root * root) < MOST_INFLATION
    return root if np.count_nonzero(is_safe) == len(gram) else None


def inverse(matrix: Array, root: Array | None = None) -> Array:
    """The inverse of a positive definite matrix, and NaN for any other. Its root may be at hand."""
    if parts := bordered(matrix):
        return parts.inverse()
    root = inverse_root(matrix) if root is None else root
    return np.full_like(matrix, np.nan) if root is None else root.dot(root.T)


def descent_step(gradient: Array, hessian: Array, *, convex: bool = True) -> tuple[Array, Array]:
    """Newton's step and the squared decrement, for a batch. Where the curvature is not positive, it still descends."""
    if not gradient.shape[1]:
        return gradient, np.zeros(len(gradient))
    if len(gradient) == 1:
        if parts := bordered(hessian[0]):
            solution, failed = parts.solve(gradient[0]), False
        else:
            _, solution, failed = lapack.dposv(hessian[0], gradient[0])
        if not failed:
            return -solution[None], gradient.dot(solution)
        step, decrement = _modified_step(gradient[0], hessian[0])
        return step[None], np.array([decrement])
    try:
        if not convex:
            np.linalg.cholesky(hessian)
        solution = np.linalg.solve(hessian, gradient[..., None])[..., 0]
    except np.linalg.LinAlgError:
        # One member spoils the whole call, so the halves go on alone.
        halves = (slice(len(gradient) // 2), slice(len(gradient) // 2, None))
        first, second = (descent_step(gradient[half], hessian[half], convex=convex) for half in halves)
        return np.concatenate([first[0], second[0]]), np.concatenate([first[1], second[1]])
    steps, decrements = -solution, np.vecdot(solution, gradient)
    for member in (decrements < 0).nonzero()[0]:
        steps[member], decrements[member] = _modified_step(gradient[member], hessian[member])
    return steps, decrements


def _modified_step(gradient: Array, hessian: Array) -> tuple[Array, float]:
    """Take the eigenvalues' absolute values, and leave a saddle along its steepest way down."""
    scale = unit_scale(diagonal(hessian))
    scaled = rescaled(hessian, scale)
    if not np.isfinite(scaled).all():
        return np.full_like(gradient, np.nan), np.nan
    values, vectors = np.linalg.eigh(scaled)
    slopes = (gradient * scale) @ vectors
    moves = -slopes / np.maximum(np.abs(values), _FLAT)
    decrement = -float(moves @ slopes)
    if values[0] < -1e-6 and decrement < 1e-6:
        moves[0] -= np.copysign(1, slopes[0])
        decrement -= values[0]
    return scale * (vectors @ moves), decrement


def null_space(matrix: Array, squares: Array | None = None) -> tuple[Array, Array]:
    """The dependent columns of a positive semi-definite matrix, and a null vector for each, which is 1 there.

    `squares` are the sizes against which a diagonal entry is judged; by default, itself.
    """
    scale = unit_scale(diagonal(matrix) if squares is None else squares)
    scaled = rescaled(matrix, scale)
    if not diagonal(scaled).max(initial=0) > _DEPENDENT:
        return np.arange(len(matrix)), np.eye(len(matrix))
    factor, order, rank, _ = lapack.dpstrf(scaled, tol=_DEPENDENT)
    independent, dependent = order[:rank] - 1, order[rank:] - 1
    basis = np.zeros((len(matrix), len(dependent)))
    if len(dependent):
        basis[independent] = -lapack.dtrtrs(factor[:rank, :rank], factor[:rank, rank:])[0]
        basis[np.abs(basis) < 1e-9] = 0
        basis[dependent, np.arange(len(dependent))] = 1
    return dependent, basis * scale[:, None] / scale[dependent]


def inverse_form(vector: Array, matrix: Array) -> float:
    """vector' matrix^-1 vector, or NaN if the matrix is singular to rounding."""
    if not len(matrix):
        return 0.0
    factor, solution, failed = lapack.dposv(matrix, vector)
    if failed or np.count_nonzero(diagonal(matrix) < 1e13 * diagonal(factor) ** 2) < len(matrix):
        return np.nan
    return max(float(vector.dot(solution)), 0.0)


def symmetric_root(matrix: Array) -> Array:
    """A matrix R of full column rank with R R' the given one, which is positive semi-definite."""
    if not np.isfinite(matrix).all():
        return np.full_like(matrix, np.nan)
    scale = unit_scale(diagonal(matrix))
    factor, order, rank, _ = lapack.dpstrf(rescaled(matrix, scale), tol=_FLAT)
    upper = factor[:rank] * (np.arange(rank)[:, None] <= np.arange(len(matrix)))
    return upper.T[order.argsort()] / scale[:, None]


def split_columns(matrix: Array, span: Array) -> tuple[Array, Array]:
    """matrix @ Q in two parts, for an orthogonal Q whose first columns span the independent columns of `span`."""
    if not span.size:
        return matrix[:, :0], matrix
    reflectors, scales, *_ = lapack.dgeqrf(span, 64 * span.shape[1])
    turned = lapack.dormqr("R", "N", reflectors[:, : len(scales)], scales, matrix, 64 * (len(matrix) + 65))[0]
    return turned[:, : len(scales)], turned[:, len(scales) :]


def relative_eigenvalues(matrix: Array, inverse_metric: Array) -> Array:
    """The eigenvalues of inverse_metric @ matrix, largest first. Both are positive semi-definite."""
    root = symmetric_root(inverse_metric)
    whitened = root.T @ matrix @ root
    return np.linalg.eigvalsh(whitened)[::-1].clip(0) if np.isfinite(whitened).all() else np.full(len(matrix), np.nan)


def is_indefinite(matrix: Array) -> bool:
    """Whether a symmetric matrix has an eigenvalue that is negative beyond rounding."""
    return inverse_root(rescaled(matrix, unit_scale(diagonal(matrix))) + 1e-8 * np.eye(len(matrix))) is None


def clean_product(left: Array, right: Array) -> Array:
    """The matrix product, with exact zeros where its terms cancel."""
    product = left @ right
    return np.where(np.abs(product) > 1e-7 * (np.abs(left) @ np.abs(right)), product, 0.0)


def is_orthogonal(rows: Array, columns: Array | None) -> Array:
    """Whether each row's product with every column cancels."""
    if columns is None:
        return np.ones(len(rows), dtype=bool)
    return np.count_nonzero(clean_product(rows, columns), axis=1) == 0


def eliminate(rows: Array, preference: Array, *, tolerance: float = _CANCELLED) -> tuple[Array, Array]:
    """Gauss-Jordan elimination on the first `len(preference)` columns. Returns the rows, and each one's pivot or -1.

    An entry is zero once it has cancelled to `tolerance` of the terms that made it, a test free of units.
    """
    rows = np.array(rows, dtype=float)
    magnitudes = np.abs(rows)
    pivots = np.full(len(rows), -1)
    for index, row in enumerate(rows):
        sizes = np.abs(row[: len(preference)]) * preference
        if not sizes.any():
            continue
        pivot = pivots[index] = sizes.argmax()
        magnitudes[index] /= abs(row[pivot])
        row /= row[pivot]
        others = np.flatnonzero(rows[:, pivot])
        others = others[others != index]
        if len(others):
            change = np.outer(rows[others, pivot], row)
            magnitudes[others] = np.maximum(magnitudes[others], np.abs(change))
            reduced = rows[others] - change
            rows[others] = np.where(np.abs(reduced) > tolerance * magnitudes[others], reduced, 0.0)
    return rows, pivots
