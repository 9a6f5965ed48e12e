"""R-hat and effective sample sizes, for many parameters at once."""

from __future__ import annotations

from functools import lru_cache

import numpy as np
import scipy
from numpy.lib.stride_tricks import sliding_window_view

from bayeslin.parallel import parallel_map, spans

_BATCHES = 8  # in each chain
_FEW_LAGS = 32


def between_batch_shares(draws: np.ndarray, chains: int) -> np.ndarray:
    """For each column, the share of its variance, or its square's, that lies between batches.

    That grows with R-hat and falls with ESS, and needs no sort or Fourier transform.
    """
    length = len(draws) // chains // _BATCHES

    def of(columns: slice) -> np.ndarray:
        values = draws[:, columns].reshape(chains, len(draws) // chains, -1)[:, : length * _BATCHES]
        shares = []
        with np.errstate(all="ignore"):
            centred = (values - values.mean(axis=(0, 1))).reshape(chains * _BATCHES, length, -1)
            for series in (centred, centred**2):
                means = series.mean(axis=1)
                squares = np.einsum("bdc,bdc->c", series, series) / (len(series) * length)
                variance = squares - means.mean(axis=0) ** 2
                shares.append(np.where(variance == 0, 0, means.var(axis=0) / variance))
        return np.nan_to_num(np.maximum(*shares), nan=np.inf)

    return np.concatenate([*parallel_map(of, spans(draws.shape[1], 64))])


def worst_diagnostics(table: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Rank R-hat, and the least of the bulk, tail and sd ESS, of (labels, chain, draw).

    Antithetic draws can pin down a mean far better than an sd, so no one ESS will do.
    """
    r_hat, *sizes = all_diagnostics(table)
    return r_hat, np.fmin.reduce(sizes)


def arviz_diagnostics(table: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Rank R-hat, bulk ESS and tail ESS of (labels, chain, draw)."""
    from arviz_stats.base import array_stats

    with np.errstate(all="ignore"):
        tail = array_stats.ess(table, method="tail", prob=(0.05, 0.95))
        return array_stats.rhat(table), array_stats.ess(table), tail


def quick_diagnostics(table: np.ndarray) -> np.ndarray:
    """`arviz_diagnostics` as (3, labels), for fits of milliseconds, which cannot wait for it."""
    return all_diagnostics(table)[:3]


def all_diagnostics(table: np.ndarray) -> np.ndarray:
    """(4, labels): R-hat, then the bulk, tail and sd ESS."""
    parts = spans(len(table), min(-(-len(table) // 2), 8))
    return np.hstack([*parallel_map(lambda at: _diagnose_together(table[at]), parts)])


def _diagnose_together(table: np.ndarray) -> tuple[np.ndarray, ...]:
    count, chains, draws = table.shape
    half = draws // 2
    split = np.concatenate([table[..., :half], table[..., -half:]], axis=1).reshape(count, -1)
    scores, ordered = _normal_scores(split)
    middle = (ordered[:, [chains * half - 1]] + ordered[:, [chains * half]]) / 2
    folded, _ = _normal_scores(np.abs(split - middle))
    cuts = [ordered[:, [int(share * (split.shape[1] - 1))]] for share in (0.05, 0.95)]
    shape = -1, count, 2 * chains, half
    with np.errstate(all="ignore"):
        r_hat = _r_hat(np.array([scores, folded]).reshape(shape)).max(axis=0)
        centred = split - split.mean(axis=1, keepdims=True)
        squares = (centred / np.abs(centred).max(axis=1, keepdims=True)) ** 2
        series = np.array([scores, squares, *(split <= cut for cut in cuts)], dtype=np.float32)
        bulk, sd, *tails = _ess(series.reshape(shape))
    return r_hat, bulk, np.minimum(*tails), sd


@lru_cache(maxsize=4)
def _score_table(size: int) -> np.ndarray:
    """Normal scores of the ranks 1, 1.5, 2 and so on."""
    return scipy.special.ndtri((np.arange(2 * size) / 2 + 5 / 8) / (size + 1 / 4))


def _normal_scores(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The scores of average ranks along the last axis, and the sorted values."""
    count, size = values.shape
    order = (np.argsort(values, axis=1) + size * np.arange(count)[:, None]).ravel()
    ordered = values.ravel()[order]
    fresh = np.r_[True, ordered[1:] != ordered[:-1]]
    fresh[::size] = True
    starts = np.flatnonzero(fresh)
    ties = np.diff(starts, append=len(order))
    scores = np.empty(len(order))
    scores[order] = np.repeat(_score_table(size)[2 * (starts % size) + ties - 1], ties)
    return scores.reshape(count, size), ordered.reshape(count, size)


def _r_hat(series: np.ndarray) -> np.ndarray:
    draws = series.shape[-1]
    ratio = series.mean(axis=-1).var(axis=-1, ddof=1) / series.var(axis=-1, ddof=1).mean(axis=-1)
    return np.sqrt(ratio + (draws - 1) / draws)


def _autocovariances(centred: np.ndarray, lags: int) -> np.ndarray:
    """(..., lags), averaged over the chains."""
    *shape, chains, draws = centred.shape
    is_few = lags <= _FEW_LAGS
    # Padded and scaled like this, NumPy's transform is as quick as SciPy's, which is slow to load.
    length = draws + lags if is_few else 2 ** (2 * draws - 1).bit_length()
    padded = np.zeros((*shape, chains, length), centred.dtype)
    padded[..., :draws] = centred
    if is_few:
        shifted = sliding_window_view(padded.reshape(*shape, -1), chains * length - lags, axis=-1)
        return np.vecdot(shifted[..., :1, :], shifted[..., :lags, :]) / (chains * draws)
    spectrum = np.fft.rfft(padded, norm="ortho")
    power = (spectrum.real**2 + spectrum.imag**2).mean(axis=-2)
    return np.fft.irfft(power, norm="forward")[..., :lags] / draws


def _ess(series: np.ndarray, most_lags: float = _FEW_LAGS) -> np.ndarray:
    """Geyer's initial monotone sequence. It seldom lasts long, so a few lags are tried first."""
    chains, draws = series.shape[-2:]
    means, lags = series.mean(axis=-1, keepdims=True), (draws - 2) // 2 * 2
    covariance = _autocovariances(series - means, int(min(lags, most_lags)))
    pooled = covariance[..., :1] + means.var(axis=-2, ddof=1)
    rho = 1 - (covariance[..., :1] * draws / (draws - 1) - covariance) / pooled
    rho[..., 0] = 1
    pairs = rho[..., 0::2] + rho[..., 1::2]
    positive = np.logical_and.accumulate(pairs > 0, axis=-1)
    is_cut_short = positive[..., -1] & (most_lags < lags)
    positive[..., -1] = False
    total = (np.minimum.accumulate(pairs, axis=-1) * positive).sum(axis=-1)
    leftover = np.take_along_axis(rho, 2 * positive.sum(axis=-1, keepdims=True), axis=-1)[..., 0]
    time = np.maximum(2 * total - 1 + np.maximum(leftover, 0), 1 / np.log10(chains * draws))
    sizes = chains * draws / time
    if is_cut_short.any():
        sizes[is_cut_short] = _ess(series[is_cut_short], np.inf)
    return sizes
