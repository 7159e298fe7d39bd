"""An assay's numbers of subjects, from columns of counts or of percentages. NaN marks an empty cell."""

import re

import numpy as np

from reweigh.arrays import Floats, Mask
from reweigh.errors import warn
from reweigh.model.response import checked_trials, read_counts
from reweigh.model.table import Table
from reweigh.reading.table import UserTable

IF_SURVIVORS = "For a column of survivors, give --unaffected in place of --trials."
_IF_PERCENT = "If the response is a percentage, add --in-percent, and give --trials the number really tested, not 100."
# In a heading. The sign after a number belongs to that number, as in "dead at 5% salinity".
_SAYS_PERCENT = re.compile(r"(?<![\d\s])\s*%|^\s*%|per ?cent|(?<![a-z])pct(?![a-z])", re.IGNORECASE)
_DECIMALS = re.compile(r"[^.,eE]*(?:[.,](\d*))?(?:[eE]([-+]?\d{1,3}))?")
# In percent: the error of a value that a computer worked out and did not round.
_ROUNDING_ERROR = 1e-9


def _values(table: UserTable, name: str) -> Floats:
    return table.frame[name].to_numpy(np.float64, na_value=np.nan)


def _require(table: UserTable, name: str, is_wrong: Mask, problem: str) -> None:
    if is_wrong.any():
        raise table.error(int(is_wrong.argmax()), name, problem)


def whole(table: UserTable, name: str) -> Floats:
    """A column of counts."""
    values = _values(table, name)
    rows = np.flatnonzero(~np.isnan(values))
    counts = np.full(len(values), np.nan)
    with table.locating_errors():
        counts[rows] = read_counts(name, values[rows], Table({}, rows))
    return counts


def trials(table: UserTable, given: str | int | None) -> Floats:
    checked_trials(given)
    return whole(table, given) if isinstance(given, str) else np.full(len(table.frame), float(given or 1))


def responses(table: UserTable, name: str, given: str | int | None, tested: Floats) -> Floats:
    """A column of counts out of `tested`, which --trials has `given`."""
    if table.frame[name].dtype == "category":
        is_word = table.used[name].where(lambda text: text and text.casefold() not in ("yes", "no", "true", "false"))
        _require(table, name, is_word, "but a response is a count, yes or no. Recode it, with 1 for the affected.")
    if _SAYS_PERCENT.search(name):
        raise table.error_in_header(name, f"{name!r} sounds like percentages. {_IF_PERCENT} Otherwise rename it.")
    values = _values(table, name)
    is_fraction = np.abs(values - np.rint(values)) > _ROUNDING_ERROR
    _require(table, name, is_fraction, f"but counts are whole numbers. {_IF_PERCENT}")
    counts = whole(table, name)
    if given is None:
        remedy = "Name the number tested with --trials, or the number of survivors with --unaffected."
        _require(table, name, counts > 1, f"but without --trials each row is one subject. {remedy} {_IF_PERCENT}")
    _require(table, name, counts > tested, f"which is more than were tested. {_IF_PERCENT} {IF_SURVIVORS}")
    sums = (counts + tested)[np.isfinite(counts + tested)]
    if isinstance(given, str) and len(np.unique(tested[np.isfinite(counts + tested)])) > 2 and (sums == sums[0]).all():
        problem = f"{given!r} and {name!r} add up to {sums[0]:g} in every row, so {given!r} is not the number tested."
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


def _are_shares(table: UserTable, names: list[str], values: Floats, decimals: Floats, tested: Floats) -> bool:
    """A cell that a spreadsheet shows as 25% holds 0.25."""
    if table.sheet.separator is not None or not 0 < np.nanmax(values, initial=0) <= 1:
        return False
    if any(text.endswith("%") for name in names for text in table.used[name].others):
        return False
    if not np.greater(*_candidates(values, decimals, tested)).any():
        row, column = np.argwhere(values > 0)[0].tolist()
        readings = f"which could be {values[row, column]:g}%, or {100 * values[row, column]:g}% in a percent format."
        raise table.error(row, names[column], f"{readings} Save the sheet as CSV, which shows the sign.")
    most = np.nanmax(values)
    warn(f"No response is above 1, so they are read as cells in a percent format: {most:g} is {100 * most:g}%.")
    return True


def from_percentages(table: UserTable, names: list[str], tested: Floats) -> Floats:
    """Rows x columns of the one count that rounds to each percentage, in the digits that it shows."""
    values = np.column_stack([_values(table, name) for name in names])
    decimals = np.column_stack([_decimals(table, name) for name in names])
    if _are_shares(table, names, values, decimals, tested[:, None]):
        values, decimals = 100 * values, decimals - 2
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
