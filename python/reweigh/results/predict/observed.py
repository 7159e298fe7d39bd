"""The fitted responses in the units of a prediction, so that a plot can show the two together."""

from dataclasses import replace

import numpy as np

from reweigh.arrays import Floats
from reweigh.data.labels import Labels
from reweigh.data.table import Table
from reweigh.formula.parsing import columns_of
from reweigh.model.data import Data
from reweigh.model.recipe import Recipe
from reweigh.results.plots.bands import Observed

# With fewer trials than this in the typical row, the rows' own shares take too few values to follow a curve.
_FEWEST_TRIALS_ALONE = 3


def _fixed_exposures(recipe: Recipe, predicted: Table) -> dict[str, object]:
    """The columns of the offsets that have one value in all predicted rows, with that value."""
    levels = {name: Labels.of(predicted.columns[name]).levels for name in columns_of(recipe.formula.offsets)}
    return {name: values[0] for name, values in levels.items() if len(values) == 1}


def _offset_shift(recipe: Recipe, data: Data, predicted: Table, names: list[str]) -> Floats:
    """How each fitted row's offset changes when the columns `names` take their value in the predicted rows."""
    first_row = np.zeros(data.n_rows, np.int64)
    columns = recipe.table.columns | {name: predicted.columns[name][first_row] for name in names}
    return recipe.offset(replace(recipe.table, columns=columns)) - data.main.offset


def _setting(name: str, value: object) -> str:
    return f"{name} = {value:g}" if isinstance(value, float) else f"{name} = {value}"


def observed_beside(recipe: Recipe, data: Data, predicted: Table, scale: str, trials: Floats | None) -> Observed | None:
    """The fitted responses in the units of the `predicted` rows, or None if they cannot be put in those.

    `trials` are those of predicted outcomes.
    """
    family = recipe.family
    if scale == "link" and not family.has_identity_link:
        return None
    exposures = _fixed_exposures(recipe, predicted)
    shift = _offset_shift(recipe, data, predicted, list(exposures))
    if family.has_trials:
        # A share cannot be moved to another offset: one of 0 or 1 would stay where it is.
        return None if shift.any() else _successes(data, trials)
    response = data.observations.response
    settings = ", ".join(_setting(name, value) for name, value in exposures.items())
    footing = f" at {settings}" if shift.any() else ""
    return Observed(response + shift if family.has_identity_link else response * np.exp(shift), footing)


def _successes(data: Data, predicted_trials: Floats | None) -> Observed:
    """Binomial responses as shares, or beside predicted outcomes, as counts.

    Where those outcomes all have one number of trials, the counts are rescaled to that number.
    """
    response = data.observations.response
    trials = data.observations.trials
    if predicted_trials is not None and np.ptp(predicted_trials) > 0:
        return Observed(response, footing="")
    total = 1.0 if predicted_trials is None else predicted_trials[0]
    footing = f" out of {total:,.0f}" if predicted_trials is not None and (trials != total).any() else ""
    pooled_trials = trials if np.median(trials) < _FEWEST_TRIALS_ALONE else None
    return Observed(response * total / np.where(trials > 0, trials, np.nan), footing, pooled_trials)
