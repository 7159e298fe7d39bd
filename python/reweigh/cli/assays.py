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
from reweigh.dose.estimates import BELOW, EXTRAPOLATED
from reweigh.dose.printing import cautions, details, explanations, intervals

_VAGUE = 100
_INTERVAL = ["estimate", "lower", "upper"]


def _numbers(columns: Mapping[str, list[str]]) -> TextTable:
    return TextTable(list(columns), [True] * len(columns), [list(row) for row in zip(*columns.values(), strict=True)])


def _status(by_name: Mapping[str, str]) -> str:
    """One cell for an assay's LD values. A status that depends on the percent names those that it holds for."""
    for status in (EXTRAPOLATED, BELOW):
        if names := [name for name, own in by_name.items() if own == status]:
            return f"{', '.join(names)} {status}"
    return re.sub("failed: .*", "failed", next(iter(by_name.values())))


@dataclass(frozen=True)
class AssayResults:
    curves: DoseResponse
    percents: list[float]
    reference: tuple[str, ...]
    model: Mapping[str, Any]
    """The arguments that `curves` was fitted with."""
    columns_used: str
    """Where in the file those came from, in words."""
    n_times: int
    """How often each subject was counted."""

    @property
    def is_log(self) -> bool:
        return bool(self.model["dose_scale"] == "log")

    @property
    def name(self) -> str:
        """Such as "LD"."""
        return self.curves.name

    @property
    def unit(self) -> str:
        return self.model["unit"] or f"the units of {self.model['dose']}"

    @property
    def reference_name(self) -> str:
        columns = self.curves.by if len(self.curves.by) == len(self.reference) else [""] * len(self.reference)
        return ", ".join(f"{column} {label}".strip() for column, label in zip(columns, self.reference, strict=True))

    @cached_property
    def summary(self) -> pd.DataFrame:
        summary = self.curves.summary()
        return summary.assign(**{name: summary[name].map(cache(in_command_words)) for name in ("status", "note")})

    @cached_property
    def names(self) -> list[str]:
        return row_names(self.summary[self.curves.by])

    @cached_property
    def lds(self) -> dict[str, pd.DataFrame]:
        """Tables with a row for each assay, by names such as "LD50"."""
        return {f"{self.name}{percent:g}": self.curves.ld(percent) for percent in self.percents}

    @cached_property
    def ratios(self) -> dict[str, pd.DataFrame]:
        pairs = zip(self.lds, self.percents, strict=True) if self.reference else ()
        reference = self.reference[0] if len(self.reference) == 1 else self.reference
        return {name: self.curves.ratio(reference, percent) for name, percent in pairs}

    @cached_property
    def has_estimate(self) -> Mask:
        return next(iter(self.lds.values()))["estimate"].notna().to_numpy()

    def long_table(self) -> pd.DataFrame:
        """A row for each assay and percent, with all that is known of it."""
        rest = self.summary.drop(columns=[*self.curves.by, "ld50", "ld50_lower", "ld50_upper", "status"])
        renamed = {"estimate": "ratio", "lower": "ratio_lower", "upper": "ratio_upper", "status": "ratio_status"}
        parts = []
        for name, ld in self.lds.items():
            ratio = [self.ratios[name][list(renamed)].rename(columns=renamed)] if self.ratios else []
            results = pd.concat([ld.drop(columns=self.curves.by), *ratio, rest], axis="columns")
            if self.name != "LD" or self.model["unit"]:
                results = results.assign(measure=name, unit=self.model["unit"] or "")
            parts.append(joined(ld[self.curves.by], results))
        return pd.concat(parts).sort_index(kind="stable")

    def _estimates(self, tables: Mapping[str, pd.DataFrame], rows: slice, suffix: str = "") -> TextTable:
        least = 0 if self.is_log else -math.inf
        columns = {name + suffix: intervals(table[_INTERVAL][rows], least) for name, table in tables.items()}
        by_assay = zip(*(table["status"][rows] for table in tables.values()), strict=True)
        statuses = [[_status(dict(zip(tables, own, strict=True)))] for own in by_assay]
        return _numbers(columns) + TextTable(["status"], [False], statuses)

    def _details(self, rows: slice) -> TextTable:
        has_replicates, has_blocks = bool(self.model["replicate"]), bool(self.model["block"])
        return _numbers(details(self.summary, rows, has_replicates=has_replicates, has_blocks=has_blocks))

    def tables(self, rows: slice) -> dict[str, TextTable]:
        """Some assays' results, by caption. The LD values come first and the curves' details last."""
        dose, level = self.model["dose"], percentage(self.curves.level)
        tables = {
            f"{self.name} values in {self.unit}: medians, with {level} intervals.": self._estimates(self.lds, rows)
        }
        if self.ratios:
            tables[f"Ratios to those of {self.reference_name}."] = self._estimates(self.ratios, rows, " ratio")
        tables[f"Curves. The slope is per unit of {f'ln({dose})' if self.is_log else dose}."] = self._details(rows)
        labels = as_given(self.summary[self.curves.by][rows])
        return {caption: labels + table for caption, table in tables.items()}

    def _cautions(self) -> Iterator[tuple[str, Ints]]:
        """Remarks, each with the assays that it is about."""
        for name, table in self.lds.items():
            outside = f"The {name} lies outside the doses tested, so it rests on the curve's assumed shape."
            yield outside, np.flatnonzero(table["status"] == EXTRAPOLATED)
        if self.is_log:
            name, table = next(iter(self.lds.items()))
            vague = f"The {name}'s interval spans more than {_VAGUE}-fold, so the data say little about it."
            yield vague, np.flatnonzero(self.has_estimate & (table["upper"] > _VAGUE * table["lower"]))
        yield from cautions(self.summary, self.curves.parallelism, has_replicates=bool(self.model["replicate"])).items()

    def remarks(self) -> list[str]:
        """What a reader should know before using the numbers."""
        found = list(zip(self.names, explanations(self.summary), strict=True))
        found += [(self.names[index], text) for text, indices in self._cautions() for index in indices]
        shared = [] if self.curves.parallelism is None else [str(self.curves.parallelism)]
        return [in_command_words(text) for text in shared] + gathered(self.curves.by, found)
