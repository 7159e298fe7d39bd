"""The whole posterior: on every peak that holds real mass."""

import math
from dataclasses import replace

import numpy as np

from reweigh import seeds
from reweigh.errors import FitError
from reweigh.inference import routes
from reweigh.inference.latent import Latent, Region
from reweigh.inference.nuts import bridge
from reweigh.inference.nuts.bridge import LEAST_INSIDE
from reweigh.inference.options import Options, recorded
from reweigh.inference.peaks.mixture import Part, are_weighed_well, mixed, shares_of
from reweigh.inference.peaks.scan import Scan
from reweigh.inference.peaks.search import Peak, Regions, find_peaks
from reweigh.inference.posterior import Estimate, Posterior
from reweigh.model.model import Model
from reweigh.model.priors import StudentT

# A peak with less than this share of the mass would hold one effective draw, and is left out.
_NEGLIGIBLE_SHARE = 0.001
# One that cannot be sampled may be left out up to this share, which is below the error of the draws' quantiles.
_SLIGHT_SHARE = 0.003
# Laplace's method can misjudge the masses of counts by about this factor.
_LAPLACE_ERROR = 100.0
# Chains have reached a peak if they hold at least this part of the share that Laplace's method gives it.
_REACHED = 0.3
# The bridge's draws, in multiples of the fit's: at first, and if that leaves the peaks' shares in doubt.
_BRIDGE_MULTIPLES = (1, 8)


class _Peaks:
    """The peaks that may hold real mass, the heaviest first."""

    def __init__(self, model: Model, found: list[Peak]) -> None:
        log_masses = np.array([peak.log_mass for peak in found])
        shares = np.exp(log_masses - np.logaddexp.reduce(log_masses))
        least = _NEGLIGIBLE_SHARE / (1 if model.data.family.is_quadratic else _LAPLACE_ERROR)
        order = [at for at in np.argsort(-shares).tolist() if shares[at] > least]
        self.model = model
        self.heavy = [found[at] for at in order]
        self.shares = shares[order]
        # Given the scales, the coefficients have one peak, unless a prior has heavy tails.
        has_tails = any(isinstance(each, StudentT) for block in model.parameters.coefficients for each in block.priors)
        first_coordinate = 0 if has_tails else model.parameters.n_coefficients
        self.regions = Regions.of(self.heavy, first_coordinate)
        self._order, self._all_regions = order, Regions.of(found, first_coordinate)

    def region(self, index: int) -> Region:
        return lambda points: self.regions.owners(points) == index

    def are_covered_by(self, posterior: Posterior) -> bool:
        """Weights that reach a second peak only rarely cannot be trusted with its share, but chains that agree can."""
        held = np.bincount(self._all_regions.owners(posterior.points), minlength=len(self._all_regions.normals))
        is_reached = held[self._order] >= _REACHED * self.shares * len(posterior.points) - 1
        is_exhaustive = posterior.grid is not None or (posterior.sources is None and posterior.diagnostics.ok)
        return bool(is_reached.all()) and (len(self.heavy) == 1 or is_exhaustive)

    def described(self, posterior: Posterior) -> str:
        """By the parameter that differs most between the peaks and the draws."""
        values = self.model.named_values(np.array([peak.normal.mean for peak in self.heavy]))
        low, middle, high = np.quantile(posterior.parameters, [0.25, 0.5, 0.75], axis=1)
        at = int((np.abs(values - middle[:, None]).max(axis=1) / (high - low + 1e-300)).argmax())
        places = " and ".join(f"{value:.3g}" for value in values[at])
        if len(self.heavy) == 1:
            return f"the posterior has a heavier peak, where {self.model.names[at]} is near {places}"
        return f"the posterior has {len(self.heavy)} peaks, where {self.model.names[at]} is near {places}"


def _on_peak(peaks: _Peaks, index: int, options: Options, steps: list[str]) -> Posterior:
    """Draws that keep to one peak's region, or else chains that move freely between all the peaks."""
    is_inside = peaks.region(index) if len(peaks.heavy) > 1 else None
    latent = routes.started(peaks.model, steps, peaks.heavy[index].normal.mean, is_inside)
    own_options = replace(options, seed=seeds.key(options.seed, "peak", index))
    for posterior in routes.attempts(routes.for_first_route(latent, options), own_options, steps):
        if routes.is_accepted(posterior, options):
            if not is_inside or is_inside(posterior.points).mean() >= LEAST_INSIDE or peaks.are_covered_by(posterior):
                break
            steps.append("Left those chains, which had wandered off their peak.")
    return posterior


def _part(peaks: _Peaks, index: int, posterior: Posterior, options: Options, multiple: int) -> Part:
    inside = np.flatnonzero(peaks.region(index)(posterior.points))
    if own := posterior.log_marginal_likelihood:
        return Part(posterior, inside, Estimate(own.value + math.log(len(inside) / options.n_draws), own.mcse))
    seed, start = seeds.key(options.seed, "mass", index), peaks.heavy[index].normal.mean
    mass = bridge.log_marginal_likelihood(peaks.model, multiple * options.n_draws, seed, start, peaks.region(index))
    return Part(posterior, inside, mass)


def _with_problem(posterior: Posterior, problem: str, options: Options, steps: list[str]) -> Posterior:
    diagnostics = replace(posterior.diagnostics, problems=(*posterior.diagnostics.problems, problem))
    if options.method != "auto":
        return replace(posterior, diagnostics=diagnostics)
    steps.append(f"Stopped, because {problem}.")
    raise routes.failure(steps, diagnostics, "Look for outlying groups, and for stated priors in the wrong units.")


def _on_all_peaks(peaks: _Peaks, first: Posterior, options: Options, steps: list[str]) -> Posterior:
    finding = peaks.described(first)
    if options.axes is not None:
        return _with_problem(first, finding, options, steps)
    steps.append(f"Started again, because {finding}.")
    runs = {0: _on_peak(peaks, 0, options, steps)}
    if len(peaks.heavy) == 1:
        is_there = peaks.are_covered_by(runs[0])
        return runs[0] if is_there else _with_problem(runs[0], f"{finding}, which the draws left", options, steps)
    if options.uses_normal:
        return _with_problem(runs[0], finding, options, steps)
    for index in range(1, len(peaks.heavy)):
        try:
            runs[index] = _on_peak(peaks, index, options, steps)
        except FitError:
            if peaks.shares[index] > _SLIGHT_SHARE:
                return _with_problem(runs[0], f"{finding}, and one could not be sampled", options, steps)
    for run in runs.values():
        if peaks.are_covered_by(run):
            return run
    for multiple in _BRIDGE_MULTIPLES:
        parts = [_part(peaks, index, run, options, multiple) for index, run in runs.items()]
        # A peak that could not be weighed may be left out only if Laplace's method finds it slight.
        parts = [
            part
            for index, part in zip(runs, parts, strict=True)
            if part.log_mass.mcse < math.inf or peaks.shares[index] > _SLIGHT_SHARE
        ]
        if are_weighed_well(parts, options.n_draws):
            steps.append(f"Mixed the peaks' draws: {' and '.join(f'{share:.1%}' for share in shares_of(parts))}.")
            return mixed(peaks.model, parts, options.n_draws, options.seed)
    return _with_problem(runs[0], f"{finding}, and their masses could not be weighed", options, steps)


def on_every_peak(latent: Latent, options: Options, steps: list[str]) -> Posterior:
    """Looks for other peaks after each route, because one that fails may have failed on them."""
    for posterior in routes.attempts(latent, options, steps):
        scan = Scan(latent, posterior.laplace)
        if len(found := find_peaks(latent, posterior, scan)) > 1:
            peaks = _Peaks(latent.model, found)
            if not peaks.are_covered_by(posterior):
                return _on_all_peaks(peaks, posterior, options, steps)
        if not routes.is_accepted(posterior, options):
            continue
        # No check of the draws can tell of a shoulder that they never reached.
        # For other responses than normal ones, Laplace's method can also show one that is not there. Chains decide.
        is_trusted = posterior.sources is None and not latent.model.data.family.is_quadratic
        if is_trusted or not (scale := scan.missed_shoulder(posterior.points)):
            break
        problem = f"the draws miss a part of the range of {scale}"
        if options.method != "auto":
            return _with_problem(posterior, problem, options, steps)
        steps.append(f"Left those draws, because {problem}.")
    return posterior


@np.errstate(all="ignore")
def infer_whole(model: Model, options: Options) -> Posterior:
    """The posterior under the model's priors as they are."""
    steps: list[str] = []
    routes.require_posterior(model, options)
    latent = routes.for_first_route(routes.started(model, steps), options)
    return recorded(on_every_peak(latent, options, steps), options, steps)
