"""Draws of named parameters with their checks: all that a user's own density gives, and the core of a fit."""

from dataclasses import dataclass

import pandas as pd

from reweigh.inference.posterior import Diagnostics, Estimate, Posterior
from reweigh.results.summary import as_table, describe


@dataclass(frozen=True)
class Laplace:
    """The normal approximation that a fit started from. Scales appear as their unconstrained coordinates."""

    mode: "pd.Series[float]"
    covariance: pd.DataFrame


class Approximation:
    """A posterior as equally weighted draws."""

    def __init__(self, names: list[str], posterior: Posterior) -> None:
        self.names, self._posterior = names, posterior

    @property
    def draws(self) -> pd.DataFrame:
        """Draws x parameters."""
        return pd.DataFrame(self._posterior.parameters.T, columns=self.names, copy=True)

    @property
    def diagnostics(self) -> Diagnostics:
        return self._posterior.diagnostics

    @property
    def seed(self) -> int:
        """The seed that gives these draws again, also where none was given."""
        return self._posterior.seed

    @property
    def laplace(self) -> Laplace:
        normal = self._posterior.laplace
        return Laplace(pd.Series(normal.mean, self.names), pd.DataFrame(normal.covariance, self.names, self.names))

    @property
    def _marginal(self) -> Estimate:
        assert self._posterior.log_marginal_likelihood is not None
        return self._posterior.log_marginal_likelihood

    @property
    def log_marginal_likelihood(self) -> float:
        """The log of the density's integral. A flat prior counts as having density 1."""
        return self._marginal.value

    @property
    def log_marginal_likelihood_mcse(self) -> float:
        """Its Monte Carlo error."""
        return self._marginal.mcse

    def summary(self, *, level: float = 0.95) -> pd.DataFrame:
        """Each parameter's mean, sd, median, central interval, Monte Carlo error of the mean and ESS."""
        return as_table(describe(self._posterior.parameters, self._posterior.sources, level), self.names, level)
