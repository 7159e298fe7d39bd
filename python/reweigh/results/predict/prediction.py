"""What `Fit.predict` returns: the summaries, printout and plots of a prediction."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from reweigh import seeds
from reweigh.arrays import Floats, require_room
from reweigh.errors import InputError, require_choice
from reweigh.model.recipe import Recipe
from reweigh.results.display import MOST_ROWS_SHOWN, Part, Printable, left_off
from reweigh.results.effects import Effects
from reweigh.results.moments import withheld
from reweigh.results.plots import bands, style
from reweigh.results.plots import predictions as plots
from reweigh.results.predict.linear import Chunk
from reweigh.results.predict.observed import observed_beside
from reweigh.results.predict.pmf import count_masses
from reweigh.results.predict.rows import GROUPS, PredictedRows, needed_columns
from reweigh.results.predict.values import PredictedValues
from reweigh.results.summary import QUANTILES, Blocks, as_table, assembled, describe, gathered, reasons_for_gaps

if TYPE_CHECKING:
    from matplotlib.axes import Axes

SCALES = ("link", "response", "outcome")
IN_PARTS = "Use summary(), which works in blocks, or predict for fewer rows at a time."


class Prediction(Printable):
    """Draws for each row of new data. They are made on demand, and are the same every time."""

    def __init__(self, recipe: Recipe, effects: Effects, new: Any, scale: str, groups: str, seed: int | None) -> None:
        require_choice("scale", scale, SCALES)
        require_choice("groups", groups, GROUPS)
        seed = effects.posterior.seed if seed is None else seeds.resolve(seed)
        self.scale = scale
        self.groups = groups
        self._recipe = recipe
        self._effects = effects
        self._rows = PredictedRows(recipe, new, groups)
        self._predicted = PredictedValues(self._rows, effects, scale, seed)
        self.index = self._rows.index
        if scale == "outcome":
            # Bad trials are refused now, and not when the draws are first asked for.
            _ = self._rows.trials

    def __len__(self) -> int:
        return len(self._rows)

    @property
    def quantity(self) -> str:
        """What is predicted, in words."""
        return self._predicted.quantity

    def _blocks_in_buffers(self) -> Blocks:
        return self._predicted.predictor.by_blocks(self._predicted.values, "Predicting")

    def blocks(self) -> Blocks:
        """The draws in pieces that fit in memory, as pairs of row positions and rows x draws."""
        return ((rows, values.copy()) for rows, values in self._blocks_in_buffers())

    @property
    def draws(self) -> Floats:
        """Draws x rows. Row i belongs to row i of the fit's draws."""
        blocks = self._blocks_in_buffers()
        return gathered(blocks, len(self), self._effects.n_draws, "The draws of these predictions", IN_PARTS).T

    def _described(self, chunk: Chunk, level: float) -> Floats:
        predicted = self._predicted
        values = predicted.values(chunk)
        gaps = withheld(values, predicted.tail)
        if self.scale == "outcome" and self._recipe.family.is_count and gaps.sd.any():
            # Rare counts can look like a heavy tail, but they have one only if their mean has.
            gaps &= withheld(predicted.means_of_one_group(chunk), predicted.tail)
        return describe(values, self._effects.posterior, level, gaps)

    def _table_of(self, described: Floats, level: float) -> pd.DataFrame:
        """The summary of the first rows, as many as are `described`."""
        count = len(described)
        table = as_table(described, self.index[:count], level)
        terms = self._predicted.predictor.terms
        if not terms:
            return table
        unseen = np.full(count, "", object)
        for factor, term in zip(self._recipe.factors, terms, strict=True):
            is_unseen = term.placement.fitted[term.placement.codes[:count]] < 0
            unseen[is_unseen & (unseen != "")] += ", "
            unseen[is_unseen] += factor.grouping.name
        return table.assign(unseen=unseen)

    def summary(self, level: float = 0.95) -> pd.DataFrame:
        """One line a row. With groups, `unseen` names the factors whose level the fit has not seen."""
        blocks = self._predicted.predictor.by_blocks(lambda chunk: self._described(chunk, level), "Predicting")
        return self._table_of(assembled(blocks, len(self)), level)

    def _printout(self) -> list[Part]:
        shown = Chunk(np.arange(min(len(self), MOST_ROWS_SHOWN)))
        table = self._table_of(self._described(shown, 0.95), 0.95)
        groups = f", groups={self.groups!r}" if self._recipe.factors else ""
        title = f"Prediction: {self.quantity} (scale={self.scale!r}{groups})"
        return [title, table, *left_off(len(self)), *reasons_for_gaps(table)]

    def components(self) -> dict[str, Floats]:
        """Each term's share of the linear predictor, as draws x rows. They sum to it.

        Effects go by their names, or by `1|name` where a predictor has that name too.
        """
        predictor = self._predicted.predictor
        n_draws = self._effects.n_draws
        term_of_column = self._recipe.design.terms
        n_parts = len(set(term_of_column)) + sum(len(term.design) for term in predictor.terms)
        require_room(n_draws, len(self) * n_parts, "The components", "Predict for fewer rows at a time.")
        parts = {}
        for name in dict.fromkeys(term_of_column):
            columns = np.array(term_of_column) == name
            parts[name] = predictor.coefficients[columns].T @ predictor.design[columns]
        if self._recipe.formula.offsets:
            parts["offset()" if "offset" in parts else "offset"] = np.tile(predictor.offset, (n_draws, 1))
        all_rows = Chunk(np.arange(len(self)))
        for term in range(len(predictor.terms)):
            names = self._effects.model.data.terms[term].effect_names
            for name, part in zip(names, predictor.term_parts(term, all_rows), strict=True):
                parts[f"1|{name}" if name in parts else name] = part.values().T
        return parts

    def pmf(self) -> pd.DataFrame:
        """Rows x counts 0, 1, ...: the exact predictive distribution, mixed over the draws, whatever the scale."""
        masses = count_masses(self._predicted)
        return pd.DataFrame(masses, self.index, pd.RangeIndex(masses.shape[1], name="count"), copy=False)

    def plot(
        self,
        x: str | None = None,
        *,
        by: str | Sequence[str] | None = None,
        observed: ArrayLike | None = None,
        labels: Sequence[object] | None = None,
        level: float = 0.95,
        ax: Any = None,
    ) -> Any:
        """Each row's distribution, or with `x`, a band over that predictor with any fitted rows that the fit has.

        Without `x`, up to 8 rows are overlaid, or lie side by side if `ax` holds several axes. More are drawn as
        intervals. `labels` names the rows, and `observed` marks a value for each, on this prediction's scale.

        With `x`, there is a curve for each combination of the columns `by`. By default these are the other predictors
        that vary, if they have few combinations.
        """
        if x is not None:
            return self._plot_band(x, by, level, ax)
        if by is not None:
            raise InputError("by= splits a band over a predictor. Name that predictor with x=.")
        if plots.needs_intervals(len(self), ax):
            ends = self.summary(level).iloc[:, QUANTILES].to_numpy()
            return plots.row_intervals(ends, plots.Rows.of(self.index, labels, observed), self.quantity, ax)
        draws = self.draws
        if self.scale == "outcome" and self._recipe.family.is_count and plots.suit_bars(draws):
            return self.plot_pmf(observed=observed, labels=labels, ax=ax)
        rows = plots.Rows.of(self.index, labels, observed)
        return plots.distributions(draws.T, rows, self.quantity, level, plots.panels_for(len(self), ax))

    def plot_pmf(
        self, *, observed: ArrayLike | None = None, labels: Sequence[object] | None = None, ax: Any = None
    ) -> Any:
        """Each row's `pmf()`, overlaid or side by side as in `plot`, with the `observed` counts marked."""
        rows = plots.Rows.of(self.index, labels, observed)
        panels = plots.panels_for(len(self), ax)
        return plots.distributions(self.pmf().to_numpy(), rows, self._recipe.formula.response.text, None, panels)

    def _plot_band(self, x: str, by: str | Sequence[str] | None, level: float, ax: "Axes | None") -> "Axes":
        table = self._rows.table
        rows = table.to_frame()[list(dict.fromkeys(needed_columns(self._recipe, self.groups)))]
        by = bands.curve_columns(rows, x, by)
        trials = None
        if self.scale == "outcome":
            trials = self._rows.trials
            rows["(trials)"] = trials
        if self._recipe.has_rows:
            data = self._recipe.table.to_frame()
            observed = observed_beside(self._recipe, self._effects.model.data, table, self.scale, trials)
        else:
            # The fitted column's type still decides whether the axis is one of categories.
            is_numeric = self._recipe.outline.columns[x].kind == "numbers"
            data = rows.iloc[:0].astype({x: float if is_numeric else "category"})
            observed = None
        ends = self.summary(level).iloc[:, QUANTILES].to_numpy()
        ax = style.axes(ax)
        bands.band(ax, rows, ends, x, by, data, observed)
        style.label(ax, x, self.quantity + (observed.footing if observed else ""))
        return ax
