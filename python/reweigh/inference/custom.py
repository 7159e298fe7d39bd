"""The same methods on a user's own log density."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from reweigh import seeds
from reweigh.arrays import Floats
from reweigh.errors import InputError
from reweigh.inference.importance.grid import Axes, read_axes
from reweigh.inference.importance.target import LogDensity, RouteError, Target
from reweigh.inference.mode import find_mode
from reweigh.inference.options import Options, recorded, run_method
from reweigh.inference.posterior import Gaussian, Posterior
from reweigh.inference.routes import failure
from reweigh.weights import as_floats

_MOST_GRID_PARAMETERS = 3
_ADVICE = "Check that the density is proper, and write it in coordinates that are unbounded and nearer to normal."


def _guarded(log_density: Callable[[Floats], Any]) -> LogDensity:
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


def infer_custom(log_density: Callable[[Floats], Any], start: Floats, names: list[str], options: Options) -> Posterior:
    if options.method == "nuts":
        raise InputError("NUTS needs a model's gradients, so it is not available for your own density.")
    target = Target(_guarded(log_density), lambda points: np.ascontiguousarray(points.T), np.zeros(len(start)))
    axes, rng = None, seeds.generator(options.seed, "inference")
    if options.axes is not None:
        values = dict(zip(names, read_axes(options.axes, names, ordered=True), strict=True))
        axes = Axes(values, lambda points: (points, np.zeros(len(points))), np.full(len(start), -math.inf))
    attempts = [options]
    if options.method == "auto" and len(start) <= _MOST_GRID_PARAMETERS:
        attempts.append(replace(options, method="grid"))
    steps: list[str] = []
    last = None
    with np.errstate(all="ignore"):
        if target.log_density(start[None])[0] == -math.inf:
            raise InputError(f"log_density is -inf at the start, {start}. Start where the density is positive.")
        try:
            laplace = find_mode(
                target.log_density, Gaussian(start, np.diag(0.1 * np.where(start == 0, 1, np.abs(start))))
            )
            if options.uses_normal:
                laplace = find_mode(target.log_density, laplace, precise=True)
            for attempt in attempts:
                posterior = run_method(target, laplace, attempt, axes, rng, steps)
                if posterior.diagnostics.ok or options.method != "auto":
                    return recorded(posterior, options, steps)
                last = posterior.diagnostics
                steps.append(f"Left the {last.method} method: {'; '.join(last.problems)}.")
        except (RouteError, np.linalg.LinAlgError) as error:
            steps.append(f"Stopped: {error}.")
    raise failure(steps, last, _ADVICE)
