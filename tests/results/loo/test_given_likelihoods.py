"""rw.loo() on given log likelihoods, against recorded results."""

import numpy as np
import pytest
from cases import DATA
from numpy.testing import assert_allclose, assert_array_equal

import reweigh as rw

with np.load(DATA / "psis" / "loo_cases.npz") as file:
    FIXTURES = dict(file)


def scored(name):
    return rw.loo(FIXTURES[f"{name}/log_lik"], FIXTURES[f"{name}/r_eff"])


@pytest.mark.parametrize("name", sorted({key.split("/")[0] for key in FIXTURES}))
def test_matches_the_fixtures(name):
    result = scored(name)
    for field in ("elpd_loo", "se", "p_loo", "pointwise", "pareto_k"):
        assert_allclose(getattr(result, field), FIXTURES[f"{name}/{field}"], 1e-9, 1e-9)


@pytest.mark.parametrize("order", "CF")
def test_input_is_not_changed_and_may_underflow(order):
    log_lik = np.asarray(np.random.default_rng(0).normal(-5000, 0.3, (500, 3)), order=order)
    before = log_lik.copy()
    assert_allclose(rw.loo(log_lik).pointwise + 5000, rw.loo(log_lik + 5000).pointwise, atol=1e-9)
    assert_array_equal(log_lik, before)


@pytest.mark.parametrize(
    "arguments",
    [
        ([],),
        ([1.0, 2.0],),
        ([[1.0, 2.0]],),
        ([[0, np.nan]] * 9,),
        ([[0, -np.inf]] * 9,),
        ("text",),
        (np.eye(3), 0),
        (np.eye(3), [1, 1]),
    ],
)
def test_bad_input(arguments):
    with pytest.raises(rw.InputError):
        rw.loo(*arguments)


def test_too_few_draws_do_not_pass():
    assert not rw.loo(np.eye(3)).ok


def test_compare_ranks_models():
    table = rw.compare({"worse": scored("intercept_only"), "better": scored("regression")})
    assert table.index.tolist() == ["better", "worse"]
    assert_allclose(table[["elpd_diff", "se_diff"]], [[0, 0], [-4.330199373266, 2.258054676001]], atol=1e-9)
