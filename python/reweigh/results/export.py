"""A fit in ArviZ's layout."""

from collections.abc import Container
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import numpy as np

from reweigh import __version__, seeds
from reweigh.arrays import Floats, Ints, require_room
from reweigh.errors import warn
from reweigh.inference.posterior import N_CHAINS, Diagnostics, Posterior
from reweigh.model.recipe import Recipe
from reweigh.results.effects import Effects
from reweigh.results.predict.linear import PredictorDraws
from reweigh.results.predict.prediction import Prediction
from reweigh.results.summary import Blocks, gathered

if TYPE_CHECKING:
    from xarray import Dataset, DataTree

_WHAT = "The exported draws"
_REMEDY = "Use to_arviz(rows=False) or to_arviz(rows=False, effects=False). loo() needs neither."
_SAMPLE_DIMENSIONS = ("chain", "draw")


def _free_name(name: str, taken: Container[str]) -> str:
    """The nearest name that xarray allows. It reads slashes as paths, and keeps variables and dimensions apart."""
    name = name.replace("/", "\N{DIVISION SLASH}")
    while name in taken or name in (*_SAMPLE_DIMENSIONS, "row"):
        name += "_"
    return name


def _export_order(posterior: Posterior) -> Ints:
    """Puts the copies of one proposal together, where ArviZ sees them as the repeats of a chain that stood still.

    The proposals are shuffled, since their own order may follow a grid or the parts of a mixture.
    """
    if posterior.sources is None:
        return np.arange(len(posterior.points))
    distinct, codes = np.unique(posterior.sources, return_inverse=True)
    places = seeds.generator(posterior.seed, "export").permutation(len(distinct))
    return np.argsort(places[codes], kind="stable")


class _Chains:
    """The fit's draws, dealt into the chains that ArviZ expects."""

    def __init__(self, posterior: Posterior) -> None:
        self.order = _export_order(posterior)
        n_draws = len(self.order)
        # Proposals that came from no chains are in random order, so any split of them is as good as another.
        self.n_chains = N_CHAINS if n_draws % N_CHAINS == 0 else 1
        self.coordinates: dict[str, Any] = {"chain": range(self.n_chains), "draw": range(n_draws // self.n_chains)}

    def variable(self, draws: Floats | Ints, *dimensions: str) -> tuple[tuple[str, ...], Floats | Ints]:
        """An xarray variable, from one quantity's draws or from quantities x draws along a named dimension."""
        by_chain = draws.T[self.order].reshape(self.n_chains, -1, *draws.shape[:-1])
        return (*_SAMPLE_DIMENSIONS, *dimensions), by_chain


def _posterior_variables(recipe: Recipe, effects: Effects, chains: _Chains, with_effects: bool) -> dict[str, Any]:
    """The parameters and, if asked for, the effects with their levels' labels."""
    variables: dict[str, Any] = {}
    for name, draws in zip(effects.model.names, effects.posterior.parameters, strict=True):
        variables[_free_name(name, variables)] = chains.variable(draws)
    if not with_effects:
        return variables
    for index, term in enumerate(effects.model.data.terms):
        dimension = _free_name(f"{term.name}_level", variables)
        variables[dimension] = recipe.factors[index].grouping.labels
        for column, name in enumerate(term.effect_names):
            draws = effects.matrix(index, column, _REMEDY)
            variables[_free_name(name, variables)] = chains.variable(draws, dimension)
    return variables


def _row_groups(recipe: Recipe, effects: Effects, chains: _Chains, with_draws: bool) -> dict[str, "Dataset"]:
    """The observed response and, if asked for, each row's log likelihoods and simulated outcomes."""
    from xarray import Dataset

    data = effects.model.data
    response = _free_name(recipe.formula.response.text, taken=())
    by_row = {"row": recipe.table.positions}
    groups = {"observed_data": Dataset({response: ("row", data.observations.response.copy())}, by_row)}
    if not with_draws:
        return groups

    def dataset(chunks: Blocks) -> Dataset:
        draws = gathered(chunks, data.n_rows, effects.n_draws, _WHAT, _REMEDY)
        return Dataset({response: chains.variable(draws, "row")}, chains.coordinates | by_row)

    predictor = PredictorDraws.of_fitted_rows(effects)
    groups["log_likelihood"] = dataset(predictor.by_blocks(predictor.fitted_log_likelihood, "Weighing"))
    outcomes = Prediction(recipe, effects, new=None, scale="outcome", groups="auto", seed=None)
    groups["posterior_predictive"] = dataset(outcomes.blocks())
    return groups


def _attributes(diagnostics: Diagnostics) -> dict[str, Any]:
    """The checks as text and numbers, which are all that a NetCDF file can hold."""
    checks = {name: value for name, value in asdict(diagnostics).items() if value is not None}
    texts = {"problems": "; ".join(diagnostics.problems), "steps": " ".join(diagnostics.steps)}
    library = {"inference_library": "reweigh", "inference_library_version": __version__}
    return library | checks | texts | {"ok": int(diagnostics.ok)}


def _require_room_for_export(effects: Effects, with_effects: bool, with_rows: bool) -> None:
    data = effects.model.data
    n_quantities = 0
    if with_effects:
        n_quantities += sum(term.n_levels * term.width for term in data.terms)
    if with_rows:
        # Each row has a log likelihood and an outcome.
        n_quantities += 2 * data.n_rows
    require_room(effects.n_draws, n_quantities, _WHAT, _REMEDY)


def to_data_tree(recipe: Recipe, effects: Effects, *, with_effects: bool, with_rows: bool) -> "DataTree":
    from xarray import Dataset, DataTree

    if with_rows:
        recipe.require_rows("to_arviz()", "Give rows=False")
    _require_room_for_export(effects, with_effects, with_rows)
    diagnostics = effects.posterior.diagnostics
    if not diagnostics.ok:
        warn(f"This fit failed its checks, which ArviZ's own cannot see: {'; '.join(diagnostics.problems)}.")
    chains = _Chains(effects.posterior)
    groups = {
        "posterior": Dataset(_posterior_variables(recipe, effects, chains, with_effects), chains.coordinates),
        "sample_stats": Dataset({"row_in_draws": chains.variable(np.arange(effects.n_draws))}, chains.coordinates),
    }
    if recipe.has_rows:
        groups |= _row_groups(recipe, effects, chains, with_draws=with_rows)
    for dataset in groups.values():
        dataset.attrs.update(_attributes(diagnostics))
    return DataTree.from_dict(groups)
