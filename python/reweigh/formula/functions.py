"""The functions that a formula may call, and their spellings in NumPy, R and patsy."""

import ast
from collections.abc import Callable

import numpy as np

from reweigh.arrays import Floats
from reweigh.errors import InputError
from reweigh.formula.transforms import OPTIONS


def _probit(share: Floats) -> Floats:
    from scipy.special import ndtri

    return np.asarray(ndtri(share))


def _normal_cdf(score: Floats) -> Floats:
    from scipy.special import ndtr

    return np.asarray(ndtr(score))


_AS_IN_NUMPY = (
    *("abs", "sign", "floor", "ceil", "sqrt", "cbrt", "exp", "exp2", "expm1", "log", "log2", "log10", "log1p"),
    *("sin", "cos", "tan", "sinh", "cosh", "tanh"),
)
# Each has an inverse, which R and C call asin, and NumPy arcsin.
_TRIGONOMETRIC = ("sin", "cos", "tan", "sinh", "cosh", "tanh")

ELEMENTWISE: dict[str, Callable[[Floats], Floats]] = {
    **{name: getattr(np, name) for name in _AS_IN_NUMPY},
    **{f"a{name}": getattr(np, f"arc{name}") for name in _TRIGONOMETRIC},
    "logit": lambda share: np.log(share) - np.log1p(-share),
    "expit": lambda log_odds: 1 / (1 + np.exp(-log_odds)),
    "probit": _probit,
    "pnorm": _normal_cdf,
    "cloglog": lambda share: np.log(-np.log1p(-share)),
}
CONTRASTS = ("contr.diff", "contr.helmert", "contr.poly", "contr.sum", "contr.treatment")
FUNCTIONS = ("C", "I", *ELEMENTWISE, *OPTIONS)

_SYNONYMS = {
    **{f"arc{name}": f"a{name}" for name in _TRIGONOMETRIC},
    "factor": "C",
    "as.factor": "C",
    "ceiling": "ceil",
    "qlogis": "logit",
    "plogis": "expit",
    "inv_logit": "expit",
    "qnorm": "probit",
}
# Advice comes from meaning. Functions that are spelled alike, such as sin and sinh, give different models.
_ADVICE = {
    "ln": "For the natural logarithm, write log().",
    "ns": "For a natural cubic spline, write cr(x, df=...).",
    "c": "Write a list in square brackets, as in knots=[1, 2]. For categories, write C().",
    "relevel": "For another reference level, write C(f, contr.treatment('level')).",
}


def function_name(node: ast.expr) -> str:
    """The function that a call's name stands for."""
    name = node.id.removeprefix("np.") if isinstance(node, ast.Name) else ""
    return _SYNONYMS.get(name, name)


def require_function(name: str) -> None:
    if name in FUNCTIONS or name in CONTRASTS:
        return
    if name in _ADVICE:
        advice = _ADVICE[name]
    elif name.lower() in FUNCTIONS:
        advice = f"Write {name.lower()}(), in small letters."
    else:
        advice = f"Put its values in a column, or use one of these: {', '.join(FUNCTIONS)}."
    raise InputError(f"A formula cannot call {name}() there. {advice}")


def respell_contrasts(call: ast.Call) -> None:
    """Turns patsy's `C(f, Sum)` and R's `C(f, sum)` into `C(f, contr.sum)`. Anywhere else, `Sum` is a column."""
    if function_name(call.func) != "C":
        return
    for given in [*call.args[1:2], *(keyword.value for keyword in call.keywords if keyword.arg == "contrasts")]:
        name = given.func if isinstance(given, ast.Call) else given
        if not isinstance(name, ast.Name):
            continue
        standard = "contr." + name.id.removeprefix("contr.").lower()
        if standard not in CONTRASTS:
            raise InputError(f"There are no contrasts {name.id!r}. Choose from {', '.join(CONTRASTS)}.")
        name.id = standard
        for keyword in given.keywords if isinstance(given, ast.Call) else ():
            if keyword.arg == "reference":
                keyword.arg = "base"
