"""Draws of named parameters with their checks: all that a user's own density gives, and the core of a fit."""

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
from reweigh.results.plots.smoothing import density_surface, grid_surface, normal_surface
from reweigh.results.summary import as_table, describe, reasons_for_gaps

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_MARGINALS, MOST_PAIRED = 40, 8


@dataclass(frozen=True)
class Laplace:
    """The normal approximation that a fit started from. Scales appear as their unconstrained coordinates."""

    mode: "pd.Series[float]"
    covariance: pd.DataFrame


class Approximation(Printable):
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

    def _tails(self) -> list[Tail]:
        return [UNKNOWN] * len(self.names)

    def _described(self, level: float) -> Floats:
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

    def _chosen(self, names: str | Sequence[str] | None, most: int) -> tuple[list[str], Floats]:
        """Some parameters with their draws. By default, as many as fit, from both ends so that the scales show."""
        if names is None:
            names = self.names if len(self.names) <= most else self.names[: most // 2] + self.names[-most // 2 :]
        names = [names] if isinstance(names, str) else list(names)
        for name in names:
            if name not in self.names:
                raise InputError(f"There is no parameter {name!r}. {suggestion(name, self.names)}")
        if not 0 < len(names) <= most:
            raise InputError(f"This plot takes 1 to {most} parameters, not {len(names)}.")
        return names, self._posterior.parameters[[self.names.index(name) for name in names]]

    def plot(self, names: str | Sequence[str] | None = None, *, level: float = 0.95, ax: Any = None) -> style.AxesArray:
        """Each parameter's density, with its median and central interval. `ax` and the result hold an Axes for each."""
        return plots.marginals(*self._chosen(names, MOST_MARGINALS), level, ax)

    def plot_pairs(self, names: Sequence[str] | None = None, *, level: float = 0.95, ax: Any = None) -> style.AxesArray:
        """A square of panels: marginals on the diagonal, draws below it and contours above."""
        return plots.pairs(*self._chosen(names, MOST_PAIRED), level, ax)

    def plot_draws(self, x: str, y: str, *, ax: "Axes | None" = None) -> "Axes":
        """The draws of two parameters."""
        draws, ax = self._chosen([x, y], 2)[1], style.axes(ax)
        plots.scatter(ax, *draws)
        style.label(ax, x, y)
        return ax

    def plot_density(self, x: str, y: str, *, ax: "Axes | None" = None) -> "Axes":
        """The joint density of two parameters, with contours that enclose stated shares of it.

        It is exact for a grid on given axes and for the normal approximation. Otherwise it smooths the draws.
        """
        draws, grid, normal = self._chosen([x, y], 2)[1], self._posterior.grid, self.laplace
        if x == y:
            raise InputError(f"A joint density needs two different parameters. For {x!r} alone, use plot({x!r}).")
        if grid is not None:
            surface = grid_surface(grid, self.names.index(x), self.names.index(y))
        elif self.diagnostics.method == "normal" and self._posterior.effects is None and {x, y} <= {*normal.mode.index}:
            surface = normal_surface(np.array(normal.mode[[x, y]]), np.array(normal.covariance.loc[[x, y], [x, y]]))
        else:
            surface = density_surface(*draws)
        ax = style.axes(ax)
        plots.contours(ax, surface)
        style.label(ax, x, y)
        return ax
