"""Predictive distributions of counts, as exact mixtures over the draws."""

from collections.abc import Callable

import numpy as np

from reweigh.arrays import Floats, Ints, Mask, blocks, require_room
from reweigh.errors import InputError
from reweigh.model.data import Observations
from reweigh.results.predictor import Predictor

MOST_COUNTS = 100_000
# An unbounded count's pmf runs until its row has less than this much mass left.
REMAINDER = 1e-8


def _masses(predictor: Predictor, eta: Floats, trials: Floats, counts: Ints, is_wanted: Mask) -> Floats:
    """Rows x counts: the mean over draws of each wanted count's probability."""
    masses, (rows, columns) = np.zeros((len(eta), len(counts))), is_wanted.nonzero()
    for run in blocks(len(rows), 8 * eta.shape[1]):
        responses = counts[columns[run]].astype(np.float64)
        observations = Observations(responses, trials[rows[run]], np.zeros(len(responses), np.uint32))
        terms = predictor.log_likelihood(observations, eta[rows[run]])
        # Subnormal numbers are slow, and add nothing.
        masses[rows[run], columns[run]] = np.exp(np.maximum(terms, -700, out=terms), out=terms).mean(axis=1)
    return masses


def _require_room(n_rows: int, largest: float) -> None:
    if largest > MOST_COUNTS:
        raise InputError(f"The counts reach {largest:.3g}, and a pmf's limit is {MOST_COUNTS:,}. Use scale='outcome'.")
    require_room(n_rows, int(largest) + 1, "The pmf", "Predict for fewer rows at a time.")


def _unbounded(predictor: Predictor, eta: Floats, n_rows: int) -> Floats:
    means = predictor.effects.model.data.family.mean(eta, predictor.effects.scales[1])
    _require_room(n_rows, np.quantile(means, 0.99, axis=1).max())
    parts, left, reached = [], np.ones(len(eta)), 0
    while reached <= MOST_COUNTS and left.max() > REMAINDER:
        counts = np.arange(reached, min(reached * 5 // 4 + 8, MOST_COUNTS + 1))
        _require_room(n_rows, counts[-1])
        is_wanted = np.broadcast_to(left[:, None] > REMAINDER, (len(eta), len(counts)))
        parts.append(_masses(predictor, eta, np.ones(len(eta)), counts, is_wanted))
        left, reached = left - parts[-1].sum(axis=1), reached + len(counts)
    return np.hstack(parts)


def count_masses(predictor: Predictor, eta_of: Callable[[Ints], Floats], trials: Floats) -> Floats:
    """Rows x counts from 0."""
    family, parts = predictor.effects.model.data.family, []
    if not family.is_count:
        raise InputError(f"A {family.name} response is not a count, so it has no pmf. Use scale='outcome'.")
    _require_room(len(trials), trials.max())
    for rows in predictor.row_blocks():
        if family.has_trials:
            counts = np.arange(int(trials[rows].max()) + 1)
            parts.append((rows, _masses(predictor, eta_of(rows), trials[rows], counts, counts <= trials[rows, None])))
        else:
            parts.append((rows, _unbounded(predictor, eta_of(rows), len(trials))))
    table = np.zeros((len(trials), max(masses.shape[1] for _, masses in parts)))
    for rows, masses in parts:
        table[rows, : masses.shape[1]] = masses
    return table
