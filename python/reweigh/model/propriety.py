"""Refusing models whose posterior does not exist, or whose parameters the data cannot tell apart."""

import numpy as np

from reweigh.arrays import Floats
from reweigh.errors import InputError, warn
from reweigh.model.blocks import Parameter
from reweigh.model.data import Data
from reweigh.model.kernel import rotated_design
from reweigh.model.model import Model
from reweigh.model.priors import Flat
from reweigh.model.terms import Term

_REMEDY = "Leave those priors out, which gives them weak defaults, or state proper ones."
# A predictor with an sd of 20 at the mode suggests that the mode ran off. A linear program then decides.
_SUSPICIOUS_VARIANCE = 400.0


def _flat_directions(model: Model) -> tuple[list[int], Floats]:
    """The coefficients with flat priors, and as orthonormal columns, the directions that no other prior sees."""
    flat = [index for index, prior in enumerate(model.parameters.main.priors) if isinstance(prior, Flat)]
    if not flat:
        return flat, np.empty((model.parameters.n_coefficients, 0))
    return flat, np.linalg.qr(np.linalg.inv(model.parameters.main.combinations)[:, flat])[0].astype(
        np.float64, copy=False
    )


def _moved(model: Model, flat: list[int], direction: Floats) -> list[str]:
    """The coefficients with flat priors that change along a direction of the coordinates."""
    reach = np.array([np.abs(model.data.main.design[index]).max() or 1 for index in flat])
    sizes = np.abs(model.parameters.main.basis[flat] @ direction) * reach
    return [model.data.main.coefficient_names[flat[at]] for at in np.flatnonzero(sizes >= 1e-6 * sizes.max())]


def _check_aliasing(model: Model) -> None:
    """The posterior is improper if some flat direction lies wholly in the coordinates that the data do not see."""
    aliased, (flat, directions) = model.parameters.main.aliased, _flat_directions(model)
    if flat:
        _, cosines, mixes = np.linalg.svd(directions[aliased])
        if cosines[0] > 1 - 1e-12:
            name = _moved(model, flat, directions @ mixes[0])[-1]
            raise InputError(
                f"{name!r} is constant, or a combination of other columns, so under flat priors the posterior "
                f"is improper. Drop the column. Or: {_REMEDY.lower()}",
                column=name,
            )
    names = ", ".join(repr(model.data.main.coefficient_names[index]) for index in aliased[:10])
    warn(
        f"The data cannot tell {names} from other columns (each is constant, or a combination of them). "
        "Predictions for such data are unaffected, but how the coefficients split the effect is up to their priors."
    )


def _is_fitted_exactly(model: Model, target: Floats) -> bool:
    """Whether least squares leaves only rounding error. The second pass removes that of the first."""
    design, basis = (
        model.data.main.design,
        np.delete(model.parameters.main.basis, model.parameters.main.aliased, axis=1),
    )
    coefficients, residual, size = np.zeros(len(design)), target, np.abs(target).max()
    for _ in range(2):
        coefficients += basis @ (basis.T @ (design @ residual)) / len(target)
        residual = target - coefficients @ design
        worst = np.abs(residual).argmax()
        if abs(residual[worst]) > 1e-4 * size:
            return False
    return bool(abs(residual[worst]) <= 1e-14 * (size + np.abs(coefficients) @ np.abs(design[:, worst])))


def _check_residual(model: Model, residual_sd: Parameter) -> None:
    """A normal response needs scatter that no coefficient or effect can absorb."""
    data = model.data
    target, rank = (
        data.observations.response - data.main.offset,
        model.parameters.n_coefficients - len(model.parameters.main.aliased),
    )
    if data.n_rows > rank and _is_fitted_exactly(model, target):
        raise InputError("The response is constant, or the predictors give it exactly, so sigma has no posterior.")
    for factor in (factor for factor in data.terms if "Intercept" in factor.columns):
        by_level = np.empty(factor.n_levels)
        by_level[factor.codes] = target
        if factor.n_levels == data.n_rows:
            problem = "has one row for each level, so its effects cannot be told from the residual. Drop its term"
        elif (by_level[factor.codes] == target).all():
            problem = "has one value of the response in each level, so sigma has no posterior. Fit one row a level"
        else:
            continue
        raise InputError(f"{factor.name!r} {problem}.", column=factor.name)
    if isinstance(residual_sd.prior, Flat):
        # When all flat scales grow together, the likelihood falls by a power for each row beyond the flat coefficients.
        sds = [sd for block in model.parameters.covariances for sd in block.sd_priors]
        if data.n_rows <= 1 + sum(isinstance(prior, Flat) for prior in model.parameters.main.priors + sds):
            raise InputError(f"With {data.n_rows} rows and flat priors, the posterior of sigma is improper. {_REMEDY}")


def n_pinned_levels(data: Data, factor: Term, column: Floats) -> int:
    """The levels whose effect on `column` can run off in neither direction."""
    escape = data.family.escape(data.observations.response, data.observations.trials) * np.sign(column)
    matters = (column != 0) & (data.observations.trials > 0)
    above, below = (np.bincount(factor.codes, matters & (escape != side), factor.n_levels) > 0 for side in (1, -1))
    return int((above & below).sum())


def _n_stand_ins(moves: Floats, factor: Term, column: Floats) -> int:
    """How many combinations of some orthonormal moves of the predictor the effects on `column` could make too."""
    lengths = np.sqrt(np.maximum(np.bincount(factor.codes, column**2, factor.n_levels), 1e-300))
    overlaps = np.array([np.bincount(factor.codes, move * column, factor.n_levels) / lengths for move in moves])
    return int((np.linalg.svd(overlaps, compute_uv=False) > 1 - 1e-9).sum()) if len(moves) else 0


def _check_flat_sds(model: Model) -> None:
    """As an sd grows, the likelihood falls by one power of it for each level that pins its effect down, less one for
    each flat coefficient that can stand in for an effect (Hobert and Casella 1996). It must fall by two."""
    data = model.data
    flat_sds = [
        (data.terms[block.term], block.columns.start + at)
        for block in model.parameters.covariances
        for at, sd in enumerate(block.sd_priors)
        if isinstance(sd, Flat)
    ]
    if not flat_sds:
        return
    has_trials = data.observations.trials > 0
    moves = np.linalg.qr(
        (rotated_design(model.data.main.design, model.parameters.main) * has_trials).T @ _flat_directions(model)[1]
    )[0].T
    for factor, at in flat_sds:
        column = factor.design[at] * has_trials
        if n_pinned_levels(data, factor, column) - _n_stand_ins(moves.astype(np.float64), factor, column) < 2:
            name = f"sd({factor.effect_names[at]})"
            raise InputError(f"Too few levels inform {name}, so its flat prior leaves it improper. {_REMEDY}")


def check(model: Model) -> None:
    """The checks that need no fit."""
    for auxiliary in model.parameters.auxiliaries:
        if auxiliary.kind.needs_proper_prior and isinstance(auxiliary.prior, Flat):
            raise InputError(f"A flat prior on {auxiliary.name} always makes the posterior improper. {_REMEDY}")
    if model.parameters.main.aliased:
        _check_aliasing(model)
    if residual_sd := model.parameters.residual_sd:
        _check_residual(model, residual_sd)
    _check_flat_sds(model)


def check_separation(model: Model, covariance: Floats | None) -> None:
    """Refuses a model whose likelihood never falls along some direction with a flat prior.

    `covariance` is that of the coefficients' coordinates where Newton's method stopped, if it did.
    """
    flat, directions = _flat_directions(model)
    if not flat or model.data.family.is_quadratic:
        return
    observations = model.data.observations
    columns = rotated_design(model.data.main.design, model.parameters.main)[:, observations.trials > 0]
    if covariance is not None and np.einsum("an,an->n", covariance @ columns, columns).max() < _SUSPICIOUS_VARIANCE:
        return
    from scipy.optimize import linprog

    escape = model.data.family.escape(observations.response, observations.trials)[observations.trials > 0]
    moves = columns.T @ directions
    free, pinned = (moves * escape[:, None])[escape != 0], moves[escape == 0]
    best = linprog(-free.sum(0), -free, np.zeros(len(free)), pinned, np.zeros(len(pinned)), bounds=(-1, 1))
    if best.x is not None and best.fun is not None and best.fun < -1e-6:
        names = ", ".join(map(repr, _moved(model, flat, directions @ best.x)))
        raise InputError(
            f"The data are separated: moving {names} towards infinity never fits any row worse. "
            f"Under flat priors the posterior is therefore improper. {_REMEDY}"
        )
