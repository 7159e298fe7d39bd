"""Design matrices, with formulaic's column names and its coding of categories.

A design learns its levels and transforms once, so a new row's columns never depend on the other new rows.
"""

import math
from dataclasses import dataclass, replace
from itertools import combinations, product
from typing import Any

import numpy as np

from reweigh.arrays import Floats, require_room
from reweigh.errors import InputError, suggestion, warn
from reweigh.model.expression import Expression
from reweigh.model.interpreter import Categorical
from reweigh.model.labels import Label, Labels, Lookup
from reweigh.model.table import Table, finite_column
from reweigh.model.terms import Term

MOST_COLUMNS = 2_000
MOST_CROSSED = 8
_FEW_LEVELS = 8
_TOO_WIDE = "If a predictor has many levels, use it as a grouping factor: (1 | name)."

# The variables that multiply to give some columns, each with whether it leaves out its reference level.
_Product = list[tuple[str, bool]]


@dataclass(frozen=True)
class _Numbers:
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
class _Categories:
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


def _learn_variable(expression: Expression, value: Any) -> _Numbers | _Categories:
    if isinstance(value, Labels):
        value = Categorical(Labels.of(value))
        _warn_of_numbers_as_text(expression.text, value.labels.levels)
    if not isinstance(value, Categorical):
        return _Numbers(expression, list(value) if isinstance(value, dict) else None)
    name, levels = next(iter(expression.columns()), expression.text), value.labels.levels
    if value.levels is not None:
        if not isinstance(value.levels, list) or not all(isinstance(level, Label) for level in value.levels):
            raise InputError(f"In {expression.text}, levels must be a list of values.")
        positions = dict.fromkeys(map(Lookup(name, levels).find, value.levels))
        if left_out := [level for position, level in enumerate(levels) if position not in positions]:
            raise InputError(f"{name!r} has the value {left_out[0]!r}, so list it in {expression.text}.", column=name)
        levels = [levels[position] for position in positions if position >= 0]
    return _Categories(expression, Lookup(name, levels), value.contrasts)


def _joined(piece: dict[str, bool], earlier: list[dict[str, bool]]) -> dict[str, bool]:
    """Absorbs, and removes from `earlier`, each piece that lacks only one variable's contrasts."""
    for other in earlier:
        extra = piece.keys() - other.keys()
        if len(extra) == 1 and piece == other | dict.fromkeys(extra, True):
            earlier.remove(other)
            return _joined(piece | dict.fromkeys(extra, False), earlier)
    return piece


def _products(term: list[str], categorical: list[str], spanned: set[frozenset[str]]) -> list[_Product]:
    """The columns that a term adds to those already `spanned`, which it updates.

    Each categorical variable is its reference level plus its contrasts, so a term falls into one piece for each subset
    of them. Pieces that earlier terms lack are new. Two that differ by one variable's contrasts join, with that
    variable coded in full.
    """
    if len(categorical) > MOST_CROSSED:
        raise InputError(f"{':'.join(term)} crosses more than the limit of {MOST_CROSSED} categorical predictors.")
    pieces: list[dict[str, bool]] = []
    for subset in (subset for size in range(len(categorical) + 1) for subset in combinations(categorical, size)):
        piece = {name: name in subset for name in term if name in subset or name not in categorical}
        if frozenset(piece) not in spanned:
            spanned.add(frozenset(piece))
            pieces.append(_joined(piece, pieces))
    return [list(piece.items()) for piece in pieces]


@dataclass(frozen=True)
class Design:
    names: list[str]
    terms: list[str]
    """The term that each column belongs to."""
    _variables: dict[str, _Numbers | _Categories]
    _products: list[_Product]
    _learned: dict[str, Any]

    @classmethod
    def learn(cls, terms: list[Term], table: Table) -> "Design":
        design = cls([], [], {}, [], {})
        spanned: set[frozenset[str]] = set()
        for term in terms:
            for each in term:
                if each.text not in design._variables:
                    design._variables[each.text] = _learn_variable(each, each.evaluate(table, design._learned))
            texts = [each.text for each in term]
            categorical = [text for text in texts if isinstance(design._variables[text], _Categories)]
            for added in _products(texts, categorical, spanned):
                design._append(":".join(texts) or "Intercept", added, len(table))
        return design

    def _append(self, term: str, added: _Product, n_rows: int) -> None:
        width = len(self.names) + math.prod(self._variables[text].width(is_reduced) for text, is_reduced in added)
        if width > MOST_COLUMNS:
            raise InputError(f"With {term}, the model has over the limit of {MOST_COLUMNS:,} coefficients. {_TOO_WIDE}")
        require_room(n_rows, width, "The design matrix", _TOO_WIDE)
        if width > len(self.names):
            parts = [self._variables[text].names(is_reduced) for text, is_reduced in added]
            # The first variable varies fastest.
            self.names.extend(":".join(reversed(choice)) or "Intercept" for choice in product(*reversed(parts)))
            self.terms.extend([term] * (width - len(self.terms)))
            self._products.append(added)

    def single_levels(self) -> list[str]:
        """The categorical variables that never vary."""
        return [text for text, each in self._variables.items() if each.width(is_reduced=True) == 0]

    def matrix(self, table: Table) -> Floats:
        """Columns x rows."""
        require_room(len(table), len(self.names), "The design matrix", _TOO_WIDE)
        values = {text: each.expression.evaluate(table, self._learned) for text, each in self._variables.items()}
        for text in self.single_levels():
            # They may give no column, but another level in new data must still be refused.
            self._variables[text].columns(values[text], table, is_reduced=False)
        matrix, filled = np.empty((len(self.names), len(table))), 0
        for each in self._products:
            parts = [self._variables[text].columns(values[text], table, is_reduced) for text, is_reduced in each]
            for choice in product(*reversed(parts)):
                matrix[filled] = choice[0] if choice else 1
                for column in choice[1:]:
                    matrix[filled] *= column
                    finite_column(self.names[filled], matrix[filled], table)
                filled += 1
        return matrix
