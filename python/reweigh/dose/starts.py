"""First guesses at one assay's posterior, from which importance sampling starts.

The numbers in a guess only set how soon the proposal passes its checks. No answer depends on them.
"""

import math
from dataclasses import replace
from enum import StrEnum
from typing import NamedTuple

import numpy as np

from reweigh import _core
from reweigh.arrays import Floats, Mask
from reweigh.dose.assay import Assay
from reweigh.dose.coordinates import Coordinates
from reweigh.dose.model import Names, logit_guess
from reweigh.dose.prior import MORTALITY, POSITION
from reweigh.inference.posterior import Gaussian
from reweigh.model.model import Model

# For the moderate sds of most assays, this many quadrature nodes pass their check.
FIRST_NODES = 4
# In the link's unit: an sd that is too small to move the curve's mode.
_SLIGHT_SD = 0.01
# One that outweighs the binomial error of rows with many subjects.
_MODERATE_SD = 0.2
# With more subjects a row than this, Newton's first steps can throw a mortality or a ceiling far out of range. And if
# such rows scatter, the curve without scatter is far too narrow a guess.
_MANY_TRIALS = 500
# So those steps start from the mode of the same shares among this many subjects a row.
_TEMPERED_TRIALS = 100
# The scatters at which the density is tried: both signs, from next to none to an sd of 16 times the prior's scale.
_TRIAL_SCATTERS = np.outer([-1, 1], np.geomspace(0.01, 3.5, 16)).ravel()
# More would gather the model without row effects into a spike at a scatter of 0.
_MOST_SQUEEZE = 5
# A trial can find a scatter's sd too small, so it is at least this share of its mean.
_LEAST_SCATTER_SD = 0.05
# A proposal that is a little too wide costs less than one that is too narrow.
_CURVE_MARGIN = 1.07
_LOGIT_MARGIN = 1.2
# The posterior leans towards steep curves. Its mean lies beyond its mode by this multiple of the steepness's variance.
_LEAN = 1.3


class Origin(StrEnum):
    """Where a guess comes from."""

    MODE = "the start at the mode"
    SCATTERED_MODE = "the start at the mode with scatter"
    PRIOR = "the start from the prior"
    LARGE_SD = "the start at a large sd"


class Start(NamedTuple):
    coordinates: Coordinates
    guess: Gaussian


class _Spread(NamedTuple):
    """A guess at one coordinate."""

    mean: float
    sd: float


def _tempered(model: Model) -> Model:
    """The same shares among fewer subjects."""
    observations = model.data.observations
    share = _TEMPERED_TRIALS / observations.trials.max()
    fewer = replace(observations, response=share * observations.response, trials=share * observations.trials)
    return Model(replace(model.data, observations=fewer), model.parameters)


def _mode(model: Model, sd: float) -> tuple[Floats, Floats]:
    """The latent vector's mode and the coefficients' covariance, where any term has this sd."""
    parameters = model.parameters
    latent = _core.Latent(model.kernel)
    scales = [math.log(sd * parameters.unit)] * len(parameters.scales)
    if len(parameters.coefficients) > 1 and model.data.observations.trials.max() > _MANY_TRIALS:
        return latent.mode(scales, _mode(_tempered(model), sd)[0])
    effects = np.zeros(latent.size - parameters.n_coefficients)
    return latent.mode(scales, np.concatenate([effects, *(block.centre for block in parameters.coefficients)]))


def _curve_at_mode(coordinates: Coordinates, assay: Assay, sd: float) -> Start:
    """The normal approximation to the curve at one sd, in coordinates that are centred on it."""
    model = coordinates.model
    prior = coordinates.prior
    size = model.parameters.n_coefficients
    mode, covariance = _mode(model, sd)
    intercept, slope, *logits = mode[-size:]
    position, steepness = prior.shape(intercept, slope)

    # The derivatives of the coordinates by the coefficients.
    length = math.hypot(prior.bend, slope)
    width = math.hypot(POSITION.scale, position)
    change = np.eye(size)
    change[:2, :2] = [[1 / (width * length), -position * slope / (width * length**2)], [0, 1 / length]]
    curve = Gaussian(np.array([0.0, 0.0, *logits]), change @ np.linalg.cholesky(covariance))

    # A row with none or all affected holds next to no information.
    n_partial = np.count_nonzero(assay.is_treated & (assay.affected > 0) & (assay.affected < assay.trials))
    intercept_variance = covariance[0, 0] - covariance[0, 1] ** 2 / covariance[1, 1]
    n_levels = min([int(n_partial) + 1, *(term.n_levels for term in model.data.terms)])
    information = 1 / intercept_variance / n_levels
    place = math.asinh(position / POSITION.scale)
    return Start(
        coordinates.changed(place_origin=place, steepness_origin=float(steepness), information=information), curve
    )


def _scatter_at(coordinates: Coordinates, curve: Gaussian) -> tuple[Coordinates, _Spread]:
    """The scatter's mean and sd with the curve held at its mode, and coordinates whose squeeze suits it."""
    points = np.empty((len(_TRIAL_SCATTERS), len(curve.mean) + 1))
    points[:, :-1] = curve.mean
    points[:, -1] = _TRIAL_SCATTERS
    log_density = coordinates.log_density(FIRST_NODES, points)
    # The trials' spacing is in proportion to their size.
    weights = np.exp(log_density - log_density.max()) * np.abs(_TRIAL_SCATTERS)
    weights /= weights.sum()
    # A proposal that suits the positive scatters would seldom reach the far negative ones, whose weights would be huge.
    is_negative = _TRIAL_SCATTERS < 0
    squeeze = max(0.5 / max(float(weights @ is_negative), 0.5 / _MOST_SQUEEZE), 1)
    scatters = np.where(is_negative, _TRIAL_SCATTERS / squeeze, _TRIAL_SCATTERS)
    mean = float(weights @ scatters)
    sd = max(math.sqrt(weights @ np.square(scatters - mean)), _LEAST_SCATTER_SD * abs(mean))
    return coordinates.changed(squeeze=squeeze), _Spread(mean, sd)


def _from_mode(coordinates: Coordinates, assay: Assay, sd: float) -> Start:
    """For data that pin the curve down."""
    coordinates, curve = _curve_at_mode(coordinates, assay, sd)
    parameters = coordinates.model.parameters
    of_curve = parameters.coefficient_run
    mean = np.zeros(len(parameters.names))
    root = np.zeros((len(mean), len(mean)))
    mean[of_curve] = curve.mean + curve.root @ curve.root[1] * (_LEAN * math.tanh(coordinates.spec.steepness_origin))
    root[of_curve, of_curve] = _CURVE_MARGIN * curve.root
    if coordinates.has_scatter:
        coordinates, scatter = _scatter_at(coordinates, curve)
        (row_sd,) = parameters.scales
        mean[row_sd.position] = scatter.mean
        root[row_sd.position, row_sd.position] = scatter.sd
    return Start(coordinates, Gaussian(mean, root))


def _independent(
    coordinates: Coordinates, assay: Assay, curve: list[_Spread], natural: Mask, scatter: _Spread
) -> Start:
    """A guess without correlations. The rows marked `natural` show the natural mortality alone."""
    spreads = list(curve)
    if assay.has_controls:
        mode, sd = logit_guess(MORTALITY, assay, natural)
        spreads.append(_Spread(mode, _LOGIT_MARGIN * sd))
    parameters = coordinates.model.parameters
    if (ceiling := Names.of(0).ceiling) in parameters.names:
        spreads.append(_Spread(parameters.named(ceiling).start, 1.0))
    if coordinates.has_scatter:
        spreads.append(scatter)
    means, sds = np.array(spreads).T
    return Start(coordinates, Gaussian(means, np.diag(sds)))


def _from_prior(coordinates: Coordinates, assay: Assay) -> Start:
    """For data that only rule some curves out. The posterior is then a piece of the prior, and its mode misleads."""
    side = assay.uniform_side
    place = _Spread(1.15 * side, 0.5) if side else _Spread(0, 0.9)
    scatter = _Spread(0.7, 0.55) if coordinates.spec.has_tanks else _Spread(0, 1)
    return _independent(coordinates, assay, [place, _Spread(0, 1.9)], ~assay.is_treated | (side < 0), scatter)


def _from_large_sd(coordinates: Coordinates, assay: Assay) -> Start:
    """For tanks in which all are affected or none. The curve without scatter then says little of the posterior."""
    # For tanks this is an sd of 15 logits, at which few of them show a partial response.
    scatter = _Spread(3.0, 0.8)
    return _independent(coordinates, assay, [_Spread(0, 0.9), _Spread(1.5, 2.2)], ~assay.is_treated, scatter)


def origins(assay: Assay) -> list[Origin]:
    """The most promising comes first."""
    if assay.uniform_side:
        return [Origin.PRIOR, Origin.MODE]
    if assay.shows_large_sd:
        return [Origin.MODE, Origin.LARGE_SD, Origin.PRIOR]
    if assay.trials.max() > _MANY_TRIALS:
        return [Origin.MODE, Origin.SCATTERED_MODE, Origin.PRIOR]
    return [Origin.MODE, Origin.PRIOR]


def start_at(origin: Origin, coordinates: Coordinates, assay: Assay) -> Start:
    match origin:
        case Origin.MODE:
            return _from_mode(coordinates, assay, _SLIGHT_SD)
        case Origin.SCATTERED_MODE:
            return _from_mode(coordinates, assay, _MODERATE_SD)
        case Origin.PRIOR:
            return _from_prior(coordinates, assay)
        case Origin.LARGE_SD:
            return _from_large_sd(coordinates, assay)
