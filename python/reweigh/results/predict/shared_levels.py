"""Keeps a contrast from moving its rows to other groups when it only changes their treatment.

In `y ~ variety + (1 | block:variety)`, a level is a plot. Its label holds the variety, but its effect is the plot's own
and would be the same under any variety. So both scenarios must share it, as they do when plots have ids of their own.
The variables of such a factor are *treatments*, which are also predictors, and *ids*, which are not.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from reweigh.arrays import Ints, Mask
from reweigh.data.labels import Labels
from reweigh.formula.grouping import Grouping, Placement
from reweigh.model.recipe import Recipe


@dataclass(frozen=True)
class _Switches:
    """Variables x rows of each scenario: where the other scenario has the same ids under another treatment."""

    new: Mask
    versus: Mask


def treatments_of(recipe: Recipe, grouping: Grouping) -> Mask:
    """Which of a factor's variables are treatments."""
    predictors = set(recipe.formula.predictor_columns(groups=False))
    return np.array([not predictors.isdisjoint(variable.columns()) for variable in grouping.by])


def _numbered(*placements: Placement) -> list[Ints]:
    """Variables x rows for each placement, in which equal labels have equal numbers."""
    numbers: dict[object, int] = {}
    by_level = [
        [[numbers.setdefault(label, len(numbers)) for label in level] for level in placement.labels]
        for placement in placements
    ]
    return [np.array(levels)[placement.codes].T for levels, placement in zip(by_level, placements, strict=True)]


def _set_treatments(scenario: Ints, is_treatment: Mask) -> Mask:
    """Those that have one value in all of a scenario's rows."""
    is_set: Mask = is_treatment & (scenario == scenario[:, :1]).all(axis=1)
    return is_set


def _are_fitted_rows(scenario: Ints, fitted: Ints, is_treatment: Mask) -> bool:
    """Whether a scenario is the fitted rows, apart from treatments that it sets to one value."""
    return bool((_set_treatments(scenario, is_treatment) | (scenario == fitted).all(axis=1)).all())


def _levels_of(grouping: Grouping) -> Placement:
    """One row for each fitted level."""
    levels = np.arange(grouping.n_levels)
    pairs = zip(grouping.combinations, grouping.values, strict=True)
    return Placement(levels, levels, list(zip(*(Labels(*pair).values() for pair in pairs), strict=True)))


def may_be_fitted_rows(scenarios: list[Placement], grouping: Grouping, n_rows: int, is_treatment: Mask) -> bool:
    """Whether the scenarios could be the fitted rows with a treatment set, going by their number and levels alone.

    If not, `shared_placements` gives the same answer without those rows.
    """
    if not all(len(each.codes) == n_rows and each.labels[0] for each in scenarios):
        return False
    levels, *numbered = _numbered(_levels_of(grouping), *scenarios)
    are_set = [_set_treatments(each, is_treatment) for each in numbered]
    for scenario, is_set in zip(numbered, are_set, strict=True):
        given, fitted = (np.unique(each * ~is_set[:, None], axis=1) for each in (scenario, levels))
        if not np.array_equal(given, fitted):
            return False
    return bool(np.any(are_set))


def _switches_in_pairs(new: Ints, versus: Ints, is_treatment: Mask) -> _Switches:
    differs = new != versus
    is_switched = differs & ~differs[~is_treatment].any(axis=0)
    return _Switches(is_switched, is_switched)


def _switches_in_averages(new: Ints, versus: Ints, is_treatment: Mask) -> _Switches:
    """Rows have no partners here, so each combination of ids is asked whether its mix of treatments changes."""
    both = np.hstack([new, versus])
    is_new = np.arange(both.shape[1]) < new.shape[1]
    units = np.unique(both * ~is_treatment[:, None], axis=1, return_inverse=True)[1].ravel()
    is_switched = np.zeros(both.shape, bool)
    for variable in np.flatnonzero(is_treatment):
        sides = pd.DataFrame({"new": is_new, "versus": ~is_new})
        in_cell = sides.groupby([units, both[variable]]).transform("sum")
        in_unit = sides.groupby(units).transform("sum")
        has_other_share = in_cell["new"] * in_unit["versus"] != in_cell["versus"] * in_unit["new"]
        is_switched[variable] = np.isin(units, units[has_other_share])
    return _Switches(is_switched[:, is_new], is_switched[:, ~is_new])


def _with_fresh_levels(placement: Placement, is_switched: Mask) -> Placement:
    """Moves the switched rows to unseen levels. Their labels lack the treatment, so both scenarios get one effect."""
    kinds, codes = np.unique(np.vstack([placement.codes, is_switched]), axis=1, return_inverse=True)
    labels = [
        tuple(
            "(any)" if is_dropped else label for label, is_dropped in zip(placement.labels[level], drops, strict=True)
        )
        for level, *drops in kinds.T.tolist()
    ]
    return Placement(codes.ravel(), np.where(kinds[1:].any(axis=0), -1, placement.fitted[kinds[0]]), labels)


def shared_placements(
    new: Placement, versus: Placement, fitted: Placement | None, is_treatment: Mask, average: bool
) -> tuple[Placement, Placement]:
    """Where the two scenarios' rows belong. Without `average`, they must have the same number of rows.

    The fitted rows stay in the levels that they were `fitted` in. For other rows, nothing says which plot is meant.
    `fitted` is needed only if the scenarios `may_be_fitted_rows`.
    """
    if not (new.labels[0] and versus.labels[0]):
        # A scenario without this factor's columns is in one new group already.
        return new, versus
    if fitted is not None:
        fitted_numbers, *scenarios = _numbered(fitted, new, versus)
        if all(_are_fitted_rows(each, fitted_numbers, is_treatment) for each in scenarios):
            return fitted, fitted
    new_numbers, versus_numbers = _numbered(new, versus)
    switches = (_switches_in_averages if average else _switches_in_pairs)(new_numbers, versus_numbers, is_treatment)
    return _with_fresh_levels(new, switches.new), _with_fresh_levels(versus, switches.versus)
