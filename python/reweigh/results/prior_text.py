"""A model's priors in words, in the units of the user's columns."""

import numpy as np

from reweigh.model.data import Factor
from reweigh.model.joint_prior import BlockPrior, JointPrior
from reweigh.model.model import Model
from reweigh.model.priors import Normal


def _coefficients(names: list[str], prior: JointPrior) -> list[str]:
    """Defaults are independent normals on orthonormal columns, so each coefficient shows the marginal they imply."""
    weights = prior.basis @ np.linalg.inv(prior.combinations)
    is_normal = np.array([isinstance(each, Normal) for each in prior.coefficients], dtype=bool)
    is_default = np.isin(names, prior.defaults) & is_normal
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
    n_pairs = size * (size - 1) // 2
    if np.array_equal(prior.basis, np.eye(size)):
        return [*map(repr, prior.sds), *[repr(prior.correlation)] * n_pairs]
    # These are defaults, for the effects of orthogonal columns. Each exponential's rate scales with its column.
    names, texts = factor.columns[columns], []
    centred, adjusted = " at the predictors' means", " with the columns made orthogonal"
    for name, sd, row, unit in zip(names, prior.sds, prior.basis, np.abs(prior.basis.diagonal()), strict=True):
        where = "" if np.count_nonzero(row) == 1 else centred if name == "Intercept" else adjusted
        texts.append(f"{type(sd).__name__}({sd.kernel()[1][-1] / unit:.4g}){where}")
    where = centred if names[0] == "Intercept" and size == 2 else adjusted
    return texts + [f"{prior.correlation!r}{where}"] * n_pairs


def describe_priors(model: Model) -> dict[str, str]:
    texts = _coefficients(model.data.coefficient_names, model.prior)
    for factor, columns, prior, _ in model.blocks():
        texts += _block(model.data.factors[factor], columns, prior)
    texts += map(repr, model.prior.auxiliary)
    defaults = set(model.prior.defaults)
    return {name: text + " (default)" * (name in defaults) for name, text in zip(model.names, texts, strict=True)}
