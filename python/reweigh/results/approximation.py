"""Draws of named parameters, with their checks. `reweigh.approximate` returns this, and a `Fit` builds on it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from reweigh.arrays import Floats
from reweigh.errors import InputError, suggestion
from reweigh.inference.posterior import Diagnostics, Estimate, Posterior
from reweigh.results.display import Part, Printable
from reweigh.results.moments import UNKNOWN, Tail, withheld
from reweigh.results.plots import draws as plots
from reweigh.results.plots import style
from reweigh.results.plots.smoothing import Surface, density_surface, grid_surface, normal_surface
from reweigh.results.summary import as_table, describe, reasons_for_gaps

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Each parameter gets a panel. More of them would make a figure that is slow to draw and hard to read.
_MOST_MARGINALS = 40
# The number of panels is the square of this.
_MOST_PAIRED = 8


@dataclass(frozen=True)
class Laplace:
    """The normal approximation that a fit started from. Scales appear as their unconstrained coordinates."""

    mode: "pd.Series[float]"
    covariance: pd.DataFrame


class Approximation(Printable):
    """A posterior as equally weighted draws."""

    def __init__(self, names: list[str], posterior: Posterior) -> None:
        self.names = names
        self._posterior = posterior

    @property
    def draws(self) -> pd.DataFrame:
        """Draws x parameters."""
        return pd.DataFrame(self._posterior.parameters.T, columns=self.names, copy=True)

    @property
    def diagnostics(self) -> Diagnostics:
        return self._posterior.diagnostics

    @property
    def seed(self) -> int:
        """The seed that gives these draws again. If the caller gave none, it is the one that was chosen."""
        return self._posterior.seed

    @property
    def laplace(self) -> Laplace:
        normal = self._posterior.laplace
        return Laplace(pd.Series(normal.mean, self.names), pd.DataFrame(normal.covariance, self.names, self.names))

    @property
    def _marginal(self) -> Estimate:
        """The log marginal likelihood. Every method for a user's own density estimates it."""
        assert self._posterior.log_marginal_likelihood is not None
        return self._posterior.log_marginal_likelihood

    @property
    def log_marginal_likelihood(self) -> float:
        """The log of the density's integral. A flat prior counts as having density 1."""
        return self._marginal.value

    @property
    def log_marginal_likelihood_mcse(self) -> float:
        """The Monte Carlo error of `log_marginal_likelihood`."""
        return self._marginal.mcse

    def _tails(self) -> list[Tail]:
        """What theory says of each parameter's tail. Of a user's own density it says nothing."""
        return [UNKNOWN] * len(self.names)

    def _described(self, level: float) -> Floats:
        """The parameters' rows of a summary."""
        draws = self._posterior.parameters
        return describe(draws, self._posterior, level, withheld(draws, self._tails()))

    def summary(self, *, level: float = 0.95) -> pd.DataFrame:
        """Each parameter's mean, sd, median, central interval, Monte Carlo error of the mean and ESS.

        A mean, sd or error that a heavy tail makes meaningless is NaN. So are all errors and ESS after failed checks.
        """
        return as_table(self._described(level), self.names, level)

    def _verdict(self) -> str:
        return f"{len(self._posterior.points):,} draws by method {self.diagnostics.method!r}, {self.diagnostics}"

    def _printout(self) -> list[Part]:
        table = self.summary()
        return ["Approximation to a log density", table, *reasons_for_gaps(table), self._verdict()]

    def _names_to_plot(self, names: str | Sequence[str] | None, most: int) -> list[str]:
        """The user's choice of parameters, checked. The default is all of them, or as many as the plot takes."""
        if names is None:
            # Taking from both ends shows some scales as well as some coefficients.
            names = self.names if len(self.names) <= most else self.names[: most // 2] + self.names[-most // 2 :]
        names = [names] if isinstance(names, str) else list(names)
        self._require_known(names)
        if not 0 < len(names) <= most:
            raise InputError(f"This plot takes 1 to {most} parameters, not {len(names)}.")
        return names

    def _require_known(self, names: list[str]) -> None:
        unknown = [name for name in names if name not in self.names]
        if unknown:
            raise InputError(f"There is no parameter {unknown[0]!r}. {suggestion(unknown[0], self.names)}")

    def _draws_of(self, names: list[str]) -> Floats:
        """These parameters x draws."""
        return self._posterior.parameters[[self.names.index(name) for name in names]]

    def plot(self, names: str | Sequence[str] | None = None, *, level: float = 0.95, ax: Any = None) -> style.AxesArray:
        """Each parameter's density, with its median and central interval. `ax` and the result hold an Axes for each."""
        chosen = self._names_to_plot(names, _MOST_MARGINALS)
        return plots.marginals(chosen, self._draws_of(chosen), level, ax)

    def plot_pairs(self, names: Sequence[str] | None = None, *, level: float = 0.95, ax: Any = None) -> style.AxesArray:
        """A square of panels: marginals on the diagonal, draws below it and contours above."""
        chosen = self._names_to_plot(names, _MOST_PAIRED)
        return plots.pairs(chosen, self._draws_of(chosen), level, ax)

    def plot_draws(self, x: str, y: str, *, ax: "Axes | None" = None) -> "Axes":
        """The draws of two parameters."""
        self._require_known([x, y])
        ax = style.axes(ax)
        plots.scatter(ax, *self._draws_of([x, y]))
        style.label(ax, x, y)
        return ax

    def _surface(self, x: str, y: str) -> Surface:
        """The joint density of two parameters, from the most exact source that there is."""
        if self._posterior.grid is not None:
            return grid_surface(self._posterior.grid, self.names.index(x), self.names.index(y))
        pair = [x, y]
        if self.diagnostics.method == "normal" and self._posterior.effects is None:
            normal = self.laplace
            # A scale is normal only in its coordinate, which `laplace` lists under another name.
            if x in normal.mode.index and y in normal.mode.index:
                return normal_surface(np.array(normal.mode[pair]), np.array(normal.covariance.loc[pair, pair]))
        return density_surface(*self._draws_of(pair))

    def plot_density(self, x: str, y: str, *, ax: "Axes | None" = None) -> "Axes":
        """The joint density of two parameters, with contours that enclose stated shares of it.

        It is exact for a grid on given axes and for the normal approximation. Otherwise it smooths the draws.
        """
        self._require_known([x, y])
        if x == y:
            raise InputError(f"A joint density needs two different parameters. For {x!r} alone, use plot({x!r}).")
        surface = self._surface(x, y)
        ax = style.axes(ax)
        plots.contours(ax, surface)
        style.label(ax, x, y)
        return ax
