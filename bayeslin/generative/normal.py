"""What normal columns share, whatever their covariance: the units, and the class means.

The mathematics runs on standardised columns. A column that is constant over all the rows tells
nothing about the class, so it is left out, and reported with its value and no variance.
"""

from __future__ import annotations

import operator
from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np
from scipy import special

from bayeslin.data.moments import Moments
from bayeslin.errors import DataError, PriorError, warn
from bayeslin.generative.borrowing import ratio
from bayeslin.generative.part import Features, Setting, log_prior_of_columns, quoted
from bayeslin.generative.shares import numbers
from bayeslin.generative.weak_priors import WeakPriors
from bayeslin.posterior import Params
from bayeslin.priors import FLAT, Prior, check_scalar_prior, is_flat

_CONJUGATE = "ConjugateNormal"
_SMALLEST_SD, _LARGEST_SD = 1e-140, 1e140


def with_defaults(key: str, prior: Prior, **defaults: Any) -> Prior:
    """A conjugate prior, with these numbers for the arguments that it leaves out.

    An argument whose default is None may be left out altogether.
    """
    for argument in sorted(prior.parameters.keys() - defaults.keys()):
        raise PriorError(
            f"The {prior.distribution} prior for {key!r} has no argument {argument!r}. "
            f"It takes {' and '.join(defaults)}."
        )
    filled = {name: value for name, value in defaults.items() if value is not None}
    return Prior(prior.distribution, **filled | prior.parameters)


class NormalFeatures(Features):
    """Columns that are normal given the class, with means ~ Normal(mu, covariance / kappa)."""

    def __init__(
        self,
        setting: Setting,
        positions: np.ndarray,
        moments: Sequence[Moments],
        *,
        shared: bool = False,
    ) -> None:
        super().__init__(setting, positions)
        self.moments = moments
        self.total: Moments = reduce(operator.add, moments)
        self.active = np.flatnonzero((self.total.sd != 0) | (self.total.shift != 0))
        self.active_names = [self.names[column] for column in self.active]
        self.centre = self.total.mean[self.active]
        self.scale = self.total.sd[self.active]
        for column in np.flatnonzero(~((self.scale > _SMALLEST_SD) & (self.scale < _LARGEST_SD))):
            raise DataError(
                f"Column {quoted(self.active_names[column])} is on so extreme a scale that its "
                "variance cannot be held as a number. Change its units."
            )
        # Any unit serves for the priors of a column that is left out.
        self.units = np.ones(len(positions))
        self.units[self.active] = self.scale
        self.counts = np.array([each.count for each in moments])
        averages = np.array([each.mean_from(self.total.mean) for each in moments])
        self.averages = np.where(self.counts[:, None] > 0, averages[:, self.active], 0) / self.scale
        self.weak = WeakPriors(moments, self.total, self.units, shared=shared)
        self._read_means_prior()
        # The conjugate update. `pull` is the root of what the prior's centre adds to the scatter.
        self.kappa_n = self.kappa + self.counts[:, None]
        trust = ratio(self.counts[:, None], self.kappa_n)
        self.mu_n = self.averages + (1 - trust) * (self.mu - self.averages)
        self.pull = np.sqrt(self.kappa * trust) * (self.averages - self.mu)

    def _read_means_prior(self) -> None:
        setting = self.setting
        general = setting.given.get("means") or (FLAT if setting.flat else self.weak.means())
        tied = general.distribution == _CONJUGATE
        if tied and general.parameters.keys() != {"mu", "kappa"}:
            general = with_defaults("means", general, mu=self.total.mean, kappa=1)
        stand_in = general if tied else self.weak.own_means()
        mu = numbers("means", stand_in, "mu", (len(self.counts), len(self.positions)))
        self.mu = self.standard(mu)
        self.kappa = self._read_kappa(stand_in)
        priors = {"means": general}
        members = setting.columns_by_key(self.positions[self.active], "means")
        for key in members.keys() - {"means"}:
            if setting.given[key].distribution == _CONJUGATE:
                raise PriorError(
                    f"ConjugateNormal covers all the columns, so it cannot apply to {key!r}. "
                    "Give it under 'means', with one mu for each column."
                )
        priors |= {key: setting.given[key] for key in members if key != "means"}
        self.priors = priors
        # The columns under the conjugate or flat prior, and those under each other prior.
        self.plain = members.pop("means", []) if tied or is_flat(general) else []
        self.others = [(priors[key], columns) for key, columns in members.items()]
        for key in members:
            check_scalar_prior(key, priors[key])
        if is_flat(general):
            self.kappa = np.zeros((len(self.counts), 1))
        self.proper_means = not any(map(is_flat, priors.values()))
        self.means_are_weak = not setting.flat and "means" not in setting.asked
        # Integrating a mean out costs one row, unless its prior scales with the covariance.
        self.rows_per_mean = 1 if is_flat(general) else 0

    def _read_kappa(self, prior: Prior) -> np.ndarray:
        """(classes, 1); or (classes, varying columns) if those are independent and differ in it."""
        classes, independent = len(self.counts), self.total.root.ndim == 1
        if independent and np.ndim(prior.parameters["kappa"]) == 2:
            shape = (classes, len(self.positions))
            return numbers("means", prior, "kappa", shape, positive=True)[:, self.active]
        return numbers("means", prior, "kappa", (classes,), positive=True)[:, None]

    def standard(self, values: np.ndarray) -> np.ndarray:
        """The varying columns, along a last axis, in standard units."""
        varying = values if len(self.active) == values.shape[-1] else values[..., self.active]
        return (varying - self.centre) / self.scale

    def report_means(self, standard: np.ndarray) -> np.ndarray:
        means = self.widen(standard * self.scale)
        means += self.total.mean
        return means

    def widen(self, values: np.ndarray) -> np.ndarray:
        """Put zeros along the last axis for the constant columns."""
        if len(self.active) == len(self.positions):
            return values
        wide = np.zeros((*values.shape[:-1], len(self.positions)))
        wide[..., self.active] = values
        return wide

    def log_prior_of_other_means(self, params: Params) -> np.ndarray:
        return log_prior_of_columns(self.others, params["means"][..., self.active])

    def check(self, method: str) -> None:
        if len(self.active) and not self.proper_means and not self.counts.all():
            raise PriorError(
                f"Class {quoted(self.setting.classes[int(self.counts.argmin())])} has no rows, so "
                "a flat prior leaves its means undefined. Add rows, or give 'means' a proper prior."
            )

    def warn_of_infinite_mean(self, what: str) -> None:
        warn(
            f"Use prior='weak'. With so few rows the posterior of {what} has no finite mean, so "
            "its estimate and sd mean nothing, though its intervals hold."
        )

    def mean_labels(self) -> list[str]:
        return [f"means[{k}, {name}]" for k in self.setting.classes for name in self.active_names]

    def mean_marginals(
        self, dof: np.ndarray, psi: np.ndarray, tails: tuple[float, float]
    ) -> np.ndarray:
        """The means' Student-t marginals, if each variance is psi / χ²(dof)."""
        centre = self.centre + self.scale * self.mu_n
        spread = self.scale * np.sqrt(psi / self.kappa_n)
        sd = spread * np.sqrt(reciprocal(dof - 2))
        ends = [centre + spread / np.sqrt(dof) * special.stdtrit(dof, tail) for tail in tails]
        return np.column_stack([column.ravel() for column in (centre, sd, *ends)])

    def mean_intervals(
        self, estimate: np.ndarray, sd: np.ndarray, prob: float, dof: np.ndarray, kept: np.ndarray
    ) -> np.ndarray:
        """Student's, if each group's variance has `dof`, which is this share of its divisor."""
        reach = special.stdtrit(dof, (1 + prob) / 2) / np.sqrt(kept)
        reach = sd * np.broadcast_to(reach[:, None], self.mu.shape).ravel()
        return np.array([estimate - reach, estimate + reach])

    def influences(
        self, prior_dof: np.ndarray, prior_psi: np.ndarray, dof: np.ndarray, psi: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """`prior_influence` for the means and for the variances, each of which is psi / χ²(dof).

        A prior that is centred on the data narrows a variance without moving it, so its degrees
        of freedom beside the data's count too.
        """
        pulled = self.kappa / (self.kappa_n + self.kappa) * (self.mu - self.mu_n)
        means = np.abs(pulled) / np.sqrt(psi / dof / self.kappa_n)
        prior_dof = np.maximum(prior_dof, 0)
        shift = np.log1p(prior_psi / psi) - np.log1p(prior_dof / dof)
        narrowing = 2 * prior_dof / np.maximum(dof - prior_dof, 1)
        return means, np.maximum(np.abs(shift) * np.sqrt(dof / 2), narrowing)


def variance_ratios(errors: np.ndarray, kept: np.ndarray, prob: float) -> np.ndarray:
    """(2, ...): the ends of a χ² interval over its estimate, from relative standard errors."""
    # An error other than the textbook's, as after pooling, counts as other rows.
    divisor, tails = 2 / errors**2, np.array([[1 - prob], [1 + prob]]) / 2
    return divisor / special.chdtri(kept * divisor, tails)


def reciprocal(values: np.ndarray) -> np.ndarray:
    """Infinite unless positive, as the moments of a heavy-tailed distribution are."""
    return np.divide(1, values, out=np.full(np.shape(values), np.inf), where=values > 0)
