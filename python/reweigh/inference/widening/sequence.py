"""The posterior under default priors, which widen first if they would overrule the data."""

from contextlib import suppress

import numpy as np

from reweigh.inference import routes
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
    """A search for the scales can fail where a route that needs none would not."""
    with suppress(ArithmeticError, np.linalg.LinAlgError):
        return latent.at_peak()
    return latent


def _for_near_rows(latent: Latent, priors: Priors, steps: list[str]) -> Latent:
    if (model := without_far_rows(latent, priors)) is latent.model:
        return latent
    steps.append("Widened the default prior of the groups' slopes, which far values had narrowed.")
    return Latent.of(model)


def _widen(latent: Latent, recipe: Recipe, priors: Priors, steps: list[str]) -> Latent:
    latent = _near_peak(latent)
    normal = latent.normal()
    if may_overrule(latent.model, normal):
        model = widen_coefficients(latent.model, recipe, priors, normal.mean)
        if model is not latent.model:
            steps.append("Widened the coefficients' default prior, which would have overruled the data.")
            # A steeper line fits more of the far rows.
            latent = _for_near_rows(Latent.of(model, normal.mean), priors, steps)
    if len(latent.model.names) == latent.model.parameters.n_coefficients:
        return latent
    latent = _near_peak(latent)
    normal = latent.normal()
    if (model := widen_scales(latent.model, normal)) is not latent.model:
        latent = Latent.of(model, normal.mean)
        steps.append("Widened the default prior of a scale, which would have overruled the data.")
    return latent


def _widened(latent: Latent, recipe: Recipe, priors: Priors, steps: list[str]) -> Latent:
    """Its model is the one that was given, if the defaults can stay. No random number goes into the result."""
    try:
        return _widen(latent, recipe, priors, steps)
    except (ArithmeticError, np.linalg.LinAlgError) as error:
        steps.append(f"Could not check the default priors against the data: {error}.")
        raise routes.failure(steps, None, routes.advice(latent.model)) from None


def _is_suspect(model: Model, normal: Gaussian) -> bool:
    return may_overrule(model, normal) or may_overrule_scales(model, normal)


@np.errstate(all="ignore")
def infer_with_defaults(model: Model, recipe: Recipe, priors: Priors, options: Options) -> tuple[Model, Posterior]:
    """Also returns the model with the priors that were used. `priors` are those that the user stated."""
    steps: list[str] = []
    routes.require_posterior(model, options)
    latent = routes.started(model, steps)
    with suppress(ArithmeticError):
        latent = _for_near_rows(latent, priors, steps)
    latent = routes.for_first_route(latent, options)
    with suppress(ArithmeticError):
        if model.parameters.defaults and _is_suspect(latent.model, latent.normal()):
            latent = routes.for_first_route(_widened(latent, recipe, priors, steps), options)
    posterior = on_every_peak(latent, options, steps)
    # The first look had only a guess at the scales.
    if (
        model.parameters.defaults
        and len(model.names) > model.parameters.n_coefficients
        and _is_suspect(latent.model, posterior.laplace)
    ):
        at_mode = routes.started(latent.model, steps, posterior.laplace.mean)
        wider = _widened(at_mode, recipe, priors, steps)
        if wider.model is not latent.model:
            latent = routes.for_first_route(wider, options)
            posterior = on_every_peak(latent, options, steps)
    return latent.model, recorded(posterior, options, steps)
