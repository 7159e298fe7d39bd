"""Files of format version 1 open. The expected values were recorded by the version that wrote them."""

import json

import formulaic
import numpy as np
import pandas as pd
import pytest
from cases import DATA
from formulaic.transforms import TRANSFORMS
from numpy.testing import assert_allclose

import reweigh as rw
from reweigh.results.storage.version_1 import _formula

FILES = DATA / "saved" / "v1-terms"
EXPECTED = json.loads((FILES / "expected.json").read_text())
NEW = pd.read_csv(FILES / "new.csv", keep_default_na=False, parse_dates=["day"], dtype={"s": "float32"})


def assert_mean(prediction, expected):
    """Effects that are drawn on demand may differ by their noise on another machine."""
    summary = prediction.summary().iloc[: len(expected)]
    assert (np.abs(summary["mean"] - expected) < 6 * summary["mcse"]).all()


@pytest.mark.parametrize("name", EXPECTED)
def test_each_kind_of_term_opens_and_survives_being_saved_again(name, tmp_path):
    expected = EXPECTED[name]
    opened = rw.load(FILES / f"{name}.rw")
    opened.save(tmp_path / "again.rw")
    again = rw.load(tmp_path / "again.rw")
    for fit in (opened, again):
        assert fit.formula == expected["formula"]
        assert list(fit.draws) == list(expected["means"])
        assert fit.draws.mean().to_dict() == pytest.approx(expected["means"])
        assert fit.log_density["prior"].mean() == pytest.approx(expected["log_prior"])
        assert_allclose(fit.predict(NEW, "link", "typical").draws.mean(axis=0), expected["typical"], rtol=1e-9)
        assert_mean(fit.predict(NEW, "link"), expected["new"])
        assert_mean(fit.predict(scale="link"), expected["fitted"])
    assert_allclose(again.predict().draws, opened.predict().draws, rtol=0)


@pytest.mark.parametrize(
    "right",
    [
        "h * x %in% f",
        "a %in% b %in% c * d",
        "0 + (a + b)**2 %in% c:d - c:d",
        "z + (a %in% b) / log(x) + a %in% (c + d)",
    ],
)
def test_nesting_is_read_as_formulaic_reads_it(right):
    terms = [":".join(each.text for each in term) or "1" for term in _formula(f"y ~ {right}").fixed]
    assert terms == [str(term) for term in formulaic.Formula(right)]


def test_a_changed_spline_is_refused(monkeypatch):
    original = TRANSFORMS["cr"]
    monkeypatch.setitem(TRANSFORMS, "cr", lambda x, **options: original(x**3, **options))
    with pytest.raises(rw.InputError, match="another coding of its fixed terms"):
        rw.load(FILES / "natural-spline.rw")


def test_a_changed_slope_is_refused(monkeypatch):
    original = TRANSFORMS["scale"]
    monkeypatch.setitem(TRANSFORMS, "scale", lambda x, **options: original(x, **options) + 1)
    with pytest.raises(rw.InputError, match="another coding of the effects of g"):
        rw.load(FILES / "slopes.rw")
