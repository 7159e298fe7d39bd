"""Differences and ratios between two scenarios, from the same joint draws."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from reweigh.arrays import Floats, Ints
from reweigh.errors import InputError, require_choice, suggestion
from reweigh.model.recipe import Recipe
from reweigh.results.display import MOST_ROWS_SHOWN, Part, Printable, left_off
from reweigh.results.effects import Effects
from reweigh.results.plots import predictions as plots
from reweigh.results.plots import style
from reweigh.results.prediction import GROUPS, IN_PARTS, Prediction, needed_columns
from reweigh.results.summary import QUANTILES, Blocks, as_table, assembled, describe, gathered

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
    frame, predictors = recipe.table.to_frame(), recipe.formula.predictor_columns()
    for name, value in given.items():
        if name not in predictors:
            hint = suggestion(name, predictors)
            raise InputError(f"The scenario sets {name!r}, which is not one of the predictors. {hint}", column=name)
        frame[name] = value
    return frame


def _average(prediction: Prediction) -> Floats:
    sums = prediction.blocks(lambda rows: prediction.values(rows).sum(axis=0, keepdims=True))
    return np.asarray(sum(each for _, each in sums) / len(prediction))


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
        new, versus = (
            Prediction(recipe, effects, _scenario(recipe, each, groups), scale, groups, seed) for each in scenarios
        )
        if not average and len(new) != len(versus) and min(len(new), len(versus)) > 1:
            raise InputError(
                f"The scenarios have {len(new):,} and {len(versus):,} rows, which cannot be paired. "
                "Give them the same number, or one row, or use average=True."
            )
        self._new, self._versus = new, versus
        self._shorter, self._longer = sorted((versus, new), key=len)
        self._averaged = KINDS[kind](_average(new), _average(versus)) if average else None
        self.index = pd.Index(["average"]) if average else self._longer.index

    def _values(self, rows: Ints) -> Floats:
        if self._averaged is not None:
            return self._averaged
        new, versus = (each.values(rows if len(each) > 1 else _FIRST_ROW) for each in (self._new, self._versus))
        return KINDS[self.kind](new, versus)

    def _described(self, rows: Ints, level: float) -> Floats:
        return describe(self._values(rows), self._effects.posterior.sources, level)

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
        compared = self._new.quantity
        return {"difference": f"difference in {compared}", "ratio": f"ratio of {compared}"}.get(self.kind, "odds ratio")

    def _printout(self) -> list[Part]:
        shown = np.arange(min(len(self.index), MOST_ROWS_SHOWN))
        described = self._described(shown, 0.95)
        groups = f" (groups={self._new.groups!r})" if self._has_groups else ""
        table = as_table(described, self.index[: len(shown)], 0.95)
        return [f"Contrast: {self.quantity}{groups}", table, *left_off(len(self.index))]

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
