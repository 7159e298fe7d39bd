"""A model's priors in words, in the units of the user's columns."""

import numpy as np

from reweigh.model.blocks import Coefficients, Covariance
from reweigh.model.model import Model
from reweigh.model.priors import Normal
from reweigh.model.terms import Term


def _coefficients(prior: Coefficients, defaults: list[str]) -> list[str]:
    """Defaults are independent normals on orthonormal columns, so each coefficient shows the marginal they imply."""
    weights = prior.basis @ np.linalg.inv(prior.combinations)
    is_normal = np.array([isinstance(each, Normal) for each in prior.priors], dtype=bool)
    is_default = np.isin(prior.names, defaults) & is_normal
    normals = [each for each, default in zip(prior.priors, is_default, strict=True) if default]
    means, sds = (np.array([getattr(each, field) for each in normals]) for field in ("mean", "sd"))
    texts = []
    for row, stated, default in zip(weights, prior.priors, is_default, strict=True):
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


def _block(factor: Term, prior: Covariance) -> list[str]:
    size = len(prior.sd_priors)
    n_pairs = size * (size - 1) // 2
    if np.array_equal(prior.basis, np.eye(size)):
        return [*map(repr, prior.sd_priors), *[repr(prior.correlation_prior)] * n_pairs]
    # These are defaults, for the effects of orthogonal columns. Each exponential's rate scales with its column.
    names, texts = factor.columns[prior.columns], []
    centred, adjusted = " at the predictors' means", " with the columns made orthogonal"
    for name, sd, row, unit in zip(names, prior.sd_priors, prior.basis, np.abs(prior.basis.diagonal()), strict=True):
        where = "" if np.count_nonzero(row) == 1 else centred if name == "Intercept" else adjusted
        texts.append(f"{type(sd).__name__}({sd.kernel()[1][-1] / unit:.4g}){where}")
    where = centred if names[0] == "Intercept" and size == 2 else adjusted
    return texts + [f"{prior.correlation_prior!r}{where}"] * n_pairs


def describe_priors(model: Model) -> dict[str, str]:
    texts = _coefficients(model.parameters.main, model.parameters.defaults)
    for block in model.parameters.covariances:
        texts += _block(model.data.terms[block.term], block)
    texts += [repr(block.prior) for block in model.parameters.auxiliaries]
    defaults = set(model.parameters.defaults)
    return {name: text + " (default)" * (name in defaults) for name, text in zip(model.names, texts, strict=True)}
