"""The effects and scales of all a regression's terms, besides the fixed ones."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from bayeslin.posterior import Params, count_draws
from bayeslin.priors import Prior
from bayeslin.terms.base import Term

# What a term may report: the end of the variable's name, and of its axis's name.
_AXES = {"sd": "effect", "correlation": "pair", "effects": "level"}
WHITENED = "_whitened"  # in PyMC, it ends the names of the sds and correlations that have priors


class Effects:
    """Terms of one stem lie end to end in shared variables, such as `group_sd`."""

    def __init__(self, terms: Sequence[Term]) -> None:
        self.terms = terms
        self.dims: dict[str, tuple[str, ...]] = {}
        self.coords: dict[str, list[str]] = {}
        self._spans: dict[Term, dict[str, slice]] = {term: {} for term in terms}
        for role, axis in _AXES.items():
            for term in terms:
                if names := term.names[role]:
                    known = self.coords.setdefault(dim := f"{term.stem}_{axis}", [])
                    self._spans[term][role] = slice(len(known), len(known) + len(names))
                    known += [term.prefix + name for name in names]
                    by_class = term.scores.dims if role == "effects" else ()
                    self.dims[f"{term.stem}_{role}"] = (*by_class, dim)
        ends = np.cumsum([0, *(term.prior.free_size for term in terms)]).tolist()
        self.free_spans, self.free_size = [slice(*pair) for pair in pairwise(ends)], ends[-1]

    def share(self, term: Term, params: Params) -> dict[str, np.ndarray]:
        """One term's "sd", "correlation" and "effects", as far as `params` has them."""
        names = {role: f"{term.stem}_{role}" for role in self._spans[term]}
        spans = self._spans[term].items()
        return {role: params[names[role]][..., at] for role, at in spans if names[role] in params}

    def join(self, shares: Sequence[Mapping[str, Any]], concatenate: Callable[..., Any]) -> Params:
        """The inverse of `share`, for arrays or for graphs."""
        parts: dict[str, list[Any]] = {name: [] for name in self.dims}
        for term, share in zip(self.terms, shares, strict=True):
            for role in _AXES.keys() & share.keys():
                parts[f"{term.stem}_{role}"].append(share[role])
        return {
            name: each[0] if len(each) == 1 else concatenate(each, axis=-1)
            for name, each in parts.items()
            if each
        }

    def report(self, copies: Sequence[np.ndarray]) -> Params:
        """From each term's effects as (copies, draws, levels · size)."""
        shares = []
        for term, each in zip(self.terms, copies, strict=True):
            by_score = np.tensordot(term.scores.loadings, each, 1) if term.scores.several else each
            shares.append({"effects": term.scores.reported(by_score)})
        return self.join(shares, np.concatenate)

    # The scales, as one free vector

    def by_term(self, free: np.ndarray) -> list[tuple[Term, np.ndarray]]:
        return [(term, free[:, at]) for term, at in zip(self.terms, self.free_spans, strict=True)]

    def start(self, log_sd: float) -> np.ndarray:
        """With every sd at this multiple of its unit, and no correlation."""
        counts = [(len(t.prior.sd_names), len(t.prior.pair_names)) for t in self.terms]
        return np.repeat([log_sd, 0] * len(counts), np.ravel(counts).astype(int))

    def constrain(self, free: np.ndarray) -> Params:
        return self.join([t.prior.constrain(own) for t, own in self.by_term(free)], np.concatenate)

    def unconstrain(self, params: Params) -> np.ndarray:
        parts = [term.prior.unconstrain(self.share(term, params)) for term in self.terms]
        return np.hstack([np.zeros((count_draws(params), 0)), *parts])

    def log_density(self, free: np.ndarray, *, jacobian: bool) -> np.ndarray:
        parts = (term.prior.log_density(own, jacobian=jacobian) for term, own in self.by_term(free))
        return sum(parts, np.zeros(len(free)))

    # As reported. The summary has the scales, whose priors are the ones that the user chose.

    @property
    def priors(self) -> Mapping[str, Prior]:
        return {label: prior for term in self.terms for label, prior in term.prior.priors.items()}

    def log_prior(self, params: Params) -> np.ndarray:
        return self.log_density(self.unconstrain(params), jacobian=False)

    @property
    def labels(self) -> list[str]:
        pairs = [label for term in self.terms for label in term.prior.pair_labels]
        return [label for term in self.terms for label in term.prior.sd_labels] + pairs

    @property
    def supports(self) -> list[str]:
        pairs = [term.prior.pair_support for term in self.terms for _ in term.prior.pair_names]
        return ["positive"] * (self.free_size - len(pairs)) + pairs

    def tabulate(self, params: Params) -> np.ndarray:
        shares = [self.share(term, params) for term in self.terms]
        scales = [
            share[role] for role in ("sd", "correlation") for share in shares if role in share
        ]
        return np.hstack([np.zeros((count_draws(params), 0)), *scales])
