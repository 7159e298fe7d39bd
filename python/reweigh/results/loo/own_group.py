"""A row's likelihood given the other rows of its group, with that group's effects integrated out.

It is p(y_group | rest) / p(y_group without the row | rest), where the rest is the parameters and all other effects.
Its reciprocal is the importance ratio for leaving the row out. The row's pull on its own group is what makes the
plain ratio heavy-tailed, and it is gone from this one (Vehtari et al. 2016; Merkle, Furr and Rabe-Hesketh 2019).
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from reweigh import arrays
from reweigh.arrays import Floats, Ints
from reweigh.inference.quadrature import rules
from reweigh.model.blocks import Coefficients
from reweigh.model.model import Model
from reweigh.results.effects import Effects
from reweigh.results.predict.linear import PredictorDraws

# A group's rows x draws must fit in memory, twice over.
MOST_GROUP_CELLS = 20_000_000
_N_PROBES = 16
# In the log likelihood of a row: what more nodes may change, and beyond what the result is not used.
_TOLERANCE, _WORST_ERROR = 0.0005, 0.03


def _row_errors(values: Floats, finer_values: Floats) -> Floats:
    """How much more nodes change each row's log likelihood, from two results as rows x draws."""
    errors: Floats = np.abs(finer_values - values).mean(axis=1)
    return errors


def _agree(values: Floats, finer_values: Floats) -> bool:
    return bool(_row_errors(values, finer_values).max() <= _TOLERANCE)


class OwnGroups:
    """For the factor at position `factor`."""

    def __init__(self, effects: Effects, factor: int) -> None:
        data = effects.model.data
        self._effects, self._data, self._factor = effects, data, factor
        self._predictor, self._codes = PredictorDraws.of_fitted_rows(effects), data.terms[factor].codes.astype(int)
        self._sizes = np.bincount(self._codes)
        self._by_level, self._starts = np.argsort(self._codes, kind="stable"), self._sizes.cumsum() - self._sizes
        model, points = effects.model, effects.posterior.points
        covariances = model.parameters.covariances_of(factor)
        self._points = points[:, model.parameters.positions_of([*covariances, *model.parameters.auxiliaries])]
        nothing = np.empty((0, 0))
        self._parameters = replace(
            model.parameters,
            coefficients=[Coefficients([], nothing, nothing, [], np.empty(0), [])],
            covariances=[replace(block, term=0) for block in covariances],
        )
        self._width = len(data.terms[factor].columns)

    def _members(self, levels: Ints) -> tuple[Ints, Ints]:
        """The rows of each level in turn, and for each row, its level's position in `levels`."""
        sizes = self._sizes[levels]
        owners = np.repeat(np.arange(len(levels)), sizes)
        within = np.arange(len(owners)) - (sizes.cumsum() - sizes)[owners]
        return self._by_level[self._starts[levels][owners] + within], owners

    def _model(self, members: Ints, groups: Ints, n_groups: int) -> Model:
        """This factor alone, without coefficients, for rows that are dealt into new groups."""
        taken = self._data.take(members)
        factor = replace(taken.terms[self._factor], codes=groups.astype(np.uint32), n_levels=n_groups)
        main = replace(taken.main, coefficient_names=[], design=taken.main.design[:0])
        return Model(replace(taken, predictors=[main], terms=[factor]), self._parameters)

    def _of_block(self, rows: Ints) -> tuple[Ints, Floats]:
        levels, whole_of = np.unique(self._codes[rows], return_inverse=True)
        (whole, whole_groups), (reduced, reduced_groups) = self._members(levels), self._members(self._codes[rows])
        is_other = reduced != rows[reduced_groups]
        members = np.concatenate([reduced[is_other], whole])
        groups = np.concatenate([reduced_groups[is_other], len(rows) + whole_groups])
        kernel = self._model(members, groups, len(rows) + len(levels)).kernel_by_rows()
        distinct, copies = np.unique(members, return_inverse=True)
        eta = self._predictor.eta(distinct, without=self._factor)[copies]

        def with_nodes(n_nodes: int, draws: slice) -> Floats:
            at, rule = np.ascontiguousarray(self._points[draws]), rules.rule(n_nodes, self._width)
            values = kernel.group_log_likelihoods(at, rule, np.ascontiguousarray(eta[:, draws]))
            ratios: Floats = values[len(rows) + whole_of] - values[: len(rows)]
            return ratios

        n_nodes, errors = 1, np.zeros(len(rows))
        if not rules.is_exact(self._data):
            probes = slice(None, None, max(self._effects.n_draws // _N_PROBES, 1))
            top = rules.climb(rules.rungs(self._width), lambda count: with_nodes(count, probes), _agree)
            n_nodes = top.n_nodes
            errors = _row_errors(top.values, top.finer_values)
        values = with_nodes(n_nodes, slice(None))
        is_sound = (errors <= _WORST_ERROR) & np.isfinite(values).all(axis=1)
        return rows[is_sound], values[is_sound]

    def log_likelihoods(self, rows: Ints) -> Iterator[tuple[Ints, Floats]]:
        """Blocks of rows with their rows x draws. Rows that cannot be integrated accurately are passed over."""
        rows = rows[self._sizes[self._codes[rows]] * self._effects.n_draws <= MOST_GROUP_CELLS]
        rows = rows[np.argsort(self._codes[rows], kind="stable")]
        block_of = self._sizes[self._codes[rows]].cumsum() * self._effects.n_draws // arrays.BLOCK_CELLS
        for block in np.split(rows, np.flatnonzero(np.diff(block_of)) + 1) if len(rows) else ():
            sound, values = self._of_block(block)
            if len(sound):
                yield sound, values
