"""What a test report says of each assay beside its LD values."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from reweigh.arrays import Floats, Mask, blocks
from reweigh.dose.curves import Curves
from reweigh.dose.draws import SURE
from reweigh.dose.estimates import BELOW, NO_SLOPE, quantiles
from reweigh.dose.likeliest import Counts, likeliest
from reweigh.dose.reading import Assays, Layout

COLUMNS = (
    *("subjects", "controls", "doses", "slope", "slope_lower", "slope_upper"),
    *("control_mortality", "control_mortality_lower", "control_mortality_upper"),
    *("heterogeneity", "row_sd", "block_sd", "chi_square", "df", "p_value", "ess"),
    *("controls_affected", "prior_from", "prior_to"),
)


def _goodness_of_fit(counts: Counts, link: str) -> tuple[Floats, NDArray[np.int64], Floats]:
    """Pearson's statistic about each assay's own maximum-likelihood curve, its degrees of freedom and its p-value."""
    from scipy.special import chdtrc

    n_coefficients = np.minimum(counts.sums(counts.is_new_dose), 2)
    df = (counts.sums(counts.trials > 0) - n_coefficients).astype(np.int64)
    with np.errstate(all="ignore"):
        chi_square = np.where(df > 0, likeliest(counts, link).pearson(), math.nan)
    # For rows of one subject each, the statistic has no chi-square distribution.
    return chi_square, df, np.where(counts.most(counts.trials) > 1, chdtrc(df, chi_square), math.nan)


def columns(layout: Layout, assays: Assays, curves: Curves, level: float) -> dict[str, NDArray[Any]]:
    counts = assays.counts
    records = curves.records
    slope = np.empty((len(assays), 3))
    mortality = np.empty((len(assays), 3))
    for block in blocks(*curves.shape):
        slope[block] = quantiles(curves.lines(block)[1], level)
        mortality[block] = quantiles(curves.mortality(block), level)
    sizes = counts.sums(counts.trials), counts.controls, counts.sums(counts.is_new_dose)
    values = (
        *(size.astype(np.int64) for size in sizes),
        *slope.T,
        *mortality.T,
        *(records[name] for name in ("heterogeneity", "row_sd", "block_sd")),
        *_goodness_of_fit(counts, curves.link),
        records["ess"],
        counts.controls_affected.astype(np.int64),
        layout.to_doses_tested(np.maximum(assays.near[:, 0], records["lowest"])),
        layout.to_doses_tested(np.minimum(assays.near[:, 1], records["highest"])),
    )
    return dict(zip(COLUMNS, values, strict=True))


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
    has_one_dose = is_unclear & (counts.sums(counts.is_new_dose) == 1)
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
    found[status == BELOW] = f"The effect is clear, and the {layout.name}50 is below the lowest dose. Test lower doses."
    found[(treated == 0) & (assays.totals(assays.rows.trials) > 0)] = (
        "If other assays share these controls, use control=."
    )
    return found
