"""Pictures show the results' own figures, and render whatever the labels and however open the intervals."""

import io

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy import stats
from support import EXAMPLES

import wilks
from wilks import plot

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
LONG = r"Income in $ (thousands of $\nonsense{) before tax, adjusted for the region, the year and the household's size"


@pytest.fixture
def ax():
    """Axes that must render, with every label inside the figure."""
    figure = Figure((6.4, 4.2), layout="constrained")
    yield figure.add_subplot()
    figure.savefig(io.BytesIO(), format="raw")
    box = figure.get_tightbbox()
    assert min(box.x0, box.y0, 6.4 - box.x1, 4.2 - box.y1) > -0.02


@pytest.fixture(scope="module")
def fit():
    return wilks.glm("damaged ~ temperature + pressure", EXAMPLES / "challenger.csv", family="binomial")


@pytest.fixture(scope="module")
def separated():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({LONG: rng.normal(size=60), "g": np.repeat(["$a$", r"$\b{$", "_c"], 20)})
    return wilks.glm("y ~ .", table.assign(y=(rng.random(60) < 0.5) & (table.g != "_c")), family="binomial")


def line(ax, start):
    return next(line for line in ax.lines if line.get_label().startswith(start)).get_xydata()


def test_the_profile_shows_the_three_statistics(fit, ax):
    test = fit.test({"temperature": -0.05})
    assert plot.profile(fit, "temperature", null=-0.05, ax=ax) is ax
    x, y = ax.lines[0].get_xydata().T
    assert 2 * np.ptp(line(ax, "LR")[:, 1]) == pytest.approx(test.lr.statistic)
    assert line(ax, "Wald")[:, 0] == pytest.approx([-0.05, fit.coef["temperature"]])
    run, rise = np.diff(line(ax, "Rao"), axis=0)[0]
    assert rise / run == pytest.approx(np.gradient(y, x)[np.argmin(np.abs(x + 0.05))], rel=0.01)
    assert 2 * np.interp(fit.confint().loc["temperature"], x, y) == pytest.approx(-stats.chi2.isf(0.05, 1), rel=0.01)


def test_a_term_is_profiled_without_its_interactions(ax):
    test = wilks.glm("damaged ~ temperature * pressure", EXAMPLES / "challenger.csv").test("pressure")
    x, y = plot.profile(test, ax=ax).lines[0].get_xydata().T
    assert y.max() == pytest.approx(0, abs=1e-9) and -2 * np.interp(0, x, y) == pytest.approx(test.lr.statistic)


def test_an_infinite_estimate_has_a_profile(separated, ax):
    plot.profile(separated, "g[T._c]", ax=ax)
    assert "-inf" in ax.get_title("left") and ax.lines[0].get_ydata()[0] == pytest.approx(0, abs=0.01)


def test_intervals_end_in_arrows_where_they_are_infinite(separated, ax):
    plot.intervals(separated, ax=ax)
    expected, drawn = separated.confint()[1:].to_numpy(), np.array(ax.collections[0].get_segments())[..., 0]
    np.testing.assert_allclose(drawn[np.isfinite(expected)], expected[np.isfinite(expected)])
    assert sum(len(each.get_xdata()) for each in ax.lines if each.get_marker() == "<") == 2  # LR and Rao.


def test_the_ellipsoid_lies_over_the_true_contour(fit, ax):
    plot.region(fit.region(["temperature", "pressure"]), ax=ax)
    contour = ax.collections[-1].get_paths()[0].vertices[::5]
    assert fit.region(["temperature", "pressure"], test="lr").pvalue(contour) == pytest.approx(0.05, rel=0.05)
    assert fit.region(["temperature", "pressure"]).pvalue(line(ax, "Dikin")[::9]) == pytest.approx(0.05, rel=1e-4)


def test_an_unbounded_region(separated, ax):
    assert "unbounded" in plot.region(separated, [LONG, "g[T._c]"], ax=ax).get_title("left")


def test_the_bootstrap_tails(fit, ax):
    test = fit.test("temperature", calibration="bootstrap", n_resamples=499)
    plot.bootstrap(test, ax=ax)
    (x, textbook), (_, tail) = line(ax, "Chi-square")[100], line(ax, "LR")[100]
    assert (textbook, tail) == pytest.approx((stats.chi2.sf(x, 1), (test.resampled.lr >= x).mean()))


def test_power_curves(fit, ax):
    n, power = line(plot.power(fit.plan().table({"pressure": 0.001}, alpha=0.01), ax=ax), "Rao").T
    assert power == pytest.approx(fit.plan().table({"pressure": 0.001}, n, alpha=0.01).to_frame().rao.to_numpy())
    assert power.max() > 0.95


def test_models_with_long_names(separated, ax):
    selection = separated.select()
    widths = [bar.get_width() for bar in plot.selection(selection, ax=ax).patches]
    assert widths == pytest.approx(sorted(selection.table.delta))


@pytest.fixture(scope="module")
def snapshots():
    return wilks.simulate_array(6, 4096, angles=[-20, 30])


def test_eigenvalues_over_the_floor(snapshots, ax):
    count = wilks.count_signals(snapshots)
    plot.eigenvalues(count, ax=ax)
    assert line(ax, "Signals")[:, 1] == pytest.approx(count.eigenvalues[:2])
    assert line(ax, "Noise floor")[0, 1] == count.noise_power


def test_criteria_touch_zero_at_their_choice(snapshots, ax):
    assert line(plot.criteria(wilks.count_signals(snapshots), ax=ax), "BIC")[:, 1].argmin() == 2


@pytest.mark.parametrize("cut", [{"frame": 512}, {"nfft": 8}, {"frame": 1024, "nfft": 8}, {"frame": 4096, "nfft": 8}])
def test_counts_over_time_and_frequency(snapshots, cut, ax):
    count = wilks.count_signals(snapshots, **cut)
    plot.counts(count, ax=ax)
    drawn = ax.collections[0].get_array() if ax.collections else ax.lines[0].get_ydata()
    assert sorted(np.ravel(drawn)) == sorted(count.count.ravel())


@pytest.fixture(scope="module")
def scan():
    z = np.random.default_rng(0).normal(size=(500, 300))
    z[:, 5] = 1
    return wilks.glm_xy(np.ones(500), z[:, 0] + z[:, 1] / 100).scan(z, names=[f"{LONG}{at}" for at in range(300)])


def test_qq_shows_pvalues_that_underflow(scan, ax):
    drawn = plot.qq(scan, ax=ax).lines[-1].get_ydata()
    assert scan.p.min() == 0 and drawn == pytest.approx(-np.sort(scan.log10_p.dropna()))


def test_manhattan_names_its_peak(scan, ax):
    plot.manhattan(scan, chromosome=np.repeat(["$1$", r"$\x{$", "X"], 100), position=np.arange(300) % 100, ax=ax)
    assert ax.texts[0].get_text().endswith("size0") and len(ax.get_xticks()) == 3


@pytest.mark.parametrize("name", plot.__all__)
def test_the_wrong_kind_of_result_is_named(name):
    with pytest.raises(wilks.InputError, match="draws"):
        getattr(plot, name)([1, 2])


def test_a_letter_that_the_usual_font_lacks_comes_from_another(ax):
    """Matplotlib warns of each box that it draws. One of its own other fonts has this letter."""
    fit = wilks.glm("y ~ の", {"y": [1, 3, 2, 5], "の": [0, 1, 2, 3]})
    assert len(plot.intervals(fit, ax=ax).get_yticklabels()[0].get_fontfamily()) == 2
