"""A model's priors in words, in the units of the user's columns."""

import numpy as np

from reweigh.model.data import Factor
from reweigh.model.joint_prior import BlockPrior, JointPrior
from reweigh.model.model import Model
from reweigh.model.priors import Normal


def _coefficients(names: list[str], prior: JointPrior) -> list[str]:
    """Defaults are independent normals on orthonormal columns, so each coefficient shows the marginal they imply."""
    weights = prior.basis @ np.linalg.inv(prior.combinations)
    is_default = np.isin(names, prior.defaults)
    normals = [each for each, default in zip(prior.coefficients, is_default, strict=True) if default]
    means, sds = (np.array([getattr(each, field) for each in normals]) for field in ("mean", "sd"))
    texts = []
    for row, stated, default in zip(weights, prior.coefficients, is_default, strict=True):
        if not default:
            texts.append(repr(stated))
            continue
        mean, sd = float(row[is_default] @ means), float(np.linalg.norm(row[is_default] * sds))
        # A mean far below the sd is rounding error.
        text = f"{Normal.__name__}({mean if abs(mean) > 1e-9 * sd else 0:.4g}, {sd:.4g})"
        # Centring ties a default to those coefficients that have the user's priors.
        is_tied = np.abs(row[~is_default] / weights.diagonal()[~is_default]).max(initial=0) > 1e-12
        texts.append(text + " after centring the predictors with stated priors" * bool(is_tied))
    return texts


def _block(factor: Factor, columns: slice, prior: BlockPrior) -> list[str]:
    size = len(prior.sds)
    if np.array_equal(prior.basis, np.eye(size)):
        return [*map(repr, prior.sds), *[repr(prior.correlation)] * (size * (size - 1) // 2)]
    # Such a prior holds for effects that the data make uncorrelated. Each one's rate scales with its column.
    has_intercept, texts = factor.columns[columns][0] == "Intercept", []
    for at, (sd, unit) in enumerate(zip(prior.sds, np.abs(prior.basis.diagonal()), strict=True)):
        text = f"{type(sd).__name__}({sd.kernel()[1][-1] / unit:.4g})"
        where = " at the predictors' means" if has_intercept and at == 0 else " with later slopes adjusted for it"
        texts.append(text if at == size - 1 else text + where)
    where = " at the predictors' means" if has_intercept else " for the adjusted slopes"
    return texts + [f"{prior.correlation!r}{where}"] * (size * (size - 1) // 2)


def describe_priors(model: Model) -> dict[str, str]:
    texts = _coefficients(model.data.coefficient_names, model.prior)
    for factor, columns, prior, _ in model.blocks():
        texts += _block(model.data.factors[factor], columns, prior)
    texts += map(repr, model.prior.auxiliary)
    defaults = set(model.prior.defaults)
    return {name: text + " (default)" * (name in defaults) for name, text in zip(model.names, texts, strict=True)}
