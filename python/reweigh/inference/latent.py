"""Laplace's approximation over all effects and coefficients, which every route starts from."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from reweigh import _core
from reweigh.arrays import Floats, Ints, Mask
from reweigh.caching import cached_property
from reweigh.inference.importance.funnel import Funnel
from reweigh.inference.importance.target import LogDensity
from reweigh.inference.mode import Search
from reweigh.inference.posterior import Gaussian
from reweigh.model import propriety
from reweigh.model.model import Model

# The sd that a scale's coordinate is taken to have before any search. It only sets the first finite differences.
_FIRST_SCALE_SD = 0.2
# NUTS keeps its draws of the effects, which is not worth more than 400 MB where quadrature would do.
_MOST_OPTIONAL_CELLS = 50_000_000

# Tells which points lie in a part of the space. It reads their last coordinates, so the scales alone may do.
Region = Callable[[Floats], Mask]


def _root(covariance: Floats) -> Floats:
    try:
        return np.linalg.cholesky(covariance).astype(np.float64, copy=False)
    except np.linalg.LinAlgError as error:
        raise ArithmeticError("the coefficients' covariance is singular to working precision") from error


def log_likelihoods(model: Model, point: Floats, predictors: Floats) -> Floats:
    """Overwrites rows x alternative predictors with their log likelihoods, under a point's auxiliary parameters."""
    auxiliary = np.tile(model.scale_values(point[None]).auxiliary.T, (predictors.shape[1], 1))
    _core.row_log_likelihoods(model.data.family.kernel, model.data.observations, auxiliary, predictors)
    return predictors


def _first_mode(model: Model, kernel: _core.Latent, point: Floats) -> tuple[Floats, Floats]:
    """The latent vector's mode and the coefficients' covariance at a point's scales, searched for from zero effects."""
    parameters = model.parameters
    scales = point[parameters.scale_run].tolist()
    effects = np.zeros(kernel.size - parameters.n_coefficients)
    coefficients = point[parameters.coefficient_run]
    own_guess = parameters.start()[parameters.coefficient_run]
    if len(effects) and not np.array_equal(coefficients, own_guess):
        with suppress(ArithmeticError):
            return kernel.mode(scales, np.concatenate([effects, coefficients]))
        # Coefficients that large effects had balanced can be a hopeless start without them.
        coefficients = own_guess
    return kernel.mode(scales, np.concatenate([effects, coefficients]))


@dataclass(frozen=True, eq=False)
class Latent:
    """The normal approximation to the latent vector at one value of the scales.

    The latent vector holds every effect, and then the coefficients of all predictors. Whatever is computed at other
    scales starts its Newton steps from `mode`, so it is cheapest near these.
    """

    model: Model
    kernel: _core.Latent
    scales: Gaussian
    """Its mean is that value. At the peak it approximates their marginal posterior, and elsewhere it is a guess."""
    mode: Floats
    """Of the latent vector."""
    covariance: Floats
    """Of the coefficients."""
    is_at_peak: bool
    is_inside: Region | None
    """The region that `confined` keeps a density to."""

    @classmethod
    def of(cls, model: Model, point: Floats | None = None, is_inside: Region | None = None) -> "Latent":
        """At the scales of `point`, or else at the model's own guess."""
        parameters = model.parameters
        kernel = _core.Latent(model.kernel)
        if point is None:
            point = parameters.start()
        try:
            mode, covariance = _first_mode(model, kernel, point)
        except ArithmeticError:
            propriety.check_separation(model, None)
            raise
        main = parameters.run_of(parameters.main)
        propriety.check_separation(model, covariance[main, main])
        scales = point[parameters.scale_run]
        guess = Gaussian(scales, _FIRST_SCALE_SD * np.eye(len(scales)))
        return cls(model, kernel, guess, mode, covariance, is_at_peak=len(scales) == 0, is_inside=is_inside)

    def at_peak(self) -> "Latent":
        """At the mode of the scales' marginal posterior that a search from here finds. The search runs only once."""
        return self if self.is_at_peak else self._peak

    @cached_property
    def _peak(self) -> "Latent":
        latent = self
        search = Search.start(self.scales, n_logs=len(self.scales.mean))
        search = search.step(latent.log_density)
        while not search.is_over:
            # Following the search saves Newton steps at each of the points around it.
            if not np.array_equal(search.point, latent.scales.mean):
                latent = latent._moved(Gaussian(search.point, search.root), is_at_peak=False)
            search = search.step(latent.log_density)
        return latent._moved(Gaussian(search.point, _root(search.root @ search.root.T)), is_at_peak=True)

    def _moved(self, scales: Gaussian, *, is_at_peak: bool) -> "Latent":
        mode, covariance = self.kernel.mode(scales.mean.tolist(), self.mode)
        return Latent(self.model, self.kernel, scales, mode, covariance, is_at_peak, self.is_inside)

    @property
    def n_effects(self) -> int:
        return len(self.mode) - self.model.parameters.n_coefficients

    @property
    def point(self) -> Floats:
        """The coefficients' mode, and the scales at which it was found."""
        return self._joined_mean(self.scales)

    def normal(self) -> Gaussian:
        """A normal approximation to all parameters, in which the coefficients are independent of the scales."""
        return self._joined(self.scales)

    def _joined_mean(self, scales: Gaussian) -> Floats:
        return np.concatenate([self.mode[self.n_effects :], scales.mean])

    def _joined(self, scales: Gaussian) -> Gaussian:
        parameters = self.model.parameters
        mean = self._joined_mean(scales)
        root = np.zeros((len(mean), len(mean)))
        root[parameters.coefficient_run, parameters.coefficient_run] = _root(self.covariance)
        root[parameters.scale_run, parameters.scale_run] = scales.root
        return Gaussian(mean, root)

    def predictors(self) -> Floats:
        """Each row's main predictor at the mode."""
        data = self.model.data
        parameters = self.model.parameters
        coefficients = parameters.main.basis @ self.point[parameters.run_of(parameters.main)]
        eta: Floats = data.main.offset + coefficients @ data.main.design
        effects = self.effects(lambda positions: self.mode[positions])
        for index, term in enumerate(data.terms):
            if term.is_on_main:
                by_level = parameters.effect_basis(index) @ effects[index][..., 0].T
                eta += np.einsum("an,an->n", by_level[:, term.codes], term.design)
        return eta

    def row_log_likelihoods(self, shifts: Sequence[float] = (0,)) -> Floats:
        """The log likelihoods, as rows x shifts of the main predictor from the mode."""
        return log_likelihoods(self.model, self.point, self.predictors()[:, None] + np.array(shifts))

    def can_hold_effects(self, n_draws: int) -> bool:
        """Whether keeping draws of the effects is worth its memory, where there is another way."""
        return self.n_effects * n_draws <= _MOST_OPTIONAL_CELLS

    def confined(self, log_density: LogDensity) -> LogDensity:
        """The same density inside this one's region, and zero outside it."""
        is_inside = self.is_inside
        if is_inside is None:
            return log_density
        return lambda points: np.where(is_inside(points), log_density(points), -math.inf)

    def log_density(self, scales: Floats) -> Floats:
        """The scales' marginal log posterior density by Laplace's method, at points x scales."""
        return self.kernel.log_density(np.ascontiguousarray(scales), self.mode)

    def funnel(self, normal: Gaussian) -> Funnel:
        """About the mean of a normal approximation to all parameters."""
        spreads = np.sqrt(normal.covariance.diagonal()[self.model.parameters.scale_run])
        return Funnel.measure(lambda scales: self.kernel.mode(scales.tolist(), self.mode)[1], normal.mean, spreads)

    def whitened(self, seed: int, scales: Gaussian | None = None) -> _core.Whitened:
        """The joint density in the coordinates that NUTS moves in. They fit best when this is at the peak.

        `scales` replaces this one's normal approximation to the scales. Its root must be lower triangular.
        """
        scales = scales or self.scales
        funnel = self.funnel(self._joined(scales))
        normal = scales.mean.tolist(), scales.root.T.tolist()
        stretch = funnel.rotation.T.tolist(), funnel.shares.tolist()
        return self.kernel.whiten(normal, stretch, self.mode, seed)

    def points(self, rows: Floats) -> Floats:
        """The model's points, from rows that hold the latent vector and then the scales."""
        return np.ascontiguousarray(rows[:, self.n_effects :])

    @property
    def point_positions(self) -> Ints:
        """Where the model's point lies in such a row."""
        return self.n_effects + np.arange(len(self.model.names))

    def effects(self, take: Callable[[Ints], Floats]) -> list[Floats]:
        """Each term's effects, as levels x width x draws. `take` gives the draws at positions in the latent vector."""
        firsts = dict(self.kernel.spans)
        effects = []
        for index, term in enumerate(self.model.data.terms):
            positions = firsts[index] + np.arange(term.n_levels * term.width)
            effects.append(take(positions).reshape(term.n_levels, term.width, -1))
        return effects
