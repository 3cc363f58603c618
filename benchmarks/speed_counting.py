"""Counting signals, beside NumPy and SciPy as a user would write them, and scikit-learn."""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import soundfile
from harness import Job
from scipy import signal
from sklearn.decomposition import PCA

import wilks

SCALE = {"small": 0.02, "usual": 1, "large": 10}
_folder = tempfile.TemporaryDirectory()


def numpy_eigenvalues(x):
    return np.linalg.eigvalsh(x.conj().swapaxes(-1, -2) @ x / x.shape[-2])[..., ::-1]


def numpy_mdl(x):
    """Batched over frames, with no loop in Python."""
    n, p = x.shape[-2:]
    beta = 2 if np.iscomplexobj(x) else 1
    values = numpy_eigenvalues(x)[..., ::-1]
    left = np.arange(1, p + 1)
    misfit = (left * np.log(np.cumsum(values, axis=-1) / left) - np.cumsum(np.log(values), axis=-1))[..., ::-1]
    k = np.arange(p)
    return (beta * n * misfit + k * (beta * (2 * p - k - 1) / 2 + 1) * np.log(n)).argmin(axis=-1)


def one_eigendecomposition(x):
    return np.linalg.eigh(x.conj().T @ x / len(x))


def recording(n, p, is_complex=False, frames=None):
    mixing = np.random.default_rng(1).standard_normal((p, 3)) * (1 + 0j if is_complex else 1)
    return wilks.simulate_array(p, n, mixing=mixing, snr_db=3, frames=frames)


def count(x, **options):
    return lambda: wilks.count_signals(x, **options).count


def nearly_all_equal(ours, theirs):
    return np.mean(ours == theirs) > 0.95


def array_jobs(scale):
    frames = round(50_000 * min(scale, 4))
    stack = recording(64, 8, True, frames)
    peer = {"batched NumPy": lambda: numpy_mdl(stack)}
    yield Job(f"MDL, {frames:,} frames of 64 x 8", count(stack, method="mdl"), peer, agree=np.array_equal)
    few = stack[: frames // 10]
    peer = {"batched NumPy's MDL": lambda: numpy_mdl(few)}
    yield Job(f"auto, {len(few):,} frames of 64 x 8", count(few), peer, goal=0.1)
    n, p = (5000, 300) if scale >= 1 else (500, 30)
    table = recording(round(n * max(scale, 1)), p)
    peer = {"scikit-learn": lambda: PCA("mle").fit(table).n_components_}
    goal = 100 if scale >= 1 else 2
    yield Job(f"Minka, {len(table):,} x {p}", count(table, method="minka"), peer, goal, np.array_equal)
    wide = recording(100, round(20_000 * scale))
    peer = {"NumPy's SVD": lambda: np.linalg.svd(wide - wide.mean(axis=0), compute_uv=False)}
    yield Job(f"MDL, 100 x {wide.shape[1]:,}", count(wide, method="mdl", channel_axis=-1), peer)
    yield Job(f"auto, 100 x {wide.shape[1]:,}", count(wide, channel_axis=-1), peer, goal=0.1)


def long_jobs(scale):
    """The goal is to stay within ten times one eigendecomposition, with the covariance's formation."""
    for n, p, is_complex in ((1_000_000, 8, True), (200_000, 64, False)):
        x = recording(round(n * max(scale, 0.2)), p, is_complex)
        tails = np.sqrt(np.random.default_rng(2).chisquare(3, (len(x), 1)))
        for name, data in (("white", x), ("coloured, heavy-tailed", signal.lfilter([1], [1, -0.8], x / tails, axis=0))):
            peer = {"one eigendecomposition": lambda data=data: one_eigendecomposition(data)}
            yield Job(f"auto, {len(x):,} x {p}, {name}", count(data), peer, goal=0.1)
        peer = {"NumPy": lambda x=x: numpy_mdl(x if np.iscomplexobj(x) else x - x.mean(axis=0))}
        yield Job(f"MDL, {len(x):,} x {p}", count(x, method="mdl"), peer, agree=np.array_equal)


def scipy_by_frequency(x):
    spectra = signal.stft(x - x.mean(axis=0), nperseg=256, boundary=None, padded=False, axis=0)[2]
    return numpy_mdl(spectra[1:-1].swapaxes(1, 2))


def file_jobs(scale):
    x = recording(round(1_000_000 * scale), 8)
    size = f"{len(x):,} x 8"
    peer = {"SciPy and NumPy": lambda: scipy_by_frequency(x)}
    yield Job(f"MDL by frequency, {size}", count(x, method="mdl", nfft=256), peer, agree=nearly_all_equal)
    peer = {"NumPy": lambda: numpy_mdl(np.lib.stride_tricks.sliding_window_view(x, 256, axis=0)[::64].swapaxes(1, 2))}
    sliding = count(x, method="mdl", frame=256, hop=64, center=False)
    yield Job(f"MDL over time, {size}", sliding, peer, agree=np.array_equal)
    npy, wav, csv = (Path(_folder.name, f"recording.{suffix}") for suffix in ("npy", "wav", "csv"))
    np.save(npy, x)
    soundfile.write(wav, x / 50, 16_000)
    pd.DataFrame(x[: len(x) // 5]).to_csv(csv, header=False, index=False, float_format="%.6g")
    readers = {npy: np.load, wav: lambda path: soundfile.read(path)[0], csv: lambda path: pd.read_csv(path).to_numpy()}
    for path, read in readers.items():
        peer = {"read, then NumPy": lambda path=path, read=read: numpy_mdl((data := read(path)) - data.mean(axis=0))}
        shown = f"{len(x) // 5:,} x 8" if path == csv else size
        yield Job(f"MDL, {path.suffix} of {shown}", count(path, method="mdl"), peer, agree=np.array_equal)
    script = (
        f"import numpy, sklearn.decomposition as d; print(d.PCA('mle').fit(numpy.load({str(npy)!r})).n_components_)"
    )
    peer = {"a scikit-learn script": lambda: subprocess.check_output([sys.executable, "-c", script])}
    command = [sys.executable, "-m", "wilks", "count", npy]
    yield Job(f"wilks count, .npy of {size}", lambda: subprocess.check_output(command), peer)


def plan_jobs(scale):
    n, draws = round(1000 * max(scale, 0.1)), 500
    array = {"angles": [0, 20], "snr_db": -12}
    peer = {"simulating samples": lambda: np.mean(numpy_mdl(wilks.simulate_array(8, n, frames=draws, **array)) == 2)}
    yield Job(
        f"plan_signals, {n:,} x 8",
        lambda: wilks.plan_signals(8, n, method="mdl", draws=draws, **array).right,
        peer,
        agree=lambda ours, theirs: abs(ours - theirs) < 0.1,
    )


def jobs(size):
    for group in (array_jobs, long_jobs, file_jobs, plan_jobs):
        yield from group(SCALE[size])
