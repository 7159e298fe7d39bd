import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from reweigh import _core
from reweigh.inference.importance.funnel import Funnel

# Two coefficients, and then the logarithms of two sds.
CENTRE = np.array([1.0, -2.0, 0.5, -1.0])
# Orthonormal rows. The variance grows with the sds along the first, and is constant along the second.
AXES = np.array([[0.6, 0.8], [-0.8, 0.6]])


def variance_along_first(log_sds):
    return 0.3 + np.exp(2 * log_sds) @ [0.25, 2.0]


def measured(spreads):
    return Funnel.measure(lambda at: AXES.T @ np.diag([variance_along_first(at), 0.7]) @ AXES, CENTRE, spreads)


@pytest.fixture(params=_core.instruction_sets())
def every_instruction_set(request):
    _core.set_instruction_set(request.param)
    yield
    _core.set_instruction_set(_core.instruction_sets()[0])


@pytest.mark.usefixtures("every_instruction_set")
@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("n_points", [0, 1, 8, 21])
def test_the_stretch_is_the_ratio_of_conditional_sds(order, n_points):
    funnel = measured(np.ones(2))
    start = CENTRE + np.random.default_rng(1).normal(0, 2, (n_points, 4))
    ratios = np.sqrt(variance_along_first(start[:, 2:]) / variance_along_first(CENTRE[2:]))
    extents = (start - CENTRE)[:, :2] @ AXES.T
    extents[:, 0] *= ratios

    points = start.copy(order=order)
    assert_allclose(funnel.stretch(points, 1), np.log(ratios), atol=1e-12)
    assert_allclose(points[:, :2], CENTRE[:2] + extents @ AXES, atol=1e-11)
    assert_array_equal(points[:, 2:], start[:, 2:])

    assert_allclose(funnel.stretch(points, -1), -np.log(ratios), atol=1e-12)
    assert_allclose(points, start, atol=1e-11)


def test_well_known_scales_make_no_funnel():
    points = CENTRE + np.ones((3, 4))
    assert_array_equal(measured(np.full(2, 0.01)).stretch(points, 1), 0)
    assert_array_equal(points, CENTRE + np.ones((3, 4)))


def test_absurd_scales_stay_finite():
    points = np.array([[0.0, 0.0, 1e4, 1e4], [0.0, 0.0, -1e4, -1e4]])
    assert np.isfinite(measured(np.ones(2)).stretch(points, 1)).all()
    assert np.isfinite(points).all()


def test_points_of_another_size_are_refused():
    with pytest.raises(ValueError, match="does not fit"):
        measured(np.ones(2)).stretch(np.zeros((3, 5)), 1)
