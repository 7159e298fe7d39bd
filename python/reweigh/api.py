"""The entry points that take a model, or a density, through all the layers."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from reweigh.arrays import Floats
from reweigh.errors import InputError, warn
from reweigh.inference.custom import infer_custom
from reweigh.inference.importance.grid import read_axes
from reweigh.inference.options import Options
from reweigh.inference.posterior import Posterior
from reweigh.inference.quadrature import rules
from reweigh.inference.quadrature.axes import likelihood_on_axes
from reweigh.inference.widening.sequence import infer_with_defaults
from reweigh.model.default_priors import complete
from reweigh.model.families import family_named
from reweigh.model.model import Model
from reweigh.model.priors import Priors
from reweigh.model.recipe import bind
from reweigh.results.approximation import Approximation
from reweigh.results.fit import Fit
from reweigh.threads import single_threaded_blas
from reweigh.weights import as_floats

# A user's density has no gradients, and importance sampling seldom passes its checks in more dimensions than this.
MOST_OWN_PARAMETERS = 200


def _warned(posterior: Posterior) -> Posterior:
    """Warns of draws that failed their checks, which only a method chosen by name returns."""
    if not posterior.diagnostics.ok:
        warn(f"These draws are {posterior.diagnostics}. The default, method='auto', works on until its checks pass.")
    return posterior


def fit(
    formula: str,
    data: Any,
    *,
    family: str,
    link: str | None = None,
    trials: str | int | None = None,
    priors: Priors | None = None,
    method: str = "auto",
    draws: int = 4000,
    seed: int | None = None,
    axes: Mapping[str, ArrayLike] | None = None,
    proposal: str = "adaptive",
) -> Fit:
    """Fits a Bayesian regression or mixed model.

    Args:
        formula: Such as "y ~ x + (1 | plate)", with lme4's grouping terms and `offset(...)`.
        data: A pandas or Polars DataFrame, an Arrow table, or a dict of columns.
        family: "binomial", "poisson", "negative_binomial" or "gaussian".
        link: For the binomial: "logit" (the default), "probit" or "cloglog".
        trials: The column of a binomial's totals, or one number for all rows. Without it, or
            `cbind(successes, failures) ~ ...`, the response is binary.
        priors: Whatever is left out gets a weak default.
        method: "auto" takes the cheapest route that passes its checks. "grid", "normal", "importance" and "nuts"
            return what they got, and `diagnostics.ok` tells whether to trust it.
        draws: The number of equally weighted draws. Every parameter's ESS is at least a quarter of it.
        seed: One seed gives the same draws on the same machine, whatever the number of threads.
        axes: For the grid, each parameter's values. By default it finds its own.
        proposal: For importance sampling, "normal" is the plain normal approximation.

    Raises:
        InputError: The data, formula or options cannot be used, or the posterior is improper.
        FitError: No route gave a posterior that passes its checks.
    """
    options = Options.checked(method, draws, seed, proposal, axes)
    if not isinstance(priors, Priors | None):
        raise InputError(f"priors must be given as reweigh.Priors(...), not as {type(priors).__name__}.")
    with single_threaded_blas():
        recipe, numbers = bind(formula, data, family_named(family, link), trials)
        if priors is None:
            priors = Priors()
        model = Model(numbers, complete(priors, numbers, recipe))
        model, posterior = infer_with_defaults(model, recipe, priors, options)
    return Fit(recipe, model, _warned(posterior))


def _read_start(start: ArrayLike | Mapping[str, float]) -> tuple[list[str], Floats]:
    """The names of a density's parameters, and the point to start from."""
    values = list(start.values()) if isinstance(start, Mapping) else start
    point = np.atleast_1d(as_floats(values, "start"))
    if point.ndim != 1 or not 0 < len(point) <= MOST_OWN_PARAMETERS or not np.isfinite(point).all():
        raise InputError(f"start must be one point: 1 to {MOST_OWN_PARAMETERS} finite numbers.")
    if isinstance(start, Mapping):
        return [str(name) for name in start], point
    return [f"x{at}" for at in range(len(point))], point


def approximate(
    log_density: Callable[[Floats], ArrayLike],
    start: ArrayLike | Mapping[str, float],
    method: str = "auto",
    *,
    draws: int = 4000,
    seed: int | None = None,
    axes: Mapping[str, ArrayLike] | None = None,
    proposal: str = "adaptive",
) -> Approximation:
    """Runs the methods of `fit`, all but NUTS, on your own log density.

    `log_density` takes points x parameters and returns one value a point, or -inf where the density is zero. `start` is
    a point where it is positive: a sequence, whose parameters are named x0, x1, ..., or a dict by name.
    """
    options = Options.checked(method, draws, seed, proposal, axes)
    if not callable(log_density):
        raise InputError(f"log_density must be a function of points x parameters, not {type(log_density).__name__}.")
    names, point = _read_start(start)
    return Approximation(names, _warned(infer_custom(log_density, point, names, options)))


def log_likelihood_grid(
    formula: str,
    data: Any,
    *,
    axes: Mapping[str, ArrayLike],
    family: str,
    link: str | None = None,
    trials: str | int | None = None,
) -> Floats:
    """The log likelihood, with its constants, at every combination of the values in `axes`.

    The result has one axis for each parameter, in the order of `axes`. One factor's effects are integrated out.
    """
    _, numbers = bind(formula, data, family_named(family, link), trials)
    rules.require_for_grid(numbers)
    with single_threaded_blas():
        parameters = complete(Priors(), numbers)
    # The grid's axes are the coefficients themselves, so they must not be rotated.
    unrotated = [replace(block, basis=np.eye(len(block.names)), aliased=[]) for block in parameters.coefficients]
    model = Model(numbers, replace(parameters, coefficients=unrotated))
    grid = likelihood_on_axes(model, read_axes(axes, model.names, ordered=False))
    return grid.transpose([parameters.named(name).position for name in axes])
