"""Laplace's approximation over all effects and coefficients, which every route starts from."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress

import numpy as np

from reweigh import _core
from reweigh.arrays import Floats, Ints, Mask
from reweigh.caching import cached_property
from reweigh.inference.importance.funnel import Funnel
from reweigh.inference.importance.target import LogDensity
from reweigh.inference.mode import find_mode
from reweigh.inference.posterior import Gaussian
from reweigh.model import propriety
from reweigh.model.model import Model

_FIRST_SCALE_SD = 0.2
# NUTS keeps its draws of the effects, which is not worth more memory than this where quadrature would do.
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


class Latent:
    """The latent vector holds every effect and then the coefficients. The scales are the other parameters."""

    def __init__(self, model: Model, point: Floats | None = None, is_inside: Region | None = None) -> None:
        """Searches start from the model's own guess, or else from `point`. They keep to the region `is_inside`."""
        self._is_inside = is_inside
        self.model, self.kernel, size = model, _core.Latent(model.kernel), model.parameters.n_coefficients
        point = model.parameters.start() if point is None else point
        self.n_effects, self._scale_start = self.kernel.size - size, point[size:]
        covariance = None
        try:
            self.mode, covariance = self._first_mode(point[:size])
        finally:
            propriety.check_separation(model, covariance)
        self.covariance = covariance
        """Of the coefficients, at the scales where `mode` was last found."""
        self._mode_scales = self._scale_start

    def _first_mode(self, coefficients: Floats) -> tuple[Floats, Floats]:
        """Coefficients that large effects had balanced can be a hopeless start without them."""
        scales, effects = self._scale_start.tolist(), np.zeros(self.n_effects)
        centre = self.model.parameters.start()[self.model.parameters.coefficient_run]
        if self.n_effects and not np.array_equal(coefficients, centre):
            with suppress(ArithmeticError):
                return self.kernel.mode(scales, np.concatenate([effects, coefficients]))
            coefficients = centre
        return self.kernel.mode(scales, np.concatenate([effects, coefficients]))

    @property
    def point(self) -> Floats:
        """The coefficients' mode, and the scales at which it was found."""
        return np.concatenate([self.mode[self.n_effects :], self._mode_scales])

    def predictors(self) -> Floats:
        """Each row's linear predictor at the mode."""
        data, effects = self.model.data, self.effects(lambda positions: self.mode[positions])
        total: Floats = (
            data.main.offset + self.model.parameters.main.basis @ self.mode[self.n_effects :] @ data.main.design
        )
        for index, (factor, own) in enumerate(zip(data.terms, effects, strict=True)):
            basis = self.model.parameters.effect_basis(index)
            total += np.einsum("an,an->n", (basis @ own[..., 0].T)[:, factor.codes], factor.design)
        return total

    def row_log_likelihoods(self, shifts: Sequence[float] = (0,)) -> Floats:
        """Rows x shifts of the linear predictor from the mode."""
        return log_likelihoods(self.model, self.point, self.predictors()[:, None] + np.array(shifts))

    def can_hold_effects(self, n_draws: int) -> bool:
        return self.n_effects * n_draws <= _MOST_OPTIONAL_CELLS

    def confined(self, log_density: LogDensity) -> LogDensity:
        """The density that is zero outside this one's region."""
        if (is_inside := self._is_inside) is None:
            return log_density
        return lambda points: np.where(is_inside(points), log_density(points), -math.inf)

    def _joined(self, covariance: Floats, scales: Gaussian) -> Gaussian:
        size = len(covariance)
        root = np.zeros((size + len(scales.mean),) * 2)
        root[:size, :size], root[size:, size:] = _root(covariance), scales.root
        return Gaussian(np.concatenate([self.mode[self.n_effects :], scales.mean]), root)

    def _scale_guess(self) -> Gaussian:
        return Gaussian(self._scale_start, _FIRST_SCALE_SD * np.eye(len(self._scale_start)))

    def first_guess(self) -> Gaussian:
        """For all parameters. It is the exact normal approximation if there are no scales."""
        return self._joined(self.covariance, self._scale_guess())

    def log_density(self, scales: Floats) -> Floats:
        return self.kernel.log_density(np.ascontiguousarray(scales), self.mode)

    def _move_mode(self, scales: Floats) -> None:
        """Later searches start from here, which saves them Newton steps."""
        self.mode, self.covariance = self.kernel.mode(scales.tolist(), self.mode)
        self._mode_scales = scales

    @cached_property
    def scales(self) -> Gaussian:
        """The normal approximation to the scales' marginal posterior. It leaves `mode` at their mode."""
        guess = self._scale_guess()
        if len(guess.mean):
            guess = find_mode(self.log_density, guess, n_logs=len(guess.mean), on_arrival=self._move_mode)
            self._move_mode(guess.mean)
        return Gaussian(guess.mean, _root(guess.covariance))

    def approximation(self) -> Gaussian:
        """For all parameters, with the coefficients taken at the scales' mode."""
        scales = self.scales
        return self._joined(self.covariance, scales)

    def funnel(self, normal: Gaussian) -> Funnel:
        """About the mean of a normal approximation to all parameters."""
        spreads = np.sqrt(normal.covariance.diagonal()[self.model.parameters.n_coefficients :])
        return Funnel.measure(lambda scales: self.kernel.mode(scales.tolist(), self.mode)[1], normal.mean, spreads)

    def whitened(self, seed: int, scales: Gaussian | None = None) -> _core.Whitened:
        """`scales` replaces the normal approximation to the scales. Its root must be lower triangular."""
        scales = scales or self.scales
        funnel = self.funnel(self._joined(self.covariance, scales))
        normal = scales.mean.tolist(), scales.root.T.tolist()
        stretch = funnel.rotation.T.tolist(), funnel.shares.tolist()
        return self.kernel.whiten(normal, stretch, self.mode, seed)

    def points(self, rows: Floats) -> Floats:
        """The model's points, from rows that hold the latent vector and then the scales."""
        return np.ascontiguousarray(rows[:, self.n_effects :])

    def effects(self, take: Callable[[Ints], Floats]) -> list[Floats]:
        """For each factor, levels x width x draws. `take` gives the draws at some positions in the latent vector."""
        shapes = [(factor.n_levels, len(factor.columns)) for factor in self.model.data.terms]
        runs = (first + np.arange(math.prod(shapes[factor])) for factor, first in sorted(self.kernel.spans))
        return [take(run).reshape(*shape, -1) for run, shape in zip(runs, shapes, strict=True)]
