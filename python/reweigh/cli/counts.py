"""An assay's numbers of subjects, from columns of counts or of percentages. NaN marks an empty cell."""

import re
from typing import NamedTuple

import numpy as np

from reweigh.arrays import Floats
from reweigh.data.table import Table
from reweigh.model.response import OUTCOME_WORDS, checked_trials, read_counts
from reweigh.reading.table import UserTable

IF_SURVIVORS = "For a column of survivors, give --unaffected in place of --trials."
_IF_PERCENT = "If the response is a percentage, add --in-percent, and give --trials the number really tested, not 100."
# A column shows how it relates to another only if its counts range over at least this much. With a smaller range,
# totals can mirror a few deaths by chance.
_TELLING_SPREAD = 4
# Survivors fall as the response rises, so the sum of the two is much steadier than either. A column is taken for
# survivors if that sum ranges over at most this share of the column's own range.
_STEADY_SHARE = 0.25
# Headings such as "alive", "No. surviving" and "n_live".
_SAYS_ALIVE = re.compile(r"(n|no|num|number)?[ ._]*(a?live|living|surviv(ed|ing|ors?))", re.IGNORECASE)
# Headings such as "% dead", "Mort48%" and "pct_dead". In "5%" and "dead at 5% salinity", the sign belongs to a number.
_SAYS_PERCENT = re.compile(r"(?<![\d\s])\s*%|[^\W\d].*%$|per ?cent|(?<![a-z])pct(?![a-z])", re.IGNORECASE)
# This matches the start of any text, and finds a number's digits after the decimal mark and its exponent.
_DECIMALS = re.compile(r"[^.,eE]*(?:[.,](?P<digits>\d*))?(?:[eE](?P<exponent>[-+]?\d{1,3}))?")
# A count or a percentage that a computer worked out, and did not round, may be off by this much.
_ROUNDING_ERROR = 1e-9


def _whole_numbers(table: UserTable, name: str) -> Floats:
    """Reads a column that must hold counts, by the library's own rules."""
    values = table.numbers(name)
    rows = np.flatnonzero(~np.isnan(values))
    counts = np.full(len(values), np.nan)
    with table.locating_errors():
        counts[rows] = read_counts(name, values[rows], Table({}, rows))
    return counts


def trials(table: UserTable, given: str | int | None) -> Floats:
    """The number tested in each row. --trials is `given` as a column, as one number, or not at all."""
    checked_trials(given)
    return _whole_numbers(table, given) if isinstance(given, str) else np.full(len(table.frame), float(given or 1))


def of_subjects(table: UserTable, name: str) -> Floats:
    """Reads a column that counts the affected or the unaffected, and refuses words and percentages."""
    if table.frame[name].dtype == "category":
        is_word = table.used[name].where(lambda text: text and text.casefold() not in OUTCOME_WORDS)
        table.refuse(name, is_word, "but a response is a count, yes or no. Recode it, with 1 for the affected.")
    if _SAYS_PERCENT.search(table.heading(name).strip()):
        raise table.error_in_header(name, f"{name!r} sounds like percentages. {_IF_PERCENT} Otherwise rename it.")
    table.refuse(name, table.among(name, table.sheet.percentages), f"in a percent format. {_IF_PERCENT}")
    values = table.numbers(name)
    is_fraction = np.abs(values - np.rint(values)) > _ROUNDING_ERROR
    table.refuse(name, is_fraction, f"but counts are whole numbers. {_IF_PERCENT}")
    return _whole_numbers(table, name)


def _spread(values: Floats) -> float:
    """The range of the values that are present."""
    present = values[np.isfinite(values)]
    return float(np.ptp(present)) if len(present) else 0.0


def unaffected(table: UserTable, name: str, affected: Floats) -> Floats:
    """Reads the column of --unaffected, and refuses one that seems to hold the number tested."""
    counts = of_subjects(table, name)
    if _spread(counts) == 0 and _spread(affected) >= _TELLING_SPREAD and not (affected > counts).any():
        problem = f"{name!r} is the same in every row, so it is the number tested. Give it as --trials."
        raise table.error_in_header(name, problem)
    return counts


def _seem_to_be_survivors(heading: str, tested: Floats, responded: Floats) -> bool:
    """Whether the column that was given as the number `tested` holds survivors, by its values or its heading."""
    spread = _spread(tested)
    if spread >= _TELLING_SPREAD and _spread(tested + responded) <= _STEADY_SHARE * spread:
        return True
    # A column named "alive" that never changes may count those that were alive at the start.
    return spread > 0 and bool(_SAYS_ALIVE.fullmatch(heading))


def responses(table: UserTable, name: str, given: str | int | None, tested: Floats) -> Floats:
    """Reads a column of the numbers that responded, out of those `tested`. `given` is the value of --trials."""
    counts = of_subjects(table, name)
    if given is None:
        remedy = "Name the number tested with --trials, or the number of survivors with --unaffected."
        table.refuse(name, counts > 1, f"but without --trials each row is one subject. {remedy} {_IF_PERCENT}")
    table.refuse(name, counts > tested, f"which is more than were tested. {_IF_PERCENT} {IF_SURVIVORS}")
    if isinstance(given, str) and _seem_to_be_survivors(given, tested, counts):
        problem = f"{given!r} seems to count the survivors, and not the number tested."
        raise table.error_in_header(given, f"{problem} {IF_SURVIVORS}")
    return counts


def _decimals_in(text: str) -> int:
    """The number of decimal places that a text shows: 2 for both 0.25 and 2.5e-1."""
    match = _DECIMALS.match(text)
    assert match is not None
    return len(match["digits"] or "") - int(match["exponent"] or 0)


def _decimals(table: UserTable, name: str) -> Floats:
    """The number of decimal places that each cell of a column shows."""
    column = table.used[name]
    by_text: Floats = np.array([_decimals_in(text) for text in column.texts], np.float64)
    return by_text[column.codes]


class _Candidates(NamedTuple):
    """For each percentage, the range of the counts that round to it. If no count does, `least` exceeds `most`."""

    least: Floats
    most: Floats


def _candidates(percentages: Floats, decimals: Floats, tested: Floats) -> _Candidates:
    margin = 0.5 * 10 ** -np.maximum(decimals, 0) + _ROUNDING_ERROR
    least = np.ceil((percentages - margin) * tested / 100)
    most = np.floor((percentages + margin) * tested / 100)
    return _Candidates(np.maximum(least, 0), np.minimum(most, tested))


def _narrowed_candidates(percentages: Floats, decimals: Floats, tested: Floats) -> _Candidates:
    """The candidates, narrowed where the most decimal places that any cell shows would leave exactly one.

    Programs drop a final zero, so 10 beside 10.4 is likely to mean 10.0.
    """
    as_shown = _candidates(percentages, decimals, tested)
    finest = _candidates(percentages, np.full_like(decimals, decimals.max()), tested)
    is_settled = (as_shown.least < as_shown.most) & (finest.least == finest.most)
    return _Candidates(
        least=np.where(is_settled, finest.least, as_shown.least),
        most=np.where(is_settled, finest.most, as_shown.most),
    )


def _why_no_single_count(least: float, most: float, tested: float) -> str:
    if least < most:
        return f"which {least:g} to {most:g} of {tested:g} all round to. Write more digits, or give the counts."
    return (
        f"but no count out of {tested:g} rounds to that percentage. Check --trials. If it is a mean of tanks, "
        "or is corrected for the controls, give the counts. If it is a proportion, multiply it by 100."
    )


def from_percentages(table: UserTable, names: list[str], tested: Floats) -> Floats:
    """Turns columns of percentages into counts. Exactly one count must round to each, in the digits that it shows."""
    values = np.column_stack([table.numbers(name) for name in names])
    decimals = np.column_stack([_decimals(table, name) for name in names])
    # A cell in a percent format holds 0.125 for 12.5%, which has two decimal places fewer.
    are_shares = np.column_stack([table.among(name, table.sheet.percentages) for name in names])
    percentages = np.where(are_shares, 100 * values, values)
    decimals = np.where(are_shares, decimals - 2, decimals)

    least, most = _narrowed_candidates(percentages, decimals, tested[:, None])
    # Unlike !=, these comparisons are false for an empty cell's NaN.
    is_unsettled = (least < most) | (least > most)
    if is_unsettled.any():
        row, column = np.argwhere(is_unsettled)[0].tolist()
        raise table.error(row, names[column], _why_no_single_count(least[row, column], most[row, column], tested[row]))
    return least
