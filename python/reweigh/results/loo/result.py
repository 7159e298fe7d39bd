"""The result of leave-one-out cross-validation, with its verdict, printout and plot."""

import math
from dataclasses import dataclass
from enum import IntEnum
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from reweigh.arrays import Floats, Ints
from reweigh.results.display import Part, Printable, number
from reweigh.results.plots import checks, style
from reweigh.weights import k_threshold

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# The verdict names at most this many unreliable rows, so that it stays about a line long.
_MOST_NAMED = 20
# With this many draws the threshold for k has reached its ceiling, so more draws would not raise it.
_AMPLE_DRAWS = 4000


class Method(IntEnum):
    """How a row was left out. Arrays hold these as numbers."""

    REWEIGHTED = 0
    INTEGRATED = 1
    REFITTED = 2

    @property
    def label(self) -> str:
        return self.name.lower()


def error_of_sum(values: Floats) -> float:
    """The standard error of a sum of independent values."""
    return math.sqrt(len(values) * values.var(ddof=1)) if len(values) > 1 else math.inf


@dataclass(frozen=True, eq=False)
class Rows:
    """The rows that were scored."""

    response: Floats | None
    """None where only log likelihoods were given."""
    positions: Ints
    """Where each row stood in the data given."""
    n_given: int
    """The number of rows before any were dropped for missing values."""
    density_error: float | None = None
    """Where densities were scored: how far one may be from a whole number's probability, as a share of it."""


@dataclass(frozen=True, repr=False, eq=False)
class Loo(Printable):
    """How well a model predicts each row from the others. Arrays have an entry for each fitted row."""

    pointwise: Floats
    """Each row's log predictive density when it is left out."""
    pareto_k: Floats
    """The Pareto k of the weights behind that estimate. It is 0 for a row that was refitted."""
    pointwise_mcse: Floats
    p_loo: float
    """The effective number of parameters."""
    threshold: float
    """The largest k that is reliable with this many draws."""
    rows: Rows
    _methods: Ints
    _mcse: float
    notes: tuple[str, ...] = ()
    _is_fit_ok: bool = True

    @property
    def elpd_loo(self) -> float:
        return float(self.pointwise.sum())

    @property
    def se(self) -> float:
        """The standard error of `elpd_loo` over data sets."""
        return error_of_sum(self.pointwise)

    @property
    def unreliable(self) -> Ints:
        """The positions in the data of the rows whose k is too high."""
        return self.rows.positions[self.pareto_k > self.threshold]

    @property
    def ok(self) -> bool:
        """Whether the fit passed its checks, and no row is unreliable."""
        return self._is_fit_ok and len(self.unreliable) == 0

    @property
    def mcse(self) -> float | None:
        """The Monte Carlo error of `elpd_loo`. None unless the result is `ok`."""
        return self._mcse if self.ok else None

    def summary(self) -> pd.DataFrame:
        """One line a row, indexed by its position in the data."""
        labels = [each.label for each in Method]
        method = pd.Categorical(np.array(labels, dtype=object)[self._methods], labels)
        columns = {"elpd": self.pointwise, "mcse": self.pointwise_mcse, "pareto_k": self.pareto_k, "method": method}
        return pd.DataFrame(columns, self.rows.positions)

    def _verdict(self) -> str:
        if self.ok:
            return f"reliable: every Pareto k is at most {self.threshold:.2g}"
        if not self._is_fit_ok:
            return "NOT RELIABLE: the fit itself failed its checks. Fit it with method='auto'."
        rows = self.unreliable
        named = ", ".join(map(str, rows[:_MOST_NAMED]))
        if len(rows) > _MOST_NAMED:
            named += f" and {len(rows) - _MOST_NAMED:,} more"
        remedy = " More draws would raise that threshold." if self.threshold < k_threshold(_AMPLE_DRAWS) else ""
        noun = "rows" if len(rows) > 1 else "row"
        return f"NOT RELIABLE: Pareto k is above {self.threshold:.2g} in {noun} {named}.{remedy}"

    def _printout(self) -> list[Part]:
        error = "" if self.mcse is None else f", Monte Carlo error {self.mcse:.2g}"
        counts = {method.label: np.count_nonzero(self._methods == method) for method in Method}
        facts = {
            "elpd_loo": f"{number(self.elpd_loo, self.se)} (se {number(self.se)}{error})",
            "p_loo": number(self.p_loo),
            "Rows": ", ".join(f"{count:,} {label}" for label, count in counts.items() if count),
        }
        return ["Leave-one-out cross-validation", facts, *self.notes, self._verdict()]

    def plot(self, *, ax: "Axes | None" = None) -> "Axes":
        """Pareto k by row, coloured by how each row was left out."""
        ax = style.axes(ax)
        rows_by_method = {method.label: self._methods == method for method in Method}
        checks.pareto_k(ax, self.rows.positions, self.pareto_k, rows_by_method, self.threshold)
        return ax
