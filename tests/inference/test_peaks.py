"""Posteriors with several peaks, against sums over fine grids."""

import numpy as np
import pytest
from cases import case
from scipy import special, stats
from truths import scales

import reweigh as rw
from reweigh.inference.latent import Latent
from reweigh.inference.peaks.scan import Scan
from reweigh.inference.peaks.search import find_peaks


def standardised(count):
    return stats.zscore(stats.norm.ppf((np.arange(count) + 0.5) / count))


def assert_mean_matches(fit, name, values, log_mass):
    row = fit.summary().loc[name]
    exact = (special.softmax(log_mass) * values).sum()
    assert fit.diagnostics.ok
    assert abs(row["mean"] - exact) < 4.5 * row["mcse"]


def far_from_its_prior(count, centre, **options):
    """A fit of a mean whose prior is Normal(0, 10); a grid of means and log sigmas; and the log mass of its cells."""
    y = centre + 3 * standardised(count)
    priors = rw.Priors(intercept=rw.Normal(0, 10), sigma=rw.HalfNormal(200))
    fit = rw.fit("y ~ 1", {"y": y}, family="gaussian", priors=priors, seed=1, **options)
    mean = np.arange(-50, centre + 30, 0.25)[:, None]
    sigma = np.exp(np.arange(0, 8, 0.04))
    log_mass = -count * (np.log(2 * np.pi * sigma**2) + (9 + (mean - centre) ** 2) / sigma**2) / 2
    log_mass += stats.norm.logpdf(mean, 0, 10) + stats.halfnorm.logpdf(sigma, 0, 200) + np.log(sigma * 0.25 * 0.04)
    return fit, mean, log_mass


@pytest.mark.parametrize("method", ["auto", "nuts", "grid"])
@pytest.mark.parametrize("centre", [100, 200])
def test_the_heavier_peak_is_found_whether_it_follows_the_data_or_the_prior(centre, method):
    fit, mean, log_mass = far_from_its_prior(30, centre, method=method)
    assert_mean_matches(fit, "Intercept", mean, log_mass)
    assert abs(fit.log_marginal_likelihood - special.logsumexp(log_mass)) < 5 * fit.log_marginal_likelihood_mcse + 0.01


def assert_share_matches(fit, is_inside, exact):
    assert fit.diagnostics.ok
    assert abs(is_inside.mean() - exact) < 4.5 * np.sqrt(abs(exact * (1 - exact)) / 1000) + 0.002


@pytest.mark.parametrize("method", ["auto", "importance", "nuts"])
@pytest.mark.parametrize("centre", [198, 200, 202])
def test_two_peaks_that_both_matter_come_in_proportion(centre, method):
    fit, mean, log_mass = far_from_its_prior(50, centre, method=method)
    exact = special.softmax(log_mass)[mean[:, 0] < 100].sum()
    assert 0.01 < exact < 0.99
    assert_share_matches(fit, fit.draws["Intercept"] < 100, exact)
    assert abs(fit.log_marginal_likelihood - special.logsumexp(log_mass)) < 5 * fit.log_marginal_likelihood_mcse + 0.01


def test_a_normal_approximation_to_two_peaks_is_not_ok():
    with pytest.warns(rw.DataWarning, match="2 peaks"):
        assert not far_from_its_prior(50, 200, method="normal")[0].diagnostics.ok


def with_an_outlying_group(outlier):
    """Twenty alike groups and one of a single row; and the exact chance that the groups' sd is above 0.3."""
    y = np.append(np.tile(standardised(50), 20), outlier)
    groups = np.append(np.repeat(range(20), 50), 20)
    sd = np.exp(np.arange(-14, 4, 0.02))[:, None]
    sigma = np.exp(np.arange(-0.3, 0.5, 0.004))
    alike = (sd**2 + sigma**2 / 50) / 20
    lone = sd**2 + sigma**2
    # With a flat intercept, what counts is the gap between the outlier and the mean of the others.
    log_mass = -9.5 * np.log(alike) - 0.5 * np.log(alike + lone) - 0.5 * outlier**2 / (alike + lone)
    log_mass += -980 * np.log(sigma) - 500 / sigma**2 - sd - sigma + np.log(sd * sigma)
    return {"y": y, "g": groups}, special.softmax(log_mass)[sd[:, 0] > 0.3].sum()


SCALE_PRIORS = rw.Priors(intercept=rw.Flat(), sd=rw.Exponential(1), sigma=rw.Exponential(1))


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("outlier", [8, 11, 11.5, 12, 20])
def test_an_outlying_group_gives_its_peak_the_exact_share(outlier, seed):
    data, exact = with_an_outlying_group(outlier)
    fit = rw.fit("y ~ (1 | g)", data, family="gaussian", priors=SCALE_PRIORS, seed=seed)
    assert_share_matches(fit, fit.draws["sd(g)"] > 0.3, exact)


@pytest.mark.parametrize(("n_groups", "size", "outlier"), [(15, 4, 18), (15, 5, 25), (30, 3, 30), (8, 3, 15)])
def test_an_outlier_that_sigma_can_absorb_keeps_its_own_peak(n_groups, size, outlier):
    y = np.append(np.tile(standardised(size), n_groups), outlier)
    data = {"y": y, "g": np.arange(len(y)) // size}
    sd = np.exp(np.arange(-14, 4, 0.02))[:, None]
    sigma = np.exp(np.arange(-1, 3, 0.01))
    alike = (sd**2 + sigma**2 / size) / n_groups
    lone = sd**2 + sigma**2
    log_mass = -0.5 * ((n_groups - 1) * np.log(alike) + np.log(alike + lone) + outlier**2 / (alike + lone))
    log_mass += -n_groups * ((size - 1) * np.log(sigma) + size / (2 * sigma**2)) - sd - sigma + np.log(sd * sigma)
    fit = rw.fit("y ~ (1 | g)", data, family="gaussian", priors=SCALE_PRIORS, seed=1)
    assert_share_matches(fit, fit.draws["sd(g)"] > 2, special.softmax(log_mass)[sd[:, 0] > 2].sum())


def chance_of_each_sd(count, has_slopes):
    """Ten groups with three counts of 2,000, and a lone row with this count where 2 are expected.

    Returns the data, and the exact mass on a grid of the sds of intercepts and slopes. Large counts are as good as
    normal on the log scale.
    """
    data = {"y": [2000] * 30 + [count], "t": [1] * 30 + [0.001], "x": [-1, 0, 1] * 10 + [1], "g": np.arange(31) // 3}
    sds = np.exp(np.arange(-11, 2.5, 0.1))
    intercepts, slopes = np.meshgrid(sds, sds if has_slopes else [1e-9], indexing="ij")
    level = intercepts**2 + 1 / 6000
    rise = slopes**2 + 1 / 4000
    shifts = np.linspace(-1, 5, 1200)
    spread = np.sqrt(intercepts**2 + slopes**2 + level / 10)[..., None]
    lone = special.logsumexp(stats.norm.logpdf(shifts, 0, spread) + count * shifts - 2 * np.exp(shifts), axis=-1)
    log_mass = lone - 4.5 * np.log(level) - 5 * np.log(rise) - intercepts - slopes + np.log(intercepts * slopes)
    return data, special.softmax(log_mass)[intercepts > 0.15].sum()


@pytest.mark.parametrize(
    ("count", "terms"), [(20, "1 |"), (23, "1 |"), (25, "1 |"), (30, "1 + x ||"), (60, "1 + x ||")]
)
def test_a_lighter_first_peak_leads_to_a_small_sd_or_to_another_sd(count, terms):
    data, exact = chance_of_each_sd(count, has_slopes="x" in terms)
    fit = rw.fit(f"y ~ offset(log(t)) + ({terms} g)", data, family="poisson", priors=SCALE_PRIORS, seed=1)
    assert_share_matches(fit, fit.draws["sd(g)"] > 0.15, exact)


def test_each_peaks_draws_get_their_own_effects():
    data, exact = with_an_outlying_group(11.5)
    assert 0.02 < exact < 0.98
    fit = rw.fit("y ~ (1 | g)", data, family="gaussian", priors=SCALE_PRIORS, seed=1)
    sd, sigma, intercept = (fit.draws[name] for name in ("sd(g)", "sigma", "Intercept"))
    kept = sd**2 / (sd**2 + sigma**2)
    scores = (fit.effects("g").iloc[:, -1] - kept * (11.5 - intercept)) / (sigma * np.sqrt(kept))
    assert stats.kstest(scores, "norm").pvalue > 1e-4


@pytest.mark.parametrize("number", [5, 422])
def test_a_shoulder_that_is_no_peak_gets_its_share(number):
    verdict = scales.run(np.random.default_rng([161803, 1, number]))
    assert verdict.error <= 1, verdict


@pytest.mark.parametrize("number", range(12))
def test_random_outlying_groups_match_a_grid_over_the_scales(number):
    verdict = scales.run(np.random.default_rng(number))
    assert verdict.error <= 1, verdict


def test_a_student_t_prior_does_not_hide_the_peak_of_the_data():
    priors = rw.Priors(intercept=rw.StudentT(3, 0, 0.01))
    logit = np.arange(-1, 6, 0.0005)
    fit = rw.fit("y ~ 1", {"y": [190]}, family="binomial", trials=200, priors=priors, seed=1)
    log_mass = stats.binom.logpmf(190, 200, special.expit(logit)) + stats.t.logpdf(logit, 3, 0, 0.01)
    assert_mean_matches(fit, "Intercept", logit, log_mass)


@pytest.mark.parametrize("rate", [5, 40])
def test_a_tight_prior_on_an_sd_may_hand_the_groups_spread_to_sigma(rate):
    data = {"y": np.repeat(10 * standardised(18), 4) + np.tile([-1, 1], 36), "g": np.repeat(range(18), 4)}
    priors = rw.Priors(intercept=rw.Flat(), sd=rw.Exponential(rate), sigma=rw.Exponential(0.1))
    fit = rw.fit("y ~ (1 | g)", data, family="gaussian", priors=priors, seed=1)
    sd = np.exp(np.arange(-14, 4, 0.02))[:, None]
    sigma = np.exp(np.arange(-1, 4, 0.02))
    between = sd**2 + sigma**2 / 4
    log_mass = -8.5 * np.log(between) - 900 / between - 54 * np.log(sigma) - 36 / sigma**2
    assert_mean_matches(fit, "sd(g)", sd, log_mass - rate * sd - sigma / 10 + np.log(sd * sigma))


@pytest.mark.parametrize("name", ["seeds", "cbpp", "sleepstudy"])
def test_wide_priors_cost_no_search(name):
    fit = rw.fit(**case(name), seed=1)
    posterior = fit._posterior
    latent = Latent.of(fit._model, posterior.laplace.mean)
    # Any search at all would find at least the first peak.
    assert find_peaks(latent, posterior, Scan(latent, posterior.laplace)) == []
