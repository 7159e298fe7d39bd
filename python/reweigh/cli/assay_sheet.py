"""From the sheet that a laboratory keeps to one row of counts for each tank, time or assay."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from reweigh.arrays import Floats, Ints
from reweigh.cli import counts
from reweigh.cli.messages import listed
from reweigh.cli.roles import Use, strongest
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


def _add_column(frame: pd.DataFrame, name: str, values: Any) -> str:
    """Adds a column, and returns its name, which gets underscores until it differs from the user's own."""
    while name in frame:
        name += "_"
    frame[name] = values
    return name


@dataclass(frozen=True)
class AssaySheet:
    """The options of `reweigh ld50` that say what the file's columns are."""

    dose: str
    dose_scale: str
    responses: tuple[str, ...]
    """The columns of counts. A sheet that has several is called wide."""
    columns_are: str | None
    """What a wide sheet's responses stand for: "tanks", "times" or "assays"."""
    trials: str | int | None
    unaffected: str | None
    in_percent: bool
    by: tuple[str, ...]
    replicate: str | None
    block: str | None
    falling: bool = False
    unit: str | None = None

    def __post_init__(self) -> None:
        self._require_one_use_of_each_column()
        is_wide = len(self.responses) > 1
        if is_wide and not self.columns_are:
            raise InputError(_WHAT_COLUMNS_ARE)
        if self.columns_are and not is_wide:
            raise InputError("--columns-are is for a wide sheet. Give --response once for each column.")
        if self.unaffected and self.trials is not None:
            raise InputError("--unaffected takes the place of --trials. Give only one.")
        if self.unaffected and is_wide:
            raise InputError("One --unaffected cannot serve several --response columns. Give --trials.")
        if self.in_percent and self.trials is None:
            raise InputError("--in-percent needs --trials: the number of subjects that were really tested, not 100.")
        if self.columns_are == "tanks" and self.replicate:
            raise InputError(
                "With --columns-are tanks, the columns are the replicates. If the rows are runs, give --block."
            )

    def _require_one_use_of_each_column(self) -> None:
        given = (self.dose, *self.responses, self.trials, self.unaffected)
        numeric = [name for name in given if isinstance(name, str)]
        for name in numeric:
            if numeric.count(name) > 1 or name in self.by:
                raise InputError(f"{name!r} is given twice, but a column can have only one use.")

    @property
    def has_several_assays(self) -> bool:
        return bool(self.by) or self.columns_are in ("times", "assays")

    def read(self, source: Source) -> UserTable:
        """Reads the columns that the options name."""
        if source.control_doses and self.dose_scale != "log":
            raise InputError("With --dose-scale linear, controls have no dose. Label them with --by and --control.")
        uses: list[Use] = [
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
        """Refuses a count that is merged over a dose's tanks, since it may be that of each tank or of all together."""
        doses = table.used[self.dose].codes
        has_dose_of_row_above = np.append(False, doses[1:] == doses[:-1])
        for name in table.used.keys() & {*self.responses, self.trials, self.unaffected}:
            is_shared = table.among(name, table.sheet.merged) & has_dose_of_row_above
            table.refuse(name, is_shared, "merged over several rows of one dose. Write each row's own number.")

    def _doses(self, table: UserTable) -> "pd.Series[Any]":
        """The column of doses. A cell that shows 25% holds 0.25, and becomes 25 if the doses' unit is percent."""
        doses = table.frame[self.dose]
        is_share = table.among(self.dose, table.sheet.percentages)
        if not is_share.any():
            return doses
        if "%" in (self.unit or ""):
            # Rounding removes the product's floating-point error: 100 * 0.07 is 7.000000000000001.
            in_percent = (100 * doses.astype(float)).round(12)
            return doses.astype(float).mask(is_share, in_percent)
        warn(f"{self.dose!r} has a percent format, so 25% counts as 0.25. For results in percent, give --unit %.")
        return doses

    def _counts(self, table: UserTable, responses: list[str]) -> tuple[Floats, Floats]:
        """The numbers that responded, with a column for each of `responses`, and the number tested in each row."""
        if self.unaffected:
            affected = counts.of_subjects(table, responses[0])
            return affected[:, None], affected + counts.unaffected(table, self.unaffected, affected)
        tested = counts.trials(table, self.trials)
        if self.in_percent:
            return counts.from_percentages(table, responses, tested), tested
        return np.column_stack([counts.responses(table, name, self.trials, tested) for name in responses]), tested

    def _tanks(self, table: UserTable, labels: "pd.Series[Any]", rows: Ints) -> "pd.Series[Any]":
        """The tanks' `labels`, with the kind of control put in front where there are several kinds.

        A water control and a solvent control both have the dose 0, but tank 1 of each is another tank. `rows` holds
        the row of `table` that each label belongs to.
        """
        doses = table.used[self.dose]
        is_control = (table.numbers(self.dose) == 0)[rows]
        dose_texts = doses.texts[doses.codes[rows]]
        kinds = pd.Series(dose_texts[is_control], index=np.flatnonzero(is_control)).map(folded)
        if kinds.nunique() < 2:
            return labels
        return labels.astype(object).mask(is_control, kinds + ", " + labels.astype(object))

    def as_long(self, table: UserTable) -> tuple[pd.DataFrame, dict[str, Any]]:
        """A table with a row for each count in the file, and the arguments of `dose_response` that describe it."""
        responses = sorted(self.responses, key=lambda name: table.used[name].position)
        responded, tested = self._counts(table, responses)
        if self.columns_are == "times":
            _warn_of_recoveries(table, responses, responded, self.falling)

        # Each of the file's rows is repeated once for each response.
        rows = np.arange(len(table.frame)).repeat(len(responses))
        frame = table.frame.drop(columns=responses).assign(**{self.dose: self._doses(table)})
        frame = frame.take(rows).reset_index(drop=True)

        response = responses[0]
        if self.columns_are:
            response = "unaffected" if self.falling else "affected"
        response = _add_column(frame, response, responded.ravel())
        trials = self.trials
        if self.unaffected:
            trials = _add_column(frame, f"{responses[0]} + {self.unaffected}", tested)

        # A wide sheet's headings become the labels of a column named tank, time or assay.
        by = self.by
        replicate = self.replicate
        if self.columns_are:
            codes = np.tile(range(len(responses)), len(table.frame))
            headings = pd.Categorical.from_codes(codes, pd.Index(responses))
            name = _add_column(frame, self.columns_are.removesuffix("s"), headings)
            if self.columns_are == "tanks":
                replicate = name
            else:
                by = (*by, name)
        if replicate and replicate not in (self.dose, self.block, *self.by):
            frame[replicate] = self._tanks(table, frame[replicate], rows)

        arguments = {
            "dose": self.dose,
            "response": response,
            "trials": trials,
            "by": by,
            "replicate": replicate,
            "block": self.block,
            "dose_scale": self.dose_scale,
            "falling": self.falling,
            "unit": self.unit,
        }
        return frame, arguments

    def in_words(self, source: Source) -> str:
        """A sentence that says which columns were used, and for what."""
        parts = [f"dose {self.dose!r}"]
        if source.control_doses:
            parts.append(f"controls' dose {_quoted(tuple(source.control_doses))}")
        response = f"response {_quoted(self.responses)}"
        if self.columns_are:
            response += f", which are {self.columns_are}"
        if self.in_percent:
            response += ", in percent"
        parts.append(response)
        if self.unaffected:
            parts.append(f"unaffected {self.unaffected!r}")
        else:
            tested = "one subject a row" if self.trials is None else repr(self.trials)
            parts.append(f"tested in each {tested}" if self.columns_are else f"tested {tested}")
        if self.by:
            parts.append(f"by {_quoted(self.by)}")
        if self.replicate:
            parts.append(f"replicate {self.replicate!r}")
        if self.block:
            parts.append(f"block {self.block!r}")
        return f"Columns used: {'; '.join(parts)}."


def _warn_of_recoveries(table: UserTable, times: list[str], responded: Floats, falling: bool) -> None:
    """Warns if fewer subjects are affected at one time than at the time before.

    That is no error, because knocked-down insects do recover. More often, the columns count only the new deaths.
    """
    changes = np.diff(responded)
    has_recovered = changes > 0 if falling else changes < 0
    if has_recovered.any():
        row, earlier = np.argwhere(has_recovered)[0].tolist()
        warn(
            f"Fewer are affected in {table.place(row, times[earlier + 1])} than at the time before. Each column must "
            "count all that have responded by its time. If it counts only the new ones, add the columns up first."
        )
