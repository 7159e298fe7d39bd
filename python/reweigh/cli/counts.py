"""An assay's numbers of subjects, from columns of counts or of percentages. NaN marks an empty cell."""

import re

import numpy as np

from reweigh.arrays import Floats
from reweigh.data.table import Table
from reweigh.model.response import OUTCOME_WORDS, checked_trials, read_counts
from reweigh.reading.table import UserTable

IF_SURVIVORS = "For a column of survivors, give --unaffected in place of --trials."
_IF_PERCENT = "If the response is a percentage, add --in-percent, and give --trials the number really tested, not 100."
# Counts that differ by this much between rows show how they relate to another column's.
_TELLING_SPREAD = 4
_SAYS_ALIVE = re.compile(r"(n|no|num|number)?[ ._]*(a?live|living|surviv(ed|ing|ors?))", re.IGNORECASE)
# In a heading. The sign may belong to a number, as in "5%" and "dead at 5% salinity".
_SAYS_PERCENT = re.compile(r"(?<![\d\s])\s*%|[^\W\d].*%$|per ?cent|(?<![a-z])pct(?![a-z])", re.IGNORECASE)
_DECIMALS = re.compile(r"[^.,eE]*(?:[.,](\d*))?(?:[eE]([-+]?\d{1,3}))?")
# In percent: the error of a value that a computer worked out and did not round.
_ROUNDING_ERROR = 1e-9


def whole(table: UserTable, name: str) -> Floats:
    """A column of counts."""
    values = table.numbers(name)
    rows = np.flatnonzero(~np.isnan(values))
    counts = np.full(len(values), np.nan)
    with table.locating_errors():
        counts[rows] = read_counts(name, values[rows], Table({}, rows))
    return counts


def trials(table: UserTable, given: str | int | None) -> Floats:
    checked_trials(given)
    return whole(table, given) if isinstance(given, str) else np.full(len(table.frame), float(given or 1))


def of_subjects(table: UserTable, name: str) -> Floats:
    """A column that counts the affected or the unaffected."""
    if table.frame[name].dtype == "category":
        is_word = table.used[name].where(lambda text: text and text.casefold() not in OUTCOME_WORDS)
        table.refuse(name, is_word, "but a response is a count, yes or no. Recode it, with 1 for the affected.")
    if _SAYS_PERCENT.search(table.heading(name).strip()):
        raise table.error_in_header(name, f"{name!r} sounds like percentages. {_IF_PERCENT} Otherwise rename it.")
    table.refuse(name, table.among(name, table.sheet.percentages), f"in a percent format. {_IF_PERCENT}")
    values = table.numbers(name)
    is_fraction = np.abs(values - np.rint(values)) > _ROUNDING_ERROR
    table.refuse(name, is_fraction, f"but counts are whole numbers. {_IF_PERCENT}")
    return whole(table, name)


def _spread(values: Floats) -> float:
    present = values[np.isfinite(values)]
    return float(np.ptp(present)) if len(present) else 0.0


def unaffected(table: UserTable, name: str, affected: Floats) -> Floats:
    counts = of_subjects(table, name)
    if _spread(counts) == 0 and _spread(affected) >= _TELLING_SPREAD and not (affected > counts).any():
        problem = f"{name!r} is the same in every row, so it is the number tested. Give it as --trials."
        raise table.error_in_header(name, problem)
    return counts


def responses(table: UserTable, name: str, given: str | int | None, tested: Floats) -> Floats:
    """A column of counts out of `tested`, which --trials has `given`."""
    counts = of_subjects(table, name)
    if given is None:
        remedy = "Name the number tested with --trials, or the number of survivors with --unaffected."
        table.refuse(name, counts > 1, f"but without --trials each row is one subject. {remedy} {_IF_PERCENT}")
    table.refuse(name, counts > tested, f"which is more than were tested. {_IF_PERCENT} {IF_SURVIVORS}")
    # Survivors fall as the response rises, so their sum is much steadier than either.
    are_survivors = _spread(tested) >= _TELLING_SPREAD and _spread(tested + counts) <= _spread(tested) / 4
    if isinstance(given, str) and (are_survivors or (_SAYS_ALIVE.fullmatch(given) and _spread(tested) > 0)):
        problem = f"{given!r} seems to count the survivors, and not the number tested."
        raise table.error_in_header(given, f"{problem} {IF_SURVIVORS}")
    return counts


def _decimals(table: UserTable, name: str) -> Floats:
    """How many each cell shows."""
    column = table.used[name]
    matches = (_DECIMALS.match(text) for text in column.texts)
    shown: Floats = np.array([len(each[1] or "") - int(each[2] or 0) if each else 0 for each in matches], np.float64)
    return shown[column.codes]


def _candidates(percentages: Floats, decimals: Floats, tested: Floats) -> tuple[Floats, Floats]:
    """The least and the greatest count whose percentage rounds to each of these."""
    margin = 0.5 * 10 ** -np.maximum(decimals, 0) + _ROUNDING_ERROR
    least = np.maximum(np.ceil((percentages - margin) * tested / 100), 0)
    return least, np.minimum(np.floor((percentages + margin) * tested / 100), tested)


def _narrowed(percentages: Floats, decimals: Floats, tested: Floats) -> tuple[Floats, Floats]:
    """Programs drop a final zero, so 10 beside 10.4 is 10.0 where that leaves one count."""
    least, most = _candidates(percentages, decimals, tested)
    finest = _candidates(percentages, np.full_like(decimals, decimals.max()), tested)
    is_settled = (least < most) & (finest[0] == finest[1])
    return np.where(is_settled, finest[0], least), np.where(is_settled, finest[1], most)


def from_percentages(table: UserTable, names: list[str], tested: Floats) -> Floats:
    """Rows x columns of the one count that rounds to each percentage, in the digits that it shows."""
    values = np.column_stack([table.numbers(name) for name in names])
    decimals = np.column_stack([_decimals(table, name) for name in names])
    are_shares = np.column_stack([table.among(name, table.sheet.percentages) for name in names])
    values, decimals = np.where(are_shares, 100 * values, values), decimals - 2 * are_shares
    least, most = _narrowed(values, decimals, tested[:, None])
    for row, column in np.argwhere((least < most) | (least > most))[:1].tolist():
        low, high, count = least[row, column], most[row, column], tested[row]
        if low < high:
            problem = f"which {low:g} to {high:g} of {count:g} all round to. Write more digits, or give the counts."
        else:
            problem = (
                f"but no count out of {count:g} rounds to that percentage. Check --trials. If it is a mean of tanks, "
                "or is corrected for the controls, give the counts. If it is a proportion, multiply it by 100."
            )
        raise table.error(row, names[column], problem)
    return least
