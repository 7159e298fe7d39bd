"""One assay's whole posterior: by the quickest route, with or without a ceiling, and with enough draws."""

import math
from contextlib import suppress

from reweigh import seeds
from reweigh.dose import general, quick
from reweigh.dose.assay import Assay
from reweigh.dose.draws import Draws, Sampled, Settings, averaged, is_undecided, shares_of
from reweigh.dose.model import CurveModels
from reweigh.dose.prior import CEILING_WEIGHT, CurvePrior
from reweigh.dose.steadiness import multiple_needed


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


def sample(assay: Assay, settings: Settings, seed: int) -> Draws:
    """A multiple of `settings.n_sampled` draws. Raises ArithmeticError if no route passes its checks."""
    prior = CurvePrior.of([assay], settings)
    parts = [_of_model(CurveModels([assay], assay.spread, prior), settings, seed)]
    log_weights = [0.0]
    if assay.outlook.may_level_off:
        with_ceiling = CurveModels([assay], assay.spread, prior, has_ceiling=True)
        parts.append(_of_model(with_ceiling, settings, seeds.key(seed, "ceiling")))
        log_weights = [_log_weight(parts[0].draws, 1 - CEILING_WEIGHT), _log_weight(parts[1].draws, CEILING_WEIGHT)]

    def joined(by_model: list[Draws], multiple: int) -> Draws:
        if len(by_model) == 1:
            return by_model[0]
        return averaged(by_model, log_weights, multiple * settings.n_sampled, seeds.generator(seed, "models"))

    draws = joined([part.draws for part in parts], 1)
    multiple = multiple_needed(draws, settings)
    # If more draws fail their checks, the first ones still stand. They passed theirs, and are only less precise.
    if multiple > 1:
        with suppress(ArithmeticError):
            # Each model needs only as many draws as its share of the new ones.
            own_multiples = [math.ceil(share * multiple) for share in shares_of(log_weights)]
            pairs = zip(parts, own_multiples, strict=True)
            draws = joined([part.more(own) if own > 1 else part.draws for part, own in pairs], multiple)
    return draws
