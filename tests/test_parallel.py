import threading
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pytest
from scipy import stats
from threadpoolctl import threadpool_info, threadpool_limits

import bayeslin as bl
from bayeslin import parallel
from bayeslin.priors import log_density_function


def test_a_blas_that_threadpoolctl_does_not_know_leaves_us_every_core(monkeypatch):
    monkeypatch.setattr(parallel, "_blas", lambda: ([], []))
    monkeypatch.setattr(joblib, "cpu_count", lambda: 3)
    meeting = threading.Barrier(3, timeout=30)
    assert sorted(parallel.parallel_map(lambda _: meeting.wait(), range(3))) == [0, 1, 2]


def test_a_limit_on_a_known_blas_is_ours_too():
    with threadpool_limits(1), parallel.single_threaded_blas() as threads:
        assert threads == 1


def test_ctrl_c_between_two_results_stops_the_threads():
    started, pause = [], threading.Event()

    def work(item):
        started.append(item)
        pause.wait(0.01)

    before = threading.active_count()
    with pytest.raises(KeyboardInterrupt), parallel.single_threaded_blas():
        results = parallel.parallel_map(work, range(1000))  # kept, as a traceback keeps it
        next(results)
        raise KeyboardInterrupt
    assert len(started) < 1000
    assert threading.active_count() == before
    assert not parallel._cores.in_use.locked()


def blas_limits():
    return {each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"}


def overlapping(first, second):
    """Two threads, of which the first comes in first and also leaves first.

    Each calls its function before, within and after the hold. The second's call within comes
    once the first has left.
    """
    meeting = threading.Barrier(2, timeout=30)

    def work(look, is_second):
        seen = [look()]
        meeting.wait()
        for _ in range(is_second):
            meeting.wait()
        with parallel.single_threaded_blas() as threads:
            for _ in range(2):
                meeting.wait()
            seen += [threads, look()]
        if not is_second:
            meeting.wait()
        meeting.wait()
        return [*seen, look()]

    with ThreadPoolExecutor(2) as pool:
        return list(pool.map(work, (first, second), (False, True)))


def test_a_shared_limit_is_held_until_the_last_thread_leaves():
    with ThreadPoolExecutor(1) as pool:  # so that this thread is not left in control
        limiter = pool.submit(threadpool_limits, 3, "blas").result()
    try:
        assert overlapping(blas_limits, blas_limits) == [[{3}, 3, {1}, {3}]] * 2
    finally:
        with limiter:
            pass


def test_a_fit_does_not_keep_other_threads_from_setting_a_limit():
    def limited():
        with threadpool_limits(5):
            return blas_limits()

    with threadpool_limits(3), parallel.single_threaded_blas():
        pass
    with parallel.single_threaded_blas():
        pass
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(limited).result() == {5}


class PerThread(threading.local):
    """As MKL is, or OpenBLAS on OpenMP."""

    num_threads = 8

    def set_num_threads(self, limit):
        self.num_threads = limit


def test_limits_for_each_thread_stand(monkeypatch):
    blas = PerThread()
    monkeypatch.setattr(parallel, "_blas", lambda: ([], [blas]))

    def limited_to(limit):
        return lambda: vars(blas).setdefault("num_threads", limit)

    assert overlapping(limited_to(4), limited_to(2)) == [[4, 4, 1, 4], [2, 2, 1, 2]]
    assert set(parallel.parallel_map(lambda _: blas.num_threads, range(9))) == {1}
    assert blas.num_threads == 8


def test_threads_may_share_a_prior_that_pymc_evaluates():
    density = log_density_function(bl.Prior("Weibull", alpha=2, beta=1))
    points = np.random.default_rng(0).random((1000, 8)) + 0.1
    with ThreadPoolExecutor(4) as pool:
        np.testing.assert_allclose(
            [*pool.map(density, points)], stats.weibull_min(2).logpdf(points)
        )
