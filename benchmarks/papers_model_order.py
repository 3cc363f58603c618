"""Figures for Wahlström's "Consistency of Model Order Selection Rules"."""

import numpy as np
import pandas as pd
from scipy import special, stats

import wilks

SOURCES = {"angles": [-10, 20]}


def consistency(figure):
    snapshots = np.geomspace(10, 100_000, 17).round().astype(int)
    panels, tables = figure.subplots(1, 2), {}
    for method in ("bic", "aic"):
        plan = wilks.plan_signals(7, snapshots, **SOURCES, snr_db=-10, method=method, draws=20_000)
        for ax, chances in zip(panels, (plan.too_few, plan.too_many), strict=True):
            ax.semilogx(snapshots, 100 * chances, "o-", label=method.upper())
        tables[method] = plan.to_frame()[["too_few", "too_many"]]
    for ax, title in zip(panels, ("Too few signals", "Too many signals"), strict=True):
        ax.set(title=title, xlabel="snapshots N", ylabel="chance, %")
    panels[0].legend()
    return pd.concat(tables, axis=1)[::4]


def overfitting(figure, true_order=2):
    lines, panels = {}, figure.subplots(1, 3)
    for ax, (p, k) in zip(panels, [(7, 3), (16, 3), (7, 6)], strict=True):
        frames = (wilks.simulate_array(p, 1000, **SOURCES, snr_db=10, frames=500, rng=seed) for seed in range(20))
        logliks = np.vstack([wilks.count_signals(x, method="bic").table.loglik.unstack() for x in frames])
        statistic = 2 * (logliks[:, k] - logliks[:, true_order])
        law = stats.chi2(k * (2 * p - k) - true_order * (2 * p - true_order))
        grid = np.linspace(0, np.quantile(statistic, 0.9995), 200)
        ax.hist(statistic, grid[::4], density=True, alpha=0.6, label="simulated")
        ax.plot(grid, law.pdf(grid), color="C1", label="equation (31)")
        ax.set(title=f"{p} sensors, order {k} against {true_order}", xlabel="twice the log-likelihood ratio", yticks=[])
        lines[p, k] = {"mean": statistic.mean(), "df": law.mean(), "size": np.mean(statistic > law.isf(0.05))}
    panels[0].legend()
    return pd.DataFrame(lines).T


def lemma(figure, n=500):
    """Logistic regression, with two coefficients tested and a nuisance covariate that is correlated with both."""
    rng = np.random.default_rng(0)
    design = pd.DataFrame(rng.normal(size=(n, 3)) + rng.normal(size=(n, 1)), columns=["a", "b", "z"])
    x, tested = np.column_stack([np.ones(n), design]), ["a", "b"]

    def coef(effect):
        return np.array([-1, effect, -effect / 2, 0.5])

    def planned(effect):
        return wilks.plan("y ~ a + b + z", design, coef(effect), family="binomial")

    left, right = figure.subplots(1, 2)
    grid = np.linspace(0.01, 30, 200)
    for colour, effect in (("C0", 0), ("C1", 0.25)):
        responses = rng.random((4000, n)) < special.expit(x @ coef(effect))
        fits = (wilks.glm_xy(x, y, names=["one", *design], family="binomial") for y in responses)
        statistics = [fit.test(tested, calibration="asymptotic").lr.statistic for fit in fits]
        noncentrality = planned(effect).noncentrality(tested, n)
        left.stairs(np.histogram(statistics, np.arange(31))[0] / 4000, fill=True, alpha=0.4, color=colour)
        left.plot(grid, stats.ncx2.pdf(grid, 2, noncentrality), color=colour, label=f"λ = {noncentrality:.1f}")
    left.set(title=f"Lemma and simulation, n = {n}", xlabel="likelihood ratio statistic", yticks=[])
    left.legend()
    methods = {"Lemma A.2": ("schur", "-"), "default formula": ("auto", "--"), "simulated": ("simulate", "o")}
    powers = {}
    for name, effect, ends in (("small", 0.25, (50, 1300)), ("large", 1.0, (20, 130))):
        plan, sizes = planned(effect), np.geomspace(*ends, 9).round().astype(int)
        for label, (method, style) in methods.items():
            powers[name, label] = plan.power(tested, sizes, method=method)
            line = {"color": "C0" if name == "small" else "C2", "label": f"{name} effect, {label}"}
            right.semilogx(sizes, 100 * powers[name, label], style, **line)
    right.set(title="Power at 5%", xlabel="n", ylabel="%", ylim=(0, 102))
    right.legend(loc="center left", bbox_to_anchor=(1, 0.5), fontsize=8)
    return pd.Series({key: np.abs(power - powers[key[0], "simulated"]).max() for key, power in powers.items()})


FIGURES = {"consistency": consistency, "overfitting": overfitting, "lemma": lemma}
