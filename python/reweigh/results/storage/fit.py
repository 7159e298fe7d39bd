"""A whole fit as a record, and back: its recipe, its rows or their outline, its parameters and its posterior."""

from dataclasses import dataclass, replace

import numpy as np

from reweigh.data.table import Table
from reweigh.inference.posterior import Posterior
from reweigh.model.data import Data
from reweigh.model.model import Model
from reweigh.model.recipe import Recipe
from reweigh.model.terms import Term
from reweigh.results.effects import StoredEffects
from reweigh.results.storage.checks import Record, codes, floats, require
from reweigh.results.storage.outline import of_outline, to_outline
from reweigh.results.storage.parameters import of_parameters, to_parameters
from reweigh.results.storage.posterior import of_posterior, to_posterior
from reweigh.results.storage.recipe import of_recipe, to_recipe
from reweigh.results.storage.table import of_table, to_table


@dataclass(frozen=True)
class Parts:
    """What a file holds of a fit."""

    recipe: Recipe
    model: Model
    posterior: Posterior
    stored_effects: StoredEffects | None = None


def of_fit(parts: Parts, with_rows: bool) -> Record:
    recipe = parts.recipe
    record = of_recipe(recipe) | {"names": parts.model.names, "prior": of_parameters(parts.model)}
    if with_rows:
        return record | {"data": of_table(recipe.table, recipe.n_dropped), "posterior": of_posterior(parts.posterior)}
    stored = parts.stored_effects
    return record | {
        "data": None,
        "outline": of_outline(recipe),
        # Exact densities at thousands of points could be solved for the outcomes.
        "posterior": of_posterior(replace(parts.posterior, log_density=None)),
        "stored_effects": None if stored is None else {"draws": stored.draws, "means": stored.means},
    }


def _recipe(record: Record) -> Recipe:
    """The recipe with the fitted rows, or with their outline."""
    recipe = to_recipe(record)
    names = recipe.formula.columns(recipe.trials)
    if record["data"] is None:
        return replace(recipe, rows=to_outline(record["outline"], names), n_dropped=record["outline"]["n_dropped"])
    table = Table.read(to_table(record["data"]), names)
    return replace(recipe, rows=table, n_dropped=int(record["data"]["n_dropped"]))


def _data(recipe: Recipe) -> Data:
    """The saved rows, coded as any new rows would be. Nothing is learned from them."""
    if not recipe.has_rows:
        return recipe.data_without_rows()
    codes_by_factor = []
    for factor in recipe.factors:
        found = factor.grouping.find(recipe.table)
        checked = codes(found, len(recipe.table), factor.grouping.n_levels, "the grouping levels")
        codes_by_factor.append(checked.astype(np.uint32))
    return recipe.data(codes_by_factor)


def _stored_effects(record: Record, term: Term, n_draws: int) -> StoredEffects:
    return StoredEffects(
        draws=floats(record["draws"], (term.n_levels, term.width, n_draws), "the effects"),
        means=floats(record["means"], (term.n_levels, term.width), "the effects"),
    )


def to_fit(record: Record) -> Parts:
    recipe = _recipe(record)
    data = _data(recipe)
    require(data.parameter_names == record["names"], "the parameters' names")
    model = Model(data, to_parameters(record["prior"], data))
    # The kernel is built now, so that whatever it refuses is reported as damage to the file.
    _ = model.kernel
    posterior = to_posterior(record["posterior"], model)
    if recipe.has_rows or not data.terms or posterior.effects is not None:
        return Parts(recipe, model, posterior)
    # The effects were integrated out, and there are no rows to draw them from. Such a model has only one term.
    (term,) = data.terms
    return Parts(recipe, model, posterior, _stored_effects(record["stored_effects"], term, len(posterior.points)))
