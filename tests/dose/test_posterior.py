"""Both routes against brute force, which shares no code with them, and intervals against simulated truths."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pytest
from cases import DATA
from scipy import special, stats

import reweigh as rw
from reweigh.dose import general, quick

CDFS = {"logit": special.expit, "probit": special.ndtr, "cloglog": lambda eta: -np.expm1(-np.exp(np.minimum(eta, 50)))}
QUANTILES = {"logit": special.logit, "probit": special.ndtri, "cloglog": lambda p: np.log(-np.log1p(-p))}
UNITS = {"logit": 1.0, "probit": 0.6, "cloglog": 0.7}
LEVELS = np.array([0.025, 0.25, 0.5, 0.75, 0.975])


@dataclass
class BruteForce:
    """Draws from the documented prior, weighed by the likelihood."""

    weights: np.ndarray
    ld50: np.ndarray
    slope: np.ndarray
    row_sd: np.ndarray
    block_sd: np.ndarray
    ceiling: np.ndarray

    @classmethod
    def of(cls, data, link="logit", row_scale=0.4, *, replicate=None, block=None, may_level_off=False, size=200_000):
        rng, unit, dosed = np.random.default_rng(0), UNITS[link], data[data.dose > 0]
        x = np.log(dosed.dose.to_numpy())
        slope, row_sd, block_sd = unit * np.array([[6], [row_scale], [bool(block)]]) * rng.standard_t(4, (3, size))
        row_sd, block_sd = np.abs(row_sd) if replicate else np.maximum(row_sd, 0), np.abs(block_sd)
        intercept = 2 * rng.standard_t(4, size) * np.hypot(1.5 * unit, slope)
        natural = rng.beta(0.5, 1, size) * (len(dosed) < len(data))
        runs = dosed[block] if block else [0] * len(dosed)
        shifts = block_sd * rng.standard_normal((max(runs) + 1, size))
        # Half the draws have a ceiling, and their weights bring that down to the prior's 0.01.
        has_ceiling = may_level_off & (np.arange(size) % 2 == 0)
        ceiling = np.where(has_ceiling, rng.random(size), 1)
        if block:
            row_sd[has_ceiling] = 0
        weights = np.where(has_ceiling, 0.01, 0.99)
        for row in data[data.dose == 0].itertuples():
            weights *= stats.binom.pmf(row.dead, row.total, natural)
        nodes = np.linspace(-4.5, 4.5, 46)
        masses = stats.norm.pdf(nodes)
        for z, run, row in zip((x - x.mean()) / x.std(), runs, dosed.itertuples(), strict=True):
            # Draws that the rows so far have ruled out need no more work.
            live = weights > 1e-12 * weights.max()
            eta = (intercept + slope * z + shifts[run])[live] + nodes[:, None] * row_sd[live]
            p = natural[live] + (1 - natural[live]) * ceiling[live] * CDFS[link](eta)
            weights[live] *= masses @ (p**row.dead * (1 - p) ** (row.total - row.dead))
            weights[~live] = 0
        if weights @ has_ceiling < 0.05 * weights.sum():
            weights[has_ceiling] = 0
        with np.errstate(divide="ignore"):
            halfway = QUANTILES[link](np.minimum(0.5 / ceiling, 1))
        ld50 = x.mean() + x.std() * (halfway - intercept) / np.maximum(slope, 1e-12)
        return cls(weights / weights.sum(), np.exp(ld50.clip(-50, 50)), slope / x.std(), row_sd, block_sd, ceiling)

    def check(self, curves):
        """Within 4.5 standard errors, for curves with 4,000 draws, whose effective size is at least half of that."""
        weights, summary = self.weights, curves.summary().iloc[0]
        error = 4.5 * np.sqrt(1 / 2000 + weights @ weights)
        assert weights @ (self.slope < summary.slope) == pytest.approx(0.5, abs=error / 2)
        assert weights @ (self.row_sd > 0) == pytest.approx(summary.heterogeneity, abs=error / 2)
        assert weights @ (self.ceiling < 1) == pytest.approx(summary.plateau, abs=error / 2)
        if summary.plateau > 0.6:
            assert weights @ (self.ceiling < summary.ceiling) == pytest.approx(0.5, abs=error / 2)
        for name in summary[["row_sd", "block_sd"]].dropna().index:
            sds = getattr(self, name)
            share = weights @ (sds > 0)
            mean, square = weights @ sds / share, weights @ sds**2 / share
            assert summary[name] == pytest.approx(mean, abs=error * np.sqrt((square - mean**2) / share))
        if summary.status != "no clear effect":
            draws = curves.ld_draws().to_numpy()
            assert weights @ (self.ld50 > 1e20) == pytest.approx(np.mean(draws > 1e20), abs=error / 2)
            levels = LEVELS[np.mean(draws < 1e20) > LEVELS]
            below = weights @ (self.ld50[:, None] < np.quantile(draws, levels, method="nearest"))
            assert (np.abs(below - levels) < error * np.sqrt(levels * (1 - levels))).all()


@pytest.mark.parametrize(
    ("dead", "total", "link", "row_scale"),
    [
        ([0, 1, 3, 4, 5], 5, "logit", 0.4),
        ([0, 0, 0, 7, 7], 7, "logit", 0.4),
        ([0, 0, 1, 2, 5], 20, "logit", 0.4),
        ([0, 3, 1, 5, 5], 5, "probit", 0.4),
        ([1, 1, 0, 3, 4, 4], 4, "cloglog", 0.4),
        ([12, 15, 48, 43, 70], 80, "logit", 0.8),
    ],
)
def test_both_routes_match_brute_force(table, monkeypatch, dead, total, link, row_scale):
    data = table(total, a=dead)
    expected = BruteForce.of(data, link, row_scale)
    for _ in ("the quick route", "the general one"):
        expected.check(rw.dose_response(data, trials="total", link=link, draws=4000, seed=1))
        monkeypatch.setattr(quick, "sample", lambda *_: None)


@pytest.mark.parametrize("options", [{}, {"replicate": "assay"}, {"block": "assay"}])
def test_tanks_and_runs_match_brute_force(table, options):
    data = table(3, a=[0, 0, 1, 3, 3], b=[0, 2, 1, 2, 3]).assign(assay=np.repeat([0, 1], 5))
    curves = rw.dose_response(data, trials="total", draws=4000, seed=1, **options)
    BruteForce.of(data, row_scale=1.5, **options, size=100_000).check(curves)


@pytest.mark.parametrize("second", [[0, 0, 0, 6, 6], [0, 6, 0, 6, 6]])
def test_tanks_with_all_or_none_affected_match_brute_force(table, second):
    data = table(6, a=[0, 0, 4, 6, 6], b=second)
    curves = rw.dose_response(data, trials="total", replicate="assay", draws=4000, seed=1)
    BruteForce.of(data, row_scale=1.5, replicate="assay").check(curves)


@pytest.mark.parametrize(
    ("dead", "link", "row_scale"),
    [([0, 15, 16, 14, 15], "logit", 0.4), ([1, 2, 17, 20, 18, 19], "probit", 0.4), ([0, 9, 8, 9, 9], "cloglog", 0.4)],
)
def test_both_routes_weigh_a_ceiling_as_brute_force_does(table, monkeypatch, dead, link, row_scale):
    data = table(25, a=dead)
    expected = BruteForce.of(data, link, row_scale, may_level_off=True, size=400_000)
    assert 0.1 < expected.weights @ (expected.ceiling < 1) < 0.99
    for _ in ("the quick route", "the general one"):
        expected.check(rw.dose_response(data, trials="total", link=link, draws=4000, seed=1))
        monkeypatch.setattr(quick, "sample", lambda *_: None)


@pytest.mark.parametrize("dead", [[1, 4, 7, 8, 8], [0, 1, 6, 5, 7]])
def test_a_curve_that_ends_low_gives_a_ceiling_its_weight_even_without_a_better_fit(table, dead):
    data = table(20, a=dead)
    expected = BruteForce.of(data, may_level_off=True, size=400_000)
    curves = rw.dose_response(data, trials="total", draws=4000, seed=1)
    expected.check(curves)
    assert curves.summary().plateau[0] == pytest.approx(expected.weights @ (expected.ceiling < 1), rel=0.3)


def test_runs_with_a_ceiling_match_brute_force(table):
    data = table(12, a=[0, 5, 6, 5, 6], b=[0, 4, 5, 6, 5]).assign(assay=np.repeat([0, 1], 5))
    expected = BruteForce.of(data, row_scale=1.5, block="assay", may_level_off=True, size=400_000)
    expected.check(rw.dose_response(data, trials="total", block="assay", draws=4000, seed=1))


def test_draws_that_fail_the_engines_checks_are_not_used(table, monkeypatch):
    def spoilt(*given):
        found = sample(*given)
        posterior = found.posterior
        diagnostics = replace(posterior.diagnostics, problems=("Pareto k is 2",))
        parameters = posterior.parameters[:, :1].repeat(4000, axis=1) + 1
        return found._replace(posterior=replace(posterior, parameters=parameters, diagnostics=diagnostics))

    sample = quick.adapted
    monkeypatch.setattr(quick, "adapted", spoilt)
    row = rw.dose_response(table(a=[6, 20, 50, 80, 94]), trials="total", seed=1).ld().iloc[0]
    assert row.lower < 3.8 < row.estimate < 4.2 < row.upper


def test_a_shared_slope_matches_integration_on_a_grid():
    z, dead = stats.zscore(np.arange(12)), np.array([0, 0, 0, 0, 1, 0, 1, 0, 1, 1, 1, 1])
    data = {"assay": np.arange(48) // 12, "dose": np.tile(z, 4), "dead": np.tile(dead, 4)}
    row = rw.dose_response(data, by="assay", parallel=True, dose_scale="linear", draws=4000, seed=1).summary().iloc[0]
    # Given the slope, the four assays are independent, and each has the same likelihood.
    slope, position = np.linspace(-2, 12, 1401), np.linspace(-4, 4, 201)[:, None]
    eta = (position * np.hypot(1.5, slope))[..., None] + slope[:, None] * z
    each = (stats.t.pdf(position, 4, 0, 2) * special.expit((2 * dead - 1) * eta).prod(axis=-1)).sum(axis=0)
    mass = np.cumsum(stats.t.pdf(slope, 4, 0, 6) * each**4)
    below = np.interp([row.slope_lower, row.slope, row.slope_upper], slope, mass / mass[-1])
    assert (np.abs(below - LEVELS[::2]) < 4.5 * np.sqrt(LEVELS[::2] * (1 - LEVELS[::2]) / 2000)).all()


@pytest.mark.parametrize(("total", "row_sd"), [(30, 0), (30, 0.4), (100, 0.15), (100, 0.6)])
def test_models_are_weighed_alike_where_the_sampler_gives_no_marginal_likelihood(simulate, monkeypatch, total, row_sd):
    def heterogeneity():
        curves = rw.dose_response(data, trials="total", by="assay", parallel=True, draws=4000, seed=1)
        return curves.summary().heterogeneity[0]

    data, infer = simulate(4, total, row_sd=row_sd)[0], general.infer
    data = pd.concat([data, data.drop_duplicates("assay").assign(dose=0, dead=1)])
    expected = heterogeneity()
    monkeypatch.setattr(general, "infer", lambda *given: replace(infer(*given), log_marginal_likelihood=None))
    # The standard error of the difference is at most 0.007.
    assert heterogeneity() == pytest.approx(expected, abs=0.03)


def test_the_interval_of_a_barely_clear_effect_is_that_of_the_rising_curves(table):
    data = table(10, a=[3, 3, 5, 6, 7])
    expected, curves = BruteForce.of(data, size=400_000), rw.dose_response(data, trials="total", draws=20_000, seed=1)
    ld50, rising = expected.ld50, expected.weights * (expected.slope > 0)
    row = curves.ld().iloc[0]
    assert (row.status, rising.sum()) == ("ok", pytest.approx(0.984, abs=0.006))
    # The standard error is 0.002. Counting the other curves would leave only 0.015 in each tail.
    tails = [rising @ (ld50 < row.lower), rising @ (ld50 > row.upper)] / rising.sum()
    assert tails == pytest.approx([0.025, 0.025], abs=0.008)
    assert curves.ld_draws().isin([0, np.inf]).to_numpy().mean() == pytest.approx(1 - rising.sum(), abs=0.008)


def covered(data, ld50, **options):
    rows = rw.dose_response(data, trials="total", by="assay", seed=1, **options).ld()
    return ((rows.lower <= ld50) & (ld50 <= rows.upper)).mean()


def test_small_assays_are_covered(simulate):
    # The standard error is 0.009.
    assert 0.91 < covered(*simulate(600, 7, slope=4)) < 0.99


def test_tanks_are_covered_whether_or_not_they_are_declared(simulate):
    # The standard error is 0.015. A plain binomial model covers about 0.8.
    data, ld50 = simulate(300, 15, runs=4, row_sd=0.8)
    assert covered(data, ld50, replicate="run") > 0.885
    assert covered(data, ld50) > 0.86


def test_large_assays_that_scatter_are_covered_with_one_row_a_dose(simulate):
    # The standard error is 0.009. With the prior that small assays get, it is 0.85.
    assert covered(*simulate(1000, 100, row_sd=1), draws=400) > 0.87


def test_runs_that_differ_widen_the_interval_as_they_should(simulate):
    data, _ = simulate(1, 200, runs=6, run_sd=0.8, seed=3)
    curves = rw.dose_response(data, trials="total", block="run", seed=1)
    row = curves.summary().iloc[0]
    # So many subjects fix each run's own LD50, which makes the typical one the mean of a normal sample.
    logs = np.log(rw.dose_response(data, trials="total", by="run", seed=1).ld().estimate)
    lower, upper = stats.t.interval(0.95, len(logs) - 1, logs.mean(), stats.sem(logs))
    assert np.log([row.ld50_lower, row.ld50_upper]) == pytest.approx([lower, upper], abs=0.2 * (upper - lower))
    assert row.block_sd == pytest.approx(2.5 * logs.std(), rel=0.4)
    assert row.heterogeneity < 0.7


def test_scattered_counts_get_the_weight_and_wider_intervals():
    data = pd.read_csv(DATA / "dose" / "selenium.csv").query("type in (1, 3)")
    curves = rw.dose_response(data, "conc", "dead", "total", by="type", seed=1)
    summary = curves.summary()
    assert (summary.heterogeneity > 0.9).all()
    assert (summary.chi_square > stats.chi2.ppf(0.999, summary.df)).all()
    assert "does not fit" in str(curves)
    # The binomial model's intervals span factors of 1.25 and 1.3.
    assert (summary.ld50_upper / summary.ld50_lower > 1.8).all()


def test_a_large_clean_assay_loses_nothing_to_the_averaging(table):
    dead = np.rint(100_000 * special.expit(2 * np.log(np.array([1, 2, 4, 8, 16]) / 4)))
    row = rw.dose_response(table(100_000, a=dead), trials="total", seed=1).summary().iloc[0]
    standard_error = 1 / (2 * np.sqrt((dead * (1 - dead / 100_000)).sum()))
    assert row.heterogeneity < 0.05
    assert np.log(row.ld50_upper / row.ld50_lower) == pytest.approx(2 * 1.96 * standard_error, rel=0.15)


def test_earthworms_have_a_high_natural_loss():
    data = pd.read_csv(DATA / "dose" / "earthworms.csv")
    row = rw.dose_response(data, "dose", "number", "total", falling=True, seed=1).summary().iloc[0]
    # 12 of the 30 controls are gone.
    assert row.control_mortality == pytest.approx(0.4, abs=0.04)
    assert (row.status, row.controls, row.doses) == ("ok", 30, 6)


def test_parallel_curves_share_a_slope_and_sharpen_it(simulate):
    data, ld50 = simulate(5, 40)
    alone, joint = (rw.dose_response(data, trials="total", by="assay", parallel=each, seed=1) for each in (False, True))
    summary, widths = joint.summary(), [each.summary().eval("slope_upper - slope_lower") for each in (alone, joint)]
    assert alone.parallelism is None
    assert joint.parallelism.supported
    assert summary.slope.nunique() == 1
    assert widths[1][0] / widths[0].mean() == pytest.approx(5**-0.5, rel=0.3)
    assert np.allclose(summary.ld50, ld50, rtol=0.3)


def test_unequal_slopes_are_pointed_out(table):
    data = table(400, shallow=[100, 146, 200, 254, 300], steep=[2, 25, 200, 375, 398])
    curves = rw.dose_response(data, trials="total", by="assay", parallel=True, seed=1)
    assert curves.parallelism.p_value < 0.001
    assert "NOT support" in str(curves)


def test_parallel_curves_leave_out_what_has_no_slope_and_mix_controls_with_none(table):
    data = table(a=[6, 20, 50, 80, 94], b=[20, 25, 36, 60, 84, 95], c=[0] * 5, d=[94, 80, 50, 20, 6])
    curves = rw.dose_response(data, trials="total", by="assay", parallel=True, seed=1)
    summary = curves.summary()
    assert curves.parallelism.shared.tolist() == [True, True, False, False]
    assert summary.status.tolist() == ["ok", "ok", "no clear effect", "falls with dose"]
    assert summary.ld50[:2].tolist() == pytest.approx([4, 4], rel=0.06)
    assert summary.control_mortality[:2].tolist() == [0, pytest.approx(0.2, abs=0.02)]


@pytest.mark.parametrize("block", [None, "run"])
def test_subjects_with_their_own_doses_get_no_row_effects(block):
    rng = np.random.default_rng(0)
    dose = np.exp(rng.normal(1, 1, 200))
    data = {"dose": dose, "dead": rng.random(200) < dose**2 / (9 + dose**2), "run": np.arange(200) % 4}
    row = rw.dose_response(data, block=block, seed=1).summary().iloc[0]
    # The standard errors are about 0.1 and 0.3.
    assert (np.log(row.ld50), row.slope) == (pytest.approx(np.log(3), abs=0.4), pytest.approx(2, abs=1.2))
    assert row.heterogeneity == 0
