"""What a test report says of each assay beside its LD values."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from reweigh.arrays import Floats, Mask, blocks
from reweigh.dose.assays import Assays
from reweigh.dose.curves import Curves
from reweigh.dose.draws import SURE
from reweigh.dose.estimates import BELOW, NO_SLOPE, NOT_REACHED, quantiles
from reweigh.dose.goodness import goodness_of_fit
from reweigh.dose.layout import Layout

COLUMNS = (
    *("subjects", "controls", "doses", "slope", "slope_lower", "slope_upper"),
    *("control_mortality", "control_mortality_lower", "control_mortality_upper"),
    *("heterogeneity", "row_sd", "block_sd", "chi_square", "df", "p_value", "ess"),
    *("controls_affected", "prior_from", "prior_to"),
    *("plateau", "ceiling", "ceiling_lower", "ceiling_upper", "lack_of_fit"),
)


def _with_ends(name: str, intervals: Floats) -> dict[str, Floats]:
    return dict(zip((name, f"{name}_lower", f"{name}_upper"), intervals.T, strict=True))


def columns(layout: Layout, assays: Assays, curves: Curves, level: float) -> dict[str, NDArray[Any]]:
    """The `COLUMNS`, in order."""
    counts = assays.counts
    records = curves.records
    slope = np.empty((len(assays), 3))
    mortality = np.empty((len(assays), 3))
    ceiling = np.empty((len(assays), 3))
    for chunk in blocks(*curves.shape):
        slope[chunk] = quantiles(curves.lines(chunk).slope, level)
        mortality[chunk] = quantiles(curves.mortality(chunk), level)
        ceiling[chunk] = quantiles(curves.ceiling(chunk), level)
    ceiling[list(curves.failures)] = math.nan
    found = {
        "subjects": counts.sums(counts.trials).astype(np.int64),
        "controls": counts.controls.astype(np.int64),
        "controls_affected": counts.controls_affected.astype(np.int64),
        "doses": counts.n_doses.astype(np.int64),
        "prior_from": layout.to_doses_tested(np.maximum(assays.outlooks.lowest_near, records["lowest"])),
        "prior_to": layout.to_doses_tested(np.minimum(assays.outlooks.highest_near, records["highest"])),
        **{name: records[name] for name in ("heterogeneity", "plateau", "row_sd", "block_sd", "ess")},
        **_with_ends("slope", slope),
        **_with_ends("control_mortality", mortality),
        **_with_ends("ceiling", ceiling),
        **goodness_of_fit(counts, curves.link, curves.levels_off)._asdict(),
    }
    return {name: found[name] for name in COLUMNS}


def notes(
    assays: Assays, curves: Curves, layout: Layout, status: NDArray[np.object_], is_above: Mask
) -> NDArray[np.object_]:
    """Why an assay has no estimate, and what to do about it. Later notes take the place of earlier ones.

    `status` is that of the LD50, and `is_above` marks those that are surely above the highest dose.
    """
    counts = assays.counts
    rising = curves.records["rising"]
    affected, treated = assays.treated_totals()
    is_unclear = rising < SURE
    has_one_dose = is_unclear & (counts.n_doses == 1)
    found = np.full(len(assays), "", dtype=object)
    found[is_unclear] = "The response may not depend on the dose."
    found[is_unclear & (affected == 0)] = "No subject was affected at any dose. Test higher doses."
    found[status == NO_SLOPE] = (
        "The doses affect more subjects than the controls lose, but show no clear slope. Test a wider range of doses."
    )
    found[has_one_dose] = "Only one dose was tested, which gives no slope."
    found[has_one_dose & is_above] = (
        f"The {layout.name}50 lies above the only dose tested, which is what a limit test asks."
    )
    found[is_unclear & (affected == treated)] = "Every subject was affected at every dose. Test lower doses."
    found[1 - rising >= SURE] = (
        "The response rises with dose. If it counts the affected, leave out falling=True."
        if layout.falling
        else "The response falls with dose. If it counts survivors, use falling=True."
    )
    found[status == NOT_REACHED] = f"The response may level off below 50%, so the {layout.name}50 has only a bound."
    found[status == BELOW] = f"The effect is clear, and the {layout.name}50 is below the lowest dose. Test lower doses."
    found[(treated == 0) & (assays.totals(assays.rows.trials) > 0)] = (
        "If other assays share these controls, use control=."
    )
    return found
