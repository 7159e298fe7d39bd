"""The posterior on a grid, with draws jittered within their cells."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from reweigh import _core
from reweigh.arrays import Floats, blocks
from reweigh.errors import InputError, suggestion
from reweigh.inference.importance.target import Chart, RouteError, Target, checked
from reweigh.inference.posterior import Diagnostics, Estimate, Gaussian, GridMass, Posterior, ess_goal
from reweigh.weights import as_floats

MOST_CELLS = 100_000_000
# By the number of parameters: cells along each axis while looking for the ranges, and then in earnest.
_CELLS = {1: (200, 4000), 2: (50, 300), 3: (24, 80), 4: (14, 40)}
_NEGLIGIBLE_MASS = 1e-6
# A cell this wide, in conditional sds, adds 2% to the variance.
_WIDEST_CELL = 0.5

# From grid coordinates to the target's points, with the log Jacobian.
Placement = Callable[[Floats], tuple[Floats, Floats]]


@dataclass(frozen=True)
class Axes:
    """How a target's points follow from its named parameters, for a grid on the user's axes."""

    values: Mapping[str, Floats]
    place: Placement
    floors: Floats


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
        if axis.ndim != 1 or axis.size == 0 or not (np.abs(axis) < 1e100).all():
            raise InputError(f"The axis for {name!r} must be a vector of finite numbers.")
        if ordered and (axis.size < 3 or (np.diff(axis) <= 0).any()):
            raise InputError(f"The axis for {name!r} must have 3 or more values, in increasing order.")
    if (cells := math.prod(map(len, arrays))) > MOST_CELLS:
        raise InputError(f"The grid has {cells:,} cells, and the limit is {MOST_CELLS:,}. Use shorter axes.")
    return arrays


@dataclass(frozen=True)
class _Grid:
    edges: list[Floats]
    mass: Floats
    log_total: float

    @classmethod
    def evaluate(cls, target: Target, place: Placement, edges: list[Floats]) -> "_Grid":
        centres, widths = [(each[1:] + each[:-1]) / 2 for each in edges], [np.diff(each) for each in edges]
        log_mass = np.empty([len(each) for each in centres])
        for cells in blocks(log_mass.size, 4 * len(edges)):
            indices = np.unravel_index(np.arange(cells.start, cells.stop), log_mass.shape)
            points, log_jacobian = place(np.column_stack([each[at] for each, at in zip(centres, indices, strict=True)]))
            log_volume = sum(np.log(each)[at] for each, at in zip(widths, indices, strict=True))
            log_mass.reshape(-1)[cells] = checked(target.log_density(points)) + log_jacobian + log_volume
        if (peak := float(log_mass.max())) == -math.inf:
            raise RouteError("the density is zero on the whole grid")
        # In place, because the largest grid takes 800 MB.
        log_mass -= peak
        mass = np.exp(log_mass, out=log_mass)
        total = float(mass.sum())
        mass /= total
        return cls(edges, mass, peak + math.log(total))

    def marginal(self, axis: int) -> Floats:
        marginal: Floats = self.mass.sum(axis=tuple(other for other in range(self.mass.ndim) if other != axis))
        return marginal

    def mass_beyond(self, axis: int, floor: float = -math.inf) -> list[float]:
        """The mass below and above an axis, if the density goes on falling as it does. None lies below `floor`."""
        marginal, widths, beyond = self.marginal(axis), np.diff(self.edges[axis]), []
        for last, inner in ((0, 1), (-1, -2)):
            ratio = marginal[last] * widths[inner] / max(marginal[inner] * widths[last], 1e-300)
            cells = ratio / (1 - ratio) if ratio < 0.99 else 100.0
            room = (self.edges[axis][0] - floor) / widths[0] if last == 0 else math.inf
            beyond.append(min(float(marginal[last] * min(cells, room)), 1.0))
        return beyond

    def cell_width(self, axis: int) -> float:
        """In conditional sds: the root of the mean curvature of the log density from one cell to the next."""
        lines = np.atleast_2d(np.moveaxis(self.mass, axis, -1))
        widths = np.diff(self.edges[axis])
        curvature = 0.0
        total = 0.0
        for block in blocks(len(lines), lines[0].size):
            mass = lines[block]
            logs = np.log(np.maximum(mass / widths, 1e-300))
            # A wall at the edge of the support is no sign of a coarse grid.
            smooth = (mass[..., 2:] > 0) & (mass[..., :-2] > 0)
            weights = mass[..., 1:-1] * smooth
            curvature += (np.diff(logs, 2) * weights).sum()
            total += weights.sum()
        return math.sqrt(abs(curvature) / total) if total > 0.5 else math.inf


def _sample(
    grid: _Grid,
    target: Target,
    place: Placement,
    laplace: Gaussian,
    names: list[str],
    floors: Floats,
    n_draws: int,
    rng: np.random.Generator,
) -> Posterior:
    with np.errstate(divide="ignore"):
        log_mass = np.log(grid.mass.ravel())
    points, log_density = np.empty((0, len(names))), np.empty(0)
    # Jitter can step outside the support, where a cell straddles its edge. Such draws are replaced.
    for _ in range(20):
        cells = _core.resample(log_mass, n_draws - len(points), False, rng.bit_generator.random_raw())
        indices = np.unravel_index(cells, grid.mass.shape)
        jittered = [rng.uniform(edges[at], edges[at + 1]) for edges, at in zip(grid.edges, indices, strict=True)]
        placed, log_jacobian = place(np.column_stack(jittered))
        values = checked(target.log_density(placed))
        inside = values + log_jacobian > -math.inf
        points, log_density = np.vstack([points, placed[inside]]), np.append(log_density, values[inside])
        if len(points) == n_draws:
            break
    else:
        raise RouteError("the density is zero on most of each cell")
    problems, tolerance = [], min(0.15 / math.sqrt(ess_goal(n_draws)), 0.005)
    for axis, name in enumerate(names):
        for side, lost in zip(("lower", "upper"), grid.mass_beyond(axis, floors[axis]), strict=True):
            if lost > tolerance:
                problems.append(f"about {lost:.1%} of the mass is cut off at the {side} edge of {name}")
        if grid.cell_width(axis) > _WIDEST_CELL:
            problems.append(f"the grid is too coarse along {name}")
    diagnostics, sources = Diagnostics("grid", float(n_draws), tuple(problems)), np.arange(n_draws, dtype=np.uint32)
    return Posterior(
        points,
        target.parameters(points),
        sources,
        laplace,
        diagnostics,
        Estimate(grid.log_total, 0.0),
        log_density=log_density,
    )


def on_given_axes(
    target: Target,
    laplace: Gaussian,
    axes: Mapping[str, Floats],
    place: Placement,
    floors: Floats,
    n_draws: int,
    rng: np.random.Generator,
    steps: list[str],
) -> Posterior:
    """Each value on an axis is the middle of a cell. `floors` are the parameters' least values."""
    edges = []
    for axis, floor in zip(axes.values(), floors, strict=True):
        middles = (axis[1:] + axis[:-1]) / 2
        edges.append(np.concatenate([[max(2 * axis[0] - middles[0], floor)], middles, [2 * axis[-1] - middles[-1]]]))
    grid = _Grid.evaluate(target, place, edges)
    steps.append(f"Evaluated the posterior on the given {' x '.join(map(str, grid.mass.shape))} grid.")
    posterior = _sample(grid, target, place, laplace, list(axes), floors, n_draws, rng)
    volumes = math.prod(np.meshgrid(*map(np.diff, edges), indexing="ij", sparse=True))
    return replace(posterior, grid=GridMass(list(axes.values()), grid.mass / volumes))


def on_own_axes(
    target: Target, laplace: Gaussian, n_draws: int, rng: np.random.Generator, steps: list[str]
) -> Posterior:
    """The grid lies along the posterior's own directions, and grows until no mass is near its edges."""
    dimension, chart = len(laplace.mean), Chart(laplace, target.skews / 3, target.funnel)
    if dimension not in _CELLS:
        raise InputError(
            f"A grid can find its own ranges for up to {max(_CELLS)} parameters, not {dimension}. Use method='auto'."
        )
    ranges, (coarse, fine) = np.tile([-7.0, 7.0], (dimension, 1)), _CELLS[dimension]
    for _ in range(12):
        grid = _Grid.evaluate(target, chart.place, [np.linspace(low, high, coarse + 1) for low, high in ranges])
        is_cut = np.array([grid.mass_beyond(axis) for axis in range(dimension)]) > _NEGLIGIBLE_MASS
        if not is_cut.any():
            break
        ranges += is_cut * [-0.5, 0.5] * np.diff(ranges)
    edges = []
    for axis, coarse_edges in enumerate(grid.edges):
        first, last = np.searchsorted(grid.marginal(axis).cumsum(), [_NEGLIGIBLE_MASS, 1 - _NEGLIGIBLE_MASS])
        edges.append(np.linspace(coarse_edges[max(first - 1, 0)], coarse_edges[min(last + 2, coarse)], fine + 1))
    steps.append(f"Found the posterior's ranges, and evaluated it on {fine**dimension:,} cells.")
    names, floors = [f"direction {axis + 1}" for axis in range(dimension)], np.full(dimension, -math.inf)
    return _sample(
        _Grid.evaluate(target, chart.place, edges), target, chart.place, laplace, names, floors, n_draws, rng
    )
