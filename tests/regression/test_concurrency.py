"""Fitting from many threads, after a fork, and under Ctrl-C."""

import _thread
import multiprocessing
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose
from regression_cases import statistics
from threadpoolctl import threadpool_info, threadpool_limits

import wilks
from wilks.numerics.design import DenseDesign

RNG = np.random.default_rng(0)
X = RNG.normal(size=(70_000, 6))
Y = RNG.random(70_000) < 1 / (1 + np.exp(-X[:, 0]))


def figures(_=None):
    fit = wilks.glm_xy(X, Y, family="binomial")
    return np.append(fit.to_frame(), statistics(fit, "x1"))


def blas_threads():
    return [library["num_threads"] for library in threadpool_info()]


@pytest.fixture(autouse=True)
def two_threads_that_stay_as_they_were():
    figures()  # Every library is loaded before the limit is set.
    with threadpool_limits(2):
        before = blas_threads()
        yield
        assert blas_threads() == before


def test_many_threads_at_once():
    shared = wilks.glm_xy(X, Y, family="binomial")
    with ThreadPoolExecutor(6) as pool:
        fits, tests = pool.map(figures, range(6)), pool.map(statistics, [shared] * 6, ["x1"] * 6)
        assert_allclose(list(fits), [figures()] * 6, rtol=1e-12)
        assert_allclose(list(tests), [figures()[-3:]] * 6, rtol=1e-12)


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="this platform cannot fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_can_fit():
    expected = figures()  # The parent's threads are now running.
    context = multiprocessing.get_context("fork")
    answers = context.Queue()
    child = context.Process(target=lambda: answers.put(figures()), daemon=True)
    child.start()
    assert_allclose(answers.get(timeout=60), expected, rtol=1e-12)
    child.join()


def test_one_fits_lazy_figure_does_not_hold_up_anothers(monkeypatch):
    fits = [wilks.glm_xy(X[:100], Y[:100], family="binomial", robust="HC0") for _ in range(2)]
    gram, both_inside = DenseDesign.gram, threading.Barrier(2, timeout=20)

    def meeting(design, weights):
        both_inside.wait()
        return gram(design, weights)

    monkeypatch.setattr(DenseDesign, "gram", meeting)
    with ThreadPoolExecutor(2) as pool:
        assert_allclose(*pool.map(lambda fit: fit.se, fits))


def test_ctrl_c_stops_a_fit_and_leaves_the_next_unharmed(monkeypatch):
    expected, matvec, pressed, later_blocks = figures(), DenseDesign.matvec, threading.Lock(), []

    def interrupting(design, theta):
        if threading.current_thread() is not threading.main_thread() and pressed.acquire(blocking=False):
            _thread.interrupt_main()
        later_blocks.extend([design] * pressed.locked())
        return matvec(design, theta)

    with monkeypatch.context() as patch:
        patch.setattr(DenseDesign, "matvec", interrupting)
        with pytest.raises(KeyboardInterrupt):
            figures()
    assert len(later_blocks) <= 5
    assert_allclose(figures(), expected, rtol=1e-12)
