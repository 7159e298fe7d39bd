"""Differences and ratios between two scenarios, from the same joint draws."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from reweigh import seeds
from reweigh.arrays import Floats
from reweigh.data.columns import as_frame
from reweigh.errors import InputError, require_choice, suggestion
from reweigh.model.recipe import Recipe
from reweigh.results import buffers
from reweigh.results.display import MOST_ROWS_SHOWN, Part, Printable, left_off
from reweigh.results.effects import Effects
from reweigh.results.moments import ENDLESS, UNKNOWN, Tail, withheld
from reweigh.results.plots import predictions as plots
from reweigh.results.plots import style
from reweigh.results.predict.linear import Chunk
from reweigh.results.predict.prediction import IN_PARTS
from reweigh.results.predict.response_scale import logarithm_for_ratio
from reweigh.results.predict.rows import GROUPS, PredictedRows, needed_columns
from reweigh.results.predict.shared_levels import may_be_fitted_rows, shared_placements, treatments_of
from reweigh.results.predict.values import PredictedValues
from reweigh.results.summary import QUANTILES, Blocks, as_table, assembled, describe, gathered, reasons_for_gaps

_FIRST_ROW = np.zeros(1, np.int64)
# A mean that has underflowed counts as this. A ratio of such means is then still a number.
_TINY = 1e-150


def _ratio(new: Floats, versus: Floats) -> Floats:
    return np.where(new == 0, _TINY, new) / np.where(versus == 0, _TINY, versus)


def _odds(probability: Floats) -> Floats:
    return np.maximum(probability, _TINY) / np.maximum(1 - probability, np.finfo(np.float64).epsneg)


KINDS: dict[str, Callable[[Floats, Floats], Floats]] = {
    "difference": np.subtract,
    "ratio": _ratio,
    "odds_ratio": lambda new, versus: _odds(new) / _odds(versus),
}


def _scenario(recipe: Recipe, given: Any, groups: str) -> Any:
    """A scenario as a table. A dict of single values that lacks a column is completed from the fitted rows."""
    is_settings = isinstance(given, Mapping) and all(map(pd.api.types.is_scalar, given.values()))
    if not is_settings:
        return given
    absent = [name for name in dict.fromkeys(needed_columns(recipe, groups)) if name not in given]
    if given and not absent:
        return given
    predictors = recipe.formula.predictor_columns()
    for name in given:
        if name not in predictors:
            hint = suggestion(name, predictors)
            raise InputError(f"The scenario sets {name!r}, which is not one of the predictors. {hint}", column=name)
    remedy = f"Set {', '.join(map(repr, absent))} too" if absent else ""
    frame = recipe.require_rows("Completing a scenario", remedy).to_frame()
    for name, value in given.items():
        frame[name] = value
    return frame


def _require_comparable(recipe: Recipe, kind: str, scale: str, groups: str) -> None:
    require_choice("kind", kind, KINDS)
    require_choice("For a contrast, scale", scale, ("response", "link"))
    require_choice("groups", groups, GROUPS)
    if kind != "difference" and scale == "link":
        raise InputError(f"kind={kind!r} compares means, so it needs scale='response'.")
    if kind == "odds_ratio" and not recipe.family.has_trials:
        raise InputError(f"Odds need probabilities, which a {recipe.family.name} model lacks. Use kind='ratio'.")


def _weights(rows: PredictedRows, other: PredictedRows) -> Floats:
    """Each row's share of an average. A row of counts stands for its trials, as its single subjects would."""
    if rows.has_trials:
        trials = rows.trials
    elif other.has_trials and len(other) == len(rows):
        trials = other.trials
    else:
        trials = np.ones(len(rows))
    if not trials.any():
        raise InputError("Every row of a scenario has 0 trials, so there is nothing to average over.")
    weights: Floats = trials / trials.sum()
    return weights


def _terms_with_treatments(recipe: Recipe, groups: str) -> list[int]:
    """The terms whose levels are labelled by a predictor. There are none if rows are not placed in levels at all."""
    if groups not in ("auto", "new"):
        return []
    return [term for term, factor in enumerate(recipe.factors) if treatments_of(recipe, factor.grouping).any()]


def _repeated(single_row: Any, count: int) -> pd.DataFrame:
    return as_frame(single_row).iloc[np.zeros(count, int)]


class Contrast(Printable):
    """Draws of a comparison for each pair of rows, or of one between two averages."""

    def __init__(
        self,
        recipe: Recipe,
        effects: Effects,
        scenarios: tuple[Any, Any],
        kind: str,
        average: bool,
        scale: str,
        groups: str,
        seed: int | None,
    ) -> None:
        _require_comparable(recipe, kind, scale, groups)
        self.kind = kind
        self._recipe = recipe
        self._effects = effects
        self._logarithm = None
        if kind == "ratio" and recipe.family.has_identity_link:
            self._logarithm = logarithm_for_ratio(recipe.formula.response)
        new_table, versus_table = (_scenario(recipe, each, groups) for each in scenarios)
        chosen_seed = effects.posterior.seed if seed is None else seeds.resolve(seed)

        def predicted(table: Any) -> PredictedValues:
            return PredictedValues(PredictedRows(recipe, table, groups), effects, scale, chosen_seed)

        self._new = predicted(new_table)
        self._versus = predicted(versus_table)
        self.index = pd.Index(["average"]) if average else self._index_of_pairs()
        terms = _terms_with_treatments(recipe, groups)
        if terms and not average:
            # A single row's level depends on the row that it is paired with, so each pair gets its own copy.
            if len(self._new.rows) < len(self.index):
                self._new = predicted(_repeated(new_table, len(self.index)))
            if len(self._versus.rows) < len(self.index):
                self._versus = predicted(_repeated(versus_table, len(self.index)))
        for term in terms:
            self._share_levels(term, average)
        self._averaged = None
        if average:
            new_average = self._average(self._new, self._versus)
            versus_average = self._average(self._versus, self._new)
            self._averaged = KINDS[kind](new_average, versus_average)

    def _index_of_pairs(self) -> "pd.Index[Any]":
        """The index of the longer scenario. The other must be as long, or have one row."""
        new = self._new.rows
        versus = self._versus.rows
        if len(new) != len(versus) and min(len(new), len(versus)) > 1:
            raise InputError(
                f"The scenarios have {len(new):,} and {len(versus):,} rows, which cannot be paired. "
                "Give them the same number, or one row, or use average=True."
            )
        return max(new, versus, key=len).index

    def _share_levels(self, term: int, average: bool) -> None:
        """Moves both scenarios' rows so that a change of treatment does not change their level of this term."""
        recipe = self._recipe
        grouping = recipe.factors[term].grouping
        is_treatment = treatments_of(recipe, grouping)
        new = self._new.rows.placement(term)
        versus = self._versus.rows.placement(term)
        fitted = None
        if may_be_fitted_rows([new, versus], grouping, len(recipe.rows), is_treatment):
            work = f"These scenarios may be the fitted rows, which keep their levels of {grouping.name!r}. Telling that"
            fitted_table = recipe.require_rows(work, "Choose groups='typical' or 'average'")
            fitted = self._new.rows.placement(term, fitted_table)
        new, versus = shared_placements(new, versus, fitted, is_treatment, average)
        self._new.move(term, new)
        self._versus.move(term, versus)

    def _compared(self, scenario: PredictedValues, chunk: Chunk) -> Floats:
        """One scenario's side of the comparison. A scenario of one row gives that row for any chunk.

        Under a logarithm, these are the means in the data's units, but for a multiplier that a ratio cancels.
        """
        if len(scenario.rows) == 1:
            chunk = replace(chunk, rows=_FIRST_ROW)
        if self._logarithm is None:
            return scenario.values(chunk)
        return scenario.exponentials(chunk, self._logarithm.log_of_base)

    def _average(self, scenario: PredictedValues, other: PredictedValues) -> Floats:
        """1 x draws: a scenario's average over its rows. The `other` may have to supply the trials."""
        weights = _weights(scenario.rows, other.rows)

        def weighted_sum(chunk: Chunk) -> Floats:
            total: Floats = np.einsum("r,rn->n", weights[chunk.rows], self._compared(scenario, chunk))
            return total

        parts = scenario.predictor.by_blocks(weighted_sum, "Predicting")
        return np.atleast_2d(sum(part for _, part in parts))

    def _values(self, chunk: Chunk) -> Floats:
        if self._averaged is not None:
            return self._averaged
        new, versus = np.broadcast_arrays(self._compared(self._new, chunk), self._compared(self._versus, chunk))
        values = buffers.empty(*new.shape)
        for piece in buffers.pieces(*new.shape):
            values[piece] = KINDS[self.kind](new[piece], versus[piece])
        return values

    @property
    def _tail(self) -> Tail:
        if self.kind == "difference":
            return self._new.tail if self._new.tail == self._versus.tail else UNKNOWN
        # A normal mean can be as near to zero as any number, so dividing by one leaves no mean.
        return ENDLESS if self._recipe.family.has_identity_link and self._logarithm is None else UNKNOWN

    def _described(self, chunk: Chunk, level: float) -> Floats:
        values = self._values(chunk)
        return describe(values, self._effects.posterior, level, withheld(values, self._tail))

    def _blocks(self, work: Callable[[Chunk], Floats]) -> Blocks:
        if self._averaged is not None:
            return [(_FIRST_ROW, work(Chunk(_FIRST_ROW)))]
        shorter, longer = sorted((self._versus, self._new), key=lambda scenario: len(scenario.rows))
        return longer.predictor.by_blocks(work, "Predicting", other=shorter.predictor)

    @property
    def draws(self) -> Floats:
        """Draws x rows, with one column for an average. Row i belongs to row i of the fit's draws."""
        blocks = self._blocks(self._values)
        return gathered(blocks, len(self.index), self._effects.n_draws, "The contrast's draws", IN_PARTS).T

    def summary(self, level: float = 0.95) -> pd.DataFrame:
        """One line for each pair of rows, or one line for an average."""
        described = assembled(self._blocks(lambda chunk: self._described(chunk, level)), len(self.index))
        return as_table(described, self.index, level)

    @property
    def quantity(self) -> str:
        """What is compared, in words."""
        compared = self._new.quantity if self._logarithm is None else self._logarithm.quantity
        words = {"difference": f"difference in {compared}", "ratio": f"ratio of {compared}", "odds_ratio": "odds ratio"}
        return words[self.kind]

    def _printout(self) -> list[Part]:
        n_shown = min(len(self.index), MOST_ROWS_SHOWN)
        described = self._described(Chunk(np.arange(n_shown)), 0.95)
        table = as_table(described, self.index[:n_shown], 0.95)
        groups = f" (groups={self._new.rows.groups!r})" if self._recipe.factors else ""
        return [f"Contrast: {self.quantity}{groups}", table, *left_off(len(self.index)), *reasons_for_gaps(table)]

    def plot(self, *, labels: Sequence[object] | None = None, level: float = 0.95, ax: Any = None) -> Any:
        """Up to 8 rows' distributions, or the intervals of more, with a line where the scenarios are equal."""
        rows = plots.Rows.of(self.index, labels, None)
        if plots.needs_intervals(len(self.index), ax):
            ends = self.summary(level).iloc[:, QUANTILES].to_numpy()
            drawn = plots.row_intervals(ends, rows, self.quantity, ax)
        else:
            drawn = plots.distributions(self.draws.T, rows, self.quantity, level, plots.panels_for(len(self.index), ax))
        for panel in np.ravel(np.array(drawn)):
            panel.axvline(0 if self.kind == "difference" else 1, color=style.FAINT, linewidth=0.8, zorder=0)
        return drawn
