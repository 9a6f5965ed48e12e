"""The one result that every engine returns."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from bayeslin.errors import Unsupported
from bayeslin.satterthwaite import Satterthwaite

type Params = Mapping[str, np.ndarray]  # each array's first axis runs over draws

MOST_PATH_CELLS = 2_000_000  # an optimiser's longer path is not kept
BY_HAND = "pymc"  # the engine of draws that the user sampled, under priors that we do not know
# What else that model may have changed, and why the fit then keeps no training rows.
EDITS = {
    "rows": "your PyMC model changed them or added to them",
    "likelihood": "your PyMC model has another likelihood",
}


@dataclass(frozen=True)
class Point:
    """A point estimate, and its uncertainty where it has any."""

    values: Params  # one draw
    # Standard errors, in the shapes of `values`.
    errors: Params | None = None
    # Or a square root of the covariance: values + Σⱼ zⱼ deviations[j], with z standard normal.
    deviations: Params | None = None
    satterthwaite: Satterthwaite | None = None  # how uncertain those are themselves
    history: np.ndarray | None = None  # the loss at each iteration
    path: np.ndarray | None = None  # the coefficients at each, intercept first
    rule: str = ""  # the name of the model's own algorithm, if it is not a closed form
    convergence_warnings: tuple[str, ...] = ()


@dataclass(frozen=True)
class Posterior:
    method: str
    engine: str
    shape: tuple[int, int]  # chains, draws
    # Chain after chain along the first axis. Empty when exact draws are too large to keep;
    # `seed` then makes them on demand.
    draws: Params
    seed: int = 0
    independent: bool = False
    errors: Params | None = None
    deviations: Params | None = None
    satterthwaite: Satterthwaite | None = None
    log_likelihood: float | None = None  # of an MLE, kept for when its rows are gone
    history: np.ndarray | None = None
    path: np.ndarray | None = None
    stopped_short: bool = False  # an optimiser ended before its optimum
    # False for a fit saved in format 1 or 2, whose draws on demand came from NumPy's own stream.
    frozen_stream: bool = True
    sample_stats: Params = field(default_factory=dict)
    reason: str = ""  # why this engine ran
    failed_checks: tuple[str, ...] = ()  # the checks on the chains that failed
    convergence_warnings: tuple[str, ...] = ()  # why the result may be wrong, each with a remedy
    # How many fits were pooled. That many `deviations` or `errors` come first, for their spread.
    imputations: int = 1
    edited: str = ""  # a key of `EDITS`, if the draws are by hand

    @classmethod
    def at(cls, point: Point, engine: str) -> Posterior:
        return cls(
            "map",
            engine,
            (1, 1),
            point.values,
            errors=point.errors,
            deviations=point.deviations,
            satterthwaite=point.satterthwaite,
            history=point.history,
            path=point.path,
            convergence_warnings=point.convergence_warnings,
        )

    @property
    def is_point(self) -> bool:
        return self.method == "map"

    @property
    def by_hand(self) -> bool:
        return self.engine == BY_HAND

    def require_our_priors(self) -> None:
        if self.by_hand:
            raise Unsupported("the priors are those of your own PyMC model, which is not kept")

    def require_our_likelihood(self, *, of_training_rows: bool = True) -> None:
        """That of new rows still holds if only the training rows were edited."""
        if self.edited == "likelihood":
            raise Unsupported(f"{EDITS[self.edited]}, which is not kept; do this in PyMC")
        if self.edited and of_training_rows:
            raise Unsupported(f"it needs the training rows, and {EDITS[self.edited]}")

    @property
    def size(self) -> int:
        return self.shape[0] * self.shape[1]

    def by_chain(self, values: np.ndarray) -> np.ndarray:
        """Split a first axis of draws into (chain, draw)."""
        return values.reshape(*self.shape, *values.shape[1:])


def count_draws(params: Params) -> int:
    return len(next(iter(params.values())))


def take_draws(params: Params, which: slice | np.ndarray) -> Params:
    return {name: values[which] for name, values in params.items()}
