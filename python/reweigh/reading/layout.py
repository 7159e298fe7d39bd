"""Layouts that suit a reader's eye, but would give a wrong result if taken row by row."""

import re
from itertools import pairwise

import numpy as np

from reweigh.arrays import Floats
from reweigh.reading.column import Column

_TOTAL = r"(grand |sub-? ?)?totals?|totale|sum|summe|somme|suma|gesamt|totaal|overall|итого|合计|合計|Σ"
_MEAN = r"mean|average|avg|mittelwert|moyenne"
_SUMMARY_WORD = re.compile(rf"({_TOTAL}|(?P<mean>{_MEAN})|median) ?[:.]?", re.IGNORECASE)
_WITH_TOTAL = re.compile(rf".* ({_TOTAL}):?|({_TOTAL})[ :].*", re.IGNORECASE)
_REMEDY = "Delete that row, or if it is an observation, move it to the top."
# How far a rounded mean may lie from the true one, as a share of its column's range.
_ROUNDING = 0.02


def require_filled_down(column: Column) -> None:
    """Refuses a column whose value is written only on the first row of each block."""
    filled = column.is_filled
    n_blocks = (filled[:-1] & ~filled[1:]).sum()
    if filled[0] and len(filled) > 2 and n_blocks >= 0.75 * filled.sum():
        raise column.error("", "as it is below most of its values. If the value above applies, fill it down.")


def require_own_heading(column: Column, columns: list[Column]) -> None:
    """Refuses a column whose heading also stands over the numbers to its right."""
    for other in (each for each in columns if each.position == column.position + 1 and not each.name):
        if np.isfinite(other.plain)[other.codes].mean() > 0.5:
            problem = f"the numbers beside {column.name!r} have no heading. Give each column its own, all in one row."
            remedy = "If they are tanks or times, then give --response for each, with --columns-are."
            raise other.sheet.error(other.rows[other.is_filled.argmax()], other.position, f"{problem} {remedy}")


def require_no_summary_word(columns: list[Column], known: set[str]) -> None:
    """Refuses a last row that calls itself a total or a mean, unless that is one of the `known` labels."""
    for column in columns:
        last = column.text_at(-1)
        is_unique = len(column.codes) > 2 and (column.codes == column.codes[-1]).sum() == 1
        if is_unique and _SUMMARY_WORD.fullmatch(last) and last not in known:
            raise column.sheet.error(column.rows[-1], column.position, f"{last!r} marks a totals row. {_REMEDY}")


def _n_sums(above: Floats, row: Floats) -> int:
    """The number of columns in which `row` holds the sum of several values `above`."""
    return int((np.isclose(np.nansum(above, axis=1), row, 1e-9, 0) & ((above > 0).sum(axis=1) > 1)).sum())


def _holds_means(above: Floats, row: Floats) -> bool:
    present = [(values[np.isfinite(values)], value) for values, value in zip(above, row, strict=True)]
    varying = [(values, value) for values, value in present if len(set(values)) > 2 and np.isfinite(value)]
    return bool(varying) and all(abs(values.mean() - value) <= _ROUNDING * np.ptp(values) for values, value in varying)


def _summarises(text: str, above: Floats, row: Floats) -> bool:
    """The less plainly `text` calls its row a total, the more columns must add up."""
    word = _SUMMARY_WORD.fullmatch(text)
    return _holds_means(above, row) if word and word["mean"] else _n_sums(above, row) >= (1 if word else 2)


def require_no_totals(columns: list[Column], numeric: list[Floats]) -> None:
    """Refuses a row that holds the sums or the means of the block above it."""
    if not numeric:
        return
    values, sheet, rows = np.array(numeric), columns[0].sheet, columns[0].rows
    for column in columns:
        is_marked = column.where(lambda text: _SUMMARY_WORD.fullmatch(text) or _WITH_TOTAL.fullmatch(text))
        marked = np.flatnonzero(is_marked).tolist()
        texts = {row: column.text_at(row) for row in marked}
        found = [
            row
            for before, row in pairwise([-1, *marked])
            if row - before > 2 and _summarises(texts[row], values[:, before + 1 : row], values[:, row])
        ]
        for row in found:
            # Among many rows with a true label such as "average", a few will match by chance.
            if 2 * len(found) >= (column.codes == column.codes[row]).sum():
                raise sheet.error(rows[row], column.position, f"{texts[row]!r} marks a totals row. {_REMEDY}")
    if len(rows) > 4 and _n_sums(values[:, :-1], values[:, -1]) >= max(2, np.isfinite(values[:, -1]).sum()):
        raise sheet.error(rows[-1], None, f"it holds the sums of the rows above, like a totals row. {_REMEDY}")
