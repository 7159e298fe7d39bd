"""One assay's rows as numbers."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from reweigh.arrays import Floats, Ints, Mask
from reweigh.caching import cached_property


class Outlook(NamedTuple):
    """What a look at the counts has settled about an assay's model, before any sampling."""

    lowest_near: float = -math.inf
    """With `highest_near`, the range of the doses that set the prior's centre and scale. See `far_doses`."""
    highest_near: float = math.inf
    may_level_off: bool = False
    """Whether the counts leave room for a ceiling, so that the model with one is weighed too."""


@dataclass(frozen=True)
class Assay:
    """Each row is a unit that may scatter as a whole: a tank, or a row of counts. Rows are in order of dose."""

    dose: Floats
    """On the scale of the fit, which is by default the logarithm. Controls are at -inf."""
    affected: Floats
    trials: Floats
    blocks: Ints
    outlook: Outlook = Outlook()  # noqa: RUF009 (it is immutable)

    def take(self, rows: Ints | slice, outlook: Outlook = Outlook()) -> "Assay":  # noqa: B008
        return Assay(self.dose[rows], self.affected[rows], self.trials[rows], self.blocks[rows], outlook)

    @cached_property
    def is_treated(self) -> Mask:
        return self.dose > -math.inf

    @cached_property
    def has_controls(self) -> bool:
        return not self.is_treated.all()

    @cached_property
    def doses(self) -> list[float]:
        """The distinct doses, in order."""
        return sorted(set(self.dose[self.is_treated].tolist()))

    @cached_property
    def near_doses(self) -> list[float]:
        return [dose for dose in self.doses if self.outlook.lowest_near <= dose <= self.outlook.highest_near]

    @property
    def is_near(self) -> Mask:
        return self.is_treated & (self.dose >= self.outlook.lowest_near) & (self.dose <= self.outlook.highest_near)

    @cached_property
    def centre(self) -> float:
        """The mean of the near doses."""
        return math.fsum(self.near_doses) / len(self.near_doses)

    @cached_property
    def spread(self) -> float:
        """The sd of the near doses, or 1 for a single dose. The prior is stated in this unit, and not in the user's."""
        deviations = [dose - self.centre for dose in self.near_doses]
        return math.hypot(*deviations) / math.sqrt(len(deviations)) or 1.0

    @property
    def has_replicates(self) -> bool:
        return int(self.is_treated.sum()) > len(self.doses)

    @cached_property
    def can_scatter(self) -> bool:
        """Whether some row has several subjects. One subject's outcome cannot vary more than the binomial allows."""
        return bool(self.trials[self.is_treated].max() > 1)

    @cached_property
    def has_blocks(self) -> bool:
        treated = self.blocks[self.is_treated]
        return bool((treated != treated[0]).any())

    @cached_property
    def shows_large_sd(self) -> bool:
        """Whether rows with none affected and rows with all overlap in dose, which no curve can explain by itself."""
        rows = self.is_treated & (self.trials > 1)
        with_none = self.dose[rows & (self.affected == 0)]
        with_all = self.dose[rows & (self.affected == self.trials)]
        return bool(len(with_none) and len(with_all) and with_none[-1] >= with_all[0])

    def _shows_only_mortality(self) -> bool:
        """Whether one share fits all rows: in their scatter, in the controls, and at the highest dose."""
        share = (self.affected.sum() + 0.5) / (self.trials.sum() + 1)
        excess = self.affected - share * self.trials
        variance = self.trials * share * (1 - share)
        # Pearson's statistic may lie 3 sds above its mean, and each of the two parts 2 sds from its own.
        if (excess**2 / variance).sum() >= len(excess) + 3 * math.sqrt(2 * len(excess)):
            return False
        parts = (~self.is_treated, self.dose == self.doses[-1])
        return all((excess @ rows) ** 2 < 4 * (variance @ rows) for rows in parts)

    @cached_property
    def uniform_side(self) -> int:
        """-1 if the doses seem to have affected no subject, 1 if all, and otherwise 0."""
        shows_no_action = self._shows_only_mortality() if self.has_controls else not self.affected.any()
        if shows_no_action:
            return -1
        return int((self.affected == self.trials)[self.is_treated].all())
