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
    """Where the other scenario has the same ids under another treatment, as variables x rows of each scenario."""

    new: Mask
    versus: Mask


def treatments_of(recipe: Recipe, grouping: Grouping) -> Mask:
    """Which of a factor's variables are treatments."""
    predictors = set(recipe.formula.predictor_columns(groups=False))
    return np.array([not predictors.isdisjoint(variable.columns()) for variable in grouping.by])


def _numbered(*placements: Placement) -> list[Ints]:
    """Each placement's labels as numbers, variables x rows. Equal labels have equal numbers in all of them."""
    numbers: dict[object, int] = {}
    numbered = []
    for placement in placements:
        by_level = [[numbers.setdefault(label, len(numbers)) for label in level] for level in placement.labels]
        numbered.append(np.array(by_level)[placement.codes].T)
    return numbered


def _has_labels(placement: Placement) -> bool:
    """False for a scenario without the factor's columns, whose rows are all in one nameless new group."""
    return bool(placement.labels[0])


def _without(numbered: Ints, is_ignored: Mask) -> Ints:
    """Makes all rows agree in some of the variables."""
    return np.where(is_ignored[:, None], 0, numbered)


def _set_treatments(scenario: Ints, is_treatment: Mask) -> Mask:
    """Which variables are treatments that have one value in all of a scenario's rows."""
    is_set: Mask = is_treatment & (scenario == scenario[:, :1]).all(axis=1)
    return is_set


def _are_fitted_rows(scenario: Ints, fitted: Ints, is_treatment: Mask) -> bool:
    """Whether a scenario is the fitted rows, apart from treatments that it sets to one value."""
    is_as_fitted = (scenario == fitted).all(axis=1)
    return bool((is_as_fitted | _set_treatments(scenario, is_treatment)).all())


def _levels_of(grouping: Grouping) -> Placement:
    """A placement with one row for each fitted level."""
    levels = np.arange(grouping.n_levels)
    pairs = zip(grouping.combinations, grouping.values, strict=True)
    by_variable = [Labels(codes, values).values() for codes, values in pairs]
    return Placement(codes=levels, fitted=levels, labels=list(zip(*by_variable, strict=True)))


def may_be_fitted_rows(scenarios: list[Placement], grouping: Grouping, n_rows: int, is_treatment: Mask) -> bool:
    """Whether the scenarios could be the fitted rows with a treatment set, going by their number and levels alone.

    If not, `shared_placements` gives the same answer without those rows.
    """
    if not all(len(each.codes) == n_rows and _has_labels(each) for each in scenarios):
        return False
    levels, *numbered = _numbered(_levels_of(grouping), *scenarios)
    are_set = [_set_treatments(each, is_treatment) for each in numbered]
    for scenario, is_set in zip(numbered, are_set, strict=True):
        given, fitted = (np.unique(_without(each, is_set), axis=1) for each in (scenario, levels))
        if not np.array_equal(given, fitted):
            return False
    return bool(np.any(are_set))


def _switches_in_pairs(new: Ints, versus: Ints, is_treatment: Mask) -> _Switches:
    """A pair of rows switches the treatments that it differs in, if it has the same ids."""
    differs = new != versus
    has_same_ids = ~differs[~is_treatment].any(axis=0)
    is_switched = differs & has_same_ids
    return _Switches(is_switched, is_switched)


def _switches_in_averages(new: Ints, versus: Ints, is_treatment: Mask) -> _Switches:
    """Rows have no partners here. A unit, or combination of ids, switches a treatment if its mix of that changes."""
    both = np.hstack([new, versus])
    is_new = np.arange(both.shape[1]) < new.shape[1]
    _, units = np.unique(_without(both, is_treatment), axis=1, return_inverse=True)
    units = units.ravel()
    sides = pd.DataFrame({"new": is_new, "versus": ~is_new})
    in_unit = sides.groupby(units).transform("sum")
    is_switched = np.zeros(both.shape, bool)
    for variable in np.flatnonzero(is_treatment):
        in_cell = sides.groupby([units, both[variable]]).transform("sum")
        # This compares a value's shares of the unit's rows in the two scenarios, without dividing by zero.
        has_other_share = in_cell["new"] * in_unit["versus"] != in_cell["versus"] * in_unit["new"]
        is_switched[variable] = np.isin(units, units[has_other_share])
    return _Switches(is_switched[:, is_new], is_switched[:, ~is_new])


def _with_fresh_levels(placement: Placement, is_switched: Mask) -> Placement:
    """Moves the switched rows to unseen levels. Their labels lack the treatment, so both scenarios get one effect."""
    # Each distinct pair of an old level and its switched treatments becomes a level.
    pairs, codes = np.unique(np.vstack([placement.codes, is_switched]), axis=1, return_inverse=True)
    old_levels = pairs[0]
    switches = pairs[1:].T
    labels = []
    for level, switched in zip(old_levels.tolist(), switches.tolist(), strict=True):
        variables = zip(placement.labels[level], switched, strict=True)
        labels.append(tuple("(any)" if is_dropped else label for label, is_dropped in variables))
    fitted = np.where(switches.any(axis=1), -1, placement.fitted[old_levels])
    return Placement(codes.ravel(), fitted, labels)


def shared_placements(
    new: Placement, versus: Placement, fitted: Placement | None, is_treatment: Mask, average: bool
) -> tuple[Placement, Placement]:
    """Where the two scenarios' rows belong. Without `average`, they must have the same number of rows.

    The fitted rows stay in the levels that they were `fitted` in. For other rows, nothing says which plot is meant.
    `fitted` is needed only if the scenarios `may_be_fitted_rows`.
    """
    if not (_has_labels(new) and _has_labels(versus)):
        return new, versus
    if fitted is not None:
        fitted_numbers, *scenarios = _numbered(fitted, new, versus)
        if all(_are_fitted_rows(each, fitted_numbers, is_treatment) for each in scenarios):
            return fitted, fitted
    new_numbers, versus_numbers = _numbered(new, versus)
    find_switches = _switches_in_averages if average else _switches_in_pairs
    switches = find_switches(new_numbers, versus_numbers, is_treatment)
    return _with_fresh_levels(new, switches.new), _with_fresh_levels(versus, switches.versus)
