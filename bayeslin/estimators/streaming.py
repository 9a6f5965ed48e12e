"""Fitting batch by batch: a method of the estimators whose models have sufficient statistics."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from typing import Any, Self

import numpy as np
from scipy import sparse

from bayeslin import progress
from bayeslin.analysis.calibrating import warn_of_lost_calibration
from bayeslin.data.design import NoRows
from bayeslin.data.extent import Extent
from bayeslin.data.moments import merge_statistics
from bayeslin.data.schema import Recipe, plain
from bayeslin.errors import BayeslinError, DataError, DataWarning, OptionError, listing, warn
from bayeslin.estimators.base import Estimator
from bayeslin.estimators.fitted import NOT_YET, Waiting, working
from bayeslin.first_pass import FirstPass, read_first, read_more
from bayeslin.fit import Fit, Settings, fit_model
from bayeslin.model import Model, Specification
from bayeslin.priors import PriorChoice, read_choice

_INSUFFICIENT = "have no statistics that stand in for the rows, which partial_fit needs. Use fit."


class Streaming(Estimator):
    def partial_fit(
        self, X: Any, y: Any = None, sample_weight: Any = None, classes: Any = None
    ) -> Self:
        """Add a batch of rows. The result is the fit to all the rows so far, in any split.

        The first batch fixes the columns, levels and classes, unless a Categorical, `C(levels=)`
        or `classes` declares them. A batch that raises an error changes nothing. While the rows
        are too few to define a fit they are remembered, with a warning.

        Until they define one, prediction and `save` raise an error. After `fit`, transforms keep
        what they learnt there.

        Examples
        --------
        >>> model = bl.LinearRegression("y ~ x", method="map").partial_fit(points[:3])
        >>> model.partial_fit(points[3:]).coef_.round(2)
        array([0.8])
        """
        settings, prior = self._settings(), read_choice(self.prior, self.method)
        with self._exclusively(), working(self, "partial_fit"):
            before = self._waiting or getattr(self, "_fit", None)
            if isinstance(before, Fit):
                before.require_unpooled()
                before.posterior.require_our_priors()
            if self._recipe().jackknife.kind != "model":
                raise OptionError(
                    "errors= and sampling weights read each row again at the final estimates, and "
                    "partial_fit keeps no batches. Use fit, which also takes Dask frames."
                )
            progress.stage("Reading the rows")
            if sparse.issparse(X) and not self._recipe().generative:
                raise OptionError(f"Regressions on sparse columns {_INSUFFICIENT}")
            if before is None:
                batch = self._first_batch(prior, X, y, sample_weight, classes)
                model, dropped, extent = batch.model, batch.dropped, batch.extent
            else:
                specification = self._continued(before.model, prior, classes)
                batch = read_more(specification, X, y, sample_weight)
                _require_sufficient(batch.model)
                total = merge_statistics(before.model.statistics, batch.model.statistics)
                model = specification.build(total)
                dropped, extent = before.dropped + batch.dropped, before.extent + batch.extent
            if self._calibrates:
                warn_of_lost_calibration("partial_fit keeps no rows to leave out")
            self._refit(model, settings, dropped, extent)
        return self

    def _first_batch(
        self, prior: PriorChoice, X: Any, y: Any, sample_weight: Any, classes: Any
    ) -> FirstPass:
        recipe = replace(self._recipe(), partial=True, classes=self._declared(classes))

        def specify(encoding: Any) -> Specification:
            single_by_choice = recipe.generative and classes is not None
            if encoding.classes is not None and len(encoding.classes) < 2 and not single_by_choice:
                raise DataError(
                    f"The first batch has only 1 class, {listing(encoding.classes)}, and it fixes "
                    "the classes. List them all in classes=."
                )
            return self._specification(encoding, prior)

        batch = read_first(recipe, specify, X, y, sample_weight)
        _require_sufficient(batch.model)
        return batch

    def _declared(self, classes: Any) -> tuple | None:
        if classes is None:
            return None
        if self._recipe().response == "number":
            raise OptionError("classes= applies to classifiers. Leave it out.")
        if np.ndim(labels := list(classes) if isinstance(classes, set) else classes) != 1:
            raise OptionError(f"classes={classes!r:.60} is not valid. Use a list of labels.")
        return tuple(map(plain, labels))

    def _continued(self, old: Model, prior: PriorChoice, classes: Any) -> Specification:
        """Of the present options, which must summarise rows as the old ones did."""
        _require_sufficient(old)
        encoding = old.encoding
        specification = self._specification(encoding, prior)
        if _essence(self._recipe()) != _essence(encoding.recipe) or not specification.merges_with(
            old.specification
        ):
            raise OptionError(
                "The formula, the intercept, the distributions or the kind of weights have changed "
                "since the earlier rows were read. Set them back, or start again with fit."
            )
        declared, known = self._declared(classes), encoding.classes
        if declared is not None and known is not None and set(declared) != set(known.tolist()):
            raise OptionError(
                f"classes=[{listing(declared)}] is not the same as the classes so far, "
                f"{listing(known)}. Leave it out, or start again with a new model."
            )
        return specification

    def _refit(self, model: Model, settings: Settings, dropped: int, extent: Extent) -> None:
        decision = self._decision.among(model.encoding.classes)
        with suppress(DataError):
            _ = model.priors  # a mistake in them is one that more rows would not mend
        try:
            counts = model.statistics.get("class_counts", [])
            if np.count_nonzero(counts) < min(2, len(counts)):
                raise DataError("They are all of one class.")
            if model.statistics["count"] <= 1:
                raise DataError("There is only 1 sample.")
            fit = fit_model(model, NoRows("partial_fit does not keep them"), settings)
            self._adopt(replace(fit, dropped=dropped, decision=decision, extent=extent))
        except BayeslinError as error:
            waiting = Waiting(model, str(error), dropped, extent)
            self._replace_fitted(model.encoding, _waiting=waiting)
            warn(
                f"Add rows with partial_fit, which keeps those so far. {NOT_YET} {error}",
                DataWarning,
            )


def _essence(recipe: Recipe) -> Recipe:
    kind = recipe.weight_kind or "frequency"
    return replace(recipe, weight_kind=kind, partial=False, classes=None, sparse=False)


def _require_sufficient(model: Model) -> None:
    if model.encoding.absorbed:
        raise OptionError(f"Absorbed effects {_INSUFFICIENT}")
    if not model.sufficient:
        blocks = "Group effects" if model.encoding.groups else "Smooths and parameters' formulas"
        kind = "with known errors" if "se" in model.encoding.extras else "on sparse columns"
        kind = "with censoring" if model.outcome_counts else kind
        cause = blocks if model.encoding.blocks else f"Regressions {kind}"
        raise OptionError(f"{cause} {_INSUFFICIENT}")
