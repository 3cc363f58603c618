import json

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter
from statsmodels.tsa.api import VAR
from statsmodels.tsa.ar_model import AutoReg, ar_select_order

import wilks

THEIR_NAMES = {"aic": "aic", "bic": "bic", "hq": "hqic"}


def scalar(seed, n=300):
    rng = np.random.default_rng(seed)
    return 5 + lfilter([1], [1, -0.5, 0.3, -rng.uniform(0, 0.3)], rng.normal(size=n))


def vector(seed, n=200):
    rng = np.random.default_rng(seed)
    values, (first, second) = rng.normal(size=(n, 3)), rng.normal(0, 0.2, (2, 3, 3))
    for time in range(2, n):
        values[time] += first @ values[time - 1] + second @ values[time - 2]
    return values + 3


@pytest.mark.parametrize("trend", ["n", "c", "ct"])
@pytest.mark.parametrize("seed", range(4))
def test_scalar_orders_agree_with_statsmodels(seed, trend):
    series = scalar(seed)
    ours = wilks.ar_order(series, 8, trend=trend)
    for name, theirs in THEIR_NAMES.items():
        assert ours.orders[name] == len(ar_select_order(series, 8, ic=theirs, trend=trend).ar_lags or [])
    fit = AutoReg(series, 3, trend=trend, hold_back=8).fit()
    assert ours.table.loc[3].tolist() == pytest.approx(
        [fit.llf, fit.df_model + 1, fit.aic, fit.aicc, fit.bic, fit.hqic]
    )


@pytest.mark.parametrize("trend", ["c", "ct"])
@pytest.mark.parametrize("seed", range(4))
def test_vector_orders_agree_with_statsmodels(seed, trend):
    series = vector(seed)
    ours, theirs = wilks.ar_order(pd.DataFrame(series), 6, trend=trend), VAR(series).select_order(6, trend=trend)
    for name, their_name in THEIR_NAMES.items():
        assert ours.orders[name] == theirs.selected_orders[their_name]
        np.testing.assert_allclose(np.diff(ours.table[name]) / ours.n, np.diff(theirs.ics[their_name]), atol=1e-9)
    assert ours.table.loglik[6] == pytest.approx(VAR(series).fit(6, trend=trend).llf)


def by_least_squares(series, order, most):
    lags = pd.concat([pd.Series(series).shift(lag) for lag in range(most + 1)], axis=1).dropna().to_numpy()
    x = np.column_stack([np.ones(len(lags)), lags[:, 1 : order + 1]])
    residuals = lags[:, 0] - x @ np.linalg.lstsq(x, lags[:, 0], rcond=1e-16)[0]
    return -len(lags) / 2 * (np.log(2 * np.pi * np.mean(residuals**2)) + 1)


@pytest.mark.parametrize("kind", ["integrated twice", "tones", "gaps", "transient"])
def test_hard_series_keep_their_digits(kind):
    noise, time = np.random.default_rng(0).normal(size=3000), np.arange(3000)
    series = {
        "integrated twice": noise.cumsum().cumsum(),
        "tones": np.sin(0.3 * time) + np.sin(0.05 * time) + 1e-7 * noise,
        "gaps": np.where(time % 97 == 5, np.nan, scalar(0, 3000)),
        "transient": np.where(time < 2, 1e7, noise),
    }[kind]
    expected = [by_least_squares(series, order, 6) for order in range(7)]
    np.testing.assert_allclose(wilks.ar_order(series, 6).table.loglik, expected, atol=1e-3, rtol=0)


@pytest.mark.parametrize(("scale", "shift"), [(1e-200, 0), (1e200, 0), (1, 1e9)])
def test_units_change_no_difference(scale, shift):
    tables = [wilks.ar_order(series, 5).table for series in (vector(0), vector(0) * [scale, 1, 1] + shift)]
    np.testing.assert_allclose(*(np.diff(table.bic) for table in tables), atol=1e-3)


def test_a_pure_tone_has_order_two():
    result = wilks.ar_order(np.sin(0.3 * np.arange(200)), 6)
    assert result.order == 2 and "exactly" in str(result)
    assert json.loads(result.to_json())["table"]["loglik"][2] == "inf"


def test_white_noise_has_order_zero():
    noise = np.random.default_rng(0).normal(size=500)
    assert wilks.ar_order(noise, 10).order == wilks.ar_order(list(noise), 0).order == 0


@pytest.mark.parametrize(
    ("series", "most", "message"),
    [
        (np.ones(50), 2, "constant"),
        (np.column_stack([scalar(0), 2 * scalar(0)]), 2, "combination"),
        (scalar(0, 20), 10, "too high"),
        (scalar(0), 10**12, "too high"),
        (scalar(0), 2.5, "whole number"),
        (vector(0).T, 2, "transposed"),
        (scalar(0) * 1j, 2, "real numbers"),
        (pd.DataFrame({"day": pd.date_range("2020", periods=300), "x": scalar(0)}), 2, "real numbers"),
        (np.append(scalar(0), np.inf), 2, "infinite in row 301"),
        (np.full(30, np.nan), 2, "complete times"),
    ],
)
def test_mistakes_are_named(series, most, message):
    with pytest.raises(wilks.InputError, match=message):
        wilks.ar_order(series, most)


def test_a_file_has_the_order_of_its_table(tmp_path):
    series = np.random.default_rng(0).normal(size=(200, 2)).cumsum(axis=0)
    np.savetxt(tmp_path / "walks.csv", series, "%.15f", ",", header="a,b", comments="")
    np.testing.assert_allclose(wilks.ar_order(tmp_path / "walks.csv", 4).table, wilks.ar_order(series, 4).table)
