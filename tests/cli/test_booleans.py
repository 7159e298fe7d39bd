"""A file's TRUE and FALSE give the model that the library makes of booleans."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import reweigh as rw

pytestmark = pytest.mark.filterwarnings("ignore::reweigh.errors.DataWarning")


@pytest.mark.parametrize(
    "right", ["b * x", "b / x", "0 + b", "x + I(b * x)", "b / x + I(b & (x > 0))", "I(b == TRUE):x"]
)
def test_the_command_and_the_library_agree(right, run):
    x, noise = np.random.default_rng(1).normal(size=(2, 30))
    cells = ["NA", *["TRUE", "FALSE"] * 14, "TRUE"]
    pd.DataFrame({"b": cells, "x": x, "y": x + noise}).to_csv("a.csv", index=False)
    run(f"fit a.csv 'y ~ {right}' --family gaussian --seed 1 --draws 400 --save a.rw")
    expected = rw.fit(f"y ~ {right}", pd.read_csv("a.csv"), family="gaussian", seed=1, draws=400)
    new = {"b": [True, False], "x": [1, 2]}
    assert_allclose(rw.load("a.rw").predict(new).draws, expected.predict(new).draws, atol=1e-6)
    run("predict a.rw - -o out.csv", stdin="b,x\nTRUE,1\nFALSE,2\n")
    assert_allclose(pd.read_csv("out.csv")["mean"], expected.predict(new).summary()["mean"], atol=1e-4)
