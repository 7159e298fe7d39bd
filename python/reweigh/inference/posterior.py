"""What inference returns: equally weighted draws, and the evidence for trusting them."""

from dataclasses import dataclass, replace

import numpy as np

from reweigh import _core
from reweigh.arrays import Codes, Floats

N_CHAINS = 4


def ess_goal(n_draws: int) -> float:
    """The effective sample size that every parameter must reach."""
    return n_draws / 4


def working_goal(n_draws: int) -> float:
    """What a sampler aims for. With few draws that is more than the goal, because its checks need enough points."""
    return max(ess_goal(n_draws), 400)


@dataclass(frozen=True)
class Diagnostics:
    """A fit's checks. Those that its method does not have are None."""

    method: str
    ess: float
    """The least effective sample size of any parameter."""
    problems: tuple[str, ...] = ()
    """The checks that failed."""
    steps: tuple[str, ...] = ()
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
        checks = {"Pareto k {:.2f}": self.pareto_k, "R-hat {:.3f}": self.rhat, "{} divergences": self.divergences}
        figures = ", ".join(
            [f"ESS {self.ess:,.0f}", *(text.format(value) for text, value in checks.items() if value is not None)]
        )
        return f"reliable: {figures}" if self.ok else f"NOT RELIABLE: {'; '.join(self.problems)} ({figures})"


@dataclass(frozen=True)
class Gaussian:
    mean: Floats
    root: Floats
    """Any matrix with root root' = covariance."""

    @property
    def covariance(self) -> Floats:
        return self.root @ self.root.T


@dataclass(frozen=True)
class Estimate:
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
    diagnostics: Diagnostics
    log_marginal_likelihood: Estimate | None
    """None after NUTS, where it takes more work."""
    seed: int = 0
    log_density: Floats | None = None
    """Each point's log posterior density with the effects integrated out, where the method computed it."""
    n_nodes: int = 0
    """Quadrature nodes along each effect, where effects are integrated out and drawn on demand."""
    effects: list[Floats] | None = None
    """Where effects were sampled: for each factor, levels x width x draws, in the kernels' basis."""
    grid: GridMass | None = None

    def thinned(self, step: int) -> "Posterior":
        """Every `step`th draw, for work that needs few."""
        return replace(
            self,
            points=self.points[::step].copy(),
            parameters=self.parameters[:, ::step].copy(),
            sources=None if self.sources is None else self.sources[::step].copy(),
            log_density=None if self.log_density is None else self.log_density[::step],
            effects=self.effects and [each[..., ::step] for each in self.effects],
        )


def effective_size(draws: Floats, sources: Codes | None, variances: Floats | None = None) -> Floats:
    """The ESS of the mean of each row of quantities x draws. Copies of one proposal do not count as independent."""
    if sources is None:
        return _core.chain_diagnostics(draws, N_CHAINS)[:, 0]
    variances = draws.var(axis=1, ddof=1) if variances is None else variances
    errors = _core.variance_of_means(draws, sources)
    is_measurable = (errors > 0) & (errors < np.inf)
    by_counts = draws.shape[1] ** 2 / np.square(np.bincount(sources)).sum() if not is_measurable.all() else 0.0
    ess = np.full(len(draws), by_counts)
    np.divide(variances, errors, out=ess, where=is_measurable)
    return ess
