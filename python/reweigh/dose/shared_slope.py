"""Curves that share a slope, and whether the data support that."""

import math
from dataclasses import dataclass

import numpy as np

from reweigh.arrays import Floats, Mask
from reweigh.dose import general
from reweigh.dose.assays import Assays
from reweigh.dose.curves import Curve, Curves
from reweigh.dose.draws import SURE, Settings
from reweigh.dose.model import CurveModels
from reweigh.dose.prior import CurvePrior
from reweigh.errors import FitError, InputError
from reweigh.inference.findings import Problem
from reweigh.inference.posterior import Diagnostics

# The joint fit's time grows faster than its number of parameters, and controls add one more for each assay.
_MOST_ASSAYS = 200
_MOST_WITH_CONTROLS = 50
_SIGNIFICANT = 0.05
# An assay whose slope is positive with this probability may borrow the others' slope.
_PROBABLE = 0.9
# Beyond this many of its own scales, the slope's prior starts to pull against clear data.
_STEEPEST = 1.5
# Priors whose scales differ by this factor differ by about their own sd in the steepness.
_MUCH_WIDER = 2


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


def require_few(assays: Assays) -> None:
    has_controls = not assays.rows.is_treated.all()
    most = _MOST_WITH_CONTROLS if has_controls else _MOST_ASSAYS
    if len(assays) > most:
        which = "assays with controls" if has_controls else "assays"
        raise InputError(
            f"At most {most} {which} can share a slope, but there are {len(assays):,}. "
            "Split the table, or leave out parallel=True."
        )


def _fit_together(assays: Assays, members: Mask, curves: Curves, spread: float, settings: Settings, seed: int) -> None:
    indices = np.flatnonzero(members).tolist()
    joined = [assays[index] for index in indices]
    with np.errstate(all="ignore"):
        draws = general.sample(CurveModels(joined, spread, CurvePrior.of(joined, settings)), settings, seed)
    # Ratios need the same draws of every curve.
    kept = slice(None, None, settings.n_sampled // settings.n_draws)
    for index, assay, own in zip(indices, joined, draws, strict=True):
        curves.keep(index, Curve.of(assay, spread, own, kept))


def _join(assays: Assays, curves: Curves, spread: float, settings: Settings, seed: int) -> Mask:
    """Fits the assays that can share a slope together, and returns which they are.

    One joins if it probably shows the effect by itself, or has a partial response at its only dose. So one that is
    flat, or runs the wrong way, cannot spoil the rest. If the doubtful ones upset the sampler, they are left out too.
    A curve that levels off is parallel to no curve that does not, so it stays out as well.
    """
    records = curves.records
    affected, treated = assays.treated_totals()
    is_clear = (records["rising"] >= SURE) & ~curves.levels_off
    is_partial = (affected > 0) & (affected < treated)
    is_promising = (records["highest"] == records["lowest"]) | (records["rising"] > _PROBABLE)
    with_doubtful = is_clear | (is_partial & is_promising & ~curves.levels_off)
    for members in (with_doubtful, is_clear):
        if not is_clear.any() or members.sum() < 2:
            break
        try:
            _fit_together(assays, members, curves, spread, settings, seed)
        except ArithmeticError as error:
            if (members == is_clear).all():
                raise FitError(
                    f"The joint posterior could not be sampled reliably ({error}). "
                    "Fit the curves without parallel=True, or fewer at a time.",
                    Diagnostics("none", 0.0, (Problem.of_error(error),)),
                ) from None
        else:
            shared: Mask = members
            return shared
    return np.zeros(len(assays), dtype=bool)


def _shared_spread(curves: Curves, has_slope: Mask, slopes: Floats) -> float:
    """The unit of dose for the joint prior: the assays' usual one, or less if some curve is too steep for that."""
    if not has_slope.any():
        return 1.0
    usual = float(np.median(curves.records["spread"][has_slope]))
    surely_reached = float(np.quantile(slopes[has_slope], 1 - SURE, axis=1).max())
    steepest = _STEEPEST * CurvePrior(curves.link).slope.scale
    return steepest / surely_reached if surely_reached * usual > steepest else usual


def _is_comparable(assays: Assays, spreads: Floats, has_slope: Mask) -> Mask:
    """Which assays' own slopes can be tested against each other.

    Counts that jump from none to all give the slope no upper limit, so the prior sets it. Where the doses are much
    further apart than another assay's, the two priors alone would make the slopes differ.
    """
    counts = assays.counts
    first_affected = counts.least(np.where(counts.affected > 0, counts.dose, math.inf))
    last_unaffected = counts.most(np.where(counts.affected < counts.trials, counts.dose, -math.inf))
    is_coarse = spreads > _MUCH_WIDER * spreads[has_slope].min(initial=math.inf)
    comparable: Mask = has_slope & ~(is_coarse & (last_unaffected <= first_affected))
    return comparable


def share_slope(assays: Assays, curves: Curves, settings: Settings, seed: int) -> Parallelism:
    """Replaces curves that were fitted alone by parallel ones."""
    from scipy.special import chdtrc

    has_slope = (curves.records["highest"] > curves.records["lowest"]) & ~curves.levels_off
    slopes = curves.lines(slice(None)).slope
    spread = _shared_spread(curves, has_slope, slopes)
    is_comparable = _is_comparable(assays, curves.records["spread"], has_slope)
    shared = _join(assays, curves, spread, settings, seed)
    if (df := int((shared & is_comparable).sum()) - 1) < 1:
        return Parallelism(math.nan, 0, math.nan, shared)
    # Posteriors are nearer to normal for the steepness than for the slope itself.
    alone = CurvePrior(settings.link).shape(np.zeros_like(slopes), slopes * spread).steepness[shared & is_comparable]
    means = alone.mean(axis=1)
    precisions = 1 / alone.var(axis=1)
    chi_square = float(precisions @ np.square(means - np.average(means, weights=precisions)))
    return Parallelism(chi_square, df, float(chdtrc(df, chi_square)), shared)
