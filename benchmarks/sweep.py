"""Time wilks beside its peers: python benchmarks/sweep.py [AREA ...] [--size SIZE ...] [--match TEXT]."""

import argparse
import importlib
import sys
import warnings

from harness import SIZES, measure

AREAS = {
    "regression": "Fits from arrays",
    "formula": "Formulas and files",
    "commands": "The command line",
    "tests": "Tests and intervals",
    "scan": "Scans",
    "counting": "Counting signals",
    "power": "Power",
    "selection": "Selection",
    "models": "Other models",
}


def duration(seconds):
    return f"{seconds:.3g} s" if seconds >= 1 else f"{seconds * 1e3:.3g} ms"


def line(outcome):
    """A row of the manual's performance page."""
    ratio = f"{outcome.ratio:.0f}" if outcome.ratio >= 100 else f"{outcome.ratio:.3g}"
    cells = [
        outcome.name + "".join(f" ({name} differs)" for name in outcome.disagreeing),
        duration(outcome.seconds),
        f"{outcome.peer} {duration(outcome.peer_seconds)}",
        (f"**{ratio}**" if outcome.ratio < outcome.goal else ratio) + f" ({outcome.goal:g})" * (outcome.goal != 2),
        f"{outcome.peak_mb:.0f}",
    ]
    return "| " + " | ".join(cells) + " |"


def measured(area, sizes, match):
    for size in sizes:
        for job in importlib.import_module(f"speed_{area}").jobs(size):
            if match in job.name:
                outcome = measure(job)
                print(line(outcome), file=sys.stderr, flush=True)
                yield outcome


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("areas", nargs="*", metavar="AREA", help=", ".join(AREAS))
    parser.add_argument("--size", nargs="+", choices=SIZES, default=SIZES)
    parser.add_argument("--match", default="", help="only jobs whose name holds this text")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    for area in options.areas or AREAS:
        outcomes = sorted(measured(area, options.size, options.match), key=lambda each: each.ratio / each.goal)
        print(f"## {AREAS[area]}\n\n| Job | wilks | Fastest peer | Ratio | MB |\n|---|--:|--:|--:|--:|")
        print(*map(line, outcomes), "", sep="\n", flush=True)


if __name__ == "__main__":
    main()
