"""A term whose effects are normal, given scales that are learnt."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
from scipy import sparse

from bayeslin.data.design import Block, Design
from bayeslin.data.moments import Moments
from bayeslin.data.schema import BlockSchema
from bayeslin.families.scores import Scores
from bayeslin.linalg.design import ColumnBlock
from bayeslin.linalg.links import Links
from bayeslin.posterior import Params
from bayeslin.prior_book import PriorBook
from bayeslin.priors import WEAK_WIDTH
from bayeslin.streams import stream
from bayeslin.terms.priors.base import ScaledNormal
from bayeslin.terms.priors.penalty import Penalties, Penalty


@dataclass(frozen=True)
class PredictorScale:
    """What the terms of one predictor have in common."""

    scores: Scores
    location: float  # the weak priors' centre for eta
    unit: float  # and their unit
    parameter: str | None = None  # the family's parameter that it predicts, if not the main one
    sd_width: float = 1.0  # the scale of the weak priors of its terms' sds, in units

    @property
    def prefix(self) -> str:
        """Of labels, and of the keys of `prior=`."""
        return f"{self.parameter}: " if self.parameter else ""


def sd_width(link: str | None, spread: float) -> float:
    """`PredictorScale.sd_width`, where the rows' rough values of eta have the sd `spread`.

    Under a log link a mean grows as exp(sd²/2), so the prior is no wider than the rows ask for.
    """
    return max(1.0, float(spread)) if link == "log" else WEAK_WIDTH


class Term:
    """It has `size` effects for each of `levels`, and a block without codes has one level.

    Their precision is that of its `prior` within a level, times that of its `links` between levels.
    A block of a kind that no subclass names gets this class, and so a learnt ridge penalty.
    """

    kinds: ClassVar[dict[str, type[Term]]] = {}
    kind: ClassVar[str]  # as in `BlockSchema`; setting it registers the subclass
    # Which of "shift" and "coding" make it another model, when applied to its columns.
    changes_with: frozenset[str] = frozenset()
    # With a normal response and a row to each effect, it takes sigma's place, and `is_noise`.
    may_be_noise: ClassVar[bool] = False
    is_noise = False
    counts: np.ndarray  # of each level's training rows, if it may be the noise

    def __init_subclass__(cls) -> None:
        Term.kinds[cls.kind] = cls

    def __init__(
        self,
        schema: BlockSchema,
        position: int,
        moments: Moments,
        scale: PredictorScale,
        book: PriorBook,
    ) -> None:
        """`position` is among the rows' blocks, and `moments` are of the block's columns."""
        self.schema, self.position, self.scores = schema, position, scale.scores
        self.size, self.levels = len(schema.effects), len(schema.levels) or 1
        self.prefix, self.name = scale.prefix, f"{self.stem}_{position}"
        self.sd_width = scale.sd_width
        self.prior = self.make_prior(moments, scale.unit * scale.scores.prior_share, book)
        self.names = {
            "sd": self.prior.sd_names,
            "correlation": self.prior.pair_names,
            "effects": self.effect_names,
        }

    @property
    def stem(self) -> str:
        """Terms with one stem share the variables `{stem}_sd`, `{stem}_effects` and so on."""
        return "noise" if self.is_noise else self.schema.kind

    @property
    def title(self) -> str:
        """What its data are called in `to_pymc()`."""
        return self.schema.label

    def make_prior(self, moments: Moments, unit: float, book: PriorBook) -> ScaledNormal:
        """At an sd of one of the prior's units, the term moves eta by about `unit`."""
        if penalties := self.schema.penalties:
            names = [f"{self.schema.label} along {name}" for name, _ in penalties]
            roughness = np.array([each for _, each in penalties])
            spread = np.sqrt(moments.scale**2 @ (1 / roughness.sum(axis=0)))
            return Penalties(
                names, roughness, float(unit / spread), self.prefix, book, self.sd_width
            )
        spread = np.linalg.norm(moments.sd) or np.linalg.norm(moments.scale)
        label, unit = self.schema.label, float(unit / spread)
        return Penalty(label, self.size, unit, self.prefix, book, self.sd_width)

    def links(self, scales: Params) -> Links:
        """Override it if the levels are not independent.

        `scales` has "sd" and any "correlation", as (draws, count) or as graphs shaped (count,).
        The prior's sd multiplies the whole term already.
        """
        return Links(1.0, [np.full(self.levels, -1)], [0.0])

    @property
    def is_linked(self) -> bool:
        return type(self).links is not Term.links

    def links_at(self, free: np.ndarray) -> Links:
        return self.links(self.prior.constrain(free))

    @property
    def effect_names(self) -> list[str]:
        """Level after level."""
        label, levels, names = self.schema.label, self.schema.levels, self.schema.effects
        if levels and self.size > 1:
            return [f"{label}[{level}, {name}]" for level in levels for name in names]
        return [f"{label}[{each}]" for each in levels or names]

    def check(self, rows: float, has_noise: bool) -> None:
        """Refuse a term that this many rows cannot determine."""

    def check_beside(self, others: Sequence[Term]) -> None:
        """Warn of what it implies together with its predictor's other terms."""

    def block(self, rows: Design) -> Block:
        return rows.blocks[self.position]

    def working_block(self, rows: Design) -> ColumnBlock:
        """The columns whose effects the prior describes, for rows whose levels are all known."""
        block, basis = self.block(rows), self.prior.basis
        values = block.values if basis is None else block.values @ basis
        return ColumnBlock(values, self.scores.loadings, block.codes, self.levels)

    def standardised(self, own: Params, rows: Design) -> tuple[sparse.csr_array, sparse.csr_array]:
        """For one draw: columns that carry its sds, and the precision of their effects."""
        free, block = self.prior.unconstrain(own), self.working_block(rows)
        root, between = self.prior.root(free)[0], self.links_at(free).root()
        values = block.values @ root if root.ndim == 2 else block.values * root
        precision = sparse.kron(sparse.eye_array(self.size), between.T @ between, "csr")
        return sparse.csr_array(replace(block, values=values).matrix), precision

    def apply(self, own: Params, rows: Design) -> np.ndarray:
        """(scores, draws, rows): its part of eta, from its own share of the variables."""
        block, effects = self.block(rows), self.scores.by_score(own["effects"])
        if block.codes is None:
            return ColumnBlock(block.values).apply(effects)
        effects = effects.reshape(*effects.shape[:2], self.levels, self.size)
        is_seen = block.codes < self.levels
        seen = ColumnBlock(block.values, codes=block.codes * is_seen, levels=self.levels)
        eta = seen.apply(effects.mT)
        if not is_seen.all():
            root = self.prior.root_matrix(self.prior.unconstrain(own))
            for code in np.unique(block.codes[~is_seen]).tolist():
                at = block.codes == code
                eta[..., at] = ColumnBlock(block.values[at]).apply(self._new_effects(root, code))
        return eta

    def _new_effects(self, root: np.ndarray, code: int) -> np.ndarray:
        """(scores, draws, size) for a level that training never saw. One draw gets their mean."""
        shape = self.scores.count, len(root), self.size, 1
        noise = stream([self.position, code]).standard_normal(shape)
        return np.tensordot(self.scores.loadings, (root @ noise)[..., 0], 1) * (len(root) > 1)

    # As the noise. Its effects are then the residuals, and `apply` gives a row's expected one.

    def noise_links(self, rows: Design) -> tuple[np.ndarray, Callable[[Params], Links]]:
        """An order of the rows, and from the scales the links between them, with the term's sd."""
        raise NotImplementedError

    def noise_sd(self, own: Params, rows: Design) -> np.ndarray:
        """(draws, rows), around `apply`. A training row's is given those earlier in the order."""
        raise NotImplementedError

    def draw_noise(self, own: Params, rows: Design, rng: np.random.Generator) -> np.ndarray:
        """The same shape. Override it so that new rows' are correlated with each other."""
        sd = self.noise_sd(own, rows)
        return sd * rng.standard_normal(sd.shape)

    def effect_places(self, rows: Design) -> np.ndarray:
        """Each row's own effect, among them all."""
        block = self.block(rows)
        assert block.codes is not None
        return block.codes * self.size + block.values.argmax(axis=1)
