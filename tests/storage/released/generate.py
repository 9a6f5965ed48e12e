"""Write the fits that every later release must load: `python -m tests.storage.released.generate`.

It adds those that are missing, and never writes one again. A new format gets a new folder.
"""

import json
from pathlib import Path

import numpy as np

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
    "cox": ("cox-log", {"formula": "Surv(y, trials > 2) ~ u", "method": "map"}),
}


def results(fit, rows):
    """Only what follows from the file alone, with no new random numbers."""
    found = {
        "estimates": fit.summary()["estimate"].to_dict(),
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
    for name, (case, options) in FITS.items():
        if name in expected:
            continue
        with recording(show=False):
            fit = CASES[case].make(draws=20, chains=2, **options).fit(CASES[case].data(60))
        if name == "logistic":
            fit = fit.with_decision(costs=[[0, 1], [3, 0]], prevalence=0.2)
        fit.save(folder / f"{name}.nc", include_data=name in ("linear-map", "linear-groups"))
        expected[name] = results(fit, rows)
    contents = {"rows": rows.to_dict("list"), "fits": expected}
    record.write_text(json.dumps(contents, indent=1) + "\n")


if __name__ == "__main__":
    main()
