"""The choice of route for a model: the cheapest that passes its checks."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial

import numpy as np

from reweigh import seeds
from reweigh.arrays import Floats, require_room
from reweigh.errors import InputError
from reweigh.inference.fallback import NUMERICAL_ERRORS, Candidate, failure, first_accepted, in_turn
from reweigh.inference.findings import Problem, Route, Step, StepKind
from reweigh.inference.joint import joint_normal, scales_alone
from reweigh.inference.latent import Latent, Region
from reweigh.inference.nuts.runs import Nuts
from reweigh.inference.options import Options, recorded
from reweigh.inference.posterior import Posterior
from reweigh.inference.quadrature import rules
from reweigh.inference.quadrature.route import integrated, lacks_scatter, starts_at_peak
from reweigh.inference.walls import walls_at, without_walls
from reweigh.model import propriety
from reweigh.model.model import Model
from reweigh.model.priors import Flat

# With a larger share of rows left out, the rest would say too little of the posterior.
_MOST_WALLS = 0.5
# A value this many interquartile ranges from its column's median is named in the advice.
_FAR = 1000
# With fewer rows than this for each parameter, the advice blames the number of parameters.
_FEWEST_ROWS_A_PARAMETER = 3
# A route holds the draws about this many times over, as points, named values, and the proposals that they came from.
_WORKING_COPIES = 4


def _require_scatter(latent: Latent) -> None:
    """Refuses a normal response that the model fits exactly, where only rounding stops sigma from falling."""
    if not latent.model.data.family.is_quadratic:
        return
    with suppress(ArithmeticError):
        if lacks_scatter(latent.model, latent.at_peak().point):
            raise InputError(
                "The predictors and groups give the response exactly, so sigma has no posterior. Drop a term."
            )


def _given_scatter(latent: Latent, run: Callable[[], Posterior]) -> Posterior:
    _require_scatter(latent)
    return run()


def _can_integrate(latent: Latent, options: Options) -> bool:
    """Whether the direct route or the quadrature route suits the model."""
    data = latent.model.data
    if not rules.is_integrable(data):
        return False
    # Where the coefficients and effects can fit every row, their joint density with sigma has no peak.
    is_saturated = data.family.is_quadratic and latent.kernel.size >= data.n_rows + len(data.terms)
    if not is_saturated or options.uses_normal:
        return True
    has_other_route = options.is_auto or (options.method == "importance" and latent.kernel.is_exact)
    return not has_other_route


def _starts_with_nuts(latent: Latent, options: Options) -> bool:
    """Whether a short run of NUTS comes first. Unless it meets trouble, it is faster than costly integration."""
    if not options.is_auto:
        return False
    if rules.is_integrable(latent.model.data):
        return rules.is_costly(latent.model) and latent.can_hold_effects(options.n_draws)
    return True


def _has_a_few_walls(latent: Latent) -> bool:
    with suppress(ArithmeticError):
        return bool(0 < walls_at(latent.model, latent.normal()).mean() < _MOST_WALLS)
    return False


def _suitable_routes(latent: Latent, options: Options, steps: list[Step]) -> Iterator[Candidate]:
    """The routes that suit a model and a method, the cheapest first. Each is looked at only once it is needed."""
    data = latent.model.data
    rng = seeds.generator(options.seed, "inference")
    nuts = Nuts(latent, options.n_draws, options.seed, steps)
    if options.method == "grid":
        rules.require_for_grid(data)
    if _starts_with_nuts(latent, options):
        yield Candidate(Route.SHORT_NUTS, lambda: _given_scatter(latent, partial(nuts.run, options.tunings[:1])))
    if options.method != "nuts":
        if _can_integrate(latent, options):
            integrate = partial(integrated, latent, options, rng, steps)
            yield Candidate(Route.QUADRATURE if data.terms else Route.DIRECT, integrate)
            if _has_a_few_walls(latent):
                yield Candidate(Route.WITHOUT_WALLS, lambda: integrate(proposal=without_walls(latent)))
        if latent.kernel.is_exact and not options.uses_normal:
            sample_scales = partial(scales_alone, latent, options.n_draws, rng, steps)
            yield Candidate(Route.SCALES_ALONE, lambda: _given_scatter(latent, sample_scales))
        if not options.is_auto:
            yield Candidate(Route.JOINT_NORMAL, lambda: joint_normal(latent, options, rng, steps))
    untried = options.tunings[nuts.n_runs :]
    yield Candidate(Route.NUTS, lambda: _given_scatter(latent, partial(nuts.run, untried)))


def _candidates(latent: Latent, options: Options, steps: list[Step]) -> Iterator[Candidate]:
    """All suitable routes, or for a method chosen by name, the first alone."""
    for candidate in _suitable_routes(latent, options, steps):
        yield candidate
        if not options.is_auto:
            break
    # Every route has failed. If an exact fit is the cause, that is the better message.
    _require_scatter(latent)


def advice(model: Model) -> str:
    """The likeliest remedy for a model that no route could sample."""
    data = model.data
    if any(isinstance(each.prior, Flat) for each in model.parameters.stated):
        return "Flat priors may leave the posterior improper, or nearly so. Leave them out, or state proper ones."
    for name, column in zip(data.main.coefficient_names, data.main.design, strict=True):
        low, median, high = np.quantile(column, [0.25, 0.5, 0.75])
        farthest = column[np.abs(column - median).argmax()]
        if high > low and abs(farthest - median) > _FAR * (high - low):
            return f"{name!r} reaches {farthest:g}, far beyond its other values. Drop such rows, or take a logarithm."
    if len(model.names) > data.n_rows / _FEWEST_ROWS_A_PARAMETER:
        return "The data say little about so many parameters. Drop some terms, or state tighter priors."
    if data.terms:
        return "The data may be too sparse for these grouping terms. Drop slopes or factors, or tighten sd's prior."
    return "The data may be separated, or have extreme values. Check them, or state tighter priors."


def require_posterior(model: Model, options: Options) -> None:
    """Refuses an improper posterior, and draws that would not fit in memory."""
    propriety.check(model)
    n_columns = _WORKING_COPIES * len(model.names)
    require_room(options.n_draws, n_columns, "The working copies of the draws", "Ask for fewer draws.")


def started(model: Model, steps: list[Step], start: Floats | None = None, is_inside: Region | None = None) -> Latent:
    """`Latent.of`, for a fit that cannot go on without it."""
    try:
        return Latent.of(model, start, is_inside)
    except ArithmeticError as error:
        no_start = Step.of(StepKind.NO_START, [Problem.of_error(error)])
        raise failure([*steps, no_start], None, advice(model)) from None


def for_first_route(latent: Latent, options: Options) -> Latent:
    """Moves to the scales' peak if the first route would search for it anyway, so that all later work starts there."""
    is_integrated = _can_integrate(latent, options) and not _starts_with_nuts(latent, options)
    if is_integrated and not starts_at_peak(latent.model):
        return latent
    # If the search fails, each route that needs it will say so.
    with suppress(*NUMERICAL_ERRORS):
        return latent.at_peak()
    return latent


def attempts(latent: Latent, options: Options, steps: list[Step]) -> Iterator[Posterior]:
    """Each route's draws, until the caller accepts some. After the last route, it raises `FitError`."""
    return in_turn(_candidates(latent, options, steps), steps, lambda: advice(latent.model), must_pass=options.is_auto)


# Far in a proposal's tails, numbers overflow. What matters of that is caught by the checks.
@np.errstate(all="ignore")
def infer(model: Model, options: Options) -> Posterior:
    """The posterior around the first peak that a search finds."""
    steps: list[Step] = []
    require_posterior(model, options)
    latent = for_first_route(started(model, steps), options)
    candidates = _candidates(latent, options, steps)
    posterior = first_accepted(candidates, steps, lambda: advice(model), must_pass=options.is_auto)
    return recorded(posterior, options, steps)
