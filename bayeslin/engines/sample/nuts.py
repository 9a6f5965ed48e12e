"""NUTS on the PyMC declaration, through nutpie."""

from __future__ import annotations

import threading
from collections.abc import Hashable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayeslin import progress
from bayeslin.declare.model import as_reported
from bayeslin.engines.declared import FlatModel
from bayeslin.engines.problem import Engine, Problem
from bayeslin.engines.sample.driver import Run, Sampler, sample
from bayeslin.errors import ConvergenceError, LimitError, OptionError, Unsupported
from bayeslin.parallel import single_threaded_blas
from bayeslin.posterior import Posterior

_MOST_COMPILED = 16
# nutpie's statistics, under the names that ArviZ reads.
_STATS = {
    "diverging": "diverging",
    "energy": "energy",
    "n_steps": "n_steps",
    "step_size": "step_size",
    "lp": "logp",
    "acceptance_rate": "mean_tree_accept",
    "tree_depth": "depth",
    "reached_max_treedepth": "maxdepth_reached",
}

_compiled: dict[Hashable, Any] = {}
_compiling = threading.Lock()


@dataclass(frozen=True)
class NUTS(Engine):
    """The No-U-Turn Sampler, for any model and prior. Refits reuse the compiled model.

    Parameters
    ----------
    tune
        Warm-up iterations for each chain.
    target_accept
        Higher means smaller steps. By default 0.8, or 0.95 for hierarchical models.
    thin
        Iterations for each draw that is kept. By default, as many as the checks need.
    low_rank
        Adapt to correlations. By default, when they could not be removed beforehand.

    Examples
    --------
    >>> import bayeslin as bl
    >>> model = bl.LogisticRegression(engine=bl.engines.NUTS(target_accept=0.99))
    """

    tune: int = 500
    target_accept: float | None = None
    thin: int | None = None
    low_rank: bool | None = None

    name, method = "nuts", "sample"
    merit = "it can sample any declaration"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.target_accept is not None and self.target_accept >= 1:
            raise OptionError(f"NUTS(target_accept={self.target_accept}) must be below 1.")

    def obstacle(self, problem: Problem) -> str | None:
        try:
            if not problem.model.sufficient:
                problem.rows.in_memory()
        except Unsupported as why:
            return str(why)
        return None

    def run(self, problem: Problem) -> Posterior:
        progress.stage("Compiling the model")
        sampler = _Sampler(self, problem)
        # With several modes, a retry's clean diagnostics could replace a true warning.
        return sample(self.name, problem, sampler, self.thin or int(problem.may_trap_chains))


class _Sampler(Sampler):
    most_thin, retunings = 3, 1

    def __init__(self, options: NUTS, problem: Problem) -> None:
        self.problem, self.flat, self.tune = problem, problem.declaration, options.tune
        hierarchical, low_rank = problem.model.hierarchical, options.low_rank
        self.low_rank = (
            not (self.flat.is_decorrelated or hierarchical) if low_rank is None else low_rank
        )
        self.target_accept = options.target_accept or (0.95 if hierarchical else 0.8)
        self.compiled = _compile(self.flat)

    def retune(self) -> None:
        self.tune, self.thin = 2 * self.tune, self.most_thin
        self.target_accept = max(self.target_accept, 0.99)

    def run(self) -> Run:
        progress.stage("Sampling")
        (chains, draws), thin = self.problem.working_shape, int(self.thin)
        trace = _sample(
            self.compiled,
            chains=chains,
            draws=draws * thin,
            tune=self.tune,
            seed=int(self.problem.rng.integers(2**63)),
            target_accept=self.target_accept,
            adaptation="low_rank" if self.low_rank else "diag",
        )

        def kept(values: np.ndarray) -> np.ndarray:
            return values[:, ::thin].reshape(chains * draws, *values.shape[2:])

        params = {name: kept(trace["posterior"][name].to_numpy()) for name in self.flat.reported}
        found = trace["sample_stats"]
        stats = {name: kept(found[theirs].to_numpy()) for name, theirs in _STATS.items()}
        stats["diverging"] = found["diverging"].to_numpy().reshape(-1, thin).any(axis=1)
        return Run(as_reported(self.problem.model, params), stats)


def _sample(compiled: Any, **settings: Any) -> Any:
    import nutpie

    total = settings["chains"] * (settings["tune"] + settings["draws"])
    with single_threaded_blas() as cores, progress.counting(total) as report:
        # Not blocking, because nutpie would answer Ctrl-C with a partial trace.
        sampler = nutpie.sample(
            compiled,
            cores=cores,
            blocking=False,
            save_warmup=False,
            progress_bar=False,
            progress_callback=lambda chains: report(sum(c.finished_draws for c in chains)),
            **settings,
        )
        try:
            return sampler.wait()
        except RuntimeError as error:
            raise ConvergenceError(
                f"NUTS could not start ({str(error).splitlines()[0]}). Check that the priors allow "
                "the values that the data suggest."
            ) from error
        except KeyboardInterrupt:
            sampler.cancel()
            raise


def _whiten(flat: FlatModel) -> tuple[Any, dict[str, np.ndarray], Hashable]:
    """The model in whitened coordinates, its data by name, and a key for all the rest of it."""
    import pymc as pm
    import pytensor
    from pytensor.graph import graph_replace
    from pytensor.graph.traversal import graph_inputs

    fixed_lengths = {size for dim, size in flat.declared.dim_lengths.items() if dim != "row"}
    with pm.Model(model=None) as whitened:
        z = pm.Flat("z", shape=len(flat.centre))
        placeholder = z.type()
        graphs = flat.graphs(placeholder, jacobian=True)
        data: dict[str, np.ndarray] = {}
        swaps = {}
        for leaf in graph_inputs(graphs):
            if leaf in fixed_lengths:
                swaps[leaf] = pytensor.tensor.constant(leaf.get_value())
            elif (value := _swappable_value(leaf)) is not None:
                data[name := f"data_{len(data)}"] = value
                swaps[leaf] = pytensor.shared(value, name=name, shape=leaf.type.shape)
        density, *reported = graphs = graph_replace(graphs, swaps | {placeholder: z})
        pm.Potential("density", density)
        for name, graph in zip(flat.reported, reported, strict=True):
            pm.Deterministic(name, graph)

    # nutpie fixes the shapes of its outputs, which the graph does not show.
    lengths = [len(c or ()) for n, c in flat.declared.coords.items() if n != "row"]
    return whitened, data, (_structure(graphs), *flat.shapes, *lengths, *flat.reported)


def _swappable_value(leaf: Any) -> np.ndarray | None:
    """Of an input that may differ in a refit, by the rule in `declare/data.py`."""
    from pytensor.tensor import TensorConstant
    from pytensor.tensor.sharedvar import TensorSharedVariable

    if isinstance(leaf, TensorSharedVariable):
        return leaf.get_value(borrow=True)
    if isinstance(leaf, TensorConstant) and leaf.dtype == "float64":
        return leaf.data if leaf.ndim or hasattr(leaf.tag, "swappable") else None
    return None


def _compile(flat: FlatModel) -> Any:
    """The whitened model, compiled unless the same graph was compiled before."""
    import nutpie

    _require_compile_folder()
    whitened, data, key = _whiten(flat)
    with _compiling:
        if key not in _compiled:
            _compiled[key] = nutpie.compile_pymc_model(whitened)
            if len(_compiled) > _MOST_COMPILED:
                del _compiled[next(iter(_compiled))]
        compiled = _compiled[key]
    for name, value in data.items():
        with suppress(KeyError):  # the compiler drops data that the density does not need
            compiled = compiled.with_data(**{name: value})
    return compiled


def _require_compile_folder() -> None:
    import pytensor

    try:
        _ = pytensor.config.compiledir  # reading this makes the folder
    except ValueError as error:
        raise LimitError(
            f"NUTS compiles the model, and PyTensor has nowhere to write it ({error}). Start "
            "Python with PYTENSOR_FLAGS=base_compiledir=FOLDER, naming one that is writable."
        ) from error


def _structure(graphs: list[Any]) -> Hashable:
    """Equal for graphs that differ only in the values of their `pm.Data`."""
    from pytensor.graph import Constant
    from pytensor.graph.traversal import toposort

    numbers: dict[Any, int] = {}
    parts: list[Hashable] = []

    def number(variable: Any) -> int:
        if variable not in numbers:
            numbers[variable] = len(numbers)
            if variable.owner is None:
                constant = isinstance(variable, Constant)
                parts.append((variable.type, variable.signature() if constant else variable.name))
        return numbers[variable]

    for node in toposort(graphs):
        parts.append((node.op, *map(number, node.inputs + node.outputs)))
    outputs = tuple(map(number, graphs))
    return *parts, outputs
