"""However odd a recording is, counting it gives a sound result or an `InputError`."""

import json

import numpy as np
import pytest
from scipy import signal

from wilks import Eigenspectrum, InputError, count_signals

SPOILERS = [
    lambda rng, x: np.c_[x[:, 1:], np.full(len(x), rng.choice([0, 3.3]))],
    lambda rng, x: np.c_[x[:, :-1], x[:, 0]],
    lambda rng, x: np.c_[x[:, :-1], x[:, :2].sum(axis=1)],
    lambda rng, x: x - x.mean(axis=1, keepdims=True),
    lambda rng, x: signal.lfilter([1], [1, -rng.choice([0.5, 0.99, 1, -0.9])], x, axis=0),
    lambda rng, x: x / rng.chisquare(1, (len(x), 1)),
    lambda rng, x: np.round(x / rng.choice([1, 3, 10])),
    lambda rng, x: x * 10 ** rng.uniform(-9, 9, x.shape[1]),
    lambda rng, x: x + 1e6,
    lambda rng, x: x * (rng.random((len(x), 1)) < rng.choice([0.5, 0.1, 0.01])),
    lambda rng, x: np.repeat(x, 8, axis=0)[: len(x)],
    lambda rng, x: x + 1e9 * (np.arange(x.size) == rng.integers(x.size)).reshape(x.shape),
]


def odd_frame(rng, n, p, is_complex):
    def normal(*shape):
        return rng.standard_normal(shape) + (1j * rng.standard_normal(shape) if is_complex else 0)

    count = rng.integers(p + 1)
    x = normal(n, p) * rng.choice([0, 1e-9, 1e-4, 1, 1, 1]) + normal(n, count) @ normal(count, p) * rng.choice(
        [0.3, 100]
    )
    for spoiler in rng.choice(SPOILERS, rng.integers(4)):
        x = spoiler(rng, x)
    return x * rng.choice([1, 1, 1e-30, 1e30])


def check_odd_recording(seed, frames=(1, 1, 3)):
    rng = np.random.default_rng(seed)
    n, p, is_complex = rng.choice([3, 5, 17, 20, 60, 200]), rng.choice([2, 3, 5, 8, 20, 33]), rng.random() < 0.4
    x = np.stack([odd_frame(rng, n, p, is_complex) for _ in range(rng.choice(frames))])
    x = x[0] if len(x) == 1 else x
    rare = {"forward_backward": True, "subarray": rng.integers(2, p + 1), "nfft": 7, "frame": 40, "center": False}
    options = {"channel_axis": -1} | {name: value for name, value in rare.items() if rng.random() < 0.12}
    if rng.random() < 0.15:
        x, options = Eigenspectrum.from_covariance(x.swapaxes(-1, -2) @ x.conj(), n), {}
    try:
        result = count_signals(x, method=rng.choice(["all", "mdl"]), **options)
    except InputError:
        assert {"nfft", "frame"} & options.keys()
        return
    assert np.all((result.dominant >= 0) & (result.dominant <= result.count) & (result.count <= p))
    assert all(np.isfinite(part).all() for part in (result.noise_power, result.subspace, result.covariance))
    assert json.loads(result.to_json())["count"] == np.asarray(result.count).tolist()
    assert max(map(len, str(result).splitlines())) <= 80


@pytest.mark.parametrize("batch", range(3))
def test_odd_recordings(batch):
    for seed in range(50):
        check_odd_recording([batch, seed])
