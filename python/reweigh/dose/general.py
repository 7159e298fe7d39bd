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
from reweigh.dose.prior import MORTALITY, NO_MORTALITY, POSITION, CurvePrior, curve_prior, log_shape
from reweigh.errors import FitError
from reweigh.inference import bridge
from reweigh.inference.latent import Latent
from reweigh.inference.options import Options
from reweigh.inference.routes import infer
from reweigh.model.data import Data
from reweigh.model.priors import Prior, StudentT
from reweigh.weights import psis, resample

# Reweighting may cost this share of the effective draws.
_MOST_LOSS = 0.8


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


def _log_correction(prior: CurvePrior, stand_ins: list[StudentT], coefficients: Floats) -> Floats:
    wanted = prior.log_density(coefficients[:-1], coefficients[-1])
    corrections: Floats = wanted - np.sum([*map(log_shape, stand_ins, coefficients)], axis=0)
    return corrections


def sample(assays: list[Assay], spread: float, settings: Settings, seed: int) -> list[Draws]:
    """Draws of each assay's curve, with one slope per `spread` of dose and one sd for each kind of effect."""
    prior = curve_prior(settings.link, settings.has_tanks or any(assay.has_replicates for assay in assays))
    data, count = as_data(assays, spread, settings.link), len(assays)
    mortality: list[Prior] = [MORTALITY if assay.has_controls else NO_MORTALITY for assay in assays]
    mortality = mortality[: len(data.auxiliary_names)]
    intercepts, slope = _stand_ins(prior, data, mortality)
    blocks = [block_factor(assays, data)] if any(assay.has_blocks for assay in assays) else []
    choices = [[*blocks, row_factor(data)]] + ([] if settings.has_tanks else [blocks])

    tables, log_weights, sizes = [], [], []
    for index, factors in enumerate(choices):
        model = prior.stand_in(replace(data, factors=factors), intercepts, slope, mortality)
        posterior = infer(model, Options(n_draws=settings.n_sampled, seed=seeds.key(seed, "model", index)))
        corrections = _log_correction(prior, [*intercepts, slope], posterior.parameters[: count + 1])
        log_mass = float(np.logaddexp.reduce(corrections))
        if len(choices) > 1:
            known = posterior.log_marginal_likelihood
            log_mass += (known or bridge.log_marginal_likelihood(model, settings.n_sampled, posterior.seed)).value
        smoothed = psis(corrections)
        log_weights.append(smoothed.log_weights + log_mass)
        sizes.append(posterior.diagnostics.ess * smoothed.ess / settings.n_sampled)
        tables.append(dict(zip(model.names, posterior.parameters, strict=True)))

    picks = resample(np.concatenate(log_weights), settings.n_sampled, seed=seeds.key(seed, "models"))
    ess = float(np.take(sizes, picks // settings.n_sampled).mean())
    if not ess >= (1 - _MOST_LOSS) * settings.n_draws:
        raise FitError("The data say too little about the curve to sample it reliably. Add doses or subjects.")

    def picked(name: str) -> Floats:
        return np.concatenate([table.get(name, np.zeros(settings.n_sampled)) for table in tables])[picks]

    shared_slope, sds = picked("slope"), (picked("sd(row)"), picked("sd(block)"))
    return [
        Draws(
            *prior.coordinates(picked(data.coefficient_names[at]), shared_slope),
            picked(data.auxiliary_names[at]) if assay.has_controls else np.zeros(len(picks)),
            *sds,
            ess,
        )
        for at, assay in enumerate(assays)
    ]
