"""Leaving out each row of a fit: by reweighting, then by integrating its group out, and last by fitting again."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from reweigh import progress, seeds
from reweigh.arrays import Floats, Ints, Mask
from reweigh.errors import FitError, InputError, whole_number
from reweigh.inference import quadrature
from reweigh.inference.options import Options
from reweigh.inference.posterior import effective_size
from reweigh.inference.whole import infer_whole
from reweigh.model.data import Data
from reweigh.model.model import Model
from reweigh.results.effects import Effects
from reweigh.results.loo import ESTIMATES, INTEGRATED, REFITTED, REWEIGHTED, Loo, Rows, batches_of, scaled_exp, smoothed
from reweigh.results.own_group import OwnGroups
from reweigh.results.predictor import Predictor
from reweigh.threads import single_threaded_blas
from reweigh.weights import k_threshold

MOST_REFITS = 10
# The rows x draws of all rows' groups, up to which integrating for every row takes under a second.
_CHEAP_CELLS = 60_000_000
# A log likelihood below this counts as this, so that a draw under which a row is impossible leaves the sums finite.
_LEAST_LOG_LIKELIHOOD = -1e150


def _efficiency(effects: Effects, likelihoods: Floats) -> Floats:
    """Relative efficiency. A row whose likelihood never varies has none to measure."""
    ratio = effective_size(likelihoods, effects.posterior.sources) / effects.n_draws
    return np.clip(np.nan_to_num(ratio, nan=1.0), 1 / effects.n_draws, math.log10(effects.n_draws))


def _spread(log_lik: Floats) -> Floats:
    """The variance over draws. A few hundred of them are enough to choose by."""
    spread: Floats = log_lik[:, :: max(log_lik.shape[1] // 250, 1)].var(axis=1)
    return spread


def _finest_first(data: Data) -> list[int]:
    """The factors that quadrature can integrate out."""
    narrow = [index for index, factor in enumerate(data.factors) if len(factor.columns) in quadrature.MOST_NODES]
    return sorted(narrow, key=lambda index: -data.factors[index].n_levels)


class _Scores:
    """The best estimates so far, for all rows."""

    def __init__(self, effects: Effects) -> None:
        self.effects, self.data, count = effects, effects.model.data, effects.model.data.n_rows
        self.estimates, self.spreads = np.empty(count, ESTIMATES), np.empty(count)
        self.methods, self.threshold = np.full(count, REWEIGHTED), k_threshold(effects.n_draws)
        self.batches = batches_of(effects.n_draws, effects.posterior.sources)

    def _smoothed(self, log_lik: Floats) -> NDArray[Any]:
        return smoothed(log_lik, self.batches, lambda likelihoods: _efficiency(self.effects, likelihoods))

    def reweight(self) -> None:
        predictor = Predictor.of_fitted_rows(self.effects)

        def of_block(rows: Ints) -> tuple[NDArray[Any], Floats]:
            log_lik = predictor.fitted_log_likelihood(rows)
            np.fmax(log_lik, _LEAST_LOG_LIKELIHOOD, out=log_lik)
            return self._smoothed(log_lik), _spread(log_lik)

        for rows, results in predictor.by_blocks(of_block, "Leaving out"):
            self.estimates[rows], self.spreads[rows] = results

    def _weighs_heavily(self, factor: int, is_first: bool) -> Mask:
        """In normal theory, a row with leverage h has k = h and a spread of at least h^2 / 2.

        A row whose draws happen to miss its tail looks both safe and well predicted. So choosing by a noisy k, or
        keeping the best of several estimates, would bias the sum upwards. The choice rests on the spread, and where
        it costs little, takes nearly every row.
        """
        sizes = np.bincount(self.data.factors[factor].codes)
        is_cheap = int(sizes @ sizes) * self.effects.n_draws <= _CHEAP_CELLS
        least = 1.0 if not is_first else 0.01 if is_cheap else 0.25
        is_heavy: Mask = (self.spreads > least) | (self.estimates["pareto_k"] > self.threshold)
        return is_heavy

    def integrate(self, factor: int, is_first: bool) -> None:
        heavy = np.flatnonzero(self._weighs_heavily(factor, is_first))
        if len(heavy) == 0:
            return
        with progress.bar("Integrating", len(heavy), "rows") as advance:
            for rows, log_lik in OwnGroups(self.effects, self.data, factor).log_likelihoods(heavy):
                estimates, spreads = self._smoothed(log_lik), _spread(log_lik)
                # The effective number of parameters compares with the row's fit given its own effects.
                estimates["lpd"] = self.estimates["lpd"][rows]
                is_better = (spreads < 0.7 * self.spreads[rows]) | (self.methods[rows] == REWEIGHTED)
                better = rows[is_better]
                self.estimates[better], self.spreads[better] = estimates[is_better], spreads[is_better]
                self.methods[better] = INTEGRATED
                advance(len(rows))

    def refit(self, row: int) -> None:
        model = Model(self.data.take(np.arange(self.data.n_rows) != row), self.effects.model.prior)
        options = Options(n_draws=self.effects.n_draws, seed=seeds.key(self.effects.posterior.seed, "without", row))
        effects = Effects(model, infer_whole(model, options))
        log_lik = _held_out(effects, self.data, np.array([row]))
        shares, log_total = scaled_exp(np.fmax(log_lik, _LEAST_LOG_LIKELIHOOD))
        mcse = shares.std() * math.sqrt(effects.n_draws / _efficiency(effects, shares)[0])
        self.estimates[row] = (log_total[0] - math.log(effects.n_draws), self.estimates["lpd"][row], mcse, 0, 0)
        self.methods[row] = REFITTED


def _held_out(effects: Effects, data: Data, rows: Ints) -> Floats:
    """The log likelihood of a row of `data` that the fit has not seen. Integrating lessens its noise."""
    for factor in _finest_first(data):
        for _, log_lik in OwnGroups(effects, data, factor).log_likelihoods(rows):
            return log_lik
    predictor = Predictor.of_fitted_rows(effects, data)
    return predictor.log_likelihood(data.observations.take(rows), predictor.eta(rows))


def leave_one_out(effects: Effects, rows: Rows, refits: int) -> Loo:
    refits, scores, notes = whole_number("refits", refits, 0, 10**9), _Scores(effects), []
    if not effects.posterior.diagnostics.ok:
        notes.append("The fit itself failed its checks, so these figures may be off.")
    with single_threaded_blas():
        scores.reweight()
        for at, factor in enumerate(_finest_first(scores.data)):
            scores.integrate(factor, is_first=at == 0)
        k = scores.estimates["pareto_k"]
        worst = np.argsort(-k, kind="stable")[: min(refits, int((k > scores.threshold).sum()))]
        with progress.bar("Refitting", len(worst), "rows") as advance:
            for row in worst.tolist():
                try:
                    scores.refit(row)
                except (FitError, InputError) as error:
                    notes.append(f"The model cannot be fitted without row {rows.positions[row]}: {error}")
                advance(1)
    return Loo.of(scores.estimates, scores.methods, effects.n_draws, rows, tuple(notes))
