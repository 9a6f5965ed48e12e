"""Data larger than memory, and wide sparse data.

Each measurement has a fresh process, so that its peak memory is its own.
"""

import json
import os
import sys
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.harness import Result, median_run, peak_megabytes, python, timed

ROWS, COLUMNS, FILES = 50_000_000, 20, 200
FIFTH = FILES // 5  # the files for logistic regression, and for the smaller of the two sizes
DOCUMENTS, WORDS, WORDS_IN_EACH = 200_000, 100_000, 100
MOST_GB = 2.0

NAMES = [f"x{position}" for position in range(COLUMNS)]
SLOPES = np.linspace(-0.5, 0.5, COLUMNS)


def write_file(folder: str, rows: int, number: int) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    rng = np.random.default_rng(number)
    X = rng.standard_normal((COLUMNS, rows))
    eta = np.einsum("j,jn->n", SLOPES, X)
    columns = dict(zip(NAMES, X, strict=True))
    columns |= {"y": eta + rng.standard_normal(rows), "label": eta > rng.logistic(size=rows)}
    pq.write_table(pa.table(columns), Path(folder, f"{number:04}.parquet"))


# What runs in the fresh processes


def _frame(folder: str, files: int) -> Any:
    import dask.dataframe as dd

    return dd.read_parquet([str(path) for path in sorted(Path(folder).iterdir())[:files]])


def _read(folder: str, files: int) -> dict[str, Any]:
    """Each file into a pandas frame, on the scheduler and the cores that a fit uses."""
    import dask

    def read(files: int) -> None:
        dask.compute(*map(dask.delayed(len), _frame(folder, files).to_delayed()))

    read(1)
    return {"seconds": timed(lambda: read(files))[0]}


def _fit(estimator: str, response: str, folder: str, files: int) -> dict[str, Any]:
    import bayeslin as bl
    from bayeslin.data.partitioned import PartitionedRows

    model = getattr(bl, estimator)(f"{response} ~ {' + '.join(NAMES)}", random_state=0)
    # Imports are not part of the reading either.
    model.set_params(method="map").fit(_frame(folder, 1)).set_params(method="sample")
    passes, reduce = [1], PartitionedRows.reduce

    def counting(*arguments: Any) -> Any:
        passes.append(1)
        return reduce(*arguments)

    PartitionedRows.reduce = counting  # type: ignore[method-assign,assignment]
    seconds, _ = timed(lambda: model.fit(_frame(folder, files)))
    # A quick wrong answer must not count. GDA's slopes, too, come close to the true ones.
    error = np.abs(model.coef_.ravel() - SLOPES).max()
    if error > 30 / np.sqrt(len(_frame(folder, files))) + 0.01:
        raise RuntimeError(f"{estimator} missed the true slopes by {error:.2g}")
    return {"seconds": seconds, "passes": len(passes), "engine": model.engine_}


def _text(documents: int, classes: int) -> dict[str, Any]:
    from scipy import sparse
    from sklearn.naive_bayes import MultinomialNB

    import bayeslin as bl

    rng = np.random.default_rng(0)
    # One word from each stretch of the vocabulary, so that a row's are distinct and in order.
    stretch = WORDS // WORDS_IN_EACH
    words = rng.integers(stretch, size=(documents, WORDS_IN_EACH), dtype=np.int32)
    words += np.arange(0, WORDS, stretch, dtype=np.int32)
    counts = rng.geometric(0.7, words.size).astype(float)
    ends = np.arange(0, words.size + 1, WORDS_IN_EACH, dtype=np.int32)
    X = sparse.csr_array((counts, words.ravel(), ends), (documents, WORDS))
    y = rng.integers(classes, size=documents)
    ours = median_run(lambda: bl.NaiveBayes(distribution="multinomial").fit(X, y).engine_, 5)[0]
    peak = peak_megabytes() / 1000
    return {
        "seconds": ours,
        "gb": peak,
        "peer": median_run(lambda: MultinomialNB().fit(X, y), 5)[0],
    }


JOBS: dict[str, Callable[..., dict[str, Any]]] = {
    "read": _read,
    "linear": partial(_fit, "LinearRegression", "y"),
    "GDA": partial(_fit, "GaussianDiscriminant", "label"),
    "logistic": partial(_fit, "LogisticRegression", "label"),
    "text": _text,
}


def _run(job: str, *arguments: Any) -> dict[str, Any]:
    return json.loads(python("-m", "benchmarks.scale", json.dumps([job, *arguments])))


# The results


def _time(work: str, ours: float, peer: float, peer_name: str, target: float) -> Result:
    return Result(work, "time", ours, peer, peer_name, "s", ours / peer, target, False)


def _memory(work: str, run: dict[str, Any], note: str = "") -> Result:
    gb = run["gb"]
    return Result(work, "peak memory", gb, MOST_GB, "the limit", "GB", gb / MOST_GB, 1, False, note)


def measure(shrink: int = 1) -> Iterator[Result]:
    """`shrink` divides the numbers of rows, but not the vocabulary, whose cost then dominates.

    At 1, the temporary folder takes about 10 GB.
    """
    each = ROWS // shrink // FILES
    with tempfile.TemporaryDirectory() as folder:
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            list(pool.map(partial(write_file, folder, each), range(FILES)))
        os.sync()  # or the first reader would also wait for the writes
        reading = min(_run("read", folder, FILES)["seconds"] for _ in range(3))
        for model in ("linear", "GDA"):
            work = f"{model} posterior, {each * FILES:,} x {COLUMNS} from Parquet"
            whole, fifth = _run(model, folder, FILES), _run(model, folder, FIFTH)
            yield _time(work, whole["seconds"], reading, "reading the files", 3)
            yield _memory(work, whole)
            peer = "5 times a fifth of the rows"
            yield _time(work, whole["seconds"], 5 * fifth["seconds"], peer, 1.25)
        run = _run("logistic", folder, FIFTH)
        note = f"{run['passes']} passes and one over the labels, {run['seconds']:.0f} s, "
        work = f"logistic posterior, {each * FIFTH:,} x {COLUMNS} from Parquet"
        yield _memory(work, run, note + run["engine"])
    for classes in (2, 20):
        run = _run("text", DOCUMENTS // shrink, classes)
        work = f"multinomial naive Bayes, {DOCUMENTS // shrink:,} x {WORDS:,}, {classes} classes"
        yield _time(work, run["seconds"], run["peer"], "scikit-learn", 2)
        yield _memory(work, run)


if __name__ == "__main__":
    job, *arguments = json.loads(sys.argv[1])
    measured = JOBS[job](*arguments)
    json.dump({"gb": peak_megabytes() / 1000} | measured, sys.stdout)
