"""`Prior`, and the reading of the `prior=` argument."""

from __future__ import annotations

import inspect
import threading
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from scipy.special import xlog1py, xlogy

from bayeslin.errors import LimitError, PriorError, Unsupported, listing, suggestion
from bayeslin.limits import NESTED_PRIORS

type PriorChoice = str | Mapping[str, Prior]
type Range = tuple[float, float]

PRESETS = ("flat", "weak", "adaptive", "jeffreys")
WEAK_WIDTH = 2.5


def _student(x: np.ndarray, nu: float, mu: float, sigma: float) -> np.ndarray:
    return -(nu + 1) / 2 * np.log1p(((x - mu) / sigma) ** 2 / nu)


def _gamma(x: np.ndarray, alpha: float, beta: float) -> np.ndarray:
    return (alpha - 1) * np.log(x) - beta * x


def _within(x: np.ndarray, lower: float, upper: float) -> np.ndarray:
    return np.where((x >= lower) & (x <= upper), 0, -np.inf)


def _beta(x: np.ndarray, alpha: float, beta: float) -> np.ndarray:
    return np.where((x >= 0) & (x <= 1), xlogy(alpha - 1, x) + xlog1py(beta - 1, -x), -np.inf)


# Log densities, up to a constant, that need no import of PyMC. The defaults are PyMC's, and
# None marks a required argument.
_QUICK: dict[str, tuple[dict[str, float | None], Callable[..., np.ndarray]]] = {
    "Flat": ({}, np.zeros_like),
    "HalfFlat": ({}, np.zeros_like),
    "Normal": ({"mu": 0, "sigma": 1}, lambda x, mu, sigma: -0.5 * ((x - mu) / sigma) ** 2),
    "StudentT": ({"nu": None, "mu": 0, "sigma": 1}, _student),
    "Cauchy": ({"alpha": None, "beta": None}, lambda x, alpha, beta: _student(x, 1, alpha, beta)),
    "Laplace": ({"mu": None, "b": None}, lambda x, mu, b: -np.abs(x - mu) / b),
    "HalfNormal": ({"sigma": 1}, lambda x, sigma: -0.5 * (x / sigma) ** 2),
    "HalfStudentT": ({"nu": None, "sigma": 1}, lambda x, nu, sigma: _student(x, nu, 0, sigma)),
    "HalfCauchy": ({"beta": None}, lambda x, beta: _student(x, 1, 0, beta)),
    "Exponential": ({"lam": 1}, lambda x, lam: -lam * x),
    "Gamma": ({"alpha": None, "beta": None}, _gamma),
    "LogNormal": (
        {"mu": 0, "sigma": 1},
        lambda x, mu, sigma: -0.5 * ((np.log(x) - mu) / sigma) ** 2 - np.log(x),
    ),
    "Beta": ({"alpha": None, "beta": None}, _beta),
    "InverseGamma": (
        {"alpha": None, "beta": None},
        lambda x, alpha, beta: _gamma(1 / x, alpha + 2, beta),
    ),
    "Uniform": ({"lower": 0, "upper": 1}, _within),
    "TruncatedNormal": (
        {"mu": 0, "sigma": 1, "lower": -np.inf, "upper": np.inf},
        lambda x, mu, sigma, lower, upper: _within(x, lower, upper) - 0.5 * ((x - mu) / sigma) ** 2,
    ),
    "Reciprocal": ({}, lambda x: -np.log(x)),
}
SUPPORTS: dict[str, Range] = {"positive": (0, np.inf), "real": (-np.inf, np.inf), "unit": (0, 1)}
# By name, since PyMC is slow to import. Other distributions have the whole line, or take bounds.
_RANGES: dict[str, Range] = {
    **dict.fromkeys(
        (
            *("ChiSquared", "Exponential", "Gamma", "HalfCauchy", "HalfFlat", "HalfNormal"),
            *("HalfStudentT", "InverseGamma", "LogNormal", "Lognormal", "Pareto", "PolyaGamma"),
            *("Reciprocal", "Rice", "Wald", "Weibull"),
        ),
        SUPPORTS["positive"],
    ),
    **dict.fromkeys(
        ("Beta", "Kumaraswamy", "LogitNormal", "Triangular", "Uniform"), SUPPORTS["unit"]
    ),
    "VonMises": (-np.pi, np.pi),
}
_LOWER_BOUNDS = {"Pareto": "m", "Wald": "alpha"}  # the arguments that are not called "lower"
_LOCATIONS = {"mu", "lower", "upper", "Cauchy.alpha"}
_HORSESHOE = {"expected_nonzero": None, "slab_scale": 2.0, "slab_df": 4.0}


class Prior:
    """A prior, named and parameterised as the PyMC distribution is.

    The numbers apply as written, on the data's own scale. An argument may itself be a `Prior`,
    which all the coefficients under that key then share.

    `Prior("Adaptive")` gives the slopes under its key one learnt scale, reported as `sd(coef)`.
    `Prior("Horseshoe", expected_nonzero=5)` is the regularised horseshoe, for slopes. Its
    `slab_scale` (2) and `slab_df` (4) bound the large effects, in standardised units.

    A prior that reaches beyond its parameter's range is cut to it, and `prior_` shows that, as in
    `Normal(mu=0, sigma=4) cut to (0, inf)`. NUTS and `to_pymc()` refuse to cut a prior for which
    PyMC has no distribution function, such as `SkewNormal`. A MAP keeps to a prior's own bounds. If
    it lies on one, it has no standard error and the fit warns.

    Any continuous distribution but `Interpolated` will do. In a key, back-quote a column that
    shares a parameter's name. A MAP maximises the density of the parameters as they are reported,
    with no Jacobian, whereas `method="laplace"` works in unconstrained space, with the Jacobian.

    The horseshoe is that of Piironen and Vehtari (2017). With p coefficients under the key, p₀
    expected to be non-zero, n rows, the weak priors' unit s and a column's sd s_x:

    ```text
    global ~ HalfCauchy(p₀ / (p − p₀) · noise / √n)
    local  ~ HalfCauchy(1), one for each coefficient
    slab²  ~ (slab_scale · s)² · InverseGamma(slab_df / 2, slab_df / 2)
    coef   ~ Normal(0, (1 / (global · local)² + 1 / slab²)^(−1/2) / s_x)
    ```

    `noise` is `sigma` where the family has one. Otherwise it is 1 / √(one row's Fisher
    information), which is 2 for balanced classes.

    Examples
    --------
    >>> import bayeslin as bl
    >>> bl.Prior("StudentT", nu=3, mu=0, sigma=1)
    Prior('StudentT', nu=3, mu=0, sigma=1)
    >>> bl.Prior("Normal", mu=0, sigma=bl.Prior("HalfNormal", sigma=1)).parameters["sigma"]
    Prior('HalfNormal', sigma=1)
    """

    def __init__(self, distribution: str, /, **parameters: Any) -> None:
        if not isinstance(distribution, str):
            raise PriorError(
                f"Name a distribution as text, such as 'Normal', not {distribution!r}."
            )
        self.distribution = distribution
        self.parameters = {
            name: _checked_argument(distribution, name, value) for name, value in parameters.items()
        }
        if _count_nested(self) > NESTED_PRIORS:
            raise LimitError(
                f"The {distribution!r} prior has more than {NESTED_PRIORS} priors nested in its "
                "arguments. Give numbers to the deeper ones."
            )

    def __repr__(self) -> str:
        arguments = "".join(f", {name}={value!r}" for name, value in self.parameters.items())
        return f"Prior({self.distribution!r}{arguments})"

    def __str__(self) -> str:
        shown = (f"{name}={_short(value)}" for name, value in self.parameters.items())
        return f"{self.distribution}({', '.join(shown)})" if self.parameters else self.distribution

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Prior) and vars(self) == vars(other)

    def __hash__(self) -> int:
        return hash(self.distribution)


class CutPrior(Prior):
    """A prior that reaches beyond its parameter's range, and so is truncated to it."""

    def __init__(self, whole: Prior, ends: Range) -> None:
        super().__init__(whole.distribution, **whole.parameters)
        self.ends = ends

    def __repr__(self) -> str:
        return f"<{super().__repr__()} cut to ({self.ends[0]:g}, {self.ends[1]:g})>"

    def __str__(self) -> str:
        return f"{super().__str__()} cut to ({self.ends[0]:g}, {self.ends[1]:g})"


def _count_nested(prior: Prior) -> int:
    inner = [value for value in prior.parameters.values() if isinstance(value, Prior)]
    return len(inner) + sum(map(_count_nested, inner))


def _checked_argument(distribution: str, name: str, value: Any) -> Any:
    if isinstance(value, Prior) or (type(value) in (int, float) and value == value):
        return value
    array = np.asarray(value)
    if array.dtype.kind not in "iuf" or np.isnan(array).any():
        raise PriorError(
            f"{name}={value!r} of the {distribution!r} prior must be a number or a Prior."
        )
    return array.tolist()


def _short(value: Any) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_short, value))}]" if np.size(value) <= 6 else "[...]"
    return str(value) if isinstance(value, Prior) else f"{value:.4g}"


FLAT = Prior("Flat")
ADAPTIVE = Prior("Adaptive")
# Its tail must be heavy, since a dispersion has no unit and can be 20 as well as 0.02.
WEAK_DISPERSION = Prior("HalfCauchy", beta=1)
_FOR_SLOPES = {"Horseshoe": "The horseshoe", "Adaptive": "'Adaptive'"}


def weak_sd(scale: float) -> Prior:
    """Its tail yields to a far larger sd, yet keeps the variance finite where data are few."""
    return Prior("HalfStudentT", nu=3, sigma=float(scale))


def is_flat(prior: Prior) -> bool:
    return prior.distribution in ("Flat", "HalfFlat")


def is_hierarchical(prior: Prior) -> bool:
    nested = any(isinstance(value, Prior) for value in prior.parameters.values())
    return nested or prior.distribution in _FOR_SLOPES


def one_if_equal(values: Any) -> Any:
    """One number in place of an array of copies, since a prior then prints it."""
    values = np.asarray(values, dtype=float)
    return values.flat[0] if values.size and (values == values.flat[0]).all() else values


def alike(priors: Sequence[Prior], owners: Iterable[Hashable]) -> list[list[int]]:
    """Positions, in groups whose priors differ only in their numbers.

    Those that learn a scale must have one owner, since a group shares its scale.
    """
    groups = dict[Hashable, list[int]]()
    for at, (prior, owner) in enumerate(zip(priors, owners, strict=True)):
        form = owner if is_hierarchical(prior) else (prior.distribution, *sorted(prior.parameters))
        groups.setdefault(form, []).append(at)
    return list(groups.values())


def range_of(prior: Prior) -> Range:
    """The values that it allows. A bound with a prior of its own may be as far as that allows."""
    lower, upper = _RANGES.get(prior.distribution, SUPPORTS["real"])
    lower = prior.parameters.get(_LOWER_BOUNDS.get(prior.distribution, "lower"), lower)
    upper = prior.parameters.get("upper", upper)
    return (
        range_of(lower)[0] if isinstance(lower, Prior) else lower,
        range_of(upper)[1] if isinstance(upper, Prior) else upper,
    )


def ranges_of(priors: Mapping[str, Prior], labels: Iterable[str]) -> np.ndarray:
    """(2, labels). The elements of an array, such as `sigma[a]`, have the array's prior."""
    found = (priors.get(label) or priors.get(label.partition("[")[0], FLAT) for label in labels)
    return np.array([range_of(prior) for prior in found], dtype=float).reshape(-1, 2).T


def is_at_bound(ranges: np.ndarray, estimate: np.ndarray, sd: np.ndarray) -> np.ndarray:
    """At a bound the standard error vanishes, but the distance to the bound does so faster."""
    rounding = 1e-12 * np.abs(estimate)
    return np.abs(ranges - estimate).min(axis=0) <= 0.02 * np.nan_to_num(sd) + rounding


def reaches_beyond(prior: Prior, support: str) -> bool:
    (lower, upper), (least, most) = range_of(prior), SUPPORTS[support]
    return lower < least or upper > most


def cut_to(support: str, prior: Prior, key: str) -> Prior:
    """The prior as it applies to a parameter with this support."""
    (lower, upper), (least, most) = range_of(prior), SUPPORTS[support]
    if upper <= least or lower >= most:
        raise PriorError(
            f"The prior {prior} allows none of the values that {key!r} can take, which lie "
            f"between {least:g} and {most:g}."
        )
    if reaches_beyond(prior, support) and not is_flat(prior):
        return CutPrior(prior, (max(lower, least), min(upper, most)))
    return Prior(prior.distribution, **prior.parameters) if isinstance(prior, CutPrior) else prior


def quick_arguments(prior: Prior) -> dict[str, float] | None:
    """The arguments with defaults filled in, if the prior can be evaluated without PyMC."""
    if prior.distribution not in _QUICK:
        return None
    defaults, _ = _QUICK[prior.distribution]
    arguments = defaults | prior.parameters
    known = len(arguments) == len(defaults)
    return arguments if known and all(np.isscalar(v) for v in arguments.values()) else None  # type: ignore[return-value]


def horseshoe_arguments(prior: Prior) -> dict[str, float]:
    arguments: dict[str, Any] = _HORSESHOE | prior.parameters
    if len(arguments) > len(_HORSESHOE) or not all(
        np.isscalar(value) and 0 < float(value) < np.inf  # type: ignore[arg-type]
        for value in arguments.values()
    ):
        raise PriorError(
            f"{prior!r} is not valid. It needs expected_nonzero, may have slab_scale and slab_df, "
            "and each is a positive number."
        )
    return arguments


def log_density_function(prior: Prior) -> Callable[[np.ndarray], np.ndarray]:
    """The prior's log density, elementwise and up to a constant."""
    if is_hierarchical(prior):
        raise Unsupported(f"the prior {prior} has parameters of its own to sample")
    if (arguments := quick_arguments(prior)) is not None:
        density = partial(_QUICK[prior.distribution][1], **arguments)
        if range_of(prior)[0] < 0:
            return density
        return lambda x: (
            np.where(x < 0, -np.inf, density(np.abs(x))) if np.any(x < 0) else density(x)
        )
    import pymc as pm
    import pytensor.tensor as pt

    values = pt.dvector()
    graph = pm.logp(pymc_distribution(prior).dist(**prior.parameters), values)
    evaluate = interpreted([values], graph)
    return lambda x: evaluate(np.ravel(x)).reshape(np.shape(x))


_LINKING = threading.RLock()  # PyTensor's flags are shared by every thread


def interpreted(inputs: list[Any], outputs: Any) -> Callable[..., Any]:
    """A graph as a function that is slow to call but takes no time to compile."""
    import pytensor

    function = pytensor.function(inputs, outputs, mode=interpreter(), on_unused_input="ignore")
    lock = threading.Lock()  # the function keeps its working values, so threads must take turns

    def call(*values: Any) -> Any:
        with lock, np.errstate(all="ignore"):
            return function(*values)

    return call


def interpreter() -> Any:
    from pytensor import config
    from pytensor.compile.mode import Mode
    from pytensor.link.basic import PerformLinker

    class Uncompiled(PerformLinker):
        def make_all(self, *args: Any, **options: Any) -> Any:
            # Otherwise a graph inside an op, as in a mixture, is still compiled to C.
            with _LINKING, config.change_flags(cxx=""):
                return super().make_all(*args, **options)

    return Mode(Uncompiled(), None)


def pymc_distribution(prior: Prior) -> Any:
    import pymc as pm

    known = {
        name: value
        for name, value in vars(pm.distributions).items()
        if name in pm.distributions.continuous.__all__ or name in _RANGES
    }
    if prior.distribution not in known:
        if isinstance(getattr(pm.distributions, prior.distribution, None), type):
            raise PriorError(
                f"{prior.distribution!r} cannot be a prior here, since it is not a continuous "
                "distribution of one number, with single numbers for its arguments."
            )
        raise PriorError(
            f"PyMC has no continuous distribution {prior.distribution!r}."
            + suggestion(prior.distribution, [*known, *_FOR_SLOPES])
        )
    return known[prior.distribution]


def check_slopes_prior(key: str, prior: Prior, count: int) -> None:
    """Refuse a prior that cannot apply to `count` slopes."""
    if prior.distribution == "Horseshoe":
        if horseshoe_arguments(prior)["expected_nonzero"] >= count:
            raise PriorError(
                f"The horseshoe under {key!r} covers {count} coefficients, so expected_nonzero "
                "must be smaller than that."
            )
    elif prior.distribution == "Adaptive":
        scale, *others = ({"scale": 1} | prior.parameters).values()
        if others or not (isinstance(scale, int | float) and 0 < scale < np.inf):
            raise PriorError(
                f"The adaptive prior under {key!r} takes no arguments but scale, a positive number "
                "that multiplies the shared sd. Give that sd a prior under 'sd(coef)'."
            )
    else:
        check_scalar_prior(key, prior)


def check_scalar_prior(key: str, prior: Prior) -> None:
    """Refuse a prior that is not a valid distribution for one number."""
    if name := _FOR_SLOPES.get(prior.distribution):
        raise PriorError(f"{name} is a prior for slopes, so it cannot apply to {key!r}.")
    if (arguments := quick_arguments(prior)) is not None:
        lower, upper = range_of(prior)
        if not lower < upper:
            raise PriorError(
                f"The prior {prior} for {key!r} is not valid: lower must be below upper."
            )
        for name, value in arguments.items():
            if name in ("lower", "upper") and prior.distribution == "TruncatedNormal":
                continue
            located = {name, f"{prior.distribution}.{name}"} & _LOCATIONS
            if not np.isfinite(value) or not (located or value > 0):
                wanted = "finite" if located else "positive and finite"
                raise PriorError(f"The prior for {key!r} has {name}={value}; it must be {wanted}.")
        return
    if prior.distribution == "Interpolated":
        raise PriorError(
            f"The prior for {key!r} is Interpolated, whose arguments are tables, and a prior's "
            "arguments must be single numbers. Use a named distribution of the same shape."
        )
    import pymc as pm
    import pytensor.tensor as pt

    build = pymc_distribution(prior).dist
    # PyMC would swallow an unknown argument, such as `sd`, and use its default instead.
    named = inspect.signature(build).parameters.values()
    accepted = [
        each.name for each in named if each.kind in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY)
    ]
    if unknown := [name for name in prior.parameters if name not in accepted]:
        raise PriorError(
            f"The prior for {key!r} has the argument {listing(unknown)}, but "
            f"{prior.distribution} takes {listing(accepted)}."
        )
    nested = {name: value for name, value in prior.parameters.items() if isinstance(value, Prior)}
    for inner in nested.values():
        check_scalar_prior(key, inner)
    try:
        variable = build(**prior.parameters | {name: pt.dscalar() for name in nested})
        if not nested:
            interpreted([], pm.logp(variable, np.ones(variable.type.shape)))()
    except (TypeError, ValueError, AssertionError, ArithmeticError, RuntimeError) as error:
        cause = str(error).splitlines()[0]
        raise PriorError(f"The prior {prior} for {key!r} is not valid: {cause}") from error
    if variable.ndim:
        raise PriorError(
            f"The prior {prior} for {key!r} must describe one number. Give each column its own key."
        )


def read_choice(prior: object, method: str) -> PriorChoice:
    """The `prior=` argument, with None resolved so that the default MAP is the MLE."""
    if prior is None:
        return "flat" if method == "map" else "weak"
    if isinstance(prior, str) and prior in PRESETS:
        return prior
    if not isinstance(prior, Mapping):
        raise PriorError(
            f"prior={prior!r} is not valid. Use one of {listing(PRESETS)}, or a dict such as "
            "{'coef': bl.Prior('Normal', mu=0, sigma=1)}."
        )
    for key, value in prior.items():
        if not isinstance(value, Prior):
            raise PriorError(f"The prior for {key!r} must be a bl.Prior, not {value!r}.")
    return dict(prior)


def given_priors(choice: PriorChoice, known: Iterable[str]) -> Mapping[str, Prior]:
    """The user's own priors, once every key is known to mean something."""
    if isinstance(choice, str):
        return {}
    keys = dict.fromkeys(known)
    for key in choice:
        if key not in keys:
            raise PriorError(
                f"The prior's key {key!r} matches nothing in the model.{suggestion(key, keys)} "
                f"The valid keys are {listing(keys, 30)}."
            )
    return choice


def prior_to_json(prior: Prior) -> dict[str, Any]:
    """The form that saved fits and TOML specs use: `{"distribution": "Normal", "mu": 0}`."""
    return {"distribution": prior.distribution} | {
        name: prior_to_json(value) if isinstance(value, Prior) else value
        for name, value in prior.parameters.items()
    }


def prior_from_json(state: object) -> Prior:
    if not isinstance(state, Mapping) or "distribution" not in state:
        raise PriorError(f"A prior is a table with a 'distribution', which {state!r} is not.")
    parameters = {
        name: prior_from_json(value) if isinstance(value, Mapping) else value
        for name, value in state.items()
        if name != "distribution"
    }
    return Prior(state["distribution"], **parameters)
