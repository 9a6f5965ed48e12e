"""The joint density of a model whose one hyperparameter is the log of its slopes' shared sd."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from bayeslin.linalg.design import DesignOperator
from bayeslin.linalg.gram import positive_part
from bayeslin.mixed.model import MixedModel
from bayeslin.parallel import spans
from bayeslin.posterior import Params

_BATCH_CELLS = 2**20


class OneSd:
    """Vectors are (size, draws): the fixed coefficients, then the slopes."""

    def __init__(self, model: MixedModel) -> None:
        self.model, (self.term,) = model, model.terms
        # With many more columns than rows, sparse products run faster column by column.
        values = self.term.values.tocsc() if self.term.is_sparse else self.term.values
        self.exact = DesignOperator([*model.fixed, replace(self.term, values=values)])
        self.rough = self.exact.astype(model.rough_type)
        self.likelihood = model.likelihood(np.arange(self.term.values.shape[0]))
        self.fixed_count, self.size = model.fixed_count, model.fixed_count + self.term.count
        self.work = self.term.work
        self.sd_at_zero = model.roots(np.zeros((1, 1)))[0].flat[0]

    def vector(self, theta: np.ndarray, slopes: np.ndarray) -> np.ndarray:
        return np.r_[theta[:-1], slopes.ravel()][:, None]

    def thetas(self, vectors: np.ndarray, log_sd: np.ndarray) -> np.ndarray:
        return np.column_stack([vectors[: self.fixed_count].T, log_sd])

    def constrain(self, vectors: np.ndarray, log_sd: np.ndarray) -> Params:
        return self.model.constrain(self.thetas(vectors, log_sd), [self.exact.part(vectors.T, -1)])

    def log_density(self, vectors: np.ndarray, log_sd: np.ndarray) -> np.ndarray:
        """Without the slopes' normal prior."""
        likelihood = self.likelihood.total(self.exact.apply(vectors.T), np.zeros((len(log_sd), 0)))
        return likelihood + self.model.log_prior(self.thetas(vectors, log_sd))

    def row_slopes(self, eta: np.ndarray) -> np.ndarray:
        return self.likelihood.slope(eta, np.zeros((eta.shape[1], 0)))

    def prior_slope(self, vectors: np.ndarray, log_sd: np.ndarray) -> np.ndarray:
        """(fixed coefficients, draws)"""
        return self.model.prior_slope(self.thetas(vectors, log_sd)).T

    def prior_precision(self, vectors: np.ndarray, log_sd: np.ndarray) -> np.ndarray:
        return self.model.prior_precision(self.thetas(vectors, log_sd).mean(axis=0))

    def row_means(self, vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each row's slope (predictors, 1, rows) and curvature, averaged over the vectors."""
        slope = curvature = np.zeros(())
        cells = self.exact.channels**2 * self.term.values.shape[0]
        for some in spans(vectors.shape[1], _BATCH_CELLS // cells):
            eta = self.exact.apply(vectors[:, some].T)
            own = np.zeros((eta.shape[1], 0))
            slope = slope + self.likelihood.slope(eta, own).sum(axis=1, keepdims=True)
            curvature = curvature + self.likelihood.curvature(eta, own).sum(axis=2)
        return slope / vectors.shape[1], positive_part(curvature / vectors.shape[1])
