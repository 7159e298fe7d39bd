"""The Rust kernels. Arrays are float64 in C order unless their type says otherwise."""

from collections.abc import Sequence
from typing import ClassVar, TypeAlias, final

import numpy as np
from numpy.typing import NDArray

from reweigh.model.data import Observations
from reweigh.model.specs import CurveSpec, PredictorSpec, PriorSpec, TermSpec

_Floats: TypeAlias = NDArray[np.float64]
_Codes: TypeAlias = NDArray[np.uint32]
_Nested: TypeAlias = list[list[float]]
# Nodes x width, ln(weight) + |node|^2 / 2, and the squared length of the last Newton step in each group.
_Rule: TypeAlias = tuple[_Floats, _Floats, float]

SPARSENESS: int
"""The design's last columns are held as sparse if they have this many rows for each that is not zero."""

def threads() -> int:
    """The number of threads that the calling thread may use."""

def set_threads(count: int) -> None: ...
def work_alone() -> None:
    """The calling thread will share no work from now on."""

def instruction_sets() -> list[str]:
    """The instruction sets that this machine can run, best first."""

def set_instruction_set(name: str) -> None: ...
def psis(log_ratios: _Floats, r_eff: _Floats) -> tuple[_Floats, _Floats, _Floats]:
    """Smooths each column of draws x columns, which may be in either memory order.

    Returns the log weights as columns x draws, and each column's Pareto k and ESS.
    """

def resample(log_weights: _Floats, size: int, systematic: bool, seed: int) -> NDArray[np.int64]:
    """The positions of `size` equally weighted picks, in random order."""

def student_draws(seed: int, df: float, dimension: int, count: int) -> _Floats:
    """Dimension x count draws of a standard multivariate Student t."""

def keyed_normals(seed: int, keys: NDArray[np.uint64], count: int) -> _Floats:
    """Keys x count standard normal draws. A row depends on the seed and its key alone."""

def summarize(draws: _Floats, probabilities: Sequence[float]) -> _Floats:
    """For each row of draws: the mean, the sd and the quantiles."""

def tail_shapes(draws: _Floats, light_kurtosis: _Floats) -> _Floats:
    """For each row of draws, the Pareto shape of its tail; or 0 if its kurtosis is at most that row's limit."""

def variance_of_means(draws: _Floats, sources: _Codes) -> _Floats:
    """For each row of draws, the squared Monte Carlo error of its mean. Draws with one source count as copies."""

def chain_diagnostics(draws: _Floats, n_chains: int) -> _Floats:
    """For each row of draws, which lie chain after chain: the ESS and split R-hat."""

def stretch_funnel(
    points: _Floats, centre: _Floats, vectors: _Floats, measures: _Floats, shares: _Floats, inverse: bool
) -> _Floats:
    """Moves coordinates x points in place, from the cylinder to the funnel or back. Returns the log Jacobians.

    `vectors`, `measures` and `shares` have a row for each direction that stretches.
    """

def row_log_likelihoods(
    family: str, rows: Observations, auxiliary: _Floats, eta: _Floats, further: _Floats | None = None
) -> None:
    """Overwrites the main predictor, rows x draws, with log likelihoods.

    `auxiliary` is draws x parameters. `further` is the family's other predictors x rows x draws.
    """

@final
class Model:
    """`at` is points x parameters: the coefficients, then the scales' unconstrained coordinates."""

    def __new__(
        cls,
        family: str,
        rows: Observations,
        predictors: Sequence[PredictorSpec],
        terms: Sequence[TermSpec],
        prior: PriorSpec,
    ) -> Model: ...
    @property
    def n_cells(self) -> int:
        """With one term: the number of distinct rows of its design, counted level by level."""

    def log_likelihood(self, at: _Floats, rule: _Rule) -> _Floats: ...
    def log_likelihood_grid(self, axes: Sequence[_Floats], rule: _Rule) -> _Floats: ...
    def curve_log_density(self, coordinates: CurveSpec, at: _Floats, rule: _Rule) -> _Floats:
        """The log posterior density at points in a dose-response curve's own coordinates."""

    def curve_values(self, coordinates: CurveSpec, at: _Floats) -> _Floats:
        """For such points, values x points: the position, the steepness, any logits, and the rows' signed sd."""

    def prior_table(self, at: _Floats) -> tuple[_Floats, _Floats, _Floats]:
        """The log prior, the coordinates' log Jacobian, and values x points: Cholesky roots, then auxiliaries."""

    def effects(self, at: _Floats, rule: _Rule, levels: _Codes, seed: int | None) -> _Floats:
        """Levels x width x points: conditional draws, or without a seed, conditional means."""

    def group_log_likelihoods(self, at: _Floats, rule: _Rule, eta: _Floats) -> _Floats:
        """Levels x points, with each level's effects added to `eta` (rows x points) and integrated out."""

@final
class Latent:
    """Laplace's approximation to the effects and coefficients. Raises ArithmeticError where there is no mode.

    `scales` holds the scales' coordinates. `start` is the latent vector at which the search for the mode begins.
    """

    def __new__(cls, model: Model) -> Latent: ...
    @property
    def size(self) -> int:
        """The length of the latent vector."""

    @property
    def is_exact(self) -> bool: ...
    @property
    def spans(self) -> list[tuple[int, int]]:
        """Each factor, and where its effects start in the latent vector. They lie level by level."""

    def mode(self, scales: Sequence[float], start: _Floats) -> tuple[_Floats, _Floats]:
        """The latent vector's mode given the scales' coordinates, and the coefficients' covariance."""

    def log_density(self, scales: _Floats, start: _Floats) -> _Floats:
        """The log posterior density of the scales' coordinates at each point; NaN where there is no mode."""

    def sample(self, scales: _Floats, start: _Floats, seed: int) -> _Floats:
        """One draw of the latent vector for each point."""

    def whiten(
        self, scales: tuple[list[float], _Nested], funnel: tuple[_Nested, _Nested], start: _Floats, seed: int
    ) -> Whitened:
        """Builds the coordinates that NUTS samples in.

        Here `scales` is a normal approximation to the scales: its mean and the columns of its triangular root.
        `funnel` holds a rotation's columns and their shares.
        """

@final
class Whitened:
    """The posterior in coordinates where it is close to a standard normal. `positions` is positions x dimension."""

    @property
    def dimension(self) -> int: ...
    def log_density(self, positions: _Floats) -> tuple[_Floats, _Floats]:
        """The log density, with all its constants, and its gradient."""

    def parameters(self, positions: _Floats) -> _Floats:
        """For each position, the latent vector and then the scales' coordinates."""

    def chains(self, tuning: tuple[int, float, float], seed: int, keeps_positions: bool) -> Chains:
        """Starts chains, whose draws are positions if `keeps_positions` and otherwise the `parameters` there.

        `tuning` holds the warm-up's length, the target acceptance and the angle at which trajectories end.
        """

@final
class Chains:
    """`COUNT` chains of NUTS, and the draws that they have kept."""

    COUNT: ClassVar[int]
    def advance(self, keeps: Sequence[bool]) -> tuple[int, int]:
        """Runs one iteration for each entry, which says whether to keep its draw.

        Returns the numbers of divergences and of gradients, not counting the warm-up's.
        """

    def halve(self) -> None:
        """Drops every other kept draw, from the first on."""

    def take(self, coordinates: _Codes, picks: _Codes) -> _Floats:
        """Coordinates x picks, with the kept draws numbered chain after chain."""
