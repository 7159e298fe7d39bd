"""Saving and loading: fits come back whole, and damaged or foreign files are refused."""

import io
import json
import pickle
import zipfile
from dataclasses import fields, is_dataclass

import numpy as np
import pandas as pd
import pytest
from cases import DATA, case, small_counts
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import reweigh as rw

COUNTS = small_counts()
AWKWARD = COUNTS.assign(
    f=pd.Categorical(COUNTS["f"], ["none", "mid", "lo", "hi"]),
    g=COUNTS["g"].map({1: "007", 2: "7", 10: "é\n", 11: "<b>"}),
    big=np.uint64(2**63) + np.arange(12, dtype=np.uint64) % 3,
    array=COUNTS["x"] > 4,
    x=COUNTS["x"].mask(COUNTS.index == 3).astype("float32"),
)
MODELS = {
    "transform": {"formula": "y ~ scale(x) + (1 | g)", "data": COUNTS, "family": "poisson"},
    "awkward": {
        "formula": "y ~ poly(x, 2) + f + array + (1 | g) + (1 | big)",
        "data": AWKWARD,
        "family": "negative_binomial",
    },
    "coded": {
        "formula": "y ~ array / bs(x, df=3) + C(f, Sum) + I(x <= 3) + offset(center(x)) + (1 | f %in% g)",
        "data": AWKWARD,
        "family": "poisson",
    },
    "spline": {"formula": "y ~ x + (cr(x, df=2) || g)", "data": COUNTS, "family": "poisson"},
    "slopes": case("sleepstudy") | {"priors": None},
    "crossed": {"formula": "y ~ (1 | f) + (1 | g)", "data": COUNTS, "family": "gaussian"},
    "grid": case("bioassay") | {"method": "grid", "axes": {"Intercept": range(-3, 9), "x": range(-5, 40)}},
    "probit": {
        "formula": "y ~ x",
        "data": COUNTS,
        "family": "binomial",
        "link": "probit",
        "trials": 20,
        "method": "normal",
    },
}


def assert_equal(first, second):
    """Field by field, so that one added to the posterior or the prior cannot be forgotten."""
    if is_dataclass(first):
        assert type(first) is type(second)
        for field in fields(first):
            assert_equal(getattr(first, field.name), getattr(second, field.name))
    elif isinstance(first, list):
        for pair in zip(first, second, strict=True):
            assert_equal(*pair)
    else:
        assert_array_equal(first, second)


@pytest.mark.filterwarnings("ignore::reweigh.errors.DataWarning")
@pytest.mark.parametrize("name", MODELS)
def test_a_fit_travels(name, tmp_path):
    fit = rw.fit(**MODELS[name], draws=400, seed=0)
    new = fit.data.assign(g=["new", *fit.data.get("g", fit.data.index)[1:]])
    expected = fit.predict(new, scale="outcome").draws
    fit.save(tmp_path / "fit.rw")
    for copy in (rw.load(tmp_path / "fit.rw"), pickle.loads(pickle.dumps(fit))):
        assert_equal(copy._posterior, fit._posterior)
        assert_equal(copy._model.parameters, fit._model.parameters)
        pd.testing.assert_frame_equal(copy.data, fit.data)
        assert str(copy) == str(fit)
        assert_array_equal(copy.predict(new, scale="outcome").draws, expected)
        assert_array_equal(copy.loo(refits=0).pointwise, fit.loo(refits=0).pointwise)


@pytest.mark.parametrize("name", ["integrated", "nuts"])
def test_files_of_version_1_open(name):
    """The expected values were recorded when the file was written. Effects made on demand may differ by their noise."""
    fit = rw.load(DATA / "saved" / f"{name}-v1.rw")
    expected = json.loads((DATA / "saved" / "v1.json").read_text())[name]
    assert fit.formula == expected["formula"]
    assert fit.draws.mean().to_dict() == pytest.approx(expected["means"])
    assert fit.log_density["prior"].mean() == pytest.approx(expected["log_prior"])
    assert_allclose(fit.predict(expected["new"], groups="typical").draws.mean(axis=0), expected["typical"], rtol=1e-6)
    summary = fit.predict(scale="link").summary()
    assert (np.abs(summary["mean"] - expected["fitted"]) < 6 * summary["mcse"]).all()


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("saved") / "fit.rw"
    rw.fit("y ~ f + scale(x) + (1 | g)", COUNTS, family="poisson", method="nuts", draws=40, seed=1).save(path)
    return path


@pytest.fixture(scope="module", params=["with data", "nuts", "importance"])
def any_saved(request, saved):
    """Without the data, the effects come from the sampler or are drawn for the file."""
    if request.param == "with data":
        return saved
    path = saved.with_name(f"{request.param}.rw")
    fit = rw.fit("y ~ f + scale(x) + (1 | g)", COUNTS, family="poisson", method=request.param, draws=40, seed=1)
    fit.save(path, data=False)
    return path


def loaded(saved, content):
    path = saved.with_name("changed.rw")
    path.write_bytes(content)
    return rw.load(path)


def repacked(saved, edit=lambda contents: None, members=(), compression=zipfile.ZIP_STORED):
    """The bytes of a saved file, after `edit` has changed its JSON and `members` have been put into the zip."""
    with zipfile.ZipFile(saved) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    contents = json.loads(parts["fit.json"])
    edit(contents)
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", compression) as archive:
        for name, content in (parts | {"fit.json": json.dumps(contents)} | dict(members)).items():
            archive.writestr(name, content)
    return buffer.getvalue()


def npy(array):
    buffer = io.BytesIO()
    np.save(buffer, array)
    return buffer.getvalue()


@pytest.mark.parametrize("share", [0.01, 0.5, 0.999])
def test_a_truncated_file_is_refused(saved, share):
    content = saved.read_bytes()
    with pytest.raises(rw.InputError, match=r"changed\.rw' is truncated"):
        loaded(saved, content[: int(share * len(content))])


def test_a_foreign_file_is_refused(saved):
    other = io.BytesIO()
    np.savez(other, x=[1])
    renamed = repacked(saved, lambda contents: contents.update(format="other"))
    for content in (b"", b"x,y\n1,2\n", pickle.dumps({"a": 1}), other.getvalue(), renamed):
        with pytest.raises(rw.InputError, match="not a fit that reweigh saved"):
            loaded(saved, content)


def test_a_newer_format_is_refused(saved):
    with pytest.raises(rw.InputError, match=r"format version 3.*Upgrade"):
        loaded(saved, repacked(saved, lambda contents: contents.update(version=3)))


def test_expansion_is_limited(saved):
    assert loaded(saved, repacked(saved, compression=zipfile.ZIP_DEFLATED)).n_rows == 12
    with pytest.raises(rw.InputError, match="would unpack"):
        loaded(saved, repacked(saved, members={"padding": bytes(10**7)}, compression=zipfile.ZIP_DEFLATED))


def test_a_file_cannot_run_code(saved, tmp_path):
    marker = tmp_path / "ran"

    class Touch:
        def __reduce__(self):
            return marker.touch, ()

    formula = f"y ~ I(open({str(marker)!r}, 'w')) + (1 | g)"
    for content in (
        repacked(saved, members={"arrays/0.npy": npy(np.array([Touch()]))}),
        repacked(saved, lambda contents: contents.update(formula=formula)),
    ):
        with pytest.raises(rw.InputError, match="damaged"):
            loaded(saved, content)
    assert not marker.exists()


def test_every_array_is_checked(any_saved):
    with zipfile.ZipFile(any_saved) as archive:
        arrays = {name: np.load(archive.open(name)) for name in archive.namelist() if name != "fit.json"}
    for name, array in arrays.items():
        for wrong in (array[1:], array.astype(str), array[None]):
            with pytest.raises(rw.InputError, match="damaged"):
                loaded(any_saved, repacked(any_saved, members={name: npy(wrong)}))


def test_a_singular_prior_is_refused(saved):
    name = json.loads(zipfile.Path(saved, "fit.json").read_text())["prior"]["combinations"]["array"]
    with pytest.raises(rw.InputError, match="damaged"):
        loaded(saved, repacked(saved, members={name: npy(np.ones((4, 4)))}))


def places(node):
    """Every value in parsed JSON, as its container and its key there."""
    if not isinstance(node, dict | list):
        return
    for key in node if isinstance(node, dict) else range(len(node)):
        yield node, key
        yield from places(node[key])


@settings(derandomize=True, max_examples=250, deadline=None)
@given(st.integers(0, 10**6), st.sampled_from([None, -1, 0.5, 1e300, 10**30, "x", [], {}, [[]], True]))
def test_an_edited_file_works_or_is_refused(any_saved, place, value):
    def edit(contents):
        found = list(places(contents))
        node, key = found[place % len(found)]
        node[key] = value

    try:
        fit = loaded(any_saved, repacked(any_saved, edit))
    except rw.InputError:
        return
    assert str(fit).startswith("y ~ f")
    assert np.isfinite(fit.predict(None if fit.has_data else COUNTS).draws).all()


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.integers(0, 10**6), st.integers(1, 255))
def test_a_changed_byte_never_changes_the_draws(any_saved, place, bits):
    content = bytearray(any_saved.read_bytes())
    content[place % len(content)] ^= bits
    try:
        fit = loaded(any_saved, content)
    except rw.InputError:
        return
    assert_equal(fit._posterior, rw.load(any_saved)._posterior)
    assert fit.effects("g").equals(rw.load(any_saved).effects("g"))


@pytest.mark.parametrize("ending", [b"(", b"'''", b"}\n  a\n b"])
def test_an_unreadable_array_header_is_refused(saved, ending):
    header = npy(np.zeros(3)).replace(b"}".ljust(len(ending)), ending, 1)
    with pytest.raises(rw.InputError, match="damaged"):
        loaded(saved, repacked(saved, members={"arrays/0.npy": header}))
