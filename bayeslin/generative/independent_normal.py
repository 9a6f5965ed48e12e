"""Normal columns that are independent given the class, each with its own mean and sd."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse, special

from bayeslin.data.moments import Moments
from bayeslin.errors import DataError, PriorError
from bayeslin.generative import cells
from bayeslin.generative.cumulants import IndependentFeatures, log_gamma_cumulants
from bayeslin.generative.densities import IndependentNormals, independent_students
from bayeslin.generative.normal import (
    NormalFeatures,
    reciprocal,
    variance_ratios,
    with_defaults,
)
from bayeslin.generative.part import Setting, by_draw, quoted
from bayeslin.generative.shares import numbers
from bayeslin.posterior import Params
from bayeslin.priors import (
    FLAT,
    Prior,
    check_scalar_prior,
    cut_to,
    is_flat,
    log_density_function,
)


class IndependentNormal(NormalFeatures, IndependentFeatures):
    """The conjugate prior of each sd is InverseChi: sigma² = psi / χ²(nu)."""

    distribution = "Normal"

    def __init__(self, setting: Setting, positions: np.ndarray, moments: Sequence[Moments]) -> None:
        super().__init__(setting, positions, moments)
        self.dims = dict.fromkeys(("means", "sigma"), ("class", "feature"))
        self.coords = {"class": list(setting.classes), "feature": self.names}
        prior = setting.given.get("sigma") or (FLAT if setting.flat else self.weak.sigma())
        self.inverse_chi = prior.distribution == "InverseChi"
        partial = self.inverse_chi and prior.parameters.keys() != {"nu", "psi"}
        self.prior = self._completed(prior) if partial else prior
        self.priors = {**self.priors, "sigma": self.prior}
        self.conjugate = not self.others and (self.inverse_chi or is_flat(prior))
        if is_flat(prior):
            self.nu, self.psi = np.full((len(moments), 1), -1.0), np.zeros(self.mu.shape)
        else:
            if not self.inverse_chi:
                check_scalar_prior("sigma", prior)
                self.priors = {**self.priors, "sigma": cut_to("positive", prior, "sigma")}
            stand_in = self.prior if self.inverse_chi else self.weak.sigma()
            self.nu = numbers("sigma", stand_in, "nu", (len(moments),), positive=True)[:, None]
            psi = numbers("sigma", stand_in, "psi", (len(moments), len(positions)), positive=True)
            self.psi = psi[:, self.active] / self.scale**2
        self.scatter = (np.array([each.root[self.active] for each in moments]) / self.scale) ** 2
        self.psi_n = self.psi + self.scatter + self.pull**2
        self.nu_n = self.nu + self.counts[:, None] - self.rows_per_mean

    def _completed(self, prior: Prior) -> Prior:
        with_nu = with_defaults("sigma", prior, nu=3, psi=None)
        nu = numbers("sigma", with_nu, "nu", self.counts.shape, positive=True)
        psi = self.weak.scale(nu)
        return with_defaults("sigma", with_nu, nu=None, psi=psi[0] if len(psi) == 1 else psi)

    def check(self, method: str) -> None:
        super().check(method)
        if not len(self.active) or self.inverse_chi:
            return
        classes = self.setting.classes
        # Only a prior that vanishes at zero could tame a class in which a column does not vary.
        if self.prior.distribution not in ("InverseGamma", "LogNormal"):
            squares = self.scatter + (0 if self.others else self.pull**2)
            for k, column in np.argwhere((squares == 0) & (self.counts[:, None] > 0))[:1]:
                raise DataError(
                    f"Column {quoted(self.active_names[column])} does not vary within class "
                    f"{quoted(classes[k])}, so its sd there collapses to 0 under the prior "
                    f"{self.prior}. Use prior='weak', or drop the column."
                )
        if is_flat(self.prior) or self.prior.distribution == "Reciprocal":
            k = int(self.counts.argmin())
            lost = is_flat(self.prior) + (1 if self.others else self.rows_per_mean)
            needed = 0 if method == "map" else lost
            if self.counts[k] <= needed:
                raise PriorError(
                    f"The prior {self.prior} on sigma needs more than {needed} rows in each "
                    f"class, and class {quoted(classes[k])} has {self.counts[k]:g}. "
                    "Use prior='weak'."
                )
            if method != "map" and self.counts[k] <= needed + 1:
                self.warn_of_infinite_mean(f"sigma in class {quoted(classes[k])}")

    def _report(self, means: np.ndarray, sigma: np.ndarray) -> Params:
        return {"means": self.report_means(means), "sigma": self.widen(sigma * self.scale)}

    def _sigma(self, params: Params) -> np.ndarray:
        return params["sigma"][..., self.active] / self.scale

    def mode(self) -> tuple[Params, Params]:
        divisor = self.nu_n + 2
        sigma = np.sqrt(self.psi_n / divisor)[None]
        errors = {
            "means": self.widen(self.scale * sigma / np.sqrt(self.kappa_n)),
            "sigma": self.widen(self.scale * sigma / np.sqrt(2 * divisor)),
        }
        return self._report(self.mu_n[None], sigma), errors

    def intervals(self, estimate: np.ndarray, sd: np.ndarray, prob: float) -> np.ndarray:
        dof, divisor = np.maximum(self.counts - 1, 1), np.maximum(self.counts, 1)
        if self.conjugate and self.inverse_chi:
            dof, divisor = self.nu_n[:, 0], self.nu_n[:, 0] + 2
        (means, sigma), (of_means, of_sigma) = np.split(estimate, 2), np.split(sd, 2)
        ratios = variance_ratios(
            2 * of_sigma / sigma, (dof / divisor).repeat(len(self.active)), prob
        )
        return np.hstack(
            [
                self.mean_intervals(means, of_means, prob, dof, dof / divisor),
                sigma * np.sqrt(ratios),
            ]
        )

    def draws(self, count: int, rng: np.random.Generator) -> Params:
        shape = (count, *self.mu.shape)
        sigma = np.sqrt(self.psi_n / rng.chisquare(self.nu_n, shape))
        means = self.mu_n + sigma / np.sqrt(self.kappa_n) * rng.standard_normal(shape)
        return self._report(means, sigma)

    def _mean_sigma(self) -> np.ndarray:
        ratio = reciprocal(special.poch(np.maximum(self.nu_n - 1, 0) / 2, 0.5))
        return np.sqrt(self.psi_n / 2) * ratio

    def mean(self) -> Params:
        return self._report(self.mu_n[None], self._mean_sigma()[None])

    def marginals(self, tails: tuple[float, float]) -> np.ndarray:
        mean = self._mean_sigma()
        second = self.psi_n * reciprocal(self.nu_n - 2)
        sd = np.sqrt(np.maximum(second - np.where(np.isfinite(second), mean, 0) ** 2, 0))
        ends = [np.sqrt(self.psi_n / special.chdtri(self.nu_n, tail)) for tail in tails]
        sigma = np.column_stack([(self.scale * column).ravel() for column in (mean, sd, *ends)])
        return np.vstack([self.mean_marginals(self.nu_n, self.psi_n, tails), sigma])

    def labels(self) -> list[str]:
        means = self.mean_labels()
        return means + ["sigma" + label.removeprefix("means") for label in means]

    def tabulate(self, params: Params) -> np.ndarray:
        return np.hstack([by_draw(params[name][..., self.active]) for name in self.dims])

    def log_prior(self, params: Params) -> np.ndarray:
        sigma = self._sigma(params)
        if self.inverse_chi:
            densities = -(self.nu + 1) * np.log(sigma) - self.psi / (2 * sigma**2)
        else:
            densities = log_density_function(self.prior)(sigma * self.scale)
        total = by_draw(densities).sum(axis=1) + self.log_prior_of_other_means(params)
        if self.kappa.any():
            gaps = (self.standard(params["means"]) - self.mu) / sigma
            each = np.log(sigma) + self.kappa / 2 * gaps**2
            total -= by_draw(each[..., self.plain]).sum(axis=1)
        return total

    def prior_influence(self) -> np.ndarray:
        found = self.influences(self.nu, self.psi + self.pull**2, self.nu_n, self.psi_n)
        return np.ravel(found)

    def log_density(self, params: Params, X: Any) -> np.ndarray:
        is_sparse = sparse.issparse(X)

        def prepare() -> IndependentNormals:
            means, sigma = (params[name][..., self.active] for name in self.dims)
            return IndependentNormals(means, sigma, None if is_sparse else self.centre)

        normals = self.memo.get(params, prepare, is_sparse)
        return normals.log_density(cells.columns_of(X, self.active))

    def predictive(self, X: Any) -> np.ndarray:
        spread = self.scale * np.sqrt(self.psi_n * (1 + 1 / self.kappa_n))
        X = cells.columns_of(X, self.active)
        return independent_students(X, self.nu_n[:, 0], self.centre, self.scale * self.mu_n, spread)

    def cell_cumulants(self, values: np.ndarray, columns: np.ndarray, seen: int) -> np.ndarray:
        """The derivatives, at t = `seen`, of the log of the posterior mean of density ** t."""
        varying = np.isin(columns, self.active)
        at = np.searchsorted(self.active, columns[varying])
        gaps = (values[varying] - self.centre[at]) / self.scale[at] - self.mu_n[:, at]
        kappa = self.kappa_n if self.kappa_n.shape[1] == 1 else self.kappa_n[:, at]
        half, rows = (self.nu_n + seen) / 2, kappa + seen
        squares = gaps**2 * kappa / rows
        psi = self.psi_n[:, at] + seen * squares
        # Those of log psi.
        first = squares * kappa / rows / psi
        second = -first * (2 / rows + first)
        third = first * (6 / rows**2 + 6 * first / rows + 2 * first**2)
        gamma = log_gamma_cumulants(half)
        found = np.zeros((3, len(self.counts), len(values)))
        found[..., varying] = [
            (gamma[0] - 1 / rows - np.log(psi)) / 2 - half * first,
            gamma[1] / 4 + 1 / (2 * rows**2) - first - half * second,
            gamma[2] / 8 - 1 / rows**3 - 1.5 * second - half * third,
        ]
        return found

    def generate(self, params: Params, y: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        means, sigma = (params[name][np.arange(len(y)), y] for name in self.dims)
        return means + sigma * rng.standard_normal(means.shape)

    def linear_form(self, point: Params) -> tuple[np.ndarray, np.ndarray, list[str]]:
        means, sigma = (point[name][0][:, self.active] for name in self.dims)
        weights = np.hstack([self.widen(means / sigma**2), self.widen(-0.5 / sigma**2)])
        constant = -(np.log(sigma) + 0.5 * (means / sigma) ** 2).sum(axis=1)
        return weights, constant, self.names + [f"{name}^2" for name in self.names]
