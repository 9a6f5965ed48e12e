"""Everyday models and their simulated rows. A seed picks each, with no regard to its time."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.signal import lfilter
from scipy.special import expit

import bayeslin as bl

COUNT = 216
_COUNTS = ("poisson", "negative-binomial")
_ZEROS = tuple(f"{kind}-{counts}" for kind in ("zero-inflated", "hurdle") for counts in _COUNTS)
_TIMES = ("weibull", "lognormal", "log-logistic", "spline-hazard", "cox")
_CLASSES = ("logistic", "probit", "softmax", "ordinal", "matched")
_AMOUNTS = ("gaussian", "student-t", "gamma", "hurdle-gamma", "hurdle-lognormal")
_SHARES = ("binomial", "beta-binomial", "beta", "ordered-beta")
FAMILIES = (*_AMOUNTS, *_COUNTS, *_ZEROS, *_SHARES, *_CLASSES, *_TIMES)
_PLAIN = ("gaussian", "logistic")  # which come up twice as often

TERMS = {
    "fixed": "",
    "interactions": " + x0 * f + x1:x2",
    "groups": " + (1 | g)",
    "crossed": " + (1 | g) + (1 | h)",
    "slopes": " + (x0 | g)",
    "smooth": " + s(u)",
    "smooth and groups": " + s(u) + (1 | g)",
    "surface": " + s(u, v)",
    "ar1": " + ar1(t)",
    "unstructured": " + unstructured(visit | id)",
    "absorbed": " | g + h",
    "strata": " + strata(h)",
}
_ONLY_IN = {
    "unstructured": ("gaussian",),
    "absorbed": ("gaussian", "poisson", "logistic", "binomial"),
    "strata": ("cox",),
}
PRIORS = {
    "weak": (0.5, None),
    "mle": (0.1, None),
    "adaptive": (0.1, "adaptive"),
    "normal": (0.1, {"coef": bl.Prior("Normal", mu=0, sigma=1)}),
    "student-t": (0.05, {"coef": bl.Prior("StudentT", nu=3, mu=0, sigma=2.5)}),
    "laplace": (0.05, {"coef": bl.Prior("Laplace", mu=0, b=1)}),
    "horseshoe": (0.05, {"coef": bl.Prior("Horseshoe", expected_nonzero=2)}),
    "positive": (0.025, {"x0": bl.Prior("HalfNormal", sigma=1)}),
    "bounded": (0.025, {"x0": bl.Prior("Uniform", lower=-2, upper=2)}),
}


@dataclass(frozen=True)
class Combination:
    seed: int
    family: str
    terms: str = "fixed"
    prior: str = "weak"
    weights: str = ""
    censoring: str = ""
    rows: int = 1000
    columns: int = 3  # of numbers, beside a factor of three levels
    levels: int = 4  # of the response, if it is ordinal or softmax

    def __str__(self) -> str:
        options = (
            self.family,
            self.terms,
            self.prior,
            self.weights and f"{self.weights} weights",
            self.censoring and f"{self.censoring}-censored",
        )
        return ", ".join([*filter(None, options), f"{self.rows:,} x {self.columns + 2}"])

    @property
    def formula(self) -> str:
        response = {"": "y", "right": "Surv(y, event)"}.get(
            self.censoring, "censored(lower, upper)"
        )
        if self.family.endswith("binomial") and self.family in _SHARES:
            response = "cbind(y, failures)"
        fixed = " + ".join(f"x{column}" for column in range(self.columns))
        sets = " + strata(id)" * (self.family == "matched")
        return f"{response} ~ {fixed} + f{sets}{TERMS.get(self.terms, self.terms)}"

    def estimator(self) -> Any:
        options = {
            "method": "map" if self.prior == "mle" else "sample",
            "prior": PRIORS[self.prior][1],
            "weight_kind": self.weights or None,
            "random_state": self.seed,
            "progress": False,
        }
        if self.family in ("logistic", "softmax", "matched"):
            return bl.LogisticRegression(self.formula, **options)
        if self.family == "ordinal":
            return bl.OrdinalRegression(self.formula, **options)
        family, link = ("bernoulli", "probit") if self.family == "probit" else (self.family, None)
        return bl.GeneralizedLinearModel(self.formula, family=family, link=link, **options)

    def table(self) -> pd.DataFrame:
        rng, row = np.random.default_rng([self.seed, 1]), np.arange(self.rows)
        table = pd.DataFrame(rng.normal(size=(self.rows, self.columns))).add_prefix("x")
        eta = table.to_numpy() @ (0.4 * (-0.6) ** np.arange(self.columns))
        u, v = rng.random((2, self.rows))
        f, g, h, many = (rng.integers(levels, size=self.rows) for levels in (3, 30, 8, 12))
        t, subject, formula = row // 10, row // 4, self.formula
        effects = {
            "f": 0.2 * (f - 1),
            " g": rng.normal(0, 0.5, 30)[g],
            "| h": rng.normal(0, 0.3, 8)[h],
            "x0 | g": rng.normal(0, 0.25, 30)[g] * table["x0"].to_numpy(),
            "many | g": rng.normal(0, 0.3, (30, 12))[g, many],
            "s(u": 0.6 * np.sin(6 * u),
            "u, v": 0.6 * np.cos(4 * u * v),
            "ar1": lfilter([0.3], [1, -0.8], rng.normal(size=t[-1] + 1))[t],
            "| id": rng.normal(0, 0.7, self.rows)[subject],
        }
        eta += sum(effect for written, effect in effects.items() if written in formula)
        y = _response(self, eta, rng)
        labels = {"f": f, "g": g, "h": h, "many": many}
        table = table.assign(**{name: [f"{name}{k}" for k in at] for name, at in labels.items()})
        table = table.assign(u=u, v=v, t=t, id=subject, visit=row % 4, y=y, failures=12 - y)
        weights = rng.integers(1, 4, self.rows) if self.weights == "frequency" else 0.5 + 2 * v
        table["w"] = weights[subject] if self.family == "matched" else weights
        return table.assign(**_bounds(self, y, rng)) if self.censoring else table


def _response(case: Combination, eta: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    family, rows, chance = case.family, len(eta), expit(eta)
    if family.startswith(("zero-inflated-", "hurdle-")):
        inner = family.removeprefix("zero-inflated-").removeprefix("hurdle-")
        return _response(Combination(0, inner), eta + 0.5, rng) * (rng.random(rows) > 0.25)

    def ordered_beta() -> np.ndarray:
        latent = eta + rng.logistic(size=rows)
        return np.where(abs(latent) > 2, latent > 0, rng.beta(8 * chance, 8 * (1 - chance)))

    def ordinal() -> np.ndarray:
        return pd.qcut(eta + rng.logistic(size=rows), case.levels, labels=False)

    def softmax() -> np.ndarray:
        scores = np.outer(eta, np.linspace(-1, 1, case.levels))
        return (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)

    def matched() -> np.ndarray:
        utility = (eta + rng.gumbel(size=rows)).reshape(-1, 4)
        return 1 * (utility == utility.max(axis=1, keepdims=True)).ravel()

    draw = {
        "gaussian": lambda: eta + rng.normal(size=rows),
        "student-t": lambda: eta + rng.standard_t(4, rows),
        "gamma": lambda: rng.gamma(3, np.exp(eta) / 3),
        "lognormal": lambda: rng.lognormal(eta, 0.7),
        "log-logistic": lambda: np.exp(rng.logistic(eta, 0.5)),
        "poisson": lambda: rng.poisson(np.exp(eta + 1)),
        "negative-binomial": lambda: rng.poisson(rng.gamma(2, np.exp(eta + 1) / 2)),
        "binomial": lambda: rng.binomial(12, chance),
        "beta-binomial": lambda: rng.binomial(12, rng.beta(8 * chance, 8 * (1 - chance))),
        "beta": lambda: rng.beta(8 * chance, 8 * (1 - chance)).clip(1e-6, 1 - 1e-6),
        "logistic": lambda: 1 * (rng.random(rows) < chance),
        "probit": lambda: 1 * (rng.normal(size=rows) < eta),
        "ordered-beta": ordered_beta,
        "ordinal": ordinal,
        "softmax": softmax,
        "matched": matched,
    }
    return draw.get(family, lambda: np.exp(eta) * rng.weibull(1.5, rows))()


def _bounds(case: Combination, y: np.ndarray, rng: np.random.Generator) -> dict[str, np.ndarray]:
    """About three rows in ten are censored, each at a value that another row has."""
    inside = np.sort(y[(y != 0) & (y != 1)])
    low, high = (rng.choice(half, len(y)) for half in np.array_split(inside, 2))
    if case.censoring == "right":
        return {"y": np.minimum(y, high), "event": y < high}
    if case.censoring == "left":
        return {"lower": np.where(y <= low, np.nan, y), "upper": np.maximum(y, low)}
    hidden = (low <= y) & (y <= high) & (rng.random(len(y)) < 0.6)
    return {"lower": np.where(hidden, low, y), "upper": np.where(hidden, high, y)}


def combination(seed: int) -> Combination:
    """The families take turns. The rest is drawn from what the manual allows in that family."""
    rng = np.random.default_rng([seed, 0])

    def pick(shares: dict[Any, float]) -> Any:
        chances = np.array(list(shares.values()))
        return list(shares)[rng.choice(len(shares), p=chances / chances.sum())]

    family = (FAMILIES + _PLAIN)[seed % len(FAMILIES + _PLAIN)]
    allowed = [name for name in TERMS if family in _ONLY_IN.get(name, FAMILIES)]
    terms = pick({name: 3 if name == "fixed" or name in _ONLY_IN else 1 for name in allowed})
    prior = pick({name: share for name, (share, _) in PRIORS.items()})
    weights = pick(
        {
            "": 0.7,
            "frequency": 0.2 * (terms != "unstructured"),
            "sampling": 0.1 * (terms in ("fixed", "interactions", "absorbed", "strata")),
            "precision": 0.1 * (family in ("gaussian", "student-t")),
        }
    )
    censoring = pick({"": 0.7, "right": 0.15, "left": 0.075, "interval": 0.075})
    if family in _TIMES:
        censoring = "right" if family == "cox" else censoring or "right"
    elif family in (*_CLASSES, "binomial", "beta-binomial") or terms in _ONLY_IN:
        censoring = ""
    rows, columns = int(rng.choice([200, 500, 1000, 2000])), int(rng.choice([3, 5, 8]))
    return Combination(seed, family, terms, prior, weights, censoring, rows, columns)


# Models that strain one part of the library each.
HARD = {
    "ordinal, 100 levels": Combination(0, "ordinal", rows=2000, levels=100),
    "ordinal MLE, 100 levels": Combination(0, "ordinal", prior="mle", rows=2000, levels=100),
    "softmax MLE, 100 classes": Combination(0, "softmax", prior="mle", rows=2000, levels=100),
    "(f \\| g), where f has 12 levels": Combination(0, "gaussian", " + many + (many | g)"),
    "s(x, by=g), 30 groups": Combination(0, "gaussian", " + g + s(u, by=g)"),
    "censored gamma": Combination(0, "gamma", censoring="right"),
    "censored Poisson": Combination(0, "poisson", censoring="right"),
    "censored negative binomial": Combination(0, "negative-binomial", censoring="right"),
    "zero-inflated negative binomial, smooth and groups": Combination(
        0, "zero-inflated-negative-binomial", "smooth and groups"
    ),
    "logistic, horseshoe": Combination(0, "logistic", prior="horseshoe", columns=20),
    "logistic, a half-normal slope": Combination(0, "logistic", prior="positive"),
}
