"""Encoded rows, and the chunk-and-merge pass through which every model reads them."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial, reduce
from typing import Any, Protocol, Self, cast

import numpy as np
from scipy import sparse

from bayeslin.data.units import Strata, Units
from bayeslin.errors import Unsupported
from bayeslin.parallel import parallel_map
from bayeslin.progress import track

BOUNDS = "lower", "upper"  # the extras of a response that can be censored
ENTRY = "entry"  # the extra of Surv(start, stop, event): a row is at risk only after this time
PRECISION = "precision"  # the extra that divides the variance of a row's noise
STRATA = "strata"  # the extra that codes each row's stratum, under a conditional likelihood
_BLOCK_CELLS = 2**18
_SPARSE_BLOCK_CELLS = 2**22


class Rows(Protocol):
    """Encoded rows, wherever they live."""

    def reduce[T](self, statistic: Callable[[Design], T], merge: Callable[[T, T], T]) -> T:
        """Apply `statistic` to each block of rows and merge the results in a fixed order."""

    def in_memory(self) -> Design:
        """All the rows at once. Raises `Unsupported` if they cannot be had that way."""


@dataclass(frozen=True)
class NoRows:
    """Stands in for training rows that the fit does not have."""

    why: str

    def reduce[T](self, statistic: Callable[[Design], T], merge: Callable[[T, T], T]) -> T:
        raise Unsupported(f"it needs the training rows, and {self.why}")

    def in_memory(self) -> Design:
        return self.reduce(lambda rows: rows, lambda rows, _: rows)


@dataclass(frozen=True)
class Block:
    """One term's part of the rows, beside X. Its `BlockSchema` says what it means."""

    values: np.ndarray  # (rows, effects), with a column of ones if the term has an intercept
    # In an indexed block, each row's position among the levels. New levels count on past the last.
    codes: np.ndarray | None = None
    # (rows, 2): where a `Timing` has no level for some rows, each one's series and time.
    places: np.ndarray | None = None

    def __getitem__(self, rows: slice | np.ndarray) -> Block:
        codes, places = (None if each is None else each[rows] for each in (self.codes, self.places))
        return Block(self.values[rows], codes, places)


@dataclass(frozen=True)
class ZeroedBlock(Block):
    """A term that is left out of a prediction. Its `values` are zero, so it adds nothing to eta."""

    columns: np.ndarray = field(kw_only=True)  # the values that it had

    @classmethod
    def of(cls, block: Block) -> Self:
        codes = np.zeros(len(block.values), np.intp)
        return cls(np.zeros_like(block.values), codes, columns=block.values)

    def __getitem__(self, rows: slice | np.ndarray) -> Self:
        return self.of(Block(self.columns[rows]))


@dataclass(frozen=True)
class Design:
    """Rows in memory, as numbers."""

    X: Any  # (rows, columns) float64 array or CSR array, without an intercept column
    y: np.ndarray | None = None  # float64 values, or positions among the classes
    weights: np.ndarray | None = None  # positive frequencies; None means one each
    offset: np.ndarray | None = None
    extras: Mapping[str, np.ndarray] = field(default_factory=dict)  # vectors that go with y
    blocks: tuple[Block, ...] = ()
    clusters: np.ndarray | None = None  # (rows, columns): the labels or times that errors= names

    def __len__(self) -> int:
        return int(self.X.shape[0])

    def __getitem__(self, rows: slice | np.ndarray) -> Design:
        """Part of a stratum has no likelihood, so such rows come without their response."""
        if isinstance(rows, slice) and rows == slice(0, len(self)):
            return self
        if isinstance(units := self.units, Strata) and not units.are_whole(rows):
            return replace(self.take_rows(rows), y=None)
        return self.take_rows(rows)

    def take_rows(self, rows: slice | np.ndarray) -> Design:
        """As data in their own right, even if they are part of a stratum."""
        vectors = (self.y, self.weights, self.offset, self.clusters)
        y, weights, offset, clusters = (None if v is None else v[rows] for v in vectors)
        extras = {name: values[rows] for name, values in self.extras.items()}
        blocks = tuple(block[rows] for block in self.blocks)
        return Design(rows_of(self.X, rows), y, weights, offset, extras, blocks, clusters)

    @property
    def response(self) -> np.ndarray:
        """`y`, for callers that know the rows have one."""
        if self.y is None and STRATA in self.extras:
            raise Unsupported("it takes rows one by one, and only a whole stratum has a likelihood")
        assert self.y is not None
        return self.y

    @property
    def bounds(self) -> list[np.ndarray]:
        """Each row's least and greatest possible response."""
        return [self.extras.get(name, self.response) for name in BOUNDS]

    @property
    def censored(self) -> np.ndarray:
        return np.not_equal(*self.bounds)

    @property
    def frequencies(self) -> np.ndarray:
        return np.ones(len(self)) if self.weights is None else self.weights

    @property
    def precisions(self) -> np.ndarray:
        """Each row's weight in least squares."""
        return self.frequencies * self.extras.get(PRECISION, 1)

    @property
    def trials(self) -> np.ndarray | float:
        """How many observations each row stands for."""
        return self.extras.get("trials", 1.0)

    @cached_property
    def units(self) -> Units:
        return Strata(self.extras[STRATA]) if STRATA in self.extras else Units(len(self))

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "memo"}

    @cached_property
    def memo(self) -> dict[Any, Any]:
        """For what others work out from the response, its extras and the weights."""
        return {}

    def with_columns(self, X: Any, blocks: tuple[Block, ...]) -> Design:
        """The same outcomes, so what is known of those still holds."""
        rows = replace(self, X=X, blocks=blocks)
        vars(rows).update(memo=self.memo, units=self.units)
        return rows

    @property
    def unit_weights(self) -> np.ndarray:
        return self.units.first(self.frequencies)

    def take_units(self, which: slice | np.ndarray) -> Design:
        """Their rows. They are numbered afresh, so a unit may be taken twice."""
        if not isinstance(strata := self.units, Strata):
            return self.take_rows(which)
        rows, sizes = self.take_rows(strata.rows_in(which)), strata.sizes[which]
        return replace(rows, extras={**rows.extras, STRATA: np.arange(len(sizes)).repeat(sizes)})

    def reduce[T](
        self, statistic: Callable[[Design], T], merge: Callable[[T, T], T], stretch: int = 1
    ) -> T:
        """`stretch` makes dense blocks that many times taller."""
        width = max(self.X.shape[1], 1)
        if sparse.issparse(self.X):
            size = _SPARSE_BLOCK_CELLS * len(self) // max(self.X.nnz, 1)
        else:
            # Cache-sized, but tall enough that merging costs less than the block did.
            size = stretch * max(min(_BLOCK_CELLS // width, 8192), 8 * width)
        if len(self) <= size or len(runs := self.units.spans(size)) == 1:
            return statistic(self)
        results = parallel_map(lambda span: statistic(self[span]), runs)
        return reduce(merge, track(results, len(runs)))

    def in_memory(self) -> Design:
        return self


def within_strata[R: Rows](rows: R) -> R:
    """Any strata's means taken off the columns, which leaves a conditional likelihood as it is.

    What is left is what informs the coefficients, so priors and samplers take their scale from it.
    """
    if not (isinstance(rows, Design) and isinstance(strata := rows.units, Strata)):
        return rows
    centred = partial(strata.centred, weights=rows.frequencies)
    blocks = (Block(centred(each.values)) if each.codes is None else each for each in rows.blocks)
    return cast(R, rows.with_columns(centred(rows.X), tuple(blocks)))


def rows_of(X: Any, rows: slice | np.ndarray) -> Any:
    """A run of CSR rows shares its cells, as a run of dense rows does."""
    is_csr = sparse.issparse(X) and X.format == "csr"
    if not (is_csr and isinstance(rows, slice) and rows.step is None):
        return X[rows]
    start, stop, _ = rows.indices(X.shape[0])
    ends = X.indptr[start : max(start, stop) + 1]
    view = sparse.csr_array((len(ends) - 1, X.shape[1]), dtype=X.dtype)
    # Set afterwards, since the constructor copies a view of a much larger array.
    cells = slice(ends[0], ends[-1])
    view.data, view.indices, view.indptr = X.data[cells], X.indices[cells], ends - ends[0]
    return view
