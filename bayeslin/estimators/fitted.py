"""What every method of an estimator stands on."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from bayeslin import progress
from bayeslin.data.encoding import Encoding
from bayeslin.errors import OptionError, Unsupported
from bayeslin.fit import Fit
from bayeslin.parallel import single_threaded_blas


class Fitted(BaseEstimator):
    progress: bool | str
    _fit: Fit

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_fit")

    @contextmanager
    def _working(self, task: str) -> Iterator[None]:
        """Show progress, share the cores, and turn "does not apply" into the user's error."""
        try:
            with progress.showing(self.progress), single_threaded_blas():
                yield
        except Unsupported as why:
            raise OptionError(f"{task} is not available here: {why}.") from None

    @contextmanager
    def _using_fit(self, task: str) -> Iterator[Fit]:
        check_is_fitted(self)
        with self._working(task):
            yield self._fit

    def _adopt(self, fit: Fit) -> None:
        """Become this fit. Nothing here can fail half-way, so a failed fit leaves the old one."""
        posterior = fit.posterior
        self._replace_fitted(
            fit.model.encoding,
            **fit.model.attributes(fit.point),
            engine_=posterior.engine,
            prior_=dict(fit.model.priors),
            history_=np.zeros(0) if posterior.history is None else posterior.history,
            _fit=fit,
        )

    def _replace_fitted(self, encoding: Encoding, **attributes: Any) -> None:
        """Forget the last fit, and set these attributes and those that describe the data."""
        attributes["n_features_in_"] = encoding.n_features
        if encoding.feature_names is not None:
            attributes["feature_names_in_"] = np.array(encoding.feature_names, dtype=object)
        if encoding.classes is not None:
            attributes["classes_"] = encoding.classes
        for name in list(vars(self)):
            if name == "_fit" or (name.endswith("_") and name[0] != "_"):
                delattr(self, name)
        self.__dict__.update(attributes)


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
