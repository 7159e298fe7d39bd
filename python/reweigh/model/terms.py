"""Terms: sets of effects that add to a linear predictor."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from reweigh.arrays import Codes, Floats, Ints, Mask


@dataclass(frozen=True)
class Independent:
    """The structure in which each level's effects are normal about zero, whatever the other levels' are.

    Its methods take the root of one level's covariance, as width x width x draws. Effects are levels x width x draws.
    """

    def new_effects(self, root: Floats, standard: Floats) -> Floats:
        """The effects of levels that the fit has not seen, from standard normal draws."""
        effects: Floats = np.einsum("abn,lbn->lan", root, standard)
        return effects

    def log_density(self, root: Floats, chunks: Iterable[Floats]) -> Floats:
        """For each draw, the log density of all levels' effects, which come a few levels at a time."""
        by_draw = np.moveaxis(root, 2, 0)
        inverse = np.linalg.inv(by_draw)
        log_normaliser = np.linalg.slogdet(by_draw)[1] + len(root) * math.log(math.tau) / 2
        total = np.zeros(len(by_draw))
        for effects in chunks:
            standard = np.einsum("nab,lbn->lan", inverse, effects)
            total -= len(effects) * log_normaliser + 0.5 * np.einsum("lan,lan->n", standard, standard)
        return total


@dataclass(frozen=True)
class Term:
    """The effects of one grouping factor. Each of its levels has one effect for each of `columns`."""

    name: str
    n_levels: int
    codes: Codes
    """Each row's level."""
    columns: list[str]
    design: Floats
    """Columns x rows: what multiplies each effect."""
    correlated: list[slice]
    """Runs of columns whose effects are correlated with each other, and with no others."""
    predictor: int = 0
    """The position of the predictor that it adds to."""
    structure: Independent = Independent()
    """How the levels' effects depend on each other a priori."""
    has_steps: bool = False
    """Whether to allow for sds so large that a lone row's likelihood is a step, which Gauss-Hermite nodes miss."""

    @property
    def width(self) -> int:
        """The number of effects a level."""
        return len(self.columns)

    @property
    def is_on_main(self) -> bool:
        """Whether it adds to the main predictor."""
        return self.predictor == 0

    @property
    def effect_names(self) -> list[str]:
        return [self.name if column == "Intercept" else f"{column}|{self.name}" for column in self.columns]

    def sd_names(self, columns: slice) -> list[str]:
        return [f"sd({name})" for name in self.effect_names[columns]]

    def correlation_names(self, columns: slice) -> list[str]:
        """Row by row of the lower triangle."""
        names = self.columns[columns]
        return [f"cor({early},{late}|{self.name})" for at, late in enumerate(names) for early in names[:at]]

    def take(self, rows: Ints | Mask | slice) -> "Term":
        """Some of the rows. Every level stays, even if no row is left in it."""
        return replace(self, codes=self.codes[rows], design=self.design[:, rows])
