"""One assay's whole posterior: by the quickest route, with or without a ceiling, and with enough draws."""

import math
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from reweigh import seeds
from reweigh.arrays import Ints
from reweigh.dose import general, quick
from reweigh.dose.assay import Assay
from reweigh.dose.draws import Draws, Sampled, Settings, averaged, is_undecided, shares_of
from reweigh.dose.model import CurveModels
from reweigh.dose.prior import CEILING_WEIGHT, LEAST_CEILING_WEIGHT, CurvePrior
from reweigh.dose.steadiness import ld_values, multiple_needed
from reweigh.dose.thinning import representatives

# The model with a ceiling seldom has much weight, so it starts with the fewest draws that the engine can check.
_FIRST_CEILING_DRAWS = 400


class _CloseCall(NamedTuple):
    """If the ceiling's log odds are within `margin` of leaving it out, both models get at least `n_draws`."""

    margin: float
    n_draws: int


# Each margin is about twice the error of the log odds from the draws before it.
_CLOSE_CALLS = (_CloseCall(0.1, 4000), _CloseCall(0.04, 32_000))


def _by_general(models: CurveModels, settings: Settings, seed: int) -> Sampled:
    (assay,) = models.assays
    sample_with = partial(general.sample, models, with_evidence=assay.outlook.may_level_off)

    def more(multiple: int) -> Draws:
        return sample_with(settings.times(multiple), seeds.key(seed, "more"))[0]

    return Sampled(sample_with(settings, seed)[0], more)


def _without_ceiling(models: CurveModels, settings: Settings, seed: int) -> Sampled:
    (assay,) = models.assays
    # Where the doses affect no subject, or all, blocks cannot show and there is only a bound to find.
    is_quick = not assay.has_blocks or bool(assay.uniform_side)
    if is_quick and (sampled := quick.sample(models, settings, seed)):
        return sampled
    try:
        return _by_general(models, settings, seed)
    except ArithmeticError:
        # Curves without a slope are the hardest to sample. That there is none can be seen without the blocks.
        sampled = None if is_quick else quick.sample(models, settings, seed)
        if sampled and is_undecided(sampled.draws.rising):
            return sampled
        raise


def _with_ceiling(models: CurveModels, settings: Settings, seed: int) -> Sampled:
    """Where effects and a ceiling cannot be sampled together, the ceiling has to account for the counts alone."""
    few = replace(settings, n_draws=min(settings.n_draws, _FIRST_CEILING_DRAWS))
    plain = replace(models, has_effects=False)
    return quick.sample(models, few, seed) or quick.sample(plain, few, seed) or _by_general(models, few, seed)


def _with_enough(part: Sampled, size: float) -> Draws:
    """At least `size` draws of a model. If those fail their checks, the first ones stand: they passed theirs."""
    if (multiple := math.ceil(size / len(part.draws.position))) > 1:
        with suppress(ArithmeticError):
            return part.more(multiple)
    return part.draws


def _log_odds_of_ceiling(complete: Draws, capped: Draws) -> float:
    assert complete.log_evidence is not None
    assert capped.log_evidence is not None
    return math.log(CEILING_WEIGHT / (1 - CEILING_WEIGHT)) + capped.log_evidence - complete.log_evidence


def _weighed_models(assay: Assay, settings: Settings, seed: int) -> tuple[list[Sampled], list[float]]:
    """The models to average, and their log weights."""
    models = CurveModels([assay], assay.spread, CurvePrior.of([assay], settings))
    complete = _without_ceiling(models, settings, seed)
    if not assay.outlook.may_level_off:
        return [complete], [0.0]
    parts = [complete, _with_ceiling(replace(models, has_ceiling=True), settings, seeds.key(seed, "ceiling"))]
    least = math.log(LEAST_CEILING_WEIGHT / (1 - LEAST_CEILING_WEIGHT))
    log_odds = _log_odds_of_ceiling(*(part.draws for part in parts))
    for close_call in _CLOSE_CALLS:
        if abs(log_odds - least) < close_call.margin:
            log_odds = _log_odds_of_ceiling(*(_with_enough(part, close_call.n_draws) for part in parts))
    return (parts, [0.0, log_odds]) if log_odds > least else ([complete], [0.0])


def sample(assay: Assay, settings: Settings, seed: int) -> tuple[Draws, Ints]:
    """A multiple of `settings.n_sampled` draws, and the positions of those to keep.

    Raises ArithmeticError if no route passes its checks.
    """
    parts, log_weights = _weighed_models(assay, settings, seed)

    def averaged_draws(multiple: int) -> Draws:
        """Each model is sampled only as far as its share needs."""
        size = multiple * settings.n_sampled
        if len(parts) == 1:
            return _with_enough(parts[0], size)
        by_model = [_with_enough(part, share * size) for part, share in zip(parts, shares_of(log_weights), strict=True)]
        return averaged(by_model, log_weights, size, seeds.generator(seed, "models"))

    draws = averaged_draws(1)
    values = ld_values(draws, settings.link)
    if (multiple := multiple_needed(draws, values, settings)) > 1:
        draws = averaged_draws(multiple)
        values = ld_values(draws, settings.link)
    return draws, representatives(draws, values, settings)
