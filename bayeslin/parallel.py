"""Threads over blocks of work, with results that do not depend on the number of cores."""

import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar, copy_context
from functools import cache
from typing import Any

import joblib
import numpy as np
from threadpoolctl import LibController, ThreadpoolController

# Once it has freed a block this large, glibc keeps smaller ones for reuse. Until then it hands each
# block's temporaries back to the system, and faulting them in again can take a third of a fit.
np.empty(2**24, np.uint8)


@cache
def _blas() -> tuple[list[LibController], list[LibController]]:
    """The libraries whose limit holds for the whole process, and those with one for each thread."""
    import scipy.linalg  # noqa: F401  (SciPy's own BLAS must be loaded to be found)

    found = ThreadpoolController().select(user_api="blas").lib_controllers
    with _briefly_in_control():
        scopes = [each.info(debugging_info=True)["thread_limit_scope"] for each in found]
    own = [each for each, scope in zip(found, scopes, strict=True) if scope == "current_thread"]
    return [each for each in found if each not in own], own


@cache
def _no_libraries() -> ThreadpoolController:
    return ThreadpoolController().select(user_api=[])


def _briefly_in_control() -> Any:
    """Once a thread sets OpenBLAS's limit, threadpoolctl ignores all others until a block ends."""
    return _no_libraries().limit()


def _set_limits(limits: Mapping[LibController, int]) -> None:
    if limits:
        with _briefly_in_control():
            for library, limit in limits.items():
                library.set_num_threads(limit)


def _hold(libraries: list[LibController]) -> dict[LibController, int]:
    """Hold them to one thread, and return the limits that they had."""
    limits = {each: each.num_threads for each in libraries}
    _set_limits({each: 1 for each, limit in limits.items() if limit > 1})
    return limits


def _release(limits: Mapping[LibController, int]) -> None:
    """A limit that the user has set in the meantime stands."""
    _set_limits({each: n for each, n in limits.items() if n > 1 and each.num_threads == 1})


class _Cores:
    """Lends BLAS's thread allowance to our blocks, so that limits set by joblib hold for both."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.borrowers = 0  # threads
        self.shared_limits: dict[LibController, int] = {}
        self.this_thread = threading.local()
        self.in_use = threading.Lock()


_cores = _Cores()
_in_line: ContextVar[bool] = ContextVar("in_line", default=False)


@contextmanager
def in_line() -> Iterator[None]:
    """Start no threads inside, because the caller is already one of a pool."""
    token = _in_line.set(True)
    try:
        yield
    finally:
        _in_line.reset(token)


@contextmanager
def single_threaded_blas() -> Iterator[int]:
    """Hold BLAS to one thread, and yield how many threads it was allowed before."""
    if allowance := getattr(_cores.this_thread, "allowance", 0):
        yield allowance
        return
    with _cores.lock:
        shared, own = _blas()
        if not _cores.borrowers:
            _cores.shared_limits = _hold(shared)
        _cores.borrowers += 1
        own_limits = _hold(own)
    try:
        # Apple's Accelerate, for one, is unknown to threadpoolctl.
        allowed = [*_cores.shared_limits.values(), *own_limits.values()] or [joblib.cpu_count()]
        _cores.this_thread.allowance = min(allowed)
        yield min(allowed)
    except BaseException:
        # After Ctrl-C, the traceback keeps a half-read map alive, and its threads would work on.
        getattr(_cores.this_thread, "map", ExitStack()).close()
        raise
    finally:
        _cores.this_thread.allowance = 0
        with _cores.lock:
            _release(own_limits)
            _cores.borrowers -= 1
            if not _cores.borrowers:
                _release(_cores.shared_limits)


def parallel_map[T, R](work: Callable[[T], R], items: Sequence[T]) -> Iterator[R]:
    """Yield `work(item)` in order. One map at a time uses threads; nested ones run in line."""
    if len(items) < 2 or _in_line.get() or not _cores.in_use.acquire(blocking=False):
        yield from map(work, items)
        return
    ending = _cores.this_thread.map = ExitStack()
    ending.callback(_cores.in_use.release)
    with ending, single_threaded_blas() as threads:
        pool = ThreadPoolExecutor(threads, initializer=_hold, initargs=(_blas()[1],))
        ending.callback(pool.shutdown, cancel_futures=True)
        context = copy_context()  # carries np.errstate into the workers
        yield from pool.map(lambda item: context.copy().run(work, item), items)


def spans(length: int, size: int) -> list[slice]:
    """Consecutive slices that cover `length`; one empty slice if it is zero."""
    size = max(size, 1)
    return [slice(start, min(start + size, length)) for start in range(0, max(length, 1), size)]
