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
from reweigh.results import buffers
from reweigh.results.effects import Effects
from reweigh.results.loo.estimate import ESTIMATES, as_result, batches_of, smoothed
from reweigh.results.loo.influence import steady_k
from reweigh.results.loo.own_group import OwnGroups
from reweigh.results.loo.result import Loo, Method, Rows
from reweigh.results.predict.linear import Chunk, PredictorDraws
from reweigh.threads import single_threaded_blas
from reweigh.weights import k_threshold

# The default for `refits`. Each one takes about as long as the fit did.
MOST_REFITS = 10
# A log likelihood below this counts as this, so that a draw under which a row is impossible leaves the sums finite.
_LEAST_LOG_LIKELIHOOD = -1e150

# A row's spread is the variance of its log likelihood over the draws. In normal theory, a row with leverage h has
# k = h and a spread of at least h^2 / 2. This many draws measure it well enough to choose by.
_SPREAD_DRAWS = 250
# A row with less spread than this has a leverage below a third, and needs no second look at its tail.
_SAFE_SPREAD = 0.05
# The term with the most levels is integrated out for rows with more spread than this, whose k may be 0.7.
_HEAVY_SPREAD = 0.25
# Where integrating is cheap, this lower limit takes nearly every row.
_HEAVY_SPREAD_IF_CHEAP = 0.01
# It is cheap, at under a second, if the rows x draws of all rows' groups number at most this.
_CHEAP_CELLS = 60_000_000
# The other terms have larger groups, which cost more. They are tried for rows that still have this much spread.
_HEAVY_SPREAD_IN_LATER_TERMS = 1.0
# A later term's estimate replaces an earlier one's only if it leaves less than this share of the spread. A higher
# share would catch smaller gains, but would let noise choose more often.
_MOST_SPREAD_LEFT = 0.7

# A ratio of marginal likelihoods with a larger Monte Carlo error than this does not make its row reliable.
_MOST_REFIT_ERROR = 0.5


def _efficiency(effects: Effects, likelihoods: Floats) -> Floats:
    """Each row's ESS over the number of draws. It is 1 for a row whose likelihood never varies."""
    ratio = effective_size(likelihoods, effects.posterior.sources) / effects.n_draws
    return np.clip(np.nan_to_num(ratio, nan=1.0), 1 / effects.n_draws, math.log10(effects.n_draws))


def _spread(log_lik: Floats) -> Floats:
    """Each row's variance over a thinned set of the draws."""
    stride = max(log_lik.shape[1] // _SPREAD_DRAWS, 1)
    spread: Floats = log_lik[:, ::stride].var(axis=1)
    return spread


def _integrable_terms(data: Data) -> list[int]:
    """The positions of the terms that quadrature can integrate out. Those with the most levels come first."""
    narrow = [index for index, term in enumerate(data.terms) if term.width in rules.MOST_NODES]
    return sorted(narrow, key=lambda index: -data.terms[index].n_levels)


class _Scores:
    """The best estimates so far, for all rows. `reweight` makes them, and `integrate` and `refit` improve some."""

    def __init__(self, effects: Effects) -> None:
        self.effects = effects
        self.data = effects.model.data
        self.threshold = k_threshold(effects.n_draws)
        self.batches = batches_of(effects.n_draws, effects.posterior.sources)
        self.estimates = np.empty(self.data.n_rows, ESTIMATES)
        self.spreads = np.empty(self.data.n_rows)
        self.methods = np.full(self.data.n_rows, Method.REWEIGHTED)
        self.refits_error = 0.0

    def _smoothed(self, log_lik: Floats, spreads: Floats, eta: Callable[[Ints], Floats]) -> NDArray[Any]:
        """Some rows' estimates by PSIS, with a second opinion on each k that may be low by chance.

        `eta` gives the linear predictor of some of these rows, by their positions in `log_lik`.
        """
        estimates = smoothed(log_lik, self.batches, partial(_efficiency, self.effects))
        doubted = np.flatnonzero((spreads > _SAFE_SPREAD) & (estimates["pareto_k"] <= self.threshold))
        if len(doubted):
            # In its default mode, `take` fills a temporary first.
            theirs = log_lik.take(doubted, axis=0, out=buffers.empty(len(doubted), self.effects.n_draws), mode="clip")
            k = steady_k(theirs, eta(doubted))
            is_high = k > self.threshold
            estimates["pareto_k"][doubted[is_high]] = k[is_high]
        return estimates

    def reweight(self) -> None:
        """Scores every row by plain PSIS."""
        predictor = PredictorDraws.of_fitted_rows(self.effects)

        def of_chunk(chunk: Chunk) -> tuple[NDArray[Any], Floats]:
            log_lik = predictor.fitted_log_likelihood(chunk)
            np.fmax(log_lik, _LEAST_LOG_LIKELIHOOD, out=log_lik)
            spreads = _spread(log_lik)
            return self._smoothed(log_lik, spreads, lambda at: predictor.eta(chunk.take(at))), spreads

        for rows, (estimates, spreads) in predictor.by_blocks(of_chunk, "Leaving out"):
            self.estimates[rows] = estimates
            self.spreads[rows] = spreads

    def _weighs_heavily(self, term: int, is_first: bool) -> Mask:
        """Whether each row may weigh so much on its group that the term should be integrated out for it.

        A row whose draws happen to miss its tail looks both safe and well predicted. So choosing by a noisy k alone,
        or keeping the best of several estimates, would bias the sum upwards. The choice therefore rests on the spread.
        """
        sizes = np.bincount(self.data.terms[term].codes)
        if not is_first:
            limit = _HEAVY_SPREAD_IN_LATER_TERMS
        elif int(sizes @ sizes) * self.effects.n_draws <= _CHEAP_CELLS:
            limit = _HEAVY_SPREAD_IF_CHEAP
        else:
            limit = _HEAVY_SPREAD
        is_heavy: Mask = (self.spreads > limit) | (self.estimates["pareto_k"] > self.threshold)
        return is_heavy

    def integrate(self, term: int, is_first: bool) -> None:
        """Scores the heavy rows again, each with its own group's effects in this term integrated out."""
        heavy = np.flatnonzero(self._weighs_heavily(term, is_first))
        if len(heavy) == 0:
            return
        predictor = PredictorDraws.of_fitted_rows(self.effects)

        def eta_without_own_group(rows: Ints, at: Ints) -> Floats:
            return predictor.eta(Chunk(rows[at]), without=term)

        with progress.bar("Integrating", len(heavy), "rows") as advance, buffers.Pool().lending():
            for rows, log_lik in OwnGroups(self.effects, term).log_likelihoods(heavy):
                spreads = _spread(log_lik)
                estimates = self._smoothed(log_lik, spreads, partial(eta_without_own_group, rows))
                # The effective number of parameters compares with the row's fit given its own effects.
                estimates["lpd"] = self.estimates["lpd"][rows]
                is_first_try = self.methods[rows] == Method.REWEIGHTED
                is_better = is_first_try | (spreads < _MOST_SPREAD_LEFT * self.spreads[rows])
                better = rows[is_better]
                self.estimates[better] = estimates[is_better]
                self.spreads[better] = spreads[is_better]
                self.methods[better] = Method.INTEGRATED
                advance(len(rows))

    def unreliable(self) -> Ints:
        """The rows whose k is too high, the worst first."""
        k = self.estimates["pareto_k"]
        return np.argsort(-k, kind="stable")[: np.count_nonzero(k > self.threshold)]

    def _marginal_without(self, row: int) -> Estimate:
        """The log marginal likelihood of a new fit to all other rows, under the same prior."""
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
                self.estimates["elpd"][row] = whole.value - others.value
                self.estimates["mcse"][row] = math.hypot(whole.mcse, others.mcse)
                # This score owes nothing to the first fit's weights or to its batches of draws.
                self.estimates["pareto_k"][row] = 0
                self.estimates["errors"][row] = 0
                self.methods[row] = Method.REFITTED
                variance += others.mcse**2
                # All these rows share the error of p(all rows), so it adds up in full.
                self.refits_error = math.hypot(count * whole.mcse, math.sqrt(variance))
                advance(1)
        return []


def leave_one_out(effects: Effects, rows: Rows, refits: int, marginal_likelihood: Callable[[], Estimate]) -> Loo:
    """Scores every row. The fit's `marginal_likelihood` may be costly, and is asked for only if a row is refitted."""
    refits = whole_number("refits", refits, 0, 10**9)
    is_fit_ok = effects.posterior.diagnostics.ok
    scores = _Scores(effects)
    notes = []
    with single_threaded_blas():
        scores.reweight()
        for at, term in enumerate(_integrable_terms(scores.data)):
            scores.integrate(term, is_first=at == 0)
        worst = scores.unreliable()
        if is_fit_ok and len(worst) > refits:
            notes = [f"No row was refitted. For a reliable result, allow that with loo(refits={len(worst)})."]
        elif is_fit_ok and len(worst):
            try:
                notes = scores.refit(worst, marginal_likelihood(), rows.positions)
            except (ArithmeticError, InputError) as error:
                notes = [f"No row was refitted, because the marginal likelihood cannot be found: {error}"]
    return as_result(
        scores.estimates,
        scores.methods,
        effects.n_draws,
        rows,
        refits_error=scores.refits_error,
        notes=tuple(notes),
        is_fit_ok=is_fit_ok,
    )
