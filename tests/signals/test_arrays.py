"""Coherent sources, counts over time and frequency, simulation and planning."""

import json

import numpy as np
import pytest
from scipy import signal

from wilks import Eigenspectrum, InputError, count_signals, plan_signals, simulate_array

ANGLES = [-35, 8, 41]


@pytest.mark.parametrize("method", ["auto", "mdl", "tracy_widom"])
@pytest.mark.parametrize(
    ("sources", "options"),
    [(2, {"forward_backward": True}), (3, {"subarray": 8}), (3, {"subarray": 9, "forward_backward": True})],
)
def test_averaging_restores_coherent_sources_without_false_alarms(method, sources, options):
    stack = simulate_array(12, 200, angles=ANGLES[:sources], snr_db=5, correlation=1, frames=200)
    assert count_signals(stack[:20], method=method).overall == 1
    assert np.mean(count_signals(stack, method=method, **options).count == sources) >= 0.95
    assert np.mean(count_signals(simulate_array(12, 200, frames=400), method=method, **options).count > 0) <= 0.025


def test_smoothing_is_the_mean_over_subarrays_both_ways():
    x = simulate_array(6, 50, angles=[10])
    rows = np.concatenate([x[:, shift : shift + 4] for shift in range(3)])
    rows = np.concatenate([rows, rows[:, ::-1].conj()])
    expected = np.linalg.eigvalsh(rows.T @ rows.conj() / len(rows))[::-1]
    for data in (x, Eigenspectrum.from_covariance(x.T @ x.conj() / 50, 50)):
        np.testing.assert_allclose(
            count_signals(data, method="mdl", subarray=4, forward_backward=True).eigenvalues, expected
        )


def test_counts_over_time_follow_sources_that_come_and_go():
    x = np.concatenate([simulate_array(8, 600, angles=ANGLES[:count], rng=count) for count in (0, 1, 3)])
    result = count_signals(x, frame=200, sample_rate=100)
    assert result.count.tolist() == [0, 0, 0, 1, 1, 1, 3, 3, 3]
    assert result.times.tolist() == result.to_frame().index.tolist() == list(range(1, 18, 2))
    assert "7 to 11" in str(result)
    sliding = count_signals(x, frame=100, hop=7, method="mdl")
    stacked = count_signals(np.stack([x[start : start + 100] for start in range(0, 1701, 7)]), method="mdl")
    np.testing.assert_allclose(sliding.eigenvalues, stacked.eigenvalues)


def wideband(n=40_000):
    """Two sources that reach each microphone a sample later or earlier; one fills only the lower half of the band."""
    rng = np.random.default_rng(0)
    sources = [rng.standard_normal(n), signal.sosfilt(signal.butter(20, 0.5, output="sos"), rng.standard_normal(n))]
    heard = [np.roll(sources[0], sensor) + np.roll(sources[1], -sensor) for sensor in range(6)]
    return np.stack(heard, axis=1) + rng.standard_normal((n, 6)) + 3


def test_counts_by_frequency_find_wideband_sources():
    result = count_signals(wideband(), nfft=256, sample_rate=8000)
    assert result.overall == 2 < count_signals(wideband(), method="mdl").count
    assert np.mean(result.count[(result.frequencies > 300) & (result.frequencies < 1800)] == 2) > 0.9
    assert np.mean(result.count[result.frequencies > 2500] == 1) > 0.9
    assert count_signals(wideband(), nfft=256, sample_rate=8000, band=(2500, 4000)).overall == 1
    noise = count_signals(simulate_array(6, 10_000) + 1, nfft=64)
    assert (noise.overall, noise.notes) == (0, ())


def test_bins_agree_with_scipy():
    x = simulate_array(4, 3000, angles=[20])
    frequencies, _, spectra = signal.stft(
        x, nperseg=32, boundary=None, padded=False, return_onesided=False, scaling="psd", axis=0
    )
    expected = np.linalg.eigvalsh(spectra @ spectra.conj().swapaxes(1, 2) / spectra.shape[2])[:, ::-1]
    result = count_signals(x, nfft=32, center=False, method="mdl")
    np.testing.assert_allclose(result.frequencies, np.fft.fftshift(frequencies))
    np.testing.assert_allclose(result.eigenvalues, np.fft.fftshift(expected, axes=0))


def test_time_and_frequency_together():
    result = count_signals(wideband(), nfft=64, frame=10_000, method="all")
    assert result.count.shape == (4, 31)
    assert result.to_frame().index.names == ["time", "frequency"]
    assert result.table.index.names == ["time", "frequency", "k"]
    assert json.loads(result.to_json())["count"] == result.count.tolist()


def test_simulation_has_the_models_covariance():
    x = simulate_array(4, 100_000, angles=[30, 0], snr_db=[0, 3], correlation=0.5)
    response = np.stack([1j ** np.arange(4), np.ones(4) * 10**0.15], axis=1)
    expected = response @ [[1, 0.5], [0.5, 1]] @ response.conj().T + np.eye(4)
    np.testing.assert_allclose(x.T @ x.conj() / len(x), expected, atol=0.06)
    np.testing.assert_allclose(x.T @ x / len(x), 0, atol=0.06)


@pytest.mark.parametrize("method", ["auto", "aic", "mdl"])
def test_planned_chances_agree_with_counting_simulated_samples(method):
    array = {"angles": [0, 25], "snr_db": -7}
    counts = count_signals(simulate_array(6, 100, frames=1500, **array), method=method).count
    plan = plan_signals(6, 100, method=method, **array)
    expected = [np.mean(counts < 2), np.mean(counts == 2), np.mean(counts > 2)]
    np.testing.assert_allclose([plan.too_few, plan.right, plan.too_many], expected, atol=0.05)


def test_aic_overfits_more_often_than_equation_32_says():
    plan = plan_signals(7, 1000, angles=[0, 30], snr_db=5, method="aic", draws=10_000)
    assert plan.too_many == pytest.approx(0.095, abs=0.012)  # The equation gives 0.052.
    assert plan_signals(7, angles=[0, 30], method="aic", target=0.99, draws=500).snapshots_needed is None


def test_snapshots_needed_reach_the_target():
    array = {"angles": [0, 25], "snr_db": -8, "method": "mdl"}
    plan = plan_signals(6, **array)
    fewer, enough = plan_signals(6, [int(0.8 * plan.snapshots), int(1.1 * plan.snapshots)], rng=1, **array).right
    assert fewer < 0.9 <= min(plan.right, enough)
    assert f"{plan.snapshots_needed} snapshots" in str(plan)
    assert json.loads(plan.to_json())["right"] == plan.to_frame()["right"].iloc[0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"angles": [100]}, "-90 to 90"),
        ({"angles": [0, 5], "snr_db": [1, 2, 3]}, "one for each"),
        ({"angles": [0], "correlation": 2}, "coherent"),
        ({"mixing": np.ones((3, 2))}, "a row for each"),
        ({"angles": [0, 10, 20, 30]}, "at most 3 sources"),
        ({"snapshots": 2.5}, "whole number"),
    ],
)
def test_bad_plans_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        plan_signals(4, **options)


@pytest.mark.parametrize("center", [True, False])
@pytest.mark.parametrize(("frame", "hop"), [(256, 64), (96, 32), (100, 30), (50, 70)])
def test_sliding_frames_have_the_eigenvalues_of_their_own_rows(frame, hop, center):
    x = simulate_array(4, 30_000, angles=[10]) + np.linspace(0, 50, 30_000)[:, None]
    own = np.stack([x[start : start + frame] for start in range(0, len(x) - frame + 1, hop)])
    singular = np.linalg.svd(own - center * own.mean(axis=1, keepdims=True), compute_uv=False)
    result = count_signals(x, method="mdl", frame=frame, hop=hop, center=center)
    np.testing.assert_allclose(result.eigenvalues, singular**2 / (frame - center), rtol=1e-9)
