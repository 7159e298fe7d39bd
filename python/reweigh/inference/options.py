"""What the user asked of inference, and the methods that work on any target."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from reweigh import seeds
from reweigh.errors import InputError, require_choice, whole_number
from reweigh.inference.importance import grid, normal
from reweigh.inference.importance.adaptive import adaptive_importance
from reweigh.inference.importance.target import Target
from reweigh.inference.posterior import Gaussian, Posterior

METHODS = ("auto", "grid", "normal", "importance", "nuts")
FEWEST_DRAWS, MOST_DRAWS = 20, 10_000_000


@dataclass(frozen=True)
class Options:
    method: str = "auto"
    n_draws: int = 4000
    seed: int = 0
    proposal: str = "adaptive"
    axes: Mapping[str, Any] | None = None

    @classmethod
    def checked(
        cls, method: str, draws: int, seed: int | None, proposal: str, axes: Mapping[str, Any] | None
    ) -> "Options":
        require_choice("method", method, METHODS)
        require_choice("proposal", proposal, ("adaptive", "normal"))
        if axes is not None and method != "grid":
            raise InputError("axes= is for method='grid'.")
        if proposal == "normal" and method != "importance":
            raise InputError("proposal= is for method='importance'.")
        return cls(method, whole_number("draws", draws, FEWEST_DRAWS, MOST_DRAWS), seeds.resolve(seed), proposal, axes)

    @property
    def uses_normal(self) -> bool:
        return "normal" in (self.method, self.proposal)


def run_method(
    target: Target,
    laplace: Gaussian,
    options: Options,
    axes: grid.Axes | None,
    rng: np.random.Generator,
    steps: list[str],
) -> Posterior:
    if axes is not None:
        return grid.on_given_axes(target, laplace, axes.values, axes.place, axes.floors, options.n_draws, rng, steps)
    if options.method == "grid":
        return grid.on_own_axes(target, laplace, options.n_draws, rng, steps)
    if options.uses_normal:
        finish = normal.unweighted if options.method == "normal" else normal.reweighted
        return finish(normal.weigh_normal(target, laplace, options.n_draws, rng), target, laplace, rng, steps)
    return adaptive_importance(target, laplace, options.n_draws, rng, steps)


def recorded(posterior: Posterior, options: Options, steps: list[str]) -> Posterior:
    return replace(posterior, seed=options.seed, diagnostics=replace(posterior.diagnostics, steps=tuple(steps)))
