"""Tables that summarise draws."""

from collections.abc import Iterable
from functools import cache
from numbers import Real
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from reweigh import _core
from reweigh.arrays import Floats, Ints, require_room
from reweigh.errors import InputError
from reweigh.inference.posterior import Posterior, effective_size
from reweigh.results.moments import Withheld

# A large result in chunks. Each has some quantities' positions and a row for each of them, such as its draws.
Blocks: TypeAlias = Iterable[tuple[Ints, Floats]]

# The positions of a summary's columns.
_MEAN = 0
_SD = 1
_LOW = 2
_MEDIAN = 3
_HIGH = 4
_MCSE = 5
_ESS = 6
N_COLUMNS = 7
# The interval's lower end, the median and the upper end.
QUANTILES = slice(_LOW, _HIGH + 1)

_HEAVY_TAIL = (
    "Where a mean, sd or mcse is empty, the draws have so heavy a tail that it does not exist or cannot be estimated. "
    "Use the median and the interval. The ess there is the median's."
)
_FAILED_CHECKS = "Where mcse and ess are empty, the fit failed its checks, so the size of its errors is unknown."


def interval_ends(level: float) -> tuple[float, float]:
    """The probabilities at the ends of a central interval."""
    if not isinstance(level, Real) or not 0 < float(level) < 1:
        raise InputError(
            f"level is an interval's probability, such as 0.95, so it must lie between 0 and 1, not {level!r}."
        )
    return (1 - level) / 2, (1 + level) / 2


def describe(draws: Floats, posterior: Posterior, level: float, withheld: Withheld) -> Floats:
    """The rows of a summary table, from quantities x draws. What cannot be trusted is NaN."""
    draws = np.ascontiguousarray(draws)
    low, high = interval_ends(level)
    table = np.empty((len(draws), N_COLUMNS))
    table[:, _MEAN : _HIGH + 1] = _core.summarize(draws, [low, 0.5, high])
    with np.errstate(over="ignore"):
        table[:, _ESS] = effective_size(draws, posterior.sources, table[:, _SD] ** 2)
    if withheld.sd.any():
        # Without a variance the mean has no ESS. The median's is that of the share of draws below it.
        is_below = draws[withheld.sd] <= table[withheld.sd, _MEDIAN, None]
        table[withheld.sd, _ESS] = effective_size(is_below.astype(np.float64), posterior.sources)
        table[withheld.sd, _SD] = np.nan
        table[withheld.mean, _MEAN] = np.nan
    if not posterior.diagnostics.ok:
        table[:, _ESS] = np.nan
    table[:, _MCSE] = table[:, _SD] / np.sqrt(table[:, _ESS])
    return table


def reasons_for_gaps(table: pd.DataFrame) -> list[str]:
    """Why some cells of a summary are empty. Rows that are empty altogether are ignored."""
    has_numbers = ~np.isnan(table["50%"].to_numpy())
    reasons = {"sd": _HEAVY_TAIL, "ess": _FAILED_CHECKS}
    return [reason for column, reason in reasons.items() if np.isnan(table[column].to_numpy()[has_numbers]).any()]


def assembled(blocks: Blocks, count: int, width: int = N_COLUMNS) -> Floats:
    """All the chunks as one matrix of `count` rows."""
    matrix = np.empty((count, width))
    for positions, values in blocks:
        matrix[positions] = values
    return matrix


def gathered(blocks: Blocks, count: int, n_draws: int, what: str, remedy: str) -> Floats:
    """All the chunks as quantities x draws. A matrix past the limit is refused before any chunk is made."""
    require_room(n_draws, count, what, remedy)
    return assembled(blocks, count, n_draws)


@cache
def _headings(level: float) -> "pd.Index[str]":
    """The columns' names. They are cached because making an index is a sizeable part of a small fit's summary."""
    low, high = interval_ends(level)
    return pd.Index(["mean", "sd", f"{100 * low:.6g}%", "50%", f"{100 * high:.6g}%", "mcse", "ess"])


def as_table(rows: Floats, index: Any, level: float) -> pd.DataFrame:
    """Labels the rows that `describe` made.

    `mcse` is the Monte Carlo error of the mean, and `ess` the effective sample size that it implies.
    """
    return pd.DataFrame(rows, index=index, columns=_headings(level).copy(), copy=False)
