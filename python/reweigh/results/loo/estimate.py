"""Leave-one-out cross-validation by Pareto smoothed importance sampling (Vehtari, Gelman and Gabry 2017)."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from reweigh import _core
from reweigh.arrays import Codes, Floats, Ints, blocks
from reweigh.errors import InputError
from reweigh.results.display import Part, Printable, number
from reweigh.results.plots import checks, style
from reweigh.weights import as_floats, k_threshold, read_r_eff

if TYPE_CHECKING:
    from matplotlib.axes import Axes

METHODS = ("reweighted", "integrated", "refitted")
REWEIGHTED, INTEGRATED, REFITTED = range(3)
N_BATCHES = 32
# The estimates for one row. `lpd` is its log predictive density when it is not left out. All rows share the draws, so
# their errors are correlated: `errors` holds what each independent batch of draws adds, to be summed over rows.
ESTIMATES = np.dtype([*((name, "f8") for name in ("elpd", "lpd", "mcse", "pareto_k")), ("errors", "f4", N_BATCHES)])
_MOST_NAMED = 20
_AMPLE_DRAWS = 4000


def scaled_exp(logs: Floats) -> tuple[Floats, Floats]:
    """For each row of logarithms: the values as shares of their sum, and the logarithm of that sum."""
    peak = logs.max(axis=1)
    shares = logs - peak[:, None]
    totals = np.exp(shares, out=shares).sum(axis=1)
    shares /= totals[:, None]
    return shares, peak + np.log(totals)


def batches_of(n_draws: int, sources: Codes | None) -> Floats:
    """Draws x batches, with a 1 in each row. Copies of one proposal stay together, as do neighbours in a chain."""
    return np.eye(N_BATCHES)[np.arange(n_draws) * N_BATCHES // n_draws if sources is None else sources % N_BATCHES]


def smoothed(log_lik: Floats, batches: Floats, efficiency: Floats | Callable[[Floats], Floats]) -> NDArray[Any]:
    """The `ESTIMATES` from rows x draws. `efficiency` is each row's r_eff, or finds it from the likelihoods."""
    estimates, (likelihoods, log_totals) = np.empty(len(log_lik), ESTIMATES), scaled_exp(log_lik)
    r_eff = efficiency(likelihoods) if callable(efficiency) else efficiency
    log_weights, estimates["pareto_k"], _ = _core.psis(np.negative(log_lik, out=likelihoods).T, r_eff)
    errors, estimates["elpd"] = scaled_exp(np.add(log_lik, log_weights, out=likelihoods))
    # The delta method for a ratio of weighted sums.
    errors -= np.exp(log_weights, out=log_weights)
    estimates["mcse"] = np.sqrt(np.einsum("rn,rn->r", errors, errors) / r_eff)
    estimates["errors"] = errors @ batches
    estimates["lpd"] = log_totals - math.log(log_lik.shape[1])
    return estimates


def error_of_sum(values: Floats) -> float:
    return math.sqrt(len(values) * values.var(ddof=1)) if len(values) > 1 else math.inf


@dataclass(frozen=True, eq=False)
class Rows:
    """The rows that were scored."""

    response: Floats | None
    """None where only log likelihoods were given."""
    positions: Ints
    n_given: int
    """The number of rows before any were left out."""
    density_error: float | None = None
    """Where densities were scored: how far one may be from a whole number's probability, as a share of it."""


@dataclass(frozen=True, repr=False, eq=False)
class Loo(Printable):
    """How well a model predicts each row from the others. Arrays have an entry for each fitted row."""

    pointwise: Floats
    """Each row's log predictive density when it is left out."""
    pareto_k: Floats
    """Of the weights behind that estimate. It is 0 for a row that was refitted."""
    pointwise_mcse: Floats
    p_loo: float
    """The effective number of parameters."""
    threshold: float
    """The largest k that is reliable with this many draws."""
    rows: Rows
    _methods: Ints
    _mcse: float
    notes: tuple[str, ...] = ()
    _is_fit_ok: bool = True

    @classmethod
    def of(
        cls,
        estimates: NDArray[Any],
        methods: Ints,
        n_draws: int,
        rows: Rows,
        *,
        refits_error: float = 0.0,
        notes: tuple[str, ...] = (),
        is_fit_ok: bool = True,
    ) -> "Loo":
        """`refits_error` is the Monte Carlo error of the refitted rows' sum."""
        elpd, lpd, mcse, pareto_k = (estimates[name].copy() for name in ("elpd", "lpd", "mcse", "pareto_k"))
        error = np.linalg.norm([*estimates["errors"].sum(axis=0, dtype=np.float64), refits_error])
        p_loo = float((lpd - elpd).sum())
        return cls(elpd, pareto_k, mcse, p_loo, k_threshold(n_draws), rows, methods, float(error), notes, is_fit_ok)

    @property
    def elpd_loo(self) -> float:
        return float(self.pointwise.sum())

    @property
    def se(self) -> float:
        """The standard error of `elpd_loo` over data sets."""
        return error_of_sum(self.pointwise)

    @property
    def unreliable(self) -> Ints:
        """The positions in the data of the rows whose k is too high."""
        return self.rows.positions[self.pareto_k > self.threshold]

    @property
    def ok(self) -> bool:
        """Whether the fit passed its checks, and no row is unreliable."""
        return self._is_fit_ok and len(self.unreliable) == 0

    @property
    def mcse(self) -> float | None:
        """The Monte Carlo error of `elpd_loo`. None unless the result is `ok`."""
        return self._mcse if self.ok else None

    def summary(self) -> pd.DataFrame:
        """One line a row, indexed by its position in the data."""
        method = pd.Categorical(np.array(METHODS, dtype=object)[self._methods], METHODS)
        columns = {"elpd": self.pointwise, "mcse": self.pointwise_mcse, "pareto_k": self.pareto_k, "method": method}
        return pd.DataFrame(columns, self.rows.positions)

    def _verdict(self) -> str:
        if self.ok:
            return f"reliable: every Pareto k is at most {self.threshold:.2g}"
        if not self._is_fit_ok:
            return "NOT RELIABLE: the fit itself failed its checks. Fit it with method='auto'."
        rows = self.unreliable
        named = ", ".join(map(str, rows[:_MOST_NAMED]))
        if len(rows) > _MOST_NAMED:
            named += f" and {len(rows) - _MOST_NAMED:,} more"
        remedy = " More draws would raise that threshold." if self.threshold < k_threshold(_AMPLE_DRAWS) else ""
        return f"NOT RELIABLE: Pareto k is above {self.threshold:.2g} in row{'s' * (len(rows) > 1)} {named}.{remedy}"

    def _printout(self) -> list[Part]:
        error = "" if self.mcse is None else f", Monte Carlo error {self.mcse:.2g}"
        counts = zip(METHODS, np.bincount(self._methods), strict=False)
        facts = {
            "elpd_loo": f"{number(self.elpd_loo, self.se)} (se {number(self.se)}{error})",
            "p_loo": number(self.p_loo),
            "Rows": ", ".join(f"{count:,} {method}" for method, count in counts if count),
        }
        return ["Leave-one-out cross-validation", facts, *self.notes, self._verdict()]

    def plot(self, *, ax: "Axes | None" = None) -> "Axes":
        """Pareto k by row, coloured by how each row was left out."""
        ax, kinds = style.axes(ax), {method: self._methods == at for at, method in enumerate(METHODS)}
        checks.pareto_k(ax, self.rows.positions, self.pareto_k, kinds, self.threshold)
        return ax


def loo(log_lik: ArrayLike, r_eff: ArrayLike = 1.0) -> Loo:
    """Leave-one-out cross-validation from any model's log likelihoods, as draws x rows.

    `r_eff` is the draws' effective sample size over their number: one value, or one a row.
    """
    matrix = as_floats(log_lik, "log_lik")
    if matrix.ndim != 2 or len(matrix) < 2 or matrix.size == 0:
        raise InputError(f"log_lik must be draws x rows, with 2 draws or more; not {matrix.shape}.")
    n_draws, n_rows = matrix.shape
    efficiency = read_r_eff(r_eff, n_rows, "row")
    estimates, batches = np.empty(n_rows, ESTIMATES), batches_of(n_draws, None)
    for run in blocks(n_rows, 2 * n_draws):
        block = np.ascontiguousarray(matrix[:, run].T)
        if not np.isfinite(block).all():
            row = run.start + int(np.isfinite(block).all(axis=1).argmin())
            raise InputError(
                f"log_lik is not finite in some draws of row {row}, so that row cannot be scored.", row=row
            )
        estimates[run] = smoothed(block, batches, efficiency[run])
    return Loo.of(estimates, np.full(n_rows, REWEIGHTED), n_draws, Rows(None, np.arange(n_rows), n_rows))
