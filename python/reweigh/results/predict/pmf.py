"""Predictive distributions of counts, as exact mixtures over the draws."""

from collections.abc import Callable

import numpy as np

from reweigh.arrays import Floats, Ints, blocks, require_room
from reweigh.errors import InputError
from reweigh.model.data import Observations
from reweigh.results.predict.linear import PredictorDraws

MOST_COUNTS = 100_000
# An unbounded count's pmf runs until its row has less than this much mass left.
REMAINDER = 1e-8
_CELLS_AT_ONCE = 100_000
# This many counts take about as long as other work on a row's draws does.
_COUNTS_A_PASS = 16


def _probabilities(predictor: PredictorDraws, counts: Ints, trials: Floats, eta: Floats, draws: Ints | slice) -> Floats:
    """Overwrites `eta`, which has a row for each count, with that count's probability in each draw."""
    observations = Observations(counts.astype(np.float64), trials, np.zeros(len(counts), np.uint32))
    logs = predictor.log_likelihood(observations, eta, draws)
    # Subnormal numbers are slow, and add nothing.
    return np.exp(np.maximum(logs, -700, out=logs), out=logs)


def _require_room(n_rows: int, largest: float) -> None:
    if largest > MOST_COUNTS:
        raise InputError(f"The counts reach {largest:.3g}, and a pmf's limit is {MOST_COUNTS:,}. Use scale='outcome'.")
    require_room(n_rows, int(largest) + 1, "The pmf", "Predict for fewer rows at a time.")


def _bounded(predictor: PredictorDraws, eta: Floats, trials: float) -> Floats:
    masses = np.empty(int(trials) + 1)
    for run in blocks(len(masses), 8 * len(eta)):
        counts = np.arange(run.start, run.stop)
        copies, totals = np.tile(eta, (len(counts), 1)), np.full(len(counts), trials)
        masses[run] = _probabilities(predictor, counts, totals, copies, slice(None)).mean(axis=1)
    return masses


def _unbounded(predictor: PredictorDraws, eta: Floats, n_rows: int) -> Floats:
    """A long tail comes from a few draws, so each draw is dropped once its own mass is spent."""
    parts, left, draws, reached = [], np.ones(len(eta)), np.arange(len(eta)), 0
    while reached <= MOST_COUNTS and left.sum() > REMAINDER * len(eta):
        step = min(1 + _CELLS_AT_ONCE // len(draws), 16 + reached // 2)
        counts = np.arange(reached, min(reached + step, MOST_COUNTS + 1))
        terms = _probabilities(predictor, counts, np.ones(len(counts)), np.tile(eta[draws], (len(counts), 1)), draws)
        parts.append(terms.sum(axis=1) / len(eta))
        left, reached = left - terms.sum(axis=0), reached + len(counts)
        left, draws = left[left > REMAINDER / 10], draws[left > REMAINDER / 10]
    _require_room(n_rows, reached - 1)
    return np.concatenate(parts)


def _likely_reach(predictor: PredictorDraws) -> int:
    """A rough guess at an unbounded count's largest value, which only sizes the blocks."""
    data, auxiliary = predictor.effects.model.data, predictor.effects.scales.auxiliary
    typical = data.family.mean(predictor.coefficients.mean(axis=1) @ predictor.design + predictor.offset, auxiliary)
    return int(min(2 * max(typical.max(), data.observations.response.max(initial=0)), MOST_COUNTS))


def count_masses(predictor: PredictorDraws, eta_of: Callable[[Ints], Floats], trials: Floats) -> Floats:
    """Rows x counts from 0."""
    family = predictor.effects.model.data.family
    if not family.is_count:
        raise InputError(f"A {family.name} response is not a count, so it has no pmf. Use scale='outcome'.")
    _require_room(len(trials), trials.max())

    def of_block(rows: Ints) -> list[Floats]:
        etas = eta_of(rows)
        if family.has_trials:
            return [_bounded(predictor, eta, total) for eta, total in zip(etas, trials[rows], strict=True)]
        _require_room(
            len(trials), np.quantile(family.mean(etas, predictor.effects.scales.auxiliary), 0.99, axis=1).max()
        )
        return [_unbounded(predictor, eta, len(trials)) for eta in etas]

    masses: dict[int, Floats] = {}
    n_counts = int(trials.max()) if family.has_trials else _likely_reach(predictor)
    for rows, block in predictor.by_blocks(of_block, "Summing", passes=1 + n_counts // _COUNTS_A_PASS):
        masses.update(zip(rows.tolist(), block, strict=True))
    table = np.zeros((len(trials), max(map(len, masses.values()))))
    for row, mass in masses.items():
        table[row, : len(mass)] = mass
    return table
