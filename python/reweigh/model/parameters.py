"""A model's parameter blocks, and where each lies in a point. No other module works a position out.

A point holds the coefficients, predictor by predictor, and then the scales: the covariances, term by term, and last
the family's auxiliary parameters. The named values lie in the same order.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from reweigh.arrays import Floats, Ints
from reweigh.caching import cached_property
from reweigh.model.blocks import AuxiliaryBlock, Block, Coefficients, Covariance, Parameter, Transform
from reweigh.model.priors import Prior


def block_diagonal(matrices: list[Floats]) -> Floats:
    """SciPy has this too, but importing it would take longer than most fits."""
    if len(matrices) == 1:
        return matrices[0]
    joined = np.zeros((sum(map(len, matrices)),) * 2)
    first = 0
    for matrix in matrices:
        run = slice(first, first + len(matrix))
        joined[run, run] = matrix
        first = run.stop
    return joined


@dataclass(frozen=True)
class Parameters:
    coefficients: list[Coefficients]
    """One block for each predictor."""
    covariances: list[Covariance]
    auxiliaries: list[AuxiliaryBlock]
    unit: float
    """A sizeable change in the main predictor."""
    defaults: list[str]
    """The names of the parameters that the user gave no prior for."""

    @property
    def blocks(self) -> list[Block]:
        return [*self.coefficients, *self.covariances, *self.auxiliaries]

    @property
    def main(self) -> Coefficients:
        """The main predictor's coefficients."""
        return self.coefficients[0]

    @cached_property
    def all(self) -> list[Parameter]:
        found: list[Parameter] = []
        for block in self.blocks:
            found += block.members(len(found))
        return found

    @cached_property
    def names(self) -> list[str]:
        return [name for block in self.blocks for name in block.names]

    def named(self, name: str) -> Parameter:
        return self.all[self.names.index(name)]

    def run_of(self, block: Block) -> slice:
        """Where one of these blocks lies in a point."""
        first = 0
        for each in self.blocks:
            if each is block:
                return slice(first, first + len(block.names))
            first += len(each.names)
        raise ValueError("the block belongs to another model")

    def positions_of(self, blocks: list[Block]) -> Ints:
        """Where some of these blocks lie in a point."""
        return np.array([at for run in map(self.run_of, blocks) for at in range(run.start, run.stop)], dtype=np.int64)

    @cached_property
    def n_coefficients(self) -> int:
        return sum(len(block.names) for block in self.coefficients)

    @property
    def coefficient_run(self) -> slice:
        """Where all predictors' coefficients lie in a point."""
        return slice(0, self.n_coefficients)

    @property
    def scale_run(self) -> slice:
        """Where the scales lie in a point."""
        return slice(self.n_coefficients, None)

    @property
    def scales(self) -> list[Parameter]:
        return self.all[self.scale_run]

    @property
    def residual_sd(self) -> Parameter | None:
        return next((self.named(block.name) for block in self.auxiliaries if block.kind.is_residual_sd), None)

    @property
    def stated(self) -> list[Parameter]:
        """Those whose priors the user gave."""
        defaults = set(self.defaults)
        return [each for each in self.all if each.name not in defaults]

    def covariances_of(self, term: int) -> list[Covariance]:
        return [block for block in self.covariances if block.term == term]

    def effect_basis(self, term: int) -> Floats:
        """What turns the kernels' effects of a term into the named ones."""
        return block_diagonal([block.basis for block in self.covariances_of(term)])

    @property
    def basis(self) -> Floats:
        """What turns the coordinates of all predictors' coefficients into the named ones."""
        return block_diagonal([block.basis for block in self.coefficients])

    def start(self) -> Floats:
        """A first guess at a point."""
        return np.array([each.start for each in self.all])

    def skews(self) -> Floats:
        return np.array([each.skew for each in self.all])

    @cached_property
    def log_normaliser(self) -> float:
        """What turns the priors' shapes into a density. The core adds the part that belongs to correlations."""
        total = sum(each.prior.log_normaliser() for each in self.all)
        # A prior on the whole line is cut off at zero for a positive parameter.
        total -= sum(each.prior.log_mass_above_zero() for each in self.all if each.transform is Transform.LOG)
        return total + sum(float(np.linalg.slogdet(block.combinations)[1]) for block in self.coefficients)

    def with_priors(self, changes: Mapping[str, Prior]) -> "Parameters":
        """The same parameters in the same coordinates, with some priors changed. Those of correlations cannot be."""
        return replace(
            self,
            coefficients=[block.with_priors(changes) for block in self.coefficients],
            covariances=[block.with_priors(changes) for block in self.covariances],
            auxiliaries=[block.with_priors(changes) for block in self.auxiliaries],
        )

    def with_main(self, block: Coefficients) -> "Parameters":
        return replace(self, coefficients=[block, *self.coefficients[1:]])
