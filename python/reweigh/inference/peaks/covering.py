"""The whole posterior: on every peak that holds real mass."""

import math
from dataclasses import replace

import numpy as np

from reweigh import seeds
from reweigh.errors import FitError
from reweigh.inference import routes
from reweigh.inference.fallback import failure
from reweigh.inference.findings import Problem, ProblemKind, Step, StepKind
from reweigh.inference.latent import Latent, Region
from reweigh.inference.nuts import bridge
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
# For counts, Laplace's method can misjudge a peak's mass about this many times over.
_LAPLACE_ERROR = 100.0
# Draws have reached a peak if they hold at least this part of the share that Laplace's method gives it.
_REACHED = 0.3
# The bridge's draws, in multiples of the fit's: at first, and if that leaves the peaks' shares in doubt.
_BRIDGE_MULTIPLES = (1, 8)
_ADVICE = "Look for outlying groups, and for stated priors in the wrong units."


class _Peaks:
    """The peaks that may hold real mass, the heaviest first."""

    def __init__(self, model: Model, found: list[Peak]) -> None:
        log_masses = np.array([peak.log_mass for peak in found])
        shares = np.exp(log_masses - np.logaddexp.reduce(log_masses))
        least = _NEGLIGIBLE_SHARE if model.data.family.is_quadratic else _NEGLIGIBLE_SHARE / _LAPLACE_ERROR
        self._heavy_among_found = [at for at in np.argsort(-shares).tolist() if shares[at] > least]
        self.model = model
        self.heavy = [found[at] for at in self._heavy_among_found]
        self.shares = shares[self._heavy_among_found]
        # Given the scales, the coefficients have one peak, unless a prior has heavy tails.
        has_tails = any(isinstance(each, StudentT) for block in model.parameters.coefficients for each in block.priors)
        first_deciding = 0 if has_tails else model.parameters.scale_run.start
        self._regions = Regions.of(self.heavy, first_deciding)
        self._regions_of_found = Regions.of(found, first_deciding)
        self._n_found = len(found)

    def region(self, index: int) -> Region:
        """The part of the space that belongs to one of the heavy peaks."""
        return lambda points: self._regions.owners(points) == index

    def are_covered_by(self, posterior: Posterior) -> bool:
        """Whether one run's draws describe all the heavy peaks, so that no mixing is needed."""
        held = np.bincount(self._regions_of_found.owners(posterior.points), minlength=self._n_found)
        due = _REACHED * self.shares * len(posterior.points) - 1
        if not (held[self._heavy_among_found] >= due).all():
            return False
        # Weights that reach a second peak only rarely cannot be trusted with its share, but chains that agree can.
        has_agreeing_chains = posterior.is_from_chains and posterior.diagnostics.ok
        return len(self.heavy) == 1 or posterior.grid is not None or has_agreeing_chains

    def problem_for(self, posterior: Posterior) -> Problem:
        """Describes the peaks by the parameter that differs most between them and some draws."""
        values = self.model.named_values(np.array([peak.normal.mean for peak in self.heavy]))
        low, median, high = np.quantile(posterior.parameters, [0.25, 0.5, 0.75], axis=1)
        distances = np.abs(values - median[:, None]).max(axis=1) / (high - low + 1e-300)
        at = int(distances.argmax())
        kind = ProblemKind.HEAVIER_PEAK if len(self.heavy) == 1 else ProblemKind.SEVERAL_PEAKS
        return Problem.of(kind, n_peaks=len(self.heavy), parameter=self.model.names[at], places=values[at].tolist())


def _on_peak(peaks: _Peaks, index: int, options: Options, steps: list[Step]) -> Posterior:
    """Draws that keep to one peak's region, or else chains that move freely between all the peaks."""
    is_inside = peaks.region(index) if len(peaks.heavy) > 1 else None
    latent = routes.started(peaks.model, steps, peaks.heavy[index].normal.mean, is_inside)
    own_options = replace(options, seed=seeds.key(options.seed, "peak", index))
    for posterior in routes.attempts(routes.for_first_route(latent, options), own_options, steps):
        if not options.accepts(posterior):
            continue
        has_stayed = is_inside is None or is_inside(posterior.points).mean() >= bridge.LEAST_INSIDE
        if has_stayed or peaks.are_covered_by(posterior):
            break
        steps.append(Step.of(StepKind.LEFT_CHAINS))
    return posterior


def _part(peaks: _Peaks, index: int, posterior: Posterior, options: Options, multiple: int) -> Part:
    """The draws that lie in one peak's region, with its mass. After NUTS, that takes `multiple` times their number."""
    is_inside = peaks.region(index)
    inside = np.flatnonzero(is_inside(posterior.points))
    if own := posterior.log_marginal_likelihood:
        log_mass = Estimate(own.value + math.log(len(inside) / options.n_draws), own.mcse)
    else:
        seed = seeds.key(options.seed, "mass", index)
        start = peaks.heavy[index].normal.mean
        log_mass = bridge.log_marginal_likelihood(peaks.model, multiple * options.n_draws, seed, start, is_inside)
    return Part(posterior, inside, log_mass)


def _weighed_parts(peaks: _Peaks, runs: dict[int, Posterior], options: Options) -> list[Part] | None:
    """The parts to mix from each peak's run, or None if their shares cannot be found closely enough."""
    for multiple in _BRIDGE_MULTIPLES:
        parts = []
        for index, posterior in runs.items():
            part = _part(peaks, index, posterior, options, multiple)
            # A peak that could not be weighed may be left out only if Laplace's method finds it slight.
            if part.log_mass.mcse < math.inf or peaks.shares[index] > _SLIGHT_SHARE:
                parts.append(part)
        if are_weighed_well(parts, options.n_draws):
            return parts
    return None


def _give_up(posterior: Posterior, problem: Problem, options: Options, steps: list[Step]) -> Posterior:
    """Ends the fit on a problem: with an error, or for a method chosen by name, with draws that are not ok."""
    flawed = posterior.with_problem(problem)
    if not options.is_auto:
        return flawed
    steps.append(Step.of(StepKind.STOPPED, [problem]))
    raise failure(steps, flawed.diagnostics, _ADVICE)


def _on_all_peaks(peaks: _Peaks, first: Posterior, options: Options, steps: list[Step]) -> Posterior:
    """Samples each heavy peak, because the `first` draws do not cover them, and mixes the draws."""
    problem = peaks.problem_for(first)
    if options.axes is not None:
        return _give_up(first, problem, options, steps)
    steps.append(Step.of(StepKind.STARTED_AGAIN, [problem]))
    heaviest = _on_peak(peaks, 0, options, steps)

    def give_up_as(kind: ProblemKind) -> Posterior:
        return _give_up(heaviest, Problem.of(kind, **problem.data), options, steps)

    if len(peaks.heavy) == 1:
        return heaviest if peaks.are_covered_by(heaviest) else give_up_as(ProblemKind.PEAK_LEFT)
    if options.uses_normal:
        return give_up_as(ProblemKind.SEVERAL_PEAKS)

    runs = {0: heaviest}
    for index in range(1, len(peaks.heavy)):
        try:
            runs[index] = _on_peak(peaks, index, options, steps)
        except FitError:
            if peaks.shares[index] > _SLIGHT_SHARE:
                return give_up_as(ProblemKind.PEAK_NOT_SAMPLED)
    for posterior in runs.values():
        if peaks.are_covered_by(posterior):
            return posterior

    parts = _weighed_parts(peaks, runs, options)
    if parts is None:
        return give_up_as(ProblemKind.PEAKS_NOT_WEIGHED)
    steps.append(Step.of(StepKind.MIXED_PEAKS, shares=shares_of(parts).tolist()))
    return mixed(peaks.model, parts, options.n_draws, options.seed)


def _missed_shoulder(model: Model, scan: Scan, posterior: Posterior) -> Problem | None:
    """A shoulder beside the peak that the draws hardly reach, which no check of the draws themselves can see."""
    # Unless the likelihood is quadratic, Laplace's method can also show one that is not there. Chains then decide.
    if posterior.is_from_chains and not model.data.family.is_quadratic:
        return None
    name = scan.missed_shoulder(posterior.points)
    return None if name is None else Problem.of(ProblemKind.MISSED_SHOULDER, parameter=name)


def on_every_peak(latent: Latent, options: Options, steps: list[Step]) -> Posterior:
    """Tries the routes, and looks for other peaks after each, because one that fails may have failed on them."""
    for posterior in routes.attempts(latent, options, steps):
        scan = Scan(latent, posterior.laplace)
        found = find_peaks(latent, posterior, scan)
        if len(found) > 1:
            peaks = _Peaks(latent.model, found)
            if not peaks.are_covered_by(posterior):
                return _on_all_peaks(peaks, posterior, options, steps)
        if not options.accepts(posterior):
            continue
        problem = _missed_shoulder(latent.model, scan, posterior)
        if problem is None:
            break
        if not options.is_auto:
            return posterior.with_problem(problem)
        steps.append(Step.of(StepKind.LEFT_DRAWS, [problem]))
    return posterior


# Far in a proposal's tails, numbers overflow. What matters of that is caught by the checks.
@np.errstate(all="ignore")
def infer_whole(model: Model, options: Options) -> Posterior:
    """The posterior under the model's priors as they are."""
    steps: list[Step] = []
    routes.require_posterior(model, options)
    latent = routes.for_first_route(routes.started(model, steps), options)
    return recorded(on_every_peak(latent, options, steps), options, steps)
