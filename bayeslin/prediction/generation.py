"""New rows from a generative model."""

from __future__ import annotations

import numpy as np

from bayeslin.fit import Fit
from bayeslin.generative.model import GenerativeModel
from bayeslin.limits import require_memory
from bayeslin.parallel import spans
from bayeslin.posterior import take_draws
from bayeslin.streams import stream

_BLOCK_CELLS = 2**22


def new_rows(fit: Fit, count: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Encoded features and class positions, each row under its own draw of the parameters."""
    model, rng = fit.model, stream([seed, 2])
    assert isinstance(model, GenerativeModel)
    require_memory(2 * count * len(model.encoding.columns), f"{count:,} new rows", "Ask for fewer.")
    blocks = []
    for span in spans(count, _BLOCK_CELLS // fit.model.draw_size):
        size = span.stop - span.start
        if fit.posterior.draws:
            params = dict(take_draws(fit.params, rng.integers(fit.posterior.size, size=size)))
        else:
            params = dict(model.exact_draws(size, rng))
        if fit.decision.prevalence is not None:
            params["class_prior"] = np.tile(fit.decision.prevalence, (size, 1))
        blocks.append(model.generate(params, rng))
    return np.vstack([X for X, _ in blocks]), np.concatenate([y for _, y in blocks])
