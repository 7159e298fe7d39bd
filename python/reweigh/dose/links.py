"""What the curves need of each link F, beyond the engine's kernels. All of it stays accurate far in the tails."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from reweigh.arrays import Floats

# At this predictor a share is 0 or 1 to all digits, but its logarithms can still be computed with.
_FARTHEST = 300


@dataclass(frozen=True)
class Logs:
    """The logarithms of F, of 1 - F and of F's derivative."""

    affected: Floats
    unaffected: Floats
    density: Floats


class Link(ABC):
    unit: float
    """A change in the predictor that is worth about one logit."""

    @abstractmethod
    def logs(self, predictor: Floats) -> Logs: ...

    @abstractmethod
    def predictor(self, unaffected: Floats) -> Floats:
        """Where 1 - F has this value."""

    @abstractmethod
    def at_percent(self, percent: float) -> float:
        """The predictor at which this percent of subjects are affected."""

    def below_ceiling(self, percent: float, ceiling: Floats) -> Floats:
        """The same for curves that level off at `ceiling`. It is infinite for those that never get there."""
        with np.errstate(divide="ignore"):
            return self.predictor(np.maximum(1 - percent / 100 / ceiling, 0))


class _Logit(Link):
    unit = 1.0

    def at_percent(self, percent: float) -> float:
        return math.log(percent / (100 - percent))

    def logs(self, predictor: Floats) -> Logs:
        shared = np.log1p(np.exp(-np.abs(predictor)))
        affected = np.minimum(predictor, 0) - shared
        unaffected = np.minimum(-predictor, 0) - shared
        return Logs(affected, unaffected, affected + unaffected)

    def predictor(self, unaffected: Floats) -> Floats:
        return np.log1p(-unaffected) - np.log(unaffected)


class _Probit(Link):
    unit = 0.6

    def at_percent(self, percent: float) -> float:
        # SciPy would do too, but it would be a third of a worker's memory.
        return NormalDist().inv_cdf(percent / 100)

    def logs(self, predictor: Floats) -> Logs:
        from scipy.special import log_ndtr

        predictor = predictor.clip(-_FARTHEST, _FARTHEST)
        return Logs(log_ndtr(predictor), log_ndtr(-predictor), -0.5 * (predictor**2 + math.log(2 * math.pi)))

    def predictor(self, unaffected: Floats) -> Floats:
        from scipy.special import ndtri

        return -ndtri(unaffected)


class _Cloglog(Link):
    unit = 0.7

    def at_percent(self, percent: float) -> float:
        return math.log(-math.log1p(-percent / 100))

    def logs(self, predictor: Floats) -> Logs:
        hazard = np.exp(predictor.clip(-_FARTHEST, _FARTHEST))
        affected = np.where(predictor < -_FARTHEST, predictor, np.log(-np.expm1(-hazard)))
        return Logs(affected, -hazard, np.minimum(predictor, _FARTHEST) - hazard)

    def predictor(self, unaffected: Floats) -> Floats:
        return np.log(-np.log(unaffected))


LINKS: dict[str, Link] = {"logit": _Logit(), "probit": _Probit(), "cloglog": _Cloglog()}
