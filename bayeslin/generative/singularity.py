"""Refusing, or warning of, a covariance that the rows and its prior leave undefined."""

from __future__ import annotations

import numpy as np

from bayeslin.data.moments import dependent_columns
from bayeslin.errors import CollinearityError, PriorError, listing, warn
from bayeslin.generative.joint_normal import JointNormal
from bayeslin.generative.part import quoted

# A covariance squares its root's condition number, so the root must stay this far from singular.
_SQUARING_MARGIN = 1e7
# With more of its precision from a prior that is centred on it, a 95% interval covers under 92%.
_MOST_NARROWING = 0.2


def check_covariances(normal: JointNormal, method: str) -> None:
    if not (normal.prior.proper and normal.prior.conjugate):
        for group in range(normal.groups):
            _check_group(normal, group, method)
    elif names := _dependent(
        normal, normal.total.root[:, normal.active] / normal.scale, normal.counts
    ):
        warn(
            f"Drop a column, or add rows. The columns {listing(names)} are linearly dependent over "
            "these rows, so the prior decides how they split their effect."
        )


def check_narrowing(normal: JointNormal) -> None:
    """The default prior of classes that differ, and have few rows for their columns."""
    if normal.shared or normal.setting.flat or "covariance" in normal.setting.asked:
        return
    if (shares := normal.weak.narrowing).max() > _MOST_NARROWING:
        k = int(shares.argmax())
        warn(
            f"Use covariance='shared', or fewer columns. Class {quoted(normal.setting.classes[k])} "
            f"has too few rows ({normal.counts[k]:g}) for a covariance of its own among "
            f"{normal.width:,} columns. The prior supplies {shares[k]:.0%} of its variances' "
            "precision, so their intervals are too narrow, and the probabilities may be "
            "overconfident."
        )


def _check_group(normal: JointNormal, group: int, method: str) -> None:
    """Only the inverse-Wishart prior keeps a covariance from collapsing with its scatter."""
    where = "the classes" if normal.shared else f"class {quoted(normal.setting.classes[group])}"
    rows = normal.group_counts[group]
    if normal.prior.proper and not rows:
        return
    if names := _dependent(normal, normal.scatter_root[group], rows):
        raise CollinearityError(
            f"The covariance within {where} ({rows:g} rows) is singular: there, "
            f"{'a combination of ' * (len(names) > 1)}{listing(names)} does not vary. "
            "Use prior='weak', or drop a column."
        )
    if method == "map" or normal.prior.proper:
        return
    needed = 2 * normal.width + normal.members.shape[1] * (
        1 if normal.others else normal.rows_per_mean
    )
    if rows <= needed:
        raise PriorError(
            f"A flat prior on the covariance of {normal.width} columns needs more than {needed} "
            f"rows in {where}, not {rows:g}, or the posterior is improper. Use prior='weak'."
        )
    if rows <= needed + 2:
        normal.warn_of_infinite_mean(f"the covariance within {where}")


def _dependent(normal: JointNormal, root: np.ndarray, counts: np.ndarray) -> list[str]:
    uncentred = np.sqrt(np.sum(counts)) * np.hypot(1, normal.centre / normal.scale)
    sizes = np.maximum(uncentred, _SQUARING_MARGIN * np.linalg.norm(root, axis=0))
    return [normal.active_names[column] for column in dependent_columns(root, sizes)]
