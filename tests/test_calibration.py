import calibrate
import pandas as pd
import pytest

import reweigh as rw


@pytest.mark.parametrize("family", calibrate.FAMILIES)
def test_ranks_of_the_truth_are_uniform(family):
    runs = [calibrate.ranks(family, structure, 15, seed=2) for structure in calibrate.STRUCTURES]
    assert not any(routes["failed"] for _, routes in runs)
    pooled = pd.concat([shares for shares, _ in runs])
    assert min(calibrate.least_p_value(pooled[[name]].dropna())[0] for name in pooled) > 1e-4


def test_calibration_notices_a_wrong_prior(monkeypatch):
    monkeypatch.setattr(calibrate, "PRIORS", rw.Priors(coefficients=rw.Normal(0, 0.1)))
    assert calibrate.least_p_value(calibrate.ranks("poisson", "no groups", 60, seed=2)[0])[0] < 1e-4
