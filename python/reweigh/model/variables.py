"""A formula's variables, as numbers or as categories, and the columns that each gives.

A categorical variable is reduced where it leaves out its reference level.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from reweigh.arrays import Floats
from reweigh.errors import InputError, suggestion, warn
from reweigh.model.expression import Expression
from reweigh.model.interpreter import Categorical
from reweigh.model.labels import Label, Labels, Lookup
from reweigh.model.table import Table, finite_column

_FEW_LEVELS = 8


@dataclass(frozen=True)
class Numbers:
    expression: Expression
    fields: list[Any] | None
    """The suffixes of a basis's columns."""

    def width(self, is_reduced: bool) -> int:
        return 1 if self.fields is None else len(self.fields)

    def names(self, is_reduced: bool) -> list[str]:
        text = self.expression.text
        return [text] if self.fields is None else [f"{text}[{field}]" for field in self.fields]

    def columns(self, value: Any, table: Table, is_reduced: bool) -> list[Floats]:
        parts = [value] if self.fields is None else value.values()
        return [finite_column(self.expression.text, part, table) for part in parts]


@dataclass(frozen=True)
class Categories:
    expression: Expression
    lookup: Lookup
    contrasts: Any

    def width(self, is_reduced: bool) -> int:
        return len(self.lookup.levels) - is_reduced

    def names(self, is_reduced: bool) -> list[str]:
        text, levels = self.expression.text, self.lookup.levels
        if not is_reduced:
            return [f"{text}[{level}]" for level in levels]
        if self.contrasts is None or len(levels) == 1:
            return [f"{text}[T.{level}]" for level in levels[1:]]
        fields, pattern = self._coding().columns, self.contrasts.get_factor_format(levels, reduced_rank=True)
        return [pattern.format(name=text, field=field) for field in fields]

    def _matched_contrasts(self) -> Any:
        """The contrasts, with any reference level spelled as it is among the levels."""
        base, lookup = getattr(self.contrasts, "base", None), self.lookup
        if not isinstance(base, Label):
            return self.contrasts
        if (position := lookup.find(base)) < 0:
            hint = suggestion(base, lookup.levels)
            message = f"{lookup.column!r} is never {base!r}, so that cannot be its reference level. {hint}"
            raise InputError(message, column=lookup.column)
        return replace(self.contrasts, base=lookup.levels[position])

    def _coding(self) -> Any:
        contrasts = self._matched_contrasts()
        try:
            with np.errstate(all="ignore"):
                coding = contrasts.get_coding_matrix(self.lookup.levels, reduced_rank=True).astype(np.float64)
        except (AttributeError, TypeError, ValueError) as error:
            raise InputError(f"The contrasts in {self.expression.text} cannot be used: {error}") from error
        if not np.isfinite(coding.to_numpy()).all():
            raise InputError(f"The contrasts in {self.expression.text} are not finite. Choose others.")
        return coding

    def columns(self, value: Any, table: Table, is_reduced: bool) -> list[Floats]:
        labels = Labels.of(value.labels if isinstance(value, Categorical) else value)
        codes = self.lookup.find_all(labels)
        if codes.min() < 0:
            hint = suggestion(labels.values()[codes.argmin()], self.lookup.levels)
            table.require(self.lookup.column, labels, codes >= 0, f"which is not one of the model's levels. {hint}")
        if is_reduced and self.contrasts is not None and len(self.lookup.levels) > 1:
            return list(self._coding().to_numpy().T[:, codes])
        return list(codes == np.arange(is_reduced, len(self.lookup.levels))[:, None])


def _warn_of_numbers_as_text(name: str, levels: list[Label]) -> None:
    """One stray "n/a" makes a whole column text. Whole numbers alone may well be ids, and a few may be treatments."""
    if len(levels) <= _FEW_LEVELS or not any(isinstance(level, str) for level in levels):
        return
    numbers = Labels(np.arange(len(levels)), levels).numbers()
    if np.isnan(numbers).mean() < 0.2 and (numbers != np.rint(numbers)).any():
        strays = "".join(f" correct or drop {levels[at]!r} and" for at in np.flatnonzero(np.isnan(numbers))[:1])
        warn(
            f"{name!r} holds numbers as text, so each of its {len(levels):,} values gets its own coefficient. "
            f"For one slope,{strays} convert it to numbers. For categories, write C({name})."
        )


def learn_variable(expression: Expression, value: Any) -> Numbers | Categories:
    if isinstance(value, Labels):
        value = Categorical(Labels.of(value))
        _warn_of_numbers_as_text(expression.text, value.labels.levels)
    if not isinstance(value, Categorical):
        return Numbers(expression, list(value) if isinstance(value, dict) else None)
    name, levels = next(iter(expression.columns()), expression.text), value.labels.levels
    if value.levels is not None:
        if not isinstance(value.levels, list) or not all(isinstance(level, Label) for level in value.levels):
            raise InputError(f"In {expression.text}, levels must be a list of values.")
        positions = dict.fromkeys(map(Lookup(name, levels).find, value.levels))
        if left_out := [level for position, level in enumerate(levels) if position not in positions]:
            raise InputError(f"{name!r} has the value {left_out[0]!r}, so list it in {expression.text}.", column=name)
        levels = [levels[position] for position in positions if position >= 0]
    return Categories(expression, Lookup(name, levels), value.contrasts)
