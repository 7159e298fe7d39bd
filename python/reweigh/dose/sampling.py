"""One assay's whole posterior: by the quickest route, with or without a ceiling, and with enough draws."""

import math

import numpy as np

from reweigh import seeds
from reweigh.dose import general, quick
from reweigh.dose.assay import Assay
from reweigh.dose.draws import SURE, Draws, Settings, averaged, is_undecided
from reweigh.dose.model import CurveModels
from reweigh.dose.prior import CEILING_WEIGHT, CurvePrior

# A slope's sign is a close call if its probability lies within this many standard errors of `SURE`.
_CLOSE_CALL = 2.5
# As shares of an interval's width: the Monte Carlo error from which its end needs more draws, and what they aim for.
_UNSTEADY = 0.05
_STEADY = 0.025
# This many times the draws leave a quarter of the error.
_MOST_MULTIPLE = 16


def _of_model(models: CurveModels, settings: Settings, seed: int, with_evidence: bool) -> Draws:
    (assay,) = models.assays
    # Where the doses affect no subject, or all, blocks cannot show and there is only a bound to find.
    is_quick = not assay.has_blocks or bool(assay.uniform_side)
    if is_quick and (draws := quick.sample(models, settings, seed)):
        return draws
    try:
        return general.sample(models, settings, seed, with_evidence=with_evidence)[0]
    except ArithmeticError:
        # Curves without a slope are the hardest to sample. That there is none can be seen without the blocks.
        draws = None if is_quick else quick.sample(models, settings, seed)
        if draws and is_undecided(draws.rising):
            return draws
        raise


def _of_all_models(assay: Assay, settings: Settings, seed: int) -> Draws:
    prior = CurvePrior.of([assay], settings)
    may_level_off = assay.outlook.may_level_off
    complete = _of_model(CurveModels([assay], assay.spread, prior), settings, seed, may_level_off)
    if not may_level_off:
        return complete
    with_ceiling = CurveModels([assay], assay.spread, prior, has_ceiling=True)
    capped = _of_model(with_ceiling, settings, seeds.key(seed, "ceiling"), with_evidence=True)
    assert complete.log_evidence is not None
    assert capped.log_evidence is not None
    log_weights = [math.log(1 - CEILING_WEIGHT) + complete.log_evidence, math.log(CEILING_WEIGHT) + capped.log_evidence]
    return averaged([complete, capped], log_weights, seeds.generator(seed, "models"))


def _is_close_call(draws: Draws, settings: Settings) -> bool:
    """Whether Monte Carlo error alone could decide if the dose has a clear effect."""
    # On this scale, a share of n draws has a standard error of 1 / (2 sqrt(n)), however near it is to 1.
    share = math.asin(math.sqrt(max(draws.rising, 1 - draws.rising)))
    return abs(share - math.asin(math.sqrt(SURE))) < _CLOSE_CALL / (2 * math.sqrt(settings.n_draws))


def end_error(draws: Draws) -> float:
    """The Monte Carlo error of the far end of an LD value's 95% interval, as a share of the interval's width.

    An LD value's distance from the doses is in proportion to 1 / slope, so its long tail is that of the flattest
    curves. The error is measured on 1 / slope itself, which the more extreme percents approach.
    """
    steepness = np.sort(draws.steepness)
    steepness = steepness[steepness.searchsorted(0, "right") :]
    tail = 1 - SURE
    # The end is followed over two standard errors each way, or as far as the draws reach.
    reach = min(2 * math.sqrt(tail * SURE / draws.ess), 0.8 * tail)
    shares = np.array([tail - reach, tail, tail + reach, SURE])
    beyond, far_end, within, near_end = 1 / np.sinh(steepness[(shares * len(steepness)).astype(np.int64)])
    return float((beyond - within) / (2 * reach) * math.sqrt(tail * SURE / draws.ess) / (far_end - near_end))


def _multiple_needed(draws: Draws, settings: Settings) -> int:
    """How many times the draws it takes for the status and the intervals not to depend on the seed."""
    if _is_close_call(draws, settings):
        return _MOST_MULTIPLE
    if draws.rising < SURE or not (error := end_error(draws)) > _UNSTEADY:
        return 1
    return min(math.ceil((error / _STEADY) ** 2), _MOST_MULTIPLE)


def sample(assay: Assay, settings: Settings, seed: int) -> Draws:
    """At least `settings.n_sampled` draws. Raises ArithmeticError if no route passes its checks."""
    draws = _of_all_models(assay, settings, seed)
    if (multiple := _multiple_needed(draws, settings)) == 1:
        return draws
    try:
        return _of_all_models(assay, settings.times(multiple), seeds.key(seed, "more"))
    except ArithmeticError:
        # The first draws passed their checks, and are only less precise.
        return draws
