"""The posterior under default priors, which widen first if they would overrule the data."""

from contextlib import suppress

import numpy as np

from reweigh.inference import routes
from reweigh.inference.fallback import NUMERICAL_ERRORS, failure
from reweigh.inference.findings import Problem, Step, StepKind
from reweigh.inference.latent import Latent
from reweigh.inference.options import Options, recorded
from reweigh.inference.peaks.covering import on_every_peak
from reweigh.inference.posterior import Gaussian, Posterior
from reweigh.inference.widening.coefficients import may_overrule, widen_coefficients
from reweigh.inference.widening.scales import may_overrule_scales, widen_scales, without_far_rows
from reweigh.model.model import Model
from reweigh.model.priors import Priors
from reweigh.model.recipe import Recipe


def _near_peak(latent: Latent) -> Latent:
    """At the scales' peak if that can be found. The search can fail where a route that needs none would not."""
    with suppress(*NUMERICAL_ERRORS):
        return latent.at_peak()
    return latent


def _with_wider_slopes(latent: Latent, priors: Priors, steps: list[Step]) -> Latent:
    """Widens the defaults of the groups' slopes, if far rows had set their units."""
    model = without_far_rows(latent, priors)
    if model is latent.model:
        return latent
    steps.append(Step.of(StepKind.WIDENED_SLOPES))
    return Latent.of(model)


def _with_wider_coefficients(latent: Latent, recipe: Recipe, priors: Priors, steps: list[Step]) -> Latent:
    """Widens the coefficients' defaults, if they would overrule the data."""
    latent = _near_peak(latent)
    normal = latent.normal()
    if not may_overrule(latent.model, normal):
        return latent
    model = widen_coefficients(latent.model, recipe, priors, normal.mean)
    if model is latent.model:
        return latent
    steps.append(Step.of(StepKind.WIDENED_COEFFICIENTS))
    # A steeper line fits more of the far rows.
    return _with_wider_slopes(Latent.of(model, normal.mean), priors, steps)


def _with_wider_scales(latent: Latent, steps: list[Step]) -> Latent:
    """Widens the scales' defaults, if they would overrule the data."""
    if not latent.model.parameters.scales:
        return latent
    latent = _near_peak(latent)
    normal = latent.normal()
    model = widen_scales(latent.model, normal)
    if model is latent.model:
        return latent
    wider = Latent.of(model, normal.mean)
    pairs = zip(latent.model.parameters.scales, model.parameters.scales, strict=True)
    steps.append(
        Step.of(StepKind.WIDENED_SCALES, parameters=[new.name for old, new in pairs if new.prior != old.prior])
    )
    return wider


def _widened(latent: Latent, recipe: Recipe, priors: Priors, steps: list[Step]) -> Latent:
    """Widens whichever defaults need it, without any random number. If none does, the model stays the same object."""
    try:
        return _with_wider_scales(_with_wider_coefficients(latent, recipe, priors, steps), steps)
    except NUMERICAL_ERRORS as error:
        steps.append(Step.of(StepKind.UNCHECKED_PRIORS, [Problem.of_error(error)]))
        raise failure(steps, None, routes.advice(latent.model)) from None


def _is_suspect(model: Model, normal: Gaussian) -> bool:
    """A quick look at whether any default may overrule the data, which clears most fits."""
    if not model.parameters.defaults:
        return False
    return may_overrule(model, normal) or may_overrule_scales(model, normal)


# Far in a proposal's tails, numbers overflow. What matters of that is caught by the checks.
@np.errstate(all="ignore")
def infer_with_defaults(model: Model, recipe: Recipe, priors: Priors, options: Options) -> tuple[Model, Posterior]:
    """Returns the model with the priors that were used, and its posterior. `priors` are those that the user stated."""
    steps: list[Step] = []
    routes.require_posterior(model, options)
    latent = routes.started(model, steps)

    # The first look comes before any draws. If its numbers fail, a route may still succeed.
    with suppress(ArithmeticError):
        latent = _with_wider_slopes(latent, priors, steps)
    latent = routes.for_first_route(latent, options)
    with suppress(ArithmeticError):
        if _is_suspect(latent.model, latent.normal()):
            latent = routes.for_first_route(_widened(latent, recipe, priors, steps), options)
    posterior = on_every_peak(latent, options, steps)

    # The first look may have had only a guess at the scales, so there is a second at the mode that the route found.
    if model.parameters.scales and _is_suspect(latent.model, posterior.laplace):
        at_mode = routes.started(latent.model, steps, posterior.laplace.mean)
        wider = _widened(at_mode, recipe, priors, steps)
        if wider.model is not latent.model:
            latent = routes.for_first_route(wider, options)
            posterior = on_every_peak(latent, options, steps)
    return latent.model, recorded(posterior, options, steps)
