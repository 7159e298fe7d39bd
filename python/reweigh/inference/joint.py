"""Importance sampling for models with several factors, or wide ones."""

from dataclasses import replace

import numpy as np

from reweigh.arrays import Floats, require_room
from reweigh.inference.importance import normal
from reweigh.inference.importance.adaptive import Weighted, adaptive_importance
from reweigh.inference.importance.target import Target, checked
from reweigh.inference.latent import Latent
from reweigh.inference.options import Options
from reweigh.inference.posterior import Posterior, effective_size, ess_goal


def collapsed(latent: Latent, options: Options, rng: np.random.Generator, steps: list[str]) -> Posterior:
    """For a model whose coefficients and effects are exactly normal given the scales: sample the scales alone."""
    latent = latent.at_peak()
    model, size = latent.model, latent.model.parameters.n_coefficients
    require_room(options.n_draws, latent.kernel.size, "The draws of the effects", "Ask for fewer draws.")

    def named(scales: Floats) -> Floats:
        return model.named_values(np.hstack([np.zeros((len(scales), size)), scales]))[size:]

    steps.append("Integrated out the coefficients and effects exactly.")
    target = Target(latent.confined(latent.log_density), named, model.parameters.skews()[size:])
    scales = adaptive_importance(target, latent.scales, options.n_draws, rng, steps)
    assert scales.sources is not None
    # Sorted, so that copies of one proposal share a factorisation.
    order = np.argsort(scales.sources, kind="stable")
    rows = latent.kernel.sample(scales.points[order], latent.mode, rng.bit_generator.random_raw())
    picks = np.argsort(order)
    points = np.hstack([latent.points(rows)[picks], scales.points])
    parameters = model.named_values(points)
    ess = float(effective_size(parameters, scales.sources).min())
    problems = scales.diagnostics.problems or (
        () if ess >= ess_goal(options.n_draws) else ("the coefficients' ESS is too low",)
    )
    diagnostics = replace(scales.diagnostics, ess=ess, problems=problems)
    return Posterior(
        points,
        parameters,
        scales.sources,
        latent.normal(),
        diagnostics,
        scales.log_marginal_likelihood,
        effects=latent.effects(lambda positions: rows.T[np.ix_(positions, picks)]),
    )


def joint_normal(latent: Latent, options: Options, rng: np.random.Generator, steps: list[str]) -> Posterior:
    """The normal approximation over all effects at once, plain or reweighted. It seldom passes, so `auto` skips it."""
    latent = latent.at_peak()
    whitened, model = latent.whitened(rng.bit_generator.random_raw()), latent.model
    require_room(options.n_draws, whitened.dimension, "The draws of the effects", "Ask for fewer draws.")
    standard = rng.standard_normal((options.n_draws, whitened.dimension))
    log_density = checked(whitened.log_density(standard)[0])
    weighted = Weighted(
        whitened.parameters(standard), log_density, log_density - normal.standard_normal_log_density(standard)
    )
    target = Target(latent.log_density, lambda rows: model.named_values(latent.points(rows)), np.zeros(0))
    finish = normal.unweighted if options.method == "normal" else normal.reweighted
    posterior = finish(weighted, target, latent.normal(), rng, steps)
    return replace(
        posterior,
        points=latent.points(posterior.points),
        effects=latent.effects(lambda positions: np.ascontiguousarray(posterior.points.T[positions])),
        log_density=None,
    )
