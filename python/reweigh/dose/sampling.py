"""One assay's whole posterior: by the quickest route, with or without a ceiling, and with enough draws."""

import math
from contextlib import suppress
from dataclasses import replace

from reweigh import seeds
from reweigh.arrays import Ints
from reweigh.dose import general, quick
from reweigh.dose.assay import Assay
from reweigh.dose.draws import Draws, Sampled, Settings, averaged, is_undecided, shares_of
from reweigh.dose.model import CurveModels
from reweigh.dose.prior import CEILING_WEIGHT, CurvePrior
from reweigh.dose.steadiness import ld_values, multiple_needed
from reweigh.dose.thinning import representatives

# The model with a ceiling seldom has much weight, so it starts with the fewest draws that the engine can check.
_FIRST_CEILING_DRAWS = 400


def _of_model(models: CurveModels, settings: Settings, seed: int) -> Sampled:
    (assay,) = models.assays
    # Where the doses affect no subject, or all, blocks cannot show and there is only a bound to find.
    is_quick = not assay.has_blocks or bool(assay.uniform_side)
    if is_quick and (sampled := quick.sample(models, settings, seed)):
        return sampled

    def more(multiple: int) -> Draws:
        return general.sample(models, settings.times(multiple), seeds.key(seed, "more"))[0]

    try:
        return Sampled(general.sample(models, settings, seed, with_evidence=assay.outlook.may_level_off)[0], more)
    except ArithmeticError:
        # Curves without a slope are the hardest to sample. That there is none can be seen without the blocks.
        sampled = None if is_quick else quick.sample(models, settings, seed)
        if sampled and is_undecided(sampled.draws.rising):
            return sampled
        raise


def _log_weight(draws: Draws, prior_weight: float) -> float:
    assert draws.log_evidence is not None
    return math.log(prior_weight) + draws.log_evidence


def _with_enough(part: Sampled, size: float) -> Draws:
    """At least `size` draws of a model."""
    multiple = math.ceil(size / len(part.draws.position))
    return part.more(multiple) if multiple > 1 else part.draws


def sample(assay: Assay, settings: Settings, seed: int) -> tuple[Draws, Ints]:
    """A multiple of `settings.n_sampled` draws, and the positions of those to keep.

    Raises ArithmeticError if no route passes its checks.
    """
    prior = CurvePrior.of([assay], settings)
    parts = [_of_model(CurveModels([assay], assay.spread, prior), settings, seed)]
    log_weights = [0.0]
    if assay.outlook.may_level_off:
        with_ceiling = CurveModels([assay], assay.spread, prior, has_ceiling=True)
        few = replace(settings, n_draws=min(settings.n_draws, _FIRST_CEILING_DRAWS))
        parts.append(_of_model(with_ceiling, few, seeds.key(seed, "ceiling")))
        log_weights = [_log_weight(parts[0].draws, 1 - CEILING_WEIGHT), _log_weight(parts[1].draws, CEILING_WEIGHT)]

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
        # If more draws fail their checks, the first ones still stand. They passed theirs, and are only less precise.
        with suppress(ArithmeticError):
            draws = averaged_draws(multiple)
            values = ld_values(draws, settings.link)
    return draws, representatives(draws, values, settings)
