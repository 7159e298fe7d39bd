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

OUTCOME_WORDS = {"yes": 1.0, "true": 1.0, "no": 0.0, "false": 0.0}


def checked_trials(trials: str | int | None) -> str | int | None:
    if trials is None or isinstance(trials, str):
        return trials
    return whole_number("trials, if it is not the name of a column,", trials, 1, int(LARGEST_COUNT))


def _rounded(counts: Floats) -> Floats:
    """Removes rounding error, as in a count worked out as 0.07 * 100, and leaves real fractions to be refused."""
    whole = np.rint(counts)
    return np.where(np.abs(counts - whole) < 1e-9, whole, counts)


def read_counts(name: str, values: Any, table: Table) -> Floats:
    counts = _rounded(finite_column(name, values, table))
    check_counts(counts, partial(table.require, name, counts))
    return counts


def _binary(name: str, labels: Labels, table: Table, remedy: str) -> Floats:
    """Which of two other words is the success cannot be guessed, and a wrong guess flips every sign."""
    truths = Labels(labels.codes, [OUTCOME_WORDS.get(str(level).strip().casefold(), level) for level in labels.levels])
    numbers = truths.numbers()
    table.require(name, labels, ~np.isnan(numbers), f"but a binary response is 0/1, True/False or yes/no. {remedy}")
    return numbers


def read_response(
    name: str, values: Any, trials: Floats | None, family: Family, table: Table, remedy: Callable[[Labels], str]
) -> Floats:
    """`remedy` says what to do about a binary response in words other than yes and no."""
    if isinstance(values, Labels) and family.has_trials and (trials is None or trials.max() <= 1):
        labels = Labels.of(values)
        values = _binary(name, labels, table, remedy(labels))
    response = finite_column(name, values, table)
    response = _rounded(response) if family.is_count else np.ascontiguousarray(response)
    family.check(response, trials, partial(table.require, name, response))
    return response
