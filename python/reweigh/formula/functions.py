"""The functions that a formula may call, and their spellings in NumPy, R and patsy."""

import ast
from collections.abc import Callable

import numpy as np

from reweigh.arrays import Floats
from reweigh.errors import InputError
from reweigh.formula.transforms import OPTIONS


# SciPy is slow to import, so these two load it only when a formula calls them.
def _probit(share: Floats) -> Floats:
    from scipy.special import ndtri

    return np.asarray(ndtri(share))


def _normal_cdf(score: Floats) -> Floats:
    from scipy.special import ndtr

    return np.asarray(ndtr(score))


# Each has an inverse. R and C call that of sin asin, and NumPy calls it arcsin.
_TRIGONOMETRIC = ("sin", "cos", "tan", "sinh", "cosh", "tanh")
_ROUNDING = ("abs", "sign", "floor", "ceil")
_POWERS_AND_LOGARITHMS = ("sqrt", "cbrt", "exp", "exp2", "expm1", "log", "log2", "log10", "log1p")
_AS_IN_NUMPY = (*_ROUNDING, *_POWERS_AND_LOGARITHMS, *_TRIGONOMETRIC)

# The functions of one column whose value in a row depends on that row alone.
ELEMENTWISE: dict[str, Callable[[Floats], Floats]] = {
    **{name: getattr(np, name) for name in _AS_IN_NUMPY},
    **{f"a{name}": getattr(np, f"arc{name}") for name in _TRIGONOMETRIC},
    "logit": lambda share: np.log(share) - np.log1p(-share),
    "expit": lambda log_odds: 1 / (1 + np.exp(-log_odds)),
    "probit": _probit,
    "pnorm": _normal_cdf,
    "cloglog": lambda share: np.log(-np.log1p(-share)),
}
# The ways to code a category, which are given as in `C(f, contr.sum)`.
CONTRASTS = ("contr.diff", "contr.helmert", "contr.poly", "contr.sum", "contr.treatment")
# `C` makes a category, `I` shields arithmetic from the algebra of terms, and `OPTIONS` lists the transforms.
FUNCTIONS = ("C", "I", *ELEMENTWISE, *OPTIONS)

# Other names that are accepted, each with the function that it stands for.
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
# What to write in place of functions that other languages have. An unknown function is never answered with one that is
# only spelled alike, because such pairs as sin and sinh give different models.
_ADVICE = {
    "ln": "For the natural logarithm, write log().",
    "ns": "For a natural cubic spline, write cr(x, df=...).",
    "c": "Write a list in square brackets, as in knots=[1, 2]. For categories, write C().",
    "relevel": "For another reference level, write C(f, contr.treatment('level')).",
}


def function_name(node: ast.expr) -> str:
    """The standard name of the function that `node` names: "asin" for `np.arcsin`."""
    name = node.id.removeprefix("np.") if isinstance(node, ast.Name) else ""
    return _SYNONYMS.get(name, name)


def require_function(name: str) -> None:
    """Refuses a function that a formula may not call, and says what to write in its place."""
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
    """Changes patsy's `C(f, Sum)` and R's `C(f, sum)` into `C(f, contr.sum)`, in place.

    Only the contrasts of `C` are changed. Anywhere else, `Sum` is a column.
    """
    if function_name(call.func) != "C":
        return
    by_position = call.args[1:2]
    by_name = [keyword.value for keyword in call.keywords if keyword.arg == "contrasts"]
    for contrasts in by_position + by_name:
        # They are either named, as `Sum`, or called, as `Treatment(reference="a")`.
        name = contrasts.func if isinstance(contrasts, ast.Call) else contrasts
        if not isinstance(name, ast.Name):
            continue
        standard = "contr." + name.id.removeprefix("contr.").lower()
        if standard not in CONTRASTS:
            raise InputError(f"There are no contrasts {name.id!r}. Choose from {', '.join(CONTRASTS)}.")
        name.id = standard
        if isinstance(contrasts, ast.Call):
            for keyword in contrasts.keywords:
                # What patsy calls the reference, formulaic calls the base.
                if keyword.arg == "reference":
                    keyword.arg = "base"
