"""Threads, interruption and progress bars."""

import _thread
import io
import sys
import threading
from functools import partial

import numpy as np
import pytest
import tqdm
from cases import case

import reweigh as rw
from reweigh import _core, progress


@pytest.mark.parametrize("name", ["toenail", "wells", "salamander"])
def test_draws_do_not_depend_on_the_number_of_threads(name):
    usual = _core.threads()
    results = []
    try:
        for count in (1, 3):
            rw.set_threads(count)
            results.append(rw.fit(**case(name), draws=400, seed=5).summary(effects=True))
    finally:
        rw.set_threads(usual)
    assert results[0].equals(results[1])


def test_ctrl_c_stops_a_kernel():
    # This one call to the kernel would otherwise run for a quarter of an hour.
    rng = np.random.default_rng(1)
    axis = np.linspace(-1, 1, 2000)
    data = {"x": rng.standard_normal(100_000), "y": rng.random(100_000) < 0.5}
    grid = partial(rw.log_likelihood_grid, "y ~ x", data, family="binomial", link="probit")
    grid(axes={"Intercept": [0], "x": [0]})
    threading.Timer(0.5, _thread.interrupt_main).start()
    with pytest.raises(KeyboardInterrupt):
        grid(axes={"Intercept": axis, "x": axis})


@pytest.mark.parametrize("is_terminal", [True, False])
def test_bars_show_on_terminals_only(monkeypatch, is_terminal):
    stream = io.StringIO()
    real = tqdm.tqdm
    stream.isatty = lambda: is_terminal
    monkeypatch.setattr(sys, "stderr", stream)
    monkeypatch.delitem(sys.modules, "ipykernel", raising=False)
    with progress.bar("Quick", 1, "steps") as advance:
        advance(1)
    assert not stream.getvalue()
    monkeypatch.setattr(tqdm, "tqdm", lambda **options: real(**options | {"delay": 0}))
    rw.fit(**case("salamander"), draws=100, seed=1)
    assert ("Sampling" in stream.getvalue()) == is_terminal


def test_long_data_is_cut_into_segments_that_give_the_exact_mode_on_any_threads():
    # Under flat priors, the mode of a two-sample Poisson model is the logarithms of the means.
    rng = np.random.default_rng(1)
    usual = _core.threads()
    x = rng.integers(2, size=300_000)
    y = rng.poisson(1 + x)
    priors = rw.Priors(intercept=rw.Flat(), coefficients=rw.Flat())
    fits = []
    try:
        for count in (1, 3):
            rw.set_threads(count)
            fits.append(rw.fit("y ~ x", {"x": x, "y": y}, family="poisson", priors=priors, draws=400, seed=1))
    finally:
        rw.set_threads(usual)
    assert fits[0].draws.equals(fits[1].draws)
    low = np.log(y[x == 0].mean())
    high = np.log(y[x == 1].mean())
    summary = fits[0].summary()
    np.testing.assert_allclose(fits[0].laplace.mode, [low, high - low], atol=1e-5)
    assert (abs(summary["mean"] - [low, high - low]) < 4.5 * summary["mcse"]).all()
