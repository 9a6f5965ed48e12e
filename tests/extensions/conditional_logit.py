"""Conditional logistic regression for matched sets with one case each, or for choices.

    bl.GeneralizedLinearModel("case ~ dose + strata(set)", family="conditional-logit")

It is written as a user would write it, from the manual alone.
"""

import numpy as np
from scipy import sparse

import bayeslin as bl


def within_sets(values, given):
    """For each of (draws, rows), the sum over the row's own set."""
    sets = given["strata"]
    members = sparse.csr_array((np.ones(len(sets)), sets, np.arange(len(sets) + 1)))
    return (values @ members)[..., sets]


def log_chances(eta, given):
    """That each row is the case of its set."""
    top = np.full((given["strata"].max() + 1, len(eta)), -np.inf)
    np.maximum.at(top, given["strata"], eta.T)
    lowered = eta - top[given["strata"]].T
    return lowered - np.log(within_sets(np.exp(lowered), given))


class ConditionalLogit(bl.ConditionalFamily):
    name, link = "conditional-logit", "logit"
    title = "Conditional logistic regression"

    def declare_log_density(self, y, eta, given):
        import pytensor.tensor as pt

        sets = given["strata"]
        none = pt.zeros(sets.max() + 1)
        centred = eta - (none[sets].inc(eta) / none[sets].inc(1).clip(1, np.inf))[sets]
        return y * (centred - pt.log(none[sets].inc(pt.exp(centred))[sets]))

    def invalid(self, y, given):
        wrong = ~np.isin(y, (0, 1)) | (y * within_sets(y, given) > 1)
        return wrong, "a 1 for at most one case in each set, and a 0 for each control"

    def escape(self, y, given):
        return 2 * y - 1

    def log_density(self, y, eta, given):
        return y * log_chances(eta, given)

    def slope(self, y, eta, given):
        return y - within_sets(y, given) * np.exp(log_chances(eta, given))

    def curvature(self, y, eta, given):
        chances = np.exp(log_chances(eta, given))
        return within_sets(y, given) * chances * (1 - chances)

    def curvature_times(self, y, eta, given, vectors):
        chances = np.exp(log_chances(eta, given))
        return within_sets(y, given) * chances * (vectors - within_sets(chances * vectors, given))
