"""Tables that summarise draws."""

from collections.abc import Iterable
from functools import cache
from numbers import Real
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from reweigh import _core
from reweigh.arrays import Codes, Floats, Ints, require_room
from reweigh.errors import InputError
from reweigh.inference.posterior import effective_size

# Some quantities' positions, with a row for each, such as its draws.
Blocks: TypeAlias = Iterable[tuple[Ints, Floats]]
N_COLUMNS = 7
# Where a summary has the interval's lower end, the median and the upper end.
QUANTILES = slice(2, 5)


def interval_ends(level: float) -> tuple[float, float]:
    """The probabilities at the ends of a central interval."""
    if not isinstance(level, Real) or not 0 < float(level) < 1:
        raise InputError(
            f"level is an interval's probability, such as 0.95, so it must lie between 0 and 1, not {level!r}."
        )
    return (1 - level) / 2, (1 + level) / 2


def describe(draws: Floats, sources: Codes | None, level: float) -> Floats:
    """For quantities x draws, the rows of a summary table."""
    draws, (low, high) = np.ascontiguousarray(draws), interval_ends(level)
    table = np.empty((len(draws), N_COLUMNS))
    table[:, :5] = _core.summarize(draws, [low, 0.5, high])
    with np.errstate(over="ignore"):
        table[:, 6] = effective_size(draws, sources, table[:, 1] ** 2)
    table[:, 5] = table[:, 1] / np.sqrt(table[:, 6])
    return table


def assembled(blocks: Blocks, count: int, width: int = N_COLUMNS) -> Floats:
    matrix = np.empty((count, width))
    for positions, values in blocks:
        matrix[positions] = values
    return matrix


def gathered(blocks: Blocks, count: int, n_draws: int, what: str, remedy: str) -> Floats:
    """All the blocks as quantities x draws. A matrix past the limit is refused before any block is made."""
    require_room(n_draws, count, what, remedy)
    return assembled(blocks, count, n_draws)


@cache
def _headings(level: float) -> "pd.Index[str]":
    low, high = interval_ends(level)
    return pd.Index(["mean", "sd", f"{100 * low:.6g}%", "50%", f"{100 * high:.6g}%", "mcse", "ess"])


def as_table(rows: Floats, index: Any, level: float) -> pd.DataFrame:
    """`mcse` is the Monte Carlo error of the mean, and `ess` the effective sample size that it implies."""
    return pd.DataFrame(rows, index=index, columns=_headings(level).copy(), copy=False)
