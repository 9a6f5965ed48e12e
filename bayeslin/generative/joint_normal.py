"""Columns that are jointly normal given the class, with one covariance or one for each class."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

from bayeslin.data.moments import Moments
from bayeslin.generative import cells
from bayeslin.generative.covariance_priors import covariance_prior
from bayeslin.generative.densities import (
    JointNormals,
    cholesky,
    gram_root,
    inverse_wishart_roots,
    missing_patterns,
)
from bayeslin.generative.normal import reciprocal, variance_ratios
from bayeslin.generative.part import Setting, by_draw
from bayeslin.generative.scatter import ClassScatter
from bayeslin.posterior import Params
from bayeslin.priors import FLAT

_MOST_LISTED_ENTRIES = 5_000


class JointNormal(ClassScatter):
    distribution, by_column = "Normal", False

    def __init__(self, setting: Setting, moments: Sequence[Moments], *, shared: bool) -> None:
        super().__init__(setting, moments, shared=shared)
        matrix = ("feature", "other_feature")
        self.dims = {
            "means": ("class", "feature"),
            "covariance": matrix if shared else ("class", *matrix),
        }
        self.coords = {"class": list(setting.classes)} | dict.fromkeys(matrix, self.names)
        given = setting.given.get("covariance", FLAT if setting.flat else None)
        self.prior = covariance_prior(given, self)
        self.priors = {**self.priors, "covariance": self.prior.prior}
        self.conjugate = not self.others and self.prior.conjugate
        stacks = zip(self.scatter_root, self.pull[self.members], self.prior.root, strict=True)
        self.root_n = np.array([gram_root(stack) for stack in stacks])
        self.psi_n = self.root_n.mT @ self.root_n
        self.group_counts = self.counts[self.members].sum(axis=1)
        self.nu_n = self.prior.nu + self.group_counts - self.rows_per_mean * self.members.shape[1]
        # Of one variance, and of a new row's Student-t.
        self.dof = self.nu_n - self.width + 1
        self.lists_covariances = self.groups * len(self.names) ** 2 <= _MOST_LISTED_ENTRIES
        self.mode_divisor = self.nu_n + self.width + 1 + self.members.shape[1]  # n for the MLE

    def _report_covariance(self, standard: np.ndarray) -> np.ndarray:
        wide = self.widen(self.widen(standard * np.outer(self.scale, self.scale)).mT).mT
        return wide[:, 0] if self.shared else wide

    def _report(self, means: np.ndarray, covariance: np.ndarray) -> Params:
        return {
            "means": self.report_means(means),
            "covariance": self._report_covariance(covariance),
        }

    def covariance(self, params: Params) -> np.ndarray:
        """(draws, groups, d, d), in standard units."""
        wide = params["covariance"][:, None] if self.shared else params["covariance"]
        if self.width < len(self.names):
            wide = wide[..., self.active[:, None], self.active]
        return wide / np.outer(self.scale, self.scale)

    def mode(self) -> tuple[Params, Params]:
        divisor = self.mode_divisor[:, None, None]
        covariance = self.psi_n / divisor
        variances = np.diagonal(covariance, axis1=-2, axis2=-1)
        spread = np.sqrt((covariance**2 + variances[:, None] * variances[..., None]) / divisor)
        errors = {
            "means": self.widen(self.scale * np.sqrt(variances / self.kappa_n))[None],
            "covariance": self._report_covariance(spread[None]),
        }
        return self._report(self.mu_n[None], covariance[None]), errors

    def intervals(self, estimate: np.ndarray, sd: np.ndarray, prob: float) -> np.ndarray:
        classes, means = self.members.shape[1], self.mu.size
        dof, divisor = np.maximum(self.group_counts - classes, 1), np.maximum(self.group_counts, 1)
        if self.conjugate and self.prior.proper:
            dof, divisor = self.dof, self.mode_divisor
        ends = estimate + np.array([-sd, sd]) * special.ndtri((1 + prob) / 2)
        ends[:, :means] = self.mean_intervals(
            estimate[:means], sd[:means], prob, dof, dof / divisor
        )
        at = means + np.flatnonzero(np.tile(np.equal(*self._listed()), self.groups))
        kept = (dof / divisor).repeat(self.width)
        ends[:, at] = estimate[at] * variance_ratios(sd[at] / estimate[at], kept, prob)
        return ends

    def draws(self, count: int, rng: np.random.Generator) -> Params:
        roots = inverse_wishart_roots(self.nu_n, self.root_n, (count, self.groups), rng)
        noise = rng.standard_normal((count, *self.members.shape, self.width)) @ roots
        noise = noise.reshape(count, *self.mu.shape) / np.sqrt(self.kappa_n)
        return self._report(self.mu_n + noise, roots.mT @ roots)

    def mean(self) -> Params:
        covariance = self.psi_n * reciprocal(self.dof - 2)[:, None, None]
        return self._report(self.mu_n[None], covariance[None])

    def marginals(self, tails: tuple[float, float]) -> np.ndarray:
        """For the means and the variances alone: a covariance's quantiles have no closed form."""
        dof, psi = self.dof[:, None], np.diagonal(self.psi_n, axis1=-2, axis2=-1)
        mean = psi * reciprocal(dof - 2)
        ends = [psi / special.chdtri(dof, tail) for tail in tails]
        columns = (mean, mean * np.sqrt(2 * reciprocal(dof - 4)), *ends)
        variances = np.column_stack([(self.scale**2 * column).ravel() for column in columns])
        return np.vstack([self.mean_marginals(dof, psi, tails), variances])

    def _listed(self) -> tuple[np.ndarray, np.ndarray]:
        if not self.lists_covariances:
            return self.active, self.active
        first, second = np.triu_indices(self.width)
        return self.active[first], self.active[second]

    @property
    def parameter_count(self) -> int:
        return len(self.mean_labels()) + self.groups * self.width * (self.width + 1) // 2

    def labels(self) -> list[str]:
        owners = [""] if self.shared else [f"{k}, " for k in self.setting.classes]
        pairs = [f"{self.names[i]}, {self.names[j]}" for i, j in zip(*self._listed(), strict=True)]
        return self.mean_labels() + [f"covariance[{k}{pair}]" for k in owners for pair in pairs]

    def tabulate(self, params: Params) -> np.ndarray:
        listed = params["covariance"][..., *self._listed()]
        return np.hstack([by_draw(params["means"][..., self.active]), by_draw(listed)])

    def log_prior(self, params: Params) -> np.ndarray:
        covariance = self.covariance(params)
        total = self.prior.log_density(covariance) + self.log_prior_of_other_means(params)
        if self.kappa.any():
            gaps = (self.standard(params["means"]) - self.mu) * np.sqrt(self.kappa)
            normals = _marginal(gaps, covariance, np.array(self.plain, dtype=int))
            total += normals.log_density(np.zeros((1, len(self.plain))))[:, 0].sum(axis=1)
        return total

    def prior_influence(self) -> np.ndarray:
        """Judged by the means and variances, so zero for the entries off the diagonal."""
        added = (self.prior.root**2).sum(axis=1) + (self.pull[self.members] ** 2).sum(axis=1)
        means, variances = self.influences(
            self.prior.nu[:, None] - self.width + 1 + self.fitted_means,
            added,
            self.dof[:, None],
            np.diagonal(self.psi_n, axis1=-2, axis2=-1),
        )
        first, second = self._listed()
        return np.r_[means.ravel(), (self.widen(variances)[:, first] * (first == second)).ravel()]

    def log_density(self, params: Params, X: Any) -> np.ndarray:
        def factorise(known: np.ndarray) -> JointNormals:
            return _marginal(self.standard(params["means"]), self.covariance(params), known)

        values = self.standard(cells.dense(X))
        scores = np.empty((len(params["means"]), len(values), len(self.counts)))
        for rows, known in missing_patterns(values):
            if len(known) == self.width:
                normals = self.memo.get(params, lambda: factorise(np.arange(self.width)))
            else:
                normals = factorise(known)
            scores[:, rows] = normals.log_density(values[rows][:, known])
            scores[:, rows] -= np.log(self.scale[known]).sum()
        return scores

    @cached_property
    def _whole_predictive(self) -> JointNormals:
        return JointNormals(self.mu_n[None], self.psi_n[None])

    def predictive_shape(self, known: np.ndarray) -> JointNormals:
        """The posterior's `mu_n` and `psi_n` in these columns, as one draw."""
        if len(known) == self.width:
            return self._whole_predictive
        return _marginal(self.mu_n[None], self.psi_n[None], known)

    def predictive(self, X: Any) -> np.ndarray:
        values, stretch = self.standard(cells.dense(X)), 1 + 1 / self.kappa_n[:, 0]
        scores = np.empty((len(values), len(self.counts)))
        for rows, known in missing_patterns(values):
            shape = self.predictive_shape(known)
            student = shape.log_student(values[rows][:, known], self.dof, stretch)
            scores[rows] = student - np.log(self.scale[known]).sum()
        return scores

    def generate(self, params: Params, y: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        draw = np.arange(len(y))
        own = params["covariance"] if self.shared else params["covariance"][draw, y]
        factors = cholesky(own[:, self.active[:, None], self.active])
        noise = (factors @ rng.standard_normal((len(y), self.width, 1)))[..., 0]
        return params["means"][draw, y] + self.widen(noise)

    def linear_form(self, point: Params) -> tuple[np.ndarray, np.ndarray, list[str]] | None:
        if not self.shared:
            return None
        weights, constants = self.linear_scores(point)
        return self.widen(weights[0]), constants[0], self.names

    def linear_scores(self, params: Params) -> tuple[np.ndarray, np.ndarray]:
        """`linear_form` of the varying columns for every draw, under a shared covariance."""
        # Measured from the overall mean, so that columns far from zero keep their digits.
        normals = JointNormals(self.standard(params["means"]), self.covariance(params))
        weights = normals.means @ normals.whiten[:, 0] / self.scale
        return weights, -np.vecdot(normals.means, normals.means) / 2 - weights @ self.centre


def _marginal(means: np.ndarray, covariance: np.ndarray, columns: np.ndarray) -> JointNormals:
    if len(columns) < means.shape[-1]:
        means, covariance = means[..., columns], covariance[..., columns[:, None], columns]
    return JointNormals(means, covariance)
