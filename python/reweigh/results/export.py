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
from reweigh.results.summary import gathered

if TYPE_CHECKING:
    from xarray import DataTree

_REMEDY = "Use to_arviz(rows=False) or to_arviz(rows=False, effects=False). loo() needs neither."
_SAMPLE = ("chain", "draw")


def _free(name: str, taken: Container[str]) -> str:
    """A DataTree reads slashes as paths, and a variable cannot share its name with a dimension."""
    name = name.replace("/", "\N{DIVISION SLASH}")
    while name in taken or name in (*_SAMPLE, "row"):
        name += "_"
    return name


def _order(posterior: Posterior) -> Ints:
    """Puts the copies of one proposal together, where ArviZ sees them as the repeats of a chain that stood still.

    The proposals are shuffled, since their own order may follow a grid or the parts of a mixture.
    """
    if posterior.sources is None:
        return np.arange(len(posterior.points))
    distinct, codes = np.unique(posterior.sources, return_inverse=True)
    places = seeds.generator(posterior.seed, "export").permutation(len(distinct))
    return np.argsort(places[codes], kind="stable")


def _attributes(diagnostics: Diagnostics) -> dict[str, Any]:
    """As text and numbers, which are all that a NetCDF file can hold."""
    checks = {name: value for name, value in asdict(diagnostics).items() if value is not None}
    texts = {"problems": "; ".join(diagnostics.problems), "steps": " ".join(diagnostics.steps)}
    library = {"inference_library": "reweigh", "inference_library_version": __version__}
    return library | checks | texts | {"ok": int(diagnostics.ok)}


def to_data_tree(recipe: Recipe, effects: Effects, with_effects: bool, with_rows: bool) -> "DataTree":
    import xarray

    if with_rows:
        recipe.require_rows("to_arviz()", "Give rows=False")
    data, n_draws = effects.model.data, effects.n_draws
    n_effects = sum(factor.n_levels * len(factor.columns) for factor in data.terms)
    require_room(n_draws, with_effects * n_effects + with_rows * 2 * data.n_rows, "The exported draws", _REMEDY)
    diagnostics = effects.posterior.diagnostics
    if not diagnostics.ok:
        warn(f"This fit failed its checks, which ArviZ's own cannot see: {'; '.join(diagnostics.problems)}.")
    order = _order(effects.posterior)
    # Proposals that came from no chains are in random order, so any split of them is as good as another.
    n_chains = N_CHAINS if n_draws % N_CHAINS == 0 else 1
    sample: dict[str, Any] = {"chain": range(n_chains), "draw": range(n_draws // n_chains)}

    def variable(draws: Floats, *dimension: str) -> tuple[tuple[str, ...], Floats]:
        return (*_SAMPLE, *dimension), draws.T[order].reshape(n_chains, -1, *draws.shape[:-1])

    posterior: dict[str, Any] = {}
    for name, draws in zip(effects.model.names, effects.posterior.parameters, strict=True):
        posterior[_free(name, posterior)] = variable(draws)
    for index, factor in enumerate(data.terms if with_effects else []):
        levels = _free(f"{factor.name}_level", posterior)
        posterior[levels] = recipe.factors[index].grouping.labels
        for component, name in enumerate(factor.effect_names):
            posterior[_free(name, posterior)] = variable(effects.matrix(index, component, _REMEDY), levels)
    response = _free(recipe.formula.response.text, ())
    groups = {
        "posterior": xarray.Dataset(posterior, sample),
        "sample_stats": xarray.Dataset({"row_in_draws": (_SAMPLE, order.reshape(n_chains, -1))}, sample),
    }
    if recipe.has_rows:
        by_row = {"row": recipe.table.positions}
        groups["observed_data"] = xarray.Dataset({response: ("row", data.observations.response.copy())}, by_row)
    if with_rows:
        predictor = PredictorDraws.of_fitted_rows(effects)
        for group, blocks in (
            ("log_likelihood", predictor.by_blocks(predictor.fitted_log_likelihood, "Weighing")),
            ("posterior_predictive", Prediction(recipe, effects, None, "outcome", "auto", None).blocks()),
        ):
            matrix = gathered(blocks, data.n_rows, n_draws, "The exported draws", _REMEDY)
            groups[group] = xarray.Dataset({response: variable(matrix, "row")}, sample | by_row)
    for dataset in groups.values():
        dataset.attrs.update(_attributes(diagnostics))
    return xarray.DataTree.from_dict(groups)
