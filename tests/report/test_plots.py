import io
import warnings
from xml.etree import ElementTree

import matplotlib as mpl
import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from matplotlib import pyplot
from scipy import sparse
from sklearn.datasets import load_iris
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

import bayeslin as bl
from bayeslin.report.estimates import plot_mle_check
from bayeslin.report.plots import KINDS, obstacle
from tests.models import CASES, each

QUICK = {"draws": 300, "chains": 2}


def fitted(name, **options):
    with warnings.catch_warnings(action="ignore", category=bl.ConvergenceWarning):
        return CASES[name].make(**QUICK | options).fit(CASES[name].data())


def words(figure):
    """The text that the figure really shows."""
    image = io.BytesIO()
    with mpl.rc_context({"svg.fonttype": "none"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # on machines without Chinese fonts
        figure.savefig(image, format="svg")
    texts = ElementTree.fromstring(image.getvalue()).iterfind(".//{*}text")
    return " ".join("".join(text.itertext()) for text in texts).replace("\xa0", " ")


def draw_all(model):
    kinds = [kind for kind in KINDS if not obstacle(model._fit, kind)]
    for kind in kinds:
        assert words(model.plot(kind))
    return set(kinds)


@pytest.mark.slow
@pytest.mark.parametrize("method", ["sample", "map"])
@each()
def test_every_model_draws_every_kind_that_it_offers(case, method):
    with warnings.catch_warnings(action="ignore", category=bl.ConvergenceWarning):
        model = case.make(method=method, **QUICK).fit(case.data())
    assert "coefficients" in draw_all(model)


@pytest.mark.slow
def test_plots_leave_pyplot_alone():
    before = pyplot.get_fignums(), dict(mpl.rcParams)
    assert draw_all(fitted("fisher")) == set(KINDS) - {
        "autocorrelation",
        "forest",
        "groups",
        "loss",
        "path",
        "series",
        "surface",
        "survival",
    }
    assert (pyplot.get_fignums(), dict(mpl.rcParams)) == before


def test_a_figure_displays_itself_and_can_be_shown(monkeypatch):
    figure, shown = fitted("linear", method="map").plot(), []
    assert figure._repr_png_().startswith(b"\x89PNG")
    monkeypatch.setattr(pyplot, "show", lambda: shown.append(pyplot.gcf()))
    figure.show()
    pyplot.close(figure)
    assert shown == [figure]


def test_coefficients_are_the_classical_intervals():
    truth = smf.ols("y ~ u + v + tree", CASES["linear"].data()).fit().conf_int(0.2)
    figure = fitted("linear", method="map").plot(names=["v", "u"], prob=0.8)
    (axes,) = figure.axes
    assert [each.get_text() for each in axes.get_yticklabels()] == ["v, per 10", "u"]
    drawn = [line.get_xdata() for line in axes.lines[1::2]]
    np.testing.assert_allclose(drawn, [10 * truth.loc["v"], truth.loc["u"]])


def test_a_tiny_coefficient_stays_visible_beside_a_huge_one():
    data = CASES["linear"].data().assign(u=lambda d: d.u * 1e9, v=lambda d: d.v / 1e9)
    figure = bl.LinearRegression("y ~ u + v", method="map").fit(data).plot()
    assert "own scale" in words(figure)
    for axes in figure.axes:
        for line in axes.lines[1::2]:
            assert np.abs(line.get_xdata()).max() > 0.05 * np.ptp(axes.get_xlim())


def test_many_parameters_are_capped_and_the_plot_says_so():
    rng = np.random.default_rng(0)
    model = bl.LinearRegression(random_state=0, **QUICK).fit(rng.random((900, 50)), rng.random(900))
    assert "20 of 52 parameters" in words(model.plot())
    assert "8 of 52 parameters" in words(model.plot("trace"))
    assert "6 of 50 predictors" in words(model.plot("effect"))


def test_the_mle_plot_keeps_the_largest_shifts_and_survives_a_missing_mle():
    ends = {"": 0.0, "_lower": -1.0, "_upper": 1.0}
    columns = {side + end: value for side in ("mle", "posterior") for end, value in ends.items()}
    table = pd.DataFrame(columns | {"width_ratio": 1.0, "shift": -np.arange(30.0)})
    table.index = [f"p{row}" for row in range(30)]
    shown = [axes.get_yticklabels()[0].get_text() for axes in plot_mle_check(table, {}).axes]
    assert shown == list(table.index[10:])
    table[["mle", "mle_lower", "mle_upper", "shift", "width_ratio"]] = np.nan
    assert words(plot_mle_check(table[:2], {})).count("no MLE") == 2


def test_effect_curves_match_statsmodels():
    data, formula = CASES["linear"].data(), "y ~ u * tree + v"
    figure = bl.LinearRegression(formula, method="map").fit(data).plot("effect", "u", by="tree")
    truth, (axes,) = smf.ols(formula, data).fit(), figure.axes
    for at, tree in enumerate(["ash", "elm", "oak"]):
        u, mean = axes.lines[at].get_data()
        new = pd.DataFrame({"u": u, "tree": tree, "v": data.v.quantile(0.5, "lower")})
        expected = truth.get_prediction(new)
        np.testing.assert_allclose(mean, expected.predicted_mean)
        band = axes.collections[at].get_paths()[0].vertices[:, 1]
        np.testing.assert_allclose(np.unique(band), np.unique(expected.conf_int()))


def test_the_boundary_lies_where_the_decision_changes_and_doubt_surrounds_it():
    data = CASES["logistic"].data()
    model = bl.LogisticRegression("y ~ u + v", method="map").fit(data).with_decision(threshold=0.7)
    line, band = model.plot("boundary").axes[0].collections
    truth = smf.logit("y ~ u + v", data.assign(y=(data.y == "yes") * 1)).fit(disp=0)
    on_line = line.get_paths()[0].vertices
    on_frame = pd.DataFrame(on_line, columns=["u", "v"])
    np.testing.assert_allclose(truth.predict(on_frame), 0.7, atol=0.005)
    assert band.get_paths()[0].contains_points(on_line).mean() > 0.95
    assert not band.get_paths()[0].contains_point((-2, 60))


def test_the_projection_of_arrays_is_scikit_learns():
    X, y = load_iris(return_X_y=True)
    axes = bl.FisherDiscriminant(method="map").fit(X, y).plot("projection").axes[0]
    truth = LinearDiscriminantAnalysis(solver="eigen").fit(X, y).transform(X)[:, 0]
    truth = (truth - truth.mean()) * np.sign(truth[-1] - truth[0])
    for k, points in enumerate(axes.lines):
        np.testing.assert_allclose(np.sort(points.get_xdata()), np.sort(truth[y == k]))


def test_calibration_tells_fresh_rows_from_shifted_ones():
    def gap(model, data):
        x, y = model.plot("calibration", data=data).axes[0].lines[-1].get_data()
        return np.abs(x - y).max()

    for name in ("logistic", "linear", "poisson-log"):
        case = CASES[name]
        model, fresh = case.make(method="map").fit(case.data(4000)), case.data(4000, seed=1)
        assert gap(model, fresh) < 0.08
        assert gap(model, fresh.assign(u=fresh.u + 1.5)) > 0.15


def test_weights_count_as_rows():
    data = pd.DataFrame({"x": [0, 0, 1, 1], "y": [0, 1, 0, 1], "n": [30, 10, 20, 40]})
    model = bl.LogisticRegression("y ~ x", method="map").fit(data, sample_weight="n")
    assert [bar.get_height() for bar in model.plot("predictive").axes[0].patches] == [50, 50]
    for options in ({}, {"data": data}):
        shares = model.plot("calibration", **options).axes[0].lines[-1].get_ydata()
        np.testing.assert_allclose(shares, [10 / 40, 40 / 60])


def test_trace_and_loss_show_the_fit_itself():
    model = fitted("linear")
    chains = [line.get_ydata() for line in model.plot("trace", "sigma").axes[0].lines]
    np.testing.assert_allclose(chains, model.idata_.posterior["sigma"])
    model = fitted("logistic", method="map")
    np.testing.assert_allclose(model.plot("loss").axes[0].lines[0].get_ydata(), model.history_)


def test_labels_stay_text():
    names = {"u": r"$\frac{$ a$", "v": "年龄<script>"}
    data = CASES["logistic"].data().rename(columns=names)
    y = data.y.map({"no": "_no", "yes": "$5-$9"})
    model = bl.LogisticRegression(random_state=0).fit(data[list(names.values())], y)
    for kind in ("coefficients", "trace", "effect", "boundary"):
        shown = words(model.plot(kind))
        assert all(name in shown for name in names.values()), kind
    assert "$5-$9 _no" in shown


def test_arrays_with_factors_trials_or_sparse_columns():
    data = CASES["naive-bayes"].data()
    bayes = bl.NaiveBayes(method="map").fit(data[["u", "v", "tree"]], data.y)
    assert "ash elm oak" in words(bayes.plot("effect"))
    data = CASES["binomial-logit"].data()
    counts = bl.GeneralizedLinearModel(family="binomial", trials="trials", method="map")
    assert "trials" not in words(counts.fit(data[["trials", "u"]], data.y).plot("effect"))
    assert "trials" in words(counts.plot("effect", "trials"))
    X = sparse.csr_array(np.random.default_rng(0).poisson(1, (60, 4)))
    model = bl.NaiveBayes(distribution="multinomial").fit(X, np.arange(60) % 2)
    assert "Observed share" in words(model.plot("calibration"))
    with pytest.raises(bl.OptionError, match="sparse"):
        model.plot("effect")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"kind": "trace"}, "only method='sample'.*offers 'coefficients', 'mle', 'predictive'"),
        ({"kind": "boundary"}, "not a class"),
        ({"kind": "pie"}, "Use one of 'coefficients'"),
        ({"names": "sigmaa"}, "Did you mean 'sigma'"),
        ({"names": []}, "empty"),
        ({"names": 3}, "not a parameter"),
        ({"by": "tree"}, "no meaning for the 'coefficients' plot"),
        ({"prob": 95}, "between 0 and 1"),
        ({"kind": "effect", "by": "Tree"}, "Did you mean 'tree'"),
        ({"kind": "effect", "names": "u", "by": "u"}, "no other predictor"),
        ({"kind": "effect", "y": [1]}, "Pass both"),
    ],
)
def test_bad_requests_say_what_to_do(arguments, message):
    with pytest.raises(bl.OptionError, match=message):
        fitted("linear", method="map").plot(**arguments)
