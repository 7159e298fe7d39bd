import numpy as np
import pytest
from scipy import integrate, stats

import reweigh as rw
from reweigh.model.families import FAMILIES, family_named

ALL = [family_named(name, link) for name in FAMILIES for link in family_named(name, None).links]
CDFS = {"logit": stats.logistic.cdf, "probit": stats.norm.cdf, "cloglog": stats.gumbel_l.cdf}


@pytest.mark.parametrize("link", CDFS)
def test_inverse_links_keep_their_tails(link):
    eta = np.array([-30, -3, 0, 0.5, 3, 40.0])
    np.testing.assert_allclose(family_named("binomial", link).mean(eta, np.empty(0)), CDFS[link](eta), rtol=1e-12)


@pytest.mark.parametrize("family", ALL, ids=lambda family: family.kernel)
def test_means_never_overflow(family):
    with np.errstate(over="raise"):
        assert np.isfinite(family.mean(np.array([-1e6, 1e6]), np.array([0.2]))).all()


@pytest.mark.parametrize("family", ALL, ids=lambda family: family.kernel)
@pytest.mark.parametrize("sd", [0.01, 1.0, 6.0])
def test_population_averages_match_integration(family, sd):
    auxiliary = np.array([0.2])
    expected = integrate.quad(lambda z: family.mean(0.7 + sd * z, auxiliary) * np.exp(-z * z / 2), -16, 16, limit=200)
    found = family.average(np.array([0.7]), np.array([sd]), auxiliary)
    assert found.item() == pytest.approx(expected[0] / np.sqrt(2 * np.pi), rel=1e-6)


@pytest.mark.parametrize(
    ("name", "distribution"),
    [
        ("binomial", stats.binom(9, 0.6)),
        ("poisson", stats.poisson(0.6)),
        ("negative_binomial", stats.nbinom(0.8, 0.8 / 1.4)),
        ("gaussian", stats.norm(0.6, 0.8)),
    ],
)
def test_simulated_outcomes_have_the_familys_distribution(name, distribution):
    mean = np.full(40_000, 0.6)
    at = np.arange(-1, 9)
    outcomes = family_named(name, None).simulate(np.random.default_rng(1), mean, np.array(9.0), np.array([0.8]))
    np.testing.assert_allclose((outcomes[:, None] <= at).mean(0), distribution.cdf(at), atol=5 * 0.5 / 200)


def test_a_link_of_another_family_is_refused():
    with pytest.raises(rw.InputError, match=r"link='logit' is not known\. Choose from 'log'"):
        family_named("poisson", "logit")


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog"])
def test_probabilities_reach_both_ends_exactly(link):
    assert family_named("binomial", link).mean(np.array([-np.inf, np.inf]), np.empty(0)).tolist() == [0, 1]
