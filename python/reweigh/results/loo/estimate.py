"""Leave-one-out cross-validation by Pareto smoothed importance sampling (Vehtari, Gelman and Gabry 2017)."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from reweigh import _core
from reweigh.arrays import Codes, Floats, Ints, blocks
from reweigh.errors import InputError
from reweigh.results import buffers
from reweigh.results.loo.result import Loo, Method, Rows
from reweigh.weights import as_floats, k_threshold, read_r_eff

# The draws are dealt into this many batches, whose scatter gives the Monte Carlo error of the sum over rows. More
# batches would make that error more precise, but each costs every row 4 bytes, and must outlast a chain's correlation.
_N_BATCHES = 32
# The estimates for one row.
ESTIMATES = np.dtype(
    [
        # The row's log predictive density when it is left out, and when it is not.
        ("elpd", "f8"),
        ("lpd", "f8"),
        ("mcse", "f8"),
        ("pareto_k", "f8"),
        # What each batch adds to the error of `elpd`. All rows share the draws, so their errors are correlated, and
        # must be summed batch by batch.
        ("errors", "f4", _N_BATCHES),
    ]
)


def _normalised(logs: Floats) -> tuple[Floats, Floats]:
    """From rows of logarithms: the values as shares of their row's sum, and the logarithm of that sum."""
    peak = logs.max(axis=1)
    shares = np.subtract(logs, peak[:, None], out=buffers.empty(*logs.shape))
    totals = np.exp(shares, out=shares).sum(axis=1)
    shares /= totals[:, None]
    return shares, peak + np.log(totals)


def batches_of(n_draws: int, sources: Codes | None) -> Floats:
    """Draws x batches, with a 1 in each row. Copies of one proposal stay together, as do neighbours in a chain."""
    batch = np.arange(n_draws) * _N_BATCHES // n_draws if sources is None else sources % _N_BATCHES
    return np.eye(_N_BATCHES)[batch]


def smoothed(log_lik: Floats, batches: Floats, efficiency: Floats | Callable[[Floats], Floats]) -> NDArray[Any]:
    """The `ESTIMATES` from rows x draws. `efficiency` is each row's r_eff, or finds it from the likelihoods."""
    n_rows, n_draws = log_lik.shape
    likelihoods, log_totals = _normalised(log_lik)
    r_eff = efficiency(likelihoods) if callable(efficiency) else efficiency
    # The likelihoods are not needed again, so the next steps reuse their memory.
    scratch = likelihoods
    log_ratios = np.negative(log_lik, out=scratch)
    log_weights, pareto_k, _ = _core.psis(log_ratios.T, r_eff)
    shares, elpd = _normalised(np.add(log_lik, log_weights, out=scratch))
    # By the delta method for a ratio of weighted sums, a draw's error is its share of the estimate less its weight.
    weights = np.exp(log_weights, out=log_weights)
    errors = np.subtract(shares, weights, out=shares)

    estimates = np.empty(n_rows, ESTIMATES)
    estimates["elpd"] = elpd
    estimates["lpd"] = log_totals - math.log(n_draws)
    estimates["mcse"] = np.sqrt(np.einsum("rn,rn->r", errors, errors) / r_eff)
    estimates["pareto_k"] = pareto_k
    estimates["errors"] = errors @ batches
    return estimates


def as_result(
    estimates: NDArray[Any],
    methods: Ints,
    n_draws: int,
    rows: Rows,
    *,
    refits_error: float = 0.0,
    notes: tuple[str, ...] = (),
    is_fit_ok: bool = True,
) -> Loo:
    """Sums up all rows' `ESTIMATES`. `refits_error` is the Monte Carlo error of the refitted rows' sum."""
    batch_errors = estimates["errors"].sum(axis=0, dtype=np.float64)
    return Loo(
        pointwise=estimates["elpd"].copy(),
        pareto_k=estimates["pareto_k"].copy(),
        pointwise_mcse=estimates["mcse"].copy(),
        p_loo=float((estimates["lpd"] - estimates["elpd"]).sum()),
        threshold=k_threshold(n_draws),
        rows=rows,
        _methods=methods,
        _mcse=float(np.linalg.norm([*batch_errors, refits_error])),
        notes=notes,
        _is_fit_ok=is_fit_ok,
    )


def loo(log_lik: ArrayLike, r_eff: ArrayLike = 1.0) -> Loo:
    """Leave-one-out cross-validation from any model's log likelihoods, as draws x rows.

    `r_eff` is the draws' effective sample size over their number: one value, or one a row.
    """
    matrix = as_floats(log_lik, "log_lik")
    if matrix.ndim != 2 or len(matrix) < 2 or matrix.size == 0:
        raise InputError(f"log_lik must be draws x rows, with 2 draws or more; not {matrix.shape}.")
    n_draws, n_rows = matrix.shape
    efficiency = read_r_eff(r_eff, n_rows, "row")
    estimates = np.empty(n_rows, ESTIMATES)
    batches = batches_of(n_draws, sources=None)
    with buffers.Pool().lending():
        for run in blocks(n_rows, 2 * n_draws):
            chunk = np.ascontiguousarray(matrix[:, run].T)
            is_finite = np.isfinite(chunk).all(axis=1)
            if not is_finite.all():
                row = run.start + int(is_finite.argmin())
                raise InputError(
                    f"log_lik is not finite in some draws of row {row}, so that row cannot be scored.", row=row
                )
            estimates[run] = smoothed(chunk, batches, efficiency[run])
    rows = Rows(response=None, positions=np.arange(n_rows), n_given=n_rows)
    return as_result(estimates, np.full(n_rows, Method.REWEIGHTED), n_draws, rows)
