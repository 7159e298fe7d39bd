"""The route for any assays: with blocks, sharing a slope, or too hard for the fast route.

The engine fits each model under a stand-in prior of its own kind, by whichever method passes its checks. The draws are
then reweighted to the curves' prior, and the models averaged by their marginal likelihoods.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from reweigh import seeds
from reweigh.arrays import Floats
from reweigh.dose.assay import Assay, as_data, block_factor, row_factor
from reweigh.dose.draws import Draws, Settings
from reweigh.dose.prior import MORTALITY, NO_MORTALITY, POSITION, CurvePrior, log_shape
from reweigh.errors import FitError
from reweigh.inference import bridge
from reweigh.inference.latent import Latent
from reweigh.inference.options import Options
from reweigh.inference.posterior import Diagnostics
from reweigh.inference.routes import infer
from reweigh.model.data import Data
from reweigh.model.model import Model
from reweigh.model.priors import Prior, StudentT
from reweigh.weights import psis, resample

# Reweighting costs effective draws. Where it leaves under half of those wanted, the engine is asked for more.
_MULTIPLES = (1, 5)


def _stand_ins(prior: CurvePrior, data: Data, mortality: list[Prior]) -> tuple[list[StudentT], StudentT]:
    """Independent priors on the intercepts and the slope that are near the curves' prior where the posterior is."""
    count, own = len(data.coefficient_names) - 1, prior.slope
    rough = Latent(prior.stand_in(data, [own] * count, own, mortality)).first_guess()
    square = rough.mean[count] ** 2 + rough.covariance[count, count]
    scales = 1.5 * POSITION.scale * math.sqrt(prior.bend**2 + square) + np.abs(rough.mean[:count])
    # With the intercepts held, the slope's log density falls at this rate times the slope. A Student t can match that.
    rate, df = (own.df + 1) / (own.df * own.scale**2 + square) + count / (prior.bend**2 + square), own.df + count
    slope = StudentT(df, 0, math.sqrt(((df + 1) / rate - square) / df))
    return [StudentT(POSITION.df, 0, scale) for scale in scales.tolist()], slope


@dataclass(frozen=True)
class _Weighted:
    """One model's draws. The weights sum to its marginal likelihood, up to a constant that all models share."""

    parameters: dict[str, Floats]
    log_weights: Floats
    ess: float


def _weighted(
    model: Model, prior: CurvePrior, stand_ins: list[StudentT], options: Options, is_alone: bool
) -> _Weighted:
    posterior = infer(model, options)
    coefficients = posterior.parameters[: len(stand_ins)]
    corrections = prior.log_density(coefficients[:-1], coefficients[-1])
    corrections -= np.sum([*map(log_shape, stand_ins, coefficients)], axis=0)
    smoothed, log_mass = psis(corrections), float(np.logaddexp.reduce(corrections))
    if not is_alone:
        known = posterior.log_marginal_likelihood
        log_mass += (known or bridge.log_marginal_likelihood(model, options.n_draws, options.seed)).value
    ess = posterior.diagnostics.ess * smoothed.ess / options.n_draws
    return _Weighted(dict(zip(model.names, posterior.parameters, strict=True)), smoothed.log_weights + log_mass, ess)


def _averaged(
    models: list[Model], prior: CurvePrior, stand_ins: list[StudentT], settings: Settings, seed: int
) -> tuple[dict[str, Floats], float]:
    """Draws by name, and their ESS. The first model has all parameters, and those that another lacks are 0 in it."""
    for multiple in _MULTIPLES:
        count = multiple * settings.n_sampled
        fits = [
            _weighted(model, prior, stand_ins, Options(n_draws=count, seed=seeds.key(seed, at)), len(models) == 1)
            for at, model in enumerate(models)
        ]
        log_weights = np.concatenate([each.log_weights for each in fits])
        picks = resample(log_weights, settings.n_sampled, seed=seeds.key(seed, "models"))
        shares = np.bincount(picks // count, minlength=len(fits)) / len(picks)
        ess = 1 / float(np.square(shares) @ [1 / each.ess for each in fits])
        if ess >= settings.n_draws / 2:
            return {
                name: np.concatenate([each.parameters.get(name, np.zeros(count)) for each in fits])[picks]
                for name in models[0].names
            }, min(ess, settings.n_sampled)
    diagnostics = Diagnostics("importance", ess, (f"the ESS is only {ess:.0f}",))
    raise FitError(f"The data say too little about the curves to sample them reliably: {diagnostics}.", diagnostics)


def sample(assays: list[Assay], spread: float, settings: Settings, seed: int) -> list[Draws]:
    """Draws of each assay's curve, with one slope per `spread` of dose and one sd for each kind of effect."""
    prior = CurvePrior.of(assays, settings)
    data = as_data(assays, spread, settings.link)
    mortality: list[Prior] = [MORTALITY if assay.has_controls else NO_MORTALITY for assay in assays]
    mortality = mortality[: len(data.auxiliary_names)]
    intercepts, slope = _stand_ins(prior, data, mortality)
    blocks = [block_factor(assays, data)] if any(assay.has_blocks for assay in assays) else []
    choices = [[*blocks, row_factor(data)]] if settings.has_tanks or any(each.can_scatter for each in assays) else []
    choices += [] if settings.has_tanks else [blocks]
    models = [prior.stand_in(replace(data, factors=factors), intercepts, slope, mortality) for factors in choices]
    named, ess = _averaged(models, prior, [*intercepts, slope], settings, seed)
    zeros = np.zeros(settings.n_sampled)
    return [
        Draws(
            *prior.coordinates(named[data.coefficient_names[at]], named["slope"]),
            mortality=named[data.auxiliary_names[at]] if assay.has_controls else zeros,
            row_sd=named.get("sd(row)", zeros),
            block_sd=named.get("sd(block)", zeros),
            ess=ess,
        )
        for at, assay in enumerate(assays)
    ]
