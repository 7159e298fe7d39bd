"""The ends of intervals do not depend on the seed."""

import numpy as np
import pandas as pd
import pytest
from cases import DATA
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special

import reweigh as rw
from reweigh.dose.draws import Draws, Settings
from reweigh.dose.prior import CurvePrior
from reweigh.dose.steadiness import ld_values
from reweigh.dose.thinning import representatives

SELENIUM = pd.read_csv(DATA / "dose" / "selenium.csv")


@pytest.mark.parametrize("kind", [1, 4])
def test_a_long_tail_gets_the_draws_that_it_needs(kind):
    data = SELENIUM[SELENIUM.type == kind]
    fits = (rw.dose_response(data, "conc", "dead", "total", seed=seed) for seed in range(16))
    ends = np.log([curves.ld([10, 50, 90])[["lower", "upper"]] for curves in fits])
    assert (ends.std(axis=0) / np.diff(ends.mean(axis=0))).max() < 0.05


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.floats(0.05, 1), st.floats(0.1, 0.5), st.integers(200, 1100), st.floats(0, 0.02))
def test_the_kept_draws_give_each_tail_its_due(position_sd, steepness_sd, count, share_with_ceiling):
    rng = np.random.default_rng(count)
    position = rng.normal(0, position_sd, 32 * count)
    steepness = rng.normal(1, steepness_sd, 32 * count)
    ceiling = np.where(rng.random(32 * count) < share_with_ceiling, 0.7, 1)
    draws = Draws(position, steepness, 0 * ceiling, ceiling, 0 * ceiling, 0 * ceiling, ess=1)
    with np.errstate(all="ignore"):
        kept = representatives(draws, ld_values(draws, "logit"), Settings("logit", False, count))
        intercept, slope = CurvePrior("logit").line(position, steepness)
        for share in (0.1, 0.5, 0.9):
            doses = np.where(slope > 0, (special.logit(np.minimum(share / ceiling, 1)) - intercept) / slope, np.nan)
            lower, upper = np.nanquantile(doses, [0.025, 0.975], method="nearest")
            # A random pick of 1,000 would miss by 5 on average.
            for is_beyond in (doses <= lower, doses >= upper):
                assert is_beyond[kept].sum() == pytest.approx(is_beyond.sum() / 32, abs=3)
    assert len(set(kept)) == count
