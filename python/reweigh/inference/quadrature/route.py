"""The routes for a model with at most one term: they sample its parameters alone, with any effects integrated out."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from reweigh.arrays import Floats
from reweigh.inference.findings import Problem, ProblemKind, Step, StepKind
from reweigh.inference.importance.methods import run_method
from reweigh.inference.importance.target import RouteError, Target
from reweigh.inference.latent import Latent
from reweigh.inference.mode import WIDEST_HESSIAN, find_mode
from reweigh.inference.options import Options
from reweigh.inference.posterior import Gaussian, Posterior, ess_goal
from reweigh.inference.quadrature import rules
from reweigh.inference.quadrature.axes import posterior_axes
from reweigh.inference.quadrature.nodes import N_CHECKS, with_enough_nodes
from reweigh.inference.walls import may_have_walls
from reweigh.model.model import Model

# The nodes for the first search for the mode, by width. More would spare some fits a second search, but slow all.
_FIRST_NODES = {1: 5, 2: 3, 3: 3}
# The mode and the number of nodes are found in turn at most this many times. The check at the draws has the last word.
_MOST_SEARCHES = 4
# Before there are draws, rules are compared at this many points of the normal approximation. It is only a first choice.
_N_PROBES = 24
# An error with this sd moves the mode by as many sds, which a proposal can bear.
_NEGLIGIBLE_FOR_MODE = 0.15
# An error with sd s in the log density moves no mean by more than s posterior sds. It may move one by this share of
# the mean's Monte Carlo error.
_SHARE_OF_MCSE = 0.3
# A fit with few draws is held to the accuracy that this ESS needs, which is that of a default fit.
_LEAST_ESS = 1000
# The draws reach further than the probes did, and the estimate at them has its own noise, so it gets this much slack.
_SLACK_AT_DRAWS = 1.7
# If the finest rule misses the tolerance this many times over, `auto` moves on without sampling.
_HOPELESS_EXCESS = 5
# A rule of more nodes than this costs more than an easy run of NUTS.
_FEW_NODES = 300
# Up to this many nodes x rows it is still worth it, because on small data the run is seldom easy.
_MOST_NODE_ROWS = 600_000
# A sigma below this share of the response's sd is rounding error.
_LEAST_SCATTER = 1e-11


def lacks_scatter(model: Model, point: Floats) -> bool:
    """Whether the model has a residual sd, and that is rounding error at this point."""
    sigma = model.parameters.residual_sd
    if sigma is None:
        return False
    return bool(point[sigma.position] < math.log(model.parameters.unit * _LEAST_SCATTER))


def starts_at_peak(model: Model) -> bool:
    """Whether the search for the mode starts from Laplace's. Without a full Hessian, it needs that better start."""
    return len(model.names) > WIDEST_HESSIAN


def _peak(latent: Latent, n_nodes: int, guess: Gaussian, precise: bool = False) -> Gaussian:
    """The normal approximation at the mode of the integrated density."""
    n_scales = len(latent.model.parameters.scales)
    if n_scales == 0:
        # The latent vector is then the whole point, and its mode is known already.
        return guess
    log_density = latent.confined(partial(rules.log_posterior, latent.model, n_nodes, smooth=True))
    return find_mode(log_density, guess, n_logs=n_scales, precise=precise)


def _nodes_and_peak(latent: Latent, tolerance: float, rng: np.random.Generator) -> tuple[rules.Choice, Gaussian]:
    """Finds the number of nodes and the mode in turn, because each depends on the other.

    With many levels, a small error in each can move the mode by several sds.
    """
    model = latent.model
    n_nodes = _FIRST_NODES[rules.width_of(model.data)]
    laplace = latent.normal()
    for _ in range(_MOST_SEARCHES):
        laplace = _peak(latent, n_nodes, laplace)
        standard = rng.standard_normal((_N_PROBES, len(laplace.mean)))
        probes = rules.Probes(model, laplace.mean + standard @ laplace.root.T)
        choice = probes.fewest_nodes(tolerance)
        if choice.n_nodes <= n_nodes or probes.difference(n_nodes, choice.n_nodes).spread < _NEGLIGIBLE_FOR_MODE:
            break
        n_nodes = choice.n_nodes
    return choice, laplace


def _require_worthwhile(model: Model, choice: rules.Choice, tolerance: float) -> None:
    """Leaves the route if NUTS would be more accurate, or faster."""
    n_nodes = choice.n_nodes ** rules.width_of(model.data)
    if not choice.spread <= _HOPELESS_EXCESS * tolerance:
        raise RouteError(Problem.of(ProblemKind.TOO_FEW_NODES, n_nodes=n_nodes, error=choice.spread))
    if n_nodes > _FEW_NODES and n_nodes * model.data.n_rows > _MOST_NODE_ROWS:
        raise RouteError(Problem.of(ProblemKind.COSTLY_NODES, n_nodes=n_nodes))


def _target(latent: Latent, n_nodes: int, laplace: Gaussian, options: Options) -> Target:
    model = latent.model
    return Target(
        latent.confined(partial(rules.log_posterior, model, n_nodes)),
        model.named_values,
        model.parameters.skews(),
        latent.funnel(laplace),
        has_fallback=options.is_auto and latent.can_hold_effects(options.n_draws),
        has_walls=not model.data.family.is_quadratic and may_have_walls(model, laplace),
    )


def integrated(
    latent: Latent, options: Options, rng: np.random.Generator, steps: list[Step], proposal: Gaussian | None = None
) -> Posterior:
    """Runs the method asked for on the integrated density. A `proposal` replaces the normal at the mode."""
    model = latent.model
    axes = None if options.axes is None else posterior_axes(model, options.axes)
    if starts_at_peak(model):
        latent = latent.at_peak()

    def run(n_nodes: int, laplace: Gaussian) -> Posterior:
        normal = proposal or laplace
        return run_method(_target(latent, n_nodes, normal, options), normal, options, axes, rng, steps)

    if rules.is_exact(model.data):
        laplace = _peak(latent, 1, latent.normal(), precise=options.uses_normal)
        if lacks_scatter(model, laplace.mean):
            raise RouteError(Problem.of(ProblemKind.UNBOUNDED_DENSITY))
        return replace(run(1, laplace), n_nodes=1)

    (term,) = model.data.terms
    tolerance = _SHARE_OF_MCSE / math.sqrt(max(ess_goal(options.n_draws), _LEAST_ESS))
    choice, laplace = _nodes_and_peak(latent, tolerance, rng)
    if options.uses_normal:
        # The normal approximation is then the answer, so it gets the finest rule.
        laplace = _peak(latent, rules.finer(rules.MOST_NODES[term.width], term.width), laplace, precise=True)
    if options.is_auto:
        _require_worthwhile(model, choice, tolerance)
    tolerance_at_draws = _SLACK_AT_DRAWS * tolerance

    def sample(n_nodes: int) -> Posterior:
        steps.append(Step.of(StepKind.INTEGRATED, term=term.name, n_nodes=n_nodes**term.width))
        return run(n_nodes, laplace)

    def check(posterior: Posterior, n_nodes: int) -> rules.Choice | None:
        if not options.accepts(posterior):
            return None
        return rules.Probes(model, posterior.points[:N_CHECKS]).fewest_nodes(tolerance_at_draws, n_nodes)

    return with_enough_nodes(sample, check, choice.n_nodes, term.width, steps).judged(tolerance_at_draws)
