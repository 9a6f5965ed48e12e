"""What an engine is handed, and what it must be."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, fields
from functools import cached_property, partial
from typing import Any, ClassVar

import numpy as np

from bayeslin.data.design import Rows
from bayeslin.declare.model import declare
from bayeslin.engines.declared import DeclaredTarget, FlatModel, rough_draws
from bayeslin.engines.optimise.bounded import within_bounds
from bayeslin.engines.optimise.mode import Mode
from bayeslin.engines.optimise.search import Modes, search
from bayeslin.engines.reparameterisation import reparameterised
from bayeslin.engines.targets import (
    has_normal_effects,
    is_profiled,
    mixed_model_of,
    target_of,
    why_no_target,
)
from bayeslin.engines.warp_u import WarpU
from bayeslin.errors import ConvergenceError, OptionError, Unsupported
from bayeslin.mixed.coupled import laplace_marginal
from bayeslin.mixed.model import MixedModel
from bayeslin.model import Model
from bayeslin.posterior import Params, Posterior
from bayeslin.protocols import Target
from bayeslin.regression.absorbed.profile import ProfileTarget
from bayeslin.regression.bent.bend import loosened
from bayeslin.regression.bent.mixed import BentRegression
from bayeslin.regression.bent.target import BentTarget
from bayeslin.regression.mixed import MixedRegression
from bayeslin.regression.record import Regression
from bayeslin.regression.restricted import restricted
from bayeslin.regression.separation import refuse_separation

_ROUGH_DRAWS = 1000
# For each type of option, the values that it takes.
_VALID: dict[str, tuple[Any, str]] = {
    "bool": (int | np.integer | np.bool_, "True or False"),
    "int": (int | np.integer, "a positive integer"),
    "float": (int | float | np.integer | np.floating, "a positive number"),
}


@dataclass
class Problem:
    """A model and its rows, with the work that several engines share done once."""

    model: Model
    rows: Rows
    method: str
    chains: int
    draws: int
    seed: int
    modes: Modes | None = field(default=None, init=False)  # from the first search that met several
    _own_modes: Modes | ConvergenceError | None = field(default=None, init=False)

    @cached_property
    def rng(self) -> np.random.Generator:
        return np.random.default_rng(self.seed)

    @cached_property
    def loose(self) -> Model:
        """Whose structure the samplers use. They bring back the priors that it leaves out."""
        return loosened(self.model) if self.method == "sample" else self.model

    @cached_property
    def target(self) -> Target:
        """The model's batched log density. A MAP takes no Jacobian."""
        model, target = self.model, target_of(self.loose, self.rows, jacobian=self.method != "map")
        if self.method != "sample" or isinstance(model.prior, str):
            return target
        if not isinstance(model, Regression):
            return target
        if isinstance(self.loose, Regression) and self.loose is not model:
            if self.loose.noise:  # whose own target bends the coefficients another way
                target = MixedRegression(self.loose, self.rows, jacobian=True).marginal()
            target = BentTarget(model, target)
        return within_bounds(target, model, jacobian=True)

    @cached_property
    def mixed_model(self) -> MixedModel:
        if isinstance(self.loose, Regression) and self.loose is not self.model:
            assert isinstance(self.model, Regression)
            return BentRegression(self.model, self.loose, self.rows)
        return mixed_model_of(self.model, self.rows, jacobian=self.method != "map")

    @property
    def _needs_laplace(self) -> bool:
        """Whether there are effects that must be integrated out, and cannot be exactly."""
        return has_normal_effects(self.loose) and bool(why_no_target(self.loose))

    @property
    def is_restricted(self) -> bool:
        """Whether the likelihood to maximise is REML's. Least squares only rescales its sigma."""
        if not isinstance(model := self.model, Regression):
            return False
        is_asked = model.is_restricted and self.method == "map"
        return is_asked and model.main.width > 0 and not model.is_plain_linear

    @cached_property
    def any_target(self) -> Target:
        """`target`; or else Laplace's approximation to it, or the declaration, which is slower."""
        target: Target
        try:
            if isinstance(self.model, Regression) and is_profiled(self.model):
                target = ProfileTarget(self.model, self.rows, jacobian=self.method != "map")
            else:
                target = laplace_marginal(self.mixed_model) if self._needs_laplace else self.target
        except Unsupported:
            if self.model.hierarchical:
                raise
            return DeclaredTarget(self.declaration, jacobian=self.method != "map")
        if self.method == "sample":  # the samplers take the mode in `target`'s own coordinates
            return target
        if self.is_restricted:
            assert isinstance(self.model, Regression)
            return restricted(self.model, target, target.start)
        return within_bounds(target, self.model, jacobian=self.method != "map")

    @cached_property
    def declaration(self) -> FlatModel:
        model = self.model
        declared = declare(model, None if model.sufficient else self.rows.in_memory())
        rough = rough_draws(model, self.rows, partial(approximate, find=self.search))
        return FlatModel(declared, list(model.dims), rough)

    @property
    def why_no_target(self) -> str | None:
        if why := why_no_target(self.loose):
            return why
        is_marginal = has_normal_effects(self.loose) and self.method != "map"
        return self.target.why_slow if is_marginal else None

    @property
    def why_no_mode(self) -> str | None:
        """The declaration stands in for a target only if it has a joint mode."""
        return self.why_no_target if self.model.hierarchical and not self._needs_laplace else None

    def search(self, target: Target, **options: Any) -> Modes:
        """Find the modes of any target. The user hears of those that the result leaves out."""
        modes = search(target, by_mass=self.method != "map", **options)
        if self.modes is None or (modes.has_local_modes and not self.modes.has_local_modes):
            self.modes = modes
        return modes

    def own_modes(self) -> Modes:
        """Of `any_target`."""
        if self._own_modes is None:
            try:
                self._own_modes = self.search(self.any_target)
            except ConvergenceError as error:
                self._own_modes = error
        if isinstance(self._own_modes, ConvergenceError):
            raise self._own_modes
        return self._own_modes

    def mode(self) -> Mode:
        """The best mode of `any_target`."""
        return self.own_modes().best

    @cached_property
    def unimodal(self) -> tuple[Target, Mode]:
        """A target with one mode, whose draws cover all those of `target`, and that mode."""
        target, modes = self.target, self.own_modes()
        if len(modes.found) == 1:
            return reparameterised(target, modes.best)
        warped = WarpU(modes, self.rng)
        return warped, warped.mode

    @property
    def may_trap_chains(self) -> bool:
        """Whether several modes were found, or may exist where no search is possible."""
        if self.modes is not None:
            return self.modes.is_multimodal
        return not self.why_no_target and bool(self.target.modes_meaning)

    def require_proper(self) -> None:
        """Look for separation, but only if Newton's method gives cause."""
        if not (isinstance(self.model, Regression) and self.model.has_flat_directions):
            return
        try:
            climbs = is_profiled(self.model) or (self._needs_laplace and self.method != "sample")
            if (climbs or self.target) and not self.mode().may_be_unbounded:
                return
        except (Unsupported, ConvergenceError):
            pass
        refuse_separation(self.model, self.rows)

    @property
    def working_shape(self) -> tuple[int, int]:
        """At least enough chains and draws for the diagnostics to mean something."""
        return max(self.chains, 4), max(self.draws, 1000)


def approximate(target: Target, find: Callable[[Target], Modes] = search) -> Params:
    """Draws from the normal at the best mode, or failing that from around the start."""
    noise = np.random.default_rng(0).standard_normal((_ROUGH_DRAWS, len(target.start)))
    try:
        mode = find(target).best
        return target.constrain(mode.theta + noise @ mode.root.T)
    except ConvergenceError:
        return target.constrain(target.start + 0.1 * noise)


@dataclass(frozen=True)
class Engine(ABC):
    name: ClassVar[str]
    method: ClassVar[str]
    merit: ClassVar[str]  # why `engine="auto"` settles on it
    covers_modes: ClassVar[bool] = False  # its draws visit each mode in proportion to its mass

    def __post_init__(self) -> None:
        for option in fields(self):
            value = getattr(self, option.name)
            kind = str(option.type).removesuffix(" | None")
            if value is None or kind not in _VALID:
                continue
            types, wanted = _VALID[kind]
            if not isinstance(value, types) or not (kind == "bool" or 0 < float(value) < np.inf):
                raise OptionError(
                    f"{type(self).__name__}({option.name}={value!r}) is not valid. Use {wanted}."
                )

    @property
    def needs_optimum(self) -> bool:
        """False if a result has meaning even where the density never turns down."""
        return True

    def obstacle(self, problem: Problem) -> str | None:
        """Why the engine cannot run this problem, as far as is known without running it."""
        return None

    @abstractmethod
    def run(self, problem: Problem) -> Posterior:
        """Raises `Unsupported`, with the reason, if running shows that it does not apply."""
