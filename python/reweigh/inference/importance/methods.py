"""Running whichever of these methods the user asked for."""

import numpy as np

from reweigh.inference.findings import Step
from reweigh.inference.importance import grid, normal
from reweigh.inference.importance.adaptive import adapted
from reweigh.inference.importance.target import Target
from reweigh.inference.options import Options
from reweigh.inference.posterior import Gaussian, Posterior


def run_method(
    target: Target,
    laplace: Gaussian,
    options: Options,
    axes: grid.Axes | None,
    rng: np.random.Generator,
    steps: list[Step],
) -> Posterior:
    """Draws from a target, whether or not they pass their checks. `laplace` approximates it at its mode."""
    if axes is not None:
        return grid.on_given_axes(target, laplace, axes, options.n_draws, rng, steps)
    if options.method == "grid":
        return grid.on_own_axes(target, laplace, options.n_draws, rng, steps)
    if not options.uses_normal:
        return adapted(target, laplace, options.n_draws, rng, steps).posterior
    weighted = normal.weigh_normal(target, laplace, options.n_draws, rng)
    if options.method == "normal":
        return normal.unweighted(weighted, target, laplace, steps)
    return normal.reweighted(weighted, target, laplace, rng, steps)
