"""Leaving out each row of a fit: by reweighting, then by integrating its group out, and last by fitting again."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from reweigh import progress, seeds
from reweigh.arrays import Floats, Ints, Mask
from reweigh.errors import FitError, InputError, whole_number
from reweigh.inference.nuts import bridge
from reweigh.inference.options import Options
from reweigh.inference.peaks.covering import infer_whole
from reweigh.inference.posterior import Estimate, effective_size
from reweigh.inference.quadrature import rules
from reweigh.model.data import Data
from reweigh.model.model import Model
from reweigh.results.effects import Effects
from reweigh.results.loo.estimate import ESTIMATES, INTEGRATED, REFITTED, REWEIGHTED, Loo, Rows, batches_of, smoothed
from reweigh.results.loo.influence import steady_k
from reweigh.results.loo.own_group import OwnGroups
from reweigh.results.predict.linear import PredictorDraws
from reweigh.threads import single_threaded_blas
from reweigh.weights import k_threshold

MOST_REFITS = 10
# The rows x draws of all rows' groups, up to which integrating for every row takes under a second.
_CHEAP_CELLS = 60_000_000
# A log likelihood below this counts as this, so that a draw under which a row is impossible leaves the sums finite.
_LEAST_LOG_LIKELIHOOD = -1e150
# A row whose log likelihood varies less than this has a leverage below a third, and needs no second look at its tail.
_SAFE_SPREAD = 0.05
# A ratio of marginal likelihoods with a larger Monte Carlo error than this does not make its row reliable.
_MOST_REFIT_ERROR = 0.5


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
    narrow = [index for index, factor in enumerate(data.terms) if len(factor.columns) in rules.MOST_NODES]
    return sorted(narrow, key=lambda index: -data.terms[index].n_levels)


class _Scores:
    """The best estimates so far, for all rows."""

    def __init__(self, effects: Effects) -> None:
        self.effects, self.data, count = effects, effects.model.data, effects.model.data.n_rows
        self.estimates, self.spreads = np.empty(count, ESTIMATES), np.empty(count)
        self.methods, self.threshold = np.full(count, REWEIGHTED), k_threshold(effects.n_draws)
        self.batches = batches_of(effects.n_draws, effects.posterior.sources)
        self.refits_error = 0.0

    def _smoothed(self, log_lik: Floats, spreads: Floats, eta: Callable[[Ints], Floats]) -> NDArray[Any]:
        """`eta` gives the linear predictor of some of these rows, by their positions in `log_lik`."""
        estimates = smoothed(log_lik, self.batches, lambda likelihoods: _efficiency(self.effects, likelihoods))
        doubted = np.flatnonzero((spreads > _SAFE_SPREAD) & (estimates["pareto_k"] <= self.threshold))
        if len(doubted):
            k = steady_k(log_lik[doubted], eta(doubted))
            estimates["pareto_k"][doubted[k > self.threshold]] = k[k > self.threshold]
        return estimates

    def reweight(self) -> None:
        predictor = PredictorDraws.of_fitted_rows(self.effects)

        def of_block(rows: Ints) -> tuple[NDArray[Any], Floats]:
            log_lik = predictor.fitted_log_likelihood(rows)
            np.fmax(log_lik, _LEAST_LOG_LIKELIHOOD, out=log_lik)
            spreads = _spread(log_lik)
            return self._smoothed(log_lik, spreads, lambda at: predictor.eta(rows[at])), spreads

        for rows, results in predictor.by_blocks(of_block, "Leaving out"):
            self.estimates[rows], self.spreads[rows] = results

    def _weighs_heavily(self, factor: int, is_first: bool) -> Mask:
        """In normal theory, a row with leverage h has k = h and a spread of at least h^2 / 2.

        A row whose draws happen to miss its tail looks both safe and well predicted. So choosing by a noisy k, or
        keeping the best of several estimates, would bias the sum upwards. The choice rests on the spread, and where
        it costs little, takes nearly every row.
        """
        sizes = np.bincount(self.data.terms[factor].codes)
        is_cheap = int(sizes @ sizes) * self.effects.n_draws <= _CHEAP_CELLS
        least = 1.0 if not is_first else 0.01 if is_cheap else 0.25
        is_heavy: Mask = (self.spreads > least) | (self.estimates["pareto_k"] > self.threshold)
        return is_heavy

    def integrate(self, factor: int, is_first: bool) -> None:
        heavy = np.flatnonzero(self._weighs_heavily(factor, is_first))
        if len(heavy) == 0:
            return
        predictor = PredictorDraws.of_fitted_rows(self.effects)

        def eta_without_own_group(rows: Ints, at: Ints) -> Floats:
            return predictor.eta(rows[at], without=factor)

        with progress.bar("Integrating", len(heavy), "rows") as advance:
            for rows, log_lik in OwnGroups(self.effects, factor).log_likelihoods(heavy):
                spreads = _spread(log_lik)
                estimates = self._smoothed(log_lik, spreads, partial(eta_without_own_group, rows))
                # The effective number of parameters compares with the row's fit given its own effects.
                estimates["lpd"] = self.estimates["lpd"][rows]
                is_better = (spreads < 0.7 * self.spreads[rows]) | (self.methods[rows] == REWEIGHTED)
                better = rows[is_better]
                self.estimates[better], self.spreads[better] = estimates[is_better], spreads[is_better]
                self.methods[better] = INTEGRATED
                advance(len(rows))

    def unreliable(self) -> Ints:
        """The rows whose k is too high, the worst first."""
        k = self.estimates["pareto_k"]
        return np.argsort(-k, kind="stable")[: np.count_nonzero(k > self.threshold)]

    def _marginal_without(self, row: int) -> Estimate:
        model = Model(self.data.take(np.arange(self.data.n_rows) != row), self.effects.model.parameters)
        options = Options(n_draws=self.effects.n_draws, seed=seeds.key(self.effects.posterior.seed, "without", row))
        return bridge.marginal_likelihood_of(model, infer_whole(model, options))

    def refit(self, rows: Ints, whole: Estimate, positions: Ints) -> list[str]:
        """Scores rows by p(y_i | the others) = p(all rows) / p(the others). Stops at a failure, and returns its cause.

        Averaging a row's likelihood over the new fit's draws would miss the far tail that decides it for an outlier.
        """
        if not whole.mcse <= _MOST_REFIT_ERROR:
            return [f"No row was refitted, because the marginal likelihood has an error of {whole.mcse:.2g}."]
        variance = 0.0
        with progress.bar("Refitting", len(rows), "rows") as advance:
            for count, row in enumerate(rows.tolist(), 1):
                try:
                    others = self._marginal_without(row)
                except (ArithmeticError, FitError, InputError) as error:
                    return [f"The model cannot be fitted without row {positions[row]}: {error}"]
                if not others.mcse <= _MOST_REFIT_ERROR:
                    return [f"Without row {positions[row]}, the marginal likelihood has an error of {others.mcse:.2g}."]
                mcse = math.hypot(whole.mcse, others.mcse)
                self.estimates[row] = (whole.value - others.value, self.estimates["lpd"][row], mcse, 0, 0)
                self.methods[row] = REFITTED
                variance += others.mcse**2
                # All these rows share the error of p(all rows), so it adds up in full.
                self.refits_error = math.hypot(count * whole.mcse, math.sqrt(variance))
                advance(1)
        return []


def leave_one_out(effects: Effects, rows: Rows, refits: int, marginal_likelihood: Callable[[], Estimate]) -> Loo:
    """The fit's `marginal_likelihood` may be costly, and is asked for only if some row is refitted."""
    refits = whole_number("refits", refits, 0, 10**9)
    is_fit_ok = effects.posterior.diagnostics.ok
    scores = _Scores(effects)
    notes = []
    with single_threaded_blas():
        scores.reweight()
        for at, factor in enumerate(_finest_first(scores.data)):
            scores.integrate(factor, is_first=at == 0)
        worst = scores.unreliable()
        if is_fit_ok and len(worst) > refits:
            notes = [f"No row was refitted. For a reliable result, allow that with loo(refits={len(worst)})."]
        elif is_fit_ok and len(worst):
            try:
                notes = scores.refit(worst, marginal_likelihood(), rows.positions)
            except (ArithmeticError, InputError) as error:
                notes = [f"No row was refitted, because the marginal likelihood cannot be found: {error}"]
    return Loo.of(
        scores.estimates,
        scores.methods,
        effects.n_draws,
        rows,
        refits_error=scores.refits_error,
        notes=tuple(notes),
        is_fit_ok=is_fit_ok,
    )
