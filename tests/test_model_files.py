"""The plain PyMC files in models/ declare what the bayeslin line in each of them fits."""

import runpy
from pathlib import Path

import numpy as np
import pymc as pm
import pytest
from arviz_stats.base import array_stats
from numpy.testing import assert_allclose
from pymc.model.transform.conditioning import remove_value_transforms
from sklearn.base import clone

from bayeslin.priors import interpreter
from tests.agreement import assert_same_draws

FOLDER = Path(__file__).parents[1] / "models"
NAMES = sorted(path.stem for path in FOLDER.glob("*.py"))
NO_JOINT_MODE = "mixed_model", "perceptron"
INTERPRETED = interpreter()
# Where a file gives a prior to a function of the library's parameter: its name, the function, and
# the log of its Jacobian up to a constant.
FUNCTIONS = {
    "precision": (
        "covariance",
        np.linalg.inv,
        lambda covariance: -(covariance.shape[-1] + 1) * np.linalg.slogdet(covariance)[1].sum(),
    ),
    "variance": ("sigma", np.square, lambda sigma: np.log(sigma).sum()),
}


def like(ours, model, name):
    """One of the library's variables, with the axes that the file gives it."""
    wanted = ("chain", "draw", *model.named_vars_to_dims.get(name, ()))
    return ours.squeeze([dim for dim in ours.dims if dim not in wanted]).transpose(*wanted).values


def log_density(model):
    return remove_value_transforms(model).compile_logp(mode=INTERPRETED)


def assert_same_mode(mode, estimator, model):
    """To a hundredth of the smallest standard error."""
    ours, least = estimator.idata_["posterior"], estimator.summary()["sd"].min()
    for name in (FUNCTIONS.get(each.name, [each.name])[0] for each in model.free_RVs):
        assert_allclose(mode["posterior"][name], like(ours[name], model, name), atol=least / 100)


def test_the_readme_lists_every_file():
    readme = (FOLDER / "README.md").read_text(encoding="utf-8")
    assert len(NAMES) == 11
    assert all(f"({name}.py)" in readme for name in NAMES)


@pytest.mark.parametrize("name", NAMES)
def test_the_log_density_is_the_librarys(name):
    file = runpy.run_path(str(FOLDER / f"{name}.py"))
    model, fit = file["model"], file["estimator"].fit(file["data"])
    declared, draws = fit.to_pymc(), fit.idata_["posterior"]
    of_file, of_library, gaps = log_density(model), log_density(declared), []
    for draw in range(0, 1000, 250):
        ours = {each.name: draws[each.name].values[0, draw] for each in declared.free_RVs}
        if "weights" in ours:  # they are reported at length 1, and have a prior at any length
            ours["weights"] = ours["weights"] * (1 + draw / 1000)
        theirs, jacobian = {}, 0
        for free in (each.name for each in model.free_RVs):
            if free in FUNCTIONS:
                source, function, log_jacobian = FUNCTIONS[free]
                theirs[free], jacobian = function(ours[source]), log_jacobian(ours[source])
            elif free == "weights":
                theirs[free] = ours[free]
            else:
                theirs[free] = like(draws[free], model, free)[0, draw]
        gaps.append(of_file(theirs) + jacobian - of_library(ours))
    assert np.ptp(gaps) < 1e-8


@pytest.mark.slow
@pytest.mark.parametrize("name", NAMES)
@pytest.mark.filterwarnings("ignore:.*non-interactive")
def test_the_file_runs_and_gives_the_librarys_results(name):
    file = runpy.run_path(str(FOLDER / f"{name}.py"), run_name="__main__")
    model, fit, theirs = file["model"], file["estimator"], file["idata"]["posterior"]
    ours = dict(fit.idata_["posterior"].items())
    if name == "perceptron":
        ours["direction"] = ours.pop("weights")
    shared = ours.keys() & set(theirs.data_vars)
    assert len(shared) >= len(model.free_RVs)
    for each in shared:
        pair = theirs[each].values, like(ours[each], model, each)
        assert_same_draws(*(np.moveaxis(x.reshape(4, 1000, -1), -1, 0) for x in pair))
    if name == "linear_discriminant":
        both = np.concatenate([theirs["b"].values[None], np.moveaxis(theirs["w"].values, -1, 0)])
        error = np.hypot(array_stats.mcse(both), fit.log_odds()["sd"] / np.sqrt(4000))
        assert (abs(fit.log_odds()["estimate"] - both.mean(axis=(1, 2))) < 4.5 * error).all()
    if name in NO_JOINT_MODE:
        return
    point = clone(fit).set_params(method="map")
    if not FUNCTIONS.keys() & set(model.named_vars):  # a mode moves with a change of variables
        assert_same_mode(file["mode"], point.fit(file["data"]), model)
    with model:  # taking the priors back leaves them flat
        pm.Potential("flat", -sum(pm.logp(each, each).sum() for each in model.free_RVs))
        flat = pm.find_MAP(
            jitter=False, return_inferencedata=True, backend="FAST_COMPILE", tol=1e-12
        )
    assert_same_mode(flat, point.set_params(prior="flat").fit(file["data"]), model)
