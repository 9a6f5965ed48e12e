"""Checks, from the statistics alone, that a regression's data and priors determine it."""

from __future__ import annotations

import numpy as np

from bayeslin.data.moments import dependent_columns
from bayeslin.errors import CollinearityError, DataWarning, OptionError, PriorError, listing, warn
from bayeslin.likelihoods.conditional.layout import Layout
from bayeslin.priors import is_flat


def check_priors(layout: Layout, method: str) -> None:
    if layout.choice == "jeffreys" and not layout.family._has_jeffreys_prior:
        raise PriorError(
            "prior='jeffreys' is defined for linear and binary logistic regression, not for "
            f"{layout.family.title.lower()}. Use prior='weak'."
        )
    if layout.scores.several and (layout.encoding.has_offset or layout.encoding.groups):
        raise OptionError(
            f"{layout.family.title} has a linear predictor for each class, so it takes no offset "
            "or group-level term. Fit two classes, or use OrdinalRegression if they are ordered."
        )
    for each in layout.parameters:
        if method != "map" and not each.flat_is_proper and is_flat(layout.own_priors[each.name]):
            raise PriorError(
                f"A flat prior on {each.name!r} leaves the posterior improper, because the "
                "likelihood levels off as it grows. Use prior='weak' or give it a prior."
            )


def check_columns(layout: Layout) -> None:
    """Refuse dependent columns that only flat priors hold, and warn about any others."""
    if layout.is_wide:
        return
    root = layout.moments.uncentred_root()[:, :-1]
    if layout.has_intercept:
        flat = layout.flat
    elif layout.cutpoints is not None:
        flat = np.r_[is_flat(layout.own_priors["cutpoints"]), layout.flat]
    else:
        root, flat = root[:, 1:], layout.flat
    names = np.array(["Intercept", *layout.names], dtype=object)[-root.shape[1] :]
    sizes = np.linalg.norm(root, axis=0)
    if layout.centre.any() and (flat[0] or not flat.any()):
        root[0, 1:] = 0  # centred columns span the same space, and blame only the right ones
    if not len(tied := dependent_columns(root, sizes)):
        return
    if len(unbounded := dependent_columns(root[:, flat], sizes[flat])):
        refuse_dependent(layout, names[flat][unbounded].tolist())
    warn(
        f"{_dependence(layout, names[tied].tolist())}, so the prior decides how the effect is "
        "split. Predictions for rows like these are sound, but the separate coefficients are not.",
        DataWarning,
    )


def refuse_dependent(layout: Layout, names: list[str]) -> None:
    raise CollinearityError(
        f"{_dependence(layout, names)}, so the data cannot determine every coefficient. Drop "
        "what is redundant, or use prior='weak'."
    )


def _dependence(layout: Layout, names: list[str]) -> str:
    rows = layout.moments.count
    if len(names) == 1:
        return f"The column {listing(names)} is constant"
    few = f" ({rows:g} rows for {layout.width} coefficients)" if rows < layout.width else ""
    return f"The columns {listing(names)} are linearly dependent{few}"
