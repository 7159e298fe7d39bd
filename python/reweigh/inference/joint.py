"""The two routes that use importance sampling on a model with several terms, or with a wide one."""

from dataclasses import replace

import numpy as np

from reweigh.arrays import Floats, require_room
from reweigh.inference.findings import Problem, ProblemKind, Step, StepKind
from reweigh.inference.importance import normal
from reweigh.inference.importance.adaptive import adapted
from reweigh.inference.importance.target import Target, checked
from reweigh.inference.importance.weighted import Weighted
from reweigh.inference.latent import Latent
from reweigh.inference.options import Options
from reweigh.inference.posterior import Posterior, effective_size, ess_goal


def _scales_target(latent: Latent) -> Target:
    """The scales' marginal posterior."""
    model = latent.model
    scale_run = model.parameters.scale_run

    def named_values(scales: Floats) -> Floats:
        points = np.zeros((len(scales), len(model.names)))
        points[:, scale_run] = scales
        return model.named_values(points)[scale_run]

    return Target(latent.confined(latent.log_density), named_values, model.parameters.skews()[scale_run])


def scales_alone(latent: Latent, n_draws: int, rng: np.random.Generator, steps: list[Step]) -> Posterior:
    """Samples the scales, and then the latent vector given each draw, under which it must be exactly normal."""
    require_room(n_draws, latent.kernel.size, "The draws of the effects", "Ask for fewer draws.")
    steps.append(Step.of(StepKind.INTEGRATED_EXACTLY))
    latent = latent.at_peak()
    scales = adapted(_scales_target(latent), latent.scales, n_draws, rng, steps).posterior
    assert scales.sources is not None

    # The core gets the draws sorted, so that copies of one proposal share a factorisation.
    order = np.argsort(scales.sources, kind="stable")
    sorted_vectors = latent.kernel.sample(scales.points[order], latent.mode, rng.bit_generator.random_raw())
    unsorting = np.argsort(order)
    points = np.hstack([latent.points(sorted_vectors)[unsorting], scales.points])
    parameters = latent.model.named_values(points)

    ess = float(effective_size(parameters, scales.sources).min())
    problems = scales.diagnostics.problems
    if not problems and not ess >= ess_goal(n_draws):
        problems = (Problem.of(ProblemKind.LOW_COEFFICIENT_ESS, ess=ess),)
    return Posterior(
        points,
        parameters,
        scales.sources,
        latent.normal(),
        replace(scales.diagnostics, ess=ess, problems=problems),
        scales.log_marginal_likelihood,
        effects=latent.effects(lambda positions: sorted_vectors.T[np.ix_(positions, unsorting)]),
    )


def joint_normal(latent: Latent, options: Options, rng: np.random.Generator, steps: list[Step]) -> Posterior:
    """The normal approximation over all effects at once, plain or reweighted. It seldom passes, so `auto` skips it."""
    latent = latent.at_peak()
    whitened = latent.whitened(rng.bit_generator.random_raw())
    require_room(options.n_draws, whitened.dimension, "The draws of the effects", "Ask for fewer draws.")
    standard = rng.standard_normal((options.n_draws, whitened.dimension))
    log_density, _ = whitened.log_density(standard)
    log_density = checked(log_density)
    log_ratios = log_density - normal.standard_normal_log_density(standard)

    # Until the end, a point here is a row that holds the latent vector and then the scales.
    weighted = Weighted(whitened.parameters(standard), log_density, log_ratios)
    target = Target(latent.log_density, lambda rows: latent.model.named_values(latent.points(rows)), np.zeros(0))
    if options.method == "normal":
        posterior = normal.unweighted(weighted, target, latent.normal(), steps)
    else:
        posterior = normal.reweighted(weighted, target, latent.normal(), rng, steps)
    rows = posterior.points
    effects = latent.effects(lambda positions: np.ascontiguousarray(rows.T[positions]))
    return replace(posterior, points=latent.points(rows), effects=effects, log_density=None)
