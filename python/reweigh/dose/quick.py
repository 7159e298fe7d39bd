"""The quick route, for one assay with at most one term: one run of importance sampling, from a good first guess."""

import math
from functools import partial

import numpy as np

from reweigh import seeds
from reweigh.dose.coordinates import Coordinates, Values
from reweigh.dose.draws import Draws, Sampled, Settings
from reweigh.dose.model import CurveModels
from reweigh.dose.starts import FIRST_NODES, Origin, origins, start_at
from reweigh.errors import FitError
from reweigh.inference.fallback import Candidate, first_accepted
from reweigh.inference.findings import Problem, ProblemKind
from reweigh.inference.importance.adaptive import Adapted, adapted, resumed
from reweigh.inference.importance.target import RouteError, Target
from reweigh.inference.posterior import Posterior
from reweigh.inference.quadrature import rules
from reweigh.inference.quadrature.nodes import N_CHECKS, with_enough_nodes
from reweigh.model.families.links import INVERSE_LINKS

# An assay's points cost less than a second batch of them does, so the first is large enough for most.
_FIRST_BATCH = 1.45


def _nodes_needed(coordinates: Coordinates, n_draws: int, posterior: Posterior, n_nodes: int) -> rules.Choice | None:
    """Quadrature may add an error of half the Monte Carlo error. The draws without row effects have none."""
    scattered = (Values.from_rows(posterior.parameters).signed_sd > 0).nonzero()[0]
    if not (posterior.diagnostics.ok and len(scattered)):
        return None
    allowed = 0.5 * math.sqrt(len(posterior.points) / len(scattered) / n_draws)
    points = coordinates.scattered_points(Values.from_rows(posterior.parameters[:, scattered[:N_CHECKS]]))
    choice = rules.Probes(coordinates.model, points).fewest_nodes(allowed, n_nodes)
    if not choice.spread <= allowed:
        raise RouteError(Problem.of(ProblemKind.QUADRATURE_ERROR, error=choice.spread))
    return choice


class _Sampler:
    """It keeps its last proposal, so that asking for more draws, or more nodes, repeats no search."""

    def __init__(self, models: CurveModels, settings: Settings, seed: int) -> None:
        (self._assay,) = models.assays
        self._models = models
        self._settings = settings
        self._rng = seeds.generator(seed, "quick")
        # Beside a ceiling, blocks are the one term. Otherwise this route leaves them out.
        with_rows = models.row_choices(settings.has_tanks)[0]
        self._with_blocks = models.has_ceiling and models.with_blocks
        model = models.model(with_rows=with_rows, with_blocks=self._with_blocks)
        self._start = Coordinates.of(model, models.prior, settings.has_tanks)
        self._coordinates = self._start
        self._last: Adapted | None = None
        self._n_nodes = FIRST_NODES

    def _target(self, n_nodes: int) -> Target:
        coordinates = self._coordinates
        return Target(partial(coordinates.log_density, n_nodes), coordinates.named_values, coordinates.skews())

    def _posterior(self, origin: Origin) -> Posterior:
        self._coordinates, guess = start_at(origin, self._start, self._assay)
        self._last = None
        n_sampled = self._settings.n_sampled

        def with_nodes(n_nodes: int) -> Posterior:
            if self._last is None:
                self._last = adapted(self._target(n_nodes), guess, n_sampled, self._rng, [], _FIRST_BATCH)
            else:
                self._last = resumed(self._last, self._target(n_nodes), n_sampled, self._rng, [])
            self._n_nodes = n_nodes
            return self._last.posterior

        check = partial(_nodes_needed, self._coordinates, self._settings.n_draws)
        return with_enough_nodes(with_nodes, check, FIRST_NODES, width=1, steps=[]).posterior

    def _draws(self, posterior: Posterior) -> Draws:
        values = Values.from_rows(posterior.parameters)
        shares = list(INVERSE_LINKS["logit"](values.logits))
        zeros = np.zeros(len(values.position))
        assert posterior.log_marginal_likelihood is not None
        return Draws(
            values.position,
            values.steepness,
            mortality=shares.pop(0) if self._assay.has_controls else zeros,
            ceiling=shares.pop(0) if self._models.has_ceiling else zeros + 1,
            row_sd=zeros if self._with_blocks else np.maximum(values.signed_sd, 0),
            block_sd=values.signed_sd if self._with_blocks else zeros,
            ess=posterior.diagnostics.ess,
            log_evidence=posterior.log_marginal_likelihood.value,
        )

    def first(self) -> Draws | None:
        """Draws that pass the engine's checks, if any start leads to some."""
        candidates = (Candidate(origin, partial(self._posterior, origin)) for origin in origins(self._assay))
        try:
            return self._draws(first_accepted(candidates, [], remedy=lambda: ""))
        except FitError:
            return None

    def more(self, multiple: int) -> Draws:
        """After `first` has passed, this many times its draws. Raises RouteError if they fail the checks."""
        assert self._last is not None
        n_sampled = multiple * self._settings.n_sampled
        posterior = resumed(self._last, self._target(self._n_nodes), n_sampled, self._rng, []).posterior
        if not posterior.diagnostics.ok:
            raise RouteError(posterior.diagnostics.problems[0])
        return self._draws(posterior)


def sample(models: CurveModels, settings: Settings, seed: int) -> Sampled | None:
    """Draws that pass the engine's checks, if any start leads to some."""
    sampler = _Sampler(models, settings, seed)
    draws = sampler.first()
    return None if draws is None else Sampled(draws, sampler.more)
