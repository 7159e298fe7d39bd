"""Predictive distributions of counts, as exact mixtures over the draws."""

import numpy as np

from reweigh.arrays import Floats, Ints, require_room
from reweigh.errors import InputError
from reweigh.model.data import Observations
from reweigh.results import buffers
from reweigh.results.predict.linear import Chunk, PredictorDraws
from reweigh.results.predict.values import PredictedValues

# Each count takes a pass over a row's draws, so this bounds the time that one row can take.
_MOST_COUNTS = 100_000
# An unbounded count's pmf runs until its row has less than this much mass left.
_REMAINDER = 1e-8
# A draw is dropped with less than this left, so that all dropped draws together lose a small part of the remainder.
_SPENT = _REMAINDER / 10
# The counts x draws of one step of an unbounded pmf. More take fewer calls, and fewer stay in the cache.
_CELLS_A_STEP = 100_000
# The first step takes this many counts. Steps then grow with the counts covered, so few are worked out in vain.
_FIRST_STEP = 16
# This many counts take about as long as other work on a row's draws does.
_COUNTS_A_PASS = 16
# Probabilities below exp(-708) are subnormal numbers, which are slow and add nothing.
_LEAST_LOG_PROBABILITY = -700


def _require_room(n_rows: int, largest_count: float) -> None:
    if largest_count > _MOST_COUNTS:
        raise InputError(
            f"The counts reach {largest_count:.3g}, and a pmf's limit is {_MOST_COUNTS:,}. Use scale='outcome'."
        )
    require_room(n_rows, int(largest_count) + 1, "The pmf", "Predict for fewer rows at a time.")


def _probabilities(predictor: PredictorDraws, counts: Ints, trials: float, eta: Floats, draws: Ints | slice) -> Floats:
    """Counts x draws: each count's probability in some of the draws of one row's `eta`."""
    observations = Observations(response=counts.astype(np.float64), trials=np.full(len(counts), trials))
    chosen = eta[draws]
    copies = buffers.empty(len(counts), len(chosen))
    copies[:] = chosen
    logs = predictor.log_likelihood(observations, copies, draws)
    np.maximum(logs, _LEAST_LOG_PROBABILITY, out=logs)
    return np.exp(logs, out=logs)


def _bounded(predictor: PredictorDraws, eta: Floats, trials: float) -> Floats:
    """One row's pmf, from 0 to its number of trials."""
    counts = np.arange(int(trials) + 1)
    masses = np.empty(len(counts))
    for piece in buffers.pieces(len(counts), len(eta)):
        masses[piece] = _probabilities(predictor, counts[piece], trials, eta, slice(None)).mean(axis=1)
    return masses


def _unbounded(predictor: PredictorDraws, eta: Floats, n_rows: int) -> Floats:
    """One row's pmf, from 0 until next to no mass is left.

    A long tail comes from a few draws, so each draw is dropped once its own mass is spent.
    """
    n_draws = len(eta)
    draws = np.arange(n_draws)
    mass_left = np.ones(n_draws)
    next_count = 0
    parts = []
    while next_count <= _MOST_COUNTS and mass_left.sum() > _REMAINDER * n_draws:
        step = min(1 + _CELLS_A_STEP // len(draws), _FIRST_STEP + next_count // 2)
        counts = np.arange(next_count, min(next_count + step, _MOST_COUNTS + 1))
        probabilities = _probabilities(predictor, counts, 1.0, eta, draws)
        parts.append(probabilities.sum(axis=1) / n_draws)
        mass_left -= probabilities.sum(axis=0)
        next_count += len(counts)
        has_mass = mass_left > _SPENT
        mass_left = mass_left[has_mass]
        draws = draws[has_mass]
    _require_room(n_rows, next_count - 1)
    return np.concatenate(parts)


def _likely_reach(predictor: PredictorDraws) -> int:
    """A rough guess at an unbounded count's largest value, which only sizes the chunks."""
    data = predictor.effects.model.data
    typical_eta = predictor.coefficients.mean(axis=1) @ predictor.design + predictor.offset
    typical = data.family.mean(typical_eta, predictor.effects.scales.auxiliary)
    largest = max(typical.max(), data.observations.response.max(initial=0))
    return int(min(2 * largest, _MOST_COUNTS))


def count_masses(predicted: PredictedValues) -> Floats:
    """Rows x counts from 0: each row's pmf."""
    predictor = predicted.predictor
    trials = predicted.rows.trials
    n_rows = len(trials)
    family = predictor.effects.model.data.family
    if not family.is_count:
        raise InputError(f"A {family.name} response is not a count, so it has no pmf. Use scale='outcome'.")
    _require_room(n_rows, trials.max())

    def of_chunk(chunk: Chunk) -> list[Floats]:
        etas = predicted.eta_of_one_group(chunk)
        if family.has_trials:
            return [_bounded(predictor, eta, total) for eta, total in zip(etas, trials[chunk.rows], strict=True)]
        # Counts that are plainly too large are refused before any time is spent on them.
        means = family.mean(etas, predictor.effects.scales.auxiliary)
        _require_room(n_rows, np.quantile(means, 0.99, axis=1).max())
        return [_unbounded(predictor, eta, n_rows) for eta in etas]

    n_counts = int(trials.max()) if family.has_trials else _likely_reach(predictor)
    by_row: dict[int, Floats] = {}
    for rows, masses in predictor.by_blocks(of_chunk, "Summing", passes=1 + n_counts // _COUNTS_A_PASS):
        by_row.update(zip(rows.tolist(), masses, strict=True))
    table = np.zeros((n_rows, max(map(len, by_row.values()))))
    for row, mass in by_row.items():
        table[row, : len(mass)] = mass
    return table
