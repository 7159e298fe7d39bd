"""One posterior from draws on several peaks, each in proportion to its mass."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from reweigh import _core, seeds
from reweigh.arrays import Floats, Ints
from reweigh.inference.posterior import Diagnostics, Estimate, Posterior, effective_size, ess_goal
from reweigh.inference.quadrature import rules
from reweigh.model.model import Model

# Chains that have passed their checks hold an effective draw in every four. So many neighbours count as copies.
_DRAWS_A_SOURCE = 3


@dataclass(frozen=True)
class Part:
    """The draws of one run that lie in its own peak's region."""

    posterior: Posterior
    inside: Ints
    log_mass: Estimate

    def picks(self, count: int) -> Ints:
        return self.inside[np.arange(count) * len(self.inside) // max(count, 1)]

    def sources(self) -> Ints:
        sources = self.posterior.sources
        return np.arange(len(self.posterior.points)) // _DRAWS_A_SOURCE if sources is None else sources.astype(np.int64)


def shares_of(parts: list[Part]) -> Floats:
    log_masses = np.array([part.log_mass.value for part in parts])
    shares: Floats = np.exp(log_masses - np.logaddexp.reduce(log_masses))
    return shares


def are_weighed_well(parts: list[Part], n_draws: int) -> bool:
    """Whether the error of each peak's share is within that of an independent sample of the promised size."""
    shares, errors = shares_of(parts), np.array([part.log_mass.mcse for part in parts])
    variances = np.square(shares) * (np.square(np.eye(len(parts)) - shares) @ np.square(errors))
    return bool((variances <= shares * (1 - shares) / ess_goal(n_draws) + 1e-8).all())


def _effects(model: Model, part: Part, picks: Ints, seed: int) -> list[Floats]:
    """For when some other part has sampled its effects, so that all must hold theirs."""
    if part.posterior.effects is not None or not model.data.terms:
        return [each[..., picks] for each in part.posterior.effects or ()]
    levels = np.arange(model.data.terms[0].n_levels, dtype=np.uint32)
    rule = rules.rule(1, rules.width_of(model.data))
    return [model.kernel.effects(part.posterior.points[picks], rule, levels, seed)]


def _worst(parts: list[Part], ess: float) -> Diagnostics:
    """Each check at its worst."""
    each = [part.posterior.diagnostics for part in parts]
    checks: dict[str, Any] = {
        name: max((value for own in each if (value := getattr(own, name)) is not None), default=None)
        for name in ("pareto_k", "quadrature_error", "rhat", "divergences")
    }
    method = "nuts" if any(own.method == "nuts" for own in each) else each[0].method
    return Diagnostics(method, ess, tuple(problem for own in each for problem in own.problems), **checks)


def mixed(model: Model, parts: list[Part], n_draws: int, seed: int) -> Posterior:
    shares, rng = shares_of(parts), seeds.generator(seed, "peaks")
    owners = _core.resample(np.log(shares), n_draws, True, rng.bit_generator.random_raw())
    counts = np.bincount(owners, minlength=len(parts)).tolist()
    picked = [(part, part.picks(count)) for part, count in zip(parts, counts, strict=True) if count]
    order = rng.permutation(n_draws)

    def joined(arrays: list[Floats]) -> Floats:
        """Along the last axis, in random order."""
        return np.ascontiguousarray(np.concatenate(arrays, axis=-1)[..., order])

    points = np.ascontiguousarray(joined([part.posterior.points[picks].T for part, picks in picked]).T)
    parameters = model.named_values(points)
    labels = np.concatenate([part.sources()[picks] * len(picked) + at for at, (part, picks) in enumerate(picked)])
    sources = np.unique(labels, return_inverse=True)[1][order].astype(np.uint32)
    effects = None
    if any(part.posterior.effects is not None for part, _ in picked):
        by_part = [_effects(model, *each, seeds.key(seed, "peak", at)) for at, each in enumerate(picked)]
        effects = [joined(list(arrays)) for arrays in zip(*by_part, strict=True)]
    total = float(np.logaddexp.reduce([part.log_mass.value for part in parts]))
    error = math.hypot(*(share * part.log_mass.mcse for share, part in zip(shares, parts, strict=True)))
    return replace(
        parts[shares.argmax()].posterior,
        points=points,
        parameters=parameters,
        sources=sources,
        diagnostics=_worst([part for part, _ in picked], float(effective_size(parameters, sources).min())),
        log_marginal_likelihood=Estimate(total, error),
        log_density=None,
        n_nodes=max(part.posterior.n_nodes for part in parts),
        effects=effects,
    )
