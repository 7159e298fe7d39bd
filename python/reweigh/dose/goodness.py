"""Tests of how well a curve can fit an assay's counts at best."""

import math
from typing import NamedTuple

import numpy as np

from reweigh.arrays import Floats, Ints, Mask
from reweigh.dose.counts import Counts
from reweigh.dose.likeliest import likeliest


class Goodness(NamedTuple):
    """For each assay, about its own maximum-likelihood curve."""

    chi_square: Floats
    """Pearson's statistic."""
    df: Ints
    p_value: Floats
    lack_of_fit: Floats
    """The p-value of the doses' totals, against binomial chance and against the scatter between rows at one dose."""


def _lack_of_fit(counts: Counts, between: Floats, df_between: Ints) -> Floats:
    """Scatter between a dose's rows also moves its total, so only a misfit beyond that scatter counts."""
    from scipy.special import chdtrc, fdtrc

    within, df_within = counts.scatter_within_doses()
    against_rows = fdtrc(df_between, df_within, (between / df_between) / (within / df_within))
    # Without replicates the second p-value is NaN, which fmax passes over.
    p_value: Floats = np.fmax(chdtrc(df_between, between), np.where(df_within > 0, against_rows, math.nan))
    return p_value


def goodness_of_fit(counts: Counts, link: str, has_ceiling: Mask) -> Goodness:
    from scipy.special import chdtrc

    n_fitted = np.minimum(counts.n_doses, 2) + has_ceiling
    df = (counts.sums(counts.trials > 0) - n_fitted).astype(np.int64)
    df_between = (counts.n_doses - n_fitted).astype(np.int64)
    with np.errstate(all="ignore"):
        best = likeliest(counts, link, has_ceiling)
        chi_square = np.where(df > 0, best.pearson(), math.nan)
        lack_of_fit = _lack_of_fit(counts, best.beside(counts.pooled()).pearson(), df_between)
    # For rows of one subject each, the statistic has no chi-square distribution.
    has_counts = counts.most(counts.trials) > 1
    p_value = np.where(has_counts, chdtrc(df, chi_square), math.nan)
    return Goodness(chi_square, df, p_value, np.where(has_counts & (df_between > 0), lack_of_fit, math.nan))
