"""Figures for Liu and Harchaoui's "The Rao, Wald, and Likelihood-Ratio Tests under Generalized Self-Concordance"."""

import numpy as np
import pandas as pd
import study_regions
from scipy import linalg, special, stats

import wilks
from wilks.plot.canvas import GREY, TEST_COLOURS, TEST_NAMES

TESTS = ("rao", "wald", "lr")
THETA = np.array([-1, 1, -1, 0.5, 0])
NULL = {f"x{index}": value for index, value in enumerate(THETA)}
GUIDE = {"color": GREY, "linewidth": 1}


def covariates(rng, n):
    """An intercept and four bounded covariates, as the poster assumes."""
    return np.column_stack([np.ones(n), rng.uniform(-1, 1, (n, 4))])


def logistic_fit(rng, x):
    return wilks.glm_xy(x, rng.random(len(x)) < special.expit(x @ THETA), family="binomial")


def convergence(figure, replicates=5000):
    rng, sizes, gaps = np.random.default_rng(0), {}, {}
    for n in (25, 50, 100, 200, 400, 800, 1600, 3200):
        results = (
            logistic_fit(rng, covariates(rng, n)).test(NULL, calibration="asymptotic") for _ in range(replicates)
        )
        table = pd.DataFrame([{test: getattr(result, test).statistic for test in TESTS} for result in results])
        sizes[n] = 100 * (table > stats.chi2.isf(0.05, 5)).mean()  # Under separation, Wald does not reject.
        gaps[n] = table.sub(table.lr, axis=0).abs().median()
    sizes, gaps = pd.DataFrame(sizes).T, pd.DataFrame(gaps).T
    critical = logistic_fit(rng, covariates(rng, 100_000)).geometry.critical_n
    left, right = figure.subplots(1, 2)
    for test in TESTS:
        left.semilogx(sizes[test], "o-", color=TEST_COLOURS[test], label=TEST_NAMES[test])
        if test != "lr":
            right.loglog(gaps[test], "o-", color=TEST_COLOURS[test], label=f"|{TEST_NAMES[test]} - LR|")
    left.axhline(5, **GUIDE)
    left.set(title="True size of the 5% test", ylabel="%", ylim=(0, None))
    right.set(title="Median gap between the statistics")
    for ax in (left, right):
        ax.axvline(critical, linestyle=":", label="critical_n", **GUIDE)
        ax.set(xlabel="n")
        ax.legend()
    return f"{sizes.join(gaps, rsuffix=' gap')}\ncritical_n {critical:.0f}"


def power(figure):
    design = pd.DataFrame(covariates(np.random.default_rng(0), 5000), columns=list(NULL))
    sizes, direction, powers = 100 * 2 ** np.arange(7), np.array([0, 1, 1, 0, 1]), {}
    rates = {"n^{-3/4}": 0.75, "n^{-1/2}": 0.5, "n^{-1/3}": 1 / 3}
    panels = figure.subplots(1, 3, sharey=True)
    for ax, (label, rate) in zip(panels, rates.items(), strict=True):
        truths = (THETA + 0.5 * direction * (n / 100) ** -rate for n in sizes)
        plans = [wilks.plan("y ~ 0 + " + " + ".join(NULL), design, truth, family="binomial") for truth in truths]
        for test in TESTS:
            powers[label, test] = [
                100 * plan.power(NULL, n, test=test, method="simulate", n_simulations=3000)
                for plan, n in zip(plans, sizes, strict=True)
            ]
            ax.semilogx(sizes, powers[label, test], "o-", color=TEST_COLOURS[test], label=TEST_NAMES[test])
        ax.axhline(5, **GUIDE)
        ax.set(title=f"Distance from the null $\\propto {label}$", xlabel="n", ylim=(0, 102))
    panels[0].set(ylabel="power at 5%, %")
    panels[0].legend()
    return pd.DataFrame(powers, sizes).round()


def hessian(figure, replicates=400):
    def mean_hessian(x):
        chance = special.expit(x @ THETA)
        return (x.T * chance * (1 - chance)) @ x / len(x)

    rng, lines = np.random.default_rng(0), {}
    population = mean_hessian(covariates(rng, 4_000_000))
    for n in (100, 300, 1000, 3000, 10_000, 30_000):
        samples = (covariates(rng, n) for _ in range(replicates))
        errors = [np.abs(linalg.eigvalsh(mean_hessian(x), population) - 1).max() for x in samples]
        bounds = [logistic_fit(rng, covariates(rng, n)).geometry.hessian_error for _ in range(21)]
        lines[n] = {"simulated, 95th percentile": np.quantile(errors, 0.95), "hessian_error": np.median(bounds)}
    table, ax = pd.DataFrame(lines).T, figure.subplots()
    for label, values in table.items():
        ax.loglog(values, "o-", label=label)
    root = np.sqrt(np.log(2 * 5 / 0.05))
    ax.loglog(table.index, root / np.sqrt(table.index), label=r"$\sqrt{\log(2d/\delta)/n}$", **GUIDE)
    ax.loglog(table.index, root / table.index, ":", label=r"$\sqrt{\log(2d/\delta)}/n$, as printed", **GUIDE)
    ax.set(title="Relative error of the sample's Hessian", xlabel="n")
    ax.legend(loc="center left", bbox_to_anchor=(1, 0.5))
    return table


# The eigenvalues of G and H, and the order of d_* that the poster prints.
REGIMES = {
    "Poly-Poly\n$G: i^{-1}, H: i^{-2}$": (lambda i: 1 / i, lambda i: i**-2.0, lambda d: d**2.0),
    "Poly-Exp\n$G: i^{-1}, H: e^{-i/4}$": (lambda i: 1 / i, lambda i: np.exp(-i / 4), lambda d: np.exp(d / 4)),
    "Exp-Poly\n$G: e^{-i/2}, H: i^{-1}$": (lambda i: np.exp(-i / 2), lambda i: 1 / i, np.ones_like),
    "Exp-Exp\n$G: e^{-i/2}, H: e^{-i/4}$": (lambda i: np.exp(-i / 2), lambda i: np.exp(-i / 4), np.ones_like),
}


def sample_dimension(rng, g, h, n=2000):
    """Least squares in which each row lies along one axis, with a noise of its own, so that G and H are diagonal."""
    axes = np.arange(n) % len(g)
    fit = wilks.glm_xy(np.diag(np.sqrt(len(g) * h))[axes], rng.normal(0, np.sqrt(g / h)[axes]))
    return fit.effective_dimension * fit.dispersion  # The poster's loss is not divided by an estimated variance.


def dimension(figure):
    rng, widths, errors = np.random.default_rng(0), np.arange(5, 55, 5), {}
    panels = figure.subplots(1, 4)
    for ax, (title, (meat, bread, printed)) in zip(panels, REGIMES.items(), strict=True):
        spectra = [(meat(np.arange(1, d + 1)), bread(np.arange(1, d + 1))) for d in widths]
        exact = np.array([np.sum(g / h) for g, h in spectra])
        drawn = np.array([[sample_dimension(rng, g, h) for _ in range(40)] for g, h in spectra])
        low, middle, high = np.quantile(drawn, [0.05, 0.5, 0.95], axis=1)
        ax.semilogy(widths, exact, label="$d_*$")
        ax.errorbar(widths, middle, [middle - low, high - middle], fmt="o", label="$d_n$: median, 5% to 95%")
        ax.plot(widths, printed(widths) * exact[2] / printed(widths)[2], ":", label="printed order", **GUIDE)
        ax.set(title=title, xlabel="d", ylim=(1, max(10, ax.get_ylim()[1])))
        errors[title.split()[0]] = np.abs(middle / exact - 1).max()
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
    return pd.Series(errors)


def coverage(figure):
    truths = ("linear, unequal variances", "logistic, omitted square", "Poisson, overdispersed")
    labels = {"default": "exact radius", "closed form": "closed form", "textbook Wald": "textbook Wald"}
    tables = {truth: study_regions.coverage(truth, 4, (30, 60, 200, 600, 2000), 1000)[list(labels)] for truth in truths}
    panels = figure.subplots(1, 3, sharey=True)
    for ax, (truth, table) in zip(panels, tables.items(), strict=True):
        ax.axhspan(93, 97, color=GREY, alpha=0.2, linewidth=0)
        ax.semilogx(table, "o-", label=list(labels.values()))
        ax.set(title=truth[0].upper() + truth[1:], xlabel="n")
    panels[0].set(ylabel="coverage of the 95% region, %")
    panels[0].legend(loc="lower right")
    return pd.concat(tables)


FIGURES = {figure.__name__: figure for figure in (convergence, power, hessian, dimension, coverage)}
