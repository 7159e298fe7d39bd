"""The density along one scale at evenly spaced points, and what it shows: other peaks, and shoulders.

The points are *rungs*, 1 apart on the log scale. Each group bends the density over about that width, so no peak is
narrower at its base, however sharp its top. Rung 0 is the centre, and higher rungs have more variance.
"""

import math
from dataclasses import dataclass, field

import numpy as np

from reweigh.model.blocks import Covariance, Parameter
from reweigh.model.default_priors import PRIOR_MEAN_OVER_START
from reweigh.model.model import Model

# At this rung a scale is a millionth of its value at the centre, which is as good as zero. Every ladder includes it,
# to see where the likelihood levels off.
FLOOR = -14
# A ladder starts with this many rungs below the centre, and is extended if need be. Each rung costs a Laplace
# approximation in every fit, while each extension costs another round of them.
_FIRST_RUNGS_DOWN = 3
# It takes this many rungs above the centre to see the density's fall ease or turn.
_LEAST_RUNGS_UP = 2
# A density that is still rising here, at 10^11 times the centre's scale, is followed no further.
_MOST_RUNGS_UP = 25
# An sd's ladder reaches at least this many times its default prior's mean, where that prior has almost no mass left.
_TOP_IN_PRIOR_MEANS = 12
# The likelihood has levelled off when what is left of its change is below this share of its fall so far, or below 1.
# A higher share saves rungs, but could stop above a low peak.
_LEVELLED_SHARE = 0.15
# Near zero the likelihood changes with the scale's square. What is left of its change is then about a sixth of the
# last rung's, and this allows a little more.
_LEFT_OVER_LAST = 0.25
# A shoulder is looked for within this many rungs of the centre, since it lies beside the peak.
_SHOULDER_RUNGS = 4
# It starts at this rung. The nearer ones belong to the peak itself.
FIRST_SHOULDER_RUNG = 2
# There is a shoulder if the log density's fall from one rung to the next lessens by this much. A normal's only grows.
_LEAST_EASING = 0.5
# Far below a peak, the log density falls by about 1 a rung. A fall of less than this is a plateau.
_PLATEAU_FALL = 0.6


@dataclass
class Ladder:
    """The rungs along one scale. The scan fills in the `pending` ones and calls `extend`, until none are left."""

    scale: Parameter
    sign: int
    """How the scale's coordinate changes on going up a rung. It is -1 if a larger scale means less variance."""
    most_slope: int
    """The most that the log likelihood can gain on going down a rung: 1 for each level or row."""
    pending: list[int]
    densities: dict[int, float] = field(default_factory=dict)
    """The log posterior density at each rung."""
    likelihoods: dict[int, float] = field(default_factory=dict)
    """The same without the prior."""

    @classmethod
    def of(cls, model: Model, scale: Parameter, centre: float) -> "Ladder":
        """A ladder with its first rungs pending, about the coordinate `centre`. The scale must act like an sd."""
        sign = 1 if scale.sd_power > 0 else -1
        if isinstance(scale.block, Covariance):
            most_slope = model.data.terms[scale.block.term].n_levels
            top = scale.start + math.log(_TOP_IN_PRIOR_MEANS * PRIOR_MEAN_OVER_START) - centre
        else:
            most_slope = model.data.n_rows
            # An auxiliary parameter's first guess already explains much of the response's scatter.
            top = sign * (scale.start - centre) + 1
        n_rungs_up = min(max(math.ceil(top), _LEAST_RUNGS_UP), _MOST_RUNGS_UP)
        return cls(scale, sign, most_slope, pending=[FLOOR, *range(-_FIRST_RUNGS_DOWN, n_rungs_up + 1)])

    @property
    def top(self) -> int:
        return max(self.densities)

    def afresh(self) -> "Ladder":
        """A ladder with all the same rungs pending, for another centre."""
        return Ladder(self.scale, self.sign, self.most_slope, pending=list(self.densities))

    def extend(self) -> None:
        """Asks for two more rungs at each end beyond which a peak could still lie."""
        rungs = self._adjacent_rungs()
        lowest = rungs[0]
        top = rungs[-1]
        self.pending = []
        if self._may_have_peak_below(lowest):
            self.pending += [lowest - 1, lowest - 2]
        if self.densities[top] > self.densities[top - 1] and top < _MOST_RUNGS_UP:
            self.pending += [top + 1, top + 2]

    def leads(self) -> list[float]:
        """The heights, in rungs, at which to start a search for another peak."""
        leads: list[float] = []
        for rung in self._adjacent_rungs()[1:-1]:
            if rung == 0:
                continue
            below = self.densities[rung - 1]
            here = self.densities[rung]
            above = self.densities[rung + 1]
            inwards = below if rung > 0 else above
            if below < here > above:
                # The top of the parabola through the three. Beside a density of zero it has none.
                shift = (above - below) / (2 * (2 * here - below - above))
                leads.append(rung + float(np.nan_to_num(shift)))
            elif abs(rung) > 1 and 0 < inwards - here < _PLATEAU_FALL:
                # A low peak may lie between two rungs that are nearly level.
                leads.append(rung)
        return leads

    def shoulder_mass(self, side: int) -> float:
        """The mass of a shoulder above the centre (side 1) or below it (-1), over the centre's density; or else 0."""
        rungs = [side * distance for distance in range(_SHOULDER_RUNGS + 1)]
        falls = [self.densities[0] - self.densities[rung] for rung in rungs if rung in self.densities]
        triples = zip(falls, falls[1:], falls[2:], strict=False)
        if not any(far - middle < middle - near - _LEAST_EASING for near, middle, far in triples):
            return 0.0
        return sum(math.exp(-max(fall, 0)) for fall in falls[FIRST_SHOULDER_RUNG:])

    def _adjacent_rungs(self) -> list[int]:
        """All the rungs but the floor, from the lowest up."""
        return sorted(self.densities.keys() - {FLOOR})

    def _may_have_peak_below(self, lowest: int) -> bool:
        has_room = lowest - 2 > FLOOR
        fall = self.likelihoods[0] - self.likelihoods[lowest]
        can_recover = fall < self.most_slope * (lowest - FLOOR)
        if not (has_room and can_recover):
            return False
        if self.densities[lowest] > self.densities[lowest + 1]:
            return True
        # Once the likelihood has levelled off, the density only follows the prior down.
        tolerance = max(_LEVELLED_SHARE * fall, 1)
        change_to_floor = abs(self.likelihoods[FLOOR] - self.likelihoods[lowest])
        last_change = abs(self.likelihoods[lowest + 1] - self.likelihoods[lowest])
        is_levelled = change_to_floor < tolerance and _LEFT_OVER_LAST * last_change < tolerance
        return not is_levelled
