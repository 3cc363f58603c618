"""Time wilks beside its peers: python benchmarks/sweep.py [AREA ...] [--size SIZE ...] [--match TEXT]."""

import argparse
import importlib
import sys
import warnings
from pathlib import Path

from harness import SIZES, measure

AREAS = sorted(path.stem.removeprefix("speed_") for path in Path(__file__).parent.glob("speed_*.py"))


def duration(seconds):
    return f"{seconds:.3g} s" if seconds >= 1 else f"{seconds * 1e3:.3g} ms"


def line(outcome):
    remarks = ["missed"] * (outcome.ratio < outcome.goal) + [f"{name} differs" for name in outcome.disagreeing]
    cells = [
        outcome.name,
        duration(outcome.seconds),
        f"{outcome.peer} {duration(outcome.peer_seconds)}",
        f"{outcome.ratio:.1f}",
        f"{outcome.goal:g}",
        f"{outcome.peak_mb:.0f}",
        ", ".join(remarks),
    ]
    return "| " + " | ".join(cells) + " |"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("areas", nargs="*", metavar="AREA", help=", ".join(AREAS))
    parser.add_argument("--size", nargs="+", choices=SIZES, default=SIZES)
    parser.add_argument("--match", default="", help="only jobs whose name holds this text")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    outcomes = []
    for area in options.areas or AREAS:
        for size in options.size:
            for job in importlib.import_module(f"speed_{area}").jobs(size):
                if options.match in job.name:
                    outcomes.append(measure(job))
                    print(line(outcomes[-1]), file=sys.stderr, flush=True)
    print("| Job | wilks | Fastest peer | Ratio | Goal | Peak MB | Remarks |\n|---|--:|--:|--:|--:|--:|---|")
    for outcome in sorted(outcomes, key=lambda outcome: outcome.ratio):
        print(line(outcome))


if __name__ == "__main__":
    main()
