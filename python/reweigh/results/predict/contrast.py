"""Differences and ratios between two scenarios, from the same joint draws."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from reweigh.arrays import Floats, Ints
from reweigh.data.columns import as_frame
from reweigh.errors import InputError, require_choice, suggestion
from reweigh.model.recipe import Recipe
from reweigh.results.display import MOST_ROWS_SHOWN, Part, Printable, left_off
from reweigh.results.effects import Effects
from reweigh.results.moments import ENDLESS, UNKNOWN, Tail, withheld
from reweigh.results.plots import predictions as plots
from reweigh.results.plots import style
from reweigh.results.predict.prediction import GROUPS, IN_PARTS, Prediction, needed_columns
from reweigh.results.predict.response_scale import logarithm_for_ratio
from reweigh.results.predict.shared_levels import may_be_fitted_rows, shared_placements, treatments_of
from reweigh.results.summary import QUANTILES, Blocks, as_table, assembled, describe, gathered, reasons_for_gaps

_FIRST_ROW = np.zeros(1, np.int64)
_TINY = 1e-150


def _ratio(new: Floats, versus: Floats) -> Floats:
    """Means that underflow count as tiny, so that the ratio stays a number."""
    return np.where(new == 0, _TINY, new) / np.where(versus == 0, _TINY, versus)


def _odds(probability: Floats) -> Floats:
    return np.maximum(probability, _TINY) / np.maximum(1 - probability, np.finfo(np.float64).epsneg)


KINDS: dict[str, Callable[[Floats, Floats], Floats]] = {
    "difference": np.subtract,
    "ratio": _ratio,
    "odds_ratio": lambda new, versus: _odds(new) / _odds(versus),
}


def _scenario(recipe: Recipe, given: Any, groups: str) -> Any:
    """Completes a dict of single values from the fitted rows, if it lacks a column."""
    is_settings = isinstance(given, Mapping) and all(map(pd.api.types.is_scalar, given.values()))
    if not is_settings or (given and set(needed_columns(recipe, groups)) <= given.keys()):
        return given
    predictors = recipe.formula.predictor_columns()
    for name in given:
        if name not in predictors:
            hint = suggestion(name, predictors)
            raise InputError(f"The scenario sets {name!r}, which is not one of the predictors. {hint}", column=name)
    absent = ", ".join(repr(name) for name in dict.fromkeys(needed_columns(recipe, groups)) if name not in given)
    frame = recipe.require_rows("Completing a scenario", f"Set {absent} too" if absent else "").to_frame()
    for name, value in given.items():
        frame[name] = value
    return frame


def _weights(prediction: Prediction, other: Prediction) -> Floats:
    """Each row's share of an average. A row of counts stands for its trials, as its single subjects would."""
    if prediction.has_trials:
        trials = prediction.trials
    elif other.has_trials and len(other) == len(prediction):
        trials = other.trials
    else:
        trials = np.ones(len(prediction))
    if not trials.any():
        raise InputError("Every row of a scenario has 0 trials, so there is nothing to average over.")
    weights: Floats = trials / trials.sum()
    return weights


def _factors_with_treatments(recipe: Recipe, groups: str) -> list[int]:
    """Those whose levels are labelled by a predictor, where the prediction places its rows in levels at all."""
    factors = recipe.factors if groups in ("auto", "new") else []
    return [at for at, factor in enumerate(factors) if treatments_of(recipe, factor.grouping).any()]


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
        require_choice("kind", kind, KINDS)
        require_choice("For a contrast, scale", scale, ("response", "link"))
        require_choice("groups", groups, GROUPS)
        if kind != "difference" and scale == "link":
            raise InputError(f"kind={kind!r} compares means, so it needs scale='response'.")
        if kind == "odds_ratio" and not recipe.family.has_trials:
            raise InputError(f"Odds need probabilities, which a {recipe.family.name} model lacks. Use kind='ratio'.")
        self.kind, self._effects, self._has_groups = kind, effects, bool(recipe.factors)
        self._recipe = recipe
        self._logarithm = None
        if kind == "ratio" and recipe.family.has_identity_link:
            self._logarithm = logarithm_for_ratio(recipe.formula.response)
        tables = [_scenario(recipe, each, groups) for each in scenarios]
        new, versus = (Prediction(recipe, effects, table, scale, groups, seed) for table in tables)
        if not average and len(new) != len(versus) and min(len(new), len(versus)) > 1:
            raise InputError(
                f"The scenarios have {len(new):,} and {len(versus):,} rows, which cannot be paired. "
                "Give them the same number, or one row, or use average=True."
            )
        self.index = pd.Index(["average"]) if average else max(new, versus, key=len).index
        factors = _factors_with_treatments(recipe, groups)
        if factors and not average and len(new) != len(versus):
            # The single row's level depends on the row that it is paired with, so each pair gets its own copy.
            single = as_frame(tables[len(versus) == 1]).iloc[np.zeros(len(self.index), int)]
            copies = Prediction(recipe, effects, single, scale, groups, seed)
            new, versus = (new, copies) if len(versus) == 1 else (copies, versus)
        self._new = new
        self._versus = versus
        self._shorter, self._longer = sorted((versus, new), key=len)
        for factor in factors:
            self._share_levels(factor, average)
        self._averaged = KINDS[kind](self._average(new, versus), self._average(versus, new)) if average else None

    def _share_levels(self, factor: int, average: bool) -> None:
        recipe = self._recipe
        grouping = recipe.factors[factor].grouping
        is_treatment = treatments_of(recipe, grouping)
        new = self._new.placement(factor)
        versus = self._versus.placement(factor)
        fitted = None
        if may_be_fitted_rows([new, versus], grouping, len(recipe.rows), is_treatment):
            work = f"These scenarios may be the fitted rows, which keep their levels of {grouping.name!r}. Telling that"
            fitted = self._new.placement(factor, recipe.require_rows(work, "Choose groups='typical' or 'average'"))
        new, versus = shared_placements(new, versus, fitted, is_treatment, average)
        self._new.move(factor, new)
        self._versus.move(factor, versus)

    def _compared(self, prediction: Prediction, rows: Ints) -> Floats:
        """Under a logarithm, these are the means in the data's units, but for a multiplier that a ratio cancels."""
        if self._logarithm is None:
            return prediction.values(rows)
        return prediction.exponentials(rows, self._logarithm.log_of_base)

    def _average(self, prediction: Prediction, other: Prediction) -> Floats:
        weights = _weights(prediction, other)
        parts = prediction.blocks(lambda rows: np.einsum("r,rn->n", weights[rows], self._compared(prediction, rows)))
        return np.atleast_2d(sum(part for _, part in parts))

    def _values(self, rows: Ints) -> Floats:
        if self._averaged is not None:
            return self._averaged
        new, versus = (
            self._compared(each, rows if len(each) > 1 else _FIRST_ROW) for each in (self._new, self._versus)
        )
        return KINDS[self.kind](new, versus)

    @property
    def _tail(self) -> Tail:
        if self.kind == "difference":
            return self._new.tail if self._new.tail == self._versus.tail else UNKNOWN
        # A normal mean can be as near to zero as any number, so dividing by one leaves no mean.
        return ENDLESS if self._recipe.family.has_identity_link and self._logarithm is None else UNKNOWN

    def _described(self, rows: Ints, level: float) -> Floats:
        values = self._values(rows)
        return describe(values, self._effects.posterior, level, withheld(values, self._tail))

    def _blocks(self, work: Callable[[Ints], Floats]) -> Blocks:
        if self._averaged is not None:
            return [(_FIRST_ROW, work(_FIRST_ROW))]
        return self._longer.blocks_beside(self._shorter, work)

    @property
    def draws(self) -> Floats:
        """Draws x rows, with one column for an average. Row i belongs to row i of the fit's draws."""
        blocks = self._blocks(self._values)
        return gathered(blocks, len(self.index), self._effects.n_draws, "The contrast's draws", IN_PARTS).T

    def summary(self, level: float = 0.95) -> pd.DataFrame:
        described = assembled(self._blocks(lambda rows: self._described(rows, level)), len(self.index))
        return as_table(described, self.index, level)

    @property
    def quantity(self) -> str:
        """What is compared, in words."""
        compared = self._new.quantity if self._logarithm is None else self._logarithm.quantity
        return {"difference": f"difference in {compared}", "ratio": f"ratio of {compared}"}.get(self.kind, "odds ratio")

    def _printout(self) -> list[Part]:
        shown = np.arange(min(len(self.index), MOST_ROWS_SHOWN))
        described = self._described(shown, 0.95)
        groups = f" (groups={self._new.groups!r})" if self._has_groups else ""
        table = as_table(described, self.index[: len(shown)], 0.95)
        return [f"Contrast: {self.quantity}{groups}", table, *left_off(len(self.index)), *reasons_for_gaps(table)]

    def plot(self, *, labels: Sequence[object] | None = None, level: float = 0.95, ax: Any = None) -> Any:
        """Up to 8 rows' distributions, or the intervals of more, with a line where the scenarios are equal."""
        rows = plots.Rows.of(self.index, labels, None)
        if len(self.index) > plots.MOST_OVERLAID and np.ndim(ax) == 0:
            drawn = plots.row_intervals(self.summary(level).iloc[:, QUANTILES].to_numpy(), rows, self.quantity, ax)
        else:
            drawn = plots.distributions(self.draws.T, rows, self.quantity, level, plots.panels_for(len(rows.names), ax))
        for panel in np.ravel(np.array(drawn)):
            panel.axvline(0 if self.kind == "difference" else 1, color=style.FAINT, linewidth=0.8, zorder=0)
        return drawn
