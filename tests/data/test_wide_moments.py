import numpy as np

from bayeslin.data.moments import Moments


def test_the_root_of_very_wide_rows_is_triangular_and_gives_their_scatter():
    values = np.random.default_rng(0).standard_normal((6, 300))
    values[:, 1] = values[:, 0]
    root = Moments.of(values, None).root
    np.testing.assert_array_equal(root, np.triu(root))
    np.testing.assert_allclose(root.T @ root / 6, np.cov(values.T, bias=True), atol=1e-12)
