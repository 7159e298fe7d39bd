"""Fitted assays as tables and remarks, for the terminal, files and reports alike."""

import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from reweigh.arrays import Ints, Mask
from reweigh.caching import cached_property
from reweigh.cli.messages import gathered, in_command_words, percentage
from reweigh.cli.tables import TextTable, as_given, joined, row_names
from reweigh.dose import DoseResponse
from reweigh.dose.estimates import BELOW, EXTRAPOLATED, NOT_REACHED
from reweigh.dose.printing import cautions, details, explanations, intervals

# An interval whose upper end is more than this many times its lower end gets a caution. A smaller ratio would caution
# more assays, including some whose estimates are still of use.
_VAGUE_RATIO = 100
_INTERVAL_COLUMNS = ["estimate", "lower", "upper"]
# What the long table calls the columns of a ratio, which stand beside those of an LD value.
_RATIO_COLUMNS = {"estimate": "ratio", "lower": "ratio_lower", "upper": "ratio_upper", "status": "ratio_status"}


def _numeric_table(columns: Mapping[str, list[str]]) -> TextTable:
    rows = [list(row) for row in zip(*columns.values(), strict=True)]
    return TextTable(headings=list(columns), is_numeric=[True] * len(columns), rows=rows)


def _status_cell(statuses: Mapping[str, str]) -> str:
    """Sums up the statuses of one assay's LD values, which are given by names such as "LD50"."""
    # These statuses depend on the percent, so the cell names the values that they hold for.
    parts = []
    for status in (BELOW, EXTRAPOLATED, NOT_REACHED):
        if names := [name for name, own in statuses.items() if own == status]:
            parts.append(f"{', '.join(names)} {status}")
    if parts:
        return "; ".join(parts)
    shared_status = next(iter(statuses.values()))
    # The reason for a failure is too long for a cell. The remarks give it.
    return re.sub("failed: .*", "failed", shared_status)


@dataclass(frozen=True)
class AssayResults:
    """Fitted curves, with what the command asked to know of them."""

    curves: DoseResponse
    percents: list[float]
    """The percents to give LD values for. Plots and the verdict use the first."""
    reference: tuple[str, ...]
    """The labels of the assay that ratios are taken to. It is empty if no ratios are wanted."""
    model: Mapping[str, Any]
    """The arguments that `curves` was fitted with."""
    columns_used: str
    """A sentence that says which of the file's columns were used, and for what."""
    n_times: int
    """How often each subject was counted."""

    @property
    def is_log(self) -> bool:
        return bool(self.model["dose_scale"] == "log")

    @property
    def name(self) -> str:
        """What the results are called, such as "LD" or "EC"."""
        return self.curves.name

    @property
    def unit(self) -> str:
        return self.model["unit"] or f"the units of {self.model['dose']}"

    @property
    def reference_name(self) -> str:
        """The reference assay in words, such as "strain A, sex F"."""
        columns = self.curves.by if len(self.curves.by) == len(self.reference) else [""] * len(self.reference)
        return ", ".join(f"{column} {label}".strip() for column, label in zip(columns, self.reference, strict=True))

    @cached_property
    def summary(self) -> pd.DataFrame:
        """The curves' summary, with advice that names the command's options in place of Python's arguments."""
        summary = self.curves.summary()
        # Thousands of assays may share a few texts, so each text is reworded once.
        reword = cache(in_command_words)
        return summary.assign(status=summary["status"].map(reword), note=summary["note"].map(reword))

    @cached_property
    def assay_names(self) -> list[str]:
        return row_names(self.summary[self.curves.by])

    @cached_property
    def lds(self) -> dict[str, pd.DataFrame]:
        """For each name such as "LD50", a table of that value with a row for each assay."""
        return {f"{self.name}{percent:g}": self.curves.ld(percent) for percent in self.percents}

    @property
    def first_ld_name(self) -> str:
        return next(iter(self.lds))

    @property
    def first_ld(self) -> pd.DataFrame:
        """The table of the first percent, by which assays are ranked and judged."""
        return self.lds[self.first_ld_name]

    @cached_property
    def ratios(self) -> dict[str, pd.DataFrame]:
        """For each name in `lds`, a table of each assay's ratio to the reference. It is empty without a reference."""
        if not self.reference:
            return {}
        reference = self.reference[0] if len(self.reference) == 1 else self.reference
        return {
            name: self.curves.ratio(reference, percent) for name, percent in zip(self.lds, self.percents, strict=True)
        }

    @cached_property
    def has_estimate(self) -> Mask:
        return self.first_ld["estimate"].notna().to_numpy()

    def long_table(self) -> pd.DataFrame:
        """The table that --output writes: a row for each assay and percent, with all that is known of it."""
        by = self.curves.by
        curve_details = self.summary.drop(columns=[*by, "ld50", "ld50_lower", "ld50_upper", "status"])
        by_percent = []
        for name, ld in self.lds.items():
            parts = [ld.drop(columns=by)]
            if self.ratios:
                parts.append(self.ratios[name][list(_RATIO_COLUMNS)].rename(columns=_RATIO_COLUMNS))
            results = pd.concat([*parts, curve_details], axis="columns")
            if self.name != "LD" or self.model["unit"]:
                results = results.assign(measure=name, unit=self.model["unit"] or "")
            by_percent.append(joined(ld[by], results))
        # The index numbers the assays, so sorting brings each assay's rows together.
        return pd.concat(by_percent).sort_index(kind="stable")

    def _estimates(self, tables: Mapping[str, pd.DataFrame], rows: slice, suffix: str = "") -> TextTable:
        """A column of estimates and intervals for each of `tables`, and then one column for their statuses."""
        least_dose = 0 if self.is_log else -math.inf
        columns = {
            name + suffix: intervals(table[_INTERVAL_COLUMNS][rows], least_dose) for name, table in tables.items()
        }
        statuses_by_assay = zip(*(table["status"][rows] for table in tables.values()), strict=True)
        cells = [[_status_cell(dict(zip(tables, statuses, strict=True)))] for statuses in statuses_by_assay]
        return _numeric_table(columns) + TextTable(headings=["status"], is_numeric=[False], rows=cells)

    def _details(self, rows: slice) -> TextTable:
        has_replicates = bool(self.model["replicate"])
        has_blocks = bool(self.model["block"])
        return _numeric_table(details(self.summary, rows, has_replicates=has_replicates, has_blocks=has_blocks))

    def tables(self, rows: slice) -> dict[str, TextTable]:
        """The results of the assays in `rows`, by caption. The LD values come first and the curves' details last."""
        tables = {}
        caption = f"{self.name} values in {self.unit}: medians, with {percentage(self.curves.level)} intervals."
        tables[caption] = self._estimates(self.lds, rows)
        if self.ratios:
            tables[f"Ratios to those of {self.reference_name}."] = self._estimates(self.ratios, rows, " ratio")
        dose = f"ln({self.model['dose']})" if self.is_log else self.model["dose"]
        tables[f"Curves. The slope is per unit of {dose}."] = self._details(rows)
        labels = as_given(self.summary[self.curves.by][rows])
        return {caption: labels + table for caption, table in tables.items()}

    def _cautions(self) -> Iterator[tuple[str, Ints]]:
        """Yields each caution, with the positions of the assays that it is about."""
        for name, table in self.lds.items():
            text = f"The {name} lies outside the doses tested, so it rests on the curve's assumed shape."
            yield text, np.flatnonzero(table["status"] == EXTRAPOLATED)
        if self.is_log:
            name = self.first_ld_name
            is_vague = self.first_ld["upper"] > _VAGUE_RATIO * self.first_ld["lower"]
            text = f"The {name}'s interval spans more than {_VAGUE_RATIO}-fold, so the data say little about it."
            yield text, np.flatnonzero(self.has_estimate & is_vague)
        yield from cautions(self.summary, self.curves.parallelism, has_replicates=bool(self.model["replicate"])).items()

    def remarks(self) -> list[str]:
        """What a reader should know before using the numbers."""
        by_assay = list(zip(self.assay_names, explanations(self.summary), strict=True))
        for text, assays in self._cautions():
            by_assay += [(self.assay_names[assay], text) for assay in assays]
        remarks = gathered(self.curves.by, by_assay)
        if self.curves.parallelism is not None:
            remarks.insert(0, in_command_words(str(self.curves.parallelism)))
        return remarks
