"""How far each row departs from its quadratic expansion, for exact subsampling."""

from __future__ import annotations

from operator import add

import numpy as np

from bayeslin.data.design import Design, Rows
from bayeslin.families.abilities import Subsampled
from bayeslin.parallel import spans
from bayeslin.protocols import Remainders
from bayeslin.regression.standardised import Standardised


def remainders(vector: Standardised, every: Rows, mode: np.ndarray, root: np.ndarray) -> Remainders:
    family, fixed = vector.model.family, vector.model.main
    bound = Subsampled.of(family).third_derivative_bound
    assert bound is not None
    rows, directions = every.in_memory(), fixed.units[:, None] * root

    def describe(block: Design) -> list[np.ndarray]:
        columns, offset = fixed.matrix(block), 0 if block.offset is None else block.offset
        at = block.response, columns.apply(vector.centred(mode[None])) + offset, block.extras
        whitened = columns.apply(directions.T).T
        width = np.sqrt(np.einsum("ij,ij->i", whitened, whitened))
        return [np.column_stack([width, at[1][0], family.slope(*at)[0], family.curvature(*at)[0]])]

    described = np.vstack(rows.reduce(describe, add))
    width = described[:, 0]

    def of_rows(which: np.ndarray, z: np.ndarray) -> np.ndarray:
        """Row which[i] at z[i]."""
        departures = []
        for span in spans(len(which), 8192):
            block = rows[which[span]]
            move = np.einsum("ij,ij->i", fixed.matrix(block).apply(directions.T).T, z[span])
            _, eta, slope, curvature = described[which[span]].T
            both = np.stack([eta + move, eta])
            moved, still = family.log_density(block.response, both, block.extras)
            departure = moved - still - move * (slope - curvature * move / 2)
            departures.append(departure * block.frequencies)
        return np.concatenate(departures)

    def of_prior(z: np.ndarray) -> np.ndarray:
        near, move = vector.expand_prior(mode), z @ root.T
        quadratic = move @ near.gradient - ((move @ near.precision) * move).sum(axis=1) / 2
        return vector.log_prior(mode + move) - near.value - quadratic

    replicates = rows.frequencies * rows.trials
    bounds = replicates * bound / 6 * width**3
    return Remainders(bounds, of_rows, of_prior, float(width.max()))
