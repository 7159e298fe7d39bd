"""A saved recipe codes rows as the original did, holds none of them, and notices a change of coding."""

import json

import numpy as np
import pandas as pd
import pytest
from formulaic.transforms import TRANSFORMS
from numpy.testing import assert_array_equal

import reweigh as rw
from reweigh.formula import coding
from reweigh.formula.functions import ELEMENTWISE
from reweigh.formula.transforms import Transform
from reweigh.formula.variables import Booleans
from reweigh.results.storage.recipe import of_recipe, to_recipe

rng = np.random.default_rng(1)
DATA = pd.DataFrame(
    {
        "y": rng.normal(size=80),
        "x": rng.lognormal(size=80),
        "z": rng.normal(size=80),
        "w": rng.uniform(1, 2, 80),
        "b": rng.random(80) < 0.5,
        "f": rng.choice(["hi", "lo", "mid"], 80),
        "k": rng.integers(0, 50, 80),
        "g": np.arange(80) % 6,
        "name": [f"person {row}" for row in range(80)],
    }
)
FORMULA = (
    "scale(y) ~ cr(x, df=3) + bs(z, df=4) + b:poly(w, 2) + C(f, Sum) + C(k % 3) + I(name == 'person 7')"
    " + offset(log(x - z + 3)) + (1 + scale(w) | g)"
)


@pytest.fixture(scope="module")
def fit():
    return rw.fit(FORMULA, DATA, family="gaussian", draws=100, seed=1)


@pytest.fixture(scope="module")
def path(fit, tmp_path_factory):
    path = tmp_path_factory.mktemp("saved") / "fit.rw"
    fit.save(path)
    return path


def as_text(record):
    return json.dumps(record, default=np.ndarray.tolist)


def test_loading_learns_nothing(fit, path, monkeypatch):
    monkeypatch.delattr(Transform, "learn_unchecked")
    monkeypatch.delattr(coding, "new_products")
    monkeypatch.delattr(TRANSFORMS["contr"].sum, "_get_coding_matrix")
    assert_array_equal(rw.load(path).predict(DATA[:9]).draws, fit.predict(DATA[:9]).draws)


def test_a_recipe_comes_back_without_the_fitted_rows(fit):
    original = fit._recipe
    restored = to_recipe(of_recipe(original))
    assert not restored.has_rows
    assert restored.design.terms == original.design.terms
    assert restored.factors[0].grouping.labels == original.factors[0].grouping.labels
    assert_array_equal(restored.design.matrix(original.table), fit._model.data.main.design)
    assert as_text(of_recipe(restored)) == as_text(of_recipe(original))


def test_a_recipe_holds_no_values_of_the_rows_but_bounds(fit):
    text = as_text(of_recipe(fit._recipe))
    found = {
        name: {value for value in DATA[name] if json.dumps(value) in text} for name in ("y", "x", "z", "w", "name")
    }
    bounds = {name: {DATA[name].min(), DATA[name].max()} for name in "xz"}
    assert found == {"y": set(), "w": set(), "name": {"person 7"}} | bounds


def test_the_made_up_rows_exercise_every_column(fit):
    coded = of_recipe(fit._recipe)["coding"]["made_up"]["coded"]
    assert (np.nan_to_num(coded) != 0).any(axis=1).all()


@pytest.mark.parametrize("function", ["cr", "bs", "poly", "scale"])
def test_a_changed_transform_is_refused(function, path, monkeypatch):
    original = TRANSFORMS[function]
    monkeypatch.setitem(TRANSFORMS, function, lambda x, **options: original(x * 1.0001, **options))
    with pytest.raises(rw.InputError, match=rf"another coding of .*{function}\("):
        rw.load(path)


def test_a_transform_that_would_learn_again_is_refused(path, monkeypatch):
    original = TRANSFORMS["cr"]

    def with_renamed_state(x, _state, **options):
        return original(x, **options, _state=_state.setdefault("renamed", {}))

    monkeypatch.setitem(TRANSFORMS, "cr", with_renamed_state)
    with pytest.raises(rw.InputError, match="another coding"):
        rw.load(path)


def test_a_changed_offset_is_refused(path, monkeypatch):
    monkeypatch.setitem(ELEMENTWISE, "log", np.log10)
    with pytest.raises(rw.InputError, match="another coding of the offset"):
        rw.load(path)


def test_swapped_columns_are_refused(path, monkeypatch):
    original = Booleans.columns
    monkeypatch.setattr(Booleans, "columns", lambda *arguments: original(*arguments)[::-1])
    with pytest.raises(rw.InputError, match=r"another coding of b\[False\]"):
        rw.load(path)
