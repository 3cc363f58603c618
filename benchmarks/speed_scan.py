"""Scans, brackets and saddlepoints included, beside statsmodels' score test of each column."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import statsmodels.api as sm
from harness import Job
from scipy import sparse

import wilks

SHAPES = {"small": (1000, 500), "usual": (10_000, 2000), "large": (10_000, 20_000)}
PEER_COLUMNS = 2000  # It takes one at a time, so its time for more is in proportion.


def peer_scan(peer, z):
    return np.array([peer.score_test(column[:, None].astype(float))[0][0] for column in z.T[:PEER_COLUMNS]])


def agree(ours, theirs):
    return np.allclose(ours[:PEER_COLUMNS], theirs, rtol=1e-4, equal_nan=True)


def jobs(size):
    n, m = SHAPES[size]
    rng = np.random.default_rng(0)
    x = np.column_stack([np.ones(n), rng.normal(size=(n, 9))])
    eta = x[:, 1:] @ np.full(9, 0.15)
    common = rng.binomial(2, rng.uniform(0.05, 0.5, m), (n, m)).astype(np.int8)
    rare = (rng.random((n, m), dtype=np.float32) < 30 / n).astype(np.int8)
    folder = tempfile.TemporaryDirectory()
    np.save(Path(folder.name, "z.npy"), common)
    pd.DataFrame(common).add_prefix("x").to_parquet(Path(folder.name, "z.parquet"))

    def job(name, family, y, given, z, goal=30.0, **options):
        fit = wilks.glm_xy(x, y, family=family)
        peer = sm.GLM(y, x, getattr(sm.families, family.capitalize())()).fit(tol=1e-12)
        ours, peers = lambda: fit.scan(given, **options).rao.to_numpy(), {"statsmodels": lambda: peer_scan(peer, z)}
        return Job(
            f"scan {n:,} x {m:,}, {name}",
            ours,
            peers,
            goal if size != "small" else 2.0,
            agree,
            max(m / PEER_COLUMNS, 1),
        )

    cases = (rng.random(n) < 1 / (1 + np.exp(1 - eta))).astype(float)
    few = (rng.random(n) < 1 / (1 + np.exp(4 - eta))).astype(float)
    yield job("logistic, int8", "binomial", cases, common, common)
    yield job("logistic, float64", "binomial", cases, common.astype(float), common)
    yield job("logistic, .npy file", "binomial", cases, Path(folder.name, "z.npy"), common)
    yield job("logistic, Parquet", "binomial", cases, Path(folder.name, "z.parquet"), common, 2.0)
    yield job("Poisson", "poisson", rng.poisson(np.exp(eta)), common, common)
    yield job("rare outcome", "binomial", few, common, common, 2.0, threshold=5e-8)
    yield job("rare outcome, rare sparse variants", "binomial", few, sparse.csc_array(rare), rare, 2.0, threshold=5e-8)
    folder.cleanup()
