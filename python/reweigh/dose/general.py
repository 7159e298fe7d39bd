"""The route for any assays: with blocks, sharing a slope, or too hard for the fast route.

The engine fits each model under a stand-in prior of its own kind, by whichever method passes its checks. The draws are
then reweighted to the curves' prior, and the models averaged by their marginal likelihoods.
"""

import math
from dataclasses import replace

import numpy as np

from reweigh import seeds
from reweigh.arrays import Floats
from reweigh.dose.assay import Assay, as_data, block_factor, row_factor
from reweigh.dose.draws import Draws, Settings
from reweigh.dose.prior import POSITION, CurvePrior, log_shape, mortality_priors
from reweigh.errors import FitError
from reweigh.inference.importance.target import RouteError, checked
from reweigh.inference.latent import Latent
from reweigh.inference.nuts import bridge
from reweigh.inference.options import Options
from reweigh.inference.posterior import Posterior
from reweigh.inference.quadrature import rules
from reweigh.inference.routes import infer
from reweigh.model.data import Data
from reweigh.model.model import Model
from reweigh.model.priors import Prior, StudentT
from reweigh.model.terms import Term
from reweigh.weights import psis, resample

# Reweighting costs effective draws. Where it leaves under half of those wanted, the engine is asked for more.
_MULTIPLES = (1, 5)
# The quadrature error that the odds of two models can bear, and at how many draws it is measured.
_NODE_ERROR, _N_CHECKS = 0.02, 40


def _stand_ins(prior: CurvePrior, data: Data, mortality: list[Prior]) -> tuple[list[StudentT], StudentT]:
    """Independent priors on the intercepts and the slope that are near the curves' prior where the posterior is."""
    count, own = len(data.main.coefficient_names) - 1, prior.slope
    rough = Latent.of(prior.stand_in(data, [own] * count, own, mortality)).normal()
    square = rough.mean[count] ** 2 + rough.covariance[count, count]
    scales = 1.5 * POSITION.scale * math.sqrt(prior.bend**2 + square) + np.abs(rough.mean[:count])
    # With the intercepts held, the slope's log density falls at this rate times the slope. A Student t can match that.
    rate, df = (own.df + 1) / (own.df * own.scale**2 + square) + count / (prior.bend**2 + square), own.df + count
    slope = StudentT(df, 0, math.sqrt(((df + 1) / rate - square) / df))
    return [StudentT(POSITION.df, 0, scale) for scale in scales.tolist()], slope


def _log_odds_of_rows(models: list[Model], posteriors: list[Posterior], prior: CurvePrior, seed: int) -> float:
    """The log ratio of the marginal likelihoods with and without row effects, where there are no other effects.

    It is the ratio of the rates at which jumps between the models would be accepted. A jump keeps the
    curves, and drops the sd or draws one from its prior. Unlike bridge sampling, that needs no new chains.
    """
    (scattered, plain), (with_sd, without_sd) = models, (each.points for each in posteriors)
    at, rng = plain.parameters.n_coefficients, seeds.generator(seed, "jumps")
    sds = prior.row_sd.scale * np.abs(rng.standard_t(prior.row_sd.df, len(without_sd)))
    n_nodes = rules.Probes(scattered, with_sd[:: len(with_sd) // _N_CHECKS]).fewest_nodes(_NODE_ERROR).n_nodes

    def log_gains(points: Floats) -> Floats:
        without = rules.log_likelihood(plain, 1, np.delete(points, at, axis=1))
        return rules.log_likelihood(scattered, n_nodes, points) - without

    jumps = log_gains(np.insert(without_sd, at, np.log(sds), axis=1)), -log_gains(with_sd)
    adding, dropping = (np.logaddexp.reduce(checked(gains).clip(max=0)) for gains in jumps)
    return float(adding - dropping)


def _log_evidence(models: list[Model], posteriors: list[Posterior], prior: CurvePrior, seed: int) -> list[float]:
    """The models' log marginal likelihoods, less a constant."""
    if len(models) == 1:
        return [0]
    known = [each.log_marginal_likelihood for each in posteriors]
    if not all(known) and not models[1].data.terms:
        return [_log_odds_of_rows(models, posteriors, prior, seed), 0]
    count = len(posteriors[0].points)
    return [
        (estimate or bridge.log_marginal_likelihood(model, count, seeds.key(seed, at))).value
        for at, (model, estimate) in enumerate(zip(models, known, strict=True))
    ]


def _reweighted(posterior: Posterior, prior: CurvePrior, stand_ins: list[StudentT]) -> tuple[Floats, float]:
    """Log weights that turn the stand-ins into the curves' prior, and the ESS that they leave.

    Their sum is the factor by which that changes the marginal likelihood, up to a constant that all models share.
    """
    coefficients = posterior.parameters[: len(stand_ins)]
    log_ratios = prior.log_density(coefficients[:-1], coefficients[-1])
    log_ratios -= np.sum([*map(log_shape, stand_ins, coefficients)], axis=0)
    smoothed = psis(log_ratios)
    ess = posterior.diagnostics.ess * smoothed.ess / len(log_ratios)
    return smoothed.log_weights + np.logaddexp.reduce(log_ratios), ess


def _averaged(
    models: list[Model], prior: CurvePrior, stand_ins: list[StudentT], settings: Settings, seed: int
) -> tuple[dict[str, Floats], float]:
    """Draws by name, and their ESS. The first model has all parameters, and those that another lacks are 0 in it."""
    for multiple in _MULTIPLES:
        count = multiple * settings.n_sampled
        fits = [infer(model, Options(n_draws=count, seed=seeds.key(seed, at))) for at, model in enumerate(models)]
        own_weights, own_ess = zip(*(_reweighted(each, prior, stand_ins) for each in fits), strict=True)
        log_weights = np.array(own_weights) + np.array(_log_evidence(models, fits, prior, seed))[:, None]
        picks = resample(log_weights.ravel(), settings.n_sampled, seed=seeds.key(seed, "models"))
        shares = np.bincount(picks // count, minlength=len(fits)) / len(picks)
        if (ess := 1 / float((np.square(shares) / own_ess).sum())) >= settings.n_draws / 2:
            named = [
                dict(zip(model.names, fit.parameters, strict=True)) for model, fit in zip(models, fits, strict=True)
            ]
            return {
                name: np.concatenate([each.get(name, np.zeros(count)) for each in named])[picks] for name in named[0]
            }, min(ess, settings.n_sampled)
    raise RouteError(f"the ESS is only {ess:.0f}")


def _choices_of_effects(assays: list[Assay], data: Data, has_tanks: bool) -> list[list[Term]]:
    """The factors of each model to average, the fullest first."""
    blocks = [block_factor(assays, data)] if any(assay.has_blocks for assay in assays) else []
    if has_tanks:
        return [[*blocks, row_factor(data)]]
    return [[*blocks, row_factor(data)], blocks] if any(assay.can_scatter for assay in assays) else [blocks]


def sample(assays: list[Assay], spread: float, settings: Settings, seed: int) -> list[Draws]:
    """Draws of each assay's curve, with one slope per `spread` of dose and one sd for each kind of effect.

    Raises RouteError, which says only what went wrong: the engine's advice is about formulas and priors.
    """
    prior, data = CurvePrior.of(assays, settings), as_data(assays, spread, settings.link)
    mortality = mortality_priors(assays)
    try:
        intercepts, slope = _stand_ins(prior, data, mortality)
        models = [
            prior.stand_in(replace(data, terms=factors), intercepts, slope, mortality)
            for factors in _choices_of_effects(assays, data, settings.has_tanks)
        ]
        named, ess = _averaged(models, prior, [*intercepts, slope], settings, seed)
    except FitError as error:
        raise RouteError("; ".join(error.diagnostics.problems)) from None
    zeros = np.zeros(settings.n_sampled)
    return [
        Draws(
            *prior.coordinates(named[data.main.coefficient_names[at]], named["slope"]),
            mortality=named[data.auxiliary_names[at]] if assay.has_controls else zeros,
            row_sd=named.get("sd(row)", zeros),
            block_sd=named.get("sd(block)", zeros),
            ess=ess,
        )
        for at, assay in enumerate(assays)
    ]
