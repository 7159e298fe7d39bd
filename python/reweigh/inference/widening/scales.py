"""Widening the default priors of sds and of the negative binomial's shape, where they would overrule the data."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from reweigh.inference.latent import Latent
from reweigh.inference.posterior import Gaussian
from reweigh.inference.walls import is_stretched, near_weights
from reweigh.model.default_priors import block_prior
from reweigh.model.model import Model
from reweigh.model.priors import Exponential, InverseRootExponential, Priors
from reweigh.model.propriety import n_pinned_levels

# In multiples of its mean: where the tail of an exponential prior begins.
_TAIL = 2.0
# The data are clear about a scale if its logarithm has at most this sd, which takes about five levels.
_CLEAR_SPREAD = 0.35
_LEAST_PINNED_LEVELS = 5
# In posterior sds: how far the prior may move a scale, and how far it does once widened.
_MOST_PULL = 0.25
_WIDENED_PULL = 0.1
# The first look is taken under the prior, which hides a part of its own effect.
_SCREEN = 0.8
# The factor by which the defaults are widened to see the likelihood alone.
_FREEDOM = 100.0


@dataclass(frozen=True)
class _Default:
    """A prior under which exp(power * coordinate) is exponential."""

    position: int
    prior: Exponential | InverseRootExponential

    @property
    def power(self) -> float:
        return 1.0 if isinstance(self.prior, Exponential) else -0.5

    def widened(self, factor: float) -> Exponential | InverseRootExponential:
        return replace(self.prior, rate=self.prior.rate / factor)

    def reach(self, normal: Gaussian) -> float:
        """The scale's mode, in multiples of the prior's mean."""
        return self.prior.rate * math.exp(min(self.power * normal.mean[self.position], 100))

    def spread(self, normal: Gaussian) -> float:
        return abs(self.power) * float(np.linalg.norm(normal.root[self.position]))

    def is_strained(self, normal: Gaussian, share: float = 1.0) -> bool:
        """Whether the scale is in the prior's tail, and the prior moves it. `share` lowers both bars."""
        reach = self.reach(normal)
        return reach > share * _TAIL and reach * self.spread(normal) > share**2 * _MOST_PULL


def _defaults(model: Model) -> Iterator[_Default]:
    for position, prior in model.single_priors().items():
        if isinstance(prior, Exponential | InverseRootExponential) and model.names[position] in model.prior.defaults:
            yield _Default(position, prior)


def _has_a_peak(model: Model, position: int) -> bool:
    """Where nearly every level has all events or none, Laplace's method finds a peak that the likelihood lacks."""
    for index, columns, prior, coordinates in model.blocks():
        if coordinates.start <= position < coordinates.stop:
            factor = model.data.factors[index]
            column = prior.basis[:, position - coordinates.start] @ factor.design[columns]
            return n_pinned_levels(model.data, factor, column) >= _LEAST_PINNED_LEVELS
    return True


def may_overrule_scales(model: Model, normal: Gaussian) -> bool:
    """A quick look at a normal approximation to the posterior. It clears the defaults of most fits."""
    return any(each.is_strained(normal, _SCREEN) and _has_a_peak(model, each.position) for each in _defaults(model))


def widen_scales(model: Model, near: Gaussian) -> Model:
    """The model that was given, if its defaults can stay. `near` is a normal approximation to its posterior."""
    if not may_overrule_scales(model, near):
        return model
    defaults = list(_defaults(model))
    freed = Latent(model.with_priors({each.position: each.widened(_FREEDOM) for each in defaults}), near.mean)
    normal = freed.approximation()
    changes = {
        each.position: each.widened(each.reach(normal) * each.spread(normal) / _WIDENED_PULL)
        for each in defaults
        if each.is_strained(normal) and each.spread(normal) < _CLEAR_SPREAD and _has_a_peak(model, each.position)
    }
    return model.with_priors(changes) if changes else model


def _has_default_slopes(model: Model) -> bool:
    slopes = (f"sd({name})" for factor in model.data.factors for name in factor.effect_names if name != factor.name)
    return not set(slopes).isdisjoint(model.prior.defaults)


def without_far_rows(latent: Latent, priors: Priors) -> Model:
    """States the defaults of the groups' slopes for the rows that inform them, if other rows had set their units."""
    model = latent.model
    if model.data.family.is_normal or not _has_default_slopes(model):
        return model
    if (weights := near_weights(latent)) is None:
        return model
    blocks, is_changed = [list(factor) for factor in model.prior.blocks], False
    for index, columns, prior, _ in model.blocks():
        factor = model.data.factors[index]
        moves = np.exp(prior.start)[:, None] * (prior.basis.T @ factor.design[columns]) / (model.prior.unit / 3)
        if is_stretched(moves, weights):
            narrow = block_prior(factor, columns, weights, priors, model.prior.unit)[0]
            if not (narrow.sds == prior.sds and np.array_equal(narrow.basis, prior.basis)):
                blocks[index][factor.blocks.index(columns)], is_changed = narrow, True
    return Model(model.data, replace(model.prior, blocks=blocks)) if is_changed else model
