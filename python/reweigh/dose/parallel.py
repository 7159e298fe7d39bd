"""Curves that share a slope, and whether the data support that."""

import math
from dataclasses import dataclass

import numpy as np

from reweigh.arrays import Floats, Mask
from reweigh.dose import general
from reweigh.dose.curves import Curve, Curves
from reweigh.dose.draws import SURE, Settings
from reweigh.dose.prior import curve_prior
from reweigh.dose.reading import Assays

MOST_PARALLEL = 100
_SIGNIFICANT = 0.05
_PROBABLE = 0.9


@dataclass(frozen=True)
class Parallelism:
    """Cochran's Q test of equal slopes, on the posteriors that the assays have when each is fitted alone."""

    chi_square: float
    df: int
    p_value: float
    shared: Mask
    """Which assays share the slope. The others keep their own curves."""

    @property
    def supported(self) -> bool:
        return self.p_value >= _SIGNIFICANT

    def __str__(self) -> str:
        if self.df < 1:
            return "Fewer than two assays show the effect over several doses, so nothing supports parallel curves."
        test = f"chi-square {self.chi_square:.1f} on {self.df} df, p = {self.p_value:.2g}"
        if self.supported:
            return f"The data are consistent with parallel curves ({test})."
        return f"The data do NOT support parallel curves ({test}). Fit them without parallel=True."


def _sharers(assays: Assays, curves: Curves, steepness: Floats) -> Mask:
    """An assay joins if it shows the effect by itself, or has a partial response that allows the others' slope.

    So one that is plainly flat, or runs the wrong way, cannot spoil the rest.
    """
    rising, (affected, treated) = curves.records["rising"], assays.treated_totals()
    is_clear = rising >= SURE
    if not is_clear.any():
        return is_clear
    allows_it = (steepness > np.median(steepness[is_clear])).mean(axis=1) > 1 - SURE
    shared: Mask = is_clear | ((affected > 0) & (affected < treated) & (allows_it | (rising > _PROBABLE)))
    return shared


def share_slope(assays: Assays, curves: Curves, settings: Settings, seed: int) -> Parallelism:
    """Replaces curves that were fitted alone by parallel ones."""
    from scipy.special import chdtrc

    has_slope, slopes = curves.records["highest"] > curves.records["lowest"], curves.lines(slice(None))[1]
    spread = float(np.median(curves.records["spread"][has_slope])) if has_slope.any() else 1.0
    # Posteriors are nearer to normal on this scale than on the slope's own.
    steepness = curve_prior(settings.link).coordinates(slopes, slopes * spread)[1]
    shared = _sharers(assays, curves, steepness)
    if len(members := np.flatnonzero(shared).tolist()) < 2:
        return Parallelism(math.nan, 0, math.nan, shared & False)
    joined, every = [assays[index] for index in members], slice(None, None, settings.n_sampled // settings.n_draws)
    for index, assay, draws in zip(members, joined, general.sample(joined, spread, settings, seed), strict=True):
        curves.keep(index, Curve.of(assay, spread, draws, every))

    alone = steepness[shared & has_slope]
    means, precisions, df = alone.mean(axis=1), 1 / alone.var(axis=1), len(alone) - 1
    chi_square = float(precisions @ np.square(means - np.average(means, weights=precisions)))
    return Parallelism(chi_square, df, float(chdtrc(df, chi_square)) if df else math.nan, shared)
