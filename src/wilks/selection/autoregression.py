"""Autoregressions of every order on a common sample, from one triangular factor of the lagged series."""

from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.linalg import lapack

from wilks.errors import InputError
from wilks.numerics.design import BLOCK_CELLS, slices
from wilks.numerics.special import LOG_2PI
from wilks.numerics.types import Array

_LEAST_PIVOT = 1e-6  # Of a column's sum of squares. Below it, cross-products would keep too few digits.
_EXACT = 1e-24  # A residual variance this small beside the series' own is rounding.


class Orders(NamedTuple):
    """By order, from 0. The log-likelihood is infinite from where some combination is predicted exactly."""

    n: int
    loglik: Array
    k: Array


def fit_orders(series: Array, most: int, n_trend: int) -> Orders:
    """`series` is (times, channels), with NaN in any gaps. The trend has `n_trend` powers of time, from the 0th."""
    length, width = series.shape
    has_gaps = bool(np.isnan(series.sum()))
    usable: Any = ~sliding_window_view(np.isnan(series).any(axis=1), most + 1).any(axis=1) if has_gaps else None
    n = length - most if usable is None else int(usable.sum())
    check_length(n, width, most, n_trend)
    values = np.array(series.T, order="C")
    sizes = np.fmax(np.fmax.reduce(values, axis=1), -np.fmin.reduce(values, axis=1))[:, None]
    values /= np.where(sizes > 0, sizes, 1)
    if n_trend:
        values -= (np.nanmean if has_gaps else np.mean)(values, axis=1, keepdims=True)
    factor = None if has_gaps else _by_cross_products(values, most, n_trend)
    is_sound = factor is not None
    factor = _by_reflections(values, most, n_trend, usable) if factor is None else factor
    # What is left of the present values, after the trend and the first p lags, lies in the rows from there on.
    present = factor[n_trend:, -width:]
    if width == 1:
        pivots = (present[::-1] ** 2).cumsum(axis=0)[::-1]
    else:
        later = np.arange(len(present))[:, None] >= width * np.arange(most + 1)[:, None, None]
        pivots = _triangle(present * later).diagonal(0, 1, 2) ** 2
    is_exact = pivots.min(axis=1) < n * _EXACT
    if is_exact[0]:
        raise InputError("A series is constant, follows the trend exactly or is a combination of the others.")
    loglik = -n / 2 * (np.log(pivots / n).sum(axis=1) + 2 * np.log(sizes).sum() + width * (1 + LOG_2PI))
    if not (is_sound or is_exact.any()) and (factor.diagonal()[n_trend:-width] ** 2 < n * _EXACT).any():
        raise InputError("The lagged values are collinear: the series hardly varies, but for its last values.")
    k = width * (width * np.arange(most + 1) + n_trend) + width * (width + 1) // 2
    return Orders(n, np.where(is_exact, np.inf, loglik), k)


def check_length(n: int, width: int, most: int, n_trend: int) -> None:
    needed = width * (most + 1) + n_trend
    if n < needed:
        raise InputError(
            f"max_order is too high for this series: it needs {needed:,} complete times after the first {most:,}, "
            f"and there are {max(n, 0):,}."
        )


def _triangle(matrix: Array) -> Any:
    return np.linalg.qr(matrix, mode="r")


def _lagged(windows: Array) -> Array:
    """From (channels, times, lags + 1) windows, rows of lag 1, lag 2 and so on, and then the present."""
    order = np.roll(np.arange(windows.shape[2])[::-1], -1)
    return windows[..., order].transpose(1, 2, 0).reshape(windows.shape[1], -1)


def _trend(n: int, n_trend: int) -> Array:
    return np.stack([np.ones(n), np.linspace(-1, 1, n)]) if n_trend == 2 else np.ones((n_trend, n))


def _by_cross_products(values: Array, most: int, n_trend: int) -> Array | None:
    """The lagged columns' Gram matrix is block Toeplitz, less the windows that hang over either end."""
    width, length = values.shape
    padded = np.zeros((width, length + 2 * most))
    padded[:, most : most + length] = values
    shifted = sliding_window_view(padded[:, most:], length, axis=1)  # (channels, lags + 1, times)
    if width == 1:
        ahead = np.correlate(padded[0, most:], values[0])[:, None, None]
    else:
        ahead = shifted.swapaxes(0, 1) @ values.T
    lags = np.roll(np.arange(most + 1), -1)
    blocks = np.concatenate([ahead[:0:-1].mT, ahead])[most + lags - lags[:, None]]
    toeplitz = blocks.swapaxes(1, 2).reshape(width * (most + 1), -1)
    ends = np.append(np.arange(most), length + np.arange(most))[:, None] + most - lags
    overhang = padded.T[ends].reshape(2 * most, len(toeplitz))
    gram, trend = np.empty((n_trend + len(toeplitz),) * 2), _trend(length - most, n_trend)
    gram[n_trend:, n_trend:], gram[:n_trend, :n_trend] = toeplitz - overhang.T @ overhang, trend @ trend.T
    for line, power in zip(gram, trend, strict=False):
        line[n_trend:] = np.array([np.correlate(channel, power) for channel in values]).T[most - lags].ravel()
    factor, failed = lapack.dpotrf(gram)
    return None if failed or (factor.diagonal()[n_trend:] ** 2 < _LEAST_PIVOT * toeplitz.diagonal()).any() else factor


def _by_reflections(values: Array, most: int, n_trend: int, usable: Array | None) -> Array:
    """QR, a block of times after another, for a series that its past nearly determines or that has gaps."""
    windows = sliding_window_view(values, most + 1, axis=1)
    trend, size = _trend(windows.shape[1], n_trend).T, n_trend + len(values) * (most + 1)
    factor = np.empty((0, size))
    for part in slices(len(trend), max(BLOCK_CELLS // (8 * size), 4 * size)):
        rows = np.hstack([trend[part], _lagged(windows[:, part])])
        factor = _triangle(np.vstack([factor, rows if usable is None else rows[usable[part]]]))
    return factor
