"""The route for models with at most one factor: sample the parameters alone, with the effects integrated out."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from reweigh.inference.importance.target import RouteError, Target
from reweigh.inference.latent import Latent
from reweigh.inference.mode import WIDEST_HESSIAN, find_mode
from reweigh.inference.options import Options, run_method
from reweigh.inference.posterior import Estimate, Gaussian, Posterior, ess_goal
from reweigh.inference.quadrature import rules
from reweigh.inference.quadrature.axes import posterior_axes
from reweigh.inference.walls import may_have_walls
from reweigh.model.model import Model

_FIRST_NODES = {1: 5, 2: 3, 3: 3}
# Large rules cost more than an easy run of NUTS. On small data they are still worth it, as the run is seldom easy.
_FEW_NODES, _MOST_NODE_ROWS = 300, 600_000
_N_PROBES, _N_CHECKS = 24, 48
# An error with this sd moves the mode by as many sds, which a proposal can bear.
_NEGLIGIBLE_FOR_MODE = 0.15
# As a share of the response's sd. A smaller sigma is rounding error.
_LEAST_SCATTER = 1e-11


def lacks_scatter(model: Model, normal: Gaussian) -> bool:
    """Whether the residual sd is rounding error. `normal` is for a point's last coordinates, such as its scales."""
    if (sigma := model.parameters.residual_sd) is None:
        return False
    return bool(normal.mean[sigma.position - len(model.names)] < math.log(model.parameters.unit * _LEAST_SCATTER))


def _peak(latent: Latent, n_nodes: int, guess: Gaussian, precise: bool = False) -> Gaussian:
    """Without scales, the guess is the peak already."""
    n_scales = len(latent.model.names) - latent.model.parameters.n_coefficients
    log_density = latent.confined(partial(rules.log_posterior, latent.model, n_nodes, smooth=True))
    return find_mode(log_density, guess, n_logs=n_scales, precise=precise) if n_scales else guess


def _nodes_and_peak(
    latent: Latent, guess: Gaussian, tolerance: float, rng: np.random.Generator
) -> tuple[rules.Choice, Gaussian]:
    """Each depends on the other. With many groups, a small error in each can move the mode by several sds."""
    model = latent.model
    n_nodes = _FIRST_NODES[rules.width_of(model.data)]
    for _ in range(4):
        guess = _peak(latent, n_nodes, guess)
        probes = rules.Probes(model, guess.mean + rng.standard_normal((_N_PROBES, len(guess.mean))) @ guess.root.T)
        choice = probes.fewest_nodes(tolerance)
        if choice.n_nodes <= n_nodes or probes.difference(n_nodes, choice.n_nodes).spread < _NEGLIGIBLE_FOR_MODE:
            break
        n_nodes = choice.n_nodes
    return choice, guess


def starts_at_peak(model: Model) -> bool:
    """Whether the search for the mode starts from Laplace's. Without a full Hessian, it needs that better start."""
    return len(model.names) > WIDEST_HESSIAN


def integrated(
    latent: Latent, options: Options, rng: np.random.Generator, steps: list[str], proposal: Gaussian | None = None
) -> Posterior:
    """`proposal` takes the place of the normal approximation at the mode."""
    if starts_at_peak(latent.model):
        latent = latent.at_peak()
    model, width, axes = (
        latent.model,
        rules.width_of(latent.model.data),
        None if options.axes is None else posterior_axes(latent.model, options.axes),
    )
    has_fallback = options.method == "auto" and latent.can_hold_effects(options.n_draws)

    def run(n_nodes: int, laplace: Gaussian) -> Posterior:
        laplace = proposal or laplace
        log_density = latent.confined(partial(rules.log_posterior, model, n_nodes))
        has_walls = not model.data.family.is_quadratic and may_have_walls(model, laplace)
        target = Target(
            log_density, model.named_values, model.parameters.skews(), latent.funnel(laplace), has_fallback, has_walls
        )
        return run_method(target, laplace, options, axes, rng, steps)

    guess = latent.normal()
    if rules.is_exact(model.data):
        laplace = _peak(latent, 1, guess, options.uses_normal)
        if lacks_scatter(model, laplace):
            raise RouteError("the joint density rises without bound as sigma falls")
        return replace(run(1, laplace), n_nodes=1)

    # An error with this sd moves no mean by more than a third of its Monte Carlo error.
    tolerance, most = 0.3 / math.sqrt(max(ess_goal(options.n_draws), 1000)), rules.MOST_NODES[width]
    choice, laplace = _nodes_and_peak(latent, guess, tolerance, rng)
    if options.uses_normal:
        laplace = _peak(latent, rules.finer(most, width), laplace, precise=True)
    if options.method == "auto" and not choice.spread <= 5 * tolerance:
        raise RouteError(f"even {choice.n_nodes**width} quadrature nodes leave an error of {choice.spread:.2g}")
    n_all = choice.n_nodes**width
    if options.method == "auto" and n_all > _FEW_NODES and n_all * model.data.n_rows > _MOST_NODE_ROWS:
        raise RouteError(f"it would take {n_all:,} quadrature nodes, which costs more than NUTS")
    # The draws reach further than the probes did, and this second estimate has its own noise.
    n_nodes, tolerance = choice.n_nodes, 1.7 * tolerance
    while True:
        steps.append(
            f"Integrated out the effects of {model.data.terms[0].name} with {n_nodes**width} quadrature nodes."
        )
        posterior = run(n_nodes, laplace)
        if options.method == "auto" and not posterior.diagnostics.ok:
            return posterior
        choice = rules.Probes(model, posterior.points[:_N_CHECKS]).fewest_nodes(tolerance, n_nodes)
        if choice.n_nodes == n_nodes:
            break
        steps.append("At those draws, more nodes changed the density.")
        n_nodes = min(rules.finer(choice.n_nodes, width), most)
    problems = posterior.diagnostics.problems
    if not choice.spread <= tolerance:
        problems += (f"more quadrature nodes change the log density by {choice.spread:.2g}",)
    marginal, shift_error = posterior.log_marginal_likelihood, choice.spread / math.sqrt(_N_CHECKS)
    return replace(
        posterior,
        diagnostics=replace(posterior.diagnostics, quadrature_error=choice.spread, problems=problems),
        n_nodes=n_nodes,
        log_marginal_likelihood=marginal
        and Estimate(marginal.value + choice.shift, math.hypot(marginal.mcse, shift_error)),
    )
