"""Each of ArviZ's public functions, on `idata_` as `extend_idata` leaves it."""

import inspect
from dataclasses import dataclass
from functools import cache

import arviz as az
import matplotlib.pyplot as plt
import numpy as np
import pytest

from tests.models import CASES

pytestmark = [
    pytest.mark.slow,
    pytest.mark.filterwarnings("ignore::FutureWarning"),  # ArviZ's use of xarray
    pytest.mark.filterwarnings("ignore::UserWarning:arviz"),
    pytest.mark.filterwarnings("ignore:.*LOO for this fit may be too optimistic"),
]

# The model, its formula, its engine, and a parameter that has a few elements.
FITS = {
    "normal": ("linear", "y ~ u + v", "auto", "coef"),
    "binary": ("logistic", "y ~ u + v", "hmc", "coef"),
    "count": ("negative-binomial-log", "y ~ u + v", "hmc", "coef"),
    "mixed": ("mixed", "y ~ u + v + (1 | site)", "latent", "coef"),
    "generative": ("gda-shared", "y ~ u + v", "auto", "class_prior"),
    "censored": ("censored-weibull", "Surv(y, event) ~ u + v", "auto", "coef"),
}
ALL = ("normal", "binary", "count", "mixed", "generative")
CLASSES, NUMBERS, HMC = ("binary", "generative"), ("normal", "count", "mixed"), ("binary", "count")


@dataclass(frozen=True)
class Subject:
    fit: object
    tree: object  # with every group
    with_mean: object
    name: str

    @property
    def pair(self):
        """Two of the parameter's elements, or two numbers if those sum to one."""
        draws = self.tree.posterior.get("means", self.tree.posterior[self.name])
        return [
            draws.isel(dict.fromkeys(draws.dims[2:], at), drop=True).rename(f"x{at}")
            for at in (0, 1)
        ]


@cache
def subject(kind):
    case, formula, engine, name = FITS[kind]
    data = CASES[case].data(60).rename("row {}".format if kind in HMC else int)
    fit = CASES[case].make(formula, engine=engine, draws=500, chains=2).fit(data)
    tree = fit.extend_idata().copy()
    return Subject(fit, tree, fit.extend_idata("mean"), name)


def of_tree(function, **options):
    return lambda s: getattr(az, function)(s.tree, **options)


def of_parameter(function, **options):
    return lambda s: getattr(az, function)(s.tree, var_names=[s.name], **options)


def linear_plot(s):
    if hasattr(s.fit, "classes_"):  # whose outcomes' interval is always from 0 to 1
        return az.plot_lm(s.with_mean, x="u", y="mean", group="posterior")
    return az.plot_lm(s.tree)


def comparison(s):
    return az.compare({"a": s.tree, "b": s.tree.copy()})


def subsampled(s):
    return az.loo_subsample(s.tree, 20, pointwise=True)


def approximate(s):
    density = s.tree.log_prior["prior"] + s.tree.log_likelihood["y"].sum("row")
    return az.loo_approximate_posterior(s.tree, density, 0.99 * density)


_PLAIN = """summary diagnose ess rhat mcse eti hdi mean median mode std var iqr mad histogram
    kde qds thin extract convert_to_datatree convert_to_dataset get_log_likelihood loo loo_pit
    loo_expectations loo_influence loo_metrics loo_score metrics psense psense_summary
    plot_convergence_dist plot_ppc_interval plot_loo_interval plot_ppc_tstat"""
_PLOTS = """autocorr dist ess ess_evolution forest mcse pair parallel rank rank_dist ridge trace
    trace_dist prior_posterior psense_dist psense_quantities"""
_OF_NUMBERS = "ppc_dist ppc_pit ppc_dist_pit loo_pit"

CALLS = {
    **{name: (ALL, of_tree(name)) for name in _PLAIN.split()},
    **{f"plot_{name}": (ALL, of_parameter(f"plot_{name}")) for name in _PLOTS.split()},
    **{f"plot_{name}": (NUMBERS, of_tree(f"plot_{name}")) for name in _OF_NUMBERS.split()},
    "bayes_factor": (ALL, lambda s: az.bayes_factor(s.tree, s.name, ref_vals=0.5)),
    "plot_bf": (ALL, lambda s: az.plot_bf(s.tree, s.name, ref_val=0.5)),
    "bayesian_r2": (ALL, lambda s: az.bayesian_r2(s.with_mean, "mean", "residual_variance", "var")),
    "residual_r2": (ALL, lambda s: az.residual_r2(s.with_mean, "mean")),
    "loo_r2": (ALL, of_tree("loo_r2", var_name="y", n_simulations=100)),
    "ci_in_rope": (ALL, of_tree("ci_in_rope", rope=(-0.1, 0.1))),
    "rhat_nested": (ALL, of_tree("rhat_nested", superchain_ids=[0, 1])),
    "compare": (ALL, comparison),
    "plot_compare": (ALL, lambda s: az.plot_compare(comparison(s))),
    "plot_khat": (ALL, lambda s: az.plot_khat(s.fit.loo())),
    "loo_i": (ALL, lambda s: az.loo_i(3, s.tree)),
    "loo_subsample": (ALL, subsampled),
    "update_subsample": (ALL, lambda s: az.update_subsample(subsampled(s), s.tree, 10)),
    "loo_approximate_posterior": (ALL, approximate),
    "weight_predictions": (ALL, lambda s: az.weight_predictions([s.tree, s.tree], [0.3, 0.7])),
    "kl_divergence": (ALL, lambda s: az.kl_divergence(s.tree, s.tree, num_samples=50)),
    "wasserstein": (ALL, lambda s: az.wasserstein(s.tree, s.tree, num_samples=50)),
    "hexbin": (ALL, lambda s: az.hexbin(*s.pair)),
    "histogram2d": (ALL, lambda s: az.histogram2d(*s.pair)),
    "kde2d": (ALL, lambda s: az.kde2d(*s.pair)),
    "dataset_to_dataarray": (ALL, lambda s: az.dataset_to_dataarray(s.tree.posterior.dataset)),
    "dataset_to_dataframe": (ALL, lambda s: az.dataset_to_dataframe(s.tree.posterior.dataset)),
    "plot_dgof": (ALL, of_parameter("plot_dgof")),
    "plot_dgof_dist": (ALL, of_parameter("plot_dgof_dist")),
    "plot_pair_focus": (ALL, lambda s: az.plot_pair_focus(s.tree, s.pair[0], var_names=[s.name])),
    "ecdf": (ALL, lambda s: az.ecdf(s.tree.posterior.dataset)),
    "plot_lm": (ALL, linear_plot),
    "plot_ppc_pava": (CLASSES, of_tree("plot_ppc_pava")),
    "plot_loo_pava": (CLASSES, of_tree("plot_loo_pava")),
    "plot_ppc_pava_residuals": (CLASSES, of_tree("plot_ppc_pava_residuals", x_var="u")),
    "plot_ppc_rootogram": (("count",), of_tree("plot_ppc_rootogram")),
    "plot_energy": ((*HMC, "mixed"), of_tree("plot_energy")),
    "bfmi": ((*HMC, "mixed"), of_tree("bfmi")),
    "plot_ppc_censored": (("censored",), of_tree("plot_ppc_censored", extrapolation_factor=None)),
    "kaplan_meier": (("censored",), of_tree("kaplan_meier", var_names="y")),
    "generate_survival_curves": (
        ("censored",),
        of_tree("generate_survival_curves", var_names="y", num_samples=10),
    ),
}
NOT_CALLED = {
    "it refits through a wrapper, as loo(refit=True) and kfold() do": "reloo loo_kfold lfo_cv",
    "it needs the model's log density as a function": "loo_moment_match get_unconstrained_samples",
    "it draws the ranks from many fits, of simulation-based calibration": "plot_ecdf_pit",
    "it edits or joins other plots": "add_bands add_lines combine_plots",
    "it makes a tree, or reads no fit": """citations clear_data_home dict_to_dataset from_cmdstanpy
        from_dict from_emcee from_netcdf from_numpyro from_numpyro_svi generate_dims_coords
        get_data_home get_function list_datasets load_arviz_data make_attrs ndarray_to_dataarray""",
    "it reshapes any dataset": """explode_dataset_dims references_to_dataset xarray_sel_iter
        xarray_to_ndarray xarray_var_iter""",
}


@pytest.mark.filterwarnings("ignore:.*The posterior predictive draws are not censored")
@pytest.mark.parametrize(
    ("kind", "function"),
    [(kind, name) for kind in FITS for name, (kinds, _) in CALLS.items() if kind in kinds],
)
def test_arviz_accepts_the_tree(kind, function):
    result = CALLS[function][1](subject(kind))
    if isinstance(result, az.PlotCollection):
        figure = result.viz["figure"].item()
        assert any(axes.has_data() for axes in figure.axes)
        plt.close(figure)
    elif hasattr(result, "elpd"):
        assert np.isfinite(result.elpd).all()
    else:
        assert result is not None


def test_every_public_function_is_called_or_has_a_reason():
    """It fails when a newer ArviZ adds one. An older one may lack some."""
    public = {name for name, _ in inspect.getmembers(az, inspect.isfunction) if name[0] != "_"}
    assert public - {*CALLS, *" ".join(NOT_CALLED.values()).split()} == set()
