"""Proportions with exact 0s and 1s: Kubinec's ordered beta.

An ordinal model of eta chooses among 0, a value between, and 1. A value between is beta, with the
mean sigmoid(eta). The two cutpoints are written as probabilities at eta = 0: `zero` is that of a 0
among responses under 1, and `one` that of a 1 among those over 0. Any two such probabilities give
cutpoints that are in order, and either can vanish alone.

The MLE is that of glmmTMB's `ordbeta`, whose cutpoints are logit(zero) + log(1 − one) and
−logit(one) − log(1 − zero). If an end never occurs, its MLE is zero, with a warning, and the other
estimates hold.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from bayeslin.families.base import Given
from bayeslin.families.beta import DISPERSION, Beta
from bayeslin.families.derivatives import Derivatives, pairs
from bayeslin.families.noise import Logistic, logistic_curvature, sigmoid
from bayeslin.families.parameters import Parameter
from bayeslin.families.point_masses import BETWEEN, ONE, ZERO, PointMasses
from bayeslin.families.zeros import CHANCE_OF_ZERO

_ATOMS = {"zero": 0, "one": 1}
_LEAST, _MOST = np.finfo(float).tiny, np.nextafter(1, 0)


def _log_odds(eta: Any, given: Given, xp: Any = np) -> tuple[Any, Any]:
    """Of a 0, which is the lower cutpoint less eta, and of a 1, which is eta less the upper."""
    zero, one = (xp.clip(given[name], _LEAST, _MOST) for name in _ATOMS)
    tilt = eta + (xp.log1p(-zero) - xp.log1p(-one))
    return xp.log(zero) - tilt, xp.log(one) + tilt


class OrderedBeta(PointMasses):
    name, link, between = "ordered-beta", "logit", Beta()
    title = "Ordered beta regression (logit link)"
    atoms = (0.0, 1.0)

    def parameters(self, scale: float) -> Sequence[Parameter]:
        chances = (
            replace(
                CHANCE_OF_ZERO,
                name=name,
                start=0.1,
                edge_meaning=(
                    f"No response is exactly {atom}. Rely on the other estimates, which hold."
                ),
            )
            for name, atom in _ATOMS.items()
        )
        return [DISPERSION, *chances]

    def _log_shares(self, eta: Any, given: Given, xp: Any = np) -> tuple[Any, Any, Any]:
        log_tail: Any = Logistic().log_tail if xp is np else Logistic().declare_tail
        of_zero, of_one = _log_odds(eta, given, xp)
        zero, one = log_tail(of_zero, False), log_tail(of_one, False)
        # 1 - P(0) - P(1), as a product whose factors cannot cancel
        width = xp.log1p(-xp.minimum(given["zero"] * given["one"], _MOST))
        return zero, (zero - of_zero) + (one - of_one) + width, one

    def _share_derivatives(
        self, place: Any, eta: np.ndarray, given: Given, names: list[str]
    ) -> Derivatives:
        axes, zero, one = ["eta", *names], given["zero"], given["one"]

        def separate(slopes: Given, curvatures: Given) -> Derivatives:
            """Of a sum of functions of one coordinate each."""
            bends = [curvatures.get(axes[i], 0) if i == j else 0 for i, j in pairs(len(axes))]
            return Derivatives([slopes.get(axis, 0) for axis in axes], lambda: bends)

        def logistic(odds: Derivatives, at: np.ndarray, is_hit: Any, counts: Any) -> Derivatives:
            """Of a binary outcome's log probability, from those of its log odds."""
            slope = is_hit * sigmoid(-at) - (counts & ~is_hit) * sigmoid(at)

            def curvatures() -> list[Any]:
                bend = counts * logistic_curvature(at)
                both = zip(odds.curvatures(), odds.products(), strict=True)
                return [slope * own + bend * product for own, product in both]

            return Derivatives([slope * each for each in odds.slopes], curvatures)

        bends = {"zero": zero * (1 - zero), "one": one * (1 - one)}
        is_zero, is_between, is_one = (np.equal(place, each) for each in (ZERO, BETWEEN, ONE))
        of_zero, of_one = _log_odds(eta, given)
        low = separate({"eta": -1, "zero": 1, "one": -one}, {"one": bends["one"]})
        high = separate({"eta": 1, "zero": -zero, "one": 1}, {"zero": bends["zero"]})
        found = logistic(low, of_zero, is_zero, ~is_one) + logistic(high, of_one, is_one, ~is_zero)
        if not _ATOMS.keys() & set(names):
            return found
        both = np.minimum(zero * one, _MOST)
        width = separate({"zero": 1 - zero, "one": 1 - one}, bends).in_sum(both / (both - 1))
        return found + width.where(is_between)

    def slope(self, y: np.ndarray, eta: np.ndarray, given: Given) -> np.ndarray:
        (place, inside), (of_zero, of_one) = self._places(y), _log_odds(eta, given)
        # The chances of a 0 and of a 1, or of the opposite where one happened.
        down, up = (1.0 - 2 * (place == each) for each in (ZERO, ONE))
        slope = (down * (place != ONE)) * sigmoid(down * of_zero)
        slope -= (up * (place != ZERO)) * sigmoid(up * of_one)
        return slope + np.where(place == BETWEEN, self.between.slope(inside, eta, given), 0)

    def _declare_mean_between(self, eta: Any, given: Given) -> Any:
        import pymc as pm

        return pm.math.sigmoid(eta)

    def invalid(self, y: np.ndarray, given: Given) -> tuple[np.ndarray, str]:
        return (y < 0) | (y > 1), "proportions from 0 to 1. Divide percentages by 100"

    def escape(self, y: np.ndarray, given: Given) -> np.ndarray:
        return 1.0 * (y == 1) - (y == 0)

    def escape_in(self, name: str, y: np.ndarray, given: Given) -> np.ndarray | None:
        return np.where(y == _ATOMS[name], 1.0, -1.0) if name in _ATOMS else None
