"""Draws from a model's prior, held as a `Fit` so that whatever reads a posterior reads them."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from bayeslin import progress
from bayeslin.data.design import Block, Design
from bayeslin.declare.model import as_reported, declare, is_likelihood, why_no_forward_draws
from bayeslin.engines.sample.mixing import worst_diagnostics
from bayeslin.engines.targets import complete
from bayeslin.errors import ConvergenceWarning, Unsupported, listing, warn
from bayeslin.first_pass import FirstPass
from bayeslin.fit import Fit, Settings, settle_priors
from bayeslin.limits import require_memory
from bayeslin.model import Model
from bayeslin.posterior import Params, Posterior
from bayeslin.priors import interpreter, is_flat
from bayeslin.regression.record import Regression
from bayeslin.streams import stream

_THIN, _LEAST_DRAWS = 5, 1000
# A look at a prior needs its bulk, and so less than a posterior's intervals do.
_LEAST_ESS, _MOST_DIVERGED = 100, 0.01


def prior_fit(fit: Fit, count: int = 1000) -> Fit:
    """The fit with draws from its prior in place of its posterior."""
    fit.posterior.require_our_priors()
    draws = _given_no_rows(fit.model, count, fit.posterior.seed)
    return replace(fit, model=_without_residuals(fit.model), posterior=draws, correction=None)


def _without_residuals(model: Model) -> Model:
    """Correlated noise would otherwise be predicted from that of the training rows."""
    if not (isinstance(model, Regression) and (term := model.noise)):
        return model
    return model.with_statistics(**{f"counts_{term.position}": 0 * term.counts})


def unfitted(read: FirstPass, settings: Settings) -> Fit:
    """Draws from the priors that `fit_model` would settle on."""
    model, rows = read.model, read.rows.in_memory()
    model.require_likelihood()
    if settings.may_shrink:
        model = model.with_prior(model.default_prior)
    _require_proper(model)
    model = settle_priors(model, rows)[0]
    draws = _given_no_rows(model, settings.draws, settings.seed)
    return Fit(_without_residuals(model), draws, rows, read.index, read.table)


def _given_no_rows(model: Model, count: int, seed: int) -> Posterior:
    return Posterior("sample", "prior", (1, count), prior_draws(model, count, seed), seed, True)


def _require_proper(model: Model) -> None:
    if why := why_improper(model):
        raise Unsupported(why)


def prior_draws(model: Model, count: int, seed: int) -> Params:
    """The reported parameters, drawn through the PyMC declaration."""
    import pymc as pm

    _require_proper(model)
    require_memory(
        6 * count * model.draw_size,
        f"{count:,} prior draws of {model.draw_size:,} parameters",
        "Use prior_predictive(), with fewer draws.",
    )
    row = _blank_row(model)
    declared = declare(model, row)
    names = [name for name in model.dims if name in declared.named_vars]
    if why_no_forward_draws(model, declared):
        draws = _by_nuts(declared, names, count, seed)
    else:
        with np.errstate(all="ignore"):  # a single draw would have no axis of draws
            variables = [declared[name] for name in names]
            draws = pm.draw(variables, max(count, 2), random_seed=seed, mode=interpreter())
    drawn = as_reported(model, {n: each[:count] for n, each in zip(names, draws, strict=True)})
    return complete(model, drawn, row, stream(seed))


def _by_nuts(declared: Any, names: list[str], count: int, seed: int) -> list[np.ndarray]:
    """A chain on the declaration without its likelihood. Unlike forward draws, it compiles."""
    import nutpie

    declared.observed_RVs.clear()
    for potential in [each for each in declared.potentials if is_likelihood(each.name)]:
        declared.potentials.remove(potential)
    progress.stage("Compiling the prior")
    trace = nutpie.sample(
        nutpie.compile_pymc_model(declared, var_names=names),
        chains=1,
        draws=_THIN * max(count, _LEAST_DRAWS),
        seed=seed,
        target_accept=0.95,
        progress_bar=False,
    )
    draws = [trace["posterior"][name].to_numpy()[0, ::_THIN] for name in names]
    table = np.hstack([each.reshape(len(each), -1) for each in draws]).T
    ess = worst_diagnostics(table[np.ptp(table, axis=1) > 0, None])[1].min()
    diverged = trace["sample_stats"]["diverging"].mean().item()
    if diverged > _MOST_DIVERGED or not ess > _LEAST_ESS:
        warn(
            f"Use priors with lighter tails. The draws may not represent the prior: {diverged:.1%} "
            f"of the transitions diverged, and the least effective sample size is {ess:.0f}.",
            ConvergenceWarning,
        )
    return draws


def why_improper(model: Model) -> str:
    """Why the prior has no draws, if it has none."""
    if model.encoding.absorbed:
        return "the prior on absorbed effects is flat, so it has no draws"
    improper = [
        label
        for label, prior in model.priors.items()
        if is_flat(prior) or prior.distribution == "Reciprocal"
    ]
    if not (improper or model.prior in ("flat", "jeffreys")):
        return ""
    which = f" on {listing(improper)}" if improper else ""
    return f"the prior{which} is improper, so it has no draws; use prior='weak'"


def _blank_row(model: Model) -> Design:
    """Enough to declare the model, whose priors do not depend on the rows given."""
    encoding = model.encoding
    blocks = tuple(
        Block(np.ones((1, len(block.effects))), np.zeros(1, int) if block.levels else None)
        for block in encoding.blocks
    )
    X, extras = np.zeros((1, len(encoding.columns))), dict.fromkeys(encoding.extras, np.ones(1))
    return Design(X, np.zeros(1, int), extras=extras, blocks=blocks)
