"""How far each class's default prior leans on the other classes, judged over all the columns.

The noise in many columns adds up to a separation that is not there. So a class's prior is centred
on the other classes' rows, and counts as some of them: all, if the gaps look like noise alone.
No row is counted twice, so intervals keep their width.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy import special

# Fewer gaps than this cannot show what is usual among them.
_FEWEST_COLUMNS = 4
# A squared Mahalanobis distance. Noise of this size costs about 0.03 in log loss at most.
_HARMLESS_NOISE = 0.25
_FALSE_ALARMS = 0.05
# Mean squared gaps, in standard errors. Covariances pool below the first, and not above the last.
_ALIKE = 1.3, 1.6


def of_others(values: np.ndarray) -> np.ndarray:
    """For each class along the first axis, the sum over the other classes."""
    # Subtracting from the total would lose the digits of a narrow class beside a wide one.
    nothing = np.zeros_like(values[:1])
    before = np.concatenate([nothing, values[:-1].cumsum(axis=0)])
    return before + np.concatenate([values[:0:-1].cumsum(axis=0)[::-1], nothing])


def ratio(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    """Zero where `bottom` is."""
    return top / np.where(bottom > 0, bottom, np.inf)


def harmonic(rows: np.ndarray) -> np.ndarray:
    """The precision of each class's gap from the other classes, in rows."""
    return ratio(rows * of_others(rows), rows.sum())


def crowding(rows: np.ndarray, columns: float | np.ndarray) -> np.ndarray:
    """For each class, from 0 where the columns are too few to matter, towards 1."""
    precision = harmonic(rows)
    excess = columns - _FEWEST_COLUMNS - _HARMLESS_NOISE * precision
    return np.maximum(excess, 0) / np.maximum(columns, 1) * (precision > 0)


def ordinary(z: np.ndarray) -> np.ndarray:
    """1 for a gap that noise could give among so many, falling to 0 for one that stands out."""
    limit = -special.ndtri(_FALSE_ALARMS / (2 * z.shape[-1]))
    return np.clip(limit + 0.5 - np.abs(z), 0, 1)


def noise_share(z: np.ndarray, judged: np.ndarray) -> np.ndarray:
    """For each class, the share of noise in gaps of `z` standard errors, by marginal likelihood.

    Gaps that stand out have no say in it, but the more they are, the less is taken for noise.
    """
    weights = ordinary(z) * judged
    count = weights.sum(axis=1)
    squares = np.maximum((weights * z**2).sum(axis=1), count)
    return ratio(count, squares) * ratio(count, judged.sum(axis=1))


def borrowed_rows(share: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """The prior's worth in rows, if this share of each class's gap is noise."""
    others = of_others(rows)
    return ratio(share * rows * others, rows + (1 - share) * others)


def borrowed_means(means: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The step from each independent column's mean to its prior's centre, and that prior's worth.

    `means` are measured from the overall mean, in units of each class's own sds.
    """
    gaps = means * ratio(rows.sum(), of_others(rows))[:, None]
    z = gaps * np.sqrt(harmonic(rows))[:, None]
    share = crowding(rows, z.shape[1]) * noise_share(z, np.ones(z.shape))
    return -gaps, borrowed_rows(share[:, None] * ordinary(z), rows[:, None])


def borrowed_variances(scatter: np.ndarray, dof: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The centres of each class's prior, which are 0 where it has none, and its worth in rows."""
    if not crowding(dof, scatter.shape[1]).any():
        return 0 * scatter, 0 * dof
    gaps, z, judged = _variance_gaps(scatter, dof)
    share = crowding(dof, judged.sum(axis=1)) * noise_share(z, judged)
    centres = ratio(scatter, dof[:, None]) * np.exp(-gaps * ordinary(z))
    return centres, borrowed_rows(share, dof)


def _variance_gaps(
    scatter: np.ndarray, dof: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each log variance less the other classes'; its size in standard errors; where both exist."""
    sides = np.array([dof, of_others(dof)])[..., None]
    own, others = ratio(np.array([scatter, of_others(scatter)]), sides)
    judged = (own > 0) & (others > 0)
    gaps = np.log(np.where(judged, ratio(own, others), 1))
    # From the nearer tail of the F distribution, which keeps its digits.
    upper = gaps > 0
    top, bottom = (
        np.where(upper, *np.maximum(sides[::-1], 1)),
        np.where(upper, *np.maximum(sides, 1)),
    )
    tails = np.maximum(special.fdtr(top, bottom, np.exp(-np.abs(gaps))), np.finfo(float).tiny)
    return gaps, judged * np.abs(special.ndtri(tails)), judged


def likeness(roots: Sequence[np.ndarray], scatter: np.ndarray, dof: np.ndarray) -> float:
    """1 if many columns' variances and correlations differ between classes by noise alone.

    It falls to 0 quickly, since classes of unequal size that pool in part favour one of them.
    """
    if not (alike := min(2 * float(crowding(dof, scatter.shape[1]).max()), 1)):
        return 0.0
    scatters = np.array([root.T @ root for root in roots])
    # Two sds of a mean squared gap, which varies the more for correlated columns.
    slack = 2 * np.sqrt(2 * (_correlations(scatters.sum(axis=0)) ** 4).mean())
    _, z, judged = _variance_gaps(scatter, dof)
    if not (alike := alike * _only_noise(z[judged], slack)):
        return 0.0
    pairs, gaps = np.triu_indices(scatter.shape[1], 1), [np.zeros(0)]
    for k, others in enumerate(of_others(scatters)):
        if (sides := np.array([dof[k], dof.sum() - dof[k]])).min() > 2:
            own, rest = (np.arctanh(_correlations(each)[pairs]) for each in (scatters[k], others))
            # Fisher's z has heavy tails in a small class, and this makes them normal.
            gaps.append(np.sqrt(2 * np.log(np.cosh(own - rest)) / (1 / (sides - 1)).sum()))
    return alike * _only_noise(np.concatenate(gaps), slack)


def _correlations(scatter: np.ndarray) -> np.ndarray:
    norms = np.sqrt(np.diag(scatter))
    return np.clip(ratio(scatter, np.outer(norms, norms)), -0.999999, 0.999999)


def _only_noise(z: np.ndarray, slack: float) -> float:
    """From the sizes of gaps. One that stands well out is enough to tell the classes apart."""
    if not len(z):
        return 1.0
    usual = np.interp((z**2).mean() - slack, _ALIKE, (1, 0))
    return float(usual * ordinary(np.maximum(z - 1.5, 0)).min())


def borrowed_counts(counts: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """What to add to a Dirichlet's `a`. Both are (classes, outcomes), with a run to a column."""
    starts = np.cumsum(sizes) - sizes
    rows, seen = counts[:, : sizes[0]].sum(axis=1), counts.sum(axis=0)
    free = np.add.reduceat((seen > 0).astype(int), starts) - 1
    if not (crowded := crowding(rows, free.sum())).any():
        return np.zeros(counts.shape)
    overall, others = seen / rows.sum(), ratio(of_others(counts), of_others(rows)[:, None])
    gaps = (ratio(counts, rows[:, None]) - others) * np.sqrt(harmonic(rows))[:, None]
    varying = (seen > 0) & np.repeat(free > 0, sizes)
    z = ratio(gaps, np.sqrt(np.abs(overall * (1 - overall))) * varying)
    worth = borrowed_rows(crowded * noise_share(z, np.broadcast_to(varying, z.shape)), rows)
    alike = np.repeat(np.minimum.reduceat(ordinary(z), starts, axis=1), sizes, axis=1)
    return worth[:, None] * alike * others
