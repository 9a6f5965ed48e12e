"""The verdict of simulation-based calibration."""

import numpy as np
from scipy import stats


def assert_uniform_ranks(ranks, draws, level=0.001):
    """`ranks` is (replications, parameters): how many of `draws` draws fell below the truth.

    A histogram test finds any shape; two moment tests have more power against a shift and a
    wrong width. A correct sampler fails with probability `level` in all.
    """
    ranks = np.asarray(ranks)
    count, parameters = ranks.shape
    bins = min(10, draws + 1)
    bin_of = np.arange(draws + 1) * bins // (draws + 1)
    expected = np.bincount(bin_of) * count / (draws + 1)
    scores = stats.norm.ppf((np.arange(draws + 1) + 0.5) / (draws + 1))
    for parameter, column in enumerate(ranks.T):
        observed = np.bincount(bin_of[column], minlength=bins)
        found = {"histogram": stats.chisquare(observed, expected).pvalue}
        for name, values in {"shift": scores, "width": scores**2}.items():
            z = (values[column].mean() - values.mean()) / values.std() * np.sqrt(count)
            found[name] = 2 * stats.norm.sf(abs(z))
        assert min(found.values()) > level / (3 * parameters), f"parameter {parameter}: {found}"
