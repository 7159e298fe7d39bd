import numpy as np
import pytest
from cases import DATA, small_counts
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


def fitted(formula, data):
    return rw.fit(formula, data, family="poisson", draws=400, seed=1)


def test_compare_takes_fits():
    first, second = fitted("y ~ 1", small_counts()), fitted("y ~ x", small_counts())
    assert rw.compare({"a": first, "b": second}).loc["a", "elpd_diff"] == pytest.approx(
        first.loo().elpd_loo - second.loo().elpd_loo
    )


@pytest.mark.filterwarnings("ignore::reweigh.errors.DataWarning")
def test_compare_refuses_different_rows():
    data = small_counts().assign(y=lambda frame: frame["y"].sort_values().to_numpy())
    # Rows 1 and 2 have the same response, so only their positions tell them apart.
    gappy = data.assign(a=data["x"].mask(data.index == 1), b=data["x"].mask(data.index == 2))
    for other, reason in [
        (fitted("y ~ x", data), "11 and 12 rows"),
        (fitted("y ~ b", gappy), "left out different rows"),
        (fitted("y ~ a", gappy.dropna(subset="a")[::-1]), "responses differ"),
    ]:
        with pytest.raises(rw.InputError, match=reason):
            rw.compare({"a": fitted("y ~ a", gappy), "other": other})
    assert len(rw.compare({"a": fitted("y ~ a", gappy), "b": fitted("y ~ 1", gappy.dropna(subset="a"))})) == 2


@pytest.mark.parametrize("models", [{}, [], {"a": 1}])
def test_compare_needs_a_dict_of_fits(models):
    with pytest.raises(rw.InputError, match="dict of fits"):
        rw.compare(models)
