"""One posterior from draws on several peaks, each in proportion to its mass."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeVar

import numpy as np

from reweigh import _core, seeds
from reweigh.arrays import Codes, Floats, Ints
from reweigh.inference.posterior import Diagnostics, Estimate, Posterior, effective_size, ess_goal
from reweigh.inference.quadrature import rules
from reweigh.model.model import Model

# Chains that have passed their checks hold an effective draw in every four. This many neighbours count as copies of
# one source, so that the mixture's ESS allows for their autocorrelation.
_DRAWS_A_SOURCE = 3
# A share may always have an error of 0.01%. Otherwise one that is all but 0 or 1 would have to be exact.
_NEGLIGIBLE_VARIANCE = 1e-8

_Figure = TypeVar("_Figure", int, float)


@dataclass(frozen=True)
class Part:
    """One peak's run."""

    posterior: Posterior
    inside: Ints
    """The indices of the draws that lie in this peak's own region. Only those are used."""
    log_mass: Estimate
    """Of that region."""


class _Picks(NamedTuple):
    """The draws that one run gives to the mixture."""

    posterior: Posterior
    indices: Ints

    @classmethod
    def of(cls, part: Part, count: int) -> "_Picks":
        """Evenly spaced draws from the part's own region."""
        return cls(part.posterior, part.inside[np.arange(count) * len(part.inside) // count])

    def points(self) -> Floats:
        return self.posterior.points[self.indices]

    def sources(self) -> Ints:
        """Numbers the draws, with the same number for those that count as copies."""
        if self.posterior.sources is None:
            return self.indices // _DRAWS_A_SOURCE
        return self.posterior.sources[self.indices].astype(np.int64)

    def effects(self, model: Model, seed: int) -> list[Floats]:
        """Each term's effects. If the run integrated them out, they are drawn now."""
        if self.posterior.effects is not None:
            return [each[..., self.indices] for each in self.posterior.effects]
        if not model.data.terms:
            return []
        # Only a model with a single term leaves its effects to be drawn later.
        (term,) = model.data.terms
        levels = np.arange(term.n_levels, dtype=np.uint32)
        return [model.kernel.effects(self.points(), rules.rule(1, term.width), levels, seed)]


def shares_of(parts: list[Part]) -> Floats:
    """Each part's share of their total mass."""
    log_masses = np.array([part.log_mass.value for part in parts])
    shares: Floats = np.exp(log_masses - np.logaddexp.reduce(log_masses))
    return shares


def are_weighed_well(parts: list[Part], n_draws: int) -> bool:
    """Whether the error of each peak's share is within that of an independent sample of the promised size."""
    shares = shares_of(parts)
    errors = np.array([part.log_mass.mcse for part in parts])
    # By the delta method: the derivative of log share i in log mass j is (1 if i = j) - share j.
    derivatives = np.eye(len(parts)) - shares
    variances = np.square(shares) * (np.square(derivatives) @ np.square(errors))
    promised = shares * (1 - shares) / ess_goal(n_draws)
    return bool((variances <= promised + _NEGLIGIBLE_VARIANCE).all())


def mixed(model: Model, parts: list[Part], n_draws: int, seed: int) -> Posterior:
    """Draws from all parts in proportion, in random order. Its normal approximation is the heaviest part's."""
    shares = shares_of(parts)
    rng = seeds.generator(seed, "peaks")
    owners = _core.resample(np.log(shares), n_draws, True, rng.bit_generator.random_raw())
    counts = np.bincount(owners, minlength=len(parts)).tolist()
    picked = [_Picks.of(part, count) for part, count in zip(parts, counts, strict=True) if count]
    order = rng.permutation(n_draws)

    points = np.concatenate([picks.points() for picks in picked])[order]
    parameters = model.named_values(points)
    sources = _joined_sources(picked)[order]
    ess = float(effective_size(parameters, sources).min())
    return replace(
        parts[shares.argmax()].posterior,
        points=points,
        parameters=parameters,
        sources=sources,
        diagnostics=_worst([picks.posterior.diagnostics for picks in picked], ess),
        log_marginal_likelihood=_total_log_mass(parts, shares),
        log_density=None,
        n_nodes=max(part.posterior.n_nodes for part in parts),
        effects=_joined_effects(model, picked, order, seed),
    )


def _joined_sources(picked: list[_Picks]) -> Codes:
    """The sources of all picks, numbered afresh so that no two runs share a number."""
    labels = np.concatenate([picks.sources() * len(picked) + index for index, picks in enumerate(picked)])
    _, sources = np.unique(labels, return_inverse=True)
    return sources.astype(np.uint32)


def _joined_effects(model: Model, picked: list[_Picks], order: Ints, seed: int) -> list[Floats] | None:
    """Each term's effects for all picks, or None if no run sampled any. Once one run holds them, all must."""
    if all(picks.posterior.effects is None for picks in picked):
        return None
    by_run = [picks.effects(model, seeds.key(seed, "peak", index)) for index, picks in enumerate(picked)]
    by_term = zip(*by_run, strict=True)
    return [np.ascontiguousarray(np.concatenate(arrays, axis=-1)[..., order]) for arrays in by_term]


def _total_log_mass(parts: list[Part], shares: Floats) -> Estimate:
    total = np.logaddexp.reduce([part.log_mass.value for part in parts])
    errors = [share * part.log_mass.mcse for share, part in zip(shares, parts, strict=True)]
    return Estimate(float(total), math.hypot(*errors))


def _worst(runs: list[Diagnostics], ess: float) -> Diagnostics:
    """The mixture's diagnostics: its own ESS, and each other check at its worst over the runs."""
    return Diagnostics(
        method="nuts" if any(run.method == "nuts" for run in runs) else runs[0].method,
        ess=ess,
        problems=tuple(problem for run in runs for problem in run.problems),
        pareto_k=_largest(run.pareto_k for run in runs),
        quadrature_error=_largest(run.quadrature_error for run in runs),
        rhat=_largest(run.rhat for run in runs),
        divergences=_largest(run.divergences for run in runs),
    )


def _largest(figures: Iterable[_Figure | None]) -> _Figure | None:
    return max((figure for figure in figures if figure is not None), default=None)
