"""The route for any assays: with blocks, sharing a slope, or too hard for the quick route.

The engine fits the models with and without row effects, each by whichever method passes its checks. They are then
averaged by their marginal likelihoods.
"""

import math
from dataclasses import replace

import numpy as np

from reweigh import seeds
from reweigh.arrays import Floats
from reweigh.dose.draws import Draws, Settings, averaged
from reweigh.dose.model import BLOCK_SD, ROW_SD, SLOPE, CurveModels, Names
from reweigh.dose.prior import CurvePrior
from reweigh.errors import FitError
from reweigh.inference.importance.target import RouteError, checked
from reweigh.inference.nuts import bridge
from reweigh.inference.options import Options
from reweigh.inference.posterior import Posterior
from reweigh.inference.quadrature import rules
from reweigh.inference.routes import infer
from reweigh.model.families.links import INVERSE_LINKS
from reweigh.model.model import Model

# The quadrature error that the odds of two models can bear: it moves a weight by 0.005 at most.
_NODE_ERROR = 0.02
# The number of draws at which that error is measured.
_N_CHECKS = 40


def _log_odds_by_jumps(models: list[Model], posteriors: list[Posterior], prior: CurvePrior, seed: int) -> float:
    """The log ratio of the marginal likelihoods with and without row effects, where there are no other effects.

    It is the ratio of the rates at which jumps between the models would be accepted. A jump keeps the
    curves, and drops the sd or draws one from its prior. Unlike bridge sampling, that needs no new chains.
    """
    scattered, plain = models
    with_sd, without_sd = (each.points for each in posteriors)
    position = scattered.parameters.named(ROW_SD).position
    probes = rules.Probes(scattered, with_sd[:: len(with_sd) // _N_CHECKS])
    n_nodes = probes.fewest_nodes(_NODE_ERROR).n_nodes

    def log_gains(points: Floats) -> Floats:
        without = rules.log_likelihood(plain, 1, np.delete(points, position, axis=1))
        return rules.log_likelihood(scattered, n_nodes, points) - without

    def log_rate(log_ratios: Floats) -> float:
        return float(np.logaddexp.reduce(checked(log_ratios).clip(max=0)))

    sds = prior.row_sd.scale * np.abs(seeds.generator(seed, "jumps").standard_t(prior.row_sd.df, len(without_sd)))
    adding = log_rate(log_gains(np.insert(without_sd, position, np.log(sds), axis=1)))
    dropping = log_rate(-log_gains(with_sd))
    return adding - dropping


def _log_marginal_likelihood(model: Model, posterior: Posterior) -> float:
    estimate = bridge.marginal_likelihood_of(model, posterior)
    if not math.isfinite(estimate.value):
        raise RouteError("the models could not be weighed")
    return estimate.value


def _curves(models: CurveModels, model: Model, posterior: Posterior) -> list[Draws]:
    """Each assay's draws. A parameter that the model lacks is at the value where it has no effect."""
    named = dict(zip(model.names, posterior.parameters, strict=True))
    zeros = np.zeros(len(posterior.points))
    logistic = INVERSE_LINKS["logit"]
    return [
        Draws(
            *models.prior.shape(named[names.intercept], named[SLOPE]),
            mortality=logistic(named[names.mortality]) if names.mortality in named else zeros,
            ceiling=logistic(named[names.ceiling]) if names.ceiling in named else zeros + 1,
            row_sd=named.get(ROW_SD, zeros),
            block_sd=named.get(BLOCK_SD, zeros),
            ess=posterior.diagnostics.ess,
        )
        for names in map(Names.of, range(len(models.assays)))
    ]


def sample(models: CurveModels, settings: Settings, seed: int, *, with_evidence: bool = False) -> list[Draws]:
    """Draws of each assay's curve, with one slope and one sd for each kind of effect.

    Raises RouteError, which says only what went wrong: the engine's advice is about formulas and priors.
    """
    with_blocks = models.with_blocks
    choices = [models.model(with_rows=each, with_blocks=with_blocks) for each in models.row_choices(settings.has_tanks)]
    try:
        posteriors = [
            infer(model, Options(n_draws=settings.n_sampled, seed=seeds.key(seed, at)))
            for at, model in enumerate(choices)
        ]
    except FitError as error:
        raise RouteError("; ".join(error.diagnostics.problems)) from None

    log_evidence = None
    are_known = all(each.log_marginal_likelihood for each in posteriors)
    if len(choices) == 1 and not with_evidence:
        log_weights = [0.0]
    elif are_known or with_blocks or with_evidence:
        log_weights = list(map(_log_marginal_likelihood, choices, posteriors))
        log_evidence = float(np.logaddexp.reduce(log_weights)) - math.log(len(choices))
    else:
        log_weights = [_log_odds_by_jumps(choices, posteriors, models.prior, seed), 0.0]

    by_model = [_curves(models, model, posterior) for model, posterior in zip(choices, posteriors, strict=True)]
    curves = []
    for parts in zip(*by_model, strict=True):
        draws = averaged(list(parts), log_weights, settings.n_sampled, seeds.generator(seed, "models"))
        curves.append(replace(draws, log_evidence=log_evidence))
    return curves
