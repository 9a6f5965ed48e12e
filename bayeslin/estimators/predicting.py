"""The prediction methods: they encode the rows and put the results back on the user's index."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from sklearn.base import is_classifier
from sklearn.utils.metaestimators import available_if

from bayeslin.analysis.coverage import is_unchecked, warn_of_misses
from bayeslin.data.partitions.source import is_dask
from bayeslin.data.schema import Encoded
from bayeslin.decision import Decision, probability
from bayeslin.errors import DataError, OptionError, require_choice, silenced
from bayeslin.estimators.fitted import Fitted, copy_with, fit_of, seed_from
from bayeslin.fit import Fit
from bayeslin.limits import require_memory
from bayeslin.prediction import calibrated, choices, classes, scoring
from bayeslin.prediction.compaction import without_rows
from bayeslin.prediction.extrapolation import extrapolation, leverage_of
from bayeslin.prediction.requests import Request, frame_over, labels_over, over_all_rows
from bayeslin.prediction.survival import warn_if_means_extrapolate

if TYPE_CHECKING:
    import xarray as xr

_KINDS = ("observation", "mean")
_NOT_SENT = "they are not sent to workers"


class Predicting(Fitted):
    _probabilistic = True

    def _is_soft(self) -> bool:
        return self._probabilistic

    def _is_soft_classifier(self) -> bool:
        return self._probabilistic and bool(is_classifier(self))

    def _by_rows(
        self, task: str, X: Any, work: Callable[[Fit, Encoded], Any], request: Request | None = None
    ) -> Any:
        """Apply `work`, which returns an array or a frame with one row for each row of X.

        For a Dask collection the result is one too, and nothing is computed yet.
        """
        # Densities and projections, which pass no request, hold however far the rows lie.
        asked = replace(request or Request(warns_if_far=False), unseen=self.unseen)
        with self._using_fit(task) as fit:
            if not is_dask(X):
                return asked.labelled(fit, work(fit, asked.encode(fit, X)))
            if choices.is_choice(fit) and asked.scale != "link":
                raise OptionError("Partitions could split a matched set. Pass a pandas frame.")
            from bayeslin.data.partitions.dask_source import DaskSource

            bare = without_rows(fit, _NOT_SENT)
            return DaskSource(X).by_rows(
                lambda part: asked.labelled(bare, work(bare, asked.encode(bare, part, least=0)))
            )

    def predict(
        self, X: Any, return_std: bool = False, *, scale: str = "formula", groups: str = "own"
    ) -> Any:
        """The posterior predictive mean, or the best class. Incomplete rows get a missing value.

        Parameters
        ----------
        return_std
            Return `(mean, sd)`, where the sd of a new observation includes the noise.
        scale
            `"original"` undoes a transform such as `log(y)`, which gives the median of y.
            `"link"` gives a regression's linear predictor, such as the log odds.
        groups
            Each row's `"own"` group effects, the `"average"` over all groups, `"zero"` for none, or
            those of a `"new"` group.

        Notes
        -----
        It warns of a value that is past its column's training range by more than three times that
        range's length, or up to 30 times for a column with a long tail. That check skips constant
        columns, and the zeros and mostly-zero columns of sparse input.

        scikit-learn's scorers compare `y` with `predict`, so a `y` beside `log(y) ~ x` must be log
        y too. On the link scale, softmax gives each class's log odds against the first, and
        one-vs-rest against all the others.

        Examples
        --------
        >>> line.predict(new).round(1)
        array([9.4])
        """
        request = Request(groups, scale)

        def work(fit: Fit, rows: Encoded) -> np.ndarray:
            if choices.is_choice(fit) and scale != "link":
                return labels_over(fit, rows, choices.choose(fit, rows.design))
            undo, values = request.rescaling(fit), request.estimate(fit, rows)
            if request.chooses_classes(fit):
                return labels_over(fit, rows, fit.decision.choose(values))
            return undo(over_all_rows(rows, values))

        def sd(fit: Fit, rows: Encoded) -> np.ndarray:
            if request.chooses_classes(fit) or scale == "original":
                raise OptionError(
                    "return_std=True needs a mean: of a numeric response on the formula's scale, "
                    "or with scale='link'. Use predict_interval."
                )
            variances = request.predictor(fit).uncertainty(fit, rows.design)
            return over_all_rows(rows, np.sqrt(variances.sum(axis=-1)))

        estimate = self._by_rows("predict", X, work, request)
        if not return_std:
            return estimate
        with silenced():  # the rows' warnings were given just now
            return estimate, self._by_rows("return_std=True", X, sd, request)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Accuracy for classifiers, R² otherwise. With a formula, the response is read from X.

        Examples
        --------
        >>> round(line.score(points), 2)
        0.64
        """
        leniency = Request(unseen=self.unseen).leniency
        with self._using_fit("score") as fit:
            return scoring.score(without_rows(fit, _NOT_SENT), X, y, sample_weight, leniency)

    @available_if(_is_soft_classifier)
    def predict_log_proba(self, X: Any, *, groups: str = "own") -> np.ndarray:
        """The log of `predict_proba`, which stays finite where that underflows.

        Examples
        --------
        >>> odds.predict_log_proba(new).shape
        (1, 2)
        """

        def work(fit: Fit, rows: Encoded) -> np.ndarray:
            logs = (choices if choices.is_choice(fit) else classes).log_proba(fit, rows.design)
            return over_all_rows(rows, logs.take(fit.model.encoding.class_order, axis=1))

        return self._by_rows("predict_log_proba", X, work, Request(groups))

    @available_if(_is_soft_classifier)
    def predict_proba(self, X: Any, *, groups: str = "own") -> np.ndarray:
        """Each class's probability, averaged over the posterior, in the order of `classes_`.

        Examples
        --------
        >>> odds.predict_proba(trial.head(1)).round(2)
        array([[0.8, 0.2]])
        """

        def work(fit: Fit, rows: Encoded) -> np.ndarray:
            proba = (choices if choices.is_choice(fit) else classes).estimate(fit, rows.design)
            order = fit.model.encoding.class_order
            is_sorted = (order[:-1] < order[1:]).all()
            return over_all_rows(rows, proba if is_sorted else proba.take(order, axis=1))

        return self._by_rows("predict_proba", X, work, Request(groups))

    @available_if(is_classifier)
    def decision_function(self, X: Any, *, groups: str = "own") -> np.ndarray:
        """The log odds of `classes_[1]`, or with more classes their log probabilities.

        For the perceptron it is the median signed distance to the plane.

        Examples
        --------
        >>> odds.decision_function(trial.head(1)).round(3)
        array([-1.386])
        """
        margins = self._margins  # without the estimator, whose rows must not travel to workers

        def work(fit: Fit, rows: Encoded) -> np.ndarray:
            found, order = margins(fit, rows), fit.model.encoding.class_order
            found = found.take(order, axis=1) if found.ndim == 2 else found if order[1] else -found
            return over_all_rows(rows, found)

        return self._by_rows("decision_function", X, work, Request(groups))

    @staticmethod
    def _margins(fit: Fit, rows: Encoded) -> np.ndarray:
        logs = classes.log_proba(fit, rows.design)
        return logs[:, 1] - logs[:, 0] if logs.shape[1] == 2 else logs

    @available_if(_is_soft)
    def predict_interval(
        self,
        X: Any,
        prob: float = 0.95,
        kind: str = "observation",
        *,
        scale: str = "formula",
        groups: str = "own",
    ) -> pd.DataFrame:
        """`estimate`, `lower` and `upper` for each row, on X's index.

        `kind="mean"` leaves the noise out. Classifiers give an interval for each class's
        probability, in columns `(class, field)`. A regression MLE gives the classical intervals.
        If left-out rows show that those of observations miss badly, it warns once; see
        `with_calibration`.

        That check reads up to 2,000 rows, and warns if a fifth misses 1.5 times as often as it
        should, by 2.5 points or more, and beyond chance. It skips fits that have under 50 rows,
        lack them in memory, are censored, or would need refits.

        Examples
        --------
        >>> line.predict_interval(new, kind="mean").round(2)
           estimate  lower  upper
        0       9.4   0.44  18.36
        """
        prob = probability("prob", prob)
        require_choice("kind", kind, _KINDS)
        request, classifies = Request(groups, scale), is_classifier(self)
        of_outcomes = kind == "observation" and scale != "link" and not classifies

        def work(fit: Fit, rows: Encoded) -> pd.DataFrame:
            predictor, undo = request.predictor(fit), request.rescaling(fit)
            estimate = request.estimate(fit, rows)
            if of_outcomes and fit.calibration is not None:
                ends = calibrated.interval(fit, rows.design, prob)
            else:
                ends = predictor.interval(fit, rows.design, prob, kind)
            values = undo(np.stack([estimate, ends[..., 0], ends[..., 1]], axis=-1))
            return frame_over(
                rows, values, request.class_axis(fit, rows), ["estimate", "lower", "upper"]
            )

        intervals = self._by_rows("predict_interval", X, work, request)
        if of_outcomes and is_unchecked(fit_of(self), prob):
            with self._using_fit("predict_interval") as fit:
                warn_of_misses(fit, prob)
        return intervals

    def predict_draws(
        self,
        X: Any,
        kind: str = "observation",
        *,
        scale: str = "formula",
        random_state: Any = None,
        groups: str = "own",
    ) -> xr.DataArray:
        """One prediction for each draw, with dims `chain, draw, row`.

        `kind="observation"` gives outcomes. `kind="mean"` gives means, or probabilities (the
        perceptron's votes) along a dim `class`. By default the noise follows the fit's seed.

        Examples
        --------
        >>> posterior.predict_draws(new, kind="mean").sizes["draw"]
        1000
        """
        import xarray as xr

        require_choice("kind", kind, _KINDS)
        if is_dask(X):
            raise DataError("predict_draws needs its rows in memory. Pass X.compute(), or a part.")
        with self._using_fit("predict_draws") as fit:
            request = Request(groups, scale, self.unseen)
            rows, undo = request.encode(fit, X), request.rescaling(fit)
            labels, (chains, draws) = request.class_axis(fit, rows), fit.posterior.shape
            outcomes = request.chooses_classes(fit) and kind != "mean"
            by_class = {} if labels is None or outcomes else {"class": labels}
            require_memory(
                2 * len(rows.index) * chains * draws * len(by_class.get("class", "1")),
                f"{chains * draws:,} draws for each of {len(rows.index):,} rows",
                "Pass fewer rows at a time, or use predict_interval.",
            )
            if kind == "mean":
                warn_if_means_extrapolate(fit, scale)
            seed = fit.posterior.seed if random_state is None else seed_from(random_state)
            values = request.predictor(fit).draws(fit, rows.design, kind, seed)
            values = (
                labels_over(fit, rows, values) if outcomes else undo(over_all_rows(rows, values))
            )
            coords = {"chain": np.arange(chains), "draw": np.arange(draws)}
            coords |= {"row": rows.index.to_flat_index().to_numpy()} | by_class
            by_chain = fit.posterior.by_chain(values.swapaxes(0, 1))
            name = "link" if scale == "link" else kind
            return request.labelled(fit, xr.DataArray(by_chain, coords, list(coords), name=name))

    @available_if(_is_soft)
    def predict_uncertainty(
        self, X: Any, *, scale: str = "formula", groups: str = "own"
    ) -> pd.DataFrame:
        """`total` uncertainty, split into `aleatoric` (noise) and `epistemic` (the parameters).

        These are variances for a numeric response, and entropies in nats for classes. With
        `scale="link"` they are the linear predictor's variances, and it has no noise.

        `extrapolation` is a row's leverage over that of the most unusual training rows. Above 1,
        its combination of values is unlike theirs, and the prediction rests on the model's form.

        That leverage is among the main formula's fixed columns, and the limit is that of the most
        unusual 0.2% of rows, or that of normal columns if it is higher. It is missing for an
        incomplete row, with over 500 columns or nearly as many columns as rows, and for a fit that
        never held its rows. The spread between groups is epistemic under `groups="new"`, and noise
        under `"average"`.

        Examples
        --------
        >>> list(posterior.predict_uncertainty(new))
        ['total', 'aleatoric', 'epistemic', 'extrapolation']
        """
        require_choice("scale", scale, ("formula", "link"))
        request = Request(groups, scale)
        with self._using_fit("predict_uncertainty") as fit:
            leverage = leverage_of(fit)

        def work(fit: Fit, rows: Encoded) -> pd.DataFrame:
            parts = request.predictor(fit).uncertainty(fit, rows.design)
            total = parts.sum(axis=-1, keepdims=True)
            unusual = np.broadcast_to(extrapolation(fit, leverage, rows.design), total.T.shape).T
            values = np.concatenate([total, parts, unusual], axis=-1)
            labels = request.class_axis(fit, rows) if scale == "link" else None
            return frame_over(
                rows, values, labels, ["total", "aleatoric", "epistemic", "extrapolation"]
            )

        return self._by_rows("predict_uncertainty", X, work, request)

    @available_if(_is_soft_classifier)
    def decide(self, X: Any, *, groups: str = "own") -> pd.DataFrame:
        """For each row the `decision`, that class's `probability`, and the `confidence`.

        Confidence is the posterior probability that no other decision is better.

        Examples
        --------
        >>> list(odds.decide(new))
        ['decision', 'probability', 'confidence']
        """

        def work(fit: Fit, rows: Encoded) -> pd.DataFrame:
            proba = classes.estimate(fit, rows.design)
            chosen = fit.decision.choose(proba)
            columns = {
                "decision": labels_over(fit, rows, chosen),
                "probability": over_all_rows(rows, proba[np.arange(len(chosen)), chosen]),
                "confidence": over_all_rows(rows, classes.confidence(fit, rows.design, chosen)),
            }
            return pd.DataFrame(columns, rows.index)

        return self._by_rows("decide", X, work, Request(groups))

    @available_if(_is_soft_classifier)
    def with_decision(
        self, *, threshold: float | None = None, costs: Any = None, prevalence: Any = None
    ) -> Self:
        """A copy that decides by another rule. Settings that are left out return to the default.

        The rule stays through `fit`, `partial_fit` and scikit-learn's `clone`.

        Parameters
        ----------
        threshold
            Choose the event when its probability is above this.
        costs
            `costs[true][chosen]`, in the order of `levels_` or labelled. The class with the
            least expected cost is chosen.
        prevalence
            The class shares where the model will be used: one number for the event, or one for
            each class. It changes the probabilities too.

        Notes
        -----
        `prevalence` assumes that x given the class is unchanged, and combines with either rule. A
        refit on other classes is refused.

        Examples
        --------
        >>> odds.with_decision(costs=[[0, 1], [10, 0]]).predict(trial.head(1))
        array([1])
        """
        with self._using_fit("with_decision") as fit:
            assert fit.model.encoding.classes is not None
            decision = Decision.read(fit.model.encoding.classes, threshold, costs, prevalence)
            return copy_with(self, replace(fit, decision=decision))
