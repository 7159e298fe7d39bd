"""The ends of intervals do not depend on the seed."""

import numpy as np
import pandas as pd
import pytest
from cases import DATA
from hypothesis import given, settings
from hypothesis import strategies as st

import reweigh as rw
from reweigh.dose.draws import Draws
from reweigh.dose.thinning import representatives

SELENIUM = pd.read_csv(DATA / "dose" / "selenium.csv")


@pytest.mark.parametrize("kind", [1, 4])
def test_a_long_tail_gets_the_draws_that_it_needs(kind):
    data = SELENIUM[SELENIUM.type == kind]
    fits = (rw.dose_response(data, "conc", "dead", "total", seed=seed) for seed in range(16))
    ends = np.log([curves.ld([10, 50, 90])[["lower", "upper"]] for curves in fits])
    assert (ends.std(axis=0) / np.diff(ends.mean(axis=0))).max() < 0.05


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.floats(0, np.pi), st.sampled_from([4, 64]), st.integers(200, 1100), st.floats(0, 1))
def test_the_kept_draws_give_each_tail_its_due(angle, step, count, share_with_ceiling):
    rng = np.random.default_rng(count)
    position, steepness = rng.standard_normal((2, step * count))
    ceiling = np.where(rng.random(step * count) < share_with_ceiling, 0.5, 1)
    kept = representatives(Draws(position, steepness, 0 * ceiling, ceiling, 0 * ceiling, 0 * ceiling, ess=1), count)
    values = np.cos(angle) * position + np.sin(angle) * steepness
    assert len(set(kept)) == count
    assert np.sum(ceiling[kept] < 1) == pytest.approx(np.sum(ceiling < 1) / step, abs=5)
    # A random choice of 1,000 misses the median's count by 16 on average.
    for share in (0.025, 0.5, 0.975):
        assert np.sum(values[kept] < np.quantile(values, share)) == pytest.approx(share * count, abs=12)
