"""The route for models with at most one factor: sample the parameters alone, with the effects integrated out."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from reweigh.arrays import Floats
from reweigh.errors import InputError
from reweigh.inference import quadrature
from reweigh.inference.grid import read_axes
from reweigh.inference.latent import Latent
from reweigh.inference.mode import WIDEST_HESSIAN, find_mode
from reweigh.inference.options import Axes, Options, run_method
from reweigh.inference.posterior import Estimate, Gaussian, Posterior, ess_goal
from reweigh.inference.target import RouteError, Target
from reweigh.model.model import Model

_FIRST_NODES = {1: 5, 2: 3, 3: 3}
_N_PROBES, _N_CHECKS = 24, 48


def scale_coordinates(model: Model, axes: list[Floats]) -> list[Floats]:
    """Turns values of the scales, one array for each, into the logarithms that the kernels take."""
    if any(len(prior.sds) > 1 for _, _, prior, _ in model.blocks()):
        raise InputError(
            "Axes cannot be given for a model with correlated effects. Use (1 + x || g), or leave them out."
        )
    for name, axis in zip(model.names[model.n_coefficients :], axes, strict=True):
        if axis.min() < 0:
            raise InputError(f"The axis for {name!r} cannot be negative.")
    return [np.log(np.maximum(axis, 1e-100)) for axis in axes]


def _given_axes(model: Model, options: Options) -> Axes | None:
    if options.axes is None:
        return None
    size, values = model.n_coefficients, read_axes(options.axes, model.names, ordered=True)
    scale_coordinates(model, values[size:])
    inverse = np.linalg.inv(model.prior.basis)

    def place(named: Floats) -> tuple[Floats, Floats]:
        logs = np.array(scale_coordinates(model, list(named.T[size:]))).reshape(-1, len(named))
        return np.hstack([named[:, :size] @ inverse.T, logs.T]), np.linalg.slogdet(inverse)[1] - logs.sum(axis=0)

    return Axes(
        dict(zip(model.names, values, strict=True)), place, np.where(np.arange(len(values)) < size, -math.inf, 0)
    )


def integrated(latent: Latent, options: Options, rng: np.random.Generator, steps: list[str]) -> Posterior:
    model, width, axes = latent.model, quadrature.width_of(latent.model.data), _given_axes(latent.model, options)
    n_scales = len(model.names) - model.n_coefficients

    def target(n_nodes: int) -> Target:
        return Target(partial(quadrature.log_posterior, model, n_nodes), model.parameters, model.skews())

    def peak(n_nodes: int, guess: Gaussian, precise: bool = False) -> Gaussian:
        if n_scales and len(model.names) > WIDEST_HESSIAN:
            return latent.approximation()
        log_density = partial(quadrature.log_posterior, model, n_nodes)
        return find_mode(log_density, guess, n_logs=n_scales, precise=precise) if n_scales else guess

    if quadrature.is_exact(model.data):
        laplace = peak(1, latent.first_guess(), options.uses_normal)
        return replace(run_method(target(1), laplace, options, axes, rng, steps), n_nodes=1)

    # An error with this sd moves no mean by more than a third of its Monte Carlo error.
    tolerance, n_nodes = 0.3 / math.sqrt(max(ess_goal(options.n_draws), 1000)), _FIRST_NODES[width]
    laplace = peak(n_nodes, latent.first_guess())
    for _ in range(3):
        probes = laplace.mean + rng.standard_normal((_N_PROBES, len(laplace.mean))) @ laplace.root.T
        used, (n_nodes, error, _) = n_nodes, quadrature.choose_nodes(model, probes, tolerance)
        if n_nodes <= quadrature.finer(used, width):
            break
        laplace = peak(n_nodes, laplace)
    if options.uses_normal:
        laplace = peak(quadrature.finer(quadrature.MOST_NODES[width], width), laplace, precise=True)
    if options.method == "auto" and not error <= 10 * tolerance:
        raise RouteError(f"even {n_nodes} quadrature nodes leave an error of {error:.2g}")
    while True:
        steps.append(
            f"Integrated out the effects of {model.data.factors[0].name} with {n_nodes**width} quadrature nodes."
        )
        posterior = run_method(target(n_nodes), laplace, options, axes, rng, steps)
        needed, error, shift = quadrature.choose_nodes(model, posterior.points[:_N_CHECKS], 1.7 * tolerance, n_nodes)
        if needed == n_nodes or (options.method == "auto" and not posterior.diagnostics.ok):
            break
        steps.append("At those draws, more nodes changed the density.")
        n_nodes = min(quadrature.finer(needed, width), quadrature.MOST_NODES[width])
    problems = () if error <= 1.7 * tolerance else (f"more quadrature nodes change the log density by {error:.2g}",)
    diagnostics = replace(
        posterior.diagnostics, quadrature_error=error, problems=posterior.diagnostics.problems + problems
    )
    marginal = posterior.log_marginal_likelihood
    corrected = marginal and Estimate(marginal.value + shift, math.hypot(marginal.mcse, error / math.sqrt(_N_CHECKS)))
    return replace(posterior, diagnostics=diagnostics, n_nodes=n_nodes, log_marginal_likelihood=corrected)
