"""What a regression's coefficients are called, how they are scaled and which priors they have."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse

from bayeslin.data.encoding import Encoding
from bayeslin.data.moments import Moments, Statistics
from bayeslin.errors import DataError, PriorError, Unsupported
from bayeslin.likelihoods.base import shown_names
from bayeslin.likelihoods.conditional.coefficient_priors import (
    CENTRED_INTERCEPT,
    chosen_keys,
    require_symmetric,
    slope_keys,
)
from bayeslin.likelihoods.conditional.family import Family
from bayeslin.posterior import Params
from bayeslin.priors import (
    FLAT,
    WEAK_WIDTH,
    Prior,
    PriorChoice,
    check_scalar_prior,
    given_priors,
    is_flat,
)


class Layout:
    """Coefficients "by score" are (scores, draws, width): any intercept, then the slopes."""

    def __init__(
        self,
        encoding: Encoding,
        family: Family,
        statistics: Statistics,
        choice: PriorChoice,
        other_keys: Sequence[str] = (),
    ) -> None:
        self.encoding, self.family, self.statistics = encoding, family, statistics
        self.choice = choice
        self.moments: Moments = statistics["moments"]  # the predictors, then the working response
        self.is_wide = self.moments.root.ndim == 1  # sparse, with no cross-products kept
        self.classes = [] if encoding.classes is None else encoding.classes.tolist()
        self.scores = family._scores(self.classes)
        self.column_scale = self.moments.scale[:-1]
        self.location, self.unit = family.weak_units(self.moments.mean[-1], self.moments.sd[-1])
        if not self.unit > 0:
            raise DataError(
                f"The response {encoding.response!r} is constant (or there is 1 sample only), so "
                "there is nothing to explain. Check the column."
            )
        self.parameters = family.parameters(self.unit)
        self.cutpoints = next((each for each in self.parameters if each.dim == "cutpoint"), None)
        self.has_intercept = encoding.intercept and self.cutpoints is None
        self.width = self.has_intercept + len(encoding.columns)

        own = [each.name for each in self.parameters]
        self.names = shown_names(encoding.columns, ["Intercept", "coef", *own, *other_keys])
        reaching = slope_keys(encoding, self.names)
        intercept_keys = ["Intercept", CENTRED_INTERCEPT] if self.has_intercept else []
        column_keys = [key for keys in reaching for key in keys[:-1]]
        self.given = given_priors(
            choice, [*intercept_keys, "coef", *own, *other_keys, *column_keys]
        )
        self.slope_keys = chosen_keys(self.given, reaching)
        self._check_given([*intercept_keys, *own])

        self.intercept_is_centred = "Intercept" not in self.given
        centres = self.has_intercept or (self.cutpoints and "cutpoints" not in self.given)
        self.centre = self.moments.mean[:-1] if centres else np.zeros(len(self.names))

    def _check_given(self, scalar_keys: Sequence[str]) -> None:
        if {"Intercept", CENTRED_INTERCEPT} <= self.given.keys():
            raise PriorError(f"Give a prior for 'Intercept' or {CENTRED_INTERCEPT!r}, not both.")
        for key, prior in self.given.items():
            if key in scalar_keys:
                check_scalar_prior(key, prior)
            if self.scores.basis is not None:
                require_symmetric(key, prior)

    # Priors

    def _prior(self, key: str | None, centre: float, unit: float) -> Prior:
        if key in self.given:
            return self.given[key]  # type: ignore[index]
        if self.choice in ("flat", "jeffreys"):
            return FLAT
        # A contrast of two zero-sum coefficients then has the prior that two classes would get.
        share = 1.0 if self.scores.basis is None else np.sqrt(0.5)
        return Prior("Normal", mu=centre, sigma=WEAK_WIDTH * share * unit)

    @cached_property
    def slope_priors(self) -> list[Prior]:
        units = (self.unit / self.column_scale).tolist()
        return [self._prior(key, 0, unit) for key, unit in zip(self.slope_keys, units, strict=True)]

    @property
    def _intercept_key(self) -> str:
        return CENTRED_INTERCEPT if self.intercept_is_centred else "Intercept"

    @cached_property
    def intercept_prior(self) -> Prior | None:
        if not self.has_intercept:
            return None
        return self._prior(self._intercept_key, self.location, self.unit)

    @cached_property
    def own_priors(self) -> Mapping[str, Prior]:
        presets = {"flat": FLAT, "jeffreys": Prior("Reciprocal")}
        preset = presets.get(self.choice) if isinstance(self.choice, str) else None
        return {p.name: self.given.get(p.name, preset or p.weak) for p in self.parameters}

    @cached_property
    def coefficient_priors(self) -> list[Prior]:
        first = [] if self.intercept_prior is None else [self.intercept_prior]
        return first + self.slope_priors

    @cached_property
    def priors(self) -> Mapping[str, Prior]:
        first = {} if self.intercept_prior is None else {self._intercept_key: self.intercept_prior}
        return {**first, **dict(zip(self.names, self.slope_priors, strict=True)), **self.own_priors}

    @cached_property
    def flat(self) -> np.ndarray:
        """Which coefficients nothing but the data can bound."""
        return np.array([is_flat(prior) for prior in self.coefficient_priors], dtype=bool)

    def as_priors_see(self, params: Params) -> Params:
        """With the intercept and cutpoints at the predictors' centre, if their priors are."""
        seen, shift = dict(params), params["coef"] @ self.centre
        if self.has_intercept and self.intercept_is_centred:
            seen["intercept"] = params["intercept"] + shift
        if self.cutpoints is not None:
            seen["cutpoints"] = params["cutpoints"] - shift[:, None]
        return seen

    @property
    def noise(self) -> float:
        """The stand-in for a residual sd: one row's information about eta, to the power -1/2."""
        if "class_counts" in self.statistics:
            shares = self.statistics["class_counts"] / self.moments.count
            return float(np.mean(shares * (1 - shares)) ** -0.5)
        given: dict[str, np.ndarray] = {"trials": np.ones(1)}
        given |= {each.name: np.full((1, 1), each.start or self.unit) for each in self.parameters}
        eta = np.full((1, 1), self.moments.mean[-1])
        typical = self.family.mean(eta, given)[0]
        return float(self.family.curvature(typical, eta, given).item() ** -0.5)

    # Names

    @property
    def coefficient_names(self) -> list[str]:
        return ["Intercept"] * self.has_intercept + self.names

    @property
    def coefficient_labels(self) -> list[str]:
        if not self.scores.several:
            return self.coefficient_names
        return [f"{s}: {name}" for s in self.scores.names for name in self.coefficient_names]

    @property
    def cutpoint_names(self) -> list[str]:
        return [f"{below}|{above}" for below, above in pairwise(self.classes)]

    @property
    def parameter_labels(self) -> list[str]:
        cutpoints = [f"cutpoint[{name}]" for name in self.cutpoint_names]
        return [
            label
            for each in self.parameters
            for label in (cutpoints if each is self.cutpoints else [each.name])
        ]

    # Arrays

    def centred(self, X: Any) -> np.ndarray:
        if sparse.issparse(X):
            raise Unsupported("the PyMC model needs dense predictors, and these are sparse")
        return X - self.centre

    def by_score(self, params: Params) -> np.ndarray:
        coefficients = params["coef"]
        if self.has_intercept:
            coefficients = np.concatenate([params["intercept"][..., None], coefficients], axis=-1)
        if not self.scores.several:
            return coefficients[None]
        return np.tensordot(self.scores.from_classes, coefficients, (1, 1))

    def reported(self, by_score: np.ndarray) -> dict[str, np.ndarray]:
        """The inverse of `by_score`."""
        values = by_score[0]
        if self.scores.several:
            values = np.tensordot(self.scores.to_classes, by_score, 1).swapaxes(0, 1)
        if not self.has_intercept:
            return {"coef": values}
        return {"intercept": values[..., 0].copy(), "coef": values[..., 1:].copy()}

    def project(self, by_score: np.ndarray, X: Any) -> np.ndarray:
        """The linear predictors as the family takes them."""
        slopes = by_score[..., int(self.has_intercept) :]
        flat = slopes.reshape(slopes.shape[0] * slopes.shape[1], slopes.shape[2])
        eta = (flat @ X.T).reshape(*slopes.shape[:2], X.shape[0])
        if self.has_intercept:
            eta += by_score[..., :1]
        return self.scores.squeezed(eta)
