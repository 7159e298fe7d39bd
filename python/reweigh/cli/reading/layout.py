"""Layouts that suit a reader's eye, but would give a wrong result if taken row by row."""

import re

import numpy as np

from reweigh.arrays import Floats
from reweigh.cli.reading.body import Column

_TOTAL = r"(grand |sub-? ?)?totals?|totale?|sum|summe|somme|suma|gesamt|totaal|итого|合计|合計|Σ"
_SUMMARY_WORD = re.compile(rf"({_TOTAL}|mean|average|avg|median|overall|mittelwert|moyenne) ?[:.]?", re.IGNORECASE)
_WITH_TOTAL = re.compile(rf".* ({_TOTAL}):?|({_TOTAL})[ :].*", re.IGNORECASE)
_REMEDY = "Delete that row: each row must be one observation."


def require_filled_down(column: Column) -> None:
    """Refuses a column whose value is written only on the first row of each block."""
    filled = column.where(list(map(bool, column.texts)))
    n_blocks = (filled[:-1] & ~filled[1:]).sum()
    if filled[0] and len(filled) > 2 and n_blocks >= 0.75 * filled.sum():
        raise column.error("", "as it is below most of its values. If the value above applies, fill it down.")


def require_no_summary_word(columns: list[Column]) -> None:
    """Refuses a last row that calls itself a total or a mean."""
    for column in columns:
        last = column.texts[column.codes[-1]]
        if len(column.codes) > 2 and _SUMMARY_WORD.fullmatch(last) and (column.codes == column.codes[-1]).sum() == 1:
            raise column.sheet.error(column.rows[-1], column.position, f"{last!r} marks a totals row. {_REMEDY}")


def _sums(values: Floats, first: int, row: int) -> int:
    """The number of columns in which `row` holds the sum of several rows, from `first` on."""
    above = np.nan_to_num(values[:, first:row])
    return int((np.isclose(above.sum(axis=1), values[:, row], 1e-9, 0) & ((above > 0).sum(axis=1) > 1)).sum())


def require_no_totals(columns: list[Column], numeric: list[Floats]) -> None:
    """Refuses a row that adds up those above. The less it calls itself a total, the more columns must add up."""
    if not numeric:
        return
    values, sheet, rows = np.array(numeric), columns[0].sheet, columns[0].rows
    for column in columns:
        marked = column.where(
            [bool(_SUMMARY_WORD.fullmatch(text) or _WITH_TOTAL.fullmatch(text)) for text in column.texts]
        )
        first = 0
        for row in np.flatnonzero(marked):
            text = column.texts[column.codes[row]]
            if row - first > 1 and _sums(values, first, row) >= (1 if _SUMMARY_WORD.fullmatch(text) else 2):
                raise sheet.error(rows[row], column.position, f"{text!r} marks a totals row. {_REMEDY}")
            first = row + 1
    if len(rows) > 4 and _sums(values, 0, len(rows) - 1) >= max(2, np.isfinite(values[:, -1]).sum()):
        raise sheet.error(rows[-1], None, f"it holds the sums of the rows above, like a totals row. {_REMEDY}")
