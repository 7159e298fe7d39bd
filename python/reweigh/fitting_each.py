"""One fit for each group of rows."""

from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from reweigh import seeds
from reweigh.arrays import Floats, Ints, Mask
from reweigh.errors import FitError, InputError, collected_warnings, suggestion, warn
from reweigh.fitting import fit
from reweigh.inference.options import Options
from reweigh.many import require_executor, run_each
from reweigh.model.families import family_named
from reweigh.model.formula import columns_of, parse
from reweigh.model.grouping import combine
from reweigh.model.labels import Label, Labels, Lookup
from reweigh.model.priors import Priors
from reweigh.model.table import Table
from reweigh.results.summary import as_table, interval_ends

# A row of `Fit.summary` for a group that has no fit.
_NO_NUMBERS = np.full((1, 7), np.nan)


def by_columns(by: str | Sequence[str] | None, taken: Iterable[str]) -> list[str]:
    """The names in `by`, which must differ from those that the results have `taken`."""
    names = [] if by is None else list(by) if isinstance(by, list | tuple) else [by]
    if not all(isinstance(name, str) for name in names):
        raise InputError(f"by must be the name of a column, or a list of names, not {by!r}.")
    if clashes := sorted(set(taken).intersection(map(str, names))):
        name = clashes[0]
        raise InputError(f"The results have a column {name!r} of their own. Rename that column of by.", column=name)
    return list(dict.fromkeys(map(str, names)))


def complete_rows(table: Table, missing: Mapping[str, Mask]) -> Mask:
    """The rows that no mask in `missing` marks. It warns once of the others."""
    names = [name for name, mask in missing.items() if mask.any()]
    if not names:
        return np.ones(len(table), dtype=bool)
    is_kept: Mask = ~np.logical_or.reduce([missing[name] for name in names])
    listed, n_dropped = ", ".join(map(repr, names)), len(table) - int(is_kept.sum())
    if n_dropped == len(table):
        raise InputError(f"Every row has a missing value in {listed}.", column=names[0])
    warn(f"{n_dropped:,} of {len(table):,} rows were left out, because of missing values in {listed}.")
    return is_kept


@dataclass(frozen=True)
class Groups:
    """The combinations of labels that occur in some columns. Without columns there is one group."""

    columns: dict[str, Labels]
    """Each has one entry a group."""
    count: int

    @classmethod
    def of(cls, table: Table, names: list[str]) -> tuple["Groups", Ints]:
        """Also returns each row's group, or -1 where a label is missing."""
        if not names:
            return cls({}, 1), np.zeros(len(table), dtype=np.int64)
        missing = table.missing()
        rows = np.flatnonzero(~np.logical_or.reduce([missing.get(name, np.zeros(len(table), bool)) for name in names]))
        if len(rows) == 0:
            raise InputError(f"Every row has a missing value in {', '.join(map(repr, names))}.", column=names[0])
        labelled, codes = Table.read(table, names).take(rows), np.full(len(table), -1)
        columns = {name: Labels.of(column) for name, column in labelled.columns.items()}
        codes[rows], examples = combine(list(columns.values()))
        return cls({name: column[examples] for name, column in columns.items()}, len(examples)), codes

    def take(self, groups: Ints) -> "Groups":
        return Groups({name: column[groups] for name, column in self.columns.items()}, len(groups))

    def frame(self, groups: Ints) -> pd.DataFrame:
        """The labels of `groups`, which may repeat."""
        labels = {name: pd.Index(column.levels).take(column.codes[groups]) for name, column in self.columns.items()}
        return pd.DataFrame(labels, index=pd.RangeIndex(len(groups)))

    def texts(self, group: int) -> list[str]:
        """10, 10.0 and "10" read alike, because a column's type can change with the other groups' rows."""
        labels = (column.levels[column.codes[group]] for column in self.columns.values())
        return [str(int(each) if isinstance(each, float) and each.is_integer() else each) for each in labels]

    def name(self, group: int) -> str:
        return ", ".join(self.texts(group))

    def seed(self, seed: int, group: int) -> int:
        return seeds.key(seed, "group", *self.texts(group))

    @cached_property
    def _lookups(self) -> dict[str, Lookup]:
        return {name: Lookup(name, column.levels) for name, column in self.columns.items()}

    def _have(self, name: str, label: Label) -> Mask:
        matches: Mask = self.columns[name].codes == self._lookups[name].find(label)
        return matches

    def find(self, option: str, label: Any) -> tuple[Mask, list[str]]:
        """The groups that have `label`, and the columns that it says nothing of.

        It is a label of one column, or a tuple with one for each column.
        """
        if not self.columns:
            raise InputError(f"{option} names a label of by, but no by was given.")
        parts = [each.item() if isinstance(each, np.generic) else each for each in np.array(label, object, ndmin=1)]
        if len(parts) not in (1, len(self.columns)) or not all(isinstance(each, Label) for each in parts):
            raise InputError(f"{option} must be one label, or a tuple with one for each column of by, not {label!r}.")
        if len(parts) == len(self.columns):
            found = {"": np.logical_and.reduce([*map(self._have, self.columns, parts)])}
        else:
            found = {name: self._have(name, parts[0]) for name in self.columns}
        found = {name: matches for name, matches in found.items() if matches.any()}
        if not found:
            known = (level for column in self.columns.values() for level in Labels.of(column).levels[:1000])
            raise InputError(f"{option}={label!r} is not among the labels of by. {suggestion(label, known)}")
        if len(found) > 1:
            raise InputError(f"{option}={label!r} is a label in {list(found)}. Give a tuple, with one label for each.")
        name, matches = found.popitem()
        return matches, [other for other in self.columns if name and other != name]

    def counterparts(self, option: str, label: Any) -> Ints:
        """For each group, the one with `label` that agrees with it in the other columns, or -1."""
        matches, others = self.find(option, label)
        strata = combine([Labels.of(self.columns[name]) for name in others])[0] if others else 0 * matches
        by_stratum = np.full(strata.max() + 1, -1)
        by_stratum[strata[matches]] = np.flatnonzero(matches)
        found: Ints = by_stratum[strata]
        # A lone group that agrees with no other, such as a solvent that has no strain, can only be meant for all.
        return np.full(self.count, found.max()) if (found >= 0).sum() == 1 else found


@dataclass(frozen=True)
class _Outcome:
    names: list[str]
    rows: Floats
    status: str
    note: str
    error: InputError | None = None


def _fit_group(formula: str, options: dict[str, Any], level: float, job: tuple[Table, int]) -> _Outcome:
    with collected_warnings() as notes:
        try:
            fitted = fit(formula, job[0], seed=job[1], **options)
        except (InputError, FitError) as error:
            refusal = error if isinstance(error, InputError) else None
            return _Outcome([""], _NO_NUMBERS, f"failed: {error}", " ".join(notes), refusal)
    problems = "; ".join(fitted.diagnostics.problems)
    status = f"not reliable: {problems}" if problems else "ok"
    return _Outcome(list(fitted.names), fitted.summary(level=level).to_numpy(), status, " ".join(notes))


def _columns_used(text: str, trials: object) -> list[str]:
    formula = parse(text)
    responses = [each for each in (formula.response, formula.failures) if each is not None]
    terms = [term for group in formula.groups for term in (*group.terms, group.by)]
    totals = [trials] if isinstance(trials, str) else []
    return columns_of(responses, *formula.fixed, formula.offsets, *terms) + totals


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
    executor: Executor | None = None,
) -> pd.DataFrame:
    """Fits one model to each gene, site or product. The arguments that `fit` has mean the same here.

    Args:
        by: A column, or several, whose labels or combinations of labels each get their own fit.
        seed: A group's result depends on its own rows, its labels and this, and on nothing else.
        level: The probability of the intervals.
        executor: Any `concurrent.futures.Executor`. By default the fits share all local cores.

    Returns:
        One row for each group and parameter: the columns of `by`, `parameter`, those of `Fit.summary`, `status`, and
        in `note` any warnings. A group that cannot be fitted has one row, whose status is "failed: " and the cause.

    Raises:
        InputError: The formula or options cannot be used, or no group's rows can.
    """
    require_executor(executor)
    interval_ends(level)
    family_named(family, link)
    seed = Options.checked(method, draws, seed, "adaptive", None).seed
    headings = as_table(_NO_NUMBERS, [""], level)
    names, used = by_columns(by, ["parameter", *headings, "status", "note"]), _columns_used(formula, trials)
    if not names:
        raise InputError("by must name a column. For one fit to all rows, use reweigh.fit.")
    whole = Table.read(data, used + names)
    groups, codes = Groups.of(whole, names)
    rows = np.flatnonzero(complete_rows(whole, whole.missing()))
    rows, table = rows[codes[rows].argsort(kind="stable")], Table.read(whole, used)
    bounds = codes[rows].searchsorted(np.arange(groups.count + 1))

    jobs = ((table.take(rows[bounds[at] : bounds[at + 1]]), groups.seed(seed, at)) for at in range(groups.count))
    options = {"family": family, "link": link, "trials": trials, "priors": priors, "method": method, "draws": draws}
    found: dict[int, _Outcome] = {}
    work = partial(_fit_group, formula, options, level)
    run_each(work, jobs, groups.count, found.__setitem__, executor=executor, unit="groups")
    return _as_frame(groups, [found[at] for at in range(groups.count)], level)


def _as_frame(groups: Groups, outcomes: list[_Outcome], level: float) -> pd.DataFrame:
    if outcomes[0].error is not None and all(each.error for each in outcomes):
        raise outcomes[0].error
    if troubled := [at for at, each in enumerate(outcomes) if each.status != "ok" or each.note]:
        first = outcomes[troubled[0]]
        warn(
            f"{len(troubled):,} of {groups.count:,} groups have a status or a note to read. The first is "
            f"{groups.name(troubled[0])}: {first.note if first.status == 'ok' else first.status}"
        )
    owners = np.arange(groups.count).repeat([len(each.names) for each in outcomes])
    labels = groups.frame(owners).assign(parameter=[name for each in outcomes for name in each.names])
    numbers = as_table(np.concatenate([each.rows for each in outcomes]), labels.index, level)
    return pd.concat([labels, numbers], axis=1).assign(
        status=[outcomes[at].status for at in owners], note=[outcomes[at].note for at in owners]
    )
