"""Predictions for old and new rows and groups, on each scale."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from cases import EXACT, case, small_counts
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

import reweigh as rw
from reweigh import arrays

COUNTS = small_counts()
GROUPS = ["auto", "new", "typical", "average"]


def poisson(formula, data=COUNTS, **options):
    return rw.fit(formula, data, family="poisson", seed=1, **options)


def same(first, second):
    assert_allclose(first, second, rtol=1e-9, atol=1e-9)


@pytest.fixture(scope="module", params=["auto", "nuts"])
def grouped(request):
    return poisson("y ~ x + (1 | g)", method=request.param)


def test_levels_match_by_label():
    fit = poisson("y ~ f")
    whole = fit.predict(COUNTS).draws
    same(fit.predict({"f": ["mid"]}).draws[:, 0], whole[:, 1])
    same(fit.predict(COUNTS.assign(f=pd.Categorical(COUNTS["f"], ["mid", "lo", "hi"]))).draws, whole)
    same(fit.predict(pl.DataFrame({"f": COUNTS["f"].tolist()})).draws, whole)
    with pytest.raises(rw.InputError, match=r"'f' is 'top' in row 1"):
        fit.predict({"f": ["lo", "top"]})


@pytest.mark.parametrize("term", ["scale(x)", "center(x)", "poly(x, 2)", "bs(x, df=4)", "scale(x):f", "(scale(x) | g)"])
def test_transforms_keep_what_they_learned(term):
    fit = poisson(f"y ~ {term}", draws=400)
    alone = fit.predict(COUNTS.iloc[[4]]).draws
    assert alone.shape == (400, 1)
    same(alone[:, 0], fit.predict(COUNTS).draws[:, 4])
    same(alone[:, 0], fit.predict().draws[:, 4])


@settings(derandomize=True, max_examples=25, deadline=None)
@given(st.lists(st.integers(0, 17), min_size=1, max_size=8), st.sampled_from(GROUPS))
def test_a_row_never_depends_on_the_others(seeds, rows, groups):
    new = seeds.data.iloc[:18].assign(plate=[*range(1, 10), *[50, 51, 52] * 3])
    same(seeds.predict(new.iloc[rows], groups=groups).draws, seeds.predict(new, groups=groups).draws[:, rows])


@pytest.mark.parametrize("groups", GROUPS)
@pytest.mark.parametrize("scale", ["link", "response", "outcome"])
def test_blocks_do_not_change_the_draws(grouped, monkeypatch, scale, groups):
    new = COUNTS.assign(g=[1, 99, 2, 98] * 3)
    whole = grouped.predict(new, scale, groups).draws
    monkeypatch.setattr(arrays, "BLOCK_CELLS", 8000)
    same(grouped.predict(new, scale, groups).draws, whole)


def test_offsets_come_from_the_new_data():
    fit = poisson("y ~ offset(log(t))", {"t": [1, 2, 4, 8], "y": [20, 41, 79, 160]})
    draws = fit.predict({"t": [1, 10]}).draws
    same(draws[:, 1], 10 * draws[:, 0])
    with pytest.raises(rw.InputError, match="'t'"):
        fit.predict({"x": [1, 2, 3, 4]})


def test_trials_come_from_the_new_data_and_only_where_needed(seeds):
    new = {"x1": [0] * 21, "x2": 1, "plate": 7}
    assert seeds.predict(new).draws.shape == (4000, 21)
    for needs_trials in (lambda: seeds.predict(new, scale="outcome"), seeds.predict(new).pmf):
        with pytest.raises(rw.InputError, match="no column 'n'"):
            needs_trials()
    outcomes = seeds.predict(new | {"n": [0, 1, 1000] * 7}, scale="outcome").draws
    assert outcomes[:, :2].max(axis=0).tolist() == [0, 1]
    assert outcomes[:, 2].mean() == pytest.approx(1000 * seeds.predict(new).draws.mean(), abs=1.5)


def test_new_groups_get_fresh_effects(grouped):
    eta = grouped.predict({"x": 3, "g": [98, 98, 99]}, scale="link").draws
    draws = grouped.draws
    same(eta[:, 0], eta[:, 1])
    standard = (eta[:, 1:].T - (draws["Intercept"] + 3 * draws["x"]).to_numpy()) / draws["sd(g)"].to_numpy()
    assert_allclose(standard.mean(axis=1), 0, atol=0.08)
    assert_allclose(np.cov(standard), np.eye(2), atol=0.1)


@pytest.mark.parametrize("ids", [[10.0], ["10"], pd.Categorical([10.0]), np.array([10], np.uint8)])
def test_ids_may_change_type(grouped, ids):
    prediction = grouped.predict({"x": [3], "g": ids}, scale="link")
    same(prediction.draws[:, 0], grouped.draws["Intercept"] + 3 * grouped.draws["x"] + grouped.effects("g")[10])
    assert prediction.summary()["unseen"].tolist() == [""]
    assert grouped.effects("g").columns.tolist() == [1, 2, 10, 11]


def test_an_unseen_id_is_one_group_whatever_its_type(grouped):
    same(grouped.predict({"x": 3, "g": "99"}).draws, grouped.predict({"x": 3, "g": 99.0}).draws)


def test_a_missing_group_column_names_the_remedy(grouped):
    with pytest.raises(rw.InputError, match="groups='new'"):
        grouped.predict({"x": [1]})
    with pytest.raises(rw.InputError, match="'g' is missing in row 1"):
        grouped.predict({"x": [1, 2], "g": [1, None]})


def test_new_slopes_have_the_fitted_covariance(sleepstudy):
    eta = sleepstudy.predict({"Days": [0, 1], "Subject": 1}, scale="link").draws
    draws = sleepstudy.draws
    first = (eta[:, 0] - draws["Intercept"]) / draws["sd(Subject)"]
    second = (eta[:, 1] - eta[:, 0] - draws["Days"]) / draws["sd(Days|Subject)"]
    cor = draws["cor(Intercept,Days|Subject)"]
    assert_allclose(np.cov(first, (second - cor * first) / np.sqrt(1 - cor**2)), np.eye(2), atol=0.1)


def test_rows_old_in_one_factor_and_new_in_another(salamander):
    male = salamander.effects("Male").columns[0]
    female = salamander.effects("Female").columns[0]
    new = {"Cross": "RR", "Male": [male, male, 999, 999], "Female": [female, 999, female, 999]}
    prediction = salamander.predict(new, scale="link")
    parts = prediction.components()
    same(sum(parts.values()), prediction.draws)
    same(parts["Male"][:, 1], salamander.effects("Male")[male])
    same(parts["Female"][:, 2], salamander.effects("Female")[female])
    fresh = [parts[name][:, 3] / salamander.draws[f"sd({name})"] for name in ("Male", "Female")]
    assert_allclose(np.cov(fresh), np.eye(2), atol=0.1)
    assert prediction.summary()["unseen"].tolist() == ["", "Female", "Male", "Male, Female"]


def test_a_nested_level_is_the_pair_of_values():
    fit = poisson(
        "y ~ (1 | site/plate)", COUNTS.assign(site=np.repeat(list("ABC"), 4), plate=[1, 1, 2, 2] * 3), draws=400
    )
    prediction = fit.predict({"site": ["B", "B", "Z", "A"], "plate": [1, 3, 1, 3]})
    plates = prediction.components()["site:plate"]
    same(plates[:, 0], fit.effects("site:plate")["B:1"])
    assert not np.allclose(plates[:, 1], plates[:, 3])
    assert prediction.summary()["unseen"].tolist() == ["", "site:plate", "site, site:plate", "site:plate"]


def test_components_keep_a_predictor_apart_from_the_factor_of_its_name():
    prediction = poisson("y ~ g + offset(log(x)) + (1 | g)", draws=400).predict(scale="link")
    assert list(prediction.components()) == ["Intercept", "g", "offset", "1|g"]
    same(sum(prediction.components().values()), prediction.draws)


@pytest.mark.parametrize(
    ("link", "inverse"),
    [("logit", special.expit), ("probit", special.ndtr), ("cloglog", lambda eta: -np.expm1(-np.exp(eta)))],
)
def test_typical_and_average_groups(link, inverse):
    fit = rw.fit(**case("cbpp"), link=link, draws=400, seed=1)
    eta = fit.draws["Intercept"].to_numpy()
    sd = fit.draws["sd(herd)"].to_numpy()
    nodes, weights = np.polynomial.hermite_e.hermegauss(150)
    same(fit.predict({"period": 1}, groups="typical").draws[:, 0], inverse(eta))
    average = weights @ inverse(eta + sd * nodes[:, None]) / weights.sum()
    assert_allclose(fit.predict({"period": 1}, groups="average").draws[:, 0], average, rtol=1e-6)


def test_groups_new_ignores_what_was_fitted(seeds):
    new = {"x1": 0, "x2": 0, "plate": [7, 7, 8]}
    prediction = seeds.predict(new, scale="link", groups="new")
    assert prediction.summary()["unseen"].tolist() == ["plate"] * 3
    assert_allclose(prediction.summary()["sd"], 0.38, atol=0.03)
    same(prediction.draws[:, 0], prediction.draws[:, 1])


def test_pmf_matches_brute_force_integration(seeds):
    pmf = seeds.predict({"x1": 0, "x2": [1, 0, 0], "plate": [7, 7, 50], "n": 74}).pmf().to_numpy()
    exact = [EXACT["seeds"]["pmf_74_trials"][key] for key in ("observed", "old_plate", "new_plate")]
    assert_allclose(pmf.cumsum(axis=1), np.cumsum(exact, axis=1), atol=0.045)


@pytest.mark.parametrize("family", ["poisson", "negative_binomial"])
def test_pmf_and_outcomes_of_unbounded_counts(family):
    fit = rw.fit("y ~ x", COUNTS, family=family, seed=1)
    new = pd.DataFrame({"x": [1, 15]}, index=["near", "far"])
    pmf = fit.predict(new).pmf()
    mean = fit.predict(new).draws
    counts = np.arange(40)[:, None, None]
    if family == "poisson":
        expected = stats.poisson.pmf(counts, mean)
    else:
        shape = fit.draws[["shape"]].to_numpy()
        expected = stats.nbinom.pmf(counts, shape, shape / (shape + mean))
    assert_allclose(pmf.to_numpy()[:, :40], expected.mean(axis=1).T, atol=1e-8)
    assert_allclose(pmf.sum(axis=1), 1, atol=1e-7)
    assert pmf.index.tolist() == ["near", "far"]
    outcomes = fit.predict(new, scale="outcome").draws
    assert_allclose((outcomes <= counts).mean(axis=1).T, pmf.to_numpy().cumsum(axis=1)[:, :40], atol=0.035)


def test_pmf_refuses_what_it_cannot_give(sleepstudy):
    with pytest.raises(rw.InputError, match="not a count"):
        sleepstudy.predict().pmf()
    with pytest.raises(rw.InputError, match="limit is 100,000"):
        poisson("y ~ x").predict({"x": 500}).pmf()


def test_identical_rows_have_independent_outcomes(seeds):
    new = {"x1": 0, "x2": 0, "plate": [7, 7], "n": 50}
    noise = seeds.predict(new, scale="outcome").draws - 50 * seeds.predict(new).draws
    assert abs(np.corrcoef(noise.T)[0, 1]) < 0.08


def test_seeds_of_predictions(seeds):
    new = {"x1": 0, "x2": 0, "plate": 99, "n": 50}
    first = seeds.predict(new, scale="outcome").draws
    assert_array_equal(first, seeds.predict(new, scale="outcome", seed=seeds.seed).draws)
    assert (first != seeds.predict(new, scale="outcome", seed=0).draws).any()


def test_summary_matches_numpy_and_keeps_row_order(seeds):
    prediction = seeds.predict(seeds.data.iloc[::-1])
    summary = prediction.summary(0.8)
    draws = prediction.draws
    assert summary.index.tolist() == list(range(20, -1, -1))
    same(draws, seeds.predict().draws[:, ::-1])
    same(summary.iloc[:, :5].T, [draws.mean(0), draws.std(0, ddof=1), *np.quantile(draws, [0.1, 0.5, 0.9], axis=0)])


def test_later_changes_to_the_table_do_not_reach_a_prediction(seeds):
    new = pd.DataFrame({"x1": [0.0], "x2": 0.0, "plate": 7, "n": 10.0})
    expected = seeds.predict(new, groups="typical").pmf()
    prediction = seeds.predict(new, groups="typical")
    new.loc[0] = 1
    same(prediction.pmf(), expected)


@pytest.mark.parametrize("options", [{"scale": "mean"}, {"groups": None}, {"seed": -1}, {"new": 3}, {"new": {}}])
def test_bad_options(seeds, options):
    with pytest.raises(rw.InputError):
        seeds.predict(**options)


@pytest.mark.parametrize(("failures", "new"), [("n - y", {"n": 20}), ("20 - y", {}), ("alive", {"y": 5, "alive": 15})])
def test_cbind_needs_only_what_gives_the_trials(failures, new):
    data = small_counts().assign(n=20, alive=lambda frame: 20 - frame["y"])
    fit = rw.fit(f"cbind(y, {failures}) ~ x", data, family="binomial", draws=400, seed=1)
    prediction = fit.predict({"x": 3} | new)
    assert np.allclose(prediction.pmf().iloc[0], stats.binom.pmf(np.arange(21), 20, prediction.draws).mean(axis=0))
    if new:
        with pytest.raises(rw.InputError, match=r"trials, which are (n|y \+ alive), but"):
            fit.predict({"x": 3}, scale="outcome")


def test_a_new_groups_effects_have_the_sds_and_correlation_of_their_draw():
    priors = rw.Priors(named={"sd(g)": rw.Normal(3, 0.01), "sd(x|g)": rw.Normal(0.2, 0.001)})
    fit = rw.fit("y ~ x + (1 + x | g)", COUNTS, family="gaussian", priors=priors, seed=1)
    parts = fit.predict({"x": 1, "g": 99}).components()
    draws = fit.draws
    intercept = parts["g"][:, 0] / draws["sd(g)"]
    slope = parts["x|g"][:, 0] / draws["sd(x|g)"]
    cor = draws["cor(Intercept,x|g)"]
    standard = np.array([intercept, (slope - cor * intercept) / np.sqrt(1 - cor**2)])
    assert_allclose(np.cov(standard), np.eye(2), atol=5 * np.sqrt(2 / 4000))


@pytest.mark.parametrize("gap", [np.nan, None, pd.NA])
@pytest.mark.parametrize("name", ["x1", "plate", "n"])
def test_a_gap_in_new_data_is_called_missing(seeds, name, gap):
    with pytest.raises(rw.InputError, match=f"'{name}' is missing in row 1"):
        seeds.predict({"x1": 0, "x2": 0, "plate": 1, "n": 5} | {name: [1, gap]}, scale="outcome")


def test_a_column_with_another_use_is_not_offered_for_an_absent_one():
    data = COUNTS.rename(columns={"g": "herd", "x": "period", "y": "periods"})
    fit = poisson("periods ~ period + (1 | herd)", data, draws=100)
    for absent in ("herd", "period"):
        with pytest.raises(rw.InputError, match=f"no column '{absent}'.*There are: "):
            fit.predict(data.drop(columns=absent))
    with pytest.raises(rw.InputError, match=r"Did you mean 'Herd'\?"):
        fit.predict(data.rename(columns={"herd": "Herd"}))
    with pytest.raises(rw.InputError, match=r"no column 'herd'\. There are: "):
        poisson("periods ~ period + (1 | herd)", data.drop(columns="herd"))


def test_counts_averaged_over_groups_match_integration_over_the_effect():
    fit = poisson("y ~ (1 | g)", priors=rw.Priors(sd=rw.Gamma(50, 100)))
    nodes, weights = np.polynomial.hermite_e.hermegauss(60)
    means = np.exp(fit.draws["Intercept"].to_numpy() + fit.draws["sd(g)"].to_numpy() * nodes[:, None])
    weights /= weights.sum()
    prediction = fit.predict({"x": 0}, groups="average")
    same(prediction.draws[:, 0], weights @ means)
    # Each draw has one random group, whose noise adds to that of the mixture.
    masses = stats.poisson.pmf(np.arange(15)[:, None, None], means)
    expected, squares = ((weights @ masses**power).mean(axis=1) for power in (1, 2))
    errors = np.sqrt((squares - expected**2) / means.shape[1])
    assert (np.abs(prediction.pmf().iloc[0, :15] - expected) < 5 * errors).all()


@pytest.mark.parametrize("groups", ["typical", "average"])
def test_different_tables_do_not_share_their_noise(sleepstudy, groups):
    def noise(table):
        outcomes = sleepstudy.predict(table, "outcome", groups).draws
        typical = sleepstudy.predict(table, "link", "typical").draws
        return outcomes[:, 0] - typical[:, 0]

    first = pd.DataFrame({"Days": [0, 1]})
    assert (noise(first) == noise({"Days": [0.0, 1.0]})).all()
    for other in (first.assign(Days=[5, 1]), first.assign(Days=[0, 2]), first.set_axis([2, 3])):
        assert abs(np.corrcoef(noise(first), noise(other))[0, 1]) < 4 / np.sqrt(4000)
