import numpy as np
import pytest
from cases import DATA
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special, stats

import reweigh as rw
from reweigh import _core

with np.load(DATA / "psis" / "psis_cases.npz") as archive:
    FIXTURES = dict(archive)
CASES = sorted({key.split("/")[0] for key in FIXTURES})
METHODS = ["systematic", "multinomial"]
LOG_WEIGHTS = st.lists(st.floats(-30, 30) | st.just(-np.inf), min_size=2, max_size=300).filter(
    lambda values: max(values) > -np.inf
)


@pytest.fixture(params=_core.instruction_sets())
def instruction_set(request):
    """Runs a test once with each instruction set that this machine has."""
    _core.set_instruction_set(request.param)
    yield
    _core.set_instruction_set(_core.instruction_sets()[0])


def strided(array):
    """The same values, in memory that is neither contiguous nor in order."""
    return np.repeat(array[::-1], 2, axis=0)[::-2]


@pytest.mark.usefixtures("instruction_set")
@pytest.mark.parametrize("layout", [np.ascontiguousarray, np.asfortranarray, strided])
def test_psis_matches_the_reference_values(layout):
    for case in CASES:
        smoothed = rw.psis(layout(FIXTURES[f"{case}/log_ratios"]), FIXTURES[f"{case}/r_eff"])
        for field in ("log_weights", "pareto_k", "ess"):
            found = np.asarray(getattr(smoothed, field))
            expected = FIXTURES[f"{case}/{field}"]
            np.testing.assert_allclose(found, expected, 1e-9, 1e-9, err_msg=f"{case}/{field}", strict=True)


@pytest.mark.parametrize("order", "CF")
def test_columns_are_independent_problems(order):
    ratios = np.random.default_rng(1).standard_t(3, (333, 71)).copy(order)
    whole = rw.psis(ratios)
    for column, values in enumerate(ratios.T):
        alone = rw.psis(values)
        np.testing.assert_allclose(whole.log_weights[:, column], alone.log_weights, atol=1e-12)
        assert whole.pareto_k[column] == pytest.approx(alone.pareto_k)
        assert whole.ess[column] == pytest.approx(alone.ess)


@pytest.mark.parametrize("k", [0.2, 0.9])
def test_k_estimates_the_tail_of_a_pareto_distribution(k):
    ratios = np.log(stats.genpareto.rvs(k, size=200_000, random_state=2))
    tail_length = 3 * np.sqrt(len(ratios))
    standard_error = (1 + k) / np.sqrt(tail_length)
    assert abs(rw.psis(ratios).pareto_k - k) < 5 * standard_error


@pytest.mark.usefixtures("instruction_set")
def test_equal_ratios_are_safe():
    smoothed = rw.psis(np.full(1000, -3.7))
    np.testing.assert_allclose(np.exp(smoothed.log_weights), 1e-3)
    assert smoothed.ess == pytest.approx(1000)
    assert smoothed.pareto_k < 0.7


def test_too_few_draws_are_not_smoothed_and_do_not_pass():
    smoothed = rw.psis([0, 1, 2])
    np.testing.assert_allclose(smoothed.log_weights, special.log_softmax([0, 1, 2]))
    assert smoothed.pareto_k > 0.7


@settings(derandomize=True, max_examples=100, deadline=None)
@given(LOG_WEIGHTS)
def test_smoothed_weights_sum_to_one_and_keep_their_zeros(values):
    ratios = np.array(values)
    smoothed = rw.psis(ratios)
    assert special.logsumexp(smoothed.log_weights) == pytest.approx(0, abs=1e-12)
    assert ((smoothed.log_weights == -np.inf) == (ratios == -np.inf)).all()
    assert not np.isnan(smoothed.pareto_k)
    assert 1 - 1e-9 <= smoothed.ess <= len(values) + 1e-9
    assert ratios.tolist() == values


@pytest.mark.usefixtures("instruction_set")
@pytest.mark.parametrize("bad", [np.nan, np.inf])
@pytest.mark.parametrize("position", [0, 500, 1002])
def test_nan_and_infinity_are_refused_anywhere(bad, position):
    values = np.linspace(0, 1, 1003)
    values[position] = bad
    for ratios in (values, np.column_stack([np.zeros(1003), values])):
        with pytest.raises(rw.InputError, match="log_ratios"):
            rw.psis(ratios)
    with pytest.raises(rw.InputError, match="log_weights"):
        rw.resample(values, 10)


@pytest.mark.parametrize("values", [[], [-np.inf] * 30, 1.0, np.zeros((2, 2, 2)), ["a", "b"], [1j, 2], [[1], [1, 2]]])
def test_what_is_no_set_of_weights_is_refused(values):
    with pytest.raises(rw.InputError, match="log_ratios"):
        rw.psis(values)
    with pytest.raises(rw.InputError, match="log_weights"):
        rw.resample(values, 10)


@pytest.mark.parametrize("r_eff", [0, -1, np.nan, np.inf, [1, 1, 1]])
def test_bad_efficiencies_are_refused(r_eff):
    with pytest.raises(rw.InputError, match="r_eff"):
        rw.psis(np.zeros((100, 2)), r_eff)


@pytest.mark.parametrize("shift", [-5000, 5000])
def test_a_constant_changes_nothing(shift):
    # Multiples of 2^-20 stay exact when shifted.
    ratios = np.round(np.random.default_rng(3).normal(0, 2, 1000) * 2**20) / 2**20
    np.testing.assert_allclose(rw.psis(ratios + shift).log_weights, rw.psis(ratios).log_weights, atol=1e-9)
    for method in METHODS:
        assert (rw.resample(ratios + shift, 500, method, seed=1) == rw.resample(ratios, 500, method, seed=1)).all()


@pytest.mark.usefixtures("instruction_set")
@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_weights_that_underflow_are_resampled(method, dtype):
    picks = rw.resample(np.array([-5000, -5000 + np.log(3), -np.inf], dtype), 10_000, method, seed=1)
    assert set(picks) == {0, 1}
    assert picks.mean() == pytest.approx(0.75, abs=0.02)


@settings(derandomize=True, max_examples=150, deadline=None)
@given(LOG_WEIGHTS, st.integers(0, 2000), st.integers(0, 2**32))
def test_systematic_counts_are_their_expectations_rounded(values, size, seed):
    counts = np.bincount(rw.resample(values, size, seed=seed), minlength=len(values))
    assert counts.sum() == size
    assert (np.abs(counts - size * special.softmax(values)) < 1 + 1e-9).all()
    assert not counts[np.isinf(values)].any()


@pytest.mark.usefixtures("instruction_set")
def test_a_long_vector_is_resampled_like_a_short_one():
    values = np.random.default_rng(4).normal(0, 2, 300_001)
    values[::3] = -np.inf
    counts = np.bincount(rw.resample(values, 400_003, seed=1), minlength=len(values))
    assert (np.abs(counts - 400_003 * special.softmax(values)) < 1 + 1e-6).all()
    assert not counts[::3].any()


def test_systematic_rounding_is_unbiased():
    weights = np.array([0.1, 0.25, 0.65])
    counts = sum(np.bincount(rw.resample(np.log(weights), 1, seed=seed), minlength=3) for seed in range(3000))
    assert stats.chisquare(counts, 3000 * weights).pvalue > 1e-5


def test_multinomial_counts_scatter_as_independent_picks_do():
    weights = np.linspace(1, 3, 200) / 400
    counts = np.bincount(rw.resample(np.log(weights), 50_000, "multinomial", seed=1))
    assert 1e-5 < stats.chisquare(counts, 50_000 * weights).pvalue < 1 - 1e-5


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("size", [4000, 300_000])
def test_picks_come_in_random_order(method, size):
    picks = rw.resample(np.zeros(size), size, method, seed=1)
    assert abs(np.corrcoef(picks, np.arange(size))[0, 1]) < 5 / np.sqrt(size)
    assert abs(np.corrcoef(picks[1:], picks[:-1])[0, 1]) < 5 / np.sqrt(size)


@pytest.mark.parametrize("method", METHODS)
def test_the_seed_decides_the_picks(method):
    first, again, other = (rw.resample(np.zeros(100), 100, method, seed).tolist() for seed in (0, 0, 1))
    assert first == again != other


@pytest.mark.parametrize("options", [{"size": -1}, {"size": 2.5}, {"size": 10**12}, {"size": 5, "method": "other"}])
def test_bad_options_are_refused(options):
    with pytest.raises(rw.InputError, match=list(options)[-1]):
        rw.resample([0, 1], **options)
