"""The default priors of normal columns, which follow from the sufficient statistics alone.

All numbers here are in the columns' own units, as a user would give them.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import scipy
from scipy import linalg, special

from bayeslin.data.moments import Moments
from bayeslin.generative.borrowing import (
    borrowed_means,
    borrowed_variances,
    crowding,
    likeness,
    of_others,
    ratio,
)
from bayeslin.generative.left_out import pull
from bayeslin.priors import Prior, one_if_equal

# In rows. Enough to make the prior proper, and too little to move or narrow a mean.
_MEAN_WEIGHT = 0.01
# With fewer degrees of freedom in all, a tiny class's variance would have no stable mean.
_FEWEST_DOF = 4
_TAIL = 0.05
# A prior centred on the data narrows the intervals by its share of the degrees of freedom.
_HARMLESS_SHARE = 0.05
_NEGLIGIBLE_SHARE = 1e-10
_ROWS_TO_SEE_ALL = 15  # for each column. With more, its share is harmless in every direction


class WeakPriors:
    """Scaled to the spread within the classes, so the distance between them has no say."""

    def __init__(
        self, moments: Sequence[Moments], total: Moments, units: np.ndarray, *, shared: bool
    ) -> None:
        self.shared = shared  # whether the classes have one covariance
        self.moments = moments
        self.total = total
        self.units = units
        self.counts = np.array([each.count for each in moments])
        self.dof = np.maximum(self.counts - 1, 0)
        self.centres = np.array([(each if each.count else total).mean for each in moments])
        squares = np.array([(np.atleast_2d(each.root) ** 2).sum(axis=0) for each in moments])
        # Such as 0.1 + 0.2 beside 0.3.
        rounding = self.counts[:, None] * (4 * np.spacing(self.centres)) ** 2
        self.scatter = np.where((squares > rounding) & (self.dof[:, None] > 0), squares, 0)

    def variances(self) -> np.ndarray:
        """(1 or classes, columns): where the prior centres each variance."""
        pooled = self._pooled
        if self.shared:
            return pooled[None]
        # A class borrows the pooled variance only as far as its own confidence interval allows.
        # So a tiny class takes all of it, and no other class can inflate a well-known variance.
        own_dof = np.maximum(self.dof, 1)[:, None]
        lower, upper = (self.scatter / special.chdtri(own_dof, p) for p in (_TAIL, 1 - _TAIL))
        return np.where(self.scatter > 0, np.clip(pooled, lower, upper), pooled)

    def scale(self, dof: np.ndarray) -> np.ndarray:
        """(1 or classes, columns): `psi` for variances with these degrees of freedom."""
        return dof[:, None] * self.variances()

    def own_means(self) -> Prior:
        """Centred on each class's own mean, and all but weightless."""
        return Prior("ConjugateNormal", mu=self.centres, kappa=_MEAN_WEIGHT)

    def means(self) -> Prior:
        """`own_means`, unless the columns are so many that their noise separates the classes."""
        varying, dof = self.scatter.any(axis=0), self.dof.sum()
        if dof <= 2 or not crowding(self.counts, int(varying.sum())).any():
            return self.own_means()
        means = np.array([each.mean_from(self.total.mean) for each in self.moments])[:, varying]
        steps = np.zeros(self.centres.shape)
        if self.total.root.ndim == 1:  # independent columns, each with a weight of its own
            sd, worth = np.sqrt(self.variances()[:, varying]), np.zeros(steps.shape)
            found, worth[:, varying] = borrowed_means(means / sd, self.counts)
            steps[:, varying] = found * sd
        else:
            sd, worth = np.sqrt(self._pooled[varying]), np.zeros((len(steps), 1))
            if alike := self._likeness:
                seen, root = self.counts > 0, self._shared_root[:, varying]
                found, rows = pull(
                    means[seen] / sd, self.counts[seen], root, dof, self._shared_shrinkage
                )
                steps[np.ix_(seen, varying)], worth[seen, 0] = found * sd, alike * rows
        kappa = np.maximum(worth, _MEAN_WEIGHT)
        # Below the least weight, a shorter step adds as much to the scatter as was meant.
        mu = self.centres + steps * np.sqrt(worth / kappa)
        kappa = kappa if np.ptp(kappa, axis=1).any() else one_if_equal(kappa[:, 0])
        return Prior("ConjugateNormal", mu=mu, kappa=kappa)

    def sigma(self) -> Prior:
        least, (variances, worth) = _least_dof(self.counts), self._borrowed_variances
        psi = self.scale(least) + worth[:, None] * variances
        return Prior("InverseChi", nu=one_if_equal(least + worth), psi=psi)

    def class_covariances(self, brought: np.ndarray) -> Prior:
        """`brought` is how many rows' worth of scatter the prior of each class's means adds.

        Classes that look alike borrow each other's scatter whole. Otherwise their correlations must
        shrink however much that narrows the variances, or the smaller class would lose every row.
        """
        variances, least = self.variances(), _least_dof(self.counts)
        harmless, excess = self._class_shrinkage
        # The excess is centred on naive Bayes' estimates, so that it at least biases nothing.
        others, worth = self._borrowed_variances
        own = (self.scatter + harmless[:, None] * variances) / (self.dof + harmless)[:, None]
        own = np.where(self.scatter > 0, own, variances)
        centres = own + ratio(worth, worth + self.dof)[:, None] * (others - own)
        weight = np.maximum(least, harmless + excess)
        psi = harmless[:, None] * variances + excess[:, None] * centres
        borrowed = {}
        if alike := self._likeness:
            whole = self._shared_shrinkage + of_others(self.dof + brought)
            weight += alike * (np.maximum(whole, least) - weight)
            psi += alike * (self._shared_shrinkage * self._pooled - psi)
            borrowed = {"borrowed": alike}
        nu = one_if_equal(weight + len(self.units) - 1)
        return Prior("InverseWishart", nu=nu, psi=psi[:, None], **borrowed)

    @property
    def narrowing(self) -> np.ndarray:
        """The share of each class's own variances' precision that `class_covariances` makes up."""
        excess = self._class_shrinkage[1]
        wide = crowding(self.dof, int(self.scatter.any(axis=0).sum())) > 0
        return wide * (1 - self._likeness) * ratio(excess, excess + self.dof)

    def shared_covariance(self, fitted_means: float) -> Prior:
        """`fitted_means` counts the means whose prior is centred on their own rows.

        The conjugate update credits each of those with a row that the scatter lacks, so `psi`
        makes up for them, with the data's own correlations.
        """
        (variances,), least = self.variances(), float(_least_dof(self.counts.sum()))
        weight = max(least + fitted_means, self._shared_shrinkage)
        return Prior(
            "InverseWishart",
            nu=weight - fitted_means + len(self.units) - 1,
            psi=weight * variances,
            correlation=1 - self._shared_shrinkage / weight,
        )

    @cached_property
    def _pooled(self) -> np.ndarray:
        scatter, dof = self.scatter.sum(axis=0), self.dof.sum()
        # A column that varies in no class has only its overall spread to go by.
        return np.where(scatter > 0, scatter / (dof or 1), self.units**2 / (1 + dof))

    @cached_property
    def _shared_root(self) -> np.ndarray:
        return np.vstack([each.root for each in self.moments]) / np.sqrt(self._pooled)

    @cached_property
    def _shared_shrinkage(self) -> float:
        dof, least = self.dof.sum(), float(_least_dof(self.counts.sum()))
        return min(_shrinkage(self._shared_root, dof, least), float(_harmless(dof, least)))

    @cached_property
    def _class_shrinkage(self) -> tuple[np.ndarray, np.ndarray]:
        """What is harmless, and an excess that rises as the columns near the rows in number."""
        sds, least = np.sqrt(self.variances()), _least_dof(self.counts)
        roots = (each.root / sd for each, sd in zip(self.moments, sds, strict=True))
        best = np.array(list(map(_shrinkage, roots, self.dof, least)))
        harmless = np.minimum(best, _harmless(self.dof, least))
        crowded = np.minimum(ratio(np.count_nonzero(self.scatter, axis=1), self.dof), 1) ** 2
        return harmless, np.maximum(np.minimum(best, self.dof * crowded) - harmless, 0)

    @cached_property
    def _likeness(self) -> float:
        """1 if the classes are to share a covariance, falling to 0 as they differ."""
        if self.shared:
            return 1.0
        varying = self.scatter.any(axis=0)
        return likeness(
            [each.root[:, varying] for each in self.moments], self.scatter[:, varying], self.dof
        )

    @cached_property
    def _borrowed_variances(self) -> tuple[np.ndarray, np.ndarray]:
        centres, worth = borrowed_variances(self.scatter, self.dof)
        return np.where(centres > 0, centres, self.variances()), worth


def _harmless(dof: np.ndarray | float, least: np.ndarray | float) -> np.ndarray:
    return np.maximum(least, dof * _HARMLESS_SHARE)


def _least_dof(rows: np.ndarray) -> np.ndarray:
    return np.maximum(1, _FEWEST_DOF - rows)


def _shrinkage(root: np.ndarray, dof: float, least: float) -> float:
    """How many rows' worth of uncorrelated columns the prior adds to the scatter rootᵀ root.

    It is the c that maximises the marginal likelihood under InverseWishart(rank + 2, c I). That is
    small where columns are nearly collinear, and large where correlations look like noise.
    """
    root = root[root.any(axis=1)][:, root.any(axis=0)]
    values = linalg.svdvals(root, check_finite=False) ** 2
    # An exact dependence would drive c to zero for all the other directions too.
    values = values[values > _NEGLIGIBLE_SHARE * dof]
    if not (dof and len(values)):
        return least
    nu = len(values) + 2

    log_values = np.log(values)
    low, high = np.log(nu / dof) + log_values[[-1, 0]] + np.array([-1, 1])

    def slope(log_c: float) -> float:
        return nu / (nu + dof) - special.expit(log_c - log_values).mean()

    best = np.exp(scipy.optimize.brentq(slope, low, high, xtol=1e-14))
    # The floor rises as the columns near the rows in number, and the scatter alone fails.
    crowded = min(root.shape[1] / dof, 1)
    best = max(best, least * crowded**2)
    if len(values) == root.shape[1]:
        # Many rows determine even the thinnest direction, such as that of a year beside its square.
        best = min(best, values[-1] * max(_HARMLESS_SHARE, (_ROWS_TO_SEE_ALL * crowded) ** 8))
    return float(max(best, _NEGLIGIBLE_SHARE * dof))
