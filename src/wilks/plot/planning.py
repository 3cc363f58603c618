"""Pictures that help to choose: a sample size, or a model."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter

from wilks.api.planning_result import Plan, PowerTable
from wilks.api.selecting import Selection
from wilks.errors import InputError
from wilks.numerics.limits import MAX_SAMPLE_SIZE
from wilks.numerics.types import Array
from wilks.plot.canvas import BLUE, GREY, INK, TEST_COLOURS, TEST_NAMES, axes, height_for, label, require, titled
from wilks.text.document import number

MOST_MODELS = 15
MODEL_HEIGHT = 0.34


def power(
    result: Plan | PowerTable, hypothesis: Any = None, n: Any = None, *, alpha: float = 0.05, ax: Axes | None = None
) -> Axes:
    """The power of the three tests against the sample size, with Lemma A.2's curve.

    Args:
        result: A plan, or its `table`, which brings its own hypothesis and level, and whose figures are marked.
        hypothesis: By default, the first term that has an effect.
        n: The sample sizes. By default, up to where the power is nearly 1.
        alpha: The level of the tests.
        ax: Where to draw.
    """
    require(result, Plan | PowerTable, "power", "a plan or its table")
    table, plan = (result, result.plan) if isinstance(result, PowerTable) else (None, result)
    assert isinstance(plan, Plan)
    if table is not None:
        hypothesis, alpha = table._statement, table.alpha
    elif hypothesis is None:
        hypothesis = plan._default_hypotheses(nonzero=True)[0]
    marked = None if table is None else table.to_frame()
    sizes = _sizes(plan, hypothesis, alpha, [] if marked is None else marked.index) if n is None else np.sort(n, None)
    curves, ax = plan.table(hypothesis, sizes, alpha=alpha), axes(ax)
    for test in ("lr", "rao", "wald"):
        needed = "" if table is None or test not in table.sample_size else f": n = {table.sample_size[test]:,}"
        ax.plot(sizes, curves.to_frame()[test], color=TEST_COLOURS[test], lw=2, label=TEST_NAMES[test] + needed)
        if table is not None and marked is not None:
            own = marked.loc[[table.sample_size[test]]] if needed else marked
            errors = 2 * own[f"se_{test}"] if f"se_{test}" in own else None
            ax.errorbar(own.index, own[test], errors, fmt="o", color=TEST_COLOURS[test], ms=5)
    ax.plot(sizes, plan.power(hypothesis, sizes, alpha=alpha, method="schur"), "--", color=INK, lw=1, label="Lemma A.2")
    ax.axhline((table and table.target) or 0.8, color=GREY, ls=":", lw=1)
    ax.set(ylim=(0, 1.02), xlim=(0, None))
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    ax.legend(frameon=False, fontsize="small", loc="best")
    return titled(ax, f"Power at the {100 * alpha:g}% level: {curves.hypothesis}", "Sample size", "Power")


def _sizes(plan: Plan, hypothesis: Any, alpha: float, marked: Any) -> Array:
    fewest = 1 if plan._population is None else plan._population.fewest_rows
    try:
        enough = plan.sample_size(hypothesis, max(0.98, (1 + alpha) / 2), alpha=alpha)
    except InputError:  # There is no effect to find. Any other mistake shows again when the curves are computed.
        enough = 100
    return np.linspace(fewest, min(max(enough, 2 * fewest, *(1.1 * n for n in marked)), MAX_SAMPLE_SIZE), 80)


def selection(result: Selection, *, ax: Axes | None = None) -> Axes:
    """The best models of a search, by how far each one's criterion exceeds the least."""
    require(result, Selection, "selection", "the result of fit.select")
    table = result.table.sort_values("delta").head(MOST_MODELS)
    table = table[np.isfinite(table.delta)]
    ax = axes(ax, height_for(len(table), MODEL_HEIGHT))
    bars = ax.barh(range(len(table)), table.delta, height=0.6, color=BLUE)
    ax.bar_label(bars, [number(delta, 3) for delta in table.delta], padding=3, fontsize="small")
    ax.set_yticks(range(len(table)), [label(terms, 40) for terms in table.terms], fontsize="small")
    ax.set(ylim=(len(table) - 0.4, -0.6), xlim=(0, 1.2 * table.delta.max() or 1))
    return titled(ax, "The best models", f"{result.criterion.upper()} above the least")
