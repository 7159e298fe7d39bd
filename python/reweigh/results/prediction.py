"""Predictions for old and new rows and groups."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from reweigh import _core, progress, seeds
from reweigh.arrays import Floats, Ints, blocks, require_room
from reweigh.errors import InputError, require_choice
from reweigh.model.data import Observations
from reweigh.model.formula import columns_of
from reweigh.model.grouping import Placement
from reweigh.model.recipe import Recipe
from reweigh.model.table import Table, as_frame
from reweigh.results.effects import Effects
from reweigh.results.predictor import GroupRows, Predictor
from reweigh.results.summary import as_table, describe
from reweigh.threads import single_threaded_blas

SCALES = ("link", "response", "outcome")
GROUPS = ("auto", "new", "typical", "average")
MOST_COUNTS = 100_000
# An unbounded count's pmf runs until no row has more than this much mass left.
PMF_REMAINDER = 1e-6
_IN_PARTS = "Use summary(), which works in blocks, or predict for fewer rows at a time."


def _read(new: Any, names: list[str]) -> Table:
    table = Table.read(new, names)
    for name, is_missing in table.missing().items():
        table.require(
            name, table.columns[name], ~is_missing, "but a prediction needs it. Fill it in, or drop that row."
        )
    return table


class Prediction:
    """Draws for each row of new data. They are made on demand, and are the same every time."""

    def __init__(self, recipe: Recipe, effects: Effects, new: Any, scale: str, groups: str, seed: int | None) -> None:
        require_choice("scale", scale, SCALES)
        require_choice("groups", groups, GROUPS)
        self.scale, self.groups, self.recipe, self.is_of_fitted_rows = scale, groups, recipe, new is None
        self._effects, self._seed = effects, effects.posterior.seed if seed is None else seeds.resolve(seed)
        frame = None if new is None else as_frame(new)
        by = columns_of(*(factor.grouping.by for factor in recipe.factors))
        # Without its column, every row of a factor is in one new group.
        wanted = [name for name in by if groups == "auto" or (groups == "new" and (frame is None or name in frame))]
        names = recipe.predictor_columns(slopes=groups != "typical", groups=False) + wanted
        self.table = recipe.table if frame is None else _read(frame, names)
        self.index = pd.Index(self.table.positions) if frame is None else frame.index
        self._frame = None if frame is None else frame.loc[:, frame.columns.isin(recipe.trials_columns())].copy()
        self._slopes = [factor.matrix(self.table) for factor in recipe.factors] if groups != "typical" else []
        group_rows = [
            GroupRows(slopes, self._place(at)) for at, slopes in enumerate(self._slopes) if groups != "average"
        ]
        design = effects.model.data.design if frame is None else recipe.design.matrix(self.table)
        self._predictor = Predictor(effects, design, recipe.offset(self.table), group_rows, self._seed)
        if scale == "outcome":
            _ = self.trials

    def _place(self, factor: int) -> Placement:
        grouping = self.recipe.factors[factor].grouping
        if not set(columns_of(grouping.by)) <= self.table.columns.keys():
            return Placement(np.zeros(len(self.table), np.int64), np.array([-1]), [()])
        placement = grouping.place(self.table)
        return replace(placement, fitted=np.full_like(placement.fitted, -1)) if self.groups == "new" else placement

    @cached_property
    def trials(self) -> Floats:
        """Each row's number of trials, which only outcomes and `pmf()` need. It is 1 for families without trials."""
        names = self.recipe.trials_columns()
        if self._frame is not None and (absent := [name for name in names if name not in self._frame]):
            raise InputError(
                f"Counts need each new row's trials, but the data has no column {absent[0]!r}.", column=absent[0]
            )
        trials = self.recipe.read_trials(self.table if self._frame is None or not names else _read(self._frame, names))
        return np.ones(len(self.table)) if trials is None else trials

    def _population_sd(self, rows: Ints) -> Floats:
        """The sd of the linear predictor over all groups."""
        variance = np.zeros((len(rows), self._effects.n_draws))
        for slopes, root in zip(self._slopes, self._effects.scales[0], strict=True):
            variance += np.square(np.einsum("ar,abn->brn", slopes[:, rows], root)).sum(axis=0)
        return np.sqrt(variance)

    def _eta_of_one_group(self, rows: Ints) -> Floats:
        """The predictor behind a single outcome. Over the population of groups, each row comes from a random one."""
        eta = self._predictor.eta(rows)
        if self.groups == "average":
            noise = _core.keyed_normals(seeds.key(self._seed, "population"), rows.astype(np.uint64), eta.shape[1])
            eta += self._population_sd(rows) * noise
        return eta

    def _values(self, rows: Ints) -> Floats:
        family, auxiliary = self.recipe.family, self._effects.scales[1]
        if self.scale == "outcome":
            rng, mean = (
                seeds.generator(self._seed, "outcomes", int(rows[0])),
                family.mean(self._eta_of_one_group(rows), auxiliary),
            )
            return family.simulate(rng, mean, self.trials[rows, None], auxiliary)
        eta = self._predictor.eta(rows)
        if self.scale == "link":
            return eta
        return (
            family.average(eta, self._population_sd(rows), auxiliary)
            if self.groups == "average"
            else family.mean(eta, auxiliary)
        )

    def blocks(self) -> Iterator[tuple[Ints, Floats]]:
        """The draws in pieces that fit in memory: some rows' positions, and their draws as rows x draws."""
        with progress.bar("Predicting", len(self.table), "rows") as advance:
            for rows in self._predictor.row_blocks():
                with single_threaded_blas():
                    values = self._values(rows)
                yield rows, values
                advance(len(rows))

    @property
    def draws(self) -> Floats:
        """Draws x rows. Row i belongs to row i of the fit's draws."""
        require_room(self._effects.n_draws, len(self.table), "The draws of these predictions", _IN_PARTS)
        draws = np.empty((len(self.table), self._effects.n_draws))
        for rows, values in self.blocks():
            draws[rows] = values
        return draws.T

    def summary(self, level: float = 0.95) -> pd.DataFrame:
        """One line a row. With groups, `unseen` names the factors whose level the fit has not seen."""
        described = np.empty((len(self.table), 7))
        for rows, values in self.blocks():
            described[rows] = describe(values, self._effects.posterior.sources, level)
        table = as_table(described, self.index, level)
        if self._predictor.groups:
            unseen = np.full(len(self.table), "", dtype=object)
            for factor, group in zip(self.recipe.factors, self._predictor.groups, strict=True):
                is_unseen = group.placement.fitted[group.placement.codes] < 0
                unseen[is_unseen] = [
                    f"{names}, {factor.grouping.name}" if names else factor.grouping.name for names in unseen[is_unseen]
                ]
            table["unseen"] = unseen
        return table

    def components(self) -> dict[str, Floats]:
        """Each term's share of the linear predictor, as draws x rows. They sum to it."""
        predictor, terms, rows = self._predictor, np.array(self.recipe.design.terms), np.arange(len(self.table))
        n_terms = len(set(terms)) + sum(len(group.design) for group in predictor.groups)
        require_room(self._effects.n_draws, len(rows) * n_terms, "The components", "Predict for fewer rows at a time.")
        parts = {
            term: predictor.coefficients[terms == term].T @ predictor.design[terms == term]
            for term in self.recipe.design.terms
        }
        named = (
            [("offset", np.tile(predictor.offset[:, None], self._effects.n_draws))]
            if self.recipe.formula.offsets
            else []
        )
        for index in range(len(predictor.groups)):
            named += zip(
                self._effects.model.data.factors[index].effect_names, predictor.group_parts(index, rows), strict=True
            )
        for name, part in named:
            parts[name] = part.T + parts.get(name, 0)
        return parts

    def _mass(self, eta: Floats, trials: Floats, counts: Ints) -> Floats:
        """Rows x counts: the mean over draws of each count's probability."""
        mass = np.zeros((len(eta), len(counts)))
        is_possible = counts <= trials[:, None] if self.recipe.family.has_trials else np.ones(mass.shape, bool)
        rows, columns = is_possible.nonzero()
        for run in blocks(len(rows), eta.shape[1]):
            observations = Observations(
                counts[columns[run]].astype(np.float64), trials[rows[run]], np.zeros(len(rows[run]), np.uint32)
            )
            mass[rows[run], columns[run]] = np.exp(self._predictor.log_likelihood(observations, eta[rows[run]])).mean(
                axis=1
            )
        return mass

    def pmf(self) -> pd.DataFrame:
        """Rows x counts 0, 1, ...: the exact predictive distribution, mixed over the draws, whatever the scale."""
        family, parts = self.recipe.family, []
        if not family.is_count:
            raise InputError(f"A {family.name} response is not a count, so it has no pmf. Use scale='outcome'.")
        for rows in self._predictor.row_blocks():
            eta, trials = self._eta_of_one_group(rows), self.trials[rows]
            largest = (
                trials.max()
                if family.has_trials
                else np.quantile(family.mean(eta, self._effects.scales[1]), 0.99, axis=1).max()
            )
            if largest > MOST_COUNTS:
                raise InputError(
                    f"The counts reach {largest:.3g}, and a pmf's limit is {MOST_COUNTS:,}. Use scale='outcome'."
                )
            require_room(len(self.table), int(largest) + 1, "The pmf", "Predict for fewer rows at a time.")
            mass = self._mass(eta, trials, np.arange(int(largest) + 1))
            while not family.has_trials and mass.shape[1] < MOST_COUNTS and mass.sum(axis=1).min() < 1 - PMF_REMAINDER:
                counts = np.arange(mass.shape[1], min(mass.shape[1] * 3 // 2 + 4, MOST_COUNTS))
                mass = np.hstack([mass, self._mass(eta, trials, counts)])
            parts.append((rows, mass))
        table = np.zeros((len(self.table), max(mass.shape[1] for _, mass in parts)))
        for rows, mass in parts:
            table[rows, : mass.shape[1]] = mass
        return pd.DataFrame(table, index=self.index, columns=pd.RangeIndex(table.shape[1], name="count"))
