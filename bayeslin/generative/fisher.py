"""Fisher's discriminant directions, as a function of the shared-covariance model's parameters."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np

from bayeslin.data.design import Design, Rows
from bayeslin.data.moments import Statistics
from bayeslin.errors import DataError, OptionError
from bayeslin.generative import cells
from bayeslin.generative.densities import JointNormals
from bayeslin.generative.gaussian import GaussianClasses, GaussianSpecification
from bayeslin.generative.part import by_draw, quoted
from bayeslin.posterior import Params, Point


@dataclass(frozen=True)
class FisherSpecification(GaussianSpecification):
    n_components: int | None = None

    def __post_init__(self) -> None:
        n_components = self.n_components
        whole = isinstance(n_components, Integral) and not isinstance(n_components, bool)
        if n_components is not None and not (whole and n_components >= 1):
            raise OptionError(
                f"n_components={n_components!r} is not valid. Use a positive integer, or None."
            )

    def build(self, statistics: Statistics) -> Fisher:
        return Fisher(self, statistics)


class Fisher(GaussianClasses):
    title = "Fisher discriminant"
    specification: FisherSpecification

    @property
    def components(self) -> int:
        classes, width = self.normal.mu.shape
        asked, most = self.specification.n_components, min(classes - 1, width)
        if asked is not None and asked > most:
            raise OptionError(
                f"n_components={asked} is too many: {classes} classes and {width} "
                f"varying columns give at most {most}."
            )
        return most if asked is None else int(asked)

    @property
    def dims(self) -> Mapping[str, tuple[str, ...]]:
        return {**super().dims, "directions": ("feature", "component")}

    @property
    def coords(self) -> Mapping[str, Sequence[Any]]:
        return {**super().coords, "component": [f"LD{i + 1}" for i in range(self.components)]}

    def check(self, method: str) -> None:
        if len(self.setting.classes) == 1:
            raise DataError(
                f"The rows have only 1 class, {quoted(self.setting.classes[0])}, and Fisher's "
                "directions separate 2 or more. GaussianDiscriminant fits a single Gaussian."
            )
        self.components  # noqa: B018  (refuses too many)
        super().check(method)

    def _solve(self, params: Params, *, full: bool = False) -> tuple[np.ndarray, np.ndarray]:
        """The generalised eigenvectors of between and within scatter, and their eigenvalues.

        The vectors are columns, in standard units and of any sign.
        """
        normals = JointNormals(self._centred_means(params), self.normal.covariance(params))
        between = np.sqrt(params["class_prior"])[..., None] * normals.means
        _, singular, axes = np.linalg.svd(between, full_matrices=full)
        return (axes @ normals.whiten[:, 0]).mT, singular**2

    def _centred_means(self, params: Params) -> np.ndarray:
        means = self.normal.standard(params["means"])
        return means - params["class_prior"][:, None] @ means

    @cached_property
    def _compass(self) -> np.ndarray:
        """A direction has the right sign if its product with its column here is positive."""
        mode = {**self.class_shares.mean(), **self.normal.mode()[0]}
        vectors = self._solve(mode)[0][0, :, : self.components]
        means = self._centred_means(mode)[0]
        vectors = np.where((means[-1] - means[0]) @ vectors < 0, -vectors, vectors)
        return self.normal.covariance(mode)[0, 0] @ vectors

    def directions(self, params: Params) -> np.ndarray:
        """(draws, features, components), each with unit variance within a class.

        At the mode the last class projects above the first, and draws follow the mode's signs.
        """
        vectors = self._solve(params)[0][..., : self.components]
        agree = (vectors * self._compass).sum(axis=1, keepdims=True) >= 0
        return self._report(np.where(agree, vectors, -vectors))

    def _report(self, vectors: np.ndarray) -> np.ndarray:
        return self.normal.widen(vectors.mT / self.normal.scale).mT

    def project(self, point: Params, rows: Design) -> np.ndarray:
        """(rows, components), measured from the mean of the classes weighted by their shares."""
        normal = self.normal
        origin = point["class_prior"][0] @ normal.standard(point["means"][0])
        centred = (normal.standard(cells.dense(rows.X)) - origin) * normal.scale
        return centred @ self.directions(point)[0, normal.active]

    def complete(self, params: Params, rows: Rows, rng: np.random.Generator | None) -> Params:
        return self._with_directions(params)

    def _with_directions(self, params: Params) -> Params:
        if "directions" in params:
            return params
        return {**params, "directions": self.directions(params)}

    def closed_form(self, rows: Rows) -> Point:
        point = super().closed_form(rows)
        errors = {**(point.errors or {}), "directions": self._direction_errors(point.values)}
        return Point(self._with_directions(point.values), errors=errors)

    def _direction_errors(self, point: Params) -> np.ndarray:
        """The delta method, in the basis where the covariance is I and the between diagonal."""
        (basis,), (nonzero,) = self._solve(point, full=True)
        values = np.pad(nonzero, (0, len(basis) - len(nonzero)))
        means = self._centred_means(point)[0] @ basis
        variances = np.empty((len(basis), self.components))
        for i in range(self.components):
            gaps = values[i] - values
            gaps[i] = np.inf
            if (np.abs(gaps) <= 1e-14 * values[0]).any():
                variances[:, i] = np.inf  # tied directions can turn freely
                continue
            turns = basis / gaps
            from_moments = turns**2 @ (values + values[i] + values[i] ** 2)
            from_shares = (turns @ means.T) ** 2 @ (point["class_prior"][0] * means[:, i] ** 2)
            variances[:, i] = basis[:, i] ** 2 / 2 + from_moments + from_shares
        return self._report(np.sqrt(variances / self.statistics["count"])[None])

    def posterior_mean(self) -> Params:
        return self._with_directions(super().posterior_mean())

    @property
    def has_marginals(self) -> bool:
        return False  # the directions' quantiles have no closed form

    @cached_property
    def labels(self) -> Sequence[str]:
        names, components = self.normal.active_names, self.coords["component"]
        own = [f"directions[{name}, {component}]" for component in components for name in names]
        return own + [label for part in self.parts for label in part.labels()]

    def tabulate(self, params: Params) -> np.ndarray:
        directions = self._with_directions(params)["directions"][:, self.normal.active]
        return np.hstack([by_draw(directions.mT), super().tabulate(params)])

    def attributes(self, point: Params) -> Mapping[str, Any]:
        values = self._solve(point)[1][0]
        return {
            **super().attributes(point),
            "scalings_": self.directions(point)[0],
            "explained_variance_ratio_": values[: self.components] / (values.sum() or 1),
        }
