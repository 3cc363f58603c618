"""Time, passes, peak memory and traffic of a logistic fit to a file: python benchmarks/beyond_memory.py FILE.

A .parquet or .csv file that does not exist is first simulated. With --dask, it is fitted by two worker processes.
"""

import argparse
import multiprocessing
import pickle
import resource
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv, parquet

import wilks
from wilks.data.dask_parts import DaskParts
from wilks.data.streams import FileParts

COLUMNS = 20
GROUP_ROWS = 1_000_000


def simulate(path, n_rows):
    rng, names = np.random.default_rng(0), [*(f"x{at}" for at in range(COLUMNS)), "y"]
    schema = pa.schema([(name, pa.float64()) for name in names])
    is_text = path.suffix == ".csv"
    with csv.CSVWriter(path, schema) if is_text else parquet.ParquetWriter(path, schema, use_dictionary=False) as file:
        for start in range(0, n_rows, GROUP_ROWS):
            x = rng.normal(size=(COLUMNS, min(GROUP_ROWS, n_rows - start))).round(6)
            y = np.linspace(-0.3, 0.3, COLUMNS) @ x + rng.logistic(size=x.shape[1]) > 1
            file.write(pa.table([*x, y.astype(float)], schema=schema))


def record_passes(parts):
    """A list that gains, at each pass, the size in bytes of its result. Each partition gives one of that size."""
    sizes, reduce = [], parts.reduce

    def recorded(*arguments):
        total = reduce(*arguments)
        sizes.append(len(pickle.dumps(total)))
        return total

    parts.reduce = recorded
    return sizes


def measure(data, sizes):
    def step(name, work):
        sizes.clear()
        start = time.perf_counter()
        result = work()
        seconds, peak = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3
        print(f"| {name} | {len(sizes)} | {seconds:.1f} | {sum(sizes) / 1e3:,.0f} | {peak:.0f} |", flush=True)
        return result

    def fitted(**options):
        fit = wilks.glm("y ~ .", data, family="binomial", **options)
        return fit, fit.se

    print("| Work | Passes | Seconds | Results, kB | This process's peak, MB |\n|---|--:|--:|--:|--:|")
    fit, _ = step("Fit, with standard errors", fitted)
    step("Three tests of one term", lambda: fit.test("x9").pvalue)
    step("Three tests of all 20 terms", fit.anova)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("--rows", type=int, default=50_000_000)
    parser.add_argument("--dask", action="store_true")
    options = parser.parse_args()
    if not options.file.exists():
        writer = multiprocessing.Process(target=simulate, args=(options.file, options.rows))  # Its memory is its own.
        writer.start()
        writer.join()
    if not options.dask:
        measure(options.file, record_passes(FileParts))
        return
    import dask.dataframe as dd
    from dask.distributed import Client

    with Client(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as client:
        read = dd.read_csv if options.file.suffix == ".csv" else dd.read_parquet
        frame = read(options.file)
        measure(frame, record_passes(DaskParts))
        sent = sum(client.run(lambda dask_worker: dask_worker.transfer_outgoing_bytes_total).values())
        print(f"\nThe workers sent {sent / 1e3:,.0f} kB in all, for {frame.npartitions} partitions.")


if __name__ == "__main__":
    main()
