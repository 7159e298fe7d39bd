"""The choice of route: the cheapest that passes its checks."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from reweigh import seeds
from reweigh.arrays import Floats, require_room
from reweigh.errors import FitError, InputError
from reweigh.inference import peaks, quadrature
from reweigh.inference.chains import TUNINGS, Tuning
from reweigh.inference.integrated import integrated
from reweigh.inference.joint import collapsed, joint_normal
from reweigh.inference.latent import Latent
from reweigh.inference.nuts import Nuts
from reweigh.inference.options import Options, recorded
from reweigh.inference.posterior import Diagnostics, Gaussian, Posterior
from reweigh.model import propriety
from reweigh.model.model import Model
from reweigh.model.priors import Flat

Route = Callable[[], Posterior]
_LEAST_SCATTER = 1e-11
# NUTS keeps its draws of the effects, which is not worth more memory than this where quadrature would do.
_MOST_OPTIONAL_CELLS = 50_000_000


def _require_scatter(model: Model, normal: Gaussian) -> None:
    """A normal response's last coordinate is log sigma. In an exact fit, only rounding stops it from falling."""
    if model.data.family.is_normal and normal.mean[-1] < math.log(model.prior.unit * _LEAST_SCATTER):
        raise InputError("The predictors and groups give the response exactly, so sigma has no posterior. Drop a term.")


def _sampled(latent: Latent, nuts: Nuts, tunings: Sequence[Tuning]) -> Posterior:
    if latent.model.data.family.is_normal:
        with suppress(ArithmeticError):
            _require_scatter(latent.model, latent.scales)
    return nuts.run(tunings)


def _starts_with_nuts(latent: Latent, options: Options) -> bool:
    """Whether the effects can be integrated out, but more slowly than NUTS samples them unless it meets trouble."""
    if quadrature.is_integrable(latent.model.data):
        return quadrature.is_costly(latent.model) and latent.n_effects * options.n_draws <= _MOST_OPTIONAL_CELLS
    return latent.kernel.is_exact


def _routes(latent: Latent, options: Options, steps: list[str]) -> Iterator[tuple[str, Route]]:
    """A method chosen by name takes the first of these alone."""
    arguments, data = (latent, options, seeds.generator(options.seed, "inference"), steps), latent.model.data
    nuts = Nuts(latent, options.n_draws, options.seed, steps)
    if options.method == "grid":
        quadrature.require_for_grid(data)
    if options.method == "auto" and _starts_with_nuts(latent, options):
        yield "a short run of NUTS", partial(_sampled, latent, nuts, TUNINGS[:1])
    if options.method != "nuts":
        if quadrature.is_integrable(data):
            yield "the route without sampled effects", partial(integrated, *arguments)
        if latent.kernel.is_exact and not options.uses_normal:
            yield "sampling the scales alone", partial(collapsed, *arguments)
        if options.method != "auto":
            yield "the joint normal approximation", partial(joint_normal, *arguments)
    yield "NUTS", partial(_sampled, latent, nuts, TUNINGS[nuts.n_runs :])


def _advice(model: Model) -> str:
    data = model.data
    if any(isinstance(each, Flat) for each in model.stated_priors().values()):
        return "Flat priors may leave the posterior improper, or nearly so. Leave them out, or state proper ones."
    if len(model.names) > data.n_rows / 3:
        return "The data say little about so many parameters. Drop some terms, or state tighter priors."
    if data.factors:
        return "The data may be too sparse for these grouping terms. Drop slopes or factors, or tighten sd's prior."
    return "The data may be separated, or have extreme values. Check them, or state tighter priors."


def failure(steps: list[str], last: Diagnostics | None, advice: str) -> FitError:
    problems = last.problems if last else (steps[-1],)
    diagnostics = replace(last or Diagnostics("none", 0.0), problems=problems, steps=tuple(steps))
    return FitError(f"No method gave a posterior that can be trusted. {steps[-1]} {advice}", diagnostics)


def infer(model: Model, options: Options, start: Floats | None = None, earlier: Sequence[str] = ()) -> Posterior:
    """The posterior around the peak that a search from `start` finds. `earlier` are the steps that led here."""
    propriety.check(model)
    require_room(options.n_draws, 4 * len(model.names), "The working copies of the draws", "Ask for fewer draws.")
    steps, last = list(earlier), None
    # Far in a proposal's tails, numbers overflow. What matters of that is caught by the checks.
    with np.errstate(all="ignore"):
        try:
            latent = Latent(model, start)
        except ArithmeticError as error:
            raise failure([*steps, f"Found no starting point: {error}."], None, _advice(model)) from None
        for name, route in _routes(latent, options, steps):
            try:
                posterior = route()
            except (ArithmeticError, np.linalg.LinAlgError) as error:
                steps.append(f"Left {name}: {error}.")
            else:
                _require_scatter(model, posterior.laplace)
                if np.isfinite(posterior.parameters).all() and (posterior.diagnostics.ok or options.method != "auto"):
                    return recorded(posterior, options, steps)
                last = posterior.diagnostics
                steps.append(f"Left {name}: {'; '.join(last.problems) or 'some draws overflow'}.")
            if options.method != "auto":
                break
    raise failure(steps, last, _advice(model))


def infer_whole(model: Model, options: Options) -> Posterior:
    """Like `infer`, but for priors that may conflict with the data. If it missed a peak, it starts again there."""
    posterior = infer(model, options)
    if missed := peaks.missed_peak(model, posterior):
        steps = [*posterior.diagnostics.steps, f"Started again, because {missed.problem}."]
        second = infer(model, options, missed.point, steps)
        still_missed = peaks.missed_peak(model, second)
        if still_missed is None or still_missed.share < missed.share:
            posterior, missed = second, still_missed
    if missed is None:
        return posterior
    diagnostics = replace(posterior.diagnostics, problems=(*posterior.diagnostics.problems, missed.problem))
    if options.method != "auto":
        return replace(posterior, diagnostics=diagnostics)
    steps = [*diagnostics.steps, f"Stopped, because {missed.problem}."]
    raise failure(steps, diagnostics, "Check that prior's units, and widen it or leave it out.")
