"""Proposals for importance sampling: mixtures of Student t distributions, in a chart's standard coordinates."""

import math
from dataclasses import dataclass

import numpy as np

from reweigh import _core
from reweigh.arrays import Floats
from reweigh.caching import cached_property

# This share of a defensive sample, or of a mixture, goes to a wider component. It bounds the weights where the rest is
# too narrow, and costs at most as much efficiency where it is not.
_DEFENSIVE_SHARE = 0.2
# How many times wider that component is: along a few directions of a single t, and in all directions of a mixture,
# where the same multiplier would waste far more.
_DEFENSIVE_SPREAD = 2.2
_MIXTURE_SPREAD = 1.3
# A mixture's components start narrower than the whole, so that they move apart.
_FIRST_COMPONENT_SPREAD = 0.7
# A proposal need not be the best fit, so EM stops long before it converges.
_EM_STEPS = 6
# A few thousand points fix a mixture as well as a proposal needs. Beyond this many, it is fitted to a sample of them.
_MOST_EM_POINTS = 8000
# EM ignores points with less than this share of an average weight, and drops components with less of the total.
_NEGLIGIBLE_SHARE = 1e-3
# Added to a divisor that may be zero.
_TINY = 1e-300


@dataclass(frozen=True)
class StudentT:
    mean: Floats
    root: Floats
    """A lower Cholesky root of the scale matrix."""
    df: float

    @classmethod
    def standard(cls, dimension: int, df: float) -> "StudentT":
        return cls(np.zeros(dimension), np.eye(dimension), df)

    @classmethod
    def matching(cls, points: Floats, weights: Floats, near: "StudentT", df: float) -> "StudentT":
        """Matches weighted moments, shrunk towards those of `near` by the share of the gap that is noise."""
        dimension = len(near.mean)
        standard = near.standardise(points)
        mean_gap = weights @ standard
        standard -= mean_gap
        covariance_gap = (standard.T * weights) @ standard - np.eye(dimension)

        # Noise alone gives each entry of a gap a variance of about 1 / ESS.
        noise = float(weights @ weights)
        n_entries = 0.5 * dimension * (dimension + 1)
        mean_share = max(0.0, 1 - dimension * noise / (float(mean_gap @ mean_gap) + _TINY))
        covariance_share = max(0.0, 1 - n_entries * noise / (float(np.vdot(covariance_gap, covariance_gap)) + _TINY))
        # This counts `near` as one effective point for each dimension, which keeps the matrix positive definite.
        covariance_share *= 1 / (1 + dimension * noise)

        # A t whose scale is the covariance would be wider than need be, and one that matches it would be too narrow.
        scale = (np.eye(dimension) + covariance_share * covariance_gap) * (1 - 1 / df)
        return cls(near.mean + near.root @ (mean_share * mean_gap), near.root @ np.linalg.cholesky(scale), df)

    @cached_property
    def _inverse_root(self) -> Floats:
        return np.linalg.inv(self.root).astype(np.float64, copy=False)

    def standardise(self, points: Floats) -> Floats:
        # NumPy is several times as fast along a long axis, so the result keeps each coordinate's values together.
        return (self._inverse_root @ (points - self.mean).T).T

    def log_density_at(self, squared_radius: Floats) -> Floats:
        """The log density of points whose standardised coordinates have these sums of squares."""
        dimension = len(self.mean)
        df = self.df
        constant = math.lgamma((df + dimension) / 2) - math.lgamma(df / 2) - dimension / 2 * math.log(df * math.pi)
        log_volume = float(np.log(self.root.diagonal()).sum())
        return constant - log_volume - (df + dimension) / 2 * np.log(1 + squared_radius / df)

    def log_density(self, points: Floats) -> Floats:
        standard = self.standardise(points)
        return self.log_density_at(np.einsum("nd,nd->n", standard, standard))

    def standard_draws(self, rng: np.random.Generator, size: int) -> Floats:
        """Standardised draws, as dimension x size."""
        return _core.student_draws(rng.bit_generator.random_raw(), self.df, len(self.mean), size)

    def sample(self, rng: np.random.Generator, size: int) -> tuple[Floats, Floats]:
        """Points, and their log densities."""
        standard = self.standard_draws(rng, size)
        return (self.root @ standard).T + self.mean, self.log_density_at(np.einsum("dn,dn->n", standard, standard))


def sample_defensively(
    single: StudentT, directions: Floats, rng: np.random.Generator, size: int
) -> tuple[Floats, Floats]:
    """Like `single.sample`, but some points spread further along the rows of `directions`.

    A scale's posterior often has a shoulder or a long tail that few points would reach. Weights there would be rare and
    large, so that a typical run would miss that mass, and its Pareto k would not tell.
    """
    basis = np.linalg.qr((directions @ single.root).T)[0].T
    standard = single.standard_draws(rng, size)
    along = basis @ standard
    squares_along = np.einsum("dn,dn->n", along, along)
    squares_across = np.einsum("dn,dn->n", standard, standard) - squares_along

    n_wide = rng.binomial(size, _DEFENSIVE_SHARE)
    standard[:, :n_wide] += basis.T @ along[:, :n_wide] * (_DEFENSIVE_SPREAD - 1)
    squares_along[:n_wide] *= _DEFENSIVE_SPREAD**2

    # Every point gets the density of the mixture of both components, whichever it came from.
    narrow = single.log_density_at(squares_across + squares_along)
    wide = single.log_density_at(squares_across + squares_along / _DEFENSIVE_SPREAD**2)
    wide_multiplier = _DEFENSIVE_SHARE / _DEFENSIVE_SPREAD ** len(basis)
    log_density = wide + np.log(wide_multiplier + (1 - _DEFENSIVE_SHARE) * np.exp(narrow - wide))
    return (single.root @ standard).T + single.mean, log_density


@dataclass(frozen=True)
class Mixture:
    components: list[StudentT]
    shares: Floats

    @classmethod
    def fitted(
        cls, points: Floats, weights: Floats, whole: StudentT, count: int, rng: np.random.Generator
    ) -> "Mixture":
        """Weighted EM from `count` random centres. `whole` covers the target, and keeps a share to be safe."""
        is_kept = weights > _NEGLIGIBLE_SHARE / len(weights)
        points = points[is_kept]
        weights = weights[is_kept] / weights[is_kept].sum()
        if len(points) > _MOST_EM_POINTS:
            # Picked by weight, so that the few heavy points, which the mixture is there to cover, stay among them.
            picks, copies = np.unique(rng.choice(len(points), _MOST_EM_POINTS // 2, p=weights), return_counts=True)
            points = points[picks]
            weights = copies / copies.sum()
        points = np.asfortranarray(points)
        centres = points[rng.choice(len(points), count, p=weights)]
        components = [StudentT(centre, _FIRST_COMPONENT_SPREAD * whole.root, whole.df) for centre in centres]
        mixture = cls(components, np.full(count, 1 / count))
        for _ in range(_EM_STEPS):
            mixture = mixture._after_em_step(points, weights)
        wide = StudentT(whole.mean, _MIXTURE_SPREAD * whole.root, whole.df)
        shares = (1 - _DEFENSIVE_SHARE) * mixture.shares / mixture.shares.sum()
        return cls([*mixture.components, wide], np.append(shares, _DEFENSIVE_SHARE))

    def _after_em_step(self, points: Floats, weights: Floats) -> "Mixture":
        """Shares each point's weight out among the components, and fits each component to what it got."""
        log_parts = self._log_parts(points)
        shared_out = np.exp(log_parts - log_parts.max(axis=0))
        shared_out *= weights / shared_out.sum(axis=0)
        components = []
        shares = []
        for component, own_weights in zip(self.components, shared_out, strict=True):
            share = own_weights.sum()
            if share > _NEGLIGIBLE_SHARE:
                components.append(StudentT.matching(points, own_weights / share, component, component.df))
                shares.append(share)
        return Mixture(components, np.array(shares))

    def _log_parts(self, points: Floats) -> Floats:
        """The logarithm of each component's share times its density, as components x points."""
        logs: Floats = np.array([each.log_density(points) for each in self.components]) + np.log(self.shares)[:, None]
        return logs

    def sample(self, rng: np.random.Generator, size: int) -> tuple[Floats, Floats]:
        """Points in random order, and their log densities."""
        counts = rng.multinomial(size, self.shares)
        by_component = [each.sample(rng, count)[0] for each, count in zip(self.components, counts, strict=True)]
        points = rng.permutation(np.vstack(by_component))
        log_parts = self._log_parts(points)
        peak = log_parts.max(axis=0)
        return points, peak + np.log(np.exp(log_parts - peak).sum(axis=0))
