"""Widening the default priors of sds and of the negative binomial's shape, where they would overrule the data."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from reweigh.inference.latent import Latent
from reweigh.inference.posterior import Gaussian
from reweigh.inference.walls import is_stretched, near_weights
from reweigh.model.blocks import Covariance, Parameter
from reweigh.model.default_priors import covariance_block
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
    """A prior under which a scale's `sd_power` is exponential."""

    scale: Parameter
    prior: Exponential | InverseRootExponential

    def widened(self, factor: float) -> Exponential | InverseRootExponential:
        return replace(self.prior, rate=self.prior.rate / factor)

    def reach(self, normal: Gaussian) -> float:
        """The scale's mode, in multiples of the prior's mean."""
        return self.prior.rate * math.exp(min(self.scale.sd_power * normal.mean[self.scale.position], 100))

    def spread(self, normal: Gaussian) -> float:
        return abs(self.scale.sd_power) * float(np.linalg.norm(normal.root[self.scale.position]))

    def is_strained(self, normal: Gaussian, share: float = 1.0) -> bool:
        """Whether the scale is in the prior's tail, and the prior moves it. `share` lowers both bars."""
        reach = self.reach(normal)
        return reach > share * _TAIL and reach * self.spread(normal) > share**2 * _MOST_PULL


def _defaults(model: Model) -> Iterator[_Default]:
    for scale in model.parameters.scales:
        if isinstance(scale.prior, Exponential | InverseRootExponential) and scale.name in model.parameters.defaults:
            yield _Default(scale, scale.prior)


def _has_a_peak(model: Model, scale: Parameter) -> bool:
    """Where nearly every level has all events or none, Laplace's method finds a peak that the likelihood lacks."""
    if not isinstance(block := scale.block, Covariance):
        return True
    term = model.data.terms[block.term]
    column = block.basis[:, scale.member] @ term.design[block.columns]
    return n_pinned_levels(model.data, term, column) >= _LEAST_PINNED_LEVELS


def may_overrule_scales(model: Model, normal: Gaussian) -> bool:
    """A quick look at a normal approximation to the posterior. It clears the defaults of most fits."""
    return any(each.is_strained(normal, _SCREEN) and _has_a_peak(model, each.scale) for each in _defaults(model))


def widen_scales(model: Model, near: Gaussian) -> Model:
    """The model that was given, if its defaults can stay. `near` is a normal approximation to its posterior."""
    if not may_overrule_scales(model, near):
        return model
    defaults = list(_defaults(model))
    freed = Latent.of(model.with_priors({each.scale.name: each.widened(_FREEDOM) for each in defaults}), near.mean)
    normal = freed.at_peak().normal()
    changes = {
        each.scale.name: each.widened(each.reach(normal) * each.spread(normal) / _WIDENED_PULL)
        for each in defaults
        if each.is_strained(normal) and each.spread(normal) < _CLEAR_SPREAD and _has_a_peak(model, each.scale)
    }
    return model.with_priors(changes) if changes else model


def _has_default_slopes(model: Model) -> bool:
    for block in model.parameters.covariances:
        columns = model.data.terms[block.term].columns[block.columns]
        for name, column in zip(block.sd_names, columns, strict=True):
            if column != "Intercept" and name in model.parameters.defaults:
                return True
    return False


def without_far_rows(latent: Latent, priors: Priors) -> Model:
    """States the defaults of the groups' slopes for the rows that inform them, if other rows had set their units."""
    model = latent.model
    if model.data.family.is_quadratic or not _has_default_slopes(model):
        return model
    if (weights := near_weights(latent)) is None:
        return model
    unit = model.parameters.unit
    blocks, is_changed = list(model.parameters.covariances), False
    for at, block in enumerate(blocks):
        design = model.data.terms[block.term].design[block.columns]
        moves = np.exp(block.start)[:, None] * (block.basis.T @ design) / (unit / 3)
        if is_stretched(moves, weights):
            narrow = covariance_block(model.data, block.term, block.columns, weights, priors, unit)
            if not (narrow.sd_priors == block.sd_priors and np.array_equal(narrow.basis, block.basis)):
                blocks[at], is_changed = narrow, True
    return Model(model.data, replace(model.parameters, covariances=blocks)) if is_changed else model
