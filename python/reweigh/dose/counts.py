"""All assays' counts in one set of arrays, for work that treats every assay at once."""

import math
from dataclasses import dataclass

import numpy as np

from reweigh.arrays import Floats, Ints, Mask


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

    @property
    def n_doses(self) -> Floats:
        return self.sums(self.is_new_dose)

    def scatter_within_doses(self) -> tuple[Floats, Floats]:
        """Pearson's statistic of the rows about their doses' own shares, and its degrees of freedom."""
        pooled = self.pooled()
        share = (pooled.affected / pooled.trials)[self.is_new_dose.cumsum() - 1]
        is_partial = (share > 0) & (share < 1)
        variance = np.where(is_partial, self.trials * share * (1 - share), math.inf)
        statistic = self.sums(np.square(self.affected - share * self.trials) / variance)
        return statistic, self.sums(is_partial & ~self.is_new_dose)

    def pooled(self) -> "Counts":
        """With one row for each dose."""
        starts = np.flatnonzero(self.is_new_dose)
        affected = np.add.reduceat(self.affected, starts)
        trials = np.add.reduceat(self.trials, starts)
        return Counts(self.owners[starts], self.dose[starts], affected, trials, self.controls_affected, self.controls)
