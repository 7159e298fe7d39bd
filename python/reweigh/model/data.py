"""A model's data as numbers. It knows nothing of tables or formulas."""

from dataclasses import dataclass, replace

from reweigh.arrays import Floats, Ints, Mask
from reweigh.model.families.base import Family
from reweigh.model.terms import Term


@dataclass(frozen=True)
class Observations:
    """What the likelihood reads of each row, beside its predictors."""

    response: Floats
    trials: Floats
    """All 1 for a family without trials."""
    known: Floats | None = None
    """One more value a row, for a family that reads one."""

    def take(self, rows: Ints | Mask | slice) -> "Observations":
        known = None if self.known is None else self.known[rows]
        return Observations(self.response[rows], self.trials[rows], known)


@dataclass(frozen=True)
class LinearPredictor:
    """An offset plus columns times coefficients. Terms add their effects to it."""

    coefficient_names: list[str]
    design: Floats
    """Coefficients x rows."""
    offset: Floats

    def take(self, rows: Ints | Mask | slice) -> "LinearPredictor":
        return LinearPredictor(self.coefficient_names, self.design[:, rows], self.offset[rows])


@dataclass(frozen=True)
class Data:
    family: Family
    observations: Observations
    predictors: list[LinearPredictor]
    """As many as the family has. The main one comes first."""
    terms: list[Term]

    @property
    def main(self) -> LinearPredictor:
        """The predictor that the link turns into the mean, and that a formula's right side describes."""
        return self.predictors[0]

    @property
    def n_rows(self) -> int:
        return len(self.observations.response)

    @property
    def parameter_names(self) -> list[str]:
        """The names of all parameters that a model of these data has."""
        names = [name for predictor in self.predictors for name in predictor.coefficient_names]
        for term in self.terms:
            for columns in term.correlated:
                names += term.sd_names(columns) + term.correlation_names(columns)
        return names + [auxiliary.name for auxiliary in self.family.auxiliary]

    def take(self, rows: Ints | Mask | slice) -> "Data":
        """Some of the rows. Every level stays, even if no row is left in it."""
        return replace(
            self,
            observations=self.observations.take(rows),
            predictors=[predictor.take(rows) for predictor in self.predictors],
            terms=[term.take(rows) for term in self.terms],
        )
