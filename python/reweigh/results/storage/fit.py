"""A whole fit as a record, and back: its recipe, its rows or their outline, its priors and its posterior."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from reweigh import seeds
from reweigh.arrays import Floats
from reweigh.data.table import Table
from reweigh.inference.options import FEWEST_DRAWS
from reweigh.inference.posterior import Diagnostics, Estimate, Gaussian, GridMass, Posterior
from reweigh.inference.quadrature import rules
from reweigh.model import priors
from reweigh.model.blocks import AuxiliaryBlock, Coefficients, Covariance
from reweigh.model.data import Data
from reweigh.model.model import Model
from reweigh.model.parameters import Parameters
from reweigh.model.recipe import Recipe
from reweigh.model.terms import Term
from reweigh.results.effects import StoredEffects
from reweigh.results.storage.checks import Record, codes, floats, require
from reweigh.results.storage.findings import of_problem, of_step, to_problem, to_step
from reweigh.results.storage.outline import of_outline, to_outline
from reweigh.results.storage.recipe import of_recipe, to_recipe
from reweigh.results.storage.table import of_table, to_table

_PRIORS = {kind.__name__: kind for kind in priors.Prior.__subclasses__()}
_CHECKS = ("pareto_k", "quadrature_error", "rhat", "divergences")
_MOST_NODES = 200


@dataclass(frozen=True)
class Parts:
    """What a file holds of a fit."""

    recipe: Recipe
    model: Model
    posterior: Posterior
    stored_effects: StoredEffects | None = None


def _of_prior(prior: priors.Prior) -> list[Any]:
    return [type(prior).__name__, *vars(prior).values()]


def _of_covariance(block: Covariance) -> Record:
    sds = [_of_prior(sd) for sd in block.sd_priors]
    return {"sds": sds, "lkj": block.correlation_prior.eta, "basis": block.basis, "start": block.start}


def _of_parameters(model: Model) -> Record:
    parameters = model.parameters
    by_term = map(parameters.covariances_of, range(len(model.data.terms)))
    return {
        "basis": parameters.main.basis,
        "aliased": parameters.main.aliased,
        "combinations": parameters.main.combinations,
        "coefficients": [_of_prior(each) for each in parameters.main.priors],
        "blocks": [[_of_covariance(block) for block in blocks] for blocks in by_term],
        "auxiliary": [_of_prior(block.prior) for block in parameters.auxiliaries],
        "unit": parameters.unit,
        "centre": parameters.main.centre,
        "defaults": parameters.defaults,
    }


def _of_diagnostics(diagnostics: Diagnostics) -> Record:
    figures = {name: getattr(diagnostics, name) for name in ("method", "ess", *_CHECKS)}
    problems = [of_problem(problem) for problem in diagnostics.problems]
    return figures | {"problems": problems, "steps": [of_step(step) for step in diagnostics.steps]}


def _of_posterior(posterior: Posterior) -> Record:
    marginal, grid, diagnostics = posterior.log_marginal_likelihood, posterior.grid, posterior.diagnostics
    return {
        "points": posterior.points,
        "parameters": posterior.parameters,
        "sources": posterior.sources,
        "laplace": {"mean": posterior.laplace.mean, "root": posterior.laplace.root},
        "diagnostics": _of_diagnostics(diagnostics),
        "log_marginal_likelihood": marginal and [marginal.value, marginal.mcse],
        "seed": posterior.seed,
        "log_density": posterior.log_density,
        "n_nodes": posterior.n_nodes,
        "effects": posterior.effects,
        "grid": grid and {"axes": grid.axes, "density": grid.density},
    }


def of_fit(parts: Parts, with_rows: bool) -> Record:
    recipe = parts.recipe
    record = of_recipe(recipe) | {"names": parts.model.names, "prior": _of_parameters(parts.model)}
    if with_rows:
        return record | {"data": of_table(recipe.table, recipe.n_dropped), "posterior": _of_posterior(parts.posterior)}
    stored = parts.stored_effects
    return record | {
        "data": None,
        "outline": of_outline(recipe),
        # Exact densities at thousands of points could be solved for the outcomes.
        "posterior": _of_posterior(replace(parts.posterior, log_density=None)),
        "stored_effects": stored and {"draws": stored.draws, "means": stored.means},
    }


def _invertible(array: Any, size: int) -> Floats:
    matrix = floats(array, (size, size), "the priors")
    require(np.isfinite(np.linalg.inv(matrix)).all(), "the priors")
    return matrix


def _priors(records: list[list[Any]], count: int) -> list[priors.Prior]:
    require(len(records) == count, "the priors")
    return [_PRIORS[kind](*values) for kind, *values in records]


def _coefficients(record: Record, names: list[str]) -> Coefficients:
    return Coefficients(
        names,
        basis=_invertible(record["basis"], len(names)),
        combinations=_invertible(record["combinations"], len(names)),
        priors=_priors(record["coefficients"], len(names)),
        centre=floats(record["centre"], (len(names),), "the priors"),
        aliased=[int(each) for each in record["aliased"]],
    )


def _covariance(record: Record, term: Term, index: int, columns: slice) -> Covariance:
    sd_names = term.sd_names(columns)
    require(len(record["start"]) == len(sd_names), "the priors")
    return Covariance(
        index,
        columns,
        sd_names,
        term.correlation_names(columns),
        sd_priors=_priors(record["sds"], len(sd_names)),
        correlation_prior=priors.LKJ(record["lkj"]),
        basis=_invertible(record["basis"], len(sd_names)),
        start=[float(each) for each in record["start"]],
    )


def _parameters(record: Record, data: Data) -> Parameters:
    unit = float(record["unit"])
    covariances = [
        _covariance(block, term, index, columns)
        for index, (term, blocks) in enumerate(zip(data.terms, record["blocks"], strict=True))
        for block, columns in zip(blocks, term.correlated, strict=True)
    ]
    kinds = data.family.auxiliary
    stated = _priors(record["auxiliary"], len(kinds))
    auxiliaries = [
        AuxiliaryBlock(kind.name, kind, prior, default.start)
        for kind, prior, default in zip(kinds, stated, data.family.defaults(unit), strict=True)
    ]
    main = _coefficients(record, data.main.coefficient_names)
    return Parameters([main], covariances, auxiliaries, unit, [str(each) for each in record["defaults"]])


def _diagnostics(record: Record) -> Diagnostics:
    require(all(isinstance(record[name], int | float | None) for name in _CHECKS), "the diagnostics")
    problems = tuple(map(to_problem, record["problems"]))
    steps = tuple(map(to_step, record["steps"]))
    checks = {name: record[name] for name in _CHECKS}
    return Diagnostics(str(record["method"]), float(record["ess"]), problems, steps, **checks)


def _effects(record: Record, data: Data, n_draws: int) -> list[Floats] | None:
    if record["effects"] is None:
        require(rules.is_integrable(data) and 0 < record["n_nodes"] <= _MOST_NODES, "the effects")
        return None
    return [
        floats(effects, (factor.n_levels, len(factor.columns), n_draws), "the effects")
        for effects, factor in zip(record["effects"], data.terms, strict=True)
    ]


def _grid(record: Record, size: int) -> GridMass:
    axes = [floats(axis, (len(axis),), "the grid's axes") for axis in record["axes"]]
    require(len(axes) == size, "the grid's axes")
    return GridMass(axes, floats(record["density"], tuple(map(len, axes)), "the grid's cells"))


def _posterior(record: Record, model: Model) -> Posterior:
    n_draws, size = len(record["points"]), len(model.names)
    require(n_draws >= FEWEST_DRAWS, "the draws")
    points = floats(record["points"], (n_draws, size), "the draws")
    parameters = floats(record["parameters"], (size, n_draws), "the draws")
    error = np.abs(model.named_values(points) - parameters).max(axis=1)
    require((error <= 1e-6 * np.abs(parameters).max(axis=1)).all(), "the draws")
    sources, log_density, marginal = record["sources"], record["log_density"], record["log_marginal_likelihood"]
    if sources is not None:
        sources = codes(sources, n_draws, max(200 * n_draws, 10**6), "the draws' sources").astype(np.uint32)
    laplace = Gaussian(
        floats(record["laplace"]["mean"], (size,), "the mode's coordinates", finite=False),
        floats(record["laplace"]["root"], (size, size), "the covariances", finite=False),
    )
    return Posterior(
        points=points,
        parameters=parameters,
        sources=sources,
        laplace=laplace,
        diagnostics=_diagnostics(record["diagnostics"]),
        log_marginal_likelihood=None if marginal is None else Estimate(*map(float, marginal)),
        seed=seeds.resolve(int(record["seed"])),
        log_density=None if log_density is None else floats(log_density, (n_draws,), "the densities", finite=False),
        n_nodes=int(record["n_nodes"]),
        effects=_effects(record, model.data, n_draws),
        grid=None if record["grid"] is None else _grid(record["grid"], size),
    )


def _data(recipe: Recipe) -> Data:
    levels = [
        codes(factor.grouping.find(recipe.table), len(recipe.table), factor.grouping.n_levels, "the grouping levels")
        for factor in recipe.factors
    ]
    return recipe.data([each.astype(np.uint32) for each in levels])


def _recipe(record: Record) -> Recipe:
    recipe = to_recipe(record)
    names = recipe.formula.columns(recipe.trials)
    if record["data"] is None:
        return replace(recipe, rows=to_outline(record["outline"], names), n_dropped=record["outline"]["n_dropped"])
    table = Table.read(to_table(record["data"]), names)
    return replace(recipe, rows=table, n_dropped=int(record["data"]["n_dropped"]))


def _stored_effects(record: Record, factor: Term, n_draws: int) -> StoredEffects:
    shape = (factor.n_levels, len(factor.columns))
    draws = floats(record["draws"], (*shape, n_draws), "the effects")
    return StoredEffects(draws, floats(record["means"], shape, "the effects"))


def to_fit(record: Record) -> Parts:
    """The saved rows are coded as any new rows would be. Nothing is learned from them."""
    recipe = _recipe(record)
    data = _data(recipe) if recipe.has_rows else recipe.data_without_rows()
    require(data.parameter_names == record["names"], "the parameters' names")
    model = Model(data, _parameters(record["prior"], data))
    _ = model.kernel
    posterior = _posterior(record["posterior"], model)
    if recipe.has_rows or not data.terms or posterior.effects is not None:
        return Parts(recipe, model, posterior)
    stored = _stored_effects(record["stored_effects"], data.terms[0], len(posterior.points))
    return Parts(recipe, model, posterior, stored)
