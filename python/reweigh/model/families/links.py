"""The inverse links, which turn a linear predictor into a mean."""

from collections.abc import Callable

import numpy as np

from reweigh.arrays import Floats

# The square of exp(300) is still finite, so means can be squared for their variance.
_LARGEST_EXPONENT = 300


def _exp(eta: Floats) -> Floats:
    return np.exp(np.minimum(eta, _LARGEST_EXPONENT))


def _logistic(eta: Floats) -> Floats:
    """Works in one array, because it runs on every draw of every prediction."""
    result = np.negative(eta, out=np.empty_like(eta))
    with np.errstate(over="ignore"):
        np.exp(result, out=result)
    result += 1
    return np.divide(1, result, out=result)


def _probit(eta: Floats) -> Floats:
    from scipy.special import ndtr

    return ndtr(eta)


INVERSE_LINKS: dict[str, Callable[[Floats], Floats]] = {
    "identity": lambda eta: eta,
    "log": _exp,
    "logit": _logistic,
    "probit": _probit,
    "cloglog": lambda eta: -np.expm1(-_exp(eta)),
}
