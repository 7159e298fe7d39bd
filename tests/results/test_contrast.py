import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

import reweigh as rw


def test_average_effect_over_the_data(seeds):
    draws, x1 = seeds.draws, seeds.data["x1"].to_numpy()
    eta = draws[["Intercept"]].to_numpy() + draws[["x1"]].to_numpy() * x1
    treated, control = expit(eta + draws[["x2"]].to_numpy()).mean(axis=1), expit(eta).mean(axis=1)
    expected = {
        "difference": treated - control,
        "ratio": treated / control,
        "odds_ratio": treated / (1 - treated) / (control / (1 - control)),
    }
    for kind, values in expected.items():
        contrast = seeds.contrast({"x2": 1}, {"x2": 0}, kind, average=True, groups="typical")
        assert_allclose(contrast.draws[:, 0], values)
        assert contrast.summary().loc["average", "mean"] == pytest.approx(values.mean())


@pytest.mark.parametrize("groups", ["auto", "new", "typical"])
def test_both_scenarios_share_each_groups_effect(seeds, groups):
    contrast = seeds.contrast({"x2": 1}, {"x2": 0}, "odds_ratio", groups=groups)
    assert_allclose(contrast.draws, np.tile(np.exp(seeds.draws[["x2"]]), 21))


def test_one_row_pairs_with_each_of_many(sleepstudy):
    contrast = sleepstudy.contrast({"Days": [1, 5], "Subject": 308}, {"Days": 0, "Subject": 308}, scale="link")
    assert_allclose(
        contrast.draws, np.outer(sleepstudy.draws["Days"] + sleepstudy.effects("Days|Subject")[308], [1, 5])
    )


def test_saturated_probabilities_give_numbers(seeds):
    for kind in ("ratio", "odds_ratio"):
        contrast = seeds.contrast({"x2": [1e4, -1e4], "x1": 0}, {"x2": [1e4, -1e4], "x1": 1}, kind, groups="typical")
        assert np.isfinite(contrast.draws).all()


def test_refusals(seeds, sleepstudy):
    with pytest.raises(rw.InputError, match=r"'X2', which is not one of the predictors. Did you mean 'x2'"):
        seeds.contrast({"X2": 1}, {"x2": 0})
    with pytest.raises(rw.InputError, match="2 and 3 rows"):
        seeds.contrast(seeds.data[:2], seeds.data[:3])
    with pytest.raises(rw.InputError, match="scale='response'"):
        seeds.contrast({"x2": 1}, {"x2": 0}, "ratio", scale="link")
    with pytest.raises(rw.InputError, match="Odds need probabilities"):
        sleepstudy.contrast({"Days": 1}, {"Days": 0}, "odds_ratio")
