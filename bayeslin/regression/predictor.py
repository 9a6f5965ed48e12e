"""A linear predictor is fixed coefficients and any other terms. The encoding says which."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from bayeslin.data.design import PRECISION, Design
from bayeslin.data.encoding import Encoding
from bayeslin.data.moments import Moments, Statistics
from bayeslin.data.schema import BlockSchema
from bayeslin.errors import FormulaError, listing
from bayeslin.families.abilities import SeveralScores
from bayeslin.families.base import Family
from bayeslin.families.gaussian import CorrelatedGaussian, Gaussian
from bayeslin.families.parameters import NOISE, Parameter
from bayeslin.families.scores import ONE_SCORE
from bayeslin.model import Specification, shown_names
from bayeslin.posterior import Params
from bayeslin.prior_book import PriorBook, slope_keys
from bayeslin.regression.copies import prior_of_noise
from bayeslin.regression.default_prior import further_rule, main_rule, rough_eta, with_weak_level
from bayeslin.terms.base import PredictorScale, Term, sd_width
from bayeslin.terms.effects import Effects
from bayeslin.terms.fixed import Fixed, FixedColumns


@dataclass(frozen=True)
class Predictor:
    fixed: Fixed
    terms: Sequence[Term]
    channels: slice  # its scores' place among those of all the predictors

    def apply(self, params: Params, rows: Design, effects: Effects) -> np.ndarray:
        """(scores, draws, rows), without any offset."""
        eta = self.fixed.apply(params, rows)
        for term in self.terms:
            eta += term.apply(effects.share(term, params), rows)
        return eta


def read_predictors(
    specification: Specification, family: Family, statistics: Statistics, book: PriorBook
) -> tuple[list[Predictor], list[Parameter], list[Parameter]]:
    """The main predictor first; the parameters that the others predict; the rest of them."""
    encoding, moments = specification.encoding, statistics["moments"]
    centre, spread = rough_eta(statistics)
    location, unit = family.weak_units(centre, spread)
    unit = unit if unit > 0 else 1.0  # a stream's first rows may be constant; a fit refuses them
    noise_scale = unit * noise_unit(encoding, statistics)
    parameters = with_weak_level(family.parameters(noise_scale), statistics)
    named = {schema.parameter for schema in encoding.blocks} - {None}
    allowed = [each.name for each in parameters if not each.dim]
    if unknown := named.difference(allowed):
        has = f"It can have one for {listing(allowed)}." if allowed else "It has only the main one."
        raise FormulaError(f"{family.title} takes no formula for {listing(unknown)}. {has}")

    noise = noise_position(encoding, statistics) if isinstance(family, CorrelatedGaussian) else None

    def terms_of(scale: PredictorScale) -> list[Term]:
        terms = [
            Term.kinds.get(schema.term_kind, Term)(
                schema, at, block_moments(encoding, statistics, at), scale, book
            )
            for at, schema in enumerate(encoding.blocks)
            if schema.parameter == scale.parameter and schema.kind not in ("fixed", "absorbed")
        ]
        for term in (each for each in terms if each.may_be_noise):
            term.counts = statistics[f"counts_{term.position}"]
            term.is_noise = term.position == noise
        return terms

    width = sd_width(getattr(family, "link", None), spread)
    scale = PredictorScale(
        SeveralScores.of(family).scores(specification.classes), location, unit, sd_width=width
    )
    terms, level = terms_of(scale), next((each for each in parameters if each.is_level), None)
    reserved = ["Intercept", "coef", *(each.name for each in parameters), *book.asked]
    names, intercept = shown_names(encoding.columns, reserved), encoding.intercept and not level
    centred = level.name not in book.given if level else intercept
    is_sparse = "nonzero" in statistics
    nonzero = statistics.get("nonzero")
    density = None if nonzero is None else nonzero / statistics["count"]
    keys = slope_keys(encoding, names) if book.given else [()] * len(names)
    columns = FixedColumns(
        names,
        keys,
        intercept,
        centred,
        density=density,
        repeats=statistics.get("repeats"),
        is_sparse=is_sparse,
        is_linear=isinstance(family, Gaussian),
    )
    has_level = intercept or level is not None or bool(encoding.absorbed)
    rule = main_rule(encoding, family, statistics, scale, has_level)
    fixed = Fixed(columns, moments, scale, book, rule)
    if isinstance(family, Gaussian) and fixed.shared and fixed.shared.label:
        weak = prior_of_noise(statistics, fixed.width, noise_scale * fixed.shared.unexplained)
        parameters = [replace(p, weak=weak) if weak and p.name == NOISE else p for p in parameters]
    predictors = [Predictor(fixed, terms, slice(0, scale.scores.count))]

    predicted = [each for each in parameters if each.name in named]
    for channel, each in enumerate(predicted, scale.scores.count):
        scale = PredictorScale(
            ONE_SCORE, each.first_guess(statistics, noise_scale).item(), each.unit, each.name
        )
        fixed = _fixed_in_block(encoding, statistics, scale, book)
        predictors.append(Predictor(fixed, terms_of(scale), slice(channel, channel + 1)))
    return predictors, predicted, [each for each in parameters if each.name not in named]


def may_be_noise(schema: BlockSchema) -> bool:
    return Term.kinds.get(schema.term_kind, Term).may_be_noise


def noise_position(encoding: Encoding, statistics: Statistics) -> int | None:
    """Of the block that can take the place of a constant sigma, since no rows share an effect."""
    if any(schema.parameter for schema in encoding.blocks):
        return None
    # A refit to some of the rows has the same noise, so the finest term comes first.
    blocks = sorted(enumerate(encoding.blocks), key=lambda pair: -len(pair[1].levels))
    places = (at for at, schema in blocks if may_be_noise(schema))
    return next((at for at in places if np.isin(statistics[f"counts_{at}"], (0, 1)).all()), None)


def _fixed_in_block(
    encoding: Encoding, statistics: Statistics, scale: PredictorScale, book: PriorBook
) -> Fixed:
    """A further formula's columns. Its rough value of eta is the same for every row."""
    blocks = encoding.blocks
    found = [
        at for at, b in enumerate(blocks) if (b.kind, b.parameter) == ("fixed", scale.parameter)
    ]
    if not found:
        raise FormulaError(f"The formula for {scale.parameter!r} needs an intercept or a column.")
    effects, own = blocks[found[0]].effects, block_moments(encoding, statistics, found[0])
    first = int(effects[0] == "Intercept")
    names = shown_names(effects[first:], ["Intercept", "coef"])
    columns = FixedColumns(
        names, [(name, "coef") for name in names], bool(first), bool(first), found[0]
    )
    origin, shift = np.r_[own.origin[first:], scale.location], np.r_[own.shift[first:], 0]
    # Some columns of a triangular root are not triangular, as the weak prior takes a root to be.
    root = np.pad(np.linalg.qr(own.root[:, first:], mode="r"), ((0, 0), (0, 1)))
    moments = Moments(own.count, origin, shift, root)
    return Fixed(columns, moments, scale, book, further_rule(moments, scale, bool(first)))


def noise_unit(encoding: Encoding, statistics: Statistics) -> float:
    """The parameter sigma over the noise of a row with the average precision."""
    weighted = PRECISION in encoding.extras and statistics["count"]
    return float(statistics["moments"].count / statistics["count"]) ** 0.5 if weighted else 1.0


def block_moments(encoding: Encoding, statistics: Statistics, position: int) -> Moments:
    """Of one block's columns."""
    *before, schema = encoding.blocks[: position + 1]
    start = sum(len(each.effects) for each in before if each.kind == schema.kind)
    every, at = statistics[f"{schema.kind}_moments"], slice(start, start + len(schema.effects))
    return Moments(every.count, every.origin[at], every.shift[at], every.root[..., at])
