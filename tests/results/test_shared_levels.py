"""Contrasts in a split plot, whose plots are labelled by block and variety, or by ids of their own."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import reweigh as rw

A = {"variety": "a"}
B = {"variety": "b"}


def split_plot():
    rng = np.random.default_rng(0)
    data = pd.MultiIndex.from_product([range(6), list("abc"), [0, 1, 2]], names=["block", "variety", "x"]).to_frame()
    data = data.reset_index(drop=True).assign(plot=np.arange(54) // 3)
    eta = 2 + 0.5 * (data["variety"] == "a") + 0.2 * data["x"] + rng.normal(0, 0.5, 18)[data["plot"]]
    return data.assign(y=rng.poisson(np.exp(eta)))


DATA = split_plot()


@pytest.fixture(scope="module", params=["poisson", "gaussian", "binomial"])
def fits(request):
    options = {"family": request.param, "trials": 100 if request.param == "binomial" else None, "seed": 1}
    terms = ("(1 | block/variety)", "(1 | block) + (1 | plot)")
    return [rw.fit(f"y ~ variety + x + {each}", DATA, draws=1000, **options) for each in terms]


@pytest.mark.parametrize("average", [False, True])
@pytest.mark.parametrize("groups", ["auto", "new", "typical", "average"])
def test_labels_and_ids_give_the_same_contrast(fits, groups, average):
    for scenarios in ((A, B), (DATA.assign(**A), DATA.assign(**B)), (DATA, B)):
        by_labels, by_ids = (fit.contrast(*scenarios, groups=groups, average=average).draws for fit in fits)
        # A quartile of 400 effective draws has an error of 0.05 interquartile ranges, and each fit has its own.
        ours, theirs = (np.quantile(each, [0.25, 0.5, 0.75], axis=0) for each in (by_labels, by_ids))
        assert (np.abs(ours - theirs) <= 4 * np.sqrt(2) * 0.05 * (theirs[2] - theirs[0]) + 1e-9).all()


@pytest.mark.parametrize("average", [False, True])
@pytest.mark.parametrize("groups", ["auto", "new"])
@pytest.mark.parametrize(
    "scenarios",
    [
        (B, A),
        (B | {"block": 1, "x": 0}, A | {"block": 1, "x": 0}),
        (B | {"block": 9, "x": 0}, A | {"block": 9, "x": 0}),
        (B | {"block": 1, "x": [0, 0]}, A | {"block": 1, "x": 0}),
        (DATA.query("variety == 'b'"), DATA.query("variety == 'a'")),
    ],
)
def test_plots_cancel_from_a_contrast_of_varieties(fits, scenarios, groups, average):
    draws = fits[0].contrast(*scenarios, scale="link", groups=groups, average=average).draws
    assert_allclose(draws - fits[0].draws[["variety[T.b]"]].to_numpy(), 0, atol=1e-9)


@pytest.mark.parametrize("average", [False, True])
def test_a_contrast_of_groups_uses_their_effects(fits, average):
    blocks = fits[0].effects("block")
    plots = fits[0].effects("block:variety")
    contrast = fits[0].contrast(A | {"block": 1, "x": 0}, A | {"block": 2, "x": 0}, scale="link", average=average)
    assert_allclose(contrast.draws[:, 0], blocks[1] - blocks[2] + plots["1:a"] - plots["2:a"])


def test_each_pair_is_judged_on_its_own(fits):
    fit = fits[0]
    versus = A | {"block": 1, "x": 0}
    together = fit.contrast({"variety": ["b", "a", "a"], "block": [1, 2, 1], "x": 1}, versus).draws
    for at, row in enumerate([B | {"block": 1}, A | {"block": 2}, A | {"block": 1}]):
        assert_allclose(together[:, at], fit.contrast(row | {"x": 1}, versus).draws[:, 0])


def test_a_treatment_within_groups_has_its_classical_error():
    data = DATA.assign(y=np.log(DATA["y"] + 1), x=DATA["x"] % 2)
    fit = rw.fit("y ~ x + (1 | plot) + (1 | plot:x)", data, family="gaussian", draws=400, seed=1)
    assert_allclose(fit.contrast({"x": 1}, {"x": 0}, average=True).draws[:, 0], fit.draws["x"])
