"""A model's priors in words, in the units of the user's columns."""

import numpy as np

from reweigh.arrays import Floats
from reweigh.model.blocks import AuxiliaryBlock, Block, Coefficients, Covariance
from reweigh.model.model import Model
from reweigh.model.priors import Exponential, Normal
from reweigh.model.terms import Term

# A mean below this share of its sd is rounding error, and is shown as 0.
_NEGLIGIBLE_MEAN = 1e-9
# A weight below this share of the coefficient's weight on its own prior is rounding error too.
_NEGLIGIBLE_WEIGHT = 1e-12

_AT_MEANS = " at the predictors' means"
_ORTHOGONAL = " with the columns made orthogonal"


def _coefficient_texts(block: Coefficients, defaults: set[str]) -> list[str]:
    """A stated prior is shown as given, and a default as the marginal prior that it implies for its coefficient.

    The defaults are independent normals on orthonormal columns, so each of those marginals is normal too.
    """
    # Row i gives coefficient i as a weighted sum of the combinations that have the priors.
    weights = block.basis @ np.linalg.inv(block.combinations)
    normals = {
        at: prior
        for at, (name, prior) in enumerate(zip(block.names, block.priors, strict=True))
        if name in defaults and isinstance(prior, Normal)
    }
    is_default = np.array([at in normals for at in range(len(block.names))], dtype=bool)
    means = np.array([prior.mean for prior in normals.values()])
    sds = np.array([prior.sd for prior in normals.values()])

    def marginal(row: Floats) -> str:
        mean = float(row[is_default] @ means)
        sd = float(np.linalg.norm(row[is_default] * sds))
        if abs(mean) <= _NEGLIGIBLE_MEAN * sd:
            mean = 0.0
        text = f"Normal({mean:.4g}, {sd:.4g})"
        # Centring ties a default to those coefficients that have the user's priors.
        ties = np.abs(row[~is_default] / weights.diagonal()[~is_default])
        if ties.max(initial=0) > _NEGLIGIBLE_WEIGHT:
            text += " after centring the predictors with stated priors"
        return text

    return [marginal(weights[at]) if is_default[at] else repr(prior) for at, prior in enumerate(block.priors)]


def _covariance_texts(block: Covariance, term: Term) -> list[str]:
    """The priors of the sds, and then of the correlations, which share one."""
    n_correlations = len(block.correlation_names)
    if np.array_equal(block.basis, np.eye(block.width)):
        return [repr(prior) for prior in block.sd_priors] + [repr(block.correlation_prior)] * n_correlations
    # Only the defaults have another basis. They are exponentials, which hold for the effects of orthogonal columns.
    columns = term.columns[block.columns]
    texts = []
    for at, (column, prior) in enumerate(zip(columns, block.sd_priors, strict=True)):
        text = repr(prior)
        if isinstance(prior, Exponential):
            # The named sd is a multiple of the kernel's, and the rate shrinks by that multiplier.
            text = f"Exponential({prior.rate / abs(block.basis[at, at]):.4g})"
        if np.count_nonzero(block.basis[at]) != 1:
            text += _AT_MEANS if column == "Intercept" else _ORTHOGONAL
        texts.append(text)
    # With an intercept and one slope, making the columns orthogonal only centres the slope's.
    is_only_centred = block.width == 2 and columns[0] == "Intercept"
    correlation = repr(block.correlation_prior) + (_AT_MEANS if is_only_centred else _ORTHOGONAL)
    return texts + [correlation] * n_correlations


def _texts(block: Block, model: Model) -> list[str]:
    match block:
        case Coefficients():
            return _coefficient_texts(block, set(model.parameters.defaults))
        case Covariance():
            return _covariance_texts(block, model.data.terms[block.term])
        case AuxiliaryBlock():
            return [repr(block.prior)]


def describe_priors(model: Model) -> dict[str, str]:
    """Each parameter's prior by its name, with the defaults marked."""
    defaults = set(model.parameters.defaults)
    described = {}
    for block in model.parameters.blocks:
        for name, text in zip(block.names, _texts(block, model), strict=True):
            described[name] = f"{text} (default)" if name in defaults else text
    return described
