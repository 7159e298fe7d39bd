"""A proposal's draws and densities, against SciPy's multivariate Student t."""

import numpy as np
import pytest
from scipy import stats

from reweigh.inference.importance.proposal import StudentT

MEAN = np.array([1.0, -2.0, 0.5])
ROOT = np.array([[2.0, 0, 0], [0.5, 1, 0], [-1, 0.3, 0.2]])


@pytest.mark.parametrize("df", [2.25, 7.0, 50.0])
def test_the_draws_follow_a_multivariate_student_t(df):
    proposal = StudentT(MEAN, ROOT, df)
    points, _ = proposal.sample(np.random.default_rng(1), 20_000)
    standard = np.linalg.solve(ROOT, (points - MEAN).T)

    assert stats.kstest((standard**2).mean(axis=0), stats.f(3, df).cdf).pvalue > 1e-4
    for coordinate in standard:
        assert stats.kstest(coordinate, stats.t(df).cdf).pvalue > 1e-4


def test_the_draws_come_with_their_densities():
    proposal = StudentT(MEAN, ROOT, 5.0)
    points, log_density = proposal.sample(np.random.default_rng(1), 100)
    expected = stats.multivariate_t(MEAN, ROOT @ ROOT.T, df=5).logpdf(points)

    np.testing.assert_allclose(log_density, expected, atol=1e-10)
    np.testing.assert_allclose(proposal.log_density(points), expected, atol=1e-10)
