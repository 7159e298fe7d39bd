"""A fit that was saved without its rows gives what the original gives, or refuses."""

import pickle
import warnings
import zipfile

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import reweigh as rw
from reweigh import arrays
from reweigh.results.effects import Effects

rng = np.random.default_rng(1)
N_ROWS = 48
DATA = pd.DataFrame(
    {
        "y": rng.poisson(4, N_ROWS),
        "n": rng.integers(20, 40, N_ROWS),
        "z": rng.normal(size=N_ROWS),
        "x": rng.uniform(1, 3, N_ROWS),
        "b": rng.random(N_ROWS) < 0.5,
        "f": pd.Categorical(np.tile(["hi", "lo", "mid"], 16), ["unused level", "mid", "lo", "hi"]),
        "g": np.repeat(list("ABCDEFGH"), 6),
        "name": [f"person {row:02}" for row in range(N_ROWS)],
        "fate": rng.choice(["died", "recovered", "relapsed"], N_ROWS),
    }
)
NEW = pd.DataFrame(
    {"x": [1.5, 2, 2.5], "n": 9, "b": [True, False, True], "f": ["lo", "hi", "lo"], "g": ["B", "unseen", "H"]}
)
MODELS = {
    "plain": {"formula": "y ~ x + b", "family": "negative_binomial"},
    "normal": {"formula": "y ~ x + (1 | g)", "family": "poisson", "method": "normal"},
    "slopes": {"formula": "z ~ scale(x) + f + (1 + x | g)", "family": "gaussian"},
    "plots": {"formula": "cbind(y, n - y) ~ x + f + (1 | g:f)", "family": "binomial"},
    "crossed": {"formula": "y ~ bs(x, df=3) + offset(log(n)) + (1 | g) + (1 | f)", "family": "poisson"},
}
REFUSAL = "needs the fitted rows, but this fit was saved without them"


def without_data(fit, folder):
    fit.save(folder / "fit.rw", data=False)
    return rw.load(folder / "fit.rw")


@pytest.fixture(scope="module")
def pairs(tmp_path_factory):
    """Each fit, and its copy after two saves and a pickle."""
    folder = tmp_path_factory.mktemp("saved")
    # The normal approximation fails its checks here.
    with warnings.catch_warnings(action="ignore", category=rw.DataWarning):
        fits = {name: rw.fit(data=DATA, **model, draws=200, seed=1) for name, model in MODELS.items()}
    return {
        name: (fit, without_data(pickle.loads(pickle.dumps(without_data(fit, folder))), folder))
        for name, fit in fits.items()
    }


@pytest.fixture(params=MODELS)
def pair(request, pairs):
    yield pairs[request.param]
    plt.close("all")


def test_parameters_and_effects_are_the_same(pair):
    fit, copy = pair
    assert (fit.has_data, copy.has_data) == (True, False)
    assert str(copy) == str(fit)
    assert copy.diagnostics == fit.diagnostics
    assert copy.summary(effects=True).equals(fit.summary(effects=True))
    assert copy.laplace.covariance.equals(fit.laplace.covariance)
    for name in fit.effect_names:
        assert copy.effects(name).equals(fit.effects(name))
        assert copy.effect_means(name).equals(fit.effect_means(name))
    if fit.diagnostics.ok:
        exported = copy.to_arviz(rows=False)
        assert set(exported.children) == {"posterior", "sample_stats"}
        assert exported["posterior"].equals(fit.to_arviz(rows=False)["posterior"])


@pytest.mark.parametrize("groups", ["auto", "new", "typical", "average"])
def test_predictions_and_contrasts_are_the_same(pair, groups):
    fit, copy = pair
    for scale in ("link", "response", "outcome"):
        expected, found = (each.predict(NEW, scale, groups) for each in pair)
        assert_array_equal(found.draws, expected.draws)
        assert found.summary().equals(expected.summary())
    if fit.family != "gaussian":
        assert_allclose(copy.predict(NEW, groups=groups).pmf(), fit.predict(NEW, groups=groups).pmf(), rtol=1e-12)
    for average in (False, True):
        scenarios = (NEW.assign(f="mid", x=2.2), NEW)
        expected, found = (each.contrast(*scenarios, "ratio", average=average, groups=groups) for each in pair)
        assert found.summary().equals(expected.summary())


def lines_of(ax):
    """The points of all that is drawn on these axes."""
    shapes = [path.vertices.tolist() for each in ax.collections for path in each.get_paths()]
    return shapes + [line.get_xydata().tolist() for line in ax.lines]


def test_plots_are_the_same(pairs):
    fit, copy = pairs["normal"]
    assert lines_of(copy.plot_effects()) == lines_of(fit.plot_effects())
    assert lines_of(copy.plot_density("Intercept", "x")) == lines_of(fit.plot_density("Intercept", "x"))
    plt.close("all")


@pytest.mark.parametrize("x", ["x", "f"])
def test_a_band_lacks_only_the_dots(pairs, x):
    expected, found = (lines_of(each.predict(NEW, groups="typical").plot(x)) for each in pairs["slopes"])
    plt.close("all")
    assert 0 < len(found) < len(expected)
    assert all(line in expected for line in found)


NEEDS_ROWS = {
    "data": lambda fit: fit.data,
    "predict": lambda fit: fit.predict(),
    "contrast": lambda fit: fit.contrast({}, {}),
    "loo": lambda fit: fit.loo(),
    "compare": lambda fit: rw.compare({"a": fit}),
    "sensitivity": lambda fit: fit.sensitivity(),
    "log_density": lambda fit: fit.log_density,
    "plot_check": lambda fit: fit.plot_check(),
    "to_arviz": lambda fit: fit.to_arviz(),
    "save": lambda fit: fit.save("never written.rw"),
}
NEEDS_NONE = """
diagnostics draws effect_means effect_names effects family formula groups has_data laplace link log_marginal_likelihood
log_marginal_likelihood_mcse n_dropped n_rows plot plot_density plot_draws plot_effects plot_pairs priors seed summary
trials
"""


def test_what_needs_the_rows_is_refused(pair):
    _, copy = pair
    for use in NEEDS_ROWS.values():
        with pytest.raises(rw.InputError, match=REFUSAL):
            use(copy)


def test_every_member_of_a_fit_was_considered():
    """A new one that reads the model's rows would find none, and so must ask `Recipe.require_rows` first."""
    assert {name for name in dir(rw.Fit) if not name.startswith("_")} <= {*NEEDS_ROWS, *NEEDS_NONE.split()}


def test_an_incomplete_scenario_names_what_it_lacks(pairs):
    _, copy = pairs["plain"]
    with pytest.raises(rw.InputError, match="Set 'b' too"):
        copy.contrast({"x": 1}, {"x": 2})


def test_the_marginal_likelihood_is_kept_where_it_is_known(pairs, tmp_path):
    fit, copy = pairs["plain"]
    assert copy.log_marginal_likelihood == fit.log_marginal_likelihood
    fit = rw.fit("y ~ x", DATA, family="poisson", method="nuts", draws=200, seed=1)
    with pytest.raises(rw.InputError, match=REFUSAL):
        _ = without_data(fit, tmp_path).log_marginal_likelihood
    expected = fit.log_marginal_likelihood
    assert without_data(fit, tmp_path).log_marginal_likelihood == expected


SCENARIOS = st.builds(
    lambda rows, settings: DATA.iloc[rows].assign(**settings),
    st.sampled_from([slice(None), slice(None, None, -1), [0] * N_ROWS, [4], [*range(1, N_ROWS), 1]]),
    st.sampled_from([{}, {"f": "lo"}, {"f": "hi"}, {"x": 2.0}, {"g": "A"}, {"g": "unseen", "f": "lo"}]),
)


@settings(derandomize=True, max_examples=80, deadline=None)
@given(SCENARIOS, SCENARIOS, st.booleans(), st.sampled_from(["auto", "new"]))
def test_a_treatment_within_a_factor_never_gives_another_number(pairs, new, versus, average, groups):
    fit, copy = pairs["plots"]
    try:
        found = copy.contrast(new, versus, average=average, groups=groups).draws
    except rw.InputError:
        assert all(each["g"].nunique() == 8 for each in (new, versus))
        assert any(each["f"].nunique() == 1 for each in (new, versus))
        return
    assert_array_equal(found, fit.contrast(new, versus, average=average, groups=groups).draws)


def test_scenarios_that_may_be_the_fitted_rows_are_refused(pairs):
    _, copy = pairs["plots"]
    with pytest.raises(rw.InputError, match=r"may be the fitted rows, which keep their levels of 'g:f'"):
        copy.contrast(DATA.assign(f="lo"), DATA.assign(f="hi"), average=True)


@pytest.mark.filterwarnings("ignore::reweigh.errors.DataWarning")
@pytest.mark.parametrize("method", ["auto", "nuts"])
@pytest.mark.parametrize(("response", "family"), [("I(fate == 'died')", "binomial"), ("scale(z)", "gaussian")])
def test_the_file_holds_no_row(response, family, method, tmp_path):
    data = DATA.copy()
    data.loc[5, ["g", "x"]] = ["dropped group", np.nan]
    formula = f"{response} ~ poly(x, 2) + f + I(name == 'person 07') + offset(log(n) / 9) + (1 | g)"
    fit = rw.fit(formula, data, family=family, method=method, draws=200, seed=1)
    texts = {"unused level", "dropped group", "recovered", "relapsed", *DATA["name"]} - {"person 07"}
    numbers = [*data["x"].dropna(), *data["z"]]
    secrets = [text.encode() for text in [*texts, *map(repr, numbers)]] + [np.float64(at).tobytes() for at in numbers]

    def revealed(data):
        """The secrets that the file holds, and the shapes of its arrays that could have an entry for each row."""
        fit.save(tmp_path / "fit.rw", data=data)
        content = (tmp_path / "fit.rw").read_bytes()
        with zipfile.ZipFile(tmp_path / "fit.rw") as archive:
            shapes = [np.load(archive.open(name)).shape for name in archive.namelist() if name != "fit.json"]
        return [each for each in secrets if each in content], [each for each in shapes if {47, 48} & set(each)]

    assert all(revealed(data=True))
    assert revealed(data=False) == ([], [])
    copy = rw.load(tmp_path / "fit.rw")
    assert (copy.n_rows, copy.n_dropped) == (47, 1)
    assert copy._posterior.log_density is None


def test_too_many_effects_are_refused_before_any_is_drawn(pairs, tmp_path, monkeypatch):
    fit, _ = pairs["slopes"]
    path = tmp_path / "fit.rw"
    path.write_text("old")
    monkeypatch.setattr(arrays, "MOST_MATRIX_CELLS", 8 * 2 * 200 - 1)
    monkeypatch.delattr(Effects, "_conditional")
    with pytest.raises(rw.InputError, match=r"200 x 16 numbers.*Save the fit with its data"):
        fit.save(path, data=False)
    assert [each.read_text() for each in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize("data", ["no", None, DATA, np.zeros(3)])
def test_data_must_be_true_or_false(pairs, data, tmp_path):
    fit, _ = pairs["plain"]
    with pytest.raises(rw.InputError, match="data must be True or False"):
        fit.save(tmp_path / "fit.rw", data=data)


def test_effects_that_the_core_cannot_draw_are_an_error():
    class Rejecting:
        def effects(self, points, rule, levels, seed):
            return np.full((len(levels), 1, len(points)), np.nan)

    fit = rw.fit("y ~ (1 | g)", DATA, family="poisson", draws=200, seed=1)
    vars(fit._model)["kernel"] = Rejecting()
    with pytest.raises(rw.FitError, match=r"effects of 'g' could not be drawn.*method='nuts'"):
        fit.effects("g")
