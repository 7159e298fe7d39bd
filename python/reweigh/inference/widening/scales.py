"""Widening the default priors of scales, such as sds and the negative binomial's shape, where they overrule the data.

Under each such default, the power of the scale that acts like an sd is exponential. "The sd" below means that power.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from reweigh.arrays import Floats
from reweigh.inference.latent import Latent
from reweigh.inference.posterior import Gaussian
from reweigh.inference.widening.near_rows import is_stretched, near_weights
from reweigh.model.blocks import Covariance, Parameter
from reweigh.model.default_priors import PRIOR_MEAN_OVER_START, covariance_block
from reweigh.model.model import Model
from reweigh.model.priors import Exponential, InverseRootExponential, Priors
from reweigh.model.propriety import n_pinned_levels

# In multiples of its mean: where the tail of an exponential prior begins. It holds 14% of the mass.
_TAIL = 2.0
# The data are clear about an sd if its logarithm has at most this posterior sd.
_CLEAR_SPREAD = 0.35
# That takes this many levels, since n of them leave a spread of about 1 / sqrt(2 (n - 1)).
_LEAST_PINNED_LEVELS = 5
# In posterior sds: how far a default may move a scale. A lower bar would also take away the restraint that keeps an sd
# of few levels believable.
_MOST_PULL = 0.25
# How far it moves the scale once widened. It is well below the limit, since it rests on a normal approximation.
_WIDENED_PULL = 0.1
# The first look is taken under the prior, which hides a part of its own effect. So its bars are this much lower.
_FIRST_LOOK_SHARE = 0.8
# The defaults are made this many times as wide to see the likelihood alone. Flat ones could leave it without a mode.
_FREEDOM = 100.0
# An exponential is cut off here, far beyond any tail, so that it cannot overflow.
_LARGEST_EXPONENT = 100


@dataclass(frozen=True)
class _Default:
    """One scale's default prior. Its methods take a normal approximation to the posterior of all parameters."""

    scale: Parameter
    prior: Exponential | InverseRootExponential

    def widened(self, multiplier: float) -> Exponential | InverseRootExponential:
        return replace(self.prior, rate=self.prior.rate / multiplier)

    def reach(self, normal: Gaussian) -> float:
        """The sd at the mode, in multiples of the prior's mean."""
        log_sd = self.scale.sd_power * normal.mean[self.scale.position]
        return self.prior.rate * math.exp(min(log_sd, _LARGEST_EXPONENT))

    def spread(self, normal: Gaussian) -> float:
        """The posterior sd of the sd's logarithm."""
        return abs(self.scale.sd_power) * float(np.linalg.norm(normal.root[self.scale.position]))

    def pull(self, normal: Gaussian) -> float:
        """How far the prior moves the scale, in posterior sds. The reach is its log density's slope in the log sd."""
        return self.reach(normal) * self.spread(normal)

    def is_strained(self, normal: Gaussian, share: float = 1.0) -> bool:
        """Whether the scale is in the prior's tail, and the prior moves it.

        `share` lowers the bars for a posterior whose reach and spread may each be only that share of the likelihood's.
        """
        return self.reach(normal) > share * _TAIL and self.pull(normal) > share**2 * _MOST_PULL


def may_overrule_scales(model: Model, normal: Gaussian) -> bool:
    """Whether some default needs a closer look, judging by a normal approximation to the posterior. Most do not."""
    return any(
        default.is_strained(normal, _FIRST_LOOK_SHARE) and _has_a_peak(model, default.scale)
        for default in _defaults(model)
    )


def widen_scales(model: Model, normal: Gaussian) -> Model:
    """The model with wider defaults, or the very one that was given if they can stay.

    `normal` is a normal approximation to its posterior.
    """
    if not may_overrule_scales(model, normal):
        return model
    defaults = list(_defaults(model))
    freed = model.with_priors({default.scale.name: default.widened(_FREEDOM) for default in defaults})
    likelihood = Latent.of(freed, normal.mean).at_peak().normal()
    changes = {}
    for default in defaults:
        is_clear = default.spread(likelihood) < _CLEAR_SPREAD
        if is_clear and default.is_strained(likelihood) and _has_a_peak(model, default.scale):
            changes[default.scale.name] = default.widened(default.pull(likelihood) / _WIDENED_PULL)
    return model.with_priors(changes) if changes else model


def _defaults(model: Model) -> Iterator[_Default]:
    """The default priors that can widen. Those of correlations cannot."""
    for scale in model.parameters.scales:
        if scale.name in model.parameters.defaults and isinstance(scale.prior, Exponential | InverseRootExponential):
            yield _Default(scale, scale.prior)


def _has_a_peak(model: Model, scale: Parameter) -> bool:
    """Whether the scale's likelihood really has a peak.

    Where nearly every level has all events or none, Laplace's method finds one that is not there.
    """
    block = scale.block
    if not isinstance(block, Covariance):
        return True
    term = model.data.terms[block.term]
    column = block.basis[:, scale.member] @ term.design[block.columns]
    return n_pinned_levels(model.data, term, column) >= _LEAST_PINNED_LEVELS


def without_far_rows(latent: Latent, priors: Priors) -> Model:
    """The model whose defaults for the groups' slopes are stated for the near rows, if far rows had set their units.

    Otherwise it is the latent's own model. `priors` are those that the user stated.
    """
    model = latent.model
    blocks = model.parameters.covariances
    if model.data.family.is_quadratic or not any(_has_default_slopes(model, block) for block in blocks):
        return model
    near = near_weights(latent)
    if near is None:
        return model
    restated = [_for_near_rows(model, block, near, priors) for block in blocks]
    if all(new is old for new, old in zip(restated, blocks, strict=True)):
        return model
    return Model(model.data, replace(model.parameters, covariances=restated))


def _has_default_slopes(model: Model, block: Covariance) -> bool:
    columns = model.data.terms[block.term].columns[block.columns]
    slopes = [name for name, column in zip(block.sd_names, columns, strict=True) if column != "Intercept"]
    return any(name in model.parameters.defaults for name in slopes)


def _for_near_rows(model: Model, block: Covariance, near: Floats, priors: Priors) -> Covariance:
    """The block with its defaults stated for the near rows, or the very one that was given if that changes nothing."""
    term = model.data.terms[block.term]
    # Which rows are near, and the unit, are known for the main predictor alone.
    if not term.is_on_main:
        return block
    unit = model.parameters.unit
    # The first guess at each sd is the same share of its default's mean. So this puts each column in the units that
    # its default is stated for.
    first_moves = np.exp(block.start)[:, None] * (block.basis.T @ term.design[block.columns])
    if not is_stretched(first_moves / (unit / PRIOR_MEAN_OVER_START), near):
        return block
    restated = covariance_block(model.data, block.term, block.columns, near, priors, unit)
    is_same = restated.sd_priors == block.sd_priors and np.array_equal(restated.basis, block.basis)
    return block if is_same else restated
