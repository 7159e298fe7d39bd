"""A fit's effects, densities and marginal likelihood; its seeds; and its use of memory."""

import os
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
from cases import EXACT, case, small_counts
from numpy.testing import assert_allclose
from scipy import stats

import reweigh as rw


def test_log_density_matches_scipy(seeds):
    draws = seeds.draws
    data = seeds.data
    table = seeds.log_density
    assert_allclose(table["likelihood"], stats.binom.logpmf(data["y"], data["n"], seeds.predict().draws).sum(axis=1))
    assert_allclose(table["effects"], stats.norm.logpdf(seeds.effects("plate"), 0, draws[["sd(plate)"]]).sum(axis=1))
    prior = stats.norm.logpdf(draws[["x1", "x2"]], 0, 1000**0.5).sum(axis=1)
    assert_allclose(table["prior"], prior + stats.expon.logpdf(draws["sd(plate)"], scale=1 / np.log(100)))


def test_summary_of_effects_keeps_names_with_their_draws(sleepstudy):
    summary = sleepstudy.summary(effects=True)
    assert sleepstudy.effect_names == ["Subject", "Days|Subject"]
    for name in sleepstudy.effect_names:
        effects = sleepstudy.effects(name)
        rows = summary.loc[[f"{name}[{level}]" for level in effects.columns]]
        assert_allclose(rows["mean"], effects.mean())
        assert (np.abs(sleepstudy.effect_means(name).to_numpy() - rows["mean"]) < 5 * rows["mcse"]).all()


@pytest.mark.parametrize("method", ["importance", "nuts"])
@pytest.mark.parametrize("name", ["bioassay", "seeds"])
def test_marginal_likelihood_matches_brute_force(name, method):
    fit = rw.fit(**case(name), method=method, seed=1)
    error = fit.log_marginal_likelihood_mcse
    assert abs(fit.log_marginal_likelihood - EXACT[name]["log_marginal_likelihood"]) < 5 * error < 0.2


@pytest.mark.parametrize(
    "arguments",
    [
        case("sleepstudy") | {"priors": None},
        case("cbpp"),
        {"formula": "y ~ x + (1 | g)", "data": small_counts(), "family": "negative_binomial"},
        {"formula": "y ~ x + (1 | g) + (1 | f)", "data": small_counts(), "family": "gaussian"},
    ],
    ids=["slopes", "binomial", "negative_binomial", "crossed"],
)
def test_bridge_sampling_agrees_with_importance_sampling(arguments):
    first, second = (rw.fit(**arguments, method=method, seed=1) for method in ("importance", "nuts"))
    error = np.hypot(first.log_marginal_likelihood_mcse, second.log_marginal_likelihood_mcse)
    assert abs(first.log_marginal_likelihood - second.log_marginal_likelihood) < 5 * error < 0.5


SCRIPT = """
import hashlib, multiprocessing, numpy as np, reweigh as rw

def digest(_=None):
    data = {"x": range(12), "g": list("abcd") * 3, "y": [2, 3, 6, 4, 7, 9, 3, 5, 8, 9, 12, 15]}
    fit = rw.fit("y ~ scale(x) + (1 | g)", data, family="poisson", draws=400, seed=0)
    outcomes = fit.predict({"x": 1, "g": ["a", "y", "z"]}, scale="outcome").draws
    parts = fit.draws, outcomes, fit.loo().pointwise, rw.resample(np.arange(5.0), 50, seed=0)
    return hashlib.sha256(b"".join(np.ascontiguousarray(part).tobytes() for part in parts)).hexdigest()

if __name__ == "__main__":
    before = np.random.get_state()[1].copy()
    print(digest())
    assert (np.random.get_state()[1] == before).all()
    with multiprocessing.get_context(START).Pool(1) as pool:
        print(pool.apply(digest))
"""


@pytest.mark.skipif(sys.platform == "win32", reason="needs fork")
def test_one_seed_gives_the_same_results_in_any_process(tmp_path):
    digests = []
    for hash_seed, start in enumerate(["fork", "spawn"]):
        script = tmp_path / "script.py"
        script.write_text(SCRIPT.replace("START", repr(start)))
        environment = os.environ | {"PYTHONHASHSEED": str(hash_seed)}
        digests += subprocess.check_output([sys.executable, script], env=environment, timeout=120).split()
    assert len(digests) == 4
    assert len(set(digests)) == 1


def test_large_results_work_in_blocks(tmp_path, monkeypatch):
    # Each thread holds its own blocks.
    monkeypatch.setattr("reweigh._core.threads", lambda: 2)
    monkeypatch.setattr("reweigh.results.predict.linear._CHUNKS_A_THREAD", 8)
    rng = np.random.default_rng(0)
    n_rows = 8000
    n_draws = 1000
    groups = np.arange(n_rows) // 2
    data = {"g": groups, "y": rng.normal(size=n_rows // 2)[groups] + rng.normal(size=n_rows)}
    fit = rw.fit("y ~ (1 | g)", data, family="gaussian", draws=n_draws, seed=1)
    monkeypatch.setattr("reweigh.arrays.BLOCK_CELLS", 50_000)
    monkeypatch.setattr("reweigh.arrays.MOST_MATRIX_CELLS", 1_000_000)
    tracemalloc.start()
    fit.predict().summary()
    fit.summary(effects=True)
    fit.loo(refits=0)
    fit.save(tmp_path / "fit.rw")
    fit.contrast({"g": 1}, {}, average=True)
    str(fit.predict())
    _ = fit.log_density
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    bytes_of_all_effects = 8 * n_draws * fit.groups["g"]
    assert peak < 0.4 * bytes_of_all_effects
    for matrix in (lambda: fit.predict().draws, fit.predict().components, lambda: fit.effects("g"), fit.to_arviz):
        with pytest.raises(rw.InputError, match="the limit is"):
            matrix()


def test_a_level_is_not_taken_for_the_choice_of_effects(seeds):
    with pytest.raises(rw.InputError, match="write level="):
        seeds.summary(0.9)


@pytest.mark.parametrize("draws", [20, 101])
@pytest.mark.parametrize(
    ("formula", "family"),
    [
        ("y ~ 0", "negative_binomial"),
        ("y ~ 0 + (1 | g)", "poisson"),
        ("y ~ 0 + (1 | g) + (1 | f)", "gaussian"),
        ("y ~ 0 + (1 | g) + (1 | f)", "poisson"),
    ],
)
def test_few_draws_and_no_coefficients_serve_every_result(formula, family, draws, tmp_path):
    rw.fit(formula, small_counts(), family=family, draws=draws, seed=1).save(tmp_path / "fit.rw")
    fit = rw.load(tmp_path / "fit.rw")
    results = fit.summary(effects=True), fit.predict(scale="outcome").draws, fit.log_density, fit.loo().pointwise
    assert all(np.isfinite(np.asarray(each)).all() for each in results)
    assert fit.to_arviz()["log_likelihood"]["y"].size == 12 * draws


def test_one_row_can_be_left_out_and_has_no_finite_standard_error():
    loo = rw.fit("y ~ 1", {"y": [2.0]}, family="gaussian", draws=20, seed=1).loo()
    assert loo.summary()["method"].tolist() == ["refitted"]
    assert loo.se == np.inf
