import numpy as np
import pandas as pd
import pytest

import reweigh as rw

TRUTHS = np.arange(40) < 30


@pytest.mark.parametrize(
    "column",
    [
        TRUTHS,
        TRUTHS.astype(float),
        TRUTHS.astype(object),
        pd.array(TRUTHS, "boolean"),
        np.where(TRUTHS, ["yes", "YES", "Yes ", "yEs"] * 10, "No"),
        np.where(TRUTHS, "TRUE", "false"),
        np.where(TRUTHS, "1.0", "0"),
        pd.Categorical(TRUTHS, [True, False]),
        pd.Categorical(TRUTHS.astype(float), [1.0, 0.0]),
        pd.Categorical(np.where(TRUTHS, "yes", "no"), ["yes", "unsure", "no"]),
    ],
)
@pytest.mark.parametrize("trials", [None, 1])
def test_binary_responses_never_flip(column, trials, build):
    assert build("y ~ 1", {"y": column}, "binomial", trials=trials).data.observations.response.tolist() == list(TRUTHS)


def test_a_binary_fit_finds_the_share(fit):
    assert fit("y ~ 1", {"y": TRUTHS}, "binomial").predict().draws.mean() == pytest.approx(0.75, abs=0.03)


@pytest.mark.parametrize(("name", "written"), [("y", "y"), ("the end", "`the end`")])
@pytest.mark.parametrize("words", [["dead", "alive"], ["alive", "dead"]])
def test_other_words_are_refused_with_a_remedy_that_works(name, written, words, build):
    remedy = f'I({written} == "dead") ~ 1'
    with pytest.raises(rw.InputError) as caught:
        build(f"{written} ~ 1", {name: words}, "binomial")
    assert remedy in str(caught.value)
    assert build(remedy, {name: words}, "binomial").data.observations.response[words.index("dead")] == 1


@pytest.mark.parametrize(
    ("formula", "family", "trials", "y", "message"),
    [
        ("y ~ 1", "binomial", "n", 0.3, "'y' is 0.3 in row 1, but counts are whole"),
        ("y ~ 1", "binomial", "n", 11, "'y' is 11 in row 1, which is more successes than"),
        ("y ~ 1", "binomial", 10, -1, "'y' is -1 in row 1, but counts cannot be negative"),
        ("y ~ 1", "binomial", None, 3, "'y' is 3 in row 1.*trials="),
        ("n ~ 1", "binomial", "y", 10.5, "'y' is 10.5 in row 1, but counts are whole"),
        ("cbind(y, n - y) ~ 1", "binomial", None, 11, "'y' is 11 in row 1, which is more successes"),
        ("cbind(n, y) ~ 1", "binomial", None, -1, "'y' is -1 in row 1"),
        ("cbind(y, n) ~ 1", "binomial", "n", 1, "trials once"),
        ("y ~ 1", "binomial", "total", 1, "no column 'total'"),
        ("y ~ 1", "binomial", [10, 10], 1, "trials, if it is not the name of a column"),
        ("y ~ 1", "binomial", "y", 0, "Every row has 0 trials"),
        ("y ~ 1", "poisson", None, 2.5, "'y' is 2.5 in row 1"),
        ("y ~ 1", "poisson", None, 1e11 + 0.5, "'y' is 100000000000.5 in row 1"),
        ("y ~ 1", "poisson", None, 1e13, "above the limit"),
        ("y ~ 1", "poisson", "n", 1, "has no trials"),
        ("y ~ 1", "negative_binomial", None, -2, "cannot be negative"),
        ("y ~ 1", "gaussian", None, np.inf, "'y' is inf in row 1"),
        ("y ~ 1", "gaussian", None, "n/a", "'y' is 'n/a' in row 1"),
        ("n ~ offset(log(y))", "poisson", None, 1, r"'log\(y\)' is -inf in row 0"),
        ("y ~ 0", "poisson", None, 1, "no parameters"),
        ("y ~ sigma", "gaussian", None, 1, "Two parameters would be named 'sigma'"),
        ("y ~ 1", "Poisson", None, 1, "Choose from 'binomial', 'poisson'"),
    ],
)
def test_impossible_responses_are_refused(formula, family, trials, y, message, build):
    with pytest.raises(rw.InputError, match=message):
        build(formula, {"y": [0, y], "n": [10, 10], "sigma": [1, 2]}, family, trials=trials)


def test_whole_numbers_may_be_stored_as_floats(build):
    data = {"share": [0.07, 0.29, 0.03], "n": [100.0, 100.0, 100.0]}
    model = build("I(share * n) ~ 1", data, "binomial", trials="n")
    assert model.data.observations.response.tolist() == [7, 29, 3]


def test_the_ways_to_give_trials_agree(frame, fit, assert_same):
    by_column = fit("y ~ x", frame.assign(n=20), "binomial", trials="n")
    assert_same(by_column, fit("y ~ x", frame, "binomial", trials=20))
    assert_same(by_column, fit("cbind(y, 20 - y) ~ x", frame, "binomial"))


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog"])
def test_a_row_without_trials_adds_nothing(link, frame, fit):
    frame["n"] = 20
    padded = pd.concat([frame, pd.DataFrame({"x": [500], "g": 1, "y": 0, "n": 0})])
    with_row, without = (
        fit("y ~ x + offset(x / 9)", data, "binomial", link=link, trials="n") for data in (padded, frame)
    )
    np.testing.assert_allclose(with_row.draws, without.draws, atol=1e-6)
    assert np.isfinite(with_row.log_density.to_numpy()).all()
