"""What every method of an estimator stands on."""

from __future__ import annotations

import copy
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from bayeslin import progress
from bayeslin.data.encoding import Encoding
from bayeslin.data.extent import Extent
from bayeslin.decision import Decision
from bayeslin.errors import DataError, OptionError, Unsupported
from bayeslin.fit import Fit
from bayeslin.model import Model
from bayeslin.parallel import single_threaded_blas

NOT_YET = "The rows so far do not define a fit."
# The tasks that hold whatever the likelihood was. Each kind of plot answers for itself.
_OF_DRAWS_ALONE = ("summary", "table", "vcov", "hypothesis", "diagnose", "idata_", "plot", "save")


@dataclass(frozen=True)
class Waiting:
    """What stands in for a fit until the batches of `partial_fit` define one."""

    model: Model
    why: str
    dropped: int
    extent: Extent


class Fitted(BaseEstimator):
    progress: bool | str
    # For a subclass whose constructor does not take them.
    unseen: str = "error"
    weight_kind: str | None = None
    _fit: Fit
    _waiting: Waiting | None = None
    _fitted_parameters: Mapping[str, Any]  # `set_params` may change the others before `save`
    _decision = Decision()  # like a parameter, it outlasts cloning and refitting
    _calibrates = False  # and so does this

    def __sklearn_clone__(self) -> Self:
        clone = super().__sklearn_clone__()
        if self._decision != Decision():
            clone._decision = self._decision
        if self._calibrates:
            clone._calibrates = True
        return clone

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in super().__getstate__().items() if name != "_lock"}

    def _exclusively(self) -> threading.RLock:
        """The lock that makes fits of one estimator take turns. Copies get their own."""
        return self.__dict__.setdefault("_lock", threading.RLock())

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_fit")

    @contextmanager
    def _using_fit(self, task: str) -> Iterator[Fit]:
        fit = fit_of(self)
        with working(self, task):
            if task not in _OF_DRAWS_ALONE:
                fit.posterior.require_our_likelihood(of_training_rows=False)
            yield fit

    def _adopt(self, fit: Fit) -> None:
        """Become this fit. Nothing here can fail half-way, so a failed fit leaves the old one."""
        posterior = fit.posterior
        parameters = {
            name: copy.copy(value) if isinstance(value, dict) else value
            for name, value in self.get_params(deep=False).items()
        }
        if not isinstance(parameters["random_state"], Integral):
            parameters["random_state"] = None
        self._replace_fitted(
            fit.model.encoding,
            **_attributes(fit),
            engine_=posterior.engine,
            engine_reason_=posterior.reason,
            prior_={} if posterior.by_hand else dict(fit.model.priors),
            history_=np.zeros(0) if posterior.history is None else posterior.history,
            path_=np.zeros((0, 0)) if posterior.path is None else posterior.path,
            _fit=fit,
            _fitted_parameters=parameters,
            _decision=fit.decision,
            _calibrates=fit.calibration is not None,
            _waiting=None,
        )

    def _replace_fitted(self, encoding: Encoding, **attributes: Any) -> None:
        """Forget the last fit, and set these attributes and those that describe the data."""
        attributes["n_features_in_"] = encoding.n_features
        if encoding.feature_names is not None:
            attributes["feature_names_in_"] = np.array(encoding.feature_names, dtype=object)
        if encoding.classes is not None:
            attributes["classes_"] = encoding.classes[encoding.class_order]
            attributes["levels_"] = encoding.classes
        # The new ones go in first, so that a thread that is predicting never finds none.
        self.__dict__.update(attributes)
        for name in list(vars(self)):
            if name not in attributes and (
                name == "_fit" or (name.endswith("_") and name[0] != "_")
            ):
                delattr(self, name)


def _attributes(fit: Fit) -> dict[str, Any]:
    """The model's, with any row for each class in the order of `classes_`."""
    model = fit.model
    found = dict(model.attributes(fit.point))
    if fit.is_classifier:
        order = model.encoding.class_order
        names = {f"{name}_" for name, dims in model.dims.items() if dims[:1] == ("class",)}
        if model.generative and len(order) > 2:
            names |= {"coef_", "intercept_"}
        found |= {name: found[name][order] for name in names & found.keys()}
    return found


@contextmanager
def working(estimator: Fitted, task: str) -> Iterator[None]:
    """Show progress, share the cores, and turn "does not apply" into the user's error."""
    try:
        with progress.showing(estimator.progress), single_threaded_blas():
            yield
    except Unsupported as why:
        raise OptionError(f"{task} is not available here: {why}.") from None


def copy_with[E: Fitted](estimator: E, fit: Fit) -> E:
    """A copy that holds a fit derived from its own, and so made with the same parameters."""
    other = copy.copy(estimator)
    other._adopt(fit)
    other._fitted_parameters = estimator._fitted_parameters
    return other


def copy_that_calibrates[E: Fitted](estimator: E) -> E:
    other = copy.copy(estimator)
    other._calibrates = True
    return other


def parameters_of(estimator: Fitted) -> Mapping[str, Any]:
    """As they were when it was fitted."""
    return estimator._fitted_parameters


def fit_of(estimator: Fitted) -> Fit:
    """How the rest of the package reaches an estimator's fit."""
    if (waiting := estimator._waiting) is not None:
        raise DataError(f"{NOT_YET} {waiting.why} Add rows with partial_fit first.")
    check_is_fitted(estimator)
    return estimator._fit


def positive_integer(argument: str, value: object) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < 1:
        raise OptionError(f"{argument}={value!r} is not valid. Use a positive integer.")
    return int(value)


def seed_from(random_state: Any) -> int:
    """None gives a fresh seed; NumPy's global generator is never used."""
    if isinstance(random_state, np.random.RandomState):
        return int(random_state.randint(2**31))
    try:
        return int(np.random.default_rng(random_state).integers(2**63))
    except (TypeError, ValueError):
        raise OptionError(
            f"random_state={random_state!r} is not valid. Use a non-negative integer, a NumPy "
            "generator or None."
        ) from None
