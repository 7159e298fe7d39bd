"""Chunks of rows on several threads."""

import _thread
import threading
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from threadpoolctl import threadpool_info, threadpool_limits

import reweigh as rw
from reweigh import _core, arrays
from reweigh.results.effects import Effects
from reweigh.results.predict.linear import PredictorDraws

N_ROWS = 240
N_DRAWS = 200
# On two threads, this makes more chunks than one batch holds.
ROWS_A_CHUNK = 4
MODELS = {
    "no groups": {"formula": "y ~ x", "family": "negative_binomial"},
    "integrated": {"formula": "y ~ x + (1 | g)", "family": "binomial", "trials": 8},
    "slopes": {"formula": "y ~ x + (x | g)", "family": "poisson"},
    "sampled": {"formula": "y ~ x + (1 | g) + (1 | h)", "family": "poisson"},
}


def rows():
    """The data. Group 0 has half of the rows, so it spans many chunks."""
    rng = np.random.default_rng(1)
    g = rng.integers(1, 20, N_ROWS) * (rng.random(N_ROWS) < 0.5)
    return {"y": rng.binomial(8, 0.2 + 0.02 * g), "x": rng.normal(size=N_ROWS), "g": g, "h": np.arange(N_ROWS) % 7}


@pytest.fixture(scope="module")
def fits():
    return {name: rw.fit(data=rows(), **model, draws=N_DRAWS, seed=1) for name, model in MODELS.items()}


@pytest.fixture(autouse=True)
def _small_chunks_on_two_threads(monkeypatch):
    usual = _core.threads()
    monkeypatch.setattr(arrays, "BLOCK_CELLS", ROWS_A_CHUNK * N_DRAWS)
    rw.set_threads(2)
    with threadpool_limits(2, user_api="blas"):
        yield
    rw.set_threads(usual)


def before_each_chunk(monkeypatch, action):
    """Calls `action` with the rows of each chunk, on the thread that is about to work out its predictor."""
    eta = PredictorDraws.eta

    def spy(self, chunk):
        action(chunk.rows)
        return eta(self, chunk)

    monkeypatch.setattr(PredictorDraws, "eta", spy)


def threads_and_limits():
    return threading.active_count(), [library["num_threads"] for library in threadpool_info()]


def results(fit):
    # Half of the small groups are unseen.
    new = rows() | {"g": np.where(rows()["g"] > 10, rows()["g"] + 100, rows()["g"])}
    for groups in ("auto", "new", "average"):
        yield fit.predict(new, groups=groups).draws
        yield fit.predict(new, "outcome", groups).summary().select_dtypes("number")
    yield fit.predict(new).pmf()
    for versus in (rows(), {"x": 0, "g": 0, "h": 0}):
        yield fit.contrast(new, versus).draws
    yield fit.contrast({"x": 1}, {"x": 0}, "ratio", average=True).draws
    yield fit.log_density
    yield fit.loo(refits=0).summary().select_dtypes("number")
    exported = fit.to_arviz()
    yield from (exported[group]["y"] for group in ("log_likelihood", "posterior_predictive"))


@pytest.mark.parametrize("name", MODELS)
def test_results_do_not_depend_on_the_number_of_threads(fits, name):
    expected = list(results(fits[name]))
    for count in (1, 5):
        rw.set_threads(count)
        for pair in zip(results(fits[name]), expected, strict=True):
            assert_array_equal(*pair)


@pytest.mark.parametrize("name", ["integrated", "sampled"])
def test_each_row_gets_its_own_groups_effect(fits, name):
    fit = fits[name]
    data = rows()
    expected = fit.draws[["Intercept", "x"]].to_numpy() @ [np.ones(N_ROWS), data["x"]]
    expected += sum(fit.effects(factor)[data[factor]].to_numpy() for factor in fit.groups)
    np.testing.assert_allclose(fit.predict(scale="link").draws, expected, atol=1e-12)


def test_integrated_effects_are_drawn_once_and_on_the_calling_thread(fits, monkeypatch):
    drawn = []
    fitted = Effects.fitted

    def spy(self, term, levels):
        drawn.extend((level, threading.current_thread()) for level in levels.tolist())
        return fitted(self, term, levels)

    monkeypatch.setattr(Effects, "fitted", spy)
    fit = fits["integrated"]
    caller = threading.current_thread()
    # One thread's first batch ends inside group 0, whose effects the next batch must take over.
    for count in (1, 2):
        rw.set_threads(count)
        fit.predict().summary()
        assert drawn == [(level, caller) for level in range(fit.groups["g"])]
        drawn.clear()
    fit.contrast({"x": np.zeros(N_ROWS), "g": 1}, {"x": 0, "g": 0}).summary()
    assert drawn == [(0, caller), (1, caller)]


def fail():
    raise ZeroDivisionError


@pytest.mark.parametrize(("stop", "error"), [(fail, ZeroDivisionError), (_thread.interrupt_main, KeyboardInterrupt)])
def test_an_error_or_ctrl_c_in_a_chunk_ends_the_work_and_leaves_nothing_behind(fits, monkeypatch, stop, error):
    before = threads_and_limits()
    running = set(threading.enumerate())
    begun = []

    def stop_at_the_first_row(chunk_rows):
        begun.append(chunk_rows)
        if chunk_rows[0] == 0:
            stop()

    before_each_chunk(monkeypatch, stop_at_the_first_row)
    with pytest.raises(error) as caught:
        fits["no groups"].predict().summary()
    # A notebook keeps the traceback, and with it every frame.
    assert caught.tb is not None
    # Ctrl-C can land while a thread starts. The pool does not wait for that one, so it has to end by itself.
    for thread in set(threading.enumerate()) - running:
        thread.join(10)
    assert threads_and_limits() == before
    assert len(begun) < N_ROWS / ROWS_A_CHUNK


def test_the_callers_own_code_between_blocks_runs_with_no_thread_or_limit(fits):
    before = threads_and_limits()
    blocks = fits["integrated"].predict().blocks()
    next(blocks)
    assert threads_and_limits() == before


@pytest.mark.parametrize("n_threads", [1, 2])
@pytest.mark.parametrize("scale", ["link", "response", "outcome"])
def test_blocks_that_the_caller_keeps_are_its_own(fits, scale, n_threads):
    rw.set_threads(n_threads)
    prediction = fits["slopes"].predict(scale=scale)
    kept = list(prediction.blocks())
    draws = prediction.draws
    for positions, values in kept:
        assert values.flags.owndata
        assert_array_equal(values, draws[:, positions].T)


@pytest.mark.parametrize("n_threads", [1, 2])
@pytest.mark.parametrize("ending", ["finished", "abandoned", "failed"])
def test_buffers_are_freed_when_the_work_ends(fits, monkeypatch, ending, n_threads):
    rw.set_threads(n_threads)
    monkeypatch.setattr(arrays, "BLOCK_CELLS", 500 * N_DRAWS)
    buffer_bytes = 8 * arrays.BLOCK_CELLS
    prediction = fits["no groups"].predict({"x": np.zeros(2000)})
    tracemalloc.start()
    try:
        if ending == "finished":
            prediction.summary()
        elif ending == "abandoned":
            next(prediction.blocks())
        else:
            before_each_chunk(monkeypatch, lambda chunk_rows: fail() if chunk_rows[-1] == 1999 else None)
            with pytest.raises(ZeroDivisionError) as caught:
                prediction.summary()
            # A notebook keeps the traceback.
            assert caught.tb is not None
        left, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert left < buffer_bytes < peak


@pytest.mark.parametrize(
    ("formula", "options", "new"),
    [("y ~ 1", {"family": "binomial", "trials": "n"}, 200), ("y ~ offset(log(n))", {"family": "poisson"}, 600)],
)
def test_rows_with_long_pmfs_make_short_chunks(formula, options, new, monkeypatch):
    """Ctrl-C has to wait for the chunks that are running."""
    sizes = []
    before_each_chunk(monkeypatch, lambda chunk_rows: sizes.append(len(chunk_rows)))
    fit = rw.fit(formula, rows() | {"n": 8}, **options, draws=N_DRAWS, seed=1)
    fit.predict({"n": [new] * 8}).pmf()
    assert sizes == [1] * 8
