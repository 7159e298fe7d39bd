"""One fit for each group of rows."""

from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from reweigh.api import fit
from reweigh.arrays import Floats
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


@dataclass(frozen=True)
class _Outcome:
    names: list[str]
    rows: Floats
    status: str | Message
    notes: Sequence[str | Message] = ()
    error: InputError | None = None
    gaps: tuple[str, ...] = ()
    """Why some cells are empty. It is no warning."""

    def full_note(self) -> str:
        return " ".join(map(str, [*self.notes, *self.gaps]))


def _fit_group(formula: str, options: dict[str, Any], level: float, job: tuple[Table, int]) -> _Outcome:
    with collected_warnings() as notes:
        try:
            fitted = fit(formula, job[0], seed=job[1], **options)
        except (InputError, FitError) as error:
            refusal = error if isinstance(error, InputError) else None
            status = Message("failed: ", refusal.message if refusal else str(error))
            return _Outcome([""], _NO_NUMBERS, status, notes, refusal)
    problems = "; ".join(fitted.diagnostics.problems)
    verdict = f"not reliable: {problems}" if problems else "ok"
    summary = fitted.summary(level=level)
    gaps = tuple(reasons_for_gaps(summary))
    return _Outcome(list(fitted.names), summary.to_numpy(), verdict, notes, gaps=gaps)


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
    require_executor(executor)
    interval_ends(level)
    family_named(family, link)
    seed = Options.checked(method, draws, seed, "adaptive", None).seed
    headings = as_table(_NO_NUMBERS, [""], level)
    names, used = by_columns(by, ["parameter", *headings, "status", "note"]), parse(formula).columns(trials)
    if not names:
        raise InputError("by must name a column. For one fit to all rows, use reweigh.fit.")
    whole = Table.read(data, used + names)
    groups, codes = Groups.of(whole, names, sort=bool(sort))
    rows = np.flatnonzero(rows_to_fit(whole, whole.missing()))
    rows, table = rows[codes[rows].argsort(kind="stable")], Table.read(whole, used)
    bounds = codes[rows].searchsorted(np.arange(groups.count + 1))

    jobs = ((table.take(rows[bounds[at] : bounds[at + 1]]), groups.seed(seed, at)) for at in range(groups.count))
    options = {"family": family, "link": link, "trials": trials, "priors": priors, "method": method, "draws": draws}
    found: dict[int, _Outcome] = {}
    work = partial(_fit_group, formula, options, level)
    for at in run_each(work, jobs, groups.count, found.__setitem__, executor=executor, unit="groups"):
        found[at] = _Outcome([""], _NO_NUMBERS, f"failed: {LOST}")
    return _as_frame(groups, [found[at] for at in range(groups.count)], level)


def _as_frame(groups: Groups, outcomes: list[_Outcome], level: float) -> pd.DataFrame:
    if outcomes[0].error is not None and all(each.error for each in outcomes):
        raise outcomes[0].error
    if troubled := [at for at, each in enumerate(outcomes) if each.status != "ok" or each.notes]:
        first = outcomes[troubled[0]]
        warn(
            f"{len(troubled):,} of {groups.count:,} groups have a status or a note to read. The first is "
            f"{groups.name(troubled[0])}: {first.full_note() if first.status == 'ok' else first.status}"
        )
    owners = np.arange(groups.count).repeat([len(each.names) for each in outcomes])
    labels = groups.frame(owners).assign(parameter=[name for each in outcomes for name in each.names])
    numbers = as_table(np.concatenate([each.rows for each in outcomes]), labels.index, level)
    texts = pd.DataFrame([(str(each.status), each.full_note()) for each in outcomes], columns=["status", "note"])
    return pd.concat([labels, numbers, texts.take(owners).reset_index(drop=True)], axis=1)
