"""The methods that need no gradients, run on a user's own log density."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from reweigh import seeds
from reweigh.arrays import Floats
from reweigh.errors import InputError
from reweigh.inference.fallback import Candidate, failure, first_accepted
from reweigh.inference.findings import Problem, Route, Step, StepKind
from reweigh.inference.importance.grid import Axes, read_axes
from reweigh.inference.importance.methods import run_method
from reweigh.inference.importance.target import LogDensity, RouteError, Target
from reweigh.inference.mode import find_mode
from reweigh.inference.options import Options, recorded
from reweigh.inference.posterior import Gaussian, Posterior
from reweigh.weights import as_floats

# `auto` falls back on a grid only up to this many parameters. One more would take 2.6 million evaluations.
_MOST_GRID_PARAMETERS = 3
# The start is all that tells of a parameter's units, so the search first takes this share of it as the sd.
_FIRST_RELATIVE_SD = 0.1
# Any other ArithmeticError comes from the user's own function, and the user should see it.
_OWN_ERRORS = (RouteError, np.linalg.LinAlgError)
_ROUTES = {"auto": Route.IMPORTANCE, "importance": Route.IMPORTANCE, "grid": Route.GRID, "normal": Route.NORMAL}
_ADVICE = "Check that the density is proper, and write it in coordinates that are unbounded and nearer to normal."


def _guarded(log_density: Callable[[Floats], Any]) -> LogDensity:
    """The user's function, with a check of what it returns. It gets a copy of the points, which it may overwrite."""

    def guarded(points: Floats) -> Floats:
        values = np.atleast_1d(as_floats(log_density(points.copy()), "What log_density returns"))
        if values.shape not in ((len(points),), (len(points), 1)):
            raise InputError(
                f"log_density must return one value for each row: from {points.shape} it gave {values.shape}."
            )
        values = values.ravel()
        if not values.max() < math.inf:
            at = int((values < math.inf).argmin())
            raise InputError(f"log_density is {values[at]} at {points[at]}. Where the density is zero, return -inf.")
        return values

    return guarded


def _axes(names: list[str], options: Options) -> Axes | None:
    """The user's axes, if there are any. Their values are the points' own coordinates, and have no bounds."""
    if options.axes is None:
        return None
    return Axes(
        values=dict(zip(names, read_axes(options.axes, names, ordered=True), strict=True)),
        place=lambda points: (points, np.zeros(len(points))),
        floors=np.full(len(names), -math.inf),
    )


def _laplace(target: Target, start: Floats, options: Options) -> Gaussian:
    """The normal approximation at the mode that a search from `start` finds."""
    if target.log_density(start[None])[0] == -math.inf:
        raise InputError(f"log_density is -inf at the start, {start}. Start where the density is positive.")
    sds = _FIRST_RELATIVE_SD * np.where(start == 0, 1, np.abs(start))
    try:
        laplace = find_mode(target.log_density, Gaussian(start, np.diag(sds)))
        if options.uses_normal:
            laplace = find_mode(target.log_density, laplace, precise=True)
    except _OWN_ERRORS as error:
        raise failure([Step.of(StepKind.NO_MODE, [Problem.of_error(error)])], None, _ADVICE) from None
    return laplace


# Far in a proposal's tails, numbers overflow. What matters of that is caught by the checks.
@np.errstate(all="ignore")
def infer_custom(log_density: Callable[[Floats], Any], start: Floats, names: list[str], options: Options) -> Posterior:
    """The posterior whose log density is the user's function of points x parameters."""
    if options.method == "nuts":
        raise InputError("NUTS needs a model's gradients, so it is not available for your own density.")
    target = Target(_guarded(log_density), lambda points: np.ascontiguousarray(points.T), skews=np.zeros(len(start)))
    axes = _axes(names, options)
    laplace = _laplace(target, start, options)
    rng = seeds.generator(options.seed, "inference")
    steps: list[Step] = []

    def candidate(asked: Options) -> Candidate:
        return Candidate(_ROUTES[asked.method], lambda: run_method(target, laplace, asked, axes, rng, steps))

    candidates = [candidate(options)]
    if options.is_auto and len(start) <= _MOST_GRID_PARAMETERS:
        candidates.append(candidate(replace(options, method="grid")))
    posterior = first_accepted(candidates, steps, lambda: _ADVICE, must_pass=options.is_auto, errors=_OWN_ERRORS)
    return recorded(posterior, options, steps)
