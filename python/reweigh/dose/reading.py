"""From the user's table to assays."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from reweigh.arrays import Floats, Ints, Mask
from reweigh.batch.by import Groups
from reweigh.caching import cached_property
from reweigh.data.labels import Labels
from reweigh.data.table import LARGEST_NUMBER, Table, finite_column, rows_to_fit
from reweigh.dose.assay import Assay
from reweigh.dose.far_doses import near_ranges
from reweigh.dose.likeliest import Counts
from reweigh.errors import InputError, Message, Place, warn
from reweigh.formula.grouping import combine
from reweigh.model.families.binomial import Binomial
from reweigh.model.response import read_counts, read_response

_RECODE = "Recode it, with 1 for the affected."


@dataclass(frozen=True)
class Layout:
    """What the user's columns are, and how to read them."""

    dose: str
    response: str
    trials: str | int | None
    by: list[str]
    replicate: str | None
    block: str | None
    control: Any
    falling: bool
    is_log: bool
    sort: bool = True
    name: str = "LD"
    unit: str | None = None

    @property
    def dose_label(self) -> str:
        return f"{self.dose} ({self.unit})" if self.unit else self.dose

    def to_scale(self, doses: Floats) -> Floats:
        with np.errstate(divide="ignore"):
            return np.log(doses) if self.is_log else doses

    def to_doses(self, scaled: Floats) -> Floats:
        with np.errstate(over="ignore"):
            return np.exp(scaled) if self.is_log else scaled

    def to_doses_tested(self, scaled: Floats) -> Floats:
        """For a vector of values that may be doses tested. Those come back as given, without a logarithm's rounding."""
        return np.array([float(f"{dose:.13g}") for dose in self.to_doses(scaled).tolist()]) if self.is_log else scaled


@dataclass(frozen=True)
class Assays:
    """Every assay's rows, in one set of arrays."""

    groups: Groups
    rows: Assay
    owners: Ints
    """Each row's group of labels, in order. The groups include the shared controls, which are not assays."""
    sources: Ints
    """Assays x 2: its own group, and that of the controls that it shares, or -1."""
    n_dropped: int

    def __len__(self) -> int:
        return len(self.sources)

    @cached_property
    def _spans(self) -> Ints:
        return self.owners.searchsorted(self.sources[:, :, None] + np.arange(2))

    def __getitem__(self, index: int) -> Assay:
        (start, stop), (shared_start, shared_stop) = self._spans[index].tolist()
        rows: Ints | slice = slice(start, stop)
        if shared_stop > shared_start:
            rows = np.concatenate([np.arange(shared_start, shared_stop), np.arange(start, stop)])
        return self.rows.take(rows, tuple(self.near[index].tolist()))

    @property
    def counts(self) -> Counts:
        rows = self.rows
        dosed = rows.is_treated
        return Counts(
            self.sources[:, 0].searchsorted(self.owners[dosed]),
            rows.dose[dosed],
            rows.affected[dosed],
            rows.trials[dosed],
            self.totals(rows.affected * ~dosed, shared=True),
            self.totals(rows.trials * ~dosed, shared=True),
        )

    @cached_property
    def near(self) -> Floats:
        """Assays x 2: the range of the doses that set each one's prior."""
        return near_ranges(self.counts)

    def totals(self, values: Floats | Mask, *, shared: bool = False) -> Floats:
        """Each assay's sum of `values` over its own rows, and if `shared`, over the controls that it shares."""
        sums = np.append(np.bincount(self.owners, values, int(self.sources.max()) + 1), 0)
        totals: Floats = sums[self.sources[:, 0]] + (sums[self.sources[:, 1]] if shared else 0)
        return totals

    def treated_totals(self) -> tuple[Floats, Floats]:
        """How many of each assay's dosed subjects were affected, and how many there were."""
        rows = self.rows
        return self.totals(rows.affected * rows.is_treated), self.totals(rows.trials * rows.is_treated)


def _outcomes(table: Table, layout: Layout) -> tuple[Floats, Floats]:
    """The numbers affected, out of how many."""
    if isinstance(layout.trials, str):
        trials = read_counts(layout.trials, table.columns[layout.trials], table)
    else:
        trials = np.full(len(table), float(layout.trials or 1))
    name, given = layout.response, None if layout.trials is None else trials
    response = read_response(name, table.columns[name], given, Binomial("logit"), table, lambda _: _RECODE)
    return trials - response if layout.falling else response, trials


def _doses(table: Table, layout: Layout, is_shared: Mask) -> Floats:
    """The rows of the shared control may have any dose, or none."""
    dosed, scaled = Table.read(table, [layout.dose]).take(~is_shared), np.full(len(table), -math.inf)
    doses = finite_column(layout.dose, dosed.columns[layout.dose], dosed)
    if layout.is_log:
        problem = "but a dose cannot be negative. If the doses are logarithms already, use dose_scale='linear'."
        dosed.require(layout.dose, doses, doses >= 0, problem)
        problem = f"which is below the limit of {1 / LARGEST_NUMBER:g}. Write 0 for a control."
        dosed.require(layout.dose, doses, (doses == 0) | (doses >= 1 / LARGEST_NUMBER), problem)
        given = table.columns[layout.dose][is_shared]
        if ((given.numbers() if isinstance(given, Labels) else given) > 0).any():
            warn(f"Some rows of control={layout.control!r} have doses above 0. They all count as untreated controls.")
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
    affected, trials = (np.add.reduceat(values[order], starts) for values in (rows.affected, rows.trials))
    owners, dose, blocks = owners[order[starts]], rows.dose[order[starts]], rows.blocks[order[starts]]
    order = np.lexsort([affected, trials, blocks, dose, owners])
    order = order[trials[order] > 0]
    return owners[order], Assay(dose, affected, trials, blocks).take(order)


def _warn_of_controls(assays: Assays, layout: Layout, is_unmatched: Mask) -> None:
    rows, names = assays.rows, assays.groups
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


def read_assays(data: Any, layout: Layout) -> Assays:
    names = [layout.dose, layout.response, layout.trials, layout.replicate, layout.block, *layout.by]
    whole = Table.read(data, [name for name in names if isinstance(name, str)])
    groups, owners = Groups.of(whole, layout.by, sort=layout.sort)
    controls = np.full(groups.count, -1) if layout.control is None else groups.counterparts("control", layout.control)
    is_control = controls == np.arange(groups.count)
    if is_control.all():
        raise InputError(f"Every row belongs to control={layout.control!r}, so there is no assay to fit.")

    is_shared, missing, given = (owners >= 0) & is_control[owners], whole.missing(), whole.columns[layout.dose]
    is_zero = np.ma.filled((given.numbers() if isinstance(given, Labels) else given) == 0, False)
    for name in {layout.dose, layout.replicate, layout.block}.intersection(missing).difference(layout.by):
        # Controls need no dose, tank or block.
        missing[str(name)] = missing[str(name)] & ~(is_shared | (is_zero & layout.is_log))
    is_kept = rows_to_fit(whole, missing)
    table = whole if is_kept.all() else whole.take(is_kept)

    affected, trials = _outcomes(table, layout)
    rows = Assay(_doses(table, layout, is_shared[is_kept]), affected, trials, _codes(table, layout.block))
    # Without tanks, single subjects pool into one row a dose, and rows of counts stay apart.
    units = _codes(table, layout.replicate) if layout.replicate else np.where(trials == 1, -1, np.arange(len(table)))
    owners, n_dropped = owners[is_kept], len(whole) - len(table)
    _require_one_count_a_tank(table, layout, owners, rows)
    # Pooling is the peak in memory, which the process never gives back.
    del whole, table, given
    owners, rows = _pooled(owners, rows, units)

    fitted = np.flatnonzero(~is_control)
    sources = np.column_stack([fitted, controls[fitted]])
    assays = Assays(groups.take(fitted), rows, owners, sources, n_dropped)
    _warn_of_controls(assays, layout, ~np.isin(controls[fitted], owners) & is_control.any())
    return assays
