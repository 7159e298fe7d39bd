"""The quick route, for one assay without blocks: a single run of importance sampling, from a good first guess."""

import math
from functools import partial

import numpy as np

from reweigh import seeds
from reweigh.dose.assay import Assay
from reweigh.dose.coordinates import Coordinates, Values
from reweigh.dose.draws import Draws, Settings
from reweigh.dose.model import CurveModels
from reweigh.dose.starts import FIRST_NODES, Origin, origins, start_at
from reweigh.errors import FitError
from reweigh.inference.fallback import Candidate, first_accepted
from reweigh.inference.findings import Problem, ProblemKind
from reweigh.inference.importance.adaptive import adaptive_importance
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
    points = coordinates.model_points(Values.from_rows(posterior.parameters[:, scattered[:N_CHECKS]]))
    choice = rules.Probes(coordinates.model, points).fewest_nodes(allowed, n_nodes)
    if not choice.spread <= allowed:
        raise RouteError(Problem.of(ProblemKind.QUADRATURE_ERROR, error=choice.spread))
    return choice


def _posterior(
    origin: Origin, coordinates: Coordinates, assay: Assay, settings: Settings, rng: np.random.Generator
) -> Posterior:
    coordinates, guess = start_at(origin, coordinates, assay)

    def with_nodes(n_nodes: int) -> Posterior:
        target = Target(partial(coordinates.log_density, n_nodes), coordinates.named_values, coordinates.skews())
        return adaptive_importance(target, guess, settings.n_sampled, rng, [], _FIRST_BATCH)

    check = partial(_nodes_needed, coordinates, settings.n_draws)
    return with_enough_nodes(with_nodes, check, FIRST_NODES, width=1, steps=[]).posterior


def _draws(models: CurveModels, posterior: Posterior) -> Draws:
    values = Values.from_rows(posterior.parameters)
    shares = list(INVERSE_LINKS["logit"](values.logits))
    zeros = np.zeros(len(values.position))
    assert posterior.log_marginal_likelihood is not None
    return Draws(
        values.position,
        values.steepness,
        mortality=shares.pop(0) if models.assays[0].has_controls else zeros,
        ceiling=shares.pop(0) if models.has_ceiling else zeros + 1,
        row_sd=np.maximum(values.signed_sd, 0),
        block_sd=zeros,
        ess=posterior.diagnostics.ess,
        log_evidence=posterior.log_marginal_likelihood.value,
    )


def sample(models: CurveModels, settings: Settings, seed: int) -> Draws | None:
    """Draws that pass the engine's checks, if any start leads to some."""
    (assay,) = models.assays
    model = models.model(with_rows=settings.has_tanks or assay.can_scatter)
    coordinates = Coordinates(model, models.prior, settings.has_tanks)
    rng = seeds.generator(seed, "direct")
    candidates = (
        Candidate(origin, partial(_posterior, origin, coordinates, assay, settings, rng)) for origin in origins(assay)
    )
    try:
        return _draws(models, first_accepted(candidates, [], remedy=lambda: ""))
    except FitError:
        return None
