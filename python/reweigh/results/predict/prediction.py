"""Predictions for old and new rows and groups."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from hashlib import blake2b
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from reweigh import _core, seeds
from reweigh.arrays import Floats, Ints, blocks, require_room
from reweigh.caching import cached_property
from reweigh.data.columns import as_frame, require_columns
from reweigh.data.labels import Labels
from reweigh.data.table import Table
from reweigh.errors import InputError, require_choice, suggestion
from reweigh.formula.grouping import Placement
from reweigh.formula.parsing import columns_of
from reweigh.model.families.poisson import Poisson
from reweigh.model.recipe import Recipe
from reweigh.results.display import MOST_ROWS_SHOWN, Part, Printable, left_off
from reweigh.results.effects import Effects
from reweigh.results.moments import BOUNDED, ENDLESS, FINITE, UNKNOWN, Tail, linear_tail, withheld
from reweigh.results.plots import bands, style
from reweigh.results.plots import predictions as plots
from reweigh.results.predict.linear import GroupRows, PredictorDraws
from reweigh.results.predict.observed import observed_beside
from reweigh.results.predict.pmf import count_masses
from reweigh.results.summary import QUANTILES, Blocks, as_table, assembled, describe, gathered, reasons_for_gaps

if TYPE_CHECKING:
    from matplotlib.axes import Axes

SCALES = ("link", "response", "outcome")
GROUPS = ("auto", "new", "typical", "average")
IN_PARTS = "Use summary(), which works in blocks, or predict for fewer rows at a time."
_FEWER_ROWS = "Predict for fewer rows at a time."


def _read(new: Any, names: list[str]) -> Table:
    table = Table.read(new, names)
    for name, is_missing in table.missing().items():
        table.require(
            name, table.columns[name], ~is_missing, "but a prediction needs it. Fill it in, or drop that row."
        )
    return table


def needed_columns(recipe: Recipe, groups: str) -> list[str]:
    return recipe.formula.predictor_columns(slopes=groups != "typical", groups=groups == "auto")


class Prediction(Printable):
    """Draws for each row of new data. They are made on demand, and are the same every time."""

    def __init__(self, recipe: Recipe, effects: Effects, new: Any, scale: str, groups: str, seed: int | None) -> None:
        require_choice("scale", scale, SCALES)
        require_choice("groups", groups, GROUPS)
        self.scale, self.groups, self._recipe, self._effects = scale, groups, recipe, effects
        self._seed = effects.posterior.seed if seed is None else seeds.resolve(seed)
        frame = None if new is None else as_frame(new)
        if frame is None:
            self._table = recipe.require_rows("A prediction without new rows", "Give the rows to predict")
        else:
            self._table = _read(frame, self._columns_in(frame))
        self.index = pd.Index(self._table.positions) if frame is None else frame.index
        self._trials_frame = None if frame is None else frame.loc[:, frame.columns.isin(recipe.trials_columns())].copy()
        self._slopes = [factor.matrix(self._table) for factor in recipe.factors] if groups != "typical" else []
        placed = [
            GroupRows(slopes, self.placement(at)) for at, slopes in enumerate(self._slopes) if groups != "average"
        ]
        design = effects.model.data.main.design if frame is None else recipe.design.matrix(self._table)
        self._predictor = PredictorDraws(effects, design, recipe.offset(self._table), placed, self._seed)
        if scale == "outcome":
            _ = self.trials

    def __len__(self) -> int:
        return len(self._table)

    def _columns_in(self, frame: pd.DataFrame) -> list[str]:
        names, taken = needed_columns(self._recipe, self.groups), self._recipe.rows.columns
        for name in columns_of(*(factor.grouping.by for factor in self._recipe.factors)):
            if self.groups == "auto" and name not in frame:
                raise InputError(
                    f"The data has no column {name!r} to place its rows in groups. Add it, or choose groups='new', "
                    f"'typical' or 'average'. {suggestion(name, frame.columns, taken=taken)}",
                    column=name,
                )
            if self.groups == "new" and name in frame:
                names.append(name)
        require_columns(frame.columns, names, taken)
        return names

    def placement(self, factor: int, table: Table | None = None) -> Placement:
        """The levels of these rows, or of another table's. Without a factor's columns, all are in one new group."""
        table = self._table if table is None else table
        grouping = self._recipe.factors[factor].grouping
        if not set(columns_of(grouping.by)) <= table.columns.keys():
            return Placement(np.zeros(len(table), np.int64), np.array([-1]), [()])
        placement = grouping.place(table)
        return replace(placement, fitted=np.full_like(placement.fitted, -1)) if self.groups == "new" else placement

    def move(self, factor: int, placement: Placement) -> None:
        """Puts the rows in other levels than their labels say."""
        self._predictor.groups[factor] = replace(self._predictor.groups[factor], placement=placement)

    @property
    def has_trials(self) -> bool:
        """Whether the table has the columns that give each row's trials."""
        frame = self._trials_frame
        return frame is None or all(name in frame for name in self._recipe.trials_columns())

    @cached_property
    def _noise_key(self) -> int:
        """Names this table's random streams by its index and its values, so that other tables get other noise."""
        digest = blake2b(pd.util.hash_pandas_object(self.index).to_numpy().tobytes())
        for name in sorted(self._table.columns.keys() & set(self._recipe.formula.predictor_columns())):
            column = self._table.columns[name]
            values = pd.util.hash_array(column.values()) if isinstance(column, Labels) else column.astype(np.float64)
            digest.update(values.tobytes())
        return seeds.key(self._seed, digest.hexdigest())

    @cached_property
    def trials(self) -> Floats:
        """Each row's number of trials, which only outcomes and `pmf()` need. It is 1 for families without trials."""
        names, frame = self._recipe.trials_columns(), self._trials_frame
        if frame is not None and (absent := [name for name in names if name not in frame]):
            total = " + ".join(each.text for each in self._recipe.trials_addends())
            raise InputError(
                f"Counts need each new row's trials, which are {total}, but the data has no column {absent[0]!r}.",
                column=absent[0],
            )
        trials = self._recipe.read_trials(self._table if frame is None or not names else _read(frame, names))
        return np.ones(len(self)) if trials is None else trials

    def _population_sd(self, rows: Ints) -> Floats:
        """The sd of the linear predictor over all groups."""
        variance = np.zeros((len(rows), self._effects.n_draws))
        for slopes, root in zip(self._slopes, self._effects.scales.roots, strict=True):
            variance += np.square(np.einsum("ar,abn->brn", slopes[:, rows], root)).sum(axis=0)
        return np.sqrt(variance)

    def _population_means(self, rows: Ints) -> Floats:
        """Each takes an integral, so equal rows are done once, in runs that stay in the cache."""
        inputs = np.vstack(
            [each[..., rows] for each in (self._predictor.design, self._predictor.offset, *self._slopes)]
        )
        _, firsts, copies = np.unique(inputs, axis=1, return_index=True, return_inverse=True)
        eta, sd = self._predictor.eta(rows[firsts]), self._population_sd(rows[firsts])
        for run in blocks(len(eta), 64 * self._effects.n_draws):
            eta[run] = self._recipe.family.average(eta[run], sd[run], self._effects.scales.auxiliary)
        return eta[copies.ravel()]

    def _eta_of_one_group(self, rows: Ints) -> Floats:
        """The predictor behind a single outcome. Over the population of groups, each row comes from a random one."""
        eta = self._predictor.eta(rows)
        if self.groups == "average":
            stream = seeds.key(self._noise_key, "population")
            noise = _core.keyed_normals(stream, rows.astype(np.uint64), eta.shape[1])
            eta += self._population_sd(rows) * noise
        return eta

    def _outcomes(self, rows: Ints) -> Floats:
        """Each row has its own random stream, so its outcomes do not depend on how the rows are cut into blocks."""
        family, auxiliary = self._recipe.family, self._effects.scales.auxiliary
        values = family.mean(self._eta_of_one_group(rows), auxiliary)
        for at, row in enumerate(rows.tolist()):
            rng = seeds.generator(self._noise_key, "outcomes", row, int(self.trials[row]))
            values[at] = family.simulate(rng, values[at], self.trials[row : row + 1], auxiliary)
        return values

    def values(self, rows: Ints) -> Floats:
        """Rows x draws, for the rows at some positions."""
        if self.scale == "outcome":
            return self._outcomes(rows)
        if self.scale == "link":
            return self._predictor.eta(rows)
        if self.groups == "average" and self._slopes:
            return self._population_means(rows)
        return self._recipe.family.mean(self._predictor.eta(rows), self._effects.scales.auxiliary)

    def exponentials(self, rows: Ints, multiplier: float) -> Floats:
        """The mean of exp(`multiplier` * the linear predictor) over whatever groups the prediction averages over."""
        exponent = multiplier * self._predictor.eta(rows)
        sd = abs(multiplier) * self._population_sd(rows) if self.groups == "average" else np.zeros(1)
        return Poisson("log").average(exponent, sd, self._effects.scales.auxiliary)

    def blocks(self, work: Callable[[Ints], Floats] | None = None) -> Blocks:
        """All rows' positions, in runs whose draws fit in memory. Each comes with its `values`, or `work`'s result."""
        return self._predictor.by_blocks(work or self.values, "Predicting")

    def blocks_beside(self, other: "Prediction", work: Callable[[Ints], Floats]) -> Blocks:
        """As `blocks`, for work that also takes the `values` of `other`, which has as many rows or one."""
        return self._predictor.by_blocks(work, "Predicting", other=other._predictor)

    @cached_property
    def tail(self) -> Tail:
        """What theory says of the tails of these predictions."""
        family = self._recipe.family
        if self.scale == "link" or family.has_identity_link:
            return linear_tail(self._effects.model)
        if family.has_trials:
            return BOUNDED
        if self._recipe.factors and self.groups == "average" and self.scale == "response":
            # The mean holds exp(sd^2 / 2), which outgrows the tail of an sd's usual priors.
            return ENDLESS
        # A fitted row's own count holds its mean down.
        is_fitted = self._table is self._recipe.rows and (self.groups == "auto" or not self._recipe.factors)
        return FINITE if is_fitted else UNKNOWN

    def _described(self, rows: Ints, level: float) -> Floats:
        values = self.values(rows)
        family = self._recipe.family
        gaps = withheld(values, self.tail)
        if self.scale == "outcome" and family.is_count and gaps.sd.any():
            # Rare counts can look like a heavy tail, but they have one only if their mean has.
            gaps &= withheld(family.mean(self._eta_of_one_group(rows), self._effects.scales.auxiliary), self.tail)
        return describe(values, self._effects.posterior, level, gaps)

    @property
    def draws(self) -> Floats:
        """Draws x rows. Row i belongs to row i of the fit's draws."""
        return gathered(self.blocks(), len(self), self._effects.n_draws, "The draws of these predictions", IN_PARTS).T

    def _table_of(self, described: Floats, level: float) -> pd.DataFrame:
        """The summary of the first rows."""
        table, unseen = as_table(described, self.index[: len(described)], level), np.full(len(described), "", object)
        for factor, group in zip(self._recipe.factors, self._predictor.groups, strict=False):
            is_unseen = group.placement.fitted[group.placement.codes[: len(described)]] < 0
            unseen[is_unseen & (unseen != "")] += ", "
            unseen[is_unseen] += factor.grouping.name
        return table.assign(unseen=unseen) if self._predictor.groups else table

    def summary(self, level: float = 0.95) -> pd.DataFrame:
        """One line a row. With groups, `unseen` names the factors whose level the fit has not seen."""
        return self._table_of(assembled(self.blocks(lambda rows: self._described(rows, level)), len(self)), level)

    @property
    def quantity(self) -> str:
        """What is predicted, in words."""
        name = self._recipe.formula.response.text
        mean = "probability" if self._recipe.family.has_trials else f"mean of {name}"
        return {"link": "linear predictor", "response": mean, "outcome": name}[self.scale]

    def _printout(self) -> list[Part]:
        shown = np.arange(min(len(self), MOST_ROWS_SHOWN))
        table = self._table_of(self._described(shown, 0.95), 0.95)
        groups = f", groups={self.groups!r}" if self._recipe.factors else ""
        title = f"Prediction: {self.quantity} (scale={self.scale!r}{groups})"
        return [title, table, *left_off(len(self)), *reasons_for_gaps(table)]

    def components(self) -> dict[str, Floats]:
        """Each term's share of the linear predictor, as draws x rows. They sum to it.

        Effects go by their names, or by `1|name` where a predictor has that name too.
        """
        predictor, terms, rows = self._predictor, self._recipe.design.terms, np.arange(len(self))
        n_terms = len(set(terms)) + sum(len(group.design) for group in predictor.groups)
        require_room(self._effects.n_draws, len(rows) * n_terms, "The components", _FEWER_ROWS)
        parts = {}
        for term in dict.fromkeys(terms):
            columns = np.array(terms) == term
            parts[term] = predictor.coefficients[columns].T @ predictor.design[columns]
        if self._recipe.formula.offsets:
            parts["offset()" if "offset" in parts else "offset"] = np.tile(predictor.offset, (self._effects.n_draws, 1))
        for index, factor in enumerate(self._effects.model.data.terms[: len(predictor.groups)]):
            for name, part in zip(factor.effect_names, predictor.group_parts(index, rows), strict=True):
                parts[f"1|{name}" if name in parts else name] = part.T
        return parts

    def pmf(self) -> pd.DataFrame:
        """Rows x counts 0, 1, ...: the exact predictive distribution, mixed over the draws, whatever the scale."""
        masses = count_masses(self._predictor, self._eta_of_one_group, self.trials)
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
        if len(self) > plots.MOST_OVERLAID and np.ndim(ax) == 0:
            ends = self.summary(level).iloc[:, QUANTILES].to_numpy()
            return plots.row_intervals(ends, plots.Rows.of(self.index, labels, observed), self.quantity, ax)
        draws = self.draws
        if self.scale == "outcome" and self._recipe.family.is_count and np.quantile(draws, 0.99) <= plots.MOST_BARS:
            return self.plot_pmf(observed=observed, labels=labels, ax=ax)
        rows, panels = plots.Rows.of(self.index, labels, observed), plots.panels_for(len(self), ax)
        return plots.distributions(draws.T, rows, self.quantity, level, panels)

    def plot_pmf(
        self, *, observed: ArrayLike | None = None, labels: Sequence[object] | None = None, ax: Any = None
    ) -> Any:
        """Each row's `pmf()`, overlaid or side by side as in `plot`, with the `observed` counts marked."""
        rows, panels = plots.Rows.of(self.index, labels, observed), plots.panels_for(len(self), ax)
        return plots.distributions(self.pmf().to_numpy(), rows, self._recipe.formula.response.text, None, panels)

    def _plot_band(self, x: str, by: str | Sequence[str] | None, level: float, ax: "Axes | None") -> "Axes":
        rows = self._table.to_frame()[list(dict.fromkeys(needed_columns(self._recipe, self.groups)))]
        by = bands.curve_columns(rows, x, by)
        trials = None
        if self.scale == "outcome":
            rows["(trials)"] = trials = self.trials
        if self._recipe.has_rows:
            data = self._recipe.table.to_frame()
            observed = observed_beside(self._recipe, self._effects.model.data, self._table, self.scale, trials)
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
