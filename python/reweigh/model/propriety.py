"""Refusing models whose posterior does not exist, or whose parameters the data cannot tell apart."""

import numpy as np

from reweigh.arrays import Floats
from reweigh.errors import InputError, warn
from reweigh.model.basis import independent_columns, triangle
from reweigh.model.model import Model
from reweigh.model.priors import Flat

_REMEDY = "Leave those priors out, which gives them weak defaults, or state proper ones."
# A predictor with an sd of 20 at the mode suggests that the mode ran off. A linear program then decides.
_SUSPICIOUS_VARIANCE = 400.0


def _flat_directions(model: Model) -> tuple[list[int], Floats]:
    """The coefficients with flat priors, and for each a direction of the coordinates that no other prior sees."""
    flat = [index for index, prior in enumerate(model.prior.coefficients) if isinstance(prior, Flat)]
    return flat, np.linalg.inv(model.prior.combinations)[:, flat] if flat else np.empty((model.n_coefficients, 0))


def _check_aliasing(model: Model) -> None:
    names, (flat, _) = model.data.coefficient_names, _flat_directions(model)
    kept = independent_columns(triangle(model.data.design[flat], model.data.observations.trials))[0] if flat else []
    for position, index in enumerate(flat):
        if position not in kept:
            raise InputError(
                f"{names[index]!r} is constant, or a combination of other columns, so under flat priors the posterior "
                f"is improper. Drop the column. Or: {_REMEDY.lower()}",
                column=names[index],
            )
    aliased = ", ".join(repr(names[index]) for index in model.prior.aliased[:10])
    warn(
        f"The data cannot tell {aliased} from other columns (each is constant, or a combination of them). "
        "Predictions for such data are unaffected, but how the coefficients split the effect is up to their priors."
    )


def _check_residual(model: Model) -> None:
    """A normal response needs scatter that no coefficient or effect can absorb."""
    data = model.data
    for factor in data.factors:
        if factor.n_levels == data.n_rows and "Intercept" in factor.columns:
            raise InputError(
                f"{factor.name!r} has one row for each level, so its effects cannot be told from the residual. Drop its term.",
                column=factor.name,
            )
    target, columns = data.observations.response - data.offset, model.orthonormal_design()
    residual = target - (columns @ target / data.n_rows) @ columns
    n_spare = data.n_rows - model.n_coefficients + len(model.prior.aliased)
    if n_spare > 0 and np.abs(residual).max() <= 1e-13 * np.abs(target).max():
        raise InputError(
            "The response is constant, or the predictors give it exactly, so sigma is 0 and has no posterior."
        )
    if isinstance(model.prior.auxiliary[0], Flat) and data.n_rows <= len(_flat_directions(model)[0]) + 1:
        raise InputError(f"With {data.n_rows} rows and flat priors, the posterior of sigma is improper. {_REMEDY}")


def _check_flat_sds(model: Model) -> None:
    """As an sd grows, the likelihood falls by one power of it for each level that pins its effect down, less one for
    each flat coefficient that can stand in for an effect (Hobert and Casella 1996). It must fall by two."""
    data = model.data
    for index, columns, prior, _ in model.blocks():
        factor = data.factors[index]
        for name, design, sd in zip(factor.effect_names[columns], factor.design[columns], prior.sds, strict=True):
            if not isinstance(sd, Flat):
                continue
            escape = data.family.escape(data.observations.response, data.observations.trials) * np.sign(design)
            matters = (design != 0) & (data.observations.trials > 0)
            held = [np.bincount(factor.codes, matters & (escape != side), factor.n_levels) > 0 for side in (1, -1)]
            flat = data.design[_flat_directions(model)[0]]
            norms = np.maximum(np.bincount(factor.codes, design**2, factor.n_levels), 1e-300)
            within = [
                row - design * (np.bincount(factor.codes, row * design, factor.n_levels) / norms)[factor.codes]
                for row in flat
            ]
            n_within = (
                np.linalg.matrix_rank(np.array(within) / np.linalg.norm(flat, axis=1)[:, None], tol=1e-9)
                if within
                else 0
            )
            if (held[0] & held[1]).sum() - (len(flat) - n_within) < 2:
                raise InputError(
                    f"Too few levels inform sd({name}), so under its flat prior the posterior is improper. {_REMEDY}"
                )


def check(model: Model) -> None:
    """The checks that need no fit."""
    for auxiliary, prior in zip(model.data.family.auxiliary, model.prior.auxiliary, strict=False):
        if auxiliary.needs_proper_prior and isinstance(prior, Flat):
            raise InputError(f"A flat prior on {auxiliary.name} always makes the posterior improper. {_REMEDY}")
    if model.prior.aliased:
        _check_aliasing(model)
    if model.data.family.is_normal:
        _check_residual(model)
    _check_flat_sds(model)


def check_separation(model: Model, covariance: Floats | None) -> None:
    """Refuses a model whose likelihood never falls along some direction with a flat prior.

    `covariance` is that of the coefficients' coordinates where Newton's method stopped, if it did.
    """
    flat, directions = _flat_directions(model)
    if not flat or model.data.family.is_normal:
        return
    observations = model.data.observations
    columns = model.orthonormal_design()[:, observations.trials > 0]
    if covariance is not None and np.einsum("an,an->n", covariance @ columns, columns).max() < _SUSPICIOUS_VARIANCE:
        return
    from scipy.optimize import linprog

    directions = np.linalg.qr(directions)[0]
    escape = model.data.family.escape(observations.response, observations.trials)[observations.trials > 0]
    moves = columns.T @ directions
    free, pinned = (moves * escape[:, None])[escape != 0], moves[escape == 0]
    best = linprog(-free.sum(0), -free, np.zeros(len(free)), pinned, np.zeros(len(pinned)), bounds=(-1, 1))
    if best.x is not None and best.fun is not None and best.fun < -1e-6:
        sizes = np.abs(model.prior.basis @ directions @ best.x) * np.abs(model.data.design).max(axis=1)
        names = [repr(model.data.coefficient_names[index]) for index in flat if sizes[index] > 1e-6 * sizes.max()]
        raise InputError(
            f"The data are separated: moving {', '.join(names)} towards infinity never fits any row worse. "
            f"Under flat priors the posterior is therefore improper. {_REMEDY}"
        )
