"""Sampling with enough quadrature nodes. Only the draws can show that, so they are checked, and drawn again if not."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from reweigh.inference.findings import Problem, ProblemKind, Step, StepKind
from reweigh.inference.posterior import Estimate, Posterior
from reweigh.inference.quadrature import rules

# The rule is checked at this many draws, which gives the sd of its error to about a tenth.
N_CHECKS = 48


class Checked(NamedTuple):
    """Draws, and what the check of their rule found."""

    posterior: Posterior
    choice: rules.Choice | None
    """None if the rule was not checked."""

    def judged(self, tolerance: float) -> Posterior:
        """The draws with the check on their record. An error whose sd is beyond `tolerance` is a problem."""
        posterior, choice = self
        if choice is None:
            return posterior
        if not choice.spread <= tolerance:
            posterior = posterior.with_problem(Problem.of(ProblemKind.QUADRATURE_ERROR, error=choice.spread))
        marginal = posterior.log_marginal_likelihood
        if marginal is not None:
            shift_error = choice.spread / math.sqrt(N_CHECKS)
            marginal = Estimate(marginal.value + choice.shift, math.hypot(marginal.mcse, shift_error))
        diagnostics = replace(posterior.diagnostics, quadrature_error=choice.spread)
        return replace(posterior, diagnostics=diagnostics, n_nodes=choice.n_nodes, log_marginal_likelihood=marginal)


def with_enough_nodes(
    sample: Callable[[int], Posterior],
    check: Callable[[Posterior, int], rules.Choice | None],
    n_nodes: int,
    width: int,
    steps: list[Step],
) -> Checked:
    """Samples with `n_nodes`, and again with more for as long as the check asks for more.

    `sample` takes a count of nodes. `check` takes its draws and that count, and gives the fewest nodes from there up
    that those draws need, as `Probes.fewest_nodes` does. It gives None for draws that need no check, or deserve none.
    """
    while True:
        posterior = sample(n_nodes)
        choice = check(posterior, n_nodes)
        if choice is None or choice.n_nodes == n_nodes:
            return Checked(posterior, choice)
        steps.append(Step.of(StepKind.ADDED_NODES))
        # More than these draws need, so that the next draws seldom ask for more again.
        n_nodes = min(rules.finer(choice.n_nodes, width), rules.MOST_NODES[width])
