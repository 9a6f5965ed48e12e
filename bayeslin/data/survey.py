"""Learn all that an encoding takes from the training rows, wherever they are."""

from typing import Any, Protocol

from bayeslin.data.arrays.surveyor import ArraySurveyor
from bayeslin.data.partitions.source import Chunk, Source
from bayeslin.data.schema import Learnt, Recipe
from bayeslin.data.tally import Tally
from bayeslin.errors import DataWarning, listing, warn


class Surveyor(Protocol):
    """Learns for one kind of input: with a formula, or without."""

    selection: Any  # the usable rows at hand, with their tally; of partitions, none
    sees_every_gap: bool  # if not, a label may have been learnt from rows that will be dropped

    def read_selection(self) -> None: ...

    def read_partitions(self, source: Source, labels_only: bool) -> Tally: ...

    def learnt(self, observations: float) -> Learnt: ...


def survey(
    recipe: Recipe, rows: Chunk | Source, labels_only: bool = False
) -> tuple[Learnt, Surveyor]:
    """With `labels_only`, partitions may skip the other columns, and so miss their gaps."""
    at_hand = rows if isinstance(rows, Chunk) else rows.blank
    surveyor: Surveyor
    if recipe.formula is None:
        surveyor = ArraySurveyor(recipe, at_hand, blank=at_hand is not rows)
    else:
        from bayeslin.data.formulas.surveyor import FormulaSurveyor  # formulaic is slow to import

        surveyor = FormulaSurveyor(recipe, at_hand)
    if isinstance(rows, Chunk):
        tally = surveyor.selection.tally
        tally.require_rows()
        tally.warn_of_dropped()
        surveyor.read_selection()
    else:
        tally = surveyor.read_partitions(rows, labels_only)
    learnt = surveyor.learnt(tally.observations)
    classes = set(() if learnt.classes is None else learnt.classes.tolist())
    if lost := [label for label in tally.unused_classes if label not in classes]:
        warn(
            f"Every row where {learnt.response!r} is {listing(lost)} has a weight of 0 or a "
            "missing value, so the model has no such class and will never predict it.",
            DataWarning,
        )
    return learnt, surveyor
