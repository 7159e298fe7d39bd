"""The fast route, for one assay without blocks: a single run of importance sampling, from a good first guess."""

import math
from dataclasses import replace
from enum import StrEnum
from functools import partial

import numpy as np

from reweigh import _core, seeds
from reweigh.arrays import Mask
from reweigh.dose.assay import Assay
from reweigh.dose.density import Density
from reweigh.dose.draws import Draws, Settings
from reweigh.dose.prior import MORTALITY, POSITION
from reweigh.errors import FitError
from reweigh.inference.fallback import Candidate, first_accepted
from reweigh.inference.findings import Problem, ProblemKind
from reweigh.inference.importance.adaptive import adaptive_importance
from reweigh.inference.importance.target import RouteError, Target
from reweigh.inference.mode import find_mode
from reweigh.inference.posterior import Gaussian, Posterior
from reweigh.inference.quadrature import rules
from reweigh.inference.quadrature.nodes import N_CHECKS, with_enough_nodes
from reweigh.model.families.links import INVERSE_LINKS

_FIRST_NODES = 4
_TRIAL_SCATTERS = np.outer([-1, 1], np.geomspace(0.01, 3.5, 16)).ravel()
_SOME_SCATTER = 0.5
# An assay's points cost less than a second batch of them does, so the first is large enough for most.
_FIRST_BATCH = 1.45
# For tanks this is an sd of 15 logits, at which few of them show a partial response.
_LARGE_SCATTER = 3.0
# Under its prior, this power of a small mortality is evenly spread.
_MORTALITY_SKEW = MORTALITY.a

Start = tuple[Density, Gaussian]


def _logit_guess(assay: Assay, rows: Mask) -> tuple[list[float], list[float]]:
    """The mode and sd of the mortality's logit, if these rows show nothing else. Without controls there is none."""
    if not assay.has_controls:
        return [], []
    dead, total = float(assay.affected @ rows), float(assay.trials @ rows)
    a, b = MORTALITY.a + dead, MORTALITY.b + total - dead
    return [math.log(a / b)], [math.sqrt(1 / a + 1 / b)]


def _curve_at_mode(density: Density, assay: Assay) -> tuple[Density, Gaussian]:
    """The normal approximation to the curve without scatter, in a density that is centred on it."""
    logit, logit_sd = _logit_guess(assay, ~assay.is_treated)
    (intercept, slope), covariance = _core.Latent(density.plain.kernel).mode(logit, np.zeros(2))
    position, steepness = density.prior.coordinates(intercept, slope)
    # The derivatives of the first two coordinates by the intercept and the slope.
    length, width = math.hypot(density.prior.bend, slope), math.hypot(POSITION.scale, position)
    change = np.array([[1 / width, -position * slope / length / width], [0, 1]]) / length
    root = np.diag([0.0, 0.0, *logit_sd])
    root[:2, :2] = change @ np.linalg.cholesky(covariance)
    # A row with none or all affected holds next to no information.
    n_partial = np.count_nonzero(assay.is_treated & (assay.affected > 0) & (assay.affected < assay.trials))
    information = 1 / (covariance[0, 0] - covariance[0, 1] ** 2 / covariance[1, 1]) / (n_partial + 1)
    origin = math.asinh(position / POSITION.scale), float(steepness)
    centred = replace(density, origin=origin, information=information)
    curve = Gaussian(np.array([0.0, 0.0, *logit]), root)
    if assay.has_controls:
        # Low doses tell of the mortality too, and it moves the curve.
        curve = find_mode(lambda at: centred(_FIRST_NODES, np.insert(at, 3, _SOME_SCATTER, axis=1)), curve, n_logs=1)
    return centred, curve


def _from_mode(density: Density, assay: Assay) -> Start:
    """For data that pin the curve down. The scatter gets the mean and sd that it has at the curve's mode."""
    density, curve = _curve_at_mode(density, assay)
    size = len(curve.mean) + 1
    points, root = np.empty((len(_TRIAL_SCATTERS), size)), np.zeros((size, size))
    points[:, :-1], points[:, -1] = curve.mean, _TRIAL_SCATTERS
    log_density = density(_FIRST_NODES, points)
    weights = np.exp(log_density - log_density.max()) * np.abs(_TRIAL_SCATTERS)
    weights /= weights.sum()
    mean = np.append(curve.mean, weights @ _TRIAL_SCATTERS)
    root[-1, -1] = max(math.sqrt(weights @ np.square(_TRIAL_SCATTERS - mean[-1])), 0.05 * abs(mean[-1]))
    root[:-1, :-1] = 1.07 * curve.root
    # The posterior leans towards steep curves, so its mean lies beyond its mode.
    mean[:2] += curve.root[:2] @ curve.root[1] * (1.3 * math.tanh(density.origin[1]))
    return density, Gaussian(mean, root)


def _shows_only_mortality(assay: Assay) -> bool:
    """Whether one share fits all rows: in their scatter, in the controls, and at the highest dose."""
    share = (assay.affected.sum() + 0.5) / (assay.trials.sum() + 1)
    excess, variance = assay.affected - share * assay.trials, assay.trials * share * (1 - share)
    parts = (~assay.is_treated, assay.dose == assay.levels[-1])
    is_even = (np.square(excess) / variance).sum() < len(excess) + 3 * math.sqrt(2 * len(excess))
    return bool(is_even) and all((excess @ rows) ** 2 < 4 * (variance @ rows) for rows in parts)


def uniform_side(assay: Assay) -> int:
    """-1 if the doses seem to have affected no subject, 1 if all, and otherwise 0."""
    shows_no_action = _shows_only_mortality(assay) if assay.has_controls else not assay.affected.any()
    if shows_no_action:
        return -1
    return int((assay.affected == assay.trials)[assay.is_treated].all())


def _from_prior(density: Density, assay: Assay) -> Start:
    """For data that only rule some curves out. The posterior is then a piece of the prior, and its mode misleads."""
    side = uniform_side(assay)
    logit, logit_sd = _logit_guess(assay, ~assay.is_treated | (side < 0))
    scatter, scatter_sd = (0.7, 0.55) if density.has_tanks else (0, 1)
    mean = [1.15 * side, 0, *logit, scatter]
    sds = [0.5 if side else 0.9, 1.9, *(1.2 * sd for sd in logit_sd), scatter_sd]
    return density, Gaussian(np.array(mean), np.diag(sds))


def _from_large_sd(density: Density, assay: Assay) -> Start:
    """For tanks in which all are affected or none. The curve without scatter then says little of the posterior."""
    logit, logit_sd = _logit_guess(assay, ~assay.is_treated)
    mean = [0, 1.5, *logit, _LARGE_SCATTER]
    sds = [0.9, 2.2, *(1.2 * sd for sd in logit_sd), 0.8]
    return density, Gaussian(np.array(mean), np.diag(sds))


class _Route(StrEnum):
    FROM_MODE = "the start at the mode"
    FROM_PRIOR = "the start from the prior"
    FROM_LARGE_SD = "the start at a large sd"


_STARTS = {_Route.FROM_MODE: _from_mode, _Route.FROM_PRIOR: _from_prior, _Route.FROM_LARGE_SD: _from_large_sd}


def _routes(density: Density, assay: Assay) -> list[_Route]:
    """The most promising first."""
    if uniform_side(assay):
        return [_Route.FROM_PRIOR, _Route.FROM_MODE]
    if density.split:
        return [_Route.FROM_MODE, _Route.FROM_LARGE_SD, _Route.FROM_PRIOR]
    return [_Route.FROM_MODE, _Route.FROM_PRIOR]


def _nodes_needed(density: Density, n_draws: int, posterior: Posterior, n_nodes: int) -> rules.Choice | None:
    """Quadrature may add an error of half the Monte Carlo error. The draws without row effects have none."""
    if not posterior.diagnostics.ok:
        return None
    rows = (posterior.parameters[2] > 0).nonzero()[0]
    if not len(rows):
        return None
    allowed = 0.5 * math.sqrt(len(posterior.points) / len(rows) / n_draws)
    checks = density.kernel_points(*posterior.parameters[:, rows[:N_CHECKS]])
    parts = [(density.scattered, checks)]
    if density.split:
        is_split = density.is_split(checks)
        parts = [(density.scattered, checks[~is_split]), (density.split.others, checks[is_split])]
    for model, points in parts:
        if len(points):
            choice = rules.Probes(model, points).fewest_nodes(allowed, n_nodes)
            if not choice.spread <= allowed:
                raise RouteError(Problem.of(ProblemKind.QUADRATURE_ERROR, error=choice.spread))
            n_nodes = choice.n_nodes
    return choice


def _posterior(
    route: _Route, density: Density, assay: Assay, settings: Settings, rng: np.random.Generator
) -> Posterior:
    density, guess = _STARTS[route](density, assay)
    skews = np.zeros(len(guess.mean))
    skews[2:-1] = _MORTALITY_SKEW

    def with_nodes(n_nodes: int) -> Posterior:
        target = Target(partial(density, n_nodes), density.parameters, skews)
        return adaptive_importance(target, guess, settings.n_sampled, rng, [], _FIRST_BATCH)

    check = partial(_nodes_needed, density, settings.n_draws)
    return with_enough_nodes(with_nodes, check, _FIRST_NODES, width=1, steps=[]).posterior


def sample(assay: Assay, settings: Settings, seed: int) -> Draws | None:
    """Draws that pass the engine's checks, if any start leads to some."""
    density, rng = Density.of(assay, settings), seeds.generator(seed, "direct")
    candidates = (
        Candidate(route, partial(_posterior, route, density, assay, settings, rng)) for route in _routes(density, assay)
    )
    try:
        posterior = first_accepted(candidates, [], remedy=lambda: "")
    except FitError:
        return None
    position, steepness, sd, *logit = posterior.parameters
    zeros = np.zeros(settings.n_sampled)
    mortality = INVERSE_LINKS["logit"](logit[0]) if logit else zeros
    return Draws(position, steepness, mortality, np.maximum(sd, 0), zeros, posterior.diagnostics.ess)
