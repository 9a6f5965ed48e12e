"""The pull between the class means under which a shared covariance best predicts new rows.

The score needs no rows: generalised cross-validation gives the mean and the variance of a new row's
log odds from the scatter's eigenvalues. The marginal likelihood will not serve, since it trusts the
covariance's prior, which is kept weaker than the data would have it so that sds' intervals hold.

All columns are in units of their sd within the classes.
"""

from __future__ import annotations

import numpy as np

from bayeslin.generative.borrowing import crowding, harmonic, of_others, ordinary

# A gap along a direction with more than this variance is mostly left alone. It adds little noise
# to the log odds, and shrinking it would bias every column that shares the direction.
_SPARED_VARIANCE = 3
_SHARES = np.r_[0, np.geomspace(1e-4, 1, 25)]
# In nats a row. The means are left as they are unless pulling them gains more.
_WORTHWHILE = 0.01


class _Ridge:
    """The inverse of a scatter with some weight added to each column's own entry."""

    def __init__(self, scatter: np.ndarray, dof: float, weights: float | np.ndarray) -> None:
        self.inverse = np.linalg.inv(scatter + weights * np.eye(len(scatter)))
        self.spent = (1 - weights * np.diag(self.inverse)).sum()
        # A fitted row's residual is smaller than a new row's by this factor.
        self.unspent = 1 - self.spent / dof

    @property
    def distance(self) -> float:
        """The mean squared length of a new row's noise."""
        return 1 / self.unspent - 1


def pull(
    means: np.ndarray, rows: np.ndarray, root: np.ndarray, dof: float, shrinkage: float
) -> tuple[np.ndarray, np.ndarray]:
    """Each class's step from its mean to its prior's centre, and that prior's worth in rows.

    `means` are measured from the overall mean, and `root` is that of the scatter within classes.
    """
    scatter, width = root.T @ root, means.shape[1]
    near = _Ridge(scatter, dof, shrinkage)
    if near.unspent <= 0:  # fractional weights can leave fewer degrees of freedom than directions
        return 0 * means, 0 * rows
    total, others, precision = rows.sum(), of_others(rows), harmonic(rows)

    # A class's gap from the others is taken as the residual of a far stronger ridge. That spares
    # the wide directions, and the columns that stand out, on which it is no stronger.
    reach, extra = (total / others)[:, None], _SPARED_VARIANCE * dof
    far = _Ridge(scatter, dof, shrinkage + extra)
    # The share of a column's noise that the gaps hold, which bounds what the prior can claim.
    held = extra * far.spent / np.trace(scatter)
    z = reach * extra * (means @ far.inverse) * np.sqrt(precision)[:, None]
    weights = extra * ordinary(z).min(axis=0) ** 3
    if weights.min() < extra:
        far = _Ridge(scatter, dof, shrinkage + weights)
    gaps = reach / held * weights * (means @ far.inverse)

    # Products under the weak ridge, of the means and the gaps: as fitted, with the true means as
    # the first factor, and through the true covariance. Under that ridge a gap is the difference of
    # the two ridges' solutions, each of which has its own correction.
    by_near = np.vstack([means, reach / held * means]) @ near.inverse
    by_far = np.vstack([0 * means, reach / held * means]) @ far.inverse
    fitted = np.vstack([means, gaps]) @ (by_near - by_far).T
    noise = (np.diag(1 / rows) - 1 / total) * dof / (dof - 2)  # the sds are estimates too
    in_gaps = noise * reach.T / held * (near.distance - far.distance)
    true = fitted[: len(rows)] - np.hstack([noise * near.distance, in_gaps])
    residuals = (by_near / near.unspent - by_far / far.unspent) @ root.T
    spread = residuals @ residuals.T / dof

    def worth(share: float) -> np.ndarray:
        """If noise is this share of a typical class's gap."""
        own = share / (share + (1 - share) * precision / precision.mean())
        trust = own * crowding(rows, width) * held * others / total
        return rows * trust / (1 - trust)

    def loss(share: float) -> float:
        kappa, classes = worth(share), len(rows)
        trust, stretch = kappa / (kappa + rows), 1 + 1 / (kappa + rows)
        centres = np.hstack([np.eye(classes), -np.diag(trust)])
        # The conjugate update adds the gaps to the scatter. Woodbury's identity takes them in.
        added = np.hstack([np.zeros((classes, classes)), np.diag(np.sqrt(rows * trust))])
        update = added.T @ np.linalg.solve(np.eye(classes) + added @ fitted @ added.T, added)
        weights = centres.T - update @ (fitted @ centres.T)
        own = near.distance + np.diag(true) - np.diag(true @ update @ true.T)
        # (true class, scored class)
        distances = (own - (update * spread).sum())[:, None] - 2 * true @ weights
        distances = np.maximum(distances + np.diag(centres @ fitted @ weights), 0)
        power = dof + shrinkage + width
        scores = np.log(rows + 1) - width / 2 * np.log(stretch)
        scores = scores - power / 2 * np.log1p(distances / stretch)
        moments = weights.T @ spread @ weights
        variances = np.diag(moments)[:, None] + np.diag(moments) - 2 * moments
        variances *= (power / (stretch + np.diag(distances)))[:, None] ** 2
        return _expected_loss(scores - np.diag(scores)[:, None], variances) @ rows / total

    losses = np.array([loss(share) for share in _SHARES])
    enough = losses.min() + _WORTHWHILE
    first = int(np.argmax(losses <= enough))
    around = [first, max(first - 1, 0)]
    return -gaps, worth(float(np.interp(enough, losses[around], _SHARES[around])))


def _expected_loss(odds: np.ndarray, variances: np.ndarray) -> np.ndarray:
    """For each class, if the log odds of the others against it are normal with these moments."""
    width = np.sqrt(1 + np.pi / 8 * np.maximum(variances, 0))  # the probit approximation
    pairs = width * np.logaddexp(0, odds / width)
    np.fill_diagonal(pairs, 0)
    # log(1 + Σ (exp(pair) - 1)), which is exact where the odds do not vary.
    top = pairs.max(axis=1, keepdims=True)
    return top[:, 0] + np.log((np.exp(pairs - top) - np.exp(-top)).sum(axis=1) + np.exp(-top[:, 0]))
