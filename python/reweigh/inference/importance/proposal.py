"""Proposals for importance sampling: mixtures of Student t distributions, in a chart's standard coordinates."""

import math
from dataclasses import dataclass

import numpy as np

from reweigh.arrays import Floats
from reweigh.caching import cached_property

_EM_STEPS = 6
_DEFENSIVE_SHARE, _DEFENSIVE_SPREAD = 0.2, 2.2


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
        dimension, noise = len(near.mean), float(weights @ weights)
        standard = near.standardise(points)
        mean = weights @ standard
        standard -= mean
        gap = (standard.T * weights) @ standard - np.eye(dimension)
        trust = 1 / (1 + dimension * noise)
        keep_mean = max(0.0, 1 - dimension * noise / (float(mean @ mean) + 1e-300))
        keep_gap = trust * max(0.0, 1 - 0.5 * dimension * (dimension + 1) * noise / (float(np.vdot(gap, gap)) + 1e-300))
        # A t whose scale is the covariance would be wider than need be, and one that matches it would be too narrow.
        scale = (np.eye(dimension) + keep_gap * gap) * (1 - 1 / df)
        return cls(near.mean + near.root @ (keep_mean * mean), near.root @ np.linalg.cholesky(scale), df)

    @cached_property
    def _inverse_root(self) -> Floats:
        return np.linalg.inv(self.root).astype(np.float64, copy=False)

    def standardise(self, points: Floats) -> Floats:
        return (points - self.mean) @ self._inverse_root.T

    def log_density_at(self, squared_radius: Floats) -> Floats:
        dimension, df = len(self.mean), self.df
        constant = math.lgamma((df + dimension) / 2) - math.lgamma(df / 2) - dimension / 2 * math.log(df * math.pi)
        return (
            constant - float(np.log(self.root.diagonal()).sum()) - (df + dimension) / 2 * np.log1p(squared_radius / df)
        )

    def log_density(self, points: Floats) -> Floats:
        standard = self.standardise(points)
        return self.log_density_at(np.einsum("nd,nd->n", standard, standard))

    def standard_draws(self, rng: np.random.Generator, size: int) -> Floats:
        """Dimension x size."""
        return rng.standard_normal((len(self.mean), size)) * np.sqrt(self.df / rng.chisquare(self.df, size))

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
    along, n_wide = basis @ standard, rng.binomial(size, _DEFENSIVE_SHARE)
    squares = np.einsum("dn,dn->n", along, along)
    rest = np.einsum("dn,dn->n", standard, standard) - squares
    standard[:, :n_wide] += basis.T @ along[:, :n_wide] * (_DEFENSIVE_SPREAD - 1)
    squares[:n_wide] *= _DEFENSIVE_SPREAD**2
    narrow, wide = single.log_density_at(rest + squares), single.log_density_at(rest + squares / _DEFENSIVE_SPREAD**2)
    wide_share = _DEFENSIVE_SHARE / _DEFENSIVE_SPREAD ** len(basis)
    log_density = wide + np.log(wide_share + (1 - _DEFENSIVE_SHARE) * np.exp(narrow - wide))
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
        kept = weights > 1e-3 / len(weights)
        points, weights = points[kept], weights[kept] / weights[kept].sum()
        centres = points[rng.choice(len(points), count, p=weights)]
        mixture = cls([StudentT(centre, 0.7 * whole.root, whole.df) for centre in centres], np.full(count, 1 / count))
        for _ in range(_EM_STEPS):
            logs = mixture._log_parts(points)
            owned = np.exp(logs - logs.max(axis=0))
            owned *= weights / owned.sum(axis=0)
            pairs = [(each, own) for each, own in zip(mixture.components, owned, strict=True) if own.sum() > 1e-3]
            components = [StudentT.matching(points, own / own.sum(), each, whole.df) for each, own in pairs]
            mixture = cls(components, np.array([own.sum() for _, own in pairs]))
        wide = StudentT(whole.mean, 1.3 * whole.root, whole.df)
        return cls([*mixture.components, wide], np.append(0.8 * mixture.shares / mixture.shares.sum(), 0.2))

    def _log_parts(self, points: Floats) -> Floats:
        logs: Floats = np.array([each.log_density(points) for each in self.components]) + np.log(self.shares)[:, None]
        return logs

    def sample(self, rng: np.random.Generator, size: int) -> tuple[Floats, Floats]:
        counts = rng.multinomial(size, self.shares)
        points = rng.permutation(
            np.vstack([each.sample(rng, count)[0] for each, count in zip(self.components, counts, strict=True)])
        )
        logs = self._log_parts(points)
        peak = logs.max(axis=0)
        return points, peak + np.log(np.exp(logs - peak).sum(axis=0))
