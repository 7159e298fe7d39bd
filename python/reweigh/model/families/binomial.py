"""Successes out of trials."""

import numpy as np

from reweigh.arrays import Floats
from reweigh.model.families.base import Anchor, Check, Family, check_counts

_IF_PERCENT = "If it is a percentage, work out the count first: 100 is not the number tested."
# A change of this much in the predictor takes a probability from one half to about 0.9.
_UNITS = {"logit": 2.0, "probit": 1.25, "cloglog": 1.25}


class Binomial(Family):
    name = "binomial"
    links = ("logit", "probit", "cloglog")
    has_trials = True

    def check(self, response: Floats, trials: Floats | None, require: Check) -> None:
        check_counts(response, require)
        if trials is None:
            remedy = "Name the numbers tested with trials=, or write cbind(successes, failures)."
            require(response <= 1, f"but without trials a binomial response is 0 or 1. {remedy} {_IF_PERCENT}")
        else:
            require(response <= trials, f"which is more successes than there are trials. {_IF_PERCENT}")

    def anchor(self, response: Floats, offset: Floats, weights: Floats, has_constant: bool) -> Anchor:
        return Anchor(-float(offset @ weights), _UNITS[self.link])

    def escape(self, response: Floats, trials: Floats) -> Floats:
        return np.where(response == trials, 1.0, 0.0) - np.where(response == 0, 1.0, 0.0)

    def simulate(self, rng: np.random.Generator, mean: Floats, trials: Floats, auxiliary: Floats) -> Floats:
        if (trials == 1).all():
            # This is ten times as fast as NumPy's binomial.
            return (rng.random(mean.shape) < mean).astype(np.float64)
        return rng.binomial(trials.astype(np.int64), mean).astype(np.float64)


class BinomialCurve(Binomial):
    """A dose-response curve, p = c + (1 - c) d F(eta), with three predictors.

    The second is the logit of the natural mortality c, and the third that of the ceiling d. A row's known value is 1 if
    it had a dose. It is 0 for a control, whose p is c.
    """

    name = "binomial_curve"


FAMILY = Binomial
