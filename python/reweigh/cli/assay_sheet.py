"""From the sheet that a laboratory keeps to one row of counts for each tank, time or assay."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from reweigh.arrays import Floats
from reweigh.cli import counts
from reweigh.cli.messages import listed
from reweigh.cli.roles import strongest
from reweigh.errors import InputError, warn
from reweigh.reading.conversion import Role
from reweigh.reading.header import NoColumnError
from reweigh.reading.table import Source, UserTable, read_table
from reweigh.reading.text import folded

_WHAT_COLUMNS_ARE = (
    "--response is given several times, so say what its columns are. With --columns-are tanks, they are replicates of "
    "one assay. With --columns-are times, they count the same subjects, and each time gets a curve. With "
    "--columns-are assays, each is a test of its own."
)


def _quoted(names: tuple[str, ...]) -> str:
    return listed([repr(name) for name in names])


@dataclass(frozen=True)
class AssaySheet:
    """The options of `reweigh ld50` that say what the file's columns are."""

    dose: str
    dose_scale: str
    responses: tuple[str, ...]
    columns_are: str | None
    trials: str | int | None
    unaffected: str | None
    in_percent: bool
    by: tuple[str, ...]
    replicate: str | None
    block: str | None
    falling: bool = False
    unit: str | None = None

    def __post_init__(self) -> None:
        is_wide = len(self.responses) > 1
        names = [each for each in (self.dose, *self.responses, self.trials, self.unaffected) if isinstance(each, str)]
        twice = [name for name in names if [*names, *self.by].count(name) > 1]
        conflicts = {
            f"{twice[:1] and twice[0]!r} is given twice, but a column can have only one use.": twice,
            _WHAT_COLUMNS_ARE: is_wide and not self.columns_are,
            "--columns-are is for a wide sheet. Give --response once for each column.": self.columns_are
            and not is_wide,
            "--unaffected takes the place of --trials. Give only one.": self.unaffected and self.trials is not None,
            "One --unaffected cannot serve several --response columns. Give --trials.": self.unaffected and is_wide,
            "--in-percent needs --trials: the number of subjects that were really tested, not 100.": (
                self.in_percent and self.trials is None
            ),
            "With --columns-are tanks, the columns are the replicates. If the rows are runs, give --block.": (
                self.columns_are == "tanks" and self.replicate
            ),
        }
        for message, applies in conflicts.items():
            if applies:
                raise InputError(message)

    @property
    def has_several_assays(self) -> bool:
        return bool(self.by) or self.columns_are in ("times", "assays")

    def read(self, source: Source) -> UserTable:
        if source.control_doses and self.dose_scale != "log":
            raise InputError("With --dose-scale linear, controls have no dose. Label them with --by and --control.")
        uses = [
            *((name, Role.LABEL) for name in (*self.by, self.replicate, self.block)),
            (self.dose, Role.DOSE if self.dose_scale == "log" else Role.NUMBER),
            *((name, Role.PERCENT if self.in_percent else Role.OUTCOME) for name in self.responses),
            *((name, Role.NUMBER) for name in (self.trials, self.unaffected)),
        ]
        try:
            table = read_table(source, strongest(uses), responses=[*self.responses, self.unaffected or ""])
        except NoColumnError as error:
            if error.column != self.trials:
                raise
            raise InputError(f"{error} --trials is the number tested. {counts.IF_SURVIVORS}") from None
        if len({column.position for column in table.used.values()}) < len(table.used):
            raise InputError("Two options name the same column, in different letter case.")
        self._require_unshared_counts(table)
        table.warn_of_gaps()
        return table

    def _require_unshared_counts(self, table: UserTable) -> None:
        """A count that is merged over a dose's tanks may be that of each, or of all together."""
        doses = table.used[self.dose].codes
        for name in table.used.keys() & {*self.responses, self.trials, self.unaffected}:
            is_shared = table.among(name, table.sheet.merged) & (doses == np.append(-1, doses[:-1]))
            table.refuse(name, is_shared, "merged over several rows of one dose. Write each row's own number.")

    def _doses(self, table: UserTable) -> "pd.Series[Any]":
        """As the sheet shows them, if their unit is the percent that its format adds."""
        doses, is_share = table.frame[self.dose], table.among(self.dose, table.sheet.percentages)
        if is_share.any() and "%" in (self.unit or ""):
            return doses.astype(float).mask(is_share, (100 * doses.astype(float)).round(12))
        if is_share.any():
            warn(f"{self.dose!r} has a percent format, so 25% counts as 0.25. For results in percent, give --unit %.")
        return doses

    def _counts(self, table: UserTable, responses: list[str]) -> tuple[Floats, Floats]:
        """Rows x responses of the numbers that responded; and each row's number tested."""
        if self.unaffected:
            affected = counts.of_subjects(table, responses[0])
            return affected[:, None], affected + counts.unaffected(table, self.unaffected, affected)
        trials = counts.trials(table, self.trials)
        if self.in_percent:
            return counts.from_percentages(table, responses, trials), trials
        return np.column_stack([counts.responses(table, name, self.trials, trials) for name in responses]), trials

    def _tanks(self, table: UserTable, labels: "pd.Series[Any]", rows: Any) -> "pd.Series[Any]":
        """A water control and a solvent control both have the dose 0, but tank 1 of each is another tank."""
        doses = table.used[self.dose]
        is_control = (table.numbers(self.dose) == 0)[rows]
        spellings = pd.Series(doses.texts[doses.codes[rows]][is_control], np.flatnonzero(is_control)).map(folded)
        if spellings.nunique() < 2:
            return labels
        return labels.astype(object).mask(is_control, spellings + ", " + labels.astype(object))

    def as_long(self, table: UserTable) -> tuple[pd.DataFrame, dict[str, Any]]:
        """A table with a row for each count in the file, and the arguments of `dose_response` that describe it."""
        responses = sorted(self.responses, key=lambda name: table.used[name].position)
        affected, trials = self._counts(table, responses)
        if self.columns_are == "times":
            _warn_of_recoveries(table, responses, affected, self.falling)
        rows = np.arange(len(table.frame)).repeat(len(responses))
        frame = (
            table.frame.drop(columns=responses)
            .assign(**{self.dose: self._doses(table)})
            .take(rows)
            .reset_index(drop=True)
        )

        def added(name: str, values: Any) -> str:
            while name in frame:
                name += "_"
            frame[name] = values
            return name

        columns: dict[str, Any] = {"dose": self.dose, "dose_scale": self.dose_scale, "by": self.by, "block": self.block}
        columns |= {"falling": self.falling, "unit": self.unit}
        counted = "unaffected" if self.falling else "affected"
        columns["response"] = added(counted if self.columns_are else responses[0], affected.ravel())
        columns["trials"] = added(f"{responses[0]} + {self.unaffected}", trials) if self.unaffected else self.trials
        columns["replicate"] = self.replicate
        if self.columns_are:
            headings = pd.Categorical.from_codes(np.tile(range(len(responses)), len(affected)), pd.Index(responses))
            name = added(self.columns_are.removesuffix("s"), headings)
            columns |= {"replicate": name} if self.columns_are == "tanks" else {"by": (*self.by, name)}
        if (tank := columns["replicate"]) and tank not in (self.dose, self.block, *self.by):
            frame[tank] = self._tanks(table, frame[tank], rows)
        return frame, columns

    def in_words(self, source: Source) -> str:
        """The columns that were used."""
        tested = "one subject a row" if self.trials is None else repr(self.trials)
        parts = {
            "dose": repr(self.dose),
            "controls' dose": _quoted(tuple(source.control_doses)),
            "response": _quoted(self.responses)
            + (f", which are {self.columns_are}" if self.columns_are else "")
            + ", in percent" * self.in_percent,
            "unaffected": self.unaffected and repr(self.unaffected),
            "tested in each" if self.columns_are else "tested": not self.unaffected and tested,
            "by": _quoted(self.by),
            "replicate": self.replicate and repr(self.replicate),
            "block": self.block and repr(self.block),
        }
        return f"Columns used: {'; '.join(f'{role} {text}' for role, text in parts.items() if text)}."


def _warn_of_recoveries(table: UserTable, responses: list[str], counted: Floats, falling: bool) -> None:
    """Knocked-down insects do recover. More often, the columns count only the new deaths since the last time."""
    changes = np.diff(counted)
    for row, time in np.argwhere(changes > 0 if falling else changes < 0)[:1].tolist():
        warn(
            f"Fewer are affected in {table.place(row, responses[time + 1])} than at the time before. Each column must "
            "count all that have responded by its time. If it counts only the new ones, add the columns up first."
        )
