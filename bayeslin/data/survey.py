"""Make an encoding: from the training rows, wherever they are, or from a saved one."""

from dataclasses import replace
from typing import Any

import numpy as np

from bayeslin.data.arrays.encoding import ArrayEncoding
from bayeslin.data.arrays.surveyor import survey_arrays
from bayeslin.data.encoding import Encoding
from bayeslin.data.partitions.source import Chunk, Source
from bayeslin.data.schema import Learnt, Recipe, Training, read_json
from bayeslin.data.selection import Selection
from bayeslin.data.variables.labels import labels_of
from bayeslin.errors import BayeslinError, DataError, DataWarning, StorageError, listing, warn


def survey(
    recipe: Recipe, rows: Chunk | Source, labels_only: bool = False, keep: np.ndarray | None = None
) -> tuple[Encoding, Selection]:
    """The selection has the tally of the rows that were read, but of partitions no rows.

    With `labels_only`, partitions may skip the other columns, and so miss their gaps.
    """
    part, source = (rows, None) if isinstance(rows, Chunk) else (rows.blank, rows)
    if recipe.formula is None:
        learnt, selection = survey_arrays(recipe, part, source)
    else:
        from bayeslin.data.tables.surveyor import survey_table  # formulaic is slow to import

        learnt, selection = survey_table(recipe, part, source, labels_only, keep)
    classes = set(() if learnt.classes is None else learnt.classes.tolist())
    if lost := [label for label in selection.tally.unused_classes if label not in classes]:
        warn(
            f"Check the weights and the missing values. Every row where {learnt.response!r} is "
            f"{listing(lost)} has a weight of 0 or a missing value, so the model has no such class "
            "and will never predict it.",
            DataWarning,
        )
    used = [*learnt.variables, *selection.columns, learnt.response]
    labels = labels_of(part.X, used)
    return _build(recipe, replace(learnt, labels=labels)), selection


def learn(
    recipe: Recipe, X: Any, y: Any = None, sample_weight: Any = None, keep: np.ndarray | None = None
) -> tuple[Encoding, Training]:
    """Learn the encoding from the training rows, and apply it to them.

    With a formula, `keep` may choose among the rows that are usable.
    """
    encoding, selection = survey(recipe, Chunk(X, y, sample_weight), keep=keep)
    training = encoding.training(selection)
    require_observations(recipe, selection.tally.observations)
    return encoding, training


def require_observations(recipe: Recipe, observations: float) -> None:
    if not recipe.partial and observations <= 1:
        raise DataError("The data have only 1 sample that can be used. A fit needs at least 2.")


def encoding_from_json(state: dict[str, Any]) -> Encoding:
    """Check the formula against the allow-list again, and rebuild the encoding."""
    try:
        encoding = _build(*read_json(state))
        if list(encoding.columns) != state["columns"]:
            raise ValueError("its formula no longer gives the saved columns")
    except BayeslinError:
        raise
    except (AttributeError, LookupError, OverflowError, TypeError, ValueError) as error:
        raise StorageError(f"The saved encoding is damaged ({error!r:.120}). Refit.") from None
    return encoding


def _build(recipe: Recipe, learnt: Learnt) -> Encoding:
    if recipe.formula is None:
        return ArrayEncoding(recipe, learnt)
    from bayeslin.data.tables.encoding import TableEncoding

    return TableEncoding(recipe, learnt)
