"""The published rules, each against its source's formula or a peer."""

import numpy as np
import pytest
from scipy import stats
from sklearn.decomposition import PCA

import wilks
from wilks import Eigenspectrum, InputError, count_signals
from wilks.signals.largest import critical_share
from wilks.signals.methods import METHODS
from wilks.signals.small import rising_eigenvalues

WAX_KAILATH = [21.2359, 2.1717, 1.4279, 1.0979, 1.0544, 0.9432, 0.7324]


def recording(n, p, powers, seed=0, frames=None, is_complex=False):
    mixing = np.linalg.qr(np.random.default_rng(seed).standard_normal((p, p)))[0][:, : len(powers)] * np.sqrt(powers)
    return wilks.simulate_array(p, n, mixing=mixing * (1j if is_complex else 1), frames=frames, rng=seed)


def falling(x):
    return np.linalg.eigvalsh(np.cov(x.T))[::-1]


def test_wax_and_kailath_table():
    result = count_signals(Eigenspectrum.from_eigenvalues(WAX_KAILATH, 100, complex=True), method="mdl")
    assert result.table["aic"].round(1).tolist() == [1180.8, 100.5, 71.4, 75.5, 86.8, 93.2, 96.0]
    assert result.table["mdl"].round(1).tolist() == [590.4, 67.2, 66.9, 80.7, 95.5, 105.2, 110.5]
    assert result.count == 2


@pytest.mark.parametrize("is_complex", [False, True])
def test_criteria_and_estimates_follow_the_paper(is_complex):
    x = recording(200, 6, [9, 4], is_complex=is_complex)
    covariance, n = (x.T @ x.conj() / 200, 200) if is_complex else (np.cov(x.T), 199)
    values, vectors = (part[..., ::-1] for part in np.linalg.eigh(covariance))
    result = count_signals(x, method="bic")
    for k in range(6):
        ratio = values[k:].mean() / stats.gmean(values[k:])
        deviance, parameters = n * (6 - k) * np.log(ratio), k * (13 - k) / 2
        if is_complex:
            deviance, parameters = 2 * deviance, k * (12 - k)
        prices = np.array([2, np.log(n), 2 * np.log(np.log(n))])
        expected = [-deviance / 2, *(deviance + parameters * prices)]
        np.testing.assert_allclose(result.table.loc[k, ["loglik", "aic", "bic", "hq"]], expected, atol=1e-8)
    noise, signals = values[2:].mean(), vectors[:, :2]
    assert (result.count, result.noise_power) == (2, pytest.approx(noise))
    np.testing.assert_allclose(result.subspace @ result.subspace.conj().T, signals @ signals.conj().T, atol=1e-10)
    expected = signals * (values[:2] - noise) @ signals.conj().T + noise * np.eye(6)
    np.testing.assert_allclose(result.covariance, expected, atol=1e-10)


def test_minka_agrees_with_scikit_learn():
    for seed in range(25):
        x = recording(80, 10, [6, 2, 1, 0.7], seed)
        assert count_signals(x, method="minka").count == PCA("mle").fit(x).n_components_


def test_sphericity_agrees_with_bartletts_chi_square():
    def bartlett(values, n):
        for k in range(len(values) - 1):
            m = len(values) - k
            statistic = (n - k - (2 * m**2 + m + 2) / (6 * m)) * m * np.log(values[k:].mean() / stats.gmean(values[k:]))
            if stats.chi2.sf(statistic, (m + 2) * (m - 1) / 2) > 0.01:
                return k
        return len(values) - 1

    stack = recording(300, 8, [3, 0.5, 0.4], frames=100)
    expected = [bartlett(falling(x), 299) for x in stack]
    assert len(set(expected)) > 1
    assert count_signals(stack, method="sphericity").count.tolist() == expected


def test_onatski_follows_the_edge_distribution_algorithm():
    def edge_distribution(values, most=10):
        start = most
        for _ in range(10):
            slope = np.polyfit(np.arange(start, start + 5) ** (2 / 3), values[start : start + 5], 1)[0]
            wide = np.flatnonzero(-np.diff(values)[:most] >= 2 * abs(slope))
            start = wide[-1] + 1 if len(wide) else 0
        return start

    stack = recording(100, 30, [8, 2, 1.5], frames=60)
    assert count_signals(stack, method="onatski").count.tolist() == [edge_distribution(falling(x)) for x in stack]


@pytest.mark.parametrize(("n", "omega"), [(41, 2.858), (82, 2.1711)])
def test_hard_threshold_uses_gavish_and_donohos_constant(n, omega):
    for factor, expected in ((1.001, 1), (0.999, 0)):
        values = np.r_[(omega * factor) ** 2, np.linspace(1.5, 0.5, 39), 1.0]
        assert np.median(values) == 1
        assert (
            count_signals(Eigenspectrum.from_eigenvalues(values, n, complex=False), method="hard_threshold").count
            == expected
        )


def test_parallel_analysis_agrees_with_simulating_the_data():
    def correlation_values(x):
        return np.linalg.eigvalsh(np.corrcoef(x.T))[::-1]

    chance = np.quantile([correlation_values(x) for x in recording(120, 10, [], 9, frames=1500)], 0.95, axis=0)
    stack = recording(120, 10, [5, 1.8], frames=200) * np.geomspace(1, 100, 10)
    expected = np.array([(correlation_values(x) > chance).argmin() for x in stack])
    assert len(set(expected)) > 1
    assert np.mean(count_signals(stack, method="parallel").count == expected) > 0.95


@pytest.mark.parametrize(("beta", "quantile"), [(1, 2.0234), (2, 0.4776)])
def test_largest_eigenvalue_threshold_tends_to_tracy_widoms_99th_percentile(beta, quantile):
    p, n, shift = 10**4, 10**5, 0.5 * (beta == 1)
    root = np.sqrt(n - shift) + np.sqrt(p - shift)
    scale = root * np.cbrt(p**-0.5 + n**-0.5)
    assert (critical_share(p, n, beta, 0.01) * n * p - root**2) / scale == pytest.approx(quantile, abs=0.07)


@pytest.mark.parametrize("method", ["tracy_widom", "sphericity"])
@pytest.mark.parametrize(("n", "p", "is_complex"), [(100, 8, False), (30, 4, True), (12, 30, False)])
def test_tests_keep_their_level(method, n, p, is_complex):
    stack = recording(n, p, [], frames=3000, is_complex=is_complex)
    assert 0.033 < np.mean(count_signals(stack, method=method, alpha=0.05).count > 0) < 0.067


@pytest.mark.parametrize("method", METHODS)
def test_every_method_ignores_scale_and_can_say_zero(method):
    x = recording(400, 12, [30, 20])
    assert {count_signals(x * scale, method=method).count for scale in (1e-13, 1, 1e10)} == {2}
    assert count_signals(recording(400, 12, [], frames=20), method=method).overall == 0
    assert count_signals(Eigenspectrum.from_eigenvalues(np.ones(8), 100, complex=False), method=method).count == 0


@pytest.mark.parametrize("method", ["bic", "mdl", "hq"])
def test_criteria_do_not_run_to_the_last_order_for_want_of_rank(method):
    x = recording(400, 10, [30, 20])
    lacking = [np.c_[x, x[:, 0]], np.c_[x, np.zeros(400)], (x - x.mean(axis=1, keepdims=True)).astype("f4")]
    for data in (*lacking, recording(30, 60, [200, 100]), recording(40, 40, [200, 100])):
        result = count_signals(data, method=method)
        assert result.count == result.table[method].idxmin() == 2
        assert result.notes


def test_all_methods_side_by_side_match_each_alone():
    x = recording(200, 8, [5, 0.6], is_complex=True) + 0.5
    together = count_signals(x, method="all")
    assert together.by_method == {method: count_signals(x, method=method).count for method in METHODS}
    assert together.to_frame()["count"].to_dict() == together.by_method


def test_a_method_that_cannot_be_used_says_why():
    x = recording(100, 3, [9])
    with pytest.raises(InputError, match="at least 4 nonzero"):
        count_signals(x, method="onatski")
    assert "Onatski" in " ".join(count_signals(x, method="all").notes)


@pytest.mark.parametrize("side", [3, 8, 12])
@pytest.mark.parametrize("is_complex", [False, True])
def test_batched_eigenvalues_agree_with_lapack(side, is_complex):
    x = recording(20, side, [1e6], frames=200, is_complex=is_complex) * np.geomspace(1e-100, 1e100, 200)[:, None, None]
    x[0], x[1, :, 0], x[2, :, 1], x[3, :, 1:], x[4] = 0, 0, x[2, :, 2], 0, np.eye(20, side)
    matrices = x.conj().swapaxes(1, 2) @ x
    expected = np.linalg.eigvalsh(matrices)
    assert (np.abs(rising_eigenvalues(matrices) - expected) <= 1e-14 * expected[:, -1:]).all()
