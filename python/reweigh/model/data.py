"""A model's data as numbers. It knows nothing of tables or formulas."""

from dataclasses import dataclass, replace

from reweigh.arrays import Codes, Floats, Ints, Mask
from reweigh.model.families import Family


@dataclass(frozen=True)
class Observations:
    response: Floats
    trials: Floats
    """All 1 for a family without trials."""
    strata: Codes
    """Rows in different strata have their own auxiliary parameters."""

    def take(self, rows: Ints | Mask | slice) -> "Observations":
        return Observations(self.response[rows], self.trials[rows], self.strata[rows])


@dataclass(frozen=True)
class Factor:
    """A grouping factor, each of whose levels has one effect for each of `columns`."""

    name: str
    n_levels: int
    codes: Codes
    columns: list[str]
    design: Floats
    """Columns x rows."""
    blocks: list[slice]
    """Runs of columns whose effects are correlated."""

    @property
    def effect_names(self) -> list[str]:
        return [self.name if column == "Intercept" else f"{column}|{self.name}" for column in self.columns]

    def scale_names(self, block: slice) -> list[str]:
        """A block's sds, and then its correlations, row by row of the lower triangle."""
        columns = self.columns[block]
        pairs = [f"{early},{late}" for at, late in enumerate(columns) for early in columns[:at]]
        return [f"sd({name})" for name in self.effect_names[block]] + [f"cor({pair}|{self.name})" for pair in pairs]

    def take(self, rows: Ints | Mask | slice) -> "Factor":
        return replace(self, codes=self.codes[rows], design=self.design[:, rows])


@dataclass(frozen=True)
class Data:
    family: Family
    observations: Observations
    offset: Floats
    coefficient_names: list[str]
    design: Floats
    """Coefficients x rows."""
    factors: list[Factor]
    n_strata: int = 1

    @property
    def n_rows(self) -> int:
        return len(self.offset)

    @property
    def auxiliary_names(self) -> list[str]:
        suffixes = [f"[{stratum}]" for stratum in range(self.n_strata)] if self.n_strata > 1 else [""]
        return [auxiliary.name + suffix for suffix in suffixes for auxiliary in self.family.auxiliary]

    @property
    def parameter_names(self) -> list[str]:
        scales = [name for factor in self.factors for block in factor.blocks for name in factor.scale_names(block)]
        return self.coefficient_names + scales + self.auxiliary_names

    def take(self, rows: Ints | Mask | slice) -> "Data":
        """Some of the rows. Every level stays, even if no row is left in it."""
        factors = [factor.take(rows) for factor in self.factors]
        return replace(
            self,
            observations=self.observations.take(rows),
            offset=self.offset[rows],
            design=self.design[:, rows],
            factors=factors,
        )
