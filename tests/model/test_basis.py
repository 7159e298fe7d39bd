import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from reweigh.model.basis import Basis


@settings(derandomize=True, max_examples=60, deadline=None)
@given(
    st.integers(0, 2**32),
    st.sampled_from([3, 7, 50, 5000]),
    st.sampled_from([0, 30, 1e3, 1e6]),
    st.permutations(range(5)),
    st.booleans(),
)
def test_the_basis_is_orthonormal_and_triangular(seed, n_rows, origin, order, is_aliased):
    rng = np.random.default_rng(seed)
    columns = (rng.normal(size=(5, n_rows)) + origin) * 10.0 ** rng.integers(-20, 20, (5, 1))
    if is_aliased:
        columns[order[3]] = 3 * columns[order[0]]
    weights = rng.dirichlet(np.full(n_rows, 5))
    basis = Basis.of(columns, weights, order)
    seen = [index for index in order if index not in basis.aliased]
    assert len(seen) == min(n_rows, 5 - is_aliased)
    rotated = (basis.to_coefficients.T @ columns)[seen]
    np.testing.assert_allclose(rotated * weights @ rotated.T, np.eye(len(seen)), atol=1e-7)
    np.testing.assert_allclose(basis.constant[seen], rotated @ weights, atol=1e-7)
    np.testing.assert_allclose((basis.to_coefficients.T @ columns)[basis.aliased], 0, atol=1e-7)
    assert not np.tril(basis.to_coefficients[order][:, order], -1).any()


@pytest.mark.parametrize(("rows", "spans"), [([[1, 1, 0], [0, 0, 5]], True), ([[1, 1, 0], [0, 1, 5]], False)])
def test_the_constant_may_be_spanned_without_an_intercept(rows, spans):
    assert Basis.of(np.array(rows, float), np.full(3, 1 / 3), [0, 1]).spans_constant == spans
