"""A row's likelihood given the other rows of its group, with that group's effects integrated out.

It is p(y_group | rest) / p(y_group without the row | rest), where the rest is the parameters and all other effects.
Its reciprocal is the importance ratio for leaving the row out. The row's pull on its own group is what makes the
plain ratio heavy-tailed, and it is gone from this one (Vehtari et al. 2016; Merkle, Furr and Rabe-Hesketh 2019).
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from reweigh import arrays
from reweigh.arrays import Floats, Ints
from reweigh.inference.quadrature import rules
from reweigh.model.blocks import Coefficients
from reweigh.model.model import Model
from reweigh.model.parameters import Parameters
from reweigh.results.effects import Effects
from reweigh.results.predict.linear import Chunk, PredictorDraws

# A group's rows x draws must fit in memory, twice over.
_MOST_GROUP_CELLS = 20_000_000
# The number of nodes is chosen at about this many draws. More would choose more surely, and take longer.
_N_PROBES = 16
# Nodes are added until a finer rule changes no row's log likelihood by more than this.
_TOLERANCE = 0.0005
# A row whose log likelihood still changes by more than this at the most nodes keeps the estimate that it had.
_WORST_ERROR = 0.03


class _Groups(NamedTuple):
    """Groups of the data's rows, laid end to end. A row may be in several."""

    rows: Ints
    codes: Ints
    """The group that each entry of `rows` belongs to."""


def _row_errors(values: Floats, finer_values: Floats) -> Floats:
    """How much more nodes change each row's log likelihood, from two results as rows x draws."""
    errors: Floats = np.abs(finer_values - values).mean(axis=1)
    return errors


def _agree(values: Floats, finer_values: Floats) -> bool:
    return bool(_row_errors(values, finer_values).max() <= _TOLERANCE)


def _term_alone(parameters: Parameters, term: int) -> Parameters:
    """The parameters of a model that has only this term, and no coefficients."""
    nothing = np.empty((0, 0))
    none = Coefficients(names=[], basis=nothing, combinations=nothing, priors=[], centre=np.empty(0), aliased=[])
    covariances = [replace(block, term=0) for block in parameters.covariances_of(term)]
    return replace(parameters, coefficients=[none], covariances=covariances)


class OwnGroups:
    """Integrates out the effects of the term at position `term`. A row's group is the rows of its level there."""

    def __init__(self, effects: Effects, term: int) -> None:
        self._term = term
        self._data = effects.model.data
        self._width = self._data.terms[term].width
        self._n_draws = effects.n_draws
        self._predictor = PredictorDraws.of_fitted_rows(effects)

        self._codes = self._data.terms[term].codes.astype(int)
        self._sizes = np.bincount(self._codes)
        # The rows sorted by level, and where each level starts among them.
        self._by_level = np.argsort(self._codes, kind="stable")
        self._starts = self._sizes.cumsum() - self._sizes

        parameters = effects.model.parameters
        self._parameters = _term_alone(parameters, term)
        kept = parameters.positions_of([*parameters.covariances_of(term), *parameters.auxiliaries])
        self._points = effects.posterior.points[:, kept]

    def _groups_of(self, levels: Ints) -> _Groups:
        """A group for each of these levels, which may repeat, with all of that level's rows."""
        sizes = self._sizes[levels]
        codes = np.repeat(np.arange(len(levels)), sizes)
        place_in_group = np.arange(len(codes)) - (sizes.cumsum() - sizes)[codes]
        return _Groups(self._by_level[self._starts[levels][codes] + place_in_group], codes)

    def _reduced_then_whole(self, rows: Ints, levels: Ints) -> _Groups:
        """For each row, its group without that row. Then for each level, its whole group."""
        own = self._groups_of(self._codes[rows])
        is_other = own.rows != rows[own.codes]
        whole = self._groups_of(levels)
        return _Groups(
            rows=np.concatenate([own.rows[is_other], whole.rows]),
            codes=np.concatenate([own.codes[is_other], len(rows) + whole.codes]),
        )

    def _model_of(self, groups: _Groups, n_groups: int) -> Model:
        """A model of this term alone, whose levels are these groups."""
        taken = self._data.take(groups.rows)
        term = replace(taken.terms[self._term], codes=groups.codes.astype(np.uint32), n_levels=n_groups)
        main = replace(taken.main, coefficient_names=[], design=taken.main.design[:0])
        return Model(replace(taken, predictors=[main], terms=[term]), self._parameters)

    def _of_chunk(self, rows: Ints) -> tuple[Ints, Floats]:
        """Those of these rows that can be integrated accurately, and their log likelihoods as rows x draws."""
        levels, level_of_row = np.unique(self._codes[rows], return_inverse=True)
        groups = self._reduced_then_whole(rows, levels)
        kernel = self._model_of(groups, len(rows) + len(levels)).kernel_by_rows()
        distinct, copies = np.unique(groups.rows, return_inverse=True)
        eta = self._predictor.eta(Chunk(distinct), without=self._term)[copies]

        def with_nodes(n_nodes: int, draws: slice) -> Floats:
            points = np.ascontiguousarray(self._points[draws])
            rule = rules.rule(n_nodes, self._width)
            by_group = kernel.group_log_likelihoods(points, rule, np.ascontiguousarray(eta[:, draws]))
            reduced = by_group[: len(rows)]
            whole = by_group[len(rows) + level_of_row]
            log_lik: Floats = whole - reduced
            return log_lik

        n_nodes = 1
        errors = np.zeros(len(rows))
        if not rules.is_exact(self._data):
            probes = slice(None, None, max(self._n_draws // _N_PROBES, 1))
            top = rules.climb(rules.rungs(self._width), lambda count: with_nodes(count, probes), _agree)
            n_nodes = top.n_nodes
            errors = _row_errors(top.values, top.finer_values)
        log_lik = with_nodes(n_nodes, slice(None))
        is_accurate = (errors <= _WORST_ERROR) & np.isfinite(log_lik).all(axis=1)
        return rows[is_accurate], log_lik[is_accurate]

    def _chunks(self, rows: Ints) -> list[Ints]:
        """The rows whose groups fit in memory, sorted by level and cut into chunks of about equal work."""
        rows = rows[self._sizes[self._codes[rows]] * self._n_draws <= _MOST_GROUP_CELLS]
        if len(rows) == 0:
            return []
        rows = rows[np.argsort(self._codes[rows], kind="stable")]
        cells_so_far = self._sizes[self._codes[rows]].cumsum() * self._n_draws
        chunk_of_row = cells_so_far // arrays.BLOCK_CELLS
        return np.split(rows, np.flatnonzero(np.diff(chunk_of_row)) + 1)

    def log_likelihoods(self, rows: Ints) -> Iterator[tuple[Ints, Floats]]:
        """Chunks of rows with their rows x draws. Rows that cannot be integrated accurately are passed over."""
        for chunk in self._chunks(rows):
            accurate, log_lik = self._of_chunk(chunk)
            if len(accurate):
                yield accurate, log_lik
