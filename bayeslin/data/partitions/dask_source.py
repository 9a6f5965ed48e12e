"""Dask frames and arrays as partitions. This module is imported only when the input is Dask's.

- `y` and the weights may be NumPy arrays if X is an array with known chunks.
- Results do not depend on scheduling, the number of workers or the loss of one. Each pass must see
  the same rows. After a seeded `random_split` or `sample`, they are those that `compute()` gives.

With p columns, K classes, D draws and m parameters, the steps cost:

- Finding levels, classes and scales. Passes: 0 if all is numeric, else 1. Bytes to each worker: the
  formula; from each partition: the distinct labels.
- Sufficient statistics. Passes: 1. Bytes to each worker: the encoding; from each partition: 8(p +
  2)²; 8K(p + 1)² for discriminants; up to 48Kp for naive Bayes.
- Newton's method: MAP and Laplace. Passes: 1 for each iteration, usually 5 to 8. Bytes to each
  worker: 8m; from each partition: 8(m² + m + 1).
- Revising the weak prior, if it matters. Passes: 4 or so, at most 6 times. Bytes to each worker:
  8m; from each partition: 8(m² + m + 1).
- Metropolis. Passes: 2. Bytes to each worker: 512m, then 8Dm; from each partition: 512m, then 8D.
- `errors=`, or the check's correction. Passes: 3; 4 for `serial`, 5 for two ways; 1 more for
  sampling weights. Bytes to each worker: 8m²; from each partition: 8m², times the clusters if there
  are any; 8,000m if not.
- HMC, only if Metropolis fails its checks. Passes: D/8 + 200 or more. Bytes to each worker: 256m;
  from each partition: 256m.

Linear regression, the discriminants and naive Bayes stop after the statistics. A regression's
partitions also send up to 4,096 rows each for its check. Each later pass sends the model, about 8p²
bytes. Missing values, ill-conditioning, suspected separation and a family's own parameters each add
a few passes, or about 20 small ones if those parameters are skewed.

Rows are read where they are stored, so the traffic grows only with the number of workers and
partitions. Each thread holds about three copies of one partition. A worker keeps up to 256 MB
between passes and reads larger data again, so call `persist()` if the cluster can hold the frame.
"""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import cached_property, partial
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from bayeslin.data.partitions.source import (
    KEPT_BYTES,
    Chunk,
    Partitions,
    Source,
    is_dask,
    merge_tree,
    work_on,
)
from bayeslin.errors import DataError, OptionError
from bayeslin.parallel import in_line, single_threaded_blas
from bayeslin.progress import counting, track

try:
    import dask
    import dask.array as da
    import dask.dataframe as dd
except ImportError as error:
    raise OptionError(
        f"Dask input needs all of the extra ({error}). Run: pip install 'bayeslin[dask]'"
    ) from None


class DaskSource(Source):
    def __init__(self, X: Any, y: Any = None, sample_weight: Any = None) -> None:
        if not isinstance(X, dd.DataFrame | da.Array) or X.ndim != 2:
            raise DataError("X must be a Dask frame, or a Dask array with two dimensions.")
        self.is_frame = self.can_skip_columns = isinstance(X, dd.DataFrame)
        if not self.is_frame and X.numblocks[1] > 1:
            X = X.rechunk({1: -1})
        self.X = X
        self.vectors = self._aligned(y, "y"), self._aligned(sample_weight, "sample_weight")

    def _aligned(self, vector: Any, argument: str) -> Any:
        """Split as X is. Each part's length and index are checked when it is read."""
        X = self.X
        if isinstance(vector, str | Real | None):
            return vector
        if not is_dask(vector) and (self.is_frame or np.isnan(X.shape[0])):
            raise DataError(
                f"X is a Dask collection, so {argument} must be one with the same partitions, "
                "such as a column of the same frame."
            )
        if not self.is_frame:
            vector = vector.to_dask_array() if hasattr(vector, "dtypes") else vector
            vector = da.asanyarray(vector if is_dask(vector) else np.asanyarray(vector))
            if vector.shape[:1] == X.shape[:1] and not np.isnan(X.shape[0]):
                vector = vector.rechunk({0: X.chunks[0]})
            elif not np.isnan(vector.size + X.shape[0]):
                raise DataError(
                    f"Found inconsistent numbers of samples: X has {X.shape[0]:,} rows and "
                    f"{argument} has the shape {vector.shape}. Give one value for each row."
                )
        if vector.npartitions != X.npartitions:
            raise DataError(
                f"X has {X.npartitions:,} partitions and {argument} has {vector.npartitions:,}, "
                "so their rows cannot be matched. Pass a frame and its own columns."
            )
        if self.is_frame and isinstance(vector, da.Array):
            return dd.from_dask_array(vector, index=X.index)
        return vector

    @property
    def blank(self) -> Chunk:
        return Chunk(*map(_blank, (self.X, *self.vectors)))

    def parts(self, columns: Collection[str] | None = None) -> Partitions[Chunk]:
        X = self.X
        if not self.is_frame:
            # Not optimised one by one, so that what they share is computed once.
            blocks = (
                each.to_delayed(optimize_graph=False).ravel()
                if is_dask(each)
                else [each] * X.npartitions
                for each in (X, *self.vectors)
            )
            return _Tasks([dask.delayed(Chunk)(*each) for each in zip(*blocks, strict=True)])
        if columns is not None:
            weights = self.vectors[1] if isinstance(self.vectors[1], str) else None
            X = X[[name for name in X.columns if str(name) in columns or str(name) == weights]]
        # One expression, so that X and y come from one read of the files.
        options = {"align_dataframes": False, "enforce_metadata": False}
        packed = dd.map_partitions(Chunk, X, *self.vectors, meta=(None, object), **options)
        with dask.config.set({} if self._read_together else {"optimization.tune.active": False}):
            return _Tasks(packed.to_delayed())

    @cached_property
    def _read_together(self) -> bool:
        """Whether Dask's tuning, which joins small files into partitions, treats X and y alike.

        It does below a step such as `random_split`, and must then stay on, as in `compute()`,
        since the rows that such a step picks depend on the partitions.
        """
        collections = [each for each in (self.X, *self.vectors) if is_dask(each)]
        return len(collections) == 1 or bool(set.intersection(*map(_reads, collections)))

    def by_rows(self, work: Callable[[Any], Any]) -> Any:
        """The lazy result of `work`, which gives an array or a frame with a row for each row."""
        X, example = self.X, work(self.blank.X)

        def on_part(part: Any) -> Any:
            result = work(part)
            # A Series, unlike a Dask array, lets one partition's labels hold missing values.
            labelled = isinstance(part, pd.DataFrame) and result.ndim == 1
            return pd.Series(result, part.index) if labelled else result

        job = _job(on_part)
        if self.is_frame:
            meta = pd.Series(example, self.blank.X.index) if example.ndim == 1 else example
            return X.map_partitions(_call, job, meta=meta, enforce_metadata=False)
        results = [dask.delayed(_call)(block, job) for block in X.to_delayed().ravel()]
        if isinstance(example, pd.DataFrame):
            starts = np.nan_to_num(np.cumsum([0, *X.chunks[0]])).astype(int).tolist()
            frames = list(map(dask.delayed(_from_row), results, starts))
            return dd.from_delayed(frames, example, verify_meta=False)
        return da.concatenate(
            [
                da.from_delayed(result, (rows, *example.shape[1:]), meta=example)
                for result, rows in zip(results, X.chunks[0], strict=True)
            ]
        )


def _reads(collection: Any) -> set[Any]:
    steps = collection.optimize(fuse=False).expr.walk()
    return {step.__dask_keys__()[0] for step in steps if not step.dependencies()}


def _blank(values: Any) -> Any:
    if isinstance(values, da.Array):
        return da.utils.meta_from_array(values, ndim=1) if values.ndim == 1 else _no_rows(values)
    return dd.utils.make_meta(values) if is_dask(values) else values


def _no_rows(array: Any) -> np.ndarray:
    return np.empty((0, *array.shape[1:]), array.dtype)


def _from_row(frame: pd.DataFrame, start: int) -> pd.DataFrame:
    return frame.set_axis(frame.index + start)


@dataclass(frozen=True)
class _Job:
    work: Callable[..., Any]
    numpy_errors: Any


def _job(work: Callable[..., Any]) -> Any:
    """Work as one entry of the graph, which all its tasks share, with NumPy's present settings."""
    return dask.delayed(_Job(work, np.geterr()), pure=False, traverse=False)


def _call(item: Any, job: _Job, *others: Any) -> Any:
    """On one core, since Dask gives each of its threads a partition."""
    with single_threaded_blas(), in_line(), np.errstate(**job.numpy_errors):
        return job.work(item, *others)


@dataclass(frozen=True)
class _Tasks[P](Partitions[P]):
    items: list[Any]  # of Delayed

    def _applied(self, work: Callable[[P], Any]) -> list[Any]:
        job, run = _job(partial(work_on, work)), dask.delayed(_call, pure=False)
        return [run(item, job, f"partition {n:,}") for n, item in enumerate(self.items)]

    def map[Q](self, work: Callable[[P], Q]) -> Partitions[Q]:
        return _Tasks(self._applied(work))

    def reduce[T](self, work: Callable[[P], T], merge: Callable[[T, T], T]) -> T:
        leaves = self._applied(work)
        job, run = _job(merge), dask.delayed(_call, pure=False)
        root = merge_tree(leaves, lambda left, right: run(left, job, right))
        client = _client()
        return _compute(root, leaves) if client is None else _compute_on(client, root, leaves)

    def kept(self, size: int) -> Partitions[P]:
        client = _client()
        if size > KEPT_BYTES * (1 if client is None else len(client.nthreads())):
            return self
        return _Tasks(list(dask.persist(*self.items)))


def _client() -> Any:
    """The distributed client that Dask would compute on, if there is one."""
    scheduler = dask.config.get("scheduler", None)
    if scheduler in ("distributed", "dask.distributed"):
        from distributed import get_client

        return get_client()
    return scheduler if hasattr(scheduler, "nthreads") else None


def _compute(root: Any, leaves: list[Any]) -> Any:
    waiting = {leaf.key for leaf in leaves}
    with counting(len(leaves)) as report, single_threaded_blas() as threads:

        def after_task(key: Any, *_: Any) -> None:
            waiting.discard(key)
            report(len(leaves) - len(waiting))

        return root.compute(
            num_workers=dask.config.get("num_workers", threads),
            callbacks=[*dask.callbacks.Callback.active, (None, None, None, after_task, None)],
        )


def _compute_on(client: Any, root: Any, leaves: list[Any]) -> Any:
    from distributed import as_completed

    total, *parts = client.compute([root, *leaves])
    # Each part's result is released as it is counted, and never fetched.
    finishing, count = as_completed(parts), len(parts)
    del parts
    try:
        for part in track(finishing, count):
            if part.status == "error":
                break
        return total.result()
    except KeyboardInterrupt:
        # The traceback would keep these wanted, and so the cluster at work on them.
        for future in (total, *finishing.futures):
            future.release()
        raise
