"""Eigenvalues of very many small matrices.

LAPACK reduces each to tridiagonal form by tiny BLAS calls, which queue for one lock whatever the number of threads.
Here each Householder step is taken for all the matrices at once, and LAPACK gets only the tridiagonal ones.
"""

import numpy as np

from wilks.numerics.types import Array

_FEWEST_MATRICES = 128
_LARGEST_SIDE = 12


def _tridiagonal(work: Array) -> Array:
    """Real tridiagonal matrices, as lower triangles, from matrices of unit trace with their frames on the last axis."""
    side, _, count = work.shape
    result = np.zeros((count, side, side))
    for step in range(side - 1):
        result[:, step, step] = work[step, step].real
        column, rest = work[step + 1 :, step].copy(), work[step + 1 :, step + 1 :]
        length = np.sqrt((column * column.conj()).real.sum(axis=0))
        result[:, step + 1, step] = length
        if step == side - 2:
            break
        first = np.abs(column[0])
        column[0] += np.where(first > 1e-150, column[0] / np.maximum(first, 1e-150), 1) * length
        column *= (length > 1e-100) / np.sqrt(np.maximum(length * (length + first), 1e-200))
        image = (rest * column).sum(axis=1)
        image -= column * ((column.conj() * image).real.sum(axis=0) / 2)
        update = column[:, None] * image.conj()
        rest -= update
        rest -= np.conjugate(update, out=update).swapaxes(0, 1)
    result[:, -1, -1] = work[-1, -1].real
    return result


def rising_eigenvalues(matrices: Array) -> Array:
    """The eigenvalues of a stack of covariances, smallest first."""
    if len(matrices) < _FEWEST_MATRICES or not 2 < matrices.shape[1] <= _LARGEST_SIDE:
        return np.linalg.eigvalsh(matrices)
    scale = np.maximum(np.einsum("fii->f", matrices).real, 1e-300)
    work = np.multiply(matrices.transpose(1, 2, 0), (1 / scale).astype(matrices.dtype), order="C")
    # In Fortran's order, sums over each frame's few eigenvalues run along the frames, which is far quicker.
    return np.multiply(np.linalg.eigvalsh(_tridiagonal(work)), scale[:, None], order="F")
