"""Write the fits that every later release must load: `python -m tests.storage.released.generate`.

It adds those that are missing, or those named, and never writes one again.
A new format gets a new folder.
"""

import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

import bayeslin as bl
from bayeslin.errors import recording
from bayeslin.storage.container import FORMAT
from tests.models import CASES

NORMAL = bl.Prior("Normal", mu=0, sigma=1)
WAVES = [f"sin({k} * u)" for k in range(1, 202)]
FITS = {
    "linear": ("linear", {"formula": "y ~ poly(u, 2) + scale(v) + C(tree, Sum)"}),
    "linear-map": ("linear", {"method": "map"}),
    "linear-groups": ("mixed", {}),
    "logistic": ("logistic", {"prior": {"u": NORMAL}, "engine": bl.engines.HMC(steps=4)}),
    "softmax-map": ("softmax", {"method": "map"}),
    "glm": ("binomial-probit", {"formula": "y ~ u + offset(v / 100)", "method": "laplace"}),
    "ordinal": ("ordinal", {}),
    "perceptron": ("perceptron", {}),
    "fisher": ("fisher", {}),
    "gda": ("gda-class", {}),
    "naive-bayes": ("naive-bayes", {}),
    "logistic-groups": ("logistic", {"formula": "y ~ u + (1 + u | site)"}),
    "poisson-groups-map": ("poisson-log", {"formula": "y ~ u + (1 | site)", "method": "map"}),
    "softmax-groups": ("softmax", {"formula": "y ~ u + (1 | site)", "method": "laplace"}),
    "smooth": ("linear", {"formula": "y ~ s(u, k=5) + tree; sigma ~ v"}),
    "adaptive": ("logistic", {"prior": "adaptive"}),
    "adaptive-rare": ("logistic", {"formula": "y ~ u + I((trials == 1) * v)", "prior": "adaptive"}),
    # It stores no draws, so it holds the default priors to what they were.
    "adaptive-wide": ("linear", {"formula": "y ~ " + " + ".join(WAVES)}),
    "horseshoe": ("linear", {"prior": {"coef": bl.Prior("Horseshoe", expected_nonzero=2)}}),
    "known-errors": ("linear", {"se": "trials"}),
    "zero-inflated": ("zero-inflated-poisson-log", {}),
    "hurdle": ("hurdle-poisson-log", {"formula": "y ~ u; zero ~ v"}),
    "beta": ("beta-logit", {}),
    "beta-binomial": ("beta-binomial-logit", {"method": "laplace"}),
    "weibull": ("weibull-log", {"formula": "Surv(y, trials > 2) ~ u"}),
    "spline-hazard": ("spline-hazard-log", {"formula": "Surv(y, trials > 2) ~ u", "method": "map"}),
    "varying-slopes": ("linear", {"formula": "y ~ v + (1 + v | site)"}),
    "negative-binomial": ("negative-binomial-log", {}),
    "no-intercept": ("linear", {"formula": "y ~ 0 + tree"}),
    "product": ("logistic", {"formula": "y ~ u * v + I(v**2)"}),
    "sigma-formula": ("linear", {"formula": "y ~ u; sigma ~ v + tree"}),
    "sparse-weak": ("logistic", {"prior": "weak"}),
    "sparse-adaptive": ("linear", {}),
    "unsorted-classes": ("logistic", {}),
    "unsorted-ordinal": ("ordinal", {}),
    "unsorted-bayes": ("naive-bayes", {}),
    # Their columns are many enough for the default priors to borrow between classes.
    "gda-wide": ("gda-shared", {"formula": "y ~ " + " + ".join(WAVES[:40])}),
    "gda-class-wide": ("gda-class", {"formula": "y ~ " + " + ".join(WAVES[:20])}),
    "fisher-wide": ("fisher", {"formula": "y ~ " + " + ".join(WAVES[:20])}),
    "naive-bayes-wide": (
        "naive-bayes",
        {
            "formula": "y ~ trials + " + " + ".join(f"{x} + I({x} > 0)" for x in WAVES[:12]),
            "distribution": {"trials": "poisson"},
        },
    ),
    "cox": (
        "spline-hazard-log",
        {"family": "cox", "formula": "Surv(y, trials > 2) ~ u + strata(tree)", "method": "map"},
    ),
    "absorbed": ("linear", {"formula": "y ~ u | site", "errors": "cluster(site)", "method": "map"}),
    "reml": ("linear", {"formula": "y ~ u + (1 | site)", "method": "map", "reml": True}),
    "ar1": ("linear", {"formula": "y ~ u + ar1(v)"}),
    "unstructured": ("linear", {"formula": "y ~ u + unstructured(tree | site)"}),
    "surface": ("linear", {"formula": "y ~ s(u, v, k=16)"}),
    "calibrated": ("linear", {"method": "map"}),
    # Their intervals come from draws that are made on demand.
    "on-demand-mle": ("gamma-log", {"method": "map"}),
    "on-demand-wide": ("linear", {"draws": 2000}),
}


def as_matrix(rows, width):
    """`u` and `v`: sparse, or else dense with as many waves as fill the width."""
    waves = np.sin(np.outer(rows["u"], np.arange(1, width - 1)))
    X = np.column_stack([rows[["u", "v"]], waves])
    return sparse.csr_array(X) if width == 2 else X


def fitted(name):
    case, options = FITS[name]
    model, data = CASES[case].make(**{"draws": 20, "chains": 2} | options), CASES[case].data(60)
    if name.startswith("unsorted"):
        data["y"] = pd.Categorical(data["y"], sorted(set(data["y"]), reverse=True))
    with recording(show=False):
        if name.startswith("sparse"):
            return model.set_params(formula=None).fit(as_matrix(data, 2), data["y"])
        if name == "on-demand-wide":
            return model.set_params(formula=None).fit(as_matrix(data[:12], 3001), data["y"][:12])
        return model.fit(data)


def as_input(fit, rows):
    return rows if fit.formula else as_matrix(rows, fit.n_features_in_)


def intervals(fit, rows):
    with recording(show=False):
        return np.ravel(fit.predict_interval(as_input(fit, rows), prob=0.8)).tolist()


def results(fit, rows):
    """Only what follows from the file alone, with no new random numbers."""
    rows = as_input(fit, rows)
    found = {
        "estimates": fit.summary()["estimate"][:300].to_dict(),
        "predict": fit.predict(rows).tolist(),
    }
    for name in ("predict_proba", "transform"):
        if hasattr(fit, name):
            found[name] = np.ravel(getattr(fit, name)(rows)).tolist()
    return found


def main():
    folder = Path(__file__).with_name(f"format-{FORMAT}")
    folder.mkdir(exist_ok=True)
    rows = CASES["linear"].data(5, seed=1).drop(columns="y").round(3)
    record = folder / "expected.json"
    expected = json.loads(record.read_text())["fits"] if record.exists() else {}
    for name in sys.argv[1:] or FITS:
        if name in expected:
            continue
        fit = fitted(name)
        if name == "logistic":
            fit = fit.with_decision(costs=[[0, 1], [3, 0]], prevalence=0.2)
        if name == "calibrated":
            with recording(show=False):
                fit = fit.with_calibration()
        fit.save(folder / f"{name}.nc", include_data=name in ("linear-map", "linear-groups"))
        expected[name] = results(fit, rows)
        if name.startswith(("on-demand", "calibrated")):
            expected[name]["interval"] = intervals(fit, rows)
    contents = {"rows": rows.to_dict("list"), "fits": expected}
    record.write_text(json.dumps(contents, indent=1) + "\n")


if __name__ == "__main__":
    main()
