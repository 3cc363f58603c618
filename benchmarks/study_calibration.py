"""The true size of the reported p-value, its cost in power, and how often the verdicts are right.

python benchmarks/study_calibration.py [--designs 200] [--replicates 2000] [--seed 2027] [--log FILE]
"""

import argparse
import json
from collections import Counter
from pathlib import Path

import numpy as np
from null_designs import null_design

import wilks

TESTS = ("rao", "wald", "lr")
BAND = (0.035, 0.065)
RESAMPLES = 199  # Exact at 5% and at 1%, like the default, and fifty times quicker.
JUDGED = 50  # Replicates of each design whose verdicts are recorded.


def replicate(design, rng, shift=0.0, resamples=RESAMPLES):
    try:
        fit = wilks.glm_xy(design.x, design.draw(rng, shift), **design.options)
        return fit.test(design.hypothesis, n_resamples=resamples, rng=rng)
    except wilks.InputError:  # A draw with one class only.
        return replicate(design, rng, shift, resamples)


def pvalues(result):
    return [result.pvalue, *(getattr(result, test).pvalue for test in TESTS)]


def power_lost(design, rng, replicates):
    """At an effect that Rao's test finds about six times in ten."""
    effect = design.x[:, -design.tested :] @ rng.standard_normal(design.tested)
    shift = 0.1 * effect / abs(effect).max()
    for _ in range(4):
        results = [replicate(design, rng, shift) for _ in range(25)]
        df, found = results[0].df, np.mean([result.rao.statistic for result in results])
        shift *= np.sqrt((4 + 1.5 * np.sqrt(df) + df / 2) / max(found - df, 0.5)).clip(0.3, 4)
        shift *= min(6 / abs(shift).max(), 1)
    rejected = np.array([pvalues(replicate(design, rng, shift, 999)) for _ in range(replicates)]) <= 0.05
    return float(rejected[:, 1].mean() - rejected[:, 0].mean())


def is_undecided(rejections):
    """Whether the size is within two standard errors of an edge of the band, on either side."""
    return min(abs(np.mean(rejections) - edge) for edge in BAND) < 2 * np.sqrt(0.05 * 0.95 / len(rejections))


def study_design(seed, number, is_right, replicates, most=3, with_power=True):
    rng = np.random.default_rng([seed, number, is_right])
    design, rows, methods, trust = null_design(is_right, rng), [], Counter(), {test: Counter() for test in TESTS}
    while len(rows) < replicates or (
        len(rows) < most * replicates and is_undecided(np.array(rows)[:, 0] <= 0.05 + 1e-9)
    ):
        for _ in range(replicates // 2):
            result = replicate(design, rng)
            rows.append(pvalues(result))
            methods[result.method] += 1
            for test in TESTS * (len(rows) <= JUDGED):
                trust[test][getattr(result, test).trust] += 1
    textbook = [row[1:] for row in rows]
    while len(textbook) < most * replicates and any(map(is_undecided, np.transpose(textbook) <= 0.05)):
        results = (replicate(design, rng) for _ in range(replicates // 2))
        textbook += [[getattr(result, test).pvalue for test in TESTS] for result in results]

    def sizes(level):
        return [
            float(np.mean(np.array(column) <= level + 1e-9))
            for column in (np.array(rows)[:, 0], *np.transpose(textbook))
        ]

    return {
        "number": number,
        "kind": design.kind,
        "family": design.options["family"],
        "shape": [*design.x.shape, design.tested],
        "replicates": len(rows),
        "size": sizes(0.05),
        "size_at_1": sizes(0.01),
        "power_lost": power_lost(design, rng, max(replicates // 16, 60)) if is_right and with_power else None,
        "methods": methods,
        "trust": trust,
    }


def within(sizes, low, high):
    return (np.asarray(sizes) >= low) & (np.asarray(sizes) <= high)


def size_table(records):
    print("| Designs | Count | Test | In band at 5% | Worst size | In band at 1% | Worst size |")
    print("|---|--:|---|--:|--:|--:|--:|")
    groups = {
        kind: [each for each in records if each["kind"] == kind] for kind in sorted({each["kind"] for each in records})
    }
    groups = {
        "right": groups.pop("right"),
        "misspecified": [each for part in groups.values() for each in part],
        **groups,
    }
    for place, (name, group) in enumerate(groups.items()):
        for column, test in enumerate(["reported", "Rao", "Wald", "LR"][: 4 if place < 2 else 1]):
            five, one = (np.array([each[key][column] for each in group]) for key in ("size", "size_at_1"))
            cells = [within(five, *BAND).mean(), five.max(), within(one, 0.005, 0.015).mean(), one.max()]
            print(f"| {name} | {len(group)} | {test} | " + " | ".join(f"{cell:.1%}" for cell in cells) + " |")


def verdict_table(records):
    print('\n| Designs | True size | Marked "yes" | "no" | "unchecked" |\n|---|---|--:|--:|--:|')
    for name in ("all", "right", "misspecified"):
        group = [each for each in records if name == "all" or (each["kind"] == "right") == (name == "right")]
        for is_inside in (False, True):
            marks = Counter()
            for each in group:
                for test, size in zip(TESTS, each["size"][1:], strict=True):
                    marks.update(each["trust"][test] if within(size, *BAND) == is_inside else {})
            shares = (f"{marks[mark] / max(marks.total(), 1):.1%}" for mark in ("yes", "no", "unchecked"))
            print(f"| {name} | {'in' if is_inside else 'outside'} the band | " + " | ".join(shares) + " |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--designs", type=int, default=200, help="of each sort, right and misspecified")
    parser.add_argument("--replicates", type=int, default=2000, help="up to three times as many near an edge")
    parser.add_argument("--seed", type=int, default=2027)
    parser.add_argument("--log", type=Path, help="keeps each design's figures, so that a run can be resumed")
    options = parser.parse_args()
    logged = options.log.read_text().splitlines() if options.log and options.log.exists() else []
    records = {(each["number"], each["kind"] == "right"): each for each in map(json.loads, logged)}
    for key in [(number, is_right) for number in range(options.designs) for is_right in (True, False)]:
        if key not in records:
            records[key] = study_design(options.seed, *key, options.replicates)
            if options.log:
                with options.log.open("a") as log:
                    print(json.dumps(records[key]), file=log)
    size_table(list(records.values()))
    verdict_table(list(records.values()))
    lost = [each["power_lost"] for each in records.values() if each["kind"] == "right"]
    print(f"\nPower lost against Rao: {100 * np.mean(lost):.1f} points on average, {100 * max(lost):.0f} at most.")


if __name__ == "__main__":
    main()
