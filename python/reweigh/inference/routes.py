"""The choice of route: the cheapest that passes its checks."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from reweigh import seeds
from reweigh.arrays import Floats, require_room
from reweigh.errors import FitError, InputError
from reweigh.inference.joint import collapsed, joint_normal
from reweigh.inference.latent import Latent, Region
from reweigh.inference.nuts.chains import TUNINGS
from reweigh.inference.nuts.runs import Nuts
from reweigh.inference.options import Options, recorded
from reweigh.inference.posterior import Diagnostics, Posterior
from reweigh.inference.quadrature import rules
from reweigh.inference.quadrature.route import integrated, lacks_scatter, starts_at_peak
from reweigh.inference.walls import walls_at, without_walls
from reweigh.model import propriety
from reweigh.model.model import Model
from reweigh.model.priors import Flat

Route = Callable[[], Posterior]
# With a larger share of rows left out, the rest would say too little of the posterior.
_MOST_WALLS = 0.5
# In interquartile ranges from a column's median: where a value is so far out that it is worth naming.
_FAR = 1000


def _require_scatter(latent: Latent) -> None:
    """In an exact fit, only rounding stops sigma from falling."""
    with suppress(ArithmeticError):
        if lacks_scatter(latent.model, latent.at_peak().scales):
            raise InputError(
                "The predictors and groups give the response exactly, so sigma has no posterior. Drop a term."
            )


def _given_scatter(latent: Latent, route: Route) -> Posterior:
    if latent.model.data.family.is_quadratic:
        _require_scatter(latent)
    return route()


def _can_integrate(latent: Latent, options: Options) -> bool:
    """Where the coefficients and effects can fit every row, their joint density with sigma has no peak."""
    data = latent.model.data
    is_saturated = data.family.is_quadratic and latent.kernel.size >= data.n_rows + len(data.terms)
    has_other_route = options.method == "auto" or (options.method == "importance" and latent.kernel.is_exact)
    return rules.is_integrable(data) and not (is_saturated and has_other_route and not options.uses_normal)


def _starts_with_nuts(latent: Latent, options: Options) -> bool:
    """Whether a short run of NUTS comes first. Unless it meets trouble, it is faster than costly integration."""
    if options.method != "auto":
        return False
    if rules.is_integrable(latent.model.data):
        return rules.is_costly(latent.model) and latent.can_hold_effects(options.n_draws)
    return True


def _has_a_few_walls(latent: Latent) -> bool:
    with suppress(ArithmeticError):
        return bool(0 < walls_at(latent.model, latent.normal()).mean() < _MOST_WALLS)
    return False


def _routes(latent: Latent, options: Options, steps: list[str]) -> Iterator[tuple[str, Route]]:
    """A method chosen by name takes the first of these alone."""
    arguments = latent, options, seeds.generator(options.seed, "inference"), steps
    nuts = Nuts(latent, options.n_draws, options.seed, steps)
    if options.method == "grid":
        rules.require_for_grid(latent.model.data)
    if _starts_with_nuts(latent, options):
        yield "a short run of NUTS", partial(_given_scatter, latent, partial(nuts.run, TUNINGS[:1]))
    if options.method != "nuts":
        if _can_integrate(latent, options):
            yield "the route without sampled effects", partial(integrated, *arguments)
            if _has_a_few_walls(latent):
                yield "a proposal that ignores far rows", lambda: integrated(*arguments, without_walls(latent))
        if latent.kernel.is_exact and not options.uses_normal:
            yield "sampling the scales alone", partial(_given_scatter, latent, partial(collapsed, *arguments))
        if options.method != "auto":
            yield "the joint normal approximation", partial(joint_normal, *arguments)
    yield "NUTS", partial(_given_scatter, latent, partial(nuts.run, TUNINGS[nuts.n_runs :]))


def advice(model: Model) -> str:
    data = model.data
    if any(isinstance(each.prior, Flat) for each in model.parameters.stated):
        return "Flat priors may leave the posterior improper, or nearly so. Leave them out, or state proper ones."
    for name, column in zip(data.main.coefficient_names, data.main.design, strict=True):
        low, middle, high = np.quantile(column, [0.25, 0.5, 0.75])
        if 0 < _FAR * (high - low) < abs((farthest := column[np.abs(column - middle).argmax()]) - middle):
            return f"{name!r} reaches {farthest:g}, far beyond its other values. Drop such rows, or take a logarithm."
    if len(model.names) > data.n_rows / 3:
        return "The data say little about so many parameters. Drop some terms, or state tighter priors."
    if data.terms:
        return "The data may be too sparse for these grouping terms. Drop slopes or factors, or tighten sd's prior."
    return "The data may be separated, or have extreme values. Check them, or state tighter priors."


def failure(steps: list[str], last: Diagnostics | None, remedy: str) -> FitError:
    problems = last.problems if last else (steps[-1],)
    diagnostics = replace(last or Diagnostics("none", 0.0), problems=problems, steps=tuple(steps))
    return FitError(f"No method gave a posterior that can be trusted. {steps[-1]} {remedy}", diagnostics)


def require_posterior(model: Model, options: Options) -> None:
    propriety.check(model)
    require_room(options.n_draws, 4 * len(model.names), "The working copies of the draws", "Ask for fewer draws.")


def started(model: Model, steps: list[str], start: Floats | None = None, is_inside: Region | None = None) -> Latent:
    try:
        return Latent.of(model, start, is_inside)
    except ArithmeticError as error:
        raise failure([*steps, f"Found no starting point: {error}."], None, advice(model)) from None


def for_first_route(latent: Latent, options: Options) -> Latent:
    """Moves to the scales' peak if the first route would search for it anyway, so that all later work starts there."""
    is_integrated = _can_integrate(latent, options) and not _starts_with_nuts(latent, options)
    if is_integrated and not starts_at_peak(latent.model):
        return latent
    # If the search fails, each route that needs it will say so.
    with suppress(ArithmeticError, np.linalg.LinAlgError):
        return latent.at_peak()
    return latent


def is_accepted(posterior: Posterior, options: Options) -> bool:
    return posterior.diagnostics.ok or options.method != "auto"


def attempts(latent: Latent, options: Options, steps: list[str]) -> Iterator[Posterior]:
    """Each route's draws, until the caller accepts some. After the last route, it raises `FitError`."""
    last = None
    for name, route in _routes(latent, options, steps):
        try:
            posterior = route()
        except (ArithmeticError, np.linalg.LinAlgError) as error:
            steps.append(f"Left {name}: {error}.")
        else:
            last = posterior.diagnostics
            if not is_accepted(posterior, options):
                steps.append(f"Left {name}: {'; '.join(last.problems)}.")
            if np.isfinite(posterior.parameters).all():
                yield posterior
            elif is_accepted(posterior, options):
                steps.append(f"Left {name}: some draws overflow.")
        if options.method != "auto":
            break
    if latent.model.data.family.is_quadratic:
        _require_scatter(latent)
    raise failure(steps, last, advice(latent.model))


# Far in a proposal's tails, numbers overflow. What matters of that is caught by the checks.
@np.errstate(all="ignore")
def infer(model: Model, options: Options) -> Posterior:
    """The posterior around the first peak that a search finds."""
    steps: list[str] = []
    require_posterior(model, options)
    tried = attempts(for_first_route(started(model, steps), options), options, steps)
    return recorded(next(each for each in tried if is_accepted(each, options)), options, steps)
