"""The default rule, in noise that breaks the paper's model."""

import json

import mixtures
import numpy as np
import pytest
from scipy import signal
from support import REFERENCE, needs_reference

from wilks import Eigenspectrum, count_signals, simulate_array
from wilks.signals.conditioning import filtered


def signals(rng, n, p, count=2, level=1):
    return level * rng.standard_normal((n, count)) @ rng.standard_normal((count, p))


def white(rng, n=600, p=12):
    return rng.standard_normal((n, p)) + signals(rng, n, p)


def gains(rng, p, decibels):
    return 10 ** (rng.uniform(-decibels, decibels, p) / 20)


def referenced(x):
    return x - x.mean(axis=1, keepdims=True)


def with_channel(x, make):
    return np.c_[x, make(x)]


def glitchy(rng, n):
    x = white(rng, n, 8)
    x[n // 13] = 500 * rng.standard_normal(8)
    return x


# Each holds two signals: how to make it, and a word that the notes must have.
FAULTS = {
    "unequal noise": (lambda rng: rng.standard_normal((3000, 8)) * gains(rng, 8, 3) + signals(rng, 3000, 8), "unequal"),
    "unequal units": (lambda rng: white(rng) * gains(rng, 12, 40), "unequal"),
    "one loud channel": (lambda rng: white(rng) + np.outer(rng.normal(0, 10, 600), np.eye(12)[3]), "unequal"),
    "one quiet channel": (lambda rng: rng.normal(0, [0.1] + [1] * 11, (600, 12)) + signals(rng, 600, 12), "unequal"),
    "autoregressive": (lambda rng: signal.lfilter([1], [1, -0.9], white(rng), axis=0), "coloured"),
    "oversampled": (lambda rng: signal.resample(white(rng, 150), 600), "oversampled"),
    "held": (lambda rng: np.repeat(white(rng, 150), 4, axis=0), "oversampled"),
    "heavy entries": (lambda rng: rng.standard_t(3, (600, 12)) + signals(rng, 600, 12), "heavy tails"),
    "heavy snapshots": (lambda rng: white(rng) / np.sqrt(rng.chisquare(3, (600, 1))), "heavy tails"),
    "a glitch": (lambda rng: glitchy(rng, 600), "glitches"),
    "a glitch outside the sample": (lambda rng: glitchy(rng, 30_000), "glitches"),
    "offset in float32": (lambda rng: referenced((white(rng) + rng.normal(0, 1e4, 12)).astype("f4")), "offset"),
    "dead": (
        lambda rng: with_channel(white(rng), lambda x: np.full(len(x), 0.1)),
        "channel 12 (counting from 0): dead",
    ),
    "duplicated": (lambda rng: with_channel(white(rng), lambda x: -2 * x[:, 0]), "duplicate"),
    "interpolated": (lambda rng: with_channel(white(rng), lambda x: x[:, :3].mean(axis=1)), "combination"),
    "referenced integers": (lambda rng: np.round(20 * referenced(white(rng))).astype("i2"), "average reference"),
    "dropped after referencing": (lambda rng: referenced(white(rng, 3000, 19))[:, 2:], "average reference"),
    "interpolated and rounded": (
        lambda rng: np.round(10 * with_channel(white(rng), lambda x: x[:, :4].mean(axis=1))),
        "combination",
    ),
    "wide": (lambda rng: white(rng, 30, 100), "fewer snapshots"),
    "no noise": (lambda rng: signals(rng, 100, 8), "no noise"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_each_fault_is_mended_and_named(fault):
    make, word = FAULTS[fault]
    results = [count_signals(make(np.random.default_rng(seed))) for seed in range(8)]
    assert sum(result.count == result.dominant == 2 and word in " ".join(result.notes) for result in results) >= 7


@pytest.mark.parametrize("fault", FAULTS)
def test_units_and_the_order_of_channels_do_not_matter(fault):
    x = FAULTS[fault][0](np.random.default_rng(0)).astype(float)
    assert {count_signals(data).count for data in (x * 1e-100, x * 1e100, x[:, ::-1])} == {2}


def test_clean_noise_needs_no_note():
    assert count_signals(white(np.random.default_rng(0))).notes == ()


@pytest.mark.parametrize("generator", [mixtures.filtered_mixture, mixtures.scaled_mixture, mixtures.steered_mixture])
def test_random_mixtures(generator):
    draws = (generator(np.random.default_rng([3, seed])) for seed in range(100))
    assert np.mean([count_signals(x).count == count for x, count, _ in draws]) >= 0.9


@pytest.mark.parametrize(("n", "p", "frames"), [(100, 8, 2000), (40, 100, 300)])
def test_false_alarms(n, p, frames):
    assert np.mean(count_signals(np.random.default_rng(1).standard_normal((frames, n, p))).count > 0) <= 0.015


def test_finds_weaker_sources_than_mdl():
    def right(method, snr_db):
        return np.mean(
            count_signals(simulate_array(8, 1000, angles=[0, 20], snr_db=snr_db, frames=300), method=method).count == 2
        )

    assert right("auto", -13.9) >= 0.9 > right("mdl", -12.1)


def test_narrow_band_and_bursty_sources_are_not_mended_away():
    rng = np.random.default_rng(0)
    tones = np.exp(2j * np.pi * np.outer(np.arange(100), np.linspace(0.05, 0.85, 6))) @ rng.normal(0, 5, (6, 8))
    assert count_signals(simulate_array(8, 100) + tones).count == 6
    bursts = signals(rng, 2000, 8, level=3) * (np.arange(2000) % 500 < 15)[:, None]
    assert count_signals(simulate_array(8, 2000) + bursts).count == 2


def test_a_long_recording_shows_no_trace_of_the_mending():
    rng = np.random.default_rng(0)
    noise = signal.lfilter([0.6], [1, -0.8], rng.standard_t(3, (200_000, 8)), axis=0) * gains(rng, 8, 2)
    assert count_signals(noise + signals(rng, 200_000, 8)).count == 2


def test_unequal_noise_gives_each_channels_level_and_the_true_subspace():
    rng = np.random.default_rng(0)
    mixing, level = rng.standard_normal((2, 10)), np.geomspace(0.3, 6, 10)
    result = count_signals(rng.standard_normal((20_000, 2)) @ mixing + rng.standard_normal((20_000, 10)) * level)
    np.testing.assert_allclose(result.channel_noise, 20 * np.log10(level / np.sqrt(1.8)), atol=0.6)
    np.testing.assert_allclose(mixing @ result.subspace @ result.subspace.T, mixing, atol=0.15)
    np.testing.assert_allclose(result.covariance, mixing.T @ mixing + np.diag(level**2), atol=0.3, rtol=0.05)


def across(noise, correlation):
    """Noise of unit variance that is an autoregression along the channels."""
    noise[:, 1:] *= np.sqrt(1 - abs(correlation) ** 2)
    return signal.lfilter([1], [1, -correlation], noise)


@pytest.mark.parametrize("spoil", [lambda x: x, referenced, lambda x: x * (np.arange(16) != 5) * np.arange(1, 17)])
@pytest.mark.parametrize("correlation", [0.3, -0.5, 0.8])
@pytest.mark.parametrize("count", [0, 2])
def test_noise_correlated_between_neighbours_is_not_counted(count, correlation, spoil):
    rng = np.random.default_rng(0)
    stack = [
        spoil(across(rng.standard_normal((1000, 16)), correlation) + signals(rng, 1000, 16, count)) for _ in range(20)
    ]
    assert np.mean(count_signals(np.stack(stack)).count == count) >= 0.9


def test_the_correlation_between_neighbours_is_measured():
    noise = across(simulate_array(8, 20_000), 0.6j)
    result = count_signals(noise + simulate_array(8, 20_000, angles=[20], snr_db=60, rng=1) / 1000)
    assert result.count == 1
    assert result.notes == (
        "The noise is correlated between neighbouring channels, by 0.60. That was not counted as signals.",
    )


@pytest.mark.parametrize("p", [24, 64])
def test_noise_correlated_among_shuffled_channels_falls_back_on_gaps(p):
    rng = np.random.default_rng(0)
    stack = [
        rng.permutation(across(rng.standard_normal((1000, p)), 0.4), axis=1) + signals(rng, 1000, p) for _ in range(20)
    ]
    result = count_signals(np.stack(stack))
    assert np.mean(result.count == 2) >= 0.8
    assert "Onatski" in " ".join(result.notes)


def test_frames_of_a_stack_are_counted_as_if_alone():
    stack = np.stack(
        [FAULTS[name][0](np.random.default_rng(0)) for name in ("autoregressive", "held", "heavy entries")]
        + [np.zeros((600, 12))]
    )
    assert count_signals(stack).count.tolist() == [count_signals(x).count for x in stack] == [2, 2, 2, 0]


def test_dominant_leaves_out_minor_factors():
    draws = [mixtures.minor_factors(np.random.default_rng([3, seed])) for seed in range(40)]
    results = [(count_signals(x), count) for x, count, _ in draws]
    assert np.mean([result.dominant == count for result, count in results]) >= 0.8
    assert np.mean([result.count > count for result, count in results]) >= 0.5


@needs_reference
def test_dominant_beats_parallel_analysis_on_real_data():
    hits = np.zeros(2)
    for case in json.loads((REFERENCE / "counts" / "cases.json").read_text()):
        x = np.load(REFERENCE / "counts" / case["data"])
        if case["kind"] == "covariance":
            result = count_signals(Eigenspectrum.from_covariance(x, case["n"]), method="all")
        else:
            result = count_signals(x, method="all", channel_axis=-1)
        hits += np.array([result.dominant, result.by_method["parallel"]]) == case["count"]
    assert hits[0] > hits[1] >= 5


@pytest.mark.parametrize("length", [5, 27, 100])
@pytest.mark.parametrize("unit", [0, 1j])
def test_the_banded_filter_is_a_convolution(length, unit):
    rng = np.random.default_rng(0)
    rows, taps = (
        rng.standard_normal(shape) + unit * rng.standard_normal(shape) for shape in ((2, 3, length, 4), (2, 4))
    )
    expected = [signal.lfilter(own, 1, frame, axis=1)[:, 3:] for frame, own in zip(rows, taps, strict=True)]
    np.testing.assert_allclose(filtered(rows, taps), expected, atol=1e-12)
