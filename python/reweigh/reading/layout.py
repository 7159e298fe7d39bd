"""Layouts that suit a reader's eye, but would give a wrong result if taken row by row."""

import re
from itertools import pairwise

import numpy as np

from reweigh.arrays import Floats
from reweigh.reading.column import Column

_TOTAL = r"(grand |sub-? ?)?totals?|totale|sum|summe|somme|suma|gesamt|totaal|overall|итого|合计|合計|Σ"
_MEAN = r"mean|average|avg|mittelwert|moyenne"
# A cell that is only such a word, as "Total:" is.
_SUMMARY_WORD = re.compile(rf"({_TOTAL}|(?P<mean>{_MEAN})|median) ?[:.]?", re.IGNORECASE)
# A cell that starts or ends with a word for a total, as "Strain A total" does.
_WITH_TOTAL = re.compile(rf".* ({_TOTAL}):?|({_TOTAL})[ :].*", re.IGNORECASE)
_REMEDY = "Delete that row, or if it is an observation, move it to the top."
# How far a rounded mean may lie from the true one, as a share of its column's range.
_MEAN_TOLERANCE = 0.02
# A sum is written with all its digits, so it is off only by floating-point error. This is relative to the sum.
_SUM_TOLERANCE = 1e-9
# A column is taken to label blocks if this share of its values have an empty cell below. It is less than 1 because a
# block may have a single row. A smaller share would refuse more columns that merely have many missing values.
_SHARE_ABOVE_GAPS = 0.75
# A last row is refused for its sums alone only in a table of at least this many rows. In a shorter one, the sums could
# more easily match by chance.
_FEWEST_ROWS_WITH_BARE_TOTAL = 5


def require_filled_down(column: Column) -> None:
    """Refuses a column whose value is written only on the first row of each block."""
    is_filled = column.is_filled
    n_above_gaps = (is_filled[:-1] & ~is_filled[1:]).sum()
    if is_filled[0] and len(is_filled) > 2 and n_above_gaps >= _SHARE_ABOVE_GAPS * is_filled.sum():
        raise column.error("", "as it is below most of its values. If the value above applies, fill it down.")


def require_own_heading(column: Column, columns: list[Column]) -> None:
    """Refuses a column whose heading also stands over the numbers to its right."""
    beside = next((other for other in columns if other.position == column.position + 1), None)
    if beside is None or beside.name:
        return
    is_mostly_numbers = np.isfinite(beside.plain)[beside.codes].mean() > 0.5
    if is_mostly_numbers:
        problem = f"the numbers beside {column.name!r} have no heading. Give each column its own, all in one row."
        remedy = "If they are tanks or times, then give --response for each, with --columns-are."
        raise beside.sheet.error(beside.rows[beside.is_filled.argmax()], beside.position, f"{problem} {remedy}")


def require_no_summary_word(columns: list[Column], known: set[str]) -> None:
    """Refuses a last row that calls itself a total or a mean, unless that is one of the `known` labels."""
    for column in columns:
        last = column.text_at(-1)
        is_unique = len(column.codes) > 2 and (column.codes == column.codes[-1]).sum() == 1
        if is_unique and _SUMMARY_WORD.fullmatch(last) and last not in known:
            raise column.sheet.error(column.rows[-1], column.position, f"{last!r} marks a totals row. {_REMEDY}")


def _n_sums(above: Floats, row: Floats) -> int:
    """The number of columns in which `row` holds the sum of several values `above`, which is columns x rows."""
    is_sum = np.isclose(np.nansum(above, axis=1), row, rtol=_SUM_TOLERANCE, atol=0)
    has_several_values = (above > 0).sum(axis=1) > 1
    return int((is_sum & has_several_values).sum())


def _holds_means(above: Floats, row: Floats) -> bool:
    """Whether `row` holds the mean of each column `above` that varies enough to tell, and there is such a column."""
    are_means = []
    for column, value in zip(above, row, strict=True):
        present = column[np.isfinite(column)]
        if len(set(present)) > 2 and np.isfinite(value):
            are_means.append(abs(present.mean() - value) <= _MEAN_TOLERANCE * np.ptp(present))
    return bool(are_means) and all(are_means)


def _summarises(label: str, above: Floats, row: Floats) -> bool:
    """Whether a row is the total or the mean that its `label` suggests."""
    word = _SUMMARY_WORD.fullmatch(label)
    if word and word["mean"]:
        return _holds_means(above, row)
    # The less plainly the label calls its row a total, the more columns must add up.
    return _n_sums(above, row) >= (1 if word else 2)


def _require_no_labelled_totals(column: Column, values: Floats) -> None:
    """Refuses a row that `column` calls a total or a mean, if it is that of the rows since the last such label."""
    is_labelled = column.where(lambda text: _SUMMARY_WORD.fullmatch(text) or _WITH_TOTAL.fullmatch(text))
    totals = []
    for previous, row in pairwise([-1, *np.flatnonzero(is_labelled).tolist()]):
        above = values[:, previous + 1 : row]
        if above.shape[1] >= 2 and _summarises(column.text_at(row), above, values[:, row]):
            totals.append(row)
    for row in totals:
        # Among many rows with a true label such as "average", a few will match by chance. So half must match.
        n_with_this_label = (column.codes == column.codes[row]).sum()
        if len(totals) >= n_with_this_label / 2:
            problem = f"{column.text_at(row)!r} marks a totals row. {_REMEDY}"
            raise column.sheet.error(column.rows[row], column.position, problem)


def _ends_in_bare_total(values: Floats) -> bool:
    """Whether the last row has at least two numbers, and each is the sum of its column."""
    if values.shape[1] < _FEWEST_ROWS_WITH_BARE_TOTAL:
        return False
    last = values[:, -1]
    n_numbers = int(np.isfinite(last).sum())
    return _n_sums(values[:, :-1], last) >= max(2, n_numbers)


def require_no_totals(columns: list[Column], numeric: list[Floats]) -> None:
    """Refuses a row that holds the sums or the means of the rows above it, in the `numeric` columns that were read."""
    if not numeric:
        return
    values = np.array(numeric)
    for column in columns:
        _require_no_labelled_totals(column, values)
    if _ends_in_bare_total(values):
        problem = f"it holds the sums of the rows above, like a totals row. {_REMEDY}"
        raise columns[0].sheet.error(columns[0].rows[-1], None, problem)
