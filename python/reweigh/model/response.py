"""Reading and checking a response and its trials."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from reweigh.arrays import Floats
from reweigh.data.labels import Labels
from reweigh.data.table import Table, finite_column
from reweigh.errors import whole_number
from reweigh.model.families.base import LARGEST_COUNT, Family, check_counts

# The words that a binary response may use. Of any other two, the success cannot be guessed, and a wrong guess would
# flip every sign.
OUTCOME_WORDS = {"yes": 1.0, "true": 1.0, "no": 0.0, "false": 0.0}
# A count this close to a whole number differs from it by rounding error, as 0.07 * 100 does from 7.
_ROUNDING_ERROR = 1e-9


def checked_trials(trials: str | int | None) -> str | int | None:
    """The `trials` argument, once it is known to be a column's name, a positive count or None."""
    if trials is None or isinstance(trials, str):
        return trials
    return whole_number("trials, if it is not the name of a column,", trials, 1, int(LARGEST_COUNT))


def _rounded(counts: Floats) -> Floats:
    """Removes rounding error, and leaves real fractions to be refused."""
    whole = np.rint(counts)
    return np.where(np.abs(counts - whole) < _ROUNDING_ERROR, whole, counts)


def read_counts(name: str, values: Any, table: Table) -> Floats:
    """A column of whole numbers from 0 up. Anything else is refused with its row."""
    counts = _rounded(finite_column(name, values, table))
    check_counts(counts, partial(table.require, name, counts))
    return counts


def _binary(name: str, labels: Labels, table: Table, remedy: str) -> Floats:
    """Reads labels that are numbers or outcome words as numbers, and refuses any others."""
    levels = [OUTCOME_WORDS.get(str(level).strip().casefold(), level) for level in labels.levels]
    numbers = Labels(labels.codes, levels).numbers()
    table.require(name, labels, ~np.isnan(numbers), f"but a binary response is 0/1, True/False or yes/no. {remedy}")
    return numbers


def read_response(
    name: str, values: Any, trials: Floats | None, family: Family, table: Table, remedy: Callable[[Labels], str]
) -> Floats:
    """The response as numbers that the family accepts.

    `remedy` gives the advice for a binary response whose labels are not outcome words.
    """
    if isinstance(values, Labels) and family.has_trials and (trials is None or trials.max() <= 1):
        labels = Labels.of(values)
        values = _binary(name, labels, table, remedy(labels))
    response = finite_column(name, values, table)
    response = _rounded(response) if family.is_count else np.ascontiguousarray(response)
    family.check(response, trials, partial(table.require, name, response))
    return response
