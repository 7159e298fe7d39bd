"""What inference returns: equally weighted draws, and the evidence for trusting them."""

from dataclasses import dataclass, replace

import numpy as np

from reweigh import _core
from reweigh.arrays import Codes, Floats
from reweigh.inference.findings import Problem, Step

# Draws from NUTS are checked and exported as this many chains, each of which joins several of the sampler's own.
N_CHAINS = 4
# The checks need about this many effective draws, so samplers work to it however few draws are asked for.
_LEAST_WORKING_ESS = 400


def ess_goal(n_draws: int) -> float:
    """The effective sample size that every parameter must reach."""
    return n_draws / 4


def working_goal(n_draws: int) -> float:
    """The effective sample size that a sampler aims for. With few draws that is more than the goal."""
    return max(ess_goal(n_draws), _LEAST_WORKING_ESS)


@dataclass(frozen=True)
class Diagnostics:
    """A fit's checks. Those that its method does not have are None."""

    method: str
    ess: float
    """The least effective sample size of any parameter."""
    problems: tuple[Problem, ...] = ()
    """The checks that failed."""
    steps: tuple[Step, ...] = ()
    """What was tried, and why it was left."""
    pareto_k: float | None = None
    quadrature_error: float | None = None
    """How much more nodes would change the log density, as an sd over the draws."""
    rhat: float | None = None
    divergences: int | None = None

    @property
    def ok(self) -> bool:
        return not self.problems

    def __str__(self) -> str:
        figures = f"ESS {self.ess:,.0f}"
        if self.pareto_k is not None:
            figures += f", Pareto k {self.pareto_k:.2f}"
        if self.rhat is not None:
            figures += f", R-hat {self.rhat:.3f}"
        if self.divergences is not None:
            figures += f", {self.divergences} divergences"
        if self.ok:
            return f"reliable: {figures}"
        return f"NOT RELIABLE: {'; '.join(self.problems)} ({figures})"


@dataclass(frozen=True)
class Gaussian:
    """A multivariate normal distribution."""

    mean: Floats
    root: Floats
    """Any matrix with root root' = covariance."""

    @property
    def covariance(self) -> Floats:
        return self.root @ self.root.T


@dataclass(frozen=True)
class Estimate:
    """A number with its Monte Carlo standard error."""

    value: float
    mcse: float


@dataclass(frozen=True)
class GridMass:
    """The posterior on a grid whose axes are the named parameters."""

    axes: list[Floats]
    density: Floats


@dataclass(frozen=True)
class Posterior:
    points: Floats
    """Draws x unconstrained coordinates."""
    parameters: Floats
    """Named parameters x draws."""
    sources: Codes | None
    """The proposal that each draw is a copy of. None if the draws lie chain after chain."""
    laplace: Gaussian
    """The normal approximation that the route started from."""
    diagnostics: Diagnostics
    log_marginal_likelihood: Estimate | None
    """None after NUTS, where it takes more work."""
    seed: int = 0
    log_density: Floats | None = None
    """Each point's log posterior density with the effects integrated out, where the method computed it."""
    n_nodes: int = 0
    """Quadrature nodes along each effect, where effects are integrated out and drawn on demand."""
    effects: list[Floats] | None = None
    """Where effects were sampled: for each term, levels x width x draws, in the kernels' basis."""
    grid: GridMass | None = None

    @property
    def is_from_chains(self) -> bool:
        return self.sources is None

    def with_problem(self, problem: Problem) -> "Posterior":
        diagnostics = replace(self.diagnostics, problems=(*self.diagnostics.problems, problem))
        return replace(self, diagnostics=diagnostics)

    def thinned(self, step: int) -> "Posterior":
        """Every `step`th draw, for work that needs few."""
        return replace(
            self,
            points=self.points[::step].copy(),
            parameters=self.parameters[:, ::step].copy(),
            sources=None if self.sources is None else self.sources[::step].copy(),
            log_density=None if self.log_density is None else self.log_density[::step],
            effects=None if self.effects is None else [each[..., ::step] for each in self.effects],
        )


def effective_size(draws: Floats, sources: Codes | None, variances: Floats | None = None) -> Floats:
    """The ESS of the mean of each row of quantities x draws. Copies of one proposal do not count as independent."""
    if sources is None:
        return _core.chain_diagnostics(draws, N_CHAINS)[:, 0]
    if variances is None:
        centred = draws - draws.mean(axis=1, keepdims=True)
        variances = np.einsum("qd,qd->q", centred, centred) / (draws.shape[1] - 1)
    variances_of_means = _core.variance_of_means(draws, sources)
    is_measurable = (variances_of_means > 0) & (variances_of_means < np.inf)
    if is_measurable.all():
        return variances / variances_of_means
    # A quantity that is constant, or that overflows, gets the ESS that the numbers of copies alone imply.
    ess = np.full(len(draws), draws.shape[1] ** 2 / np.square(np.bincount(sources)).sum())
    np.divide(variances, variances_of_means, out=ess, where=is_measurable)
    return ess
