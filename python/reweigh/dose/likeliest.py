"""The maximum-likelihood curves of all assays at once, under the plain binomial model.

No estimate comes from them. They tell what the counts say without a prior: which doses are far from the curve's rise,
and how well a curve can fit at best.
"""

import math
from dataclasses import dataclass

import numpy as np

from reweigh.arrays import Floats, Ints, Mask
from reweigh.dose.links import LINKS

# A search ends when a step promises less than this gain in log likelihood. Without a maximum, it ends near the limit.
_LEAST_GAIN = 1e-7
_MOST_STEPS = 200
# Slopes to start from, as places on the log scale between those that suit the farthest dose and the nearest.
_STARTS = (0, 0.5, 0.8, 1)
# Keeps a step finite along a direction that the data say nothing of, such as the slope at a single dose.
_RIDGE = 1e-12
_TINY = 1e-300


@dataclass(frozen=True)
class Counts:
    """The dosed rows of many assays, in order of assay and dose, and each assay's controls in total."""

    owners: Ints
    dose: Floats
    affected: Floats
    trials: Floats
    controls_affected: Floats
    controls: Floats

    def __len__(self) -> int:
        return len(self.controls)

    def sums(self, values: Floats | Mask) -> Floats:
        return np.bincount(self.owners, values, len(self)).astype(np.float64)

    def least(self, values: Floats) -> Floats:
        found = np.full(len(self), math.inf)
        np.minimum.at(found, self.owners, values)
        return found

    def most(self, values: Floats) -> Floats:
        return -self.least(-values)

    def take(self, assays: Mask) -> "Counts":
        rows = assays[self.owners]
        return Counts(
            (assays.cumsum() - 1)[self.owners[rows]],
            self.dose[rows],
            self.affected[rows],
            self.trials[rows],
            self.controls_affected[assays],
            self.controls[assays],
        )

    @property
    def is_new_dose(self) -> Mask:
        """Marks one row of each assay's distinct doses."""
        is_new: Mask = (np.diff(self.dose, prepend=math.nan) != 0) | (np.diff(self.owners, prepend=-1) != 0)
        return is_new


def _log_binomial(affected: Floats, trials: Floats, log_p: Floats, log_q: Floats) -> Floats:
    """Without its constant. An outcome that no subject had adds nothing, even if it is impossible."""
    return np.where(affected > 0, affected * log_p, 0) + np.where(affected < trials, (trials - affected) * log_q, 0)


def _pearson_terms(affected: Floats, trials: Floats, p: Floats, q: Floats) -> Floats:
    return np.square(affected * q - (trials - affected) * p) / np.maximum(trials * p * q, _TINY)


class Fits:
    """One curve for each assay, p = c + (1 - c) F(a + b (dose - anchor)), beside its counts.

    Far from the data, numbers overflow and logarithms are infinite, so use it with NumPy's warnings off.
    """

    def __init__(self, counts: Counts, link: str, anchor: Floats, parameters: Floats) -> None:
        """`parameters` is assays x (a, b, c)."""
        self.counts = counts
        self.link = link
        self.anchor = anchor
        self.parameters = parameters
        intercept, slope, mortality = parameters[counts.owners].T
        self.offset = counts.dose - anchor[counts.owners]
        logs = LINKS[link].logs(intercept + slope * self.offset)
        log_spared = np.log1p(-mortality)
        self._log_p = np.logaddexp(np.log(mortality), log_spared + logs.affected)
        self._log_q = log_spared + logs.unaffected
        self._log_rise = log_spared + logs.density

    def moved(self, parameters: Floats) -> "Fits":
        return Fits(self.counts, self.link, self.anchor, parameters)

    def log_likelihood(self) -> Floats:
        counts = self.counts
        mortality = self.parameters[:, 2]
        controls = _log_binomial(counts.controls_affected, counts.controls, np.log(mortality), np.log1p(-mortality))
        return controls + counts.sums(_log_binomial(counts.affected, counts.trials, self._log_p, self._log_q))

    def deviance(self) -> Floats:
        """Of the dosed rows."""
        counts = self.counts
        share = counts.affected / counts.trials
        gains = np.log(share) - self._log_p, np.log1p(-share) - self._log_q
        return 2 * counts.sums(_log_binomial(counts.affected, counts.trials, *gains))

    def pearson(self) -> Floats:
        """The chi-square statistic. The controls count as one row, which makes up for the mortality that was fitted."""
        counts = self.counts
        mortality = self.parameters[:, 2]
        dosed = _pearson_terms(counts.affected, counts.trials, np.exp(self._log_p), np.exp(self._log_q))
        return counts.sums(dosed) + _pearson_terms(counts.controls_affected, counts.controls, mortality, 1 - mortality)

    def weights(self) -> Floats:
        """Each row's Fisher information on its predictor."""
        weights: Floats = self.counts.trials * np.exp(2 * self._log_rise - self._log_p - self._log_q)
        return weights

    def scoring_step(self) -> tuple[Floats, Floats]:
        """Fisher scoring's change to the parameters, and twice the gain that it promises."""
        counts = self.counts
        has_controls = counts.controls > 0
        # Without controls the mortality stays at 0. This stand-in only keeps its unused terms finite.
        mortality = np.where(has_controls, self.parameters[:, 2], 0.5)
        unaffected = counts.trials - counts.affected
        rise_over_p = np.exp(self._log_rise - self._log_p)
        by_predictor = counts.affected * rise_over_p - unaffected * np.exp(self._log_rise - self._log_q)
        weights = self.weights()
        score = np.zeros((len(counts), 3))
        score[:, 0] = counts.sums(by_predictor)
        score[:, 1] = counts.sums(by_predictor * self.offset)
        information = np.zeros((len(counts), 3, 3))
        information[:, 0, 0] = counts.sums(weights)
        information[:, 0, 1] = counts.sums(weights * self.offset)
        information[:, 1, 1] = counts.sums(weights * self.offset**2)
        if has_controls.any():
            odds = np.exp(self._log_q - self._log_p)
            control_odds = (1 - mortality) / mortality
            excess = counts.sums(counts.affected * odds - unaffected)
            excess += counts.controls_affected * (control_odds + 1) - counts.controls
            terms = [
                excess,
                counts.sums(counts.trials * rise_over_p),
                counts.sums(counts.trials * rise_over_p * self.offset),
                (counts.sums(counts.trials * odds) + counts.controls * control_odds) / (1 - mortality),
            ]
            terms_or_zeros = np.where(has_controls, terms / (1 - mortality), 0)
            score[:, 2] = terms_or_zeros[0]
            information[:, :, 2] = terms_or_zeros[1:].T
        information += np.triu(information, 1).transpose(0, 2, 1)
        units = np.sqrt(information.diagonal(axis1=1, axis2=2)) + math.sqrt(_TINY)
        scaled = np.nan_to_num(information / units[:, :, None] / units[:, None]) + _RIDGE * np.eye(3)
        step = np.linalg.solve(scaled, (score / units)[..., None])[..., 0] / units
        return step, (step * score).sum(axis=1)


def _start(counts: Counts, link: str) -> Fits:
    """The best of a few curves through the dose where the response is halfway, which far doses cannot move.

    From a flat curve, a far dose would hold nearly all the information on the slope, and stall the search.
    """
    mortality = np.where(counts.controls > 0, (counts.controls_affected + 0.5) / (counts.controls + 1), 0)
    # If the response were a step, the unaffected would be exactly the subjects below it (Reed and Muench 1938).
    n_below = counts.sums(counts.trials - counts.affected) / (1 - mortality)
    totals = counts.sums(counts.trials)
    running = counts.trials.cumsum() - (totals.cumsum() - totals)[counts.owners]
    is_past = running >= np.minimum(n_below, totals)[counts.owners]
    anchor = counts.least(np.where(is_past, counts.dose, math.inf))
    distance = np.abs(counts.dose - anchor[counts.owners])
    is_anchor = distance == 0
    share = (counts.sums(counts.affected * is_anchor) + 0.5) / (counts.sums(counts.trials * is_anchor) + 1)
    share = ((share - mortality) / (1 - mortality)).clip(0.05, 0.95)
    farthest = counts.most(distance)
    nearest = counts.least(np.where(is_anchor, math.inf, distance))

    best = np.column_stack([LINKS[link].predictor(1 - share), np.zeros(len(counts)), mortality])
    flat = Fits(counts, link, anchor, best.copy())
    highest = flat.log_likelihood()
    for place in _STARTS:
        trial = flat.parameters.copy()
        trial[:, 1] = np.where(farthest > 0, 1 / (farthest ** (1 - place) * nearest**place), 0)
        values = flat.moved(trial).log_likelihood()
        best[values > highest] = trial[values > highest]
        highest = np.fmax(highest, values)
    return flat.moved(best)


def likeliest(counts: Counts, link: str) -> Fits:
    """Each assay takes its own steps and stops by itself, so its curve does not depend on the others."""
    start = _start(counts, link)
    found = start.parameters.copy()
    gentle = 2 / counts.most(np.abs(start.offset))
    fits = start
    searching = np.arange(len(counts))
    lengths = np.ones(len(counts))
    for _ in range(_MOST_STEPS):
        step, promise = fits.scoring_step()
        # A slope may about double in a step. A longer one could overshoot to a jump, from which no gradient leads back.
        longest = (np.abs(fits.parameters[:, 1]) + gentle[searching]) / np.abs(step[:, 1])
        trial = fits.parameters + (lengths * np.fmin(longest, 1))[:, None] * step
        # A mortality that is best at 0 must only approach it, or its information would be infinite.
        trial[:, 2] = np.maximum(trial[:, 2], fits.parameters[:, 2] / 10)
        is_better = fits.moved(trial).log_likelihood() > fits.log_likelihood()
        found[searching[is_better]] = trial[is_better]
        goes_on = lengths * promise > _LEAST_GAIN
        if not goes_on.any():
            break
        lengths = np.where(is_better, np.minimum(2 * lengths, 1), lengths / 4)[goes_on]
        searching = searching[goes_on]
        fits = Fits(fits.counts.take(goes_on), link, start.anchor[searching], found[searching])
    return start.moved(found)
