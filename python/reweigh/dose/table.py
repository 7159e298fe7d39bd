"""From the user's table to assays."""

import math
from typing import Any

import numpy as np

from reweigh.arrays import Floats, Ints, Mask
from reweigh.batch.by import Groups
from reweigh.data.labels import Labels
from reweigh.data.table import LARGEST_NUMBER, Table, finite_column, rows_to_fit
from reweigh.dose.assay import Assay
from reweigh.dose.assays import Assays
from reweigh.dose.layout import Layout
from reweigh.errors import InputError, Message, Place, warn
from reweigh.formula.grouping import combine
from reweigh.model.families.binomial import Binomial
from reweigh.model.response import read_counts, read_response

_RECODE = "Recode it, with 1 for the affected."


def _outcomes(table: Table, layout: Layout) -> tuple[Floats, Floats]:
    """The numbers affected, out of how many."""
    if isinstance(layout.trials, str):
        trials = read_counts(layout.trials, table.columns[layout.trials], table)
    else:
        trials = np.full(len(table), float(layout.trials or 1))
    name = layout.response
    given = None if layout.trials is None else trials
    response = read_response(name, table.columns[name], given, Binomial("logit"), table, lambda _: _RECODE)
    return trials - response if layout.falling else response, trials


def _as_numbers(column: Any) -> Any:
    return column.numbers() if isinstance(column, Labels) else column


def _doses(table: Table, layout: Layout, is_shared: Mask) -> Floats:
    """The rows of the shared control may have any dose, or none."""
    dosed = Table.read(table, [layout.dose]).take(~is_shared)
    doses = finite_column(layout.dose, dosed.columns[layout.dose], dosed)
    if layout.is_log:
        problem = "but a dose cannot be negative. If the doses are logarithms already, use dose_scale='linear'."
        dosed.require(layout.dose, doses, doses >= 0, problem)
        problem = f"which is below the limit of {1 / LARGEST_NUMBER:g}. Write 0 for a control."
        dosed.require(layout.dose, doses, (doses == 0) | (doses >= 1 / LARGEST_NUMBER), problem)
        if (_as_numbers(table.columns[layout.dose][is_shared]) > 0).any():
            warn(f"Some rows of control={layout.control!r} have doses above 0. They all count as untreated controls.")
    scaled = np.full(len(table), -math.inf)
    scaled[~is_shared] = layout.to_scale(doses)
    return scaled


def _codes(table: Table, name: str | None) -> Ints:
    return np.zeros(len(table), dtype=np.int64) if name is None else Labels.of(table.columns[name]).codes


def _require_one_count_a_tank(table: Table, layout: Layout, owners: Ints, rows: Assay) -> None:
    """Several rows of counts for one tank are usually the same subjects, seen at several times.

    Summing them would count each subject again. Rows of single subjects do share their tank.
    """
    if layout.replicate is None:
        return
    tanks = _codes(table, layout.replicate)
    # The rows of a shared control all count as dose 0, but different doses in the table still tell its tanks apart.
    keys = [owners, rows.blocks, _codes(table, layout.dose), tanks]
    # A control that has no label for its tank or block may be any.
    known = np.flatnonzero((tanks >= 0) & (rows.blocks >= 0) & (rows.trials > 0))
    if not (rows.trials[known] > 1).any():
        return
    units = combine([Labels.of(key[known]) for key in keys])[0]
    is_repeated = (np.bincount(units) > 1) & (np.bincount(units, rows.trials[known] > 1) > 0)
    if is_repeated.any():
        repeats = known[units == units[is_repeated[units].argmax()]]
        first, second = table.positions[repeats[:2]].tolist()
        message = Message(
            f"One {layout.replicate!r} has {len(repeats):,} rows of counts at the same dose, starting in ",
            Place(first, layout.replicate),
            " and in ",
            Place(second, layout.replicate),
            ", so its subjects would be counted more than once. If the rows are different times, "
            "keep one time, or name the column of times with by=. If they are different tanks, give each its own "
            "label, or name the column of runs with block=. If they are different subjects in one tank, add them up.",
        )
        raise InputError(message, column=layout.replicate, row=second)


def _pooled(owners: Ints, rows: Assay, units: Ints) -> tuple[Ints, Assay]:
    """Sums the rows that agree in group, dose, block and unit. The order of the user's rows leaves no trace."""
    keys = [units, rows.blocks, rows.dose, owners]
    order = np.lexsort(keys)
    differs = np.logical_or.reduce([key[order[1:]] != key[order[:-1]] for key in keys])
    starts = np.flatnonzero(np.append(True, differs))
    affected = np.add.reduceat(rows.affected[order], starts)
    trials = np.add.reduceat(rows.trials[order], starts)
    firsts = order[starts]
    owners = owners[firsts]
    dose = rows.dose[firsts]
    blocks = rows.blocks[firsts]
    order = np.lexsort([affected, trials, blocks, dose, owners])
    order = order[trials[order] > 0]
    return owners[order], Assay(dose, affected, trials, blocks).take(order)


def _warn_of_controls(assays: Assays, layout: Layout, is_unmatched: Mask) -> None:
    rows = assays.rows
    names = assays.groups
    is_undosed = (assays.totals(rows.is_treated) == 0) & (assays.totals(rows.trials) > 0)
    if not rows.is_treated.any():
        raise InputError(f"No subject had a dose in {layout.dose!r}, so there is no curve to fit.", column=layout.dose)
    if is_undosed.any():
        warn(
            f"{names.name(int(is_undosed.argmax()))!r} has nothing but dose 0, so it has no curve, and no assay uses "
            "its rows. If they are controls that the assays share, name that label with control=."
        )
    if is_unmatched.any():
        warn(f"{names.name(int(is_unmatched.argmax()))!r} has no rows of control={layout.control!r} to share.")


def _rows_to_keep(whole: Table, layout: Layout, is_shared: Mask) -> Mask:
    """Those without missing values. Controls need no dose, tank or block."""
    missing = whole.missing()
    is_control = is_shared
    if layout.is_log:
        is_control = is_control | np.ma.filled(_as_numbers(whole.columns[layout.dose]) == 0, False)
    for name in {layout.dose, layout.replicate, layout.block}.intersection(missing).difference(layout.by):
        missing[str(name)] = missing[str(name)] & ~is_control
    return rows_to_fit(whole, missing)


def read_assays(data: Any, layout: Layout, link: str) -> Assays:
    names = [layout.dose, layout.response, layout.trials, layout.replicate, layout.block, *layout.by]
    whole = Table.read(data, [name for name in names if isinstance(name, str)])
    groups, owners = Groups.of(whole, layout.by, sort=layout.sort)
    controls = np.full(groups.count, -1) if layout.control is None else groups.counterparts("control", layout.control)
    is_control = controls == np.arange(groups.count)
    if is_control.all():
        raise InputError(f"Every row belongs to control={layout.control!r}, so there is no assay to fit.")

    is_shared = (owners >= 0) & is_control[owners]
    is_kept = _rows_to_keep(whole, layout, is_shared)
    table = whole if is_kept.all() else whole.take(is_kept)

    affected, trials = _outcomes(table, layout)
    rows = Assay(_doses(table, layout, is_shared[is_kept]), affected, trials, _codes(table, layout.block))
    # Without tanks, single subjects pool into one row a dose, and rows of counts stay apart.
    units = _codes(table, layout.replicate) if layout.replicate else np.where(trials == 1, -1, np.arange(len(table)))
    owners = owners[is_kept]
    n_dropped = len(whole) - len(table)
    _require_one_count_a_tank(table, layout, owners, rows)
    # Pooling is the peak in memory, which the process never gives back.
    del whole, table
    owners, rows = _pooled(owners, rows, units)

    fitted = np.flatnonzero(~is_control)
    assays = Assays(groups.take(fitted), rows, owners, fitted, controls[fitted], n_dropped, link)
    _warn_of_controls(assays, layout, ~np.isin(controls[fitted], owners) & is_control.any())
    return assays
