"""A posterior as a record, and back: its draws, its checks and what its method left with them."""

from typing import Any

import numpy as np

from reweigh import seeds
from reweigh.arrays import Codes, Floats
from reweigh.inference.options import FEWEST_DRAWS
from reweigh.inference.posterior import Diagnostics, Estimate, Gaussian, GridMass, Posterior
from reweigh.inference.quadrature import rules
from reweigh.model.data import Data
from reweigh.model.model import Model
from reweigh.results.storage.checks import Record, codes, floats, require
from reweigh.results.storage.findings import of_problem, of_step, to_problem, to_step

# The diagnostics that a method may lack. Each is a number or None.
_CHECKS = ("pareto_k", "quadrature_error", "rhat", "divergences")
# This is above any rule that a fit uses, and keeps a damaged file from asking for a huge one.
_MOST_NODES = 200
# A draw's source is a proposal's position. Counting copies takes memory up to the largest, so a file may claim only
# this many proposals for each draw, or the second number if that is more.
_MOST_PROPOSALS_A_DRAW = 200
_PROPOSALS_ALWAYS_ALLOWED = 10**6
# The named values that the points give may differ from the saved ones by this share, for another machine's rounding.
_RELATIVE_ERROR = 1e-6


def _of_diagnostics(diagnostics: Diagnostics) -> Record:
    figures = {name: getattr(diagnostics, name) for name in ("method", "ess", *_CHECKS)}
    problems = [of_problem(problem) for problem in diagnostics.problems]
    return figures | {"problems": problems, "steps": [of_step(step) for step in diagnostics.steps]}


def of_posterior(posterior: Posterior) -> Record:
    marginal = posterior.log_marginal_likelihood
    grid = posterior.grid
    return {
        "points": posterior.points,
        "parameters": posterior.parameters,
        "sources": posterior.sources,
        "laplace": {"mean": posterior.laplace.mean, "root": posterior.laplace.root},
        "diagnostics": _of_diagnostics(posterior.diagnostics),
        "log_marginal_likelihood": None if marginal is None else [marginal.value, marginal.mcse],
        "seed": posterior.seed,
        "log_density": posterior.log_density,
        "n_nodes": posterior.n_nodes,
        "effects": posterior.effects,
        "grid": None if grid is None else {"axes": grid.axes, "density": grid.density},
    }


def _named_values(array: Any, model: Model, points: Floats) -> Floats:
    """The saved parameters x draws, which must be what the model makes of the points."""
    saved = floats(array, (len(model.names), len(points)), "the draws")
    errors = np.abs(model.named_values(points) - saved).max(axis=1)
    require((errors <= _RELATIVE_ERROR * np.abs(saved).max(axis=1)).all(), "the draws")
    return saved


def _sources(array: Any, n_draws: int) -> Codes:
    most_proposals = max(_MOST_PROPOSALS_A_DRAW * n_draws, _PROPOSALS_ALWAYS_ALLOWED)
    return codes(array, n_draws, most_proposals, "the draws' sources").astype(np.uint32)


def _laplace(record: Record, n_parameters: int) -> Gaussian:
    return Gaussian(
        mean=floats(record["mean"], (n_parameters,), "the mode's coordinates", finite=False),
        root=floats(record["root"], (n_parameters, n_parameters), "the covariances", finite=False),
    )


def _diagnostics(record: Record) -> Diagnostics:
    require(all(isinstance(record[name], int | float | None) for name in _CHECKS), "the diagnostics")
    problems = tuple(map(to_problem, record["problems"]))
    steps = tuple(map(to_step, record["steps"]))
    checks = {name: record[name] for name in _CHECKS}
    return Diagnostics(str(record["method"]), float(record["ess"]), problems, steps, **checks)


def _effects(record: Record, data: Data, n_draws: int) -> list[Floats] | None:
    """The sampled effects. If there are none, it must be possible to draw them on demand."""
    if record["effects"] is None:
        require(rules.is_integrable(data) and 0 < record["n_nodes"] <= _MOST_NODES, "the effects")
        return None
    return [
        floats(effects, (term.n_levels, term.width, n_draws), "the effects")
        for effects, term in zip(record["effects"], data.terms, strict=True)
    ]


def _grid(record: Record, n_parameters: int) -> GridMass:
    axes = [floats(axis, (len(axis),), "the grid's axes") for axis in record["axes"]]
    require(len(axes) == n_parameters, "the grid's axes")
    return GridMass(axes, floats(record["density"], tuple(map(len, axes)), "the grid's cells"))


def to_posterior(record: Record, model: Model) -> Posterior:
    n_draws = len(record["points"])
    n_parameters = len(model.names)
    require(n_draws >= FEWEST_DRAWS, "the draws")
    points = floats(record["points"], (n_draws, n_parameters), "the draws")
    marginal = record["log_marginal_likelihood"]
    log_density = record["log_density"]
    return Posterior(
        points=points,
        parameters=_named_values(record["parameters"], model, points),
        sources=None if record["sources"] is None else _sources(record["sources"], n_draws),
        laplace=_laplace(record["laplace"], n_parameters),
        diagnostics=_diagnostics(record["diagnostics"]),
        log_marginal_likelihood=None if marginal is None else Estimate(*map(float, marginal)),
        seed=seeds.resolve(int(record["seed"])),
        log_density=None if log_density is None else floats(log_density, (n_draws,), "the densities", finite=False),
        n_nodes=int(record["n_nodes"]),
        effects=_effects(record, model.data, n_draws),
        grid=None if record["grid"] is None else _grid(record["grid"], n_parameters),
    )
