"""The maximum-likelihood curves of all assays at once, without effects of rows or blocks.

No estimate comes from them. They tell what the counts say without a prior: which doses are far from the curve's rise,
whether a ceiling would fit better, and how well a curve can fit at best.
"""

import math

import numpy as np

from reweigh.arrays import Floats, Mask
from reweigh.dose.counts import Counts
from reweigh.dose.links import LINKS

# The columns of the parameters. The shortfall is 1 less the ceiling.
INTERCEPT, SLOPE, MORTALITY, SHORTFALL = range(4)
# A search ends when a step promises less than this gain in log likelihood. Without a maximum, it ends near the limit.
_LEAST_GAIN = 1e-7
_MOST_STEPS = 200
# Slopes to start from, as places on the log scale between those that suit the farthest dose and the nearest.
_STARTS = (0, 0.5, 0.8, 1)
# A start keeps its shares this far from 0 and 1, where the predictor would be infinite.
_MARGIN = 0.05
# Keeps a step finite along a direction that the data say nothing of, such as the slope at a single dose.
_RIDGE = 1e-12
_TINY = 1e-300
# A ceiling is weighed where it raises the log likelihood by this much, as it does by chance in 3% of ordinary assays.
_LEAST_CEILING_GAIN = 2.0
# That bar falls in a straight line for a rising curve that ends below 100%. It is gone if the curve ends at this share.
_INCOMPLETE = 0.7
# A curve counts as rising if it beats one share for all doses by this much, as 5% of flat ones do.
_LEAST_SLOPE_GAIN = 1.35
# That comparison needs no more accuracy than this.
_ROUGH_GAIN = 1e-2


def _log_binomial(affected: Floats, trials: Floats, log_p: Floats, log_q: Floats) -> Floats:
    """Without its constant. An outcome that no subject had adds nothing, even if it is impossible."""
    return np.where(affected > 0, affected * log_p, 0) + np.where(affected < trials, (trials - affected) * log_q, 0)


def _pearson_terms(affected: Floats, trials: Floats, p: Floats, q: Floats) -> Floats:
    return np.square(affected * q - (trials - affected) * p) / np.maximum(trials * p * q, _TINY)


class Fits:
    """One curve for each assay, p = c + (1 - c) d F(a + b (dose - anchor)), beside its counts.

    Far from the data, numbers overflow and logarithms are infinite, so use it with NumPy's warnings off.
    """

    def __init__(self, counts: Counts, link: str, anchor: Floats, parameters: Floats) -> None:
        """`parameters` is assays x (a, b, c, 1 - d). Where one of the last two is 0, it stays so."""
        self.counts = counts
        self.link = link
        self.anchor = anchor
        self.parameters = parameters
        self.offset = counts.dose - anchor[counts.owners]
        intercept, slope, mortality, shortfall = parameters[counts.owners].T
        logs = LINKS[link].logs(intercept + slope * self.offset)
        self._log_spared = np.log1p(-mortality)
        self._log_f = logs.affected
        log_reach = self._log_spared
        log_unaffected = logs.unaffected
        if shortfall.any():
            log_ceiling = np.log1p(-shortfall)
            log_reach = log_reach + log_ceiling
            log_unaffected = np.logaddexp(np.log(shortfall), log_ceiling + log_unaffected)
        self._log_p = log_reach + logs.affected
        if mortality.any():
            self._log_p = np.logaddexp(np.log(mortality), self._log_p)
        self._log_q = self._log_spared + log_unaffected
        self._log_rise = log_reach + logs.density

    def moved(self, parameters: Floats) -> "Fits":
        return Fits(self.counts, self.link, self.anchor, parameters)

    def beside(self, counts: Counts) -> "Fits":
        """The same curves, beside other rows of the same assays."""
        return Fits(counts, self.link, self.anchor, self.parameters)

    def log_likelihood(self) -> Floats:
        counts = self.counts
        mortality = self.parameters[:, MORTALITY]
        controls = _log_binomial(counts.controls_affected, counts.controls, np.log(mortality), np.log1p(-mortality))
        return controls + self.of_dosed_rows()

    def of_dosed_rows(self) -> Floats:
        """The log likelihood without the controls."""
        counts = self.counts
        return counts.sums(_log_binomial(counts.affected, counts.trials, self._log_p, self._log_q))

    def action(self) -> Floats:
        """F in each row."""
        return np.exp(self._log_f)

    def deviance(self) -> Floats:
        """Of the dosed rows."""
        counts = self.counts
        share = counts.affected / counts.trials
        gain_p = np.log(share) - self._log_p
        gain_q = np.log1p(-share) - self._log_q
        return 2 * counts.sums(_log_binomial(counts.affected, counts.trials, gain_p, gain_q))

    def pearson(self) -> Floats:
        """The chi-square statistic. The controls count as one row, which makes up for the mortality that was fitted."""
        counts = self.counts
        mortality = self.parameters[:, MORTALITY]
        dosed = _pearson_terms(counts.affected, counts.trials, np.exp(self._log_p), np.exp(self._log_q))
        return counts.sums(dosed) + _pearson_terms(counts.controls_affected, counts.controls, mortality, 1 - mortality)

    def weights(self) -> Floats:
        """Each row's Fisher information on its predictor."""
        weights: Floats = self.counts.trials * np.exp(2 * self._log_rise - self._log_p - self._log_q)
        return weights

    def _derivatives(self) -> dict[int, tuple[Floats, Floats]]:
        """For each parameter that can move, the rows' derivatives of p in it, over p and over 1 - p."""

        def over_both(log_size: Floats, multiplier: Floats | float) -> tuple[Floats, Floats]:
            return multiplier * np.exp(log_size - self._log_p), multiplier * np.exp(log_size - self._log_q)

        over_p, over_q = over_both(self._log_rise, 1.0)
        derivatives = {INTERCEPT: (over_p, over_q), SLOPE: (over_p * self.offset, over_q * self.offset)}
        free = (self.parameters > 0)[self.counts.owners]
        if free[:, MORTALITY].any():
            log_size = np.where(free[:, MORTALITY], self._log_q - self._log_spared, -math.inf)
            derivatives[MORTALITY] = over_both(log_size, 1.0)
        if free[:, SHORTFALL].any():
            log_size = np.where(free[:, SHORTFALL], self._log_f + self._log_spared, -math.inf)
            derivatives[SHORTFALL] = over_both(log_size, -1.0)
        return derivatives

    def scoring_step(self) -> tuple[Floats, Floats]:
        """Fisher scoring's change to the parameters, and twice the gain that it promises."""
        counts = self.counts
        unaffected = counts.trials - counts.affected
        derivatives = self._derivatives()
        score = np.zeros((len(counts), len(derivatives)))
        information = np.zeros((len(counts), len(derivatives), len(derivatives)))
        for row, (over_p, over_q) in enumerate(derivatives.values()):
            score[:, row] = counts.sums(counts.affected * over_p - unaffected * over_q)
            for column, (_, other) in enumerate(list(derivatives.values())[: row + 1]):
                information[:, row, column] = information[:, column, row] = counts.sums(counts.trials * over_p * other)
        if MORTALITY in derivatives:
            at = list(derivatives).index(MORTALITY)
            mortality = self.parameters[:, MORTALITY]
            variance = np.maximum(mortality * (1 - mortality), _TINY)
            score[:, at] += (counts.controls_affected - counts.controls * mortality) / variance
            information[:, at, at] += counts.controls / variance

        units = np.sqrt(information.diagonal(axis1=1, axis2=2)) + math.sqrt(_TINY)
        scaled = np.nan_to_num(information / units[:, :, None] / units[:, None]) + _RIDGE * np.eye(len(derivatives))
        moves = np.linalg.solve(scaled, (score / units)[..., None])[..., 0] / units
        step = np.zeros_like(self.parameters)
        step[:, list(derivatives)] = moves
        return step, (moves * score).sum(axis=1)


def _first_shortfall(counts: Counts, mortality: Floats) -> Floats:
    """What the upper half of the rows leaves unaffected, among the subjects that would have lived."""
    n_rows = counts.sums(counts.trials > 0)
    is_upper = np.arange(len(counts.dose)) >= (n_rows.cumsum() - np.ceil(n_rows / 2))[counts.owners]
    unaffected = counts.sums((counts.trials - counts.affected) * is_upper) / counts.sums(counts.trials * is_upper)
    return (unaffected / (1 - mortality)).clip(_MARGIN, 1 - _MARGIN)


def _start(counts: Counts, link: str, has_ceiling: Mask) -> Fits:
    """The best of a few curves through the dose where the response is halfway, which far doses cannot move.

    From a flat curve, a far dose would hold nearly all the information on the slope, and stall the search.
    """
    mortality = np.where(counts.controls > 0, (counts.controls_affected + 0.5) / (counts.controls + 1), 0)
    shortfall = np.where(has_ceiling, _first_shortfall(counts, mortality), 0)
    reach = (1 - mortality) * (1 - shortfall)
    # If the response were a step, the dose would have affected just the subjects above it (Reed and Muench 1938).
    totals = counts.sums(counts.trials)
    n_below = totals - (counts.sums(counts.affected) - mortality * totals) / reach
    running = counts.trials.cumsum() - (totals.cumsum() - totals)[counts.owners]
    is_past = running >= np.minimum(n_below, totals)[counts.owners]
    anchor = counts.least(np.where(is_past, counts.dose, math.inf))
    distance = np.abs(counts.dose - anchor[counts.owners])
    is_anchor = distance == 0
    share = (counts.sums(counts.affected * is_anchor) + 0.5) / (counts.sums(counts.trials * is_anchor) + 1)
    share = ((share - mortality) / reach).clip(_MARGIN, 1 - _MARGIN)
    farthest = counts.most(distance)
    nearest = counts.least(np.where(is_anchor, math.inf, distance))

    best = np.column_stack([LINKS[link].predictor(1 - share), np.zeros(len(counts)), mortality, shortfall])
    flat = Fits(counts, link, anchor, best.copy())
    highest = flat.log_likelihood()
    for place in _STARTS:
        trial = flat.parameters.copy()
        trial[:, SLOPE] = np.where(farthest > 0, 1 / (farthest ** (1 - place) * nearest**place), 0)
        values = flat.moved(trial).log_likelihood()
        best[values > highest] = trial[values > highest]
        highest = np.fmax(highest, values)
    return flat.moved(best)


def likeliest(counts: Counts, link: str, has_ceiling: Mask | None = None, least_gain: float = _LEAST_GAIN) -> Fits:
    """Each assay takes its own steps and stops by itself, so its curve does not depend on the others."""
    start = _start(counts, link, np.zeros(len(counts), dtype=bool) if has_ceiling is None else has_ceiling)
    found = start.parameters.copy()
    gentle_slope = 2 / counts.most(np.abs(start.offset))
    fits = start
    searching = np.arange(len(counts))
    lengths = np.ones(len(counts))
    for _ in range(_MOST_STEPS):
        step, promise = fits.scoring_step()
        # A slope may about double in a step. A longer one could overshoot to a jump, from which no gradient leads back.
        longest = (np.abs(fits.parameters[:, SLOPE]) + gentle_slope[searching]) / np.abs(step[:, SLOPE])
        trial = fits.parameters + (lengths * np.fmin(longest, 1))[:, None] * step
        # A share that is best at 0 must only approach it, or its information would be infinite.
        for share in (MORTALITY, SHORTFALL):
            trial[:, share] = np.maximum(trial[:, share], fits.parameters[:, share] / 10)
        is_better = fits.moved(trial).log_likelihood() > fits.log_likelihood()
        found[searching[is_better]] = trial[is_better]
        goes_on = lengths * promise > least_gain
        if not goes_on.any():
            break
        lengths = np.where(is_better, np.minimum(2 * lengths, 1), lengths / 4)[goes_on]
        searching = searching[goes_on]
        fits = Fits(fits.counts.take(goes_on), link, start.anchor[searching], found[searching])
    return start.moved(found)


def _least_ceiling_gain(pooled: Fits) -> Floats:
    """How much better a ceiling must fit for its model to be worth weighing.

    A curve that rises but ends far below 100% must be a flat one, which the prior finds unlikely. A ceiling explains
    it with an ordinary slope, and so gains weight even if it fits no better.
    """
    counts = pooled.counts
    affected = counts.sums(counts.affected)
    trials = counts.sums(counts.trials)
    at_one_share = _log_binomial(affected, trials, np.log(affected / trials), np.log1p(-affected / trials))
    rises = (pooled.parameters[:, SLOPE] > 0) & (pooled.of_dosed_rows() > at_one_share + _LEAST_SLOPE_GAIN)
    completeness = (counts.most(pooled.action()) - _INCOMPLETE) / (1 - _INCOMPLETE)
    return _LEAST_CEILING_GAIN * np.where(rises, completeness, 1)


def may_level_off(best: Fits) -> Mask:
    """Which assays may give real weight to a ceiling, given their `best` curves without one."""
    counts = best.counts.pooled()
    pooled = best.beside(counts)
    # Scatter between the rows of a dose weakens the evidence in proportion.
    within, df_within = best.counts.scatter_within_doses()
    least_gain = _least_ceiling_gain(pooled) * np.maximum(within / np.maximum(df_within, 1), 1)
    has_doses = counts.n_doses > 2
    found: Mask = has_doses & (least_gain <= 0)
    # No curve can gain more than half the deviance, unless it fits the controls better too.
    has_room = (pooled.deviance() > 2 * least_gain) | (counts.controls > 0)
    if (is_tried := has_doses & has_room & ~found).any():
        capped = likeliest(counts.take(is_tried), best.link, is_tried[is_tried], _ROUGH_GAIN)
        found[is_tried] = capped.log_likelihood() > (pooled.log_likelihood() + least_gain)[is_tried]
    return found
