"""One fit for each group of rows."""

from collections.abc import Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from reweigh.api import fit
from reweigh.arrays import Floats, Ints
from reweigh.batch.by import Groups, by_columns
from reweigh.batch.executors import LOST, require_executor, run_each
from reweigh.data.table import Table, rows_to_fit
from reweigh.errors import FitError, InputError, Message, collected_warnings, warn
from reweigh.formula.parsing import parse
from reweigh.inference.options import Options
from reweigh.model.families import family_named
from reweigh.model.priors import Priors
from reweigh.results.summary import N_COLUMNS, as_table, interval_ends, reasons_for_gaps

# A row of `Fit.summary` for a group that has no fit.
_NO_NUMBERS = np.full((1, N_COLUMNS), np.nan)


class _Job(NamedTuple):
    """One group's rows, and the seed for their fit."""

    table: Table
    seed: int


@dataclass(frozen=True)
class _Outcome:
    """What is kept of one group's fit: its part of the final table."""

    parameter_names: list[str]
    summary: Floats
    """The numbers of `Fit.summary`, with a row for each parameter."""
    status: str | Message
    warnings: Sequence[str | Message] = ()
    refusal: InputError | None = None
    """The error, if the group's rows could not be used."""
    reasons_for_gaps: tuple[str, ...] = ()
    """Why some cells of the summary are empty. These appear in the note, but cause no warning."""

    @classmethod
    def failed(
        cls, cause: str | Message, warnings: Sequence[str | Message] = (), refusal: InputError | None = None
    ) -> "_Outcome":
        """A group without a fit gets one row, which has no parameter's name and no numbers."""
        return cls([""], _NO_NUMBERS, Message("failed: ", cause), warnings, refusal)

    def note(self) -> str:
        return " ".join(map(str, [*self.warnings, *self.reasons_for_gaps]))


def _fit_group(formula: str, options: dict[str, Any], level: float, job: _Job) -> _Outcome:
    """Fits one group, perhaps in another process. Its warnings and errors are returned, so that the others go on."""
    with collected_warnings() as warnings:
        try:
            fitted = fit(formula, job.table, seed=job.seed, **options)
        except InputError as error:
            return _Outcome.failed(error.message, warnings, refusal=error)
        except FitError as error:
            return _Outcome.failed(str(error), warnings)
    problems = "; ".join(fitted.diagnostics.problems)
    status = f"not reliable: {problems}" if problems else "ok"
    summary = fitted.summary(level=level)
    reasons = tuple(reasons_for_gaps(summary))
    return _Outcome(list(fitted.names), summary.to_numpy(), status, warnings, reasons_for_gaps=reasons)


def fit_each(
    formula: str,
    data: Any,
    by: str | Sequence[str],
    *,
    family: str,
    link: str | None = None,
    trials: str | int | None = None,
    priors: Priors | None = None,
    method: str = "auto",
    draws: int = 4000,
    seed: int | None = None,
    level: float = 0.95,
    sort: bool = True,
    executor: Executor | None = None,
) -> pd.DataFrame:
    """Fits one model to each gene, site or product. The arguments that `fit` has mean the same here.

    Args:
        by: A column, or several, whose labels or combinations of labels each get their own fit.
        seed: A group's result depends on its own rows, its labels and this, and on nothing else.
        level: The probability of the intervals.
        sort: Whether the groups come in the order of their labels, or else in that of the rows.
        executor: Any `concurrent.futures.Executor`. By default the fits share all local cores.

    Returns:
        One row for each group and parameter: the columns of `by`, `parameter`, those of `Fit.summary`, `status`, and
        in `note` any warnings and the reason for any empty cell. A group that cannot be fitted has one row, whose
        status is "failed: " and the cause.

    Raises:
        InputError: The formula or options cannot be used, or no group's rows can.
    """
    # Bad options are refused here, once, and not by every group's fit.
    require_executor(executor)
    interval_ends(level)
    family_named(family, link)
    seed = Options.checked(method, draws, seed, "adaptive", None).seed
    summary_headings = as_table(_NO_NUMBERS, [""], level).columns
    by_names = by_columns(by, taken=["parameter", *summary_headings, "status", "note"])
    model_columns = parse(formula).columns(trials)
    if not by_names:
        raise InputError("by must name a column. For one fit to all rows, use reweigh.fit.")

    table = Table.read(data, model_columns + by_names)
    groups, group_of_row = Groups.of(table, by_names, sort=bool(sort))
    rows = np.flatnonzero(rows_to_fit(table, table.missing()))
    jobs = _jobs(Table.read(table, model_columns), rows, group_of_row, groups, seed)

    options = {"family": family, "link": link, "trials": trials, "priors": priors, "method": method, "draws": draws}
    work = partial(_fit_group, formula, options, level)
    by_group: dict[int, _Outcome] = {}
    lost = run_each(work, jobs, groups.count, by_group.__setitem__, executor=executor, unit="groups")
    for group in lost:
        by_group[group] = _Outcome.failed(LOST)
    outcomes = [by_group[group] for group in range(groups.count)]

    _report_trouble(groups, outcomes)
    return _as_frame(groups, outcomes, level)


def _jobs(table: Table, rows: Ints, group_of_row: Ints, groups: Groups, seed: int) -> Iterator[_Job]:
    """Shares `rows` out among the groups. A group's rows are copied only when its job is needed."""
    # A stable sort keeps each group's rows in the user's order.
    rows = rows[group_of_row[rows].argsort(kind="stable")]
    starts = group_of_row[rows].searchsorted(np.arange(groups.count + 1))
    for group in range(groups.count):
        own_rows = rows[starts[group] : starts[group + 1]]
        yield _Job(table.take(own_rows), groups.seed(seed, group))


def _report_trouble(groups: Groups, outcomes: list[_Outcome]) -> None:
    """Raises if every group was refused. Otherwise, gives one warning for all groups that need the user's attention."""
    refusals = [each.refusal for each in outcomes if each.refusal is not None]
    if len(refusals) == len(outcomes):
        raise refusals[0]
    troubled = [group for group, each in enumerate(outcomes) if each.status != "ok" or each.warnings]
    if not troubled:
        return
    first = outcomes[troubled[0]]
    trouble = first.note() if first.status == "ok" else first.status
    warn(
        f"{len(troubled):,} of {groups.count:,} groups have a status or a note to read. The first is "
        f"{groups.name(troubled[0])}: {trouble}"
    )


def _as_frame(groups: Groups, outcomes: list[_Outcome], level: float) -> pd.DataFrame:
    """The final table, with a row for each group and parameter."""
    group_of_row = np.arange(groups.count).repeat([len(each.parameter_names) for each in outcomes])
    labels = groups.frame(group_of_row).assign(parameter=[name for each in outcomes for name in each.parameter_names])
    numbers = as_table(np.concatenate([each.summary for each in outcomes]), labels.index, level)
    texts_by_group = pd.DataFrame([(str(each.status), each.note()) for each in outcomes], columns=["status", "note"])
    texts = texts_by_group.take(group_of_row).reset_index(drop=True)
    return pd.concat([labels, numbers, texts], axis=1)
