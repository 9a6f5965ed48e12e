"""A regression with terms, as the mixed model that the sampler and the marginals take."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import scipy

from bayeslin.data.design import STRATA, Design, Rows
from bayeslin.data.units import Strata
from bayeslin.errors import DataError
from bayeslin.linalg.design import ColumnBlock
from bayeslin.linalg.links import Links
from bayeslin.mixed.correlated import CorrelatedMarginal, Uncentred
from bayeslin.mixed.coupled import laplace_marginal
from bayeslin.mixed.exact import ExactMarginal
from bayeslin.mixed.marginal import Marginal
from bayeslin.mixed.model import MixedModel, Noise, Profile
from bayeslin.parallel import parallel_map, spans
from bayeslin.posterior import Params
from bayeslin.protocols import Target, difference_gradient
from bayeslin.regression.absorbed.profile import profiled
from bayeslin.regression.likelihood import RowLikelihood
from bayeslin.regression.record import Regression
from bayeslin.regression.row_target import RowTarget
from bayeslin.regression.starts import heterogeneity, scales
from bayeslin.terms.absorbed import ABSORBED
from bayeslin.terms.base import Term
from bayeslin.terms.fixed import Fixed

_GUIDE_WORK = 1e9  # operations for one factorisation
_BATCH_CELLS = 2**18
_FLAT_SD = 1e50  # a normal this wide is flat to rounding, as absorbed effects' prior is
_MOST_UNSEEN_LEVELS = 20  # more strata share one
_LEAST_CURVATURE = 1e-6
_EXACT = 1e-12  # a residual sd, as a share of the response's
_START_SHIFTS = (0, -1, 1, -2, 2, -4, 4)  # of the log sds, until their priors allow them
_SD_AT_ZERO = (
    "This is a singular fit: the data show no variation that only this term explains. That is "
    "common with few groups, and does not show that the true sd is zero. Use method='sample', or "
    "drop the term."
)
_PENALTY_SD_AT_ZERO = (
    "The data show no need for the term's penalised part, so a smooth is a straight line in that "
    "column, or level if it is cyclic. The other estimates are those without it. Use "
    "method='sample' to allow for a slight curve."
)
_CORRELATION_AT_ONE = (
    "This is a singular fit: the data cannot tell the term's effects apart, which is common with "
    "few groups. Use method='sample', or make the effects uncorrelated with ||."
)
_SERIES_SD_AT_ZERO = (
    "The data show no variation that only this term explains, so its correlation means nothing. "
    "Use method='sample', or drop the term."
)
_SERIES_CORRELATION = (
    "Near 0, successive times are no more alike than any others. Near 1, the series wanders with "
    "no level to return to, and its changes may be easier to model. Use method='sample'."
)
_SERIES_MODES = "A series' sd has several modes when quick changes may be either noise or its own."


def guide(model: Regression, rows: Rows, *, jacobian: bool) -> Target:
    """The target in whose best mode NUTS starts."""
    mixed = MixedRegression(model, rows, jacobian=jacobian)
    if mixed.noise:
        return mixed.target()
    if mixed.arrange(dense_work=_GUIDE_WORK).wide:
        # The fixed coefficients alone, which at least get the units right.
        return RowTarget(model.with_prior("weak"), rows, jacobian=jacobian)
    return mixed.marginal()


def complete_effects(
    model: Regression, params: Params, rows: Rows, rng: np.random.Generator | None
) -> Params:
    if params.keys() >= model.dims.keys() or not model.effects.terms:
        return params
    mixed = MixedRegression(model, rows, jacobian=False)
    marginal, thetas = mixed.marginal(), mixed.unconstrain(params)
    size = marginal.arrangement.size if isinstance(marginal, ExactMarginal) else 0
    if rng is None or len(thetas) * size <= 16 * _BATCH_CELLS:
        return mixed.with_whole_absorbed({**params, **mixed.report(marginal.effects(thetas, rng))})

    # A few draws at a time, so that only the result takes fresh memory.
    first = mixed.report(marginal.effects(thetas[:1], None))
    found = {name: np.empty((len(thetas), *each.shape[1:])) for name, each in first.items()}

    def fill(job: tuple[slice, np.random.Generator]) -> None:
        for name, values in mixed.report(marginal.effects(thetas[job[0]], job[1])).items():
            found[name][job[0]] = values

    batches = spans(len(thetas), _BATCH_CELLS // size)
    list(parallel_map(fill, [*zip(batches, rng.spawn(len(batches)), strict=True)]))
    return mixed.with_whole_absorbed({**params, **found})


def effect_means(model: Regression, params: Params, rows: Rows) -> Params:
    """With the effects moved from their conditional mode to about their conditional mean."""
    if model.is_normal or model.why_no_derivatives or not model.effects.terms:
        return params
    mixed = MixedRegression(model, rows, jacobian=False)
    means = laplace_marginal(mixed).effect_means(mixed.unconstrain(params))
    return {**params, **mixed.report(means)}


def _needs_orthonormal_columns(fixed: Fixed, columns: np.ndarray) -> bool:
    """Rounding hides the curvature of nearly dependent ones, such as years and their squares.

    Centring keeps enough digits for a posterior, but an MLE's standard errors need more.
    """
    is_uncentred = not (fixed.columns.centred or fixed.weak.rule.has_level)
    is_flat, (count, width) = fixed.flat.all(), columns.shape
    if count < width or not (is_flat or (is_uncentred and fixed.weak.applies.all())):
        return False
    sizes = np.linalg.eigvalsh(columns.T @ columns)
    if not sizes[0] < 1e-5 * sizes[-1]:
        return False
    # A proper prior allows columns that are wholly dependent, which have no such form.
    return bool(is_flat or np.linalg.matrix_rank(columns, rtol=1e-10) == width)


def _as_strata_see(block: ColumnBlock, rows: Design) -> ColumnBlock:
    """Less its mean in each stratum that lies in one level, which no comparison there can see.

    The likelihood is the same, but the diagonal of its curvature no longer claims to see it.
    """
    if STRATA not in rows.extras or block.codes is None:
        return block
    strata = Strata(rows.extras[STRATA])
    is_within = strata.reduce(np.minimum, block.codes) == strata.reduce(np.maximum, block.codes)
    means = strata.sum(block.values.T) / strata.sizes * is_within
    return replace(block, values=block.values - strata.spread(means).T)


def _least_squares(
    fixed: Sequence[ColumnBlock], noise: Noise, start: np.ndarray
) -> tuple[np.ndarray, float]:
    """Coefficients and their residual sd. Squares about a poorer start would lose their digits."""
    X = np.hstack([np.zeros((len(noise.roots), 0)), *(each.values for each in fixed)])
    X, y = X * noise.roots[:, None], noise.response * noise.roots
    best = np.linalg.lstsq(X, y, rcond=1e-10)[0] if 0 < 2 * len(start) < len(y) else start
    return best, float(np.sqrt(np.mean((y - X @ best) ** 2)))


class MixedRegression(MixedModel):
    """θ is the plain regression's, and then each term's free scales."""

    def __init__(self, model: Regression, rows: Rows, *, jacobian: bool) -> None:
        self._absorbed = model.absorbed.columns(rows.in_memory()) if model.absorbed else []
        self.model, self.rows, self.jacobian = model, self._within(model, rows), jacobian
        self.plain = plain = RowTarget(model, self.rows, jacobian=jacobian)
        self.vector, effects = plain.vector, model.effects
        channels = np.eye(model.response.channels)
        self.origin = np.zeros((len(channels), 1, 1))
        self.fixed, self.terms = [], []
        self._root = np.zeros((0, 0))  # from the plain regression's first coordinates to θ's
        for predictor in model.predictors:
            fixed, own_channels = predictor.fixed, channels[:, predictor.channels]
            if fixed.width:
                values = fixed.matrix(self.rows).dense() * fixed.units
                if fixed is model.main and _needs_orthonormal_columns(fixed, values):
                    values, root = np.linalg.qr(values / (size := np.sqrt(len(values))))
                    values, self._root = values * size, np.kron(np.eye(fixed.scores.count), root)
                self.fixed.append(ColumnBlock(values, own_channels))
            self.origin[predictor.channels] = fixed.origin.sum()
            for term in (each for each in predictor.terms if not each.is_noise):
                block = _as_strata_see(term.working_block(self.rows), self.rows)
                self.terms.append(replace(block, loadings=own_channels @ block.loadings))
        self.terms += self._absorbed
        self.own_count = model.constants.free_size
        self.normal_count = model.count if model.is_normal and not model.noise else None
        self.couples_rows = STRATA in self.rows.extras

        # Half the noise's sd, where the family's one parameter is that.
        log_noise = plain.start[-1] - np.log(model.noise_scale) if self.normal_count else 0
        first = self._from_plain(plain.start[None])[0]
        if model.noise:
            self.noise = self._as_noise(model.noise)
            first, residual_sd = _least_squares(self.fixed, self.noise, first)
            if not residual_sd > _EXACT * model.main.scale.unit:
                raise DataError(
                    f"The predictors fit {model.encoding.response!r} exactly, which leaves no "
                    f"noise for {model.noise.title}. Check that none is computed from the response."
                )
            log_noise = np.log(2 * residual_sd / model.main.scale.unit)
        tried = np.array([effects.start(log_noise - np.log(2) + shift) for shift in _START_SHIFTS])
        allowed = np.isfinite(effects.log_density(tried, jacobian=False))
        self.start = np.r_[first, tried[allowed.argmax()]]
        self.l1_penalty = plain.l1_penalty

        log_sds, meanings, self.edge_meanings = list[int](), [], dict(plain.edge_meanings)
        for term, span in zip(effects.terms, effects.free_spans, strict=True):
            places = range(self.vector.size + span.start, self.vector.size + span.stop)
            sds = places[: len(term.prior.sd_names)]
            if term.schema.timing:
                self.edge_meanings |= dict.fromkeys(places[len(sds) :], _SERIES_CORRELATION)
            if term.is_noise:
                continue
            log_sds += sds
            at_zero = _SD_AT_ZERO if term.schema.levels else _PENALTY_SD_AT_ZERO
            self.edge_meanings |= dict.fromkeys(sds, at_zero)
            if term.schema in model.encoding.groups:
                self.edge_meanings |= dict.fromkeys(places[len(sds) :], _CORRELATION_AT_ONE)
                of_rows = "se" in model.encoding.extras and term.levels >= model.count
                meanings.append(heterogeneity.MEANING if of_rows else scales.GROUPS_MEANING)
            elif term.schema.timing:
                self.edge_meanings |= dict.fromkeys(sds, _SERIES_SD_AT_ZERO)
                meanings.append(_SERIES_MODES)
            else:
                meanings.append(scales.PENALTY_MEANING)
        self.log_sds = np.array(log_sds, dtype=int)
        self.modes_meaning = " ".join(dict.fromkeys([*meanings, plain.modes_meaning])).strip()

    def _as_noise(self, term: Term) -> Noise:
        rows, effects = self.rows, self.model.effects
        (order, links), span = term.noise_links(rows), effects.free_spans[effects.terms.index(term)]
        places, count = term.effect_places(rows)[order], term.levels * term.size

        def placed(residuals: np.ndarray) -> np.ndarray:
            """An effect that has no row is never read."""
            if not np.array_equal(places, np.arange(count)):
                residuals, known = np.zeros((len(residuals), count)), residuals
                residuals[:, places] = known
            return residuals.reshape(-1, 1, term.levels, term.size).mT

        def links_at(free: np.ndarray) -> Links:
            found = links(term.prior.constrain(own := free[:, span]))
            if (in_covariance := found.adjoint) is None:
                return found

            def in_free(in_links: np.ndarray) -> np.ndarray:
                slope = np.zeros(free.shape)
                slope[:, span] = term.prior.through_covariance(own, in_covariance(in_links))
                return slope

            return replace(found, adjoint=in_free)

        response = rows.response - self.origin.item() - (0 if rows.offset is None else rows.offset)
        return Noise(response, np.sqrt(rows.precisions), order, links_at, placed)

    def _within(self, model: Regression, rows: Rows) -> Design:
        """Absorbed effects are then departures from their best values, given the slopes."""
        return profiled(model, rows.in_memory())

    def with_whole_absorbed(self, params: Params) -> Params:
        """From those departures."""
        if not (self._absorbed and (absorbed := self.model.absorbed)):
            return params
        best = absorbed.at_zero - params["coef"] @ absorbed.of_columns
        return {**params, ABSORBED: np.add(best, params[ABSORBED], out=best)}

    def _from_plain(self, plain: np.ndarray) -> np.ndarray:
        first, rest = np.hsplit(plain, [len(self._root)])
        return np.hstack([first @ self._root.T, rest])

    def _to_plain(self, thetas: np.ndarray) -> np.ndarray:
        count, plain = len(self._root), thetas[:, : self.vector.size]
        if not count:
            return plain
        first = scipy.linalg.solve_triangular(self._root, plain[:, :count].T, check_finite=False)
        return np.hstack([first.T, plain[:, count:]])

    def _pulled_back(self, gradients: np.ndarray) -> np.ndarray:
        """In θ, from those in the plain regression's coordinates."""
        if not len(self._root):
            return gradients
        first, rest = np.hsplit(gradients, [len(self._root)])
        first = scipy.linalg.solve_triangular(self._root, first.T, trans="T", check_finite=False)
        return np.hstack([first.T, rest])

    def target(self) -> Target:
        """The marginal, in the coordinates that suit the method."""
        marginal = self.marginal()
        is_sampled = self.jacobian and self.fixed_count and self.l1_penalty is None
        if isinstance(marginal, CorrelatedMarginal) and is_sampled:
            return Uncentred(marginal)
        return marginal

    def marginal(self) -> Marginal:
        if self.noise:
            return CorrelatedMarginal(self)
        return ExactMarginal(self) if self.model.is_normal else laplace_marginal(self)

    def likelihood(self, rows: np.ndarray) -> RowLikelihood:
        model = self.model
        return RowLikelihood.of(model.response, model.constants, self.rows, self.origin).take(rows)

    def unseen_levels(self) -> np.ndarray | None:
        if not self.couples_rows or all(term.codes is None for term in self.terms):
            return None
        rows = self.rows
        is_event = self.model.family.escape(rows.response, rows.extras) > 0
        strata = np.unique(rows.extras[STRATA][is_event & (rows.frequencies > 0)])
        is_few = len(strata) <= _MOST_UNSEEN_LEVELS
        members = rows.extras[STRATA] == strata[:, None] if is_few else np.ones((1, len(rows)))
        at_zero = np.zeros((1, 1, len(rows))), np.zeros((1, self.own_count))
        curvature = self.likelihood(np.arange(len(rows))).curvature(*at_zero).ravel()
        return members * (curvature.clip(0) + _LEAST_CURVATURE * rows.frequencies)

    def _by_term(self, scales: np.ndarray) -> list[tuple[Term, np.ndarray]]:
        return [pair for pair in self.model.effects.by_term(scales) if not pair[0].is_noise]

    def roots(self, scales: np.ndarray) -> list[np.ndarray]:
        roots = [term.prior.root(free) for term, free in self._by_term(scales)]
        return roots + [np.full((len(scales), 1), _FLAT_SD)] * len(self._absorbed)

    def links(self, scales: np.ndarray) -> dict[int, Links]:
        by_term = enumerate(self._by_term(scales))
        return {at: term.links_at(free) for at, (term, free) in by_term if term.is_linked}

    def log_prior(self, thetas: np.ndarray) -> np.ndarray:
        plain, free = self._to_plain(thetas), thetas[:, self.vector.size :]
        of_scales = self.model.effects.log_density(free, jacobian=self.jacobian)
        return self.vector.log_prior(plain) + of_scales

    def prior_slope(self, thetas: np.ndarray) -> np.ndarray:
        plain = self._to_plain(thetas)
        slopes = [part.prior_gradient(plain, with_l1=True) for part in self.vector.parts]
        return self._pulled_back(np.hstack(slopes))

    def hyper_slope(self, thetas: np.ndarray, in_roots: Mapping[int, np.ndarray]) -> np.ndarray:
        plain, free = self._to_plain(thetas), thetas[:, self.vector.size :]
        given = {term: in_roots.get(at) for at, (term, _) in enumerate(self._by_term(free))}
        slopes = [
            term.prior.slope(own, np.zeros((1, 1)) if (each := given.get(term)) is None else each)
            for term, own in self.model.effects.by_term(free)
        ]
        if self.own_count:
            prior = self.vector.log_prior
            slopes.insert(0, difference_gradient(prior, plain, self.fixed_count, together=True))
        return np.hstack(slopes)

    def prior_precision(self, theta: np.ndarray) -> np.ndarray:
        plain = self._to_plain(theta[None])[0]
        precision = scipy.linalg.block_diag(*(p.normal_precision(plain) for p in self.vector.parts))
        return self._pulled_back(self._pulled_back(precision).T).T

    def constrain(self, thetas: np.ndarray, effects: Sequence[np.ndarray] | None = None) -> Params:
        plain, free = self._to_plain(thetas), thetas[:, self.vector.size :]
        params = {**self.vector.constrain(plain), **self.model.effects.constrain(free)}
        if effects is None:
            return params
        return self.with_whole_absorbed({**params, **self.report(effects)})

    def report(self, effects: Sequence[np.ndarray]) -> Params:
        count, effects = len(self.model.effects.terms), list(effects)
        if self.model.noise:
            effects.insert(self.model.effects.terms.index(self.model.noise), effects.pop())
        copies = [each.transpose(1, 0, 3, 2) for each in effects[:count]]
        bases = (term.prior.basis for term in self.model.effects.terms)
        copies = [c if b is None else c @ b.T for c, b in zip(copies, bases, strict=True)]
        found = self.model.effects.report([each.reshape(*each.shape[:2], -1) for each in copies])
        absorbed = [each[:, 0, 0] for each in effects[count:]]
        return {**found, ABSORBED: np.hstack(absorbed)} if absorbed else found

    def unconstrain(self, params: Params) -> np.ndarray:
        plain = self._from_plain(self.vector.unconstrain(params))
        return np.hstack([plain, self.model.effects.unconstrain(params)])

    def starts_given_scales(self, mode: np.ndarray) -> np.ndarray:
        size = self.vector.size
        plain = self._from_plain(self.plain.other_starts(self._to_plain(mode[None])[0]))
        return np.hstack([plain, np.tile(self.start[size:], (len(plain), 1))])

    def other_starts(self, mode: np.ndarray, profile: Profile) -> np.ndarray:
        starts = self.starts_given_scales(mode)
        if not len(self.log_sds):
            return starts
        return np.vstack([starts, scales.scale_starts(profile, mode[self.log_sds])])
