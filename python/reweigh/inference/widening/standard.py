"""The *standard coordinates*, in which the main predictor's default prior is a standard normal.

All of widening works in them, because a length there is a number of prior sds in every direction. A wider prior is
given by its *extra root*: a matrix E whose columns are moves in these coordinates, for the covariance I + E E'.
"""

from dataclasses import dataclass, replace

import numpy as np

from reweigh.arrays import Floats
from reweigh.model.model import Model
from reweigh.model.priors import Normal


@dataclass(frozen=True)
class StandardCoordinates:
    """There is one for each of the main predictor's coefficients that has a default prior and is not aliased."""

    model: Model
    members: list[int]
    """Where those coefficients lie in their block."""
    rows: Floats
    """They combine the block's coordinates into the standard ones, before `means` are taken off."""
    means: Floats

    @classmethod
    def of(cls, model: Model) -> "StandardCoordinates":
        main = model.parameters.main
        defaults = set(model.parameters.defaults)
        normals = {
            member: prior
            for member, (name, prior) in enumerate(zip(main.names, main.priors, strict=True))
            if name in defaults and member not in main.aliased and isinstance(prior, Normal)
        }
        members = list(normals)
        sds = np.array([prior.sd for prior in normals.values()])
        means = np.array([prior.mean for prior in normals.values()])
        return cls(model, members, rows=main.combinations[members] / sds[:, None], means=means / sds)

    @property
    def size(self) -> int:
        return len(self.members)

    @property
    def run(self) -> slice:
        """Where the main predictor's whole block lies in a point."""
        parameters = self.model.parameters
        return parameters.run_of(parameters.main)

    @property
    def columns(self) -> Floats:
        """The design's columns for the `members`."""
        return self.model.data.main.design[self.members]

    def at(self, point: Floats) -> Floats:
        """The standard coordinates of one of the model's points."""
        return self.rows @ point[self.run] - self.means

    def moves(self, changes: Floats) -> Floats:
        """Turns columns of changes in the members' named coefficients into moves of the standard coordinates."""
        from_coefficients = np.linalg.solve(self.model.parameters.main.basis.T, self.rows.T).T
        moves: Floats = from_coefficients[:, self.members] @ changes
        return moves

    def widened(self, extra_root: Floats) -> Model:
        """The model whose prior has the covariance I + E E' in these coordinates, for the extra root E."""
        directions, extra_sds, _ = np.linalg.svd(extra_root, full_matrices=False)
        # The inverse square root of that covariance makes the coordinates standard normal again.
        sds = np.hypot(1, extra_sds)
        whitening = np.eye(self.size) + (directions * (1 / sds - 1)) @ directions.T

        main = self.model.parameters.main
        combinations = main.combinations.copy()
        combinations[self.members] = whitening @ self.rows
        means = (whitening @ self.means).tolist()
        priors = {main.names[member]: Normal(mean, 1) for member, mean in zip(self.members, means, strict=True)}
        wider = replace(main.with_priors(priors), combinations=combinations)
        return Model(self.model.data, self.model.parameters.with_main(wider))
