"""How often each method counts exactly right: python benchmarks/study_counting.py [PART ...] [--draws N]."""

import argparse
import json
from functools import partial
from pathlib import Path

import mixtures
import numpy as np
from scipy import signal

import wilks

SEED = 2011
METHODS = ["auto", "aic", "mdl", "hq", "sphericity", "tracy_widom", "minka", "onatski", "parallel", "hard_threshold"]


def print_table(corner, columns, rows):
    print(f"\n| {corner} | {' | '.join(columns)} |\n|---|{'--:|' * len(columns)}")
    for name, cells in rows:
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


def percent_right(generator, draws, with_dominant=False):
    hits = []
    for draw in range(draws):
        x, count, _ = generator(np.random.default_rng([SEED, draw]))
        result = wilks.count_signals(x, method="all", channel_axis=-1)
        found = [result.by_method.get(method) for method in METHODS]
        hits.append([one == count for one in [result.dominant] * with_dominant + found])
    return [f"{100 * share:.1f}" for share in np.mean(hits, axis=0)]


def random_mixtures(draws):
    generators = {
        "Filtered": mixtures.filtered_mixture,
        "Scaled": mixtures.scaled_mixture,
        "Steered": mixtures.steered_mixture,
    }
    print_table("Mixture", METHODS, ((name, percent_right(make, draws)) for name, make in generators.items()))


def single_faults(draws):
    def case(n, p, spoil=lambda rng, x: x, noise=lambda rng, shape: rng.standard_normal(shape)):
        def generator(rng):
            return spoil(rng, noise(rng, (n, p)) + rng.standard_normal((n, 2)) @ rng.normal(0, 0.7, (2, p))), 2, {}

        return generator

    cases = {
        "White, 1,000 x 16": case(1000, 16),
        "White, 50 x 50": case(50, 50),
        "White, 30 x 100": case(30, 100),
        "Gains within 1 dB, 5,000 x 16": case(5000, 16, lambda rng, x: x * 10 ** (rng.uniform(-1, 1, 16) / 20)),
        "AR(0.9) in time": case(1000, 16, lambda rng, x: signal.lfilter([1], [1, -0.9], x, axis=0)),
        "Oversampled fourfold": case(250, 16, lambda rng, x: signal.resample_poly(x, 4, 1)),
        "Student t, 3 degrees": case(1000, 16, noise=lambda rng, shape: rng.standard_t(3, shape)),
        "Average reference": case(1000, 16, lambda rng, x: x - x.mean(axis=1, keepdims=True)),
        "AR(0.3) across channels": case(
            1000, 16, noise=lambda rng, shape: signal.lfilter([1], [1, -0.3], rng.standard_normal(shape))
        ),
    }
    print_table("Noise", METHODS, ((name, percent_right(make, draws // 10)) for name, make in cases.items()))


def across_channels(draws):
    kinds = {
        "Fades along a line": "line",
        "Leaks into the next channel": "crosstalk",
        "Fades along a line, channels shuffled": "shuffled",
        "Fades over a grid": "grid",
    }
    rows = (
        (name, percent_right(partial(mixtures.correlated_noise, kind=kind), draws // 4)) for name, kind in kinds.items()
    )
    print_table("Noise", METHODS, rows)


def false_alarms(draws):
    def percent(n, p, mixing):
        noise = wilks.simulate_array(p, n, mixing=np.zeros((p, 0), mixing), frames=draws, rng=SEED)
        return f"{100 * np.mean(wilks.count_signals(noise).count > 0):.1f}"

    sizes = [(100, 8), (1000, 8), (200, 16), (100, 32), (50, 50), (40, 100)]
    rows = (
        (kind, [percent(*size, mixing) for size in sizes]) for kind, mixing in (("Real", float), ("Complex", complex))
    )
    print_table("False alarms", [f"{n:,} x {p}" for n, p in sizes], rows)


def sensitivity(draws):
    def decibels_needed(method, n):
        low, high = -20.0, 0.0
        for _ in range(8):
            middle = (low + high) / 2
            x = wilks.simulate_array(8, n, angles=[0, 20], snr_db=middle, frames=draws // 2, rng=SEED)
            is_enough = np.mean(wilks.count_signals(x, method=method).count == 2) >= 0.9
            low, high = (low, middle) if is_enough else (middle, high)
        return (low + high) / 2

    needed = {n: [decibels_needed(method, n) for method in ("auto", "mdl")] for n in (100, 1000)}
    rows = ((f"{n:,}", [f"{value:.1f}" for value in (auto, mdl, mdl - auto)]) for n, (auto, mdl) in needed.items())
    print_table("Snapshots", ["auto (dB)", "mdl (dB)", "Gain (dB)"], rows)


def minor_factors(draws):
    print_table(
        "Data", ["dominant", *METHODS], [("Minor factors", percent_right(mixtures.minor_factors, draws // 2, True))]
    )


def real_sets(listing):
    """`listing` is a JSON list of name, data (a .npy file), count, and kind: "samples", or "covariance" with n."""
    rows = []
    for case in json.loads(listing.read_text()):
        x = np.load(listing.parent / case["data"])
        if case["kind"] == "covariance":
            result = wilks.count_signals(wilks.Eigenspectrum.from_covariance(x, case["n"]), method="all")
        else:
            result = wilks.count_signals(x, method="all", channel_axis=-1)
        rows.append(
            (
                case["name"],
                [str(count) for count in (case["count"], result.dominant, *map(result.by_method.get, METHODS))],
            )
        )
    print_table("Data", ["known", "dominant", *METHODS], rows)


def main():
    studies = random_mixtures, single_faults, across_channels, false_alarms, sensitivity, minor_factors
    parts = {part.__name__: part for part in studies}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(parts))
    parser.add_argument("--draws", type=int, default=2000)
    parser.add_argument("--real", type=Path, help="count the real sets that this JSON file lists, and nothing else")
    options = parser.parse_args()
    if options.real:
        real_sets(options.real)
        return
    for name in options.parts or parts:
        parts[name](options.draws)


if __name__ == "__main__":
    main()
