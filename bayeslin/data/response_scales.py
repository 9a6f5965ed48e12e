"""The transforms of a response that can be undone."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np


class ResponseScale(NamedTuple):
    forward: Callable[[Any], Any]
    inverse: Callable[[Any], Any]
    # Of `forward`, given its result. Adding it to a log density gives that of the column itself.
    log_slope: Callable[[Any], Any]


def _logarithm(function: np.ufunc, base: float) -> ResponseScale:
    return ResponseScale(
        function, lambda z: base**z, lambda z: -np.log(base) * z - np.log(np.log(base))
    )


ORIGINAL = ResponseScale(np.asarray, np.asarray, np.zeros_like)
SCALES: dict[Any, ResponseScale] = {
    np.log: ResponseScale(np.log, np.exp, np.negative),
    np.log2: _logarithm(np.log2, 2.0),
    np.log10: _logarithm(np.log10, 10.0),
    np.log1p: ResponseScale(np.log1p, np.expm1, np.negative),
    # Its inverse is monotone, so that intervals keep their order.
    np.sqrt: ResponseScale(np.sqrt, lambda z: np.maximum(z, 0) ** 2, lambda z: -np.log(2 * z)),
}
