"""What all the estimators share: their options, fitting, and the files that they write."""

from __future__ import annotations

import os
from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar, Self

from sklearn.utils import ClassifierTags, RegressorTags, Tags

from bayeslin.analysis.calibrating import calibrated
from bayeslin.analysis.inference_data import prior_datatree
from bayeslin.analysis.prior import unfitted
from bayeslin.atomic import replacing
from bayeslin.data.encoding import Encoding
from bayeslin.data.schema import Recipe
from bayeslin.data.weights import WEIGHT_KINDS
from bayeslin.decision import probability
from bayeslin.engines.choice import METHODS, candidates
from bayeslin.errors import OptionError, StorageError, require_choice
from bayeslin.estimators.analysing import Analysing
from bayeslin.estimators.calibrating import Calibrating
from bayeslin.estimators.classical import Classical
from bayeslin.estimators.fitted import copy_with, positive_integer, seed_from, working
from bayeslin.first_pass import read_first
from bayeslin.fit import Settings, fit_table
from bayeslin.model import Specification
from bayeslin.prediction import compaction
from bayeslin.prediction.extrapolation import keeping_leverage
from bayeslin.prediction.requests import UNSEEN
from bayeslin.priors import PriorChoice, read_choice

if TYPE_CHECKING:
    import xarray as xr
    from matplotlib.figure import Figure

    from bayeslin.storage.container import Reader

# Ours, by the names that saved fits hold, which therefore never change.
ESTIMATORS: dict[str, type[Estimator]] = {}


class Estimator(Calibrating, Analysing, Classical, ABC):
    """What every bayeslin model takes and offers.

    Parameters
    ----------
    formula
        Such as `"y ~ x + g"`, to fit a data frame. Without one, `fit` takes X and y.
    method
        `"sample"` for the full posterior, `"map"` for its mode, or `"laplace"`.
    prior
        `"flat"`, `"weak"`, `"adaptive"`, `"jeffreys"`, or a dict of `Prior`. None means flat for
        `"map"`, which is then the MLE, and weak otherwise; but a regression is sampled under the
        adaptive prior if its slopes outnumber the events.
    unseen
        What a level that training never saw gets at prediction: an `"error"`, or the `"average"`
        over the known levels. `set_params` changes it without a refit.
    engine
        `"auto"`, an engine's name, or an object from `bayeslin.engines`.
    draws, chains
        The size of the sample.
    random_state
        An integer or a NumPy generator. One seed gives the same draws on any number of cores.
    progress
        `"auto"` shows a bar on a terminal or in a notebook, once work has lasted a second.
    weight_kind
        What `sample_weight` means: `"frequency"` (2 is the row twice), `"precision"` (2 halves its
        variance) or `"sampling"` (a survey's). None is frequency, and warns if that is unlikely.

    Notes
    -----
    A regression also takes `errors`, which says where the spread comes from: the `"model"`, or a
    jackknife that is `"robust"`, `"cluster(firm)"`, `"cluster(firm, year)"`,
    `"cluster(psu, strata=stratum)"` or `"serial(year)"`. Sampling weights imply `"robust"`.

    Examples
    --------
    >>> isinstance(bl.LinearRegression("y ~ x"), bl.Estimator)
    True
    """

    _is_regression: ClassVar[bool] = False

    def __init__(
        self,
        formula: str | None = None,
        *,
        method: str = "sample",
        prior: Any = None,
        unseen: str = "error",
        engine: Any = "auto",
        draws: int = 1000,
        chains: int = 4,
        random_state: Any = None,
        progress: bool | str = "auto",
        weight_kind: str | None = None,
    ) -> None:
        self.formula = formula
        self.method = method
        self.prior = prior
        self.unseen = unseen
        self.engine = engine
        self.draws = draws
        self.chains = chains
        self.random_state = random_state
        self.progress = progress
        self.weight_kind = weight_kind

    def __init_subclass__(cls, saved_as: str | None = None, **options: Any) -> None:
        super().__init_subclass__(**options)
        if saved_as is not None:
            ESTIMATORS[saved_as] = cls

    def _keep(self, arguments: dict[str, Any]) -> None:
        """Store a constructor's `locals()`. scikit-learn needs each argument spelled out there."""
        self.__dict__.update({k: v for k, v in arguments.items() if k not in ("self", "__class__")})

    @abstractmethod
    def _recipe(self) -> Recipe:
        """How the data are to be encoded."""

    @abstractmethod
    def _specification(self, encoding: Encoding, prior: PriorChoice) -> Specification: ...

    def _settings(self) -> Settings:
        require_choice("method", self.method, METHODS)
        require_choice("unseen", self.unseen, UNSEEN)
        candidates(self.method, self.engine)
        if not isinstance(self.formula, str | None):
            raise OptionError(f"The formula must be text, not a {type(self.formula).__name__}.")
        if self.weight_kind is not None:
            require_choice("weight_kind", self.weight_kind, WEIGHT_KINDS)
        if self.weight_kind not in (None, "frequency") and not self._is_regression:
            raise OptionError(
                f"weight_kind={self.weight_kind!r} is defined for regressions, and "
                f"{type(self).__name__} takes only frequencies. Use LogisticRegression."
            )
        may_shrink = self.prior is None and self.method == "sample"
        sizes = positive_integer("chains", self.chains), positive_integer("draws", self.draws)
        return Settings(self.method, self.engine, *sizes, seed_from(self.random_state), may_shrink)

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit the model. With a formula, X is a data frame and `sample_weight` may name a column.

        `weight_kind` says what the weights mean. X may be a Dask frame or array, whose rows
        then stay in their partitions.

        Rows with a missing or masked value in a used column are dropped from fitting and scoring,
        with a warning; prediction keeps them. A class with no usable rows is left out, with a
        warning. A factor also gets a warning if it has one level, if it has over 10 levels that are
        all numbers, or if two levels differ only by case, padding, letter width or a final stop.
        These raise a `DataError` that names the cause:

        - an unknown column, or text where numbers were fitted, or the reverse;
        - infinity, a value beyond 1e150, or a term such as `log(0)`;
        - a column of dates, or of text that is mostly numbers, unless `C()` or a Categorical makes
          it a factor;
        - a `y` that disagrees with the formula's response, or a Series whose index differs from the
          frame's.

        Classes keep their type: booleans, integers, whole floats or text. Labels of other types,
        such as the intervals from `pd.cut`, become text. `I(y > 0) ~ x` has a boolean response.
        Unused categories are dropped, except by `partial_fit` and where `levels=` lists them. At
        prediction, a date matches the same date as a timestamp or as ISO text, and a float32
        matches the float64 that rounds to it. Dates written in another way are refused.

        Weights are frequencies by default, with a warning if the weights do not look like counts:
        if any is fractional, or if they are large on rows that would seldom repeat. Rows of weight
        0 are removed before anything is learnt. Negative, missing, infinite or all-zero weights are
        errors.

        Without a formula, `X` follows scikit-learn: a numeric array or frame, or a sparse matrix.
        Naive Bayes also takes frames with text columns. Missing and masked values are errors. A
        frame to predict must have the fitted columns in the fitted order. If only the fit or only
        the new rows have column names, the columns are matched by position, with a warning.

        Examples
        --------
        >>> bl.LinearRegression("y ~ x", method="map").fit(points).coef_.round(2)
        array([0.8])
        """
        settings, prior = self._settings(), read_choice(self.prior, self.method)
        with self._exclusively(), working(self, "This fit"):
            specify, table = partial(self._specification, prior=prior), (X, y, sample_weight)
            fit = fit_table(self._recipe(), specify, table, settings, self._decision)
            with working(self, "with_calibration"):
                self._adopt(calibrated(fit) if self._calibrates else fit)
        return self

    def prior_predictive(self, data: Any, y: Any = None, sample_weight: Any = None) -> xr.DataTree:
        """Parameters and responses drawn from the priors that `fit` would use on these rows.

        It takes the arguments of `fit`, and fits nothing. The default priors are scaled to the
        response, so `data` must have one. The result is for ArviZ: `prior` and `prior_predictive`
        hold `draws` draws, beside `observed_data` and `constant_data`.

        The weak priors allow far more than is plausible, so that the data decide. Flat and Jeffreys
        priors are improper, so they have no draws, and the perceptron has no likelihood to simulate
        from. The draws take a second or two, except that two or more correlated slopes by group, or
        a softmax prior that is not normal, need NUTS and its compile.

        Examples
        --------
        >>> bl.LinearRegression("y ~ x").prior_predictive(points).prior_predictive["y"].shape
        (1, 1000, 5)
        """
        settings, prior = self._settings(), read_choice(self.prior, self.method)
        with working(self, "prior_predictive"):
            specify = partial(self._specification, prior=prior)
            read = read_first(self._recipe(), specify, data, y, sample_weight)
            return prior_datatree(unfitted(read, settings))

    def compact(self, draws: int = 200) -> Self:
        """A copy that has no training rows and few draws, so that its file is small.

        Stored draws are chosen to have the posterior's mean and covariance, which keeps averages
        such as `predict_proba` close. Intervals are rougher than the full fit's.

        Examples
        --------
        >>> posterior.compact().predict_draws(new).shape
        (1, 200, 1)
        """
        with self._using_fit("compact") as fit:
            fit = keeping_leverage(fit)
            return copy_with(self, compaction.compact(fit, positive_integer("draws", draws)))

    def save(self, path: str | os.PathLike[str], include_data: bool = True) -> None:
        """Write the fit as one netCDF file, which `bl.load` and ArviZ open.

        With `include_data=False` the training rows are left out. The loaded fit still predicts
        and summarises, but analyses that need the rows, such as LOO, are not available.

        Examples
        --------
        >>> line.save("line.nc", include_data=False)
        >>> bl.load("line.nc").predict(new).round(1)
        array([9.4])
        """
        from bayeslin.storage.fits import write_fit

        with self._using_fit("save") as fit:
            names = {kind: name for name, kind in ESTIMATORS.items()}
            if type(self) not in names:
                raise StorageError(
                    f"{type(self).__name__} is your own class, and a saved fit holds no code to "
                    "rebuild it. Fit one of bayeslin's estimators, or use pickle."
                )
            parameters = {**self._fitted_parameters, "unseen": self.unseen}
            write_fit(path, fit, names[type(self)], parameters, include_data)

    def plot(
        self,
        kind: str = "coefficients",
        names: str | Sequence[str] | None = None,
        *,
        by: str | None = None,
        prob: float | None = None,
        data: Any = None,
        y: Any = None,
    ) -> Figure:
        """A matplotlib figure. A notebook displays it; a script calls `savefig` or `show` on it.

        Parameters
        ----------
        kind
            `"coefficients"`, `"mle"`, `"prior"`, `"trace"`, `"rank"`, `"predictive"`,
            `"calibration"`, `"survival"`, `"effect"`, `"groups"`, `"forest"`, `"boundary"`,
            `"surface"`, `"series"`, `"autocorrelation"`, `"projection"`, `"loss"` or `"path"`.
        names
            The parameters to show; for `"effect"`, `"surface"` and `"boundary"`, the predictors to
            vary; for `"groups"`, grouping factors or their effects, such as `"x|g"`;
            for `"series"`, the series; for `"autocorrelation"`, a column of times.
            Offsets, trials and grouping columns get an `"effect"` panel only if named.
        by
            For `"effect"`, `"surface"` and `"survival"`, a predictor whose values are each drawn.
        prob
            The probability of intervals and bands, 0.95 by default.
        data, y
            Rows to use in place of the training rows. With a formula, `data` holds the response.
            For `"series"`, `data` holds the rows to forecast.

        Notes
        -----
        - **Scales.** If the columns differ widely in spread, each slope is drawn for a power of ten
          near its column's sd, and labelled as in `age, per 10`.
        - **Rates.** `"effect"` and `"predictive"` show a probability if there are trials, and a
          rate if there is an offset under a log link.
        - **An MLE's group effects** are conditional modes, with intervals that take the other
          estimates as known, as in lme4.
        - **Other predictors.** `"effect"` and `"surface"` average over the distribution of the
          group effects, and `"boundary"` holds them at zero. All hold other predictors at their
          median or commonest value. For an average over the rows, use `effects()`. None takes
          sparse input.
        - **The boundary** follows `with_decision`. In its grey band, fewer than (1 + `prob`)/2 of
          the draws agree on the decision. With two classes, that is where the boundary may lie.
        - **Calibration** leaves each row out for a regression's class probabilities and fifths. The
          rest is on the training rows, which flatter a flexible model, so pass held-out rows as
          `data=`.
        - **Fonts.** Chinese, Japanese and Korean labels need an installed font, such as Noto Sans
          CJK. If yours is not found, add its name to matplotlib's `font.family`.
        - **Caps.** A plot shows at most 20 parameters, 8 traces or 6 panels, or more if you name
          them. It keeps the slopes that are largest per sd of their column, or in `"mle"` those
          that shift most. A note underneath says what is left out.

        Examples
        --------
        >>> figure = posterior.plot("effect", "x")
        >>> figure.savefig("effect.png")
        >>> figure.axes[0].get_ylabel()
        'Mean y'
        """
        from bayeslin.report.plots import draw

        prob = None if prob is None else probability("prob", prob)
        with self._using_fit("plot") as fit:
            return draw(fit, kind, data, y, names=names, by=by, prob=prob)

    def report(self, path: str | os.PathLike[str]) -> None:
        """Write one HTML page that works offline: the verdict, the estimates and the plots.

        Examples
        --------
        >>> from pathlib import Path
        >>> line.report("line.html")
        >>> "Linear regression" in Path("line.html").read_text(encoding="utf-8")
        True
        """
        from bayeslin.report.page import render

        if not isinstance(path, str | os.PathLike):
            raise OptionError(f"path={path!r} is not valid. Name a file, such as 'report.html'.")
        with self._using_fit("report") as fit, replacing(path) as temporary:
            temporary.write_text(render(fit), encoding="utf-8", errors="backslashreplace")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        try:
            recipe = self._recipe()
        except OptionError:  # `fit` will say what is wrong
            return tags
        tags.target_tags.required = self.formula is None
        tags.input_tags.sparse = recipe.sparse
        if recipe.response == "number":
            tags.estimator_type, tags.regressor_tags = "regressor", RegressorTags()
        else:
            tags.estimator_type, tags.classifier_tags = "classifier", ClassifierTags()
        return tags


def restored(kind: type[Estimator], reader: Reader) -> Estimator:
    """The estimator that `save` wrote."""
    from bayeslin.storage.fits import read_fit, read_parameters

    estimator = kind(**read_parameters(reader))
    with working(estimator, "Loading this fit"):
        estimator._adopt(read_fit(reader, estimator._specification))
    return estimator
