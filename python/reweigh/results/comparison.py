"""Ranking models by how well they predict the same rows."""

from collections.abc import Mapping
from itertools import combinations

import numpy as np
import pandas as pd

from reweigh.errors import InputError, warn
from reweigh.results.fit import Fit
from reweigh.results.loo.result import Loo, Rows, error_of_sum

# Taking densities for probabilities may move a model's elpd by this much, far less than any difference that matters.
_HARMLESS_ERROR = 0.5


def _how_rows_differ(first: Rows, second: Rows) -> str | None:
    """The reason why two models did not score the same rows, or None if nothing shows that."""
    if len(first.positions) != len(second.positions):
        return f"they have {len(first.positions):,} and {len(second.positions):,} rows"
    if first.response is None or second.response is None:
        return None
    # Positions can be compared only where both fits were given the same table.
    if first.n_given == second.n_given and not np.array_equal(first.positions, second.positions):
        return "missing values left out different rows"
    differs = first.response != second.response
    if differs.any():
        return f"their responses differ in row {first.positions[differs.argmax()]}"
    return None


def _require_same_rows(rows: Mapping[str, Rows]) -> None:
    for first, second in combinations(rows, 2):
        reason = _how_rows_differ(rows[first], rows[second])
        if reason:
            raise InputError(
                f"{first!r} and {second!r} cannot be compared, because {reason}. "
                "Fit both to the same rows, in the same order, with the same response."
            )


def _require_comparable_scores(rows: Mapping[str, Rows]) -> None:
    """Refuses to rank a density against probabilities, unless it is wide enough to sum to 1 over the whole numbers."""
    discrete = [name for name, each in rows.items() if each.response is not None and each.density_error is None]
    too_narrow = [
        name
        for name, each in rows.items()
        if each.density_error is not None and each.density_error * len(each.positions) > _HARMLESS_ERROR
    ]
    if discrete and too_narrow:
        name = too_narrow[0]
        raise InputError(
            f"{name!r} and {discrete[0]!r} cannot be compared, because one scores densities and the other "
            f"probabilities. Those agree only where sigma is about 1 or more, and in {name!r} it is too small. "
            "For such small counts, compare the families for counts with each other."
        )


def _warn_if_unreliable(name: str, score: Loo) -> None:
    if score.ok:
        return
    count = len(score.unreliable)
    cause = f"{count:,} of its {len(score.pointwise):,} rows are unreliable" if count else "its fit failed its checks"
    warn(f"The rank of {name!r} cannot be trusted, because {cause}. Print its loo() for the remedy.")


def _table_row(score: Loo, best: Loo) -> dict[str, float]:
    gaps = score.pointwise - best.pointwise
    return {
        "elpd_loo": score.elpd_loo,
        "se": score.se,
        "p_loo": score.p_loo,
        "elpd_diff": gaps.sum(),
        "se_diff": error_of_sum(gaps) if gaps.any() else 0.0,
        "unreliable": len(score.unreliable),
    }


def compare(models: Mapping[str, Fit | Loo]) -> pd.DataFrame:
    """Ranks fits, or their `loo()` results, by leave-one-out cross-validation. The best comes first.

    `elpd_diff` is each model's shortfall from the best, and `se_diff` its standard error. `unreliable` counts the rows
    whose Pareto k is too high, and a warning names each model whose score cannot be trusted. All models must have the
    same responses in the same order. A Gaussian model is compared with one for counts only if its sigma is wide enough.
    """
    if not (isinstance(models, Mapping) and models and all(isinstance(each, Fit | Loo) for each in models.values())):
        raise InputError('compare takes a dict of fits or of their loo() results, as in compare({"a": a, "b": b}).')
    rows = {name: each._scored_rows if isinstance(each, Fit) else each.rows for name, each in models.items()}
    _require_same_rows(rows)
    _require_comparable_scores(rows)
    scores = {name: each.loo() if isinstance(each, Fit) else each for name, each in models.items()}
    ranked = sorted(scores, key=lambda name: -scores[name].elpd_loo)
    for name in ranked:
        _warn_if_unreliable(name, scores[name])
    best = scores[ranked[0]]
    return pd.DataFrame([_table_row(scores[name], best) for name in ranked], ranked)
