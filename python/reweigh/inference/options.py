"""What the user asked of inference."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from reweigh import seeds
from reweigh.errors import InputError, require_choice, whole_number
from reweigh.inference.findings import Step
from reweigh.inference.posterior import Posterior
from reweigh.inference.tunings import TUNINGS, Tuning

METHODS = ("auto", "grid", "normal", "importance", "nuts")
# Summaries and checks thin or split the draws, and need a few in every part.
FEWEST_DRAWS = 20
# This many take 80 MB a parameter, in each of several working copies.
MOST_DRAWS = 10_000_000


@dataclass(frozen=True)
class Options:
    method: str = "auto"
    n_draws: int = 4000
    seed: int = 0
    proposal: str = "adaptive"
    axes: Mapping[str, Any] | None = None
    tunings: tuple[Tuning, ...] = TUNINGS
    """What NUTS tries, in order. The first alone makes its short run."""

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
    def is_auto(self) -> bool:
        """Whether the draws must pass their checks, by any route. A method chosen by name returns what it got."""
        return self.method == "auto"

    @property
    def uses_normal(self) -> bool:
        """Whether the draws come from the plain normal approximation, reweighted or not."""
        return "normal" in (self.method, self.proposal)

    def accepts(self, posterior: Posterior) -> bool:
        return posterior.diagnostics.ok or not self.is_auto


def recorded(posterior: Posterior, options: Options, steps: list[Step]) -> Posterior:
    """The posterior with the seed and the steps that led to it."""
    return replace(posterior, seed=options.seed, diagnostics=replace(posterior.diagnostics, steps=tuple(steps)))
