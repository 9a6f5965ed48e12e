"""The joint density of a model whose one hyperparameter is the log of its slopes' shared sd."""

from __future__ import annotations

import numpy as np

from bayeslin.latent_protocol import LatentModel
from bayeslin.linalg.gram import positive_part
from bayeslin.linalg.stacked import Stacked, product_work
from bayeslin.parallel import spans
from bayeslin.posterior import Params

_BATCH_CELLS = 2**20


class OneSd:
    """Vectors are (size, draws): the fixed coefficients, then the slopes, as `Stacked` has them."""

    def __init__(self, model: LatentModel) -> None:
        self.model, (self.term,) = model, model.terms
        blocks = [*model.fixed, self.term]
        self.exact, self.rough = Stacked(blocks, np.float64), Stacked(blocks, model.rough_type)
        self.likelihood = model.likelihood(np.arange(self.term.values.shape[0]))
        self.fixed_count, self.size = model.fixed_count, model.fixed_count + self.term.count
        self.work = product_work(self.term)
        self.sd_at_zero = model.roots(np.zeros((1, 1)))[0].flat[0]
        # The model has each block copy by copy.
        starts = [0, *self.exact.cuts]
        self.order = np.concatenate(
            [
                start + np.arange(block.count).reshape(block.shape[1], -1).T.ravel()
                for start, block in zip(starts, blocks, strict=True)
            ]
        )
        self.fixed_order = self.order[: self.fixed_count]

    def vector(self, theta: np.ndarray, slopes: np.ndarray) -> np.ndarray:
        vector = np.empty((self.size, 1))
        vector[self.order, 0] = np.r_[theta[:-1], slopes.ravel()]
        return vector

    def thetas(self, vectors: np.ndarray, log_sd: np.ndarray) -> np.ndarray:
        return np.column_stack([vectors[self.fixed_order].T, log_sd])

    def constrain(self, vectors: np.ndarray, log_sd: np.ndarray) -> Params:
        copies, columns, _ = self.term.shape
        slopes = vectors[self.fixed_count :].reshape(columns, copies, -1).T
        return self.model.constrain(self.thetas(vectors, log_sd), [slopes[..., None]])

    def log_density(self, vectors: np.ndarray, log_sd: np.ndarray) -> np.ndarray:
        """Without the slopes' normal prior."""
        likelihood = self.likelihood.total(self.exact.eta(vectors), np.zeros((len(log_sd), 0)))
        return likelihood + self.model.log_prior(self.thetas(vectors, log_sd))

    def row_slopes(self, eta: np.ndarray) -> np.ndarray:
        return self.likelihood.slope(eta, np.zeros((eta.shape[1], 0)))

    def prior_slope(self, vectors: np.ndarray, log_sd: np.ndarray) -> np.ndarray:
        """(fixed coefficients, draws)"""
        slope = np.empty((self.fixed_count, len(log_sd)))
        slope[self.fixed_order] = self.model.prior_slope(self.thetas(vectors, log_sd)).T
        return slope

    def prior_precision(self, vectors: np.ndarray, log_sd: np.ndarray) -> np.ndarray:
        back = np.argsort(self.fixed_order)
        return self.model.prior_precision(self.thetas(vectors, log_sd).mean(axis=0))[back][:, back]

    def row_means(self, vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each row's slope (predictors, 1, rows) and curvature, averaged over the vectors."""
        slope = curvature = np.zeros(())
        cells = self.exact.predictors**2 * self.term.values.shape[0]
        for some in spans(vectors.shape[1], _BATCH_CELLS // cells):
            eta = self.exact.eta(vectors[:, some])
            own = np.zeros((eta.shape[1], 0))
            slope = slope + self.likelihood.slope(eta, own).sum(axis=1, keepdims=True)
            curvature = curvature + self.likelihood.curvature(eta, own).sum(axis=2)
        return slope / vectors.shape[1], positive_part(curvature / vectors.shape[1])
