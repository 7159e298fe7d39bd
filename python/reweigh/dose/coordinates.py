"""Coordinates in which one assay's posterior is near normal, over the models with and without row effects at once.

They only shape the proposal. `src/quadrature/curve.rs` defines them, and evaluates the model's own density in them.
A point holds a place, a steepness, the logits of any mortality and ceiling, and last the scatter of any term.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from reweigh.arrays import Floats
from reweigh.dose.model import BLOCK_SD
from reweigh.dose.prior import POSITION, CurvePrior
from reweigh.inference.quadrature import rules
from reweigh.model.model import Model
from reweigh.model.specs import CurveSpec


class Values(NamedTuple):
    """What some points mean."""

    position: Floats
    steepness: Floats
    logits: Floats
    """The further predictors' coefficients x points."""
    signed_sd: Floats
    """The term's sd. It is negative or 0 in the model without row effects."""

    @classmethod
    def from_rows(cls, rows: Floats) -> "Values":
        """From the result of `Coordinates.named_values`."""
        return cls(rows[0], rows[1], rows[2:-1], rows[-1])


@dataclass(frozen=True)
class Coordinates:
    model: Model
    prior: CurvePrior
    spec: CurveSpec

    @classmethod
    def of(cls, model: Model, prior: CurvePrior, has_tanks: bool) -> "Coordinates":
        """Centred on the prior. The model's one term may be that of blocks, which like tanks surely have effects."""
        has_blocks = BLOCK_SD in model.names
        sd_prior = prior.block_sd if has_blocks else prior.row_sd
        is_sure = has_blocks or (has_tanks and bool(model.data.terms))
        return cls(model, prior, CurveSpec(POSITION.scale, prior.bend, sd_prior.scale, is_sure))

    def changed(self, **fields: float) -> "Coordinates":
        """With other values in some fields of the `spec`."""
        return Coordinates(self.model, self.prior, self.spec._replace(**fields))  # type: ignore[arg-type]

    @property
    def has_scatter(self) -> bool:
        return bool(self.model.data.terms)

    def skews(self) -> Floats:
        """Under its sinh, the scatter needs no further bend."""
        parameters = self.model.parameters
        skews = parameters.skews()
        skews[parameters.scale_run] = 0
        return skews

    def named_values(self, points: Floats) -> Floats:
        """The fields of `Values`, as rows."""
        return self.model.kernel.curve_values(self.spec, points)

    def scattered_points(self, values: Values) -> Floats:
        """The model's own points, for values with a positive sd."""
        line = self.prior.line(values.position, values.steepness)
        return np.column_stack([*line, *values.logits, np.log(values.signed_sd)])

    def log_density(self, n_nodes: int, points: Floats) -> Floats:
        """The log posterior density. It integrates to the marginal likelihood."""
        return self.model.kernel.curve_log_density(self.spec, points, rules.rule(n_nodes, int(self.has_scatter)))
