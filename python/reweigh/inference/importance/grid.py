"""The posterior on a grid, with draws jittered within their cells."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from reweigh import _core
from reweigh.arrays import Floats, blocks
from reweigh.errors import InputError, suggestion
from reweigh.inference.findings import Problem, ProblemKind, Step, StepKind
from reweigh.inference.importance.chart import Chart
from reweigh.inference.importance.target import RouteError, Target, checked
from reweigh.inference.posterior import Diagnostics, Estimate, Gaussian, GridMass, Posterior, ess_goal
from reweigh.weights import as_floats


class _Cells(NamedTuple):
    """The numbers of cells along each axis of a grid that finds its own ranges."""

    coarse: int
    """While it looks for them."""
    fine: int


# The largest grid takes 800 MB.
MOST_CELLS = 100_000_000
# An axis may reach this far, so that products of its values stay finite.
_LARGEST_VALUE = 1e100
# By the number of parameters. The cells in all grow as a power of it, so each axis gets fewer.
_CELLS = {1: _Cells(200, 4000), 2: _Cells(50, 300), 3: _Cells(24, 80), 4: _Cells(14, 40)}
# The ranges start this many sds to either side of the mode. A range grows by half at each end that cuts mass off, up to
# this many times, which allows for tails that reach thousands of sds.
_FIRST_REACH = 7.0
_MOST_EXTENSIONS = 12
# The mass that its own ranges may leave out at each end, which is far below what the check allows.
_NEGLIGIBLE_MASS = 1e-6
# A grid's own axes are bent this many times less than a proposal's. More bend shortens a scale's long left tail, but
# also leaves it fewer cells.
_BEND_DIVISOR = 3
# An edge may cut off this share of the mass. With many draws it is less: this multiple of 1 / sqrt(ESS), which is a
# mean's Monte Carlo error in sds, since the lost mass lies a few sds out.
_MOST_LOST_MASS = 0.005
_LOST_MASS_MULTIPLE = 0.15
# Where the density hardly falls at an edge, it is taken to go on for this many cells.
_LEVEL_RATIO = 0.99
_LEVEL_CELLS = 100.0
# A cell this wide, in conditional sds, adds 2% to the variance.
_WIDEST_CELL = 0.5
# The cells' width can be measured only if over this share of the mass lies in cells with mass on both sides.
_LEAST_INNER_MASS = 0.5
# Draws that fall outside the support are drawn again, for at most this many rounds.
_MOST_REDRAWS = 20
# A floor under a divisor, or the argument of a logarithm, that may be zero.
_TINY = 1e-300

# It turns grid coordinates into the target's points, and gives the log Jacobian.
Placement = Callable[[Floats], tuple[Floats, Floats]]


@dataclass(frozen=True)
class Axes:
    """The user's axes, and how a target's points follow from them."""

    values: Mapping[str, Floats]
    """For each named parameter, the middles of its cells."""
    place: Placement
    floors: Floats
    """The least value that each parameter can take."""


def read_axes(axes: Mapping[str, Any], names: list[str], *, ordered: bool) -> list[Floats]:
    """The user's axes, in the order of `names`. If `ordered`, they must be fit to cut into cells."""
    if not isinstance(axes, Mapping):
        raise InputError(
            f"axes must map each parameter to its values, as in {{{names[0]!r}: np.linspace(-1, 1, 100), ...}}."
        )
    for name in axes:
        if name not in names:
            raise InputError(f"There is an axis for {name!r}, but no such parameter. {suggestion(name, names)}")
    if missing := [name for name in names if name not in axes]:
        raise InputError(f"A grid needs an axis for every parameter, but has none for {', '.join(map(repr, missing))}.")
    arrays = [as_floats(axes[name], f"The axis for {name!r}") for name in names]
    for name, axis in zip(names, arrays, strict=True):
        if axis.ndim != 1 or axis.size == 0 or not (np.abs(axis) < _LARGEST_VALUE).all():
            raise InputError(f"The axis for {name!r} must be a vector of finite numbers.")
        if ordered and (axis.size < 3 or (np.diff(axis) <= 0).any()):
            raise InputError(f"The axis for {name!r} must have 3 or more values, in increasing order.")
    if (n_cells := math.prod(map(len, arrays))) > MOST_CELLS:
        raise InputError(f"The grid has {n_cells:,} cells, and the limit is {MOST_CELLS:,}. Use shorter axes.")
    return arrays


def _mass_past_end(masses: Floats, widths: Floats, most_cells: float) -> float:
    """The mass beyond one end of an axis, if the density goes on falling as it does. The cells count from that end."""
    ratio = masses[0] * widths[1] / max(masses[1] * widths[0], _TINY)
    n_cells = ratio / (1 - ratio) if ratio < _LEVEL_RATIO else _LEVEL_CELLS
    return min(float(masses[0] * min(n_cells, most_cells)), 1.0)


@dataclass(frozen=True)
class _Grid:
    """A target's mass in each cell, taken from its density at the cell's middle."""

    target: Target
    place: Placement
    edges: list[Floats]
    """For each axis, the edges of its cells."""
    mass: Floats
    """It sums to 1."""
    log_total: float
    """The logarithm of what it summed to before."""

    @classmethod
    def evaluate(cls, target: Target, place: Placement, edges: list[Floats]) -> "_Grid":
        middles = [(each[1:] + each[:-1]) / 2 for each in edges]
        log_widths = [np.log(np.diff(each)) for each in edges]
        log_mass = np.empty([len(each) for each in middles])
        # A chunk holds each cell's indices, coordinates and point, and the target's own copy of that.
        for cells in blocks(log_mass.size, 4 * len(edges)):
            indices = np.unravel_index(np.arange(cells.start, cells.stop), log_mass.shape)
            points, log_jacobian = place(np.column_stack([each[at] for each, at in zip(middles, indices, strict=True)]))
            log_volume = sum(each[at] for each, at in zip(log_widths, indices, strict=True))
            log_mass.reshape(-1)[cells] = checked(target.log_density(points)) + log_jacobian + log_volume
        peak = float(log_mass.max())
        if peak == -math.inf:
            raise RouteError(Problem.of(ProblemKind.ZERO_ON_GRID))
        # This works in place, because the grid may be large.
        log_mass -= peak
        mass = np.exp(log_mass, out=log_mass)
        total = float(mass.sum())
        mass /= total
        return cls(target, place, edges, mass, peak + math.log(total))

    def marginal(self, axis: int) -> Floats:
        marginal: Floats = self.mass.sum(axis=tuple(other for other in range(self.mass.ndim) if other != axis))
        return marginal

    def mass_beyond(self, axis: int, floor: float = -math.inf) -> tuple[float, float]:
        """Estimates of the mass below an axis and above it. None lies below `floor`."""
        masses = self.marginal(axis)
        widths = np.diff(self.edges[axis])
        cells_to_floor = (self.edges[axis][0] - floor) / widths[0]
        return _mass_past_end(masses, widths, cells_to_floor), _mass_past_end(masses[::-1], widths[::-1], math.inf)

    def cell_width(self, axis: int) -> float:
        """A cell's width in conditional sds, which is the root of the log density's mean second difference."""
        lines = np.atleast_2d(np.moveaxis(self.mass, axis, -1))
        widths = np.diff(self.edges[axis])
        curvature = 0.0
        inner_mass = 0.0
        for chunk in blocks(len(lines), lines[0].size):
            mass = lines[chunk]
            log_density = np.log(np.maximum(mass / widths, _TINY))
            # A wall at the edge of the support is no sign of a coarse grid.
            is_inner = (mass[..., 2:] > 0) & (mass[..., :-2] > 0)
            weights = mass[..., 1:-1] * is_inner
            curvature += (np.diff(log_density, 2) * weights).sum()
            inner_mass += weights.sum()
        return math.sqrt(abs(curvature) / inner_mass) if inner_mass > _LEAST_INNER_MASS else math.inf

    def problems(self, names: list[str], floors: Floats, n_draws: int) -> tuple[Problem, ...]:
        """The edges that cut mass off, and the axes whose cells are too wide."""
        most_lost = min(_LOST_MASS_MULTIPLE / math.sqrt(ess_goal(n_draws)), _MOST_LOST_MASS)
        problems = []
        for axis, name in enumerate(names):
            for side, lost in zip(("lower", "upper"), self.mass_beyond(axis, floors[axis]), strict=True):
                if lost > most_lost:
                    problems.append(Problem.of(ProblemKind.MASS_CUT_OFF, share=lost, side=side, axis=name))
            if self.cell_width(axis) > _WIDEST_CELL:
                problems.append(Problem.of(ProblemKind.COARSE_GRID, axis=name))
        return tuple(problems)

    def draw(self, n_draws: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
        """Independent points, each placed at random within a cell, and their log densities."""
        with np.errstate(divide="ignore"):
            log_mass = np.log(self.mass.ravel())
        points = np.empty((0, len(self.edges)))
        log_density = np.empty(0)
        for _ in range(_MOST_REDRAWS):
            cells = _core.resample(log_mass, n_draws - len(points), False, rng.bit_generator.random_raw())
            indices = np.unravel_index(cells, self.mass.shape)
            jittered = [rng.uniform(edges[at], edges[at + 1]) for edges, at in zip(self.edges, indices, strict=True)]
            placed, log_jacobian = self.place(np.column_stack(jittered))
            values = checked(self.target.log_density(placed))
            # Jitter can step outside the support, where a cell straddles its edge.
            is_inside = values + log_jacobian > -math.inf
            points = np.vstack([points, placed[is_inside]])
            log_density = np.append(log_density, values[is_inside])
            if len(points) == n_draws:
                return points, log_density
        raise RouteError(Problem.of(ProblemKind.ZERO_IN_CELLS))

    def posterior(
        self, laplace: Gaussian, names: list[str], floors: Floats, n_draws: int, rng: np.random.Generator
    ) -> Posterior:
        points, log_density = self.draw(n_draws, rng)
        return Posterior(
            points,
            self.target.parameters(points),
            np.arange(n_draws, dtype=np.uint32),
            laplace,
            Diagnostics("grid", float(n_draws), self.problems(names, floors, n_draws)),
            Estimate(self.log_total, 0.0),
            log_density=log_density,
        )


def _edges_around(middles: Floats, floor: float) -> Floats:
    """The edges of cells that lie halfway between some values. The outer cells reach as far outwards as inwards."""
    inner = (middles[1:] + middles[:-1]) / 2
    lowest = max(2 * middles[0] - inner[0], floor)
    highest = 2 * middles[-1] - inner[-1]
    return np.concatenate([[lowest], inner, [highest]])


def on_given_axes(
    target: Target, laplace: Gaussian, axes: Axes, n_draws: int, rng: np.random.Generator, steps: list[Step]
) -> Posterior:
    """Draws from a grid on the user's axes. The posterior keeps the grid's density too."""
    middles = list(axes.values.values())
    edges = [_edges_around(each, floor) for each, floor in zip(middles, axes.floors, strict=True)]
    grid = _Grid.evaluate(target, axes.place, edges)
    steps.append(Step.of(StepKind.GIVEN_GRID, shape=" x ".join(map(str, grid.mass.shape))))
    posterior = grid.posterior(laplace, list(axes.values), axes.floors, n_draws, rng)
    volumes = math.prod(np.meshgrid(*map(np.diff, edges), indexing="ij", sparse=True))
    return replace(posterior, grid=GridMass(middles, grid.mass / volumes))


def _covering_grid(target: Target, place: Placement, dimension: int) -> _Grid:
    """A coarse grid in standard coordinates, grown until no mass is near its edges."""
    ranges = np.tile([-_FIRST_REACH, _FIRST_REACH], (dimension, 1))
    n_edges = _CELLS[dimension].coarse + 1
    for _ in range(_MOST_EXTENSIONS):
        grid = _Grid.evaluate(target, place, [np.linspace(low, high, n_edges) for low, high in ranges])
        is_cut = np.array([grid.mass_beyond(axis) for axis in range(dimension)]) > _NEGLIGIBLE_MASS
        if not is_cut.any():
            break
        ranges += is_cut * [-0.5, 0.5] * np.diff(ranges)
    return grid


def _fine_edges(coarse: _Grid, axis: int, n_cells: int) -> Floats:
    """Even edges over the coarse cells that hold an axis's mass, and one more of them at each end."""
    edges = coarse.edges[axis]
    first, last = np.searchsorted(coarse.marginal(axis).cumsum(), [_NEGLIGIBLE_MASS, 1 - _NEGLIGIBLE_MASS])
    return np.linspace(edges[max(first - 1, 0)], edges[min(last + 2, len(edges) - 1)], n_cells + 1)


def on_own_axes(
    target: Target, laplace: Gaussian, n_draws: int, rng: np.random.Generator, steps: list[Step]
) -> Posterior:
    """Draws from a grid that lies along the posterior's own directions, and finds its own ranges."""
    dimension = len(laplace.mean)
    if dimension not in _CELLS:
        raise InputError(
            f"A grid can find its own ranges for up to {max(_CELLS)} parameters, not {dimension}. Use method='auto'."
        )
    chart = Chart(laplace, target.skews / _BEND_DIVISOR, target.funnel)
    coarse = _covering_grid(target, chart.place, dimension)
    n_cells = _CELLS[dimension].fine
    steps.append(Step.of(StepKind.OWN_GRID, n_cells=n_cells**dimension))
    grid = _Grid.evaluate(target, chart.place, [_fine_edges(coarse, axis, n_cells) for axis in range(dimension)])
    names = [f"direction {axis + 1}" for axis in range(dimension)]
    return grid.posterior(laplace, names, np.full(dimension, -math.inf), n_draws, rng)
