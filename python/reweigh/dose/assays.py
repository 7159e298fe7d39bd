"""Every assay's rows, in one set of arrays."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from reweigh.arrays import Floats, Ints, Mask
from reweigh.batch.by import Groups
from reweigh.caching import cached_property
from reweigh.dose.assay import Assay, Outlook
from reweigh.dose.counts import Counts
from reweigh.dose.far_doses import near_ranges
from reweigh.dose.likeliest import likeliest, may_level_off


class Outlooks(NamedTuple):
    """The fields of every assay's `Outlook`."""

    lowest_near: Floats
    highest_near: Floats
    may_level_off: Mask


@dataclass(frozen=True)
class Assays:
    groups: Groups
    rows: Assay
    owners: Ints
    """Each row's group of labels, in order. The groups include the shared controls, which are not assays."""
    own_groups: Ints
    """Each assay's group."""
    control_groups: Ints
    """The group of the controls that each assay shares, or -1."""
    n_dropped: int
    link: str

    def __len__(self) -> int:
        return len(self.own_groups)

    @cached_property
    def _bounds(self) -> Ints:
        """Assays x the first and the end of its own rows, and then of the controls that it shares."""
        own = self.own_groups
        return self.owners.searchsorted(np.column_stack([own, own + 1, self.control_groups, self.control_groups + 1]))

    def __getitem__(self, index: int) -> Assay:
        start, stop, shared_start, shared_stop = self._bounds[index].tolist()
        rows: Ints | slice = slice(start, stop)
        if shared_stop > shared_start:
            rows = np.concatenate([np.arange(shared_start, shared_stop), np.arange(start, stop)])
        lowest_near, highest_near, is_levelling = self.outlooks
        outlook = Outlook(lowest_near.item(index), highest_near.item(index), bool(is_levelling[index]))
        return self.rows.take(rows, outlook)

    @property
    def counts(self) -> Counts:
        rows = self.rows
        dosed = rows.is_treated
        return Counts(
            self.own_groups.searchsorted(self.owners[dosed]),
            rows.dose[dosed],
            rows.affected[dosed],
            rows.trials[dosed],
            self.totals(rows.affected * ~dosed, shared=True),
            self.totals(rows.trials * ~dosed, shared=True),
        )

    @cached_property
    def outlooks(self) -> Outlooks:
        with np.errstate(all="ignore"):
            # Far doses are judged in logits, whatever the link.
            logistic = likeliest(self.counts, "logit")
            best = logistic if self.link == "logit" else likeliest(self.counts, self.link)
            return Outlooks(*near_ranges(logistic), may_level_off(best))

    def totals(self, values: Floats | Mask, *, shared: bool = False) -> Floats:
        """Each assay's sum of `values` over its own rows, and if `shared`, over the controls that it shares."""
        n_groups = int(max(self.own_groups.max(), self.control_groups.max())) + 1
        # The last entry serves the assays whose controls are -1.
        sums = np.append(np.bincount(self.owners, values, n_groups), 0)
        totals: Floats = sums[self.own_groups] + (sums[self.control_groups] if shared else 0)
        return totals

    def treated_totals(self) -> tuple[Floats, Floats]:
        """How many of each assay's dosed subjects were affected, and how many there were."""
        rows = self.rows
        return self.totals(rows.affected * rows.is_treated), self.totals(rows.trials * rows.is_treated)
