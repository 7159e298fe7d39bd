"""What a test report says of each assay beside its LD values."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from reweigh.arrays import Floats, blocks
from reweigh.dose.curves import Curves
from reweigh.dose.draws import SURE
from reweigh.dose.estimates import quantiles
from reweigh.dose.reading import Assays
from reweigh.model.families import BinomialWithMortality

COLUMNS = (
    *("subjects", "controls", "doses", "slope", "slope_lower", "slope_upper"),
    *("control_mortality", "control_mortality_lower", "control_mortality_upper"),
    *("heterogeneity", "row_sd", "block_sd", "chi_square", "df", "ess"),
)


def _pearson(assays: Assays, curves: Curves, intercept: Floats, slope: Floats, mortality: Floats) -> Floats:
    """Each assay's chi-square about the given curve, over its treated rows."""
    rows, owner = assays.rows, assays.sources[:, 0].searchsorted(assays.owners).clip(max=len(assays) - 1)
    eta = intercept[owner] + slope[owner] * np.where(rows.is_treated, rows.dose - curves.records["centre"][owner], 0)
    expected = BinomialWithMortality(curves.link).mean(eta, mortality[None, owner]).clip(1e-12, 1 - 1e-12)
    terms = np.square(rows.affected - rows.trials * expected) / (rows.trials * expected * (1 - expected))
    return assays.totals(np.where(rows.is_treated, terms, 0))


def _doses_tested(assays: Assays) -> Floats:
    rows, owners = assays.rows, assays.owners
    is_new = np.append(True, (rows.dose[1:] != rows.dose[:-1]) | (owners[1:] != owners[:-1]))
    return assays.totals(is_new & rows.is_treated)


def columns(assays: Assays, curves: Curves, level: float) -> dict[str, NDArray[Any]]:
    rows, records, middles = assays.rows, curves.records, np.empty((3, len(assays), 3))
    for block in blocks(*curves.shape):
        middles[:, block] = [quantiles(draws, level) for draws in (*curves.lines(block), curves.mortality(block))]
    intercept, slope, mortality = middles
    df = np.maximum(assays.totals(rows.is_treated) - 2, 0).astype(np.int64)
    chi_square = _pearson(assays, curves, intercept[:, 0], slope[:, 0], mortality[:, 0])
    counts = (
        assays.totals(rows.trials * rows.is_treated),
        assays.totals(rows.trials * ~rows.is_treated, shared=True),
        _doses_tested(assays),
    )
    values = (
        *(count.astype(np.int64) for count in counts),
        *slope.T,
        *mortality.T,
        *(records[name] for name in ("heterogeneity", "row_sd", "block_sd")),
        np.where(df > 0, chi_square, math.nan),
        df,
        records["ess"],
    )
    return dict(zip(COLUMNS, values, strict=True))


def notes(assays: Assays, curves: Curves, falling: bool) -> NDArray[np.object_]:
    """Why an assay has no estimate, and what to do about it. Later notes take the place of earlier ones."""
    rows, rising = assays.rows, curves.records["rising"]
    affected, treated = assays.treated_totals()
    found, is_unclear = np.full(len(assays), "", dtype=object), rising < SURE
    found[is_unclear] = "The response may not depend on the dose."
    found[is_unclear & (_doses_tested(assays) == 1)] = "Only one dose was tested, which gives no slope."
    found[is_unclear & (affected == 0)] = "No subject was affected at any dose. Test higher doses."
    found[is_unclear & (affected == treated)] = "Every subject was affected at every dose. Test lower doses."
    found[1 - rising >= SURE] = (
        "The response rises with dose. If it counts the affected, leave out falling=True."
        if falling
        else "The response falls with dose. If it counts survivors, use falling=True."
    )
    found[(treated == 0) & (assays.totals(rows.trials) > 0)] = "If other assays share these controls, use control=."
    return found
