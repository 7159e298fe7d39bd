from dataclasses import replace

import numpy as np
import pytest

import reweigh as rw
from reweigh.model import propriety
from reweigh.model.model import Model

FLAT = rw.Priors(intercept=rw.Flat(), coefficients=rw.Flat())
LINKS = ["logit", "probit", "cloglog"]
X = np.arange(1, 11)
SEPARATED = {
    "complete": ("y ~ x", {"x": X, "y": X > 5}),
    "far from the origin": ("y ~ x", {"x": (X + 2000) * 1e6, "y": X > 5}),
    "with a tie": ("y ~ x", {"x": [1, 2, 3, 3, 4, 5], "y": [0, 0, 0, 1, 1, 1]}),
    "in one level": ("y ~ f", {"f": list("aaaabbbbcc"), "y": [0, 1, 1, 0, 1, 0, 0, 1, 0, 0]}),
    "in one row of many": ("y ~ x", {"x": np.arange(3000) == 0, "y": np.arange(3000) % 2}),
    "by a sum": ("y ~ x + z", {"x": X, "z": (X * 7) % 10, "y": X + (X * 7) % 10 > 9}),
    "all zeros": ("y ~ 1", {"y": [0] * 40}),
    "beside groups": ("y ~ x + (1 | g)", {"x": X, "g": X % 3, "y": X > 5}),
}


@pytest.mark.parametrize("link", LINKS)
@pytest.mark.parametrize(("formula", "data"), SEPARATED.values(), ids=SEPARATED)
def test_separation_under_flat_priors_is_refused(formula, data, link, fit):
    with pytest.raises(rw.InputError, match=r"separated.*improper"):
        fit(formula, data, "binomial", link=link, priors=FLAT)


@pytest.mark.parametrize("family", ["poisson", "negative_binomial"])
@pytest.mark.parametrize("method", ["auto", "normal", "nuts"])
def test_a_level_of_zero_counts_is_named(family, method, frame, fit):
    with pytest.raises(rw.InputError, match=r"moving 'f\[T.mid\]' towards"):
        fit("y ~ x + f", frame.assign(y=frame.y * (frame.f != "mid")), family, priors=FLAT, method=method)


@pytest.mark.parametrize(
    ("y", "priors"),
    [
        ([0, 0, 0, 0, 1, 0, 1, 1, 1, 1], FLAT),
        (X > 5, rw.Priors(intercept=rw.Flat())),
        (X > 5, rw.Priors(intercept=rw.Normal(0, 100), coefficients=rw.Flat())),
    ],
)
def test_what_is_only_nearly_improper_passes(y, priors, build):
    propriety.check_separation(build("y ~ x", {"x": X, "y": y}, "binomial", priors=priors), None)


@pytest.mark.parametrize("link", LINKS)
def test_default_priors_give_finite_answers_under_separation(link, fit):
    separated = fit(*SEPARATED["complete"], "binomial", link=link, draws=1000)
    assert (separated.draws["x"] > 0).mean() > 0.98
    saturated = fit(*SEPARATED["all zeros"], "binomial", link=link, draws=1000)
    assert saturated.predict().draws.mean() < 0.05
    for each in (separated, saturated):
        assert np.isfinite(each.draws.to_numpy()).all()
        assert np.isfinite(each.loo().elpd_loo)


ALIASES = {
    "double": lambda d: 2 * d.x,
    "constant": lambda d: 5,
    "zero": lambda d: 0,
    "shifted": lambda d: d.x / 3 + 0.1,
}


@pytest.mark.parametrize("alias", ALIASES.values(), ids=ALIASES)
@pytest.mark.parametrize("priors", [None, rw.Priors(intercept=rw.Normal(0, 10), coefficients=rw.Normal(0, 10))])
def test_an_aliased_column_is_named_and_changes_no_prediction(alias, priors, frame, fit):
    with pytest.warns(rw.DataWarning, match="cannot tell 'k' from other columns"):
        aliased = fit("y ~ x + k", frame.assign(k=alias), priors=priors, draws=2000)
    means = [each.predict(scale="link").draws.mean(0) for each in (aliased, fit("y ~ x", frame, draws=2000))]
    np.testing.assert_allclose(*means, atol=0.1)


@pytest.mark.parametrize("alias", ALIASES.values(), ids=ALIASES)
@pytest.mark.parametrize("priors", [FLAT, rw.Priors(coefficients=rw.Flat()), rw.Priors(named={"k": rw.Flat()})])
@pytest.mark.parametrize("family", ["poisson", "gaussian"])
def test_an_aliased_column_with_a_flat_prior_is_refused(alias, priors, family, frame, fit):
    with pytest.raises(rw.InputError, match="'k' is constant, or a combination") as caught:
        fit("y ~ x + k", frame.assign(k=alias), family, priors=priors)
    assert caught.value.column == "k"


@pytest.mark.parametrize("proper", ["x", "k"])
def test_a_proper_prior_on_either_twin_is_enough(proper, frame, fit):
    priors = rw.Priors(intercept=rw.Flat(), coefficients=rw.Flat(), named={proper: rw.Normal(3, 0.5)})
    with pytest.warns(rw.DataWarning, match="cannot tell"):
        draws = fit("y ~ x + k", frame.assign(k=2 * frame.x), priors=priors, draws=2000).draws
    assert draws[proper].mean() == pytest.approx(3, abs=5 * 0.5 / np.sqrt(500))


@pytest.mark.parametrize(("formula", "name"), [("y ~ x + c", "'c'"), ("y ~ x + (1 + k | g)", r"'k\|g'")])
def test_other_constants_are_named_too(formula, name, frame, fit):
    with pytest.warns(rw.DataWarning, match=name):
        assert fit(formula, frame.assign(k=5, c="a")).diagnostics.ok


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ (1 | x)", "'x' has one row for each level"),
        ("y ~ (1 | g/f)", "'g:f' has one row for each level"),
        ("g ~ x + (1 | g)", "'g' has one value of the response in each level"),
        ("I(0 * y) ~ 1", "response is constant"),
        ("I(0 * y + 0.1) ~ x", "response is constant"),
        ("I(x / 3 - g) ~ I(x + 2000) + g", "give it exactly"),
        ("y ~ offset(y)", "give it exactly"),
    ],
)
def test_a_normal_response_needs_a_residual(formula, message, frame, fit):
    with pytest.raises(rw.InputError, match=message):
        fit(formula, frame, "gaussian")


def test_a_small_residual_is_enough(frame, fit):
    sigma = fit("I(1e9 + x + y / 1e3) ~ x", frame, "gaussian").draws["sigma"].median()
    assert 1.5e-3 < sigma < 5e-3


@pytest.mark.parametrize(("n_rows", "is_proper"), [(3, False), (4, True)])
def test_a_flat_sigma_needs_two_spare_rows(n_rows, is_proper, frame, build):
    priors = rw.Priors(intercept=rw.Flat(), coefficients=rw.Flat(), sigma=rw.Flat())
    assert passes(build("y ~ x", frame[:n_rows], "gaussian", priors=priors)) == is_proper


def test_a_flat_shape_is_always_improper(frame, build):
    assert not passes(build("y ~ x", frame, "negative_binomial", priors=rw.Priors(shape=rw.Flat())))


def passes(model):
    try:
        propriety.check(model)
    except rw.InputError as error:
        if "improper" not in str(error):
            raise
        return False
    return True


@pytest.mark.parametrize(
    ("formula", "family", "n_levels", "is_flat", "is_proper"),
    [
        # With a flat mean, a flat sd needs three groups (Gelman 2006).
        ("y ~ x + (1 | g)", "gaussian", 2, True, False),
        ("y ~ x + (1 | g)", "gaussian", 3, True, True),
        ("y ~ x + (1 | g)", "gaussian", 2, False, True),
        ("y ~ g + (1 | g)", "gaussian", 3, True, False),
        ("y ~ g + (1 | g)", "gaussian", 4, True, True),
        ("y ~ x + (0 + x | g)", "poisson", 2, True, False),
        ("y ~ x + (0 + x | g)", "poisson", 3, True, True),
        # Levels of all zeros, or all successes, do not hold their effects back.
        ("I(y * (g < 2)) ~ (1 | g)", "poisson", 4, False, False),
        ("I(y * (g < 3)) ~ (1 | g)", "poisson", 4, False, True),
        ("I(g > 5) ~ (1 | g)", "binomial", 4, False, False),
        ("I(y > 5) ~ (1 | g)", "binomial", 4, False, True),
    ],
)
def test_a_flat_sd_needs_enough_levels(formula, family, n_levels, is_flat, is_proper, frame, build):
    fixed = rw.Flat() if is_flat else None
    priors = rw.Priors(intercept=fixed, coefficients=fixed, sd=rw.Flat())
    assert passes(build(formula, frame[: 3 * n_levels], family, priors=priors)) == is_proper


def with_second_predictor(first, second):
    """One model with the main predictors of both. It takes the second's terms, which add to the second predictor."""
    terms = [replace(term, predictor=1) for term in second.data.terms]
    data = replace(first.data, predictors=[first.data.main, second.data.main], terms=terms)
    coefficients = [first.parameters.main, second.parameters.main]
    return Model(data, replace(first.parameters, coefficients=coefficients, covariances=second.parameters.covariances))


def test_separation_is_found_beside_a_second_predictor(build):
    separated = build(*SEPARATED["complete"], "binomial", priors=FLAT)
    model = with_second_predictor(separated, build("y ~ 1", {"y": X}))
    with pytest.raises(rw.InputError, match="separated"):
        propriety.check_separation(model, 1e6 * np.eye(2))


def test_a_second_predictor_is_checked_for_aliased_columns(frame, build):
    aliased = build("y ~ x + k", frame.assign(k=2 * frame.x), priors=FLAT)
    with pytest.raises(rw.InputError, match="'k' is constant, or a combination"):
        propriety.check(with_second_predictor(build("y ~ 1", frame), aliased))


@pytest.mark.parametrize(("flat_in", "is_proper"), [("main", True), ("second", False)])
def test_only_its_own_predictors_flat_coefficients_stand_in_for_an_effect(flat_in, is_proper, frame, build):
    two_levels = frame[:6]
    main = build("y ~ 1", two_levels, priors=FLAT if flat_in == "main" else None)
    priors = rw.Priors(intercept=rw.Flat() if flat_in == "second" else None, sd=rw.Flat())
    assert passes(with_second_predictor(main, build("y ~ (1 | g)", two_levels, priors=priors))) == is_proper


def test_a_second_predictors_effects_cannot_absorb_the_residual(frame, build):
    assert passes(with_second_predictor(build("y ~ 1", frame, "gaussian"), build("y ~ (1 | x)", frame)))
